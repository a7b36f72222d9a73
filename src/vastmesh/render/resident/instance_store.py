"""Instances on the GPU: spheres and seeds to cull by, transforms, and parameters beside them."""

import math
import threading
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from vastmesh.core.arrays import Array
from vastmesh.core.errors import InputError
from vastmesh.core.loops import RowLoop
from vastmesh.core.pages.layout import NONE, PARAMETERS
from vastmesh.core.runs import ranks
from vastmesh.gpu import Device, SplitBuffer
from vastmesh.gpu.scatter import Scatterer
from vastmesh.meshpool.allocator import RangeAllocator
from vastmesh.render.records import BATCH, BLOCK, BLOCK_SLOTS, FULL_DENSITY, TRANSFORM, Rule
from vastmesh.render.resident.catalog_tables import Placed
from vastmesh.render.resident.held_overrides import NO_OVERRIDE_FIELDS
from vastmesh.render.view_states import Worlds
from vastmesh.scene import CullSettings
from vastmesh.scene.instances import Instances, Patch

_ROW_BYTES = {"spheres": 16, "seeds": 4, "transforms": TRANSFORM.itemsize}
_REMOVED = np.array([0, 0, 0, -1], np.float32)
_ROWS_AT_ONCE = 1 << 17
_LARGEST_FLOAT = float(np.finfo(np.float32).max)

_thread = threading.local()


@dataclass(eq=False)
class Span:
    """A batch's rows in the store, and what they hold."""

    instances: Instances
    placed: Placed
    capacity: int
    first: int
    first_parameters: int
    has_fades: bool = False


