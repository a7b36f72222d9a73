"""Registering what scenes use, counting its users, and retiring it."""

from collections.abc import Collection
from contextlib import ExitStack
from dataclasses import dataclass, field
from enum import IntFlag

import numpy as np

from vastmesh.asset import Asset, TexturePages
from vastmesh.core.meshes.material import Material
from vastmesh.core.meshes.mesh import Mesh
from vastmesh.core.pages.layout import NONE, MaterialFlag
from vastmesh.core.pages.paged import Appearance, Catalog
from vastmesh.core.pages.source import PageSource
from vastmesh.meshpool import GeometryPool, MeshHandle
from vastmesh.render.primitives import primitive_of
from vastmesh.render.primitives.pool_meshes import fitted
from vastmesh.render.profile import profile_of
from vastmesh.render.records import SHAPE
from vastmesh.render.resident.catalog_tables import (
    Placed,
    TableWriter,
    part_records,
    write_appearance,
)
from vastmesh.render.resident.mirror import MirroredWords
from vastmesh.render.resident.page_pool import MESH_ENTRIES, PagePool
from vastmesh.render.resident.preparation import Prepared, StagedTables
from vastmesh.render.resident.transcoder import PackedAsset
from vastmesh.scene import LodChain
from vastmesh.scene.overrides import PartSet
from vastmesh.streaming import PageStreamer

Registrable = PageSource | Mesh | LodChain | Material | PartSet

_UNPREPARED = Prepared()
_NOWHERE = Placed(0, 0, np.zeros(3), 0.0)


class Feature(IntFlag):
    """What the shaders must be able to do. Each is a constant of the same name there."""

    PAGED = 1
    POOL = 2
    TEXTURES = 4
    MASKS = 8
    ONE_SIDED = 16
    PARAMETERS = 32
    FADING = 64
    FOLIAGE = 128
    NO_PARAMETERS = 256
    NORMAL_MAPS = 512
    WORLDS = 1024
    OTHER_MAPS = 1 << 11  # than the base colour's
    BLENDS = 1 << 12
    FACE_COLORS = 1 << 13
    OVERRIDES = 1 << 14
    SMALL_BATCHES = 1 << 15
    CLUSTERS = 1 << 24
    POINTS = 1 << 25


@dataclass(eq=False)
class Registration:
    """One object's claim on the tables and the pools. Fields that its kind lacks stay unset."""

    thing: Registrable
    undo: ExitStack = field(default_factory=ExitStack)
    users: int = 0
    features: int = 0
    placed: Placed = _NOWHERE
    triangle_count: int = 0
    source: int = -1
    """In the page streamer."""
    first_entry: int = 0
    word: int = 0
    """Of a material's record, or a mesh's shape."""
    handle: MeshHandle | None = None
    staged: StagedTables | None = None
    """Its tables, until they are all written. `placed` is unset meanwhile."""


