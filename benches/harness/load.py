"""Runs one workload against one server with wrk, and verifies that the server did the work."""

import json
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from environment import BenchmarkEnvironment, BenchmarkError
from results import TOOL_NAME, check_result
from servers import McpServer, Variant
from upstream import ENTITIES, LARGE_ID, LARGE_NOTES_ID, RESULT_FIELDS, SMALL_ID, SMALL_NOTES_ID, Upstream, apply_select

from support.client import SESSION_REVISION, STATELESS_REVISION, Client, read_payloads
from support.process import run_command
from support.resource_usage import read_anonymous_bytes, read_cpu_seconds


@dataclass(frozen=True)
class Workload:
    title: str
    entity_id: int | None
    connection_count: int = 16
    uses_session: bool = False
    variant: Variant = Variant.PLAIN


# In this order, the memory of small calls is read before sessions and large responses have grown any heap.
WORKLOADS = {
    "list": Workload("`tools/list`", None),
    "call": Workload("2 KB call, stateless", SMALL_ID),
    "session": Workload("2 KB call, in a session", SMALL_ID, uses_session=True),
    "large": Workload("1 MB call", LARGE_ID, connection_count=1),
    "select": Workload("`select`, 2 KB", SMALL_NOTES_ID, variant=Variant.SELECT),
    "select-large": Workload("`select`, 1 MB", LARGE_NOTES_ID, connection_count=1, variant=Variant.SELECT),
    "fields-large": Workload("`result_fields`, 1 MB", LARGE_NOTES_ID, connection_count=1, variant=Variant.FIELDS),
}


@dataclass
class Sample:
    cpu_seconds_per_call: float
    calls_per_second: float
    bytes_under_load: int
    bytes_after_load: int
    upstream_connection_count: int


def check_call(server: McpServer, client: Client, entity_id: int) -> bytes:
    """Returns the verified JSON-RPC response."""
    *_, payload = read_payloads(client.post_request("tools/call", build_call_params(server, id=entity_id), 1))
    entity = ENTITIES[entity_id]
    check_result(server.name, payload, 1, entity if server.variant is Variant.PLAIN else apply_select(entity))
    return payload


def check_tool_list(server: McpServer, client: Client) -> bytes:
    """Returns the verified JSON-RPC response."""
    *_, payload = read_payloads(client.post_request("tools/list", {}, 1))
    if [tool["name"] for tool in json.loads(payload).get("result", {}).get("tools", [])] != [TOOL_NAME]:
        raise BenchmarkError(f"{server.name} returned an incorrect tool list: {payload[:500]!r}")
    return payload


def build_call_params(server: McpServer, **arguments: int) -> dict[str, object]:
    takes_fields = server.variant is Variant.FIELDS and server.kind == "mcpman"
    return {"name": TOOL_NAME, "arguments": arguments | ({"result_fields": RESULT_FIELDS} if takes_fields else {})}


def check_tool(server: McpServer) -> None:
    """Requires a correct result for valid arguments, and an error for an unknown argument."""
    entity_id = SMALL_ID if server.variant is Variant.PLAIN else SMALL_NOTES_ID
    with server.create_client() as client:
        check_call(server, client, entity_id)
        *_, payload = read_payloads(
            client.post_request("tools/call", build_call_params(server, id=entity_id, unknown=1))
        )
    message = json.loads(payload)
    if "error" not in message and not message["result"].get("isError"):
        raise BenchmarkError(f"{server.name} accepted the undeclared argument `unknown`")


@contextmanager
def prepare_wrk_command(
    environment: BenchmarkEnvironment, server: McpServer, workload: Workload, seconds: int
) -> Iterator[list[str]]:
    """Verifies one response in full, so that wrk only has to compare the bytes of the others with it."""
    with server.create_client(SESSION_REVISION if workload.uses_session else STATELESS_REVISION) as client:
        if workload.uses_session:
            client.open_session()
            if not client.session:
                raise BenchmarkError(f"{server.name} returned no Mcp-Session-Id from `initialize`")
        if workload.entity_id:
            response = check_call(server, client, workload.entity_id).decode()
            body, headers = client.build_request("tools/call", build_call_params(server, id=workload.entity_id), 0)
        else:
            response = check_tool_list(server, client).decode()
            body, headers = client.build_request("tools/list", {}, 0)
        # Apache would close the idle connection during the load.
        client.connection.close()
        result_start = response.index('"result":') + len('"result":')
        result_end = json.JSONDecoder().raw_decode(response, result_start)[1]
        file_stem = f"wrk/{server.name}-{workload.entity_id}-{workload.uses_session}"
        yield [
            "wrk",
            *("-t1", f"-c{workload.connection_count}", f"-d{seconds}s", "--timeout=30s"),
            *(f"--header={name}: {value}" for name, value in headers.items()),
            f"--script={Path(__file__).with_name('check.lua')}",
            client.url,
            str(environment.write_file(f"{file_stem}.request", body.decode().removesuffix("0}"))),
            str(environment.write_file(f"{file_stem}.result", response[result_start:result_end])),
        ]
        if workload.uses_session:
            client.send_http(method="DELETE").read()


def read_cpu_seconds_when_idle(pid: int) -> float:
    """Waits up to 5 s for work that continues after a load, such as in-flight calls and log writes."""
    current = read_cpu_seconds(pid)
    for _ in range(50):
        time.sleep(0.1)
        previous, current = current, read_cpu_seconds(pid)
        if abs(current - previous) < 0.002:
            break
    return current


def measure_workload(
    environment: BenchmarkEnvironment, upstream: Upstream, server: McpServer, workload: Workload, seconds: int
) -> Sample:
    with prepare_wrk_command(environment, server, workload, seconds) as command, ThreadPoolExecutor() as pool:
        initial_cpu_seconds = read_cpu_seconds_when_idle(server.pid)
        initial_connection_count, initial_request_count = upstream.read_counters()
        wrk_output = pool.submit(run_command, *command, timeout=seconds + 60)
        time.sleep(seconds * 0.75)
        bytes_under_load = read_anonymous_bytes(server.pid)
        response_count, microseconds = map(int, wrk_output.result().split()[-2:])
        cpu_seconds = read_cpu_seconds_when_idle(server.pid) - initial_cpu_seconds
        bytes_after_load = read_anonymous_bytes(server.pid)
        connection_count, request_count = upstream.read_counters()
    # Calls that are in flight when wrk stops also use CPU time.
    call_count = request_count - initial_request_count if workload.entity_id else response_count
    if not response_count <= call_count <= response_count + workload.connection_count:
        raise BenchmarkError(f"{server.name} sent {response_count} responses for {call_count} upstream requests")
    return Sample(
        cpu_seconds_per_call=cpu_seconds / call_count,
        calls_per_second=response_count / microseconds * 1e6,
        bytes_under_load=bytes_under_load,
        bytes_after_load=bytes_after_load,
        upstream_connection_count=connection_count - initial_connection_count,
    )
