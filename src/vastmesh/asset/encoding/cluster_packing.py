"""The first half of encoding: a batch's clusters become runs of words, wherever they will lie.

A run is a `CLUSTER` record, then its triangles, its face ids and `TURN_WORDS` of first corners if
it has any, its vertices, its colours and its uvs, each as a page holds them. In
place of the offsets, word `HAS_FACES` is 0 or 1.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from vastmesh.asset.decoding.cluster_pages import TURN_WORDS
from vastmesh.asset.decoding.vertices import NORMAL_STEP
from vastmesh.asset.encoding.batch import (
    CLUSTER_WORDS,
    ENCODED_GROUP,
    ENCODED_LINK,
    MAX_GROUP_WORDS,
    SOURCE,
    EncodedGroups,
    GroupBatch,
)
from vastmesh.asset.encoding.triangle_order import Walk, new_walk, walk_cluster
from vastmesh.core.arrays import Array
from vastmesh.core.jit import (
    Record,
    choose,
    greater,
    helper,
    i64,
    ieee_helper,
    inlined,
    kernel,
    lesser,
    u16,
)
from vastmesh.core.pages.layout import (
    GRID_DEPTH_BITS,
    GRID_DEPTH_SHIFT,
    MAX_CLUSTER_TRIANGLES,
    MAX_CLUSTER_VERTICES,
    MAX_GRID_COORDINATE,
    MAX_GROUP_CLUSTERS,
    NARROW_BITS,
    TRIANGLES_PER_TURN_WORD,
    ClusterFlag,
)
from vastmesh.core.pages.normals import octahedral_bits

# Words of a record, and its flags as numba can read them.
LOW, HIGH, LEAST_MATERIAL, COUNTS, HAS_FACES = 0, 3, 6, 7, 8
WIDE, COLORS, UVS = ClusterFlag.WIDE.value, ClusterFlag.COLORS.value, ClusterFlag.UVS.value

_MAX_DEPTH = (1 << GRID_DEPTH_BITS) - 1


class _Clusters(NamedTuple):
    """The arrays of a batch in the kernel's types. Those that are absent are empty."""

    cluster_starts: Array
    refined_by: Array
    vertex_starts: Array
    triangle_starts: Array
    positions: Array
    normals: Array
    triangles: Array
    materials: Array
    faces: Array
    colors: Array
    uvs: Array
    wedges: Array
    wedge_points: Array


class _Scratch(NamedTuple):
    walk: Walk
    numbers: Array
    """Each vertex's new number."""
    wedges: Array
    """Each new number's wedge."""
    positions: Array
    normals: Array


def encode_groups(batch: GroupBatch) -> EncodedGroups:
    """Order and pack the clusters of `batch`, without the GIL.

    Raises `ValueError` if a cluster or a group passes a limit that `GroupBatch` states.
    """
    clusters = _kernel_arrays(batch)
    starts = clusters.cluster_starts
    groups = np.zeros(len(starts) - 1, ENCODED_GROUP)
    groups["key"], groups["mesh"], groups["level"] = batch.keys, batch.meshes, batch.levels
    groups["error"], groups["distance"], groups["sphere"] = (
        batch.errors,
        batch.errors,
        batch.spheres,
    )

    order = np.lexsort((clusters.refined_by, np.arange(len(groups)).repeat(np.diff(starts))))
    vertex_words = 4 + bool(len(clusters.colors)) + 2 * bool(len(clusters.uvs))
    most = (CLUSTER_WORDS + TURN_WORDS) * len(order) + 2 * len(clusters.triangles)
    words = np.empty(most + vertex_words * len(clusters.wedges), np.int32)
    links = np.zeros(len(order), ENCODED_LINK)
    numbers, wedges = np.empty((2, MAX_CLUSTER_VERTICES + 1), np.uint32)
    vectors = (np.empty((MAX_CLUSTER_VERTICES, 3), dtype) for dtype in (np.float64, np.float32))
    scratch = _Scratch(new_walk(), numbers, wedges, *vectors)
    word_count, link_count = _pack_groups(clusters, order, scratch, groups, links, words)
    words.resize(word_count, refcheck=False)
    return EncodedGroups(groups, links[:link_count], words)


