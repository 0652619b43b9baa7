"""Event streams behind a web server, where each stream occupies a worker."""

import contextlib
import json
import time
from urllib.request import urlopen

import pytest

from support import daemon, web
from support.client import STATELESS_REVISION, Client, read_messages
from support.concurrency import run_concurrently
from support.echo import ECHO_CONFIG, assert_echo
from support.process import run_command, wait_until
from support.timing import assert_best_of_five, measure_seconds

MAX_STREAM_COUNT = 16


@pytest.mark.parametrize("kind", ["prefork", "event", "nginx"])
def test_first_progress_event_is_not_buffered(kind, start_web_server, start_daemon, echo_api, enter_context):
    start_web_server(kind)
    start_daemon(ECHO_CONFIG)
    client = enter_context(Client(daemon.add_token()))
    call = {"name": "echo", "arguments": {"text": "done", "seconds": 1.5}, "_meta": {"progressToken": "p"}}

    def measure_durations():
        client.fetch_result("ping")
        # The daemon sends the first progress notification after the upstream has been pending for 1 s.
        earliest_send_time = time.monotonic() + 1
        events = read_messages(client.post_request("tools/call", call, headers={"Accept-Encoding": "gzip, br"}))
        first, delay = next(events), time.monotonic() - earliest_send_time
        assert (first["method"], first["params"]["progress"]) == ("notifications/progress", 1)
        assert list(events)[-1]["result"]["structuredContent"] == {"text": "done"}
        return {"delay": delay}

    assert_best_of_five(measure_durations, delay=0.2)


def keep_stream_if(is_accepted, response):
    if is_accepted:
        return response
    response.read()
    return None


def open_session_stream(client):
    client.open_session()
    response = client.send_http(method="GET")
    assert response.status in (200, 405)
    return keep_stream_if(response.status == 200, response)


def open_subscription_stream(client):
    client.revision = STATELESS_REVISION
    response = client.post_request("subscriptions/listen", {"notifications": {"toolsListChanged": True}})
    return keep_stream_if(next(read_messages(response))["params"]["notifications"], response)


def open_legacy_sse_stream(client):
    response = client.send_http(method="GET", path="/mcp/sse")
    assert response.status in (200, 503)
    return keep_stream_if(response.status == 200, response)


@contextlib.contextmanager
def open_streams(client_count, open_stream):
    """Yields the streams accepted from `client_count` clients, and the elapsed seconds. Disconnects on exit."""
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(Client()) for _ in range(client_count)]
        start_time = time.monotonic()
        streams = run_concurrently(client_count, lambda index: open_stream(clients[index]))
        yield [stream for stream in streams if stream], time.monotonic() - start_time


def count_busy_workers():
    """Excludes the worker that serves the status request."""
    status_page = run_command("curl", "-sf", "http://127.0.0.1/server-status?auto")
    return status_page.split("Scoreboard: ")[1].split()[0].count("W") - 1


@pytest.mark.parametrize("open_stream", [open_session_stream, open_subscription_stream, open_legacy_sse_stream])
def test_two_hundred_stream_clients_do_not_exhaust_prefork_workers(
    open_stream, wordpress, start_web_server, start_daemon, echo_api
):
    start_web_server("prefork", *web.PRESPAWN_FLAGS["prefork"])
    start_daemon(ECHO_CONFIG.replace("[limits]", '[access]\nanonymous = true\n[limits]\nheartbeat = "1s"'))

    def fetch_page():
        assert json.load(urlopen(f"{web.SITE_URL}/wp-json/wp/v2/posts/1001", timeout=30))["id"] == 1001

    def call_echo():
        with Client() as client:
            client.open_session()
            assert_echo(client, "still served")

    def measure_durations():
        with open_streams(200, open_stream) as (streams, seconds):
            assert len(streams) == MAX_STREAM_COUNT
            durations = {"burst": seconds, "page": measure_seconds(fetch_page), "call": measure_seconds(call_echo)}
            assert count_busy_workers() >= MAX_STREAM_COUNT
        return durations | {"release": measure_seconds(lambda: wait_until(lambda: count_busy_workers() == 0))}

    # A page request queues behind the burst. If rejected clients held their workers, it would take 5 s or more.
    assert_best_of_five(measure_durations, burst=4, page=1, call=1, release=2)
    with open_streams(MAX_STREAM_COUNT, open_stream) as (streams, _):
        assert len(streams) == MAX_STREAM_COUNT
