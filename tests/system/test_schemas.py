"""Every server message is valid against the JSON Schema of its revision. Requires --schemas=DIRECTORY."""

import json
from pathlib import Path

import jsonschema
import pytest

from support.client import CLIENT_INFO, REVISIONS, STATELESS_REVISION, Client, read_messages

pytestmark = pytest.mark.parametrize("revision", REVISIONS)

CLIENT_RESULTS = {
    "elicitation/create": {"action": "accept", "content": {}},
    "sampling/createMessage": {"role": "assistant", "model": "m", "content": {"type": "text", "text": "Paris"}},
    "roots/list": {"roots": []},
}
EMPTY_RESULT_METHODS = {"ping", "logging/setLevel", "resources/subscribe", "resources/unsubscribe"}
WATCHED_URI = "test://watched-resource"


class ValidatingClient(Client):
    def __init__(self, schema_directory, revision, token=None):
        super().__init__(token, revision=revision, capabilities={"elicitation": {}, "sampling": {}, "roots": {}})
        self.schema = json.loads(Path(schema_directory, f"{revision}.json").read_text())
        self.section = "$defs" if "$defs" in self.schema else "definitions"
        self.types = self.schema[self.section]
        requests = [choice["$ref"].split("/")[-1] for choice in self.types["ClientRequest"]["anyOf"]]
        self.methods = {self.types[name]["properties"]["method"]["const"]: name for name in requests}
        self.successful_methods, self.received_methods = set(), set()
        if revision != STATELESS_REVISION:
            self.request_and_validate(
                "initialize", protocolVersion=revision, capabilities=self.capabilities, clientInfo=CLIENT_INFO
            )

    def validate_value(self, value, name):
        validator = jsonschema.validators.validator_for(self.schema)
        validator(self.schema | {"$ref": f"#/{self.section}/{name}"}).validate(value)

    def validate_message(self, message, method=None):
        # JSON-RPC requires a null id if the request id is unknown. Schemas before 2025-11-25 do not allow it.
        if "error" in message and self.revision < "2025-11-25" and message["id"] is None:
            message = message | {"id": 0}
        self.validate_value(message, "JSONRPCMessage")
        if "method" in message:
            self.validate_value(message, "ServerRequest" if "id" in message else "ServerNotification")
            self.received_methods.add(message["method"])
        elif "error" in message:
            for name, definition in self.types.items():
                if name.endswith("Error") and f'"const": {message["error"]["code"]}' in json.dumps(definition):
                    self.validate_value(message if "error" in definition["properties"] else message["error"], name)
        elif message["result"].get("resultType") == "input_required":
            self.validate_value(message["result"], "InputRequiredResult")
        else:
            name = (
                "EmptyResult" if method in EMPTY_RESULT_METHODS else self.methods[method].replace("Request", "Result")
            )
            self.validate_value(message["result"], name)
            self.successful_methods.add(method)

    def validate_response(self, response, method=None):
        """Validates each message, responds to the server's requests, and returns the last message."""
        self.session = response.headers.get("Mcp-Session-Id", self.session)
        for message in read_messages(response):
            self.validate_message(message, method)
            if "method" in message and "id" in message:
                with self.clone() as clone:
                    clone.send_http(
                        {"jsonrpc": "2.0", "id": message["id"], "result": CLIENT_RESULTS[message["method"]]}
                    ).read()
        return message

    def request_and_validate(self, method, **params):
        params["_meta"] = {"progressToken": 1, "io.modelcontextprotocol/logLevel": "debug"}
        return self.validate_response(self.post_request(method, params), method)


@pytest.fixture
def create_client(revision, start_web_server, enter_context, pytestconfig):
    start_web_server()
    return lambda token=None: enter_context(ValidatingClient(pytestconfig.getoption("schemas"), revision, token))


def listen_until_stopped(client, server):
    with client.clone() as listener:
        if client.revision == STATELESS_REVISION:
            subscriptions = {
                "toolsListChanged": True,
                "promptsListChanged": True,
                "resourceSubscriptions": [WATCHED_URI],
            }
            stream = listener.post_request("subscriptions/listen", {"notifications": subscriptions})
        else:
            client.request_and_validate("resources/unsubscribe", uri=WATCHED_URI)
            client.request_and_validate("resources/subscribe", uri=WATCHED_URI)
            stream = listener.send_http(method="GET")
        for change in "resource_update", "tool_change", "prompt_change":
            client.request_and_validate("tools/call", name=f"test_trigger_{change}")
        for message in read_messages(stream):
            client.validate_message(message, "subscriptions/listen")
            if message.get("method") == "notifications/prompts/list_changed":
                server.process.terminate()


