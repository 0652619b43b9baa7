"""Debian's Redis, with a password, on a plain port and a TLS port."""

import contextlib
import signal
import tempfile
from collections.abc import Iterator

from .process import Server, run_command, wait_until

PASSWORD = "redis-pw-3f9a1c"
PLAIN_URL = f"redis://:{PASSWORD}@127.0.0.1:6379"
TLS_URL = f"rediss://:{PASSWORD}@localhost:6380"
STORE_CONFIG = '\n[store]\nurl = "${REDIS_URL}"\n'
CERTIFICATE_DIRECTORY = "/etc/letsencrypt/live/mcp.example.com"


class Redis(contextlib.ExitStack):
    def __init__(self) -> None:
        super().__init__()
        self.data_directory = self.enter_context(tempfile.TemporaryDirectory())
        self.start_server()

    def start_server(self) -> None:
        settings = {
            "bind": "127.0.0.1",
            "dir": self.data_directory,
            "appendonly": "yes",
            "requirepass": PASSWORD,
            "tls-port": "6380",
            "tls-auth-clients": "no",
            "tls-cert-file": f"{CERTIFICATE_DIRECTORY}/fullchain.pem",
            "tls-key-file": f"{CERTIFICATE_DIRECTORY}/privkey.pem",
        }
        flags = [argument for name, value in settings.items() for argument in (f"--{name}", value)]
        self.server = self.enter_context(Server("redis-server", *flags, address=6379))
        wait_until(lambda: self.run_cli("ping") == "PONG")

    def run_cli(self, *command: str) -> str:
        return run_command("redis-cli", *command, env={"REDISCLI_AUTH": PASSWORD}).strip()

    @contextlib.contextmanager
    def stop_temporarily(self) -> Iterator[None]:
        assert self.server.stop() == 0
        yield
        self.start_server()

    @contextlib.contextmanager
    def suspend_process(self) -> Iterator[None]:
        self.server.process.send_signal(signal.SIGSTOP)
        yield
        self.server.process.send_signal(signal.SIGCONT)

    def exhaust_memory(self) -> contextlib.AbstractContextManager[None]:
        return self.apply_temporarily("config set maxmemory 1", "config set maxmemory 0")

    def make_read_only(self) -> contextlib.AbstractContextManager[None]:
        # Replication from its own port fails authentication, so it remains a replica and retains its data.
        return self.apply_temporarily("replicaof 127.0.0.1 6379", "replicaof no one")

    @contextlib.contextmanager
    def apply_temporarily(self, apply_command: str, revert_command: str) -> Iterator[None]:
        assert self.run_cli(*apply_command.split()) == "OK"
        yield
        assert self.run_cli(*revert_command.split()) == "OK"
