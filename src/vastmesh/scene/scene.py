"""The scene that users edit."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from vastmesh.asset import Asset, StorageOptions
from vastmesh.core.arrays import Array, finite_array, number_in
from vastmesh.core.axes import UpAxis, checked_up
from vastmesh.core.cameras.camera import Camera
from vastmesh.core.coordinates import (
    CrsLike,
    checked_crs,
    checked_scene_crs,
    is_same,
    lonlat_crs,
    model_scene_crs,
)
from vastmesh.core.errors import InputError
from vastmesh.core.files import PathLike
from vastmesh.core.meshes.mesh import Mesh
from vastmesh.scene.batch import Batch, BatchState, BatchTable
from vastmesh.scene.content import Content, bounds_of, checked_content
from vastmesh.scene.culling import CullSettings
from vastmesh.scene.environment import GroundGrid, Lighting, SectionPlane, Sky, Triple, Wind
from vastmesh.scene.instances import Instances, checked_transforms
from vastmesh.scene.map_frame import MapFrame, checked_points, local_sun_direction
from vastmesh.scene.parameters import InstanceParameters, checked_parameters
from vastmesh.scene.point_style import PointStyle
from vastmesh.scene.snapshot import Batches, Snapshot
from vastmesh.scene.terrains import Seams, ground_heights, plan_middle, remark_on
from vastmesh.streaming import StreamingSource
from vastmesh.world import Foliage, Terrain

if TYPE_CHECKING:
    from pyproj import CRS

_SETTINGS = {
    "lighting": Lighting,
    "sky": Sky | None,
    "grid": GroundGrid | None,
    "wind": Wind,
    "section": SectionPlane | None,
    "point_style": PointStyle,
}
_SETTABLE = (*_SETTINGS, "time", "streaming_sources", "cameras", "crs")
_NO_CULLING = CullSettings()
_DEFAULT_LIGHTING = Lighting()


class Scene:
    """Batches of instances, and the light on them. It holds nothing on the GPU.

    Attributes:
        lighting, sky, grid, wind, section: Replace them at any time. Sky, grid and section may
            be None.
        point_style: The colour and size of point clouds.
        time: What the wind's cycle is read from.
        streaming_sources: Points besides the camera around which foliage is loaded ahead.
        cameras: Cameras by name, which a scene file keeps.
    """

    def __init__(
        self,
        up: UpAxis = "y",
        *,
        crs: CrsLike | None = None,
        lighting: Lighting = _DEFAULT_LIGHTING,
        sky: Sky | None = None,
        grid: GroundGrid | None = None,
    ) -> None:
        self._up = checked_up(up)
        self._table = BatchTable()
        self._table.crs = checked_scene_crs(crs)
        self._batches: Batches | None = None
        self._seams = Seams()
        self._daylight: Triple | None = None
        self.lighting = lighting
        self.sky = sky
        self.grid = grid
        self.wind = Wind()
        self.section: SectionPlane | None = None
        self.point_style = PointStyle()
        self.time = 0.0
        self.streaming_sources: list[StreamingSource] = []
        self.cameras: dict[str, Camera] = {}

    def __setattr__(self, name: str, value: Any) -> None:
        if type(self) is Scene and not name.startswith("_") and name not in _SETTABLE:
            raise InputError(f"a Scene has no {name} to set; it has {', '.join(_SETTABLE)}")
        if name == "streaming_sources" and not isinstance(value, list | tuple):
            raise InputError("streaming_sources must be a list of StreamingSource")
        if name == "cameras" and not isinstance(value, Mapping):
            raise InputError("cameras must be a dict from names to cameras")
        if name in _SETTINGS and not isinstance(value, _SETTINGS[name]):
            raise InputError(f"scene.{name} cannot be a {type(value).__name__}")
        super().__setattr__(name, number_in(value, name) if name == "time" else value)

    @property
    def up(self) -> UpAxis:
        return self._up

    @property
    def crs(self) -> "CRS | None":
        """Its coordinate system. Unless one was given, the first thing on a map brings it."""
        return self._table.crs

    @crs.setter
    def crs(self, value: CrsLike) -> None:
        crs, table = checked_scene_crs(value), self._table
        with table.lock:
            if table.states and table.crs and not (crs and is_same(crs, table.crs)):
                raise InputError("what the scene holds is in its crs, which cannot change now")
            table.crs = crs

    @property
    def batches(self) -> list[Batch]:
        with self._table.lock:
            return [Batch(self._table, key) for key in self._table.states]

    @property
    def bounds(self) -> Array:
        """The least and the greatest corner of all instances, (2, 3) float64."""
        return _checked_bounds(self.snapshot().batches.bounds)

    @property
    def rough_bounds(self) -> Array:
        """Like `bounds`, less a cloud's far strays. It may miss an unmeasured terrain's peaks."""
        return _checked_bounds(self.snapshot().batches.rough_bounds)

    def add(
        self,
        content: Content | Sequence[Mesh] | Foliage,
        transforms: ArrayLike | None = None,
        *,
        parameters: InstanceParameters | None = None,
        cull: CullSettings | None = None,
        sway: float = 0.0,
        name: str | None = None,
        crs: CrsLike | None = None,
    ) -> Batch:
        """Place a model once where it stands, or once for each affine (4, 4) matrix.

        Args:
            content: An asset, a mesh, meshes as an LOD chain, a terrain, or a foliage layer.
            sway: How far the wind leans it: sideways distance over height.
            name: For `scene[name]` and scene files.
            crs: The system of the model's coordinates after `transforms`, with z up. By default
                the model's own `crs`, if it has one.
        """
        if crs is not None and isinstance(content, Foliage | Terrain):
            raise InputError("a terrain takes its own crs=, and foliage stands on scene points")
        table = self._table
        scene_crs = table.crs
        instances: Instances | Foliage
        if isinstance(content, Foliage):
            if transforms is not None or parameters is not None:
                raise InputError("a foliage layer brings its own transforms and parameters")
            instances, model = content.for_scene(scene_crs), checked_content(content.plant)
            instances.pages(self.up)
            count, own_crs = instances.id_count, instances.crs
        else:
            model, rows = checked_content(content), checked_transforms(transforms)
            count, own_crs = len(rows), None
            records = (
                None if parameters is None else checked_parameters(parameters).for_count(count)
            )
            if isinstance(model, Terrain):
                model = model.for_scene(self.up, scene_crs)
                if transforms is None:
                    remark_on(model, scene_crs)
            elif count and (given := crs or getattr(model, "crs", None)):
                bounds, given = bounds_of(model, self.up), checked_crs(given)
                own_crs = scene_crs or model_scene_crs(given, rows @ [*bounds.mean(axis=0), 1])
                rows = MapFrame(self.up, own_crs).placements(rows, bounds, given)
        with table.lock:
            if not is_same(own_crs, table.crs):
                raise InputError("another thread gave the scene its crs meanwhile: add this again")
            first_id = table.next_id
            if not isinstance(content, Foliage):
                ids = np.arange(first_id, first_id + count).astype(np.int32)
                instances = Instances.of(ids, rows, records)
            state = BatchState(model, instances, first_id, cull or _NO_CULLING, sway, self.up, name)
            if name is not None and table.key_of(name) is not None:
                raise InputError(f"the scene already has a batch named {name!r}")
            table.take_ids(count)
            table.put(table.next_key, state)
            table.crs = table.crs or own_crs
            table.next_key += 1
            return Batch(table, table.next_key - 1)

    def remove(self, batch: Batch) -> None:
        with self._table.lock:
            if getattr(batch, "_table", None) is not self._table:
                raise InputError("only a batch that this scene's `add` returned can be removed")
            if batch._key not in self._table.states:
                raise InputError("this batch was already removed")
            self._table.put(batch._key, None)
            self._batches = None

    def reload(self) -> int:
        """Open again every asset whose file was replaced, and return how many there were."""
        contents = (state.content for state in self.snapshot().batches.states.values())
        assets = {id(content): content for content in contents if isinstance(content, Asset)}
        fresh = {key: old.reopened() for key, old in assets.items() if old.is_stale()}
        with self._table.lock:
            for key, state in list(self._table.states.items()):
                if id(state.content) in fresh:
                    self._table.put(key, replace(state, content=fresh[id(state.content)]))
        return len(fresh)

    def from_lonlat(self, lon: ArrayLike, lat: ArrayLike, height: ArrayLike = 0.0) -> Array:
        """Return (..., 3) scene points from degrees of WGS 84, and heights in metres."""
        return self._map_frame().from_lonlat(lon, lat, height)

    def to_lonlat(self, points: ArrayLike) -> tuple[Array, Array, Array]:
        """Return the longitudes, the latitudes and the heights in metres of (..., 3) points."""
        frame = self._map_frame()
        lon, lat, height = np.moveaxis(self.to_map(points, lonlat_crs(frame.crs)), -1, 0)
        return lon, lat, height

    def from_map(self, points: ArrayLike, crs: CrsLike | None = None) -> Array:
        """Return scene points from (..., 3) or (..., 2) eastings, northings and heights.

        `crs` is any system, by default the scene's.
        """
        frame, given = self._map_frame(), checked_points(points, 2, 3)
        given = given if given.shape[-1] == 3 else np.insert(given, 2, 0, axis=-1)
        return frame.from_map(given, frame.crs if crs is None else checked_crs(crs))

    def to_map(self, points: ArrayLike, crs: CrsLike | None = None) -> Array:
        """Invert `from_map`."""
        frame = self._map_frame()
        return frame.to_map(checked_points(points, 3), checked_crs(crs or frame.crs))

    def on_ground(self, points: ArrayLike, above: ArrayLike = 0.0) -> Array:
        """Return points moved up or down onto the highest terrain, and then raised by `above`.

        They are (..., 3), or (..., 2) without the up coordinate. That is NaN where no terrain is.
        """
        axis, stood = "xyz".index(self.up), checked_points(points, 2, 3)
        stood = stood if stood.shape[-1] == 3 else np.insert(stood, axis, 0, axis=-1)
        raised = finite_array(above, "above", (), stood.shape[:-1])
        states = self.snapshot().batches.states.values()
        stood[..., axis] = ground_heights(states, stood, self.up) + raised
        return stood

    def set_sun(
        self, when: datetime | str, lon: float | None = None, lat: float | None = None
    ) -> None:
        """Put the sun where it is at a time with a zone, such as "2024-06-21T17:30+02:00".

        The place is by default the middle of the scene. In a scene on no map, x is east. Below the
        horizon the sun is black, until a later call lets it rise.
        """
        moment, crs = _checked_time(when), self.crs
        if lon is None and lat is None:
            middle = plan_middle(self.snapshot().batches.states.values()) if crs else None
            if middle is None:
                raise InputError("a scene that is empty, or has no crs, needs lon and lat")
            lon, lat, _ = map(float, self.to_lonlat(middle))
        place = number_in(lon, "lon", -360, 360), number_in(lat, "lat", -90, 90)
        if crs and crs.geodetic_crs:
            direction = self._map_frame().sun_direction(moment, *place)
        else:
            direction = local_sun_direction(self.up, moment, *place)
        if any(self.lighting.sun_color) or self._daylight is None:
            self._daylight = self.lighting.sun_color
        color = self._daylight if direction["xyz".index(self.up)] > 0 else (0, 0, 0)
        self.lighting = replace(self.lighting, sun_direction=direction.tolist(), sun_color=color)

    def snapshot(self) -> Snapshot:
        table = self._table
        with table.lock:
            batches = self._batches
            if batches is None or batches.version != table.version:
                terrains = {key: table.states[key] for key in sorted(table.terrain_keys)}
                states = table.states | self._seams.closed(terrains)
                batches = self._batches = Batches(states, table.version)
        sources = tuple(self.streaming_sources)
        return Snapshot(
            batches,
            self._up,
            self.lighting,
            self.sky,
            self.grid,
            self.wind,
            self.time,
            sources,
            table.crs,
            self.section,
            self.point_style,
        )

    def save(self, path: PathLike) -> None:
        """Write a scene file, with its arrays beside it."""
        from vastmesh.scene.files import save_scene

        with self._table.lock:
            batches = Batches(dict(self._table.states), self._table.version)  # Without rims.
            snapshot, next_id = self.snapshot()._replace(batches=batches), self._table.next_id
        save_scene(snapshot, next_id, dict(self.cameras), path)

    @staticmethod
    def load(
        path: PathLike, *, live: bool = False, storage_options: StorageOptions = None
    ) -> "Scene":
        """Read a scene file.

        `live` is for assets and heightmaps that are being worked on. They are taken as they are
        now, whatever they were at the save, and may be overwritten while the scene is in use.

        `storage_options` go to every URL that the file names. A function of a URL may return them.
        """
        from vastmesh.scene.files import load_scene

        saved, next_id, cameras = load_scene(path, live=live, storage_options=storage_options)
        scene = Scene(
            saved.up, crs=saved.crs, lighting=saved.lighting, sky=saved.sky, grid=saved.grid
        )
        scene.wind, scene.time, scene.cameras = saved.wind, saved.time, cameras
        scene.streaming_sources, scene.section = list(saved.streaming_sources), saved.section
        scene.point_style = saved.point_style
        for key, state in saved.batches.states.items():
            scene._table.put(key, state)
        scene._table.next_key, scene._table.next_id = len(saved.batches.states), next_id
        return scene

    def __getitem__(self, name: str) -> Batch:
        """Return the batch of this name."""
        with self._table.lock:
            if (key := self._table.key_of(name)) is not None:
                return Batch(self._table, key)
            names = [each.name for each in self._table.states.values() if each.name is not None]
        raise InputError(f"the scene has no batch named {name!r}, only {names[:20]}")

    def __contains__(self, name: str) -> bool:
        with self._table.lock:
            return self._table.key_of(name) is not None

    __iter__ = None  # Otherwise Python would iterate through `__getitem__`.

    def __copy__(self) -> "Scene":
        """Return a scene that is edited apart from this one. Both share their models."""
        twin = object.__new__(type(self))
        vars(twin).update(self.__getstate__(), _table=copy(self._table))
        twin.streaming_sources = list(self.streaming_sources)
        twin.cameras = dict(self.cameras)
        return twin

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_batches": None, "_seams": Seams()}

    def __repr__(self) -> str:
        system = f", crs={self.crs.name!r}" if self.crs else ""
        return f"Scene(up={self.up!r}{system}, {len(self._table.states)} batches)"

    def _map_frame(self) -> MapFrame:
        if self.crs is None:
            raise InputError("the scene is on no map: give it a crs, or add a terrain that has one")
        return MapFrame(self.up, self.crs)


def _checked_bounds(bounds: Array | None) -> Array:
    if bounds is None:
        raise InputError("the scene is empty, so it has no bounds")
    return bounds.copy()


def _checked_time(when: datetime | str) -> datetime:
    try:
        moment = when if isinstance(when, datetime) else datetime.fromisoformat(when)
    except (TypeError, ValueError) as error:
        raise InputError(f'when must be like "2024-06-21T17:30+02:00", not {when!r}') from error
    if moment.utcoffset() is None:
        raise InputError(f'{moment.isoformat()} has no time zone: add one, as "+02:00" or "Z"')
    return moment


def key_of(batch: object, scene: Scene, name: str) -> int:
    """Return the key that one of a scene's batches has in its snapshots."""
    if not isinstance(batch, Batch) or batch._table is not scene._table:
        raise InputError(f"{name} must be a batch of this scene, as its `add` returned it")
    if batch._key not in scene._table.states:
        raise InputError(f"{name} must be a batch of this scene, and one was removed from it")
    return batch._key
