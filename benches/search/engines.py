"""The search engines that are compared. Each returns the routes of its hits, best first."""

import asyncio
import json
import os
import re
import subprocess
import tomllib
from pathlib import Path
from typing import Any, Self

import httpx2
from fastmcp import Client, FastMCP
from fastmcp.server.transforms.search import BM25SearchTransform


def normalize_route(method: str, path: str) -> str:
    return f"{method.upper()} /{re.sub('{[^}]*}', '{}', path.strip('/'))}"


def import_spec(binary: Path, spec: Path) -> str:
    command = [str(binary), "init", "openapi", str(spec), "--write", "--url", "https://api.invalid", "--auth", "bearer"]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


class Mcpman:
    """`mcpman stdio` in search mode, on the tools of `config`."""

    def __init__(self, binary: Path, config: str, directory: Path) -> None:
        tools = tomllib.loads(config)["tools"]
        self.routes = {name: normalize_route(tool.get("method", "GET"), tool["path"]) for name, tool in tools.items()}
        (directory / "api.toml").write_text(config)
        (directory / "mcpman.toml").write_text(
            'include = ["api.toml"]\nserver.discovery = "search"\nlimits.rate = "off"'
        )
        self.process = subprocess.Popen(
            [binary, "stdio", "--config", directory / "mcpman.toml"],
            env=os.environ | {"MCPMAN_AUTH_API": "unused"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        self.send_request("initialize", {"protocolVersion": "2025-11-25", "capabilities": {}})
        self.list_bytes = len(json.dumps(self.send_request("tools/list", {}), separators=(",", ":")))
        self.max_reply_bytes = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.communicate()

    def send_request(self, method: str, params: dict[str, Any]) -> Any:
        assert self.process.stdin and self.process.stdout
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        self.process.stdin.write(json.dumps(request).encode() + b"\n")
        self.process.stdin.flush()
        return json.loads(self.process.stdout.readline())["result"]

    def search(self, query: str) -> list[str]:
        result = self.send_request("tools/call", {"name": "search_tools", "arguments": {"query": query}})
        self.max_reply_bytes = max(self.max_reply_bytes, len(result["content"][0]["text"].encode()))
        return [self.routes.get(hit["name"], hit["name"]) for hit in result["structuredContent"]["tools"]]


def remove_responses(node: dict[str, Any]) -> dict[str, Any]:
    return node | {"responses": {}} if "operationId" in node and "responses" in node else node


def search_with_fastmcp(spec: Path, queries: list[str]) -> tuple[list[list[str]], int]:
    """Uses FastMCP's BM25 search with ten hits instead of five. Also returns the size of its largest reply."""
    routes = {}

    def record_route(route: Any, tool: Any) -> None:
        routes[tool.name] = normalize_route(route.method, route.path)

    upstream = httpx2.AsyncClient(base_url="https://api.invalid")
    # Output schemas do not affect the ranking, and make its import of a large spec slow and its replies larger.
    document = json.loads(spec.read_text(), object_hook=remove_responses)
    server = FastMCP.from_openapi(document, client=upstream, mcp_component_fn=record_route)
    server.add_transform(BM25SearchTransform(max_results=10))

    async def fetch_replies() -> list[str]:
        async with Client(server) as client:
            results = [await client.call_tool_mcp("search_tools", {"query": query}) for query in queries]
        return [getattr(result.content[0], "text", "[]") if result.content else "[]" for result in results]

    replies = asyncio.run(fetch_replies())
    hits = [[routes[tool["name"]] for tool in json.loads(reply)] for reply in replies]
    return hits, max(len(reply.encode()) for reply in replies)
