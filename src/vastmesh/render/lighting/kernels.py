"""The dispatches that follow `resolve`. Each works on a lane's targets, for a drawing's views."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from vastmesh.gpu import Buffer
from vastmesh.gpu.device import INDIRECT, UNIFORM
from vastmesh.gpu.program import Dispatch, Indirect
from vastmesh.gpu.shaders import Buffers, Constant
from vastmesh.render.frames.drawing import Drawing
from vastmesh.render.frames.loop import FrameLoop
from vastmesh.render.frames.stages import Steps
from vastmesh.render.light import scene_fields
from vastmesh.render.passes import resolve
from vastmesh.render.rays.ray_views import CastRays
from vastmesh.render.rays.tracer import Kernels
from vastmesh.render.records import (
    DISPATCH_ROW,
    LAMP,
    RAY_TILE,
    STATES_IN_WORD,
    Layer,
    Shading,
    ToneMap,
    pack_film,
    pack_frame,
)
from vastmesh.render.resident.registry import Feature
from vastmesh.scene import EnvironmentMap


def land(loop: FrameLoop, drawing: Drawing) -> Steps:
    """Find the surface that rays see near each receiver, where that may be another cut."""
    if not _may_be_coarse(drawing):
        return ()
    nearest = {"ANY_HIT": False, "CUTS": True, "LANDING": True}
    return _trace(loop, drawing, "land", "land", 1, nearest)


def trace_shadows(loop: FrameLoop, drawing: Drawing) -> Steps:
    """Fill `shadow_states` from landed receivers: for the sun, and any lamps among the inputs."""
    is_paged = bool(drawing.batches.features & Feature.PAGED)
    count = _light_count(drawing)
    # Either side of a surface stops light.
    stops = {"ANY_HIT": True, "FOR_SHADOWS": True, "ONE_SIDED": False, "CUTS": is_paged}
    return _trace(
        loop, drawing, "shadow_rays", "trace_shadows", count, stops | {"LAMPS": count > 1}
    )


def mark_shadows(loop: FrameLoop, drawing: Drawing) -> Steps:
    count = drawing.views.pixel_count
    buffers = {
        "film": loop.runner.scratch.filled("film", pack_film(pixel_count=count), UNIFORM),
        "shadow_states": _shadow_states(loop, drawing),
        **_targets(loop, drawing, "shadow"),
    }
    marking = Dispatch("shadows", "shadow_mask", "shadow_mask", _rows_of(-(-count // 4)))
    loop.runner.binder.bind([marking], {}, buffers).submit()
    return ()


def shade(loop: FrameLoop, drawing: Drawing, layer: Layer, has_cascades: bool) -> None:
    """Light the receivers and their finish, into `radiance` or as the next of the `layers`."""
    scratch, views = loop.runner.scratch, drawing.views
    if environment := _environment_of(drawing):
        loop.environment.use(environment)
    frame = pack_frame(**_frame_fields(drawing), **scene_fields(drawing.snapshot))
    scratch.filled("frame", frame, UNIFORM)
    drawing.upload(scratch)
    buffers = {
        **scratch.buffers,
        "ray_origins": _ray_origins(loop, drawing),
        "shadow_map": scratch.buffers.get(f"shadow_map {drawing.lane}"),
        "shadow_states": _shadow_states(loop, drawing),
        **_targets(loop, drawing, "receiver", "finish", "radiance"),
    }
    if blends := layer != Layer.SOLID:
        sizes = {"visibility": 8, "layer_bounds": 8, "layers": 16}
        buffers |= {name: _for_pixels(loop, drawing, name, size) for name, size in sizes.items()}
    constants = {**_constants(drawing), "SKY": drawing.snapshot.sky is not None}
    constants |= {"CASCADES": has_cascades, "BLENDS": blends, "PEELS": layer == Layer.BLENDED}
    constants |= {"LAMPS": "lamps" in drawing.inputs, "ENVIRONMENT": environment is not None}
    groups = resolve.pixel_groups(views.window.size, len(views))
    shading = Dispatch("resolve", "shade", "shade", groups)
    loop.runner.binder.bind([shading], constants, buffers).submit()


def eye_dome(loop: FrameLoop, drawing: Drawing) -> Steps:
    """Darken the points in `radiance`. It reads neighbours' depths, so all passes must be done."""
    scratch, views = loop.runner.scratch, drawing.views
    scratch.filled("frame", pack_frame(size=views.window.size, **drawing.point_fields), UNIFORM)
    views.upload(scratch)
    visibility = _for_pixels(loop, drawing, "visibility", 8)
    buffers = {**scratch.buffers, **_targets(loop, drawing, "radiance"), "visibility": visibility}
    constants = {"ORTHOGRAPHIC": views.is_orthographic, "MANY_VIEWS": True}
    groups = resolve.pixel_groups(views.window.size, len(views))
    darkening = Dispatch("resolve", "eye_dome", "eye_dome", groups)
    constants["IS_WIDE"] = drawing.variant.ray_views
    loop.runner.binder.bind([darkening], constants, buffers).submit()
    return ()


