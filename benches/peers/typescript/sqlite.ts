// `query` on the official TypeScript SDK with better-sqlite3. Usage: DB_PATH=FILE node sqlite.ts
import { McpServer } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import Database from "better-sqlite3";
import { z } from "zod";

const MAX_ROW_COUNT = 500;
const database = new Database(process.env.DB_PATH, { readonly: true, fileMustExist: true });
const tool = { description: "Run a read-only SQL query.", inputSchema: z.strictObject({ sql: z.string() }) };

serveStdio(() => {
  const server = new McpServer({ name: "sqlite-query", version: "0.1.0" });
  server.registerTool("query", tool, ({ sql }) => {
    const statement = database.prepare(sql);
    const rows = statement.all();
    const columns = statement.columns().map((column) => column.name);
    const table = { columns, rows: rows.slice(0, MAX_ROW_COUNT), truncated: rows.length > MAX_ROW_COUNT };
    return { content: [{ type: "text", text: JSON.stringify(table) }], structuredContent: table, isError: false };
  });
  return server;
});
