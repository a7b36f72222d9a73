"""Both pools as a pass sees them: what it may read, what it used, and loading what it lacked."""

from typing import NamedTuple

import numpy as np

from vastmesh.core.arrays import Array
from vastmesh.gpu import Device
from vastmesh.gpu.shaders import Buffers
from vastmesh.meshpool import GeometryPool, MeshHandle
from vastmesh.render.records import PIXEL_NEED
from vastmesh.render.resident.page_pool import LINKED, POOL_MESH, RESIDENT, SLOT, PagePool
from vastmesh.render.resident.registry import Registry
from vastmesh.streaming import PageStreamer, StreamingLimits

NO_ENTRIES: Array = np.empty(0, np.intp)

CELL_PRIORITY = 32.0
"""A foliage cell in view is worth geometry that is this many pixels off; a near one, twice."""

_MESHES_QUEUED_UNSEEN = 128
_UNUSED = NO_ENTRIES, np.empty(0)


class Needs(NamedTuple):
    """The page table entries that a pass reported, and the feedback on each."""

    entries: Array
    feedback: Array

    def where(self, chosen: Array) -> "Needs":
        return Needs(self.entries[chosen], self.feedback[chosen])

    @property
    def priorities(self) -> Array:
        """Errors in pixels, or what a texture tile is worth on that scale."""
        as_floats = self.feedback.view(np.float32)
        return np.where(self.feedback < PIXEL_NEED, as_floats, np.float32(1))


NO_NEEDS = Needs(NO_ENTRIES, np.empty(0, np.uint32))


class Tickets(NamedTuple):
    pages: int
    meshes: int | None


