"""A level of a job's meshes, kept so that its cover can be measured later."""

import numpy as np

from vastmesh.bake.cover.silhouette import CANVAS, MAX_CANVAS_TRIANGLES, cover_along, load_canvas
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

_MOST_FLATNESS = 5.0
_SAMPLES = np.arange(64)
_NO_WITNESSES = np.empty((0, 1, 3))


class Snapshot:
    """Its arrays have a row for each mesh."""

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

    def views(self, chosen: Array, directions: Array) -> Array:
        """Return (N, views, 3): the `directions`, adapted to some meshes.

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
        views: Array = directions @ (axes * shares[:, None]) @ axes.swapaxes(1, 2)
        views[:, :COVER_VIEWS] = directions[:COVER_VIEWS]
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
