"""What is known of the squares of 2, 4, 8… cells that a terrain's coarse levels are made of.

At full detail a hole has no triangles. A coarser level keeps every square that has any ground in
it, so that it never loses a thin strip of land or widens a gap. Its vertices over a hole take the
height of the ground nearby.
"""

from typing import NamedTuple

import numpy as np

from vastmesh.core.arrays import Array
from vastmesh.core.jit import allocating_kernel
from vastmesh.world.rasters.grid import Shape


class Squares(NamedTuple):
    """(rows, columns) arrays for one size of square. A square includes its edges."""

    low: Array
    high: Array
    """`low` is infinity, and `high` its negative, where every sample is a hole."""
    is_whole: Array
    has_ground: Array
    """Whether any full-detail triangle lies in it."""

    @classmethod
    def empty(cls, shape: Shape, dtype: np.dtype[np.floating]) -> "Squares":
        return cls(*np.empty((2, *shape), dtype), *np.empty((2, *shape), bool))

    @classmethod
    def of_two_cells(cls, samples: Array) -> "Squares":
        squares = cls.empty((samples.shape[0] // 2, samples.shape[1] // 2), samples.dtype)
        _from_samples(samples, squares)
        return squares

    def doubled(self) -> "Squares":
        """Return the squares that are twice as wide."""
        rows, columns = self.low.shape
        squares = Squares.empty((-(-rows // 2), -(-columns // 2)), self.low.dtype)
        _from_quarters(self, squares)
        return squares


def squares_by_size(first: Squares, first_size: int, last_size: int) -> dict[int, Squares]:
    by_size = {first_size: first}
    while (size := max(by_size)) < last_size:
        by_size[2 * size] = by_size[size].doubled()
    return by_size


@allocating_kernel
def _from_samples(samples: Array, squares: Squares) -> None:
    last_row, last_column = samples.shape[0] - 1, samples.shape[1] - 1
    infinity = samples.dtype.type(np.inf)
    lows, highs = np.empty((2, last_column + 1), samples.dtype)
    known = np.empty(last_column + 1, np.bool_)
    for i in range(len(squares.low)):
        north, middle, south = samples[2 * i], samples[2 * i + 1], samples[min(2 * i + 2, last_row)]
        for k in range(last_column + 1):  # A comparison with NaN is false, which skips holes.
            x = np.uint64(k)
            a, b, c = north[x], middle[x], south[x]
            low, high = a if a < infinity else infinity, a if a > -infinity else -infinity
            low, high = b if b < low else low, b if b > high else high
            lows[x], highs[x] = c if c < low else low, c if c > high else high
            known[x] = (a == a) & (b == b) & (c == c)
        for j in range(squares.low.shape[1]):
            west, x = np.uint64(2 * j), np.uint64(2 * j + 1)
            east = np.uint64(min(2 * j + 2, last_column))
            squares.low[i, j] = min(lows[west], lows[x], lows[east])
            squares.high[i, j] = max(highs[west], highs[x], highs[east])
            has_ground = squares.is_whole[i, j] = known[west] & known[x] & known[east]
            if not (has_ground or np.isnan(middle[x])):
                # The eight triangles of a square of two cells fan out from its middle.
                for row in range(2 * i, min(2 * i + 2, last_row) + 1, 2):
                    for column in range(2 * j, min(2 * j + 2, last_column) + 1, 2):
                        has_side = not (np.isnan(samples[row, x]) and np.isnan(middle[column]))
                        has_ground |= has_side and not np.isnan(samples[row, column])
            squares.has_ground[i, j] = has_ground


@allocating_kernel
def _from_quarters(finer: Squares, squares: Squares) -> None:
    low, high, is_whole, has_ground = finer
    for i in range(squares.low.shape[0]):
        north, south = np.uint64(2 * i), np.uint64(min(2 * i + 1, low.shape[0] - 1))
        for j in range(squares.low.shape[1]):
            west, east = np.uint64(2 * j), np.uint64(min(2 * j + 1, low.shape[1] - 1))
            a, b, c, d = (north, west), (north, east), (south, west), (south, east)
            squares.low[i, j] = min(low[a], low[b], low[c], low[d])
            squares.high[i, j] = max(high[a], high[b], high[c], high[d])
            squares.is_whole[i, j] = is_whole[a] & is_whole[b] & is_whole[c] & is_whole[d]
            squares.has_ground[i, j] = has_ground[a] | has_ground[b] | has_ground[c] | has_ground[d]
