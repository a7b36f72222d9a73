"""The cluster pages and face pages of version 2, which docs/vmesh-format.md describes."""

import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vastmesh.asset.decoding import codec
from vastmesh.asset.decoding.batches import by_kind, from_planes, joined, running_sums, with_escaped
from vastmesh.asset.decoding.cluster_pages import (
    by_page,
    decode_corners,
    split_streams,
    triangle_words,
)
from vastmesh.asset.decoding.vertices import decode_vertices, narrow_vertices
from vastmesh.asset.encoding.batch import CLUSTER_WORDS
from vastmesh.core.arrays import Array
from vastmesh.core.pages.layout import (
    CLUSTER,
    NARROW_BITS,
    NORMAL_BITS,
    PAGE_WORDS,
    ClusterFlag,
    PageKind,
)
from vastmesh.core.runs import starts_of

_CLUSTER_HEAD = struct.Struct("<11H5I")
_FACE_HEAD = struct.Struct("<2H")
_LONG_ESCAPE = -(2**15)


class _Page(NamedTuple):
    triangle_count: int
    counts: tuple[int, ...]
    """Of the narrow vertices' points, of the distinct ones, and of all."""
    records: Array
    wides: Array
    uvs: Array
    colors: Array
    indices: memoryview
    addends: memoryview
    novelty: memoryview
    shorts: memoryview
    longs: memoryview
    huges: memoryview


def decode_pages(kind: int, frames: Sequence[bytes]) -> list[Array]:
    """Like `codec.decode_pages`."""
    if kind == PageKind.CLUSTERS:
        return _decode_clusters([_split(content) for content in codec.decompress(frames)])
    if kind == PageKind.FACES:
        return [_decode_faces(content) for content in codec.decompress(frames)]
    return codec.decode_pages(kind, frames)


def _decode_faces(content: memoryview) -> Array:
    first_word, count = _FACE_HEAD.unpack_from(content)
    if first_word + count > PAGE_WORDS:
        raise ValueError("it is larger than a page")
    steps = from_planes(split_streams(content, (_FACE_HEAD.size, 4 * count)))
    return joined((bytes(4 * first_word), steps.cumsum(dtype=np.int32)), np.uint32)


def _split(content: memoryview) -> _Page:
    head = _CLUSTER_HEAD.unpack_from(content)
    clusters, triangles, addends, points, distinct, narrows, longs, huges = head[:8]
    wides, uvs, colors, record_bytes, index_bytes, *row_bytes = head[8:]
    first_wide = (CLUSTER_WORDS * clusters + triangles + 3) & ~3
    if first_wide + 4 * wides + 2 * narrows + 2 * uvs + colors > PAGE_WORDS:
        raise ValueError("it is larger than a page")
    if addends not in (0, triangles) or not bool(narrows) <= points <= distinct <= narrows:
        raise ValueError("its counts do not agree")
    narrow_bytes = (distinct + narrows + 7 >> 3, 2 * distinct + narrows, 2 * longs, 8 * huges)
    sizes = (_CLUSTER_HEAD.size, record_bytes, index_bytes, addends, *narrow_bytes, *row_bytes)
    records, *streams = split_streams(content, sizes)
    coded, counts = (records, *streams[6:]), (clusters, wides, uvs, colors)
    rows = map(codec.decode_rows, coded, counts, (CLUSTER_WORDS, 4, 2, 1))
    return _Page._make((triangles, head[3:6], *rows, *streams[:6]))


def _decode_clusters(pages: list[_Page]) -> list[Array]:
    corners = decode_corners([(page.indices, page.triangle_count) for page in pages])
    triangle_counts = np.array([page.triangle_count for page in pages])
    triangles = triangle_words(corners, [page.addends for page in pages], triangle_counts)
    with_narrows = [page for page in pages if page.counts[2]]
    narrows = _narrow_vertices(with_narrows) if with_narrows else triangles[:0]
    lengths = [(page.triangle_count, 2 * page.counts[2]) for page in pages]
    decoded = []
    for page, own in zip(pages, by_page((triangles, narrows), lengths), strict=True):
        padding = bytes(-(page.records.nbytes + own[0].nbytes) % 16)
        pieces = (page.records, own[0], padding, page.wides, own[1], page.uvs, page.colors)
        decoded.append(joined(pieces, np.uint32))
    return decoded


def _narrow_vertices(pages: list[_Page]) -> Array:
    counts, novelty = [page.counts for page in pages], [page.novelty for page in pages]
    _, distinct_counts, vertex_counts = np.array(counts).T
    a, b, c, u_steps, v_steps, backs, repeat_steps = _numbers(pages)
    first_distincts, repeat_counts = starts_of(distinct_counts), vertex_counts - distinct_counts
    repeats = np.append(0, repeat_steps.cumsum())
    repeats[1:] += (first_distincts - repeats[starts_of(repeat_counts)]).repeat(repeat_counts)
    normals = running_sums((v_steps << NORMAL_BITS) + u_steps, first_distincts)
    offsets, normals, _ = decode_vertices(counts, novelty, (a, b, c), normals, backs, repeats[1:])
    offsets -= np.concatenate([_cluster_corners(page) for page in pages], axis=1)
    # The prediction was made in 64 bits. Its lowest 25 are the same in 32.
    offsets &= (1 << NARROW_BITS) - 1
    return narrow_vertices(offsets, normals)


def _numbers(pages: list[_Page]) -> list[Array]:
    """Return the two runs of longs and the five of shorts, without escapes."""
    long_counts = [len(page.longs) // 2 for page in pages]
    low, high = by_kind(joined([p.longs for p in pages], np.int8), [(n, n) for n in long_counts])
    longs = (high.astype(np.int32) << 8) + low
    longs[longs == _LONG_ESCAPE] = joined([page.huges for page in pages], np.int64)
    counts = [page.counts for page in pages]
    lengths = [(p, p, n - 2 * p) for (p, _, _), n in zip(counts, long_counts, strict=True)]
    a, b, escaped = by_kind(longs, lengths)
    shorts = with_escaped([page.shorts for page in pages], escaped)
    return [a, b, *by_kind(shorts, [(p, d, d, d - p, v - d) for p, d, v in counts])]


def _cluster_corners(page: _Page) -> Array:
    """Return for each narrow vertex its cluster's `low`, less that of the first such cluster."""
    records = page.records.view(CLUSTER)[:, 0]
    records = records[records["flags"] & ClusterFlag.WIDE.value == 0]
    counts = records["last_vertex"].astype(np.intp) + 1
    if counts.sum() != page.counts[2]:
        raise ValueError("its clusters and its counts do not agree")
    corners: Array = (records["low"] - records["low"][0]).T.repeat(counts, axis=1)
    return corners
