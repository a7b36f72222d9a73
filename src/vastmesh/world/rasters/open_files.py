"""Files that stay open between small reads, since rasterio holds the GIL while it opens one.

GDAL keeps every block that it decodes until the file is closed, so those are counted.
"""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from vastmesh.core.sizes import MIB

_MAX_FILES = 0 if sys.platform == "win32" else 24  # Windows cannot replace an open file.
_MAX_BYTES = 32 * MIB
_MAX_FILE_BYTES = 8 * MIB
_MAX_READ_BYTES = 2 * MIB


class _Idle(NamedTuple):
    owner: object
    file: Any
    decoded_bytes: float


_idle: list[_Idle] = []
"""Oldest first. A file is taken out while a thread reads it."""
_lock = threading.Lock()


@contextmanager
def borrowed(owner: object, open_file: Callable[[], Any], decoded_bytes: float) -> Iterator[Any]:
    """Yield one of an owner's files for a read that decodes so much. A failure closes it."""
    with _lock:
        found = [index for index, each in enumerate(_idle) if each.owner is owner]
        taken = _idle.pop(found[-1]) if found else None
    _, file, before = taken or (owner, open_file(), 0)
    unwanted = [file]
    try:
        yield file
        if decoded_bytes <= _MAX_READ_BYTES and before + decoded_bytes <= _MAX_FILE_BYTES:
            with _lock:
                _idle.append(_Idle(owner, unwanted.pop(), before + decoded_bytes))
                while len(_idle) > _MAX_FILES or sum(e.decoded_bytes for e in _idle) > _MAX_BYTES:
                    unwanted.append(_idle.pop(0).file)
    finally:
        for each in unwanted:
            each.close()


def _close_for_fork() -> None:
    """A child would share their positions with its parent."""
    _lock.acquire()
    while _idle:
        _idle.pop().file.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_close_for_fork, after_in_parent=_lock.release, after_in_child=_lock.release
    )
