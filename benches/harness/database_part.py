"""Compares the SQL sources with DBHub over stdio: the CPU time of a query, and the size of the tool list."""

import json
from argparse import Namespace
from collections.abc import Iterator
from statistics import median

from environment import BenchmarkEnvironment, BenchmarkError, log_progress
from install import install_debian, install_node_peer
from orders import SQL, create_database, dump_database
from results import check_result
from servers import write_config
from stdio_server import StdioServer
from tables import format_duration, format_target, print_table

from support.client import Json
from support.databases import MariaDb, Postgres
from support.resource_usage import read_cpu_seconds

PEER = "DBHub"
QUERIES_PER_ROUND, WARM_UP_QUERY_COUNT, MAX_CPU_RATIO = 100, 500, 0.5


def start_databases(environment: BenchmarkEnvironment) -> Iterator[tuple[str, str, str, Json]]:
    """Yields each engine's name, the keys of mcpman's source, DBHub's DSN, and the expected result of `SQL`."""
    file = environment.directory / "shop.db"
    expected = create_database(file)
    yield "SQLite", f'kind = "sqlite"\npath = "{file}"', f"sqlite://{file}", expected
    for name, server_class in ("MariaDB", MariaDb), ("PostgreSQL", Postgres):
        server = environment.cleanup.enter_context(server_class())
        server.run_sql(dump_database(file))
        server.create_reader("reader")
        url = server.build_url()
        yield name, f'kind = "{server.kind}"\nurl = "{url}"', url.replace("mysql:", "mariadb:"), expected


def run_checked_query(server: StdioServer, expected: Json) -> None:
    tool = "execute_sql" if server.name == PEER else "query"
    response = server.send_request(server.encode_request("tools/call", {"name": tool, "arguments": {"sql": SQL}}))
    if server.name != PEER:
        return check_result(server.name, response, server.request_id, expected)
    result = json.loads(json.loads(response)["result"]["content"][0]["text"])
    if not result["success"] or result["data"]["statements"][0]["rows"] != expected["rows"]:
        raise BenchmarkError(f"{PEER} returned an incorrect response: {response[:500]!r}")


def measure_cpu_seconds(server: StdioServer, expected: Json, query_count: int) -> float:
    """Returns the CPU time of the MCP server's process for one query."""
    start_seconds = read_cpu_seconds(server.process.pid)
    for _ in range(query_count):
        run_checked_query(server, expected)
    return (read_cpu_seconds(server.process.pid) - start_seconds) / query_count


def run_part(environment: BenchmarkEnvironment, options: Namespace) -> None:
    install_debian("mariadb-server postgresql")
    peer_command = install_node_peer("dbhub", "node_modules/@bytebase/dbhub/dist/index.js")
    rows = []
    for engine, source_keys, dsn, expected in start_databases(environment):
        log_progress(f"Querying {engine}")
        config = f'[sources.db]\n{source_keys}\nexpose = ["query", "list_tables"]'
        commands = {
            kind: [binary, "stdio", "--config", write_config(environment, f"{kind}-{engine}", config)]
            for kind, binary in options.binaries.items()
        } | {PEER: [*peer_command, "--transport", "stdio"]}
        servers = [
            StdioServer(name, command, {"DSN": dsn}, environment.directory, environment.cleanup)
            for name, command in commands.items()
        ]
        sizes = {server.name: len(server.send_request(server.encode_request("tools/list", {}))) for server in servers}
        samples: dict[str, list[float]] = {name: [] for name in commands}
        for server in servers:
            measure_cpu_seconds(server, expected, WARM_UP_QUERY_COUNT)
        for server in servers * options.rounds:
            samples[server.name].append(measure_cpu_seconds(server, expected, QUERIES_PER_ROUND))
        ratio = median(samples["mcpman"]) / median(samples[PEER])
        cpu_target = format_target(f"At most half ({ratio:.2f})", ratio <= MAX_CPU_RATIO)
        size_target = format_target("Fewer", sizes["mcpman"] < sizes[PEER])
        rows += [
            [f"{engine}: 500-row query", *(format_duration(median(times)) for times in samples.values()), cpu_target],
            [f"{engine}: `tools/list`", *(f"{size:,} bytes" for size in sizes.values()), size_target],
        ]
    print_table(
        f"Databases over stdio: CPU time of the MCP server, as the median of {options.rounds} alternating rounds of "
        f"{QUERIES_PER_ROUND} queries.",
        ["Work", *options.binaries, PEER, "Target"],
        rows,
    )
