"""mcpman in the package's layout: files in /etc/mcpman, the user mcpman, and the default FastCGI socket."""

import shutil
import signal
from pathlib import Path

from . import REPOSITORY
from .process import Address, Argument, Environment, Server, run_command, wait_until

SOCKET = Path("/run/php/mcpman.sock")
CONFIG_FILE = Path("/etc/mcpman/mcpman.toml")
ENV_FILE = CONFIG_FILE.with_suffix(".env")
STATE_DIRECTORY = Path("/var/lib/mcpman")
STDTBANK_CONFIG = (REPOSITORY / "examples/stdtbank.toml").read_text()


def write_config(config: str, variables: Environment | None = None) -> None:
    """Writes the configuration and mcpman.env. `state_dir` is the package's default, unless `config` sets it."""
    temporary_file = CONFIG_FILE.with_suffix(".new")
    temporary_file.write_text(config if "state_dir" in config else f'state_dir = "{STATE_DIRECTORY}"\n{config}')
    temporary_file.replace(CONFIG_FILE)
    ENV_FILE.write_text("".join(f"{name}='{value}'\n" for name, value in (variables or {}).items()))


def delete_config_and_state() -> None:
    shutil.rmtree(STATE_DIRECTORY, ignore_errors=True)
    for file in CONFIG_FILE, ENV_FILE, SOCKET:
        file.unlink(missing_ok=True)


def add_token(name: str = "tester", *flags: str) -> str:
    return run_command("mcpman", "token", "add", name, *flags).strip()


class Daemon(Server):
    def __init__(self, *flags: Argument, address: Address = SOCKET) -> None:
        super().__init__("mcpman", "serve", "--user", "mcpman", *flags, address=address)
        wait_until(lambda: "listening on" in self.log)

    def reload_config(self) -> None:
        """Sends SIGHUP, and waits until the daemon has applied or rejected the configuration."""
        reload_count = self.log.count("reloaded")
        self.process.send_signal(signal.SIGHUP)
        wait_until(lambda: self.log.count("reloaded") > reload_count)
