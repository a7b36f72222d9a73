"""How a page's positions and normals are stored, and their decoder.

Clusters repeat the vertices on their borders, and creases and seams repeat a position under other
attributes. So a page stores its distinct *points*, its *distinct* vertices, and what the others
refer to. Each point is a step from the one before. A step between two points of a surface is nearly
perpendicular to their mean normal, which therefore predicts one of its coordinates.
"""

from collections.abc import Sequence

import numpy as np

from vastmesh.asset.decoding.batches import by_kind, joined, running_sums
from vastmesh.core.arrays import Array
from vastmesh.core.pages.layout import NARROW_BITS, NORMAL_BITS
from vastmesh.core.runs import starts_of

NORMAL_ZERO = (1 << NORMAL_BITS - 1) - 1
NORMAL_STEP = 3
"""Stored normals are multiples of this. It divides `NORMAL_ZERO`, so the axes stay exact."""

SLOPE_BITS = 7
CELL_SHIFT = 4
CELL_BITS = NORMAL_BITS - CELL_SHIFT
"""The sum of two stored normals, less `CELL_SHIFT` bits in u and in v, chooses a plane."""


def _plane_table() -> Array:
    v, u = np.mgrid[: 1 << CELL_BITS, : 1 << CELL_BITS].reshape(2, -1)
    one = 2 * NORMAL_ZERO // NORMAL_STEP
    x, y = ((cell << CELL_SHIFT) + (1 << CELL_SHIFT - 1) - one for cell in (u, v))
    z = one - abs(x) - abs(y)
    fold = np.maximum(-z, 0)
    normals = np.array([x - np.sign(x) * fold, y - np.sign(y) * fold, z])
    axes = (abs(normals).argmax(axis=0) + np.array([[1], [2], [0]])) % 3
    a, b, c = np.take_along_axis(normals, axes, axis=0)
    a_slopes, b_slopes = (c - (np.array([a, b]) << SLOPE_BITS + 1)) // (2 * c)
    table: Array = (a_slopes << 16 | (b_slopes & 0x3FFF) << 2 | -axes[0] % 3).astype(np.int32)
    return table


PLANES = _plane_table()
"""For each cell, from the highest bit: the signed slopes of the steps a and b in 16 and 14 bits,
and in 2 which of a, b and c is along x. The steps along y and z follow it in cyclic order.
"""


def decode_vertices(
    counts: Sequence[tuple[int, ...]],
    novelty: Sequence[memoryview],
    steps: tuple[Array, Array, Array],
    normals: Array,
    backs: Array,
    repeats: Array,
) -> tuple[Array, Array, Array]:
    """Return for some pages' vertices their (3, V) points, normals' bits and distinct vertices.

    Args:
        counts: Each page's points, distinct vertices and vertices.
        novelty: Each page's bits: which distinct vertices bring a point, which vertices are new.
        steps: Each point's steps a and b along the free axes, and c less its prediction.
        normals: Each distinct vertex's u and v in `NORMAL_STEP`s, in the bits of a normal.
        backs: For each that brings no point, how far its point is before the next new one.
        repeats: For each vertex that is not new, its distinct vertex among those of all pages.
    """
    bits = np.unpackbits(joined(novelty, np.uint8)).view(bool)
    brings_point, is_new, _ = by_kind(bits, [(d, v, -(d + v) % 8) for _, d, v in counts])
    firsts, twins = brings_point.nonzero()[0], (~brings_point).nonzero()[0]
    point_numbers = _numbered(firsts, twins, twins - np.arange(len(twins)) - backs)
    distincts = _numbered(is_new.nonzero()[0], (~is_new).nonzero()[0], repeats)
    points = _points(*steps, normals.take(firsts), starts_of(np.array(counts)[:, 0]))
    positions = points.take(point_numbers.take(distincts), axis=1)
    return positions, NORMAL_STEP * normals.take(distincts), distincts


def _numbered(new: Array, others: Array, references: Array) -> Array:
    """Number the items at the places `new` in turn, and give the others their `references`."""
    numbers = np.empty(len(new) + len(others), np.intp)
    numbers[new], numbers[others] = np.arange(len(new)), references
    return numbers


def _points(a: Array, b: Array, c: Array, normals: Array, starts: Array) -> Array:
    """Return (3, P) points, summed from 0 again at `starts`. All arithmetic wraps in int32."""
    count, sums = len(normals), np.empty_like(normals)
    np.add(normals[1:], normals[:-1], out=sums[1:])
    sums[starts] = normals[starts]
    cells = (
        sums >> NORMAL_BITS + CELL_SHIFT << CELL_BITS | sums >> CELL_SHIFT & (1 << CELL_BITS) - 1
    )
    planes = PLANES.take(cells)
    rises = a * (planes >> 16) + b * (planes << 16 >> 18) >> SLOPE_BITS
    steps = joined((a, b, c + rises, a, b), np.int32)
    along_x = ((planes & 3) * count + np.arange(count, dtype=np.int32)).astype(np.intp)
    points = np.empty((3, count), np.int32)
    for axis, row in enumerate(points):
        running_sums(steps[axis * count :].take(along_x, out=row, mode="wrap"), starts)
    return points


def narrow_vertices(offsets: Array, normals: Array) -> Array:
    """Return the two words of each vertex, given (3, V) int32 offsets from its cluster's `low`."""
    x, y, z = offsets
    words = np.empty((len(normals), 2), np.int32)
    np.bitwise_or(x | y << NARROW_BITS, z << 2 * NARROW_BITS, out=words[:, 0])
    np.bitwise_or(z >> 32 - 2 * NARROW_BITS, normals << 3 * NARROW_BITS - 32, out=words[:, 1])
    return words
