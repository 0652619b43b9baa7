"""Runs a function on several threads that start simultaneously."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Result = TypeVar("Result")


@contextlib.contextmanager
def run_in_background(thread_count: int, task: Callable[[int], Result]) -> Iterator[list[Result]]:
    """Runs `task(index)` on each thread. On exit, joins the threads and fills the yielded list with the results."""
    barrier = threading.Barrier(thread_count)
    results: list[Result] = []

    def run_task(index: int) -> Result:
        barrier.wait()
        return task(index)

    with ThreadPoolExecutor(thread_count) as pool:
        pending = pool.map(run_task, range(thread_count))
        yield results
        results.extend(pending)


def run_concurrently(thread_count: int, task: Callable[[int], Result]) -> list[Result]:
    with run_in_background(thread_count, task) as results:
        return results
