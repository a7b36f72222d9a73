"""Half-edge collapses, cheapest first, in one pass.

The queue is an array of buckets keyed on the leading bits of a cost. It is lazy: a point's cost is
found anew when its turn comes, and the point goes back if that has risen.
"""

from typing import NamedTuple

import numpy as np

from vastmesh.bake.simplification.metric import absorb, outline_cost, quick_cost, shading_weight
from vastmesh.bake.simplification.parts import remove_part
from vastmesh.bake.simplification.patch import (
    BUCKET_COUNT,
    END,
    FEW_TRIANGLES,
    Patch,
    join_fan,
    leave_fan,
    next_corner,
    previous_corner,
)
from vastmesh.bake.simplification.wedges import (
    blend_normals,
    color_spread,
    mapped_wedge,
    texture_slip,
    wedge_map,
)
from vastmesh.bake.surface import Surface
from vastmesh.core.arrays import Array
from vastmesh.core.jit import (
    choose,
    cross,
    dot,
    greater,
    helper,
    i64,
    inlined,
    lesser,
    squared_distance,
    sub,
    u16,
    xyz,
)

# What these cost, in squared lengths of the edge.
_FLIP_WEIGHT = 0.5
_TOPOLOGY_WEIGHT = 0.5
_FLIP_COSINE = 0.45
_RETRY_BUCKETS = 12
"""A blocked point looks again after so many, if a neighbour's collapse may have freed it."""
_MAX_TRIALS = 12
_MOST_COPIES = 12
"""More copies of one last triangle are no use as a root."""

# A group that is down to this share stops before its error leaps, as when a box has only its
# corners left.
_ENOUGH_SHARE = 0.8
_LEAP = 3.0
_ENOUGH_TO_KEEP_SHAPES = 0.88
"""And at this share, before the first collapse that changes the shape of a part."""


class CollapseCost(NamedTuple):
    """What one collapse costs, or the most that any of several does. Costs are squared lengths."""

    cost: float
    """Without the penalty for flipped and non-manifold triangles, which is no distance."""
    distance: float
    """Without lost tips and parts too, which are measured afterwards."""
    harm: float
    """To outlines, colours and textures."""
    width: float
    """Of a part whose shape has changed beyond its limit."""


@helper
def collapse_to(
    surface: Surface,
    textured: bool,
    patch: Patch,
    point_count: int,
    count: int,
    target: int,
    error: float,
) -> CollapseCost:
    """Reduce `count` triangles, which already have this `error`, to `target` if the locks allow.

    It leaves the last triangle, and stops early at a leap in cost.
    """
    points, buckets, coarse = patch.points, patch.buckets, count <= FEW_TRIANGLES
    uvs, colors = surface.uvs, surface.colors
    seamed = len(uvs) + len(colors) > 0
    for bucket in range(BUCKET_COUNT):
        buckets[bucket] = END
    for p in range(point_count):
        if points[p].valence and not points[p].locked:
            _enqueue(points, buckets, u16(p), _bucket(_choose_target(patch, u16(p))))

    bucket, worst, first_count = i64(0), CollapseCost(0.0, 0.0, 0.0, 0.0), count
    while count > target and bucket < BUCKET_COUNT - _RETRY_BUCKETS:
        u = buckets[bucket]
        if u == END:
            bucket += 1
            continue
        buckets[bucket], v = points[u].queue_link, points[u].target
        if not points[u].valence:
            continue
        if points[u].blocked_until > bucket:
            _enqueue(points, buckets, u, min(i64(points[u].blocked_until), bucket + _RETRY_BUCKETS))
            continue
        cost = quick_cost(patch, u, v)
        if not points[v].valence or _bucket(cost) > bucket:
            cost = _choose_target(patch, u)
            if _bucket(cost) > bucket:
                _enqueue(points, buckets, u, _bucket(cost))
                continue
        v, full, costs, dying = _choose(uvs, colors, textured, coarse, patch, u, cost, bucket)
        part = patch.parts[points[u].part]
        vanishes = (part.partner >= 0) & (full >= part.price)
        if vanishes:
            full, costs = part.price, CollapseCost(part.price, 0.0, 0.0, 0.0)
        if _bucket(full) > bucket:
            points[u].blocked_until, points[u].target = _bucket(full), v
            _enqueue(points, buckets, u, min(_bucket(full), bucket + _RETRY_BUCKETS))
        elif _is_leap(costs, worst, error, count / first_count):
            break
        elif vanishes or dying < count or count > _MOST_COPIES:
            if vanishes:
                dying = remove_part(patch, part)
            else:
                _merge(surface.wedge_points, surface.normals, seamed, patch, u, v)
            worst = CollapseCost(
                greater(worst.cost, costs.cost),
                greater(worst.distance, costs.distance),
                greater(worst.harm, costs.harm),
                greater(worst.width, costs.width),
            )
            count -= dying
    return worst


