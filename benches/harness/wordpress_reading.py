"""Compares the built-in reading tools with npm's mcp-wordpress, over stdio, on the same jobs."""

import json
import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import permutations, product
from pathlib import Path
from statistics import mean, median

from environment import BenchmarkEnvironment, BenchmarkError, log_progress
from servers import write_config
from stdio_server import StdioServer
from tables import format_duration, format_target, print_table

from support.client import Json
from support.process import run_command
from support.resource_usage import read_anonymous_bytes, read_cpu_seconds
from support.wordpress import WordPress

PEER = "mcp-wordpress"
MAX_CPU_RATIO = 0.5
WARM_UP_CALL_COUNT, MAX_CALLS_PER_ROUND = 40, 25
# Each is in all 200 English posts.
SEARCH_TERMS = [
    "tricks",
    "tips",
    "measure",
    "signal",
    "setting",
    "easier",
    "compare",
    "reference",
    "limits",
    "delivery",
]
PAGE_SIZE = 10


@dataclass(frozen=True)
class Job:
    tool: str
    peer_tool: str
    arguments: Sequence[Json]
    """No call is repeated, because the peer would serve it from its cache."""
    is_complete: Callable[[str], bool]
    """Checks the text of either server's result."""


def is_complete_post(text: str) -> bool:
    return all(part in text for part in ("mcp", "libx264", "Figure")) and bool(re.search("howto|한국어", text))


def is_complete_page(text: str) -> bool:
    return text.count("howto") == text.count("Before you change") == PAGE_SIZE


JOBS = [
    Job("get_post", "wp_get_post", [{"id": post_id} for post_id in range(1001, 1301)], is_complete_post),
    Job(
        "search_posts",
        "wp_list_posts",
        [{"search": " ".join(terms)} for terms in permutations(SEARCH_TERMS, 3)],
        is_complete_page,
    ),
]


@dataclass
class Samples:
    latencies: list[float] = field(default_factory=list)
    result_sizes: list[int] = field(default_factory=list)
    cpu_seconds_by_round: list[float] = field(default_factory=list)
    request_count: int = 0


def measure_round(site: WordPress, server: StdioServer, job: Job, calls: Sequence[Json], samples: Samples) -> None:
    tool = job.peer_tool if server.name == PEER else job.tool
    with site.record_requests() as requests:
        start_cpu_seconds = read_cpu_seconds(server.process.pid)
        for arguments in calls:
            line = server.encode_request("tools/call", {"name": tool, "arguments": arguments})
            start_time, response, end_time = time.perf_counter(), server.send_request(line), time.perf_counter()
            result = json.loads(response).get("result", {"isError": True})
            if result.get("isError") or not job.is_complete(text := result["content"][0]["text"]):
                raise BenchmarkError(f"{server.name} returned an incorrect response: {response[:1000]!r}")
            samples.latencies.append(end_time - start_time)
            samples.result_sizes.append(len(text.encode()))
        samples.cpu_seconds_by_round.append((read_cpu_seconds(server.process.pid) - start_cpu_seconds) / len(calls))
    if len(requests) < len(calls):
        raise BenchmarkError(f"{server.name} sent {len(requests)} requests for {len(calls)} calls of {tool}")
    samples.request_count += len(requests)


def start_servers(
    environment: BenchmarkEnvironment, site: WordPress, binary: Path, peer_command: list[str]
) -> list[StdioServer]:
    # The peer always sends the credential, which WordPress takes time to check.
    config = run_command(binary, "init", "wordpress", site.url, "--private", env=site.env)
    command = [str(binary), "stdio", "--config", str(write_config(environment, "mcpman", config))]
    env = site.env | {
        "WORDPRESS_SITE_URL": site.url,
        "WORDPRESS_USERNAME": site.username,
        "WORDPRESS_APP_PASSWORD": site.password,
        # By default, the peer waits a second between requests.
        "RATE_LIMIT": "100000000",
    }
    return [
        StdioServer("mcpman", command, env, environment.directory, environment.cleanup),
        StdioServer(PEER, peer_command, env, environment.directory, environment.cleanup),
    ]


def measure_job(site: WordPress, servers: list[StdioServer], job: Job, round_count: int) -> dict[str, Samples]:
    log_progress(f"Calling {job.tool}")
    call_count = min(MAX_CALLS_PER_ROUND, (len(job.arguments) - WARM_UP_CALL_COUNT) // round_count)
    if not call_count:
        raise BenchmarkError(f"{job.tool} has too few distinct calls for {round_count} rounds")
    results = {server.name: Samples() for server in servers}
    for server in servers:
        measure_round(site, server, job, job.arguments[:WARM_UP_CALL_COUNT], Samples())
    for round_index, server in product(range(round_count), servers):
        start = WARM_UP_CALL_COUNT + round_index * call_count
        measure_round(site, server, job, job.arguments[start : start + call_count], results[server.name])
    return results


def build_rows(job: Job, results: dict[str, Samples]) -> list[list[str]]:
    cpu_seconds = {name: median(samples.cpu_seconds_by_round) for name, samples in results.items()}
    sizes = {name: mean(samples.result_sizes) for name, samples in results.items()}
    cpu_ratio = cpu_seconds["mcpman"] / cpu_seconds[PEER]
    cpu_target = format_target(f"At most half ({cpu_ratio:.2f})", cpu_ratio <= MAX_CPU_RATIO)
    size_target = format_target("Fewer", sizes["mcpman"] < sizes[PEER])
    request_counts = (f"{samples.request_count / len(samples.latencies):.2f}" for samples in results.values())
    return [
        [f"`{job.tool}`: latency", *(format_duration(median(samples.latencies)) for samples in results.values()), ""],
        [f"`{job.tool}`: CPU", *map(format_duration, cpu_seconds.values()), cpu_target],
        [f"`{job.tool}`: result text", *(f"{size:,.0f} bytes" for size in sizes.values()), size_target],
        [f"`{job.tool}`: upstream requests", *request_counts, ""],
    ]


def measure_and_print(
    environment: BenchmarkEnvironment, site: WordPress, binary: Path, peer_command: list[str], round_count: int
) -> None:
    servers = start_servers(environment, site, binary, peer_command)
    rows = [row for job in JOBS for row in build_rows(job, measure_job(site, servers, job, round_count))]
    memory = (f"{read_anonymous_bytes(server.process.pid) / 1e6:.1f} MB" for server in servers)
    title = f"Reading a real WordPress over stdio: one call, from {round_count} alternating rounds of distinct calls."
    print_table(
        title, ["Work", *(server.name for server in servers), "Target"], [*rows, ["Anonymous memory", *memory, ""]]
    )
