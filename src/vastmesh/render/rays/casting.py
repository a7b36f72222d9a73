"""`cast` and `occluded`: rays that users give, in batches of bounded size."""

import math
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from vastmesh.core.arrays import Array, numeric_array
from vastmesh.core.cameras.ray_table import checked_directions
from vastmesh.core.errors import InputError
from vastmesh.render.frame import FrameStats, Outputs
from vastmesh.render.frames.loop import FrameLoop
from vastmesh.render.frames.stages import Stage
from vastmesh.render.frames.task import FrameTask
from vastmesh.render.outputs import OUTPUTS
from vastmesh.render.rays.ray_views import CastRays
from vastmesh.render.request import Request
from vastmesh.render.resident.gpu_scene import GpuScene
from vastmesh.render.view_states import SHARED
from vastmesh.render.views import Window
from vastmesh.scene import Lighting
from vastmesh.scene.snapshot import Snapshot

_BATCH_RAYS = 1 << 20
_BLOCK_RAYS = 1 << 16
"""That a thread prepares at once."""
_FARTHEST_ORIGIN = 1e15


@dataclass(frozen=True, eq=False, repr=False)
class Hits(Outputs):
    """What rays hit. Each array has the rays' shape where a frame's has (H, W)."""

    images: Mapping[str, Array]
    """The outputs that were asked for, by name."""
    stats: FrameStats

    def __repr__(self) -> str:
        return f"Hits({', '.join(f'{n}: {a.shape}' for n, a in self.images.items())})"


class CastTask(FrameTask):
    """One batch of rays, drawn as a frame."""

    def __init__(
        self,
        snapshot: Snapshot,
        rays: CastRays,
        request: Request,
        loop: FrameLoop,
        scene: GpuScene,
        lane: int,
    ) -> None:
        snapshot = snapshot._replace(
            grid=None,
            lighting=_without_camera_lamps(snapshot.lighting),
            point_style=replace(snapshot.point_style, eye_dome=0),  # A ray has no neighbours.
        )
        super().__init__(snapshot, rays.cameras, SHARED, request, None, loop, scene, lane, rays)

    def _stages(self) -> Iterator[Stage]:
        return self._stages_of(Window(0, 0, *self._cameras[0].size))


def _without_camera_lamps(lighting: Lighting) -> Lighting:
    fixed = tuple(lamp for lamp in lighting.lamps if not lamp.on_camera)
    return lighting if fixed == lighting.lamps else replace(lighting, lamps=fixed)


class GivenRays:
    """Checked arrays that broadcast to `shape`. Nothing of their full size is made from them.

    Args:
        aims: Directions, or for segments their far ends.
    """

    def __init__(
        self, origins: ArrayLike, aims: ArrayLike, max_distance: ArrayLike, *, are_segments: bool
    ) -> None:
        self._are_segments, self._aim = are_segments, "targets" if are_segments else "directions"
        arrays = [_vectors(origins, "origins"), _vectors(aims, self._aim)]
        reaches = numeric_array(max_distance, "max_distance", *((None,) * n for n in range(33)))
        arrays.append(reaches[..., None])
        try:
            self.shape = np.broadcast_shapes(*(array.shape[:-1] for array in arrays))
        except ValueError:
            shapes = f"origins {arrays[0].shape} and {self._aim} {arrays[1].shape}"
            limits = f", with max_distance {reaches.shape}," * bool(reaches.ndim)
            raise InputError(f"the shapes of {shapes}{limits} do not broadcast") from None
        self.count = math.prod(self.shape)
        self._arrays = arrays

    def batches(self, threads: Executor) -> Iterator[CastRays]:
        """Without rays there is one batch all the same."""
        origin = (
            self._arrays[0].reshape(3).astype(np.float64) if self._arrays[0].size == 3 else None
        )
        if origin is not None:
            _check_points(origin, "origins")
        for first in range(0, max(self.count, 1), _BATCH_RAYS):
            count = min(_BATCH_RAYS, self.count - first)
            batch = CastRays(count, origin, self._are_segments)
            blocks = [slice(i, min(i + _BLOCK_RAYS, count)) for i in range(0, count, _BLOCK_RAYS)]
            list(
                (threads.map if len(blocks) > 1 else map)(partial(self._put, batch, first), blocks)
            )
            yield batch

    def _put(self, batch: CastRays, first: int, rows: slice) -> None:
        start, stop = first + rows.start, first + rows.stop
        origins, aims, reaches = (self._rows(array, start, stop) for array in self._arrays)
        _check_points(origins, "origins")
        if not reaches.min() >= 0:
            raise InputError("max_distance must be 0 or more")
        if self._are_segments:
            _check_points(aims, "targets")
            aims = aims - origins
            reaches = np.sqrt(np.einsum("ni,ni->n", aims, aims))[:, None]
            aims[reaches[:, 0] == 0] = np.nan
        batch.put(rows, origins, checked_directions(aims), reaches[:, 0])

    def gathered(self, batches: Iterable[tuple[Mapping[str, Array], FrameStats]]) -> Hits:
        """Return all batches' hits as one. For segments, `distance` is whether there is any."""
        arrays: dict[str, Array] = {}
        stats: list[FrameStats] = []
        for number, (images, own) in enumerate(batches):
            stats.append(own)
            for name, image in images.items():
                values = image.reshape(-1, *OUTPUTS[name].pixel.shape)
                values = values < np.inf if self._are_segments else values
                if name not in arrays:
                    arrays[name] = np.empty((self.count, *values.shape[1:]), values.dtype)
                place = arrays[name][number * _BATCH_RAYS :][:_BATCH_RAYS]
                place[...] = values[: len(place)]
        times = {step: sum(each.gpu_ms[step] for each in stats) for step in stats[0].gpu_ms}
        total = replace(
            stats[-1], passes=sum(s.passes for s in stats), rays=self.count, gpu_ms=times
        )
        return Hits({n: a.reshape((*self.shape, *a.shape[1:])) for n, a in arrays.items()}, total)

    def _rows(self, array: Array, start: int, stop: int) -> Array:
        """Return some rays' rows of an array as float64, or its one row if all rays share it."""
        width = array.shape[-1]
        if array.size == width:
            rows = array.reshape(1, width)
        elif array.shape[:-1] == self.shape and (array.ndim == 2 or array.flags.c_contiguous):
            rows = array.reshape(-1, width)[start:stop]
        else:
            places = np.unravel_index(np.arange(start, stop), self.shape)
            rows = np.broadcast_to(array, (*self.shape, width))[places]
        return rows.astype(np.float64, copy=False)


def _vectors(value: ArrayLike, name: str) -> Array:
    try:
        return numeric_array(value, name, *((None,) * rank + (3,) for rank in range(32)))
    except InputError as error:
        if "shape" not in str(error):
            raise
        raise InputError(f"{name} must have shape (..., 3), not {np.shape(value)}") from None


def _check_points(points: Array, name: str) -> None:
    if not -_FARTHEST_ORIGIN < points.min() <= points.max() < _FARTHEST_ORIGIN:
        raise InputError(f"{name} must be finite, and within {_FARTHEST_ORIGIN:g} of zero")
