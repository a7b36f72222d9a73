"""Triangulating one polygon in n log n time, by a plane sweep (Hertel and Mehlhorn, 1983).

The sweep runs along x. It crosses the polygon in *regions*, each between a lower and an upper edge,
which a treap keeps in order of y. Behind the sweep line a region ends in a *chain*: the corners
from its lower edge to its upper one that no triangle has cut off yet.
"""

import numpy as np

from vastmesh.core.arrays import Array
from vastmesh.core.jit import ieee_helper, ieee_kernel

# The columns of a chain's node, and of a region. `_NEWEST` is the chain's node of greatest x.
_CORNER, _DOWN, _UP = range(3)
_BELOW, _ABOVE, _PARENT, _PRIORITY, _BOTTOM, _TOP, _NEWEST = range(7)
_NONE = -1
_ROOT = 0  # a region that only holds the tree, as its `_ABOVE` child


def swept(points: Array) -> Array | None:
    """Return the triangles of an (N, 2) polygon as corner numbers, or None if it crosses itself."""
    kept = np.flatnonzero((points != np.roll(points, 1, 0)).any(1))
    if len(kept) < 3:
        return None
    points, count = points[kept], len(kept)
    area = _cross(points, np.roll(points, -1, 0)).sum()
    if area == 0:
        return None
    points = points * [np.sign(area), 1]  # anticlockwise
    shrunk = _shrunk(points)
    order = np.lexsort(shrunk.T[::-1])
    nodes, regions = np.full((3 * count, 3), _NONE), np.full((count + 1, 7), _NONE)
    regions[:, _PRIORITY] = np.random.default_rng(0).permutation(count + 1)
    triangles, owners = np.zeros((3 * count, 3), np.int64), np.zeros((count, 2), np.int64)
    found = triangles[: _sweep(shrunk, order, order.argsort(), nodes, regions, owners, triangles)]
    a, b, c = points[found.T]
    is_cover = len(found) == count - 2 and np.abs(_cross(b - a, c - a)).sum() < abs(area) * 1.000001
    return kept[found] if is_cover else None


def _cross(a: Array, b: Array) -> Array:
    return np.asarray(a[:, 0] * b[:, 1] - a[:, 1] * b[:, 0])


def _shrunk(points: Array) -> Array:
    """Move each corner a little inwards, which parts the two sides of a bridge to a hole."""
    sides = np.roll(points, -1, 0) - points
    sides /= np.hypot(*sides.T)[:, None]
    along = sides + np.roll(sides, 1, 0)
    along /= np.hypot(*along.T).clip(1e-300)[:, None]
    return np.asarray(points + 1e-11 * np.abs(points).max() * along[:, ::-1] * [-1, 1])


@ieee_helper
def _turns_left(points: Array, a: int, b: int, c: int) -> bool:
    x, y = points[a, 0], points[a, 1]
    return bool((points[b, 0] - x) * (points[c, 1] - y) > (points[b, 1] - y) * (points[c, 0] - x))


@ieee_helper
def _lift(regions: Array, child: int) -> None:
    """Rotate a region above its parent in the tree."""
    parent = regions[child, _PARENT]
    side, grandparent = int(regions[parent, _ABOVE] == child), regions[parent, _PARENT]
    regions[parent, side] = inner = regions[child, 1 - side]
    if inner != _NONE:
        regions[inner, _PARENT] = parent
    regions[grandparent, int(regions[grandparent, _ABOVE] == parent)] = child
    regions[child, 1 - side], regions[child, _PARENT] = parent, grandparent
    regions[parent, _PARENT] = child


@ieee_helper
def _insert(points: Array, nodes: Array, regions: Array, new: int, corner: int) -> int:
    """Put a region that starts at `corner` in the tree, and return the one below it."""
    parent, side, below = _ROOT, _ABOVE, _NONE
    while regions[parent, side] != _NONE:
        parent = regions[parent, side]
        start = nodes[regions[parent, _BOTTOM], _CORNER]
        side = int(_turns_left(points, start, (start + 1) % len(points), corner))
        below = parent if side == _ABOVE else below
    regions[parent, side], regions[new, _PARENT] = new, parent
    while parent != _ROOT and regions[new, _PRIORITY] > regions[parent, _PRIORITY]:
        _lift(regions, new)
        parent = regions[new, _PARENT]
    return below


