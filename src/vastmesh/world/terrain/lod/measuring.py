"""Which patches of a level have triangles, and their errors and ranges of heights."""

from typing import NamedTuple

import numpy as np

from vastmesh.core.arrays import Array
from vastmesh.core.jit import allocating_kernel, ieee_helper
from vastmesh.core.pages.layout import MAX_CLUSTER_TRIANGLES
from vastmesh.world.rasters.grid import Window
from vastmesh.world.terrain.lod.field import Field, place_of, square_of
from vastmesh.world.terrain.lod.patches import (
    CLUSTER_VERTICES,
    Patch,
    Tessellation,
    cluster_triangles,
    lattice_step,
    patch_at,
)
from vastmesh.world.terrain.lod.squares import Squares

_SQUEEZED_MARGIN = 1.5
"""Squeezed triangles cross the source's between samples, where the error is not measured."""


class Patches(NamedTuple):
    """Those of one level. Errors and heights are in the samples' unit."""

    apexes: Array
    """(N, 2) int32: column and row."""
    directions: Array
    errors: Array
    z_ranges: Array
    """(N, 2)."""
    triangle_counts: Array
    cluster_counts: Array

    def take(self, rows: Array) -> "Patches":
        return Patches(*(column.take(rows, axis=0) for column in self))

    def first(self, count: int) -> "Patches":
        return Patches(*(column[:count] for column in self))


def room_for_patches(
    mesh: Tessellation, level: int, window: Window, dtype: np.dtype[np.floating]
) -> Patches:
    """Return unset rows, at least as many as a level has patches in a window."""
    rows, columns = (-(-side // (mesh.segments * lattice_step(level))) + 1 for side in window.shape)
    most = 2 * rows * columns >> level % 2
    return Patches(
        np.empty((most, 2), np.int32),
        np.empty(most, np.uint8),
        np.empty(most, np.float32),
        np.empty((most, 2), dtype),
        np.empty(most, np.uint16),
        np.empty(most, np.uint8),
    )


def measure_level(
    field: Field,
    mesh: Tessellation,
    level: int,
    window: Window,
    squares: Squares,
    errors: Array,
    cell: float,
) -> Patches:
    """Return the patches with triangles in a window, which starts at a corner of such patches.

    Args:
        squares: Those of the level's size, or of two cells for level 0.
        errors: Of those squares, from `measure_squares`.
        cell: The length of a cell, in the samples' unit.
    """
    leg = mesh.segments * lattice_step(level)
    top, bottom, left, right = window
    corners = (top // leg, -(-bottom // leg), left // leg, -(-right // leg))
    patches = room_for_patches(mesh, level, window, field.samples.dtype)
    count = _measure_patches(field, mesh, level, corners, squares, errors, cell, patches)
    return patches.first(count)


@allocating_kernel
def _measure_patches(
    field: Field,
    mesh: Tessellation,
    level: int,
    corners: tuple[int, int, int, int],
    squares: Squares,
    errors: Array,
    cell: float,
    patches: Patches,
) -> int:
    """Write the patches of a window, which `corners` gives in legs, and return how many."""
    top, bottom, left, right = corners
    leg, across, found = mesh.segments << level // 2, right - left + 1, 0
    vertices = np.empty((CLUSTER_VERTICES, 3))
    heights = field.filled if level else field.samples
    kept = np.empty(MAX_CLUSTER_TRIANGLES, np.int64)
    for number in range(4 * across * (bottom - top + 1)):
        x, y, direction = left + number // 4 % across, top + number // 4 // across, number % 4
        patch = patch_at(level, x * leg, y * leg, direction)
        if (x & y if level % 2 else x ^ y) % 2 == 0:
            continue
        # An odd level's apexes lie inside the window. An even level's may be on its edge.
        inner_x, inner_y = (
            2 * x + np.sign(patch[3] + patch[4]),
            2 * y + np.sign(patch[4] - patch[3]),
        )
        if level % 2 == 0 and not (
            2 * left < inner_x < 2 * right and 2 * top < inner_y < 2 * bottom
        ):
            continue
        error, low, high, is_whole = _measure_patch(field, mesh, patch, squares, errors, cell)
        triangles, clusters = mesh.segments**2 * is_whole, len(mesh.corners) * is_whole
        if low <= high and not is_whole:
            for cluster in range(len(mesh.corners)):
                count = cluster_triangles(
                    field, heights, mesh, squares.has_ground, patch, cluster, vertices, kept
                )
                triangles, clusters = triangles + count, clusters + (count > 0)
        if triangles:
            patches.apexes[found, 0], patches.apexes[found, 1] = patch[1], patch[2]
            patches.directions[found], patches.errors[found] = direction, error
            patches.z_ranges[found, 0], patches.z_ranges[found, 1] = low, high
            patches.triangle_counts[found], patches.cluster_counts[found] = triangles, clusters
            found += 1
    return found


@ieee_helper
def _measure_patch(
    field: Field, mesh: Tessellation, patch: Patch, squares: Squares, errors: Array, cell: float
) -> tuple[float, float, float, bool]:
    """Return the error, the range of heights, and whether the patch has all its triangles."""
    level, x, y, ax, ay = patch
    ax, ay = ax * mesh.segments, ay * mesh.segments
    left, right = x + min(0, ax, ay), x + max(0, ax, ay)
    top, bottom = y + min(0, ay, -ax), y + max(0, ay, -ax)
    bits = max((level + 1) // 2, 1)
    size = 1 << bits
    is_whole = right <= field.last_column and bottom <= field.last_row
    error, low, high = 0.0, np.inf, -np.inf
    for row in range(top, min(bottom, field.last_row), size):
        for column in range(left, min(right, field.last_column), size):
            dx, dy = 2 * (column - x) + size, 2 * (row - y) + size
            along_a, along_b = dx * ax + dy * ay, dx * ay - dy * ax
            if along_a < 0 or along_b < 0 or along_a + along_b > 2 * (ax * ax + ay * ay):
                continue
            square = square_of(field, column, row, bits)
            worst, least, most = errors[square], squares.low[square], squares.high[square]
            width, height = min(size, field.last_column - column), min(size, field.last_row - row)
            if not squares.is_whole[square]:
                is_whole = False
                if not squares.has_ground[square]:
                    continue
                for vertex in range(4 + level % 2):
                    dx, dy = vertex % 2 * size, vertex // 2 * size
                    dx, dy = (dx, dy) if vertex < 4 else (size // 2, size // 2)
                    z = field.filled[
                        place_of(field, column + min(dx, width), row + min(dy, height))
                    ]
                    least, most = min(least, z), max(most, z)
                # What it draws over a hole is within its own diameter of some ground.
                worst = np.hypot(np.hypot(width, height) * cell, most - least)
            elif width < size or height < size:
                worst *= _SQUEEZED_MARGIN
            error, low, high = max(error, worst), min(low, least), max(high, most)
    return error, low, high, is_whole
