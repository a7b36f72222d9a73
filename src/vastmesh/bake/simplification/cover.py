"""Keeping a patch's cover, as `silhouette` measures it.

Distance does not bound that: a truss that is flattened by less than a pixel can vanish. Parts are
stretched or inflated to make up for a change, and what remains counts as error.
"""

import math

import numpy as np

from vastmesh.bake.cover.silhouette import DIRECTIONS, cover_along, load_canvas
from vastmesh.bake.simplification.parts import (
    COVER_WIDTHS,
    grow_partners,
    inflate_part,
    stretch_part,
)
from vastmesh.bake.simplification.patch import END, Patch, face_normal
from vastmesh.bake.surface import COVER_VIEWS
from vastmesh.core.arrays import Array
from vastmesh.core.jit import add, dot, greater, helper, i64, lesser, row, scaled, xyz

_TOLERANCE, _STRICT_TOLERANCE = 0.1, 0.045
"""The greatest change of a patch's cover, in any of the views, that is no error. Where like parts
change shape alike it can be twice as much between the views, and that does not even out."""
_CORRECTED = 0.025
"""A change from this size on is made up for."""
_SUSPECT = 0.01
"""Among many triangles, a smaller change of surface area is taken to leave the cover as it is."""
_FEW_TRIANGLES = 128
_MANY_TRIANGLES = 256
"""Among more, three views show whether the others are worth measuring."""
_CORRECTIONS = 3

# A small strain E changes the cover along d by tr E - d·E d. This fits E to changes in all views.
_VIEWS = DIRECTIONS[:COVER_VIEWS].copy()
_EFFECTS = (np.eye(3) - _VIEWS[:, :, None] * _VIEWS[:, None]).reshape(COVER_VIEWS, 9)
_STRAINS = np.ascontiguousarray(np.linalg.pinv(_EFFECTS).round(12))


@helper
def keep_cover(
    patch: Patch,
    parts: Array,
    point_count: int,
    count: int,
    leeway: float,
    is_checked: bool,
    changes: Array,
) -> float:
    """Stretch the free parts of a simplified patch, and add the change that is left to `changes`.

    `changes` holds the relative change of cover since the source, for each view. The patch had
    `count` triangles. No part moves by more than `leeway`, other than to inherit an area. The
    level `is_checked` as a whole, or not. Returns the most that `cover_error` may be.
    """
    is_thinned = grow_partners(patch.points, parts)
    if not _choose_measured(patch, parts, count) and not is_thinned:
        return 0.0
    if (
        count > _MANY_TRIANGLES
        and not is_thinned
        and _check_three_views(patch, point_count, count, changes)
    ):
        return 0.0
    before, after, totals, strain = (
        patch.covers[0],
        patch.covers[1],
        patch.covers[2],
        patch.covers[3][:9],
    )
    width = _measure(patch, point_count, count, np.bool_(True), before)
    # Sheets that are seen edge on hide next to nothing, so a change there counts against more.
    least = _largest(before) / (3 if is_thinned else 8) + 1e-30
    outwards, last_mean = 1.0, 0.0
    for attempt in range(_CORRECTIONS + 1):
        _measure(patch, point_count, count, np.bool_(False), after)
        for view in range(COVER_VIEWS):
            totals[view] = changes[view] + (after[view] - before[view]) / greater(
                before[view], least
            )
        if attempt == _CORRECTIONS or _largest(totals) < _CORRECTED:
            break
        if _stretch(patch.points, parts, totals, leeway, strain):
            if len(parts) == 1:
                break  # `_stretch` has worked out what is left.
            continue
        mean = _mean(totals)
        outwards *= -1 if attempt and abs(mean) > abs(last_mean) else 1  # It is wound inside out.
        distance = greater(-leeway, lesser(leeway, -mean * width / 2))
        if abs(mean) < _CORRECTED or not _inflate(patch.points, parts, outwards * distance):
            break
        last_mean = mean
    for view in range(COVER_VIEWS):
        changes[view] = totals[view]
    if is_thinned and is_checked:  # The chance changes of its patches matter only in their sum.
        return 0.0
    tolerance = _TOLERANCE if is_thinned or is_checked else _STRICT_TOLERANCE
    return 0.0 if _largest(changes) <= tolerance else COVER_WIDTHS * width


