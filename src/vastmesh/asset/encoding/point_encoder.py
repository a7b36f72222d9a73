"""Coding pages of points as `decoding/point_pages.py` describes them, many in each call."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import zstandard
from numba.cpython.unsafe import numbers

from vastmesh.asset.decoding.point_pages import (
    BITS_PADDING,
    CLUSTERS_PER_PREDICTOR,
    HEAD,
    MAX_PAGE_POINTS,
    PLANE_BYTES,
    SLOPE_BITS,
    SOURCE_HEAD,
    TOKEN_BITS,
    Change,
    Plane,
)
from vastmesh.asset.encoding.point_predictors import (
    SAMPLE_STEPS,
    choose_axes,
    fit_slopes,
    fit_usual_step,
)
from vastmesh.core.arrays import Array
from vastmesh.core.jit import Record, helper, i64, inlined, kernel, u32
from vastmesh.core.pages.layout import MAX_CLUSTER_TRIANGLES

POINT = np.dtype(
    [
        ("coordinates", "<u4", 3),
        ("intensity", "<u2"),
        ("radius", "<u2"),  # the upper half of a float32
        ("color", "u1", 3),
        ("classification", "u1"),
        ("index", "<u4"),  # in the source; of a sample, how many points it stands for
    ]
)
"""A point during a bake. Kernels see it as a row of `ROW_WORDS` words."""
ROW_WORDS = 6
INTENSITY_WORD, COLOR_WORD, INDEX_WORD = 3, 4, 5

_leading_zeros: Any = numbers.leading_zeros
_i32: Any = np.int32

_PAGES_AT_ONCE = 16
_PAGES_PER_CHOICE = 4
"""Pages that follow one another are neighbours, and share an order of the axes."""
_RAW_BYTES = 4 * MAX_PAGE_POINTS
"""More than the raw bits of one column can take."""
_CHANGES, _TOKENS, _COLORS, _CLASSES, _BITS = (plane.value * PLANE_BYTES for plane in [*Plane][1:])
_TURN, _COLOR, _CLASS = (change.value for change in Change)
_SOURCE_HEAD_BYTES = SOURCE_HEAD.size
_MOST_COLOR_ROUNDING = 2

# A window of one plane makes zstd end a block with each. The planes hold few repeats.
_COMPRESSION = zstandard.ZstdCompressionParameters.from_level(
    1,
    window_log=PLANE_BYTES.bit_length() - 1,
    hash_log=6,
    min_match=7,
    write_checksum=True,
    write_content_size=True,
)


def scan_order(points: Array, starts: Array) -> Array:
    """Return the order in which to store clusters of source points, whose indices count from 0.

    A cluster that holds stretches of scan lines gets the source's order, and others keep theirs.
    """
    order = np.empty(len(points), np.uint32)
    _order_clusters(
        points, starts, np.empty_like(order), np.empty((len(starts), 3), np.int32), order
    )
    return order


def encode_points(
    points: Array, order: Array, starts: Array, heads: Array, center: Array, *, are_means: bool
) -> Iterator[bytes]:
    """Yield a frame for each run of `points[order]`, which are rows of `ROW_WORDS`.

    `heads` have their `page` and their clusters. `center` is subtracted from the coordinates.
    Colours and intensities that `are_means` lose the bits that are noise.
    """
    steps, sample = np.empty((7, MAX_PAGE_POINTS + 1), np.int32), np.empty((SAMPLE_STEPS, 3))
    for first in range(0, len(heads), _PAGES_AT_ONCE):
        own = heads[first : first + _PAGES_AT_ONCE].copy()
        contents = np.empty((len(own), _BITS + 4 * _RAW_BYTES), np.uint8)
        sizes = np.empty(len(own), np.int64)
        _code_points(points, order, starts[first:], are_means, steps, sample, own, contents, sizes)
        own["firsts"][:, :3] -= center.astype(np.uint32)
        contents[:, : HEAD.itemsize] = own.view(np.uint8).reshape(len(own), -1)
        yield from _compressed(contents, sizes)


def encode_indices(
    points: Array, order: Array, starts: Array, indices: Array, low_bytes: Array
) -> Iterator[bytes]:
    """Yield a frame for each run of `points[order]`.

    A point's own index is its row in the uint32 `indices`, and in the (N, 3 or 0) `low_bytes`.
    """
    steps = np.empty((1, MAX_PAGE_POINTS), np.int32)
    for first in range(0, len(starts) - 1, 4 * _PAGES_AT_ONCE):
        own = starts[first : first + 4 * _PAGES_AT_ONCE + 1]
        contents = np.empty((len(own) - 1, PLANE_BYTES + 2 * _RAW_BYTES), np.uint8)
        sizes = np.empty(len(contents), np.int64)
        _code_indices(points, order, own, indices, low_bytes, steps, contents, sizes)
        yield from _compressed(contents, sizes)


def _compressed(rows: Array, sizes: Array) -> list[bytes]:
    compressor = zstandard.ZstdCompressor(compression_params=_COMPRESSION)
    contents: Any = [row[:size] for row, size in zip(rows, sizes.tolist(), strict=True)]
    # One call gives up the GIL once. Builds against a system's zstd lack it.
    if "multi_compress_to_buffer" not in zstandard.backend_features:
        return [*map(compressor.compress, contents)]
    frames: Any = compressor.multi_compress_to_buffer(contents)
    return [frames[i].tobytes() for i in range(len(contents))]


@inlined
def bit_length(value: int) -> int:
    return 64 - i64(_leading_zeros(i64(value)))


@kernel
def _order_clusters(
    points: Array, starts: Array, places: Array, tallies: Array, order: Array
) -> None:
    """`tallies` has each cluster's next row, its last index, and how many came in succession."""
    for cluster in range(len(starts) - 1):
        start = starts[cluster]
        tallies[cluster, 0], tallies[cluster, 1], tallies[cluster, 2] = start, -2, 0
        for i in range(starts[cluster + 1] - start):
            places[points[u32(start + i), INDEX_WORD]] = cluster * MAX_CLUSTER_TRIANGLES + i
    for index in range(len(places)):
        own, i = u32(places[index] // MAX_CLUSTER_TRIANGLES), places[index] % MAX_CLUSTER_TRIANGLES
        order[u32(tallies[own, 0])] = starts[own] + i
        tallies[own, 2] += tallies[own, 1] == index - 1
        tallies[own, 0], tallies[own, 1] = tallies[own, 0] + 1, index
    for cluster in range(len(starts) - 1):
        if 3 * tallies[cluster, 2] < starts[cluster + 1] - starts[cluster]:
            for i in range(starts[cluster], starts[cluster + 1]):
                order[u32(i)] = i


@kernel
def _code_indices(
    points: Array,
    order: Array,
    starts: Array,
    indices: Array,
    low_bytes: Array,
    steps: Array,
    contents: Array,
    sizes: Array,
) -> None:
    channels = low_bytes.shape[1]
    for page in range(len(contents)):
        content, start, count = contents[page], starts[page], starts[page + 1] - starts[page]
        _clear(content[:PLANE_BYTES])
        content[0], content[1], content[2] = count, count >> 8, channels
        last = 0
        for i in range(count):
            row = points[order[u32(start + i)], INDEX_WORD]
            steps[0, i], last = i64(indices[row]) - last - 1, i64(indices[row])
            for channel in range(channels):
                content[u32(PLANE_BYTES + 3 * i + channel)] = low_bytes[row, channel]
        bits = PLANE_BYTES + channels * count
        sizes[page] = bits + _write_numbers(
            steps, count, content[_SOURCE_HEAD_BYTES:], content[bits:]
        )


@kernel
def _code_points(
    points: Array,
    order: Array,
    starts: Array,
    are_means: bool,
    steps: Array,
    sample: Array,
    heads: Array,
    contents: Array,
    sizes: Array,
) -> None:
    for page in range(len(heads)):
        head, content, count = heads[page], contents[page], starts[page + 1] - starts[page]
        _clear(content[:_BITS])
        # Rows 4 to 6 hold x, y and z, whose residuals go to rows 0 to 2.
        colors, intensities, places = steps[0, :count], steps[3, :count], steps[4:]
        for i in range(count):
            at = order[u32(starts[page] + i)]
            for axis in range(3):
                places[axis, i] = points[at, axis]
            intensities[i], colors[i] = points[at, INTENSITY_WORD] & 0xFFFF, points[at, COLOR_WORD]
        if are_means:
            _round_noise(intensities, colors)
        _code_colors(colors, head, content)
        _take_steps(intensities, head, i64(3))
        for axis in range(3):
            _take_steps(places[axis, :count], head, axis)
        for axis in range(3):
            head.axes[axis] = heads[max(page - 1, 0)].axes[axis]
        if page % _PAGES_PER_CHOICE == 0:
            first = head.predictors[0]
            choose_axes(
                sample, fit_usual_step(places, i64(0), count, sample, first), head.axes, first
            )
        _predict(places, count, head, sample, steps, content[_CHANGES:])
        sizes[page] = _BITS + _write_numbers(steps[:4], count, content[_TOKENS:], content[_BITS:])


@inlined
def _clear(content: Array) -> None:
    for i in range(len(content)):
        content[i] = 0


@helper
def _round_noise(intensities: Array, colors: Array) -> None:
    """Move each value to the middle of a range that is narrower than its usual step."""
    intensity_bits = green_bits = 0
    for i in range(1, len(colors)):
        intensity_bits += bit_length(abs(intensities[i] - intensities[i - 1]))
        green_bits += bit_length(abs((colors[i] >> 8 & 255) - (colors[i - 1] >> 8 & 255)))
    lost = (1 << max(intensity_bits // len(colors) - 1, 0)) - 1
    lost_color = (1 << min(green_bits // len(colors), _MOST_COLOR_ROUNDING)) - 1
    for i in range(len(colors)):
        intensities[i] = intensities[i] & ~lost | lost + 1 >> 1
        colors[i] = colors[i] & ~(0x10101 * lost_color) | 0x10101 * (lost_color + 1 >> 1)


@helper
def _code_colors(words: Array, head: Record, content: Array) -> None:
    """Fill the planes of colours and classes, and note in `CHANGES` which points have entries."""
    last, differing = i64(words[0]), 0
    for i in range(len(words)):
        differing |= words[i] ^ last
    differing = (differing | differing >> 8 | differing >> 16) & 255 or 1
    shift = bit_length(differing & -differing) - 1
    head.firsts[4], head.factors[4] = last, 1 << shift
    color_count = class_count = 0
    for i in range(len(words)):
        word = i64(words[i])
        green = (word >> 8 & 255) - (last >> 8 & 255) >> shift
        red, blue = (word & 255) - (last & 255), (word >> 16 & 255) - (last >> 16 & 255)
        content[u32(_COLORS + color_count)] = green
        content[u32(_COLORS + PLANE_BYTES + color_count)] = (red >> shift) - green
        content[u32(_COLORS + 2 * PLANE_BYTES + color_count)] = (blue >> shift) - green
        content[u32(_CLASSES + class_count)] = (word ^ last) >> 24
        has_color, has_class = (word ^ last) & 0xFFFFFF != 0, (word ^ last) >> 24 != 0
        content[u32(_CHANGES + i)] = _COLOR * has_color | _CLASS * has_class
        color_count, class_count, last = color_count + has_color, class_count + has_class, word


@helper
def _take_steps(values: Array, head: Record, column: int) -> None:
    """Replace values by their steps, divided by their greatest common divisor."""
    last, factor = values[0], 0
    head.firsts[column] = last
    for i in range(len(values)):
        values[i], last = values[i] - last, values[i]
    for i in range(len(values)):
        other = abs(i64(values[i]))
        while other:
            factor, other = other, factor % other
        if factor == 1:
            break
    head.factors[column] = factor
    for i in range(len(values) * (factor > 1)):
        values[i] = values[i] / factor


@helper
def _predict(
    steps: Array, total: int, head: Record, sample: Array, residuals: Array, changes: Array
) -> None:
    """Fit the head's predictors to the (3, N) steps, and write what they leave."""
    counts, axes = head.point_counts, head.axes
    x, y, z = steps[axes[0]], steps[axes[1]], steps[axes[2]]
    x[total] = y[total] = z[total] = 0
    end, sign, half = 0, 1, 1 << SLOPE_BITS - 1
    for number, predictor in enumerate(head.predictors):
        start = end
        for count in counts[number * CLUSTERS_PER_PREDICTOR :][:CLUSTERS_PER_PREDICTOR]:
            end += count
        if end == start:
            break
        for at in range(3, 6):
            predictor[at] = head.predictors[max(number - 1, 0), at]
        predictor[4] -= i64(predictor[5]) * predictor[3] >> SLOPE_BITS
        fit_slopes(sample, fit_usual_step(steps, start, end, sample, predictor), axes, predictor)
        a, b, c = i64(predictor[axes[0]]), i64(predictor[axes[1]]), i64(predictor[axes[2]])
        predictor[0], predictor[1], predictor[2] = a, b, c
        ba, ca, cb = predictor[3], predictor[4], predictor[5]
        ahead = a * x[start] + b * y[start] + c * z[start]
        for j in range(start, end):
            i = u32(j)
            # One step backwards is the jump to the next line, and two are a turn.
            along, ahead = ahead, a * x[i + u32(1)] + b * y[i + u32(1)] + c * z[i + u32(1)]
            turns = (along * sign < 0) & (ahead * sign < 0)
            sign -= 2 * turns * sign
            changes[i] |= _TURN * turns
            lead = _i32(x[i] - sign * a)
            second = _i32(y[i] - sign * b - (_i32(ba * lead + half) >> SLOPE_BITS))
            third = z[i] - sign * c - (_i32(ca * lead + cb * second + half) >> SLOPE_BITS)
            residuals[0, i], residuals[1, i], residuals[2, i] = lead, second, third


@helper
def _write_numbers(columns: Array, count: int, tokens: Array, bits: Array) -> int:
    """Write a plane of tokens for each column, and the raw bits point by point. Count their bytes.

    The columns are overwritten.
    """
    for number, column in enumerate(columns):
        plane = tokens[number * PLANE_BYTES :]
        for i in range(count):
            zigzag = u32(column[i] << 1 ^ column[i] >> 31)
            width = max(bit_length(zigzag) - TOKEN_BITS - 1, 0)
            plane[i] = (width << TOKEN_BITS) + (zigzag >> width)
            column[i] = zigzag & (1 << width) - 1 | 1 << width  # The one marks their end.
    pending = filled = size = 0
    for i in range(count):
        for number in range(len(columns)):
            width = bit_length(columns[number, i]) - 1
            pending |= (columns[number, i] ^ 1 << width) << filled
            filled += width
            for byte in range(8):  # This is one store.
                bits[np.uint64(size) + np.uint64(byte)] = pending >> 8 * byte
            size, pending, filled = size + (filled >> 3), pending >> (filled & ~7), filled & 7
    _clear(bits[size + 1 :][:BITS_PADDING])
    return size + BITS_PADDING
