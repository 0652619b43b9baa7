"""Measures elapsed time, and asserts upper bounds on it."""

import time
from collections.abc import Callable


def measure_seconds(task: Callable[[], object]) -> float:
    start_time = time.monotonic()
    task()
    return time.monotonic() - start_time


def assert_best_of_five(measure_durations: Callable[[], dict[str, float]], **max_seconds: float) -> None:
    """Passes if one attempt is below every limit in `max_seconds`, since load on the host can only add time."""
    attempts = []
    for _ in range(5):
        attempts.append(measure_durations())
        print("measured:", {name: round(seconds, 4) for name, seconds in attempts[-1].items()})
        if all(attempts[-1][name] < limit for name, limit in max_seconds.items()):
            return
    raise AssertionError(f"no attempt was below {max_seconds}: {attempts}")
