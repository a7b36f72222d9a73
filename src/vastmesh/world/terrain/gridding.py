"""A terrain's rasters on one north-up grid of one coordinate system."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from vastmesh.core.arrays import Array
from vastmesh.core.coordinates import unit_m
from vastmesh.core.errors import InputError
from vastmesh.world.caching import measured_once
from vastmesh.world.rasters.grid import Grid
from vastmesh.world.rasters.mosaic import Mosaic
from vastmesh.world.rasters.raster import ArrayRaster, Raster
from vastmesh.world.rasters.sketch import sketch_of
from vastmesh.world.rasters.warp import Warp
from vastmesh.world.terrain.heights import Heights, HeldHeights, StreamedHeights
from vastmesh.world.terrain.sources import SMALL_SAMPLES

if TYPE_CHECKING:
    from pyproj import CRS

MAX_SAMPLES = 2**34
MAX_SIDE = 2**20 + 1
PREVIEW_SIDE = 513


def heights_in(
    mosaic: Mosaic, crs: "CRS | None", *, convert_units: bool
) -> tuple[Mosaic, Grid, Heights]:
    """Return a mosaic, in a system's unit if asked, its grid in that system, and its samples."""
    grid = mosaic.grid_in(crs)
    assert grid is not None
    rows, columns = grid.shape
    if min(rows, columns) < 2:
        raise InputError(f"{mosaic.name} needs at least 2 × 2 samples, not {rows} × {columns}")
    if rows * columns > MAX_SAMPLES or max(rows, columns) > MAX_SIDE:
        raise InputError(
            f"{mosaic.name} spans {rows:,} × {columns:,} samples of {grid.cell.min():g}, past the "
            f"limit of {MAX_SAMPLES:,} in all and {MAX_SIDE:,} a side: make rasters that lie far "
            "apart, or that are much finer than the rest, terrains of their own"
        )
    if convert_units and crs is not None:
        length_m = unit_m(crs)
        converted = [_in_unit(raster, length_m) for raster in mosaic.rasters]
        mosaic = mosaic if converted == mosaic.rasters else Mosaic(converted)
    only, *others = mosaic.rasters
    is_as_given = not others and only.scale == 1 and only.grid.key[1:] == grid.key[1:]
    if is_as_given and isinstance(only, ArrayRaster):
        return mosaic, grid, HeldHeights(only.samples[0])
    warp = Warp(mosaic, grid)
    if rows * columns <= SMALL_SAMPLES:
        return mosaic, grid, HeldHeights(warp.read_all()[0])
    return mosaic, grid, StreamedHeights(warp, mosaic.dtype)


def declared(mosaic: Mosaic, crs: "CRS", grid: Grid | None) -> Mosaic:
    """Return rasters that name no system as being in this one, and on `grid` if it is given."""
    rasters = []
    for raster in mosaic.rasters:
        placed, unit = (grid or raster.grid)._replace(crs=crs), raster.unit_m or unit_m(crs)
        rasters.append(replace(raster, grid=placed, is_placed=True, unit_m=unit))
    return Mosaic(rasters)


def check_not_in_degrees(mosaic: Mosaic) -> None:
    """Refuse rasters that name no system, if their cells are arc seconds and no round length."""
    grid = mosaic.sheets[0].grid
    (x, y), cell = grid.map_from_pixel[:, 2], float(grid.cell[1])
    ninths = cell * 3600 * 9
    is_seconds = abs(ninths / max(round(ninths), 1) - 1) < 1e-4 and cell < 0.1
    is_round = abs(float(f"{cell:.3g}") / cell - 1) < 1e-5
    if mosaic.crs is None and is_seconds and not is_round and abs(x) <= 360 and abs(y) <= 90:
        raise InputError(
            f"{mosaic.name} names no coordinate system, and its cells of {cell:g} seem to be "
            'degrees: give crs="EPSG:4326" if they are, and otherwise spacing='
        )


def source_grid(mosaic: Mosaic) -> Grid:
    """Return a mosaic's samples in its own system, north up unless it is rotated."""
    own = mosaic.sheets[0].grid
    if len(mosaic.sheets) == 1 and own.map_from_pixel[0, 1] != 0:
        return own
    grid = mosaic.grid_in(mosaic.crs)
    assert grid is not None
    return grid


def preview_samples(heights: Heights) -> Array:
    """Return few enough samples to draw at once, evenly from the first to the last.

    Where those would make no triangle, they are a level plane.
    """
    step = max(heights.shape) / PREVIEW_SIDE
    rows, columns = (int(np.clip(side / step, 2, side)) for side in heights.shape)
    if isinstance(heights, StreamedHeights):
        mosaic, grid = heights.warp.mosaic, heights.warp.grid.resized((rows, columns))

        def read() -> dict[str, Array]:
            return {"samples": Warp(sketch_of(mosaic, PREVIEW_SIDE), grid).read_all()[0]}

        key = heights.cache_key and ["preview", heights.cache_key]
        samples = measured_once(key, read)["samples"]
    else:
        counts = zip(heights.shape, (rows, columns), strict=True)
        axes = (np.linspace(0.5, side - 0.5, count).astype(int) for side, count in counts)
        assert isinstance(heights, HeldHeights)
        samples = heights.samples[np.ix_(*axes)]
    known = ~np.isnan(samples)
    if (known[1:, 1:] & known[:-1, 1:] & known[1:, :-1] & known[:-1, :-1]).any():
        return samples
    return np.full_like(samples, np.nanmean(samples) if known.any() else 0)


def _in_unit(raster: Raster, length_m: float) -> Raster:
    factor = (raster.unit_m or length_m) / length_m
    return raster if abs(factor - 1) < 1e-12 else raster.times(factor)
