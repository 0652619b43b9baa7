"""A FastCGI client with the interface of `http.client.HTTPConnection`."""

import http.client
import io
import socket
import struct
from collections.abc import Mapping
from typing import cast

from .process import Address, connect_socket

BEGIN_REQUEST, END_REQUEST, PARAMS, STDIN, STDOUT = 1, 3, 4, 5, 6
RECORD_HEADER = struct.Struct(">BBHHBx")
MAX_RECORD_BYTES = 0xFFFF
RESPONDER_WITH_KEEP_CONN = b"\0\1\1\0\0\0\0\0"


def encode_record(record_type: int, content: bytes = b"") -> bytes:
    return RECORD_HEADER.pack(1, record_type, 1, len(content), 0) + content


def encode_stream(record_type: int, content: bytes) -> bytes:
    chunks = [content[offset : offset + MAX_RECORD_BYTES] for offset in range(0, len(content), MAX_RECORD_BYTES)]
    return b"".join(encode_record(record_type, chunk) for chunk in [*chunks, b""])


def encode_param(name: bytes, value: bytes) -> bytes:
    lengths = (bytes([size]) if size < 128 else struct.pack(">I", size | 1 << 31) for size in (len(name), len(value)))
    return b"".join([*lengths, name, value])


def encode_request(method: str, path: str, body: bytes, headers: Mapping[str, str]) -> bytes:
    params = {f"HTTP_{name.upper().replace('-', '_')}": value for name, value in headers.items()}
    params |= {"REQUEST_METHOD": method, "REQUEST_URI": path, "CONTENT_LENGTH": str(len(body))}
    pairs = b"".join(encode_param(name.encode(), value.encode()) for name, value in params.items())
    begin = encode_record(BEGIN_REQUEST, RESPONDER_WITH_KEEP_CONN)
    return begin + encode_stream(PARAMS, pairs) + encode_stream(STDIN, body)


class BufferedSocket(io.BytesIO):
    """Lets `HTTPResponse` parse a response that is already in memory."""

    def makefile(self, _mode: str) -> io.BytesIO:
        return self


class FastCgiConnection:
    """Connects on the first request, and again after `close`."""

    def __init__(self, address: Address) -> None:
        self.address = address
        self.stream: io.BufferedRWPair | None = None

    def request(self, method: str, path: str, body: bytes | list[bytes] | None, headers: Mapping[str, str]) -> None:
        if not self.stream:
            # The stream holds the descriptor open.
            with connect_socket(self.address) as connection:
                self.stream = connection.makefile("rwb")
        content = b"".join(body) if isinstance(body, list) else body or b""
        self.stream.write(encode_request(method, path, content, headers))
        self.stream.flush()

    def getresponse(self) -> http.client.HTTPResponse:
        """Reads up to END_REQUEST, so it does not suit an event stream that stays open."""
        assert self.stream, "getresponse() requires a preceding request()"
        output, record_type = b"", STDOUT
        while record_type != END_REQUEST:
            _, record_type, _, length, padding = RECORD_HEADER.unpack(self.stream.read(RECORD_HEADER.size))
            content = self.stream.read(length + padding)[:length]
            output += content if record_type == STDOUT else b""
        assert output.startswith(b"Status:"), f"expected a Status header first, got {output[:200]!r}"
        buffer = BufferedSocket(b"HTTP/1.0" + output.removeprefix(b"Status:"))
        response = http.client.HTTPResponse(cast(socket.socket, buffer))
        response.begin()
        return response

    def close(self) -> None:
        if self.stream:
            self.stream.close()
        self.stream = None
