"""The stage that traces. It fills the visibility buffer for the same resolve as the rasteriser."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

from vastmesh.core.errors import DeviceError
from vastmesh.gpu.device import UNIFORM
from vastmesh.gpu.program import Dispatch, Program
from vastmesh.gpu.shaders import Buffers, Constant
from vastmesh.render.frames.drawing import Drawing
from vastmesh.render.frames.runner import Pass, PassRunner
from vastmesh.render.light import scene_fields
from vastmesh.render.passes import resolve
from vastmesh.render.passes.lens import Lenses
from vastmesh.render.rays.bands import Bands
from vastmesh.render.rays.ray_views import CastRays, RayTables
from vastmesh.render.rays.schedule import Schedule, with_trees
from vastmesh.render.rays.trees.scene_trees import SceneTree, Trees
from vastmesh.render.records import Count, pack_frame
from vastmesh.render.resident.feedback import NO_REQUESTS
from vastmesh.render.resident.registry import Feature

HIT_BYTES = 16
_MOST_SHARES = 1 << 20
_OTHER_BINDINGS = 24
"""The most storage buffers that a tracing kernel binds beside the page pool."""
_TRIANGLES_PER_RAY = 20
"""That are rasterised in the time of one ray: about as many on a GPU as on lavapipe."""
_FEW_TRIANGLES = 1 << 19
"""Fewer are rasterised sooner than the tracer's shaders and trees are made."""


def has_many_triangles(triangle_count: int, pixel_count: int) -> bool:
    """Return whether a view at full detail is traced faster than it is rasterised."""
    return triangle_count > max(_TRIANGLES_PER_RAY * pixel_count, _FEW_TRIANGLES)


class Kernels(NamedTuple):
    """Dispatches of which one or more call `trace` in traversal.wgsl."""

    key: Hashable
    """All that `bind` and the constants depend on, besides the scene and which buffers exist."""
    constants: Mapping[str, Constant]
    """ANY_HIT, CUTS, ORTHOGRAPHIC, MANY_VIEWS and their own. They override the scene's."""
    bind: Callable[[], tuple[list[Dispatch], Buffers]]
    frame: Mapping[str, Any]
    """Fields of `FRAME`, at least `size`."""
    pixel_count: int
    rays_per_pixel: int = 1
    are_pixels: bool = False
    """Whether the rays have a width."""
    has_probes: bool = False
    """With `frame.is_probe` they trace a few rays first, which load most pages for the rest."""


