"""What happens around numba's one compilation of the bake."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from numba.core import event

_NOTICE = "vastmesh: compiling the bake for this machine, once; this takes about half a minute"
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
