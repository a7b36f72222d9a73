"""Worker processes for a command. Unlike a library call, a command knows that it may spawn them."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor
from contextlib import contextmanager

from vastmesh.core.cores import core_count
from vastmesh.core.errors import VastmeshError

_MAX_DEFAULT_WORKERS = 8


@contextmanager
def process_pool(workers: int | None) -> Iterator[Executor | None]:
    """Yield a pool whose processes start with its first jobs, or None for a single worker."""
    workers = workers or min(core_count(), _MAX_DEFAULT_WORKERS)
    if workers == 1:
        yield None
        return
    try:
        with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _start) as pool:
            yield pool
    except BrokenExecutor as error:
        raise VastmeshError("a worker died, perhaps for lack of memory: lower --workers") from error


def _start() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent reports Ctrl-C, and ends the pool.
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """A pool's workers would otherwise wait for ever if their parent is killed."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
