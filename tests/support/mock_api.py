"""An HTTP server that responds through a Python function."""

import json
import ssl
import sys
import threading
from collections.abc import Callable
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple


class MockRequest(NamedTuple):
    method: str
    target: str
    headers: Message
    body: bytes


# Returns the HTTP status and the value to send as JSON, or its encoded bytes. Status 204 has no body.
Responder = Callable[[MockRequest], tuple[int, object]]


class RequestHandler(BaseHTTPRequestHandler):
    server: "MockApi"
    # Headers and body in one write, which avoids the delay of Nagle's algorithm.
    wbufsize = 1 << 16

    def handle_request(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, value = self.server.responder(MockRequest(self.command, self.path, self.headers, body))
        content = b"" if status == 204 else value if isinstance(value, bytes) else json.dumps(value).encode()
        self.send_response_only(status)
        if content:
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_HEAD = do_OPTIONS = do_POST = do_PUT = do_PATCH = do_DELETE = handle_request


class KeepAliveRequestHandler(RequestHandler):
    protocol_version = "HTTP/1.1"


class MockApi(ThreadingHTTPServer):
    """Serves on `server_port` from construction until its context exits."""

    request_queue_size = 256

    def __init__(
        self,
        responder: Responder,
        address: tuple[str, int] = ("127.0.0.1", 0),
        tls_context: ssl.SSLContext | None = None,
        keep_alive: bool = False,
    ) -> None:
        super().__init__(address, KeepAliveRequestHandler if keep_alive else RequestHandler)
        self.responder = responder
        if tls_context:
            self.socket = tls_context.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def handle_error(self, request: Any, client_address: Any) -> None:
        # The daemon closes the upstream connection of a cancelled call.
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()
