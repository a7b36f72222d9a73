"""The renderer that users hold."""

import math
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import zip_longest
from typing import Any, Self, TypeVar

from numpy.typing import ArrayLike

from vastmesh.asset import Asset
from vastmesh.core.arrays import Array, check_type, number_in
from vastmesh.core.cameras.camera import Camera
from vastmesh.core.cameras.camera_array import CameraArray
from vastmesh.core.errors import ClosedError, InputError, VastmeshError
from vastmesh.core.meshes.mesh import Mesh
from vastmesh.core.pages.source import PageSource
from vastmesh.core.sizes import parse_size
from vastmesh.gpu import Device, native
from vastmesh.gpu.adapters import refuse_cpu
from vastmesh.gpu.split_buffer import default_pool_bytes
from vastmesh.meshpool import GeometryPool, MeshHandle
from vastmesh.render.frame import Frame, FrameBatch, FrameStats, RendererStats
from vastmesh.render.frames.batching import batch_pixels, groups_of, slices_of, views_in_a_pass
from vastmesh.render.frames.interactive import draw_what_is_ready
from vastmesh.render.frames.loop import LANES, FrameLoop, Started
from vastmesh.render.frames.results import Results
from vastmesh.render.frames.task import FrameTask
from vastmesh.render.page_stream import PageStream
from vastmesh.render.rays.casting import CastTask, GivenRays, Hits
from vastmesh.render.rays.ray_views import CastRays
from vastmesh.render.request import (
    Request,
    checked_array,
    checked_camera,
    checked_next,
    checked_request,
)
from vastmesh.render.resident.residency import Residency
from vastmesh.render.truth.boxes import table_rows
from vastmesh.render.truth.face_totals import MOST_CHANNELS, AccumulateTask, Accumulator, FaceTotals
from vastmesh.render.view_states import SHARED, ByBatch, ViewArrays, states_of
from vastmesh.scene import Batch, LodChain, Scene
from vastmesh.scene.content import face_count_of
from vastmesh.scene.scene import key_of
from vastmesh.scene.snapshot import Snapshot
from vastmesh.streaming import StreamingLimits

Result = TypeVar("Result")
Start = Callable[[FrameLoop], Started[Result]]

_DEFAULT_LIMITS = StreamingLimits()