@ieee_helper
def _remove(regions: Array, region: int) -> None:
    while max(regions[region, _BELOW], regions[region, _ABOVE]) != _NONE:
        below, above = regions[region, _BELOW], regions[region, _ABOVE]
        is_first = below != _NONE and regions[below, _PRIORITY] > regions[above, _PRIORITY]
        _lift(regions, below if is_first or above == _NONE else above)
    parent = regions[region, _PARENT]
    regions[parent, int(regions[parent, _ABOVE] == region)] = _NONE


@ieee_helper
def _attach(
    points: Array, nodes: Array, new: int, end: int, way: int, triangles: Array, count: int
) -> int:
    """Join a node to the chain that runs `way` from `end`, and cut off the ears that it sees.

    Returns the new count of triangles.
    """
    while nodes[end, way] != _NONE:
        a, b, c = nodes[new, _CORNER], nodes[end, _CORNER], nodes[nodes[end, way], _CORNER]
        if _turns_left(points, a, b, c) != (way == _DOWN):
            break
        triangles[count, 0], triangles[count, 1], triangles[count, 2] = a, b, c
        end, count = nodes[end, way], count + 1
    nodes[new, way], nodes[end, _DOWN + _UP - way] = end, new
    return count


@ieee_kernel
def _sweep(
    points: Array,
    order: Array,
    ranks: Array,
    nodes: Array,
    regions: Array,
    owners: Array,
    triangles: Array,
) -> int:
    """Fill `triangles` and return their count, which is not n − 2 if the sweep fails.

    `owners` holds the regions whose lower and upper edge start at each corner. Node `corner` is a
    corner's own, and the two copies that a split makes follow n and 2n later.
    """
    size, count = len(points), 0
    for corner in order:
        before, after = (corner + size - 1) % size, (corner + 1) % size
        ends_lower, ends_upper = ranks[before] < ranks[corner], ranks[after] < ranks[corner]
        nodes[corner, _CORNER] = corner
        region = upper = owners[before, 0]
        if ends_upper:
            region = owners[after, 1]
            count = _attach(points, nodes, corner, regions[region, _TOP], _DOWN, triangles, count)
            regions[region, _TOP] = corner
        if ends_lower and ends_upper and region == upper:  # the region closes
            rest = nodes[corner, _DOWN]
            while nodes[rest, _DOWN] != _NONE:  # corners in a line with this one
                triangles[count, 0], triangles[count, 1] = corner, nodes[rest, _CORNER]
                rest = nodes[rest, _DOWN]
                triangles[count, 2], count = nodes[rest, _CORNER], count + 1
            _remove(regions, region)
        elif ends_lower:
            count = _attach(points, nodes, corner, regions[upper, _BOTTOM], _UP, triangles, count)
            if ends_upper:  # two regions merge
                regions[region, _TOP] = regions[upper, _TOP]
                _remove(regions, upper)
            else:
                regions[region, _BOTTOM], owners[corner, 0] = corner, region
        elif not ends_upper:
            region = owners[corner, 0] = corner + 1
            below = _insert(points, nodes, regions, region, corner)
            regions[region, _BOTTOM] = regions[region, _TOP] = corner
            if not _turns_left(points, before, corner, after):  # it splits the region below
                if below == _NONE:
                    return 0
                hinge, top = regions[below, _NEWEST], regions[below, _TOP]
                tip, twin = size + corner, 2 * size + corner
                nodes[tip, _CORNER], nodes[twin, _CORNER] = corner, nodes[hinge, _CORNER]
                nodes[twin, _UP] = nodes[hinge, _UP]
                if hinge != top:
                    nodes[nodes[hinge, _UP], _DOWN] = twin
                regions[region, _TOP] = twin if hinge == top else top
                count = _attach(points, nodes, corner, twin, _UP, triangles, count)
                count = _attach(points, nodes, tip, hinge, _DOWN, triangles, count)
                regions[below, _TOP] = regions[below, _NEWEST] = tip
                owners[corner, 1] = below
        regions[region, _NEWEST] = corner
        owners[nodes[regions[region, _TOP], _CORNER], 1] = region
    return count
