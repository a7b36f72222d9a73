"""One pass over the GPU: cull, select, rasterise and resolve a slice of a job."""

import math
import weakref
from collections import deque
from dataclasses import dataclass, field
from operator import truediv

import numpy as np

from vastmesh.core.arrays import Array
from vastmesh.gpu.device import UNIFORM
from vastmesh.gpu.program import Programs
from vastmesh.gpu.readback import Readback, Readbacks
from vastmesh.gpu.scatter import Scatterer
from vastmesh.gpu.scratch import Scratch
from vastmesh.gpu.timing import Stopwatch
from vastmesh.render.job import Job, Section
from vastmesh.render.light import UP
from vastmesh.render.passes import pyramid, resolve
from vastmesh.render.passes.lens import Lenses
from vastmesh.render.programs import PassPrograms
from vastmesh.render.queues import Queues, Slice
from vastmesh.render.recordings import Recordings
from vastmesh.render.records import COUNT_WORDS, SHADERS, pack_frame
from vastmesh.render.resident.pools import NO_NEEDS, Needs, Pools, Tickets
from vastmesh.render.views import Views


@dataclass(eq=False)
class Pass:
    """Its results are set once `Runner.finish` has returned."""

    feedback: Readback
    tickets: Tickets
    section: Section
    stages: list[str]
    capacities: list[int]
    is_for_shadows: bool
    outputs: Readback | None = None
    counts: list[int] = field(init=False)
    needs: Needs = NO_NEEDS
    pages: Array = field(init=False)
    """Those of the needs that are not pool meshes."""
    overflow: float = 0.0
    """The largest ratio of a work list's length to its capacity."""
    gpu_ms: dict[str, float] = field(default_factory=dict)


