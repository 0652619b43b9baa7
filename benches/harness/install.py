"""Builds and installs the servers under target/, and any missing Debian packages."""

import functools
import shutil
import sys
from pathlib import Path

from support import REPOSITORY
from support.process import Argument, run_command

PEER_DIRECTORY = REPOSITORY / "benches/peers"
TARGET_DIRECTORY = REPOSITORY / "target/bench"
RMCP_CARGO_FLAGS = (
    *("--locked", "--manifest-path", PEER_DIRECTORY / "rmcp/Cargo.toml"),
    *("--target-dir", TARGET_DIRECTORY / "rmcp"),
)


def run_build_tool(*command: Argument, cwd: Path = REPOSITORY) -> None:
    """Sends all output to stderr, because stdout is reserved for the tables."""
    run_command(*command, cwd=cwd, timeout=None, stdout=sys.stderr, stderr=None)


def run_installer(script: str) -> str:
    """Runs `script` with the functions of tests/system/install.sh, and returns its last line of output."""
    prelude = "PATH=$PATH:/usr/sbin; . tests/system/install.sh"
    output = run_command("bash", "-euc", f"{prelude}; {script}", "benches", cwd=REPOSITORY, timeout=None)
    return output.strip().rpartition("\n")[2]


def install_debian(packages: str) -> None:
    run_installer(f"install_debian {packages}")


def run_cargo_build(*flags: str) -> None:
    run_build_tool("cargo", "build", "--locked", "--target-dir", "target", *flags)


def build_mcpman() -> Path:
    run_cargo_build("--profile", "dist")
    return REPOSITORY / "target/dist/mcpman"


@functools.cache
def build_rmcp() -> Path:
    run_build_tool("cargo", "build", "--release", *RMCP_CARGO_FLAGS)
    return TARGET_DIRECTORY / "rmcp/release/rmcp-peer"


def install_python() -> Path:
    """Returns the interpreter of the Python peer's virtual environment."""
    return Path(run_installer("use_python target/bench/venv benches/peers/python/requirements.txt; command -v python"))


def install_node_peer(name: str, script: str) -> list[Argument]:
    """Copies the peer `name` next to its packages, and returns the command that runs `script`."""
    directory = shutil.copytree(PEER_DIRECTORY / name, TARGET_DIRECTORY / name, dirs_exist_ok=True)
    return [run_installer(f"use_node target/system/node target/bench/{name}; command -v node"), directory / script]


def install_typescript(script: str) -> list[Argument]:
    return install_node_peer("typescript", script)
