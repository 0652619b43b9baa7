// `get_entity_details` on the official TypeScript SDK. Usage: node entities.ts SOCKET
import { randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { NodeStreamableHTTPServerTransport, toNodeHandler } from "@modelcontextprotocol/node";
import { createMcpHandler, McpServer } from "@modelcontextprotocol/server";
import { Pool } from "undici";
import { z } from "zod";

const { STDT_REST_BASE_URL, STDT_REST_USERNAME, STDT_REST_APPLICATION_PASSWORD } = process.env;
// A pool skips the web streams of fetch().
const upstream = new Pool(STDT_REST_BASE_URL!, { keepAliveTimeout: 600_000 });
const headers = {
  accept: "application/json",
  authorization: `Basic ${btoa(`${STDT_REST_USERNAME}:${STDT_REST_APPLICATION_PASSWORD}`)}`,
};
const tool = {
  description: "Read one existing STDTBank entity by positive integer ID.",
  inputSchema: z.strictObject({ id: z.int().min(1) }),
};

function createMcpServer(): McpServer {
  const server = new McpServer({ name: "STDTBank Read-Only", version: "0.1.0" });
  server.registerTool("get_entity_details", tool, async ({ id }) => {
    const response = await upstream.request({ method: "GET", path: `/wp-json/eqstdt/v1/entities/${id}`, headers });
    const entity = (await response.body.json()) as Record<string, unknown>;
    if (response.statusCode !== 200) throw new Error(`The upstream returned HTTP ${response.statusCode}.`);
    return { content: [{ type: "text", text: JSON.stringify(entity) }], structuredContent: entity, isError: false };
  });
  return server;
}

const sessions = new Map<string, NodeStreamableHTTPServerTransport>();

async function openSession(): Promise<NodeStreamableHTTPServerTransport> {
  const transport: NodeStreamableHTTPServerTransport = new NodeStreamableHTTPServerTransport({
    sessionIdGenerator: randomUUID,
    enableJsonResponse: true,
    onsessioninitialized: (id) => void sessions.set(id, transport),
    onsessionclosed: (id) => void sessions.delete(id),
  });
  await createMcpServer().connect(transport);
  return transport;
}

const handleStateless = toNodeHandler(createMcpHandler(createMcpServer, { legacy: "reject", responseMode: "json" }));

createServer({ keepAliveTimeout: 0 }, async (request, response) => {
  const body = request.method === "POST" ? await json(request).catch(() => null) : undefined;
  if (request.headers["mcp-protocol-version"] === "2026-07-28") return handleStateless(request, response, body);
  const transport = sessions.get(String(request.headers["mcp-session-id"])) ?? (await openSession());
  await transport.handleRequest(request, response, body);
}).listen(process.argv[2]);
