CREATE TABLE products (id INTEGER PRIMARY KEY, name TEXT NOT NULL, price REAL NOT NULL);
CREATE TABLE orders (id INTEGER PRIMARY KEY, product INTEGER NOT NULL REFERENCES products, quantity INTEGER NOT NULL);
INSERT INTO products VALUES (1, 'SDI cable', 12.5), (2, 'Capture card', 180), (3, 'Headphones', 75);
INSERT INTO orders VALUES (1, 1, 10), (2, 2, 1), (3, 3, 2), (4, 1, 6);
