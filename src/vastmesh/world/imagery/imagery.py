"""Which rasters are draped, and how their numbers become colours."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from vastmesh.asset import StorageOptions
from vastmesh.core.arrays import Array, finite_array, numeric_array
from vastmesh.core.colormaps import checked_colormap, color_table
from vastmesh.core.errors import InputError
from vastmesh.core.files import PathLike
from vastmesh.world.caching import measured_once
from vastmesh.world.rasters.files import FileRaster, addresses_in, open_rasters, options_by_url
from vastmesh.world.rasters.mosaic import Mosaic
from vastmesh.world.rasters.raster import ArrayRaster, Raster, unplaced_grid
from vastmesh.world.rasters.sketch import sketch_of

_RGB = ("red", "green", "blue")
_PERCENTILES = (2, 98)
_SAMPLE_SIDE = 512
_MOST_LEADING_BANDS = 16
_LEAST_CACHED_PIXELS = 1 << 22


class Imagery:
    """Rasters to drape over a `Terrain`, as its `image`. They are read by windows, at any size.

    Args:
        source: A path, a URL, a list of them, or an array (H, W) or (H, W, bands).
        bands: One, or red, green and blue, counted from 1. By default those that the file calls
            red, green and blue, or else the first three, or else the first.
        stretch: The values that become black and white, for all bands or as a pair for each. By
            default bytes of grey or colour are kept, and all else spans its 2nd to 98th percentile.
        colormap: For one band: a name such as "viridis" or "terrain", or (N, 3) bytes to blend.
        storage_options: For URLs, as for `Terrain`.

    Attributes:
        source: The paths and URLs, or a read-only copy of the array.
    """

    def __init__(
        self,
        source: ArrayLike | PathLike | Sequence[PathLike],
        *,
        bands: int | Sequence[int] | None = None,
        stretch: ArrayLike | None = None,
        colormap: str | ArrayLike | None = None,
        storage_options: StorageOptions = None,
    ) -> None:
        self.bands = None if bands is None else _checked_bands(bands)
        self.colormap = None if colormap is None else checked_colormap(colormap)
        self._table = None if self.colormap is None else color_table(self.colormap)
        addresses = addresses_in(source)
        self._storage_options = options_by_url(addresses or (), storage_options)
        if addresses:
            self.source: Any = addresses
            files = open_rasters(addresses, self._storage_options)
            self.mosaic = Mosaic([self._chosen_bands(raster) for raster in files])
            self._source_bands = sum(band.role != "alpha" for band in files[0].bands)
            self._is_picture = all(map(_is_picture, files))
        else:
            shapes = (None, None), (None, None, None)
            if isinstance(source, np.ndarray) and (source.dtype == bool or np.ma.is_masked(source)):
                source = np.ma.filled(source.astype(np.float32), np.nan)
            self.source = numeric_array(source, "image", *shapes).copy()  # type: ignore[arg-type]
            self.source.flags.writeable = False
            self.mosaic = Mosaic([self._array_raster(np.atleast_3d(self.source))])
            self._source_bands = np.atleast_3d(self.source).shape[2]
            self._is_picture = self.source.dtype == np.uint8 and self.source.shape[2:] <= (4,)
        count = self.mosaic.band_count
        if self._table is not None and count != 1:
            raise InputError(f"a colormap is for one band: choose one of {self.name} with bands=")
        self.stretch = None if stretch is None else _checked_stretch(stretch, count)

    @property
    def name(self) -> str:
        return self.mosaic.name

    @property
    def files(self) -> list[Path]:
        """Every local file that it reads."""
        return [path for raster in self.mosaic.rasters for path in raster.files]

    @property
    def is_plain(self) -> bool:
        """Whether it is an ordinary picture, without a georeference, that is shown as it is."""
        is_as_given = self.bands is None and self.stretch is None and self.colormap is None
        return is_as_given and self._is_picture and not self.mosaic.is_placed

    @cached_property
    def value_range(self) -> Array:
        """(bands, 2): the values that become black and white, or the ends of the colormap."""
        if self.stretch is not None:
            limits = self.stretch
        elif self._is_picture and self._table is None:
            limits = np.array([0.0, 255.0])
        else:
            is_large = self.mosaic.pixel_count > _LEAST_CACHED_PIXELS
            key = ["stretch", self.mosaic.cache_key] if is_large and self.mosaic.cache_key else None
            limits = measured_once(key, self._measure_limits)["limits"]
        return np.broadcast_to(limits, (self.mosaic.band_count, 2))

    @property
    def look_key(self) -> list[object]:
        """JSON values that differ whenever the same numbers get other colours."""
        return [self.value_range.tolist(), None if self._table is None else self._table.tolist()]

    def is_like(self, other: "Imagery") -> bool:
        """Return whether the other's numbers mean about the same, so that this can colour them."""
        ours, theirs = (
            (e.mosaic.band_count, e._source_bands, e._is_picture) for e in (self, other)
        )
        return ours == theirs

    def colors(self, values: Array, missing: Array) -> Array:
        """Return (H, W, 4) sRGB bytes of (bands, H, W) values. NaN gets the colour `missing`."""
        low, high = self.value_range.T.astype(np.float32)[..., None, None]
        holes = np.isnan(values[0])
        levels = (values - low) * (255 / (high - low)) + 0.5
        np.fmin(np.fmax(levels, 0, out=levels), 255, out=levels)
        texels = np.full((*holes.shape, 4), 255, np.uint8)
        if self._table is None:
            for channel in range(3):
                texels[..., channel] = levels[channel % len(levels)]
        else:
            texels[..., :3] = self._table[levels[0].astype(np.uint8)]
        np.copyto(texels.view(np.uint32)[..., 0], missing.view(np.uint32), where=holes)
        return texels

    def __reduce__(self) -> tuple[object, ...]:
        return _restore, (
            self.source,
            self.bands,
            self.stretch,
            self.colormap,
            self._storage_options,
        )

    def __repr__(self) -> str:
        return f"Imagery({self.name!r})"

    def _chosen_bands(self, raster: FileRaster) -> Raster:
        self._check_bands(raster.name, len(raster.bands))
        chosen = self.bands
        for labels in zip(*((b.role, b.description.lower()) for b in raster.bands), strict=True):
            if chosen is None and set(_RGB) <= set(labels):
                chosen = tuple(labels.index(name) + 1 for name in _RGB)
        chosen = chosen or raster.chosen[: 3 if len(raster.chosen) >= 3 else 1]
        return raster.as_colors(chosen, with_palette=self.colormap is None)

    def _array_raster(self, pixels: Array) -> Raster:
        count = pixels.shape[2]
        if not pixels.size:
            raise InputError(f"image must have pixels, and its shape is {pixels.shape}")
        if count > 4 and len(pixels) < min(*pixels.shape[1:], _MOST_LEADING_BANDS):
            raise InputError(
                f"image must be (rows, columns, bands), and {pixels.shape} seems to have its bands "
                "first: pass np.moveaxis(image, 0, -1)"
            )
        self._check_bands("the image", count)
        chosen = np.subtract(self.bands or (1, 2, 3)[: 3 if count >= 3 else 1], 1)
        return ArrayRaster(
            name=f"image of {pixels.shape[0]} × {pixels.shape[1]}",
            grid=unplaced_grid(pixels.shape[:2]),
            is_placed=False,
            dtype=np.dtype(np.float32),
            band_count=len(chosen),
            samples=np.moveaxis(pixels, 2, 0)[chosen],
        )

    def _check_bands(self, name: str, count: int) -> None:
        if self.bands and max(self.bands) > count:
            raise InputError(f"{name} has no band {max(self.bands)}, only 1 to {count}")

    def _measure_limits(self) -> dict[str, Array]:
        """Take percentiles of an even sample.

        The three bands of a colour image share a range, which keeps its hues. Those chosen from a
        multispectral one each get their own, since the air and the sensor treat them differently.
        """
        sketches = sketch_of(self.mosaic, _SAMPLE_SIDE).rasters
        samples = [each.samples for each in sketches if isinstance(each, ArrayRaster)]
        known = np.concatenate([each[:, ~np.isnan(each[0])] for each in samples], axis=1)
        if not known.size:
            return {"limits": np.array([0.0, 1.0])}
        own = np.percentile(known, _PERCENTILES, axis=1).T.astype(np.float64)
        if self._source_bands > 3 and (own[:, 0] < own[:, 1]).all():
            return {"limits": own}
        low, high = np.percentile(known, _PERCENTILES)
        if low == high:
            low, high = known.min(), known.max()
        if low == high:  # One value alone is shown as mid-grey.
            low, high = low - max(abs(low), 1), low + max(abs(low), 1)
        return {"limits": np.array([low, high], np.float64)}


def _is_picture(raster: FileRaster) -> bool:
    """Return whether the samples are already those of a screen."""
    is_bytes = raster.bands[0].dtype == "uint8"
    is_color = raster.bands[0].role == "red" or len(raster.bands) <= 4
    return (is_bytes and is_color) or raster.bands[0].role == "palette"


def _checked_bands(bands: int | Sequence[int]) -> tuple[int, ...]:
    numbers = numeric_array(bands, "bands", (), (1,), (3,)).reshape(-1)
    if numbers.dtype.kind == "f" or numbers.min() < 1:
        raise InputError(f"bands are whole numbers that count from 1, not {bands!r}")
    return tuple(numbers.tolist())


def _checked_stretch(stretch: ArrayLike, band_count: int) -> Array:
    limits = finite_array(stretch, "stretch", (2,), (band_count, 2)).astype(np.float64)
    if (limits[..., 0].astype(np.float32) == limits[..., 1].astype(np.float32)).any():
        raise InputError(f"stretch needs two different values, not {limits.tolist()}")
    return limits


def _restore(source: Any, bands: Any, stretch: Any, colormap: Any, options: Any) -> Imagery:
    return Imagery(source, bands=bands, stretch=stretch, colormap=colormap, storage_options=options)
