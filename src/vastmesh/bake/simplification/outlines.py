"""The lines on a surface that must stay in place, though moving them would not move the surface:
open borders, folds, seams of texture or material, and edges of colour.

Each adds a plane that stands upright on the surface to the points on it. The weights are absolute,
so the sum over a point's planes is a squared length that counts as error.
"""

import math

from vastmesh.bake.simplification import quadric
from vastmesh.bake.simplification.patch import END, Patch, face_normal, next_corner, previous_corner
from vastmesh.bake.surface import contrast
from vastmesh.core.arrays import Array
from vastmesh.core.jit import (
    Vector,
    cross,
    dot,
    greater,
    helper,
    inlined,
    lesser,
    scaled,
    sub,
    u16,
    xyz,
)

# A point that slides along a line leaves the line half as far from it as from its old edges, a
# quarter when squared. A corner that is cut off lies farther.
_RIM_WEIGHT = 0.4
_SEAM_WEIGHT = 0.1
_GRADIENT_WEIGHT = 0.2
_FOLD_COSINE = -0.8

# Distances between sRGB bytes.
_FULL_CONTRAST = 360.0
_LEAST_CONTRAST = 4.0


@helper
def add_outlines(
    uvs: Array, colors: Array, materials: Array, textured: bool, patch: Patch, point_count: int
) -> None:
    """Fill `patch.outlines`, once its planes are filled. Its triangles have these `materials`."""
    points, corners = patch.points, patch.corners
    mixed, colored = False, len(colors) > 0
    for t in range(len(materials)):
        mixed |= materials[t] != materials[0]
        if colored and corners[3 * t].point != END:
            _add_gradient(colors, patch, 3 * t)
    for p in range(point_count):
        point = points[p]
        mean = (point.nx, point.ny, point.nz)
        folded = dot(mean, mean) < 0.2 * quadric.total_weight(patch.planes[p]) ** 2
        point.suspect = (point.split & (textured | colored)) | (point.winding != 0) | folded
        link = point.fan if mixed else u16(END)
        while link != END:
            first, other = corners[point.fan], corners[link]
            point.suspect |= materials[other.triangle] != materials[first.triangle]
            link = other.link
    for p in range(point_count):
        link = points[p].fan if points[p].suspect else u16(END)
        while link != END:
            ahead = points[corners[link].ahead]
            if ahead.suspect and not (ahead.locked and points[p].locked):
                _add_edge(uvs, colors, materials, textured, patch, link)
            link = corners[link].link


@helper
def _seam_weight(uvs: Array, colors: Array, textured: bool, a: int, b: int) -> float:
    """Return the weight of the seam between two wedges of one point, or 0 if they look alike."""
    if textured and (uvs[a, 0] != uvs[b, 0] or uvs[a, 1] != uvs[b, 1]):
        return _SEAM_WEIGHT
    if len(colors):
        return _RIM_WEIGHT * visibility(contrast(colors, a, b))
    return 0.0


@helper
def _add_edge(
    uvs: Array, colors: Array, materials: Array, textured: bool, patch: Patch, link: int
) -> None:
    """Hold the edge ahead of a corner in place, unless the surface goes on unchanged across it."""
    points, corners = patch.points, patch.corners
    corner, far_wedge = corners[link], corners[next_corner(link)].wedge
    normal = face_normal(points, corner)
    weight, rim = _RIM_WEIGHT, True
    at = points[corner.point].fan
    while at != END:
        other = corners[at]
        opposed = other.behind == corner.ahead
        if at != link and (opposed or other.ahead == corner.ahead):
            beyond = face_normal(points, other)
            least = _FOLD_COSINE * math.sqrt(dot(normal, normal) * dot(beyond, beyond))
            if dot(normal, beyond) * (1 if opposed else -1) >= least:
                rim = False
                if materials[other.triangle] == materials[corner.triangle]:
                    far = corners[previous_corner(at) if opposed else next_corner(at)]
                    near_seam = _seam_weight(uvs, colors, textured, corner.wedge, other.wedge)
                    far_seam = _seam_weight(uvs, colors, textured, far_wedge, far.wedge)
                    weight = lesser(weight, greater(near_seam, far_seam))
        at = other.link

    across = cross(sub(xyz(points[corner.ahead]), xyz(points[corner.point])), normal)
    for p in (corner.point, corner.ahead):
        _hold(patch, p, across, weight / (2 - rim))  # Both sides of a seam add it.
        points[p].on_rim |= rim


@helper
def _add_gradient(colors: Array, patch: Patch, first: int) -> None:
    """Keep a triangle's points from moving up or down its slope of colour."""
    points, corners = patch.points, patch.corners
    wedges = corners[first].wedge, corners[first + 1].wedge, corners[first + 2].wedge
    to_b, to_c = contrast(colors, wedges[0], wedges[1]), contrast(colors, wedges[0], wedges[2])
    change = greater(to_b, to_c)
    if change < _LEAST_CONTRAST**2:
        return
    corner = corners[first]
    at = xyz(points[corner.point])
    b, c = sub(xyz(points[corner.ahead]), at), sub(xyz(points[corner.behind]), at)
    # How far the lesser change of colour goes along the greater.
    lesser_change = (to_b + to_c - contrast(colors, wedges[1], wedges[2])) / 2
    at_b, at_c = (change, lesser_change) if to_b > to_c else (lesser_change, change)
    level = sub(scaled(c, at_b), scaled(b, at_c))
    seen = visibility(change)
    weight = seen * (_GRADIENT_WEIGHT + seen * (_RIM_WEIGHT - _GRADIENT_WEIGHT))  # At most, a rim.
    for p in (corner.point, corner.ahead, corner.behind):
        _hold(patch, p, cross(level, cross(b, c)), weight)


@inlined
def visibility(squared_contrast: float) -> float:
    """Return how much a moved edge between two colours counts, from 0 to 1."""
    return lesser(1.0, squared_contrast / _FULL_CONTRAST**2)


@helper
def _hold(patch: Patch, p: int, normal: Vector, weight: float) -> None:
    """Add a plane through point `p` to its outlines."""
    if weight > 0 and dot(normal, normal) > 0:
        if not patch.points[p].on_outline:
            quadric.clear(patch.outlines[p])
        patch.points[p].on_outline = True
        quadric.add_plane(patch.outlines[p], normal, weight / dot(normal, normal))
