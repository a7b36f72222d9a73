"""Gathering cameras into groups whose views share their passes."""

from collections.abc import Iterable, Iterator
from dataclasses import fields
from itertools import pairwise

import numpy as np

from vastmesh.core.cameras.camera import Camera
from vastmesh.core.cameras.camera_array import CameraArray, can_stack
from vastmesh.render.outputs import OUTPUTS
from vastmesh.render.rays.ray_views import needs_own_views
from vastmesh.render.rays.tracer import has_many_triangles
from vastmesh.render.records import MAX_VIEWS
from vastmesh.render.request import Request, checked_camera
from vastmesh.render.truth.boxes import MOST_TABLE_ROWS, table_rows
from vastmesh.render.view_states import MOST_WORLD_ROWS
from vastmesh.scene import Scene
from vastmesh.scene.batch import BatchState
from vastmesh.scene.instances import Instances
from vastmesh.scene.snapshot import Snapshot

_SHARED_PIXELS = 1 << 22
_BATCH_PIXELS = 1 << 23
_WIDEST_PIXEL_BYTES = max(output.pixel.itemsize for output in OUTPUTS.values())
_SHARED_ROWS = 8 * 65535
"""Traced views lie one below the other, and a dispatch has only so many workgroups of 8 rows."""
_SMALL_VIEW_PIXELS = 1 << 18
_FEW_INSTANCES = 4096
_FEW_TRIANGLES = 1 << 21
_SHARED_LIGHT = ("shadows", "lamps", "environment", "exposure", "tone_map")
_SETTINGS = [field.name for field in fields(BatchState) if field.name != "instances"]


def groups_of(
    scene: Scene, cameras: Iterable[Camera], request: Request
) -> Iterator[tuple[list[Snapshot], list[Camera]]]:
    """Each camera sees the scene as it was when the iterable gave that camera."""
    views: list[Camera] = []
    snapshots: list[Snapshot] = []
    edits, room = _Edits(scene.snapshot()), 1
    try:
        for camera in cameras:
            snapshot = scene.snapshot()
            checked_camera(camera)
            if views and not (
                can_stack(camera, views[0])
                and needs_own_views([camera]) == needs_own_views(views[:1])
                and edits.admits(snapshot, len(views))
            ):
                full, snapshots, views = (snapshots, views), [], []
                yield full
            if not views:
                edits, room = _Edits(snapshot), views_in_a_pass(snapshot, request, camera.size)
            snapshots.append(snapshot)
            views.append(camera)
            if len(views) == room:
                full, snapshots, views = (snapshots, views), [], []
                yield full
    except Exception:
        if views:  # The cameras before a bad one still get their frames.
            yield snapshots, views
        raise
    if views:
        yield snapshots, views


def slices_of(cameras: CameraArray, most: int) -> Iterator[slice]:
    """Cut a batch into groups. A narrow view would be traced in the company of a wide one."""
    changes = (np.flatnonzero(np.diff(cameras.are_wide)) + 1).tolist()
    for first, end in pairwise([0, *changes, len(cameras)]):
        yield from (slice(i, min(i + most, end)) for i in range(first, end, most))


def batch_pixels(binding_limit_bytes: int) -> int:
    """Return the most pixels in a pass of `render_batch`, whose buffers must be bound whole."""
    return min(binding_limit_bytes // _WIDEST_PIXEL_BYTES, _BATCH_PIXELS)


def views_in_a_pass(
    snapshot: Snapshot, request: Request, size: tuple[int, int], most_pixels: int = _SHARED_PIXELS
) -> int:
    pixels = size[0] * size[1]
    if pixels > _SMALL_VIEW_PIXELS and _hides_much(snapshot, request, pixels):
        return 1
    by_tables = MOST_TABLE_ROWS // (table_rows(request, snapshot) or 1)
    return max(min(most_pixels // pixels, _SHARED_ROWS // size[1], MAX_VIEWS, by_tables), 1)


def _hides_much(snapshot: Snapshot, request: Request, pixels: int) -> bool:
    """Return whether a large view gains more from occlusion culling, which groups go without."""
    instances, triangles = snapshot.batches.counts
    if request.may_be_traced and has_many_triangles(triangles, pixels):
        return False
    return triangles > _FEW_TRIANGLES and (instances > _FEW_INSTANCES or request.max_error == 0)


class _Edits:
    """Follows what changes between snapshots, as long as `ViewStates` can hold it."""

    def __init__(self, first: Snapshot) -> None:
        self._last = first
        self._row_counts: dict[int, int] = {}

    def admits(self, snapshot: Snapshot, view_count: int) -> bool:
        last, self._last = self._last, snapshot
        if snapshot != last:
            varied = {"batches": last.batches, "lighting": last.lighting, "time": last.time}
            if snapshot._replace(**varied) != last or not self._follows(last, snapshot):  # type: ignore[arg-type]
                return False
        return sum(self._row_counts.values()) * (view_count + 1) <= MOST_WORLD_ROWS

    def _follows(self, last: Snapshot, snapshot: Snapshot) -> bool:
        states = last.batches.states
        if any(getattr(last.lighting, n) != getattr(snapshot.lighting, n) for n in _SHARED_LIGHT):
            return False
        if last.batches is snapshot.batches:
            return True
        if states.keys() != snapshot.batches.states.keys():
            return False
        old_clouds, clouds = last.batches.clouds, snapshot.batches.clouds
        if clouds and clouds != old_clouds and clouds.spans_heights_under(snapshot.point_style):
            return False
        for key, new in snapshot.batches.states.items():
            if new is (old := states[key]):
                continue
            a, b = old.instances, new.instances
            if not (isinstance(a, Instances) and isinstance(b, Instances)):
                return False
            is_same = all(getattr(old, name) is getattr(new, name) for name in _SETTINGS)
            if not is_same or len(a.ids) != len(b.ids):
                return False
            self._row_counts[key] = len(a.ids)
        return True
