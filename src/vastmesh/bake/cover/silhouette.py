"""The area that triangles hide along each of some directions.

The number of triangles over a point of the image changes only across *contours*: the edges where
the surface ends or turns away. So only those are drawn, and a running sum fills in the rest.
"""

import itertools
import math

import numpy as np

from vastmesh.core.arrays import Array
from vastmesh.core.jit import (
    Record,
    Vector,
    choose,
    cross,
    dot,
    greater,
    helper,
    inlined,
    lesser,
    row,
    scaled,
    sub,
    u32,
)


def _directions() -> Array:
    """Return 40 directions over half a sphere.

    The first twelve are spread as evenly around each axis as between them, since parts mostly
    line up with the axes.
    """
    firsts = ([1, 1, 0], [1, -2, 3], [-4, 3, 1], [1, 0, 0])
    found = [np.roll(vector, axis) for vector in firsts for axis in range(3)]
    for vector in itertools.product(range(-2, 3), repeat=3):
        if vector > (0, 0, 0) and sorted(map(abs, vector)) in ([1, 1, 1], [0, 1, 2], [1, 1, 2]):
            found.append(np.array(vector))
    return np.array([vector / np.linalg.norm(vector) for vector in found])


DIRECTIONS = _directions()

_ASKEW = (0.23, 0.55, 0.8)
"""Images lie askew, so that their samples do not line up with struts."""
_LEAST_SIDE, _MOST_SIDE = 32, 192
_SAMPLES_PER_CONTOUR = 24

MAX_CANVAS_TRIANGLES = 1 << 14

_MAX_EDGES = 3 * MAX_CANVAS_TRIANGLES + 1
_SLOTS_PER_TRIANGLE = 12

CANVAS = np.dtype(
    [
        # By the hash of two points, the edge that last joined them.
        ("table", "u2", _SLOTS_PER_TRIANGLE * MAX_CANVAS_TRIANGLES),
        # Its two points, the triangle that runs along it, and the one that runs back.
        ("edges", "u4", (_MAX_EDGES, 4)),
        ("normals", "f4", (3, MAX_CANVAS_TRIANGLES)),
        ("facings", "i1", MAX_CANVAS_TRIANGLES + 1),  # 1 or -1, and 0 for what is beyond a border
        # An edge, and by how much the count of triangles changes across it.
        ("contours", "i4", (_MAX_EDGES, 2)),
        ("ends", "f8", (_MAX_EDGES, 4)),  # of each contour, in the image
        # Those changes, column after column; and then their running sums along each row.
        ("image", "i4", _MOST_SIDE * (_MOST_SIDE + 1)),
        ("depths", "i4", _MOST_SIDE),  # the last column that was summed
        *((name, "u4") for name in ("triangle_count", "edge_count", "contour_count", "side")),
    ],
    align=True,
)
"""Scratch for one set of triangles."""

Canvas = Record


@helper
def load_canvas(places: Array, triangles: Array, canvas: Canvas) -> None:
    """Fill in the edges and normals of at most `MAX_CANVAS_TRIANGLES`.

    An edge whose twin has been pushed out of the table stays single. That costs only time.
    """
    edges, table, none, count = canvas.edges, canvas.table, u32(len(triangles)), u32(0)
    size = np.uint64(_SLOTS_PER_TRIANGLE * len(triangles))
    for t in range(len(triangles)):
        first = row(places, triangles[t, 0])
        normal = cross(
            sub(row(places, triangles[t, 1]), first), sub(row(places, triangles[t, 2]), first)
        )
        canvas.normals[0, t], canvas.normals[1, t], canvas.normals[2, t] = normal
        a = triangles[t, 2]
        for k in range(3):
            b = triangles[t, k]
            digest = u32((a + b) * u32(0x9E3779B1) + a * b * u32(0x85EBCA6B))
            slot = digest * size >> np.uint64(32)
            edges[count, 0], edges[count, 1], edges[count, 2], edges[count, 3] = a, b, t, none
            other = choose(table[slot] < count, table[slot], count)
            is_twin = (edges[other, 0] == b) & (edges[other, 1] == a) & (edges[other, 3] == none)
            table[slot] = edge = choose(is_twin, other, count)
            edges[edge, 3] = choose(is_twin, u32(t), none)
            count, a = u32(count + (not is_twin)), b
    canvas.facings[none], canvas.triangle_count, canvas.edge_count = 0, none, count


