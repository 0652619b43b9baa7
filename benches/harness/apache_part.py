"""Runs every server behind one Apache, and measures them in interleaved rounds."""

import shlex
import signal
from argparse import Namespace
from collections import defaultdict
from contextlib import ExitStack

from apache_report import Samples, format_cell, print_report
from environment import BenchmarkEnvironment, log_progress
from install import install_debian
from load import WORKLOADS, check_tool, measure_workload, prepare_wrk_command
from servers import (
    RATE_OFF,
    SERVERS_BY_VARIANT,
    McpServer,
    Variant,
    read_embedded_config,
    start_apache,
    start_mcpman,
    start_peer,
    start_redis,
)
from upstream import SELECT_FILTER, Upstream

from support.resource_usage import read_anonymous_bytes


def start_server(
    environment: BenchmarkEnvironment, upstream: Upstream, options: Namespace, kind: str, variant: Variant
) -> McpServer:
    if kind not in ("mcpman", "baseline", "redis"):
        return start_peer(environment, kind, upstream.env, variant)
    # The tool is the last table of the embedded configuration.
    config, limits = read_embedded_config("stdtbank"), RATE_OFF
    if variant is Variant.SELECT:
        config += f'select = "{SELECT_FILTER}"\n'
    elif variant is Variant.FIELDS:
        limits += '\nresult_size = "2MiB"'
    if kind == "redis":
        # Each call is counted in Redis, and none is refused.
        config, limits = config + start_redis(environment), 'rate = "100000/s"'
    binary = options.binaries.get(kind) or options.binaries["mcpman"]
    return start_mcpman(environment, kind, binary, config, upstream.env, variant=variant, limits=limits)


def start_servers(environment: BenchmarkEnvironment, upstream: Upstream, options: Namespace) -> list[McpServer]:
    """Each variant gets separate processes, so every server lists exactly one tool."""
    return [
        start_server(environment, upstream, options, kind, variant)
        for variant in dict.fromkeys(WORKLOADS[name].variant for name in options.workloads)
        for kind in options.servers
        if kind in SERVERS_BY_VARIANT[variant]
    ]


def run_part(environment: BenchmarkEnvironment, options: Namespace) -> None:
    install_debian("apache2 nginx openssl wrk")
    upstream = Upstream(environment)
    servers = start_servers(environment, upstream, options)
    start_apache(environment, servers)
    idle_bytes = {}
    for server in servers:
        check_tool(server)
        idle_bytes[server.name] = read_anonymous_bytes(server.pid)
    if options.hold:
        return wait_for_profiler(environment, servers, options)

    samples: Samples = defaultdict(list)
    for name in options.workloads:
        workload = WORKLOADS[name]
        participants = [server for server in servers if server.variant is workload.variant]
        # Round 0 fills connection pools and warms JIT compilers, and is discarded.
        for round_index in range(options.rounds + 1):
            seconds = options.seconds if round_index else max(1, options.seconds // 2)
            label = f"round {round_index}" if round_index else "warm-up"
            # Alternating the order cancels a steady drift in the host's speed.
            for server in participants if round_index % 2 else reversed(participants):
                sample = measure_workload(environment, upstream, server, workload, seconds)
                connections = f"{sample.upstream_connection_count} new TLS connections"
                log_progress(f"{name}, {label}, {server.kind}: {format_cell([sample])}; {connections}")
                if round_index:
                    samples[server.kind, name].append(sample)
    print_report(options, dict(samples), idle_bytes)


def wait_for_profiler(environment: BenchmarkEnvironment, servers: list[McpServer], options: Namespace) -> None:
    with ExitStack() as sessions:
        for server in servers:
            print(f"# {server.name} has pid {server.pid}, and logs to {environment.directory / server.name}.log")
            for name in options.workloads:
                if WORKLOADS[name].variant is server.variant:
                    wrk_command = prepare_wrk_command(environment, server, WORKLOADS[name], options.seconds)
                    script = f"{shlex.join(sessions.enter_context(wrk_command))}\n"
                    print("sh", environment.write_file(f"{server.kind}-{name}.sh", script))
        print("# Each script is one wrk command. Ctrl-C or SIGTERM stops the servers.", flush=True)
        signal.pause()
