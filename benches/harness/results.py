"""Checks tool results, so that a server cannot appear faster by skipping work."""

import json

from environment import BenchmarkError

TOOL_NAME = "get_entity_details"


def check_result(server_name: str, payload: bytes, request_id: int, expected: object) -> None:
    """Requires both `structuredContent` and the text content of the response to equal `expected`."""
    try:
        message = json.loads(payload)
        result = message["result"]
        [content] = result["content"]
        is_success = message["id"] == request_id and not result.get("isError")
        is_correct = is_success and result["structuredContent"] == expected == json.loads(content["text"])
    except (KeyError, ValueError):
        is_correct = False
    if not is_correct:
        raise BenchmarkError(f"{server_name} returned an incorrect response: {payload[:500]!r}")
