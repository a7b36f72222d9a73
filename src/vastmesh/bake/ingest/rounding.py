"""Rounding each point to the coarsest lattice that its own triangles can bear.

Most points land on whole steps of the grid. One with a small or thin triangle gets quarter steps,
or sixteenths, and so on down to the mesh's `Grid.units`.
"""

import numpy as np

from vastmesh.bake.surface import Surface
from vastmesh.core.arrays import Array
from vastmesh.core.jit import (
    Vector,
    cross,
    dot,
    greater,
    helper,
    inlined,
    kernel,
    lesser,
    row,
    scaled,
    squared_distance,
    sub,
)

MOVE_SHARE = 1 / 12
"""A point moves by at most this share of the least height of any of its triangles."""
ROOM_SHARE = 0.5
"""And on a layer, by at most this share of its room."""


def round_points(
    source_points: Array, corner_points: Array, rooms: Array, units: Array, ranks: Array
) -> Array:
    """Return the (P, 3) points rounded. Point p has the `Grid.units` in `units[ranks[p]]`.

    `rooms` are as in `Surface.layers`, but infinite where none is known.
    """
    points = np.empty_like(source_points)
    _round_points(source_points, corner_points, units, ranks, (ROOM_SHARE * rooms) ** 2, points)
    return points


def round_layers(surface: Surface, units: Array, ranks: Array) -> bool:
    """Round anew, and finer, the points that moved too far for a layer. Return whether any did."""
    if not surface.layers[:, 3].any():
        return False
    leeways = (ROOM_SHARE * surface.layers[:, 3].astype(np.float64)) ** 2
    moves = np.square(surface.points - surface.source_points).sum(axis=1)
    rows = np.flatnonzero((moves > leeways) & (leeways > 0) & ~surface.locked)
    points, no_corners = np.empty((len(rows), 3)), np.empty(0, np.uint32)
    _round_points(
        surface.source_points[rows], no_corners, units, ranks[rows], leeways[rows], points
    )
    surface.points[rows] = points
    return len(rows) > 0


@inlined
def squared_leeway(a: Vector, b: Vector, c: Vector) -> float:
    """Return how far a triangle lets its corners move, squared. One without area sets no limit."""
    normal = cross(sub(b, a), sub(c, a))
    longest = greater(
        greater(squared_distance(b, c), squared_distance(c, a)), squared_distance(a, b)
    )
    return MOVE_SHARE**2 * dot(normal, normal) / longest if dot(normal, normal) > 0 else np.inf


@helper
def rounded(place: Vector, units: Vector, leeway: float) -> Vector:
    """Return `place` on the coarsest lattice within the squared `leeway`, or else on the finest."""
    density = scaled((1 / units[0], 1 / units[1], 1 / units[2]), largest_of(units))
    while True:
        x = np.floor(place[0] * density[0] + 0.5) / density[0]
        y = np.floor(place[1] * density[1] + 0.5) / density[1]
        z = np.floor(place[2] * density[2] + 0.5) / density[2]
        if squared_distance((x, y, z), place) <= leeway or density[0] * units[0] >= 1:
            return x, y, z
        density = scaled(density, 4.0)


@inlined
def largest_of(units: Vector) -> float:
    return greater(greater(units[0], units[1]), units[2])


@kernel
def _round_points(
    source_points: Array,
    corner_points: Array,
    units: Array,
    ranks: Array,
    leeways: Array,
    points: Array,
) -> None:
    for t in range(len(corner_points) // 3):
        p, q, r = corner_points[3 * t], corner_points[3 * t + 1], corner_points[3 * t + 2]
        leeway = squared_leeway(row(source_points, p), row(source_points, q), row(source_points, r))
        for corner in (p, q, r):
            leeways[corner] = lesser(leeways[corner], leeway)
    for i in range(len(source_points)):
        place = rounded(row(source_points, i), row(units, ranks[i]), leeways[i])
        points[i, 0], points[i, 1], points[i, 2] = place
