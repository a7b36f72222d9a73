"""One model, placed any number of times."""

import threading
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from vastmesh.asset import Asset
from vastmesh.core.arrays import Array, number_in
from vastmesh.core.axes import UpAxis
from vastmesh.core.errors import ClosedError, InputError
from vastmesh.core.meshes.material import Material
from vastmesh.core.meshes.mesh import Mesh
from vastmesh.core.points.info import without_strays
from vastmesh.scene.content import (
    Content,
    LodChain,
    bounds_of,
    checked_content,
    face_count_of,
    union,
)
from vastmesh.scene.culling import CullSettings
from vastmesh.scene.instances import Instances, checked_transforms, with_last_rows
from vastmesh.scene.overrides import (
    NO_OVERRIDES,
    Overrides,
    PartSet,
    mapped_colors,
)
from vastmesh.scene.parameters import InstanceParameters
from vastmesh.world import Foliage, Terrain

if TYPE_CHECKING:
    from pyproj import CRS

MAX_ID = 2**31 - 1


@dataclass(frozen=True, eq=False)
class BatchState:
    """A batch at one moment."""

    content: Content
    instances: Instances | Foliage
    first_id: int
    """The id of a foliage layer's first plant. The others count on from it."""
    cull: CullSettings
    sway: float
    up: UpAxis
    name: str | None = None
    overrides: Overrides = NO_OVERRIDES

    def __post_init__(self) -> None:
        if not isinstance(self.name, str | None):
            raise InputError(f"a batch's name must be text, not {type(self.name).__name__}")
        if not isinstance(self.cull, CullSettings):
            raise InputError(f"cull must be CullSettings, not {type(self.cull).__name__}")
        number_in(self.sway, "sway", 0, 1)
        for values in self.overrides.by_face:
            if values.count != (count := face_count_of(self.content)):
                raise InputError(f"there are {values.count:,} {values.name} for {count:,} faces")
        if isinstance(self.content, LodChain):
            levels, distances = len(self.content.meshes), len(self.cull.lod_distances)
            if levels != distances + 1:
                raise InputError(
                    f"a chain of {levels} meshes needs {levels - 1} lod_distances, not {distances}"
                )

    @property
    def ids(self) -> Array:
        if isinstance(self.instances, Foliage):
            return np.arange(self.first_id, self.first_id + self.instance_count, dtype=np.int32)
        ids: Array = self.instances.ids[self.instances.alive]
        return ids

    def overridden(self, name: str, value: Any) -> "BatchState":
        """Return it with another value for one of `Batch`'s overriding attributes."""
        if name == "hidden_parts":
            names = self.content.parts if isinstance(self.content, Asset) else ("",)
            parts = PartSet.of(() if value is None else value, names)
            return replace(self, overrides=replace(self.overrides, hidden_parts=parts))
        return replace(self, overrides=self.overrides.changed(name, value, lambda: self.ids))

    @property
    def hidden_parts(self) -> tuple[int, ...]:
        return parts.indices if (parts := self.overrides.hidden_parts) else ()

    @property
    def instance_count(self) -> int:
        """Removed ones too, as long as they have rows."""
        instances = self.instances
        return instances.id_count if isinstance(instances, Foliage) else len(instances.ids)

    @cached_property
    def bounds(self) -> Array | None:
        """Around every instance at rest, or None if there is none."""
        low, high = bounds_of(self.content, self.up)
        if not isinstance(self.instances, Foliage):
            return self.instances.bounds(low, high)
        cells = self.instances.pages(self.up).cells
        cells = cells[cells["count"] > 0]
        reach = cells["largest_scale"][:, None] * np.linalg.norm(np.maximum(-low, high))
        corners = cells["origin"] + cells["low"] - reach, cells["origin"] + cells["high"] + reach
        return union(corners) if len(corners[0]) else None

    @cached_property
    def rough_bounds(self) -> Array | None:
        """Like `bounds`, without a cloud's strays, or waiting for a large terrain's survey."""
        asset = self.content
        if isinstance(asset, Asset) and asset.cloud and not isinstance(self.instances, Foliage):
            aspect = 1 / asset.catalog.placements["matrix"][0].diagonal()
            return self.instances.bounds(*without_strays(asset.cloud, asset.bounds, aspect))
        if isinstance(self.content, Terrain) and not isinstance(self.instances, Foliage):
            heights = self.content.rough_height_range()
            return self.instances.bounds(*self.content.bounds_in(self.up, heights))
        return self.bounds

    @cached_property
    def lean(self) -> float:
        """The farthest that the wind can move any point from its place at rest."""
        if not self.sway:
            return 0.0
        low, high = bounds_of(self.content, self.up)
        extents = np.maximum(-low, high)
        if isinstance(self.instances, Foliage):
            scales = self.instances.pages(self.up).cells["largest_scale"]
            heights = scales * np.linalg.norm(extents)
        else:
            _, transforms, parameters = self.instances.living()
            heights = np.abs(transforms[:, "xyz".index(self.up), :3]) @ extents
            heights *= 1 if parameters is None else parameters["scale"]
        return self.sway * float(heights.max(initial=0))


