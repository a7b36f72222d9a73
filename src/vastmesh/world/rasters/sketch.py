"""A rough copy of a mosaic that takes about as long to read whatever the mosaic's size."""

import math
from functools import partial

import numpy as np

from vastmesh.core.arrays import Array
from vastmesh.world.rasters.grid import Grid, Window
from vastmesh.world.rasters.mosaic import Mosaic, Sheet
from vastmesh.world.rasters.raster import ArrayRaster, Raster
from vastmesh.world.threads import parallel_map

MAX_DECODED_PIXELS = 1 << 27
"""Half a second of one core. A file without overviews decodes a whole block for one pixel."""

_MOST_TASKS = 32
_LEAST_TASK_ROWS = 1024
"""Of the source, so that few of its blocks are decoded by two tasks."""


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
        step = max(-(-grid.shape[0] // _MOST_TASKS), -(-_LEAST_TASK_ROWS // factor))
        bands = [slice(top, top + step) for top in range(0, grid.shape[0], step)]
        read = partial(_read_rows, sheet, window, factor, samples)
        list(parallel_map(read, bands, tasks_per_thread=4))
        rasters.append(ArrayRaster.of(mosaic.name, grid, samples, is_placed=True))
    return Mosaic(rasters)


def _read_rows(sheet: Sheet, window: Window, factor: int, samples: Array, rows: slice) -> None:
    target, top = samples[:, rows], window.top + rows.start * factor
    height, width = (count * factor for count in target.shape[1:])
    sheet.read(Window(top, top + height, window.left, window.left + width), target, average=False)


def _decoded_pixels(sheet: Sheet, window: Window, factor: int) -> float:
    return sum(
        math.prod((Window(*own) & window).shape) * raster.decoded_share(factor)
        for raster, own in zip(sheet.rasters, sheet.windows.tolist(), strict=True)
    )
