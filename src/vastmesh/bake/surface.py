"""The geometry that one job works on.

A *point* is a position in grid steps. A *wedge* is a point with one normal, colour and uv;
a point on a crease or a seam has several. Topology is a matter of points alone.
"""

from typing import NamedTuple

import numpy as np

from vastmesh.core.arrays import Array
from vastmesh.core.jit import i64, inlined, kernel, row, squared_distance
from vastmesh.core.runs import offsets_of

NO_WITNESS = -(2**31)

COVER_VIEWS = 12
DISTANCE, HARM, COVER = 0, 1, 2
ERROR_COLUMNS = COVER + COVER_VIEWS
"""A row of errors holds the distance from the source; the part of it that is harm to outlines and
looks; and the relative change of cover in each view."""


class Surface(NamedTuple):
    """Points and wedges. Simplification changes the unlocked ones in place."""

    points: Array
    """(P, 3) float64, as `rounding` leaves them."""
    source_points: Array
    """(P, 3) float64: where each point lies in the source."""
    layers: Array
    """(P, 4) float32, 0 unless the point lies on a layer: the way that leads from the other layers,
    longer for each more that lies behind; then the room left before the middle of the gap. Where
    that is negative, the point has been pushed that way by as much."""
    locked: Array
    """(P,) bool: other jobs use the point too."""
    wedge_points: Array
    """(W,) uint32."""
    normals: Array
    """(W, 3) float32, unit."""
    colors: Array
    """(W, 4) uint8, or no rows."""
    uvs: Array
    """(W, 2) float32, or no rows."""


class Triangles(NamedTuple):
    """Triangles over a surface's wedges."""

    wedges: Array
    """(T, 3) uint32."""
    materials: Array
    """(T,) uint32."""
    faces: Array
    """(T,) uint32 source face ids; no rows once simplified."""
    witness_rows: Array
    """(T,) uint32: each one's row of `witnesses`, which are too large to reorder."""
    witnesses: Array
    """(N, K, 3) float64: the source points that lie farthest from a triangle, of those that were
    measured against it. Unused places start with `NO_WITNESS`."""


class Clusters(NamedTuple):
    """C clusters with V vertices and T triangles in all."""

    vertex_starts: Array
    """(C + 1,) int64."""
    triangle_starts: Array
    """(C + 1,) int64."""
    meshes: Array
    """(C,) uint32, ascending. Small meshes share a job, but never a point or a group."""
    refined_by: Array
    """(C,) int64: the key of the group whose simplification made the cluster, or `SOURCE`."""
    errors: Array
    """(C, `ERROR_COLUMNS`) float64: those of that group."""
    boxes: Array
    """(C, 2, 3) float64."""
    wide: Array
    """(C,) bool: its vertices will take `ClusterFlag.WIDE`."""
    wedges: Array
    """(V,) uint32."""
    corners: Array
    """(T, 3) uint8 vertex numbers within the cluster."""
    materials: Array
    faces: Array
    witness_rows: Array
    witnesses: Array

    def compacted(self) -> "Clusters":
        """Return these with the witnesses of each triangle in turn, and no others."""
        rows = np.arange(len(self.corners), dtype=np.uint32)
        return self._replace(witness_rows=rows, witnesses=take(self.witnesses, self.witness_rows))

    def take(self, order: Array) -> "Clusters":
        """Return the clusters that `order` lists."""
        vertices, triangles = Runs(self.vertex_starts, order), Runs(self.triangle_starts, order)
        return Clusters(
            vertices.starts,
            triangles.starts,
            self.meshes[order],
            self.refined_by[order],
            self.errors[order],
            self.boxes[order],
            self.wide[order],
            vertices.of(self.wedges),
            triangles.of(self.corners),
            triangles.of(self.materials),
            triangles.of(self.faces),
            triangles.of(self.witness_rows),
            self.witnesses,
        )


