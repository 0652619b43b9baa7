"""Benchmarks mcpman against other MCP servers, and prints Markdown. Requires root on Debian or a derivative."""

import os
import platform
import re
import shutil
import signal
import sys
import tempfile
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Collection
from contextlib import ExitStack
from pathlib import Path

import apache_part
import database_part
import stdio_part
import wordpress_part
from environment import BenchmarkEnvironment, BenchmarkError
from install import build_mcpman
from load import WORKLOADS
from servers import LABELS, SERVERS_BY_VARIANT

PARTS = {
    "apache": apache_part.run_part,
    "stdio": stdio_part.run_part,
    "databases": database_part.run_part,
    "wordpress": wordpress_part.run_part,
}
# --baseline adds the remaining label.
SERVER_CHOICES = [kind for kind in LABELS if kind != "baseline"]


def create_subset_parser(choices: Collection[str]) -> Callable[[str], list[str]]:
    def parse_subset(text: str) -> list[str]:
        if unknown := set(text.split(",")) - set(choices):
            raise ArgumentTypeError(f"invalid value {unknown.pop()!r}: expected one of {', '.join(choices)}")
        return [name for name in choices if name in text.split(",")]

    return parse_subset


def parse_positive_integer(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"invalid value {text!r}: expected an integer of at least 1")
    return int(text)


def parse_executable(text: str) -> Path:
    path = Path(text).resolve()
    if not shutil.which(path):
        raise ArgumentTypeError(f"{path} is not an executable file")
    return path


def parse_options() -> Namespace:
    parser = ArgumentParser(prog="benches/run", description=__doc__)
    for flag, choices, default in [
        ("--parts", list(PARTS), "all, or apache with --servers, --workloads or --hold"),
        ("--servers", SERVER_CHOICES, "all"),
        ("--workloads", list(WORKLOADS), "all"),
    ]:
        parser.add_argument(
            flag, type=create_subset_parser(choices), help=f"subset of {','.join(choices)} (default: {default})"
        )
    add_option = parser.add_argument
    add_option("--hold", action="store_true", help="for a profiler: print pids and wrk commands, then wait")
    add_option("--seconds", type=parse_positive_integer, default=2, help="duration of one round (default: 2)")
    add_option("--rounds", type=parse_positive_integer, default=9, help="number of rounds (default: 9)")
    add_option("--mcpman", type=parse_executable, metavar="FILE", help="measure FILE instead of building mcpman")
    add_option("--baseline", type=parse_executable, metavar="FILE", help="a second mcpman binary to compare with")
    options = parser.parse_args()
    if os.geteuid():
        parser.error("must run as root, to install packages and create namespaces")
    options.parts = options.parts or (["apache"] if options.servers or options.workloads or options.hold else PARTS)
    requested_servers = {*(options.servers or SERVER_CHOICES), *(["baseline"] if options.baseline else [])}
    options.servers = [kind for kind in LABELS if kind in requested_servers]
    options.workloads = options.workloads or list(WORKLOADS)
    if not any(requested_servers & SERVERS_BY_VARIANT[WORKLOADS[name].variant] for name in options.workloads):
        parser.error(f"no server in --servers implements the workloads {','.join(options.workloads)}")
    return options


def describe_hardware() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"{model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} cores shared by the load and "
        f"every server, {memory:.0f} GiB, {platform.freedesktop_os_release()['PRETTY_NAME']}, "
        f"Linux {platform.release()}. Load average at the start: {os.getloadavg()[0]:.2f}."
    )


def main() -> None:
    options, hardware_description = parse_options(), describe_hardware()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # The workers of Apache and nginx run as other users and must be able to read the files.
    os.umask(0o022)
    if not options.mcpman and ({"mcpman", "redis"} & {*options.servers} or options.parts != ["apache"]):
        options.mcpman = build_mcpman()
    options.binaries = {"mcpman": options.mcpman} | ({"baseline": options.baseline} if options.baseline else {})
    for part in options.parts:
        directory = Path(tempfile.mkdtemp(prefix="mcpman-bench-"))
        directory.chmod(0o711)
        try:
            with ExitStack() as cleanup:
                PARTS[part](BenchmarkEnvironment(directory, cleanup), options)
        except (BenchmarkError, AssertionError, OSError) as error:
            raise BenchmarkError(f"{error}\nThe logs are in {directory}.") from None
        except KeyboardInterrupt:
            shutil.rmtree(directory)
            sys.exit(130)
        shutil.rmtree(directory)
    print(f"Hardware: {hardware_description}")


try:
    main()
except (BenchmarkError, AssertionError) as error:
    sys.exit(f"benches/run: {error}")
