"""Cutting blocks of triangles into full, round clusters.

A cluster grows by whole fans. It takes the point on its frontier with the least
distance² × (triangles left there)², which keeps it round and closes notches first. Each cluster
starts at the point farthest from the middle of what is left, so a block is peeled from outside.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from vastmesh.asset.encoding.cluster_packing import grid_depth
from vastmesh.bake.ingest.weld import renumber
from vastmesh.bake.surface import Clusters, Surface, Triangles, take
from vastmesh.core.arrays import Array
from vastmesh.core.jit import (
    Vector,
    add,
    choose,
    helper,
    i64,
    inlined,
    kernel,
    lower,
    row,
    scaled,
    sub,
    u16,
    upper,
)
from vastmesh.core.pages.layout import MAX_CLUSTER_TRIANGLES, MAX_CLUSTER_VERTICES, NARROW_BITS
from vastmesh.core.runs import offsets_of

MAX_BLOCK_TRIANGLES = 4096

_MAX_POINTS = 3 * MAX_BLOCK_TRIANGLES
_LEAST_FULL_CLUSTER = MAX_CLUSTER_VERTICES // 3
_MATERIAL_BAND_BITS = 8
_NO_KEY = 0x7FFFFFFF
_END = 0xFFFF


class _Block(NamedTuple):
    """The block in hand, under its own small numbers. Triangle t has corners 3 t to 3 t + 2."""

    tickets: Array
    items: Array
    """Scratch for `renumber`."""
    wedges: Array
    """The surface's number of each."""
    points: Array
    corner_wedges: Array
    wedge_points: Array
    vertices: Array
    slots: Array
    """The tickets of `_enlist`: for wedges in a cluster, and for points on its frontier."""
    fans: Array
    """Each point's first corner."""
    links: Array
    """Each corner's next, at the same point."""
    places: Array
    """(3, points) float32, from the block's first point."""
    left: Array
    """For each point, its triangles that no cluster has yet."""
    taken: Array
    frontier: Array
    keys: Array
    """For each slot of the frontier, the bits of its score above the slot's number."""


class _Output(NamedTuple):
    vertex_starts: Array
    triangle_starts: Array
    blocks: Array
    boxes: Array
    wide: Array
    wedges: Array
    corners: Array
    order: Array


class Blocks(NamedTuple):
    """Sets of at most `MAX_BLOCK_TRIANGLES` triangles, and what their clusters inherit."""

    order: Array
    """The triangles, block after block; uint32."""
    starts: Array
    meshes: Array
    refined_by: Array
    errors: Array


def cluster_blocks(surface: Surface, triangles: Triangles, blocks: Blocks) -> Clusters:
    """Return clusters within the limits of `GroupBatch`, in the order of their blocks."""
    count = len(blocks.order)
    materials = triangles.materials[:count]
    if materials.max() >> _MATERIAL_BAND_BITS != materials.min() >> _MATERIAL_BAND_BITS:
        blocks = _split_by_material(blocks, materials)
    order, starts = blocks.order, blocks.starts

    most = count // _LEAST_FULL_CLUSTER + len(starts)
    out = _Output(
        np.zeros(most + 1, np.int64),
        np.zeros(most + 1, np.int64),
        np.empty(most, np.int64),
        np.empty((most, 2, 3)),
        np.empty(most, np.bool_),
        np.empty(3 * count, np.uint32),
        np.empty((count, 3), np.uint8),
        np.empty(count, np.uint32),
    )
    block = _new_block(surface)
    found = _cluster(
        surface.points, surface.wedge_points, triangles.wedges, order, starts, block, out
    )
    parents = out.blocks[:found]
    return Clusters(
        out.vertex_starts[: found + 1],
        out.triangle_starts[: found + 1],
        blocks.meshes[parents],
        blocks.refined_by[parents],
        blocks.errors[parents],
        out.boxes[:found],
        out.wide[:found],
        out.wedges[: out.vertex_starts[found]],
        out.corners,
        take(materials, out.order),
        take(triangles.faces, out.order),
        take(triangles.witness_rows, out.order),
        triangles.witnesses,
    )


def _split_by_material(blocks: Blocks, materials: Array) -> Blocks:
    """Return blocks within each of which the materials are near enough to share a cluster."""
    labels = np.repeat(np.arange(len(blocks.meshes)) << 32, np.diff(blocks.starts))
    labels |= materials[blocks.order] >> _MATERIAL_BAND_BITS
    distinct, counts = np.unique(labels, return_counts=True)
    inherited = (array[distinct >> 32] for array in blocks[2:])
    return Blocks(blocks.order[labels.argsort(kind="stable")], offsets_of(counts), *inherited)


