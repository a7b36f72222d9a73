"""The second half of encoding: the runs of a page's clusters become its frames.

`decoding/cluster_pages.py` names the streams and the columns, and decodes them.
"""

from collections.abc import Sequence
from itertools import pairwise

import meshopt
import numpy as np

from vastmesh.asset.decoding import codec
from vastmesh.asset.decoding.batches import ESCAPE
from vastmesh.asset.decoding.cluster_pages import (
    ALPHA,
    BACKS,
    CLUSTER_HEAD,
    COLUMN_COUNT,
    FACE_HEAD,
    FLAGS,
    GREEN,
    INDEX_BYTES,
    LAST_FREE,
    LAST_TRIANGLE,
    LAST_VERTEX,
    MATERIAL,
    NORMAL_U,
    RED_LESS_GREEN,
    REPEATS,
    STEP_A,
    STEP_C,
    TURN_WORDS,
    UV_U,
    ClusterHead,
)
from vastmesh.asset.encoding.batch import CLUSTER_WORDS
from vastmesh.asset.encoding.cluster_packing import (
    COLORS,
    COUNTS,
    HAS_FACES,
    LEAST_MATERIAL,
    LOW,
    UVS,
    WIDE,
)
from vastmesh.asset.encoding.vertex_encoder import VERTEX, encode_vertices
from vastmesh.core.arrays import Array
from vastmesh.core.jit import choose, i64, inlined, kernel, u32
from vastmesh.core.pages.layout import GRID_DEPTH_BITS, GRID_DEPTH_SHIFT, NARROW_BITS

_NARROW_MASK, _NORMAL_MASK = (1 << NARROW_BITS) - 1, (1 << 64 - 3 * NARROW_BITS) - 1
_MAX_DEPTH = (1 << GRID_DEPTH_BITS) - 1

_BLOCKS = (
    (STEP_A, STEP_C, BACKS, NORMAL_U, REPEATS, UV_U, GREEN, RED_LESS_GREEN, ALPHA),
    (UV_U,),
    (UV_U,),
    (UV_U,),
    (UV_U,),
)
"""The columns that start a new Huffman code: in the numbers, and in each plane of the escaped."""


def encode_page(runs: Array, cluster_count: int, has_faces: bool) -> tuple[bytes, bytes | None]:
    """Return the frame of the page that holds these runs in this order, and its face page's."""
    most_triangles, most_vertices = len(runs), len(runs) // 2
    columns = np.empty((COLUMN_COUNT, most_vertices), np.int32)
    corners, addends = np.empty(3 * most_triangles, np.uint32), np.empty(most_triangles, np.uint8)
    vertices = np.empty(most_vertices, VERTEX)
    digits = np.empty(_MAX_DEPTH * most_vertices, np.uint8)
    faces = np.empty((1, most_triangles), np.int32)
    turns = np.zeros((cluster_count, TURN_WORDS), np.int32)
    triangle_count, vertex_count, *attribute_counts, depths, digit_count = _split_runs(
        runs, columns, corners, addends, vertices, digits, faces, turns
    )
    addends = addends[: triangle_count * bool(addends[:triangle_count].any())]
    indices = np.frombuffer(meshopt.encode_index_buffer(corners[: 3 * triangle_count]), np.uint8)
    _find_entry_points(indices, triangle_count, cluster_count, columns)
    distinct_count, novelty, nibbles = encode_vertices(vertices[:vertex_count], columns)

    counts = (cluster_count, triangle_count, len(addends), len(nibbles), distinct_count)
    sizes = (depths, 0, len(indices), digit_count)
    head = ClusterHead._make((*counts, vertex_count, *attribute_counts, *sizes))
    escaped, numbers = _store_numbers(columns, head.column_lengths, NORMAL_U, _BLOCKS)
    start = CLUSTER_HEAD.pack(*head._replace(escaped=escaped))
    codes, index_data = indices[: 1 + triangle_count], indices[1 + triangle_count :]
    streams = (codes, index_data, addends, novelty, digits[:digit_count], nibbles, *numbers)
    frame = codec.compress([start, *streams])
    if not has_faces:
        return frame, None
    escaped, numbers = _store_numbers(faces, (triangle_count,), 0, ((),) * 5)
    start = FACE_HEAD.pack(cluster_count, triangle_count, escaped)
    return frame, codec.compress([start, turns, *numbers])


