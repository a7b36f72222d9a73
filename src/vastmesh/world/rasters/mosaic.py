"""Rasters as one surface.

Rasters on one lattice of pixels form a *sheet*, which is pasted together before anything is
interpolated. So the join of two tiles is no different from any other pair of rows.
"""

import hashlib
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise, product
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from vastmesh.core.arrays import Array
from vastmesh.core.coordinates import describe, is_same, project, true_scale_crs
from vastmesh.core.errors import FileError
from vastmesh.world.rasters.grid import Grid, Window, probes, window_around
from vastmesh.world.rasters.raster import Piece, Raster
from vastmesh.world.threads import parallel_map

if TYPE_CHECKING:
    from pyproj import CRS

ALIGNED_PX = 0.01
"""Lattices that agree this closely are one."""

_MAX_CELL_ASPECT = 3  # Near a pole, a raster in degrees has far more columns than detail.


class Sheet(NamedTuple):
    grid: Grid
    rasters: list[Raster]
    windows: Array
    """(N, 4): where each raster lies in the grid. A later one covers an earlier."""

    def read(self, window: Window, target: Array) -> None:
        """Paste a window into (bands, rows, columns), or its means by a whole factor."""
        top, bottom, left, right = self.windows.T
        near = (top < window.bottom) & (bottom > window.top)
        near &= (left < window.right) & (right > window.left)
        factor = window.shape[0] // target.shape[1]
        for index in np.flatnonzero(near):
            own = Window(*self.windows[index].tolist())
            rows, row_runs = _runs(own.top, own.bottom, window.top, target.shape[1], factor)
            columns, column_runs = _runs(own.left, own.right, window.left, target.shape[2], factor)
            covered = target[:, rows, columns]
            if covered.size:
                pieces = [
                    Piece(Window(*down, *across), covered[:, part_rows, part_columns])
                    for (down, part_rows), (across, part_columns) in product(row_runs, column_runs)
                ]
                is_empty = np.isnan(np.fmax.reduce(covered[0], axis=None))
                below = None if is_empty else covered.copy()
                self.rasters[index].read(pieces, average=True)
                if below is not None:
                    np.copyto(covered, below, where=np.isnan(covered))

    def overlap(self, grid: Grid) -> Window:
        """Return the window of the sheet that lies in another grid."""
        places = project(grid.to_map(*probes(Window.whole(grid.shape))), grid.crs, self.grid.crs)
        pixels = self.grid.to_pixels(*places)
        # An edge bulges between probes, and a pole may lie between them.
        margin = (
            2 if is_same(grid.crs, self.grid.crs) else 2 + max(window_around(pixels, 0).shape) // 16
        )
        return window_around(pixels, margin) & Window.whole(self.grid.shape)


class Mosaic:
    """Of overlapping rasters the finer shows, or else the later. A hole shows what is below."""

    def __init__(self, rasters: Sequence[Raster]) -> None:
        first = rasters[0]
        for raster in rasters[1:]:
            if not (first.is_placed and raster.is_placed):
                name = raster.name if first.is_placed else first.name
                raise FileError(f"{name} has no georeference, so it has no place among the others")
            if (raster.grid.crs is None) != (first.grid.crs is None):
                name = raster.name if first.grid.crs else first.name
                raise FileError(f"{name} names no coordinate system, while the others do")
            if raster.band_count != first.band_count:
                raise FileError(f"{raster.name} and {first.name} differ in their number of bands")
        self.rasters = list(rasters)
        self.name = first.name if len(rasters) == 1 else f"{first.name} and {len(rasters) - 1} more"
        self.is_placed, self.band_count = first.is_placed, first.band_count
        self.dtype = np.result_type(*{raster.dtype for raster in rasters})
        self.sheets = _sheets(rasters)
        if len(self.sheets) > 1:
            common = self.sheets[0].grid.crs
            self.sheets.sort(key=lambda sheet: -round(_log_pixel_area(sheet.grid, common), 1))

    @property
    def crs(self) -> "CRS | None":
        """That of the finest sheet."""
        return self.sheets[-1].grid.crs

    @property
    def pixel_count(self) -> int:
        return sum(raster.grid.shape[0] * raster.grid.shape[1] for raster in self.rasters)

    @cached_property
    def cache_key(self) -> object:
        keys = [raster.cache_key for raster in self.rasters]
        return keys if all(keys) else None

    @cached_property
    def content_id(self) -> str:
        ids = parallel_map(lambda raster: raster.content_id(), self.rasters)
        return hashlib.sha256(" ".join(ids).encode()).hexdigest()

    def true_scale_crs(self) -> "CRS | None":
        """Return its own system if that is fit for a scene, and otherwise one that is."""
        if self.crs is None:
            return None
        grids = [sheet.grid for sheet in self.sheets]
        places = [_outline(each, Window.whole(each.shape), self.crs, 9) for each in grids]
        x, y = np.concatenate(places, axis=1).reshape(2, -1)
        return true_scale_crs(self.crs, x[np.isfinite(x)], y[np.isfinite(x)])

    def grid_in(self, crs: "CRS | None", within: Grid | None = None) -> Grid | None:
        """Return the north-up grid that holds it at its finest, or None if none of it is `within`.

        If the finest sheet lies square to that system, its own pixels are kept.
        """
        outlines, finest = [], None
        for sheet in self.sheets:
            window = Window.whole(sheet.grid.shape) if within is None else sheet.overlap(within)
            if not window.is_empty:
                outlines.append(_outline(sheet.grid, window, crs))
                finest = sheet.grid.cut(window)
        if finest is None:
            return None
        lattice = _lattice(finest, crs)
        if not np.isfinite(lattice.map_from_pixel).all():
            raise FileError(f"{self.name} lies outside {describe(crs) if crs else 'the map'}")
        # The samples are those whose places lie inside the outline.
        pixels = lattice.to_pixels(*np.concatenate(outlines, axis=1))
        return lattice.cut(window_around(np.round(pixels, 3), -1))


