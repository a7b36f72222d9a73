"""The stages of one frame, or of several that are drawn together."""

import math
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from vastmesh.core.cameras.camera import Camera
from vastmesh.render.frames.drawing import Drawing
from vastmesh.render.frames.images import Images, Piece
from vastmesh.render.frames.loop import FrameLoop
from vastmesh.render.frames.results import Results
from vastmesh.render.frames.runner import Pass
from vastmesh.render.frames.stages import Stage, Steps, in_order
from vastmesh.render.lighting.lighter import Lighter
from vastmesh.render.outputs import COLORS, OUTPUTS
from vastmesh.render.passes import resolve
from vastmesh.render.passes.variant import ShaderVariant
from vastmesh.render.rays.ray_views import any_is_wide, needs_own_views
from vastmesh.render.rays.tracer import HIT_BYTES
from vastmesh.render.records import Layer, Shading
from vastmesh.render.request import Request
from vastmesh.render.resident.gpu_scene import GpuScene
from vastmesh.render.truth.boxes import reduce_boxes, table_rows
from vastmesh.render.truth.flow import next_state_inputs, trace_occlusion
from vastmesh.render.view_states import ViewStates
from vastmesh.render.views import Views, Window, wind_angle_at, windows_of
from vastmesh.scene.snapshot import Snapshot

_LATER_STAGES = {"occlusion": trace_occlusion, "boxes": reduce_boxes, "pixel_counts": reduce_boxes}
"""For the outputs that are made from others."""