@inlined
def _is_leap(costs: CollapseCost, worst: CollapseCost, error: float, share: float) -> bool:
    """Return whether to stop at this `share` of the triangles, rather than accept `costs`."""
    if costs.width and not worst.width:
        return share <= _ENOUGH_TO_KEEP_SHAPES
    return costs.cost > _LEAP**2 * greater(worst.cost, error * error) and share <= _ENOUGH_SHARE


@inlined
def _enqueue(points: Array, buckets: Array, p: int, bucket: int) -> None:
    points[p].queue_link, buckets[u16(bucket)] = buckets[u16(bucket)], p


@inlined
def _bucket(cost: float) -> int:
    return np.float32(cost).view(np.int32) >> 20  # type: ignore[return-value]


@inlined
def _choose_target(patch: Patch, u: int) -> float:
    """Make the neighbour with the least quick cost the target of `u`, and return that cost."""
    best, least = u, np.inf
    link, open_fan = patch.points[u].fan, patch.points[u].suspect
    while link != END:
        corner = patch.corners[link]
        cost = quick_cost(patch, u, corner.ahead)
        best, least = choose(cost < least, corner.ahead, best), lesser(cost, least)
        if open_fan and patch.points[corner.behind].suspect:
            cost = quick_cost(patch, u, corner.behind)
            best, least = choose(cost < least, corner.behind, best), lesser(cost, least)
        link = corner.link
    patch.points[u].target = best
    return least


@inlined
def _choose(
    uvs: Array,
    colors: Array,
    textured: bool,
    coarse: bool,
    patch: Patch,
    u: int,
    cost: float,
    bucket: int,
) -> tuple[int, float, CollapseCost, int]:
    """Try the target of `u`, whose quick `cost` is given, then others if it is past `bucket`.

    Returns the best one, its full cost or a bound past `bucket`, the parts of that,
    and how many triangles it removes.
    """
    points, corners = patch.points, patch.corners
    v, link, behind, trials = points[u].target, points[u].fan, False, 0
    best = (v, np.inf, CollapseCost(0.0, 0.0, 0.0, 0.0), 0)
    while True:
        is_better = cost < best[1] and (trials == 0 or v != best[0])
        if is_better and _bucket(cost) > bucket:  # It can be inspected when its turn comes.
            best = (v, cost, best[2], 0)
        elif is_better:
            trials += 1
            tangle, lost, reach, dying = _inspect(points, corners, u, v)
            edge = squared_distance(xyz(points[u]), xyz(points[v]))
            part = patch.parts[points[u].part]
            is_misshapen = greater(cost, lost) > part.limit
            price, width = (part.price, part.width) if is_misshapen else (0.0, 0.0)
            # Along a short edge, the normal of a bevel would spread over the wide face beside it.
            cost += shading_weight(points[u], points[v]) * greater(reach - 16 * edge, 0.0)
            slip = 0.0
            if textured and dying:
                slip = texture_slip(uvs, points, corners, u, v, coarse)
            if len(colors) and dying:
                slip = greater(slip, color_spread(colors, points, corners, u, v))
            harm = outline_cost(patch, u, v) + slip
            costs = CollapseCost(
                greater(greater(cost + slip, lost), price), cost + slip, harm, width
            )
            cost = costs.cost + tangle * edge
            if cost < best[1] and dying:  # The edge to an old target may be gone.
                best = (v, cost, costs, dying)
        if _bucket(best[1]) <= bucket or link == END or trials == _MAX_TRIALS:
            return best
        v = corners[link].behind if behind else corners[link].ahead
        cost = quick_cost(patch, u, v)
        behind = points[u].suspect and not behind
        if not behind:
            link = corners[link].link


