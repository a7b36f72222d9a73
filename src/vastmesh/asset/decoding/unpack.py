"""Reading triangles out of a cluster page on the host, as the shaders do."""

from typing import NamedTuple

import numpy as np

from vastmesh.asset.decoding.vertices import NORMAL_ZERO
from vastmesh.asset.encoding.batch import CLUSTER_WORDS
from vastmesh.core.arrays import Array
from vastmesh.core.pages.layout import (
    CLUSTER,
    GRID_DEPTH_BITS,
    GRID_DEPTH_SHIFT,
    NARROW_BITS,
    NORMAL_BITS,
    TRIANGLES_PER_TURN_WORD,
    ClusterFlag,
)
from vastmesh.core.runs import ranges, starts_of

_WHITE = 0xFFFFFFFF


class Triangles(NamedTuple):
    """Clusters, each over vertices of its own."""

    vertices: Array
    """(V, 10) uint32: x, y and z in whole steps as int32, the normal's bits, the colour, u and v
    as float32, and the rest of x, y and z in 2⁻³² steps. `unpack_positions` adds those up.

    Without a colour a vertex is white, and without a uv it has zeros.
    """
    corners: Array
    """(T, 3) uint32."""
    materials: Array
    words: Array
    """(T,): where each triangle is in the page, and so where its face id is in the face page."""
    flags: ClusterFlag
    """Those that any of the clusters has."""


def unpack_clusters(page: Array, record_words: Array) -> Triangles:
    """Return the clusters whose records start at `record_words`.

    Raises `IndexError` if one points outside the page or outside its own vertices.
    """
    records = page[record_words[:, None] + np.arange(CLUSTER_WORDS)].view(CLUSTER)[:, 0]
    vertex_counts = records["last_vertex"].astype(np.int64) + 1
    first_vertices = starts_of(vertex_counts)

    triangle_counts = records["triangle_count"]
    words = ranges(records["triangle_word"], triangle_counts)
    fields = page[words].view(np.uint8).reshape(-1, 4)
    if (fields[:, :3] > records["last_vertex"].repeat(triangle_counts)[:, None]).any():
        raise IndexError("a triangle uses a vertex that its cluster lacks")
    corners = fields[:, :3] + first_vertices.astype(np.uint32).repeat(triangle_counts)[:, None]
    materials = records["material"].repeat(triangle_counts) + fields[:, 3]

    def gather(chosen: Array, field: str, row_words: int) -> tuple[Array | slice, Array]:
        """Return the rows of the chosen clusters' vertices, and the words of an array of theirs."""
        counts = vertex_counts[chosen]
        rows = slice(None) if chosen.all() else ranges(first_vertices[chosen], counts)
        return rows, page[ranges(records[field][chosen], counts * row_words)].reshape(-1, row_words)

    vertices = np.zeros((vertex_counts.sum(), 10), np.uint32)
    vertices[:, 4] = _WHITE
    flags = records["flags"]
    narrow = flags & ClusterFlag.WIDE.value == 0
    rows, packed = gather(narrow, "vertex_word", 2)
    bits = packed.view(np.uint64)[:, 0]
    for axis in range(3):
        low = records["low"][narrow, axis].view(np.uint32).repeat(vertex_counts[narrow])
        vertices[rows, axis] = low + (bits >> NARROW_BITS * axis & (1 << NARROW_BITS) - 1)
    vertices[rows, 3] = bits >> 3 * NARROW_BITS
    planar = flags & ClusterFlag.PLANAR_UVS.value > 0
    for flag, field, start, end in (
        (ClusterFlag.WIDE, "vertex_word", 0, 4),
        (ClusterFlag.COLORS, "color_word", 4, 5),
        (ClusterFlag.UVS, "uv_word", 5, 7),
    ):
        if (chosen := (flags & flag.value > 0) & ~(planar & (field == "uv_word"))).any():
            rows, values = gather(chosen, field, end - start)
            vertices[rows, start:end] = values
    if planar.any():
        rows, counts = planar.repeat(vertex_counts), vertex_counts[planar]
        maps = page[records["uv_word"][planar, None] + np.arange(4)].view("f4").repeat(counts, 0)
        uvs = vertices[rows, :2].view(np.int32).astype(np.float32) * maps[:, :2] + maps[:, 2:]
        vertices[rows, 5:7] = uvs.view(np.uint32)
    if (flags >> GRID_DEPTH_SHIFT).any():
        depths = flags[:, None] >> GRID_DEPTH_SHIFT + GRID_DEPTH_BITS * np.arange(3)
        shifts = 32 - 2 * (depths % (1 << GRID_DEPTH_BITS)).repeat(vertex_counts, axis=0)
        fixed_point = vertices[:, :3].view(np.int32) << shifts
        vertices[:, :3], vertices[:, 7:] = fixed_point >> 32, fixed_point
    any_flags = ClusterFlag(int(np.bitwise_or.reduce(flags)) % (1 << GRID_DEPTH_SHIFT))
    return Triangles(vertices, corners, materials, words, any_flags)


def in_source_order(
    triangles: Triangles, record_words: Array, page: Array, face_page: Array
) -> Array:
    """Return the `corners` of source triangles, each starting where the source's does, if known."""
    counts = page[record_words[:, None] + np.arange(CLUSTER_WORDS)].view(CLUSTER)["triangle_count"]
    words, places = np.divmod(ranges(0 * record_words, counts[:, 0]), TRIANGLES_PER_TURN_WORD)
    turns = face_page[record_words.repeat(counts[:, 0]) + words] >> 2 * places & 3
    a, b, c = triangles.corners.T
    firsts = np.where(turns, ((b < a) & (b <= c)) + 2 * ((c < b) & (c <= a)) + turns - 1, 0)
    return np.take_along_axis(triangles.corners, (firsts[:, None] + np.arange(3)) % 3, axis=1)


def unpack_positions(vertices: Array) -> Array:
    """Return the (V, 3) float64 positions of `Triangles.vertices`, in grid steps."""
    return vertices[:, :3].view(np.int32) + vertices[:, 7:] * 2.0**-32


def unpack_normals(bits: Array) -> Array:
    """Return the (N, 3) float32 unit vectors of octahedral normals."""
    u, v = (
        (bits >> shift & (1 << NORMAL_BITS) - 1).astype(np.float32) / NORMAL_ZERO - 1
        for shift in (0, NORMAL_BITS)
    )
    z = 1 - abs(u) - abs(v)
    fold = np.maximum(-z, 0)
    x, y = u - np.copysign(fold, u), v - np.copysign(fold, v)
    length = np.sqrt(x * x + y * y + z * z)
    return np.stack([x / length, y / length, z / length], axis=1)
