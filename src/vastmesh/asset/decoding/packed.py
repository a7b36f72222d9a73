"""The host's half of decoding on the GPU: zstd, and meshoptimizer's vertex codec.

Those are library calls. What is left takes NumPy three quarters of a page's time, and hands the
GIL around so often that threads gain little; `transcode.wgsl` does it straight into the pool.
"""

import threading
from collections.abc import Sequence

from vastmesh.asset.decoding import codec, narrow, point_pages
from vastmesh.asset.encoding.batch import CLUSTER_WORDS
from vastmesh.core.arrays import Array
from vastmesh.core.pages.layout import (
    CLUSTER,
    NARROW_BITS,
    NORMAL_BITS,
    POINT_WORDS,
    WIDE_POINT_WORDS,
    ClusterFlag,
    PageKind,
)
from vastmesh.core.pages.source import PackedPage

CONSTANTS = {
    "CELL_BITS": narrow.CELL_BITS,
    "CELL_SHIFT": narrow.CELL_SHIFT,
    "CLUSTER_WORDS": CLUSTER_WORDS,
    "COUNTS_WORD": CLUSTER.fields["triangle_count"][1] // 4,  # type: ignore[index]
    "FLAG_WIDE": ClusterFlag.WIDE.value,
    "KIND_FACES": PageKind.FACES.value,
    "KIND_POINTS": PageKind.POINTS.value,
    "KIND_POINT_INDICES": PageKind.POINT_INDICES.value,
    "NARROW_BITS": NARROW_BITS,
    "NORMAL_BITS": NORMAL_BITS,
    "NORMAL_STEP": narrow.NORMAL_STEP,
    "SLOPE_BITS": narrow.SLOPE_BITS,
    "POINT_WORDS": POINT_WORDS,
    "WIDE_POINT_WORDS": WIDE_POINT_WORDS,
    "FIRST_CLUSTER_WORD": point_pages.FIRST_CLUSTER_WORD,
    "HEAD_BYTES": point_pages.HEAD.itemsize,
    "CLUSTERS_PER_PREDICTOR": point_pages.CLUSTERS_PER_PREDICTOR,
    "PLANE_BYTES": point_pages.PLANE_BYTES,
    "POINT_SLOPE_BITS": point_pages.SLOPE_BITS,
    "TOKEN_BITS": point_pages.TOKEN_BITS,
    **{f"PLANE_{plane.name}": plane.value for plane in point_pages.Plane},
    **{f"CHANGE_{change.name}": change.value for change in point_pages.Change},
    "MAX_POINT_CLUSTERS": point_pages.HEAD["point_counts"].itemsize,
    **{f"HEAD_{name.upper()}": offset for name, offset in point_pages.OFFSETS.items()},
}
"""Those that the kernel shares with the host's decoder."""

_INDEX_CODEC = 0xE1
"""The first byte of version 1 of meshoptimizer's index codec."""
_INDEX_TABLE_BYTES = 16

# The vertex codec gives up the GIL for a few microseconds. Threads that called it side by side
# would spend their time waking one another, so they take turns while the others decompress.
_vertex_codec_turn = threading.Lock()


def pack_pages(kind: int, frames: Sequence[bytes]) -> Sequence[Array | PackedPage]:
    """Like `codec.decode_pages`, but leaves all but textures packed."""
    if kind == PageKind.TEXTURE:
        return codec.decode_pages(kind, frames)
    contents = codec.decompress(frames)
    if kind == PageKind.FACES:
        return [PackedPage(4 * sum(codec.face_head(c)), kind, c, b"", 0) for c in contents]
    if kind != PageKind.CLUSTERS:
        return [_pack_points(kind, content) for content in contents]
    with _vertex_codec_turn:
        return [_pack_clusters(content) for content in contents]


def _pack_points(kind: int, content: memoryview) -> PackedPage:
    if kind == PageKind.POINT_INDICES:
        return PackedPage(4 * point_pages.checked_source_head(content)[0], kind, content, b"", 0)
    counts, word_count = point_pages.checked_counts(content)
    joined = point_pages.without_padding(content, sum(counts))
    return PackedPage(4 * word_count, kind, memoryview(joined), b"", 0)


def _pack_clusters(content: memoryview) -> PackedPage:
    head, word_count, streams = codec.cluster_streams(content)
    indices = streams.indices
    if len(indices) <= head.triangles + _INDEX_TABLE_BYTES or indices[0] != _INDEX_CODEC:
        raise ValueError("its indices are not valid")
    coded = (
        (streams.records, head.clusters, CLUSTER_WORDS),
        (streams.wides, head.wides, 4),
        (streams.uvs, head.uvs, 2),
        (streams.colors, head.colors, 1),
    )
    rows = b"".join([codec.decode_rows(*part).data for part in coded if part[1]])
    scratch_words = head.longs + 2 * head.distinct + 2 * head.narrows + head.points
    return PackedPage(4 * word_count, PageKind.CLUSTERS.value, content, rows, scratch_words)
