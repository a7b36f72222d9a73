"""Heights on a terrain's full-detail triangles."""

import numpy as np

from vastmesh.core.arrays import Array
from vastmesh.core.jit import ieee_kernel

_EDGE_CELLS = 1e-6  # Points this near an edge are on it, whatever rounding did to them.


@ieee_kernel
def interpolate(
    samples: Array, top: int, left: int, rows: Array, columns: Array, heights: Array
) -> None:
    """Write the heights at fractional indices of a grid whose `samples` start at `top`, `left`."""
    last_row, last_column = samples.shape[0] - 1, samples.shape[1] - 1
    for i in range(len(heights)):
        y, x, heights[i] = rows[i] - top, columns[i] - left, np.nan
        if not (-_EDGE_CELLS <= y <= last_row + _EDGE_CELLS):
            continue
        if not (-_EDGE_CELLS <= x <= last_column + _EDGE_CELLS):
            continue
        row, column = min(int(y), last_row - 1), min(int(x), last_column - 1)
        # A cell's diagonal joins the two corners whose row and column add up to an even number.
        flipped = (top + row + left + column) & 1
        start, end = column + flipped, column + 1 - flipped
        across, down = abs(x - start), y - row
        third = samples[row, end] if across >= down else samples[row + 1, start]
        total = weights = 0.0
        for sample, weight in (
            (samples[row, start], 1 - max(across, down)),
            (samples[row + 1, end], min(across, down)),
            (third, abs(across - down)),
        ):
            if weight > _EDGE_CELLS or not np.isnan(sample):
                total, weights = total + sample * weight, weights + weight
        heights[i] = total / weights
