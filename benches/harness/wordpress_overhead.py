"""Measures the latency that mcpman adds to a direct request to WordPress."""

import json
import random
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

from environment import BenchmarkEnvironment, BenchmarkError
from results import TOOL_NAME, check_result
from servers import read_embedded_config, start_apache, start_mcpman
from tables import format_duration, format_target, print_table
from upstream import ENTITIES_PATH, SMALL_ID, encode_basic_authorization

from support.client import STATELESS_REVISION, Client, create_connection, read_payloads
from support.process import find_free_port
from support.wordpress import WordPress

# Sends one request, and returns its latency in seconds.
Timer = Callable[[], float]

MAX_ADDED_SECONDS = 0.001
WARM_UP_ROUND_COUNT = 20
# The variance of WordPress's latency exceeds mcpman's overhead, so the medians need many samples.
DURATION_MULTIPLIER = 5


def measure_and_print(
    environment: BenchmarkEnvironment, site: WordPress, binaries: dict[str, Path], round_count: int, seconds: int
) -> None:
    connection = create_connection(site.url)
    headers = {"Accept": "application/json", "Authorization": encode_basic_authorization(site.username, site.password)}

    def fetch_entity() -> bytes:
        connection.request("GET", f"{ENTITIES_PATH}/{SMALL_ID}", headers=headers)
        return connection.getresponse().read()

    def time_direct_request() -> float:
        start_time, body, end_time = time.perf_counter(), fetch_entity(), time.perf_counter()
        if json.loads(body).get("name") != "FFmpeg":
            raise BenchmarkError(f"WordPress returned an incorrect entity: {body!r}")
        return end_time - start_time

    entity, servers = json.loads(fetch_entity()), []
    timers: dict[str, Timer] = {"Direct": time_direct_request}
    for kind, binary in binaries.items():
        address = f"127.0.0.1:{find_free_port()}"
        server = start_mcpman(environment, kind, binary, read_embedded_config("stdtbank"), site.env, "--http", address)
        servers.append(server)
        http_client = Client(server.token, f"http://{address}/mcp", STATELESS_REVISION)
        for route, client in ("local HTTP", http_client), ("Apache", server.create_client()):
            timers[f"{kind}, {route}"] = create_call_timer(kind, environment.cleanup.enter_context(client), entity)
    start_apache(environment, servers)
    print_medians(run_interleaved(timers, round_count * seconds * DURATION_MULTIPLIER))


def create_call_timer(server_name: str, client: Client, expected: object) -> Timer:
    body, headers = client.build_request("tools/call", {"name": TOOL_NAME, "arguments": {"id": SMALL_ID}}, 1)

    def time_call() -> float:
        start_time = time.perf_counter()
        *_, payload = read_payloads(client.send_http(body, headers=headers))
        elapsed_seconds = time.perf_counter() - start_time
        check_result(server_name, payload, 1, expected)
        return elapsed_seconds

    return time_call


def run_interleaved(timers: dict[str, Timer], seconds: int) -> dict[str, list[float]]:
    for timer in list(timers.values()) * WARM_UP_ROUND_COUNT:
        timer()
    latencies: dict[str, list[float]] = {route: [] for route in timers}
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        # Shuffled, so that no route always follows the same route or reaches the same PHP worker.
        for route in random.sample(list(timers), len(timers)):
            latencies[route].append(timers[route]())
    return latencies


def print_medians(latencies: dict[str, list[float]]) -> None:
    direct = latencies.pop("Direct")
    rows = [["Direct", format_duration(median(direct)), "", "", ""]]
    for route, proxied in latencies.items():
        added = median(proxied) - median(direct)
        # Requests of one round share the host's drift, which their difference cancels.
        paired_added = median(first - second for first, second in zip(proxied, direct, strict=True))
        target = format_target("Under 1 ms", added < MAX_ADDED_SECONDS)
        rows.append([route, *map(format_duration, (median(proxied), added)), target, format_duration(paired_added)])
    title = f"A real WordPress: {len(direct)} calls per route, interleaved, on keep-alive connections."
    print_table(title, ["Route", "Median", "Added", "Target", "Median added within a round"], rows)
