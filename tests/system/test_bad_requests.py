"""Invalid requests are rejected, and the web server's keep-alive FastCGI connections remain usable."""

import json

import pytest

from support import daemon
from support.client import Client
from support.echo import ECHO_CONFIG, assert_echo
from support.timing import assert_best_of_five, measure_seconds


def build_ping(value):
    return b'{"jsonrpc":"2.0","id":1,"method":"ping","params":{"x":' + value + b"}}"


OVERSIZE_BODY = build_ping(b'"' + b"x" * (5 << 20) + b'"')
CHUNKS = [OVERSIZE_BODY[offset : offset + 65536] for offset in range(0, len(OVERSIZE_BODY), 65536)]
# Request body, header overrides, expected HTTP status, expected substring of the error message.
INVALID_REQUESTS = {
    "oversize": (OVERSIZE_BODY, {}, 413, "too large"),
    "oversize in chunks": (CHUNKS, {}, 413, "too large"),
    "large, with a wrong token": (OVERSIZE_BODY[: 1 << 20], {"Authorization": "Bearer wrong"}, 401, "token"),
    "too deep": (build_ping(b"[" * 100_000 + b"]" * 100_000), {}, 400, "deep"),
    "truncated": (build_ping(b"1")[:-5], {}, 400, "JSON"),
    "not UTF-8": (build_ping(b'"\xff"'), {}, 400, "utf-8"),
    "empty": (b"", {}, 400, "JSON"),
    "not JSON-RPC": (b'{"id":1}', {}, 400, "no method"),
}


@pytest.fixture(params=["prefork", "event", "nginx"])
def client(request, start_web_server, start_daemon, echo_api, enter_context):
    start_web_server(request.param)
    start_daemon(ECHO_CONFIG)
    return enter_context(Client(daemon.add_token()))


@pytest.mark.parametrize(
    ("body", "headers", "status", "expected_text"), INVALID_REQUESTS.values(), ids=INVALID_REQUESTS.keys()
)
def test_invalid_request_is_rejected_quickly_and_later_requests_succeed(body, headers, status, expected_text, client):
    def assert_rejected():
        response = client.send_http(body, headers=headers)
        response_body = response.read()
        assert response.status == status, response_body
        assert expected_text in json.loads(response_body)["error"]["message"]

    assert_echo(client, "before")
    assert_best_of_five(lambda: {"rejection": measure_seconds(assert_rejected)}, rejection=1)
    # More connections than prefork has workers, so one reuses the worker that proxied the invalid request.
    for index in range(12):
        assert_echo(client, index)
        client.connection.close()


def test_chunked_request_within_the_limit_is_served(client):
    body = build_ping(b'"' + b"x" * (3 << 20) + b'"')
    assert json.load(client.send_http([body[:10], body[10:]]))["result"] == {}
