"""Peak and retained memory under loads that one read-only token can cause, with the default limits."""

import contextlib
import json
import re
import threading
import time
from pathlib import Path

import pytest

from support import daemon
from support.client import Client, encode_message
from support.concurrency import run_concurrently, run_in_background
from support.daemon import SOCKET, Daemon
from support.fastcgi import FastCgiConnection
from support.mock_api import MockApi
from support.process import wait_until

# Both exclude the program's code, which is under 20 MB in an optimized build and far more in this one.
MAX_PEAK_BYTES, MAX_RETAINED_BYTES = 280_000_000, 40_000_000
HTTP_URL = "http://127.0.0.1:8765/mcp"
CONFIG = """
[sources.api]
kind = "http"
url = "http://127.0.0.1:8080"

[sources.hung]
kind = "http"
url = "http://127.0.0.1:8080/hung"

[tools]
plain = { description = "2 MB.", source = "api", path = "notes", timeout = "25s" }
select = { description = "2 MB.", source = "api", path = "notes", select = ".notes |= map({term, html})" }
markdown = { description = "2 MB.", source = "api", path = "page", select = ".html | markdown" }
hung = { description = "Never responds.", source = "hung", path = "x" }
nest = { description = "Deep.", source = "api", path = "rows", select = "reduce .[] as $r (null; {id: $r.id, p: .})" }
repeat = { description = "Long.", source = "api", path = "rows", select = '"-" * 10000000000' }

[prompts.repeat]
text = "{% for index in range(100000) %}{{ text }}{% endfor %}"
params.text = { type = "string" }
"""
PARAGRAPH = "<p>Some <b>bold</b> text, and <a href='/a'>a link</a>. " + "More words follow here. " * 8 + "</p>"
UPSTREAM_BODIES = {
    "/notes": {"notes": [{"id": index, "term": f"term {index}", "html": PARAGRAPH} for index in range(6500)]},
    "/page": {"html": PARAGRAPH * 7500},
    "/rows": [{"id": index} for index in range(40_000)],
}


class Load:
    """Each public method applies one load, and returns the JSON-RPC responses."""

    def __init__(self, transport, token):
        self.transport, self.token = transport, token

    def create_client(self):
        connection = FastCgiConnection(SOCKET) if self.transport == "fastcgi" else None
        return Client(self.token, HTTP_URL, revision="2025-03-26", connection=connection)

    def post_concurrently(self, count, body):
        def post_body(_index):
            with self.create_client() as client:
                return json.load(client.send_http(body, headers={"Accept": "application/json"}))

        return run_concurrently(count, post_body)

    def call_concurrently(self, count, tool):
        return self.post_concurrently(count, encode_message("tools/call", {"name": tool}, 1))

    def send_batches(self):
        calls = [encode_message("tools/call", {"name": "plain"}, index) for index in range(100)]
        return [item for batch in self.post_concurrently(4, b"[" + b",".join(calls) + b"]") for item in batch]

    def send_nested_bodies(self):
        nested = b"[" + b"[[[[[[[[0]]]]]]]]," * 230_000 + b"0]"
        return self.post_concurrently(16, encode_message("ping", {"unknown": "?"}, 1).replace(b'"?"', nested))

    def send_largest_accepted_bodies(self):
        return self.post_concurrently(16, encode_message("ping", {"a": "x" * 3_500_000, "b": [[0]] * 30_000}, 1))

    def call_plain(self):
        return self.call_concurrently(64, "plain")

    def call_select(self):
        return self.call_concurrently(64, "select")

    def call_markdown(self):
        return self.call_concurrently(64, "markdown")

    def call_hung_source(self):
        return self.call_concurrently(70, "hung")

    def exceed_transform_limits(self):
        prompt = encode_message("prompts/get", {"name": "repeat", "arguments": {"text": "x" * 50_000}}, 1)
        return (
            self.call_concurrently(4, "nest") + self.call_concurrently(4, "repeat") + self.post_concurrently(4, prompt)
        )

    def stall_readers(self):
        with contextlib.ExitStack() as clients:
            for _ in range(140):
                client = clients.enter_context(self.create_client())
                client.connection.request("POST", "/mcp", *client.build_request("tools/call", {"name": "plain"}, 1))
                time.sleep(0.03)
            time.sleep(2)
        return []