def test_responses_to_every_method_are_valid(revision, conformance_server, create_client):
    client = create_client()
    for method, params in {"ping": {}, "server/discover": {}, "logging/setLevel": {"level": "debug"}}.items():
        client.request_and_validate(method, **params)
    for tool in client.request_and_validate("tools/list")["result"]["tools"]:
        arguments = dict.fromkeys(tool["inputSchema"].get("required", []), "text")
        client.request_and_validate("tools/call", name=tool["name"], arguments=arguments)
    for prompt in client.request_and_validate("prompts/list")["result"]["prompts"]:
        arguments = {argument["name"]: "test://text" for argument in prompt.get("arguments", [])}
        client.request_and_validate("prompts/get", name=prompt["name"], arguments=arguments)
    for resource in client.request_and_validate("resources/list")["result"]["resources"]:
        client.request_and_validate("resources/read", uri=resource["uri"])
    for template in client.request_and_validate("resources/templates/list")["result"]["resourceTemplates"]:
        client.request_and_validate("resources/read", uri=template["uriTemplate"].format(id=1))
    prompt = {"type": "ref/prompt", "name": "test_prompt_with_arguments"}
    client.request_and_validate("completion/complete", ref=prompt, argument={"name": "arg1", "value": "par"})
    listen_until_stopped(client, conformance_server)

    assert client.successful_methods == {method for method in client.methods if not method.startswith("tasks/")}
    notification_names = {"progress", "message", "tools/list_changed", "prompts/list_changed", "resources/updated"}
    assert client.received_methods >= {f"notifications/{name}" for name in notification_names}
    assert revision == STATELESS_REVISION or client.received_methods >= {"sampling/createMessage", "roots/list"}


def test_errors_are_valid(conformance_server, create_client):
    client = create_client()
    assert "error" in client.request_and_validate("no/such/method")
    for method in client.methods.keys() - {"subscriptions/listen"}:
        client.request_and_validate(method)
    for method, params in {
        "tools/call": {"name": "missing"},
        "prompts/get": {"name": "test_prompt_with_arguments"},
        "resources/read": {"uri": "test://missing"},
        "tools/list": {"cursor": "nonsense"},
        "completion/complete": {},
        "subscriptions/listen": {"notifications": 1},
    }.items():
        assert "error" in client.request_and_validate(method, **params)
    for body in b"{", b"[]", b'{"id":1}', b" " * (5 << 20):
        assert "error" in client.validate_response(client.send_http(body))
    assert "error" in client.validate_response(client.send_http(method="PUT"))
    for header, value in {"Authorization": "Bearer wrong", "Origin": "https://wp.example.com"}.items():
        assert "error" in client.validate_response(client.post_request("tools/list", headers={header: value}))
    if client.revision == STATELESS_REVISION:
        unknown = {"_meta": {"io.modelcontextprotocol/protocolVersion": "1999-01-01"}}
        assert "error" in client.validate_response(
            client.post_request("tools/list", unknown, headers={"MCP-Protocol-Version": "1999-01-01"})
        )
        assert "error" in client.validate_response(client.post_request("tools/list", headers={"Mcp-Method": "ping"}))
        client.capabilities = {}
        assert "error" in client.request_and_validate("tools/call", name="test_missing_capability")
    else:
        assert "error" in client.validate_response(client.post_request("ping", headers={"Mcp-Session-Id": "unknown"}))


def test_responses_of_a_configured_tool_are_valid(stdtbank_token, create_client):
    client = create_client(stdtbank_token)
    client.request_and_validate("tools/list")
    found, missing, invalid = (
        client.request_and_validate("tools/call", name="get_entity_details", arguments={"id": id}) for id in (453, 1, 0)
    )
    assert not found["result"]["isError"] and missing["result"]["isError"]
    assert "error" in invalid or invalid["result"]["isError"]
