"""The content of cluster pages and face pages, and their decoders.

docs/vmesh-format.md describes the bytes, and `encoding/page_streams.py` writes them.
"""

import struct
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import meshopt
import numpy as np

from vastmesh.asset.decoding.batches import by_kind, from_planes, joined, running_sums, with_escaped
from vastmesh.asset.decoding.vertices import decode_vertices, narrow_vertices
from vastmesh.asset.encoding.batch import CLUSTER_WORDS
from vastmesh.core.arrays import Array
from vastmesh.core.pages.layout import (
    CLUSTER,
    GRID_DEPTH_BITS,
    GRID_DEPTH_SHIFT,
    MAX_CLUSTER_TRIANGLES,
    MAX_CLUSTER_VERTICES,
    NORMAL_BITS,
    PAGE_WORDS,
    TRIANGLES_PER_TURN_WORD,
    ClusterFlag,
)
from vastmesh.core.runs import starts_of

CLUSTER_HEAD = struct.Struct("<10H3I")
FACE_HEAD = struct.Struct("<3H")
"""The counts of clusters, triangles and escaped numbers."""

TURN_WORDS = MAX_CLUSTER_TRIANGLES // TRIANGLES_PER_TURN_WORD

# The columns of a cluster page's numbers. From `NORMAL_U` on, they are stored as steps.
LAST_TRIANGLE, LAST_VERTEX, FLAGS, MATERIAL, INDEX_BYTES, LAST_FREE = range(6)
STEP_A, STEP_B, STEP_C, BACKS = range(6, 10)
NORMAL_U, NORMAL_V, REPEATS, UV_U, UV_V = range(10, 15)
GREEN, RED_LESS_GREEN, BLUE_LESS_GREEN, ALPHA, COLUMN_COUNT = range(15, 20)

_INDEX_CODEC = 0xE1
"""The first byte of version 1 of meshoptimizer's index codec."""
_INDEX_TABLE_BYTES = 16

_DEPTH_SHIFTS = GRID_DEPTH_SHIFT + GRID_DEPTH_BITS * np.arange(3, dtype=np.int32)[:, None]
_ARRAY_FLAGS = np.array([[ClusterFlag.WIDE], [ClusterFlag.UVS], [ClusterFlag.COLORS]])


class ClusterHead(NamedTuple):
    """The counts that start a cluster page."""

    clusters: int
    triangles: int
    addends: int
    points: int
    distinct: int
    vertices: int
    wides: int
    uvs: int
    colors: int
    """`wides`, `uvs` and `colors` count the vertices that are wide or have those."""
    depths: int
    """The grid depths of the points, placed as in a cluster's flags."""
    escaped: int
    index_bytes: int
    digits: int

    @property
    def column_lengths(self) -> tuple[int, ...]:
        points, distinct = self.points, self.distinct
        return (
            (self.clusters,) * 6
            + (points, points, points, distinct - points)
            + (distinct, distinct, self.vertices - distinct)
            + (self.uvs and distinct,) * 2
            + (self.colors and distinct,) * 4
        )

    @property
    def stream_sizes(self) -> tuple[int, ...]:
        """The bytes of the head, and of each stream of `StoredClusters`."""
        return (
            *(CLUSTER_HEAD.size, self.index_bytes, self.addends),
            *(self.distinct + self.vertices + 7 >> 3, self.digits, self.points),
            *(sum(self.column_lengths), 4 * self.escaped),
        )

    @property
    def array_starts(self) -> tuple[int, ...]:
        """The first words of the triangles, wide vertices, narrow ones, uvs and colours in the
        decoded page, and its length."""
        triangles = CLUSTER_WORDS * self.clusters
        sizes = (4 * self.wides, 2 * (self.vertices - self.wides), 2 * self.uvs, self.colors)
        return triangles, *accumulate(sizes, initial=triangles + self.triangles + 3 & ~3)


_Heads = Any
"""A `ClusterHead` of arrays, with an element for each page."""


class StoredClusters(NamedTuple):
    head: ClusterHead
    indices: memoryview
    addends: memoryview
    novelty: memoryview
    digits: memoryview
    nibbles: memoryview
    numbers: memoryview
    escaped: memoryview


class StoredFaces(NamedTuple):
    word_count: int
    turns: memoryview
    numbers: memoryview
    escaped: memoryview


def split_streams(content: memoryview, sizes: Sequence[int]) -> list[memoryview]:
    """Return the streams of a page, but for its head, whose size is the first."""
    if sum(sizes) != len(content):
        raise ValueError("its streams do not add up to its size")
    return [content[start:end] for start, end in pairwise(accumulate(sizes))]


def split_clusters(content: memoryview) -> StoredClusters:
    head = ClusterHead._make(CLUSTER_HEAD.unpack_from(content))
    if not (
        0 < head.points <= head.distinct <= head.vertices >= head.wides
        and head.clusters > 0
        and head.addends in (0, head.triangles)
    ):
        raise ValueError("its counts do not agree")
    if head.array_starts[-1] > PAGE_WORDS:
        raise ValueError("it is larger than a page")
    page = StoredClusters(head, *split_streams(content, head.stream_sizes))
    if head.index_bytes <= head.triangles + _INDEX_TABLE_BYTES or page.indices[0] != _INDEX_CODEC:
        raise ValueError("its indices are not valid")
    return page


