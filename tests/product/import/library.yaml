openapi: 3.0.3
info: { title: Library, version: 1.0 }
servers:
  - url: https://library.example.com/v1
paths:
  /books:
    get:
      operationId: searchBooks
      summary: Search the catalogue
      parameters:
        - name: filter[country]
          in: query
          schema: { type: string, enum: [KR, NO] }
        - name: 저자
          in: query
          schema: { type: string }
        - name: genre
          in: query
          explode: false
          schema: { type: array, items: { type: string } }
        - name: limit
          in: query
          description: Books a page
          schema: { type: integer, default: 20 }
    post:
      operationId: addBook
      tags: [staff]
      security: &staff
        - librarian: []
      requestBody:
        content:
          application/json:
            schema: { $ref: "#/components/schemas/Book" }
  /books/{id}:
    parameters:
      - $ref: "#/components/parameters/id"
    get:
      operationId: getBook
      summary: Read one book.
    patch:
      operationId: editBook
      tags: [staff]
      security: *staff
      parameters:
        - { name: If-Match, in: header, schema: { type: string } }
      requestBody:
        content:
          application/merge-patch+json:
            schema: { $ref: "#/components/schemas/Book" }
    delete:
      operationId: deleteBook
      tags: [staff]
      security: *staff
  /books/{id}/cover:
    parameters:
      - $ref: "#/components/parameters/id"
    get:
      tags: [covers]
      responses:
        200:
          content:
            image/png: {}
    put:
      tags: [covers]
      requestBody:
        content:
          multipart/form-data: {}
components:
  parameters:
    id: { name: id, in: path, required: true, schema: { type: integer, minimum: 1 } }
  schemas:
    Book:
      required: [title]
      properties:
        id: { type: integer }
        title: { type: string }
  securitySchemes:
    librarian: { type: apiKey, in: header, name: X-Api-Key }
