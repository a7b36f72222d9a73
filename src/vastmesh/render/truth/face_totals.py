"""From images to sums or votes for each face. They are added up on the GPU, and read once."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from vastmesh.core.arrays import Array, numbers_or_bools
from vastmesh.core.cameras.camera import Camera
from vastmesh.core.errors import InputError, warn
from vastmesh.core.sizes import MIB
from vastmesh.gpu import Buffer
from vastmesh.gpu.device import UNIFORM
from vastmesh.gpu.program import Dispatch
from vastmesh.render.frames.loop import FrameLoop
from vastmesh.render.frames.runner import PassRunner
from vastmesh.render.frames.stages import Stage, Steps
from vastmesh.render.frames.task import FrameTask
from vastmesh.render.outputs import OUTPUTS
from vastmesh.render.passes import resolve
from vastmesh.render.records import DISPATCH_ROW, Shading, pack_adding
from vastmesh.render.request import Request
from vastmesh.render.resident.gpu_scene import GpuScene
from vastmesh.render.view_states import SHARED
from vastmesh.render.views import Window
from vastmesh.scene.snapshot import Snapshot

MOST_CHANNELS = 1024

_REQUEST = Request(("model_face",), 0.0, 1, Shading.UNLIT)
_SPAN = 8
_HEAD_WORDS = 3
_SHARD_BYTES = 1024 * MIB
_READ_BYTES = 64 * MIB
_MOST_COUNT = 2**32 - 1
_UNIT_EXPONENT = 156
"""The biased exponent at which a sum of floats counts whole numbers."""


@dataclass(frozen=True, eq=False)
class FaceTotals:
    """What some cameras saw of each face of a model."""

    cameras: Array
    """(F,) int32: how many show it."""
    pixels: Array
    """(F,) int64: in how many pixels, all told."""
    sums: Array | None
    """(F,) or (F, C) float64, of those pixels' values."""
    votes: Array | None
    """(F, classes) uint32: how many of those pixels have each label."""

    @property
    def means(self) -> Array:
        """Of each face's pixels; NaN where there are none."""
        if self.sums is None:
            raise InputError("there are no means: give images, and no classes")
        with np.errstate(invalid="ignore"):
            return np.asarray((self.sums.T / self.pixels).T)

    @property
    def labels(self) -> Array:
        """(F,) int32: the class with the most votes, the lowest of equals; -1 without a vote."""
        if self.votes is None:
            raise InputError("there are no labels: give label images, and classes")
        return np.where(self.votes.any(axis=1), self.votes.argmax(axis=1), -1).astype(np.int32)


