"""Checking the cover of all of a mesh, which is what a distant instance shows.

Simplification keeps each patch's cover in nine views. It sees neither the views between those, nor
how patches hide each other. So each coarse level is compared with a fine one in 37 views, and the
first that differs is not drawn until the mesh is far smaller than a pixel.
"""

from typing import NamedTuple

import numpy as np

from vastmesh.bake.cover.silhouette import (
    CANVAS,
    DIRECTIONS,
    MAX_CANVAS_TRIANGLES,
    cover_along,
    load_canvas,
)
from vastmesh.bake.surface import (
    COVER,
    COVER_VIEWS,
    DISTANCE,
    Clusters,
    Surface,
    corner_values,
    take,
)
from vastmesh.core.arrays import Array
from vastmesh.core.jit import kernel, row

_TOLERANCE = 0.075
"""Between the views the change can be a quarter greater."""
_LOST_SIZES = 100.0
"""The error of losing cover, in sizes of the mesh. So a model keeps its cover down to a tenth of a
pixel, even if its meshes are a tenth of its size. That costs little, since an instance below a
pixel mostly falls between the pixels' centres and is not drawn."""
_EDGE_ON_SHARE = 1 / 8
"""A sheet that is seen edge on hides next to nothing, so a change there counts against this share
of its greatest cover."""
_TRUSTED_WIDTHS = 0.04
"""A level that is this near to the source, in widths of what is seen, has the source's cover."""
_CONVERGED_WIDTHS, _CONVERGED_SHARE = 0.25, 0.03
"""So has one this near, if its cover is within this share of that of a level a third its size."""
_LEAST_REFERENCE = 256
_MOST_FLATNESS = 5.0
_SAMPLES = np.arange(64)
_NO_WITNESSES = np.empty((0, 1, 3))
_MOST_CHECKED = 4096
"""Triangles. A level with more is too costly to keep for good."""


class Level:
    """A copy of what is needed of one level of some meshes. Its arrays have a row for each mesh."""

    def __init__(self, surface: Surface, clusters: Clusters, meshes: Array) -> None:
        self._clusters = clusters._replace(witnesses=_NO_WITNESSES)
        self._firsts = clusters.meshes.searchsorted(meshes)
        self._ends = clusters.meshes.searchsorted(meshes, "right")
        self._starts = clusters.triangle_starts[self._firsts]
        self.counts = clusters.triangle_starts[self._ends] - self._starts
        if self.counts.min() <= MAX_CANVAS_TRIANGLES:
            self._points = take(surface.wedge_points, clusters.wedges)
            self._places = take(surface.points, self._points)

    def distances(self) -> Array:
        return self._reduced(np.maximum, self._clusters.errors[:, DISTANCE])

    def mean_changes(self) -> Array:
        """Return the change of cover that the patches have recorded since the source."""
        changes = self._reduced(np.add, self._clusters.errors[:, COVER:].mean(axis=1))
        means: Array = changes / (self._ends - self._firsts)
        return means

    def diagonals(self) -> Array:
        low = self._reduced(np.minimum, self._clusters.boxes[:, 0])
        diagonals: Array = np.linalg.norm(
            self._reduced(np.maximum, self._clusters.boxes[:, 1]) - low, axis=1
        )
        return diagonals

    def views(self, chosen: Array) -> Array:
        """Return (N, views, 3) directions for some meshes.

        All but the first few crowd where a flat mesh is seen edge on, or a long one end on, since
        its cover changes fastest there.
        """
        starts = self._clusters.vertex_starts
        counts = starts[self._ends[chosen]] - starts[self._firsts[chosen]]
        rows = starts[self._firsts[chosen], None] + counts[:, None] * _SAMPLES // _SAMPLES.size
        sample = self._places[rows]
        sample -= sample.mean(axis=1, keepdims=True)
        spreads, axes = np.linalg.eigh(sample.swapaxes(1, 2) @ sample)
        shares = np.sqrt((spreads / (spreads[:, 2:] + 1e-30)).clip(_MOST_FLATNESS**-2))
        views: Array = DIRECTIONS @ (axes * shares[:, None]) @ axes.swapaxes(1, 2)
        views[:, :COVER_VIEWS] = DIRECTIONS[:COVER_VIEWS]
        views /= np.linalg.norm(views, axis=2, keepdims=True)
        return views

    def measure(self, chosen: Array, views: Array, limits: Array) -> tuple[Array, Array]:
        """Return the covers and widths of some meshes. From the first view in which a cover lies
        outside its (N, views, 2) `limits`, they are -1."""
        vertices = np.empty(self._points.max() + 1, np.uint32)  # One stands for each point.
        vertices[self._points] = np.arange(len(self._points), dtype=np.uint32)
        triangles = corner_values(self._clusters, take(vertices, self._points))
        found, counts = np.full(limits.shape, -1.0), self.counts[chosen]
        canvas = np.empty(1, CANVAS)
        _measure(
            self._places, triangles, self._starts[chosen], counts, views, limits, canvas, found
        )
        return found[..., 0], found[..., 1]

    def _reduced(self, function: np.ufunc, values: Array) -> Array:
        """The rows of meshes that have ended mean nothing."""
        result = np.zeros((len(self.counts), *values.shape[1:]))
        present = self.counts > 0
        result[present] = function.reduceat(values, self._firsts[present])
        return result


