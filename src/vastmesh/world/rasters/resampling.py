"""Bilinear resampling that neither widens nor fills a hole."""

import numpy as np

from vastmesh.core.arrays import Array
from vastmesh.core.jit import allocating_kernel, ieee_helper

_SUBPIXELS = 65536.0
"""Places are rounded to this fraction of a pixel, so that a centre gives its exact value."""


@allocating_kernel
def resample(
    source: Array,
    source_corner: tuple[int, int],
    lattice: Array,
    step: int,
    target_corner: tuple[int, int],
    target: Array,
    extrapolates: bool,
) -> None:
    """Write each pixel of `target` that lies in a known pixel of `source`, and leave the others.

    Args:
        source, target: (bands, rows, columns).
        source_corner: The row and column of `source[:, 0, 0]`.
        lattice: (2, M, N): the source's column and row at every `step` pixels of the target.
        target_corner: The row and column of `target[:, 0, 0]`, from the lattice's first point.
        extrapolates: Whether slopes go on over a source's outermost half pixel, or level off.
    """
    top, left = source_corner
    last_row, last_column = source.shape[1] - 1, source.shape[2] - 1
    per_step, width = 1 / step, target.shape[2]
    columns, rows = np.empty(width), np.empty(width)
    for y in range(target.shape[1]):
        i, below = divmod(y + target_corner[0], step)
        down = below * per_step
        for axis in range(2):
            places = rows if axis else columns
            for j in range(lattice.shape[2] - 1):
                a = lattice[axis, i, j] + down * (lattice[axis, i + 1, j] - lattice[axis, i, j])
                b = lattice[axis, i, j + 1]
                b += down * (lattice[axis, i + 1, j + 1] - b)
                first = j * step - target_corner[1]
                for x in range(max(first, 0), min(first + step, width)):
                    place = a + (x - first) * per_step * (b - a)
                    places[np.uint64(x)] = np.rint(place * _SUBPIXELS) / _SUBPIXELS

        for band in range(len(source)):
            known, line = source[band], target[band, y]
            for x in range(width):
                u, v = columns[x] - left, rows[x] - top
                if not (0 <= u < last_column and 0 <= v < last_row):
                    continue
                c, r = np.uint64(int(u)), np.uint64(int(v))
                c1, r1 = c + np.uint64(1), r + np.uint64(1)
                u, v = u - int(u), v - int(v)
                nw, ne = np.float64(known[r, c]), np.float64(known[r, c1])
                sw, se = np.float64(known[r1, c]), np.float64(known[r1, c1])
                north = nw + u * (ne - nw)
                value = north + v * (sw + u * (se - sw) - north)
                if np.isnan(value):
                    near_row, near_column = int(r) + (v >= 0.5), int(c) + (u >= 0.5)
                    if np.isnan(known[near_row, near_column]):
                        continue
                    if extrapolates:
                        east = _change(known[near_row], near_column, u - (u >= 0.5))
                        south = _change(known[:, near_column], near_row, v - (v >= 0.5))
                        line[x] = known[near_row, near_column] + east + south
                        continue
                    total = weights = 0.0
                    for sample, weight in (
                        (nw, (1 - u) * (1 - v)),
                        (ne, u * (1 - v)),
                        (sw, (1 - u) * v),
                        (se, u * v),
                    ):
                        if not np.isnan(sample):
                            total, weights = total + sample * weight, weights + weight
                    value = total / weights
                line[x] = value


@ieee_helper
def _change(line: Array, at: int, step: float) -> float:
    """Return the rise over a part of a pixel, by the slope on that side or else on the other."""
    ahead = 1 if step > 0 else -1
    for side in ahead, -ahead:
        if 0 <= at + side < len(line) and not np.isnan(line[at + side]):
            return float((np.float64(line[at + side]) - line[at]) * side * step)
    return 0.0
