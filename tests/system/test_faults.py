"""kill -9, a full disk and exhausted descriptors. tests/product has the faults that need no root."""

import contextlib
import errno
import http.client
import itertools
import json
import os
import random
import socket
import subprocess
import time

import pytest

from support import daemon
from support.client import INITIALIZE_PARAMS, SESSION_REVISION, STATELESS_REVISION, Client
from support.concurrency import run_in_background
from support.daemon import SOCKET, STATE_DIRECTORY, Daemon
from support.echo import ECHO_CONFIG, assert_echo
from support.oauth import PUBLIC_URL_CONFIG, OAuthClient
from support.process import run_command, wait_until
from support.redis import PLAIN_URL, STORE_CONFIG
from support.resource_usage import count_descriptors

DIRECT_URL = "http://127.0.0.1:8765/mcp"


@pytest.mark.parametrize("store", ["", STORE_CONFIG], ids=["files", "redis"])
def test_acknowledged_state_survives_sigkill_at_random_times(store, redis, enter_context):
    config = ECHO_CONFIG.replace("[limits]", '[limits]\nsign_in_rate = "off"\ngrants = 100000')
    daemon.write_config(config + PUBLIC_URL_CONFIG + store, {"REDIS_URL": PLAIN_URL})
    owner_token, random_generator, token_indexes = daemon.add_token(), random.Random(7), itertools.count()
    sessions, grants, tokens = [], [], []

    def open_session():
        with Client(owner_token, DIRECT_URL) as client:
            client.fetch_result("initialize", INITIALIZE_PARAMS)
            sessions.append(client.session)

    def write_until_killed(index):
        with contextlib.suppress(ConnectionError, http.client.HTTPException):
            for _ in range(10_000):
                grants.append(OAuthClient(DIRECT_URL).sign_in_with_token(owner_token)) if index % 2 else open_session()

    def start_http_daemon():
        return Daemon("--http", "127.0.0.1:8765", address=8765)

    for _ in range(20):
        with start_http_daemon() as mcpman, run_in_background(4, write_until_killed):
            token_process = subprocess.Popen(
                ["mcpman", "token", "add", f"t{next(token_indexes)}"], stdout=subprocess.PIPE, text=True
            )
            time.sleep(random_generator.uniform(0, 0.3))
            mcpman.process.kill()
            token_process.kill()
            tokens += token_process.communicate()[0].split()

    mcpman = enter_context(start_http_daemon())
    print(f"measured: {len(sessions)} sessions, {len(grants)} grants, {len(tokens)} tokens")
    assert sessions and grants and tokens
    for token, session in [(owner_token, id) for id in sessions] + [(token, None) for token in tokens]:
        with Client(token, DIRECT_URL, session=session) as client:
            assert client.fetch_result("ping") == {}
    for grant in grants:
        with grant.create_client(SESSION_REVISION) as client:
            assert client.fetch_result("ping") == {}
        assert grant.refresh_tokens() == 200
    assert "damaged" not in mcpman.log + run_command("sh", "-c", "mcpman token list 2>&1")


@pytest.mark.parametrize("fault", ["full", "read-only"])
def test_health_is_503_while_the_disk_rejects_writes(fault, small_disk, enter_context):
    daemon.write_config(ECHO_CONFIG)
    enter_context(Daemon("--http", "127.0.0.1:8765", address=8765))

    def get_health_status():
        with Client(url=DIRECT_URL) as client:
            return client.send_http(method="GET", path="/mcp/health").status

    assert get_health_status() == 200
    filler_file = STATE_DIRECTORY / "filler"
    if fault == "full":
        with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
            filler_file.write_bytes(bytes(1 << 20))
    else:
        run_command("mount", "-o", "remount,ro", STATE_DIRECTORY)
    wait_until(lambda: get_health_status() == 503, timeout=5)
    run_command("mount", "-o", "remount,rw", STATE_DIRECTORY)
    filler_file.unlink(missing_ok=True)
    assert get_health_status() == 200


def test_full_disk_rejects_new_state_and_serves_existing_state(
    small_disk, start_web_server, start_daemon, echo_api, enter_context
):
    start_web_server()
    mcpman = start_daemon(ECHO_CONFIG)
    client = enter_context(Client(daemon.add_token()))
    client.open_session()
    filler_file = STATE_DIRECTORY / "filler"
    with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
        filler_file.write_bytes(bytes(1 << 20))

    with Client(client.token) as new_client:
        response = new_client.post_request("initialize", INITIALIZE_PARAMS)
        assert (response.status, response.headers["Mcp-Session-Id"]) == (503, None)
        assert "Sessions cannot be stored" in json.load(response)["error"]["message"]
    wait_until(lambda: "No space left on device" in mcpman.log)
    output = run_command("sh", "-c", "mcpman token add another 2>&1", status=1)
    assert "No space left on device" in output and "mcpman_" not in output
    assert client.post_request("logging/setLevel", {"level": "debug"}).status == 503
    client.connection.close()
    assert [file.name for file in (STATE_DIRECTORY / "sessions").iterdir()] == [client.session]

    mcpman.stop()
    enter_context(Daemon())
    assert_echo(client, "an old session, even after a restart")
    assert_echo(enter_context(Client(client.token, revision=STATELESS_REVISION)), "no session")
    filler_file.unlink()
    enter_context(Client(client.token)).open_session()


@pytest.mark.parametrize("listener", ["fastcgi", "http"])
def test_exhausted_descriptors_are_logged_and_service_resumes(listener, start_web_server, echo_api, enter_context):
    start_web_server()
    daemon.write_config(ECHO_CONFIG)
    mcpman = enter_context(Daemon("--fastcgi", SOCKET, "--http", "127.0.0.1:8765"))
    client = enter_context(Client(daemon.add_token(), **({"url": DIRECT_URL} if listener == "http" else {})))
    client.open_session()
    as_mcpman = ("setpriv", "--reuid=mcpman", "--regid=mcpman", "--clear-groups")
    run_command(*as_mcpman, "prlimit", f"--pid={mcpman.process.pid}", "--nofile=40")

    with contextlib.ExitStack() as idle_connections:
        for _ in range(50):
            connection = idle_connections.enter_context(
                socket.socket(socket.AF_INET if listener == "http" else socket.AF_UNIX)
            )
            connection.connect(("127.0.0.1", 8765) if listener == "http" else str(SOCKET))
        wait_until(lambda: "Too many open files" in mcpman.log)
        time.sleep(1)
        assert mcpman.log.count("cannot accept") < 50
        # Apache may pick a worker that has no connection yet, which would block until the idle connections close.
        if listener == "http":
            response = client.post_request("ping")
            assert (response.status, b"Try again later" in response.read()) == (503, True)
            client.connection.close()
    wait_until(lambda: count_descriptors(mcpman.process.pid) < 25)
    assert_echo(client, "after")