def _kernel_arrays(batch: GroupBatch) -> _Clusters:
    def typed(values: ArrayLike | None, dtype: DTypeLike, *row: int) -> Array:
        return np.asarray(() if values is None else values, dtype, "C").reshape(-1, *row)

    wedges, wedge_points = batch.wedges, batch.wedge_points
    if wedges is None:
        wedges = wedge_points = np.arange(len(batch.positions))
    return _Clusters(
        typed(batch.cluster_starts, np.int64),
        typed(batch.refined_by, np.int64),
        typed(batch.vertex_starts, np.int64),
        typed(batch.triangle_starts, np.int64),
        typed(batch.positions, np.float64, 3),
        typed(batch.normals, np.float32, 3),
        typed(batch.triangles, np.uint8, 3),
        typed(batch.materials, np.uint32),
        typed(batch.faces, np.uint32),
        typed(batch.colors, np.uint8).view(np.int32),
        typed(batch.uvs, np.float32, 2).view(np.int32),
        typed(wedges, np.uint32),
        typed(wedge_points, np.uint32),
    )


@kernel
def _pack_groups(
    clusters: _Clusters, order: Array, scratch: _Scratch, groups: Array, links: Array, words: Array
) -> tuple[int, int]:
    """Fill in `groups` and the zeroed `links`. Return the counts of words and of links.

    `order` lists each group's clusters by the group that refines them.
    """
    end = link_count = 0
    for g in range(len(groups)):
        group, first = groups[g], clusters.cluster_starts[g]
        count = clusters.cluster_starts[g + 1] - first
        if not 1 <= count <= MAX_GROUP_CLUSTERS:
            raise ValueError("there are too many clusters in a group, or none")
        group.first_word, group.cluster_count = end, count
        for i in range(count):
            run, refined_by = words[end:], clusters.refined_by[order[first + i]]
            size = _pack_cluster(clusters, order[first + i], scratch, run)
            triangle_count, end = run[COUNTS] & 255, end + size
            group.word_count += size
            group.page_words += size - (triangle_count + TURN_WORDS) * run[HAS_FACES]
            _enclose(group, run, i == 0)
            if i == 0 or refined_by != links[link_count - 1].refined_by:
                links[link_count].refined_by, links[link_count].first_cluster = refined_by, i
                group.link_count += 1
                link_count += 1
            links[link_count - 1].cluster_count += 1
            links[link_count - 1].triangle_count += triangle_count
        if group.page_words > MAX_GROUP_WORDS:
            raise ValueError("there are too many words in a group")
    return end, link_count


@helper
def _enclose(group: Record, run: Array, is_first: bool) -> None:
    low, high = group.low, group.high
    for axis in range(3):
        depth = run[COUNTS] >> 16 + GRID_DEPTH_SHIFT + GRID_DEPTH_BITS * axis & _MAX_DEPTH
        least, most = run[LOW + axis] / (1 << 2 * depth), run[HIGH + axis] / (1 << 2 * depth)
        if is_first or least < low[axis]:
            low[axis] = least
        if is_first or most > high[axis]:
            high[axis] = most


@inlined
def grid_depth(coordinate: float, least: int) -> int:
    """Return the first grid depth from `least` on at which `coordinate` is a whole number."""
    depth, units = least, coordinate * (1 << 2 * least)
    while units != np.floor(units) and depth <= _MAX_DEPTH:
        depth, units = depth + 1, 4 * units
    return depth


