"""A height field that is drawn at any size without a bake."""

import hashlib
import math
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import ArrayLike

from vastmesh.asset import StorageOptions
from vastmesh.core.arrays import Array, finite_array, numeric_array
from vastmesh.core.axes import UpAxis, checked_up
from vastmesh.core.coordinates import (
    CrsLike,
    checked_crs,
    checked_scene_crs,
    is_same,
)
from vastmesh.core.errors import FileError, InputError
from vastmesh.core.files import PathLike
from vastmesh.core.meshes.material import Material
from vastmesh.core.pages.paged import PagedGeometry
from vastmesh.world.imagery.imagery import Imagery
from vastmesh.world.rasters.files import addresses_in, options_by_url
from vastmesh.world.rasters.grid import Shape
from vastmesh.world.rasters.mosaic import Mosaic
from vastmesh.world.rasters.raster import ArrayRaster
from vastmesh.world.terrain.appearance import ImageLike, checked_image
from vastmesh.world.terrain.gridding import (
    check_not_in_degrees,
)
from vastmesh.world.terrain.heights import Heights, HeldHeights
from vastmesh.world.terrain.joining import Tile, joined
from vastmesh.world.terrain.layout import Recipe
from vastmesh.world.terrain.sources import (
    MAX_HELD_SAMPLES,
    SMALL_SAMPLES,
    hold_heights,
    open_heights,
)
from vastmesh.world.terrain.surface import Surface

if TYPE_CHECKING:
    from pyproj import CRS


