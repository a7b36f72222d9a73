"""A pass's trip to the GPU and back: its program, what it may read, and its feedback."""

import time
import weakref
from collections import deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

import numpy as np

from vastmesh.core.arrays import Array
from vastmesh.gpu import Buffer
from vastmesh.gpu.program import Program, Programs
from vastmesh.gpu.readback import Readback, Readbacks
from vastmesh.gpu.scratch import Scratch
from vastmesh.gpu.timing import Stopwatch
from vastmesh.render.frames.recordings import Recordings
from vastmesh.render.profile import profile_of, shaders_for
from vastmesh.render.records import COUNT_WORDS
from vastmesh.render.resident.feedback import (
    NO_ENTRIES,
    NO_REQUESTS,
    Feedback,
    PageRequests,
    listing,
    lists,
)
from vastmesh.render.resident.residency import Residency, Tickets

_MOST_PROGRAMS = 64
_RECENT_PROGRAMS = 32


@dataclass(eq=False)
class Pass:
    """Its results are set once `PassRunner.finish` has returned."""

    feedback: Readback
    tickets: Tickets
    timed_steps: list[str]
    is_prelude: bool
    started_s: float
    counts: list[int] = field(init=False)
    requests: PageRequests = NO_REQUESTS
    pages: Array = field(init=False)
    """The entries of those requests that are not for pool meshes."""
    seconds: float = 0.0
    """At least as long as the GPU took."""
    gpu_ms: dict[str, float] = field(default_factory=dict)


class PassRunner:
    """Passes finish in the order of their submission, whichever frames they belong to."""

    def __init__(self, residency: Residency) -> None:
        self.residency = residency
        self.device = device = residency.device
        self.profile = profile_of(device)
        self.scratch = Scratch(device)
        self.readbacks = Readbacks(device)
        self.binder = Programs(device, shaders_for(self.profile), kept=_RECENT_PROGRAMS)
        self.programs: dict[Hashable, Program] = {}
        self._generation = -1
        self._recordings = Recordings(self.scratch)
        weakref.finalize(self, self._recordings.discard).atexit = False
        self._submitted: list[Program] = []
        self._in_flight: deque[Pass] = deque()
        self._stopwatch = Stopwatch(self.scratch)

    @property
    def feedback(self) -> tuple[Buffer, int]:
        """The buffer of counts and page requests, and how many of its bytes are in use."""
        size_bytes = 4 * (COUNT_WORDS + len(self.residency.pages.table))
        return self.scratch.sized("feedback", size_bytes), size_bytes

    @property
    def clear_count(self) -> int:
        """Grows whenever targets may have been cleared between frames."""
        return self._recordings.discard_count

    def submit(
        self,
        key: Hashable,
        bind: Callable[[], Program],
        *,
        prepare: Callable[[], None] | None = None,
        skipped: Array = NO_ENTRIES,
        is_timed: bool = False,
        is_prelude: bool = False,
    ) -> Pass:
        """Start a pass.

        Args:
            key: All that the program depends on, besides which buffers exist.
            bind: Makes the program, which must clear `feedback`, if none is kept under the key.
            prepare: Submits work that must see the tables as the pass will.
            skipped: Entries of the page table that the pass sees as done.
            is_prelude: What it uses counts as used by the next pass too.
        """
        tickets = self.residency.begin_pass(skipped)
        try:
            if prepare:
                prepare()
            entry_count = len(self.residency.pages.table)
            program = self._program((key, entry_count), bind)
            then = self.device.commands()
            query_set, times = self._stopwatch.prepare(program, then) if is_timed else (None, {})
            # Feedback comes first and alone, to be taken in while the images are on the bus.
            reports = lists(self.scratch, entry_count)
            feedback = self.readbacks.encode(then, {"feedback": reports, **times})
            commands = program.record(query_set) if times else self._recordings.take(program)
            program.submit(then, commands)
        except BaseException:
            self.residency.end_pass(tickets, Feedback([]))
            raise
        steps = program.stages if times else []
        started = Pass(feedback, tickets, steps, is_prelude, time.perf_counter())
        self._in_flight.append(started)
        self._submitted.append(program)
        feedback.map()
        return started

    def finish(self, wanted: Pass | None = None, *, record_ahead: bool = False) -> None:
        """Wait for a pass and those before it, or for all, and take in their feedback.

        With `record_ahead`, the wait is spent on encoding the latest programs for the next frame.
        """
        while self._submitted:
            program = self._submitted.pop()
            if record_ahead:
                self._recordings.record_ahead(program)
        while self._in_flight and (wanted is None or wanted in self._in_flight):
            done = self._in_flight[0]
            data = done.feedback.wait()
            done.seconds = time.perf_counter() - done.started_s
            self._in_flight.popleft()
            feedback = Feedback.parse(data["feedback"].view(np.uint32))
            done.counts, done.requests, _ = feedback
            done.pages = self.residency.end_pass(done.tickets, feedback, is_prelude=done.is_prelude)
            if done.timed_steps:
                done.gpu_ms = self._stopwatch.milliseconds(done.timed_steps, data["timestamps"])
            done.feedback.release()

    def fetch(self, wanted: PageRequests) -> None:
        """Load as much as fits. Other frames' passes run on meanwhile, unless pages must go."""
        if self._in_flight and not self.residency.has_room_for(wanted):
            self.finish()
        self.residency.fetch(wanted)

    def drop_stale_recordings(self) -> None:
        """That clears their targets, so no frame may be running."""
        self._recordings.discard(keep=self.programs.values())

    def forget_programs(self) -> None:
        """Programs keep what they bind alive, so call this after letting go of buffers."""
        self.programs.clear()
        self.binder.recent.clear()
        self._submitted.clear()
        self.drop_stale_recordings()

    def _program(self, key: Hashable, bind: Callable[[], Program]) -> Program:
        program = self.programs.get(key)
        if program is None or self._generation != self.device.generation:
            table = self.residency.buffers(with_meshes=False)["page_table"]
            entry_count = len(self.residency.pages.table)
            program = bind().followed_by(listing(self.binder, self.scratch, table, entry_count))
            if self._generation != self.device.generation or len(self.programs) > _MOST_PROGRAMS:
                self.programs.clear()
                self.binder.recent.clear()
            self.programs[key], self._generation = program, self.device.generation
        return program
