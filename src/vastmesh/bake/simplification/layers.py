"""Keeping layers in their order.

Two layers that are simplified apart would cross wherever the error exceeds their gap. So each may
sag only into the room up to the middle of the gap. Beyond that its points are pushed away from the
other layer, and the push counts as error. It is taken off again while simplifying, which would
otherwise take uneven pushes for relief and push ever more.
"""

import math

from vastmesh.bake.simplification import quadric
from vastmesh.bake.simplification.patch import Patch, survivor
from vastmesh.core.arrays import Array
from vastmesh.core.jit import Vector, add, greater, helper, inlined, lesser, row, scaled, sub, xyz

_SAG = 2.0
"""How far triangles stray from the surface that they replace, in root mean squares of the distance
from their corner to that surface's planes."""
_FEW_POINTS = 40
"""Among about so few, a triangle spans more than the planes at its corners tell."""


@inlined
def _push(layers: Array, point_id: int) -> Vector:
    return scaled(row(layers, point_id), greater(-1.0 * layers[point_id, 3], 0.0))


@helper
def undo_pushes(layers: Array, points: Array, point_count: int) -> None:
    """Take the pushes off the points of a loaded patch."""
    for p in range(point_count):
        points[p].x, points[p].y, points[p].z = sub(xyz(points[p]), _push(layers, points[p].id))


@helper
def push_apart(layers: Array, patch: Patch, point_count: int) -> None:
    """Take the new sag from the room of a simplified patch's free points, and push them."""
    points, sag = patch.points, _SAG * (1 + _FEW_POINTS / (point_count + _FEW_POINTS))
    for p in range(point_count):
        own, heir = points[p].id, points[survivor(points, p)]
        if layers[own, 3] and not layers[heir.id, 3] and not heir.locked:
            for k in range(4):
                layers[heir.id, k] = layers[own, k]
    for p in range(point_count):
        point, planes = points[p], patch.planes[p]
        if point.locked:
            point.x, point.y, point.z = row(patch.places, p)
        elif layers[point.id, 3] and point.valence:
            layers[point.id, 3] -= sag * math.sqrt(abs(planes.c) / quadric.total_weight(planes))
            point.x, point.y, point.z = add(xyz(point), _push(layers, point.id))
            part = patch.parts[point.part]
            part.room = lesser(part.room, greater(1.0 * layers[point.id, 3], 0.0))
