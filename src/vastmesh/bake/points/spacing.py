"""The radius that closes the gaps between a cluster's points, from what its probes see."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from vastmesh.bake.points.grid import Grid
from vastmesh.bake.points.neighbours import (
    DIMENSIONS,
    NEIGHBOURS,
    PLANE_THICKNESS,
    PROBES,
    REACH,
    THICKNESS,
    gaps_of,
    probed,
)
from vastmesh.bake.points.sorting import count_nearby
from vastmesh.core.arrays import Array
from vastmesh.core.runs import offsets_of, ranges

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
    probes = probed(points, starts, steps_per_unit)
    usual = float(np.median(probes[REACH]))
    reaches, radii = _radii(probes, usual)
    # Slivers that the curve cuts off a surface look like scan lines, but the runs around do not.
    around = np.median(sliding_window_view(np.pad(radii, 4, "reflect"), 9), axis=1)
    has_lines = (probes[DIMENSIONS] == 1).mean(axis=1) > 0.25
    radii = np.where(has_lines, np.minimum(radii, 2 * around), radii)
    gaps, is_sparse, is_mixed = _sparse_points(points, counts, reaches, probes, grid)
    parts, owners = set_apart(points, counts, is_sparse & is_mixed.repeat(counts))
    radii, is_parted = radii[owners], is_mixed[owners]
    if is_parted.any():
        rows = ranges(starts[:-1][is_mixed], counts[is_mixed])
        probes = probed(points[rows], offsets_of(parts[is_parted]), steps_per_unit)
        # A few points from several places would reach across to one another.
        part_of = 2 * np.arange(is_mixed.sum()).repeat(counts[is_mixed]) + is_sparse[rows]
        usual_gaps = np.bincount(part_of, np.log1p(gaps[rows])) / parts[is_parted]
        most = _GAPS_PER_REACH * np.exp(usual_gaps)[:, None]
        are_few = parts[is_parted, None] <= NEIGHBOURS
        probes[REACH, 1::2] = np.minimum(probes[REACH, 1::2], most[1::2])
        probes[REACH] = np.where(are_few, most, probes[REACH])
        radii[is_parted] = _radii(probes, usual)[1] * np.tile([1, _SEAM_FACTOR], is_mixed.sum())
        # A few points show no surface, so they get no larger discs than some cluster that does.
        radii = np.minimum(radii, radii[parts > NEIGHBOURS].max(initial=0) or np.inf)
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
) -> tuple[Array, Array, Array]:
    """Return each point's spacing, whether that is far above its run's, and the runs to part."""
    gaps, starts = gaps_of(points, grid.steps_per_unit), offsets_of(counts)[:-1]
    means = (
        np.add.reduceat(np.minimum(gaps, reaches.astype(np.float32).repeat(counts)), starts)
        / counts
    )
    dense = np.sort(probes[REACH], axis=1)[:, PROBES // 5]
    is_mostly_sparse = reaches > 2 * dense
    limits = np.where(is_mostly_sparse, 1.2 * dense, np.maximum(1.2 * reaches, 2.2 * means))
    limits[(probes[DIMENSIONS] == 3).mean(axis=1) >= 0.25] = np.inf  # Foliage.
    rows = np.flatnonzero(gaps > limits.astype(np.float32).repeat(counts))
    owners = np.searchsorted(starts, rows, "right") - 1
    # A few sparse points may be noise, unless they lie in the plane of the rest.
    is_flat = probes[THICKNESS, :, 0] < _FLAT_THICKNESS
    matters = (is_flat | (np.bincount(owners, minlength=len(counts)) > NEIGHBOURS))[owners]
    rows, owners = rows[matters], owners[matters]

    # The curve also leaves a point alone where it only clips the corner of a dense surface.
    bits = np.ceil(np.log2(np.maximum(limits[owners], gaps[rows] / 4) + 1)).astype(np.int64)
    nearby = np.empty(len(rows))
    count_nearby(points, grid.lifts, rows, bits, nearby)
    gaps[rows] = np.minimum(
        gaps[rows], np.where(nearby > 2, 2.0 ** (bits + 1) / np.sqrt(nearby + 1e-9), np.inf)
    )
    is_sparse = np.zeros(len(points), bool)
    is_sparse[rows] = gaps[rows] > limits[owners]
    sparse_counts = np.bincount(owners, is_sparse[rows], len(counts))
    is_flat[owners[gaps[rows] >= _SEAM_REACHES * reaches[owners]]] = False
    return gaps, is_sparse, (sparse_counts > NEIGHBOURS * ~is_flat) & (sparse_counts < counts)


def set_apart(points: Array, counts: Array, is_apart: Array) -> tuple[Array, Array]:
    """Move some points to the ends of their runs. Return the parts' lengths, and their runs."""
    starts = offsets_of(counts)[:-1]
    moved = np.diff(np.flatnonzero(is_apart).searchsorted(offsets_of(counts)))
    rows = ranges(starts[moved > 0], counts[moved > 0])
    keys = 2 * np.flatnonzero(moved).repeat(counts[moved > 0]) + is_apart[rows]
    points[rows] = points[rows[keys.argsort(kind="stable")]]
    parts = np.column_stack([counts - moved, moved]).ravel()
    return parts[parts > 0], np.flatnonzero(parts) // 2


def _radii(probes: Array, usual: float) -> tuple[Array, Array]:
    """Return each cluster's reach and its radius. Stray points get the `usual` reach."""
    reaches, nearest, dimensions, thickness = probes
    is_scattered = dimensions == 3
    is_stray = is_scattered & (reaches > _STRAY_FACTOR * usual)
    reach = np.sort(np.where(is_stray, usual, reaches), axis=1)[:, PROBES * 3 // 5]
    regularity = np.median(nearest, axis=1) / np.maximum(reach, 1e-30)
    # A rough wall is scattered too, but its whole cluster is thin.
    is_foliage = (is_scattered & (thickness > PLANE_THICKNESS)).mean(axis=1) > 0.5
    factors = np.where(is_foliage, _FOLIAGE_RADIUS, np.interp(regularity, _REGULARITIES, _RADII))
    return reach, reach * factors
