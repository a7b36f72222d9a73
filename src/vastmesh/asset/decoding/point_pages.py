"""Pages of points as they are on disk, and decoding them. docs/vmesh-format.md has the rules.

A page holds the steps from each point to the next. Those of one kind fill a plane of `PLANE_BYTES`,
which is a block to zstd and so gets a Huffman code of its own.
"""

import struct
from enum import IntEnum, IntFlag
from typing import NamedTuple

import numpy as np

from vastmesh.core.arrays import Array
from vastmesh.core.pages.layout import (
    MAX_CLUSTER_TRIANGLES,
    MAX_POINT_CLUSTERS,
    PAGE_WORDS,
    POINT_CLUSTER,
    POINT_PAGE,
    POINT_WORDS,
    WIDE_POINT_WORDS,
    ClusterFlag,
)

PLANE_BYTES = 8192
MAX_PAGE_POINTS = MAX_POINT_CLUSTERS * MAX_CLUSTER_TRIANGLES
CLUSTERS_PER_PREDICTOR = 7
SLOPE_BITS = 12
TOKEN_BITS = 3
"""Of a number, that its token holds below the leading one. The rest are noise, and stay raw."""
BITS_PADDING = 8


class Plane(IntEnum):
    HEAD = 0
    CHANGES = 1
    TOKENS = 2  # Four: the coordinates in the order of `axes`, then the intensity.
    COLORS = 6  # Three: green, red less green, and blue less green.
    CLASSES = 9
    BITS = 10  # To the end.


class Change(IntFlag):
    TURN = 1  # The scan line changes its direction.
    COLOR = 2
    CLASS = 4


