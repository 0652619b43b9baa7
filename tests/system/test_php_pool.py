"""Migration from the PHP pool, as docs/php-pool.md describes it."""

import json
import os
import re
import shutil
import subprocess
import tempfile
import time
import uuid
from pathlib import Path

import pytest

from support import REPOSITORY, daemon
from support.client import CLIENT_INFO, Client
from support.daemon import SOCKET
from support.process import is_listening, run_command
from support.wordpress import start_php_fpm

GUIDE = (REPOSITORY / "docs/php-pool.md").read_text()
POOL_CONFIG = (
    f"[global]\nerror_log = /dev/null\n[mcpman]\nuser = mcpman\nlisten = {SOCKET}\npm = static\npm.max_children = 1"
)
PHP_SESSION = {
    "_mcp": {"active_request_meta": None, "outgoing_queue": []},
    "client_info": CLIENT_INFO,
    "client_capabilities": [],
    "protocol_version": "2025-03-26",
    "initialized": True,
}


@pytest.fixture
def php_session_directory(enter_context):
    directory = Path(enter_context(tempfile.TemporaryDirectory()))
    shutil.chown(directory, "mcpman")
    return directory


def create_php_session(directory, idle_minutes):
    file = directory / str(uuid.uuid4())
    file.write_text(json.dumps(PHP_SESSION))
    os.utime(file, (time.time() - 60 * idle_minutes,) * 2)
    return file.name


def run_documented_copy_commands(directory):
    commands = re.search(r"^install -d.*?(?=^systemctl)", GUIDE, re.M | re.S)[0]
    run_command("sh", "-ec", commands.replace("/srv/stdt-mcp/var/sessions", str(directory)))


@pytest.mark.parametrize("migration", ["copied", "in place"])
def test_unexpired_php_session_is_bound_to_the_first_caller(
    migration, php_session_directory, wordpress, start_web_server, start_daemon, enter_context
):
    active_session, expired_session = (
        create_php_session(php_session_directory, idle_minutes=50),
        create_php_session(php_session_directory, idle_minutes=70),
    )
    start_web_server()
    if migration == "copied":
        run_documented_copy_commands(php_session_directory)
    start_daemon(
        daemon.STDTBANK_CONFIG,
        wordpress.env | ({"STDT_MCP_SESSION_DIR": php_session_directory} if migration == "in place" else {}),
    )
    first_token, second_token = daemon.add_token("first"), daemon.add_token("second")

    def create_client(token, session):
        return enter_context(Client(token, revision="2025-03-26", session=session))

    assert create_client(None, active_session).post_request("ping").status == 401
    result = create_client(first_token, active_session.upper()).call_tool("get_entity_details", id=453)
    assert result["structuredContent"]["name"] == "FFmpeg"
    assert create_client(second_token, active_session).post_request("ping").status == 404
    assert create_client(first_token, expired_session).post_request("ping").status == 404


def test_socket_is_transferred_from_a_php_pool_to_mcpman_and_back(start_daemon, enter_context, tmp_path):
    pool_file = tmp_path / "pool.conf"
    pool_file.write_text(POOL_CONFIG)
    pool = enter_context(start_php_fpm(pool_file, SOCKET))
    daemon.write_config("")
    result = subprocess.run(["mcpman", "serve", "--user", "mcpman"], capture_output=True, text=True, timeout=10)
    assert result.returncode == 1 and "stop the PHP pool" in result.stderr
    assert is_listening(SOCKET)

    pool.stop()
    assert start_daemon("").stop() == 0
    enter_context(start_php_fpm(pool_file, SOCKET))
