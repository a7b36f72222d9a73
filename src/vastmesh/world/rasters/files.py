"""Rasters in any file that GDAL reads."""

import math
import os
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from vastmesh.asset.file.storage import StorageOptions, absolute_address, is_url
from vastmesh.core.arrays import Array
from vastmesh.core.coordinates import checked_crs, counts_depths, height_unit_m
from vastmesh.core.errors import FileError, InputError
from vastmesh.core.files import PathLike
from vastmesh.world.rasters.datasets import Dataset, import_rasterio, options_for
from vastmesh.world.rasters.grid import Grid, Shape
from vastmesh.world.rasters.raster import Piece, Raster, float_type, unplaced_grid
from vastmesh.world.threads import parallel_map

if TYPE_CHECKING:
    from pyproj import CRS

Address = Path | str
"""An absolute path, or a URL."""

_UNITS_M = {
    **dict.fromkeys(("m", "metre", "meter", "metres", "meters"), 1.0),
    **dict.fromkeys(("ft", "foot", "feet", "international foot", "international feet"), 0.3048),
    **dict.fromkeys(("us survey foot", "us survey feet", "us ft", "ftus", "foot us"), 1200 / 3937),
    **dict.fromkeys(("km", "kilometre", "kilometer"), 1000.0),
    **dict.fromkeys(("dm", "decimetre", "decimeter"), 0.1),
    **dict.fromkeys(("cm", "centimetre", "centimeter"), 0.01),
    **dict.fromkeys(("mm", "millimetre", "millimeter"), 0.001),
}
_WARNINGS_LOCK = threading.RLock()

_parsed_crs = lru_cache(16)(checked_crs)


class Band(NamedTuple):
    dtype: str
    role: str
    """GDAL's colour interpretation: "red", "alpha", "palette", "gray", "undefined" and so on."""
    description: str
    scale: float
    offset: float
    unit: str
    has_mask: bool
    mark: float | None
    """Its no-data value, if that is all its mask and an exact comparison finds it."""


