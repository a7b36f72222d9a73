"""The connected parts of a patch, and how a crowd of small ones is thinned.

Collapsing a box, a strut or a leaf changes the area that it hides. So each part has a limit to how
far its shape may change, and going beyond has a high price. Instead, similar parts are paired: one
of each pair vanishes whole, and the other grows by its area (after Cook et al., "Stochastic
Simplification of Aggregate Detail", 2007).
"""

import math

import numpy as np

from vastmesh.bake.simplification import quadric
from vastmesh.bake.simplification.patch import END, Patch
from vastmesh.core.arrays import Array
from vastmesh.core.jit import (
    Record,
    Vector,
    add,
    dot,
    greater,
    helper,
    inlined,
    scaled,
    squared_distance,
    sub,
    u16,
    xyz,
)

COVER_WIDTHS = 12.0
"""A change of cover counts as an error of this many times the width of what changes. At one pixel
of error, things then keep their cover down to a tenth of a pixel."""

_SHAPE_SHARE = 0.2
"""How far a part's surface may move at one level, as a share of its width."""
_LONGEST_WIDTHS = 64.0
"""A longer part is not paired: it could vanish only long after it had become too thin to see."""
_SIMILAR_SIZE = 2.0
_CANDIDATES = 48
"""Parts come in the order of their clusters, so the nearest is mostly among the next few."""

Matrix = tuple[Vector, Vector, Vector]
_IDENTITY = (1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0)


@helper
def find_parts(patch: Patch, point_count: int, count: int, materials: Array) -> int:
    """Fill `patch.parts` for a patch that has its planes and outlines, and return their count."""
    points = patch.points
    parts = patch.parts[: _label(patch, point_count, count, len(materials))]
    for part in parts:
        part.x = part.y = part.z = part.nx = part.ny = part.nz = part.area = part.radius = 0.0
        part.first, part.point_count, part.partner, part.room = END, 0, -1, np.inf
        part.locked = part.rimmed = part.paired = part.gone = False
    for p in range(point_count):
        point, part = points[p], parts[points[p].part]
        if point.valence:
            part.x, part.y, part.z = add(xyz(part), xyz(point))
            part.nx, part.ny, part.nz = part.nx + point.nx, part.ny + point.ny, part.nz + point.nz
            part.area += quadric.total_weight(patch.planes[p])
            part.locked |= point.locked
            part.rimmed |= point.on_rim
            part.point_count += 1
            point.next_in_part, part.first = part.first, p
    for part in parts:
        _describe(points, part, len(parts) == 1)
    for i in range(len(parts)):
        _pair(patch, materials, parts, i)
    return len(parts)


@helper
def _label(patch: Patch, point_count: int, count: int, row_count: int) -> int:
    """Number the parts of `count` sound triangles in `row_count` rows, and return their count."""
    points, border_count = patch.points, 0
    for p in range(point_count):
        points[p].part = 0
        border_count += points[p].winding != 0
    if (
        2 * point_count - count - border_count == 2
    ):  # By Euler's formula it is one disc, as most are.
        return 1
    parents = patch.numbers
    for p in range(point_count):
        parents[p] = p
    for t in range(row_count):
        corner = patch.corners[3 * t]
        if corner.point != END:
            a, b = _root(parents, corner.point), _root(parents, corner.ahead)
            c = _root(parents, corner.behind)
            parents[a] = parents[b] = parents[c] = min(min(a, b), c)
    found = 0
    for p in range(point_count):
        root = _root(parents, u16(p))
        if points[p].valence:
            points[p].part = found if root == p else points[root].part
            found += root == p
    return max(found, 1)


@inlined
def _root(parents: Array, p: int) -> int:
    while parents[p] != p:
        parents[p] = parents[parents[p]]
        p = parents[p]
    return p


