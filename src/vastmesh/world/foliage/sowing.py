"""The kernels that make a scatter's plants.

A page is a row of `runs`: its cell's row and column, and that it holds the plants from `first` to
`first + count` of the `total` in that cell.
"""

import math
from typing import NamedTuple

import numpy as np

from vastmesh.core.arrays import Array
from vastmesh.core.jit import allocating_kernel

_PROBE_CELLS = 1 / 64
"""A slope is measured over this step, towards the terrain's middle."""


class Plane(NamedTuple):
    """The terrain's extent and spacing along its columns and its rows, and the cells' side."""

    width: float
    depth: float
    across: float
    down: float
    cell_size: float


class Style(NamedTuple):
    steepest: float
    """Rise over run."""
    sink: float
    scales: Array
    tints: Array


@allocating_kernel
def pixel_edges(count: int, extent: float, start: float, length: float) -> tuple[int, Array]:
    """Return the first of a density map's pixels along a cell's side, and their edges within it."""
    stop, pitch = min(start + length, extent), extent / count
    first = min(int(start / pitch), count - 1)
    last = max(min(math.ceil(stop / pitch), count), first + 1)
    edges = np.empty(last - first + 1)
    for i in range(len(edges)):
        edges[i] = min(max((first + i) * pitch, start), stop)
    return first, edges


@allocating_kernel
def sow(
    density: Array, plane: Plane, runs: Array, bits: Array, with_probes: bool
) -> tuple[Array, Array]:
    """Return points that follow the density, by inverting its running sum, and (6, N) randoms.

    The points are (2, N) columns and rows of the terrain. `with_probes`, N more follow that are a
    step across from those, and N that are a step down. `bits` has (6, count) words for each page.
    """
    plant_count, size = len(bits) // 6, plane.cell_size
    points = np.empty((2, plant_count * (3 if with_probes else 1)))
    randoms, done = np.empty((6, plant_count)), 0
    for run in runs:
        first, count, total = run[2], run[3], run[4]
        left, across = pixel_edges(density.shape[1], plane.width, run[1] * size, size)
        top, down = pixel_edges(density.shape[0], plane.depth, run[0] * size, size)
        width = len(across) - 1
        masses, running = np.empty((2, (len(down) - 1) * width))
        mass = 0.0
        for pixel in range(len(masses)):
            y, x = divmod(pixel, width)
            masses[pixel] = (
                density[top + y, left + x] * (down[y + 1] - down[y]) * (across[x + 1] - across[x])
            )
            running[pixel] = mass = mass + masses[pixel]
        pixel = 0
        for k in range(count):
            i = done + k
            for kind in range(6):
                low_half = np.uint32(bits[6 * done + kind * count + k])
                randoms[kind, i] = (low_half + 0.5) * 2.0**-32
            target = (k + first + randoms[0, i]) * (mass / total)
            while running[pixel] < min(target, mass):  # The targets ascend.
                pixel += 1
            y, x = divmod(pixel, width)
            short = min((running[pixel] - target) / masses[pixel], 1)
            east = across[x] + randoms[1, i] * (across[x + 1] - across[x])
            south = down[y + 1] - short * (down[y + 1] - down[y])
            for probe in range(i, points.shape[1], plant_count):
                points[0, probe], points[1, probe] = east / plane.across, south / plane.down
            if with_probes:
                points[0, plant_count + i] += _PROBE_CELLS * (1 if 2 * east < plane.width else -1)
                points[1, 2 * plant_count + i] += _PROBE_CELLS * (
                    1 if 2 * south < plane.depth else -1
                )
        done += count
    return points, randoms


@allocating_kernel
def grow(
    plane: Plane,
    style: Style,
    scene_from_map: Array,
    runs: Array,
    origins: Array,
    points: Array,
    heights: Array,
    randoms: Array,
) -> tuple[Array, Array, Array, Array, Array, Array, Array]:
    """Return the fields of `Plants`. One that cannot stand is padding at its page's origin."""
    plant_count, i = randoms.shape[1], 0
    ids = np.empty(plant_count, np.uint32)
    positions, tints = np.empty((2, plant_count, 3))
    yaws, scales, phases, fades = np.empty((4, plant_count))
    for page in range(len(runs)):
        for k in range(runs[page, 3]):
            grows = np.isfinite(heights[i])
            if len(heights) > plant_count:
                east = (heights[plant_count + i] - heights[i]) / plane.across
                south = (heights[2 * plant_count + i] - heights[i]) / plane.down
                grows &= np.hypot(east, south) / _PROBE_CELLS <= style.steepest
            x, y = points[0, i] * plane.across, -points[1, i] * plane.down
            for axis in range(3):
                row = scene_from_map[axis]
                place = row[0] * x + row[1] * y + row[2] * (heights[i] - style.sink) + row[3]
                positions[i, axis] = place if grows else origins[page, axis]
                low, high = style.tints[0, axis], style.tints[1, axis]
                tints[i, axis] = low + randoms[4, i] * (high - low)
            low, high = style.scales[0], style.scales[1]
            scales[i] = low + randoms[3, i] * (high - low) if grows else -1
            ids[i], yaws[i], phases[i], fades[i] = (
                k,
                randoms[2, i] * 360,
                randoms[5, i] * 360,
                grows,
            )
            i += 1
    return ids, positions, yaws, scales, tints, phases, fades
