"""The loop that drives all frames: it waits for the oldest pass, and resumes that pass's frame."""

import weakref
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, Protocol, TypeVar

from vastmesh.core.cameras.camera import Camera
from vastmesh.core.cores import core_count
from vastmesh.core.errors import VastmeshError
from vastmesh.cuda import CudaTarget
from vastmesh.gpu import DeviceLostError
from vastmesh.gpu.scatter import Scatterer
from vastmesh.render.frame import GpuMemory
from vastmesh.render.frames.rasteriser import Rasteriser
from vastmesh.render.frames.runner import Pass, PassRunner
from vastmesh.render.lighting.environment import EnvironmentBuffer
from vastmesh.render.lighting.shadows.rest import RecentViews
from vastmesh.render.rays.tracer import Tracer, has_many_triangles
from vastmesh.render.resident.gpu_scene import GpuScene
from vastmesh.render.resident.registry import Feature
from vastmesh.render.resident.residency import Residency
from vastmesh.render.resident.scene_cache import SceneCache
from vastmesh.scene import Scene
from vastmesh.scene.snapshot import Batches

Result_co = TypeVar("Result_co", covariant=True)
Result = TypeVar("Result")

LANES = 3
"""How many tasks run together. Each has a lane, which is a set of targets."""

_QUEUE_BUFFERS = (
    "work",
    "draws",
    "few_draws",
    "feedback",
    "feedback_lists",
    "run_marks",
    "run_starts",
)


class Task(Protocol[Result_co]):
    def passes(self) -> Iterator[Pass]:
        """Submit passes, and yield each one that must finish before the work goes on."""

    def result(self) -> Result_co: ...


MakeTask = Callable[["FrameLoop", GpuScene, int], Task[Result]]
"""From the loop, the scene on the GPU, and a lane."""


@dataclass(eq=False)
class Started(Generic[Result]):
    loop: "FrameLoop"
    task: Task[Result]
    lane: int
    passes: Iterator[Pass]
    awaited: Pass | None = None
    error: VastmeshError | None = None
    is_abandoned: bool = False
    """Set it from any thread, and the task is dropped after its present pass."""


class FrameLoop:
    """Not for two threads at once. After any error but a `VastmeshError`, take its `successor`."""

    def __init__(
        self, residency: Residency, *, occlusion: bool, trace: bool | None, queue_limit: int | None
    ) -> None:
        self.residency = residency
        self.occlusion, self._queue_limit = occlusion, queue_limit
        self.trace = trace
        self.runner = PassRunner(residency)
        self.rasteriser = Rasteriser(self.runner, queue_limit)
        self.tracer = Tracer(self.runner, self.rasteriser.lenses)
        self.scenes = SceneCache(residency, Scatterer(self.runner.scratch), weakref.proxy(self))
        self.threads = ThreadPoolExecutor(min(core_count(), 8), "vastmesh-copy")
        self.compiling: Future[object] | None = None
        """Shaders for a model that an interactive frame has left out meanwhile."""
        self._running: deque[Started[Any]] = deque()
        self.environment = EnvironmentBuffer(self.runner.scratch)
        self.recent_views = RecentViews()

    @cached_property
    def cuda(self) -> CudaTarget:
        return CudaTarget(self.runner.device)

    def start(self, scene: Scene, batches: Batches, make: MakeTask[Result]) -> Started[Result]:
        """Bring the scene up to date, and submit a task's first passes."""
        while len(self._running) >= LANES:
            self._step()
        held = self.scenes.prepare(scene, batches)
        if not self._running:
            self.runner.drop_stale_recordings()
        lane = min(set(range(LANES)) - {running.lane for running in self._running})
        task = make(self, held, lane)
        started = Started(self, task, lane, task.passes())
        self._resume(started)
        return started

    def finish(self, started: Started[Result]) -> Result:
        """Run a task to its end, and the others as far as they come meanwhile."""
        while started in self._running:
            self._step()
        if started.error:
            raise started.error
        return started.task.result()

    def drain(self) -> None:
        """Run all tasks to their ends, so that what they read may change."""
        while self._running:
            self._step()
        self.runner.finish()

    def prefers_rays(self, scene: GpuScene, camera: Camera) -> bool:
        is_dense = has_many_triangles(scene.triangle_count, camera.size[0] * camera.size[1])
        is_dense &= not scene.features & Feature.POINTS  # A ray tests every point in its pixel.
        return is_dense if self.trace is None else self.trace

    def forget_programs(self) -> None:
        self.runner.forget_programs()

    def successor(self) -> "FrameLoop":
        """Return a fresh loop with the same settings.

        An interrupt may have left this one inconsistent, so it is left to the garbage collector.
        """
        twin = self.residency.twin()
        return FrameLoop(
            twin, occlusion=self.occlusion, trace=self.trace, queue_limit=self._queue_limit
        )

    def memory(self) -> GpuMemory:
        residency, runner = self.residency, self.runner
        mirrors = (residency.registry.tables, residency.pages.table, residency.pages.slot_pages)
        queues = runner.scratch.size_bytes(_QUEUE_BUFFERS)
        others = self.rasteriser.lenses.gpu_bytes + runner.readbacks.gpu_bytes
        decoding = transcoder.gpu_bytes if (transcoder := residency.pages.transcoder) else 0
        others += self.tracer.tables.gpu_bytes
        return GpuMemory(
            page_pool=residency.pages.gpu_bytes,
            geometry_pool=residency.meshes.gpu_bytes,
            hierarchies=sum(mirror.gpu_bytes for mirror in mirrors)
            + self.tracer.trees.store.gpu_bytes,
            instances=sum(scene.gpu_bytes for scene in self.scenes.held.values()),
            queues=queues + decoding,
            targets=runner.scratch.gpu_bytes - queues + others,
        )

    def close(self) -> None:
        self._running.clear()
        self.runner.forget_programs()
        with suppress(DeviceLostError), self.residency.device.in_use():
            self.residency.device.flush()  # wgpu frees a device only after its mappings resolve.
        self.threads.shutdown()
        if "cuda" in vars(self):
            self.cuda.close()
        self.scenes.close()
        self.residency.close()

    def _step(self) -> None:
        started = self._running[0]
        self.runner.finish(started.awaited, record_ahead=len(self._running) == 1)
        self._running.popleft()
        if not started.is_abandoned:
            self._resume(started)

    def _resume(self, started: Started[Any]) -> None:
        try:
            started.awaited = next(started.passes, None)
        except VastmeshError as error:  # It is raised in the task's turn, after earlier results.
            started.awaited, started.error = None, error
        if started.awaited:
            self._running.append(started)