HEAD = np.dtype(
    [
        ("page", POINT_PAGE),
        ("firsts", "<u4", 5),  # x, y, z, the intensity, and the word of colour and class
        ("factors", "<u4", 5),  # what all their steps are multiples of
        ("predictors", "<i4", (-(-MAX_POINT_CLUSTERS // CLUSTERS_PER_PREDICTOR), 6)),
        ("radii", "<u2", MAX_POINT_CLUSTERS),  # the upper halves of float32
        ("spreads", "<u2", MAX_POINT_CLUSTERS),
        ("point_counts", "u1", MAX_POINT_CLUSTERS),  # 0 after the last cluster
        ("axes", "u1", 3),
    ]
)
"""A predictor is the usual step along the scan line, then three slopes between the axes."""

SOURCE_HEAD = struct.Struct("<2H")
"""Starts a page of indices: the number of points, and 3 if it has their colours' low bytes."""

OFFSETS = {
    name: field[1] for kind in (HEAD, POINT_PAGE) for name, field in (kind.fields or {}).items()
}
"""Of the head's fields, in bytes."""

FIRST_CLUSTER_WORD = POINT_PAGE.itemsize // 4
_CLUSTER_WORDS = POINT_CLUSTER.itemsize // 4
_HALF_SLOPE = 1 << SLOPE_BITS - 1


class PagePoints(NamedTuple):
    """Some points of a decoded page."""

    places: Array
    """Their numbers in the page."""
    coordinates: Array
    """(N, 3) int64."""
    colors: Array
    intensities: Array
    """As they are stored, in 16 bits."""
    classes: Array


def floats_of(halves: Array) -> Array:
    return (halves.astype(np.uint32) << 16).view(np.float32)


def halves_of(values: Array) -> Array:
    """Return the upper halves of positive floats, rounded up."""
    return np.asarray(values.astype(np.float32).view(np.uint32) + 0xFFFF >> 16, np.uint16)


def decode_indices(content: memoryview) -> Array:
    """Return the points' indices, and then any low bytes of their colours, a word each."""
    count, channels = checked_source_head(content)
    tokens = np.frombuffer(content, np.uint8, count, SOURCE_HEAD.size)
    steps = _numbers(tokens, content[PLANE_BYTES + channels * count :]).view(np.uint32)
    words = np.zeros((2 if channels else 1, count), np.uint32)
    words[0] = (steps + 1).cumsum(dtype=np.uint32)
    if channels:
        low_bytes = np.frombuffer(content, np.uint8, 3 * count, PLANE_BYTES)
        words[1].view(np.uint8).reshape(-1, 4)[:, :3] = low_bytes.reshape(-1, 3)
    return words.ravel()


def decode_points(content: memoryview) -> Array:
    counts = np.frombuffer(checked_counts(content)[0], np.uint8).astype(np.intp)
    count, starts = int(counts.sum()), np.cumsum(counts) - counts
    planes = np.frombuffer(content, np.uint8, Plane.BITS * PLANE_BYTES).reshape(-1, PLANE_BYTES)
    (head,) = planes[Plane.HEAD, : HEAD.itemsize].view(HEAD)
    planes = planes[:, :count]
    tokens = np.stack(tuple(planes[Plane.TOKENS : Plane.COLORS]), axis=1).ravel()
    numbers = _numbers(tokens, content[Plane.BITS * PLANE_BYTES :]).reshape(-1, 4).T.copy()
    _add_predictions(numbers, head, planes[Plane.CHANGES], counts)
    values = numbers[[*head["axes"].argsort(), 3]].view(np.uint32)
    values *= head["factors"][:4, None]
    values[:, 0] += head["firsts"][:4]
    values.cumsum(axis=1, dtype=np.uint32, out=values)

    coordinates = values[:3].view(np.int32)
    low = np.minimum.reduceat(coordinates, starts, axis=1)
    high = np.maximum.reduceat(coordinates, starts, axis=1)
    coordinates -= low.repeat(counts, axis=1)
    is_wide = bool(head["page"]["flags"] & ClusterFlag.WIDE.value)
    stride = WIDE_POINT_WORDS if is_wide else POINT_WORDS
    first_word = FIRST_CLUSTER_WORD + len(counts) * _CLUSTER_WORDS
    words = np.zeros(first_word + stride * count, np.uint32)
    words[:FIRST_CLUSTER_WORD].view(POINT_PAGE)[0] = head["page"]
    clusters = words[FIRST_CLUSTER_WORD:first_word].view(POINT_CLUSTER)
    clusters["low"], clusters["high"], clusters["point_count"] = low.T, high.T, counts
    clusters["radius"] = floats_of(head["radii"][: len(counts)])
    clusters["spread"] = floats_of(head["spreads"][: len(counts)])
    clusters["first_word"], clusters["first_point"] = first_word + stride * starts, starts
    points = words[first_word:].reshape(count, stride)
    points[:, 0] = values[0] & 0xFFFF | values[1] << 16
    points[:, 1] = values[2] & 0xFFFF | values[3] << 16
    points[:, 2] = _colors_and_classes(planes, head)
    if is_wide:
        points.view(np.uint16).T[6:9] = values[:3] >> 16
    return words


def _numbers(tokens: Array, bits: memoryview) -> Array:
    """Join tokens with their raw bits, and undo the zigzag code. Return int32."""
    wide = tokens.astype(np.uint32)
    widths = np.maximum(wide >> TOKEN_BITS, 1) - 1
    starts = widths.cumsum(dtype=np.uint32) - widths
    if int(starts[-1] >> 3) + BITS_PADDING > len(bits):
        raise ValueError("its streams do not add up to its size")
    windows = np.ndarray(len(bits) - 7, "<u8", bits, strides=1)
    raw = (windows.take(starts >> 3) >> (starts & 7)).astype(np.uint32)
    zigzag = wide - (widths << TOKEN_BITS) << widths | raw & (1 << widths) - 1
    return np.asarray(zigzag >> 1 ^ -(zigzag & 1)).view(np.int32)


def _add_predictions(numbers: Array, head: np.void, changes: Array, counts: Array) -> None:
    """Turn the residuals in the first three rows into steps."""
    spans = np.add.reduceat(counts, range(0, len(counts), CLUSTERS_PER_PREDICTOR))
    predictors = head["predictors"][: len(spans)].T.repeat(spans, axis=1)
    first, second, third = numbers[:3]
    third += predictors[4] * first + predictors[5] * second + _HALF_SLOPE >> SLOPE_BITS
    second += predictors[3] * first + _HALF_SLOPE >> SLOPE_BITS
    is_turned = np.bitwise_xor.accumulate(changes) & Change.TURN.value
    numbers[:3] += predictors[:3] * (1 - 2 * is_turned.astype(np.int32))


def _colors_and_classes(planes: Array, head: np.void) -> Array:
    """Return each point's word. These planes have entries only for the points that change."""
    color_ranks = (planes[Plane.CHANGES] & Change.COLOR.value).cumsum(dtype=np.uint16) >> 1
    class_ranks = (planes[Plane.CHANGES] & Change.CLASS.value).cumsum(dtype=np.uint16) >> 2
    green, red, blue = planes[Plane.COLORS : Plane.CLASSES, : color_ranks[-1]]
    colors = np.zeros((len(green) + 1, 4), np.uint8)
    for channel, steps in enumerate((red + green, green, blue + green)):
        steps.cumsum(dtype=np.uint8, out=colors[1:, channel])
    colors *= head["factors"][4].astype(np.uint8)
    first = head["firsts"][4]
    colors += np.full((len(colors), 1), first).view(np.uint8)
    classes = np.zeros(int(class_ranks[-1]) + 1, np.uint32)
    classes[1:] = np.bitwise_xor.accumulate(planes[Plane.CLASSES, : class_ranks[-1]])
    return np.asarray(colors.view(np.uint32).take(color_ranks) ^ classes.take(class_ranks) << 24)


def unpack_points(words: Array, clusters: Array) -> PagePoints:
    """Return the points of the clusters of a decoded page that have these numbers."""
    (page,) = words[:FIRST_CLUSTER_WORD].view(POINT_PAGE)
    first_word = int(
        words[FIRST_CLUSTER_WORD:][:_CLUSTER_WORDS].view(POINT_CLUSTER)["first_word"][0]
    )
    records = words[FIRST_CLUSTER_WORD:first_word].view(POINT_CLUSTER)
    owners = np.arange(len(records)).repeat(records["point_count"])
    places = np.flatnonzero(np.isin(owners, clusters))
    points = words[first_word:].reshape(len(owners), -1)[places]
    halves, colors = points.view(np.uint16), points.view(np.uint8)[:, 8:12]
    coordinates = records["low"][owners[places]].astype(np.int64) + halves[:, :3]
    if page["flags"] & ClusterFlag.WIDE.value:
        coordinates += halves[:, 6:9].astype(np.int64) << 16
    return PagePoints(places, coordinates, colors[:, :3], halves[:, 3], colors[:, 3])


def checked_counts(content: memoryview) -> tuple[bytes, int]:
    """Return the clusters' point counts, and the size of the decoded page in words."""
    if len(content) < Plane.BITS * PLANE_BYTES + BITS_PADDING:
        raise ValueError("its streams do not add up to its size")
    counts = bytes(content[OFFSETS["point_counts"] :][:MAX_POINT_CLUSTERS]).rstrip(b"\0")
    if not (counts and min(counts) > 0 and max(counts) <= MAX_CLUSTER_TRIANGLES):
        raise ValueError("its counts do not agree")
    if sorted(content[OFFSETS["axes"] :][:3]) != [0, 1, 2]:
        raise ValueError("its axes are not valid")
    stride = WIDE_POINT_WORDS if content[OFFSETS["flags"]] & ClusterFlag.WIDE.value else POINT_WORDS
    word_count = FIRST_CLUSTER_WORD + len(counts) * _CLUSTER_WORDS + stride * sum(counts)
    if word_count > PAGE_WORDS:
        raise ValueError("it is larger than a page")
    return counts, word_count


def checked_source_head(content: memoryview) -> tuple[int, int]:
    count, channels = SOURCE_HEAD.unpack_from(content)
    if not (0 < count <= MAX_PAGE_POINTS and channels in (0, 3)):
        raise ValueError("its counts do not agree")
    if len(content) < PLANE_BYTES + channels * count + BITS_PADDING:
        raise ValueError("its streams do not add up to its size")
    return count, channels


def without_padding(content: memoryview, count: int) -> bytes:
    """Return the head, `count` bytes of each plane and the raw bits, for the GPU to decode."""
    end = Plane.BITS * PLANE_BYTES
    planes = (content[start : start + count] for start in range(PLANE_BYTES, end, PLANE_BYTES))
    return b"".join((content[: HEAD.itemsize], *planes, content[end:]))
