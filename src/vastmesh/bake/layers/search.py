"""The search for layers, by rays along the triangles' normals.

A few rays test each stretch of triangles, and only where all of those meet a layer is there one for
every triangle. The rays walk a binary tree of boxes over the triangles in their given order.
"""

import math
from typing import NamedTuple

import numpy as np

from vastmesh.bake.surface import contrast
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
    lower,
    row,
    scaled,
    squared_distance,
    sub,
    upper,
)

TEXTURED = 1 << 31
"""In `Faces.materials`: the triangle looks like no other."""
STRETCH_TRIANGLES = 128
REACH = 0.5
"""In lengths of a triangle's longest edge. One level seldom moves a surface farther."""

_NEAR = 0.05
"""In lengths of the edge: a layer this near counts, however small it is."""
_TEST_RAYS = 3
_LEAF_TRIANGLES = 8
_PARALLEL_COSINE = 0.9
_LEAST_CONTRAST = 24.0  # between sRGB bytes
_LEAST_GAP = 2e-5
"""As a share of the longest edge. Nearer surfaces coincide, and have no order to keep."""
_MOST_RANK = 3.0
_OWN, _ALL, _OTHERS = range(3)
"""Whose triangles a ray meets."""

_Points = tuple[int, int, int]


class Faces(NamedTuple):
    """Triangles to search. Those that follow one another should lie close together."""

    places: Array
    """(P, 3) float64."""
    points: Array
    """(T, 3) uint32 rows of `places`."""
    materials: Array
    """(T,) uint32."""
    colors: Array
    """(T, 4) uint8, or no rows."""
    owners: Array
    """(T,) uint32: the mesh or placement."""
    reaches: Array = np.empty(0, np.float32)
    """(T,) float32: how far to look for other owners. Without any, each is searched by itself."""


class _Sighting(NamedTuple):
    """What a ray has met. Heights are along the normal of the triangle that it starts from."""

    nearest: int
    """A triangle, or -1 if there is none that looks different."""
    height: float
    rank: float
    """How many more layers lie behind than in front."""
    has_others: bool
    """One of them has another owner."""