@inlined
def _inspect(points: Array, corners: Array, u: int, v: int) -> tuple[float, float, float, int]:
    """Look at what merging `u` into `v` would do to the triangles around it.

    Returns the weight of the tangle that it makes; the squared size of what is lost, be it a tip
    that juts beyond all its neighbours or the last triangle of a point; the squared length of the
    longest edge at `u`; and the number of triangles that it removes.
    """
    link = points[v].fan
    mark = v + 1  # Points stay neighbours as long as both last, so old marks are still true.
    while link != END:
        corner = corners[link]
        points[corner.ahead].seen = points[corner.behind].seen = mark
        link = corner.link

    here, there, locked = xyz(points[u]), xyz(points[v]), points[v].locked
    away, jut = sub(here, there), np.inf
    flipped, doubled, common, dying, reach = False, False, 0, 0, 0.0
    # The least valence among the dying triangles' third points, above that point.
    weakest = END << 16
    link = points[u].fan
    while link != END:  # Which triangles die is random, so nothing here branches.
        corner = corners[link]
        link, a, b = corner.link, points[corner.ahead], points[corner.behind]
        dies = (corner.ahead == v) | (corner.behind == v)
        third = choose(dies, corner.ahead ^ corner.behind ^ v, corner.ahead)
        weakest = min(weakest, choose(dies, i64(points[third].valence) << 16 | third, weakest))
        dying += dies
        common += (not dies) * ((a.seen == mark) + (b.seen == mark))
        # Another group may make the same edge between two locked points.
        doubled |= (not dies) & ((a.locked & (a.seen != mark)) | (b.locked & (b.seen != mark)))
        side = sub(xyz(b), xyz(a))
        before, after = cross(side, sub(here, xyz(a))), cross(side, sub(there, xyz(a)))
        reach = greater(reach, squared_distance(here, xyz(a)))
        jut = lesser(jut, lesser(dot(sub(here, xyz(a)), away), dot(sub(here, xyz(b)), away)))
        agreement, size = dot(before, after), dot(before, before)
        least = _FLIP_COSINE**2 * size * dot(after, after)
        flipped |= (not dies) & (agreement * abs(agreement) <= least) & (size > 0)

    lost = greater(jut, 0.0) ** 2 / (dot(away, away) + 1e-30)
    if weakest >> 16 <= dying:
        tip = xyz(points[weakest & 0xFFFF])
        lost = greater(squared_distance(tip, here), squared_distance(tip, there))
        lost = greater(lost, dot(away, away))
    knotted = (doubled & locked) | (common > dying)
    return flipped * _FLIP_WEIGHT + knotted * _TOPOLOGY_WEIGHT, lost, reach, dying


@inlined
def _merge(wedge_points: Array, normals: Array, seamed: bool, patch: Patch, u: int, v: int) -> None:
    """Move every triangle of `u` to `v`, and remove those that had both."""
    points, corners = patch.points, patch.corners
    gone, kept = points[u], points[v]
    heirs, third = (gone.wedge, kept.wedge, gone.wedge, kept.wedge), u
    if gone.split | kept.split:
        heirs = wedge_map(corners, gone.fan, v)
    blend_normals(normals, seamed, patch, u, v, heirs[1])

    link = gone.fan
    while link != END:
        at, corner, link = link, corners[link], corners[link].link
        ahead, behind = next_corner(at), previous_corner(at)
        points[corner.ahead].blocked_until = points[corner.behind].blocked_until = 0
        if corner.ahead == v or corner.behind == v:
            leave_fan(points[corner.ahead], corners, ahead)
            leave_fan(points[corner.behind], corners, behind)
            third = u16(corner.ahead ^ corner.behind ^ v)
            if not points[third].valence:
                absorb(patch, third, v)
            corners[3 * corner.triangle].point = END
            continue
        wedge = mapped_wedge(heirs, corner.wedge)
        if wedge == corner.wedge:
            kept.split, wedge_points[wedge] = True, kept.id
        corner.point = corners[ahead].behind = corners[behind].ahead = v
        corner.wedge = wedge
        join_fan(kept, corners, at)

    absorb(patch, u, v)
    gone.valence, gone.fan = 0, END
    if not kept.valence and points[third].valence:  # A flap is gone, but not what it hung from.
        absorb(patch, v, third)