@dataclass(frozen=True, eq=False, kw_only=True)
class FileRaster(Raster):
    dataset: Dataset
    bands: tuple[Band, ...]
    block_shape: Shape
    overview_factors: tuple[int, ...]
    chosen: tuple[int, ...]
    """The bands that are read, counted from 1."""
    nodata: float | None = None
    """A sample that marks a missing pixel, besides what the file says."""
    palette: Array | None = None
    """(N, 3) floats that the one chosen band's samples stand for; NaN if transparent."""

    @property
    def files(self) -> list[Path]:
        return self.dataset.files

    @property
    def cache_key(self) -> object:
        values = (self.chosen, self.bands, self.scale, self.offset, self.nodata, self.grid.key)
        return self.dataset.cache_key and [self.dataset.cache_key, values]

    def content_id(self) -> str:
        return self.dataset.content_id

    def stored_factor(self, factor: int) -> int:
        return max((each for each in self.overview_factors if each <= factor), default=1)

    def decoded_share(self, factor: int) -> float:
        reduced = self.stored_factor(factor)
        down, across = (min(side * reduced / factor, 1) for side in self.block_shape)
        return down * across / reduced**2

    def as_heights(self, nodata: float | None) -> "FileRaster":
        """Return its one band, with the scale, the offset and the unit that the file gives it."""
        if len(self.chosen) != 1:
            raise FileError(
                f"cannot read heights from {self.name}: it has {len(self.bands)} bands, and a "
                "heightmap has one"
            )
        band, crs = self.bands[self.chosen[0] - 1], self.grid.crs
        unit = _UNITS_M.get(band.unit.lower().replace("_", " ").replace("-", " ").strip())
        unit_m = unit or (height_unit_m(crs) if crs else None)
        heights = replace(self, scale=band.scale, offset=band.offset, nodata=nodata, unit_m=unit_m)
        return heights.times(-1) if crs and counts_depths(crs) else heights

    def as_colors(self, chosen: tuple[int, ...], *, with_palette: bool) -> "FileRaster":
        palette = None
        if with_palette and len(chosen) == 1 and self.bands[chosen[0] - 1].role == "palette":
            with self._quiet():
                entries = self.dataset.use(lambda file: file.colormap(chosen[0]))
            rgba = np.array([entries[i] for i in range(len(entries))], np.float32)
            palette = np.where(rgba[:, 3:] > 0, rgba[:, :3], np.nan)
        count = len(chosen) if palette is None else 3
        return replace(
            self, chosen=chosen, band_count=count, palette=palette, dtype=np.dtype(np.float32)
        )

    def read(self, pieces: Sequence[Piece], *, average: bool) -> None:
        read = partial(self._read, pieces, average and self.palette is None)
        with self._quiet():
            self.dataset.use(read, None, max(map(self._decoded_bytes, pieces)))

    def _decoded_bytes(self, piece: Piece) -> float:
        """Return about the size of the blocks that a piece touches."""
        reduced = self.stored_factor(piece.window.shape[0] // piece.target.shape[1])
        sides = zip(piece.window.shape, self.block_shape, strict=True)
        pixel_bytes = len(self.bands) * np.dtype(self.bands[0].dtype).itemsize
        return math.prod(side / reduced + block for side, block in sides) * pixel_bytes

    def _read(self, pieces: Sequence[Piece], average: bool, file: Any) -> None:
        from rasterio.enums import Resampling

        resampling = Resampling.average if average else Resampling.nearest
        alphas = [number for number, band in enumerate(self.bands, 1) if band.role == "alpha"]
        marks = [self.bands[number - 1].mark for number in self.chosen]
        for (top, bottom, left, right), target in pieces:
            shape = target.shape[1:]
            place = {"window": ((top, bottom), (left, right)), "resampling": resampling}
            if self.palette is None:
                file.read(self.chosen, out=target, **place)
            else:
                indices = file.read(self.chosen[0], out_shape=shape, **place)
                target[:] = np.moveaxis(self.palette.take(indices, axis=0, mode="clip"), 2, 0)
            holes = [file.read(alpha, out_shape=shape, **place) == 0 for alpha in alphas]
            # With a no-data value of 0, pure red is still a colour.
            is_mean = average and shape != (bottom - top, right - left)
            if None not in marks and self.palette is None and not is_mean:
                holes.append((target == np.array(marks, target.dtype)[:, None, None]).all(axis=0))
            elif all(self.bands[number - 1].has_mask for number in self.chosen):
                masks = file.read_masks(self.chosen, out_shape=(len(self.chosen), *shape), **place)
                holes.append(~masks.any(axis=0))
            if self.nodata is not None:
                with np.errstate(over="ignore"):
                    holes.append(target[0] == self.dtype.type(self.nodata))
            self._rescale(target)
            if self.bands[0].dtype.startswith("float"):
                holes.append(~np.isfinite(target).all(axis=0))
            for missing in holes:
                if missing.any():
                    np.copyto(target, np.nan, where=missing)

    def _quiet(self) -> AbstractContextManager[None]:
        return nullcontext() if self.is_placed else _without_georeference_warning()


def addresses_in(source: object) -> tuple[Address, ...] | None:
    """Return what a path, a URL or a list of them names, or None if `source` is none of those."""
    given: Any = list(source) if isinstance(source, list | tuple | Iterator) else [source]
    if not given:
        raise InputError("the list of rasters is empty")
    if not all(isinstance(each, str | os.PathLike) for each in given):
        return None
    return tuple(absolute_address(e) if is_url(e) else Path(e).absolute() for e in given)


def options_by_url(
    addresses: Sequence[PathLike], storage_options: StorageOptions
) -> StorageOptions:
    """Return options for these addresses in a form that can be pickled."""
    found = {str(each): options_for(each, storage_options) for each in addresses}
    return found.get if any(found.values()) else None


def open_rasters(
    addresses: Sequence[PathLike], storage_options: StorageOptions = None
) -> list[FileRaster]:
    """Read the headers. Every band is chosen but an alpha band."""
    import_rasterio("rasters" if is_url(addresses[0]) else addresses[0])

    def opened(address: PathLike) -> FileRaster:
        dataset = Dataset(address, storage_options)
        return dataset.first_use(partial(_described, dataset))

    with _without_georeference_warning():
        if any(map(is_url, addresses)):
            return list(parallel_map(opened, addresses, tasks_per_thread=1))
        return list(map(opened, addresses))


def _described(dataset: Dataset, file: Any) -> FileRaster:
    if not file.count or "complex" in file.dtypes[0]:
        inner = (
            f"; take one of {', '.join(file.subdatasets)} out with gdal_translate"
            if file.subdatasets
            else ""
        )
        raise FileError(f"{dataset.name} has no band of real numbers{inner}")
    is_placed = not file.transform.is_identity
    if not is_placed and (file.gcps[0] or file.rpcs):
        raise FileError(f"{dataset.name} is placed by control points: rectify it with gdalwarp")
    grid = unplaced_grid(file.shape)
    if is_placed:
        matrix = np.reshape(file.transform[:6], (2, 3))
        if not (np.isfinite(matrix).all() and np.linalg.det(matrix[:, :2])):
            raise FileError(f"{dataset.name} has a georeference without area: {matrix.tolist()}")
        matrix[:, 2] += matrix[:, :2].sum(axis=1) / 2  # GDAL places a pixel's corner.
        grid = Grid(_crs_of(dataset, file), matrix, file.shape)
    columns = (
        file.dtypes,
        [role.name for role in file.colorinterp],
        [text or "" for text in file.descriptions],
        file.scales,
        file.offsets,
        [unit or "" for unit in file.units],
        [flags[0].name != "all_valid" for flags in file.mask_flag_enums],
        map(_exact_mark, file.dtypes, file.mask_flag_enums, file.nodatavals),
    )
    bands = tuple(map(Band, *columns))
    chosen = tuple(number for number, band in enumerate(bands, 1) if band.role != "alpha")
    return FileRaster(
        name=dataset.name,
        grid=grid,
        is_placed=is_placed,
        dtype=float_type(bands[0].dtype),
        band_count=len(chosen),
        dataset=dataset,
        bands=bands,
        block_shape=file.block_shapes[0],
        overview_factors=tuple(file.overviews(1)),
        chosen=chosen,
    )


def _crs_of(dataset: Dataset, file: Any) -> "CRS | None":
    if not (text := file.crs.to_wkt() if file.crs else dataset.projection_text()) or text.isspace():
        return None
    try:
        return _parsed_crs(text.strip())
    except InputError as error:
        raise FileError(f"the .prj beside {dataset.name} names no coordinate system") from error


def _exact_mark(dtype: str, flags: list[Any], nodata: float | None) -> float | None:
    """GDAL's mask reads the samples a second time. It is needed for floats, which it rounds."""
    is_exact = np.can_cast(dtype, np.float32) and np.dtype(dtype).kind in "iu"
    is_mask = [flag.name for flag in flags] == ["nodata"]
    return nodata if is_exact and is_mask and nodata is not None and nodata % 1 == 0 else None


@contextmanager
def _without_georeference_warning() -> Iterator[None]:
    """Warning filters are global, so threads take turns."""
    from rasterio.errors import NotGeoreferencedWarning

    with _WARNINGS_LOCK, warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
        yield
