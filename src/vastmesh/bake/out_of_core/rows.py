"""Arrays in files, read a piece at a time so that they never count as the process's memory."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from vastmesh.bake.out_of_core.places import read_into, save_bytes
from vastmesh.bake.surface import take
from vastmesh.core.arrays import Array
from vastmesh.core.sizes import MIB

_WINDOW_BYTES = 16 * MIB
_DENSE_ROWS = 2


@dataclass(frozen=True)
class FileRows:
    """An array in a file. Unlike a memory map, it pickles by reference."""

    path: Path
    offset: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    gap_bytes: int = 0
    """Between one row and the next."""

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def row_bytes(self) -> int:
        return self.dtype.itemsize * math.prod(self.shape[1:])

    def part(self, rows: slice) -> "FileRows":
        start, stop, _ = rows.indices(len(self))
        offset = self.offset + start * (self.row_bytes + self.gap_bytes)
        return replace(self, offset=offset, shape=(stop - start, *self.shape[1:]))

    def __getitem__(self, rows: slice) -> Array:
        """Read these rows. Threads that fault mapped pages in would wait for one another."""
        part, stride = self.part(rows), self.row_bytes + self.gap_bytes
        content = np.empty(len(part) * stride - self.gap_bytes, np.uint8)
        read_into(self.path, part.offset, content)
        if self.gap_bytes:  # One opaque item a row copies faster than a short row of numbers.
            content = np.ndarray(len(part), f"V{self.row_bytes}", content, strides=stride).copy()
        return content.view(self.dtype).reshape(part.shape)

    def _window(self, rows: slice, wanted_count: int) -> Array:
        """Return these rows, mapped if few are wanted. They leave memory when dropped."""
        part = self.part(rows)
        if self.gap_bytes or len(part) <= _DENSE_ROWS * wanted_count:
            return self[rows]
        return np.asarray(np.memmap(self.path, self.dtype, "r", part.offset, part.shape))

    def gather(self, rows: Array) -> tuple[Array, Array]:
        """Return values, and the places among them of the rows listed in a flat uint32 array.

        At most one window of the file is in memory at a time.
        """
        low, high = int(rows.min()), int(rows.max())
        window = _WINDOW_BYTES // self.row_bytes
        if high - low < window:
            return self._window(slice(low, high + 1), len(rows)), rows - low
        result = np.empty((len(rows), *self.shape[1:]), self.dtype)
        windows = (rows // window).astype(np.uint16)
        order, end = windows.argsort(kind="stable"), 0
        for number, count in enumerate(np.bincount(windows).tolist()):
            if count:
                chosen, first = order[end : end + count], number * window
                values = self._window(slice(first, first + window), count)
                result[chosen] = take(values, rows[chosen] - first)
                end += count
        return result, np.arange(len(rows), dtype=np.uint32)


Rows = Array | FileRows


def by_reference(array: Array) -> Rows:
    """Return a memory map, or a slice of one, as `FileRows`, and any other array C-ordered."""
    whole = array
    while isinstance(whole.base, np.ndarray):
        whole = whole.base
    if isinstance(whole, np.memmap) and whole.filename and whole.mode != "c" and len(array):
        gap = array.strides[0] - array[:1].nbytes
        if array[:1].flags.c_contiguous and (gap > 0 or (gap == 0 and array.flags.aligned)):
            offset = whole.offset + array.ctypes.data - whole.ctypes.data
            return FileRows(Path(whole.filename), offset, array.dtype, array.shape, gap)
    return np.require(array, requirements=["C", "A"])


def spilled(rows: Rows, path: Path, within: Path | None = None) -> FileRows:
    """Return `rows` in a file, and `within` that folder. They are written at `path` if need be."""
    if isinstance(rows, FileRows) and (within is None or rows.path.is_relative_to(within)):
        return rows
    found = FileRows(path, 0, rows.dtype, rows.shape)
    step = max(_WINDOW_BYTES // found.row_bytes, 1)
    save_bytes(path, (rows[first : first + step] for first in range(0, len(rows), step)))
    return found
