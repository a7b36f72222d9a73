"""The radius that closes the gaps between a cluster's points.

A few points of each cluster look at their eight nearest neighbours. Those lie on a line (a wire, or
a scan line), in a plane (a surface), or neither (foliage, or stray points in the air).
"""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from vastmesh.bake.points.grid import Grid
from vastmesh.bake.points.sorting import count_nearby
from vastmesh.core.arrays import Array
from vastmesh.core.jit import (
    Vector,
    add,
    cross,
    dot,
    greater,
    helper,
    i64,
    inlined,
    kernel,
    lesser,
    row,
    scaled,
    sub,
    u32,
)
from vastmesh.core.pages.layout import MAX_CLUSTER_TRIANGLES
from vastmesh.core.runs import offsets_of, ranges

_PROBES = 12
_NEIGHBOURS = 8
_REACH, _NEAREST, _DIMENSIONS, _THICKNESS = range(4)

_LINE_THICKNESS, _PLANE_THICKNESS = 0.05, 0.12
"""About the greatest ratio of the variance across one to the variance along it."""
_LINE_SPACINGS = 3
"""A line whose neighbour is more reaches away than this is a wire."""
_FLAT_THICKNESS = 0.01
_SEAM_REACHES = 24
_STRAY_FACTOR = 4
_GAPS_PER_REACH = 2.2
_SEAM_FACTOR = 1.5
"""Beside dense points, whose discs are small, the sparse ones must close a gap from one side."""
_WATER_FACTOR, _LEVEL_SLOPE = 1.5, 0.05

# The radius in reaches, by the ratio of the nearest neighbour's distance to the reach. Random
# points then leave 1 part in 100,000 open, and a square grid needs half a reach.
_REGULARITIES, _RADII = (0.45, 0.68), (1.2, 0.65)
_FOLIAGE_RADIUS = 0.7


def size_clusters(points: Array, counts: Array, grid: Grid) -> tuple[Array, Array, Array]:
    """Take runs of sorted points. Return clusters' counts, radii in steps, and which were parted.

    Where a run has both dense points and sparse ones, the sparse ones are moved to its end, as a
    cluster of their own. A cluster with too few points to tell has no radius.
    """
    starts, steps_per_unit = offsets_of(counts), grid.steps_per_unit
    probes = _probed(points, starts, steps_per_unit)
    usual = float(np.median(probes[_REACH]))
    reaches, radii = _radii(probes, usual)
    # Slivers that the curve cuts off a surface look like scan lines, but the runs around do not.
    around = np.median(sliding_window_view(np.pad(radii, 4, "reflect"), 9), axis=1)
    has_lines = (probes[_DIMENSIONS] == 1).mean(axis=1) > 0.25
    radii = np.where(has_lines, np.minimum(radii, 2 * around), radii)
    gaps, is_sparse = _sparse_points(points, counts, reaches, probes, grid)
    sparse_counts = np.add.reduceat(is_sparse, starts[:-1], dtype=np.int64)
    # A few sparse points may be noise, unless they lie in the plane of the rest.
    is_near = np.maximum.reduceat(gaps, starts[:-1]) < _SEAM_REACHES * reaches
    is_flat = (probes[_THICKNESS, :, 0] < _FLAT_THICKNESS) & is_near
    is_mixed = (sparse_counts > np.where(is_flat, 0, _NEIGHBOURS)) & (sparse_counts < counts)
    parts, owners = set_apart(points, counts, is_sparse & is_mixed.repeat(counts))
    radii, is_parted = radii[owners], is_mixed[owners]
    if is_parted.any():
        rows = ranges(starts[:-1][is_mixed], counts[is_mixed])
        probes = _probed(points[rows], offsets_of(parts[is_parted]), steps_per_unit)
        # A few points from several places would reach across to one another.
        part_of = 2 * np.arange(is_mixed.sum()).repeat(counts[is_mixed]) + is_sparse[rows]
        usual_gaps = np.bincount(part_of, np.log1p(gaps[rows])) / parts[is_parted]
        most = _GAPS_PER_REACH * np.exp(usual_gaps)[:, None]
        are_few = parts[is_parted, None] <= _NEIGHBOURS
        probes[_REACH, 1::2] = np.minimum(probes[_REACH, 1::2], most[1::2])
        probes[_REACH] = np.where(are_few, most, probes[_REACH])
        radii[is_parted] = _radii(probes, usual)[1] * np.tile([1, _SEAM_FACTOR], is_mixed.sum())
        # A few points show no surface, so they get no larger discs than some cluster that does.
        radii = np.minimum(radii, radii[parts > _NEIGHBOURS].max(initial=0) or np.inf)
    if grid.is_z_up:
        _shrink_water(points, parts, radii, steps_per_unit[2])
    return parts, radii, is_parted