class Pools:
    def __init__(
        self,
        device: Device,
        budget_bytes: int,
        mesh_budget: int | str | None,
        limits: StreamingLimits,
    ) -> None:
        self.device = device
        self._prelude: tuple[Array, Array] | None = None
        self._settings = mesh_budget, limits
        self.pages = PagePool(device, budget_bytes)
        self.streamer = PageStreamer(budget_bytes, self.pages, limits=limits)
        self.meshes = GeometryPool(mesh_budget, device=device)
        self.registry = Registry(self.streamer, self.pages, self.meshes)

    def twin(self) -> "Pools":
        """Return empty pools with the same settings."""
        return Pools(self.device, self.streamer.residency.budget_bytes, *self._settings)

    def restart(self, device: Device, budget_bytes: int) -> None:
        """Go on with an empty page pool; on a new device, with an empty geometry pool too."""
        self.streamer.reset(budget_bytes)
        self._prelude = None
        self.pages.restart(device, budget_bytes)
        if device is not self.device:
            self.device = device
            self.meshes.rebuild(device)

    def begin_pass(self) -> Tickets:
        """Bring the GPU's tables up to date. What they name stays put until `end_pass`."""
        registry, mesh_ticket = self.registry, None
        if registry.meshes_by_row:
            for handle in registry.new_meshes[:_MESHES_QUEUED_UNSEEN]:
                self.meshes.request(handle)
            mesh_ticket = self.meshes.begin_frame()
            for row, region in self.meshes.take_changes().items():
                if row in registry.meshes_by_row:
                    self.pages.place_mesh(registry.meshes_by_row[row].first_entry, region)
        registry.new_meshes.clear()
        for mirror in (registry.tables, self.pages.table, self.pages.slot_pages):
            mirror.upload(self.device)
        return Tickets(self.streamer.begin_frame(), mesh_ticket)

    def end_pass(
        self,
        tickets: Tickets,
        needs: Needs,
        held_slots: Array = NO_ENTRIES,
        *,
        is_prelude: bool = False,
    ) -> Array:
        """Report what a finished pass used: what it needed and had, and `held_slots`.

        Returns the entries of the pages among its needs.
        """
        if tickets.meshes is not None:
            rows, needs = self._meshes_and_pages(needs)
            self.meshes.end_frame(tickets.meshes, rows)
        used = self._used(needs, held_slots, is_prelude) if self.pages.has_sources else _UNUSED
        self.streamer.end_frame(tickets.pages, *used)
        return needs.entries

    def _meshes_and_pages(self, needs: Needs) -> tuple[Array, Needs]:
        """Return the rows of the pool meshes among some needs, and the rest."""
        sources, indices = self.pages.keys.take(needs.entries, axis=0).T
        if not self.pages.has_sources:
            return indices, NO_NEEDS
        is_mesh = sources == POOL_MESH
        return indices[is_mesh], needs.where(~is_mesh)

    def _used(self, needs: Needs, held_slots: Array, is_prelude: bool) -> tuple[Array, Array]:
        """Return the slots that a pass used, and what each is worth.

        What a prelude used counts as used by the next pass too, or it would look idle after that.
        """
        words = self.pages.table.words[needs.entries]
        is_resident = (words & RESIDENT).astype(bool)
        slots, priorities = words[is_resident] & SLOT, needs.priorities[is_resident]
        if len(held_slots):
            # No missing cell outranks one that is held, or the two would take turns for ever.
            slots = np.concatenate([slots, held_slots])
            priorities = np.concatenate([priorities, np.full(len(held_slots), 2 * CELL_PRIORITY)])
        if self._prelude and not is_prelude:
            best = np.zeros(self.streamer.residency.slot_count)
            best[self._prelude[0]] = self._prelude[1]
            best[slots] = np.maximum(best[slots], priorities)
            slots = np.concatenate([self._prelude[0], slots])
            priorities = best[slots]
        self._prelude = (slots, priorities) if is_prelude else None
        return slots, priorities

    def buffers(self, with_meshes: bool) -> Buffers:
        meshes = {}
        if with_meshes:
            meshes = {"pool_vertices": self.meshes.vertices, "pool_indices": self.meshes.indices}
        return {
            "pages": self.pages.slots,
            "tables": self.registry.tables.upload(self.device),
            "page_table": self.pages.table.upload(self.device).shards[0],
            "slot_pages": self.pages.slot_pages.upload(self.device).shards[0],
            **meshes,
        }

    def holds(self, entries: Array, *, linked: bool = False) -> Array:
        """Return which entries are resident; with `linked`, which an interactive frame can draw."""
        return np.asarray(self.pages.table.words[entries] & (LINKED if linked else RESIDENT) != 0)

    def error_px(self, lacking: Needs) -> float:
        """Return the largest error that drawing without these pages of geometry left on screen."""
        return float(lacking.priorities[self.pages.holds_geometry[lacking.entries]].max(initial=0))

    def want(self, lacking: Needs) -> None:
        """Ask for what an interactive frame lacked."""
        keys = self.pages.keys[lacking.entries]
        is_mesh = keys[:, 0] == POOL_MESH
        self.streamer.want(keys[~is_mesh], lacking.priorities[~is_mesh])
        order = np.argsort(lacking.feedback[is_mesh])[::-1]
        for handle in self._handles(keys[is_mesh, 1][order]):
            if not self.meshes.request(handle):
                break

    def retire_drawn(self, needs: Needs) -> Needs:
        """Let a finished frame's later passes skip what this one drew, and return the rest."""
        is_open = ~self.holds(needs.entries) | (needs.feedback >= PIXEL_NEED)
        self.pages.mark_done(needs.entries[~is_open])
        return needs.where(is_open)

    def fetch(self, wanted: Needs, keep_slots: Array = NO_ENTRIES) -> None:
        """Load as much as fits, the most needed first. No pass may be in flight."""
        keys = self.pages.keys[wanted.entries[np.argsort(~wanted.feedback, kind="stable")]]
        is_mesh = keys[:, 0] == POOL_MESH
        self.streamer.fetch(keys[~is_mesh], keep_slots=keep_slots)
        if is_mesh.any():
            self.meshes.fetch(self._handles(keys[is_mesh, 1]))

    def count_pages(self, reports: list[Array]) -> int:
        """Return how many distinct pages some lists of distinct entries name."""
        if len(reports) == 1:
            return len(reports[0])
        is_named = np.zeros(len(self.pages.keys), bool)
        for entries in reports:
            is_named[entries] = True
        return int(np.count_nonzero(is_named))

    def count_meshes(self, entries: Array) -> int:
        if not (len(entries) and self.registry.meshes_by_row):
            return 0
        return int(np.count_nonzero(self.pages.keys[entries, 0] == POOL_MESH))

    def close(self) -> None:
        self.streamer.close()
        self.meshes.close()

    def _handles(self, rows: Array) -> list[MeshHandle]:
        handles = (self.registry.meshes_by_row[row].handle for row in rows.tolist())
        return [handle for handle in handles if handle]
