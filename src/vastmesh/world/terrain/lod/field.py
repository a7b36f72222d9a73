"""Samples as the kernels see them, with their holes filled, and the error of coarse levels."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from vastmesh.core.arrays import Array
from vastmesh.core.jit import allocating_kernel, ieee_helper
from vastmesh.world.rasters.grid import Shape, Window
from vastmesh.world.terrain.lod.squares import Squares

_DIP = 0.25
"""The slope at which a coarse level runs on under a neighbour. Both do, so that they cross."""


class Field(NamedTuple):
    """A window of a terrain's samples: all of them, or those of a lattice and the far edges.

    Kernels address it by the whole terrain's columns and rows.
    """

    samples: Array
    filled: Array
    """Like `samples`, with heights in the holes. They depend on the place, not the level."""
    lattice_bits: int
    """It has every 2 ** `lattice_bits`th row and column."""
    left: int
    top: int
    last_column: int
    last_row: int

    @classmethod
    def of_window(cls, samples: Array, window: Window, shape: Shape) -> "Field":
        return cls(samples, samples, 0, window.left, window.top, shape[1] - 1, shape[0] - 1)

    def filled_from(
        self, squares: Mapping[int, Squares], beyond: Array | None, cell: float
    ) -> "Field":
        """Give a height to each hole that a square with ground touches, by the smallest such.

        It is their mean height or, where a neighbour has ground, some way below that.

        Args:
            squares: They must start where the field does.
            beyond: The neighbours' heights, like `samples`.
            cell: The length of a cell, in the samples' unit.
        """
        if squares[max(squares)].is_whole.all():
            return self
        field = self._replace(filled=self.filled.copy())
        others = self.samples[:0].copy() if beyond is None else beyond
        for size in sorted(squares):
            _fill_holes(field, squares[size], size.bit_length() - 1, others, _DIP * size * cell)
        return field

    def frozen(self) -> "Field":
        return Field(read_only(self.samples), read_only(self.filled), *self[2:])


def read_only(array: Array) -> Array:
    """Return a view of one type for all arrays, since numba compiles a kernel for each type."""
    view = array.view()
    view.flags.writeable = False
    return view


@ieee_helper
def place_of(field: Field, column: int, row: int) -> tuple[Any, Any]:
    """Return the index of a sample. The last row and column follow the lattice's last."""
    bits = field.lattice_bits
    return np.uint64(-(field.top - row >> bits)), np.uint64(-(field.left - column >> bits))


@ieee_helper
def square_of(field: Field, column: int, row: int, size_bits: int) -> tuple[Any, Any]:
    """Return the index of the square that holds a cell, among those that start with the field."""
    return np.uint64(row - field.top >> size_bits), np.uint64(column - field.left >> size_bits)