@helper
def _describe(points: Array, part: Record, is_alone: bool) -> None:
    """Turn a part's sums into its centre and size, and set its limit and price."""
    part.x, part.y, part.z = scaled(xyz(part), 1 / (part.point_count + 1e-30))
    facing = (part.nx, part.ny, part.nz)
    part.is_sheet = part.locked and 4 * dot(facing, facing) > part.area * part.area
    part.limit = part.price = np.inf
    if part.is_sheet and not part.rimmed:
        return  # A piece of a larger surface, whose outline the locks hold.
    reach, p = 1e-30, part.first
    while p != END:
        reach, p = (
            greater(reach, squared_distance(xyz(points[p]), xyz(part))),
            points[p].next_in_part,
        )
    part.radius = math.sqrt(reach)
    # That is about the width of a strip, a rod or a ball.
    part.width = part.area / 6 / (2 * part.radius) / (1 if part.rimmed else 3)
    if not is_alone:
        part.limit, part.price = (_SHAPE_SHARE * part.width) ** 2, (COVER_WIDTHS * part.width) ** 2
    if 2 * part.radius < _LONGEST_WIDTHS * part.width:  # Its like should vanish in pairs first.
        part.price = greater(part.price, (4 * part.radius) ** 2)


@inlined
def _is_single(part: Record) -> bool:
    return not part.locked and not part.paired and 2 * part.radius < _LONGEST_WIDTHS * part.width


@inlined
def _material(patch: Patch, materials: Array, part: Record) -> int:
    material: int = materials[patch.corners[patch.points[part.first].fan].triangle]
    return material


@helper
def _pair(patch: Patch, materials: Array, parts: Array, i: int) -> None:
    """Pair a part with the nearest later one of its size and material."""
    part, nearest, least = parts[i], i, np.inf
    if not _is_single(part):
        return
    for j in range(i + 1, min(i + 1 + _CANDIDATES, len(parts))):
        other = parts[j]
        distance, ratio = squared_distance(xyz(part), xyz(other)), part.radius / other.radius
        is_like = (
            distance < least and _is_single(other) and greater(ratio, 1 / ratio) < _SIMILAR_SIZE
        )
        if is_like and _material(patch, materials, part) == _material(patch, materials, other):
            nearest, least = j, distance
    if nearest == i:
        return
    # Each stays with a chance in proportion to its area, which favours no kind of part.
    chance = (patch.points[part.first].id * 0x2545F4914F6CDD1D >> 40 & 0xFFFFFF) / 0x1000000
    stays = chance * (part.area + parts[nearest].area) < part.area
    going, staying = (parts[nearest], part) if stays else (part, parts[nearest])
    going.paired = staying.paired = True
    going.partner = i if stays else nearest
    # Equal parts must not vanish in order of place.
    going.price = (2 * going.radius) ** 2 * (1 + chance * 4096 % 1.0)
    staying.price = greater(staying.price, 2 * going.price)


@helper
def remove_part(patch: Patch, part: Record) -> int:
    """Merge a part into its first point, and return the count of triangles that are gone."""
    points, corner_count, p = patch.points, 0, part.first
    while p != END:
        point = points[p]
        link = point.fan if point.valence else u16(END)
        while link != END:
            patch.corners[3 * patch.corners[link].triangle].point = END
            link, corner_count = patch.corners[link].link, corner_count + 1
        point.valence, point.fan, point.heir, p = 0, END, part.first, point.next_in_part
    part.gone = True
    return corner_count // 3


@helper
def grow_partners(points: Array, parts: Array) -> bool:
    """Give the area of each part that vanished to its partner. Return whether there was any."""
    is_thinned = False
    for part in parts:
        if part.gone:
            growth = math.sqrt(1 + part.area / parts[part.partner].area) - 1
            stretch_part(points, parts[part.partner], _IDENTITY, growth)
            is_thinned = True
    return is_thinned


@helper
def stretch_part(points: Array, part: Record, strain: Matrix, share: float) -> None:
    """Apply a share of a strain to a part, about its centre."""
    p = part.first
    while p != END:
        point = points[p]
        arm = sub(xyz(point), xyz(part))
        shift = dot(strain[0], arm), dot(strain[1], arm), dot(strain[2], arm)
        point.x, point.y, point.z = add(xyz(point), scaled(shift, share))
        p = point.next_in_part


@helper
def inflate_part(points: Array, part: Record, distance: float) -> None:
    """Move a part's free points along their normals."""
    p = part.first
    while p != END:
        point = points[p]
        normal = point.nx, point.ny, point.nz
        if not point.locked:
            shift = scaled(normal, distance / (math.sqrt(dot(normal, normal)) + 1e-30))
            point.x, point.y, point.z = add(xyz(point), shift)
        p = point.next_in_part