def develop(
    loop: FrameLoop, drawing: Drawing, sample: int, sample_count: int, blends: bool
) -> Steps:
    """Add `radiance` to the samples before it. After the last, it and `color` hold their mean."""
    count = drawing.views.pixel_count
    lighting = drawing.snapshot.lighting
    look = {"gain": 1.0, "tone_map": ToneMap.NONE}
    if drawing.variant.shading == Shading.SHADED:
        tone_map = ToneMap[str(lighting.tone_map).upper()]
        look = {"gain": 2**lighting.exposure, "tone_map": tone_map}
    film = pack_film(pixel_count=count, sample=sample, sample_count=sample_count, **look)
    buffers = {
        "film": loop.runner.scratch.filled("film", film, UNIFORM),
        "layers": blends and _for_pixels(loop, drawing, "layers", 16),
        "radiance_sums": sample_count > 1 and _for_pixels(loop, drawing, "radiance_sums", 16),
        **_targets(loop, drawing, "radiance", "color"),
    }
    developing = Dispatch("resolve", "develop", "develop", _rows_of(count))
    loop.runner.binder.bind(
        [developing], {"SAMPLES": sample_count > 1, "BLENDS": blends}, buffers
    ).submit()
    return ()


def _may_be_coarse(drawing: Drawing) -> bool:
    is_paged = bool(drawing.batches.features & Feature.PAGED)
    return is_paged and drawing.max_error > 0 and not drawing.variant.ray_views


def _trace(
    loop: FrameLoop,
    drawing: Drawing,
    file: str,
    entry: str,
    light_count: int,
    own: Mapping[str, Constant],
) -> Steps:
    views, lane = drawing.views, drawing.lane
    size, constants = views.window.size, {**_constants(drawing), **own}
    is_coarse, scratch = _may_be_coarse(drawing), loop.runner.scratch
    most_rays = min(views.pixel_count * light_count, loop.runner.profile.most_rays)

    def bind() -> tuple[list[Dispatch], Buffers]:
        buffers = {
            "landings": _for_pixels(loop, drawing, "landings", 12 * is_coarse),
            "shadow_states": _shadow_states(loop, drawing),
            "ray_origins": _ray_origins(loop, drawing),
            "ray_groups": scratch.sized("ray_groups", 12, INDIRECT),
            "work": scratch.sized("listed rays", 8 * most_rays),
            **_targets(loop, drawing, "receiver"),
        }
        tiles = -(-size[0] // RAY_TILE), -(-size[1] // RAY_TILE)
        groups = resolve.pixel_groups(tiles, len(views) * light_count)
        return [
            Dispatch("shadows", "open_rays", "list_open_rays", groups),
            Dispatch("shadows", "ray_groups", "count_groups", (1,)),
            Dispatch("shadows", file, entry, Indirect("ray_groups", 0)),
        ], buffers

    key = (file, is_coarse, size, light_count, len(views), lane, *constants.values())
    kernels = Kernels(key, constants, bind, _frame_fields(drawing), views.pixel_count, light_count)
    has_probes = loop.runner.profile.spares_rays and not drawing.policy.allows_stand_ins
    return loop.tracer.passes(drawing, kernels._replace(has_probes=has_probes))


def _environment_of(drawing: Drawing) -> EnvironmentMap | None:
    is_lit = drawing.variant.shading == Shading.SHADED
    return drawing.snapshot.lighting.environment if is_lit else None


def _light_count(drawing: Drawing) -> int:
    """Return how many lights may need shadow rays."""
    lamps = np.frombuffer(drawing.inputs.get("lamps", b""), LAMP)
    return 1 + len(lamps) // len(drawing.views) * bool(lamps["has_shadows"].any())


def _shadow_states(loop: FrameLoop, drawing: Drawing) -> Buffer:
    word_count = -(-_light_count(drawing) // STATES_IN_WORD)
    return _for_pixels(loop, drawing, "shadow_states", 4 * word_count)


def _ray_origins(loop: FrameLoop, drawing: Drawing) -> Buffer:
    """The tracer has filled it, if the rays have their own."""
    return loop.runner.scratch.sized(f"ray_origins {drawing.lane}", 16)


def _frame_fields(drawing: Drawing) -> dict[str, Any]:
    views = drawing.views
    has_origins = isinstance(views, CastRays) and views.origins is not None
    return {"size": views.window.size, "view_count": len(views), "has_ray_origins": has_origins}


def _constants(drawing: Drawing) -> dict[str, Constant]:
    """These kernels know points and directions, and so no kind of camera."""
    plain = dict.fromkeys(("ORTHOGRAPHIC", "CASCADES", "SKY"), False)
    return {**plain, "MANY_VIEWS": True, "OWN_LIGHTS": drawing.variant.own_lights}


def _targets(loop: FrameLoop, drawing: Drawing, *outputs: str) -> Buffers:
    return resolve.targets(loop.runner.scratch, drawing.lane, outputs, drawing.views.pixel_count)


def _for_pixels(loop: FrameLoop, drawing: Drawing, name: str, pixel_bytes: int) -> Buffer:
    size_bytes = pixel_bytes * drawing.views.pixel_count
    return loop.runner.scratch.sized(f"{name} {drawing.lane}", max(size_bytes, 16))


def _rows_of(thread_count: int) -> tuple[int, int]:
    groups = -(-thread_count // DISPATCH_ROW)
    return min(groups, DISPATCH_ROW), -(-groups // DISPATCH_ROW)
