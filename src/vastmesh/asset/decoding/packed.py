"""The host's half of decoding on the GPU: zstd, and checking a page's sizes.

What is left takes NumPy three quarters of a page's time, and hands the GIL around so often that
threads gain little; `transcode.wgsl` does it straight into the pool.
"""

from collections.abc import Sequence

from vastmesh.asset.decoding import batches, cluster_pages, codec, point_pages, vertices
from vastmesh.asset.encoding.batch import CLUSTER_WORDS
from vastmesh.core.arrays import Array
from vastmesh.core.pages.layout import (
    GRID_DEPTH_BITS,
    GRID_DEPTH_SHIFT,
    MAX_CLUSTER_TRIANGLES,
    NARROW_BITS,
    NORMAL_BITS,
    PAGE_WORDS,
    POINT_WORDS,
    WIDE_POINT_WORDS,
    ClusterFlag,
    PageKind,
)
from vastmesh.core.pages.source import PackedPage

CONSTANTS = {
    "CELL_BITS": vertices.CELL_BITS,
    "CELL_SHIFT": vertices.CELL_SHIFT,
    "CLUSTER_WORDS": CLUSTER_WORDS,
    "CLUSTER_HEAD_BYTES": cluster_pages.CLUSTER_HEAD.size,
    "ESCAPE_BYTE": batches.ESCAPE & 255,
    "FACE_HEAD_BYTES": cluster_pages.FACE_HEAD.size,
    "FLAG_COLORS": ClusterFlag.COLORS.value,
    "FLAG_UVS": ClusterFlag.UVS.value,
    "FLAG_WIDE": ClusterFlag.WIDE.value,
    "GRID_DEPTH_BITS": GRID_DEPTH_BITS,
    "GRID_DEPTH_SHIFT": GRID_DEPTH_SHIFT,
    "KIND_FACES": PageKind.FACES.value,
    "KIND_POINTS": PageKind.POINTS.value,
    "KIND_POINT_INDICES": PageKind.POINT_INDICES.value,
    "MAX_CLUSTER_TRIANGLES": MAX_CLUSTER_TRIANGLES,
    "NARROW_BITS": NARROW_BITS,
    "NORMAL_BITS": NORMAL_BITS,
    "NORMAL_STEP": vertices.NORMAL_STEP,
    "PAGE_WORDS": PAGE_WORDS,
    "SLOPE_BITS": vertices.SLOPE_BITS,
    "TURN_WORDS": cluster_pages.TURN_WORDS,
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


def pack_pages(kind: int, frames: Sequence[bytes]) -> Sequence[Array | PackedPage]:
    """Like `codec.decode_pages`, but leaves all but textures packed."""
    if kind == PageKind.TEXTURE:
        return codec.decode_pages(kind, frames)
    contents = codec.decompress(frames)
    if kind == PageKind.FACES:
        return [_pack_faces(content) for content in contents]
    if kind == PageKind.CLUSTERS:
        return [_pack_clusters(content) for content in contents]
    return [_pack_points(kind, content) for content in contents]


def _pack_points(kind: int, content: memoryview) -> PackedPage:
    if kind == PageKind.POINT_INDICES:
        return PackedPage(4 * point_pages.checked_source_head(content)[0], kind, content, 0)
    counts, word_count = point_pages.checked_counts(content)
    joined = point_pages.without_padding(content, sum(counts))
    return PackedPage(4 * word_count, kind, memoryview(joined), 0)


def _pack_faces(content: memoryview) -> PackedPage:
    page = cluster_pages.split_faces(content)
    return PackedPage(4 * page.word_count, PageKind.FACES.value, content, len(page.numbers))


def _pack_clusters(content: memoryview) -> PackedPage:
    page = cluster_pages.split_clusters(content)
    head = page.head
    scratch_words = len(page.numbers) + head.points + head.distinct + head.vertices
    return PackedPage(4 * head.array_starts[-1], PageKind.CLUSTERS.value, content, scratch_words)
