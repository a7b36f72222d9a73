"""Pages as they are on disk: one zstd frame each, around streams that suit the page's kind.

Decoding is a few calls into NumPy and C, each over as many pages as possible, and needs no
compiler. A frame that does not hold a page raises one of `DECODE_ERRORS`.
"""

import struct
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import meshopt
import numpy as np
import zstandard

from vastmesh.asset.decoding import cluster_pages, jpeg, point_pages
from vastmesh.core.arrays import Array
from vastmesh.core.pages.layout import PAGE_BYTES, PAGE_WORDS, PageKind

MAX_FRAME_BYTES = 6 * PAGE_BYTES
"""The most that a frame takes, and the most that it holds."""

DECODE_ERRORS = (ValueError, IndexError, RuntimeError, struct.error, zstandard.ZstdError)

_TILE_HEAD = struct.Struct("<H")

# The streams hold few repeats, so short matches would only spoil their Huffman codes.
_COMPRESSION = zstandard.ZstdCompressionParameters.from_level(
    1, source_size=MAX_FRAME_BYTES, min_match=7, write_checksum=True, write_content_size=True
)


class _Contexts(threading.local):
    def __init__(self) -> None:
        self.compressor = zstandard.ZstdCompressor(compression_params=_COMPRESSION)
        self.decompressor = zstandard.ZstdDecompressor()


_contexts = _Contexts()


def frame_checksum(frame: bytes) -> int:
    """Return the checksum of its content that ends a frame, and that decoding verifies."""
    return int.from_bytes(frame[-4:], "little")


def decode_pages(kind: int, frames: Sequence[bytes]) -> list[Array]:
    """Return the words of some pages of one kind, which may be read-only."""
    return _DECODERS[kind](decompress(frames))


def decompress(frames: Sequence[bytes]) -> list[memoryview]:
    """Return the contents of frames, having verified their checksums."""
    for frame in frames:
        parameters = zstandard.get_frame_parameters(frame)
        if not parameters.has_checksum or not 0 < parameters.content_size <= MAX_FRAME_BYTES:
            raise ValueError("its frame is not that of a page")
    decompressor = _contexts.decompressor
    # One call gives up the GIL once. Builds against a system's zstd lack it.
    if len(frames) > 1 and "multi_decompress_to_buffer" in zstandard.backend_features:
        contents: Any = decompressor.multi_decompress_to_buffer(list(frames))
        return [memoryview(contents[i]) for i in range(len(frames))]
    return [memoryview(decompressor.decompress(frame, allow_extra_data=False)) for frame in frames]


def encode_texels(words: Array) -> bytes:
    """Return a page of texels, without loss. Red and blue are stored less green."""
    texels = words.view(np.uint8).reshape(-1, 4).copy()
    texels[:, 0] -= texels[:, 1]
    texels[:, 2] -= texels[:, 1]
    # The codec's higher levels take half as long again, and after zstd save 2%.
    rows = meshopt.encode_vertex_buffer_level(texels, 0, 1)
    return encode_content(_TILE_HEAD.pack(len(words)) + rows)


def encode_content(content: bytes) -> bytes:
    """Return the frame of a page that another module has coded."""
    return compress((content,))


def _decode_texels(content: memoryview) -> Array:
    if content[: len(jpeg.MARK)] == jpeg.MARK:
        return jpeg.decode(content).reshape(-1)
    (count,) = _TILE_HEAD.unpack_from(content)
    if count > PAGE_WORDS:
        raise ValueError("it is larger than a page")
    words = decode_rows(content[_TILE_HEAD.size :], count, 1)
    texels = words.view(np.uint8)
    texels[:, 0] += texels[:, 1]
    texels[:, 2] += texels[:, 1]
    return words.reshape(-1)


_DECODERS: dict[int, Callable[[list[memoryview]], list[Array]]] = {
    PageKind.CLUSTERS.value: cluster_pages.decode_clusters,
    PageKind.FACES.value: cluster_pages.decode_faces,
    PageKind.POINTS.value: lambda contents: list(map(point_pages.decode_points, contents)),
    PageKind.POINT_INDICES.value: lambda contents: list(map(point_pages.decode_indices, contents)),
    PageKind.TEXTURE.value: lambda contents: list(map(_decode_texels, contents)),
}


def decode_rows(stream: memoryview, count: int, row_words: int) -> Array:
    if not count:
        return np.empty((0, row_words), np.uint32)
    rows: Array = meshopt.decode_vertex_buffer(stream, count, 4 * row_words)
    return rows.view(np.uint32)


def compress(streams: Iterable[bytes | Array]) -> bytes:
    """Return one frame in which each stream has a block, and so a Huffman code, of its own."""
    blocks = [stream if isinstance(stream, bytes) else stream.tobytes() for stream in streams]
    frame = _contexts.compressor.compressobj(size=sum(map(len, blocks)))
    parts: list[bytes] = []
    for block in filter(None, blocks):
        parts += frame.compress(block), frame.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK)
    return b"".join((*parts, frame.flush()))
