"""Concurrent calls, through Apache."""

import threading
import time

import pytest

from support import daemon, web
from support.client import Client
from support.concurrency import run_concurrently, run_in_background
from support.echo import ECHO_CONFIG, assert_echo
from support.process import wait_until
from support.timing import assert_best_of_five, measure_seconds

each_mpm = pytest.mark.parametrize("mpm", ["prefork", "event"])


@pytest.fixture
def mcpman(start_daemon, echo_api):
    return start_daemon(ECHO_CONFIG)


@pytest.fixture
def client(mpm, start_web_server, mcpman, enter_context):
    """A client with an open session and no open connection."""
    start_web_server(mpm, *web.PRESPAWN_FLAGS[mpm])
    with Client(daemon.add_token()) as client:
        client.open_session()
    return enter_context(client)


def assert_echo_on_new_connection(client, text, delay_seconds=0):
    with client.clone() as clone:
        assert_echo(clone, text, delay_seconds)


@each_mpm
def test_fifty_concurrent_calls_in_one_session_each_get_their_own_response(client, echo_api):
    for round_index in range(10):
        run_concurrently(
            50,
            lambda index, round_index=round_index: assert_echo_on_new_connection(
                client, f"{round_index}.{index}", 0.01
            ),
        )
    assert len(echo_api.received_texts) == len(set(echo_api.received_texts)) == 500


@each_mpm
def test_slow_calls_run_concurrently_and_do_not_delay_a_ping(client, echo_api):
    def measure_durations():
        echo_api.received_texts.clear()
        start_time = time.monotonic()
        # The ping's time includes a new connection, because the event MPM closes idle ones when a process is busy.
        with (
            client.clone() as ping_client,
            run_in_background(30, lambda index: assert_echo_on_new_connection(client, index, 1)),
        ):
            wait_until(lambda: len(echo_api.received_texts) == 30)
            ping = measure_seconds(lambda: ping_client.fetch_result("ping"))
        return {"calls": time.monotonic() - start_time, "ping": ping}

    assert_best_of_five(measure_durations, calls=1.5, ping=0.05)


@pytest.mark.parametrize("mpm", ["event"])
def test_twenty_reloads_under_load_lose_no_call(client, mcpman, echo_api):
    stop_event = threading.Event()

    def call_until_stopped(index):
        with client.clone() as clone:
            while not stop_event.is_set():
                assert_echo(clone, index, 0.02 * (index % 4))

    with run_in_background(8, call_until_stopped):
        try:
            for version in range(20):
                min_call_count = len(echo_api.received_texts) + 20
                wait_until(lambda min_call_count=min_call_count: len(echo_api.received_texts) >= min_call_count)
                daemon.write_config(ECHO_CONFIG.replace("Waits,", f"Version {version} waits,"))
                mcpman.reload_config()
                assert client.fetch_result("tools/list")["tools"][0]["description"].startswith(f"Version {version} ")
        finally:
            stop_event.set()
    print("measured:", len(echo_api.received_texts), "calls")