def mark_layers(faces: Faces, layers: Array, stretch: int = STRETCH_TRIANGLES) -> bool:
    """Fill in `layers`, as in `Surface.layers`, testing a `stretch` of triangles at a time.

    If the faces have `reaches`, only layers between owners count, and places are whole numbers.
    Returns whether any stretch lies on a layer.
    """
    leaf_count = 1 << ((len(faces.points) - 1) // _LEAF_TRIANGLES).bit_length()
    queue, is_queued = np.empty(leaf_count, np.int64), np.zeros(leaf_count, np.bool_)
    _search(faces, stretch, np.empty((2 * leaf_count, 8)), queue, is_queued, layers)
    return bool(is_queued.any())


@kernel
def _search(
    faces: Faces, stretch: int, boxes: Array, queue: Array, is_queued: Array, layers: Array
) -> None:
    between = len(faces.reaches) > 0
    _build_tree(faces, boxes)
    total, owners, materials = len(faces.points), faces.owners, faces.materials
    start = end = count = i64(0)
    while end < total:
        start, end = end, end + 1
        while end < total and end - start < stretch:
            if owners[end] != owners[start] or materials[end] != materials[start]:
                break
            end += 1
        hits = 0
        while hits < _TEST_RAYS:
            t = start + (2 * hits + 1) * (end - start) // (2 * _TEST_RAYS)
            reach = faces.reaches[t] if between else REACH * _ray(faces, t)[2]
            if _cast(faces, boxes, t, reach, i64(_OTHERS if between else _OWN)).nearest < 0:
                break
            hits += 1
        if hits == _TEST_RAYS:
            for leaf in range(start // _LEAF_TRIANGLES, (end - 1) // _LEAF_TRIANGLES + 1):
                count = _enqueue(queue, is_queued, count, leaf)

    while count:
        count -= 1
        start, is_streak = queue[count] * _LEAF_TRIANGLES, True
        for t in range(start, min(start + _LEAF_TRIANGLES, total)):
            p, q, r = _points(faces, t)
            if not between and layers[p, 3] and layers[q, 3] and layers[r, 3]:
                continue
            seen = _sight(faces, boxes, t, between)
            if seen.nearest >= 0:
                _mark(faces, t, seen, layers)
                if is_streak:  # Scattered hits, as in foliage, lead no farther.
                    count = _enqueue_beyond(faces, boxes, t, seen, queue, is_queued, count)
            is_streak = seen.nearest >= 0


@helper
def _build_tree(faces: Faces, boxes: Array) -> None:
    """Node n has the children 2 n and 2 n + 1. Its row is the least x, y, z and owner, and then the
    greatest."""
    leaf_count = len(boxes) // 2
    for leaf in range(leaf_count):
        low, high, least, most = (1e30, 1e30, 1e30), (-1e30, -1e30, -1e30), 1e30, -1e30
        start = leaf * _LEAF_TRIANGLES
        for t in range(start, min(start + _LEAF_TRIANGLES, len(faces.points))):
            a, b, c = _corners(faces, t)
            low, high = lower(lower(low, a), lower(b, c)), upper(upper(high, a), upper(b, c))
            least, most = lesser(least, 1.0 * faces.owners[t]), greater(most, 1.0 * faces.owners[t])
        box = boxes[leaf_count + leaf]
        box[0], box[1], box[2] = low
        box[4], box[5], box[6] = high
        box[3], box[7] = least, most
    for node in range(leaf_count - 1, 0, -1):
        for k in range(4):
            boxes[node, k] = lesser(boxes[2 * node, k], boxes[2 * node + 1, k])
            boxes[node, 4 + k] = greater(boxes[2 * node, 4 + k], boxes[2 * node + 1, 4 + k])


@helper
def _next_leaf(
    boxes: Array, node: int, center: Vector, arm: Vector, margin: Vector, owner: float, scope: int
) -> int:
    """Return the next leaf after `node` within `margin` of the segment `center` ± `arm`.

    The walk starts from node 0, and ends when it returns that.
    """
    enters, span = node == 0, (abs(arm[0]), abs(arm[1]), abs(arm[2]))
    while True:
        if enters:
            node = 2 * node + (node == 0)
        else:
            node += 1
            while node & 1 == 0:
                node >>= 1
            if node == 1:
                return 0
        low, high = row(boxes, node), (boxes[node, 4], boxes[node, 5], boxes[node, 6])
        x, y, z = add(scaled(sub(high, low), 0.5), margin)
        offset = sub(center, scaled(add(low, high), 0.5))
        side = cross(offset, arm)
        enters = (abs(offset[0]) <= x + span[0]) & (abs(side[0]) <= y * span[2] + z * span[1])
        enters &= (abs(offset[1]) <= y + span[1]) & (abs(side[1]) <= z * span[0] + x * span[2])
        enters &= (abs(offset[2]) <= z + span[2]) & (abs(side[2]) <= x * span[1] + y * span[0])
        enters &= _is_in_scope(boxes[node, 3], boxes[node, 7], owner, scope)
        if enters and 2 * node >= len(boxes):
            return node


@inlined
def _is_in_scope(least: float, most: float, owner: float, scope: int) -> bool:
    has_own, has_others = (least <= owner) & (owner <= most), (least < owner) | (owner < most)
    return (has_own & (scope != _OTHERS)) | (has_others & (scope != _OWN))


@inlined
def _points(faces: Faces, t: int) -> _Points:
    return faces.points[t, 0], faces.points[t, 1], faces.points[t, 2]


@inlined
def _corners(faces: Faces, t: int) -> tuple[Vector, Vector, Vector]:
    p, q, r = _points(faces, t)
    return row(faces.places, p), row(faces.places, q), row(faces.places, r)


@inlined
def ray_of(a: Vector, b: Vector, c: Vector) -> tuple[Vector, Vector, float]:
    """Return a triangle's centre, its unit normal or 0, and its longest edge."""
    normal, center = cross(sub(b, a), sub(c, a)), scaled(add(add(a, b), c), 1 / 3)
    longest = greater(
        greater(squared_distance(a, b), squared_distance(b, c)), squared_distance(c, a)
    )
    return center, scaled(normal, 1 / (math.sqrt(dot(normal, normal)) + 1e-30)), math.sqrt(longest)


@helper
def _ray(faces: Faces, t: int) -> tuple[Vector, Vector, float]:
    a, b, c = _corners(faces, t)
    return ray_of(a, b, c)


@inlined
def _sight(faces: Faces, boxes: Array, t: int, between: bool) -> _Sighting:
    reach = REACH * _ray(faces, t)[2]
    if not between:
        return _cast(faces, boxes, t, reach, i64(_OWN))
    seen = _cast(faces, boxes, t, lesser(reach, 1.0 * faces.reaches[t]), i64(_ALL))
    if seen.has_others:
        return seen
    if reach < faces.reaches[t]:
        seen = _cast(faces, boxes, t, 1.0 * faces.reaches[t], i64(_OTHERS))
        if seen.nearest >= 0:  # The rank counts its owner's layers too, but none far beyond.
            return _cast(faces, boxes, t, 4 * abs(seen.height), i64(_ALL))
    return _Sighting(i64(-1), 0.0, 0.0, False)


@helper
def _cast(faces: Faces, boxes: Array, t: int, reach: float, scope: int) -> _Sighting:
    """Look both ways from triangle `t`."""
    center, normal, longest = _ray(faces, t)
    between = len(faces.reaches) > 0
    least, owner = _LEAST_GAP * longest + 2 * between, 1.0 * faces.owners[t]
    arm, margin = scaled(normal, reach), (least, least, least)
    nearest, gap, rank, differs, has_others, node = i64(-1), np.inf, 0.0, False, False, i64(0)
    while dot(normal, normal) > 0:
        node = _next_leaf(boxes, node, center, arm, margin, owner, scope)
        if not node:
            break
        start = (node - len(boxes) // 2) * _LEAF_TRIANGLES
        for s in range(start, min(start + _LEAF_TRIANGLES, len(faces.points))):
            height, theirs = _height(faces, s, center, normal), 1.0 * faces.owners[s]
            if least < abs(height) < reach and _is_in_scope(theirs, theirs, owner, scope):
                if between and abs(height) > greater(1.0 * faces.reaches[s], _NEAR * longest):
                    continue  # It is a small thing, far off.
                rank -= math.copysign(1.0, height)
                differs |= _look_unlike(faces, t, s)
                has_others |= theirs != owner
                if abs(height) < abs(gap):
                    gap, nearest = height, s
    return _Sighting(nearest if differs else -1, gap, rank, has_others)


@inlined
def _height(faces: Faces, t: int, start: Vector, direction: Vector) -> float:
    """Return where a line meets a triangle that is about square to it, or infinity."""
    a, b, c = _corners(faces, t)
    a, b, c = sub(a, start), sub(b, start), sub(c, start)
    side = cross(direction, c)
    u, v, w = -dot(b, side), dot(a, side), dot(direction, cross(a, b))
    if (u * v < 0) | (v * w < 0) | (w * u < 0):
        return np.inf
    normal = cross(sub(b, a), sub(c, a))
    along = dot(normal, direction)
    is_square = along * along > _PARALLEL_COSINE**2 * dot(normal, normal)
    return dot(normal, a) / along if is_square else np.inf


@inlined
def _look_unlike(faces: Faces, t: int, s: int) -> bool:
    if faces.materials[t] != faces.materials[s] or faces.materials[t] >= TEXTURED:
        return True
    return len(faces.colors) > 0 and contrast(faces.colors, t, s) > _LEAST_CONTRAST**2


@inlined
def _mark(faces: Faces, t: int, seen: _Sighting, layers: Array) -> None:
    """Mark the points of triangle `t`. A mark gives way only to one with far less room."""
    rank, room = greater(-_MOST_RANK, lesser(seen.rank, _MOST_RANK)), abs(seen.height) / 2
    away = scaled(_ray(faces, t)[1], rank)
    # A stripe of paint may lie between the rays of the road under it, so that is marked too.
    for _ in range(2 if abs(rank) == 1 else 1):
        for p in _points(faces, t):
            if not layers[p, 3] or layers[p, 3] > 4 * room:
                layers[p, 0], layers[p, 1], layers[p, 2] = away
                layers[p, 3] = room
        t, away = seen.nearest, scaled(away, -1.0)


@inlined
def _enqueue_beyond(
    faces: Faces, boxes: Array, t: int, seen: _Sighting, queue: Array, is_queued: Array, count: int
) -> int:
    """Queue the leaf that the ray of triangle `t` has met; if `t` is far larger, all under it."""
    count = _enqueue(queue, is_queued, count, seen.nearest // _LEAF_TRIANGLES)
    if _ray(faces, t)[2] < 4 * _ray(faces, seen.nearest)[2]:
        return count
    a, b, c = _corners(faces, t)
    low, high, gap = lower(lower(a, b), c), upper(upper(a, b), c), 2 * abs(seen.height)
    center, half = scaled(add(low, high), 0.5), add(scaled(sub(high, low), 0.5), (gap, gap, gap))
    node, owner = i64(0), 1.0 * faces.owners[seen.nearest]
    while True:
        node = _next_leaf(boxes, node, center, (0.0, 0.0, 0.0), half, owner, i64(_OWN))
        if not node:
            return count
        count = _enqueue(queue, is_queued, count, node - len(boxes) // 2)


@inlined
def _enqueue(queue: Array, is_queued: Array, count: int, leaf: int) -> int:
    if is_queued[leaf]:
        return count
    queue[count], is_queued[leaf] = leaf, True
    return count + 1
