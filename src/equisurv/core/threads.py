"""Sharing independent work among the cores that this process may use."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

from threadpoolctl import threadpool_limits

# With fewer rows, threads mostly wait for the interpreter.
_ROWS_WORTH_THREADS = 300_000
_MOST_THREADS = 8


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def map_on_cores[Task, Done](
    work: Callable[[Task], Done], tasks: Iterable[Task], rows: int
) -> list[Done]:
    """In order. OMP_NUM_THREADS, which the workflow sets for each job, limits the threads."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    threads = min(int(limit) if limit.isdecimal() else _MOST_THREADS, available_cores())
    if threads < 2 or rows < _ROWS_WORTH_THREADS:
        return list(map(work, tasks))
    with threadpool_limits(1), ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, tasks))
