"""Every fourth row and column of a large terrain, kept in a file beside its measurements.

The levels that a view mostly shows are made from these. Without them, each of their vertices would
cost 16 or 64 samples of the source. They change how fast a page is made, never its content.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import TypeVar

import numpy as np

from vastmesh.core.arrays import Array
from vastmesh.world.rasters.grid import Shape, Window
from vastmesh.world.terrain.lod.field import Field
from vastmesh.world.terrain.lod.squares import Squares
from vastmesh.world.terrain.lod.store import Writer

_Part = TypeVar("_Part")

NAME = "overview"

_BITS = 2
STEP = 1 << _BITS
FIRST_LEVEL = 2 * _BITS

_IS_KNOWN = 1
"""In `flags`. The others are the sizes of those squares after the point that have ground."""
_SIZES = (4, 8, 16)


def _record(dtype: np.dtype[np.floating]) -> np.dtype[np.void]:
    return np.dtype([("filled", dtype), ("flags", "u1")])


def _counts(cells: Shape) -> Shape:
    return -(-cells[0] // STEP) + 1, -(-cells[1] // STEP) + 1


def overview_of(field: Field, squares: Mapping[int, Squares], cells: Window) -> Array:
    """Return the records of a window of cells, with those on its far edges."""
    rows = np.append(np.arange(cells.top, cells.bottom, STEP), cells.bottom) - field.top
    columns = np.append(np.arange(cells.left, cells.right, STEP), cells.right) - field.left
    records = np.empty((len(rows), len(columns)), _record(field.samples.dtype))
    records["filled"] = field.filled.take(rows, 0).take(columns, 1)
    records["flags"] = _IS_KNOWN | sum(_SIZES)
    if field.filled is not field.samples:
        flags = np.uint8(_IS_KNOWN) * ~np.isnan(field.samples[np.ix_(rows, columns)])
        for size in _SIZES:
            ground = squares[size].has_ground.take(rows // size, 0, mode="clip")
            flags |= np.uint8(size) * ground.take(columns // size, 1, mode="clip")
        records["flags"] = flags
    return records


def writing(
    writer: Writer,
    cells: Window,
    dtype: np.dtype[np.floating],
    parts: Iterable[tuple[Window, Array | None, _Part]],
) -> Iterator[_Part]:
    """Save the records of windows that come row by row, and pass on what comes with each.

    A window of holes has None.
    """
    writer.begin(NAME, _record(dtype), _counts(cells.shape))
    for window, records, part in parts:
        if window.left == 0:
            band = np.zeros(_counts((window.shape[0], cells.right)), _record(dtype))
            band["filled"] = np.nan
        if records is not None:
            band[:, window.left // STEP :][:, : records.shape[1]] = records
        if window.right == cells.right:
            writer.write(band if window.bottom == cells.bottom else band[:-1])
        yield part


class Overview:
    def __init__(self, records: Array, shape: Shape) -> None:
        self._records, self._last = records, (shape[0] - 1, shape[1] - 1)

    def field(self, window: Window, size: int) -> tuple[Field, Array]:
        """Return a window of samples, and which of its squares of this size have ground."""
        rows, columns = _counts((window.shape[0] - 1, window.shape[1] - 1))
        records = self._records[window.top // STEP :, window.left // STEP :][:rows, :columns]
        filled, flags = records["filled"].copy(), records["flags"]
        samples = np.where(flags & _IS_KNOWN, filled, np.nan)
        field = Field(samples, filled, _BITS, window.left, window.top, *self._last[::-1])
        return field, flags[:: size // STEP, :: size // STEP] & size > 0
