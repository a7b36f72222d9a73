"""One raster, and rasters that are held in memory."""

import hashlib
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from vastmesh.core.arrays import Array
from vastmesh.core.sizes import MIB
from vastmesh.world.rasters.grid import Grid, Shape, Window

_STRIP_PIXELS = 1 << 20


class Piece(NamedTuple):
    """A window to read, and the (bands, rows, columns) floats that it fills, which may be fewer."""

    window: Window
    target: Array


@dataclass(frozen=True, eq=False, kw_only=True)
class Raster(ABC):
    """Bands of numbers on a grid. They read as floats; a missing pixel is NaN in every band."""

    name: str
    grid: Grid
    is_placed: bool
    """Whether `grid` is a georeference. If not, pixels are 1 apart and the first is at zero."""
    dtype: np.dtype[np.floating]
    band_count: int
    scale: float = 1.0
    offset: float = 0.0
    """A value is `sample * scale + offset`."""
    unit_m: float | None = None
    """The unit of heights in metres, if it is known."""

    @property
    def files(self) -> list[Path]:
        return []

    @property
    def cache_key(self) -> object:
        """JSON values that differ whenever the values may, or None if there are none such."""
        return None

    def content_id(self) -> str:
        """Return a text that differs whenever the samples do, wherever they are kept."""
        return ArrayRaster.holding(self).content_id()

    @abstractmethod
    def read(self, pieces: Sequence[Piece], *, average: bool) -> None:
        """Fill the pieces. Each pixel of a smaller one is the mean of those it covers, or one."""

    def stored_factor(self, factor: int) -> int:
        """Return by how much the overview is reduced that a read at this factor would use, or 1."""
        return 1

    def decoded_share(self, factor: int) -> float:
        """Return how many pixels are decoded, over all that it has, to read every `factor`th."""
        return 1 / factor**2

    def times(self, factor: float) -> Self:
        return replace(self, scale=self.scale * factor, offset=self.offset * factor)

    def _rescale(self, values: Array) -> None:
        if (self.scale, self.offset) != (1, 0):
            with np.errstate(over="ignore", invalid="ignore"):
                values[:] = values * np.float64(self.scale) + self.offset


@dataclass(frozen=True, eq=False, kw_only=True)
class ArrayRaster(Raster):
    samples: Array
    """(bands, rows, columns), read-only."""

    @classmethod
    def of(cls, name: str, grid: Grid, samples: Array, *, is_placed: bool) -> "ArrayRaster":
        """Take over an array of floats."""
        samples.flags.writeable = False
        return cls(
            name=name,
            grid=grid,
            is_placed=is_placed,
            dtype=samples.dtype,
            band_count=len(samples),
            samples=samples,
        )

    @classmethod
    def holding(cls, raster: Raster) -> "ArrayRaster":
        """Read a whole raster into memory."""
        samples = np.empty((raster.band_count, *raster.grid.shape), raster.dtype)
        raster.read([Piece(Window.whole(raster.grid.shape), samples)], average=False)
        held = cls.of(raster.name, raster.grid, samples, is_placed=raster.is_placed)
        return replace(held, unit_m=raster.unit_m)

    def content_id(self) -> str:
        content = hashlib.sha256(repr(self.grid.key[1:]).encode())
        content.update(np.ascontiguousarray(self.samples).data)
        return content.hexdigest()

    def read(self, pieces: Sequence[Piece], *, average: bool) -> None:
        for window, target in pieces:
            down, across = np.floor_divide(window.shape, target.shape[1:]).tolist()
            if average and down * across > 1:
                self._read_means(window, target, down, across)
            elif window.shape == target.shape[1:]:
                target[:] = self._floats(*window.slices)
            else:
                rows, columns = (
                    span.start
                    + (2 * np.arange(count) + 1) * (span.stop - span.start) // (2 * count)
                    for span, count in zip(window.slices, target.shape[1:], strict=True)
                )
                target[:] = self._floats(rows[:, None], columns)
            self._rescale(target)

    def _read_means(self, window: Window, target: Array, down: int, across: int) -> None:
        for strip in strips((target.shape[1], window.shape[1] * down)):
            means = target[:, strip]
            top = window.top + strip.start * down
            values = self._floats(slice(top, top + means.shape[1] * down), window.slices[1])
            blocks = values.reshape(*means.shape[:2], down, means.shape[2], across)
            with np.errstate(invalid="ignore"):
                means[:] = np.nansum(blocks, (2, 4)) / (~np.isnan(blocks)).sum((2, 4))

    def _floats(self, rows: slice | Array, columns: slice | Array) -> Array:
        values = self.samples[:, rows, columns].astype(self.dtype)
        np.copyto(values, np.nan, where=~np.isfinite(values).all(axis=0))
        return values


def holes(shape: tuple[int, ...], dtype: np.dtype[np.floating]) -> Array:
    """Return NaNs. A large array goes back to the system when it is freed.

    glibc keeps a block of under 32 MiB for the thread that freed it: 200 MiB for 16 threads. So the
    array is the start of a larger block, whose rest is never touched.
    """
    count = math.prod(shape)
    is_large = count * dtype.itemsize >= 4 * MIB
    values = np.empty(max(count, is_large * 32 * MIB // dtype.itemsize), dtype)[:count]
    values.fill(np.nan)
    return values.reshape(shape)


def unplaced_grid(shape: Shape) -> Grid:
    return Grid.north_up(None, (0, 0), np.ones(2), shape)


def float_type(dtype: np.dtype[np.generic] | str) -> np.dtype[np.floating]:
    """Return the smaller float type that holds every value of another type."""
    return np.dtype(np.float32) if np.can_cast(dtype, np.float32) else np.dtype(np.float64)


def strips(shape: Sequence[int]) -> list[slice]:
    """Return runs of rows that are small enough to work on."""
    rows = max(_STRIP_PIXELS // shape[1], 1)
    return [slice(top, top + rows) for top in range(0, shape[0], rows)]