@helper
def _pack_cluster(clusters: _Clusters, cluster: int, scratch: _Scratch, run: Array) -> int:
    """Write one cluster's run, and return its length."""
    walk, numbers, materials = scratch.walk, scratch.numbers, clusters.materials
    first = clusters.triangle_starts[cluster]
    count = clusters.triangle_starts[cluster + 1] - first
    wedges = clusters.wedges[clusters.vertex_starts[cluster] : clusters.vertex_starts[cluster + 1]]
    if not 1 <= count <= MAX_CLUSTER_TRIANGLES:
        raise ValueError("there are too many triangles in a cluster, or none")
    if len(wedges) > MAX_CLUSTER_VERTICES:
        raise ValueError("there are too many vertices in a cluster")
    walk_cluster(clusters.triangles[first : first + count], walk)

    # Vertices are numbered as the walk meets them, which the index codec relies on.
    for vertex in range(MAX_CLUSTER_VERTICES):
        numbers[vertex] = MAX_CLUSTER_VERTICES
    vertex_count = u16(0)
    for t in range(count):
        word = 0
        for corner in range(3):
            vertex = walk.corners[t, corner]
            if vertex >= len(wedges):
                raise ValueError("a triangle uses a vertex that its cluster lacks")
            is_new = numbers[vertex] == MAX_CLUSTER_VERTICES
            numbers[vertex] = number = choose(is_new, vertex_count, numbers[vertex])
            scratch.wedges[vertex_count] = wedges[vertex]
            vertex_count = u16(vertex_count + is_new)
            word |= i64(number) << 8 * corner
        run[CLUSTER_WORDS + t] = word

    least = materials[0]
    if len(materials) > 1:
        least = materials[first]
        for t in range(count):
            least = min(least, materials[first + t])
        for t in range(count):
            addend = np.int64(materials[first + walk.order[t]] - least)
            if addend > 255:
                raise ValueError("the materials of a cluster differ by more than 255")
            run[CLUSTER_WORDS + t] |= addend << 24

    end = CLUSTER_WORDS + count
    has_faces = clusters.refined_by[cluster] == SOURCE and len(clusters.faces) > 0
    if has_faces:
        for word in range(TURN_WORDS):
            run[end + count + word] = 0
        for t in range(count):
            source = first + walk.order[t]
            run[end + t] = clusters.faces[source]
            a, b = numbers[clusters.triangles[source, 0]], numbers[clusters.triangles[source, 1]]
            c = numbers[clusters.triangles[source, 2]]
            turn = 1 + 2 * ((b < a) & (b <= c)) + ((c < b) & (c <= a))
            word, place = divmod(u16(t), u16(TRIANGLES_PER_TURN_WORD))
            run[end + count + word] |= turn << 2 * place
        end += count + TURN_WORDS

    flags, end = _pack_vertices(clusters, scratch, vertex_count, run, end)
    run[LEAST_MATERIAL] = least
    run[COUNTS] = count | (i64(vertex_count) - 1) << 8 | flags << 16
    run[HAS_FACES], run[HAS_FACES + 1] = has_faces, 0
    return end


@ieee_helper  # A normal may be NaN.
def _pack_vertices(
    clusters: _Clusters, scratch: _Scratch, count: int, run: Array, end: int
) -> tuple[int, int]:
    """Write the box, and append `count` vertices at `end`. Return the flags and new end."""
    rows, positions, normals, flags = scratch.wedges[:count], scratch.positions, scratch.normals, 0
    for i in range(len(rows)):  # In a loop of their own, these cache misses overlap.
        point = clusters.wedge_points[rows[i]]
        for axis in range(3):
            positions[i, axis] = clusters.positions[point, axis]
            normals[i, axis] = clusters.normals[rows[i], axis]
    for axis in range(3):
        low, high, depth = np.inf, -np.inf, i64(0)
        for i in range(len(rows)):
            low, high = lesser(low, positions[i, axis]), greater(high, positions[i, axis])
            depth = grid_depth(positions[i, axis], depth)
        scale = 1 << 2 * depth
        if depth > _MAX_DEPTH or greater(-low, high) * scale > MAX_GRID_COORDINATE:
            raise ValueError("a cluster's positions fit no grid depth")
        for i in range(len(rows) if depth else 0):
            positions[i, axis] *= scale
        run[LOW + axis], run[HIGH + axis] = low * scale, high * scale
        flags |= depth << GRID_DEPTH_SHIFT + GRID_DEPTH_BITS * axis
        flags |= WIDE * ((high - low) * scale >= 1 << NARROW_BITS)

    for i in range(len(rows)):
        x, y, z = i64(positions[i, 0]), i64(positions[i, 1]), i64(positions[i, 2])
        normal = octahedral_bits(normals[i, 0], normals[i, 1], normals[i, 2], NORMAL_STEP)
        if flags & WIDE:
            run[end], run[end + 1], run[end + 2], run[end + 3] = x, y, z, normal
            end += 4
        else:
            bits = normal << NARROW_BITS | z - run[LOW + 2]
            bits = (bits << NARROW_BITS | y - run[LOW + 1]) << NARROW_BITS | x - run[LOW]
            run[end], run[end + 1] = bits, bits >> 32
            end += 2
    if len(clusters.colors):
        flags |= COLORS
        for row in rows:
            run[end] = clusters.colors[row]
            end += 1
    if len(clusters.uvs):
        flags |= UVS
        for row in rows:
            run[end], run[end + 1] = clusters.uvs[row, 0], clusters.uvs[row, 1]
            end += 2
    return flags, end