def _new_block(surface: Surface) -> _Block:
    def scratch(dtype: DTypeLike, count: int = _MAX_POINTS) -> Array:
        return np.empty(count, dtype)

    return _Block(
        tickets=scratch(np.uint16, max(len(surface.points), len(surface.wedge_points))),
        items=scratch(np.uint32),
        wedges=scratch(np.uint32),
        points=scratch(np.uint32),
        corner_wedges=scratch(np.uint16),
        wedge_points=scratch(np.uint16),
        vertices=np.zeros(_MAX_POINTS, np.uint32),
        slots=np.zeros(_MAX_POINTS, np.uint32),
        fans=scratch(np.uint16),
        links=scratch(np.uint16),
        places=np.empty((3, _MAX_POINTS), np.float32),
        left=scratch(np.int32),
        taken=scratch(np.bool_),
        frontier=scratch(np.uint32, MAX_CLUSTER_VERTICES),
        keys=scratch(np.int32, MAX_CLUSTER_VERTICES),
    )


@kernel
def _cluster(
    points: Array,
    wedge_points: Array,
    triangles: Array,
    order: Array,
    starts: Array,
    block: _Block,
    out: _Output,
) -> int:
    count = i64(0)
    for b in range(len(starts) - 1):
        members = order[starts[b] : starts[b + 1]]
        point_count = _load(points, wedge_points, triangles, members, block)
        while out.triangle_starts[count] < starts[b + 1]:
            _grow(members, starts[b + 1], block, point_count, out, count)
            out.blocks[count] = b
            low, high = (np.inf, np.inf, np.inf), (-np.inf, -np.inf, -np.inf)
            x_depth = y_depth = z_depth = i64(0)
            for v in range(out.vertex_starts[count], out.vertex_starts[count + 1]):
                point = row(points, block.points[block.wedge_points[out.wedges[v]]])
                low, high = lower(low, point), upper(high, point)
                x_depth, y_depth = grid_depth(point[0], x_depth), grid_depth(point[1], y_depth)
                z_depth = grid_depth(point[2], z_depth)
                out.wedges[v] = block.wedges[out.wedges[v]]
            out.wide[count] = False
            for axis in range(3):
                out.boxes[count, 0, axis], out.boxes[count, 1, axis] = low[axis], high[axis]
                scale = 1 << 2 * (x_depth, y_depth, z_depth)[axis]
                out.wide[count] |= (high[axis] - low[axis]) * scale >= 1 << NARROW_BITS
            count += 1
    return count


@helper
def _load(
    points: Array, wedge_points: Array, triangles: Array, members: Array, block: _Block
) -> int:
    """Number the block's wedges and points, link their fans, and return the count of points."""
    items, tickets = block.items, block.tickets
    for t in range(len(members)):
        block.taken[t] = False
        for k in range(3):
            items[3 * t + k] = triangles[members[t], k]
    count = renumber(items[: 3 * len(members)], tickets, block.corner_wedges, block.wedges)
    for w in range(count):
        items[w] = wedge_points[block.wedges[w]]
    count = renumber(items[:count], tickets, block.wedge_points, block.points)
    origin = row(points, block.points[0])
    for p in range(count):
        place = sub(row(points, block.points[p]), origin)
        block.places[0, p], block.places[1, p], block.places[2, p] = place
        block.fans[p], block.left[p] = _END, 0
    for corner in range(3 * len(members)):
        p = block.wedge_points[block.corner_wedges[corner]]
        block.links[corner], block.fans[p] = block.fans[p], corner
        block.left[p] += 1
    return count


@inlined
def _place(places: Array, p: int) -> Vector:
    return 1.0 * places[0, p], 1.0 * places[1, p], 1.0 * places[2, p]


@inlined
def _score_bits(places: Array, p: int, center: Vector, weight: int) -> int:
    """Return an int32 that sorts as distance² × weight² does."""
    x, y = places[0, p] - np.float32(center[0]), places[1, p] - np.float32(center[1])
    z = places[2, p] - np.float32(center[2])
    score = (x * x + y * y + z * z) * np.float32(weight * weight)
    return np.float32(score).view(np.int32)  # type: ignore[return-value]


