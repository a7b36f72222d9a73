"""How a terrain looks: its material, and where its image lies on it."""

import importlib.util
import os
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from vastmesh.asset import StorageOptions, TexturePages
from vastmesh.core.arrays import Array
from vastmesh.core.errors import InputError
from vastmesh.core.files import PathLike
from vastmesh.core.images.headers import MAX_IMAGE_SIDE
from vastmesh.core.meshes.material import PLAIN, Material, Texture
from vastmesh.world.imagery.drape import DRAPED, Drape, DrapePages
from vastmesh.world.imagery.imagery import Imagery
from vastmesh.world.rasters.files import addresses_in
from vastmesh.world.rasters.grid import Grid, Shape
from vastmesh.world.rasters.mosaic import Mosaic
from vastmesh.world.terrain.gridding import declared

ImageLike = Imagery | Array | PathLike | Sequence[PathLike] | bytes
Picture = Array | Path | bytes

_PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".bmp", ".gif", ".dds", ".ppm", ".tga")
_PREVIEW_SIDE = 1024


class Appearance(NamedTuple):
    """A material whose textures are held in memory, or a drape."""

    material: Material = PLAIN
    drape: Drape | None = None

    def pages(self, first_page: int) -> TexturePages:
        if self.drape:
            return DrapePages(self.drape, first_page)
        return TexturePages([self.material], first_page=first_page)

    def preview_material(self) -> Material:
        """Return a material that is quick to cut into tiles, with the base colour's image alone."""
        full = self.drape.preview_material() if self.drape else self.material
        if texture := full.base_color_texture:
            image = texture.decoded()
            pixels = np.asarray(image.reduce(-(-max(image.size) // _PREVIEW_SIDE)))
            texture = replace(texture, image=pixels)
        others = dict.fromkeys(name for name in vars(full) if name.endswith("_texture"))
        return replace(full, **others | {"base_color_texture": texture})  # type: ignore[arg-type]


def checked_image(image: ImageLike, storage_options: StorageOptions) -> Imagery | Picture:
    """Return an ordinary picture as a `Texture` takes it, and anything else as `Imagery`."""
    if isinstance(image, Imagery):
        return image
    if addresses := addresses_in(image):
        path = addresses[0]
        if not (isinstance(image, str | os.PathLike) and isinstance(path, Path)):
            return Imagery(addresses, storage_options=storage_options)
        if _may_be_a_map(path):
            imagery = Imagery(path)
            if not imagery.is_plain or max(imagery.mosaic.rasters[0].grid.shape) > MAX_IMAGE_SIDE:
                return imagery
            if path.suffix.lower() not in (*_PICTURE_SUFFIXES, ".tif", ".tiff"):
                return imagery
        image = path
    texture = Texture(image)  # type: ignore[arg-type]
    with texture.opened():  # A missing file is reported now, and not at the first frame.
        return texture.image


def appearance_of(
    image: Imagery | Picture | None,
    material: Material | None,
    places: Sequence[Grid],
    source: Grid,
    *,
    is_placed: bool,
) -> Appearance:
    """Lay an image by its georeference, or without one from the first sample to the last.

    Args:
        places: Where the terrain's samples may lie on a map. The first is their own grid.
        source: The samples as they were before any reprojection.
        is_placed: Whether the terrain is known to be on a map, so that an image must meet it.
    """
    if image is None:
        return Appearance(material or PLAIN)
    grid = places[0]
    if not isinstance(image, Imagery):
        if source.key == grid.key:
            return Appearance(_with_picture(material or DRAPED, image, grid.shape))
        image = Imagery(np.asarray(Texture(image).decoded()))
    if image.mosaic.is_placed:
        mosaics = [image.mosaic]
        if image.mosaic.crs is None and source.crs:  # It is in the heights' system, or the grid's.
            mosaics.insert(0, declared(image.mosaic, source.crs, None))
        for mosaic, place in product(mosaics, places if is_placed else places[1:]):
            if found := mosaic.grid_in(place.crs, within=place):
                return Appearance(drape=Drape(image, mosaic, found, place, material))
        if is_placed:
            raise InputError(f"by its georeference, {image.name} lies outside the terrain")
    mosaic = _stretched_over(image.mosaic, source)
    found = mosaic.grid_in(grid.crs, within=grid)
    assert found is not None
    return Appearance(drape=Drape(image, mosaic, found, grid, material))


def _may_be_a_map(path: Path) -> bool:
    """Return whether rasterio should look at a file. A picture's place would be in a side file."""
    suffix = path.suffix.lower()
    if suffix in (".tif", ".tiff"):  # Without rasterio no terrain has a place either.
        return importlib.util.find_spec("rasterio") is not None
    if suffix not in _PICTURE_SUFFIXES:
        return True
    endings = (f".{suffix[1]}{suffix[-1]}w", f"{suffix}w", ".wld", f"{suffix}.aux.xml")
    return any(
        Path(f"{path.with_suffix('')}{e}").exists() for e in (*endings, *map(str.upper, endings))
    )


def _with_picture(material: Material, picture: Picture, shape: Shape) -> Material:
    texture = Texture(picture, ("clamp", "clamp"))
    with texture.opened() as image:
        one_texel_a_sample = image.size[::-1] == shape
    if one_texel_a_sample:
        height, width = (1 / side for side in shape)
        texture = replace(texture, transform=(1 - width, 0, width / 2, 0, 1 - height, height / 2))
    return replace(material, base_color_texture=texture)


def _stretched_over(mosaic: Mosaic, samples: Grid) -> Mosaic:
    """Put a mosaic's edges on the outer samples, or a pixel on each sample if it has as many."""
    own = mosaic.grid_in(mosaic.crs)
    assert own is not None
    counts, sample_counts = np.array(own.shape[::-1]), np.array(samples.shape[::-1])
    scale = np.ones(2) if own.shape == samples.shape else (sample_counts - 1) / counts
    first = 0 if own.shape == samples.shape else scale / 2
    rasters = []
    for raster in mosaic.rasters:
        places = raster.grid.to_map(np.array([0, 1, 0]), np.array([0, 0, 1]))
        start, across, down = samples.to_map(*(own.to_pixels(*places).T * scale + first).T).T
        matrix = np.column_stack([across - start, down - start, start])
        rasters.append(replace(raster, grid=Grid(samples.crs, matrix, raster.grid.shape)))
    return Mosaic(rasters)