class InstanceStore:
    def __init__(self, device: Device, scatterer: Scatterer) -> None:
        self.buffers = {
            name: SplitBuffer(device, f"instances' {name}", 4096)
            for name in ("spheres", "seeds", "transforms", "parameters")
        }
        self.uploaded_rows = 0
        self._scatterer = scatterer
        self._rows = RangeAllocator(1 << 32)
        self._parameter_rows = RangeAllocator(1 << 32)
        self._lanes: dict[int, tuple[int, int, int]] = {}
        """The rows for each lane's worlds: how many, the first, and the first of parameters."""

    def put(self, span: Span | None, instances: Instances, placed: Placed) -> Span:
        """Return a span that holds `instances`, uploading only what `span` lacks of them."""
        count = len(instances.ids)
        patches = None
        if span and span.placed is placed and count <= span.capacity:
            patches = instances.patches_since(span.instances)
        if span is None or patches is None:
            has_grown = span is not None and count > span.capacity
            self.free(span)
            span = self._allocate(instances, placed, count + count // 2 * has_grown)
            removed = Patch(np.flatnonzero(~instances.alive), None, None)
            patches = (instances.base, *instances.patches, removed)
        span.instances = instances
        for patch in patches:
            for start in range(0, len(patch.rows), _ROWS_AT_ONCE):
                piece = (None if a is None else a[start : start + _ROWS_AT_ONCE] for a in patch)
                self._upload(span, Patch(*piece))  # type: ignore[arg-type]
        return span

    def free(self, span: Span | None) -> None:
        if span is not None:
            self._rows.free(span.first, span.capacity)
            if span.first_parameters != NONE:
                self._parameter_rows.free(span.first_parameters, span.capacity)

    def _allocate(self, instances: Instances, placed: Placed, capacity: int) -> Span:
        capacity = max(capacity, 1)
        first = self._take(self._rows, capacity, **_ROW_BYTES)
        first_parameters = NONE
        if instances.has_parameters:
            first_parameters = self._take(
                self._parameter_rows, capacity, parameters=PARAMETERS.itemsize
            )
        return Span(instances, placed, capacity, first, first_parameters)

    def _take(self, rows: RangeAllocator, count: int, **row_bytes: int) -> int:
        first = rows.allocate(count)
        assert first is not None
        for name, size in row_bytes.items():
            buffer = self.buffers[name]
            if rows.cursor * size > buffer.size_bytes:
                buffer.grow(max(rows.cursor * size, buffer.size_bytes // 32 * 48))
        return first

    def put_worlds(self, lane: int, worlds: Worlds, models: Array) -> tuple[int, int]:
        """Replace a lane's worlds, and return their first row and their first row of parameters.

        `models` has the bounding sphere of the model in each of one world's rows.
        """
        count, size = worlds.ids.size, self._lanes.get(lane, (0, 0, 0))[0]
        if count > size:
            if size:
                self._rows.free(self._lanes[lane][1], size)
                self._parameter_rows.free(self._lanes[lane][2], size)
            first = self._take(self._rows, count, **_ROW_BYTES)
            others = self._take(self._parameter_rows, count, parameters=PARAMETERS.itemsize)
            self._lanes[lane] = count, first, others
        _, first, first_parameters = self._lanes[lane]
        models = np.tile(models, (len(worlds.ids), 1))
        models[worlds.is_hidden.ravel(), 3] = -1
        columns = worlds.transforms.reshape(-1, 3, 4), models, worlds.ids.ravel()
        for start in range(0, count, _ROWS_AT_ONCE):
            piece = [column[start : start + _ROWS_AT_ONCE] for column in columns]
            self._write_rows(first + start + np.arange(len(piece[0])), *piece)
        if worlds.parameters is None:
            return first, NONE
        self.buffers["parameters"].write(
            first_parameters * PARAMETERS.itemsize, worlds.parameters.ravel()
        )
        return first, first_parameters

    def _write_rows(self, rows: Array, transforms: Array, models: Array, ids: Array) -> None:
        spheres, records, mixed = (array[: len(rows)] for array in _staging())
        seeds, record_ids = np.empty(len(rows), np.uint32), records.view(np.int32)[:, -1]
        outputs = spheres, records, record_ids, mixed, mixed.view((np.uint32, 2)), seeds
        _pack.in_threads((transforms, models, ids, *outputs))
        packed = {"spheres": spheres, "seeds": seeds, "transforms": records}
        self._scatterer.write(rows, {self.buffers[name]: data for name, data in packed.items()})

    def _upload(self, span: Span, patch: Patch) -> None:
        rows, transforms, parameters = patch
        write, buffers = self._scatterer.write, self.buffers
        self.uploaded_rows += len(rows)
        if transforms is not None:
            model = np.array([[*span.placed.center, span.placed.radius]])
            models = np.broadcast_to(model, (len(rows), 4))
            self._write_rows(span.first + rows, transforms, models, span.instances.ids_of(rows))
        if parameters is not None:
            write(span.first_parameters + rows, {buffers["parameters"]: parameters})
            span.has_fades |= bool(parameters["fade"].min() < 1)
        if transforms is None and parameters is None:
            write(span.first + rows, {buffers["spheres"]: np.tile(_REMOVED, (len(rows), 1))})


def _staging() -> tuple[Array, Array, Array]:
    """Return this thread's arrays for `_pack`. Fresh memory would cost more than filling it."""
    if not hasattr(_thread, "staging"):
        widths = (4, TRANSFORM.itemsize // 4)
        floats = (np.empty((_ROWS_AT_ONCE, width), np.float32) for width in widths)
        _thread.staging = (*floats, np.empty(_ROWS_AT_ONCE))
    staging: tuple[Array, Array, Array] = _thread.staging
    return staging


@RowLoop
def _pack(
    transforms: Array,
    models: Array,
    ids: Array,
    spheres: Array,
    records: Array,
    record_ids: Array,
    mixed: Array,
    mixed_words: Array,
    seeds: Array,
) -> None:
    """`models` holds each row's model's sphere. A negative radius hides the instance.

    A seed, for `density`, comes from the bits of a number that differs between positions.
    """
    for i in range(len(transforms)):
        m, center, radius = transforms[i], models[i], models[i, 3]
        mixed[i] = m[0, 3] * math.pi + m[1, 3] * math.e + m[2, 3] * math.sqrt(2) + 0.0
        seeds[i], record_ids[i] = mixed_words[i, 0] ^ mixed_words[i, 1], ids[i]
        xx = yy = zz = xy = xz = yz = 0.0
        for row in range(3):
            x, y, z = m[row, 0], m[row, 1], m[row, 2]
            place = x * center[0] + y * center[1] + z * center[2] + m[row, 3]
            spheres[i, row] = place
            records[i, 4 * row], records[i, 4 * row + 1], records[i, 4 * row + 2] = x, y, z
            records[i, 4 * row + 3] = place - np.float64(spheres[i, row])
            xx, yy, zz = xx + x * x, yy + y * y, zz + z * z
            xy, xz, yz = xy + x * y, xz + x * z, yz + y * z
        # By Gershgorin's theorem; exact for a rotation with any scales.
        xy, xz, yz = abs(xy), abs(xz), abs(yz)
        stretch = math.sqrt(max(xx + xy + xz, yy + xy + yz, zz + xz + yz))
        spheres[i, 3] = radius * stretch if radius >= 0 else -1.0


def batch_record(
    span: Span | None,
    placed: Placed,
    cull: CullSettings,
    sway: float = 0.0,
    *,
    is_chain: bool = False,
    blends: bool = False,
    overrides: Mapping[str, int] = NO_OVERRIDE_FIELDS,
) -> bytes:
    """Return a batch's `BATCH` record. A foliage layer has no span."""
    fade_start = cull.cull_distance if cull.fade_start is None else cull.fade_start
    fade_length = cull.cull_distance - fade_start
    distances = [_square(distance) for distance in cull.lod_distances]
    fields = {
        "first_instance": span.first if span else NONE,
        "first_parameters": span.first_parameters if span else NONE,
        "rows_per_world": 0,
        "parts": placed.parts,
        "part_count": placed.part_count,
        "parts_per_level": is_chain,
        "density": round(cull.density * FULL_DENSITY),
        "cull_distance_squared": _square(cull.cull_distance),
        "fade_start": min(fade_start, _LARGEST_FLOAT),
        "fade_per_unit": min(1 / fade_length, _LARGEST_FLOAT) if fade_length > 0 else 0,
        "sway": sway,
        "center": placed.center,
        "radius": placed.radius,
        **overrides,
        "rules": overrides["rules"] | Rule.BLENDS * blends,
        "lod_count": len(distances),
        "lod_distances_squared": distances + [0] * (BATCH[-1].shape[0] - len(distances)),
    }
    return np.array(tuple(fields[name] for name in BATCH.names or ()), BATCH).tobytes()


def _square(distance: float) -> float:
    """Rounded as a shader rounds the square of a position, so that a boundary is met exactly."""
    return min(float(np.float32(min(distance, 1e30))) ** 2, _LARGEST_FLOAT)


def block_records(slot_counts: Array) -> Array:
    """Return the blocks that cover so many slots of each batch."""
    if slot_counts.max(initial=0) >= 1 << 32:
        raise InputError("a batch's instances times its model's parts must stay below 2³²")
    counts = -(-slot_counts // BLOCK_SLOTS)
    blocks = np.zeros(counts.sum(), BLOCK)
    blocks["batch"] = batches = np.arange(len(counts)).repeat(counts)
    first_slots = ranks(counts) * BLOCK_SLOTS
    blocks["first_slot"] = first_slots
    blocks["slot_count"] = np.minimum(slot_counts[batches] - first_slots, BLOCK_SLOTS)
    blocks["cell_page"] = NONE
    return blocks