@allocating_kernel
def _fill_holes(
    field: Field, squares: Squares, size_bits: int, beyond: Array, depth: float
) -> None:
    filled, bits = field.filled, field.lattice_bits
    last_y, last_x = squares.low.shape[0] - 1, squares.low.shape[1] - 1
    for i in range(filled.shape[0]):
        row = min(i << bits, field.last_row - field.top)
        for j in range(filled.shape[1]):
            if not np.isnan(filled[i, j]):
                continue
            column = min(j << bits, field.last_column - field.left)
            total = count = 0.0
            for corner in range(4):
                y = min(max(row - corner // 2, 0) >> size_bits, last_y)
                x = min(max(column - corner % 2, 0) >> size_bits, last_x)
                if squares.has_ground[y, x]:
                    total, count = total + squares.low[y, x] + squares.high[y, x], count + 2
            if count:
                has_neighbour = len(beyond) and not np.isnan(beyond[i, j])
                filled[i, j] = beyond[i, j] - depth if has_neighbour else total / count


@allocating_kernel
def measure_smallest_squares(samples: Array, has_middle: bool, errors: Array) -> None:
    """Like `measure_squares` for two cells, and several times as fast: only middles can be off.

    The samples start at a row and a column that are multiples of 4.
    """
    last_row, last_column = samples.shape[0] - 1, samples.shape[1] - 1
    for i in range(errors.shape[0]):
        north, middle, south = samples[2 * i], samples[2 * i + 1], samples[min(2 * i + 2, last_row)]
        is_high = 2 * i + 2 <= last_row
        for j in range(errors.shape[1]):
            west, x = np.uint64(2 * j), np.uint64(2 * j + 1)
            east, is_wide = np.uint64(min(2 * j + 2, last_column)), 2 * j + 2 <= last_column
            nw, ne = np.float64(north[west]), np.float64(north[east])
            sw, se = np.float64(south[west]), np.float64(south[east])
            across = max(abs(north[x] - (nw + ne) / 2), abs(south[x] - (sw + se) / 2))
            down = max(abs(middle[west] - (nw + sw) / 2), abs(middle[east] - (ne + se) / 2))
            center = abs(middle[x] - ((ne + sw) / 2 if (i ^ j) & 1 else (nw + se) / 2))
            is_off = is_wide and is_high and not has_middle
            errors[i, j] = max(across * is_wide, down * is_high, center * is_off)


@allocating_kernel
def measure_squares(
    field: Field, left: int, top: int, size: int, has_middle: bool, errors: Array
) -> None:
    """Write how far each square's triangles lie above or below any sample in it, at most.

    The squares start at column `left` and row `top`. Each has either one diagonal or a vertex in
    its middle, and is taken as four triangles around a middle. Those with a hole get no true error.

    Down one column the surface is a line with two bends. Once every column of a row of squares has
    those, the samples are compared with them in long loops that vectorise.
    """
    samples = field.samples
    first = left - field.left
    span = min(errors.shape[1] * size, field.last_column - left, samples.shape[1] - 1 - first) + 1
    lines = np.zeros((8, span), samples.dtype)
    starts, slopes, upper_bends, upper_turns = lines[0], lines[1], lines[2], lines[3]
    lower_bends, lower_turns, worst, numbers = lines[4], lines[5], lines[6], lines[7]
    for i in range(errors.shape[0]):
        row = top - field.top + i * size
        height = min(size, samples.shape[0] - 1 - row)
        north, south = samples[row, first:], samples[row + height, first:]
        for j in range(errors.shape[1]):
            x0 = j * size
            width = min(size, span - 1 - x0)
            nw, ne = np.float64(north[x0]), np.float64(north[x0 + width])
            sw, se = np.float64(south[x0]), np.float64(south[x0 + width])
            if has_middle:
                cx, cy = float(min(size // 2, width)), float(min(size // 2, height))
                middle = np.float64(samples[row + int(cy), first + x0 + int(cx)])
            else:
                cx, cy = width / 2, height / 2
                is_flipped = ((left + x0) ^ (top + i * size)) & size
                middle = (ne + sw) / 2 if is_flipped else (nw + se) / 2
            if np.isnan(nw + ne + sw + se + middle):
                continue  # Its first column keeps what its neighbour wrote there.
            along_north, per_height = (ne - nw) / width, 1 / height
            upper = (middle - nw - along_north * cx) / cy
            lower = (sw + (se - sw) * cx / width - middle) / max(height - cy, 0.5)
            west, east = (sw - nw) * per_height, (se - ne) * per_height
            per_west, per_east = 1 / cx, 1 / max(width - cx, 0.5)
            for dx in range(width + 1):
                inward = dx * per_west if dx <= cx else (width - dx) * per_east
                slope, x = west if dx <= cx else east, np.uint64(x0 + dx)
                starts[x], slopes[x] = nw + along_north * dx, slope
                upper_bends[x], upper_turns[x] = inward * cy, upper - slope
                lower_bends[x], lower_turns[x] = height + inward * (cy - height), lower - slope

        worst[:] = 0
        for dy in range(height + 1):
            numbers[0] = dy
            y, line = numbers[0], samples[row + dy, first:]  # So that `y` has the samples' type.
            for k in range(span):
                x = np.uint64(k)
                above = y if y < upper_bends[x] else upper_bends[x]
                below = (y if y > lower_bends[x] else lower_bends[x]) - lower_bends[x]
                rise = slopes[x] * y + upper_turns[x] * above + lower_turns[x] * below
                error = abs(line[x] - starts[x] - rise)
                worst[x] = error if error > worst[x] else worst[x]

        for j in range(errors.shape[1]):
            most = worst[j * size]
            for k in range(j * size + 1, min((j + 1) * size + 1, span)):
                most = worst[np.uint64(k)] if worst[np.uint64(k)] > most else most
            errors[i, j] = most
