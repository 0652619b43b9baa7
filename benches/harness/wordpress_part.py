"""Runs the measurements that need a real WordPress, in the sandbox of the system tests."""

import os
import subprocess
import sys
import tempfile
from argparse import Namespace
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import wordpress_contention
import wordpress_overhead
import wordpress_reading
from environment import BenchmarkEnvironment, BenchmarkError
from install import install_debian, install_node_peer, run_cargo_build, run_installer

from support import REPOSITORY
from support.wordpress import WordPress


def run_part(_environment: BenchmarkEnvironment, options: Namespace) -> None:
    """Executes this file in the sandbox."""
    install_debian("apache2 iproute2 mariadb-server nginx openssl php-cli php-fpm php-mysql systemd wordpress")
    run_installer("unpack_wordpress target/system/wordpress")
    os.environ.setdefault("MCPMAN_TEST_WORDPRESS", str(REPOSITORY / "target/system/wordpress/usr/share/wordpress"))
    peer_command = install_node_peer("mcp-wordpress", "node_modules/mcp-wordpress/bin/mcp-wordpress.js")
    # The sandbox installs the debug builds, although they are not measured.
    if not all((REPOSITORY / "target/debug" / file).exists() for file in ("mcpman", "examples/conformance")):
        run_cargo_build("--bins", "--examples")
    unshare = ["unshare", "--mount", "--net", "--ipc", "--pid", "--fork", "--kill-child", "--mount-proc"]
    arguments = map(str, [options.rounds, options.seconds, *peer_command, *options.binaries.values()])
    command = [*unshare, "tests/system/sandbox.sh", sys.executable, "-B", __file__, *arguments]
    if exit_status := subprocess.run(command, cwd=REPOSITORY, check=False).returncode:
        raise BenchmarkError(f"the WordPress part exited with status {exit_status}")


def run_in_sandbox(round_count: int, seconds: int, peer_command: list[str], binaries: dict[str, Path]) -> None:
    # The sandbox removes WordPress and all files on exit.
    site = WordPress(ExitStack())
    print(f"WordPress {'.'.join(map(str, site.version))}.\n", flush=True)
    measurements: list[Callable[[BenchmarkEnvironment], None]] = [
        # An earlier release lacks the names of authors and terms, so it cannot do the reading jobs.
        lambda environment: wordpress_reading.measure_and_print(
            environment, site, binaries["mcpman"], peer_command, round_count
        ),
        lambda environment: wordpress_overhead.measure_and_print(environment, site, binaries, round_count, seconds),
        lambda environment: wordpress_contention.measure_and_print(environment, site, binaries, round_count, seconds),
    ]
    for measure_and_print in measurements:
        with ExitStack() as cleanup:
            environment = BenchmarkEnvironment(Path(tempfile.mkdtemp()), cleanup)
            environment.directory.chmod(0o711)
            measure_and_print(environment)


if __name__ == "__main__":
    binary_paths = dict(zip(["mcpman", "baseline"], map(Path, sys.argv[5:]), strict=False))
    run_in_sandbox(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3:5], binary_paths)
