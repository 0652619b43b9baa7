"""One daemon behind Apache, while its Redis fails."""

import json
import time

import pytest

from support import daemon
from support.client import INITIALIZE_PARAMS, STATELESS_REVISION, Client
from support.concurrency import run_concurrently
from support.daemon import Daemon
from support.echo import ECHO_CONFIG, assert_echo
from support.process import run_command, wait_until
from support.redis import PASSWORD, PLAIN_URL, STORE_CONFIG, TLS_URL
from support.timing import measure_seconds

CONFIG = ECHO_CONFIG.replace('"off"', '"1000/min"') + STORE_CONFIG
ECHO_CALL = {"name": "echo", "arguments": {"text": "unchecked"}}
TOKEN_CACHE_TTL = 0.5


@pytest.fixture
def start_session(start_web_server, redis, start_daemon, echo_api, enter_context):
    """start_session(URL) returns a daemon that uses the Redis at URL, and a client with an open session."""

    def start_with_url(url=PLAIN_URL):
        start_web_server()
        mcpman = start_daemon(CONFIG, {"REDIS_URL": url})
        client = enter_context(Client(daemon.add_token()))
        client.open_session()
        assert_echo(client, "before")
        return mcpman, client

    return start_with_url


def assert_unavailable(client, method, params=None):
    start_time = time.monotonic()
    with client.clone() as clone:
        response = clone.post_request(method, params)
        body = response.read()
    assert response.status == 503, body
    assert "Try again later" in json.loads(body)["error"]["message"]
    assert time.monotonic() - start_time < 3.5


def get_health_status():
    with Client() as client:
        return client.send_http(method="GET", path="/mcp/health").status


@pytest.mark.parametrize("url", [PLAIN_URL, TLS_URL], ids=["plain", "tls"])
@pytest.mark.parametrize("outage", ["stop_temporarily", "suspend_process"])
def test_requests_get_503_during_a_redis_outage_and_succeed_after_it(outage, url, start_session, redis, echo_api):
    mcpman, client = start_session(url)
    with getattr(redis, outage)():
        assert_unavailable(client, "tools/call", ECHO_CALL)
        time.sleep(TOKEN_CACHE_TTL)
        for token in client.token, "mcpman_unknown":
            assert_unavailable(Client(token), "ping")
        assert get_health_status() == 503
    client.connection.close()
    assert_echo(client, "after")
    assert (get_health_status(), echo_api.received_texts) == (200, ["before", "after"])
    assert "Redis at" in mcpman.log and PASSWORD not in mcpman.log


@pytest.mark.parametrize(("fault", "cause"), [("exhaust_memory", "maxmemory"), ("make_read_only", "read only")])
def test_redis_write_failure_rejects_only_requests_that_write(fault, cause, start_session, redis, echo_api):
    mcpman, client = start_session()
    with getattr(redis, fault)():
        assert_unavailable(Client(client.token), "initialize", INITIALIZE_PARAMS)
        assert_unavailable(client, "tools/call", ECHO_CALL)
        assert client.fetch_result("tools/list")["tools"]
        assert get_health_status() == 503
    assert get_health_status() == 200
    assert_echo(client, "after")
    assert echo_api.received_texts == ["before", "after"]
    wait_until(lambda: cause in mcpman.log)


@pytest.mark.parametrize("url", [PLAIN_URL, TLS_URL], ids=["plain", "tls"])
def test_only_one_request_at_a_time_waits_for_a_suspended_redis(url, start_session, redis):
    mcpman, client = start_session(url)
    with redis.suspend_process():
        assert_unavailable(client, "ping")
        durations = run_concurrently(10, lambda _: measure_seconds(lambda: assert_unavailable(client, "ping")))
    assert sum(duration >= 2 for duration in durations) == 1, durations
    assert "did not answer within 2s" in mcpman.log


def test_redis_restart_between_calls_causes_no_error(start_session, redis):
    _, client = start_session()
    with redis.stop_temporarily():
        pass
    assert_echo(client, "after")


def test_redis_restart_between_stateless_calls_causes_no_error(start_session, redis, enter_context):
    """No session lookup precedes the rate count, which must not be repeated once it is sent."""
    client = enter_context(Client(start_session()[1].token, revision=STATELESS_REVISION))
    with redis.stop_temporarily():
        pass
    assert_echo(client, "after")


def test_daemon_that_starts_before_redis_serves_once_it_is_up(start_session, redis, enter_context):
    mcpman, client = start_session()
    mcpman.stop()
    with redis.stop_temporarily():
        enter_context(Daemon())
        assert_unavailable(client, "ping")
    client.connection.close()
    assert_echo(client, "after")


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        (PLAIN_URL.replace(PASSWORD, f"{PASSWORD}-old"), "WRONGPASS"),
        (PLAIN_URL.replace("6379", "port"), "percent-encode a password"),
        (f"redis+unix:///run/no-redis.sock?pass={PASSWORD}", "No such file"),
    ],
    ids=["wrong password", "bad URL", "no socket"],
)
def test_error_names_its_cause_and_never_the_password(url, cause, redis, enter_context):
    daemon.write_config(CONFIG, {"REDIS_URL": url})
    output = run_command("sh", "-c", "mcpman check 2>&1; mcpman token list 2>&1", status=1)
    assert cause in output and PASSWORD not in output


def test_untrusted_certificate_is_rejected(redis, enter_context):
    daemon.write_config(CONFIG, {"REDIS_URL": TLS_URL})
    assert "certificate" in run_command("sh", "-c", "SSL_CERT_FILE=/dev/null mcpman token list 2>&1", status=1)
