"""Numba's one compilation of the bake: spread over processes, and announced."""

import gc
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

from numba.core import event

from vastmesh.bake import warm_up
from vastmesh.bake.subprocesses import can_run_modules, run_module

_NOTICE = "vastmesh: compiling the bake for this machine, once; this takes 10 to 20 seconds"
_RARE_COLLECTIONS = (20_000, 20, 1000)


class _Watcher(event.Listener):
    """Numba compiles one function at a time, under a lock."""

    _announced = False
    """A later bake may need a few more kernels, which take only seconds."""

    def __init__(self, announce: bool) -> None:
        self._announce, self._depth = announce, 0
        self._thresholds: tuple[int, int, int] | None = None

    def on_start(self, event: event.Event) -> None:
        ours = event.data["dispatcher"].py_func.__module__.startswith("vastmesh.")
        if self._announce and ours and not _Watcher._announced:
            print(_NOTICE, file=sys.stderr)
            _Watcher._announced = True
        # The compiler's objects mostly stay alive, and searching them takes an eighth of its time.
        if gc.get_threshold() != _RARE_COLLECTIONS:
            self._thresholds = gc.get_threshold()
            gc.set_threshold(*_RARE_COLLECTIONS)
        self._depth += 1

    def on_end(self, event: event.Event) -> None:
        self._depth -= 1
        if self._depth <= 0 and self._thresholds:
            gc.set_threshold(*self._thresholds)
            self._thresholds = None


@contextmanager
def watching_compilation(*, announce: bool) -> Iterator[None]:
    """Speed up any compiling within the block, and if `announce`, say on stderr that it starts."""
    with event.install_listener("numba:compile", _Watcher(announce)):
        yield


class _NotCachedError(Exception):
    pass


class _Refuser(event.Listener):
    """Stops any compiling in the thread that made it."""

    def __init__(self) -> None:
        self._thread = threading.current_thread()

    def on_start(self, event: event.Event) -> None:
        if threading.current_thread() is self._thread:
            raise _NotCachedError

    def on_end(self, event: event.Event) -> None:
        pass


@cache
def _load_from_cache() -> None:
    """Raise `_NotCachedError` if the largest kernel has to be compiled."""
    with event.install_listener("numba:compile", _Refuser()):
        warm_up.STEPS["simplification"]()


@contextmanager
def compiling_ahead(process_count: int) -> Iterator[Callable[[], None]]:
    """If the bake has to be compiled, start that in up to so many other processes.

    Yields a function that compiles the remaining steps here, and waits for those processes. What
    one of them fails to leave in numba's cache is compiled when it is needed.
    """
    try:
        _load_from_cache()
        names = []
    except _NotCachedError:
        names = list(warm_up.STEPS)
    shared = names[: min(process_count, len(names) - 1)] if can_run_modules() else []
    processes = [run_module(warm_up.__name__, [name]) for name in shared]

    def finish() -> None:
        for name in names[len(shared) :]:
            warm_up.STEPS[name]()
        for process in processes:
            process.wait()

    try:
        yield finish
    finally:
        for process in processes:
            process.kill()
            process.wait()
