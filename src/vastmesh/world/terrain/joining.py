"""Neighbouring terrains, drawn so that they meet without a gap, a crack or a seam in the light.

Each is drawn with a *rim*: two more samples of its neighbours' ground, a hair below it. That closes
the gap, and its edge takes the normals that one raster would. Past the rim lie holes, so coarse
levels along it have squares no larger than the error allowed. Their outer vertices dip under the
neighbour (`Field.filled_from`), and the two surfaces cross whichever levels they are at. So a
terrain keeps its own grid, ids and look, and a new one changes only those that it touches.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from vastmesh.core.arrays import Array
from vastmesh.core.coordinates import project
from vastmesh.world.rasters.grid import Grid, Window, probes
from vastmesh.world.rasters.mosaic import ALIGNED_PX, Mosaic
from vastmesh.world.rasters.raster import Piece, Raster
from vastmesh.world.rasters.warp import Warp
from vastmesh.world.terrain.appearance import Appearance
from vastmesh.world.terrain.heights import BlockHeights, Heights, StreamedHeights
from vastmesh.world.terrain.surface import Surface

RIM_CELLS = 2

_RIM_DIP_CELLS = 1 / 1024
"""For each cell of the rim: too little to show in the light, and enough for the depth test."""
_MARGINS = (10, 42, 170)
"""Cells for the vertices of coarse levels. Each leaves a third or two of every smaller power of
two, so no level's squares end just where the terrain does."""


@dataclass(frozen=True, eq=False)
class Tile:
    """A terrain as its neighbours see it, in east, north and up."""

    surface: Surface
    grid: Grid
    base: float
    """The height of a sample of 0."""
    mosaic: Mosaic | None
    """What `grid` was sampled from, or None if the terrain was placed by hand."""

    @cached_property
    def box(self) -> Array:
        """(2, 2): the least and the greatest place of a sample."""
        return np.sort(
            self.grid.to_map(*np.outer(np.subtract(self.grid.shape, 1)[::-1], [0, 1])).T, 0
        )

    @cached_property
    def raster_boxes(self) -> Array:
        """(N, 2, 2): around the pixels of each raster."""
        outlines = [
            project(
                r.grid.to_map(*probes(Window.whole(r.grid.shape), 5)), r.grid.crs, self.grid.crs
            )
            for r in self.rasters(self.base)
        ]
        places = np.reshape(outlines, (len(outlines), 2, -1))
        return np.stack([np.fmin.reduce(places, 2), np.fmax.reduce(places, 2)], axis=1)

    def rasters(self, base: float) -> list[Raster]:
        """Return its ground as heights above `base`."""
        if self.mosaic:
            rasters, lift = self.mosaic.rasters, self.base - base
            return [replace(r, offset=r.offset + lift) for r in rasters] if lift else rasters
        heights = self.surface.samples
        shared = {"is_placed": True, "dtype": heights.dtype, "band_count": 1}
        return [_HeightsRaster(name=self.surface.name, grid=self.grid, heights=heights, **shared)]  # type: ignore[arg-type]


def neighbours_of(tiles: Sequence[Tile]) -> list[list[int]]:
    """Return for each tile the others that it meets."""
    found: list[list[int]] = [[] for _ in tiles]
    boxes = np.array([tile.box for tile in tiles])
    boxes += np.array([[-tile.grid.cell, tile.grid.cell] for tile in tiles])
    for a, b in np.argwhere(np.triu((_shared_sides(boxes, boxes) >= 0).all(axis=2), 1)).tolist():
        if _do_meet(tiles[a], tiles[b]):
            found[a].append(b)
            found[b].append(a)
    return found