class Renderer:
    """Draws scenes on one GPU. Threads may share it; their calls take turns.

    Args:
        budget: The page pool's size, in bytes or like "256MiB". The default is VASTMESH_BUDGET,
            or else 15% of the device's memory, from 256 MiB to 4 GiB, as far as it can bind that.
        mesh_budget: Likewise for the geometry pool, with VASTMESH_MESH_BUDGET.
        adapter: An index into `list_adapters()`, or part of a name; or VASTMESH_ADAPTER.
        allow_cpu: False refuses a software adapter.
        device: A `wgpu.GPUDevice` or a `vastmesh.gpu.Device` to draw on, in place of a new one.
        occlusion: False turns occlusion culling off, which changes no pixel.
        trace: Whether views at full detail are traced or rasterised, which changes only the time.
            By default each goes the faster way.
        limits: Caps on background loading.
        queue_limit: The most items in a work list. A view that needs more takes more passes.
    """

    def __init__(
        self,
        budget: int | str | None = None,
        *,
        mesh_budget: int | str | None = None,
        adapter: int | str | None = None,
        allow_cpu: bool = True,
        device: Any = None,
        occlusion: bool = True,
        trace: bool | None = None,
        limits: StreamingLimits = _DEFAULT_LIMITS,
        queue_limit: int | None = None,
    ) -> None:
        budget_bytes = _size_setting(budget, "budget")
        mesh_budget_bytes = _size_setting(mesh_budget, "mesh_budget")
        if not isinstance(device, Device):
            device = Device(adapter, allow_cpu=allow_cpu, borrow=device)
        if device.is_cpu:
            refuse_cpu(device.name, unless=allow_cpu)
        if not isinstance(limits, StreamingLimits):
            raise InputError(f"limits must be StreamingLimits, not {type(limits).__name__}")
        if queue_limit is not None:
            queue_limit = int(number_in(queue_limit, "queue_limit", 1))
        residency = Residency(
            device, budget_bytes or default_pool_bytes(device), mesh_budget_bytes, limits
        )
        loop = FrameLoop(residency, occlusion=occlusion, trace=trace, queue_limit=queue_limit)
        self._loop: FrameLoop | None = loop
        self._lock = threading.RLock()
        self._frame_count = 0
        self._last_frame: FrameStats | None = None

    def render(
        self,
        scene: Scene,
        camera: Camera,
        outputs: str | Iterable[str] | None = None,
        *,
        max_error: float = 1.0,
        wait: bool = True,
        samples: int = 1,
        view: str = "shaded",
        timings: bool = False,
        cull_camera: Camera | None = None,
        keep_shadow_maps: bool = False,
    ) -> Frame:
        """Draw one view.

        Args:
            outputs: Such as color, depth, distance, normal, position, instance, part, face and
                point. The last two draw at full detail. The default is color and depth, or for a
                wide camera color and distance.
            max_error: How far the drawn surface may lie from the source, in pixels.
            wait: False draws what is resident and loads the rest in the background; then
                `frame.stats.complete` tells whether that was everything.
            samples: For each pixel of colour. The other outputs come from the pixel's centre.
            view: shaded, unlit, or false colours by clusters, lod, triangles or residency.
            timings: Fills `frame.stats.gpu_ms`.
            cull_camera: Culls and chooses detail for this camera instead, to inspect the result.
            keep_shadow_maps: With `wait=False`, the sun's shadows come from maps at rest too, and
                count as complete. Tracing them can take a CPU adapter many seconds.
        """
        request = checked_request(outputs, max_error, samples, view, timings, wait, cull_camera)
        request = request._replace(keeps_shadow_maps=True) if keep_shadow_maps else request
        snapshot, cameras = _checked_scene(scene).snapshot(), [checked_camera(camera)]

        def draw(loop: FrameLoop, shown: Snapshot) -> Frame:
            started = _start_group(scene, request, [shown], cameras, loop)
            return _frames_of(loop.finish(started), cameras, loop)[0]

        def alone(loop: FrameLoop) -> Frame:
            loop.drain()
            if wait:
                return draw(loop, snapshot)
            return draw_what_is_ready(loop, scene, snapshot, partial(draw, loop))

        return self._counted([self._run(alone)])[0]

    def render_many(
        self,
        scene: Scene,
        cameras: Iterable[Camera],
        outputs: str | Iterable[str] | None = None,
        *,
        max_error: float = 1.0,
        samples: int = 1,
        view: str = "shaded",
        timings: bool = False,
    ) -> Iterator[Frame]:
        """Yield the finished frame of each camera, in order, as `render` would give it.

        It takes cameras ahead of the frames that it yields. Each sees the scene as it was when
        `cameras` gave it, so edit the scene in a generator of cameras, not between frames.
        """
        request = checked_request(outputs, max_error, samples, view, timings)
        if not isinstance(cameras, Iterable):
            raise InputError(f"cameras must be an iterable of them, not {type(cameras).__name__}")
        self._run(lambda loop: None)
        return self._frames(_checked_scene(scene), cameras, request)

    def render_batch(
        self,
        scene: Scene,
        cameras: CameraArray | Iterable[Camera],
        outputs: str | Iterable[str] | None = None,
        *,
        transforms: ByBatch | None = None,
        tints: ByBatch | None = None,
        hidden: ByBatch | None = None,
        sun_direction: ArrayLike | None = None,
        sun_color: ArrayLike | None = None,
        ambient: ArrayLike | None = None,
        background: ArrayLike | None = None,
        time: ArrayLike | None = None,
        next_cameras: CameraArray | Iterable[Camera] | None = None,
        next_transforms: ByBatch | None = None,
        next_hidden: ByBatch | None = None,
        to: str = "numpy",
        max_error: float = 1.0,
        samples: int = 1,
        view: str = "shaded",
        timings: bool = False,
    ) -> FrameBatch:
        """Draw V views into stacked arrays, each as `render` would with the scene in its state.

        Args:
            transforms: For any batch of N instances, (V, N, 4, 4) in the order of its `ids`.
            tints: Likewise (V, N, 3).
            hidden: Likewise (V, N) bool.
            sun_direction: (V, 3). This and the next three replace the fields of `scene.lighting`.
            time: (V,), in place of `scene.time`.
            next_cameras: With `next_transforms` and `next_hidden`, the state that flow leads to.
                What is not given stays as it is.
            to: "numpy", or "cuda" for DLPack arrays on the renderer's GPU.
        """
        by_batch = {"transforms": transforms, "tints": tints, "hidden": hidden}
        by_batch |= {"next_transforms": next_transforms, "next_hidden": next_hidden}
        lights = {"sun_direction": sun_direction, "sun_color": sun_color, "ambient": ambient}
        lights |= {"background": background}
        has_next = any(given is not None for given in (next_cameras, next_transforms, next_hidden))
        request = checked_request(
            outputs, max_error, samples, view, timings, has_next_state=has_next
        )
        if to not in ("numpy", "cuda"):
            raise InputError(f'to must be "numpy" or "cuda", not {to!r}')
        array, snapshot = checked_array(cameras), _checked_scene(scene).snapshot()
        request, count = request._replace(to_cuda=to == "cuda"), len(array)
        request = request.for_wide_cameras() if array.is_wide else request
        following = checked_next(next_cameras, array) if has_next else None
        arrays = ViewArrays(scene, snapshot, count, by_batch, lights, time, following)
        id_count = table_rows(request, snapshot)
        results = self._run(lambda loop: Results(loop, request, count, array.size, id_count))

        def start(views: slice) -> Start[Results]:
            own, states = array[views], arrays.states(views)
            task = partial(FrameTask, snapshot, own, states, request, (results, views.start))
            return lambda loop: loop.start(scene, snapshot.batches, task)

        most_pixels = batch_pixels(self.device.binding_limit_bytes)
        most = min(views_in_a_pass(snapshot, request, array.size, most_pixels), arrays.most_views)
        deque(self._overlapped(map(start, slices_of(array, most))), maxlen=0)
        frames = FrameBatch(array, *self._run(results.complete))
        self._count(frames.stats)
        return frames

    def accumulate(
        self,
        scene: Scene,
        batch: Batch,
        cameras: Iterable[Camera],
        images: Iterable[ArrayLike] | None = None,
        *,
        classes: int | None = None,
    ) -> FaceTotals:
        """Add up, for each face of a batch's model, the pixels in which cameras see it.

        Args:
            images: One for each camera, (H, W) or (H, W, C), taken one at a time. A pixel that
                is masked, or holds a NaN or an infinity, is left out.
            classes: The images hold labels, and each from 0 to below this number is a vote.
        """
        snapshot = _checked_scene(scene).snapshot()
        key = key_of(batch, scene, "batch")
        class_count = 0 if classes is None else int(number_in(classes, "classes", 1, MOST_CHANNELS))
        if class_count and images is None:
            raise InputError("classes need label images")
        check_type(cameras, "cameras", Iterable)
        check_type(() if images is None else images, "images", Iterable)
        totals = Accumulator(key, face_count_of(snapshot.batches.states[key].content), class_count)
        for camera, given in zip_longest(cameras, () if images is None else images):
            if camera is None or (given is None) != (images is None):
                raise InputError("there must be one image for each camera")
            image = None if given is None else totals.checked(given, checked_camera(camera))
            task = partial(AccumulateTask, snapshot, checked_camera(camera), image, totals)
            self._run(lambda loop: loop.finish(loop.start(scene, snapshot.batches, task)))  # noqa: B023
        return self._run(totals.totals)

    def cast(
        self,
        scene: Scene,
        origins: ArrayLike,
        directions: ArrayLike,
        outputs: str | Iterable[str] = ("distance", "face"),
        max_distance: ArrayLike = math.inf,
        *,
        tolerance: float = 0.0,
        view: str = "shaded",
        timings: bool = False,
    ) -> Hits:
        """Return what rays hit first, at full detail. There may be any number of them.

        Args:
            origins: (..., 3) points. They broadcast with the directions and `max_distance`.
            directions: (..., 3) of any length. A ray whose direction holds a NaN hits nothing.
            outputs: Any of distance, color, normal, position, instance, part, face and point.
            tolerance: How far the surface that is hit may lie from the source, in scene units.
                Fewer pages are then read. Asking for face casts at full detail.
            view: As in `render`, for color.
        """
        request = checked_request(outputs, _tolerance(tolerance), 1, view, timings)
        if "depth" in request.outputs:
            raise InputError("rays have no depth: use distance instead")
        if request.tables:
            raise InputError(f"rays have no {request.tables[0]}: count their instance instead")
        return self._cast(
            scene, GivenRays(origins, directions, max_distance, are_segments=False), request
        )

    def occluded(
        self, scene: Scene, origins: ArrayLike, targets: ArrayLike, *, tolerance: float = 0.0
    ) -> Array:
        """Return whether anything lies between each two (..., 3) points, which broadcast.

        A surface that either point lies on does not count. `tolerance` is as in `cast`.
        """
        rays = GivenRays(origins, targets, math.inf, are_segments=True)
        request = checked_request("distance", _tolerance(tolerance), 1, "unlit", False)
        return self._cast(scene, rays, request).distance

    def load(self, content: Scene | Asset | Mesh | LodChain, *, wait: bool = True) -> None:
        """Register a scene or a model now, and wait for its pinned pages. `release` undoes it.

        Raises `PageBudgetError`, having pinned nothing, if those do not fit. With `wait=False` a
        large terrain is measured in the background, and only its preview is loaded now.
        """
        if isinstance(content, Scene):
            self._run(lambda loop: loop.scenes.load_scene(content, wait=wait))
        else:
            self._run(lambda loop: loop.scenes.load(_loadable(content)))

    def release(self, content: Scene | PageSource | Mesh | LodChain) -> None:
        """Give back a scene's or a model's pages, pins and files, until it is drawn again."""
        held = content if isinstance(content, Scene | PageSource) else _loadable(content)
        self._run(lambda loop: loop.scenes.release(held))

    def stream(self, source: PageSource) -> PageStream:
        """Let a page source of your own share this renderer's budget, until it is released."""
        return PageStream(source, self._run)

    def mesh_handle(self, mesh: Mesh) -> MeshHandle:
        """Load a mesh, and return its handle in `geometry_pool`: to pin it or read its state."""
        if not isinstance(mesh, Mesh):
            raise InputError(f"only a Mesh is in the geometry pool, not {type(mesh).__name__}")
        handle = self._run(lambda loop: loop.scenes.load(mesh)).handle
        assert handle is not None
        return handle

    @property
    def geometry_pool(self) -> GeometryPool:
        return self._run(lambda loop: loop.residency.meshes)

    @property
    def device(self) -> Device:
        return self._run(lambda loop: loop.residency.device)

    @property
    def budget(self) -> int:
        """The page pool's size in bytes. Setting it empties the pool, if the pins fit."""
        return self._run(lambda loop: loop.residency.streamer.residency.budget_bytes)

    @budget.setter
    def budget(self, budget: int | str) -> None:
        budget_bytes = parse_size(budget, "budget")
        self._run(lambda loop: loop.scenes.resize(budget_bytes))

    @property
    def stats(self) -> RendererStats:
        return self._run(self._stats)

    def close(self) -> None:
        """Give back all memory, threads and files. Frames stay valid."""
        if native.is_forked_child():
            return
        with self._lock:
            loop, self._loop = self._loop, None
            if loop is not None:
                loop.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> Any:
        raise InputError(
            "a Renderer cannot be pickled: send the scene, and make one in each worker"
        )

    def _cast(self, scene: Scene, rays: GivenRays, request: Request) -> Hits:
        snapshot = _checked_scene(scene).snapshot()

        def start(batch: CastRays, loop: FrameLoop) -> Started[Results]:
            return loop.start(scene, snapshot.batches, partial(CastTask, snapshot, batch, request))

        batches = rays.batches(self._run(lambda loop: loop.threads))
        starts = (partial(start, batch) for batch in batches)
        return rays.gathered(self._run(done.complete) for done in self._overlapped(starts))

    def _frames(self, scene: Scene, cameras: Iterable[Camera], request: Request) -> Iterator[Frame]:
        drawn: deque[list[Camera]] = deque()

        def starts() -> Iterator[Start[Results]]:
            for snapshots, group in groups_of(scene, cameras, request):
                drawn.append(group)
                yield partial(_start_group, scene, request, snapshots, group)

        for results in self._overlapped(starts()):
            yield from self._counted(self._run(partial(_frames_of, results, drawn.popleft())))

    def _overlapped(self, starts: Iterator[Start[Result]]) -> Iterator[Result]:
        """Yield the result of each task in turn, with the next ones already running."""
        running: deque[tuple[Start[Result], Started[Result]]] = deque()
        failure: list[Exception] = []
        try:
            while True:
                try:
                    while not failure and len(running) < LANES and (start := next(starts, None)):
                        running.append((start, self._run(start)))
                except Exception as error:  # It is raised in its turn, after earlier results.
                    failure.append(error)
                if not running:
                    break
                yield self._run(partial(_finish, *running.popleft()))
        finally:
            for _, started in running:
                started.is_abandoned = True
        if failure:
            raise failure.pop()

    def _run(self, action: Callable[[FrameLoop], Result]) -> Result:
        """Run an action alone on the loop."""
        native.refuse_forked_child()  # before the lock, which a child may inherit held
        with self._lock:
            if self._loop is None:
                raise ClosedError("the renderer is closed")
            try:
                with self._loop.residency.device.in_use():
                    return action(self._loop)
            except VastmeshError:
                raise
            except BaseException:  # Ctrl-C, or another signal's handler, may raise anywhere.
                self._loop = self._loop.successor()
                raise

    def _counted(self, frames: list[Frame]) -> list[Frame]:
        self._count(frames[0].stats)
        return frames

    def _count(self, stats: FrameStats) -> None:
        with self._lock:
            self._frame_count += stats.views
            self._last_frame = stats

    def _stats(self, loop: FrameLoop) -> RendererStats:
        loop.scenes.collect()
        return RendererStats(
            adapter=loop.residency.device.name,
            frames=self._frame_count,
            uploaded_instances=sum(s.store.uploaded_rows for s in loop.scenes.held.values()),
            pages=loop.residency.streamer.stats(),
            meshes=loop.residency.meshes.stats(),
            memory=loop.memory(),
            last_frame=self._last_frame,
        )


