"""Writing patches as the clusters of pages."""

from typing import NamedTuple

import numpy as np

from vastmesh.asset.encoding.batch import CLUSTER_WORDS
from vastmesh.core.arrays import Array
from vastmesh.core.jit import allocating_helper, allocating_kernel, ieee_helper
from vastmesh.core.pages.layout import MAX_CLUSTER_TRIANGLES, PAGE_WORDS, ClusterFlag
from vastmesh.core.pages.normals import octahedral_bits
from vastmesh.world.rasters.grid import Window
from vastmesh.world.terrain.lod.field import Field, place_of
from vastmesh.world.terrain.lod.patches import (
    CLUSTER_VERTICES,
    Tessellation,
    cluster_triangles,
    patch_at,
)

_WIDE, _UVS = ClusterFlag.WIDE.value, (ClusterFlag.UVS | ClusterFlag.PLANAR_UVS).value


class Quantizer(NamedTuple):
    """From columns, rows and heights to the position grid, whose x is east, y north and z up."""

    center_column: int
    center_row: int
    cell_steps: int
    scale: float
    offset: float
    """z is `height * scale + offset`."""


@allocating_kernel
def write_groups(
    field: Field,
    mesh: Tessellation,
    has_ground: Array,
    quantizer: Quantizer,
    own: Window,
    groups: Array,
    pages: Array,
    ends: Array,
) -> None:
    """Write groups' clusters, or their face ids, to rows of int32 `pages`.

    Args:
        field: Vertices take `filled`, which at level 0 must keep its holes, and normals `samples`.
        own: The samples whose cells the face ids count.
        groups: (N, 8): a group's level, its apex's column and row, a bit for each direction that
            has a patch, the word of its first cluster record, its row of `pages`, whether that
            takes face ids, and what `ClusterFlag.PLANAR_UVS` points to, or 0 for no uvs.
        ends: The first free word of each page, which it moves on.
    """
    unwanted = np.empty(PAGE_WORDS, np.int32)
    for group in groups:
        row = group[5]
        page, faces = (unwanted, pages[row]) if group[6] else (pages[row], unwanted)
        ends[row] = _write_group(
            field, mesh, has_ground, quantizer, own, group, ends[row], page, faces
        )


@allocating_helper
def _write_group(
    field: Field,
    mesh: Tessellation,
    has_ground: Array,
    quantizer: Quantizer,
    own: Window,
    group: Array,
    end: int,
    page: Array,
    faces: Array,
) -> int:
    """Return the word after the last that was written."""
    level, x, y, directions = group[0], group[1], group[2], group[3]
    record, uv_word = group[4], group[7]
    vertices = np.empty((CLUSTER_VERTICES, 3))
    kept = np.empty(MAX_CLUSTER_TRIANGLES, np.int64)
    is_used = np.empty(CLUSTER_VERTICES, np.bool_)
    flags = _WIDE | _UVS * (uv_word > 0)
    for number in range(4 * len(mesh.corners)):
        direction, cluster = divmod(number, len(mesh.corners))
        if not directions >> direction & 1:
            continue
        patch = patch_at(level, x, y, direction)
        count = cluster_triangles(
            field, field.filled, mesh, has_ground, patch, cluster, vertices, kept
        )
        if not count:
            continue
        triangle_word, vertex_word = end, end + count + 3 & ~3
        end = vertex_word + 4 * CLUSTER_VERTICES
        _write_vertices(field, mesh, quantizer, level, cluster, vertices, page[vertex_word:])
        for axis in range(3):
            page[record + axis], page[record + 3 + axis] = 2**31 - 1, -(2**31)
        is_used[:] = False
        for k in range(count):
            corners = mesh.corners[cluster, kept[k]]
            a, b, c = corners[0], corners[1], corners[2]
            page[triangle_word + k] = a | b << 8 | c << 16
            faces[triangle_word + k] = _face(own, vertices, a, b, c)
            for corner in corners:
                is_used[corner] = True
                for axis in range(3):
                    value = page[vertex_word + 4 * corner + axis]
                    page[record + axis] = min(page[record + axis], value)
                    page[record + 3 + axis] = max(page[record + 3 + axis], value)
        # A vertex that no triangle uses must still lie in the cluster's box.
        used_word = vertex_word + 4 * mesh.corners[cluster, kept[0], 0]
        for v in range(CLUSTER_VERTICES):
            for word in range(0 if is_used[v] else 4):
                page[vertex_word + 4 * v + word] = page[used_word + word]
        page[record + 7] = count | CLUSTER_VERTICES - 1 << 8 | flags << 16
        page[record + 8] = triangle_word | vertex_word << 16
        page[record + 9] = uv_word << 16
        record += CLUSTER_WORDS
    return end