def joined(tile: Tile, neighbours: Sequence[Tile]) -> Surface:
    """Return a tile's surface with a rim where it meets the others."""
    surface, whole = tile.surface, Window.whole(tile.grid.shape)
    boxes = np.array([each.box for each in neighbours])
    (west, south), (east, north) = boxes[:, 0].min(axis=0), boxes[:, 1].max(axis=0)
    (own_west, own_south), (own_east, own_north) = tile.box
    outwards = np.array([north - own_north, own_south - south, own_west - west, east - own_east])
    sides = (outwards > tile.grid.cell.min() / 2) * np.array([-1, 1, -1, 1])
    margin = max(each for each in _MARGINS if each <= max(min(whole.shape) // 8, _MARGINS[0]))
    outer, rim = (Window(*(whole + sides * cells).tolist()) for cells in (margin, RIM_CELLS))

    rasters = [raster for each in (*neighbours, tile) for raster in each.rasters(tile.base)]
    beyond = StreamedHeights(Warp(Mosaic(rasters), tile.grid.cut(outer)), surface.samples.dtype)
    dip = _RIM_DIP_CELLS * min(surface.spacing)
    samples = JoinedHeights(surface.samples, beyond, whole.relative_to(outer), dip)

    def look() -> tuple[Appearance, Window]:
        drapes = [drape for each in neighbours if (drape := each.surface.appearance.drape)]
        own = surface.appearance.drape if tile.mosaic else None
        if own and (wider := own.continued(drapes, tile.grid.cut(rim))):
            return Appearance(drape=wider), rim.relative_to(outer)
        return surface.appearance, samples.own

    return surface.with_rim(samples, look)


class JoinedHeights(BlockHeights):
    """A terrain's samples and their rim, on the larger grid of `beyond`."""

    beyond: Heights

    def __init__(self, samples: Heights, beyond: Heights, own: Window, dip: float) -> None:
        super().__init__(beyond.shape, samples.dtype)
        self._samples, self.beyond, self._own, self._dip = samples, beyond, own, dip

    @property
    def own(self) -> Window:
        return self._own

    @property
    def cache_key(self) -> object:
        keys = [self._samples.cache_key, self.beyond.cache_key]
        return ["joined", *keys, self._dip] if all(keys) else None

    def _make(self, window: Window) -> Array:
        around = window.grown(RIM_CELLS)
        own, inside = np.full(around.shape, np.nan, self.dtype), window.within(around)
        if not (shared := around & self._own).is_empty:
            own[shared.within(around)] = self._samples.scan(shared.relative_to(self._own))
        samples, is_hole = own[inside].copy(), np.isnan(own)
        if is_hole.all() or not is_hole.any():
            return samples
        beyond, reached = self.beyond.read(window), ~is_hole
        # A sample on the edge was resampled without the pixels next door.
        np.copyto(samples, beyond, where=(reached & _dilated(is_hole))[inside] & ~np.isnan(beyond))
        for cells in range(1, RIM_CELLS + 1):
            before, reached = reached, _dilated(reached)
            np.subtract(beyond, cells * self._dip, out=samples, where=(reached ^ before)[inside])
        # The neighbour's triangles may differ, and then the rim's edge would stand above them.
        rows, columns = np.nonzero((reached ^ before)[inside])
        samples[rows, columns] -= self._bends(window, rows, columns) / 2
        return samples

    def _bends(self, window: Window, rows: Array, columns: Array) -> Array:
        """Return the size of the second differences of `beyond` at places in a window."""
        around = window.grown(1) & Window.whole(self.shape)
        heights = self.beyond.read(around)
        y, x = rows + window.top - around.top, columns + window.left - around.left
        bends = np.zeros(len(y), self.dtype)
        for dy, dx in (0, 1), (1, 0):
            ends = (
                heights[
                    (y + s * dy).clip(0, len(heights) - 1),
                    (x + s * dx).clip(0, heights.shape[1] - 1),
                ]
                for s in (-1, 1)
            )
            bends += np.nan_to_num(abs(sum(ends) - 2 * heights[y, x]))
        return bends


@dataclass(frozen=True, eq=False, kw_only=True)
class _HeightsRaster(Raster):
    """It is only read pixel for pixel: terrains that were placed by hand meet on one lattice."""

    heights: Heights

    @property
    def cache_key(self) -> object:
        return self.heights.cache_key and [self.heights.cache_key, self.grid.key]

    def read(self, pieces: Sequence[Piece], *, average: bool) -> None:
        for window, target in pieces:
            target[0] = self.heights.read(window)


def _do_meet(a: Tile, b: Tile) -> bool:
    """Terrains that lie over one another, such as ground and water, are not neighbours."""
    if a.mosaic and b.mosaic:
        if (a.grid.crs is None) != (b.grid.crs is None):
            return False
        sides = _shared_sides(a.raster_boxes, b.raster_boxes)
        areas = [np.ptp(each.raster_boxes, axis=1).prod(axis=1) for each in (a, b)]
        is_covered = sides.clip(0).prod(axis=2) > np.minimum.outer(*areas) / 2
        return bool(
            (sides > -np.maximum(a.grid.cell, b.grid.cell) / 2).all(axis=2).any()
            and not is_covered.any()
        )
    if a.mosaic or b.mosaic or a.base != b.base:
        return False
    corners = a.grid.to_pixels(*b.box.T)
    is_aligned = abs(corners - np.rint(corners)).max() <= ALIGNED_PX
    shared_cells = _shared_sides(a.box[None], b.box[None]).ravel() / a.grid.cell
    return bool(
        is_aligned
        and np.allclose(a.grid.cell, b.grid.cell)
        and round(shared_cells.min()) in (-1, 0)
    )


def _shared_sides(a: Array, b: Array) -> Array:
    """Return (M, N, 2): how far boxes overlap along each axis. A gap is negative."""
    sides: Array = np.minimum(a[:, None, 1], b[:, 1]) - np.maximum(a[:, None, 0], b[:, 0])
    return sides


def _dilated(mask: Array) -> Array:
    """Return where any of the nine pixels around is set."""
    for lines in (mask := mask.copy()), mask.T:
        before = lines.copy("K")
        lines[1:] |= before[:-1]
        lines[:-1] |= before[1:]
    return mask