class BatchTable:
    """The state of a scene's batches. Hold its lock to change it."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.states: dict[int, BatchState] = {}
        self.next_key = 0
        self.next_id = 0
        self.version = 0
        self.crs: CRS | None = None
        self.terrain_keys: set[int] = set()
        """Holds the key of every batch of a terrain, and perhaps of others."""
        self._keys: dict[str, int] = {}  # The batch that last had each name.

    def take_ids(self, count: int) -> int:
        """Return the first of `count` ids that no instance of this scene ever had."""
        if self.next_id + count > MAX_ID:
            raise InputError(f"a scene can hand out {MAX_ID:,} instance ids; start a new one")
        self.next_id += count
        return self.next_id - count

    def key_of(self, name: str) -> int | None:
        key = self._keys.get(name, -1)
        return key if key in self.states and self.states[key].name == name else None

    def put(self, key: int, state: BatchState | None) -> None:
        if state is None:
            del self.states[key]
            self.terrain_keys.discard(key)
        else:
            if state.name is not None and self.key_of(state.name) not in (None, key):
                raise InputError(f"the scene already has a batch named {state.name!r}")
            if isinstance(state.content, Terrain):  # The first on a map gives the scene its system.
                terrain = state.content.for_scene(state.up, self.crs)
                state, self.crs = replace(state, content=terrain), self.crs or terrain.crs
                self.terrain_keys.add(key)
            if state.name is not None:
                self._keys[state.name] = key
            self.states[key] = state
        self.version += 1

    def __getstate__(self) -> dict[str, Any]:
        with self.lock:
            states = {key: _without_history(state) for key, state in self.states.items()}
            counters = {"next_key": self.next_key, "next_id": self.next_id}
            return {"states": states, "crs": self.crs, **counters}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        self.__dict__.update(vars(BatchTable()), **saved)
        self._keys = {s.name: key for key, s in self.states.items() if s.name is not None}
        self.terrain_keys = {k for k, s in self.states.items() if isinstance(s.content, Terrain)}


def _without_history(state: BatchState) -> BatchState:
    """Return a state without its history, so that equal scenes pickle alike."""
    if isinstance(state.instances, Foliage):
        return replace(state)
    return replace(state, instances=Instances.of(*state.instances.living()))


@dataclass(unsafe_hash=True, slots=True)
class Batch:
    """A handle on what `Scene.add` added. An edit happens whole or not at all, from any thread."""

    _table: BatchTable
    _key: int

    @property
    def ids(self) -> Array:
        """The id of each instance in `frame.instance`. An instance keeps it until it is removed."""
        return self._state.ids

    @property
    def transforms(self) -> Array:
        """(N, 4, 4) in the order of `ids`, read-only. Change them with `update`."""
        matrices = with_last_rows(self._instances.living()[1])
        matrices.flags.writeable = False
        return matrices

    @property
    def parameters(self) -> InstanceParameters | None:
        records = self._instances.living()[2]
        return None if records is None else InstanceParameters.from_records(records)

    @property
    def content(self) -> Content:
        """The model. Setting it keeps the instances and their ids."""
        return self._state.content

    @content.setter
    def content(self, content: Content) -> None:
        self._change(content=checked_content(content))

    @property
    def name(self) -> str | None:
        """What `scene[name]` finds it by. No two batches of a scene share one."""
        return self._state.name

    @name.setter
    def name(self, name: str | None) -> None:
        self._change(name=name)

    @property
    def cull(self) -> CullSettings:
        return self._state.cull

    @cull.setter
    def cull(self, cull: CullSettings) -> None:
        self._change(cull=cull)

    @property
    def sway(self) -> float:
        """How far the wind leans the model: sideways distance over height."""
        return self._state.sway

    @sway.setter
    def sway(self, sway: float) -> None:
        self._change(sway=sway)

    @property
    def material(self) -> Material | None:
        """Drawn in place of all the model's own materials, unless it is None."""
        return self._state.overrides.material

    @material.setter
    def material(self, material: Material | None) -> None:
        self._override("material", material)

    @property
    def casts_shadows(self) -> bool:
        """If false, light passes through its instances. They still receive shadows."""
        return self._state.overrides.casts_shadows

    @casts_shadows.setter
    def casts_shadows(self, casts: bool) -> None:
        self._override("casts_shadows", casts)

    @property
    def labels(self) -> Array:
        """The class of each instance in `frame.label`, or -1. Set one for all, or one for each."""
        overrides, ids = self._state.overrides, self.ids
        own = overrides.instance_labels
        return own.at(ids) if own else np.full(len(ids), overrides.label, np.int32)

    @labels.setter
    def labels(self, labels: ArrayLike) -> None:
        self._override("labels", labels)

    @property
    def face_labels(self) -> Array | None:
        """The class of each of the model's faces. Where it is -1, the instance's counts."""
        values = self._state.overrides.face_labels
        return None if values is None else values.words

    @face_labels.setter
    def face_labels(self, labels: ArrayLike | None) -> None:
        self._override("face_labels", labels)

    @property
    def face_colors(self) -> Array | None:
        """(F, 4) sRGB bytes that are laid over the model's base colour by their alpha."""
        values = self._state.overrides.face_colors
        return None if values is None else values.words.view(np.uint8).reshape(-1, 4)

    @face_colors.setter
    def face_colors(self, colors: ArrayLike | None) -> None:
        self._override("face_colors", colors)

    @property
    def hidden_parts(self) -> tuple[int, ...]:
        """The parts that no instance shows, as indices into `asset.parts`. Set names, or those."""
        return self._state.hidden_parts

    @hidden_parts.setter
    def hidden_parts(self, parts: Iterable[int | str] | None) -> None:
        self._override("hidden_parts", parts)

    def paint(
        self,
        values: ArrayLike,
        colormap: str | ArrayLike = "viridis",
        limits: ArrayLike | None = None,
    ) -> None:
        """Set `face_colors` from a value for each face. Those that are NaN or masked get none.

        Args:
            colormap: A name, or (N, 3) sRGB integers to blend.
            limits: The values at its two ends; by default the least and the greatest.
        """
        self.face_colors = mapped_colors(values, colormap, limits)

    def add(self, transforms: ArrayLike, parameters: InstanceParameters | None = None) -> Array:
        """Add instances, and return their ids."""
        rows = checked_transforms(transforms)
        with self._table.lock:
            instances = self._instances
            ids = np.arange(len(rows), dtype=np.int32) + self._table.take_ids(len(rows))
            self._change(instances=instances.extended(ids, rows, parameters))
        return ids

    def update(
        self,
        ids: ArrayLike | None = None,
        transforms: ArrayLike | None = None,
        parameters: InstanceParameters | None = None,
    ) -> None:
        """Replace the transforms, the parameters or both of some instances; by default, of all."""
        rows = None if transforms is None else checked_transforms(transforms)
        with self._table.lock:
            self._change(instances=self._instances.updated(ids, rows, parameters))

    def remove(self, ids: ArrayLike) -> None:
        with self._table.lock:
            self._change(instances=self._instances.without(ids))

    def set_content(self, content: Content, cull: CullSettings) -> None:
        """Change both at once, as a chain with another number of levels needs."""
        self._change(content=checked_content(content), cull=cull)

    def set_vertices(self, vertices: ArrayLike, normals: ArrayLike | None = None) -> None:
        """Move the vertices of this batch's `Mesh`. Without normals, they are derived again."""
        with self._table.lock:
            mesh = self.content
            if not isinstance(mesh, Mesh):
                raise InputError(
                    f"only a Mesh's vertices can be set, not a {type(mesh).__name__}'s"
                )
            self._change(content=mesh.moved(vertices, normals))

    def __len__(self) -> int:
        instances = self._state.instances
        return instances.id_count if isinstance(instances, Foliage) else int(instances.alive.sum())

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        if self._key not in self._table.states:
            return "Batch(removed)"
        name = "" if self.name is None else f", name={self.name!r}"
        return f"Batch({len(self):,} of {self.content!r}{name})"

    @property
    def _state(self) -> BatchState:
        state = self._table.states.get(self._key)
        if state is None:
            raise ClosedError("this batch was removed from its scene")
        return state

    @property
    def _instances(self) -> Instances:
        instances = self._state.instances
        if isinstance(instances, Foliage):
            raise InputError("a foliage layer's plants cannot be read or edited one by one")
        return instances

    def _override(self, name: str, value: Any) -> None:
        with self._table.lock:
            self._table.put(self._key, self._state.overridden(name, value))

    def _change(self, **changes: Any) -> None:
        with self._table.lock:
            self._table.put(self._key, replace(self._state, **changes))
