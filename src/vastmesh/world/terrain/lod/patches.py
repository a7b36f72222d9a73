"""Terrain patches: right triangles, all tessellated alike.

Halving a patch again and again, always through the longest edge, gives its triangles. So all its
edges have as many segments, and it meets its children and their neighbours without cracks (Cignoni
et al., "BDAM: Batched Dynamic Adaptive Meshes", 2003). A patch is named by its level, its right
angle (the apex) and the direction of its first leg; the second leg is a quarter turn to the left.

The legs of an even level run along the grid, and its squares have one diagonal. Those of an odd
level run across it, and its squares have a vertex in the middle.

Vertices beyond the last row or column are pulled back onto it, which keeps the outline of a grid
of any size exact at every level. Triangles that this flattens are left out.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from vastmesh.core.arrays import Array
from vastmesh.core.jit import ieee_helper
from vastmesh.core.pages.layout import MAX_CLUSTER_TRIANGLES
from vastmesh.world.terrain.lod.field import Field, place_of, square_of

LEGS = np.array([[(1, 0), (0, -1), (-1, 0), (0, 1)], [(1, 1), (1, -1), (-1, -1), (-1, 1)]])
"""[level % 2, direction]: a segment of the first leg, in steps of the lattice across and down."""

CLUSTER_VERTICES = 81


class Tessellation(NamedTuple):
    """What the patches of a terrain share."""

    segments: int
    vertices: Array
    """(clusters, 81, 2): in segments along the two legs."""
    corners: Array
    """(clusters, 128, 3)."""


@cache
def tessellate(segments: int) -> Tessellation:
    """Take 16 or 32 segments an edge. The four patches of a group fill a page at 32."""
    triangles = np.array([[0, 0, segments, 0, 0, segments]])
    while len(triangles) < segments**2:
        apex, a, b = triangles[:, :2], triangles[:, 2:4], triangles[:, 4:]
        triangles = np.hstack([(a + b) // 2, apex, a, (a + b) // 2, b, apex]).reshape(-1, 6)
    clusters = triangles.reshape(-1, 3 * MAX_CLUSTER_TRIANGLES, 2)
    parts = [np.unique(cluster, axis=0, return_inverse=True) for cluster in clusters]
    vertices, corners = map(np.array, zip(*parts, strict=True))
    return Tessellation(segments, vertices, corners.reshape(len(clusters), -1, 3))


def lattice_step(level: int) -> int:
    """Return the distance in cells between the rows, and the columns, that have vertices."""
    return 1 << level // 2


def square_size(level: int) -> int:
    """Return the side in cells of the squares that a level is made of."""
    return 1 << (level + 1) // 2


Patch = tuple[int, int, int, int, int]
"""The level, the apex's column and row, and a segment of the first leg in cells across and down."""


@ieee_helper
def patch_at(level: int, x: int, y: int, direction: int) -> Patch:
    leg = LEGS[level % 2, direction]
    return level, x, y, leg[0] << level // 2, leg[1] << level // 2


@ieee_helper
def cluster_triangles(
    field: Field,
    heights: Array,
    mesh: Tessellation,
    has_ground: Array,
    patch: Patch,
    cluster: int,
    vertices: Array,
    kept: Array,
) -> int:
    """Write a cluster's vertices as column, row and height, and the triangles that it keeps.

    `heights` is one of the field's arrays. `has_ground` is that of the level's squares, or empty
    if all have.
    """
    level, x, y, ax, ay = patch
    for v in range(CLUSTER_VERTICES):
        i, j = mesh.vertices[cluster, v, 0], mesh.vertices[cluster, v, 1]
        column = min(x + i * ax + j * ay, field.last_column)
        row = min(y + i * ay - j * ax, field.last_row)
        vertices[v, 0], vertices[v, 1] = column, row
        vertices[v, 2] = heights[place_of(field, column, row)]
    count = 0
    for t in range(MAX_CLUSTER_TRIANGLES):
        a, b, c = (
            mesh.corners[cluster, t, 0],
            mesh.corners[cluster, t, 1],
            mesh.corners[cluster, t, 2],
        )
        area = (vertices[b, 0] - vertices[a, 0]) * (vertices[c, 1] - vertices[a, 1])
        area -= (vertices[b, 1] - vertices[a, 1]) * (vertices[c, 0] - vertices[a, 0])
        if area == 0 or np.isnan(vertices[a, 2] + vertices[b, 2] + vertices[c, 2]):
            continue
        if level and len(has_ground):
            column = int(vertices[a, 0] + vertices[b, 0] + vertices[c, 0]) // 3
            row = int(vertices[a, 1] + vertices[b, 1] + vertices[c, 1]) // 3
            if not has_ground[square_of(field, column, row, (level + 1) // 2)]:
                continue
        kept[count] = t
        count += 1
    return count
