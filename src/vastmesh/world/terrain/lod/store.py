"""A terrain's measurements in the cache. The large ones lie in one file, which is mapped."""

import mmap
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np

from vastmesh.core.arrays import Array
from vastmesh.core.errors import FileError
from vastmesh.core.files import atomic_write
from vastmesh.core.sizes import MIB
from vastmesh.world.caching import file_beside, measured_once

LEAST_MAPPED_BYTES = 4 * MIB
_ALIGNMENT = 64
_PLACE = " at"
"""Ends the name of a mapped array's offset and shape. Its own name holds an empty one."""


class Writer:
    """Appends arrays to the file. After a failure it drops the rest: the cache only saves time."""

    def __init__(self, file: BinaryIO | None) -> None:
        self._file, self.size_bytes = file, 0
        self.places: dict[str, Array] = {}

    @property
    def is_open(self) -> bool:
        return self._file is not None

    def begin(self, name: str, dtype: np.dtype[np.generic], shape: tuple[int, ...]) -> None:
        """Start an array, whose rows are then written."""
        self.write(np.zeros(-self.size_bytes % _ALIGNMENT, np.uint8))
        self.places[name] = np.empty(0, dtype)
        self.places[name + _PLACE] = np.array([self.size_bytes, *shape])

    def write(self, rows: Array) -> None:
        try:
            if self._file:
                self.size_bytes += self._file.write(np.ascontiguousarray(rows).view(np.uint8).data)
        except OSError:
            self.fail()

    def fail(self) -> None:
        self._file = None


class Store:
    """Arrays by name, which `measure` returns or writes. It is called unless they are cached."""

    def __init__(self, key: object, measure: Callable[[Writer], dict[str, Array]]) -> None:
        path = file_beside(key)
        self._content: mmap.mmap | None = None
        self._arrays = measured_once(key, lambda: self._measured(path, measure))
        if "size_bytes" in self._arrays and not self._open(path):
            self._arrays = self._measured(path, measure)

    def __contains__(self, name: str) -> bool:
        return name in self._arrays

    def __getitem__(self, name: str) -> Array:
        array = self._arrays[name]
        if self._content is None or name + _PLACE not in self._arrays:
            return array
        offset, *shape = self._arrays[name + _PLACE].tolist()
        return np.ndarray(shape, array.dtype, self._content, offset)

    def page_out(self) -> None:
        """Take what has been read of the file out of the process's memory. It can be read again."""
        if self._content is not None and hasattr(mmap, "MADV_DONTNEED"):
            self._content.madvise(mmap.MADV_DONTNEED)

    def _measured(
        self, path: Path | None, measure: Callable[[Writer], dict[str, Array]]
    ) -> dict[str, Array]:
        with _writing(path) as writer:
            arrays = measure(writer)
            for name, array in arrays.items():
                if array.nbytes >= LEAST_MAPPED_BYTES:
                    writer.begin(name, array.dtype, array.shape)
                    writer.write(array)
        self._arrays = arrays | writer.places | {"size_bytes": np.array(writer.size_bytes)}
        return self._arrays if writer.is_open and self._open(path) else arrays

    def _open(self, path: Path | None) -> bool:
        with suppress(OSError, ValueError):
            if path and path.stat().st_size == self._arrays["size_bytes"]:
                with path.open("rb") as file:
                    self._content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        return self._content is not None


@contextmanager
def _writing(path: Path | None) -> Iterator[Writer]:
    """Yield a writer that is still open afterwards if its file is whole and in place."""
    with ExitStack() as stack:
        writer = Writer(None)
        with suppress(OSError, FileError):
            if path:
                path.parent.mkdir(parents=True, exist_ok=True)
                writer = Writer(stack.enter_context(atomic_write(path)))
        yield writer
        try:
            with stack.pop_all():
                if not writer.is_open:
                    raise OSError  # It makes a partial file vanish.
        except (OSError, FileError):
            writer.fail()
