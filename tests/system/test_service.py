"""The daemon as a service: its user, its socket and its units."""

import pwd
import shutil
import socket
import stat
from pathlib import Path

import pytest

from support import REPOSITORY, daemon
from support.client import Client
from support.concurrency import run_in_background
from support.daemon import SOCKET, STATE_DIRECTORY
from support.echo import ECHO_CONFIG, assert_echo
from support.process import Server, run_command, wait_until

UNITS = [REPOSITORY / "systemd/mcpman.service", REPOSITORY / "systemd/mcpman.socket"]


def get_owner_and_mode(path):
    return path.owner(), path.group(), stat.S_IMODE(path.stat().st_mode)


def test_started_as_root_it_binds_and_then_drops_privileges_permanently(
    start_web_server, start_daemon, echo_api, enter_context
):
    start_web_server()
    mcpman, user = start_daemon(ECHO_CONFIG), pwd.getpwnam("mcpman")
    client = enter_context(Client(daemon.add_token()))
    client.open_session()
    assert_echo(client, "served")

    for thread in Path(f"/proc/{mcpman.process.pid}/task").iterdir():
        status = {line.split(":")[0]: line.split()[1:] for line in (thread / "status").read_text().splitlines()}
        assert status["Uid"] == [str(user.pw_uid)] * 4
        assert status["Gid"] + status["Groups"] == [str(user.pw_gid)] * 5
        assert (int(status["CapPrm"][0], 16), status["NoNewPrivs"]) == (0, ["1"])
    assert get_owner_and_mode(SOCKET) == ("root", "www-data", 0o660)
    assert get_owner_and_mode(STATE_DIRECTORY / "sessions") == ("mcpman", "mcpman", 0o700)
    assert get_owner_and_mode(STATE_DIRECTORY / "sessions" / client.session) == ("mcpman", "mcpman", 0o600)


def test_started_as_root_without_a_user_it_warns(enter_context):
    daemon.write_config(ECHO_CONFIG)
    mcpman = enter_context(Server("mcpman", "serve", address=SOCKET))
    wait_until(lambda: "running as root" in mcpman.log)


def test_it_serves_an_inherited_socket_notifies_and_drains(start_web_server, echo_api, enter_context):
    start_web_server()
    daemon.write_config(ECHO_CONFIG)
    client = enter_context(Client(daemon.add_token()))
    notify_socket = enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    notify_socket.bind("/run/notify")
    shutil.chown("/run/notify", "mcpman")
    notify_socket.settimeout(10)
    as_mcpman = ("setpriv", "--reuid=mcpman", "--regid=mcpman", "--clear-groups")
    activate = ("systemd-socket-activate", "--listen", SOCKET, "--setenv", "NOTIFY_SOCKET=/run/notify")
    # The user mcpman cannot write in /run/php, so it cannot have created the socket itself.
    mcpman = enter_context(Server(*activate, *as_mcpman, "mcpman", "serve", address=SOCKET))
    shutil.chown(SOCKET, "www-data")
    assert b"READY=1" in notify_socket.recv(100)

    with run_in_background(1, lambda _: assert_echo(client, "in flight", 0.5)):
        wait_until(lambda: echo_api.received_texts)
        assert mcpman.stop() == 0
    assert b"STOPPING=1" in notify_socket.recv(100)
    assert SOCKET.is_socket()


@pytest.mark.parametrize("kind", ["prefork", "event", "nginx"])
def test_session_and_web_server_survive_a_killed_daemon(kind, start_web_server, start_daemon, echo_api, enter_context):
    start_web_server(kind)
    mcpman = start_daemon(ECHO_CONFIG)
    client = enter_context(Client(daemon.add_token()))
    client.open_session()
    mcpman.process.kill()
    mcpman.process.wait()
    # By default, Apache would disable the backend for 60 s after this failure.
    with client.clone() as clone:
        assert clone.post_request("ping").status in (502, 503)
    start_daemon(ECHO_CONFIG)
    for index in range(12):
        assert_echo(client, index)
        client.connection.close()


def test_units_pass_verification():
    assert run_command("sh", "-c", 'systemd-analyze verify --recursive-errors=no "$@" 2>&1', "sh", *UNITS) == ""


def test_systemd_exposure_score_is_at_most_1_5():
    print(
        "measured:",
        run_command("systemd-analyze", "security", "--offline=true", "--threshold=15", UNITS[0]).splitlines()[-1],
    )
