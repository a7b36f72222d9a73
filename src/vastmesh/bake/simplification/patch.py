"""One group's triangles under small local numbers, in the form that simplification works on."""

from typing import NamedTuple

import numpy as np

from vastmesh.bake.clustering.group import MAX_CLUSTERS
from vastmesh.bake.cover.silhouette import CANVAS
from vastmesh.bake.ingest.weld import renumber
from vastmesh.bake.simplification.quadric import QUADRIC
from vastmesh.bake.surface import COVER_VIEWS, Clusters, Surface
from vastmesh.core.arrays import Array
from vastmesh.core.jit import (
    Record,
    Vector,
    choose,
    cross,
    helper,
    i64,
    inlined,
    row,
    sub,
    u16,
    u32,
    xyz,
)
from vastmesh.core.pages.layout import MAX_CLUSTER_TRIANGLES, MAX_CLUSTER_VERTICES

SHARED = -2
"""The owner of a point that more than one group uses."""
BUCKET_COUNT = 2048
FEW_TRIANGLES = 1024
"""A patch this small gets more samples: an error that one misses is unlikely to show at another."""

_CACHE_LINE_BYTES = 64
_MAX_TRIANGLES = MAX_CLUSTERS * MAX_CLUSTER_TRIANGLES
_MAX_POINTS = MAX_CLUSTERS * MAX_CLUSTER_VERTICES

END = 3 * _MAX_TRIANGLES
"""Ends a linked list. `Patch.corners` has a row for it, so that relinking needs no branch."""

POINT = np.dtype(
    [
        # What a neighbour reads comes first, within one cache line.
        *((name, "f8") for name in ("x", "y", "z")),
        ("residual", "f8"),  # its own share of the cost of merging a neighbour into it
        *((name, "f4") for name in ("shade_x", "shade_y", "shade_z", "shade_weight")),
        ("fan", "u2"),  # its first corner
        ("valence", "u2"),
        ("seen", "u2"),  # one more than the number of a neighbour, or 0
        ("heir", "u2"),  # itself, or the point that it was merged into
        ("target", "u2"),  # the neighbour for which it was queued
        ("queue_link", "u2"),
        ("locked", "?"),
        ("split", "?"),  # it has several wedges
        ("suspect", "?"),  # an outline may pass through it
        ("on_outline", "?"),
        *((name, "f8") for name in ("nx", "ny", "nz")),  # the sum of its faces' weighted normals
        ("id", "u4"),  # in the surface
        ("wedge", "u4"),  # one of its wedges
        ("winding", "i8"),  # 0 if its fan is closed
        ("blocked_until", "u2"),  # the bucket of its full cost, until its fan changes; or 0
        ("part", "u2"),
        ("next_in_part", "u2"),
        ("on_rim", "?"),  # the surface ends or folds back there
        ("padding", "u1", 10),
    ],
    align=True,
)

CORNER = np.dtype(
    [
        ("point", "u2"),  # END in the first corner of a triangle that is gone
        ("ahead", "u2"),  # the triangle's next point
        ("behind", "u2"),
        ("link", "u2"),  # the next corner at the same point
        ("back", "u2"),  # the one before
        ("triangle", "u2"),
        ("wedge", "u4"),
    ]
)

PART = np.dtype(
    [
        *((name, "f8") for name in ("x", "y", "z", "radius", "width")),
        *((name, "f8") for name in ("nx", "ny", "nz")),  # the sum of its points'
        ("area", "f8"),  # six times what it had when loaded
        ("limit", "f8"),  # the greatest cost of a collapse that keeps its shape
        ("price", "f8"),  # the cost of any other, or of vanishing if it has a partner
        ("room", "f8"),  # how far it may be moved before it could cross a layer
        ("point_count", "i8"),
        ("partner", "i8"),  # the part that grows if this one vanishes, or -1
        ("first", "u2"),  # of its points
        ("locked", "?"),
        ("rimmed", "?"),
        ("is_sheet", "?"),  # it is locked, and most of it faces one way
        ("is_measured", "?"),
        ("paired", "?"),
        ("gone", "?"),
    ],
    align=True,
)
"""A connected part of a patch."""


PATCH = np.dtype(
    [
        ("points", POINT, _MAX_POINTS),
        ("corners", CORNER, END + 1),  # triangle t has 3 t to 3 t + 2
        ("loaded", "u2", (_MAX_TRIANGLES, 3)),  # each triangle's points before simplifying
        ("places", "f8", (_MAX_POINTS, 3)),  # likewise each point's position
        ("planes", QUADRIC, _MAX_POINTS),  # the quadric of each point's faces
        ("outlines", QUADRIC, _MAX_POINTS),  # that of its borders, folds, seams and colour edges
        ("parts", PART, _MAX_POINTS),
        # The rest is scratch for one step or another.
        ("buckets", "u2", BUCKET_COUNT),
        ("boxes", "f8", (2 * _MAX_TRIANGLES, 3)),
        ("spans", "f8", (2 * _MAX_POINTS, 3)),
        ("canvas", CANVAS, (1,)),
        ("covers", "f8", (4, COVER_VIEWS)),
        ("shown", "u4", (_MAX_TRIANGLES + 1, 3)),
        ("items", "u4", _MAX_POINTS),
        ("ids", "u4", _MAX_POINTS),
        ("numbers", "u2", _MAX_POINTS),
    ],
    align=True,
)
"""Filled anew for each group. As one record it is passed as one pointer, and not array by array."""

