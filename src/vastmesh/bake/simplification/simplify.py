"""Simplifying each group of a level, with the points that groups share held still."""

import math
from typing import NamedTuple

import numpy as np

from vastmesh.bake.clustering.group import Grouped
from vastmesh.bake.ingest.rounding import (
    MOVE_SHARE,
    ROOM_SHARE,
    largest_of,
    rounded,
    squared_leeway,
)
from vastmesh.bake.simplification import quadric
from vastmesh.bake.simplification.bridges import measure_bridges
from vastmesh.bake.simplification.collapse import collapse_to
from vastmesh.bake.simplification.cover import cover_error, keep_cover
from vastmesh.bake.simplification.creases import drop_faded_creases
from vastmesh.bake.simplification.layers import push_apart, undo_pushes
from vastmesh.bake.simplification.measure import measure
from vastmesh.bake.simplification.metric import add_planes
from vastmesh.bake.simplification.outlines import add_outlines
from vastmesh.bake.simplification.parts import COVER_WIDTHS, find_parts
from vastmesh.bake.simplification.patch import (
    END,
    SHARED,
    Patch,
    Witnesses,
    load,
    new_patch,
    new_witnesses,
)
from vastmesh.bake.surface import (
    COVER,
    DISTANCE,
    ERROR_COLUMNS,
    HARM,
    NO_WITNESS,
    Clusters,
    Surface,
    Triangles,
)
from vastmesh.core.arrays import Array
from vastmesh.core.jit import (
    Vector,
    add,
    dot,
    greater,
    helper,
    kernel,
    lesser,
    lower,
    row,
    scaled,
    squared_distance,
    upper,
    xyz,
)
from vastmesh.core.pages.layout import MAX_CLUSTER_TRIANGLES, MAX_GRID_COORDINATE

_WITNESSES_PER_GROUP = 3072
"""As groups dwindle towards the root, each triangle keeps more, up to the next limit."""
_MAX_WITNESSES = 32
_BETWEEN_SAMPLES = 1.05
"""The surfaces may part by this factor more between the samples than at them."""
_INHERITED_SHARE = 0.2
"""Of the earlier error, about this much lies just where a level's own is greatest; more so
among few triangles."""
_SLIDE_ROOMS = 8.0
"""A point on a layer slides only if it has this many times the room."""


class Simplified(NamedTuple):
    triangles: Triangles
    """Group after group, at least one each; the arrays may be longer."""
    starts: Array
    errors: Array
    """As in `Clusters`."""
    distances: Array
    """What each group's distance would be without the harm."""
    cover_errors: Array
    """(G, 2): what each group's change of cover counts as, and the change of its parts' shapes."""
    owners: Array
    """For each point, the group that used it, or `SHARED`."""


class GroupSettings(NamedTuple):
    """What to do with each group."""

    shares: Array
    """About the share of its triangles to keep."""
    units: Array
    """(G, 3): its mesh's `Grid.units`."""
    is_checked: Array
    """The cover of all of its mesh will be checked."""
    textured: bool
    """uvs count in the error. With or without that, no triangle mixes two islands of an atlas."""
    has_layers: bool
    """Unless it has, `Surface.layers` is not read."""


class _Scratch(NamedTuple):
    patches: Array
    witnesses: Witnesses
    tickets: Array
    """For `renumber`."""


