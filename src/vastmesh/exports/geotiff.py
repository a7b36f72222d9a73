"""Writing tiled GeoTIFFs window by window, through rasterio."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from vastmesh.core.arrays import Array
from vastmesh.core.errors import FileError, InputError, install_line
from vastmesh.core.files import SIGNATURE, replace_file, work_folder
from vastmesh.core.sizes import MIB

BLOCK_PX = 512
_CHECKED_PX = 16 * BLOCK_PX
_GDAL_SETTINGS = {
    "GDAL_CACHEMAX": 128 * MIB,  # By default it takes a twentieth of the machine's memory.
    "GDAL_NUM_THREADS": "ALL_CPUS",
    "GDAL_TIFF_OVR_BLOCKSIZE": BLOCK_PX,
    "ZLEVEL_OVERVIEW": 1,
}


class Grid(NamedTuple):
    """Square pixels, north up, from the outer corner of the first."""

    west: float
    north: float
    gsd: float
    width: int
    height: int
    crs: Any

    @property
    def bounds(self) -> tuple[float, float, float, float]:
        south, east = self.north - self.height * self.gsd, self.west + self.width * self.gsd
        return float(self.west), float(south), float(east), float(self.north)


class Window(NamedTuple):
    left: int
    top: int
    width: int
    height: int


class GeoTiff:
    """RGBA bytes or, if it has a `nodata` value, one band of float32."""

    def __init__(self, path: Path, grid: Grid, nodata: float | None) -> None:
        import rasterio

        self.path = path
        colors = {
            "count": 4,
            "dtype": "uint8",
            "predictor": 2,
            "photometric": "RGB",
            "alpha": "YES",
        }
        heights = {"count": 1, "dtype": "float32", "predictor": 3, "nodata": nodata}
        self._dataset = rasterio.open(
            path,
            "w",
            driver="GTiff",
            width=grid.width,
            height=grid.height,
            crs=grid.crs and grid.crs.to_wkt(),
            transform=rasterio.Affine(grid.gsd, 0, grid.west, 0, -grid.gsd, grid.north),
            tiled=True,
            blockxsize=BLOCK_PX,
            blockysize=BLOCK_PX,
            compress="deflate",
            zlevel=1,
            bigtiff="if_safer",
            **(colors if nodata is None else heights),
        )
        self._dataset.update_tags(TIFFTAG_IMAGEDESCRIPTION=SIGNATURE)

    def write(self, window: Window, pixels: Array) -> None:
        rows = (window.top, window.top + window.height)
        columns = (window.left, window.left + window.width)
        self._dataset.write(np.atleast_3d(pixels).transpose(2, 0, 1), window=(rows, columns))

    def finish(self) -> None:
        """Add overviews down to one block, which average only the pixels that have data."""
        import rasterio

        levels = max((max(self._dataset.shape) - 1) // BLOCK_PX, 1).bit_length()
        self.close()
        _check_blocks(self.path, None)
        with rasterio.open(self.path, "r+") as dataset:
            factors = [2 << level for level in range(levels)]
            dataset.build_overviews(factors, rasterio.enums.Resampling.average)
        for overview in range(levels):
            _check_blocks(self.path, overview)
        with self.path.open("r+b") as file:
            os.fsync(file.fileno())

    def close(self) -> None:
        self._dataset.close()


def _check_blocks(path: Path, overview: int | None) -> None:
    """Read one level back. GDAL reports no failed write of a block that a thread compressed."""
    import rasterio

    with rasterio.open(path, overview_level=overview) as dataset:
        for (row, column), _ in dataset.block_windows(1):
            if not dataset.block_size(1, row, column):
                raise rasterio.errors.RasterioIOError("a block is missing")
        height, width = dataset.shape
        for top in range(0, height, BLOCK_PX):
            for left in range(0, width, _CHECKED_PX):
                rows = top, min(top + BLOCK_PX, height)
                dataset.read(window=(rows, (left, min(left + _CHECKED_PX, width))))


@contextmanager
def writing_geotiffs() -> Iterator[Callable[[Path, Grid, float | None], GeoTiff]]:
    """Yield a function that begins a file. All get their names only if the block ends well."""
    try:
        import rasterio
    except ImportError as error:
        raise InputError(f"writing a GeoTIFF needs {install_line('geotiff')}") from error

    begun: dict[Path, GeoTiff] = {}

    def create(path: Path, grid: Grid, nodata: float | None) -> GeoTiff:
        begun[path] = GeoTiff(stack.enter_context(work_folder(path)) / "map.tif", grid, nodata)
        stack.callback(begun[path].close)
        return begun[path]

    with ExitStack() as stack:
        stack.enter_context(rasterio.Env(**_GDAL_SETTINGS))
        try:
            yield create
        except rasterio.errors.RasterioError as error:
            names = " and ".join(map(str, begun)) or "a GeoTIFF"
            raise FileError(
                f"cannot write {names}: {error.__cause__ or error}; is the disk full?"
            ) from error
        for path, raster in begun.items():
            replace_file(raster.path, path)
