"""From a scene file to a snapshot. Its values pass the same checks as a user's arguments."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import asdict

from vastmesh.asset import StorageOptions, is_url, open_asset
from vastmesh.core.arrays import Array, number_in, numeric_array
from vastmesh.core.cameras.camera import Camera
from vastmesh.core.coordinates import checked_scene_crs
from vastmesh.core.errors import FileError, InputError
from vastmesh.core.files import PathLike
from vastmesh.core.meshes.material import Material, Texture
from vastmesh.core.meshes.mesh import Mesh
from vastmesh.scene.batch import MAX_ID, BatchState
from vastmesh.scene.content import LodChain, checked_content
from vastmesh.scene.culling import CullSettings
from vastmesh.scene.files import schema, side_files
from vastmesh.scene.files.cameras import camera_of
from vastmesh.scene.files.lighting import lighting_of
from vastmesh.scene.instances import Instances, checked_transforms
from vastmesh.scene.parameters import InstanceParameters
from vastmesh.scene.point_style import PointStyle
from vastmesh.scene.snapshot import Batches, Snapshot
from vastmesh.streaming import StreamingSource
from vastmesh.world import Foliage, Imagery, Terrain


def load_scene(
    path: PathLike, *, live: bool = False, storage_options: StorageOptions = None
) -> tuple[Snapshot, int, dict[str, Camera]]:
    """Return what a scene file holds, with its assets open; the next free id; and its cameras.

    The keywords are those of `Scene.load`.

    Raises:
        FileError: It, or a file that it names, is missing, changed, damaged or too new.
    """
    try:
        document = schema.decode(Path(path).read_bytes())
        return _snapshot(document, Path(path).resolve().parent, live, storage_options)
    except (OSError, ValueError, FileError) as error:
        reason = getattr(error, "strerror", None) or error
        raise FileError(f"cannot load the scene {path}: {reason}") from error


def _snapshot(
    document: schema.Document, folder: Path, live: bool, storage_options: StorageOptions
) -> tuple[Snapshot, int, dict[str, Camera]]:
    with _naming_place("streaming_sources"):
        sources = tuple(
            StreamingSource(source.position, _or_infinity(source.radius))
            for source in document.streaming_sources
        )
    arrays = {} if document.arrays is None else side_files.read_arrays(folder, document.arrays)
    reader, states = _Reader(folder, arrays, document, live, storage_options), {}
    for index, record in enumerate(document.objects):
        with _naming_place(f"objects[{index}]"):
            reader.objects.append(reader.build(record))
    for key, batch in enumerate(document.batches):
        with _naming_place(f"batches[{key}]"):
            states[key] = reader.batch(batch)
    cameras = {}
    for name, camera in document.cameras.items():
        with _naming_place(f"cameras[{name!r}]"):
            cameras[name] = camera_of(camera, reader._numbers)
    if len(names := [s.name for s in states.values() if s.name is not None]) > len(set(names)):
        raise InputError("two batches have the same name")
    with _naming_place("lighting"):
        lighting = lighting_of(document.lighting, folder, reader._numbers)
    snapshot = Snapshot(
        batches=Batches(states, version=0),
        up=document.up,
        lighting=lighting,
        sky=document.sky,
        grid=document.grid,
        section=document.section,
        point_style=document.point_style or PointStyle(),
        wind=document.wind,
        time=number_in(document.time, "time"),
        streaming_sources=sources,
        crs=reader.crs,
    )
    return snapshot, max(document.next_id, _end_of_ids(list(states.values()))), cameras


class _Reader:
    def __init__(
        self,
        folder: Path,
        arrays: Mapping[str, Array],
        document: schema.Document,
        live: bool,
        storage_options: StorageOptions,
    ) -> None:
        self.objects: list[object] = []
        self._folder = folder
        self._arrays = arrays
        self._up, self._version = document.up, document.version
        self.crs = checked_scene_crs(document.crs)
        self._live = live
        self._storage_options = storage_options

    def build(self, record: schema.AnyRecord) -> object:
        match record:
            case schema.AssetRecord(location, content_id):
                address = location if is_url(location) else self._folder / location
                options = self._storage_options
                if callable(options):
                    options = options(location) if is_url(location) else None
                content_id = None if self._live else content_id
                return open_asset(address, content_id=content_id, storage_options=options)
            case schema.ImageRecord():
                data = self._numbers(record.data)
                return data.tobytes() if data.ndim == 1 else data
            case schema.TextureRecord():
                return Texture(
                    self._image(record.image),
                    record.wrap,
                    record.transform,
                    record.filter,
                    record.lossless,
                )
            case schema.MaterialRecord():
                values = asdict(record)
                textures = {n: self._object(v) for n, v in values.items() if n.endswith("_texture")}
                return Material(**values | textures)
            case schema.MeshRecord():
                arrays = {n: self._numbers(v) for n, v in asdict(record).items() if n != "material"}
                return Mesh(**arrays, material=self._object(record.material))
            case schema.ChainRecord():
                return LodChain(self._object(mesh) for mesh in record.meshes)
            case schema.ImageryRecord():
                return self._imagery(record)
            case schema.TerrainRecord():
                return self._terrain(record)
            case schema.InventoryRecord():
                return Foliage(
                    checked_content(self._object(record.plant)),
                    self._numbers(record.positions),
                    yaw=self._numbers(record.yaw),
                    parameters=self._parameters(record.parameters),
                    cell_size=record.cell_size,
                    lead=record.lead,
                )
            case schema.ScatterRecord():
                values = asdict(record)
                values |= {
                    name: self._numbers(values[name]) for name in ("density", "scale", "tint")
                }
                values["plant"] = checked_content(self._object(record.plant))
                values["terrain"] = self._object(record.terrain)
                return Foliage.scatter(**values)

    def batch(self, record: schema.BatchRecord) -> BatchState:
        instances = self._instances(record) if record.foliage is None else self._layer(record)
        cull = asdict(record.cull)
        cull["cull_distance"] = _or_infinity(record.cull.cull_distance)
        content = checked_content(self._object(record.content))
        state = BatchState(
            content,
            instances,
            record.first_id,
            CullSettings(**cull),
            record.sway,
            self._up,
            record.name,
        )
        given = {name: getattr(record, name) for name in ("labels", "face_labels", "face_colors")}
        for name, value in (given | {"material": self._object(record.material)}).items():
            if value is not None:
                state = state.overridden(
                    name, value if name == "material" else self._numbers(value)
                )
        if not record.casts_shadows:
            state = state.overridden("casts_shadows", False)
        if record.hidden_parts:
            state = state.overridden("hidden_parts", record.hidden_parts)
        return state

    def _terrain(self, record: schema.TerrainRecord) -> Terrain:
        if (record.heights is None) == (record.location is None):
            raise InputError("a terrain needs either heights or a location")
        image = self._object(record.image)
        terrain = Terrain(
            self._addresses(record.location) or self._numbers(record.heights),
            record.spacing,
            origin=record.origin,
            image=image if isinstance(image, Imagery) else self._image(record.image),
            material=self._object(record.material),
            height_scale=record.height_scale,
            nodata=record.nodata,
            up=record.up or self._up,
            crs=record.crs,
            storage_options=self._storage_options,
        )
        if (saved_id := record.content_id) and not self._live:
            is_old = self._version == 1
            if not (
                side_files.has_version_1_id(terrain, saved_id)
                if is_old
                else saved_id == terrain.content_id
            ):
                raise FileError(f"{terrain.name} has changed since the scene was saved")
        terrain = terrain.for_scene(self._up, self.crs)
        self.crs = self.crs or terrain.crs
        return terrain

    def _imagery(self, record: schema.ImageryRecord) -> Imagery:
        if (record.pixels is None) == (record.location is None):
            raise InputError("imagery needs either pixels or a location")
        source = self._addresses(record.location) or self._numbers(record.pixels)
        imagery = Imagery(
            source,
            bands=record.bands,
            stretch=record.stretch,
            colormap=record.colormap,
            storage_options=self._storage_options,
        )
        if record.content_id and not self._live and record.content_id != imagery.mosaic.content_id:
            raise FileError(f"{imagery.name} has changed since the scene was saved")
        return imagery

    def _addresses(self, location: str | list[str] | None) -> list[PathLike]:
        texts = [location] if isinstance(location, str) else location or []
        return [text if is_url(text) else self._folder / text for text in texts]

    def _layer(self, record: schema.BatchRecord) -> Foliage:
        foliage = self._object(record.foliage)
        if not isinstance(foliage, Foliage):
            raise InputError(f"objects[{record.foliage}] is no foliage")
        if (record.ids, record.transforms, record.parameters) != (None,) * 3:
            raise InputError("a foliage layer brings its own ids, transforms and parameters")
        foliage.pages(self._up)
        return foliage

    def _instances(self, record: schema.BatchRecord) -> Instances:
        given = [np.eye(3, 4)] if record.transforms is None else self._numbers(record.transforms)
        rows = numeric_array(given, "transforms", (None, 3, 4))
        count = len(rows)
        transforms = checked_transforms(np.insert(rows, 3, (0, 0, 0, 1), axis=1))
        given = (
            np.arange(count) + record.first_id if record.ids is None else self._numbers(record.ids)
        )
        ids = numeric_array(given, "ids", (count,))
        is_sound = ids.dtype.kind != "f" and (ids[1:] > ids[:-1]).all()
        if count and not (is_sound and ids[0] >= 0 and ids[-1] < MAX_ID):
            raise InputError(f"ids must be ascending whole numbers from 0 to below {MAX_ID:,}")
        parameters = self._parameters(record.parameters)
        records = None if parameters is None else parameters.for_count(count)
        return Instances.of(ids.astype(np.int32), transforms, records)

    def _parameters(self, record: schema.ParametersRecord | None) -> InstanceParameters | None:
        if record is None:
            return None
        return InstanceParameters(**{n: self._numbers(v) for n, v in asdict(record).items()})

    def _numbers(self, value: schema.Numbers | None) -> Any:
        if isinstance(value, str) and value not in self._arrays:
            raise InputError(f"there is no array {value!r}")
        return self._arrays[value] if isinstance(value, str) else value

    def _image(self, reference: int | None) -> Any:
        image = self._object(reference)
        if not isinstance(image, np.ndarray | bytes | None):
            raise InputError(f"objects[{reference}] is no image")
        return image

    def _object(self, reference: int | None) -> Any:
        if reference is not None and reference >= len(self.objects):
            raise InputError(f"there is no earlier object {reference}")
        return None if reference is None else self.objects[reference]


def _end_of_ids(states: list[BatchState]) -> int:
    """Return one more than the highest id, or raise if two instances share one."""
    starts, stops = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
    for state in states:
        if not isinstance(state.instances, Foliage):
            starts.append(state.instances.ids)
            stops.append(state.instances.ids + 1)
        elif state.instances.id_count:
            starts.append(np.array([state.first_id]))
            stops.append(starts[-1] + state.instances.id_count)
    firsts, ends = np.sort(np.concatenate(starts)), np.sort(np.concatenate(stops))
    if (shared := firsts[1:][firsts[1:] < ends[:-1]]).size:
        raise InputError(f"two instances have the id {shared[0]}")
    if (end := int(ends.max(initial=0))) > MAX_ID:
        raise InputError(f"ids must stay below {MAX_ID:,}")
    return end


@contextmanager
def _naming_place(place: str) -> Iterator[None]:
    """Prefix the errors of the block with their place in the JSON."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from error


def _or_infinity(value: float | None) -> float:
    return math.inf if value is None else value
