"""Measures how often tool search finds the right tool, and how long a search of 10,000 tools takes."""

import argparse
import json
import re
import statistics
import tempfile
import time
from pathlib import Path

from engines import Mcpman, import_spec, normalize_route, search_with_fastmcp

QUERY_DIRECTORY = Path(__file__).parent / "queries"
SPEED_TOOL_COUNT = 10_000
# The routes that answer each query.
Labels = dict[str, set[str]]


def read_queries(file: Path) -> dict[str, list[str]]:
    lines = (line.split(" = ") for line in file.read_text().splitlines() if not line.startswith("#"))
    return {query: names.split() for query, names in lines}


def print_row(name: str, engine: str, labels: Labels, hits: list[list[str]], reply_bytes: int) -> None:
    pairs = list(zip(labels.values(), hits, strict=True))
    shares = [statistics.mean(bool(routes & set(found[:count])) for routes, found in pairs) for count in (1, 5, 10)]
    cells = [name, str(len(labels)), engine, *(f"{share:.0%}" for share in shares), f"{reply_bytes:,}"]
    print(f"| {' | '.join(cells)} |", flush=True)


def compare_engines(name: str, labels: Labels, server: Mcpman, spec: Path, options: argparse.Namespace) -> None:
    server.max_reply_bytes = 0
    hits = [server.search(query) for query in labels]
    print_row(name, f"mcpman (list: {server.list_bytes:,} B)", labels, hits, server.max_reply_bytes)
    if options.misses:
        for (query, routes), found in zip(labels.items(), hits, strict=True):
            rank = next((index + 1 for index, route in enumerate(found) if route in routes), None)
            if rank != 1:
                print(f"    {query!r} has rank {rank}; first are {found[:3]}")
    if options.fastmcp and spec.suffix == ".json" and "openapi" in json.loads(spec.read_text()):
        print_row(name, "FastMCP", labels, *search_with_fastmcp(spec, list(labels)))


def measure_quality(options: argparse.Namespace, directory: Path) -> None:
    print("| Query set | Queries | Engine | First | In five | In ten | Largest reply, bytes |\n" + "|---" * 7 + "|")
    for name, spec in options.specs:
        with Mcpman(options.binary, import_spec(options.binary, spec), directory) as server:
            queries = read_queries(QUERY_DIRECTORY / f"{name}.txt")
            labels = {query: {server.routes[tool] for tool in tools} for query, tools in queries.items()}
            compare_engines(name, labels, server, spec, options)
    for api in ("tmdb", "spotify") if options.restbench else ():
        spec = options.restbench / f"{api}-openapi.json"
        tasks = json.loads((options.restbench / f"{api}-queries.json").read_text())
        # A query is a whole task, and any operation of its solution counts.
        labels = {task["query"]: {normalize_route(*step.split()) for step in task["solution"]} for task in tasks}
        with Mcpman(options.binary, import_spec(options.binary, spec), directory) as server:
            compare_engines(f"RestBench {api}", labels, server, spec, options)


def measure_speed(options: argparse.Namespace, directory: Path) -> None:
    """Repeats the tools of the first spec. The time includes the pipes and this client."""
    name, spec = options.specs[0]
    settings, *tables = re.split(r"^\[tools\.", import_spec(options.binary, spec), flags=re.MULTILINE)
    copies = (f"[tools.c{index // len(tables)}_{tables[index % len(tables)]}" for index in range(SPEED_TOOL_COUNT))
    with Mcpman(options.binary, settings + "".join(copies), directory) as server:
        durations = []
        for query in ["first", *list(read_queries(QUERY_DIRECTORY / f"{name}.txt")) * 10]:
            started = time.perf_counter()
            server.search(query)
            durations.append((time.perf_counter() - started) * 1000)
    first, *rest = durations
    print(
        f"\nSearch of {SPEED_TOOL_COUNT:,} tools: median {statistics.median(rest):.2f} ms, 99th percentile "
        f"{statistics.quantiles(rest, n=100)[98]:.2f} ms. The first search builds the index in {first:.0f} ms."
    )


def parse_spec_argument(text: str) -> tuple[str, Path]:
    name, path = text.split("=", 1)
    return name, Path(path)


def main() -> None:
    parser = argparse.ArgumentParser(prog="benches/search/run", description=__doc__)
    parser.add_argument("binary", type=Path, help="mcpman; an optimized one for --speed")
    parser.add_argument(
        "specs", nargs="+", type=parse_spec_argument, metavar="SET=SPEC", help="a file name in queries/, and its spec"
    )
    parser.add_argument("--restbench", type=Path, metavar="DIRECTORY", help="has API-openapi.json and API-queries.json")
    parser.add_argument("--fastmcp", action="store_true", help="also measure FastMCP, on each OpenAPI 3 spec in JSON")
    parser.add_argument("--speed", action="store_true", help="also time searches")
    parser.add_argument("--misses", action="store_true", help="print each query whose tool is not first")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        measure_quality(options, Path(directory))
        if options.speed:
            measure_speed(options, Path(directory))


if __name__ == "__main__":
    main()