@helper
def _measure(patch: Patch, point_count: int, count: int, as_loaded: np.bool_, out: Array) -> float:
    """Fill `out` with the measured parts' cover in the first views, now or as they were loaded.

    The patch had `count` triangles. Returns about how wide the things in the images are.
    """
    points, places, shown, shown_count = patch.points, patch.spans[:], patch.shown, i64(0)
    for p in range(point_count):
        place = row(patch.places, p) if as_loaded else xyz(points[p])
        places[p, 0], places[p, 1], places[p, 2] = place
    for t in range(count):
        corner, was = patch.corners[3 * t], patch.loaded[t]
        shown[shown_count, 0] = was[0] if as_loaded else corner.point
        shown[shown_count, 1] = was[1] if as_loaded else corner.ahead
        shown[shown_count, 2] = was[2] if as_loaded else corner.behind
        is_there = (patch.corners[3 * t + 1].point if as_loaded else corner.point) != END
        shown_count += is_there & patch.parts[points[was[0]].part].is_measured
    load_canvas(places, shown[:shown_count], patch.canvas[0])
    total = 0.0
    for view in range(len(out)):
        out[view], width = cover_along(places, patch.canvas[0], row(_VIEWS, view))
        total += width
    return total / len(out)


@helper
def _check_three_views(patch: Patch, point_count: int, count: int, changes: Array) -> bool:
    """If the first three views need no correction, add their mean change to all, and say so."""
    before, after = patch.covers[0][:3], patch.covers[1][:3]
    _measure(patch, point_count, count, np.bool_(True), before)
    _measure(patch, point_count, count, np.bool_(False), after)
    for view in range(3):
        after[view] = (after[view] - before[view]) / greater(
            before[view], _largest(before) / 8 + 1e-30
        )
    if 2 * _largest(after) + _largest(changes) > 2 * _CORRECTED:  # The others may change more.
        return False
    for view in range(COVER_VIEWS):
        changes[view] += _mean(after)
    return True


@helper
def cover_error(changes: Array, distance: float, most: float) -> float:
    """Return the error that these changes of cover count as, on a surface that moved so far."""
    # An outline that moves by the distance changes the cover of so wide a thing by that much.
    return lesser(COVER_WIDTHS * distance / (_largest(changes) + 1e-30), most)


@helper
def _mean(values: Array) -> float:
    total = 0.0
    for value in values:
        total += value
    return total / len(values)


@helper
def _inflate(points: Array, parts: Array, distance: float) -> bool:
    """Inflate the parts that are no sheets, and return whether there are any."""
    any_solid = False
    for part in parts:
        if not part.is_sheet:
            inflate_part(points, part, greater(-part.room, lesser(distance, part.room)))
            any_solid = True
    return any_solid


@helper
def _largest(values: Array) -> float:
    largest = 0.0
    for value in values:
        largest = greater(largest, abs(value))
    return largest


@helper
def _stretch(points: Array, parts: Array, changes: Array, leeway: float, strain: Array) -> bool:
    """Stretch the free parts against `changes`, and return whether there are any.

    With only one part, `changes` is then brought up to date. `strain` is scratch.
    """
    for k in range(9):
        strain[k] = 0.0
        for view in range(COVER_VIEWS):
            strain[k] -= _STRAINS[k, view] * greater(-0.5, lesser(changes[view], 0.5))
    rows = (
        (strain[0], strain[1], strain[2]),
        (strain[3], strain[4], strain[5]),
        (strain[6], strain[7], strain[8]),
    )
    share = 0.0
    for part in parts:
        if not part.locked and not part.gone:
            share = lesser(
                1.0, lesser(leeway, part.room) / (part.radius * _largest(strain) + 1e-30)
            )
            stretch_part(points, part, rows, share)
    for view in range(COVER_VIEWS if len(parts) == 1 else 0):
        effect = 0.0
        for k in range(9):
            effect += share * _EFFECTS[view, k] * strain[k]
        changes[view] += effect * (1 + changes[view])
    return share > 0


@helper
def _choose_measured(patch: Patch, parts: Array, count: int) -> bool:
    """Mark the parts whose cover counts, and return whether it may have changed."""
    any_measured = False
    for part in parts:
        part.is_measured = part.rimmed or not part.is_sheet
        any_measured |= part.is_measured
    if not any_measured:
        return False
    # Flattening a sheet's roughness lowers its area, but not the sum of its normals.
    old_facing, facing, old_area, area = (0.0, 0.0, 0.0), (0.0, 0.0, 0.0), 0.0, 0.0
    for part in parts:
        if part.is_measured and part.is_sheet:
            old_facing = add(old_facing, scaled((part.nx, part.ny, part.nz), 1 / 3))
        old_area += part.area / 3 * (not part.is_sheet)
    for t in range(count):
        if patch.corners[3 * t].point != END:
            normal = face_normal(patch.points, patch.corners[3 * t])
            part = parts[patch.points[patch.corners[3 * t].point].part]
            if not part.is_sheet:
                area += math.sqrt(dot(normal, normal))
            elif part.is_measured:
                facing = add(facing, normal)
    area += math.sqrt(dot(facing, facing))
    old_area += math.sqrt(dot(old_facing, old_facing))
    return count <= _FEW_TRIANGLES or abs(area - old_area) > _SUSPECT * old_area
