"""Plants scattered over a terrain, generated a page at a time from a seed.

Work is in the terrain's own plane, with `across` growing with its columns and `down` with its
rows, so that a layer is the same whichever axis is up.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from numbers import Integral
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from vastmesh.core import runs
from vastmesh.core.arrays import Array, finite_array, number_in
from vastmesh.core.axes import UpAxis
from vastmesh.core.coordinates import SCENE_FROM_MAP
from vastmesh.core.errors import InputError
from vastmesh.core.pages.layout import CELL, PLANTS_PER_PAGE
from vastmesh.world.foliage.pages import GROUND_AXES, CellGrid, FoliagePages
from vastmesh.world.foliage.records import Plants, pack_plants
from vastmesh.world.rasters.grid import Window
from vastmesh.world.terrain.heights import BLOCK_SAMPLES
from vastmesh.world.terrain.terrain import Terrain

MAX_PLANTS = 2**31 - 1
_MAX_CELL_PIXELS = 512
"""Of the density map, along a cell's side by default: reading a page visits them all."""


class _CellTotals(NamedTuple):
    """What each cell of the terrain's plane holds, as (rows, columns) arrays."""

    cell_size: float
    counts: Array
    lowest: Array
    highest: Array


@dataclass(frozen=True, eq=False)
class Scatter:
    """The checked arguments of `Foliage.scatter`."""

    terrain: Terrain
    density: Array
    """(rows, columns) float32, read-only."""
    seed: int
    max_slope: float
    scale: Array
    """The least and the greatest."""
    tint: Array
    """(2, 3)."""
    sink: float
    cell_size: float | None

    @classmethod
    def checked(
        cls,
        terrain: Terrain,
        density: ArrayLike,
        seed: int,
        max_slope: float,
        scale: ArrayLike,
        tint: ArrayLike,
        sink: float,
        cell_size: float | None,
    ) -> Self:
        if not isinstance(terrain, Terrain):
            raise InputError(f"terrain must be a Terrain, not {type(terrain).__name__}")
        if not (isinstance(seed, Integral) and 0 <= int(seed) < 2**63):
            raise InputError(f"seed must be a whole number from 0 to 2⁶³ - 1, not {seed!r}")
        densities = _between(density, "density", 1e30, (), (None, None)).astype(np.float32, "C")
        if densities.size == 0:
            raise InputError("the density map is empty")
        densities.flags.writeable = False
        scales = np.sort(_between(scale, "scale", 1e15, (), (2,)) * np.ones(2))
        tints = _between(tint, "tint", 65504, (3,), (2, 3)) * np.ones((2, 1))
        max_slope, sink = number_in(max_slope, "max_slope", 0, 90), number_in(sink, "sink")
        terrain.keep_crs()
        scatter = cls(
            terrain, np.atleast_2d(densities), int(seed), max_slope, scales, tints, sink, cell_size
        )
        expected = float(densities.mean(dtype=np.float64) * scatter._extent.prod())
        if expected > MAX_PLANTS:
            raise InputError(f"this density gives {expected:.3g} plants, more than {MAX_PLANTS:,}")
        return scatter

    @property
    def id_count(self) -> int:
        return int(self._totals.counts.sum())

    def pages(self, up: UpAxis, lead: float | None) -> FoliagePages:
        size, counts, lowest, highest = self._totals
        # With z up the terrain's rows run against y, and so against the ground's.
        flip = slice(None, None, 1 if up == "y" else -1)
        page_counts = -(-counts[flip] // PLANTS_PER_PAGE)
        pages_of_cell = page_counts.ravel()
        numbers = np.arange(counts.size).reshape(counts.shape)[flip].ravel().repeat(pages_of_cell)
        ranks = runs.ranks(pages_of_cell)
        rows, columns = np.divmod(numbers, counts.shape[1])
        totals, firsts = counts[rows, columns], ranks * PLANTS_PER_PAGE

        cells = np.empty(len(numbers), CELL)
        cells["count"] = np.minimum(totals - firsts, PLANTS_PER_PAGE)
        cells["first_id"] = counts.cumsum()[numbers] - totals + firsts
        cells["largest_scale"] = self.scale[1]
        starts = np.stack([columns, rows]) * size
        stops = np.minimum(starts + size, self._extent[:, None])
        one = self._placed(starts, lowest[rows, columns] - self.sink, up)
        other = self._placed(stops, highest[rows, columns] - self.sink, up)
        cells["origin"] = (one + other) / 2
        cells["high"] = np.abs(other - one) / 2 * (1 + 1e-6)
        cells["low"] = -cells["high"]

        corners = self._placed(np.array([[0, 0], [0, len(counts) * size]]), np.zeros(2), up)
        ground = CellGrid(corners.min(axis=0)[GROUND_AXES[up]], size, counts.shape)
        plant_runs = np.stack([rows, columns, firsts, cells["count"], totals], axis=1).astype(
            np.int32
        )
        name = f"foliage of {self.id_count:,} scattered plants"
        read = partial(self._read, plant_runs, cells["origin"], up)
        return FoliagePages(name, up, ground, lead, cells, page_counts, read)

    def _read(
        self, plant_runs: Array, origins: Array, up: UpAxis, pages: Sequence[int]
    ) -> list[Array]:
        """A few calls make all the pages, since each hand-over of the GIL delays a frame."""
        from vastmesh.world.foliage import sowing  # It imports numba.

        own, centers = plant_runs[list(pages)], origins[list(pages)]
        keys = [((self.seed, 1, *run[:3]), 6 * run[3]) for run in own.tolist()]
        bits = np.concatenate([_random_bits(*each) for each in keys])
        has_limit, size = self.max_slope < 90, self._totals.cell_size
        width, depth = self._extent.tolist()
        plane = sowing.Plane(width, depth, *self.terrain.spacing, float(size))
        points, randoms = sowing.sow(self.density, plane, own, bits, has_limit)
        heights = self.terrain.samples.interpolated(points[1], points[0])
        steepest = math.tan(math.radians(self.max_slope))
        matrix = np.column_stack([SCENE_FROM_MAP[up], self.terrain.origin_in(up)])
        style = sowing.Style(steepest, self.sink, self.scale, self.tint)
        plants = sowing.grow(plane, style, matrix, own, centers, points, heights, randoms)
        return pack_plants(Plants(*plants), centers, own[:, 3].tolist())

    def _pixel_rows(self, start: float, length: float) -> tuple[slice, Array]:
        """Return the density map's rows in a row of cells, and their edges within it."""
        from vastmesh.world.foliage.sowing import pixel_edges

        first, edges = pixel_edges(len(self.density), self._extent.item(1), start, length)
        return slice(first, first + len(edges) - 1), edges

    @cached_property
    def _totals(self) -> _CellTotals:
        size = self.cell_size or self._default_cell_size()
        shape = rows, columns = CellGrid.over(np.zeros(2), self._extent, size).shape
        edges = np.minimum(np.arange(columns + 1) * size, self._extent[0])
        pixel_edges = np.linspace(0, self._extent[0], self.density.shape[1] + 1)
        masses = np.empty(shape)
        lowest, highest = np.zeros((2, *shape))
        for row in range(rows):
            pixels, down = self._pixel_rows(float(row * size), float(size))
            strip = np.einsum("r,rc->c", np.diff(down), self.density[pixels]) * pixel_edges[1]
            masses[row] = np.diff(np.interp(edges, pixel_edges, np.append(0, strip.cumsum())))
            if masses[row].any():
                lowest[row], highest[row] = self._height_ranges(down[0], down[-1], edges)
        counts = np.where(np.isnan(lowest), 0, masses + _random((self.seed, 0), shape))
        return _CellTotals(size, counts.astype(np.intp), lowest, highest)

    def _default_cell_size(self) -> float:
        """Fill the pages of dense cells. Only rare peaks of density get several pages a cell."""
        total = self.density.sum(dtype=np.float64)
        pitch = (self._extent / self.density.shape[::-1]).min()
        largest = float(min(self._extent.max(), _MAX_CELL_PIXELS * pitch))
        if total == 0:
            return largest
        typical = np.einsum("rc,rc->", self.density, self.density, dtype=np.float64) / total
        density = min(float(self.density.max()), 1.5 * typical)
        return min(math.sqrt((PLANTS_PER_PAGE - 1) / density), largest)

    def _height_ranges(self, top: float, bottom: float, edges: Array) -> Array:
        """Return the least and the greatest height of a row of cells; NaN where all is hole."""
        across, down = self._spacing
        rows, columns = self.terrain.shape
        band = Window(int(top / down), min(math.ceil(bottom / down) + 1, rows), 0, columns)
        lines = np.full((2, columns), np.nan)
        for tile in band.tiles(BLOCK_SAMPLES, 8 * BLOCK_SAMPLES):
            samples, own = self.terrain.samples.read(tile & band), lines[:, tile.slices[1]]
            own[0] = np.fmin(own[0], np.fmin.reduce(samples))
            own[1] = np.fmax(own[1], np.fmax.reduce(samples))
        last = columns - 1
        befores = np.minimum(edges / across, last).astype(np.intp)
        afters = np.minimum(befores + 1, last)
        ranges = []
        for pick, line in zip((np.fmin, np.fmax), lines, strict=True):
            at_ends = pick(line[befores[1:]], line[afters[1:]])
            ranges.append(pick(pick.reduceat(line, befores[:-1]), at_ends))
        return np.array(ranges)

    @cached_property
    def _spacing(self) -> Array:
        return np.array(self.terrain.spacing)

    @cached_property
    def _extent(self) -> Array:
        extent: Array = (np.array(self.terrain.shape[::-1]) - 1) * self._spacing
        return extent

    def _placed(self, points: Array, heights: Array, up: UpAxis) -> Array:
        """Return (N, 3) positions in the scene, from (2, N) points of the terrain's plane."""
        across, down = points
        axes = (across, heights, down) if up == "y" else (across, -down, heights)
        positions: Array = np.stack(axes, axis=1) + self.terrain.origin_in(up)
        return positions


def _between(value: ArrayLike, name: str, most: float, *shapes: tuple[int | None, ...]) -> Array:
    array = finite_array(value, name, *shapes)
    if array.size and not 0 <= float(array.min()) <= float(array.max()) <= most:
        raise InputError(f"{name} must lie between 0 and {most:g}")
    return array


def _random_bits(key: tuple[int, ...], count: int) -> Array:
    """NumPy keeps a generator's raw words the same in every version, unlike its other methods."""
    bits: Array = np.random.PCG64(list(key)).random_raw(count)
    return bits


def _random(key: tuple[int, ...], shape: tuple[int, int]) -> Array:
    """Return numbers strictly between 0 and 1, from the low half of each word."""
    bits = _random_bits(key, math.prod(shape))
    numbers: Array = (bits.view(np.uint32)[::2].reshape(shape) + 0.5) * 2.0**-32
    return numbers