@helper
def _extreme_point(places: Array, left: Array, count: int, center: Vector, far: bool) -> int:
    """Return the nearest or the farthest of the points that have triangles left."""
    best, flip = np.int32(_NO_KEY), np.int32(0x7FFF0000 if far else 0)
    for p in range(count):
        key = np.int32((_score_bits(places, p, center, 1) ^ flip) >> 1 & ~0x3FFF | p)
        best = min(best, key if left[p] else np.int32(_NO_KEY))
    return u16(best & 0x3FFF)


@helper
def _middle(places: Array, left: Array, count: int) -> Vector:
    """Return about the mean of the points that have triangles left."""
    total, weight = (0.0, 0.0, 0.0), 1e-9
    for p in range(0, count, 1 + count // 128):
        live = 1.0 * (left[p] > 0)
        total, weight = add(total, scaled(_place(places, p), live)), weight + live
    return scaled(total, 1 / weight)


@helper
def _grow(
    members: Array,
    block_end: int,
    block: _Block,
    point_count: int,
    out: _Output,
    cluster: int,
) -> None:
    """Append one cluster to `out`, with the block's numbers for its wedges."""
    places, left, keys, frontier = block.places, block.left, block.keys, block.frontier
    wedges, end = out.wedges[out.vertex_starts[cluster] :], out.triangle_starts[cluster]
    limit = min(block_end, end + MAX_CLUSTER_TRIANGLES)
    first = vertex_end = slot_end = out.vertex_starts[cluster] + 1
    recenter_at = 12
    for slot in range(MAX_CLUSTER_VERTICES):
        keys[slot] = _NO_KEY
    hub = _extreme_point(places, left, point_count, _middle(places, left, point_count), True)
    center = _place(places, hub)

    while True:
        link = block.fans[hub]
        while left[hub] and end < limit:
            corner, link = link, block.links[link]
            t = u16(corner // u16(3))
            if block.taken[t]:
                continue
            if vertex_end - first > MAX_CLUSTER_VERTICES - 3:
                limit = end
                break
            block.taken[t], out.order[end] = True, members[t]
            # The hub is about to have no triangles left, so it needs no place on the frontier.
            out.corners[end, corner % u16(3)], vertex_end = _enlist(
                block.vertices, block.corner_wedges[corner], first, wedges, vertex_end
            )
            left[hub] -= 1
            for k in range(1, 3):
                turned = u16((corner + k) % u16(3))
                wedge = block.corner_wedges[u16(3 * t + turned)]
                p = block.wedge_points[wedge]
                vertex, vertex_end = _enlist(block.vertices, wedge, first, wedges, vertex_end)
                slot, slot_end = _enlist(block.slots, p, first, frontier, slot_end)
                out.corners[end, turned] = vertex
                left[p] -= 1
                keys[slot] = _key(places, left, p, center, slot)
            end += 1
        if end == limit:
            break

        slot_count = slot_end - first
        if slot_count >= recenter_at:
            center, recenter_at = (0.0, 0.0, 0.0), 2 * slot_count
            for slot in range(slot_count):
                center = add(center, scaled(_place(places, frontier[slot]), 1 / slot_count))
            for slot in range(slot_count):
                keys[slot] = _key(places, left, u16(frontier[slot]), center, u16(slot))
        best = np.int32(_NO_KEY)
        for slot in range(MAX_CLUSTER_VERTICES // 2):
            best = min(best, keys[slot])
        if slot_count > MAX_CLUSTER_VERTICES // 2:
            for slot in range(MAX_CLUSTER_VERTICES // 2, MAX_CLUSTER_VERTICES):
                best = min(best, keys[slot])
        if best == _NO_KEY:
            hub = _extreme_point(places, left, point_count, center, False)
        else:
            hub, keys[best & 0xFF] = u16(frontier[best & 0xFF]), _NO_KEY
    out.vertex_starts[cluster + 1] = vertex_end - 1
    out.triangle_starts[cluster + 1] = end


@inlined
def _enlist(tickets: Array, item: int, first: int, items: Array, end: int) -> tuple[int, int]:
    """Add `item` to a list unless it is there. Return its place in the list, and the list's end.

    Lists follow one another along one count that starts above 0. This one spans `first` to `end`,
    and `tickets` holds where along the count each item was last listed.
    """
    ticket = tickets[item]
    items[np.uint64(end - first)] = item
    tickets[item] = place = choose(ticket >= first, ticket, end)
    return u16(place - first), end + (ticket < first)


@inlined
def _key(places: Array, left: Array, p: int, center: Vector, slot: int) -> int:
    key = _score_bits(places, p, center, left[p]) & ~0xFF | slot
    return i64(choose(left[p] > 0, key, _NO_KEY))
