"""How far a simplified group lies from the source.

A quadric's value can understate that distance many times over, and a sum over levels overstates
it. So source points are measured against the new triangles: those of the points that this
level removed, and the witnesses of earlier levels. Each new triangle keeps its farthest ones.
"""

import numpy as np

from vastmesh.bake.simplification.patch import END, Patch, Witnesses, survivor
from vastmesh.bake.simplification.triangle import to_triangle
from vastmesh.bake.surface import NO_WITNESS
from vastmesh.core.arrays import Array
from vastmesh.core.jit import (
    Record,
    Vector,
    choose,
    cross,
    dot,
    greater,
    helper,
    i64,
    inlined,
    lesser,
    row,
    squared_distance,
    sub,
    u16,
    xyz,
)

_RESCAN_FACTOR = 2.5
"""A distance this many times the expected one is checked against every triangle."""


@helper
def measure(
    source_points: Array,
    rows: Array,
    witnesses: Array,
    patch: Patch,
    kept: Witnesses,
    point_count: int,
    known: float,
) -> float:
    """Return the greatest squared distance, or `known` if greater, and fill `kept.points`.

    These `rows` of `witnesses` belong to the patch's triangles as they were loaded.
    """
    points, corners, worst, count = patch.points, patch.corners, known, len(rows)
    for t in range(count):
        for k in range(kept.gaps.shape[1]):
            kept.gaps[t, k], kept.points[t, k, 0] = -np.inf, NO_WITNESS
    for p in range(point_count):
        if points[p].valence:
            worst = greater(
                worst, squared_distance(row(source_points, points[p].id), xyz(points[p]))
            )
        elif points[p].heir == p:
            _put(patch.spans, 2 * p, row(source_points, points[p].id))
            _put(patch.spans, 2 * p + 1, row(source_points, points[p].id))
    for p in range(point_count):
        if points[p].heir != p:
            worst = _measure_sample(
                patch, kept, count, u16(p), row(source_points, points[p].id), known, worst
            )
    for t in range(count):
        corner = corners[3 * t + 1]
        for k in range(witnesses.shape[1]):
            if witnesses[rows[t], k, 0] == NO_WITNESS or corner.point == END:
                break
            p, sample = corner.point, row(witnesses[rows[t]], k)
            for other in (corner.ahead, corner.behind):
                nearest = squared_distance(sample, xyz(points[p]))
                p = choose(squared_distance(sample, xyz(points[other])) < nearest, other, p)
            worst = _measure_sample(patch, kept, count, p, sample, known, worst)
    return worst


@inlined
def _put(array: Array, index: int, sample: Vector) -> None:
    array[index, 0], array[index, 1], array[index, 2] = sample


@inlined
def _measure_sample(
    patch: Patch, kept: Witnesses, count: int, p: int, sample: Vector, known: float, worst: float
) -> float:
    """Measure a sample that lay near point `p`, maybe keep it, and return the new `worst`."""
    points, corners = patch.points, patch.corners
    p = survivor(points, p)
    if not points[p].valence:
        return greater(worst, _widen_span(patch.spans, p, sample))
    gap, t = _guess(points, corners, p, sample)
    if gap > worst:
        gap, t = _search(points, corners, t, sample, worst)
        if gap > worst and gap > _RESCAN_FACTOR**2 * known:
            gap, t = _scan(points, corners, count, sample, worst)
    slot = 0
    for k in range(1, kept.gaps.shape[1]):
        slot = choose(kept.gaps[t, k] < kept.gaps[t, slot], k, slot)
    # The last row takes what is not kept: that is faster than a branch.
    t = choose(gap > kept.gaps[t, slot], t, len(kept.gaps) - 1)
    kept.gaps[t, slot] = gap
    kept.points[t, slot, 0], kept.points[t, slot, 1], kept.points[t, slot, 2] = sample
    return greater(worst, gap)


@helper
def _widen_span(spans: Array, p: int, sample: Vector) -> float:
    """Count a sample of a part that vanished, whose error is its width. Return that, squared."""
    a, b = row(spans, 2 * p), row(spans, 2 * p + 1)
    to_a, to_b = squared_distance(sample, a), squared_distance(sample, b)
    if greater(to_a, to_b) > squared_distance(a, b):
        _put(spans, 2 * p + (to_a > to_b), sample)
    return greater(to_a, to_b)


@inlined
def _guess(points: Array, corners: Array, p: int, sample: Vector) -> tuple[float, int]:
    """Return the squared distance to the triangle at `p` that faces `sample`, and that triangle."""
    hub = points[p]
    at, link = xyz(hub), hub.fan
    offset = sub(sample, at)
    left = cross((hub.nx, hub.ny, hub.nz), offset)
    best, most = link, -np.inf
    while link != END:
        corner = corners[link]
        a, b = sub(xyz(points[corner.ahead]), at), sub(xyz(points[corner.behind]), at)
        between = lesser(-dot(left, a), dot(left, b))
        best, most = choose(between > most, link, best), greater(between, most)
        link = corner.link
    return _to_corner(points, corners[best], sample), i64(corners[best].triangle)


@helper
def _search(
    points: Array, corners: Array, start: int, sample: Vector, enough: float
) -> tuple[float, int]:
    """Walk from triangle `start` towards `sample`, until it is near enough or gets no nearer.

    Returns the squared distance and the triangle.
    """
    gap, nearest, tried = np.inf, start, 0
    while gap > enough and tried < 3:
        link = points[corners[3 * nearest + tried].point].fan
        tried += 1
        while link != END:
            distance = _to_corner(points, corners[link], sample)
            if distance < gap:
                gap, nearest, tried = distance, i64(corners[link].triangle), 0
            link = corners[link].link
    return gap, nearest


@helper
def _scan(
    points: Array, corners: Array, count: int, sample: Vector, enough: float
) -> tuple[float, int]:
    """Like `_search`, which slivers and folds can trap, but through all triangles."""
    gap, nearest = np.inf, 0
    for t in range(count):
        if corners[3 * t].point != END and gap > enough:
            distance = _to_corner(points, corners[3 * t], sample)
            if distance < gap:
                gap, nearest = distance, t
    return gap, nearest


@inlined
def _to_corner(points: Array, corner: Record, sample: Vector) -> float:
    a, b, c = points[corner.point], points[corner.ahead], points[corner.behind]
    return to_triangle(xyz(a), xyz(b), xyz(c), sample)