@ieee_helper
def _face(own: Window, vertices: Array, a: int, b: int, c: int) -> int:
    """Return twice the number of a full-detail triangle's cell, plus 1 for its southern half.

    One on a rim has the number of the nearest cell inside.
    """
    column = int(vertices[a, 0] + vertices[b, 0] + vertices[c, 0]) // 3
    row, lower = divmod(int(vertices[a, 1] + vertices[b, 1] + vertices[c, 1]), 3)
    row_cells = own.right - own.left - 1
    column = min(max(column - own.left, 0), row_cells - 1)
    row = min(max(row - own.top, 0), own.bottom - own.top - 2)
    return 2 * (row * row_cells + column) + lower - 1


@ieee_helper
def _write_vertices(
    field: Field,
    mesh: Tessellation,
    quantizer: Quantizer,
    level: int,
    cluster: int,
    vertices: Array,
    words: Array,
) -> None:
    """Write wide vertices. Normals are taken over a segment's length, so they do not alias.

    The patches on both sides of an edge agree on that length, so their shading meets too.
    """
    steps = quantizer.cell_steps
    for v in range(CLUSTER_VERTICES):
        column, row, height = int(vertices[v, 0]), int(vertices[v, 1]), vertices[v, 2]
        is_on_base = mesh.vertices[cluster, v, 0] + mesh.vertices[cluster, v, 1] == mesh.segments
        reach = 1 << (level + is_on_base) // 2
        east, south = _slopes(field, column, row, height, reach)
        z = 0.0 if np.isnan(height) else height * quantizer.scale + quantizer.offset
        words[4 * v] = (column - quantizer.center_column) * steps
        words[4 * v + 1] = (quantizer.center_row - row) * steps
        words[4 * v + 2] = np.floor(z + 0.5)
        words[4 * v + 3] = octahedral_bits(-east, south, steps / quantizer.scale, 1)


@ieee_helper
def _slopes(field: Field, column: int, row: int, height: float, reach: int) -> tuple[float, float]:
    """Return the rise for each cell eastwards and southwards, from the neighbours that are known.

    A vertex over a hole has few, so it takes in the rows and the columns beside it.
    """
    # From the last row or column, a lattice's previous one may be nearer than a segment.
    columns = max(column - 1 & -reach, 0), column, min(column + reach, field.last_column)
    rows = max(row - 1 & -reach, 0), row, min(row + reach, field.last_row)
    is_hole = int(np.isnan(field.samples[place_of(field, column, row)]))
    east = across = south = down = 0.0
    for line in range(1 - is_hole, 2 + is_hole):
        on_row = field.samples[place_of(field, column, rows[line])] if line != 1 else height
        on_column = field.samples[place_of(field, columns[line], row)] if line != 1 else height
        for side in range(0, 3, 2):
            step = field.samples[place_of(field, columns[side], rows[line])] - on_row
            if not np.isnan(step):
                east, across = east + (side - 1) * step, across + abs(columns[side] - column)
            step = field.samples[place_of(field, columns[line], rows[side])] - on_column
            if not np.isnan(step):
                south, down = south + (side - 1) * step, down + abs(rows[side] - row)
    return east / max(across, 1.0), south / max(down, 1.0)