class Tracer:
    def __init__(self, runner: PassRunner, lenses: Lenses) -> None:
        self._runner, self._lenses = runner, lenses
        self.trees = Trees(runner)
        self.tables = RayTables(runner.scratch, runner.binder)
        self._bands: dict[Hashable, Bands] = defaultdict(partial(Bands, runner.profile))

    def draw(self, drawing: Drawing) -> Iterator[Pass]:
        """Trace a ray for each pixel of the views, and resolve what they hit."""
        runner, views, variant, lane = self._runner, drawing.views, drawing.variant, drawing.lane
        size, count, is_cast = views.window.size, len(views), isinstance(views, CastRays)
        frame: dict[str, Any] = {"image_origin": views.window[:2], "view_rows": size[1]}
        inputs: dict[str, Any] = {}
        lens = None
        if variant.ray_views:
            inputs, fields = self.tables.attach(views, lane)
            frame |= fields
            size, count = (size[0], size[1] * count), 1  # Views lie one below the other.
        elif lens := self._lenses.tables_of(views, lane):
            inputs = {"lens_rays": lens.rays, "lens_cells": lens.cells}
        frame["size"] = size
        if is_cast:  # Any number of rays then shares a few programs.
            size = size[0], 1 << (size[1] - 1).bit_length()
        constants: dict[str, Constant] = {
            **variant.constants,
            "ANY_HIT": isinstance(views, CastRays) and views.are_segments,
            "CAST": is_cast,
            "CUTS": is_cast and drawing.max_error > 0,
            "LENS": lens is not None,
            "LENS_LEVELS": lens.levels if lens else 0,
            "OWN_LENSES": lens is not None and lens.are_own,
            "MANY_VIEWS": count > 1,
            "ORTHOGRAPHIC": views.is_orthographic,
        }

        def bind() -> tuple[list[Dispatch], Buffers]:
            scratch, pixels = runner.scratch, size[0] * size[1] * count
            buffers = {
                **inputs,
                **resolve.targets(scratch, lane, variant.outputs, pixels),
                "cameras": scratch.buffers["views"],
                "hits": scratch.sized(f"hits {lane}", HIT_BYTES * pixels),
                "layer_bounds": scratch.buffers.get(f"layer_bounds {lane}"),
                "ray_states": scratch.sized(f"ray_states {lane}", 4 * pixels),
                "shadow_map": scratch.buffers.get(f"shadow_map {lane}"),
                "visibility": scratch.sized(f"visibility {lane}", 8 * pixels),
            }
            tracing = Dispatch("trace", "trace", "trace_pixels", resolve.pixel_groups(size, count))
            return [
                tracing,
                resolve.dispatch(runner.profile, size, count, variant.outputs),
            ], buffers

        are_pixels = not is_cast and frame.get("has_footprints", True)
        drawing.counters.rays += views.pixel_count
        key = (variant, size, count, lane, *constants.values(), *inputs.values())
        kernels = Kernels(key, constants, bind, frame, views.pixel_count, are_pixels=are_pixels)
        return self.passes(drawing, kernels)

    def passes(self, drawing: Drawing, kernels: Kernels) -> Iterator[Pass]:
        """Run kernels until none of their rays is open. `frame.is_first_pass` marks the first."""
        tree = self.trees.of(drawing.scene, with_cuts=bool(kernels.constants["CUTS"]))
        kind = drawing.batches.features, tree.height, *kernels.constants.items()
        bands, is_first = self._bands[kind], True
        for band in bands.of(kernels.pixel_count, kernels.rays_per_pixel):
            seconds = 0.0
            for is_probe in (True, False) if kernels.has_probes else (False,):
                part = {"band": (band.start, band.stop), "is_probe": is_probe}
                for done in self._trace_part(drawing, kernels, tree, part, is_first):
                    yield done
                    is_first, seconds = False, max(seconds, done.seconds)
            bands.note(len(band) * kernels.rays_per_pixel, seconds)

    def _trace_part(
        self,
        drawing: Drawing,
        kernels: Kernels,
        tree: SceneTree,
        part: dict[str, Any],
        is_first: bool,
    ) -> Iterator[Pass]:
        """`part` has the fields of `FRAME` that choose its rays."""
        runner, shares = self._runner, [(0, 1)]
        while shares:
            share, schedule = shares.pop(), Schedule(tree, runner.residency.cell_room // 2 + 1)
            while True:
                if schedule.wanted is not NO_REQUESTS:
                    if part["is_probe"] and not runner.residency.has_room_for(schedule.wanted):
                        return  # The other rays would have to load the same pages again.
                    runner.fetch(schedule.wanted)
                fields = {**part, "group_share": share, "is_first_pass": is_first}
                yield (done := self._submit(drawing, kernels, tree, schedule, fields))
                is_first, requests = False, done.requests
                has_misses = bool(done.counts[Count.MISSES])
                drawing.counters.add(done)
                if done.counts[Count.STALLS]:
                    if share[1] == _MOST_SHARES:
                        raise DeviceError(f"{runner.device.name} cannot follow a ray this far")
                    shares += [(2 * share[0] + half, 2 * share[1]) for half in (1, 0)]
                    break
                if has_misses and drawing.policy.allows_stand_ins:
                    lacking = with_trees(tree, requests.where(requests.are_unmet))
                    drawing.policy.goes_without(
                        lacking.where(~runner.residency.holds(lacking.entries))
                    )
                    break
                if not schedule.advance(requests, has_misses):
                    break

    def _submit(
        self,
        drawing: Drawing,
        kernels: Kernels,
        tree: SceneTree,
        schedule: Schedule,
        part: Mapping[str, Any],
    ) -> Pass:
        runner, scene = self._runner, drawing.scene
        worlds = self.trees.of_worlds(tree, drawing.batches, drawing.lane)
        point_fields = drawing.point_fields
        if point_fields and not kernels.are_pixels:  # A size in pixels means nothing to them.
            point_fields = point_fields | {
                "follows_spacing": drawing.snapshot.point_style.size is None
            }
        frame = pack_frame(
            world_roots=worlds.root if worlds else 0,
            allows_stand_ins=drawing.policy.allows_stand_ins,
            max_error=drawing.max_error,
            tree_root=tree.root,
            **scene_fields(drawing.snapshot),
            **part,
            **point_fields,
            **kernels.frame,
        )
        runner.scratch.filled("frame", frame, UNIFORM)
        drawing.upload(runner.scratch)
        height = tree.height + (len(worlds.levels) + 1 if worlds else 0)
        shape = {
            "STACK_LEVELS": max(1 << (height - 1).bit_length(), 16),
            "PARTS": tree.has_parts,
        }
        has_section = drawing.snapshot.section is not None
        return runner.submit(
            (kernels.key, id(scene), drawing.batches.features, *shape.values(), has_section),
            partial(self._bind, drawing, kernels, shape),
            prepare=partial(self.trees.build, scene, tree, drawing.batches),
            skipped=schedule.skipped,
            is_timed=drawing.is_timed,
        )

    def _bind(self, drawing: Drawing, kernels: Kernels, shape: Mapping[str, Constant]) -> Program:
        runner, scene = self._runner, drawing.scene
        shard_count = runner.residency.pages.slots.bound_count
        constants = {
            **{
                name: bool(drawing.batches.features & flag)
                for name, flag in Feature.__members__.items()
            },
            "FADING": False,  # A faded instance is passed over as a whole.
            "INSPECTING": False,
            "WIDE_LOADS": 2 * shard_count + _OTHER_BINDINGS <= runner.device.binding_count_limit,
            "SECTION": drawing.snapshot.section is not None,
            **shape,
            "TRACED": True,
            **kernels.constants,
        }
        (dispatches, own), feedback = kernels.bind(), runner.feedback
        buffers = {
            **runner.scratch.buffers,
            **runner.residency.buffers(bool(scene.features & Feature.POOL)),
            **scene.buffers,
            "page_quad": runner.residency.pages.slots,
            "trees": self.trees.store.buffer,
            **own,
        }
        return runner.binder.bind(dispatches, constants, buffers, [feedback])
