"""Numba's one compilation of the bake: spread over processes, and announced."""

import gc
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

from numba.core import event

from vastmesh.bake import warm_up
from vastmesh.bake.subprocesses import can_run_modules, run_module

_NOTICE = "vastmesh: compiling the bake for this machine, once; this takes 10 to 15 seconds"
_QUIET_S = 2.0
"""A later bake may need a few more kernels, which are compiled without a notice in this time."""
_RARE_COLLECTIONS = (20_000, 20, 1000)


class _Watcher(event.Listener):
    """Numba compiles one function at a time, under a lock."""

    def __init__(self, may_announce: bool) -> None:
        self._may_announce, self._depth = may_announce, 0
        self._started_s = self._spent_s = 0.0
        self._thresholds: tuple[int, int, int] | None = None

    def announce(self) -> None:
        if self._may_announce:
            print(_NOTICE, file=sys.stderr)
            self._may_announce = False

    def on_start(self, event: event.Event) -> None:
        if not self._depth:
            self._started_s = time.thread_time()
        if self._spent_s + time.thread_time() - self._started_s > _QUIET_S:
            self.announce()
        # The compiler's objects mostly stay alive, and searching them takes an eighth of its time.
        if gc.get_threshold() != _RARE_COLLECTIONS:
            self._thresholds = gc.get_threshold()
            gc.set_threshold(*_RARE_COLLECTIONS)
        self._depth += 1

    def on_end(self, event: event.Event) -> None:
        self._depth -= 1
        if self._depth > 0:
            return
        if not self._depth:
            self._spent_s += time.thread_time() - self._started_s
        self._depth = 0  # Another thread may have been compiling when this began to listen.
        if self._thresholds:
            gc.set_threshold(*self._thresholds)
            self._thresholds = None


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


def _missing_steps() -> list[str]:
    try:
        _load_from_cache()
    except _NotCachedError:
        return list(warm_up.STEPS)
    return []


@contextmanager
def compiling(process_count: int, *, ahead: bool, announce: bool) -> Iterator[Callable[[], None]]:
    """Speed up any compiling within the block, and if `announce`, say on stderr when it is long.

    With `ahead`, the steps of a mesh's bake that are not in numba's cache start to compile in up
    to `process_count` other processes. It yields a function that compiles the remaining steps
    here, and waits for those. What one of them fails to leave is compiled when it is needed.
    """
    names, watcher = _missing_steps() if ahead else [], _Watcher(announce)
    shared = names[: min(process_count, len(names) - 1)] if can_run_modules() else []
    processes = [run_module(warm_up.__name__, [name]) for name in shared]

    def finish() -> None:
        if names:
            watcher.announce()
        for name in names[len(shared) :]:
            warm_up.STEPS[name]()
        for process in processes:
            process.wait()

    try:
        with event.install_listener("numba:compile", watcher):
            yield finish
    finally:
        for process in processes:
            process.kill()
            process.wait()
