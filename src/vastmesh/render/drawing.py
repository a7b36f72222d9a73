"""Drawing a job to the end, in as many passes as the pools and the work lists make necessary.

Every pass rasterises against the depth so far, and resolves the pixels that it wins. Depth is a
minimum over triangles, so how the work was cut up cannot show in it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from vastmesh.core.arrays import Array
from vastmesh.gpu import interrupts
from vastmesh.render.job import Job, Section
from vastmesh.render.queues import Slice, whole_slices
from vastmesh.render.records import Count, Queue
from vastmesh.render.resident.foliage import Cells
from vastmesh.render.resident.page_pool import SLOT
from vastmesh.render.resident.pools import CELL_PRIORITY, Needs
from vastmesh.render.runner import Pass, Runner

_SLOTS_FOR_ONE_PIXEL = 12
"""Its clusters, its faces, and two levels of four textures, with some to spare."""


@dataclass
class Tally:
    """What a frame's passes did."""

    is_complete: bool = True
    passes: int = 0
    instances: int = 0
    clusters: int = 0
    triangles: int = 0
    missing_cells: int = 0
    error_px: float = 0.0
    needed: list[Array] = field(default_factory=list)
    lacking: list[Needs] = field(default_factory=list)
    gpu_ms: dict[str, float] = field(default_factory=dict)

    def add(self, done: Pass, instances_known: int = 0) -> None:
        """Count a pass. Passes over one slice meet the same instances, and draw other clusters."""
        self.passes += 1
        for stage, ms in done.gpu_ms.items():
            self.gpu_ms[stage] = self.gpu_ms.get(stage, 0.0) + ms
        if done.overflow <= 1:
            counts = done.counts
            self.instances += max(counts[Count.INSTANCES] - instances_known, 0)
            self.clusters += counts[Queue.VISIBLE] + counts[Queue.VISIBLE + 1]
            self.triangles += counts[Count.TRIANGLES]
            self.needed.append(done.pages)


def start(runner: Runner, job: Job, tally: Tally) -> Pass | None:
    """Submit a job as one pass, with its outputs, unless it is known to need more."""
    cells = _cells_of(runner, job, tally)
    if cells is not None and not runner.pools.holds(cells.entries).all():
        return None
    section = _section(runner, job, cells, with_batches=True)
    part, *others = whole_slices(section.block_count * len(job.views))
    if others:
        return None
    return runner.submit(job, section, part, is_first=True, read=bool(job.style.outputs))


def accept(runner: Runner, job: Job, done: Pass, tally: Tally) -> bool:
    """Return whether a pass left nothing to draw, noting what an interactive one lacked."""
    if done.overflow > 1:
        return False
    if done.counts[Count.MISSES] and job.request.is_interactive:
        lacking = done.needs.where(~runner.pools.holds(done.needs.entries, linked=True))
        tally.lacking.append(lacking)
        tally.error_px = max(tally.error_px, runner.pools.error_px(lacking))
        tally.is_complete = False
        return True
    return not done.counts[Count.MISSES]


def draw(runner: Runner, job: Job, tally: Tally) -> None:
    """Draw a job into its target, with no pass in flight."""
    passes_before = tally.passes
    for section in _sections(runner, job, tally):
        slices = whole_slices(section.block_count * len(job.views))
        while slices:
            is_first = tally.passes == passes_before
            slices[:1] = _draw_slice(runner, job, section, slices[0], tally, is_first)


def _draw_slice(
    runner: Runner, job: Job, section: Section, part: Slice, tally: Tally, is_first: bool
) -> list[Slice]:
    """Draw a slice, or return the smaller ones that must be drawn in its place."""
    pools, instances_before = runner.pools, tally.instances
    try:
        while True:
            interrupts.safe_point()
            done = runner.submit(job, section, part, is_first=is_first, read=False)
            is_first = False
            runner.finish()
            tally.add(done, tally.instances - instances_before)
            if accept(runner, job, done, tally):
                return []
            if done.overflow <= 1:
                pools.fetch(pools.retire_drawn(done.needs), section.cell_slots)
            elif not runner.queues.grow(done.counts):
                return part.split(done.counts, done.capacities)
    finally:
        pools.pages.clear_done()


def _cells_of(runner: Runner, job: Job, tally: Tally) -> Cells | None:
    """Return the foliage cells to draw. An interactive frame leaves out those that are missing."""
    if job.scene.foliage is None:
        return None
    cells = job.scene.foliage.visible(job.views)
    tally.needed.append(cells.entries)
    is_resident = runner.pools.holds(cells.entries)
    if not job.request.is_interactive or is_resident.all():
        return cells
    missing = cells.where(~is_resident)
    priorities = CELL_PRIORITY * (
        1 + 1 / (1 + missing.distances / (cells.distances.mean() + 1e-30))
    )
    tally.lacking.append(Needs(missing.entries, priorities.astype(np.float32).view(np.uint32)))
    tally.missing_cells += len(missing.entries)
    tally.is_complete = False
    return cells.where(is_resident)


def _sections(runner: Runner, job: Job, tally: Tally) -> Iterator[Section]:
    """Yield runs of blocks, loading the foliage cells of each in turn."""
    cells, pools = _cells_of(runner, job, tally), runner.pools
    if cells is None or job.request.is_interactive:
        yield _section(runner, job, cells, with_batches=True)
        return
    # The cells of a section stay put while it is drawn, so they must leave the rest room.
    residency = pools.streamer.residency
    room = residency.slot_count - residency.pinned_count
    step = max(min(room * 3 // 4, room - _SLOTS_FOR_ONE_PIXEL), 1)
    for first in range(0, max(len(cells.entries), 1), step):
        run = cells.where(slice(first, first + step))
        if not pools.holds(run.entries).all():
            pools.streamer.fetch(pools.pages.keys[run.entries])
        yield _section(runner, job, run, with_batches=first == 0)


def _section(runner: Runner, job: Job, cells: Cells | None, *, with_batches: bool) -> Section:
    """Write the blocks of resident cells after those of the scene's batches."""
    scene = job.scene
    if cells is None:
        return Section(0, scene.block_count)
    slots = (runner.pools.pages.table.words[cells.entries] & SLOT).astype(np.intp)
    blocks = cells.in_blocks(slots)
    scene.put_foliage_blocks(blocks)
    own = scene.block_count if with_batches else 0
    return Section(scene.block_count - own, own + len(blocks), slots)
