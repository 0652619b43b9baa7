"""A minimal MCP client on one keep-alive connection. It exposes the HTTP requests and responses."""

import functools
import http.client
import itertools
import json
import ssl
from collections.abc import Iterator, Mapping
from typing import Any, Self
from urllib.parse import urlsplit

from .fastcgi import FastCgiConnection
from .web import MCP_URL

Json = dict[str, Any]
# A value of None removes a default header.
HeaderOverrides = Mapping[str, str | None]

SESSION_REVISION, STATELESS_REVISION = "2025-11-25", "2026-07-28"
REVISIONS = ["2024-11-05", "2025-03-26", "2025-06-18", SESSION_REVISION, STATELESS_REVISION]
CLIENT_INFO = {"name": "tests", "version": "1"}
INITIALIZE_PARAMS = {"protocolVersion": SESSION_REVISION, "capabilities": {}, "clientInfo": CLIENT_INFO}
get_tls_context = functools.cache(ssl.create_default_context)
request_ids = itertools.count(1)


def create_connection(url: str, timeout: float = 30) -> http.client.HTTPConnection:
    parts = urlsplit(url)
    if parts.scheme == "https":
        return http.client.HTTPSConnection(parts.netloc, timeout=timeout, context=get_tls_context())
    return http.client.HTTPConnection(parts.netloc, timeout=timeout)


def encode_message(method: str, params: Json, request_id: int | None = None) -> bytes:
    """Encodes a notification if `request_id` is None. The id comes last, so that wrk can append its own."""
    id_field = {} if request_id is None else {"id": request_id}
    message = {"jsonrpc": "2.0", "method": method, "params": params, **id_field}
    return json.dumps(message, separators=(",", ":")).encode()


def read_payloads(response: http.client.HTTPResponse) -> Iterator[bytes]:
    """Yields each JSON-RPC message undecoded as it arrives, from an event stream or a plain body."""
    if response.headers.get_content_type() == "text/event-stream":
        # A server may send an event with empty data, to supply an event id.
        yield from filter(None, (line[5:].strip() for line in response if line.startswith(b"data:")))
    elif body := response.read():
        yield body


def read_messages(response: http.client.HTTPResponse) -> Iterator[Json]:
    return map(json.loads, read_payloads(response))


class Client:
    def __init__(
        self,
        token: str | None = None,
        url: str = MCP_URL,
        revision: str = SESSION_REVISION,
        session: str | None = None,
        capabilities: Json | None = None,
        connection: http.client.HTTPConnection | FastCgiConnection | None = None,
    ) -> None:
        self.token, self.url, self.revision, self.session = token, url, revision, session
        self.capabilities, self.path = capabilities or {}, urlsplit(url).path
        self.connection = connection or create_connection(url)
        self.response: http.client.HTTPResponse | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.connection.close()
        # After `Connection: close`, the response owns the socket.
        if self.response:
            self.response.close()

    def clone(self) -> "Client":
        """Returns a client with the same token and session, on a new connection to `url`."""
        return Client(self.token, self.url, self.revision, self.session, self.capabilities)

    def build_headers(self, overrides: HeaderOverrides | None = None) -> dict[str, str]:
        headers = {
            "Accept": "application/json, text/event-stream",
            "Content-Type": "application/json",
            "Authorization": self.token and f"Bearer {self.token}",
            "Mcp-Session-Id": self.session,
            "MCP-Protocol-Version": self.revision,
            **(overrides or {}),
        }
        return {name: value for name, value in headers.items() if value}

    def build_request(self, method: str, params: Json | None, request_id: int) -> tuple[bytes, dict[str, str]]:
        """Returns the body and the headers that `revision` requires."""
        params, headers = dict(params or {}), {}
        if self.revision == STATELESS_REVISION:
            meta = {
                "io.modelcontextprotocol/protocolVersion": self.revision,
                "io.modelcontextprotocol/clientInfo": CLIENT_INFO,
                "io.modelcontextprotocol/clientCapabilities": self.capabilities,
            }
            params["_meta"] = meta | params.get("_meta", {})
            headers = {"Mcp-Method": method, "Mcp-Name": params.get("name") or params.get("uri")}
        return encode_message(method, params, request_id), self.build_headers(headers)

    def send_http(
        self,
        body: Json | bytes | list[bytes] | None = None,
        method: str = "POST",
        headers: HeaderOverrides | None = None,
        path: str | None = None,
    ) -> http.client.HTTPResponse:
        """Returns the unread HTTP response. A list `body` is sent with chunked encoding."""
        content = json.dumps(body).encode() if isinstance(body, dict) else body
        self.connection.request(method, path or self.path, content, self.build_headers(headers))
        self.response = self.connection.getresponse()
        return self.response

    def post_request(
        self,
        method: str,
        params: Json | None = None,
        request_id: int | None = None,
        headers: HeaderOverrides | None = None,
    ) -> http.client.HTTPResponse:
        """Sends a JSON-RPC request, and returns the unread HTTP response."""
        body, default_headers = self.build_request(method, params, request_id or next(request_ids))
        return self.send_http(body, headers={**default_headers, **(headers or {})})

    def fetch_result(self, method: str, params: Json | None = None) -> Json:
        """Sends a JSON-RPC request, asserts that it succeeds, and returns its `result`."""
        request_id = next(request_ids)
        response = self.post_request(method, params, request_id)
        assert response.status == 200, response.read()
        self.session = response.headers.get("Mcp-Session-Id", self.session)
        *_, message = read_messages(response)
        assert message["id"] == request_id and "result" in message, message
        result: Json = message["result"]
        return result

    def call_tool(self, tool: str, /, **arguments: object) -> Json:
        return self.fetch_result("tools/call", {"name": tool, "arguments": arguments})

    def open_session(self) -> Json:
        """Returns the result of `initialize`."""
        params = {"protocolVersion": self.revision, "capabilities": self.capabilities, "clientInfo": CLIENT_INFO}
        result = self.fetch_result("initialize", params)
        response = self.send_http({"jsonrpc": "2.0", "method": "notifications/initialized"})
        assert (response.status, response.read()) == (202, b"")
        return result
