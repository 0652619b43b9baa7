"""Acknowledged writes across a crash or a failover of Redis, for each way in which Redis can persist them."""

import contextlib
import select
import socket
import socketserver
import subprocess
import tempfile
import threading
from pathlib import Path
from urllib.parse import urlencode

import pytest

from support import daemon
from support.client import STATELESS_REVISION, Client
from support.concurrency import run_concurrently
from support.daemon import Daemon
from support.echo import ECHO_CONFIG, assert_echo
from support.oauth import PUBLIC_URL_CONFIG, OAuthClient
from support.process import Server, connect_socket, run_command, wait_until
from support.redis import STORE_CONFIG

DIRECT_URL = "http://127.0.0.1:8765/mcp"
APPEND_ONLY = ("--appendonly", "yes")
# Managed services disable the administrative commands.
MANAGED = tuple(flag for name in ("CONFIG", "BGSAVE", "SAVE") for flag in ("--rename-command", name, f"hidden-{name}"))


class StockRedis:
    """Redis with its default settings, except for `flags`."""

    def __init__(self, enter_context, *flags, port=6379):
        self.enter_context, self.port = enter_context, port
        self.directory = Path(enter_context(tempfile.TemporaryDirectory()))
        self.directory.chmod(0o755)
        self.socket = self.directory / "redis.sock"
        self.flags = ("--port", str(port), "--bind", "127.0.0.1", "--dir", self.directory, *flags)
        self.start_server()

    def start_server(self):
        socket_flags = ("--unixsocket", self.socket, "--unixsocketperm", "777")
        self.process_scope = self.enter_context(contextlib.ExitStack())
        self.process_scope.enter_context(Server("redis-server", *self.flags, *socket_flags, address=self.port))
        wait_until(lambda: self.run_cli("ping") == "PONG")

    def run_cli(self, *command):
        return run_command("redis-cli", "-p", str(self.port), *command).strip()

    def kill_and_restart(self):
        self.process_scope.close()
        self.start_server()

    def start_replica(self):
        replica = StockRedis(self.enter_context, "--replicaof", "127.0.0.1", str(self.port), port=self.port + 1)
        wait_until(lambda: "state=online" in self.run_cli("info", "replication"))
        # Redis streams to a new replica only after its first acknowledgement.
        self.run_cli("set", "replicated", "yes")
        wait_until(lambda: replica.run_cli("get", "replicated") == "yes")
        return replica


@pytest.fixture
def start_direct_daemon(enter_context):
    def start_with_url(url="redis://127.0.0.1:6379", rate="1000/min"):
        config = ECHO_CONFIG.replace('"off"', f'"{rate}"') + PUBLIC_URL_CONFIG + STORE_CONFIG
        daemon.write_config(config, {"REDIS_URL": url})
        return enter_context(Daemon("--http", "127.0.0.1:8765", address=8765))

    return start_with_url


def run_mcpman(*arguments, status=0):
    """Returns standard output and standard error."""
    return run_command("mcpman", *arguments, status=status, stderr=subprocess.STDOUT)


def get_ping_status(token):
    with Client(token, DIRECT_URL) as client:
        return client.post_request("ping").status


def post_revocation(grant):
    fields = {"token": grant.tokens["refresh_token"], "client_id": grant.oauth_client.client_id}
    return grant.oauth_client.send_http("revoke", urlencode(fields))[0]


@pytest.mark.parametrize("flags", [(), APPEND_ONLY + MANAGED], ids=["stock", "managed with AOF"])
@pytest.mark.parametrize("target", ["token", "grant by command", "grant by endpoint"])
def test_revocation_survives_a_crash_of_redis(target, flags, start_direct_daemon, enter_context):
    redis = StockRedis(enter_context, *flags)
    start_direct_daemon()
    token = daemon.add_token("revoked")
    grant = OAuthClient(DIRECT_URL).sign_in_with_token(token)
    if not flags:
        redis.run_cli("save")
    if target == "grant by endpoint":
        assert post_revocation(grant) == 200
    else:
        run_mcpman("token", "revoke", "revoked" if target == "token" else grant.id)
    redis.kill_and_restart()
    assert (get_ping_status(token), grant.get_status()) == (401 if target == "token" else 200, 401)


def test_new_tokens_and_refreshed_grants_survive_a_crash_of_a_stock_redis(start_direct_daemon, enter_context):
    redis = StockRedis(enter_context)
    settings = redis.run_cli("config", "get", "appendonly")
    start_direct_daemon()
    tokens = run_concurrently(6, lambda index: daemon.add_token(f"token{index}"))
    grant = OAuthClient(DIRECT_URL).sign_in_with_token(tokens[0])
    assert grant.refresh_tokens() == 200
    assert redis.run_cli("config", "get", "appendonly") == settings
    redis.kill_and_restart()
    assert [get_ping_status(token) for token in tokens] == [200] * 6
    assert (grant.get_status(), grant.refresh_tokens()) == (200, 200)


def test_revocation_fails_until_redis_can_persist_it_but_takes_effect(start_direct_daemon, enter_context):
    redis = StockRedis(enter_context, *MANAGED)
    mcpman = start_direct_daemon()
    token = daemon.add_token("revoked")
    grants = [OAuthClient(DIRECT_URL).sign_in_with_token(token) for _ in range(3)]
    assert [post_revocation(grants[0]) for _ in range(2)] == [503, 503]
    wait_until(lambda: "a crash of Redis could undo it" in mcpman.log)
    assert "appendonly yes" in run_mcpman("token", "revoke", "revoked", status=1)
    assert not any(grant.id in run_mcpman("token", "list") for grant in grants)
    assert "appendonly yes" in run_mcpman("token", "revoke", "revoked", status=1)
    assert get_ping_status(token) == 401
    assert "BROKEN  state" in run_mcpman("doctor", "--no-socket", DIRECT_URL, status=1)

    redis.run_cli("hidden-CONFIG", "set", "appendonly", "yes")
    assert post_revocation(grants[0]) == 200


