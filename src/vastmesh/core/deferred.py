"""Slow work that a finished frame waits for, and that an interactive one leaves to a thread."""

import threading
import time
import weakref
from collections.abc import Callable
from concurrent.futures import Executor, Future
from typing import Generic, TypeVar

_Value = TypeVar("_Value")

_RETRY_S = 5.0


class Deferred(Generic[_Value]):
    """A value that is made once, when it is first wanted. A failure is not remembered for good."""

    def __init__(self, make: Callable[[], _Value]) -> None:
        self.value: _Value | None = None
        self._make = make
        self._lock = threading.Lock()
        self._future: Future[None] | None = None
        self._started_s = 0.0

    def get(self) -> _Value:
        """Return the value, making it here unless another thread is doing so."""
        with self._lock:
            if self.value is None:
                self.value = self._make()
            return self.value

    def poll(self, executor: Executor) -> _Value | None:
        """Return the value if it is ready. Otherwise have it made, or raise why that failed."""
        future = self._future
        if self.value is None and future is None:
            self._started_s, self._future = (
                time.monotonic(),
                executor.submit(_make, weakref.ref(self)),
            )
        elif self.value is None and future is not None and future.done():
            if time.monotonic() > self._started_s + _RETRY_S:
                self._future = None
            future.result()
        return self.value


def _make(wanted: "weakref.ref[Deferred[_Value]]") -> None:
    """What was dropped while it waited for a thread is not made."""
    if deferred := wanted():
        deferred.get()
