"""Compares the SQLite server over stdio with the same tool on the TypeScript SDK."""

import time
from argparse import Namespace
from contextlib import ExitStack
from statistics import median

from environment import BenchmarkEnvironment
from install import install_typescript
from orders import SQL, create_database
from results import check_result
from servers import read_embedded_config, write_config
from stdio_server import StdioServer
from tables import format_duration, format_target, print_table

from support.client import Json

STARTS_PER_ROUND, QUERIES_PER_BATCH, WARM_UP_QUERY_COUNT = 3, 50, 300
MAX_START_SECONDS, MAX_QUERY_RATIO = 0.020, 0.5


def time_query(server: StdioServer, expected: Json) -> float:
    line = server.encode_request("tools/call", {"name": "query", "arguments": {"sql": SQL}})
    start_time, response, end_time = time.perf_counter(), server.send_request(line), time.perf_counter()
    check_result(server.name, response, server.request_id, expected)
    return end_time - start_time


def run_part(environment: BenchmarkEnvironment, options: Namespace) -> None:
    database = environment.directory / "shop.db"
    expected, env = create_database(database), {"DB_PATH": database}
    config = read_embedded_config("sqlite-query")
    commands = {
        kind: [binary, "stdio", "--config", write_config(environment, kind, config)]
        for kind, binary in options.binaries.items()
    }
    commands["typescript"] = install_typescript("sqlite.ts")
    start_latencies: dict[str, list[float]] = {name: [] for name in commands}
    for name in list(commands) * STARTS_PER_ROUND * options.rounds:
        with ExitStack() as cleanup:
            start_latencies[name].append(
                StdioServer(name, commands[name], env, environment.directory, cleanup).start_seconds
            )

    servers = [
        StdioServer(name, command, env, environment.directory, environment.cleanup)
        for name, command in commands.items()
    ]
    for server in servers * WARM_UP_QUERY_COUNT:
        time_query(server, expected)
    query_latencies: dict[str, list[float]] = {name: [] for name in commands}
    deadline = time.monotonic() + options.seconds * options.rounds
    while time.monotonic() < deadline:
        for server in servers:
            query_latencies[server.name] += [time_query(server, expected) for _ in range(QUERIES_PER_BATCH)]

    print_medians(start_latencies, query_latencies)


def print_medians(start_latencies: dict[str, list[float]], query_latencies: dict[str, list[float]]) -> None:
    query_ratio = median(query_latencies["mcpman"]) / median(query_latencies["typescript"])
    start_target = format_target("Under 20 ms", median(start_latencies["mcpman"]) < MAX_START_SECONDS)
    query_target = format_target(f"At most half ({query_ratio:.2f})", query_ratio <= MAX_QUERY_RATIO)
    labels = ["TypeScript SDK with better-sqlite3" if name == "typescript" else name for name in start_latencies]
    print_table(
        f"SQLite over stdio: medians of {len(start_latencies['mcpman'])} starts "
        f"and {len(query_latencies['mcpman'])} queries.",
        ["Work", *labels, "Target"],
        [
            [
                "Start to first response",
                *(format_duration(median(times)) for times in start_latencies.values()),
                start_target,
            ],
            ["500-row query", *(format_duration(median(times)) for times in query_latencies.values()), query_target],
        ],
    )
