"""Opening heights: an array, a `.npy`, a grey PNG, or rasters that GDAL reads."""

from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from vastmesh.asset import StorageOptions
from vastmesh.core.arrays import Array, numeric_array
from vastmesh.core.errors import FileError, InputError
from vastmesh.core.meshes.material import Texture
from vastmesh.world.rasters.files import Address, open_rasters
from vastmesh.world.rasters.raster import ArrayRaster, Raster, float_type, strips, unplaced_grid

MAX_HELD_SAMPLES = 32769**2
"""Of heights that are in memory all at once."""
SMALL_SAMPLES = 1 << 22
"""Rasters with no more than this in all are read when they are opened."""


def open_heights(
    addresses: tuple[Address, ...],
    scale: float,
    nodata: float | None,
    storage_options: StorageOptions,
) -> list[Raster]:
    """Return rasters of heights. Large ones are read later, by windows."""
    first = addresses[0]
    if isinstance(first, Path) and len(addresses) == 1 and first.suffix.lower() in _READERS:
        if not first.is_file():
            raise FileError(f"cannot open {first}: no such file")
        try:
            samples, marks = _READERS[first.suffix.lower()](first)
            return [hold_heights(samples, scale, [*marks, nodata], str(first))]
        except (OSError, ValueError, EOFError) as error:
            raise FileError(f"cannot read heights from {first}: {error}") from error
    return [
        raster.as_heights(nodata).times(scale)
        for raster in open_rasters(addresses, storage_options)
    ]


def hold_heights(
    given: ArrayLike, scale: float, marks: list[float | None], name: str | None = None
) -> ArrayRaster:
    """Return a read-only copy as floats, with NaN where a sample is masked, infinite or a mark."""
    rows, columns = _checked_shape(numeric_array(given, "heights", (None, None)).shape)
    samples = np.asanyarray(given)
    dtype = float_type(samples.dtype)
    heights = np.empty(samples.shape, dtype)
    for run in strips(samples.shape):
        strip = heights[run]
        strip[:] = np.ma.getdata(samples[run])
        holes = np.ma.getmaskarray(samples[run]).copy()
        with np.errstate(over="ignore", invalid="ignore"):
            for mark in marks:
                if mark is not None:
                    holes |= strip == dtype.type(mark)
            if scale != 1:
                strip[:] = (
                    strip * np.float64(scale) + 0.0 * scale
                )  # Scene files hash the sign of 0.
        strip[holes | np.isinf(strip)] = np.nan
    name = name or f"terrain of {rows} × {columns}"
    return ArrayRaster.of(name, unplaced_grid((rows, columns)), heights[None], is_placed=False)


def _checked_shape(shape: tuple[int, ...]) -> tuple[int, int]:
    rows, columns = shape
    if min(rows, columns) < 2:
        raise InputError(f"heights needs at least 2 × 2 samples, not {rows} × {columns}")
    if rows * columns > MAX_HELD_SAMPLES:
        raise InputError(
            f"heights has {rows:,} × {columns:,} samples, past the limit of {MAX_HELD_SAMPLES:,} "
            "in memory: save them as a tiled GeoTIFF, which is read by windows"
        )
    return rows, columns


def _read_npy(path: Path) -> tuple[Array, list[float | None]]:
    header = np.lib.format.open_memmap(path, "r")
    _checked_shape(numeric_array(header, "heights", (None, None)).shape)
    # Reading the memory map would kill the process if the file were cut short meanwhile.
    return np.load(path), []


def _read_png(path: Path) -> tuple[Array, list[float | None]]:
    with Texture(path).opened() as image:
        if image.mode not in ("L", "I", "I;16"):
            raise FileError(f"{path} is {image.mode}, and a heightmap must be one grey channel")
        _checked_shape((image.height, image.width))
        return np.asarray(image), [image.info.get("transparency")]


_READERS = {".npy": _read_npy, ".png": _read_png}
