"""Sorting points along the Z-order curve, on which every voxel of every size is one run."""

import numpy as np

from vastmesh.asset.encoding.point_encoder import ROW_WORDS, bit_length
from vastmesh.core.arrays import Array
from vastmesh.core.jit import choose, i64, inlined, kernel, u32


@inlined
def lifted(points: Array, i: int, lifts: Array | tuple[int, int, int]) -> tuple[int, int, int]:
    row = u32(i)
    x, y, z = i64(points[row, 0]), i64(points[row, 1]), i64(points[row, 2])
    return x << lifts[0], y << lifts[1], z << lifts[2]


@inlined
def parting_bits(a: tuple[int, int, int], b: tuple[int, int, int]) -> int:
    """Return k, where the least voxel that holds both points is 2ᵏ a side."""
    return bit_length(a[0] ^ b[0] | a[1] ^ b[1] | a[2] ^ b[2])


@inlined
def copy_row(source: Array, i: int, target: Array, j: int) -> None:
    for word in range(ROW_WORDS):
        target[u32(j), word] = source[u32(i), word]


def sort_runs(points: Array, starts: Array, counts: Array, lifts: Array) -> None:
    """Sort some runs of points in place. Equal points keep their order.

    NumPy sorts keys of a run's number, the highest bits in which its points differ, and a point's
    rank in it. Points that tie are the runs of the next round.
    """
    while len(counts):
        rank_bits = int(counts.max() - 1).bit_length()
        digits = (63 - rank_bits - (len(counts) - 1).bit_length()) // 3
        keys = np.empty(counts.sum(), np.int64)
        _make_keys(points, starts, counts, lifts, digits, rank_bits, keys)
        keys.sort()
        spare, ties = np.empty_like(points[: 1 << rank_bits]), np.empty((2, len(keys)), np.int64)
        tie_count = _follow_keys(points, starts, counts, keys, rank_bits, spare, ties)
        starts, counts = ties[0, :tie_count].copy(), ties[1, :tie_count].copy()


@inlined
def _spread(bits: int) -> int:
    """Put two zeros after each of 21 bits."""
    bits = (bits | bits << 32) & 0x1F00000000FFFF
    bits = (bits | bits << 16) & 0x1F0000FF0000FF
    bits = (bits | bits << 8) & 0x100F00F00F00F00F
    bits = (bits | bits << 4) & 0x10C30C30C30C30C3
    return (bits | bits << 2) & 0x1249249249249249


@kernel
def _make_keys(
    points: Array,
    starts: Array,
    counts: Array,
    lifts: Array,
    digits: int,
    rank_bits: int,
    keys: Array,
) -> None:
    used, mask, shifts = 0, (1 << digits) - 1, (lifts[0], lifts[1], lifts[2])
    for run in range(len(starts)):
        own, out = points[starts[run] : starts[run] + counts[run]], keys[used:]
        first, differing = lifted(own, 0, shifts), 0
        for i in range(len(own)):
            x, y, z = lifted(own, i, shifts)
            differing |= x ^ first[0] | y ^ first[1] | z ^ first[2]
        low = max(bit_length(differing) - digits, 0)
        for i in range(len(own)):
            x, y, z = lifted(own, i, shifts)
            key = _spread(x >> low & mask) | _spread(y >> low & mask) << 1
            out[i] = (run << 3 * digits | key | _spread(z >> low & mask) << 2) << rank_bits | i
        used += len(own)


@kernel
def _follow_keys(
    points: Array,
    starts: Array,
    counts: Array,
    keys: Array,
    rank_bits: int,
    spare: Array,
    ties: Array,
) -> int:
    """Reorder the runs. List the starts and counts of unequal points that tie, and count those."""
    used = tie_count = 0
    for run in range(len(starts)):
        own, count = points[starts[run] :], counts[run]
        for i in range(count):
            copy_row(own, i, spare, i)
        for i in range(count):
            copy_row(spare, keys[u32(used + i)] & (1 << rank_bits) - 1, own, i)
        first, differing = 0, 0
        for i in range(1, count + 1):
            if i < count and (keys[u32(used + i)] ^ keys[u32(used + i - 1)]) >> rank_bits == 0:
                for axis in range(3):
                    differing |= own[i, axis] ^ own[i - 1, axis]
                continue
            if differing:
                ties[0, tie_count], ties[1, tie_count] = starts[run] + first, i - first
                tie_count += 1
            first, differing = i, 0
        used += count
    return tie_count


@inlined
def _is_before(a: tuple[int, int, int], b: tuple[int, int, int], bits: int) -> bool:
    """Return whether `a` comes first, or `b`, in the least voxel of 2^bits a side with both."""
    x, y, z = (a[0] ^ b[0]) >> bits - 1, (a[1] ^ b[1]) >> bits - 1, (a[2] ^ b[2]) >> bits - 1
    return bool(choose(z != 0, a[2] < b[2], choose(y != 0, a[1] < b[1], (x != 0) & (a[0] < b[0]))))


@kernel
def count_nearby(points: Array, lifts: Array, rows: Array, bits: Array, counts: Array) -> None:
    """Count the sorted points in the eight voxels, of 2^bits a side, nearest each of some rows."""
    for i in range(len(rows)):
        x, y, z = lifted(points, rows[i], lifts)
        half, total = 1 << bits[i] >> 1, 0
        for corner in range(8):
            voxel = (
                x + half * (2 * (corner & 1) - 1),
                y + half * ((corner & 2) - 1),
                z + half * ((corner >> 1 & 2) - 1),
            )
            if min(voxel) >= 0:
                first = _search(points, lifts, voxel, bits[i], rows[i], False)
                total += _search(points, lifts, voxel, bits[i], first, True) - first
        counts[i] = total


@inlined
def _search(
    points: Array, lifts: Array, voxel: tuple[int, int, int], bits: int, near: int, is_end: bool
) -> int:
    """Return the first row in a voxel, or the one after its last, looking outwards from `near`."""
    low, high, middle, stride = 0, len(points), min(near, len(points) - 1), 1
    while low < high:
        point = lifted(points, middle, lifts)
        apart = parting_bits(point, voxel)
        if _is_before(point, voxel, apart) if apart > bits else is_end:
            low, middle = middle + 1, middle + stride
        else:
            high, middle = middle, middle - stride
        middle, stride = choose(low <= middle < high, middle, (low + high) // 2), 8 * stride
        stride = min(stride, len(points))
    return low
