// The official TypeScript clients. After the major version, support/sdk_clients.py describes the arguments.
import { createAuthProvider, waitUntilRejected } from "./typescript-oauth.js";

const [major, mode, call, target, ...args] = process.argv.slice(2);
const modules = {
  1: ["sdk/client/index.js", "sdk/client/auth.js", "sdk/client/streamableHttp.js", "sdk/client/sse.js", "sdk/client/stdio.js"],
  2: ["client", "client/stdio"],
}[major];
const sdk = Object.assign({}, ...(await Promise.all(modules.map((name) => import(`@modelcontextprotocol/${name}`)))));

const headers = process.env.TOKEN ? { Authorization: `Bearer ${process.env.TOKEN}` } : {};
const HttpTransport = target.endsWith("/sse") ? sdk.SSEClientTransport : sdk.StreamableHTTPClientTransport;
const { OAUTH_NAME, OAUTH_DOCUMENT } = process.env;
const authProvider = OAUTH_NAME && (await createAuthProvider(OAUTH_NAME, OAUTH_DOCUMENT));
const createTransport = () =>
  target.includes("://")
    ? new HttpTransport(new URL(target), { requestInit: { headers }, authProvider })
    : new sdk.StdioClientTransport({ command: target, args });
const createClient = () => new sdk.Client({ name: "system-tests", version: "1" }, { versionNegotiation: { mode } });

// The first attempt prints the authorization URL, and fails.
if (authProvider) {
  const rejectedTransport = createTransport();
  await createClient()
    .connect(rejectedTransport)
    .catch((error) => {
      if (!(error instanceof sdk.UnauthorizedError)) throw error;
    });
  const redirectParams = await authProvider.redirectParams;
  await rejectedTransport.finishAuth(major === "1" ? redirectParams.get("code") : redirectParams);
}
const transport = createTransport();

// 1.x passes the negotiated revision only to its transport.
let revision;
const setTransportVersion = transport.setProtocolVersion?.bind(transport);
transport.setProtocolVersion = (negotiated) => {
  revision = negotiated;
  setTransportVersion?.(negotiated);
};

const client = createClient();
await client.connect(transport);
const { tools } = await client.listTools();
const result = await client.callTool(JSON.parse(call));

const parallelResults = [];
for (let round = 0; round < Number(process.env.EXPIRY_ROUNDS ?? 0); round++) {
  await waitUntilRejected(target, authProvider.tokens().access_token);
  const calls = Array.from({ length: Number(process.env.PARALLEL_CALLS) }, () => client.callTool(JSON.parse(call)));
  parallelResults.push(...(await Promise.all(calls)));
}
console.log(JSON.stringify({ revision, tools, result, parallel_results: parallelResults }));
await client.close();
