"""Optical flow's second state, and the stage that tells which points cannot be seen in it."""

import numpy as np

from vastmesh.core.arrays import Array
from vastmesh.gpu.program import Dispatch
from vastmesh.gpu.shaders import Buffers
from vastmesh.render.frames.drawing import Drawing
from vastmesh.render.frames.loop import FrameLoop
from vastmesh.render.frames.stages import Steps
from vastmesh.render.outputs import size_bytes
from vastmesh.render.passes import resolve
from vastmesh.render.passes.lens import own_records
from vastmesh.render.rays.tracer import Kernels
from vastmesh.render.view_states import ViewStates
from vastmesh.render.views import Views, Window


def next_state_inputs(states: ViewStates, wind_angle: float | Array) -> dict[str, bytes]:
    """Return the buffers of motion.wgsl. The next states' worlds follow the present ones."""
    if (cameras := states.next_cameras) is None:
        return {}
    worlds = np.arange(len(cameras)) + len(cameras) * (states.worlds is not None)
    window = Window(0, 0, *cameras.size)
    views = Views(cameras, window, wind_angle=wind_angle, world=worlds.squeeze()[()])
    return {"next_views": bytes(views.data), "next_lenses": own_records(cameras).tobytes()}


def trace_occlusion(loop: FrameLoop, drawing: Drawing) -> Steps:
    scratch, views, lane = loop.runner.scratch, drawing.views, drawing.lane
    size, count = views.window.size, len(views)
    buffers = resolve.targets(scratch, lane, ("next_point", "occlusion"), views.pixel_count)
    commands = loop.runner.device.commands()
    commands.clear(buffers["out_occlusion"], size_bytes("occlusion", views.pixel_count))
    commands.submit()

    def bind() -> tuple[list[Dispatch], Buffers]:
        groups = resolve.pixel_groups(size, count)
        return [Dispatch("trace", "occlusion", "find_occlusion", groups)], buffers

    constants = {"ANY_HIT": True, "CUTS": False, "ORTHOGRAPHIC": False, "MANY_VIEWS": False}
    constants["PARALLEL"] = views.is_orthographic
    key = ("occlusion", size, count, lane, views.is_orthographic)
    return loop.tracer.passes(
        drawing, Kernels(key, constants, bind, {"size": size}, views.pixel_count)
    )
