#!/usr/bin/env python3
"""Fills a daemon's session store, sends valid and invalid requests, and fails if its resource usage grows."""

import argparse
import sqlite3
import statistics
import sys
import tempfile
import threading
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from traffic import TrafficGenerator

from support.mock_api import MockApi, MockRequest
from support.process import Server, find_free_port, is_listening, run_command, wait_until
from support.resource_usage import count_descriptors, count_threads, read_anonymous_bytes

CONFIG_TEMPLATE = """
[server]
discovery = "search"
changes = true

[limits]
rate = "1000000/s"
result_size = "60KB"
history_size = "2MB"
sessions = {session_count}

[sources.api]
kind = "http"
url = "http://127.0.0.1:{port}"
writes = true

[sources.database]
kind = "sqlite"
path = "data.db"
expose = ["query"]

[tools.item]
description = "Reads an item. The upstream returns HTTP 500 for id 0."
source = "api"
path = "items/{{id}}"
params.id = {{ type = "integer" }}

[tools.notes]
description = "Lists notes as Markdown."
source = "api"
path = "notes/{{count}}"
params.count = {{ type = "integer" }}
select = "map({{id, text: (.html | markdown)}})"

[tools.update]
description = "Updates an item."
source = "api"
method = "PUT"
path = "items/{{id}}"
params.id = {{ type = "integer" }}

[tools.remove]
description = "Deletes an item."
source = "api"
method = "DELETE"
path = "items/{{id}}"
params.id = {{ type = "integer" }}
"""
GENERATOR_COUNT = 4
SAMPLE_COUNT = 40
# Maximum increase of the median from the second quarter of the samples to the last. The first is the warm-up.
MAX_GROWTH = {"KiB": 2048, "threads": 8, "descriptors": 8}
Sample = dict[str, int]


def serve_item(request: MockRequest) -> tuple[int, object]:
    if count := request.target.partition("/notes/")[2]:
        return 200, [{"id": index, "html": "<p>A <b>note</b>.</p>" * 4} for index in range(int(count))]
    return 500 if request.target == "/items/0" else 200, {"path": request.target, "text": "é" * 500}


def read_sample(pid: int) -> Sample:
    kibibytes = read_anonymous_bytes(pid) // 1024
    return {"KiB": kibibytes, "threads": count_threads(pid), "descriptors": count_descriptors(pid)}


def sample_under_load(pid: int, generators: list[TrafficGenerator], options: argparse.Namespace) -> list[Sample]:
    stop_event, samples = threading.Event(), []
    session_count, seconds = options.sessions, options.seconds

    def open_sessions(generator: TrafficGenerator) -> None:
        for _ in range(session_count // len(generators) + 1):
            generator.open_session()

    def send_until_stopped(generator: TrafficGenerator) -> None:
        while not stop_event.wait(options.delay):
            generator.send_random_request()

    with ThreadPoolExecutor(len(generators)) as pool:
        print(f"opening {session_count} sessions; initial usage: {read_sample(pid)}", flush=True)
        list(pool.map(open_sessions, generators))
        futures = [pool.submit(send_until_stopped, generator) for generator in generators]
        try:
            for index in range(1, SAMPLE_COUNT + 1):
                for failed_future in wait(futures, seconds / SAMPLE_COUNT, FIRST_EXCEPTION).done:
                    failed_future.result()
                samples.append(read_sample(pid))
                request_count = sum(generator.request_count for generator in generators)
                print(f"{index * seconds / SAMPLE_COUNT:5.0f} s {request_count:9} requests  {samples[-1]}", flush=True)
        finally:
            stop_event.set()
    return samples


def find_growth_errors(samples: list[Sample]) -> list[str]:
    quarter, errors = SAMPLE_COUNT // 4, []
    for name, max_growth in MAX_GROWTH.items():
        values = [sample[name] for sample in samples]
        initial, final = statistics.median(values[quarter : 2 * quarter]), statistics.median(values[-quarter:])
        print(f"{name}: {initial:.0f} after the warm-up, {final:.0f} at the end")
        if final > initial + max_growth:
            errors.append(f"{name} grew by {final - initial:.0f}; the maximum is {max_growth}")
    return errors


def run_soak(binary: Path, directory: Path, upstream_port: int, options: argparse.Namespace) -> list[str]:
    """Returns the error messages."""
    session_count = options.sessions
    sqlite3.connect(directory / "data.db").executescript("CREATE TABLE items AS SELECT 1 AS id").connection.close()
    config_path, log_path, socket_path = directory / "mcpman.toml", directory / "log", directory / "mcpman.sock"
    config_path.write_text(CONFIG_TEMPLATE.format(session_count=session_count, port=upstream_port))
    env, port = {"MCPMAN_CONFIG": config_path}, find_free_port()
    token = run_command(binary, "token", "add", "soak", "--write", env=env).strip()
    approve_token = run_command(binary, "token", "add", "reviewer", "--approve", env=env).strip()
    listener_flags = "--http", f"127.0.0.1:{port}", "--fastcgi", socket_path
    with Server(binary, "serve", *listener_flags, address=port, env=env, log_path=log_path) as daemon:
        wait_until(lambda: is_listening(socket_path))
        generators = [
            TrafficGenerator(port if seed % 2 else socket_path, token, approve_token, seed)
            for seed in range(GENERATOR_COUNT)
        ]
        errors = find_growth_errors(sample_under_load(daemon.process.pid, generators, options))
        if exit_status := daemon.stop():
            errors.append(f"the daemon exited with status {exit_status}")
    if (file_count := len(list((directory / "var/sessions").iterdir()))) != session_count:
        errors.append(f"expected {session_count} session files, found {file_count}")
    with log_path.open() as lines:
        return errors + [line for line in lines if "panicked" in line][:5]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--seconds", type=float, default=600, help="duration of the load (default: 600)")
    parser.add_argument("--sessions", type=int, default=100_000, help="at least 2000 (default: 100000)")
    parser.add_argument("--delay", type=float, default=0, help="seconds between the requests of one client")
    options = parser.parse_args()
    if options.sessions < 2000:
        parser.error(f"--sessions is {options.sessions}; below 2000, sessions in use would be evicted")
    with MockApi(serve_item, keep_alive=True) as upstream, tempfile.TemporaryDirectory() as directory:
        binary = options.binary.resolve()
        errors = run_soak(binary, Path(directory), upstream.server_port, options)
    sys.exit("\n".join(errors) or None)


if __name__ == "__main__":
    main()
