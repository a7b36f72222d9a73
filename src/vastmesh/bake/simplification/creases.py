"""Dropping the creases that simplification has flattened.

A point that absorbs its neighbours keeps those of their wedges that have no heir. On a rough
surface they would pile up, until every corner had the normal of some long-gone facet.
"""

import math

import numpy as np

from vastmesh.bake.ingest.normals import CREASE_COSINE
from vastmesh.bake.simplification.patch import END, Patch, face_normal
from vastmesh.core.arrays import Array
from vastmesh.core.jit import choose, dot, greater, helper, inlined, row

_WORSE_FIT = 4.0
"""In 1 − cosine, so about twice the angle. A crisp crease fits its faces far better than that."""


@helper
def drop_faded_creases(
    normals: Array, uvs: Array, colors: Array, patch: Patch, point_count: int
) -> None:
    """Give a corner its point's main wedge, if that fits its triangle nearly as well as its own."""
    points, corners = patch.points, patch.corners
    for p in range(point_count):
        point = points[p]
        if point.locked or not point.split or not point.valence:
            continue
        main, best, link = point.wedge, -np.inf, point.fan
        while link != END:
            fit = dot(row(normals, corners[link].wedge), (point.nx, point.ny, point.nz))
            main, best = choose(fit > best, corners[link].wedge, main), greater(fit, best)
            link = corners[link].link
        link = point.fan
        while link != END:
            corner = corners[link]
            face, link = face_normal(points, corner), corner.link
            size = math.sqrt(dot(face, face))
            own, other = dot(row(normals, corner.wedge), face), dot(row(normals, main), face)
            near = (other > CREASE_COSINE * size) & (size - other < _WORSE_FIT * (size - own))
            fits = (near | (other > own)) & _look_alike(uvs, colors, corner.wedge, main)
            corner.wedge = choose(fits, main, corner.wedge)


@inlined
def _look_alike(uvs: Array, colors: Array, a: int, b: int) -> bool:
    """Return whether two wedges differ in nothing but their normals."""
    same = True
    if len(uvs):
        same = (uvs[a, 0] == uvs[b, 0]) & (uvs[a, 1] == uvs[b, 1])
    if len(colors):
        for k in range(4):
            same &= colors[a, k] == colors[b, k]
    return same