def _start_group(
    scene: Scene,
    request: Request,
    snapshots: list[Snapshot],
    cameras: list[Camera],
    loop: FrameLoop,
) -> Started[Results]:
    views, states = (
        (CameraArray(cameras), states_of(snapshots)) if cameras[1:] else (cameras, SHARED)
    )
    task = partial(FrameTask, snapshots[0], views, states, request, None)
    return loop.start(scene, snapshots[0].batches, task)


def _frames_of(results: Results, cameras: list[Camera], loop: FrameLoop) -> list[Frame]:
    images, stats = results.complete(loop)
    return [
        Frame(camera, {name: image[view] for name, image in images.items()}, stats)
        for view, camera in enumerate(cameras)
    ]


def _finish(start: Start[Result], started: Started[Result], loop: FrameLoop) -> Result:
    """A task starts again if an interrupt in another call has replaced the loop."""
    return loop.finish(started if started.loop is loop else start(loop))


def _tolerance(given: float) -> float:
    return number_in(given, "tolerance", 0, math.inf)


def _size_setting(given: int | str | None, name: str) -> int | None:
    variable = f"VASTMESH_{name.upper()}"
    if given is not None:
        return parse_size(given, name)
    return parse_size(os.environ[variable], variable) if os.environ.get(variable) else None


def _loadable(content: object) -> Asset | Mesh | LodChain:
    if not isinstance(content, Asset | Mesh | LodChain):
        raise InputError(
            f"a Scene, an Asset, a Mesh or an LodChain can be loaded and released, not a "
            f"{type(content).__name__}; terrain and foliage go with their scene"
        )
    return content


def _checked_scene(scene: object) -> Scene:
    if not isinstance(scene, Scene):
        raise InputError(f"render takes a Scene, not {type(scene).__name__}: use scene.add(...)")
    return scene
