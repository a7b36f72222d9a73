"""What a collapse does to the wedges of the point that it removes: its normal, colour and uv."""

import math

import numpy as np

from vastmesh.bake.simplification import quadric
from vastmesh.bake.simplification.outlines import visibility
from vastmesh.bake.simplification.patch import END, Patch, next_corner, previous_corner
from vastmesh.bake.surface import contrast
from vastmesh.core.arrays import Array
from vastmesh.core.jit import (
    Vector,
    add,
    choose,
    dot,
    greater,
    helper,
    inlined,
    lesser,
    row,
    scaled,
    squared_distance,
    sub,
    u16,
    u32,
    xyz,
)

WedgeMap = tuple[int, int, int, int]
_Mapped = tuple[Vector, Vector]
"""A position and its uv."""


@helper
def texture_slip(uvs: Array, points: Array, corners: Array, u: int, v: int, coarse: bool) -> float:
    """Return the squared distance by which the texture moves if `u` merges into `v`.

    That is measured at `u`. In a `coarse` patch, where one edge can span a whole wave of the
    mapping, it is measured in the middle of the longest new edge too.
    """
    here, there = xyz(points[u]), xyz(points[v])
    best, slip, heirs = -np.inf, 0.0, wedge_map(corners, points[u].fan, v)
    link, longest, length = points[u].fan, u16(END), 0.0
    while link != END:
        at, corner, link = link, corners[link], corners[link].link
        if corner.ahead == v or corner.behind == v:
            continue
        start, wanted = _uv(uvs, mapped_wedge(heirs, corner.wedge)), _uv(uvs, corner.wedge)
        inside, miss = _miss(uvs, points, corners, at, (there, start), (here, wanted))
        best, slip = greater(inside, best), choose(inside > best, miss, slip)
        reach = squared_distance(there, xyz(points[corner.ahead]))
        longest, length = choose(reach > length, at, longest), greater(reach, length)

    if coarse and longest != END:
        edge, best, across = corners[longest], -np.inf, 0.0
        ends = add(
            _uv(uvs, mapped_wedge(heirs, edge.wedge)), _uv(uvs, corners[next_corner(longest)].wedge)
        )
        middle = scaled(add(there, xyz(points[edge.ahead])), 0.5), scaled(ends, 0.5)
        link = points[u].fan
        while link != END:
            if corners[link].wedge == edge.wedge:
                inside, miss = _miss(
                    uvs, points, corners, link, (here, _uv(uvs, edge.wedge)), middle
                )
                best, across = greater(inside, best), choose(inside > best, miss, across)
            link = corners[link].link
        slip = greater(slip, across)
    return lesser(slip, squared_distance(here, there))


@inlined
def _uv(uvs: Array, wedge: int) -> Vector:
    return 1.0 * uvs[wedge, 0], 1.0 * uvs[wedge, 1], 0.0


@helper
def _miss(
    uvs: Array, points: Array, corners: Array, at: int, apex: _Mapped, sample: _Mapped
) -> tuple[float, float]:
    """Map a sample through the triangle of corner `at`, with that corner moved to `apex`.

    Returns the sample's least barycentric weight, and the squared distance on the surface between
    its own uv and the one that it gets.
    """
    a, b = (
        sub(xyz(points[corners[at].ahead]), apex[0]),
        sub(xyz(points[corners[at].behind]), apex[0]),
    )
    d = sub(sample[0], apex[0])
    aa, ab, bb, ad, bd = dot(a, a), dot(a, b), dot(b, b), dot(a, d), dot(b, d)
    scale = 1 / (aa * bb - ab * ab + 1e-30)
    s, t = (bb * ad - ab * bd) * scale, (aa * bd - ab * ad) * scale
    along_a = sub(_uv(uvs, corners[next_corner(at)].wedge), apex[1])
    along_b = sub(_uv(uvs, corners[previous_corner(at)].wedge), apex[1])
    moved = squared_distance(add(apex[1], add(scaled(along_a, s), scaled(along_b, t))), sample[1])
    span = dot(along_a, along_a) + dot(along_b, along_b)
    return lesser(lesser(s, t), 1 - s - t), moved * (aa + bb) / (span + 1e-30)


@inlined
def wedge_map(corners: Array, fan: int, v: int) -> WedgeMap:
    """Return the wedges of a fan's point on either side of its edge to `v`, each with that of `v`.

    No other wedge of `v` may replace one: it might lie elsewhere in the texture.
    """
    first = last = u16(END)
    while fan != END:
        corner = corners[fan]
        dies = (corner.ahead == v) | (corner.behind == v)
        first, last = choose(dies & (first == END), fan, first), choose(dies, fan, last)
        fan = corner.link
    a, b = corners[first], corners[last]
    a_heir = corners[u16(choose(a.ahead == v, next_corner(first), previous_corner(first)))].wedge
    b_heir = corners[u16(choose(b.ahead == v, next_corner(last), previous_corner(last)))].wedge
    torn = (a.wedge == b.wedge) & (a_heir != b_heir)  # A seam ends here, so neither side fits.
    return a.wedge, choose(torn, a.wedge, a_heir), b.wedge, b_heir


@inlined
def mapped_wedge(heirs: WedgeMap, wedge: int) -> int:
    """Return the wedge that replaces `wedge`. One without an heir moves along, as it is."""
    return u32(choose(wedge == heirs[0], heirs[1], choose(wedge == heirs[2], heirs[3], wedge)))


@helper
def color_spread(colors: Array, points: Array, corners: Array, u: int, v: int) -> float:
    """Return the squared distance over which a colour of `v` spreads if `u` merges into `v`."""
    spread, link = 0.0, points[u].fan
    heirs = wedge_map(corners, link, v)
    while link != END:
        corner = corners[link]
        change = contrast(colors, corner.wedge, mapped_wedge(heirs, corner.wedge))
        reach = squared_distance(xyz(points[u]), xyz(points[corner.ahead]))
        spread, link = greater(spread, visibility(change) * reach), corner.link
    return spread / 4  # Half way along an edge, the old colour prevails.


@inlined
def blend_normals(normals: Array, seamed: bool, patch: Patch, u: int, v: int, heir: int) -> None:
    """Average the normal of `u` into `heir`, its new wedge at `v`, weighted by their areas.

    Otherwise the normal of a narrow groove could come to shade a wide triangle.
    """
    gone, kept = patch.points[u], patch.points[v]
    # The two sides of a seam must keep one normal; those of a crease need not.
    if kept.locked | gone.split | (kept.split & seamed):
        return
    mine, theirs = row(normals, gone.wedge), row(normals, heir)
    if dot(mine, theirs) > 0:
        weight = quadric.total_weight(patch.planes[v]) / (1 + kept.split)
        total = add(scaled(mine, quadric.total_weight(patch.planes[u])), scaled(theirs, weight))
        normal = scaled(total, 1 / math.sqrt(dot(total, total)))
        normals[heir, 0], normals[heir, 1], normals[heir, 2] = normal
