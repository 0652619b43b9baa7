"""The implementation of benches/lint."""

import sys

from install import (
    PEER_DIRECTORY,
    RMCP_CARGO_FLAGS,
    TARGET_DIRECTORY,
    install_python,
    install_typescript,
    run_build_tool,
)

from support import REPOSITORY

try:
    sources = REPOSITORY / "benches/harness", PEER_DIRECTORY / "python"
    # mypy treats a package on PYTHONPATH as third-party code, and does not check it.
    mypy = "env", "-u", "PYTHONPATH", "MYPYPATH=tests", install_python(), "-m", "mypy"
    run_build_tool(*mypy, "--strict", "--cache-dir", TARGET_DIRECTORY / "mypy", *sources)
    run_build_tool(*install_typescript("node_modules/typescript/bin/tsc"), "--project", TARGET_DIRECTORY / "typescript")
    run_build_tool("cargo", "fmt", "--check", cwd=PEER_DIRECTORY / "rmcp")
    run_build_tool("cargo", "clippy", *RMCP_CARGO_FLAGS, "--", "-D", "warnings")
except AssertionError as error:
    sys.exit(f"benches/lint: {error}")
