"""The `echo` tool: its configuration, and a mock upstream that responds after a requested delay."""

import time
from urllib.parse import parse_qsl, urlsplit

from .client import Client
from .mock_api import MockApi, MockRequest

ECHO_CONFIG = """
[limits]
rate = "off"

[sources.api]
kind = "http"
url = "http://127.0.0.1:8080"

[tools.echo]
description = "Waits, then returns the text."
source = "api"
path = "echo"
params.text = { type = "string" }
params.seconds = { type = "number", default = 0 }
"""


class EchoApi(MockApi):
    def __init__(self) -> None:
        self.received_texts: list[str] = []
        super().__init__(self.echo_text, ("127.0.0.1", 8080))

    def echo_text(self, request: MockRequest) -> tuple[int, object]:
        query = dict(parse_qsl(urlsplit(request.target).query))
        self.received_texts.append(query["text"])
        time.sleep(float(query["seconds"]))
        return 200, {"text": query["text"]}


def assert_echo(client: Client, text: object, delay_seconds: float = 0) -> None:
    result = client.call_tool("echo", text=str(text), seconds=delay_seconds)
    assert result.get("structuredContent") == {"text": str(text)}, result
