"""Where a terrain stands: its heights and image on a grid of one system, and that in a scene."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from vastmesh.core.arrays import Array
from vastmesh.core.axes import UpAxis
from vastmesh.core.coordinates import SCENE_FROM_MAP, unit_m
from vastmesh.core.errors import InputError
from vastmesh.core.meshes.material import Material
from vastmesh.core.pages.paged import PagedGeometry
from vastmesh.world.imagery.imagery import Imagery
from vastmesh.world.rasters.grid import Grid
from vastmesh.world.rasters.mosaic import Mosaic
from vastmesh.world.terrain.appearance import Picture, appearance_of
from vastmesh.world.terrain.gridding import declared, heights_in, source_grid
from vastmesh.world.terrain.joining import Tile
from vastmesh.world.terrain.surface import Surface

if TYPE_CHECKING:
    from pyproj import CRS


class Recipe(NamedTuple):
    """What a terrain is laid out from. With a `spacing` or an `origin` it is placed by hand."""

    mosaic: Mosaic
    spacing: tuple[float, float] | None
    origin: Array | None
    image: Imagery | Picture | None
    material: Material | None
    base_m: float = 0.0
    """The height of a sample of 0, on a map."""

    def declared_in(self, crs: "CRS", up: UpAxis) -> "Recipe":
        """Take heights without a system to be in this one, and `origin` and `spacing` too."""
        if self.mosaic.is_placed:
            return self._replace(mosaic=declared(self.mosaic, crs, None))
        if self.origin is None:
            raise InputError(
                "with crs=, heights without a georeference need an origin= on that map"
            )
        east, north, base = SCENE_FROM_MAP[up].T @ self.origin
        cell = np.array(self.spacing or (1, 1))
        grid = Grid.north_up(crs, (east, north), cell, self.mosaic.rasters[0].grid.shape)
        mosaic = declared(self.mosaic, crs, grid)
        return Recipe(mosaic, None, None, self.image, self.material, base * unit_m(crs))

    def laid_out(self, crs: "CRS | None") -> "Layout":
        mosaic, origin = self.mosaic, self.origin
        converted, grid, samples = heights_in(mosaic, crs, convert_units=self.spacing is None)
        across, down = self.spacing or grid.cell.tolist()
        places = [grid]
        if origin is not None and not mosaic.is_placed:  # It may be on the image's map.
            firsts, cell = (origin[:2], origin[::2] * (1, -1)), np.array([across, down])
            places += [Grid.north_up(None, at, cell, grid.shape) for at in firsts]
        appearance = appearance_of(
            self.image, self.material, places, source_grid(mosaic), is_placed=mosaic.is_placed
        )
        is_by_hand = origin is not None or self.spacing is not None
        first = (0, 0) if crs and crs.is_geographic else grid.map_from_pixel[:, 2]
        return Layout(
            Surface(mosaic.name, samples, (across, down), appearance),
            None if is_by_hand else crs,
            converted if mosaic.is_placed and not is_by_hand else None,
            np.array([*first, self.base_m / unit_m(crs) if crs else 0]),
            origin,
        )


@dataclass(frozen=True, eq=False)
class Layout:
    """A surface in its place. `Terrain` documents the methods."""

    surface: Surface
    crs: "CRS | None"
    mosaic: Mosaic | None
    """In the unit of `crs`, or None if it was placed by hand."""
    map_origin: Array
    """East, north and up."""
    scene_origin: Array | None
    """One that was given, which counts instead, whichever axis is up."""
    _geometries: dict[str, PagedGeometry] = field(default_factory=dict, init=False)
    _tiles: dict[str, Tile] = field(default_factory=dict, init=False)

    def with_surface(self, surface: Surface) -> "Layout":
        return replace(self, surface=surface)

    def origin(self, up: UpAxis) -> Array:
        if self.scene_origin is not None:
            return self.scene_origin.copy()
        return np.asarray(SCENE_FROM_MAP[up] @ self.map_origin)

    def bounds(self, up: UpAxis, heights: tuple[float, float] | None) -> Array:
        surface = self.surface
        south, east = np.subtract(surface.samples.own.shape, 1) * surface.spacing[::-1]
        low, high = heights or surface.height_range()
        corners = np.array([[0, -south, low], [east, 0, high]]) @ SCENE_FROM_MAP[up].T
        return np.sort(corners + self.origin(up), axis=0)

    def height_at(self, points: Array, up: UpAxis) -> Array:
        samples, (across, down) = self.surface.samples, self.surface.spacing
        origin = SCENE_FROM_MAP[up].T @ self.origin(up)
        north = points[..., 1] if up == "z" else -points[..., -1]
        columns = (points[..., 0] - origin[0]) / across + samples.own.left
        rows = (origin[1] - north) / down + samples.own.top
        heights: Array = samples.interpolated(rows.ravel(), columns.ravel()) + origin[2]
        return heights.reshape(rows.shape)[()]

    def geometry(self, up: UpAxis) -> PagedGeometry:
        if up not in self._geometries:
            matrix = np.column_stack([SCENE_FROM_MAP[up], self.origin(up)])
            placed = self.surface.pages.get().placed(matrix, self.bounds(up, None))
            self._geometries.setdefault(up, placed)
        return self._geometries[up]

    def tile(self, up: UpAxis) -> Tile:
        if up not in self._tiles:
            east, north, base = (SCENE_FROM_MAP[up].T @ self.origin(up)).tolist()
            cell, shape = np.array(self.surface.spacing), self.surface.samples.shape
            grid = Grid.north_up(self.crs, (east, north), cell, shape)
            self._tiles.setdefault(up, Tile(self.surface, grid, base, self.mosaic))
        return self._tiles[up]