def _sheets(rasters: Sequence[Raster]) -> list[Sheet]:
    groups: list[tuple[list[Raster], list[Window]]] = []
    for raster in rasters:
        for members, windows in groups:
            if window := _window_on(members[0].grid, raster.grid):
                members.append(raster)
                windows.append(window)
                break
        else:
            groups.append(([raster], [Window.whole(raster.grid.shape)]))
    sheets = []
    for members, windows in groups:
        (top, _, left, _), (_, bottom, _, right) = np.min(windows, 0), np.max(windows, 0)
        grid = members[0].grid.cut(Window(int(top), int(bottom), int(left), int(right)))
        sheets.append(Sheet(grid, members, np.subtract(windows, [top, top, left, left])))
    return sheets


def _window_on(lattice: Grid, grid: Grid) -> Window | None:
    """Return which of a lattice's pixels are those of `grid`, if any are."""
    if not is_same(lattice.crs, grid.crs):
        return None
    rows, columns = grid.shape
    corners = np.array([[0, columns, 0], [0, 0, rows]])
    first = lattice.to_pixels(*grid.to_map(0, 0))
    drift = np.linalg.solve(lattice.map_from_pixel[:, :2], grid.map_from_pixel[:, :2] @ corners)
    if abs(drift - corners + (first - np.rint(first))[:, None]).max() > ALIGNED_PX:
        return None
    left, top = np.rint(first).astype(int).tolist()
    return Window(top, top + rows, left, left + columns)


def _outline(grid: Grid, window: Window, crs: "CRS | None", count: int = 65) -> Array:
    """Return (2, N) places all over a window, up to its edges, which have `count` each."""
    pixels = probes(window, count)
    is_kept, step = np.ones((count, count), bool), max(count // 16, 1)
    is_kept[1:-1, 1:-1], is_kept[::step, ::step] = False, True
    return project(grid.to_map(*pixels[:, is_kept]), grid.crs, crs)


def _middle_steps(grid: Grid, crs: "CRS | None") -> Array:
    """Return the 2 × 2 matrix from a step in columns and rows, at a grid's middle, to a map."""
    row, column = np.array(grid.shape) / 2 - 0.5
    places = project(grid.to_map(column + np.arange(3) % 2, row + np.arange(3) // 2), grid.crs, crs)
    steps: Array = places[:, 1:] - places[:, :1]
    return steps


def _log_pixel_area(grid: Grid, crs: "CRS | None") -> float:
    return float(np.log(abs(np.linalg.det(_middle_steps(grid, crs)))))


def _lattice(grid: Grid, crs: "CRS | None") -> Grid:
    """Return north-up pixels in a system, as fine as a grid's. Their extent means nothing."""
    whole = Window.whole(grid.shape)
    own = Grid.north_up(crs, grid.map_from_pixel[:, 2], grid.cell, grid.shape)
    pixels = own.to_pixels(*_outline(grid, whole, crs, 3))
    flips = np.sign(np.diag(grid.map_from_pixel)) * (1, -1)
    if abs(pixels - probes(whole, 3).reshape(2, -1) * flips[:, None]).max() <= ALIGNED_PX:
        return own
    steps = _middle_steps(grid, crs)
    cell = np.hypot(*steps)[:: 1 if abs(steps[0, 0]) >= abs(steps[1, 0]) else -1]
    cell = np.array([float(f"{side:.3g}") for side in cell.clip(cell.max() / _MAX_CELL_ASPECT)])
    return Grid.north_up(crs, (0, 0), cell, grid.shape)


def _runs(
    start: int, stop: int, origin: int, count: int, factor: int
) -> tuple[slice, list[tuple[tuple[int, int], slice]]]:
    """Divide a raster's span along one axis among `count` large pixels that begin at `origin`.

    Returns the large pixels whose middles it holds, and runs of its own pixels with their place
    among those. A large pixel that it fills only in part is a run by itself, so none is displaced.
    """
    first, end = (
        min(max(-((origin + factor // 2 - e) // factor), 0), count) for e in (start, stop)
    )
    cuts = {first, end}
    if origin + first * factor < start:
        cuts.add(min(first + 1, end))
    if origin + end * factor > stop:
        cuts.add(max(end - 1, first))
    runs = []
    for a, b in pairwise(sorted(cuts)):
        span = max(origin + a * factor, start) - start, min(origin + b * factor, stop) - start
        runs.append((span, slice(a - first, b - first)))
    return slice(first, end), runs
