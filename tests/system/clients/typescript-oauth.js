// An OAuth provider for the official TypeScript clients: in-memory storage, and a loopback redirect URI.
import { once } from "node:events";
import { createServer } from "node:http";
import { setTimeout } from "node:timers/promises";

// Polls outside the SDK, so that the SDK still has the expired token afterwards.
export async function waitUntilRejected(url, accessToken) {
  const request = { method: "POST", headers: { Authorization: `Bearer ${accessToken}` } };
  for (let attempt = 0; attempt < 200; attempt++) {
    if ((await fetch(url, request)).status === 401) return;
    await setTimeout(100);
  }
  throw new Error("the access token did not expire");
}

export async function createAuthProvider(name, clientMetadataUrl) {
  const server = createServer((_, response) => response.setHeader("Connection", "close").end("Signed in."));
  await once(server.listen(0, "127.0.0.1"), "listening");
  const redirectUrl = `http://127.0.0.1:${server.address().port}/back`;
  const storage = {};
  return {
    redirectParams: once(server, "request").then(([request]) => {
      server.close();
      return new URL(request.url, redirectUrl).searchParams;
    }),
    redirectUrl,
    clientMetadataUrl,
    clientMetadata: { client_name: name, redirect_uris: [redirectUrl] },
    redirectToAuthorization: (url) => console.log(url.href),
    clientInformation: () => storage.client,
    saveClientInformation: (client) => void (storage.client = client),
    tokens: () => storage.tokens,
    saveTokens: (tokens) => void (storage.tokens = tokens),
    codeVerifier: () => storage.verifier,
    saveCodeVerifier: (verifier) => void (storage.verifier = verifier),
    discoveryState: () => storage.discovery,
    saveDiscoveryState: (discovery) => void (storage.discovery = discovery),
  };
}
