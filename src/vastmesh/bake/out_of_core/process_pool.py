"""An executor of threads in a few processes.

About an eighth of a bake holds the GIL, so one process cannot keep many cores busy. The pools of
`concurrent.futures` and loky have a process for each job, which would spend the memory cap on
copies of numba; docs/baking.md has the figures. A helper process runs this module, and
serves each of its connections from a thread.
"""

import gc
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, Executor, Future
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection, Pipe
from queue import SimpleQueue
from typing import Any, ParamSpec, TypeVar

from vastmesh.bake.subprocesses import run_module, skip_scipy

P = ParamSpec("P")
T = TypeVar("T")


class ThreadedProcessPool(Executor):
    """Shares `thread_count` threads between this process and `helper_count` others.

    Jobs must pickle, and be safe to run twice: one that fails in a helper is run again here, where
    its error has a traceback. So are all the jobs of a helper that has died.

    Helpers take a second or two to start. Meanwhile this process runs `spare_count` more jobs.
    """

    def __init__(
        self,
        thread_count: int,
        helper_count: int,
        spare_count: int = 0,
        *,
        for_clouds: bool = False,
    ) -> None:
        self._kernels = "clouds" if for_clouds else "meshes"
        self._queue: SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = SimpleQueue()
        self._helpers: list[subprocess.Popen[bytes]] = []
        self._threads: list[threading.Thread] = []
        self._closing = False
        try:
            shares = range(thread_count + helper_count, thread_count, -1)
            by_helper = [self._start_helper(share // (helper_count + 1)) for share in shares]
            connections = [connection for own in by_helper for connection in own]
            for number, connection in enumerate(
                connections + [None] * (thread_count - len(connections))
            ):
                thread = threading.Thread(
                    target=self._work, args=(connection, number < spare_count)
                )
                thread.start()
                self._threads.append(thread)
        except BaseException:
            self.shutdown()
            raise

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        future: Future[T] = Future()
        self._queue.put((future, partial(fn, *args, **kwargs)))
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """End the helpers at once and cancel what is left, whatever the arguments."""
        self._closing = True
        self._queue.put(None)
        for helper in self._helpers:
            helper.kill()
        for thread in self._threads:
            thread.join()
        for helper in self._helpers:
            helper.wait()

    def _start_helper(self, thread_count: int) -> list[Connection]:
        ours, theirs = zip(*(Pipe() for _ in range(thread_count)), strict=True)
        numbers = [connection.fileno() for connection in theirs]
        self._helpers.append(run_module(__name__, [self._kernels, *map(str, numbers)], numbers))
        for connection in theirs:
            connection.close()
        return list(ours)

    def _work(self, connection: Connection | None, stands_in: bool) -> None:
        if connection and not stands_in:
            connection.poll(None)
        starting = True
        while item := self._queue.get():
            if starting and connection and connection.poll():
                starting = False
                with suppress(EOFError, OSError):
                    connection.recv()  # The helper is ready.
            future, job = item
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(self._run(job, None if starting else connection))
                except BaseException as error:
                    future.set_exception(error)
        self._queue.put(None)
        if connection:
            connection.close()

    def _run(self, job: Callable[[], T], connection: Connection | None) -> T:
        results: list[T] = []
        if connection:
            with suppress(EOFError, OSError):
                connection.send(job)
                results = connection.recv()
        if self._closing:
            raise CancelledError
        return results[0] if results else job()


def _serve(connection: Connection) -> None:
    with connection, suppress(EOFError, OSError):
        connection.send(None)
        while True:
            job, results = connection.recv(), []
            with suppress(Exception):
                results.append(job())
            connection.send(results)


def _run_helper(kernels: str, connections: list[Connection]) -> None:
    skip_scipy()
    gc.disable()
    if kernels == "clouds":
        from vastmesh.bake.points.jobs import warm_up

        warm_up()
    else:
        from vastmesh.bake.warm_up import STEPS

        for step in STEPS.values():
            step()
    gc.freeze()
    gc.enable()
    for connection in connections:
        threading.Thread(target=_serve, args=(connection,)).start()


if __name__ == "__main__":
    _run_helper(sys.argv[1], [Connection(int(number)) for number in sys.argv[2:]])
