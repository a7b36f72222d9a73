"""The dispatches of one pass, in order, kept for as long as their buffers stay the same."""

from collections.abc import Collection

from vastmesh.gpu import Buffer
from vastmesh.gpu.device import STORAGE, UNIFORM
from vastmesh.gpu.program import Dispatch, Program, Programs
from vastmesh.gpu.scratch import Scratch
from vastmesh.gpu.shaders import Buffers, Constant
from vastmesh.render.job import Job
from vastmesh.render.passes import cull, pyramid, raster, resolve, selection
from vastmesh.render.queues import Queues
from vastmesh.render.records import COUNT_WORDS, DRAW, FEW_DRAWS, Phase
from vastmesh.render.resident.pools import Pools
from vastmesh.render.resident.registry import Feature

_MOST_PROGRAMS = 32


class PassPrograms:
    def __init__(self, binder: Programs, scratch: Scratch, pools: Pools, queues: Queues) -> None:
        self._binder, self._scratch, self._pools, self._queues = binder, scratch, pools, queues
        self._device = scratch.device
        self._known: dict[object, Program] = {}
        self._generation = -1

    @property
    def current(self) -> Collection[Program]:
        return self._known.values()

    @property
    def feedback(self) -> tuple[Buffer, int]:
        """The buffer of counts and page reports, and how many of its bytes are in use."""
        size_bytes = 4 * (COUNT_WORDS + len(self._pools.pages.table))
        return self._scratch.sized("feedback", size_bytes), size_bytes

    def program(self, job: Job, block_count: int, *, is_first: bool) -> Program:
        """A job's first pass also clears its target."""
        scene, views = job.scene, job.views
        block_groups = 1 << max(block_count - 1, 0).bit_length()
        of_scene = (id(scene), scene.features, scene.layer_count, block_groups, self._queues.table)
        of_views = (
            views.window.size,
            len(views),
            views.is_orthographic,
            job.lens and job.lens.rays,
        )
        entry_count = len(self._pools.pages.table)
        key = (of_scene, of_views, job.style, is_first, entry_count, self._has_uniform_draws(job))
        program = self._known.get(key)
        if program is None or self._generation != self._device.generation:
            target_bytes = 8 * views.pixel_count
            target = self._scratch.sized(job.style.target, target_bytes)
            clears = [self.feedback, (target, target_bytes)] if is_first else [self.feedback]
            buffers = {**self._buffers(job, block_groups), "visibility": target}
            dispatches = self._dispatches(job, block_groups)
            program = self._binder.bind(dispatches, self._constants(job), buffers, clears)
            if self._generation != self._device.generation or len(self._known) > _MOST_PROGRAMS:
                self.forget()
            self._known[key], self._generation = program, self._device.generation
        return program

    def forget(self) -> None:
        self._known.clear()

    def _has_uniform_draws(self, job: Job) -> bool:
        """Return whether this is a CPU, and the job's draws are sure to fit a uniform."""
        scene = job.scene
        return (
            self._device.is_cpu
            and scene.foliage is None
            and scene.slot_count * len(job.views) <= FEW_DRAWS
        )

    def _dispatches(self, job: Job, block_groups: int) -> list[Dispatch]:
        device, style, size = self._device, job.style, job.views.window.size
        kinds = {False: Feature.NO_PARAMETERS, True: Feature.PARAMETERS}
        variants = [variant for variant, flag in kinds.items() if job.scene.features & flag]

        def phase(which: Phase) -> list[Dispatch]:
            selecting = selection.dispatches(
                device, self._queues, which, job.scene.layer_count, variants
            )
            return selecting + raster.dispatches(device, which)

        culling = cull.dispatches(device, block_groups, variants, in_order=False)
        dispatches = culling + phase(Phase.EARLY)
        if style.occlusion and not style.inspecting:
            dispatches += pyramid.dispatches(size) + phase(Phase.LATE)
        if style.outputs:
            dispatches.append(resolve.dispatch(device, size, len(job.views), style.outputs))
        return dispatches

    def _constants(self, job: Job) -> dict[str, Constant]:
        features, style = job.scene.features, job.style
        return {
            **raster.constants(self._device),
            **{name: bool(features & flag) for name, flag in Feature.__members__.items()},
            "SHADING": style.shading,
            "OCCLUSION": style.occlusion,
            "SKY": style.sky,
            "GRID": style.grid,
            "SHADOWS": style.shadows,
            "INSPECTING": style.inspecting,
            "PARAMETERS": False,  # The dispatches that read them say so themselves.
            # The sun is stopped by either side of a surface.
            "ONE_SIDED": bool(features & Feature.ONE_SIDED and style.outputs),
            "ORTHOGRAPHIC": job.views.is_orthographic,
            "MANY_VIEWS": len(job.views) > 1,
            "UNIFORM_DRAWS": self._has_uniform_draws(job),
            "LENS": job.lens is not None,
            "LENS_LEVELS": job.lens.levels if job.lens else 0,
        }

    def _buffers(self, job: Job, block_groups: int) -> Buffers:
        scratch, views, lens = self._scratch, job.views, job.lens
        scratch.sized("work", self._queues.work_bytes)
        if self._has_uniform_draws(job):
            draws = scratch.sized("few_draws", FEW_DRAWS * DRAW.itemsize, STORAGE | UNIFORM)
        else:
            draws = scratch.sized("draws", self._queues.draw_bytes)
        pyramid_words = int(pyramid.levels(views.window.size)[-1, 3])
        scratch.sized("pyramid", 4 * pyramid_words * job.style.occlusion)
        cull.size_buffers(scratch, block_groups, 1)
        raster.size_buffers(scratch)
        resolve.size_buffers(scratch, job.style.outputs, views.pixel_count)
        return {
            **scratch.buffers,
            "draws": draws,
            **self._pools.buffers(bool(job.scene.features & Feature.POOL)),
            **job.scene.buffers,
            **({"lens_rays": lens.rays, "lens_cells": lens.cells} if lens else {}),
        }
