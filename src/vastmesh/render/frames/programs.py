"""The dispatches of a rasterising pass, in order, and the buffers that they bind."""

from typing import NamedTuple

from vastmesh.gpu.device import STORAGE, UNIFORM
from vastmesh.gpu.program import Dispatch, Program
from vastmesh.gpu.scratch import Scratch
from vastmesh.gpu.shaders import Buffers, Constant
from vastmesh.render.frames.runner import PassRunner
from vastmesh.render.passes import cull, pyramid, raster, resolve, selection
from vastmesh.render.passes.lens import LensTables
from vastmesh.render.passes.queues import Queues
from vastmesh.render.passes.variant import ShaderVariant
from vastmesh.render.profile import Profile
from vastmesh.render.records import DRAW, FEW_DRAWS, Phase
from vastmesh.render.resident.gpu_scene import GpuScene
from vastmesh.render.resident.registry import Feature


class PassShape(NamedTuple):
    """Passes of one shape share a program."""

    variant: ShaderVariant
    features: int
    layer_count: int
    size: tuple[int, int]
    view_count: int
    is_orthographic: bool
    lens: tuple[int, bool] | None
    """Its levels, and whether each view has its own."""
    block_groups: int
    has_uniform_draws: bool
    lane: int
    clears_target: bool


def bind(
    runner: PassRunner, queues: Queues, shape: PassShape, scene: GpuScene, lens: LensTables | None
) -> Program:
    scratch, variant = runner.scratch, shape.variant
    pixel_count = shape.view_count * shape.size[0] * shape.size[1]
    target = scratch.sized(f"{variant.target} {shape.lane}", 8 * pixel_count)
    clears = [runner.feedback, *[(target, 8 * pixel_count)] * shape.clears_target]
    buffers = {
        **_working_buffers(scratch, queues, shape),
        **runner.residency.buffers(bool(shape.features & Feature.POOL)),
        **scene.buffers,
        **resolve.targets(scratch, shape.lane, variant.outputs, pixel_count),
        **({"lens_rays": lens.rays, "lens_cells": lens.cells} if lens else {}),
        "layer_bounds": scratch.buffers.get(f"layer_bounds {shape.lane}"),
        "shadow_map": scratch.buffers.get(f"shadow_map {shape.lane}"),
        "visibility": target,
    }
    dispatches = _dispatches(runner.profile, queues, shape)
    return runner.binder.bind(dispatches, _constants(runner.profile, shape), buffers, clears)


def _dispatches(profile: Profile, queues: Queues, shape: PassShape) -> list[Dispatch]:
    kinds = {False: Feature.NO_PARAMETERS, True: Feature.PARAMETERS}
    variants = [variant for variant, flag in kinds.items() if shape.features & flag]

    def phase(which: Phase) -> list[Dispatch]:
        selecting = selection.dispatches(profile, queues, which, shape.layer_count, variants)
        return selecting + raster.dispatches(profile, which)

    is_narrow = bool(shape.features & Feature.SMALL_BATCHES)
    dispatches = cull.dispatches(shape.block_groups, variants, in_order=False, is_narrow=is_narrow)
    dispatches += phase(Phase.EARLY)
    if shape.variant.occlusion and not shape.variant.inspecting:
        dispatches += pyramid.dispatches(shape.size) + phase(Phase.LATE)
    if outputs := shape.variant.outputs:
        shading = resolve.dispatch(profile, shape.size, shape.view_count, outputs)
        dispatches.append(
            shading._replace(constants={**shading.constants, "PARAMETERS": True in variants})
        )
    return dispatches


def _constants(profile: Profile, shape: PassShape) -> dict[str, Constant]:
    features, variant = shape.features, shape.variant
    return {
        **{name: bool(features & flag) for name, flag in Feature.__members__.items()},
        **variant.constants,
        "PARAMETERS": False,  # The dispatches that read them say so themselves.
        # The sun is stopped by either side of a surface.
        "ONE_SIDED": bool(features & Feature.ONE_SIDED and not variant.for_shadows),
        "ORTHOGRAPHIC": shape.is_orthographic,
        "MANY_VIEWS": shape.view_count > 1,
        "ONE_VIEW": shape.view_count == 1 and not variant.inspecting,
        "UNIFORM_DRAWS": shape.has_uniform_draws,
        "LENS": shape.lens is not None,
        "SIEVES": profile.sieves and bool(features & Feature.CLUSTERS) and shape.lens is None,
        **dict(zip(("LENS_LEVELS", "OWN_LENSES"), shape.lens or (0, False), strict=True)),
    }


def _working_buffers(scratch: Scratch, queues: Queues, shape: PassShape) -> Buffers:
    """Nothing in these outlasts a pass, except as a hint, so all frames share them."""
    scratch.sized("work", queues.work_bytes)
    if shape.has_uniform_draws:
        draws = scratch.sized("few_draws", FEW_DRAWS * DRAW.itemsize, STORAGE | UNIFORM)
    else:
        draws = scratch.sized("draws", queues.draw_bytes)
    pyramid_words = int(pyramid.levels(shape.size)[-1, 3])
    scratch.sized("pyramid", 4 * pyramid_words * shape.variant.occlusion)
    cull.size_buffers(scratch, shape.block_groups, 1)
    raster.size_buffers(scratch)
    return {**scratch.buffers, "draws": draws}