class Terrain:
    """Two triangles for each cell of a grid of heights.

    `heights[r, c]` stands at x = c · spacing, and at z = r · spacing where y is up, or at
    y = −r · spacing where z is up; `origin` is added to that. A sample that is NaN, infinite,
    masked or `nodata` leaves out the triangles that touch it.

    Args:
        heights: A 2-D array, a `.npy`, a grey PNG, or the path or URL of a raster such as a GeoTIFF
            or a VRT. A list of rasters is one surface.
        spacing: Between columns and between rows, or one for both. Else the raster's, or 1.
        origin: Where the first sample would stand in the scene at height 0. Else the raster's.
        image: `Imagery`, or what it takes, or a picture. One with a georeference is placed by that.
            Any other reaches from the first sample to the last, with its top row along row 0.
        material: How the surface looks; `image` becomes its base colour texture.
        height_scale: Multiplies the heights, which in a PNG are 0 to 65535.
        nodata: The sample value that marks a hole, besides any that the file names.
        up: See the attribute. Else "z" for a terrain on a map, or "y".
        crs: The system to reproject rasters to. Heights that name none are taken to be in it.
        storage_options: `headers`, or S3's credentials and endpoint, for every URL in `heights` and
            `image`. A function of a URL may return them.
        mapped: Has no effect: a `.npy` is always read into memory.

    Attributes:
        sources: The absolute paths and the URLs of the heights; none if they were an array.
        up: What `origin`, `bounds` and `height_at` assume. The first scene that it joins sets it,
            and `crs`.
        arguments: The keywords that make it again, as they were given.
    """

    def __init__(
        self,
        heights: ArrayLike | PathLike | Sequence[PathLike],
        spacing: float | tuple[float, float] | None = None,
        *,
        origin: ArrayLike | None = None,
        image: ImageLike | None = None,
        material: Material | None = None,
        height_scale: float = 1.0,
        nodata: float | None = None,
        up: UpAxis | None = None,
        crs: CrsLike | None = None,
        storage_options: StorageOptions = None,
        mapped: bool = True,
    ) -> None:
        if not isinstance(material, Material | None):
            raise InputError(f"material must be a Material, not {type(material).__name__}")
        spacing = None if spacing is None else _checked_spacing(spacing)
        first = None if origin is None else finite_array(origin, "origin", (3,)).astype(float)
        scale = float(finite_array(height_scale, "height_scale", ()))
        nodata = None if nodata is None else float(numeric_array(nodata, "nodata", ()))
        crs = None if crs is None else checked_crs(crs)

        self.sources = addresses_in(heights) or ()
        own_options = options_by_url(self.sources, storage_options)
        if self.sources:
            mosaic = Mosaic(open_heights(self.sources, scale, nodata, own_options))
            self._files = [path for raster in mosaic.rasters for path in raster.files]
            if self._files and mosaic.pixel_count <= SMALL_SAMPLES:
                mosaic = Mosaic([ArrayRaster.holding(raster) for raster in mosaic.rasters])
        else:
            held = hold_heights(heights, scale, [nodata])  # type: ignore[arg-type]
            mosaic, self._files, heights = Mosaic([held]), [], held.samples[0]
            scale, nodata = 1.0, None
        if crs and mosaic.crs and spacing:
            raise InputError(
                "spacing= keeps a raster's samples as they are, and crs= would resample them"
            )
        if not (crs or spacing):
            check_not_in_degrees(mosaic)
        self._given = mosaic
        self.material = material
        self.image = None if image is None else checked_image(image, storage_options)
        is_on_map = mosaic.is_placed and not (spacing and mosaic.crs and mosaic.crs.is_geographic)
        self.up = checked_up(up or ("z" if is_on_map or crs else "y"))
        self.arguments: dict[str, Any] = {
            "heights": self.sources or heights,
            "spacing": spacing,
            "origin": None if first is None else tuple(first.tolist()),
            "image": self.image,
            "material": material,
            "height_scale": scale,
            "nodata": nodata,
            "up": self.up,
            "crs": crs,
            "storage_options": own_options,
        }
        self._recipe = Recipe(mosaic, spacing, first, self.image, material)
        if crs and not mosaic.crs:
            self._recipe = self._recipe.declared_in(crs, self.up)
        self._lock = threading.RLock()
        self._has_scene, self._keeps_crs = False, crs is not None
        self._twins: list[Terrain] = []
        if self._recipe.spacing:
            self._lay_out(self._recipe.mosaic.crs)
        elif crs and not (mosaic.crs is None and crs.is_geographic):
            self._lay_out(checked_scene_crs(crs))
        else:
            self._lay_out(self._recipe.mosaic.true_scale_crs())

    @property
    def name(self) -> str:
        return self._recipe.mosaic.name

    @property
    def files(self) -> list[Path]:
        """Every local file that it reads."""
        own = self._files or [each for each in self.sources if isinstance(each, Path)]
        if isinstance(self.image, Imagery):
            return own + self.image.files
        return [*own, self.image] if isinstance(self.image, Path) else own

    @property
    def content_id(self) -> str:
        """A text that differs whenever the heights do, wherever their files lie."""
        return self._given.content_id

    @property
    def stamp(self) -> str:
        """Like `content_id`, for the heights and the image together."""
        content = hashlib.sha256(self.content_id.encode())
        if isinstance(self.image, Imagery):
            content.update(self.image.mosaic.content_id.encode())
        elif isinstance(self.image, Path):
            content.update(self.image.read_bytes())
        return content.hexdigest()

    @property
    def crs(self) -> "CRS | None":
        """The system that it stands in, or None if it is on no map or was placed by hand."""
        return self._layout.crs

    @property
    def source_crs(self) -> "CRS | None":
        """The system that the heights came in."""
        return self._recipe.mosaic.crs

    @property
    def shape(self) -> Shape:
        return self.samples.own.shape

    @property
    def samples(self) -> Heights:
        return self._layout.surface.samples

    @property
    def spacing(self) -> tuple[float, float]:
        """Between columns and between rows."""
        return self._layout.surface.spacing

    @property
    def heights(self) -> Array:
        """Read-only floats in the scene's units, with NaN at holes. Large rasters are read anew."""
        if isinstance(self.samples, HeldHeights):
            return self.samples.samples
        if math.prod(self.shape) > MAX_HELD_SAMPLES:
            raise InputError(f"{self.name} is too large for one array: use height_at")
        return HeldHeights(self.samples.read(self.samples.own)).samples

    @property
    def origin(self) -> Array:
        return self.origin_in(self.up)

    @property
    def bounds(self) -> Array:
        """The least and the greatest corner of the whole grid, (2, 3) float64."""
        return self.bounds_in(self.up)

    @property
    def triangle_count(self) -> int:
        """The triangles at full detail."""
        return int(self._layout.surface.pages.get().catalog.meshes["triangle_count"][0])

    @property
    def precision(self) -> float:
        """The step that drawn heights are rounded to."""
        return float(self._layout.surface.pages.get().catalog.meshes["step"][0])

    def origin_in(self, up: UpAxis) -> Array:
        """Return `origin` for a scene with this axis up. Only a place on a map depends on that."""
        return self._layout.origin(checked_up(up))

    def bounds_in(self, up: UpAxis, heights: tuple[float, float] | None = None) -> Array:
        """Return `bounds` for a scene with this axis up.

        Large rasters are measured for it, unless the least and the greatest height are given.
        """
        return self._layout.bounds(up, heights)

    def height_at(self, points: ArrayLike, up: UpAxis | None = None) -> Array:
        """Return the up coordinate of the full-detail triangles, or NaN where there are none.

        Args:
            points: (..., 3) in the scene, or (..., 2) without the up coordinate.
            up: Else `self.up`.
        """
        up = checked_up(up or self.up)
        given = np.asarray(points)
        lead = (None,) * max(given.ndim - 1, 0)
        given = numeric_array(given, "points", (*lead, 2), (*lead, 3)).astype(np.float64)
        return self._layout.height_at(given, up)

    def to_crs(self, crs: CrsLike) -> "Terrain":
        """Return the terrain in another system: itself if it is in that one, or on no map."""
        crs = checked_scene_crs(crs)
        with self._lock:
            for terrain in (self, *self._twins):
                if is_same(terrain.crs, crs):
                    return terrain
            twin = object.__new__(Terrain)
            vars(twin).update(vars(self), _lock=threading.RLock(), _twins=[], _keeps_crs=True)
            twin._has_scene = False
            twin._lay_out(crs)
            self._twins.append(twin)
            return twin

    def for_scene(self, up: UpAxis, crs: "CRS | None") -> "Terrain":
        """Return what a scene draws of it. The first scene's axes and system become its own."""
        with self._lock:
            if not self._has_scene:
                if not (self._keeps_crs or is_same(self.crs, crs)):
                    self._lay_out(crs)
                self.up, self._has_scene, self._keeps_crs = up, True, True
            terrain = self.to_crs(crs)
        return terrain if terrain is self else terrain.for_scene(up, crs)

    def keep_crs(self) -> None:
        """Fix the grid, since something now depends on it. Other systems get copies."""
        self._keeps_crs = True

    def geometry(self, up: UpAxis) -> PagedGeometry:
        """Return the terrain as the renderer streams it in a scene with this axis up."""
        return self._layout.geometry(checked_up(up))

    def rough_height_range(self) -> tuple[float, float]:
        """Return the least and the greatest sample or, until those are known, the preview's."""
        return self._layout.surface.rough_height_range()

    def ready_parts(self, shown: object = None) -> list["Terrain"]:
        """Return which of itself and its preview can be drawn now. A thread prepares the others.

        It needs no preview if it is `shown` already, with other neighbours.
        """
        is_shown = isinstance(shown, Terrain) and shown._alone is self._alone
        ready = self._layout.surface.ready(with_preview=not is_shown)
        return [self if each is self._layout.surface else self._preview(each) for each in ready]

    def first_part(self, *, wait: bool) -> "Terrain | None":
        """Return itself if it is ready or small, and otherwise its preview, if there is one yet."""
        surface = self._layout.surface
        if surface.pages.value is None and surface.preview:
            preview = surface.preview.get() if wait else surface.preview.value
            return self._preview(preview) if preview else None
        return self

    def tile(self, up: UpAxis) -> Tile:
        """Return what other terrains need to meet it, in a scene with this axis up."""
        return self._layout.tile(up)

    def joined_to(self, neighbours: Sequence["Terrain"], up: UpAxis) -> "Terrain":
        """Return what a scene draws of it beside these: the same grid, with a rim around it."""
        key = tuple(each.tile(up) for each in neighbours)
        if (twin := self._joins.get(key)) is None:
            twin = self._joins[key] = self._drawn_as(joined(self.tile(up), key))
        return twin

    def __reduce__(self) -> tuple[object, ...]:
        state = (
            self.crs,
            self.up,
            self._has_scene,
            self.stamp if self.files or self.sources else None,
        )
        return _restore, (self.arguments, *state)

    def __repr__(self) -> str:
        system = f", crs={self.crs.name!r}" if self.crs else ""
        return f"Terrain({self.name!r}, spacing={self.spacing}{system})"

    def _lay_out(self, crs: "CRS | None") -> None:
        """Put the heights on a grid of this system. If that fails, nothing has changed."""
        self._layout = self._alone = self._recipe.laid_out(crs)
        self._previews: dict[Surface, Terrain] = {}
        self._joins: WeakValueDictionary[tuple[Tile, ...], Terrain] = WeakValueDictionary()

    def _preview(self, surface: Surface) -> "Terrain":
        """Return the same one for all the joined copies, so that it stays on the GPU."""
        if surface not in self._previews:
            twin = self._drawn_as(surface)
            twin._alone, twin._previews = twin._layout, {}
            self._previews.setdefault(surface, twin)
        return self._previews[surface]

    def _drawn_as(self, surface: Surface) -> "Terrain":
        twin = object.__new__(Terrain)
        vars(twin).update(vars(self), _layout=self._layout.with_surface(surface))
        return twin


def _checked_spacing(spacing: ArrayLike) -> tuple[float, float]:
    steps = finite_array(spacing, "spacing", (), (2,))
    if steps.min() <= 0:
        raise InputError(f"spacing must be above 0, not {steps.tolist()}")
    across, down = np.broadcast_to(steps, 2).astype(float).tolist()
    return across, down


def _restore(
    arguments: dict[str, Any], crs: "CRS | None", up: UpAxis, has_scene: bool, stamp: str | None
) -> Terrain:
    terrain = Terrain(**arguments)
    if stamp and stamp != terrain.stamp:
        raise FileError(f"{terrain.name} or its image has changed since the terrain was pickled")
    return terrain.for_scene(up, crs) if has_scene else terrain.to_crs(crs)