class Runner:
    """Owns all that is tied to one device and is not kept between frames."""

    def __init__(self, pools: Pools, queue_limit: int | None) -> None:
        self.pools = pools
        self.device = device = pools.device
        self.scratch = Scratch(device)
        self.scatterer = Scatterer(self.scratch)
        self.queues = Queues(device, queue_limit)
        self.readbacks = Readbacks(device)
        self._binder = Programs(device, SHADERS)
        self.lenses = Lenses(self.scratch, self._binder)
        self._programs = PassPrograms(self._binder, self.scratch, pools, self.queues)
        self._recordings = Recordings(self.scratch)
        weakref.finalize(self, self._recordings.discard).atexit = False
        self._in_flight: deque[Pass] = deque()
        self._history: tuple[object, Views] | None = None
        self._frame: tuple[object, bytes] = (None, b"")
        self._stopwatch = Stopwatch(self.scratch)

    def submit(
        self, job: Job, section: Section, part: Slice, *, is_first: bool, read: bool
    ) -> Pass:
        """Start a pass. The first of a job clears the target; `read` also fetches the outputs."""
        self._write_inputs(job, section, part, is_first)
        tickets = self.pools.begin_pass()
        try:
            program = self._programs.program(job, part.block_count, is_first=is_first)
            then = self.device.commands()
            is_timed = job.request.timings
            query_set, times = self._stopwatch.prepare(program, then) if is_timed else (None, {})
            # Feedback comes first and alone, to be taken in while the images are on the bus.
            feedback = self.readbacks.encode(then, {"feedback": self._programs.feedback, **times})
            commands = program.record(query_set) if times else self._recordings.take(program)
            program.submit(then, commands)
        except BaseException:
            self.pools.end_pass(tickets, NO_NEEDS)
            raise
        stages = program.stages if times else []
        started = Pass(
            feedback, tickets, section, stages, self.queues.lengths, not job.style.outputs
        )
        self._in_flight.append(started)
        if read:
            started.outputs = self.read_outputs(job)
        feedback.map()
        self._recordings.record_ahead(program)
        return started

    def finish(self, wanted: Pass | None = None) -> None:
        """Wait for a pass and those before it, or for all, and take in their feedback."""
        while self._in_flight and (wanted is None or wanted in self._in_flight):
            done = self._in_flight[0]
            data = done.feedback.wait()
            self._in_flight.popleft()
            feedback = data["feedback"].view(np.uint32)
            done.counts, reports = feedback[:COUNT_WORDS].tolist(), feedback[COUNT_WORDS:]
            done.overflow = max(map(truediv, done.counts, done.capacities))
            (entries,) = reports.astype(bool).nonzero()
            done.needs = Needs(entries, reports[entries])
            cells, is_prelude = done.section.cell_slots, done.is_for_shadows
            done.pages = self.pools.end_pass(done.tickets, done.needs, cells, is_prelude=is_prelude)
            if done.stages:
                done.gpu_ms = self._stopwatch.milliseconds(done.stages, data["timestamps"])
            done.feedback.release()

    def read_outputs(self, job: Job) -> Readback:
        buffers, pixels = self.scratch.buffers, job.views.pixel_count
        sizes = {name: pixels * resolve.OUTPUTS[name].itemsize for name in job.style.outputs}
        return self.readbacks.start({n: (buffers[f"out_{n}"], size) for n, size in sizes.items()})

    def accumulate(self, views: Views, sample: int) -> None:
        """Replace the colour of the last job by the mean of it and the `sample` before it."""
        self.scratch.sized("color_sums", 16 * views.pixel_count)
        dispatch = resolve.accumulation(views.window.size, len(views), sample)
        constants = {"ORTHOGRAPHIC": False, "MANY_VIEWS": True}
        self._binder.bind([dispatch], constants, self.scratch.buffers).submit()

    def begin_shot(self) -> None:
        self._recordings.discard(keep=self._programs.current)

    def forget_programs(self) -> None:
        """Programs keep what they bind alive, so call this after letting go of buffers."""
        self._programs.forget()
        self._recordings.discard()
        self._history = None

    def _write_inputs(self, job: Job, section: Section, part: Slice, is_first: bool) -> None:
        history = self._history_for(job) if job.style.occlusion else None
        # Mostly only the camera has moved, and comparing is quicker than packing.
        snapshot = job.snapshot
        key = (
            (job.views.window, job.request, snapshot.up, snapshot.wind, snapshot.time),
            (self.queues.table, section.table_start, section.block_count, part, is_first),
        )
        if key != self._frame[0] or history:
            record = self._frame_record(job, section, part, is_first, history)
            self._frame = None if history else key, record
        self.scratch.filled("frame", self._frame[1], UNIFORM)
        job.views.upload(self.scratch)
        if job.light is not None:
            self.scratch.filled("light", job.light, UNIFORM)

    def _frame_record(
        self, job: Job, section: Section, part: Slice, is_first: bool, history: Views | None
    ) -> bytes:
        views, request, wind = job.views, job.request, job.snapshot.wind
        length = math.hypot(*wind.direction)
        return pack_frame(
            size=views.window.size,
            image_origin=views.window[:2],
            max_error=request.max_error,
            is_interactive=request.is_interactive,
            is_first_pass=is_first,
            has_history=history is not None,
            history_from_rays=history.rays_from(views) if history else b"",
            table_start=section.table_start,
            blocks_per_view=max(section.block_count, 1),
            **part._asdict(),
            level_count=1,
            up=UP[job.snapshot.up],
            wind_angle=wind.frequency * job.snapshot.time % 1 * math.tau,
            wind_direction=[value / length for value in wind.direction],
            queues=self.queues.table,
            pyramid=pyramid.levels(views.window.size).tobytes(),
        )

    def _history_for(self, job: Job) -> Views | None:
        """Return the view that the depth pyramid was made in: a hint, which may be far off."""
        views, history = job.views, self._history
        kind = (id(job.scene), views.window, views.is_orthographic)
        if not job.style.inspecting:
            self._history = (kind, views)
        return history[1] if history and history[0] == kind else None