class _Reference(NamedTuple):
    numbers: Array
    """Of each mesh's coarsest level with the source's cover, or the finest that fits a canvas."""
    views: Array
    covers: Array


def cover_errors(levels: list[Level]) -> Array:
    """Return (levels, meshes): the error of putting the next level in the place of each, or 0.

    Levels are checked from the coarsest on, until two in a row have kept their cover.
    """
    numbers, views, wanted = _reference(levels)
    margins = _TOLERANCE * _edge_on_bounded(wanted) + 1e-30
    limits = np.stack([wanted - margins, wanted + margins], axis=2)
    errors, streaks = np.zeros((len(levels), len(numbers))), np.zeros(len(numbers), np.int64)
    lost_errors = _LOST_SIZES * levels[0].diagonals()
    for number, level in reversed(list(enumerate(levels))):
        is_checked = (level.counts > 0) & (level.counts <= _MOST_CHECKED)
        if len(chosen := np.flatnonzero(is_checked & (number > numbers) & (streaks < 2))):
            is_kept = level.measure(chosen, views[chosen], limits[chosen])[0][:, -1] >= 0
            streaks[chosen] = (streaks[chosen] + 1) * is_kept
            errors[number - 1, chosen] = lost_errors[chosen] * ~is_kept
    return errors


def _edge_on_bounded(covers: Array) -> Array:
    bounded: Array = np.maximum(covers, _EDGE_ON_SHARE * covers.max(axis=1, keepdims=True))
    return bounded


def _reference(levels: list[Level]) -> _Reference:
    """Measure a coarse level, and finer ones until one is near enough to the source."""
    count = len(levels[0].counts)
    numbers, views = np.full(count, len(levels)), np.zeros((count, len(DIRECTIONS), 3))
    covers, widths = np.zeros(views.shape[:2]), np.full(count, np.inf)
    least_counts, is_open = np.full(count, _LEAST_REFERENCE), np.ones(count, np.bool_)
    for number, level in reversed(list(enumerate(levels))):
        finer = levels[number - 1].counts if number else np.inf
        is_finest = (finer > MAX_CANVAS_TRIANGLES) & (level.counts > 0)
        is_due = is_open & (level.counts <= MAX_CANVAS_TRIANGLES)
        if not (is_due := is_due & (is_finest | (level.counts >= least_counts))).any():
            continue
        distances = level.distances()
        is_due &= is_finest | (distances <= _CONVERGED_WIDTHS * widths)
        if not len(chosen := np.flatnonzero(is_due)):
            continue
        if len(new := chosen[~views[chosen, 0].any(axis=1)]):
            views[new] = level.views(new)
        unlimited = np.full((len(chosen), len(DIRECTIONS), 2), [0, np.inf])
        found, seen = level.measure(chosen, views[chosen], unlimited)
        scales = _edge_on_bounded(found)
        widths[chosen] = np.where(found > 0, seen * scales / (found + 1e-30), np.inf).min(axis=1)
        has_converged = (np.abs(found - covers[chosen]) <= _CONVERGED_SHARE * scales).all(axis=1)
        shares = np.where(has_converged, _CONVERGED_WIDTHS, _TRUSTED_WIDTHS)
        is_open[chosen] = distances[chosen] > shares * widths[chosen]
        numbers[chosen], covers[chosen] = number, found
        least_counts[chosen] = 3 * level.counts[chosen]
        if len(last := np.flatnonzero(is_open & is_finest & is_due)):
            covers[last] /= 1 + level.mean_changes()[last, None].clip(-0.5, 0.5)
    return _Reference(numbers, views, covers)


@kernel
def _measure(
    places: Array,
    triangles: Array,
    starts: Array,
    counts: Array,
    views: Array,
    limits: Array,
    canvas: Array,
    found: Array,
) -> None:
    for i in range(len(starts)):
        load_canvas(places, triangles[starts[i] : starts[i] + counts[i]], canvas[0])
        for view in range(views.shape[1]):
            cover, width = cover_along(places, canvas[0], row(views[i], view))
            if cover < limits[i, view, 0] or cover > limits[i, view, 1]:
                break
            found[i, view, 0], found[i, view, 1] = cover, width
