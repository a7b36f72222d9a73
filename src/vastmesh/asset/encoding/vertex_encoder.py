"""The encoder of what `decoding/vertices.py` describes."""

import numpy as np

from vastmesh.asset.decoding.cluster_pages import (
    ALPHA,
    BACKS,
    BLUE_LESS_GREEN,
    GREEN,
    NORMAL_U,
    NORMAL_V,
    RED_LESS_GREEN,
    REPEATS,
    STEP_A,
    STEP_B,
    STEP_C,
    UV_U,
    UV_V,
)
from vastmesh.asset.decoding.vertices import CELL_BITS, CELL_SHIFT, NORMAL_STEP, PLANES, SLOPE_BITS
from vastmesh.core.arrays import Array
from vastmesh.core.jit import Record, choose, i64, inlined, kernel, u32
from vastmesh.core.pages.layout import NORMAL_BITS

VERTEX = np.dtype(
    [
        *((name, np.int32) for name in ("x", "y", "z", "normal", "u", "v", "color")),
        ("point", np.uint16),
        ("distinct", np.uint16),
        ("older", np.int32),  # the distinct vertex before it at the same point, or -1
    ]
)
"""The caller fills in the first seven fields. `u` and `v` hold the bits of floats."""

_HASH_BITS = 15  # Four times the vertices that a page can hold.
_MOST_COMPARED = 16
"""A vertex is compared with this many at its point. Missing an equal one only costs bytes."""
_NORMAL_MASK = (1 << NORMAL_BITS) - 1


def encode_vertices(vertices: Array, columns: Array) -> tuple[int, Array, Array]:
    """Fill in a page's columns from `STEP_A` on, with values and not yet steps.

    Returns the count of distinct vertices, the novelty bits, and each point's nibbles.
    """
    is_new, slots = np.empty((2, len(vertices)), np.bool_), np.full(1 << _HASH_BITS, -1, np.int16)
    nibbles = np.empty(len(vertices), np.uint8)
    point_count, distinct_count = _encode(vertices, PLANES, slots, columns, is_new, nibbles)
    novelty = np.packbits(np.concatenate([is_new[0, :distinct_count], is_new[1]]))
    return distinct_count, novelty, nibbles[:point_count]


@kernel
def _encode(
    vertices: Array, planes: Array, slots: Array, columns: Array, is_new: Array, nibbles: Array
) -> tuple[int, int]:
    """`slots` is a hash table of the newest distinct vertex at each point."""
    points = distincts = u32(0)
    last_x = last_y = last_z = last_u = last_v = 0
    for i in range(len(vertices)):
        vertex = vertices[i]
        slot = _slot_of(vertex, vertices, slots)
        older = slots[slot]
        equal = _equal_one(vertex, vertices, older)
        is_new[1, i] = equal < 0
        if equal >= 0:
            columns[REPEATS, u32(i - distincts)] = vertices[u32(equal)].distinct
            continue

        slots[slot], vertex.older, vertex.distinct = i, older, distincts
        normal = i64(u32(vertex.normal) // u32(NORMAL_STEP))
        u, v, green = normal & _NORMAL_MASK, normal >> NORMAL_BITS, vertex.color >> 8 & 255
        columns[NORMAL_U, distincts], columns[NORMAL_V, distincts] = u, v
        columns[UV_U, distincts], columns[UV_V, distincts] = vertex.u, vertex.v
        columns[GREEN, distincts], columns[ALPHA, distincts] = green, vertex.color >> 24 & 255
        columns[RED_LESS_GREEN, distincts] = (vertex.color & 255) - green
        columns[BLUE_LESS_GREEN, distincts] = (vertex.color >> 16 & 255) - green
        is_new[0, distincts] = older < 0
        if older >= 0:
            vertex.point = vertices[u32(older)].point
            columns[BACKS, u32(distincts - points)] = i64(points) - vertex.point
        else:
            cell = u32(v + last_v >> CELL_SHIFT << CELL_BITS | u + last_u >> CELL_SHIFT)
            x, y, z = vertex.x - last_x, vertex.y - last_y, vertex.z - last_z
            plane = planes[cell]
            is_a, is_b = plane & 3 == 0, plane & 3 == 1  # The step along x.
            a, b = choose(is_a, x, choose(is_b, z, y)), choose(is_a, y, choose(is_b, x, z))
            rise = np.int32(a * (plane >> 16) + b * (np.int16(plane) >> 2)) >> SLOPE_BITS
            columns[STEP_A, points], columns[STEP_B, points] = a + 8 >> 4, b + 8 >> 4
            nibbles[points] = a & 15 | b << 4
            columns[STEP_C, points] = x + y + z - a - b - rise
            last_x, last_y, last_z, last_u, last_v = vertex.x, vertex.y, vertex.z, u, v
            vertex.point, points = points, u32(points + 1)
        distincts = u32(distincts + 1)
    return points, distincts


@inlined
def _slot_of(vertex: Record, vertices: Array, slots: Array) -> int:
    """Return the slot that holds a vertex at the same point, or the empty one for it."""
    x, y, z = vertex.x, vertex.y, vertex.z
    slot = u32(x * 0x2545F4914F6CDD1D + y * 0x61C8864680B583EB + z * 0x3C6EF372FE94F82B >> 48)
    while True:
        slot = u32(slot + 1 & (1 << _HASH_BITS) - 1)
        if slots[slot] < 0:
            return slot
        other = vertices[u32(slots[slot])]
        if not (other.x ^ x) | (other.y ^ y) | (other.z ^ z):
            return slot


@inlined
def _equal_one(vertex: Record, vertices: Array, newest: int) -> int:
    """Return the vertex with the same attributes, from `newest` on at its point, or -1."""
    row = i64(newest)
    for _ in range(_MOST_COMPARED):
        if row < 0:
            break
        other = vertices[u32(row)]
        differences = (other.normal ^ vertex.normal) | (other.color ^ vertex.color)
        if not differences | (other.u ^ vertex.u) | (other.v ^ vertex.v):
            return row
        row = other.older
    return -1