class FrameTask:
    """Draws one camera, or a `CameraArray`.

    Args:
        batch: The results that it shares with other tasks, and its first view's place there.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        cameras: Sequence[Camera],
        states: ViewStates,
        request: Request,
        batch: tuple[Results, int] | None,
        loop: FrameLoop,
        scene: GpuScene,
        lane: int,
        rays: Views | None = None,
    ) -> None:
        """`rays` are traced in place of the cameras' pixels."""
        self._first = first = cameras[0]
        request.check_models(snapshot)
        self._rays, has_own_views = rays, rays is not None or needs_own_views(cameras)
        if has_own_views and any_is_wide(cameras):
            request = request.for_wide_cameras()
        self._is_traced = has_own_views or (
            request.may_be_traced and loop.prefers_rays(scene, first)
        )
        self._loop, self._scene, self._lane = loop, scene, lane
        self._snapshot, self._cameras, self._request = snapshot, cameras, request
        if batch is None:
            id_count = table_rows(request, snapshot, states.worlds)
            batch = Results(loop, request, len(cameras), first.size, id_count), 0
        self._results, start = batch
        self._places = slice(start, start + len(cameras))
        self._batches = scene.put_worlds(lane, states.worlds)
        self._worlds = 0 if states.worlds is None or len(cameras) == 1 else np.arange(len(cameras))
        time = snapshot.time if states.times is None else states.times.squeeze()[()]
        self._wind_angle = wind_angle_at(snapshot.wind, time)
        self._inputs = next_state_inputs(states, self._wind_angle)
        self._lighter = Lighter(
            loop,
            snapshot,
            request,
            cameras,
            states.lights,
            self._results.policy,
            self._batches.features,
            has_own_views,
            lane,
        )
        self._variant = ShaderVariant(
            ray_views=has_own_views,
            own_lights=self._lighter.records.size > 1,
            section=snapshot.section is not None,
        )
        self._widest_bytes = max(OUTPUTS[name].pixel.itemsize for name in request.resolved)
        self._has_occlusion = (
            loop.occlusion
            and not self._is_traced
            and len(cameras) == 1
            and loop.rasteriser.gains_from_occlusion(
                scene, (request.cull_camera or first).world_to_camera.tolist()[2]
            )
        )

    def passes(self) -> Iterator[Pass]:
        return in_order(self._stages())

    def result(self) -> Results:
        return self._results

    def _stages(self) -> Iterator[Stage]:
        limit_bytes = self._loop.runner.device.binding_limit_bytes
        yield from self._lighter.first_stages(self._drawing)
        widest = max(self._widest_bytes, self._lighter.widest_bytes, HIT_BYTES * self._is_traced)
        for window in windows_of(self._first.size, limit_bytes // widest, self._lighter.margin):
            yield from self._stages_of(window)
        if self._results.tables:
            yield Stage("images", partial(self._read_tables, self._results.tables))
        yield Stage("requests", self._load_ahead)

    def _stages_of(self, window: Window) -> Iterator[Stage]:
        """Colour that has samples, layers or a margin is drawn apart from the other outputs."""
        request, outputs = self._request, self._request.resolved
        margin = self._lighter.margin
        drawn = window.grown(margin, self._first.size) if margin else window
        if request.samples > 1 or self._lighter.blends or drawn != window:
            for sample, shift in enumerate(resolve.sample_shifts(request.samples)):
                yield from self._lit(drawn, request.colors, shift, sample)
            yield Stage("images", partial(self._read_back, window, request.colors, drawn))
            outputs = tuple(name for name in outputs if name not in request.colors)
        if outputs:
            yield from self._lit(window, outputs, (0.0, 0.0), 0)
            yield from self._results_of(window, outputs)

    def _lit(
        self, window: Window, outputs: tuple[str, ...], shift: tuple[float, float], sample: int
    ) -> Iterator[Stage]:
        def draw(resolved: tuple[str, ...], layer: Layer) -> list[Stage]:
            groups = resolve.output_groups(resolved, self._loop.residency.pages.slots)
            return [Stage("outputs", partial(self._draw, window, g, shift, layer)) for g in groups]

        return self._lighter.stages(
            draw, lambda: self._drawing(self._views(window, shift)), outputs, sample
        )

    def _results_of(self, window: Window, resolved: tuple[str, ...]) -> Iterator[Stage]:
        """Yield the stages that follow the drawing of a window's outputs."""
        asked = self._request.outputs
        for stage in dict.fromkeys(_LATER_STAGES[name] for name in asked if name in _LATER_STAGES):
            yield Stage(
                "outputs",
                partial(stage, self._loop, self._drawing(self._views(window))),
            )
        images = self._request.images
        if images := tuple(
            name for name in images if (OUTPUTS[name].made_from or name) in resolved
        ):
            yield Stage("images", partial(self._read_back, window, images, window))

    def _draw(
        self, window: Window, outputs: tuple[str, ...], shift: tuple[float, float], layer: Layer
    ) -> Steps:
        request, snapshot, has_color = self._request, self._snapshot, not COLORS.isdisjoint(outputs)
        variant = self._variant._replace(
            outputs=outputs,
            shading=request.shading if has_color else Shading.SHADED,
            layer=layer,
            occlusion=self._has_occlusion and layer != Layer.BLENDED,
            sky=has_color and snapshot.sky is not None,
            grid=has_color and snapshot.grid is not None,
            cascades=has_color and self._lighter.has_cascades and "finish" not in outputs,
            inspecting=request.cull_camera is not None,
        )
        views = self._views(window, shift)
        if request.cull_camera:
            views = views.culled_by(request.cull_camera)
        stage = self._loop.tracer if self._is_traced else self._loop.rasteriser
        return stage.draw(self._drawing(views, variant))

    def _views(self, window: Window, shift: tuple[float, float] = (0.0, 0.0)) -> Views:
        if self._rays is None:
            return Views(self._cameras, window, shift, None, self._wind_angle, self._worlds)
        self._rays.records["wind_angle"] = self._wind_angle
        return self._rays

    def _drawing(self, views: Views, variant: ShaderVariant | None = None) -> Drawing:
        return Drawing(
            self._scene,
            self._batches,
            self._snapshot,
            views,
            variant or self._variant,
            self._request.max_error,
            self._lighter.records.tobytes(),
            self._lane,
            self._request.timings,
            self._results.policy,
            self._results.counters,
            self._results.id_count,
            self._inputs,
        )

    def _read_back(self, window: Window, outputs: tuple[str, ...], drawn: Window) -> Steps:
        return self._receive(self._results.images, outputs, Piece(self._places, window, drawn))

    def _read_tables(self, tables: Images) -> Steps:
        row = Window(0, 0, self._results.id_count, 1)
        return self._receive(tables, self._request.tables, Piece(self._places, row, row))

    def _receive(self, images: Images, outputs: tuple[str, ...], piece: Piece) -> Steps:
        scratch, count = self._loop.runner.scratch, math.prod(piece.drawn_shape)
        targets = {name: resolve.target(scratch, self._lane, name, count) for name in outputs}
        return images.receive(targets, piece)

    def _load_ahead(self) -> Steps:
        eye, others = self._first.position, self._snapshot.streaming_sources
        self._results.policy.load_ahead(self._scene, eye, others)
        return ()
