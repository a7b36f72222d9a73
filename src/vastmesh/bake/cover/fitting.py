"""Moving the points of a coarse mesh until its cover is right in many views.

Each view in turn moves its outline by the least that mends its cover (Kaczmarz's method).
"""

import math

import numpy as np

from vastmesh.bake.cover.silhouette import CANVAS, Canvas, cover_along, load_canvas
from vastmesh.core.arrays import Array
from vastmesh.core.jit import (
    Vector,
    add,
    cross,
    dot,
    greater,
    inlined,
    kernel,
    lesser,
    row,
    scaled,
    sub,
    u32,
)

_SWEEPS = 5
_HARMLESS, _IGNORED, _ENOUGH = 0.05, 0.015, 0.035
"""Changes of cover: the greatest that starts no fitting; that is left as it is once it has started;
and that needs no further sweep."""
_HOPELESS = 0.18
"""To mend a greater change would leave large ones between the views."""
_EDGE_SAMPLES = 3


def fit_cover(
    places: Array, triangles: Array, leeways: Array, views: Array, wanted: Array, scales: Array
) -> tuple[Array, Array] | None:
    """Return how to move each of `places`, by at most its leeway, to get the `wanted` covers.

    Also returns the changes of cover that the last sweep found, as shares of `scales`. Returns
    None if a cover is too far off.
    """
    moved, changes = places.copy(), np.empty(len(views))
    goal = np.column_stack([views, wanted, scales])
    is_fitted = _fit(
        places, triangles, leeways, goal, np.empty(1, CANVAS), np.empty_like(places), moved, changes
    )
    return (moved - places, changes) if is_fitted else None


@kernel
def _fit(
    starts: Array,
    triangles: Array,
    leeways: Array,
    goal: Array,
    canvas: Array,
    slopes: Array,
    places: Array,
    changes: Array,
) -> bool:
    """A row of `goal` is a direction, its wanted cover and its scale. `slopes` is scratch."""
    is_loaded, ignored = False, _HARMLESS
    for _ in range(_SWEEPS):
        worst = 0.0
        for view in range(len(goal)):
            if not is_loaded:
                load_canvas(places, triangles, canvas[0])
            excess = cover_along(places, canvas[0], row(goal, view))[0] - goal[view, 3]
            changes[view] = excess / goal[view, 4]
            worst, is_loaded = greater(worst, abs(changes[view])), abs(changes[view]) < ignored
            if is_loaded:
                continue
            if worst > _HOPELESS:
                return False
            ignored = _IGNORED
            total = _find_slopes(places, leeways, canvas[0], row(goal, view), slopes)
            for p in range(len(places)):
                place = sub(row(places, p), scaled(row(slopes, p), excess / total))
                move = sub(place, row(starts, p))
                share = lesser(1.0, leeways[p] / (math.sqrt(dot(move, move)) + 1e-30))
                places[p, 0], places[p, 1], places[p, 2] = add(row(starts, p), scaled(move, share))
        if worst < greater(ignored, _ENOUGH):
            break
    return True


@inlined
def _find_slopes(
    places: Array, leeways: Array, canvas: Canvas, direction: Vector, slopes: Array
) -> float:
    """Fill in how the cover that was just measured grows with each point. Sum their squares."""
    for p in range(len(places)):
        slopes[p, 0] = slopes[p, 1] = slopes[p, 2] = 0.0
    for i in range(canvas.contour_count):
        edge = canvas.contours[i, 0]
        a, b = canvas.edges[edge, 0], canvas.edges[edge, 1]
        side = 1.0 if canvas.contours[i, 1] > 0 else -1.0
        outwards = cross(sub(row(places, b), row(places, a)), direction)
        slope = scaled(outwards, side * _open_share(canvas, i, side) / 2)
        for p in (a, b):
            own = scaled(slope, 1.0 * (leeways[p] > 0))
            slopes[p, 0], slopes[p, 1], slopes[p, 2] = add(row(slopes, p), own)
    total = 1e-30
    for p in range(len(places)):
        total += dot(row(slopes, p), row(slopes, p))
    return total


@inlined
def _open_share(canvas: Canvas, contour: int, side: float) -> float:
    """Return the share of a contour that has nothing beyond it, on its right or else its left."""
    x, y = canvas.ends[contour, 0], canvas.ends[contour, 1]
    run, rise = canvas.ends[contour, 2] - x, canvas.ends[contour, 3] - y
    step, share = side / (math.sqrt(run * run + rise * rise) + 1e-30), 0.0
    for k in range(_EDGE_SAMPLES):
        along = (k + 0.5) / _EDGE_SAMPLES
        column, line = x + along * run + step * rise, y + along * rise - step * run
        is_within = lesser(column, line) >= 0 and greater(column, line) < canvas.side
        if not is_within or not canvas.image[u32(column) * canvas.side + u32(line)]:
            share += 1 / _EDGE_SAMPLES
    return share
