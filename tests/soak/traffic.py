"""Sends a random mix of valid and invalid requests, and checks each response."""

import contextlib
import random
import re
import uuid
from collections import deque
from collections.abc import Mapping
from pathlib import Path

from support import fastcgi
from support.client import INITIALIZE_PARAMS, Client, HeaderOverrides, encode_message
from support.process import Address, connect_socket

PING = encode_message("ping", {}, 1)


def encode_tool_call(tool: str, **arguments: object) -> bytes:
    return encode_message("tools/call", {"name": tool, "arguments": arguments}, 1)


def encode_http_request(method: str, path: str, body: bytes, headers: Mapping[str, str]) -> bytes:
    all_headers = {**headers, "Host": "localhost", "Content-Length": str(len(body))}
    header_lines = "".join(f"{name}: {value}\r\n" for name, value in all_headers.items())
    return f"{method} {path} HTTP/1.1\r\n{header_lines}\r\n".encode() + body


class TrafficGenerator:
    """Uses FastCGI if `address` is a socket path, and HTTP if it is a port."""

    def __init__(self, address: Address, token: str, approve_token: str, seed: int) -> None:
        if isinstance(address, Path):
            self.client = Client(token, connection=fastcgi.FastCgiConnection(address))
        else:
            self.client = Client(token, f"http://127.0.0.1:{address}/mcp")
        self.address, self.random = address, random.Random(seed)
        self.sessions: deque[str] = deque(maxlen=100)
        self.request_count = 0
        self.cookie = self.csrf_token = ""
        self.request_review_page()
        self.request_review_page(f"sign_in=token&token={approve_token}")
        self.request_review_page()

    def request_review_page(self, form: str | None = None) -> str:
        """Keeps the cookie and the CSRF token of the response, as a browser would."""
        body = None if form is None else f"{form}&csrf={self.csrf_token}".encode()
        headers = {"Cookie": self.cookie, "Host": "localhost", "Authorization": None}
        response = self.client.send_http(body, "GET" if form is None else "POST", headers, "/mcp/changes")
        page = response.read().decode()
        assert response.status == (200 if form is None else 303), page
        self.cookie = response.getheader("Set-Cookie", self.cookie).split(";")[0]
        if field := re.search(r'name="csrf" value="([^"]+)"', page):
            self.csrf_token = field[1]
        return page

    def propose_and_review(self, item_id: int) -> None:
        result = self.client.call_tool("remove", id=item_id)
        change_id = result["content"][0]["text"].split()[5]
        assert change_id in self.request_review_page()
        self.request_review_page(f"{self.random.choice(['approve', 'reject'])}={change_id}")
        self.assert_response(encode_tool_call("list_changes", id=change_id), 200, change_id)

    def use_random_feature(self, item_id: int) -> None:
        match self.random.randrange(40):
            case 0:
                self.propose_and_review(item_id)
            case 1:
                call = encode_tool_call("notes", count=2000, result_offset=item_id % 100)
                self.assert_response(call, 200, "result_offset")
            case 2 | 3:
                self.assert_response(encode_tool_call("update", id=item_id), 200, f"/items/{item_id}")
            case index if index < 12:
                self.assert_response(encode_tool_call("search_tools", query=f"list notes {item_id}"), 200, "Markdown")
            case index if index < 20:
                call = encode_tool_call("query", sql=f"SELECT id * {item_id} AS product FROM items")
                self.assert_response(call, 200, f'"product":{item_id}')
            case _:
                self.assert_response(encode_tool_call("notes", count=10, result_fields=["text"]), 200, "**note**")

    def assert_response(
        self, body: bytes, expected_status: int, expected_text: str, headers: HeaderOverrides | None = None
    ) -> str:
        """Posts `body`, and returns the session id of the response, or "" if it has none."""
        response = self.client.send_http(body, headers=headers)
        content = response.read()
        assert response.status == expected_status and expected_text.encode() in content, (
            f"expected {expected_status} with {expected_text!r} for {body[:200]!r}, got {response.status} {content!r}"
        )
        return response.getheader("Mcp-Session-Id", "")

    def open_session(self) -> None:
        body = encode_message("initialize", INITIALIZE_PARAMS, 1)
        self.sessions.append(self.assert_response(body, 200, "serverInfo", {"Mcp-Session-Id": None}))

    def encode_request(self, method: str, body: bytes) -> bytes:
        encode = fastcgi.encode_request if isinstance(self.address, Path) else encode_http_request
        return encode(method, self.client.path, body, self.client.build_headers())

    def send_and_disconnect(self, data: bytes, wait_for_response: bool = False) -> None:
        with connect_socket(self.address) as connection, contextlib.suppress(ConnectionError):
            connection.sendall(data)
            if wait_for_response:
                connection.recv(1)

    def send_random_request(self) -> None:
        self.request_count += 1
        self.client.session = self.random.choice(self.sessions)
        item_id = self.random.randrange(1, 1 << 30)
        valid_call = encode_tool_call("item", id=item_id)
        match self.random.randrange(30):
            case 0:
                self.assert_response(valid_call[:-3], 400, "-32700")
            case 1:
                self.assert_response(b"[" * 10_000, 400, "nested deeper")
            case 2:
                self.assert_response(PING, 401, "unknown", {"Authorization": f"Bearer mcpman_{item_id}"})
                self.client.connection.close()
            case 3:
                self.assert_response(PING, 404, "error", {"Mcp-Session-Id": str(uuid.uuid4())})
            case 4:
                self.assert_response(encode_tool_call(f"tool_{item_id}"), 200, "error")
            case 5:
                self.assert_response(encode_message(f"method/{item_id}", {}, 1), 200, "error")
            case 6:
                self.assert_response(encode_tool_call("item", id="x" * 20_000), 200, '"isError":true')
            case 7:
                self.assert_response(encode_tool_call("item", id=0), 200, '"isError":true')
            case 8:
                self.send_and_disconnect(self.random.randbytes(200))
            case 9:
                self.send_and_disconnect(self.encode_request("POST", valid_call)[:-20])
            case 10:
                self.send_and_disconnect(self.encode_request("POST", valid_call))
            case 11:
                self.send_and_disconnect(self.encode_request("GET", b""), wait_for_response=True)
            case 12 | 13:
                self.assert_response(encode_message("tools/list", {}, 1), 200, "inputSchema")
            case 14 | 15 | 16 | 17 | 18 | 19:
                self.open_session()
            case 20 | 21 | 22 | 23:
                self.use_random_feature(item_id)
            case _:
                self.assert_response(valid_call, 200, f'"path":"/items/{item_id}"')