def _shrink_water(points: Array, counts: Array, radii: Array, z_unit: float) -> None:
    """Water is level, and returns few pulses. Its discs would stand on it like walls.

    A scan from the ground gets sparser by degrees, which the spread of its radii shows.
    """
    lower, middle, upper, top = np.percentile(radii[2 * counts >= counts.max()], [25, 50, 75, 95])
    most = max(_WATER_FACTOR * middle, top * (upper / (lower or upper or 1)) ** 2)
    large = np.flatnonzero(radii > most)
    rows = offsets_of(counts)[large, None] + counts[large, None] * np.arange(16) // 16
    heights = np.sort(points[rows, 2], axis=1) * z_unit
    is_level = (heights[:, 8:] - heights[:, :8]).min(axis=1) < _LEVEL_SLOPE * radii[large]
    radii[large[is_level]] = most


def _sparse_points(
    points: Array, counts: Array, reaches: Array, probes: Array, grid: Grid
) -> tuple[Array, Array]:
    """Return the spacing at each point, and whether that is far above its run's."""
    gaps = np.empty(len(points), np.float32)
    _find_gaps(points, grid.steps_per_unit, np.empty((3, 512)), gaps)
    means = (
        np.add.reduceat(np.minimum(gaps, reaches.repeat(counts)), offsets_of(counts)[:-1]) / counts
    )
    dense = np.sort(probes[_REACH], axis=1)[:, _PROBES // 5]
    is_mostly_sparse = reaches > 2 * dense
    limits = np.where(is_mostly_sparse, 1.2 * dense, np.maximum(1.2 * reaches, 2.2 * means))
    limits = limits.repeat(counts)
    limits[((probes[_DIMENSIONS] == 3).mean(axis=1) >= 0.25).repeat(counts)] = np.inf  # Foliage.
    # The curve also leaves a point alone where it only clips the corner of a dense surface.
    rows = np.flatnonzero(gaps > limits)
    bits = np.ceil(np.log2(np.maximum(limits[rows], gaps[rows] / 4) + 1)).astype(np.int64)
    nearby = np.empty(len(rows))
    count_nearby(points, grid.lifts, rows, bits, nearby)
    gaps[rows] = np.minimum(
        gaps[rows], np.where(nearby > 2, 2.0 ** (bits + 1) / np.sqrt(nearby + 1e-9), np.inf)
    )
    return gaps, gaps > limits


def set_apart(points: Array, counts: Array, is_apart: Array) -> tuple[Array, Array]:
    """Move some points to the ends of their runs. Return the parts' lengths, and their runs."""
    starts = offsets_of(counts)[:-1]
    moved = np.add.reduceat(is_apart, starts, dtype=np.int64)
    rows = ranges(starts[moved > 0], counts[moved > 0])
    keys = 2 * np.flatnonzero(moved).repeat(counts[moved > 0]) + is_apart[rows]
    points[rows] = points[rows[keys.argsort(kind="stable")]]
    parts = np.column_stack([counts - moved, moved]).ravel()
    return parts[parts > 0], np.flatnonzero(parts) // 2


def _probed(points: Array, starts: Array, steps_per_unit: Array) -> Array:
    probes = np.zeros((4, len(starts) - 1, _PROBES))
    local = np.empty((4, MAX_CLUSTER_TRIANGLES), np.float32)
    _probe(points, starts, steps_per_unit, local, np.empty(MAX_CLUSTER_TRIANGLES, np.int64), probes)
    return probes


def _radii(probes: Array, usual: float) -> tuple[Array, Array]:
    """Return each cluster's reach and its radius. Stray points get the `usual` reach."""
    reaches, nearest, dimensions, thickness = probes
    is_scattered = dimensions == 3
    is_stray = is_scattered & (reaches > _STRAY_FACTOR * usual)
    reach = np.sort(np.where(is_stray, usual, reaches), axis=1)[:, _PROBES * 3 // 5]
    regularity = np.median(nearest, axis=1) / np.maximum(reach, 1e-30)
    # A rough wall is scattered too, but its whole cluster is thin.
    is_foliage = (is_scattered & (thickness > _PLANE_THICKNESS)).mean(axis=1) > 0.5
    factors = np.where(is_foliage, _FOLIAGE_RADIUS, np.interp(regularity, _REGULARITIES, _RADII))
    return reach, reach * factors


@kernel
def _find_gaps(points: Array, units: Array, block: Array, gaps: Array) -> None:
    """Find each point's distance to the second nearest of its eight neighbours along the curve."""
    x, y, z = block[0], block[1], block[2]
    for start in range(0, len(points), len(x) - 8):
        for i in range(len(x)):  # By axes, so that the next loop takes many points at a time.
            point = row(points, u32(min(max(start + i - 4, 0), len(points) - 1)))
            x[i], y[i], z[i] = point[0] * units[0], point[1] * units[1], point[2] * units[2]
        own = gaps[start : start + len(x) - 8]
        for i in range(len(own)):
            least = second = 1e70
            for j in range(8):
                a, b = i + 4, i + j + j // 4
                squared = (x[a] - x[b]) ** 2 + (y[a] - y[b]) ** 2 + (z[a] - z[b]) ** 2
                least, second = lesser(least, squared), lesser(second, greater(least, squared))
            own[i] = math.sqrt(second)


@kernel
def _probe(
    points: Array, starts: Array, units: Array, local: Array, nearest: Array, probes: Array
) -> None:
    for cluster in range(len(starts) - 1):
        count, origin, last = 0, row(points, starts[cluster]), (-1.0, 0.0, 0.0)
        for i in range(starts[cluster], starts[cluster + 1]):
            point = row(points, u32(i))
            for axis in range(3):
                local[axis, count] = (point[axis] - origin[axis]) * units[axis]
            count, last = count + (point != last), point
        for i in range(1, count):
            nearest[i - 1] = i
        thickness = _shape(local, i64(0), nearest, count - 1)[1]
        for probe in range(_PROBES if count > _NEIGHBOURS else 0):
            # Steps of the golden ratio do not resonate with the curve.
            own = int((0.3 + probe * 0.6180339887498949) % 1.0 * count)
            _find_neighbours(local, count, own, nearest)
            reach, dimensions = _reach(local, count, own, nearest)
            probes[_REACH, cluster, probe] = reach
            probes[_DIMENSIONS, cluster, probe] = dimensions
            probes[_THICKNESS, cluster, probe] = thickness
            gap = _offset(local, own, nearest[0] & 255)
            probes[_NEAREST, cluster, probe] = math.sqrt(dot(gap, gap))


@inlined
def _offset(local: Array, own: int, other: int) -> Vector:
    a, b = u32(own), u32(other)
    x, y, z = local[0, b] - local[0, a], local[1, b] - local[1, a], local[2, b] - local[2, a]
    return 1.0 * x, 1.0 * y, 1.0 * z


@helper
def _find_neighbours(local: Array, count: int, own: int, nearest: Array) -> None:
    """Fill `nearest` with ascending keys, whose low bytes are the neighbours' numbers."""
    x, y, z, squares = local[0], local[1], local[2], local[3]
    own_x, own_y, own_z, keys = x[own], y[own], z[own], squares.view(np.uint32)
    for i in range(MAX_CLUSTER_TRIANGLES):  # Loops of a fixed length take many points at a time.
        dx, dy, dz = x[i] - own_x, y[i] - own_y, z[i] - own_z
        squares[i] = dx * dx + dy * dy + dz * dz
    for i in range(MAX_CLUSTER_TRIANGLES):
        keys[i] = keys[i] & ~255 | i if i < count else 2**31
    keys[own], floor = 2**31, u32(0)
    for k in range(_NEIGHBOURS):
        least = u32(2**32 - 1)
        for i in range(MAX_CLUSTER_TRIANGLES):  # Those that were found wrap around.
            least = min(least, u32(keys[i] - floor))
        nearest[k] = least + floor
        floor = u32(nearest[k] + 1)


@helper
def _shape(local: Array, own: int, others: Array, count: int) -> tuple[float, float]:
    """Return how thick a point and some others are as a line, and as a plane."""
    total = by_x = by_y = by_z = (0.0, 0.0, 0.0)
    for k in range(count):
        gap = _offset(local, own, others[k] & 255)
        total, by_x = add(total, gap), add(by_x, scaled(gap, gap[0]))
        by_y, by_z = add(by_y, scaled(gap, gap[1])), add(by_z, scaled(gap, gap[2]))
    mean = scaled(total, 1 / (count + 1))
    by_x, by_y = sub(by_x, scaled(total, mean[0])), sub(by_y, scaled(total, mean[1]))
    by_z = sub(by_z, scaled(total, mean[2]))
    # The covariance's invariants give the ratios of its eigenvalues, where those are small.
    trace, volume = by_x[0] + by_y[1] + by_z[2], dot(by_x, cross(by_y, by_z))
    area = cross(by_y, by_z)[0] + cross(by_z, by_x)[1] + cross(by_x, by_y)[2]
    return area / (trace * trace + 1e-30), volume * trace / (area * area + 1e-30)


@helper
def _reach(local: Array, count: int, own: int, nearest: Array) -> tuple[float, int]:
    """Return the distance that the radius follows, and how many dimensions the neighbours fill."""
    gap = _offset(local, own, nearest[_NEIGHBOURS - 1] & 255)
    reach = math.sqrt(dot(gap, gap))
    as_line, as_plane = _shape(local, own, nearest, i64(_NEIGHBOURS))
    if as_line > _LINE_THICKNESS:
        return reach, 3 if as_plane > _PLANE_THICKNESS else 2
    next_line = (_LINE_SPACINGS * reach) ** 2
    for other in range(count):
        side = _offset(local, own, other)
        squared = dot(side, side)
        if dot(side, gap) ** 2 < 0.5 * squared * reach * reach:
            next_line = min(next_line, squared)
    if next_line < (_LINE_SPACINGS * reach) ** 2:
        return 0.6 * max(math.sqrt(next_line), reach), 1
    return reach / 4, 1
