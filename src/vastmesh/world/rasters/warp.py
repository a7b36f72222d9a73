"""Reading a mosaic on another grid.

pyproj places a sparse lattice of the grid's pixels, and the rest are interpolated between those.
The lattice belongs to the grid and not to a window, so a pixel has one value however it is read.
"""

from functools import cached_property

import numpy as np

from vastmesh.core.arrays import Array
from vastmesh.core.coordinates import project
from vastmesh.world.rasters.grid import Grid, Window, probes, window_around
from vastmesh.world.rasters.mosaic import ALIGNED_PX, Mosaic, Sheet
from vastmesh.world.rasters.raster import holes
from vastmesh.world.threads import parallel_map

_LATTICE_STEPS = (32, 8, 2, 1)
_MAX_LATTICE_ERROR_PX = 0.01
_TASK_SHAPE = (256, 2048)
"""Of the source's pixels. Wide, since a file in strips is decoded a whole row at a time."""


class Warp:
    """A mosaic on a grid: copied where their pixels agree, and otherwise bilinear.

    A sheet that is much finer than the grid is first reduced to means by a power of two, from its
    overviews if it has any.
    """

    def __init__(self, mosaic: Mosaic, grid: Grid) -> None:
        self.mosaic, self.grid = mosaic, grid

    @cached_property
    def _sheets(self) -> list["_SheetWarp"]:
        warps = (_SheetWarp(sheet, self.grid) for sheet in self.mosaic.sheets)
        return [each for each in warps if not each.reach.is_empty]

    @property
    def cache_key(self) -> object:
        return self.mosaic.cache_key and [self.mosaic.cache_key, self.grid.key]

    def read(self, window: Window) -> Array:
        """Return (bands, rows, columns) floats, with NaN where no raster has a value."""
        values = holes((self.mosaic.band_count, *window.shape), self.mosaic.dtype)
        for sheet in self._sheets:
            # A sheet that levelled off at its edge would leave a step against the next.
            sheet.paint(window, values, extrapolates=len(self.mosaic.sheets) > 1)
        return values

    @cached_property
    def reduction(self) -> int:
        """How many pixels of a file or its overview make one of the grid, along a side, at most."""
        return max((each.reduction for each in self._sheets), default=1)

    def tasks(self) -> list[Window]:
        """Return windows that cover the grid, each a fair share of work for one thread."""
        whole = Window.whole(self.grid.shape)
        shape = (max(side // self.reduction, 16) for side in _TASK_SHAPE)
        return [tile & whole for tile in whole.tiles(*shape)]

    def read_all(self) -> Array:
        """Return the whole grid, read on every core."""
        windows = self.tasks()
        values = np.empty((self.mosaic.band_count, *self.grid.shape), self.mosaic.dtype)
        for window, part in zip(windows, parallel_map(self.read, windows), strict=True):
            values[:, *window.slices] = part
        return values


class _SheetWarp:
    """One sheet on the grid.

    Attributes:
        reach: The window of the grid that the sheet may cover.
        factor: By how much the sheet is reduced.
        shift: The sheet's column and row at the grid's corner, if the reduced sheet is the grid.
    """

    def __init__(self, sheet: Sheet, grid: Grid) -> None:
        self._sheet, self._grid = sheet, grid
        self.reach = overlap = sheet.overlap(grid)
        self.factor, self._step = 1, 1
        self.shift: list[int] | None = None
        if overlap.is_empty:
            return
        places = project(sheet.grid.to_map(*probes(overlap)), sheet.grid.crs, grid.crs)
        around = window_around(grid.to_pixels(*places), 0)
        self.reach = around.grown(2 + max(around.shape) // 16) & Window.whole(grid.shape)
        if self.reach.is_empty:
            return
        pixels = probes(self.reach, 9)
        found = self._sources(*pixels)
        steps = [self._sources(*pixels + step) - found for step in np.eye(2)[..., None, None]]
        scale = min(_median(np.hypot(*step)) for step in steps)
        self.factor = 1 << int(np.log2(max(scale * 1.4, 1)))
        shifts = found - self.factor * pixels - (self.factor - 1) / 2
        if abs(shifts - np.rint(shifts[:, :1, :1])).max() <= ALIGNED_PX:
            self.shift = np.rint(shifts[:, 0, 0]).astype(int).tolist()
        else:
            self._step = self._lattice_step(pixels, found)

    @property
    def reduction(self) -> int:
        return self.factor // min(each.stored_factor(self.factor) for each in self._sheet.rasters)

    def paint(self, window: Window, values: Array, *, extrapolates: bool) -> None:
        if (window & self.reach).is_empty:
            return
        if self.shift is not None:
            self._sheet.read(self._enlarged(window, *self.shift), values)
            return
        from vastmesh.world.rasters.resampling import resample  # It imports numba.

        step = self._step
        top, left = window.top // step * step, window.left // step * step
        rows = np.arange(top, window.bottom + step, step, dtype=np.float64)
        columns = np.arange(left, window.right + step, step, dtype=np.float64)
        lattice = (self._sources(*np.meshgrid(columns, rows)) + 0.5) / self.factor - 0.5
        reduced = self._sheet.grid.cut(Window.whole(self._sheet.grid.shape), self.factor)
        wanted = window_around(lattice, 1 + extrapolates) & Window.whole(reduced.shape).grown(1)
        if not wanted.is_empty:
            source = holes((len(values), *wanted.shape), values.dtype)
            self._sheet.read(self._enlarged(wanted, 0, 0), source)
            corner = (window.top - top, window.left - left)
            resample(source, (wanted.top, wanted.left), lattice, step, corner, values, extrapolates)

    def _sources(self, columns: Array, rows: Array) -> Array:
        """Return where pixels of the grid lie in the sheet."""
        sheet = self._sheet.grid
        return sheet.to_pixels(
            *project(self._grid.to_map(columns, rows), self._grid.crs, sheet.crs)
        )

    def _enlarged(self, window: Window, left: int, top: int) -> Window:
        return Window(*np.add(np.multiply(window, self.factor), [top, top, left, left]).tolist())

    def _lattice_step(self, pixels: Array, found: Array) -> int:
        sheet = self._sheet.grid
        if sheet.crs and sheet.crs.is_geographic:
            longitudes = sheet.to_map(*found)[0]
            if np.nanmax(longitudes) - np.nanmin(longitudes) > 180:  # They jump somewhere between.
                return 1
        for step in _LATTICE_STEPS:
            offsets = np.eye(2)[..., None, None] * step / 2
            middles = [
                (self._sources(*pixels + o) + self._sources(*pixels - o)) / 2 for o in offsets
            ]
            if not (abs(np.array(middles) - found) > _MAX_LATTICE_ERROR_PX * self.factor).any():
                break
        return step


def _median(values: Array) -> float:
    """Leave out NaNs, and return 0 if nothing else is there. NumPy's own imports `numpy.ma`."""
    known = np.sort(values[~np.isnan(values)])
    return float(known[len(known) // 2]) if len(known) else 0.0