def split_faces(content: memoryview) -> StoredFaces:
    clusters, triangles, escaped = FACE_HEAD.unpack_from(content)
    if not (triangles and (word_count := CLUSTER_WORDS * clusters + triangles) <= PAGE_WORDS):
        raise ValueError("it is empty, or larger than a page")
    sizes = (FACE_HEAD.size, 4 * TURN_WORDS * clusters, triangles, 4 * escaped)
    return StoredFaces(word_count, *split_streams(content, sizes))


def decode_faces(contents: list[memoryview]) -> list[Array]:
    pages = [split_faces(content) for content in contents]
    counts = np.array([len(page.numbers) for page in pages])
    faces = running_sums(_numbers(pages), starts_of(counts))
    turns = joined([page.turns for page in pages], np.uint32).reshape(-1, TURN_WORDS)
    records = np.zeros((len(turns), CLUSTER_WORDS), np.uint32)
    records[:, :TURN_WORDS] = turns
    lengths = [(page.word_count - len(page.numbers), len(page.numbers)) for page in pages]
    return [joined(pieces, np.uint32) for pieces in by_page((records, faces), lengths)]


def decode_clusters(contents: list[memoryview]) -> list[Array]:
    """Each step covers all the pages, whose arrays lie end to end until the last one."""
    pages = [split_clusters(content) for content in contents]
    heads: _Heads = ClusterHead._make(np.array([page.head for page in pages]).T)
    columns = _columns(pages)
    clusters = np.array(columns[: MATERIAL + 1])
    triangle_counts = clusters[LAST_TRIANGLE] % MAX_CLUSTER_TRIANGLES + 1
    vertex_counts = clusters[LAST_VERTEX] % MAX_CLUSTER_VERTICES + 1
    first_clusters, first_vertices = starts_of(heads.clusters), starts_of(vertex_counts)
    has_array = clusters[FLAGS] & _ARRAY_FLAGS > 0
    is_wide, has_uvs, has_colors = has_array

    # Where each cluster's share of each array starts, within that array of its page.
    counts = np.array([triangle_counts, vertex_counts, *vertex_counts * has_array])
    totals = (heads.triangles, heads.vertices, heads.wides, heads.uvs, heads.colors)
    if (np.add.reduceat(counts, first_clusters, axis=1) != totals).any():
        raise ValueError("its clusters and its counts do not agree")
    before = counts.cumsum(axis=1) - counts
    before -= before[:, first_clusters].repeat(heads.clusters, axis=1)

    positions, normals, distincts = _vertices(pages, heads, columns)
    _add_digits(positions, pages, clusters[FLAGS], vertex_counts, heads)
    low = np.minimum.reduceat(positions, first_vertices, axis=1)

    starts = [page.head.array_starts for page in pages]
    records = np.empty(len(is_wide), CLUSTER)
    records["low"] = low.T
    records["high"] = np.maximum.reduceat(positions, first_vertices, axis=1).T
    records["material"], records["flags"] = clusters[MATERIAL], clusters[FLAGS]
    records["triangle_count"], records["last_vertex"] = triangle_counts, vertex_counts - 1
    _place_arrays(records, np.array(starts).repeat(heads.clusters, axis=0).T, before, has_array)

    corners = decode_corners([(page.indices, page.head.triangles) for page in pages])
    corners[:-1] -= before[1].astype(np.uint8).repeat(3 * triangle_counts)
    triangles = triangle_words(corners, [page.addends for page in pages], heads.triangles)

    narrows = narrow_vertices(positions - low.repeat(vertex_counts, axis=1), normals)
    wides = uvs = colors = narrows[:0]
    if is_wide.any():
        chosen = is_wide.repeat(vertex_counts)
        wides = np.stack([row[chosen] for row in (*positions, normals)], axis=1)
        narrows = narrows.view(np.int64)[:, 0][~chosen]

    def of_vertices(rows: Array, has_attribute: Array, page_totals: Array) -> Array:
        """`rows` are for the distinct vertices of only those pages that have the attribute."""
        lacking = heads.distinct * (page_totals == 0)
        own: Array = distincts - lacking.cumsum().repeat(heads.vertices)
        return rows.take(own[has_attribute.repeat(vertex_counts)], axis=0)

    if has_uvs.any():
        uvs = of_vertices(np.stack(columns[UV_U:GREEN], axis=1), has_uvs, heads.uvs)
    if has_colors.any():
        green, red, blue, alpha = columns[GREEN:]
        rows = np.stack([red + green, green, blue + green, alpha], axis=1).astype(np.uint8)
        colors = of_vertices(rows, has_colors, heads.colors)

    padding, lengths = np.zeros(3 * len(pages), np.uint32), []
    for page, (first_triangle, *others) in zip(pages, starts, strict=True):
        edges = (0, first_triangle, first_triangle + page.head.triangles, *others)
        lengths.append([end - start for start, end in pairwise(edges)])
    arrays = (records, triangles, padding, wides, narrows, uvs, colors)
    return [joined(pieces, np.uint32) for pieces in by_page(arrays, lengths)]


