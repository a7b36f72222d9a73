"""Which stages turn a drawing into lit colour and the `shadow` output."""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import count

from vastmesh.core.arrays import Array
from vastmesh.core.cameras.camera import Camera
from vastmesh.render import light
from vastmesh.render.frames.drawing import Drawing
from vastmesh.render.frames.loop import FrameLoop
from vastmesh.render.frames.policy import Policy
from vastmesh.render.frames.runner import Pass
from vastmesh.render.frames.stages import Stage, Steps
from vastmesh.render.lighting import kernels
from vastmesh.render.lighting.environment import light_fields
from vastmesh.render.lighting.lamps import lamp_records
from vastmesh.render.lighting.shadows.cascades import SHADOW_ERROR_PX, Cascades, cascades_for
from vastmesh.render.lighting.shadows.rest import RecentView
from vastmesh.render.outputs import COLORS
from vastmesh.render.passes.variant import ShaderVariant
from vastmesh.render.primitives import points
from vastmesh.render.records import RECEIVER, Count, Layer, Shading
from vastmesh.render.request import Request
from vastmesh.render.resident.registry import Feature
from vastmesh.render.views import Views, eyes_of
from vastmesh.scene import Lighting, Shadows
from vastmesh.scene.point_style import EYE_DOME_PIXELS
from vastmesh.scene.snapshot import Snapshot

Draw = Callable[[tuple[str, ...], Layer], list[Stage]]
"""Gives the stages that resolve some outputs."""

_DEFERRED = ("receiver", "finish")
_MOVING_LAYERS = 4
_UNLIT = Lighting()
_BLENDS, _POINTS = int(Feature.BLENDS), int(Feature.POINTS)