def simplify_groups(surface: Surface, grouped: Grouped, settings: GroupSettings) -> Simplified:
    """Reduce each group. That moves the points and wedges of `surface` that no other group uses."""
    count, group_count = len(grouped.clusters.corners), len(grouped.starts) - 1
    earlier = grouped.clusters.witnesses.shape[1]
    # Small parts get more witnesses, since they have no neighbours whose witnesses could stand in.
    budget = _WITNESSES_PER_GROUP * group_count * (2 if grouped.loose else 1)
    kept = max(min(budget // count, 2 * earlier + 1, _MAX_WITNESSES), 1)
    triangles = Triangles(
        np.empty((count, 3), np.uint32),
        np.empty(count, np.uint32),
        np.empty(0, np.uint32),
        np.arange(count, dtype=np.uint32),
        np.empty((count, kept, 3)),
    )
    out = Simplified(
        triangles,
        np.zeros(group_count + 1, np.int64),
        np.zeros((group_count, ERROR_COLUMNS)),
        np.empty(group_count),
        np.empty((group_count, 2)),
        np.full(len(surface.points), -1, np.int32),
    )
    scratch = _Scratch(new_patch(), new_witnesses(kept), np.empty(len(out.owners), np.uint16))
    _simplify(surface, grouped.clusters, grouped.starts, settings, scratch, out)
    return out


@kernel
def _simplify(
    surface: Surface,
    clusters: Clusters,
    starts: Array,
    settings: GroupSettings,
    scratch: _Scratch,
    out: Simplified,
) -> None:
    patch, owners, has_layers = scratch.patches[0], out.owners, settings.has_layers
    for g in range(len(starts) - 1):
        for v in range(clusters.vertex_starts[starts[g]], clusters.vertex_starts[starts[g + 1]]):
            point = surface.wedge_points[clusters.wedges[v]]
            owners[point] = g if owners[point] == -1 or owners[point] == g else SHARED

    for g in range(len(starts) - 1):
        first, end = starts[g], starts[g + 1]
        rows = slice(clusters.triangle_starts[first], clusters.triangle_starts[end])
        materials = clusters.materials[rows]
        errors, textured, units = out.errors[g], settings.textured, row(settings.units, g)
        _inherit(clusters.boxes, clusters.errors, first, end, errors)
        inherited = errors[DISTANCE]

        point_count, count = load(surface, clusters, first, end, owners, scratch.tickets, patch)
        if has_layers:
            undo_pushes(surface.layers, patch.points, point_count)
        add_planes(patch, point_count, len(materials))
        add_outlines(surface.uvs, surface.colors, materials, textured, patch, point_count)
        parts = patch.parts[: find_parts(patch, point_count, count, materials)]
        target = _target(count, settings.shares[g])
        costs = collapse_to(surface, textured, patch, point_count, count, target, inherited)
        if has_layers:
            push_apart(surface.layers, patch, point_count)
        _slide(surface.layers, has_layers, patch, point_count)
        leeway = greater(math.sqrt(costs.cost), inherited)
        changes, is_checked = errors[COVER:], settings.is_checked[g]
        most = keep_cover(patch, parts, point_count, len(materials), leeway, is_checked, changes)
        _store_points(
            surface.points, surface.layers, has_layers, patch, point_count, units, costs.distance
        )
        drop_faded_creases(surface.normals, surface.uvs, surface.colors, patch, point_count)

        distance = _distance(
            surface.source_points,
            clusters.witness_rows[rows],
            clusters.witnesses,
            patch,
            scratch.witnesses,
            point_count,
            inherited,
            costs.distance,
        )
        errors[HARM] = math.sqrt(costs.harm + errors[HARM] ** 2)
        errors[DISTANCE] = greater(greater(distance, errors[HARM]), largest_of(units) / 2)
        out.distances[g] = distance
        out.cover_errors[g, 0] = cover_error(changes, distance, most)
        out.cover_errors[g, 1] = COVER_WIDTHS * costs.width
        spare = clusters.wedges[clusters.vertex_starts[first]]
        out.starts[g + 1] = _store_triangles(
            patch, scratch.witnesses.points, materials, spare, out.triangles, out.starts[g]
        )


@helper
def _inherit(boxes: Array, inherited: Array, first: int, end: int, errors: Array) -> None:
    """Fill zeroed `errors` with the clusters' worst distance and harm, and mean change of cover."""
    total = 1e-30
    for c in range(first, end):  # A cluster counts by its size, as its cover does.
        size = squared_distance(row(boxes[c], 0), row(boxes[c], 1))
        total += size
        for k in range(ERROR_COLUMNS):
            own = inherited[c, k]
            errors[k] = (
                greater(errors[k], own)
                if k < COVER
                else errors[k] + (own - errors[k]) * size / total
            )


@helper
def _distance(
    source_points: Array,
    rows: Array,
    witnesses: Array,
    patch: Patch,
    kept: Witnesses,
    point_count: int,
    inherited: float,
    cost: float,
) -> float:
    """Return how far a simplified patch lies from the source, both ways.

    That is at least the `inherited` distance, and the root of the greatest `cost`.
    """
    count = len(rows)
    # The fewer the witnesses, the more of the earlier error may have slipped between them.
    doubt = inherited * lesser(1.0, 3 / math.sqrt(count * witnesses.shape[1]))
    known = greater(((inherited - doubt) / _BETWEEN_SAMPLES) ** 2, cost)
    squared = measure(source_points, rows, witnesses, patch, kept, point_count, known)
    earlier = inherited * (_INHERITED_SHARE + 2 / math.sqrt(count + 16))
    known = greater(math.sqrt(squared) + (doubt - earlier) / _BETWEEN_SAMPLES, 0.0) ** 2
    return _BETWEEN_SAMPLES * math.sqrt(measure_bridges(patch, count, known)) + earlier


@helper
def _target(count: int, share: float) -> int:
    """Return about that share of `count` in whole clusters, ties going down; or half of one."""
    clusters = (count + MAX_CLUSTER_TRIANGLES // 2) // MAX_CLUSTER_TRIANGLES
    if clusters < 2:
        return count // 2
    return min(int(share * clusters + 0.45), clusters - 1) * MAX_CLUSTER_TRIANGLES


@helper
def _slide(layers: Array, has_layers: bool, patch: Patch, point_count: int) -> None:
    """Move each free survivor along its normal to where its quadric is least."""
    for p in range(point_count):
        point, planes = patch.points[p], patch.planes[p]
        if point.locked or not point.valence:
            continue
        normal = (point.nx, point.ny, point.nz)
        stiffness = dot(quadric.times(planes, normal), normal)
        if stiffness > 0.2 * quadric.total_weight(planes) ** 3:
            shift = scaled(normal, -dot(xyz(planes), normal) / stiffness)
            room = layers[point.id, 3] if has_layers else np.float32(0)
            if not room or room * abs(room) > _SLIDE_ROOMS**2 * dot(shift, shift):
                point.x, point.y, point.z = add(xyz(point), shift)


@helper
def _store_points(
    out: Array,
    layers: Array,
    has_layers: bool,
    patch: Patch,
    point_count: int,
    units: Vector,
    cost: float,
) -> None:
    """Round the free survivors, each as finely as its new triangles need.

    A sliver's height counts only while it is large beside the level's `cost`.
    """
    points, corners, limit = patch.points, patch.corners, scaled(units, 1.0 * MAX_GRID_COORDINATE)
    for p in range(point_count):
        point = points[p]
        if point.locked or not point.valence:
            continue
        place, leeway, link = xyz(point), np.inf, point.fan
        if has_layers and layers[point.id, 3]:
            leeway = (ROOM_SHARE * layers[point.id, 3]) ** 2
        while link != END:
            corner = corners[link]
            a, b, link = xyz(points[corner.ahead]), xyz(points[corner.behind]), corner.link
            edge = lesser(squared_distance(place, a), squared_distance(place, b))
            harmless = lesser(cost / 16, MOVE_SHARE**2 * edge)
            leeway = lesser(leeway, greater(squared_leeway(place, a, b), harmless))
        place = lower(upper(rounded(place, units, leeway), scaled(limit, -1.0)), limit)
        point.x, point.y, point.z = place
        for axis in range(3):
            out[point.id, axis] = place[axis]


@helper
def _store_triangles(
    patch: Patch, witnesses: Array, materials: Array, spare: int, out: Triangles, start: int
) -> int:
    """Append the surviving triangles, or one without area at wedge `spare`. Return their end."""
    end = start
    for t in range(len(materials)):
        # Each is written, and only survivors are kept: that is faster than a branch.
        out.materials[end] = materials[t]
        for k in range(3):
            out.wedges[end, k] = patch.corners[3 * t + k].wedge
        for slot in range(out.witnesses.shape[1]):
            for k in range(3):
                out.witnesses[end, slot, k] = witnesses[t, slot, k]
        end += patch.corners[3 * t].point != END
    if end == start:
        out.wedges[end, 0] = out.wedges[end, 1] = out.wedges[end, 2] = spare
        out.witnesses[end, 0, 0] = NO_WITNESS
        end += 1
    return end
