"""Work on every core that an interrupt, or the end of the program, stops within one task.

Threads are kept between jobs. A new one holds the GIL for milliseconds to set up GDAL and PROJ,
which an interactive frame would have to wait for.
"""

import ctypes
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

from vastmesh.core.cores import core_count

_Task = TypeVar("_Task")
_Result = TypeVar("_Result")

_WORKER = "vastmesh-worker"
_MAX_THREADS = 12
"""One that measures a terrain holds about 25 MiB, and the GIL for a twelfth of its time."""
_TURNS = 3

_turn = threading.local()


@cache
def shared_threads(name: str, count: int) -> ThreadPoolExecutor:
    """Return this process's pool of that name and size."""
    return ThreadPoolExecutor(count, name)


@cache
def _turns() -> threading.Semaphore:
    return threading.Semaphore(_TURNS)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=shared_threads.cache_clear)
    os.register_at_fork(after_in_child=_turns.cache_clear)


@contextmanager
def taking_turns() -> Iterator[None]:
    """Let only a few threads in. More would keep the GIL busy, and double a frame's time."""
    turns = _turns()
    turns.acquire()
    _turn.held = turns
    try:
        yield
    finally:
        leave_turn()


def leave_turn() -> None:
    """Give up this thread's turn, if it has one, before it waits for a network."""
    if turns := vars(_turn).pop("held", None):
        turns.release()


def return_freed_memory() -> None:
    """Have glibc give back what threads have freed: 170 MiB after a large terrain's survey."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def parallel_map(
    work: Callable[[_Task], _Result],
    tasks: Sequence[_Task],
    *,
    tasks_per_thread: int = 8,
) -> Iterator[_Result]:
    """Like `map`. Unlike an executor's own, it queues only a few tasks ahead of the results.

    A small job gets two threads, and a job that a task starts runs on that task's thread.
    """
    if threading.current_thread().name.startswith(_WORKER):
        yield from map(work, tasks)
        return
    wanted = 1 << (max(len(tasks) // tasks_per_thread, 2).bit_length() - 1)
    thread_count = min(core_count(), _MAX_THREADS, wanted)
    pool = shared_threads(_WORKER, thread_count)
    running: deque[Future[_Result]] = deque()
    try:
        for task in tasks:
            running.append(pool.submit(work, task))
            if len(running) > 2 * thread_count:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        wait([future for future in running if not future.cancel()])
