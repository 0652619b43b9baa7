"""Runs commands and server processes."""

import contextlib
import os
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Self

Argument = str | Path
Environment = Mapping[str, Argument]
# A TCP port on 127.0.0.1, or the path of a Unix socket.
Address = int | Path


def build_environment(overrides: Environment | None = None) -> dict[str, Argument]:
    """Omits inherited variables that would change mcpman's configuration."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("MCPMAN_", "STDT_"))}
    return {**inherited, **(overrides or {})}


def run_command(
    *command: Argument, env: Environment | None = None, status: int = 0, timeout: float | None = 60, **options: Any
) -> str:
    """Asserts that `command` exits with `status`, and returns its stdout. `options` go to `subprocess.run`."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    result = subprocess.run(command, env=build_environment(env), text=True, timeout=timeout, **options)
    stdout, stderr = result.stdout or "", result.stderr or ""
    assert result.returncode == status, f"{command} exited with {result.returncode}, not {status}:\n{stdout}\n{stderr}"
    return stdout


def wait_until(condition: Callable[[], object], timeout: float = 20) -> None:
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, f"the condition is still false after {timeout} s"
        time.sleep(0.02)


def find_free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def connect_socket(address: Address) -> socket.socket:
    is_port = isinstance(address, int)
    connection = socket.socket(socket.AF_INET if is_port else socket.AF_UNIX)
    try:
        connection.connect(("127.0.0.1", address) if is_port else str(address))
    except OSError:
        connection.close()
        raise
    # Set after connect: with a timeout, a Unix socket fails instead of waiting when the backlog is full.
    connection.settimeout(30)
    return connection


def is_listening(address: Address) -> bool:
    with contextlib.suppress(OSError), connect_socket(address):
        return True
    return False


class Server:
    """A process that listens at `address`. Exiting the context kills its process group.

    Its output goes to `log_path`. By default it goes to a temporary file, whose tail is printed for pytest to report.
    """

    def __init__(
        self,
        *command: Argument,
        address: Address,
        env: Environment | None = None,
        log_path: Path | None = None,
        cwd: Argument | None = None,
    ) -> None:
        assert not is_listening(address), f"{address} is already in use"
        self.command, self.address, self.log_path = command, address, log_path
        self.log_file = log_path.open("a+b") if log_path else tempfile.TemporaryFile("a+b")  # noqa: SIM115
        self.process = subprocess.Popen(
            command,
            env=build_environment(env),
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=self.log_file,
            stderr=self.log_file,
            # Apache signals its whole process group when it stops.
            start_new_session=True,
        )
        with contextlib.ExitStack() as on_failure:
            on_failure.push(self)
            wait_until(lambda: is_listening(address) or self.process.poll() is not None, timeout=30)
            assert self.process.poll() is None, f"{command} exited with {self.process.returncode}:\n{self.log}"
            on_failure.pop_all()

    @property
    def log(self) -> str:
        descriptor = self.log_file.fileno()
        return os.pread(descriptor, os.fstat(descriptor).st_size, 0).decode(errors="replace")

    def stop(self) -> int:
        """Sends SIGTERM, and returns the exit status."""
        self.process.terminate()
        return self.process.wait(20)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        wait_until(lambda: not is_listening(self.address))
        if not self.log_path:
            print(f"--- log of {self.command[0]} at {self.address}\n{self.log[-2000:]}")
        self.log_file.close()
