"""Two daemons and Redis, behind the shipped balancer file."""

import itertools
from pathlib import Path

import pytest

from support import REPOSITORY, daemon, web
from support.client import STATELESS_REVISION, Client, read_messages
from support.concurrency import run_in_background
from support.daemon import Daemon
from support.echo import ECHO_CONFIG, assert_echo
from support.oauth import PUBLIC_URL_CONFIG, OAuthClient
from support.process import is_listening, run_command, wait_until
from support.redis import PLAIN_URL, STORE_CONFIG

TOOLS_CONFIG = """
[tools.destructive_echo]
description = "Echoes after the user confirms."
source = "api"
path = "echo"
destructive = true
params.text = { type = "string" }
params.seconds = { type = "number", default = 0 }

[tools.rate_limited_echo]
description = "Echoes three times an hour."
source = "api"
path = "echo"
rate = "3/h"
params.text = { type = "string" }
params.seconds = { type = "number", default = 0 }
"""
DESTRUCTIVE_CALL = {"name": "destructive_echo", "arguments": {"text": "confirmed"}}
ELICITATION_CAPABILITY = {"elicitation": {}}
INCLUDE_DIRECTIVE = "Include /etc/mcpman/apache.conf"


class Cluster:
    """Starts with one daemon, so that a test knows which daemon responds."""

    def __init__(self, enter_context):
        self.enter_context, self.ports, self.daemons = enter_context, itertools.cycle([9001, 9002]), []
        self.add_daemon()
        self.token = daemon.add_token("tester", "--write")

    def add_daemon(self):
        port = next(self.ports)
        self.daemons.append(self.enter_context(Daemon("--fastcgi", f"127.0.0.1:{port}", address=port)))

    def switch_daemon(self):
        """Starts the other daemon, and sends SIGTERM to the current one."""
        self.add_daemon()
        old_daemon = self.daemons.pop(0)
        old_daemon.process.terminate()
        wait_until(lambda: not is_listening(old_daemon.address))

    def create_client(self, **options):
        return self.enter_context(Client(self.token, **options))

    def call_until_each_daemon_served(self, client):
        def has_each_daemon_served():
            assert_echo(client, "spread")
            return all("tool=echo" in member.log for member in self.daemons)

        wait_until(has_each_daemon_served)


@pytest.fixture
def cluster(request, start_web_server, redis, echo_api, enter_context):
    web.prepare_apache()
    run_command("a2enmod", "proxy_balancer", "lbmethod_byrequests")
    vhost_file = Path("/etc/apache2/sites-enabled/1-mcpman.conf")
    original_config = vhost_file.read_text()
    request.addfinalizer(lambda: vhost_file.write_text(original_config))
    vhost_file.write_text(
        original_config.replace(INCLUDE_DIRECTIVE, f"{INCLUDE_DIRECTIVE}\nInclude {REPOSITORY}/apache/balancer.conf")
    )
    start_web_server()
    daemon.write_config(
        ECHO_CONFIG.replace('kind = "http"', 'kind = "http"\nwrites = true')
        + TOOLS_CONFIG
        + PUBLIC_URL_CONFIG
        + STORE_CONFIG,
        {"REDIS_URL": PLAIN_URL},
    )
    return Cluster(enter_context)


@pytest.mark.parametrize("stop_method", ["terminate", "kill"])
def test_sessions_are_served_by_both_daemons_and_survive_either_exiting(stop_method, cluster):
    cluster.add_daemon()
    clients = [cluster.create_client() for _ in range(10)]
    for client in clients:
        client.open_session()
    cluster.call_until_each_daemon_served(clients[0])
    for _ in range(2):
        process = cluster.daemons.pop(0).process
        getattr(process, stop_method)()
        process.wait(20)
        for client in clients:
            assert_echo(client, client.session)
        cluster.add_daemon()
    assert not daemon.STATE_DIRECTORY.exists()


def test_call_is_not_retried_on_the_other_daemon_after_a_crash(cluster, echo_api):
    client, slow_call = (
        cluster.create_client(revision=STATELESS_REVISION),
        {"name": "echo", "arguments": {"text": "once", "seconds": 10}},
    )
    with run_in_background(1, lambda _: client.post_request("tools/call", slow_call).status) as statuses:
        wait_until(lambda: echo_api.received_texts)
        cluster.add_daemon()
        cluster.daemons[0].process.kill()
    assert statuses[0] >= 500 and echo_api.received_texts == ["once"]


def test_session_deleted_on_one_daemon_is_unknown_to_the_other(cluster):
    client = cluster.create_client()
    client.open_session()
    assert client.clone().send_http(method="DELETE").status in (200, 204)
    cluster.switch_daemon()
    assert client.post_request("ping").status == 404


def test_each_step_of_an_oauth_grant_may_reach_another_daemon(cluster):
    oauth_client = OAuthClient()
    cluster.switch_daemon()
    form = oauth_client.fetch_consent_form()
    cluster.switch_daemon()
    code = oauth_client.submit_consent_form(form, cluster.token)
    cluster.switch_daemon()
    grant = oauth_client.redeem_code(code)
    cluster.switch_daemon()
    assert grant.refresh_tokens() == 200
    cluster.switch_daemon()
    with grant.create_client() as client:
        assert_echo(client, "signed in")


def test_confirmation_requested_by_one_daemon_is_accepted_once_by_the_other(cluster, echo_api):
    client = cluster.create_client(revision=STATELESS_REVISION, capabilities=ELICITATION_CAPABILITY)
    input_required = client.fetch_result("tools/call", DESTRUCTIVE_CALL)
    input_responses = {key: {"action": "accept"} for key in input_required["inputRequests"]}
    confirmed_call = DESTRUCTIVE_CALL | {
        "inputResponses": input_responses,
        "requestState": input_required["requestState"],
    }
    cluster.switch_daemon()
    assert client.fetch_result("tools/call", confirmed_call)["structuredContent"] == {"text": "confirmed"}
    cluster.switch_daemon()
    assert b"has been used already" in client.post_request("tools/call", confirmed_call).read()
    assert echo_api.received_texts == ["confirmed"]


def test_client_response_sent_to_the_other_daemon_reaches_the_pending_call(cluster, redis):
    cluster.add_daemon()
    client = cluster.create_client(revision="2025-06-18", capabilities=ELICITATION_CAPABILITY)
    client.open_session()
    cluster.call_until_each_daemon_served(client)
    # The balancer is round-robin, so the response reaches the daemon that did not send the elicitation.
    stream = read_messages(client.post_request("tools/call", DESTRUCTIVE_CALL))
    elicitation = next(stream)
    assert elicitation["method"] == "elicitation/create"
    assert redis.run_cli("hexists", "mcpman:passing", elicitation["id"]) == "1"
    with client.clone() as clone:
        assert (
            clone.send_http({"jsonrpc": "2.0", "id": elicitation["id"], "result": {"action": "accept"}}).status == 202
        )
    assert next(stream)["result"]["structuredContent"] == {"text": "confirmed"}
    # The pending request is deleted from Redis only if the response was relayed through Redis.
    assert redis.run_cli("hexists", "mcpman:passing", elicitation["id"]) == "0"


def test_rate_limit_is_shared_between_daemons(cluster):
    client = cluster.create_client(revision=STATELESS_REVISION)
    assert [client.call_tool("rate_limited_echo", text="a")["isError"] for _ in range(2)] == [False, False]
    cluster.switch_daemon()
    assert not client.call_tool("rate_limited_echo", text="a")["isError"]
    assert "rate limit" in client.call_tool("rate_limited_echo", text="a")["content"][0]["text"]
