"""Cutting again the fans of concave polygons."""

import numpy as np
from mapbox_earcut import triangulate_float64

from vastmesh.core.arrays import Array
from vastmesh.core.jit import ieee_helper, ieee_kernel
from vastmesh.formats.polygons.sweep import swept

_MOST_CLIPPED_CORNERS = 512
"""Clipping ears copes with any outline, but takes time quadratic in its corners."""


def recut(positions: Array, fans: Array, tables: list[Array]) -> None:
    """Rewrite the rows of each (T, 3) table, faces first, that belong to a folded fan.

    `fans` holds each polygon's first triangle and its count of corners.
    """
    faces = tables[0]
    normals = np.empty((len(fans), 3))
    folded = np.empty(len(fans), np.bool_)
    _find_folds(positions, faces, fans, normals, folded)

    quads = fans[folded & (fans[:, 1] == 4), 0]
    for table in tables:  # a quad has only one other diagonal
        (a, b, c), d = table[quads].T, table[quads + 1, 2]
        table[quads], table[quads + 1] = np.stack([a, b, d], 1), np.stack([b, c, d], 1)

    for polygon in np.flatnonzero(folded & (fans[:, 1] > 4)):
        first, size = fans[polygon]
        rows = slice(first, first + size - 2)
        corners = _triangles(positions[_outline(faces[rows])], normals[polygon])
        for table in tables:
            table[rows] = _outline(table[rows])[corners]


def _outline(fan: Array) -> Array:
    return np.concatenate([fan[0, :2], fan[:, 2]])


def _triangles(points: Array, normal: Array) -> Array:
    """Return (n − 2, 3) corner numbers. Corners that enclose no area give degenerate triangles."""
    flat = np.delete(points.astype(np.float64) - points[0], np.abs(normal).argmax(), axis=1)
    found = swept(flat) if len(flat) > _MOST_CLIPPED_CORNERS else None
    if found is None:
        found = triangulate_float64(flat, np.array([len(flat)], np.uint32)).reshape(-1, 3)
    corners = np.zeros((len(flat) - 2, 3), np.int64)
    # Corners in rising order turn the way that the polygon does.
    corners[: len(found)] = np.sort(found[: len(corners)], axis=1)
    return corners


@ieee_helper
def _area_vector(positions: Array, faces: Array, row: int) -> tuple[float, float, float]:
    a, b, c = faces[row, 0], faces[row, 1], faces[row, 2]
    x, y, z = np.float64(positions[a, 0]), np.float64(positions[a, 1]), np.float64(positions[a, 2])
    ux, uy, uz = positions[b, 0] - x, positions[b, 1] - y, positions[b, 2] - z
    vx, vy, vz = positions[c, 0] - x, positions[c, 1] - y, positions[c, 2] - z
    return uy * vz - uz * vy, uz * vx - ux * vz, ux * vy - uy * vx


@ieee_kernel
def _find_folds(positions: Array, faces: Array, fans: Array, normals: Array, folded: Array) -> None:
    """Find each polygon's normal, and whether a triangle of its fan faces against it."""
    for polygon in range(len(fans)):
        first = fans[polygon, 0]
        end = first + fans[polygon, 1] - 2
        nx = ny = nz = 0.0
        for row in range(first, end):
            x, y, z = _area_vector(positions, faces, row)
            nx, ny, nz = nx + x, ny + y, nz + z
        normals[polygon, 0], normals[polygon, 1], normals[polygon, 2] = nx, ny, nz
        folded[polygon] = False
        for row in range(first, end):
            x, y, z = _area_vector(positions, faces, row)
            folded[polygon] |= x * nx + y * ny + z * nz < 0