class Accumulator:
    """The totals of one call. The GPU's are integers, moved to the host before any can overflow."""

    def __init__(self, batch_key: int, face_count: int, classes: int) -> None:
        self.batch_key, self._face_count, self._classes = batch_key, face_count, classes
        self._channel_shape: tuple[int, ...] | None = None
        self._shards: list[tuple[Buffer, slice]] = []
        self._view = self._pixel_count = self._channels = 0
        self._has_floats = False
        self._totals = FaceTotals(
            np.zeros(face_count, np.int32),
            np.zeros(face_count, np.int64),
            None,
            np.zeros((face_count, classes), np.uint32) if classes else None,
        )

    def checked(self, image: ArrayLike, camera: Camera) -> Array:
        """Return the next view's image, as a type that the kernel reads."""
        name, shape = f"the image of view {self._view}", camera.size[::-1]
        shapes = [shape] if self._classes else [shape, (*shape, None)]
        array = numbers_or_bools(image, name, *shapes)
        if self._channel_shape is None:
            self._channel_shape, self._channels = array.shape[2:], math.prod(array.shape[2:])
        if array.shape[2:] != self._channel_shape or not 0 < self._channels <= MOST_CHANNELS:
            raise InputError(f"{name} must have the first's channels, from 1 to {MOST_CHANNELS:,}")
        if self._classes and array.dtype.kind == "f":
            raise InputError(f"{name} must hold whole numbers, since it has labels")
        mask = np.ma.getmask(image)
        is_plain = not (self._has_floats or mask.any())
        if array.dtype in (np.uint8, np.uint16, np.int32) and is_plain:
            return array
        if self._classes:
            is_vote = (array >= 0) & (array < self._classes) & ~mask
            return np.where(is_vote, array.astype(np.int32), -1)
        if is_plain and array.dtype.kind != "f" and -(2**31) <= array.min() <= array.max() < 2**31:
            return array.astype(np.int32)
        with np.errstate(over="ignore"):
            floats = array.astype(np.float32, copy=False)
        return np.where(mask, np.nan, floats) if mask.any() else floats

    def begin_view(self, runner: PassRunner, image: Array | None, pixel_count: int) -> None:
        has_floats = image is not None and image.dtype.kind == "f"
        if has_floats != self._has_floats or self._pixel_count + pixel_count > _MOST_COUNT:
            self._move_to_host(runner)
        self._has_floats, self._view = has_floats, self._view + 1
        self._pixel_count += pixel_count
        if not self._shards:
            step = min(runner.device.binding_limit_bytes, _SHARD_BYTES) // (4 * self._face_words)
            for start in range(0, self._face_count, step):
                faces = slice(start, min(start + step, self._face_count))
                size_bytes = 4 * self._face_words * (faces.stop - start)
                self._shards.append((runner.device.buffer("faces' totals", size_bytes), faces))

    def add(
        self, runner: PassRunner, seen: Buffer, batch: int, pixel_count: int, bits: int
    ) -> None:
        scratch = runner.scratch
        groups = DISPATCH_ROW, -(-pixel_count // (DISPATCH_ROW * 64 * _SPAN))
        dispatches = [
            Dispatch("faces", "face_totals", "add_to_faces", groups, (0, step))
            for step in range(0 if self._has_floats else 2, 3)
        ]
        for shard, faces in self._shards:
            record = pack_adding(
                batch=batch,
                first_face=faces.start,
                face_count=faces.stop - faces.start,
                face_words=self._face_words,
                view=self._view,
                pixel_count=pixel_count,
                channels=self._channels,
                bits=bits,
                classes=self._classes,
                has_floats=self._has_floats,
            )
            buffers = {
                "adding": scratch.filled("adding", record, UNIFORM),
                "image": scratch.sized("image", 4),
                "out_model_face": seen,
                "totals": shard,
            }
            runner.binder.bind(dispatches, {"SPAN": _SPAN}, buffers).submit()

    def totals(self, loop: FrameLoop) -> FaceTotals:
        self._move_to_host(loop.runner)
        votes = self._totals.votes
        if votes is None or self._classes != 2 or votes[:, 1].any():
            return self._totals
        if skipped := int(self._totals.pixels.sum() - votes.sum()):
            warn(
                f"no pixel voted for class 1, and {skipped:,} had no class; if the masks are "
                "black and white, pass `mask > 0`"
            )
        return self._totals

    @property
    def _face_words(self) -> int:
        return _HEAD_WORDS + (self._classes or (2 + self._has_floats) * self._channels)

    def _move_to_host(self, runner: PassRunner) -> None:
        if self._totals.sums is None and self._channel_shape is not None and not self._classes:
            sums = np.zeros((self._face_count, *self._channel_shape))
            self._totals = FaceTotals(self._totals.cameras, self._totals.pixels, sums, None)
        totals, face_bytes = self._totals, 4 * self._face_words
        step = max(_READ_BYTES // face_bytes, 1)
        while self._shards:
            shard, held = self._shards.pop()
            for start in range(held.start, held.stop, step):
                faces = slice(start, min(start + step, held.stop))
                span = (faces.stop - start) * face_bytes, (start - held.start) * face_bytes
                words = (
                    runner.device.read(shard, *span).view(np.uint32).reshape(faces.stop - start, -1)
                )
                totals.cameras[faces] += words[:, 1].view(np.int32)
                totals.pixels[faces] += words[:, 2]
                values = words[:, _HEAD_WORDS:]
                if totals.votes is not None:
                    totals.votes[faces] += np.minimum(values, ~totals.votes[faces])
                if totals.sums is not None:
                    fixed, exponents = np.hsplit(values, [2 * self._channels])
                    sums = fixed.view(np.int64).astype(np.float64)
                    if self._has_floats:
                        sums = np.ldexp(sums, (exponents >> 8).view(np.int32) - _UNIT_EXPONENT)
                    totals.sums[faces] += sums.reshape(-1, *totals.sums.shape[1:])
        self._pixel_count = 0
        runner.binder.recent.clear()


class AccumulateTask(FrameTask):
    """Draws a view's faces, and adds its image to them. Only one may run at a time."""

    def __init__(
        self,
        snapshot: Snapshot,
        camera: Camera,
        image: Array | None,
        accumulator: Accumulator,
        loop: FrameLoop,
        scene: GpuScene,
        lane: int,
    ) -> None:
        super().__init__(snapshot, [camera], SHARED, _REQUEST, None, loop, scene, lane)
        self._image, self._accumulator = image, accumulator
        if image is not None:
            self._widest_bytes = max(image[0, 0].nbytes, OUTPUTS["model_face"].pixel.itemsize)
        accumulator.begin_view(loop.runner, image, camera.size[0] * camera.size[1])

    def _results_of(self, window: Window, outputs: tuple[str, ...]) -> Iterator[Stage]:
        yield Stage("image", partial(self._upload, window))  # while the faces are drawn
        yield Stage("outputs", partial(self._add, window))

    def _upload(self, window: Window) -> Steps:
        if self._image is not None:
            x, y, width, height = window
            data = (
                np.ascontiguousarray(self._image[y : y + height, x : x + width]).ravel().view("u1")
            )
            whole = np.pad(data, (0, -len(data) % 4)) if len(data) % 4 else data
            self._loop.runner.scratch.filled("image", whole)
        return ()

    def _add(self, window: Window) -> Steps:
        runner, pixel_count = self._loop.runner, window.width * window.height
        seen = resolve.target(runner.scratch, self._lane, "model_face", pixel_count)
        batch = self._scene.number_of(self._accumulator.batch_key)
        bits = 32 if self._image is None else 8 * self._image.itemsize
        self._accumulator.add(runner, seen, batch, pixel_count, bits)
        return ()