def _store_numbers(
    columns: Array, lengths: Sequence[int], first_stepped: int, blocks: Sequence[Sequence[int]]
) -> tuple[int, list[Array]]:
    """Return the count of escaped numbers; and a byte for each number, then their four planes."""
    small, escaped = np.empty(sum(lengths), np.int8), np.empty(sum(lengths), np.uint32)
    starts = np.zeros((2, len(lengths) + 1), np.int64)
    _escape(columns, np.array(lengths), first_stepped, small, escaped, starts)
    small_starts, escaped_starts = starts.tolist()
    planes = escaped[: escaped_starts[-1]].view(np.uint8).reshape(-1, 4).T
    rows = zip((small, *planes), (small_starts, *[escaped_starts] * 4), blocks, strict=True)
    return escaped_starts[-1], [
        row[edges[first] : edges[end]]
        for row, edges, cuts in rows
        for first, end in pairwise((0, *cuts, -1))
        if edges[first] < edges[end]
    ]


@kernel
def _escape(
    columns: Array, lengths: Array, first_stepped: int, small: Array, escaped: Array, starts: Array
) -> None:
    """Fill in `small` and `escaped`, and where each column starts in those."""
    last, count, escaped_count = 0, u32(0), u32(0)
    for column in range(len(lengths)):
        values, kept = columns[column], -i64(column >= first_stepped)
        for i in range(u32(lengths[column])):
            number, last = i64(np.int32(values[i] - last)), values[i] & kept
            escapes = (number <= ESCAPE) | (number >= -ESCAPE)
            small[count] = choose(escapes, ESCAPE, number)
            escaped[escaped_count] = number << 1 ^ number >> 31
            count, escaped_count = u32(count + 1), u32(escaped_count + escapes)
        starts[0, column + 1], starts[1, column + 1] = count, escaped_count


@kernel
def _split_runs(
    runs: Array,
    columns: Array,
    corners: Array,
    addends: Array,
    vertices: Array,
    digits: Array,
    faces: Array,
    turns: Array,
) -> tuple[int, ...]:
    """Fill in the arrays, of `columns` the first four.

    Returns the counts of triangles and vertices, of vertices that are wide, have uvs and have
    colours, the page's grid depths, and the count of digits.
    """
    start = wide_total = uv_total = color_total = 0
    least_x = least_y = least_z = _MAX_DEPTH
    for _ in range(len(turns)):
        triangle_count, vertex_count, flags = _counts(runs[start + COUNTS])
        wide, mapped, colored = flags & WIDE > 0, flags & UVS > 0, flags & COLORS > 0
        wide_total += vertex_count * wide
        uv_total += vertex_count * mapped
        color_total += vertex_count * colored
        x, y, z = _depths(flags)
        least_x, least_y = choose(x < least_x, x, least_x), choose(y < least_y, y, least_y)
        least_z = choose(z < least_z, z, least_z)
        start += (
            CLUSTER_WORDS + triangle_count + (triangle_count + TURN_WORDS) * runs[start + HAS_FACES]
        )
        start += vertex_count * (2 + 2 * wide + colored + 2 * mapped)

    start = triangle = first_vertex = face = digit = 0
    for cluster in range(len(turns)):
        triangle_count, vertex_count, flags = _counts(runs[start + COUNTS])
        columns[LAST_TRIANGLE, cluster] = triangle_count - 1
        columns[LAST_VERTEX, cluster] = vertex_count - 1
        columns[FLAGS, cluster], columns[MATERIAL, cluster] = flags, runs[start + LEAST_MATERIAL]
        low_x, low_y, low_z = runs[start + LOW], runs[start + LOW + 1], runs[start + LOW + 2]
        has_faces = runs[start + HAS_FACES]
        start += CLUSTER_WORDS

        for t in range(start, start + triangle_count):
            for corner in range(3):
                number = runs[u32(t)] >> 8 * corner & 255
                corners[u32(3 * triangle + corner)] = first_vertex + number
            if has_faces:  # Other triangles repeat the last face, which costs least.
                face = runs[u32(t + triangle_count)]
            addends[u32(triangle)], faces[0, u32(triangle)] = runs[u32(t)] >> 24, face
            triangle += 1
        start += triangle_count * (1 + has_faces)
        for word in range(TURN_WORDS * has_faces):
            turns[cluster, word] = runs[start + word]
        start += TURN_WORDS * has_faces

        stride = 4 if flags & WIDE else 2
        first_color = start + stride * vertex_count
        first_uv = first_color + vertex_count * (flags & COLORS > 0)
        x, y, z = _depths(flags)
        shift_x, shift_y, shift_z = 2 * (x - least_x), 2 * (y - least_y), 2 * (z - least_z)
        for i in range(vertex_count):
            vertex, at = vertices[u32(first_vertex + i)], start + stride * i
            if flags & WIDE:
                x, y, z, vertex.normal = runs[at], runs[at + 1], runs[at + 2], runs[at + 3]
            else:
                bits = i64(runs[u32(at + 1)]) << 32 | runs[u32(at)] & 0xFFFFFFFF
                x, y = low_x + (bits & _NARROW_MASK), low_y + (bits >> NARROW_BITS & _NARROW_MASK)
                z = low_z + (bits >> 2 * NARROW_BITS & _NARROW_MASK)
                vertex.normal = bits >> 3 * NARROW_BITS & _NORMAL_MASK
            vertex.x, vertex.y, vertex.z = x >> shift_x, y >> shift_y, z >> shift_z
            vertex.color = runs[u32(first_color + i)] if flags & COLORS else 0
            vertex.u = runs[u32(first_uv + 2 * i)] if flags & UVS else 0
            vertex.v = runs[u32(first_uv + 2 * i + 1)] if flags & UVS else 0
            used = 2
            while (used <= shift_x) | (used <= shift_y) | (used <= shift_z):
                low_bits = _two_bits(x, shift_x - used) | _two_bits(y, shift_y - used) << 2
                digits[u32(digit)] = low_bits | _two_bits(z, shift_z - used) << 4
                digit, used = digit + 1, used + 2
        start = first_uv + 2 * vertex_count * (flags & UVS > 0)
        first_vertex += vertex_count

    depths = (least_z << GRID_DEPTH_BITS | least_y) << GRID_DEPTH_BITS | least_x
    depths <<= GRID_DEPTH_SHIFT
    return triangle, first_vertex, wide_total, uv_total, color_total, depths, digit