class Runs:
    """A selection from the runs of rows that `starts` delimits."""

    def __init__(self, starts: Array, order: Array) -> None:
        self._sources = starts[order]
        self.starts = offsets_of(starts[1:][order] - self._sources)

    def of(self, array: Array) -> Array:
        """Return the selected rows. An array without rows stays so."""
        if not len(array):
            return array
        result = np.empty((self.starts[-1], *array.shape[1:]), array.dtype)
        row_bytes = array.nbytes // len(array)
        _copy_runs(_bytes(array), self._sources, self.starts, row_bytes, _bytes(result))
        return result


def take(array: Array, rows: Array) -> Array:
    """Return `array[rows]`, several times faster. An array without rows stays so.

    The array is C-ordered, with rows of whole words. `rows` is flat, and is not checked.
    """
    if not len(array):
        return array
    result = np.empty((len(rows), *array.shape[1:]), array.dtype)
    take_words(array, rows, 0, result)
    return result


def take_words(array: Array, rows: Array, first_word: int, out: Array) -> None:
    """Fill each row of `out` from one of the `rows` of `array`, from its `first_word` on."""
    if len(rows):
        words, taken = (a.reshape(-1).view(np.uint32) for a in (array, out))
        stride, rows = len(words) // len(array), rows.astype(np.uint32, "C", copy=False)
        _take(
            read_only(words[first_word:]), read_only(rows), stride, len(taken) // len(rows), taken
        )


def corner_values(clusters: Clusters, values: Array) -> Array:
    """Return (T, 3) uint32 `values` of the clusters' vertices at their triangles' corners."""
    result = np.empty(clusters.corners.shape, np.uint32)
    _at_corners(clusters.vertex_starts, clusters.triangle_starts, clusters.corners, values, result)
    return result


@inlined
def contrast(colors: Array, a: int, b: int) -> float:
    """Return the squared distance between two rows of sRGB and opacity bytes."""
    clearing = 1.0 * colors[a, 3] - colors[b, 3]
    squared: float = squared_distance(row(colors, a), row(colors, b)) + 2 * clearing * clearing
    return squared


def read_only(array: Array) -> Array:
    """Numba would compile once for arrays that are, and once for those that are not."""
    view = array.view()
    view.flags.writeable = False
    return view


def _bytes(array: Array) -> Array:
    return array.reshape(-1).view(np.uint8)


@kernel
def _copy_runs(source: Array, sources: Array, starts: Array, row_bytes: int, out: Array) -> None:
    for run in range(len(sources)):
        read, written = np.uint64(sources[run] * row_bytes), np.uint64(starts[run] * row_bytes)
        for i in range(np.uint64((starts[run + 1] - starts[run]) * row_bytes)):
            out[written + i] = source[read + i]


@kernel
def _at_corners(
    vertex_starts: Array, triangle_starts: Array, corners: Array, values: Array, out: Array
) -> None:
    for c in range(len(vertex_starts) - 1):
        first = np.uint64(vertex_starts[c])
        for t in range(np.uint64(triangle_starts[c]), np.uint64(triangle_starts[c + 1])):
            for k in range(3):
                out[t, k] = values[first + corners[t, k]]


@kernel
def _take(words: Array, rows: Array, stride: int, width: int, out: Array) -> None:
    # The loops unroll for a width that is a constant.
    if width == 1:
        _take_rows(words, rows, stride, i64(1), out)
    elif width == 3:
        _take_rows(words, rows, stride, i64(3), out)
    elif width == 6:
        _take_rows(words, rows, stride, i64(6), out)
    elif width == 9:
        _take_rows(words, rows, stride, i64(9), out)
    else:
        _take_rows(words, rows, stride, width, out)


@inlined
def _take_rows(words: Array, rows: Array, stride: int, width: int, out: Array) -> None:
    for i in range(len(rows)):
        first = stride * rows[i]
        for k in range(width):
            out[np.uint64(width * i + k)] = words[np.uint64(first + k)]
