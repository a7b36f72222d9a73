"""Even samples: of each class in each voxel, the point nearest the middle.

So a wire keeps a point in every voxel that it crosses, and a class keeps its cover when others are
hidden. A sample has the mean colour and intensity of all that it stands for.
"""

import math

import numpy as np

from vastmesh.asset.encoding.point_encoder import COLOR_WORD, INDEX_WORD, INTENSITY_WORD
from vastmesh.bake.points.sorting import copy_row, lifted, parting_bits
from vastmesh.core.arrays import Array
from vastmesh.core.jit import choose, helper, i64, kernel, u32

_REDUCTION = 3
"""A group has at least this many times the points of its sample, unless that fits one voxel."""
_WEIGHT, _INTENSITY, _NEAREST, _COLOR = range(4)


def sample_groups(
    points: Array, starts: Array, least_bits: Array, lifts: Array, are_source: bool
) -> tuple[Array, Array, Array]:
    """Return the samples of sorted runs, each one's length, and log₂ of its voxels' side."""
    longest, bits = int(np.diff(starts).max()), least_bits.copy()
    samples, counts = np.empty_like(points), np.empty(len(bits), np.int64)
    scratch = np.empty((longest + 1, 6)), np.empty(256, np.int64), np.empty(64, np.int64)
    _sample_groups(points, starts, lifts, are_source, *scratch, samples, counts, bits)
    return samples[: counts.sum()], counts, bits


@kernel
def _sample_groups(
    points: Array,
    starts: Array,
    lifts: Array,
    are_source: bool,
    sums: Array,
    slots: Array,
    work: Array,
    samples: Array,
    counts: Array,
    bits: Array,
) -> None:
    used, shifts = 0, (lifts[0], lifts[1], lifts[2])
    for group in range(len(counts)):
        own, out = points[starts[group] : starts[group + 1]], samples[used:]
        for k in range(64):
            work[k] = 0
        last = lifted(own, 0, shifts)
        for i in range(1, len(own)):
            point = lifted(own, i, shifts)
            work[u32(parting_bits(last, point))] += 1
            last = point
        voxels = len(own)
        for k in range(64):
            voxels -= work[k]
            if k >= bits[group] and (_REDUCTION * voxels <= len(own) or voxels == 1):
                count = _sample(own, k, lifts, are_source, sums, slots, out)
                if _REDUCTION * count <= len(own) or voxels == 1:
                    counts[group], bits[group] = count, k
                    break
        used += counts[group]


@helper
def _sample(
    points: Array, bits: int, lifts: Array, are_source: bool, sums: Array, slots: Array, out: Array
) -> int:
    for kind in range(256):
        slots[kind] = -1
    count = voxel_start = 0
    mask, shifts = (1 << bits) - 1, (lifts[0], lifts[1], lifts[2])
    last, nearest = lifted(points, 0, shifts), sums.view(np.int64)
    for i in range(len(points)):  # Without branches, since a voxel has only a few points.
        point = lifted(points, i, shifts)
        voxel_start = choose(parting_bits(last, point) > bits, count, voxel_start)
        last, color = point, i64(points[i, COLOR_WORD])
        for column in range(6):
            sums[u32(count), column] = 0
        nearest[u32(count), _NEAREST] = 2**63 - 1
        is_new = slots[u32(color >> 24)] < voxel_start
        slot = u32(choose(is_new, count, slots[u32(color >> 24)]))
        slots[u32(color >> 24)], count = slot, count + is_new
        offset = 0.0
        for coordinate in point:
            offset += ((coordinate & mask) - 0.5 * mask) ** 2
        key = np.float64(offset).view(np.int64) & ~0xFFFF | i
        nearest[slot, _NEAREST] = min(nearest[slot, _NEAREST], key)
        weight = 1.0 if are_source else 1.0 * points[i, INDEX_WORD]
        sums[slot, _WEIGHT] += weight
        sums[slot, _INTENSITY] += weight * (points[i, INTENSITY_WORD] & 0xFFFF)
        for channel in range(3):  # Squares are close to linear light.
            sums[slot, _COLOR + channel] += weight * (color >> 8 * channel & 255) ** 2
    for slot in range(count):
        copy_row(points, nearest[slot, _NEAREST] & 0xFFFF, out, slot)
        share, color = 1 / sums[slot, _WEIGHT], i64(out[slot, COLOR_WORD]) >> 24 << 24
        for channel in range(3):
            color |= int(math.sqrt(share * sums[slot, _COLOR + channel]) + 0.5) << 8 * channel
        intensity = int(share * sums[slot, _INTENSITY] + 0.5)
        out[slot, INTENSITY_WORD] = i64(out[slot, INTENSITY_WORD]) >> 16 << 16 | intensity
        out[slot, COLOR_WORD], out[slot, INDEX_WORD] = color, int(sums[slot, _WEIGHT])
    return count
