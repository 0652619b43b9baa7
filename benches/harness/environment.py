"""The temporary directory and the server processes of one part of the benchmark."""

import subprocess
import sys
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from support.process import Address, Argument, Environment, Server


class BenchmarkError(Exception):
    """Ends the run with a message and no traceback."""


def log_progress(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


@dataclass
class BenchmarkEnvironment:
    directory: Path
    cleanup: ExitStack

    def write_file(self, relative_path: str, text: str) -> Path:
        path = self.directory / relative_path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        return path

    def start_server(self, name: str, address: Address, *command: Argument, env: Environment | None = None) -> int:
        """Waits until the server listens at `address`, and returns its pid."""
        server = Server(*command, address=address, env=env, log_path=self.directory / f"{name}.log")
        self.cleanup.enter_context(server)
        # SIGKILL alone would leak Apache's System V semaphores.
        self.cleanup.enter_context(suppress(subprocess.TimeoutExpired))
        self.cleanup.callback(server.stop)
        return server.process.pid
