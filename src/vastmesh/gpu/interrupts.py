"""Holding Ctrl-C and its kin back until it is safe.

Python runs a signal's handler wherever it next runs at all. Within wgpu that is a callback, which
swallows what the handler raises and leaves a promise that is never kept; elsewhere the exception
would leave books half written.
"""

import _signal  # type: ignore[import-not-found]  # `signal` spends ten times as long on enums
import signal
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any, TypeVar

Result = TypeVar("Result")

_SIGNALS = [getattr(_signal, n) for n in ("SIGINT", "SIGTERM", "SIGALRM") if hasattr(signal, n)]

_handlers: dict[int, Callable[[int, FrameType | None], Any]] = {}
_held: list[tuple[int, FrameType | None]] = []


class ForcedInterrupt(KeyboardInterrupt):
    """A second Ctrl-C, which does not wait. Whatever it interrupts must be thrown away."""


def deferring(action: Callable[[], Result]) -> Result:
    """Run an action, and deliver those signals at its next `safe_point`, or else at its end."""
    if _handlers or not _is_main_thread():
        return action()
    try:
        for number in _SIGNALS:
            if callable(handler := _signal.getsignal(number)):
                _handlers[number] = handler
                _signal.signal(number, _hold)
        return action()
    finally:
        try:
            for number, handler in _handlers.items():
                _signal.signal(number, handler)
            safe_point()
        finally:
            _held.clear()
            _handlers.clear()


def safe_point() -> None:
    raise_if_forced()
    while _held and _is_main_thread():
        number, frame = _held.pop(0)
        _handlers[number](number, frame)


def raise_if_forced() -> None:
    """For loops that would never end if a callback had swallowed a second Ctrl-C."""
    if _held and _is_main_thread() and sum(number == signal.SIGINT for number, _ in _held) > 1:
        raise ForcedInterrupt


def _hold(number: int, frame: FrameType | None) -> None:
    _held.append((number, frame))
    raise_if_forced()


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()