@kernel
def _find_entry_points(
    indices: Array, triangle_count: int, cluster_count: int, columns: Array
) -> None:
    """Fill in what the GPU needs to decode each cluster's indices without those before.

    That is the count of its data bytes, and the index codec's last free vertex at its start. The
    codec's other state is of no use to it, since no two clusters have a vertex number in common.
    """
    triangle, cursor, last_free = 1, 1 + triangle_count, 0
    for cluster in range(cluster_count):
        columns[LAST_FREE, cluster], start = np.int8(last_free), cursor
        for _ in range(columns[LAST_TRIANGLE, cluster] + 1):
            code = indices[u32(triangle)]
            third = choose(code < 0xF0, code & 15, 0)
            last_free += i64(third == 14) - i64(third == 13)
            triangle, free_count = triangle + 1, i64(third == 15)
            if code >= 0xFE:
                others, cursor = indices[u32(cursor)], cursor + 1
                free_count = i64(code == 0xFF) + i64(others >> 4 == 15) + i64(others & 15 == 15)
            while free_count:
                # A step takes at most two bytes in a page, and only its lowest 8 bits matter.
                first, second = i64(indices[u32(cursor)]), i64(indices[u32(cursor + 1)])
                step = first & 127 | second * (first >> 7) << 7
                last_free += step >> 1 ^ -(step & 1)
                cursor, free_count = cursor + 1 + (first >> 7), free_count - 1
        columns[INDEX_BYTES, cluster] = cursor - start
        last_free -= columns[LAST_VERTEX, cluster] + 1  # It counts from the cluster's first vertex.


@inlined
def _counts(word: int) -> tuple[int, int, int]:
    """Return a record's triangle count, vertex count and flags."""
    return word & 255, (word >> 8 & 255) + 1, word >> 16 & 0xFFFF


@inlined
def _depths(flags: int) -> tuple[int, int, int]:
    x = flags >> GRID_DEPTH_SHIFT
    return x & _MAX_DEPTH, x >> GRID_DEPTH_BITS & _MAX_DEPTH, x >> 2 * GRID_DEPTH_BITS


@inlined
def _two_bits(value: int, shift: int) -> int:
    return value >> shift & 3 if shift >= 0 else 0