def decode_corners(streams: Sequence[tuple[memoryview, int]]) -> Array:
    """Return the lowest byte of every index of some triangles, and one byte more."""
    indices = [meshopt.decode_index_buffer(stream, 3 * count, 2) for stream, count in streams]
    return joined([*indices, bytes(2)], np.uint16).astype(np.uint8)


def triangle_words(corners: Array, addends: Sequence[memoryview], counts: Array) -> Array:
    """Return the triangles of `decode_corners`, given each page's addends and count."""
    # Three bytes a triangle become four by reading overlapping words.
    triangles: Array = np.ndarray(len(corners) // 3, "<u4", corners, strides=3) & 0xFFFFFF
    if any(addends):
        filled = [own or bytes(count) for own, count in zip(addends, counts.tolist(), strict=True)]
        triangles.view(np.uint8)[3::4] = joined(filled, np.uint8)
    return triangles


def by_page(arrays: Sequence[Array], lengths: Sequence[Sequence[int]]) -> list[tuple[Array, ...]]:
    """Cut arrays that each hold all pages' words of one kind, given each page's `lengths`."""
    pieces = []
    for array, own in zip(arrays, zip(*lengths, strict=True), strict=True):
        words = array.reshape(-1).view(np.uint32)
        pieces.append([words[start:end] for start, end in pairwise(accumulate(own, initial=0))])
    return list(zip(*pieces, strict=True))


def _numbers(pages: Sequence[StoredClusters | StoredFaces]) -> Array:
    escaped = from_planes([page.escaped for page in pages])
    return with_escaped([page.numbers for page in pages], escaped)


def _columns(pages: Sequence[StoredClusters]) -> list[Array]:
    """Return each column's int32 values, page after page."""
    numbers, lengths, end = _numbers(pages), [page.head.column_lengths for page in pages], 0
    for own in lengths:
        start, end = end + sum(own[:NORMAL_U]), end + sum(own)
        numbers[start:end].cumsum(dtype=np.int32, out=numbers[start:end])
    return by_kind(numbers, lengths)


def _vertices(
    pages: Sequence[StoredClusters], heads: _Heads, columns: list[Array]
) -> tuple[Array, Array, Array]:
    """Return each vertex's point as (3, V), its normal's bits, and its distinct vertex."""
    a, b, c, backs, u, v = columns[STEP_A:REPEATS]
    nibbles = joined([page.nibbles for page in pages], np.int8)
    steps = (a << 4) + (nibbles * 16 >> 4), (b << 4) + (nibbles >> 4), c
    repeats = columns[REPEATS] + starts_of(heads.distinct).repeat(heads.vertices - heads.distinct)
    counts, novelty = [page.head[3:6] for page in pages], [page.novelty for page in pages]
    return decode_vertices(counts, novelty, steps, u + (v << NORMAL_BITS), backs, repeats)


def _add_digits(
    positions: Array,
    pages: Sequence[StoredClusters],
    flags: Array,
    vertex_counts: Array,
    heads: _Heads,
) -> None:
    """Take positions from their page's grid depths to their cluster's. Most digits are 0."""
    digits = joined([page.digits for page in pages], np.uint8)
    own, least = (
        each >> _DEPTH_SHIFTS & (1 << GRID_DEPTH_BITS) - 1
        for each in (flags, heads.depths.repeat(heads.clusters))
    )
    depths = np.maximum(own - least, 0).astype(np.int32)
    lengths = depths.max(axis=0)
    ends = (lengths * vertex_counts).cumsum()
    if (ends[heads.clusters.cumsum() - 1] != heads.digits.cumsum()).any():
        raise ValueError("its clusters and its digits do not agree")
    if not len(digits):
        return
    positions <<= (2 * depths).repeat(vertex_counts, axis=1)
    places = (digits != 0).nonzero()[0]
    clusters = ends.searchsorted(places, "right")
    vertices, ranks = np.divmod(places - ends[clusters], lengths[clusters])
    vertices += vertex_counts.cumsum()[clusters]
    for axis in range(3):
        below = depths[axis, clusters] - 1 - ranks
        values = (digits[places] >> 2 * axis & 3) << 2 * below
        np.add.at(positions[axis], vertices, np.where(below < 0, 0, values).astype(np.int32))


def _place_arrays(records: Array, starts: Array, before: Array, has_array: Array) -> None:
    """Fill in the records' offsets, given for each its page's `array_starts`."""
    triangles, vertices, wides, uvs, colors = before
    is_wide, has_uvs, has_colors = has_array
    narrow_words = starts[2] + 2 * (vertices - wides)
    records["triangle_word"] = starts[0] + triangles
    records["vertex_word"] = np.where(is_wide, starts[1] + 4 * wides, narrow_words)
    records["uv_word"] = (starts[3] + 2 * uvs) * has_uvs
    records["color_word"] = (starts[4] + colors) * has_colors