def test_revocation_fails_if_the_snapshot_fails(start_direct_daemon, enter_context):
    redis = StockRedis(enter_context)
    start_direct_daemon()
    daemon.add_token("revoked")
    (redis.directory / "dump.rdb").unlink(missing_ok=True)
    (redis.directory / "dump.rdb").mkdir()
    assert "BGSAVE failed" in run_mcpman("token", "revoke", "revoked", status=1)


def test_revocation_without_a_disk_needs_the_acknowledgement_of_the_replica(start_direct_daemon, enter_context):
    replica = StockRedis(enter_context, *MANAGED, "--repl-diskless-sync-delay", "0").start_replica()
    start_direct_daemon()
    for name in "first", "second":
        daemon.add_token(name)
    run_mcpman("token", "revoke", "first")
    assert replica.run_cli("hlen", "mcpman:tokens") == "1"
    replica.run_cli("client", "pause", "10000", "all")
    assert "0 of 1 replicas" in run_mcpman("token", "revoke", "second", status=1)


def test_grant_can_be_revoked_while_redis_is_full(start_direct_daemon, enter_context):
    redis = StockRedis(enter_context)
    start_direct_daemon()
    grant = OAuthClient(DIRECT_URL).sign_in_with_token(daemon.add_token())
    redis.run_cli("config", "set", "maxmemory", "1")
    run_mcpman("token", "revoke", grant.id)
    assert grant.get_status() == 401


def test_no_token_is_stored_where_redis_may_evict_it(start_direct_daemon, enter_context):
    redis = StockRedis(enter_context, "--maxmemory", "100mb", "--maxmemory-policy", "volatile-lru")
    start_direct_daemon()
    token = daemon.add_token("existing")
    redis.run_cli("config", "set", "maxmemory-policy", "allkeys-lru")
    assert "maxmemory-policy noeviction" in run_mcpman("token", "add", "new", status=1)
    assert "maxmemory-policy noeviction" in run_mcpman("doctor", "--no-socket", DIRECT_URL, status=1)
    assert get_ping_status(token) == 200
    run_mcpman("token", "revoke", "existing")


class FailoverPair:
    """Like a DNS name or a virtual IP address, the symbolic link in `url` redirects only new connections."""

    def __init__(self, enter_context):
        self.primary = StockRedis(enter_context, "--repl-diskless-sync-delay", "0")
        self.replica = self.primary.start_replica()
        self.link = self.primary.directory / "primary.sock"
        self.link.symlink_to(self.primary.socket)
        self.url = f"redis+unix://{self.link}"

    def promote_replica(self):
        self.replica.run_cli("replicaof", "no", "one")
        self.link.unlink()
        self.link.symlink_to(self.replica.socket)


def test_revocation_reaches_a_daemon_that_only_reads_from_a_former_primary(start_direct_daemon, enter_context):
    pair = FailoverPair(enter_context)
    start_direct_daemon(pair.url)
    token = daemon.add_token("revoked")
    assert get_ping_status(token) == 200
    pair.promote_replica()
    run_mcpman("token", "revoke", "revoked")
    wait_until(lambda: get_ping_status(token) == 401)


def test_no_call_fails_after_the_primary_is_demoted(start_direct_daemon, echo_api, enter_context):
    pair = FailoverPair(enter_context)
    start_direct_daemon(pair.url)
    token = daemon.add_token()

    def call_echo(index):
        with Client(token, DIRECT_URL, STATELESS_REVISION) as client:
            assert_echo(client, index)

    # Overlapping commands make a connection pool grow.
    pair.primary.run_cli("client", "pause", "500", "all")
    run_concurrently(8, call_echo)
    pair.promote_replica()
    pair.primary.run_cli("replicaof", "127.0.0.1", str(pair.replica.port))
    run_concurrently(8, call_echo)


class LossyProxy(socketserver.ThreadingTCPServer):
    """Forwards to Redis. Once `drop_marker` is set, drops the connection after Redis ran a command containing it."""

    daemon_threads = True
    drop_marker = None

    def finish_request(self, request, _):
        with connect_socket(6379) as redis, contextlib.suppress(ConnectionError):
            peers = {request: redis, redis: request}
            while data := (source := select.select(list(peers), [], [])[0][0]).recv(65536):
                peers[source].sendall(data)
                if self.drop_marker and self.drop_marker in data:
                    self.drop_marker = None
                    redis.recv(65536)
                    request.shutdown(socket.SHUT_RDWR)


def test_lost_response_repeats_a_session_lookup_but_not_a_rate_count(start_direct_daemon, echo_api, enter_context):
    StockRedis(enter_context)
    proxy = enter_context(LossyProxy(("127.0.0.1", 0), socketserver.BaseRequestHandler))
    threading.Thread(target=proxy.serve_forever, daemon=True).start()
    enter_context(contextlib.ExitStack()).callback(proxy.shutdown)
    start_direct_daemon(f"redis://127.0.0.1:{proxy.server_address[1]}", rate="3/h")
    client = enter_context(Client(daemon.add_token(), DIRECT_URL))
    client.open_session()
    proxy.drop_marker = b":sessions:"
    assert_echo(client, "first")
    assert proxy.drop_marker is None
    proxy.drop_marker = b":rate:"
    with client.clone() as clone:
        clone.post_request("tools/call", {"name": "echo", "arguments": {"text": "second"}}).read()
    assert_echo(client, "third")
    assert client.call_tool("echo", text="fourth")["isError"]
