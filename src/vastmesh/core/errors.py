"""The errors that vastmesh raises, and its warnings."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_recorded: ContextVar[list[str] | None] = ContextVar("recorded_warnings", default=None)


class VastmeshError(Exception):
    """The base of every error that a user's input, files or machine can cause."""


class InputError(VastmeshError, ValueError):
    """An argument has the wrong shape, type or value."""


class FileError(VastmeshError):
    """A file is missing, unreadable, damaged or unsupported. The message names it."""


class PageBudgetError(VastmeshError):
    """Pinned pages would leave the page pool less than its working reserve."""


class MeshBudgetError(VastmeshError):
    """A mesh, or the pinned meshes together, cannot fit the geometry pool."""


class DeviceError(VastmeshError):
    """No usable GPU was found, or it cannot hold what was asked of it."""


class ClosedError(VastmeshError):
    """An object was used after it was closed or removed, or in a forked process."""


class VastmeshWarning(UserWarning):
    """Part of a file was left out, and the rest is usable."""


def install_line(extra: str) -> str:
    """Return the command that adds an extra to an installed vastmesh. zsh needs the quotes."""
    return f'`pip install "vastmesh[{extra}]"`'


def warn(message: str) -> None:
    """Give a `VastmeshWarning` that the bake cache will repeat whenever the bake is reused."""
    if (messages := _recorded.get()) is not None:
        messages.append(message)
    warnings.warn(message, VastmeshWarning, stacklevel=3)


@contextmanager
def recorded_warnings() -> Iterator[list[str]]:
    """Yield a list that gathers this thread's calls of `warn`, whatever filters are set."""
    messages: list[str] = []
    token = _recorded.set(messages)
    try:
        yield messages
    finally:
        _recorded.reset(token)
