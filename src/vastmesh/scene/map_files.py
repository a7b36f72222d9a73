"""Elevation files with their imagery, as a source that can be opened again."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from vastmesh.asset import is_url
from vastmesh.core.axes import UpAxis
from vastmesh.core.files import PathLike
from vastmesh.scene.scene import Scene
from vastmesh.world import Imagery, Terrain

ELEVATION_SUFFIXES = (
    *(".tif", ".tiff", ".vrt", ".hgt", ".hgt.zip", ".asc", ".dem", ".img", ".bil", ".flt"),
    *(".dt0", ".dt1", ".dt2", ".grd", ".nc", ".gpkg", ".npy", ".png"),
)


def is_elevation_file(path: PathLike) -> bool:
    """A text `.asc` is a grid if it starts as one does, since point clouds use that name too."""
    name = os.fspath(path)
    ending = (urlsplit(name).path if is_url(name) else name).lower()
    if ending.endswith(".asc") and os.path.isfile(name):
        with open(name, "rb") as file:
            return b"ncols" in file.read(256).lower()
    return ending.endswith(ELEVATION_SUFFIXES)


@dataclass(frozen=True)
class MapFiles(os.PathLike[str]):
    """The arguments of a `Terrain` and of its `Imagery`. As a path it is the first of `heights`."""

    heights: Sequence[PathLike]
    images: Sequence[PathLike] = ()
    bands: Sequence[int] | None = None
    stretch: Sequence[float] | None = None
    colormap: str | None = None
    crs: str | None = None
    spacing: float | None = None
    height_scale: float = 1.0

    def __fspath__(self) -> str:
        return os.fspath(self.heights[0])

    def options(self) -> list[str]:
        """Return the words that follow the first file on a command line."""
        words = [
            *(os.fspath(each) for each in self.heights[1:]),
            *(f"--image={os.fspath(i)}" for i in self.images),
        ]
        for name in ("bands", "stretch", "colormap", "crs", "spacing"):
            if (value := getattr(self, name)) is not None:
                text = ",".join(map(str, value)) if name in ("bands", "stretch") else value
                words.append(f"--{name}={text}")
        return words + [f"--height-scale={self.height_scale}"] * (self.height_scale != 1)

    def terrain(self) -> Terrain:
        """With a colormap and no image, the heights colour themselves."""
        image: Imagery | PathLike | None = self.images[0] if self.images else None
        if self.images[1:] or self.bands or self.stretch or self.colormap:
            is_array = Path(self).suffix.lower() == ".npy"  # GDAL reads all the other kinds.
            source = self.images or (Terrain(self.heights).heights if is_array else self.heights)
            image = Imagery(source, bands=self.bands, stretch=self.stretch, colormap=self.colormap)
        scale = self.height_scale
        return Terrain(self.heights, self.spacing, image=image, height_scale=scale, crs=self.crs)

    def scene(self, up: UpAxis | None) -> Scene:
        terrain = self.terrain()
        scene = Scene(up or terrain.up)
        scene.add(terrain)
        return scene
