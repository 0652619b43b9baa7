"""An MCP server on stdio."""

import json
import os
import subprocess
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from environment import BenchmarkError

from support.client import INITIALIZE_PARAMS, SESSION_REVISION, Json, encode_message
from support.process import Environment, build_environment


class StdioServer:
    """Starts and initializes a stdio server. `cleanup` kills it."""

    def __init__(
        self, name: str, command: Sequence[str | Path], env: Environment, directory: Path, cleanup: ExitStack
    ) -> None:
        self.name, self.log_path, self.request_id = name, directory / f"{name}.log", 0
        with self.log_path.open("ab") as log_file:
            start_time = time.perf_counter()
            self.process = subprocess.Popen(
                command, env=build_environment(env), stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log_file
            )
        cleanup.enter_context(self.process)
        cleanup.callback(self.process.kill)
        response = self.send_request(encode_message("initialize", INITIALIZE_PARAMS, 0))
        self.start_seconds = time.perf_counter() - start_time
        if json.loads(response).get("result", {}).get("protocolVersion") != SESSION_REVISION:
            raise BenchmarkError(f"{name} returned an incorrect response to `initialize`: {response!r}")
        self.write_line(encode_message("notifications/initialized", {}))

    def write_line(self, line: bytes) -> None:
        assert self.process.stdin
        os.write(self.process.stdin.fileno(), line + b"\n")

    def send_request(self, line: bytes) -> bytes:
        assert self.process.stdout
        self.write_line(line)
        response = b""
        while not response.endswith(b"\n"):
            chunk = os.read(self.process.stdout.fileno(), 1 << 16)
            if not chunk:
                raise BenchmarkError(f"{self.name} closed its stdout:\n{self.log_path.read_text()[-2000:]}")
            response += chunk
        return response

    def encode_request(self, method: str, params: Json) -> bytes:
        self.request_id += 1
        return encode_message(method, params, self.request_id)
