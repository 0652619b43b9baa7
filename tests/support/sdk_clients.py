"""Runs the official SDK clients, through the programs in tests/system/clients/.

A program takes MODE CALL TARGET... and the variable TOKEN. MODE is "legacy" for `initialize`, or "auto" to try
`server/discover` first. CALL is the params of a `tools/call`. TARGET is a URL, or the command of a stdio server.
It prints {"revision": ..., "tools": [...], "result": {...}}. With OAUTH_NAME, and optionally the client metadata URL
OAUTH_DOCUMENT, the TypeScript and Python programs first print the authorization URL, and wait for the browser.
They then wait for the access token to expire and repeat CALL PARALLEL_CALLS times concurrently, EXPIRY_ROUNDS times
over, and report the results as "parallel_results".
"""

import json
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from typing import Any

from . import REPOSITORY, SYSTEM_TESTS
from .process import Argument, Environment, build_environment, run_command

CLIENT_DIRECTORY = SYSTEM_TESTS / "clients"
RMCP_TARGET = REPOSITORY / "target/system/rmcp"
PROGRAMS: dict[str, tuple[Argument, ...]] = {
    "typescript-1": ("node", CLIENT_DIRECTORY / "typescript.js", "1"),
    "typescript-2": ("node", CLIENT_DIRECTORY / "typescript.js", "2"),
    "python": ("python", CLIENT_DIRECTORY / "python.py"),
    "rmcp": (RMCP_TARGET / "debug/rmcp-client",),
}


def build_rmcp() -> None:
    run_command("cargo", "build", "--frozen", "--target-dir", RMCP_TARGET, cwd=CLIENT_DIRECTORY / "rmcp", timeout=900)


def list_and_call(
    client: str, mode: str, target: Sequence[str], tool: str, arguments: object, token: str | None = None
) -> Any:
    call = json.dumps({"name": tool, "arguments": arguments})
    return json.loads(run_command(*PROGRAMS[client], mode, call, *target, env={"TOKEN": token} if token else {}))


def sign_in_and_call(
    client: str,
    mode: str,
    url: str,
    tool: str,
    arguments: object,
    sign_in: Callable[[str], None],
    variables: Environment,
) -> Any:
    """`sign_in` receives the authorization URL, and must complete the flow in a browser."""
    command = (*PROGRAMS[client], mode, json.dumps({"name": tool, "arguments": arguments}), url)
    with subprocess.Popen(command, env=build_environment(variables), stdout=subprocess.PIPE, text=True) as program:
        try:
            assert program.stdout
            sign_in(program.stdout.readline().strip())
            return json.loads(program.stdout.readline())
        finally:
            program.kill()


def run_inspector(*arguments: str) -> Any:
    # The Inspector writes its settings to $HOME.
    with tempfile.TemporaryDirectory() as home:
        return json.loads(run_command("mcp-inspector", "--cli", *arguments, env={"HOME": home}))