@inlined
def _find_contours(canvas: Canvas, direction: Vector) -> int:
    edges, facings, contours = canvas.edges, canvas.facings, canvas.contours
    normals = canvas.normals
    x, y, z = np.float32(direction[0]), np.float32(direction[1]), np.float32(direction[2])
    for t in range(canvas.triangle_count):
        facings[t] = 1 if normals[0, t] * x + normals[1, t] * y + normals[2, t] * z > 0 else -1
    count = u32(0)
    for e in range(canvas.edge_count):
        change = facings[edges[e, 2]] - facings[edges[e, 3]]
        contours[count, 0], contours[count, 1] = e, change
        count = u32(count + (change != 0))
    return count


@helper
def cover_along(places: Array, canvas: Canvas, direction: Vector) -> tuple[float, float]:
    """Return the loaded triangles' cover along a unit vector, and about how wide the things are.

    The cover is the exact sum of their areas, times the share of that which no other hides. Only
    that share is sampled, so parts that fall between the samples still count.
    """
    canvas.contour_count = count = _find_contours(canvas, direction)
    ends, image, depths = canvas.ends, canvas.image, canvas.depths
    across = cross(direction, _ASKEW)
    across = scaled(across, 1 / math.sqrt(dot(across, across)))
    up = cross(direction, across)
    left, right, bottom, top = np.inf, -np.inf, np.inf, -np.inf
    for i in range(count):
        for k in range(2):
            place = row(places, canvas.edges[u32(canvas.contours[i, 0]), k])
            ends[i, 2 * k] = x = dot(place, across)
            ends[i, 2 * k + 1] = y = dot(place, up)
            left, right = lesser(left, x), greater(right, x)
            bottom, top = lesser(bottom, y), greater(top, y)
    if not (left < right and bottom < top):
        canvas.contour_count = 0
        return 0.0, 0.0

    wanted = greater(math.sqrt(_SAMPLES_PER_CONTOUR * count), 1.0 * _LEAST_SIDE)
    canvas.side = side = u32(u32(lesser(wanted, 1.0 * _MOST_SIDE)) & ~15)
    x_scale, y_scale = side / (right - left), side / (top - bottom)
    for at in range(side * (side + u32(1))):
        image[at] = 0
    area, fragments = 0.0, 0
    for i in range(count):
        x0, y0 = (ends[i, 0] - left) * x_scale, (ends[i, 1] - bottom) * y_scale
        x1, y1 = (ends[i, 2] - left) * x_scale, (ends[i, 3] - bottom) * y_scale
        ends[i, 0], ends[i, 1], ends[i, 2], ends[i, 3] = x0, y0, x1, y1
        area += canvas.contours[i, 1] * (x0 * y1 - x1 * y0) / 2
        change = choose(y0 < y1, canvas.contours[i, 1], -canvas.contours[i, 1])
        first, end = u32(lesser(y0, y1) + 0.5), u32(greater(y0, y1) + 0.5)
        slope = (x1 - x0) / (abs(y1 - y0) + 1e-30) * choose(y0 < y1, 1.0, -1.0)
        for line in range(first, end):
            column = u32(greater(0.0, lesser(x0 + (line + 0.5 - y0) * slope + 0.5, 1.0 * side)))
            image[column * side + line] += change
            fragments += change * np.int64(column)

    for line in range(side):
        depths[line] = 0
    covered = runs = np.int32(0)
    for column in range(side + u32(1)):
        for line in range(side):
            before, at = depths[line], column * side + line
            depths[line] = image[at] = after = np.int32(before + image[at])
            covered = np.int32(covered + (after != 0))
            runs = np.int32(runs + ((after != 0) & (before == 0)))
    seen = abs(area) * (covered + 1) / (abs(1.0 * fragments) + 1)
    return seen / (x_scale * y_scale), (covered + 1) / (runs + 1) / x_scale
