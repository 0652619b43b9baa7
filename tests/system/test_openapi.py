"""Imports published specs, calls every tool, and compares each request with its spec.

MCPMAN_OPENAPI_SAMPLES names a directory of additional specs. The project's own sample is always checked.
"""

import email
import json
import os
import re
import subprocess
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

import jsonschema
import pytest
import yaml

from support import REPOSITORY
from support.mock_api import MockApi
from support.process import run_command

SAMPLE_DIRECTORY = os.environ.get("MCPMAN_OPENAPI_SAMPLES")
SAMPLES = (
    sorted(file for file in Path(SAMPLE_DIRECTORY).iterdir() if file.suffix in (".json", ".yaml"))
    if SAMPLE_DIRECTORY
    else []
)
assert SAMPLES or not SAMPLE_DIRECTORY, f"{SAMPLE_DIRECTORY} contains no .json or .yaml file"
METHODS = "get", "head", "options", "post", "put", "patch", "delete"
# The examples of OpenAPI's table of styles, for a list and for an object.
LIST, OBJECT = ["blue", "black"], {"R": "100", "G": "200"}
SERIALIZATIONS = {
    ("matrix", False): (";{}=blue,black", ";{}=R,100,G,200"),
    ("matrix", True): (";{0}=blue;{0}=black", ";R=100;G=200"),
    ("label", False): (".blue,black", ".R,100,G,200"),
    ("label", True): (".blue.black", ".R=100.G=200"),
    ("simple", False): ("blue,black", "R,100,G,200"),
    ("simple", True): ("blue,black", "R=100,G=200"),
    ("form", False): ("{}=blue,black", "{}=R,100,G,200"),
    ("form", True): ("{0}=blue&{0}=black", "R=100&G=200"),
    ("spaceDelimited", False): ("{}=blue black", "{}=R 100 G 200"),
    ("pipeDelimited", False): ("{}=blue|black", "{}=R|100|G|200"),
    ("deepObject", True): (None, "{0}[R]=100&{0}[G]=200"),
}


class RecordingApi(MockApi):
    def __init__(self):
        self.requests = []
        super().__init__(self.record_request)

    def record_request(self, request):
        self.requests.append(request)
        return (200, {"access_token": "k3y"}) if request.target == "/token" else (204, None)


@pytest.fixture
def upstream():
    with RecordingApi() as server:
        yield server


def build_example(schema, in_body):
    """Returns a value that is valid against `schema`."""
    if "anyOf" in schema:
        return build_example(
            {key: rule for key, rule in schema.items() if key != "anyOf"} | schema["anyOf"][0], in_body
        )
    if "base64" in schema.get("properties", {}):
        return {"filename": "a.txt", "text": "content"}
    if choices := re.search(r"One of: ([^,]+?)(,|\.$|\. )", schema.get("description", "")):
        return json.loads(choices[1])
    if "enum" in schema:
        return schema["enum"][0]
    kind = schema.get("type", "string")
    match kind if isinstance(kind, str) else kind[0]:
        case "object":
            fields = {name: build_example(field, True) for name, field in schema.get("properties", {}).items()}
            return fields if in_body else OBJECT
        case "array":
            is_unconstrained = not in_body and "enum" not in schema["items"]
            return LIST if is_unconstrained else [build_example(schema["items"], in_body)] * schema.get("minItems", 1)
        case "integer" | "number":
            return schema.get("minimum", 2)
        case "boolean":
            return True
        case "null":
            return None
    texts = ["a" * schema.get("minLength", 4), "2024-01-02", "v1.0.0"]
    return next(text for text in texts if re.search(schema.get("pattern", ""), text))


def serialize_parameter(parameter, value):
    name, location = parameter["name"], parameter["in"]
    style = parameter.get("style", "simple" if location in ("path", "header") else "form")
    explode = parameter.get("explode", style == "form")
    if value in (LIST, OBJECT):
        return SERIALIZATIONS[style, explode][value == OBJECT].format(name)
    (value,) = value if isinstance(value, list) else [value]
    prefix = {"simple": "", "label": ".", "matrix": f";{name}="}.get(style, f"{name}=")
    return prefix + (value if isinstance(value, str) else json.dumps(value))


def convert_request_schema(node):
    """Converts an OpenAPI request schema to JSON Schema. The samples' `oneOf` branches overlap."""
    if isinstance(node, list):
        return [convert_request_schema(item) for item in node]
    if not isinstance(node, dict):
        return node
    node = {"anyOf" if key == "oneOf" else key: convert_request_schema(value) for key, value in node.items()}
    if isinstance(node.get("required"), list):
        node["required"] = [
            name for name in node["required"] if not node.get("properties", {}).get(name, {}).get("readOnly")
        ]
    return node


class Spec:
    def __init__(self, file):
        self.root = yaml.safe_load(file.read_text())

    def resolve_reference(self, node):
        while "$ref" in node:
            pointer, node = node["$ref"], self.root
            for key in pointer.split("/")[1:]:
                node = node[key]
        return node

    def list_operations(self):
        for path, item in self.root["paths"].items():
            for method in filter(item.__contains__, METHODS):
                declared = map(self.resolve_reference, item.get("parameters", []) + item[method].get("parameters", []))
                parameters = {(entry["in"], entry["name"]): entry for entry in declared}
                yield method.upper(), path, item[method], list(parameters.values())

    def find_body_error(self, schema, body):
        definitions = {key: self.root.get(key, {}) for key in ("components", "definitions")}
        validator = jsonschema.Draft202012Validator(convert_request_schema(schema | definitions))
        return next(validator.iter_errors(body), None)


