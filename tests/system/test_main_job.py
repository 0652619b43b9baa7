"""From curl, through a web server and mcpman, to WordPress."""

import email
import json
import shutil
import tempfile
from pathlib import Path
from urllib.request import urlopen

import pytest

from support import daemon, web
from support.client import CLIENT_INFO, Client
from support.process import Server, run_command


def post_with_curl(url, message, *headers):
    flags = [flag for header in ("Content-Type: application/json", *headers) for flag in ("-H", header)]
    output = run_command("curl", "-sS", "-i", *flags, "-d", json.dumps({"jsonrpc": "2.0"} | message), url)
    status_line, remainder = output.split("\n", 1)
    response_headers, body = remainder.split("\n\n", 1)
    return int(status_line.split()[1]), email.message_from_string(response_headers), body


def assert_curl_session(url, *headers):
    params = {"protocolVersion": "2025-03-26", "capabilities": {}, "clientInfo": CLIENT_INFO}
    status, response_headers, body = post_with_curl(url, {"id": 1, "method": "initialize", "params": params}, *headers)
    assert (status, response_headers["Access-Control-Expose-Headers"]) == (200, "Mcp-Session-Id"), body
    assert json.loads(body)["result"]["serverInfo"] == {"name": "STDTBank Read-Only", "version": "0.1.0"}
    session = response_headers["Mcp-Session-Id"]
    assert session
    headers = (*headers, f"Mcp-Session-Id: {session}")

    status, _, body = post_with_curl(url, {"method": "notifications/initialized"}, *headers)
    assert (status, body) == (202, "")

    def fetch_result(message):
        status, response_headers, body = post_with_curl(url, message, *headers)
        assert (status, response_headers["Content-Type"]) == (200, "application/json"), body
        assert response_headers["Mcp-Session-Id"] == session
        return json.loads(body)["result"]

    assert [tool["name"] for tool in fetch_result({"id": 2, "method": "tools/list"})["tools"]] == ["get_entity_details"]
    call = {"name": "get_entity_details", "arguments": {"id": 453}}
    result = fetch_result({"id": 3, "method": "tools/call", "params": call})
    assert (result["isError"], result["structuredContent"]["name"]) == (False, "FFmpeg")
    assert json.loads(result["content"][0]["text"]) == result["structuredContent"]


def test_local_test_mode_runs_under_sudo(wordpress, enter_context):
    directory = enter_context(tempfile.TemporaryDirectory())
    shutil.chown(directory, "mcpman")
    variables = {"STDT_MCP_LOCAL_TEST": "1", "STDT_MCP_SESSION_DIR": "var/sessions"} | wordpress.env
    command = ["env", *map("=".join, variables.items()), "mcpman", "serve", "--http", "127.0.0.1:8765"]
    enter_context(Server("sudo", "-u", "mcpman", *command, address=8765, cwd=directory))
    assert_curl_session("http://127.0.0.1:8765/")
    assert [file.owner() for file in Path(directory, "var/sessions").iterdir()] == ["mcpman"]


@pytest.mark.parametrize("kind", ["prefork", "event", "nginx"])
def test_shipped_config_serves_only_authenticated_clients(kind, start_web_server, stdtbank_token):
    start_web_server(kind)
    assert_curl_session(web.MCP_URL, f"Authorization: Bearer {stdtbank_token}")
    assert_curl_session(f"{web.MCP_URL}/", f"Authorization: Bearer {stdtbank_token}")
    status, response_headers, _ = post_with_curl(web.MCP_URL, {"id": 1, "method": "tools/list"})
    assert (status, response_headers["WWW-Authenticate"].split()[0]) == (401, "Bearer")
    assert post_with_curl("https://mcp.example.com/index.html", {})[0] in (403, 404)


@pytest.mark.parametrize("flags", [(), ("-D", "CATCH_ALL")], ids=["htaccess", "catch-all"])
def test_include_shares_a_virtual_host_with_wordpress(flags, start_web_server, stdtbank_token):
    start_web_server("event", *flags)
    assert_curl_session(f"{web.SITE_URL}/mcp", f"Authorization: Bearer {stdtbank_token}")
    assert json.load(urlopen(f"{web.SITE_URL}/wp-json/wp/v2/posts/1001"))["id"] == 1001
    status, response_headers, _ = post_with_curl(f"{web.SITE_URL}/mcp-is-no-page", {})
    assert status == 404 and "api.w.org" in response_headers["Link"]


def test_site_in_a_subdirectory_is_reachable(wordpress, start_web_server, start_daemon, enter_context):
    start_web_server()
    start_daemon(daemon.STDTBANK_CONFIG, wordpress.env | {"STDT_REST_BASE_URL": f"{wordpress.blog_url}/"})
    client = enter_context(Client(daemon.add_token()))
    assert client.call_tool("get_entity_details", id=453)["structuredContent"]["name"] == "FFmpeg"


def test_password_revoked_in_wordpress_gives_a_clear_error(
    mutable_wordpress, start_web_server, start_daemon, enter_context
):
    site = mutable_wordpress
    user = site.add_user("reader", "subscriber", "login-password")
    password = site.add_application_password("reader")
    start_web_server()
    start_daemon(
        daemon.STDTBANK_CONFIG, site.env | {"STDT_REST_USERNAME": "reader", "STDT_REST_APPLICATION_PASSWORD": password}
    )
    client = enter_context(Client(daemon.add_token()))
    assert not client.call_tool("get_entity_details", id=453)["isError"]
    site.run_php("WP_Application_Passwords::delete_all_application_passwords($user)", user=user)
    result = client.call_tool("get_entity_details", id=453)
    assert result["isError"] and "401" in result["content"][0]["text"]
