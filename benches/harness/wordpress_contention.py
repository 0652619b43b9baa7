"""Measures the page latency of WordPress for an anonymous user while mcpman runs concurrent searches on it."""

import http.client
import threading
import time
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

from environment import BenchmarkEnvironment, BenchmarkError, log_progress
from servers import McpServer, start_apache, start_mcpman
from tables import format_duration, format_target, print_table

from support.client import create_connection
from support.concurrency import run_in_background
from support.process import run_command, wait_until
from support.wordpress import WordPress

CONCURRENT_SEARCH_COUNT = 64
MAX_LATENCY_RATIO = 3
MIN_PAGES_PER_ROUND = 5
# Without a delay, a client whose calls are rejected would retry in a busy loop.
RETRY_DELAY_SECONDS = 1
PAGE_PATH, PAGE_TEXT = "/ffmpeg-notes-7-tips-tricks/", b"measure the signal"
SEARCH_TERM, SEARCH_MATCH_COUNT = "tricks", 200
# Debian's `wordpress` package contains no theme, and without one every page is empty.
PAGE_TEMPLATE_PLUGIN = """add_action('template_redirect', function () {
    the_post(); wp_head(); the_title('<h1>', '</h1>'); the_content(); wp_footer(); exit;
});"""


@dataclass
class Measurements:
    idle_latencies: list[float] = field(default_factory=list)
    loaded_latencies: list[float] = field(default_factory=list)
    load_seconds: float = 0
    search_count: int = 0
    error_messages: list[str] = field(default_factory=list)


def measure_page_latencies(site: WordPress, seconds: int) -> list[float]:
    latencies: list[float] = []
    deadline = time.monotonic() + seconds
    with closing(create_connection(site.url, timeout=120)) as connection:
        connection.connect()
        while time.monotonic() < deadline or len(latencies) < MIN_PAGES_PER_ROUND:
            start_time = time.perf_counter()
            connection.request("GET", PAGE_PATH)
            response = connection.getresponse()
            page = response.read()
            latencies.append(time.perf_counter() - start_time)
            if response.status != 200 or PAGE_TEXT not in page:
                raise BenchmarkError(
                    f"GET {PAGE_PATH} returned {response.status} without {PAGE_TEXT!r}: {page[:500]!r}"
                )
    return latencies


def search_posts(server: McpServer) -> str | None:
    """Returns the error message, or None for a correct result."""
    try:
        # A new connection for each call, because the event MPM closes idle connections when it is busy.
        with server.create_client() as client:
            result = client.call_tool("search_posts", search=SEARCH_TERM)
    except (AssertionError, OSError, http.client.HTTPException) as error:
        return repr(error)
    return None if result.get("structuredContent", {}).get("total") == SEARCH_MATCH_COUNT else str(result)


def measure_round(site: WordPress, server: McpServer, seconds: int, measurements: Measurements) -> None:
    measurements.idle_latencies += measure_page_latencies(site, seconds)
    stop_event = threading.Event()
    completion_times: list[float] = []

    def search_until_stopped(_: int) -> None:
        while not stop_event.is_set():
            if error_message := search_posts(server):
                measurements.error_messages.append(error_message)
                stop_event.wait(RETRY_DELAY_SECONDS)
            else:
                completion_times.append(time.monotonic())

    with run_in_background(CONCURRENT_SEARCH_COUNT, search_until_stopped):
        try:
            # Excludes the ramp-up, during which the queue of PHP-FPM is still filling.
            wait_until(lambda: len(completion_times) >= CONCURRENT_SEARCH_COUNT // 4, timeout=120)
            start_time = time.monotonic()
            measurements.loaded_latencies += measure_page_latencies(site, seconds)
            end_time = time.monotonic()
        finally:
            stop_event.set()
    measurements.load_seconds += end_time - start_time
    measurements.search_count += sum(start_time <= completion_time <= end_time for completion_time in completion_times)


def measure_and_print(
    environment: BenchmarkEnvironment, site: WordPress, binaries: dict[str, Path], round_count: int, seconds: int
) -> None:
    site.add_plugin(PAGE_TEMPLATE_PLUGIN)
    servers = [
        start_mcpman(environment, kind, binary, run_command(binary, "init", "wordpress", site.url), {})
        for kind, binary in binaries.items()
    ]
    start_apache(environment, servers)
    for server in servers:
        if error_message := search_posts(server):
            raise BenchmarkError(f"search_posts failed on {server.name}: {error_message[:500]}")
    # Fills the opcode cache.
    measure_page_latencies(site, 1)
    results = {server.name: Measurements() for server in servers}
    for server in servers * round_count:
        measure_round(site, server, seconds, results[server.name])
    print_results(results)


def print_results(results: dict[str, Measurements]) -> None:
    rows = []
    for name, measurements in results.items():
        idle, loaded = median(measurements.idle_latencies), median(measurements.loaded_latencies)
        target = format_target(f"At most {MAX_LATENCY_RATIO}×", loaded / idle <= MAX_LATENCY_RATIO)
        latency_cells = format_duration(idle), format_duration(loaded), f"{loaded / idle:.2f}×", target
        throughput = measurements.search_count / measurements.load_seconds
        rows.append([name, *latency_cells, f"{throughput:.1f}", str(len(measurements.error_messages))])
        if measurements.error_messages:
            log_progress(f"first search error of {name}: {measurements.error_messages[0][:500]}")
    title = (
        "Median page latency for an anonymous user on a four-worker WordPress, idle and during "
        f"{CONCURRENT_SEARCH_COUNT} concurrent `search_posts` calls."
    )
    print_table(title, ["Server", "Idle", "Under load", "Ratio", "Target", "Searches per second", "Errors"], rows)
