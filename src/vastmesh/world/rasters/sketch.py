"""A rough copy of a mosaic that takes about as long to read whatever the mosaic's size."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from vastmesh.core.arrays import Array
from vastmesh.world.rasters.grid import Grid, Shape, Window
from vastmesh.world.rasters.mosaic import Mosaic, Sheet
from vastmesh.world.rasters.raster import ArrayRaster, Piece, Raster
from vastmesh.world.threads import parallel_map

MAX_DECODED_PIXELS = 1 << 27
"""Half a second of one core. A file without overviews decodes a whole block for one pixel."""

_MOST_BANDS = 8
_LEAST_BAND_ROWS = 1024
"""Of the source, so that few of its blocks are decoded for two bands."""

_Task = tuple[Raster, Window, Window]
"""A window of a raster, and the pixels of the sketch whose middles lie in it."""


def sketch_of(mosaic: Mosaic, side: int, within: Grid | None = None) -> Mosaic:
    """Return evenly spaced pixels of each sheet, in memory: up to `side` of them a side.

    They are fewer if so many would be slow to decode. A sheet must meet the grid `within`.
    """
    rasters: list[Raster] = []
    for sheet in mosaic.sheets:
        window = Window.whole(sheet.grid.shape) if within is None else sheet.overlap(within)
        if window.is_empty:
            continue
        factor, most = -(-max(window.shape) // side), min(window.shape)
        allowed = MAX_DECODED_PIXELS / len(mosaic.sheets)
        while factor < most and _decoded_pixels(sheet, window, factor) > allowed:
            factor = math.ceil(1.2 * factor)
        factor = min(factor, most)
        grid = sheet.grid.cut(window, factor)
        samples = np.full((mosaic.band_count, *grid.shape), np.nan, mosaic.dtype)
        tasks = list(_tasks(sheet, window, factor, grid.shape))
        parts = parallel_map(partial(_read, samples), tasks, tasks_per_thread=2)
        for (*_, place), part in zip(tasks, parts, strict=True):
            np.copyto(samples[:, *place.slices], part, where=~np.isnan(part))
        rasters.append(ArrayRaster.of(mosaic.name, grid, samples, is_placed=True))
    return Mosaic(rasters)


def _tasks(sheet: Sheet, window: Window, factor: int, shape: Shape) -> Iterator[_Task]:
    """Yield a task for each raster, or for each band of a large one."""
    step = max(-(-shape[0] // _MOST_BANDS), -(-_LEAST_BAND_ROWS // factor))
    for raster, edges in zip(sheet.rasters, sheet.windows.tolist(), strict=True):
        own = Window(*edges).relative_to(window)
        covered = Window(*(-((factor // 2 - edge) // factor) for edge in own)) & Window.whole(shape)
        for top in () if covered.is_empty else range(covered.top, covered.bottom, step):
            place = covered._replace(top=top, bottom=min(top + step, covered.bottom))
            source = Window(*(edge * factor for edge in place)) & own
            yield raster, source.relative_to(own), place


def _read(like: Array, task: _Task) -> Array:
    raster, source, place = task
    part = np.empty((len(like), *place.shape), like.dtype)
    raster.read([Piece(source, part)], average=False)
    return part


def _decoded_pixels(sheet: Sheet, window: Window, factor: int) -> float:
    return sum(
        math.prod((Window(*own) & window).shape) * raster.decoded_share(factor)
        for raster, own in zip(sheet.rasters, sheet.windows.tolist(), strict=True)
    )
