"""What the commands that draw have in common: a scene, its outputs and the options for them."""

import hashlib
import io
import math
import os
import pickle
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from vastmesh.asset import Asset
from vastmesh.cli.console import say, show_table
from vastmesh.cli.images import save_image
from vastmesh.core.cameras.camera import Camera
from vastmesh.core.cores import core_count
from vastmesh.core.pages.layout import PAGE_BYTES
from vastmesh.core.sizes import MIB, format_size
from vastmesh.render import FrameStats, Renderer, RendererStats
from vastmesh.render.outputs import OUTPUTS
from vastmesh.render.request import checked_request
from vastmesh.scene import Scene
from vastmesh.world import Foliage

_SLOTS_PER_PAGE = 3
"""Rays' trees and values on faces take slots too."""
_LEAST_BUDGET_BYTES = 256 * MIB


class FrameOptions(NamedTuple):
    """Arguments of `Renderer.render`."""

    max_error: float
    samples: int
    view: str

    @staticmethod
    def checked(
        outputs: Sequence[str], max_error: float, samples: int, view: str
    ) -> "FrameOptions":
        """Check the values early. Face ids need full detail, so they set `max_error` to 0."""
        request = checked_request(outputs, max_error, samples, view, timings=False)
        return FrameOptions(request.max_error, samples, view)


class DeviceOptions(NamedTuple):
    """Arguments of `Renderer`. They change the time, never the picture."""

    budget: str | None = None
    mesh_budget: str | None = None
    adapter: str | None = None

    def renderer(self) -> Renderer:
        return Renderer(**self._asdict())


class RenderJob(NamedTuple):
    scene: Scene
    outputs: Sequence[str]
    frame_options: FrameOptions
    device: DeviceOptions

    def renderer(self) -> Renderer:
        """Return a renderer whose default budget is cut to what a scene of small assets can use.

        A driver takes as long to allocate and free 4 GiB as the command takes to draw them.
        """
        renderer, states = self.device.renderer(), self.scene.snapshot().batches.states.values()
        assets = {id(state.content): state.content for state in states}.values()
        pages = [len(each.page_kinds) if isinstance(each, Asset) else math.inf for each in assets]
        is_given = self.device.budget or os.environ.get("VASTMESH_BUDGET")
        if not is_given and not any(isinstance(state.instances, Foliage) for state in states):
            usable_bytes = max(_SLOTS_PER_PAGE * sum(pages) * PAGE_BYTES, _LEAST_BUDGET_BYTES)
            if usable_bytes < renderer.budget:
                renderer.budget = int(usable_bytes)
        return renderer

    def fingerprint(self) -> str:
        """Return a text that changes with the pictures, but not with where the assets lie."""
        pickled = io.BytesIO()
        _ContentPickler(pickled, protocol=5).dump(self.scene)
        return f"{hashlib.blake2b(pickled.getbuffer()).hexdigest()} {self.frame_options}"


class _ContentPickler(pickle.Pickler):
    """Pickles an asset as its content id, without its location."""

    def persistent_id(self, value: object) -> str | None:
        return value.content_id if isinstance(value, Asset) else None


def render_still(
    job: RenderJob, renderer: Renderer, camera: Camera, files: Mapping[str, Path], *, stats: bool
) -> None:
    """Render one view, and save each output to its file."""
    frame = renderer.render(job.scene, camera, outputs=job.outputs, **job.frame_options._asdict())
    for output, file in files.items():
        save_image(file, frame.images[output], core_count())
        rows = f"{len(frame.images[output]):,} instances"
        size = rows if OUTPUTS[output].is_for_instances else "{} x {}".format(*camera.size)
        say(f"{file}: {output}, {size}")
    if stats:
        show_stats(frame.stats, renderer.stats)


def show_stats(drawn: FrameStats, totals: RendererStats) -> None:
    """Print what one frame drew and needed, and what the renderer loaded in all."""
    pages = totals.pages
    shared = f" in {drawn.views:,} views drawn together" if drawn.views > 1 else ""
    needed, budget = format_size(drawn.needed_bytes), format_size(pages.budget_bytes)
    memory = ", ".join(
        f"{name.replace('_', ' ')} {format_size(size_bytes)}"
        for name, size_bytes in vars(totals.memory).items()
        if size_bytes
    )
    rows = {
        "Adapter": totals.adapter,
        "Drawn": f"{drawn.triangles:,} triangles, {drawn.clusters:,} clusters, "
        f"{drawn.instances:,} instances{shared}",
        "Passes": drawn.passes,
        "Budget needed": f"{needed} of {budget}",
        "Pages": f"{pages.loaded:,} loaded ({format_size(pages.loaded_bytes)}), "
        f"{pages.evicted:,} evicted, {pages.pinned:,} pinned",
        "GPU memory": f"{format_size(totals.memory.total)}: {memory}",
    }
    show_table(rows)