class Registry:
    def __init__(self, streamer: PageStreamer, pages: PagePool, meshes: GeometryPool) -> None:
        self.tables = MirroredWords("hierarchies")
        self.meshes_by_row: dict[int, Registration] = {}
        self.version = 0
        """Grows whenever entries of the page table may have changed their meaning."""
        self.new_meshes: list[MeshHandle] = []
        self._streamer, self._pages, self._meshes = streamer, pages, meshes
        self._known: dict[int, Registration] = {}
        self._unused: set[Registration] = set()

    def find(self, thing: object) -> Registration | None:
        return self._known.get(id(thing))

    def acquire(self, thing: Registrable, prepared: Prepared | None = None) -> Registration:
        """Add a user, registering the thing if it is new. If that fails, nothing has changed.

        With `prepared` it is quick, and the tables may be left for `advance` to write.
        """
        registration = self.find(thing)
        if registration is None:
            registration = Registration(thing)
            with registration.undo as undo:
                self._register(registration, prepared or _UNPREPARED)
                registration.undo = undo.pop_all()
            self._known[id(thing)] = registration
        self.advance(registration, wait=prepared is None)
        registration.users += 1
        return registration

    def advance(self, registration: Registration, *, wait: bool) -> bool:
        """Write some more of its tables, or with `wait` the rest. Return whether they are whole."""
        if registration.staged and (placed := registration.staged.advance(wait=wait)):
            registration.placed, registration.staged = placed, None
        return registration.staged is None

    def release(self, registration: Registration) -> None:
        """Take a user away. What nobody uses stays registered until `sweep`."""
        registration.users -= 1
        self._unused.add(registration)

    def sweep(self, keep: Collection[int] = ()) -> None:
        """Retire what has no users, unless its `id` is in `keep`."""
        while self._unused:
            registration = self._unused.pop()
            if registration.users == 0 and id(registration.thing) not in keep:
                del self._known[id(registration.thing)]
                self.version += 1
                registration.undo.close()

    @property
    def has_unused(self) -> bool:
        return bool(self._unused)

    def move_vertices(self, registration: Registration, mesh: object) -> bool:
        """Let a mesh's only user keep its region, if `mesh` differs only in its vertices."""
        old, handle = registration.thing, registration.handle
        if not (isinstance(old, Mesh) and isinstance(mesh, Mesh) and handle):
            return False
        shared = all(
            getattr(old, n) is getattr(mesh, n) for n in ("faces", "colors", "uvs", "material")
        )
        same_kind = shared and (old.normals is None) == (mesh.normals is None)
        if not same_kind or registration.users > 1 or self.find(mesh):
            return False
        self._meshes.replace_vertices(handle, mesh)
        self._known[id(mesh)], registration.thing = self._known.pop(id(old)), mesh
        shape = self.tables.words[registration.word :][: SHAPE.itemsize // 4].view(SHAPE)
        self.tables.write(registration.word, fitted(shape, handle))
        radius = float(shape["sphere"][0, 3])
        registration.placed = registration.placed._replace(center=handle.center, radius=radius)
        return True

    def _register(self, registration: Registration, prepared: Prepared) -> None:
        thing = registration.thing
        writer = TableWriter(self.tables, lambda count: self._allocate(registration, count))
        if primitive := primitive_of(thing):
            primitive.register(self, registration, writer, prepared)
            registration.features |= int(Feature[primitive.feature])
        elif isinstance(thing, LodChain):
            self._register_chain(registration, thing, writer, prepared)
        elif isinstance(thing, Material):
            textures = prepared.textures.get(id(thing)) or TexturePages([thing])
            if len(textures.page_kinds):
                self.stream(registration, textures)
            registration.word = write_appearance(
                writer, textures.appearance, registration.first_entry
            )
            registration.features = _features_of(textures.appearance)
        elif isinstance(thing, PartSet):
            registration.word = writer.put(thing.words)
        else:
            assert isinstance(thing, PageSource)
            self.stream(registration, thing)

    def stream(
        self, registration: Registration, source: PageSource, catalog: Catalog | None = None
    ) -> None:
        """Put a source's pages in the page table, for as long as the registration lasts."""
        face_pages = catalog.face_pages if catalog else None
        if catalog:
            registration.features |= Feature.PAGED | _features_of(catalog.appearance)
        page_count = len(source.page_kinds)
        self._pages.allocate_slots()
        streamed = source
        if isinstance(source, Asset) and profile_of(self._pages.slots.device).decodes_pages:
            streamed = PackedAsset(source)
        number = registration.source = self._streamer.register(streamed)
        registration.first_entry = self._pages.add_source(number, source.page_kinds, face_pages)
        if isinstance(source, Asset):
            registration.undo.callback(source.close)
        registration.undo.callback(self._pages.remove_source, number, page_count)
        registration.undo.callback(self._streamer.release, number)

    def pool(self, registration: Registration, mesh: Mesh, prepared: Prepared) -> MeshHandle:
        """Like `stream`, for a mesh in the geometry pool."""
        handle = registration.handle = self._meshes.add(mesh, prepared.vertices.get(id(mesh)))
        entry = registration.first_entry = self._pages.add_mesh(handle.row)
        self.meshes_by_row[handle.row] = registration
        self.new_meshes.append(handle)
        registration.undo.callback(self._retire_mesh, handle, entry)
        return handle

    def _retire_mesh(self, handle: MeshHandle, entry: int) -> None:
        del self.meshes_by_row[handle.row]
        self._pages.table.free(entry, MESH_ENTRIES)
        self._meshes.remove(handle)

    def _register_chain(
        self, registration: Registration, chain: LodChain, writer: TableWriter, prepared: Prepared
    ) -> None:
        levels = [self.use(registration, mesh, prepared) for mesh in chain.meshes]
        center = chain.bounds.mean(axis=0)
        offsets = np.array([level.placed.center for level in levels]) - center
        matrices = np.dstack([np.broadcast_to(np.eye(3), (len(levels), 3, 3)), offsets])
        parts = writer.put(part_records(matrices, [level.word for level in levels], 0))
        radii = np.linalg.norm(offsets, axis=1) + [level.placed.radius for level in levels]
        registration.placed = Placed(parts, 1, center, float(radii.max()))
        registration.triangle_count = chain.triangle_count

    def use(self, user: Registration, thing: Registrable, prepared: Prepared) -> Registration:
        used = self.acquire(thing, prepared)
        user.undo.callback(self.release, used)
        user.features |= used.features
        return used

    def _allocate(self, registration: Registration, count: int) -> int:
        start = self.tables.allocate(count)
        registration.undo.callback(self.tables.free, start, count)
        return start


def _features_of(appearance: Appearance) -> int:
    materials = appearance.materials
    return int(
        Feature.TEXTURES * bool((materials["textures"] != NONE).any())
        | Feature.OTHER_MAPS * bool((materials["textures"][:, 1:] != NONE).any())
        | Feature.NORMAL_MAPS * bool((materials["textures"][:, 2] != NONE).any())
        | Feature.MASKS
        * bool((materials["mask"] != NONE).any() or materials["vertex_cutoff"].any())
        | Feature.BLENDS * bool((materials["flags"] & MaterialFlag.BLEND).any())
        | Feature.ONE_SIDED * bool((materials["flags"] & MaterialFlag.ONE_SIDED).any())
    )