class Lighter:
    """The light of one task.

    The sun's shadows are traced. An interactive frame has cascades as a stand-in: while its view
    moves, since they are faster, and while its rays lack pages or room for them.

    Blended surfaces are peeled from front to back, one drawing each (Everitt, 2001), so that any
    number of them is blended exactly in the memory of one. A moving view stops after a few.

    Args:
        own_lights: A `LIGHT` record for each view, if they differ.
        features: Of the scene's batches.
        has_own_views: The cameras can only be traced.
    """

    def __init__(
        self,
        loop: FrameLoop,
        snapshot: Snapshot,
        request: Request,
        cameras: Sequence[Camera],
        own_lights: Array | None,
        policy: Policy,
        features: int,
        has_own_views: bool,
        lane: int,
    ) -> None:
        self._loop, self._request, self._policy = loop, request, policy
        lighting = snapshot.lighting if request.is_lit else _UNLIT
        shadows, lamps, environment = lighting.shadows, lighting.lamps, lighting.environment
        has_true_colors = bool(request.colors) and request.shading <= Shading.UNLIT
        self.blends = has_true_colors and bool(features & _BLENDS)
        """Colour then shows other surfaces than the other outputs do."""
        self._cascades: Cascades | None = None
        self._view = RecentView(policy, is_at_rest=True)
        self._maps_key: Hashable = None
        self._has_drawn_maps = False
        if policy.allows_stand_ins and (shadows or lamps or self.blends):
            settings = self._budget_bytes, request.max_error
            self._view = loop.recent_views.note(snapshot, cameras[0], policy, *settings)
            if shadows and not has_own_views:
                self._lay_out_cascades(snapshot, shadows, cameras[0], lane)
        is_roomy = self._view.has_room_for_rays
        may_trace = self._view.is_at_rest and is_roomy and not request.keeps_shadow_maps
        self.has_cascades = bool(self._cascades) and not may_trace
        policy.is_approximate |= self.has_cascades and not request.keeps_shadow_maps
        policy.is_approximate |= not is_roomy
        if not is_roomy:
            shadows, lamps = None, [replace(lamp, shadows=False) for lamp in lamps]
        distance = 0.0
        if shadows and not self.has_cascades:
            distance = min(shadows.distance or math.inf, 3e38)
        self._has_eye_dome = bool(
            features & _POINTS and request.is_lit and points.frame_fields(snapshot).get("eye_dome")
        )
        self.margin = EYE_DOME_PIXELS * self._has_eye_dome
        """The pixels around a window that its colour depends on."""
        has_lamp_shadows = any(lamp.shadows for lamp in lamps)
        self._traces = distance > 0 or has_lamp_shadows
        self._is_deferred = bool(self._traces or self.blends or lamps or environment)
        self._is_developed = bool(
            request.samples > 1 or lighting.tone_map or lighting.exposure or self._has_eye_dome
        )
        self._inputs = {"lamps": lamp_records(lamps, cameras).tobytes()} if lamps else {}
        shared = {}
        if self._is_deferred or "shadow" in request.outputs:
            shared = {"shadow_distance": distance, "marks_all_shadows": "shadow" in request.outputs}
            shared |= {"lamp_count": len(lamps), "has_lamp_shadows": has_lamp_shadows}
            shared |= light_fields(environment, snapshot.up) if environment else {}
        eyes = eyes_of(cameras)
        self.records = light.light_records(snapshot, own_lights, eyes, self._cascades, shared)
        self.widest_bytes = RECEIVER.itemsize if self._is_deferred else 16 * self._is_developed
        """Of a pixel, in any buffer that it adds to the request's."""

    @property
    def _budget_bytes(self) -> int:
        return self._loop.residency.streamer.residency.budget_bytes

    def _lay_out_cascades(
        self, snapshot: Snapshot, shadows: Shadows, camera: Camera, lane: int
    ) -> None:
        """Only a frame that cannot be complete takes an earlier one's maps."""
        self._maps_key = self._view.scene, lane, self._loop.runner.clear_count
        key, drawn = self._loop.recent_views.drawn_maps or (None, None)
        if key != self._maps_key or not self._view.is_new or self._request.keeps_shadow_maps:
            drawn = None
        self._cascades = own = cascades_for(snapshot, shadows, camera, drawn)
        self._has_drawn_maps = bool(own and drawn and own.views is drawn.views)

    def first_stages(self, drawing_of: Callable[[Views], Drawing]) -> Iterator[Stage]:
        if (cascades := self._cascades) and self.has_cascades and not self._has_drawn_maps:
            drawing = drawing_of(cascades.views)
            yield Stage("shadow map", partial(self._draw_cascades, drawing, cascades))

    def stages(
        self, draw: Draw, drawing_of: Callable[[], Drawing], outputs: tuple[str, ...], sample: int
    ) -> Iterator[Stage]:
        """Yield the stages that draw some outputs. Colour is whole after its last sample."""
        others = tuple(name for name in outputs if name not in COLORS)
        has_color, marks_shadows = others != outputs, "receiver" in others
        is_deferred = has_color and self._is_deferred
        is_developed = is_deferred or "radiance" in outputs or (has_color and self._is_developed)
        if is_deferred:
            outputs = (*(name for name in others if name not in _DEFERRED), *_DEFERRED)
        elif is_developed:
            outputs = ("radiance", *others)
        blends = has_color and self.blends
        layer = Layer.OPAQUE if blends else Layer.SOLID
        yield from draw(outputs, layer)
        if not (is_developed or marks_shadows):
            return
        loop, drawing = self._loop, drawing_of()
        drawing = drawing._replace(
            variant=drawing.variant._replace(shading=self._request.shading),
            inputs=self._inputs if has_color else {},
        )
        # A stage with a target of its own is submitted right behind the one before, and may be
        # run again. Those that add to a sum, or depend on what was missing, wait for "outputs".
        if (has_color and self._traces) or marks_shadows:
            for target, kernel in ("landings", kernels.land), ("states", kernels.trace_shadows):
                own = "outputs" if loop.runner.profile.spares_rays else target
                yield Stage(own, partial(kernel, loop, drawing), "outputs")
        if marks_shadows:
            yield Stage("shadow", partial(kernels.mark_shadows, loop, drawing))
        waits = blends or (self._traces and self._policy.allows_stand_ins)
        if is_deferred:
            yield Stage("outputs" if waits else "radiance", partial(self._shade, drawing, layer))
        if has_color and self._has_eye_dome:
            yield Stage("outputs", partial(kernels.eye_dome, loop, drawing))
        if blends:
            yield Stage("outputs", partial(self._peel, draw, drawing))
        if is_developed:
            samples = self._request.samples
            target = "outputs" if waits or samples > 1 else "color"
            yield Stage(target, partial(kernels.develop, loop, drawing, sample, samples, blends))

    def _shade(self, drawing: Drawing, layer: Layer) -> Steps:
        if self._traces and len(self._policy.lacking.entries):
            is_over = self._loop.residency.needed_bytes(drawing.counters.pages) > self._budget_bytes
            self._view.check_room(drawing.counters.pages, is_over)
            if self._cascades and not self.has_cascades:
                yield from self._draw_cascades(drawing, self._cascades)
                self.has_cascades = True
        kernels.shade(self._loop, drawing, layer, self.has_cascades)

    def _peel(self, draw: Draw, drawing: Drawing) -> Steps:
        for number in count(1):
            found = 0
            for stage in draw(_DEFERRED, Layer.BLENDED):
                for step in stage.run():
                    yield step
                    if isinstance(step, Pass):
                        found = max(found, step.counts[Count.SEE_THROUGH])
            if found and self._traces:
                yield from kernels.land(self._loop, drawing)
                yield from kernels.trace_shadows(self._loop, drawing)
            if found:
                yield from self._shade(drawing, Layer.BLENDED)
            if found < 2:
                return
            if not self._view.is_at_rest and number == _MOVING_LAYERS:
                self._policy.is_approximate = True
                return

    def _draw_cascades(self, drawing: Drawing, cascades: Cascades) -> Steps:
        variant = ShaderVariant(section=drawing.variant.section, for_shadows=True)
        from_sun = drawing._replace(variant=variant, max_error=SHADOW_ERROR_PX, light=None)
        self._loop.recent_views.drawn_maps, is_whole = None, True
        for done in self._loop.rasteriser.draw(from_sun._replace(views=cascades.views)):
            yield done
            is_whole &= not done.counts[Count.MISSES]
        if is_whole:
            self._loop.recent_views.drawn_maps = self._maps_key, cascades
