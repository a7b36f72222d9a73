"""Work on every core that an interrupt, or the end of the program, stops within one task."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from vastmesh.core.cores import core_count

_Task = TypeVar("_Task")
_Result = TypeVar("_Result")


def parallel_map(
    work: Callable[[_Task], _Result],
    tasks: Sequence[_Task],
    *,
    max_threads: int = 16,
    tasks_per_thread: int = 8,
) -> Iterator[_Result]:
    """Like `map`. Unlike an executor's own, it queues only a few tasks ahead of the results.

    A small job gets few threads. Each holds the GIL for 3 ms to set up GDAL and PROJ, which an
    interactive frame may have to wait for.
    """
    thread_count = min(core_count(), max_threads, max(len(tasks) // tasks_per_thread, 2))
    pool = ThreadPoolExecutor(thread_count, "vastmesh-world")
    running: deque[Future[_Result]] = deque()
    try:
        for task in tasks:
            running.append(pool.submit(work, task))
            if len(running) > 2 * thread_count:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
