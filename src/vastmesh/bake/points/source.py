"""Reading slabs of a source cloud: first to measure it, then as columns on the grid."""

import math
from typing import Literal, NamedTuple

import numpy as np

from vastmesh.asset.encoding.point_encoder import ROW_WORDS
from vastmesh.bake.out_of_core.places import Place
from vastmesh.bake.out_of_core.rows import Rows
from vastmesh.bake.points.fields import columns_of
from vastmesh.bake.points.grid import Grid
from vastmesh.core.arrays import Array
from vastmesh.core.points.source import AXES, CHANNELS

_MAX_COORDINATE = float(np.finfo(np.float32).max)
_MOST_DECIMALS = 9
_GLANCE_ROWS = 256
WIDENINGS: tuple[Literal[256, 257], ...] = (257, 256)
"""The factors by which files put a byte of colour in 16 bits. The upper byte undoes both."""


class Coding(NamedTuple):
    """From the source's numbers to those that are stored."""

    grid: Grid
    white: int
    intensity_offset: float
    intensity_scale: float
    has_deep_colors: bool

    @property
    def row_words(self) -> int:
        """Of a `POINT`, and after it any low bytes of its colour."""
        return ROW_WORDS + self.has_deep_colors


class Stored(NamedTuple):
    """Valid points in the types that they are stored in."""

    coordinates: tuple[Array, ...]
    colors: tuple[Array, ...]
    """uint16, whose upper bytes are drawn."""
    intensities: Array
    classes: Array
    indices: Array


class Survey(NamedTuple):
    """Of a slab's valid points."""

    ranges: Array
    """(5, 2): the least and the greatest x, y, z, colour and intensity."""
    decimals: Array
    """How many x, y, z and the intensities need; infinity if too many."""
    class_counts: Array
    """For each class; then for the points that have none, or none that fits a byte."""
    sample: Array
    """(N, 4): coordinates and intensity."""
    are_widened: Array
    """For each of `WIDENINGS`, whether all colours are multiples of it."""


class Slabs(NamedTuple):
    """A `SourceCloud` that pickles by reference."""

    tables: list[Rows]
    class_mask: int
    invalid_flags: int

    def columns(self, span: slice) -> tuple[dict[str, Array], Array]:
        """Return the valid points' fields by name, and their indices."""
        tables = [table[span] for table in self.tables]
        columns = {name: each for table in tables for name, each in columns_of(table).items()}
        indices = np.arange(span.start, span.start + len(tables[0]), dtype=np.uint32)
        is_valid = np.ones(len(indices), bool)
        if "flags" in columns:
            is_valid &= columns.pop("flags") & self.invalid_flags == 0
        for axis in AXES:
            if columns[axis].dtype.kind == "f":
                with np.errstate(invalid="ignore"):
                    is_valid &= np.abs(columns[axis], dtype=np.float64) <= _MAX_COORDINATE
        if self.class_mask != 255:
            columns["classification"] = columns["classification"] & self.class_mask
        if is_valid.all():
            return columns, indices
        return {name: column[is_valid] for name, column in columns.items()}, indices[is_valid]

    def stored(self, span: slice, coding: Coding) -> Stored:
        columns, indices = self.columns(span)
        zeros, top = np.zeros(len(indices), np.uint16), 65535 if coding.white == 65535 else 255
        colors = (
            _quantized(columns.get(name, zeros), 0, top / coding.white, top) for name in CHANNELS
        )
        classes = columns.get("classification", np.zeros(len(indices), np.uint8))
        offset, scale = coding.intensity_offset, coding.intensity_scale
        return Stored(
            tuple(coding.grid.coordinates(i, columns[axis]) for i, axis in enumerate(AXES)),
            tuple(each if top == 65535 else each << 8 for each in colors),
            _quantized(columns.get("intensity", zeros), offset, 1 / scale, 65535),
            _classes(classes).astype(np.uint8),  # 256 wraps to 0.
            indices,
        )


def survey(_: Place, slabs: Slabs, span: slice, share: float) -> Survey:
    """Measure a slab, and sample that `share` of its points."""
    columns, indices = slabs.columns(span)
    count = len(indices)
    ranges = [_range(columns[axis]) for axis in AXES]
    ranges.append((0, max(_range(columns.get(name, indices[:0]))[1] for name in CHANNELS)))
    intensities = columns.get("intensity", np.zeros(count, np.uint8))
    ranges.append(_range(intensities))
    decimals = [*(_decimals(columns[axis]) for axis in AXES), _decimals(intensities)]
    class_counts = np.zeros(257, np.int64)
    class_counts[256] = count
    if "classification" in columns:
        class_counts = np.bincount(_classes(columns["classification"]), minlength=257)
    chosen = np.random.default_rng(span.start).choice(
        count, min(math.ceil(share * count), count), replace=False, shuffle=False
    )
    sample = [
        each[chosen].astype(np.float64) for each in (*map(columns.__getitem__, AXES), intensities)
    ]
    channels = [columns[name] for name in CHANNELS if name in columns]
    are_widened = np.array([all(_is_widened(each, by) for each in channels) for by in WIDENINGS])
    return Survey(
        np.array(ranges, float), np.array(decimals), class_counts, np.transpose(sample), are_widened
    )


def _range(column: Array) -> tuple[float, float]:
    if column.dtype.kind == "f":
        column = column[np.isfinite(column)]
    return (float(column.min()), float(column.max())) if len(column) else (math.inf, -math.inf)


def _decimals(column: Array) -> float:
    """Return the fewest decimals that the numbers were printed with."""
    if column.dtype.kind != "f":
        return 0
    for decimals in range(_MOST_DECIMALS + 1):
        for part in (column[:_GLANCE_ROWS], column):
            with np.errstate(all="ignore"):
                scaled = part * np.float64(10**decimals)
                if (np.abs(scaled - np.rint(scaled)) > 1e-15 * np.abs(scaled)).any():
                    break
        else:
            return decimals
    return math.inf


def _is_widened(channel: Array, factor: int) -> bool:
    parts = (_quantized(part, 0, 1, 65535) for part in (channel[:_GLANCE_ROWS], channel))
    return all(((part >> 8) * np.uint16(factor) == part).all() for part in parts)


def _quantized(column: Array, offset: float, factor: float, top: int) -> Array:
    if column.dtype.kind == "u" and column.itemsize <= 2 and (offset, factor) == (0, 1):
        return column.astype(np.uint16, copy=False)
    with np.errstate(all="ignore"):
        scaled = np.nan_to_num((column - np.float64(offset)) * factor)
    return np.asarray(np.rint(scaled.clip(0, top)), np.uint16)


def _classes(column: Array) -> Array:
    """Return 256 in place of what is no byte."""
    if column.dtype == np.uint8:
        return column
    with np.errstate(invalid="ignore"):
        is_byte = (column >= 0) & (column <= 255) & (column == np.floor(column))
    return np.where(is_byte, column, np.uint16(256)).astype(np.uint16)