Patch = Record


class Witnesses(NamedTuple):
    """For each of a patch's triangles, the source points that lie farthest from it."""

    points: Array
    """(T, K, 3)."""
    gaps: Array
    """(T, K): their squared distances."""


def new_patch() -> Array:
    """Return an array of one `PATCH`, whose points start on a cache line."""
    lines = np.empty(PATCH.itemsize + _CACHE_LINE_BYTES, np.uint8)
    return np.ndarray(1, PATCH, lines.data, -lines.ctypes.data % _CACHE_LINE_BYTES)


def new_witnesses(count: int) -> Witnesses:
    rows = _MAX_TRIANGLES + 1
    return Witnesses(np.empty((rows, count, 3)), np.empty((rows, count)))


@helper
def load(
    surface: Surface,
    clusters: Clusters,
    first: int,
    end: int,
    owners: Array,
    tickets: Array,
    patch: Patch,
) -> tuple[int, int]:
    """Fill `patch` from clusters `first:end`. Return the counts of points and sound triangles."""
    points, corners, numbers = patch.points, patch.corners, patch.numbers
    first_vertex, base = clusters.vertex_starts[first], clusters.triangle_starts[first]
    wedges = clusters.wedges[first_vertex : clusters.vertex_starts[end]]
    for v in range(len(wedges)):
        patch.items[v] = surface.wedge_points[wedges[v]]
    point_count = renumber(patch.items[: len(wedges)], tickets, numbers, patch.ids)
    for p in range(point_count):  # In a loop of their own, these cache misses overlap.
        patch.places[p, 0], patch.places[p, 1], patch.places[p, 2] = row(
            surface.points, patch.ids[p]
        )
        patch.items[p] = surface.locked[patch.ids[p]] | (owners[patch.ids[p]] == SHARED)
    for v in range(len(wedges)):
        point = points[numbers[v]]
        point.wedge = wedges[v]
        point.shade_x, point.shade_y, point.shade_z = row(surface.normals, wedges[v])
    for p in range(point_count):
        point = points[p]
        _reset(point, row(patch.places, p))
        point.id, point.heir, point.locked = patch.ids[p], p, patch.items[p] != 0
    for v in range(len(wedges)):
        points[numbers[v]].split |= points[numbers[v]].wedge != wedges[v]

    count = 0
    for c in range(first, end):
        offset = u16(clusters.vertex_starts[c] - first_vertex)
        for t in range(u32(clusters.triangle_starts[c]), u32(clusters.triangle_starts[c + 1])):
            i, j = offset + clusters.corners[t, 0], offset + clusters.corners[t, 1]
            k, at = offset + clusters.corners[t, 2], u16(3 * (t - base))
            p, q, r = numbers[i], numbers[j], numbers[k]
            patch.loaded[t - base, 0], patch.loaded[t - base, 1], patch.loaded[t - base, 2] = (
                p,
                q,
                r,
            )
            if p == q or q == r or r == p:
                corners[at].point = corners[at + 1].point = END
                continue
            _link(points, corners, at, (p, q, r), wedges[i])
            _link(points, corners, u16(at + 1), (q, r, p), wedges[j])
            _link(points, corners, u16(at + 2), (r, p, q), wedges[k])
            count += 1
    return point_count, count


@inlined
def _reset(point: Record, position: Vector) -> None:
    point.x, point.y, point.z = position
    point.nx = point.ny = point.nz = point.residual = 0.0
    point.winding = point.blocked_until = point.seen = point.valence = 0
    point.fan = END
    point.split = point.suspect = point.on_outline = point.on_rim = False


@inlined
def _link(points: Array, corners: Array, at: int, ring: tuple[int, int, int], wedge: int) -> None:
    point, corner = points[ring[0]], corners[at]
    corner.point, corner.ahead, corner.behind = ring
    corner.wedge, corner.triangle = wedge, at // 3
    join_fan(point, corners, at)
    point.winding += i64(ring[1]) - i64(ring[2])


@inlined
def join_fan(point: Record, corners: Array, at: int) -> None:
    corners[at].link, corners[at].back = point.fan, END
    corners[point.fan].back = point.fan = at
    point.valence += 1


@inlined
def leave_fan(point: Record, corners: Array, at: int) -> None:
    link, back = corners[at].link, corners[at].back
    corners[link].back, corners[back].link = back, link
    point.fan = choose(back == END, link, point.fan)
    point.valence -= 1


@inlined
def next_corner(corner: int) -> int:
    return u16(choose(corner % 3 == 2, corner - 2, corner + 1))


@inlined
def previous_corner(corner: int) -> int:
    return u16(choose(corner % 3 == 0, corner + 2, corner - 1))


@inlined
def face_normal(points: Array, corner: Record) -> Vector:
    """Return the normal of a corner's triangle, as long as twice its area."""
    at = xyz(points[corner.point])
    return cross(sub(xyz(points[corner.ahead]), at), sub(xyz(points[corner.behind]), at))


@inlined
def survivor(points: Array, p: int) -> int:
    """Return the point that stands for `p` after all collapses."""
    while points[p].heir != p:
        p = points[p].heir
    return p