def get_argument_name(parameter):
    words = re.findall("[A-Za-z0-9_-]+", parameter["name"])
    return "_".join(words).strip("_") if words else parameter["in"]


def assert_portable(tool):
    schema = tool["inputSchema"]
    jsonschema.Draft202012Validator.check_schema(schema)
    assert re.fullmatch("[A-Za-z0-9_-]{1,49}", tool["name"]) and "outputSchema" not in tool
    assert schema["type"] == "object" and not {"anyOf", "oneOf", "allOf"} & set(schema)
    assert all(re.fullmatch("[A-Za-z0-9_-]{1,64}", name) for name in schema["properties"])

    def assert_portable_node(node):
        assert not isinstance(node.get("type"), list)
        assert "$ref" not in node and ("items" in node or node.get("type") != "array")
        return node

    json.loads(json.dumps(schema), object_hook=assert_portable_node)


@pytest.mark.parametrize(
    "file", [REPOSITORY / "tests/product/import/library.yaml", *SAMPLES], ids=lambda file: file.name
)
def test_each_operation_is_sent_as_specified_or_reported_as_omitted(file, upstream, tmp_path):
    def generate_config(*flags):
        result = subprocess.run(
            ["mcpman", "init", "openapi", file, "--verbose", *flags], capture_output=True, text=True, check=True
        )
        token_url = f'token_url = "http://127.0.0.1:{upstream.server_port}/token"'
        (tmp_path / "api.toml").write_text(re.sub('token_url = "[^"]*"', token_url, result.stdout))
        env = dict.fromkeys(re.findall(r"MCPMAN_AUTH_\w+", result.stderr), "k3y") | {
            "MCPMAN_CONFIG": tmp_path / "api.toml"
        }
        assert "warning" not in run_command("sh", "-c", "mcpman check 2>&1", env=env)
        return env, result.stderr

    generate_config()
    env, stderr = generate_config("--write", "--url", f"http://127.0.0.1:{upstream.server_port}/base")
    spec, tools = Spec(file), json.loads(run_command("mcpman", "tools", "--all", "--json", env=env))["tools"]
    tools = [tool for tool in tools if tool["name"] not in ("describe_tool", "list_changes")]
    imported_operations = [
        entry for entry in spec.list_operations() if f"left out {entry[0]} {entry[1]} (" not in stderr
    ]
    assert not re.findall(r"left out [A-Z]+ /.*", stderr)

    for (method, path, operation, parameters), tool in zip(imported_operations, tools, strict=True):
        assert_portable(tool)
        outside_body = {
            get_argument_name(entry): entry
            for entry in parameters
            if entry["in"] in ("path", "query", "header") and entry["name"] != "Authorization"
        }
        schemas = {name: rules for name, rules in tool["inputSchema"]["properties"].items() if "result_" not in name}
        arguments = {name: build_example(schema, name not in outside_body) for name, schema in schemas.items()}
        # The command line has no syntax for null.
        arguments = {name: value for name, value in arguments.items() if value is not None}
        pairs = [
            f"{name}={value if isinstance(value, str) else json.dumps(value)}" for name, value in arguments.items()
        ]
        run_command("mcpman", "call", "--yes", tool["name"], *pairs, env=env)
        request, expected_path, expected_query = upstream.requests[-1], path.split("#")[0], []

        for name, parameter in outside_body.items():
            text = serialize_parameter(parameter, arguments.pop(name))
            if parameter["in"] == "path":
                expected_path = expected_path.replace(f"{{{parameter['name']}}}", text)
            elif parameter["in"] == "query":
                expected_query += text.split("&")
            else:
                assert request.headers[parameter["name"]] == text
        target = urlsplit(request.target)
        assert (request.method, unquote(target.path)) == (method, f"/base{expected_path}")
        assert [f"{key}={value}" for key, value in parse_qsl(target.query) if value != "k3y"] == expected_query
        request_head = f"{request.target} {request.headers}"
        declares_header = any(entry["name"] == "Authorization" for entry in parameters)
        assert bool(operation.get("security", spec.root.get("security")) or declares_header) == (
            "k3y" in request_head or "Basic azN5OmszeQ==" in request_head
        )

        request_content = spec.resolve_reference(operation.get("requestBody", {})).get("content", {})
        if body_parameter := next((entry for entry in parameters if entry["in"] == "body"), None):
            request_content = {"application/json": body_parameter}
        media_type = request.headers["Content-Type"]
        if media_type == "application/x-www-form-urlencoded":
            assert media_type in [*request_content, *operation.get("consumes", [])]
            assert dict(parse_qsl(request.body.decode())) == {name: str(value) for name, value in arguments.items()}
        elif (media_type or "").startswith("multipart/form-data"):
            parts = email.message_from_bytes(
                f"Content-Type: {media_type}\r\n\r\n".encode() + request.body
            ).get_payload()
            files = {part.get_param("name", header="Content-Disposition"): part.get_filename() for part in parts}
            assert [name for name in files if files[name]] == [
                name for name in arguments if "filename" in str(arguments[name])
            ]
            assert set(files) >= {name for name, value in arguments.items() if isinstance(value, str)}
        elif request_content and not media_type.endswith("json"):
            assert media_type in request_content and request.body == b"content"
        elif request_content:
            body, schema = json.loads(request.body), request_content[media_type]["schema"]
            assert [body] == list(arguments.values()) or list(body.values()) == list(arguments.values())
            # No value is valid against a schema that is both a string and an integer.
            assert "incompatible" in operation.get("operationId", "").lower() or not spec.find_body_error(schema, body)
        else:
            assert (request.body, arguments) == (b"", {})