def count_successes(responses):
    return sum("result" in response and not response["result"].get("isError") for response in responses)


# The range of successful calls. An unoptimized build is too slow to finish 64 transforms within the timeout.
EXPECTED_SUCCESSES = {
    Load.send_batches: range(1, 401),
    Load.send_nested_bodies: [0],
    Load.send_largest_accepted_bodies: [16],
    Load.call_plain: [64],
    Load.call_select: range(1, 65),
    Load.call_markdown: range(1, 65),
    Load.call_hung_source: [0],
    Load.exceed_transform_limits: [0],
    Load.stall_readers: [0],
}


@pytest.fixture
def mcpman(enter_context):
    test_ended = threading.Event()
    encoded_bodies = {path: json.dumps(body).encode() for path, body in UPSTREAM_BODIES.items()}

    def respond(request):
        if request.target not in encoded_bodies:
            test_ended.wait()
        return 200, encoded_bodies.get(request.target)

    enter_context(MockApi(respond, ("127.0.0.1", 8080), keep_alive=True))
    daemon.write_config(CONFIG)
    yield enter_context(Daemon("--fastcgi", SOCKET, "--http", "127.0.0.1:8765"))
    test_ended.set()


def read_status_bytes(server, field):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(rf"{field}:\s*(\d+) kB", status)[1]) * 1024


@contextlib.contextmanager
def assert_bounded_and_responsive(mcpman, load):
    load_ended = threading.Event()

    def probe_until_load_ends(_index):
        durations = []
        with load.create_client() as client:
            while not durations or not load_ended.wait(0.1):
                start_time = time.monotonic()
                assert client.send_http(method="GET", path="/mcp/health").read() == b"ok\n"
                assert client.fetch_result("ping") == {}
                durations.append(time.monotonic() - start_time)
        return max(durations)

    with run_in_background(1, probe_until_load_ends) as probe_seconds:
        try:
            yield
        finally:
            load_ended.set()
    peak_bytes, end_time = read_status_bytes(mcpman, "VmHWM"), time.monotonic()
    print(f"measured: peak {peak_bytes / 1e6:.0f} MB, slowest health and ping {probe_seconds[0]:.2f} s")
    assert peak_bytes - read_status_bytes(mcpman, "RssFile") < MAX_PEAK_BYTES
    wait_until(lambda: read_status_bytes(mcpman, "RssAnon") < MAX_RETAINED_BYTES, timeout=30)
    print(f"measured: {read_status_bytes(mcpman, 'VmRSS') / 1e6:.0f} MB after {time.monotonic() - end_time:.1f} s")


@pytest.mark.parametrize("apply_load", EXPECTED_SUCCESSES, ids=lambda function: function.__name__)
def test_one_load(apply_load, mcpman):
    load = Load("fastcgi", daemon.add_token())
    with assert_bounded_and_responsive(mcpman, load):
        responses = apply_load(load)
    print(f"measured: {count_successes(responses)} of {len(responses)} succeeded")
    assert count_successes(responses) in EXPECTED_SUCCESSES[apply_load]


@pytest.mark.parametrize("transport", ["fastcgi", "http"])
def test_all_loads_at_once(transport, mcpman):
    # With one token for each load, the shares per caller do not limit the total.
    loads = [(function, Load(transport, daemon.add_token(function.__name__))) for function in EXPECTED_SUCCESSES]
    with assert_bounded_and_responsive(mcpman, Load(transport, daemon.add_token())):
        run_concurrently(len(loads), lambda index: loads[index][0](loads[index][1]))
    assert count_successes(loads[0][1].call_concurrently(4, "select")) == 4
