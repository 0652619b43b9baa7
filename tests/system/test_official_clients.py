"""The official clients list and call tools, with WordPress as the upstream."""

import pytest

from support import sdk_clients, web
from support.client import STATELESS_REVISION

TOOL = "get_entity_details"
each_transport = pytest.mark.parametrize("target", [[web.MCP_URL], ["mcpman", "stdio"]], ids=["apache", "stdio"])


@pytest.fixture
def client(request):
    if request.param == "rmcp":
        sdk_clients.build_rmcp()
    return request.param


def assert_ffmpeg_result(tools, result):
    assert [tool["name"] for tool in tools] == [TOOL]
    assert not result["isError"] and result["structuredContent"]["name"] == "FFmpeg"


@each_transport
@pytest.mark.parametrize(
    ("client", "mode"),
    [
        (name, mode)
        for name in sdk_clients.PROGRAMS
        for mode in ("legacy", "auto")
        if (name, mode) != ("typescript-1", "auto")
    ],
    indirect=["client"],
)
def test_sdk_lists_and_calls_on_the_newest_revision_it_offers(client, mode, target, start_web_server, stdtbank_token):
    start_web_server()
    report = sdk_clients.list_and_call(client, mode, target, TOOL, {"id": 453}, stdtbank_token)
    assert_ffmpeg_result(report["tools"], report["result"])
    assert report["revision"] == (STATELESS_REVISION if mode == "auto" else "2025-11-25")


@pytest.mark.parametrize("kind", ["event", "nginx"])
def test_sdk_lists_and_calls_over_the_legacy_sse_transport(kind, start_web_server, stdtbank_token):
    start_web_server(kind)
    report = sdk_clients.list_and_call(
        "typescript-1", "legacy", [f"{web.MCP_URL}/sse"], TOOL, {"id": 453}, stdtbank_token
    )
    assert_ffmpeg_result(report["tools"], report["result"])


@each_transport
def test_inspector_lists_and_calls(target, start_web_server, stdtbank_token):
    start_web_server()
    if target == [web.MCP_URL]:
        target = [*target, "--header", f"Authorization: Bearer {stdtbank_token}"]
    list_result = sdk_clients.run_inspector(*target, "--method", "tools/list")
    result = sdk_clients.run_inspector(*target, "--method", "tools/call", "--tool-name", TOOL, "--tool-arg", "id=453")
    assert_ffmpeg_result(list_result["tools"], result)
