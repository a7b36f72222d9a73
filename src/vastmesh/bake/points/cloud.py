"""A cloud's bake from its survey to its root. No cut depends on the number of workers."""

import math
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import compress, count
from pathlib import Path

import numpy as np

from vastmesh.asset.file.container import HEADER_BYTES
from vastmesh.bake.clustering.bisect import bisect, even_starts
from vastmesh.bake.out_of_core.cells import Cell
from vastmesh.bake.out_of_core.rows import by_reference, spilled
from vastmesh.bake.out_of_core.runner import Done, Runner
from vastmesh.bake.out_of_core.workers import POINTS_PER_JOB
from vastmesh.bake.points import jobs
from vastmesh.bake.points.grid import choose_grid
from vastmesh.bake.points.levels import LEFT_POINTS, Plan
from vastmesh.bake.points.source import WIDENINGS, Coding, Slabs, Survey, survey
from vastmesh.bake.points.writer import append_pages, append_tables
from vastmesh.core.arrays import Array
from vastmesh.core.color import full_scale
from vastmesh.core.errors import FileError, warn
from vastmesh.core.files import atomic_write
from vastmesh.core.pages.layout import HAS_CLASSES, POINT_PAGE, ClusterFlag
from vastmesh.core.points.info import CloudInfo
from vastmesh.core.points.source import SourceCloud
from vastmesh.core.progress import Progress
from vastmesh.core.sizes import MIB

_SAMPLES_PER_CELL = 256
_LEAST_SAMPLES = 1 << 13
_KEYS_PER_JOB = 1 << 24
_DISK_THREADS = 4
_SYNC_BYTES = 128 * MIB
"""The output is synced as it grows, so that little is left to wait for at the end."""

# Where each stage starts and ends, as a share of the time.
_SURVEY, _SCATTER, _CELLS = (0.0, 0.08), (0.08, 0.25), (0.25, 0.99)


def bake_cloud(
    cloud: SourceCloud,
    output: Path,
    precision: float | None,
    runner: Runner,
    progress: Progress,
    *,
    remote: bool,
    has_indices: bool,
) -> None:
    """Write `cloud` to `output`. `remote` says that jobs may run in other processes."""

    def reporter(stage: tuple[float, float], job_count: int) -> Callable[[int], None]:
        shares = iter(np.linspace(*stage, job_count + 1)[1:].tolist())
        return lambda _: progress("baking", next(shares))

    progress("baking", 0.0)
    tables = [by_reference(table) if table.flags.contiguous else table for table in cloud.tables]
    if remote and runner.folder:
        tables = [
            spilled(by_reference(t), runner.folder / f"source-{i}")
            for i, t in enumerate(cloud.tables)
        ]
    slabs = Slabs(tables, cloud.class_mask, cloud.invalid_flags)
    spans = [slice(i, i + POINTS_PER_JOB) for i in range(0, len(cloud), POINTS_PER_JOB)]
    share = max(_SAMPLES_PER_CELL * len(spans), _LEAST_SAMPLES) / len(cloud)
    arguments = ((slabs, span, share) for span in spans)
    surveys = runner.run("survey", survey, Survey, arguments, reporter(_SURVEY, len(spans)))
    whole = _joined([done.result for done in surveys])
    coding, info = _describe(cloud, whole, precision, has_indices)
    grid = coding.grid

    sample = np.transpose([grid.coordinates(axis, whole.sample[:, axis]) for axis in range(3)])
    cell_count = math.ceil((len(cloud) - info.skipped) / POINTS_PER_JOB)
    places = np.ascontiguousarray(sample * grid.steps_per_unit, np.float32)
    planes = bisect(places, even_starts(len(sample), cell_count)).planes
    scattered = runner.run(
        "slab",
        jobs.scatter,
        jobs.Scattered,
        ((slabs, span, coding, planes) for span in spans),
        reporter(_SCATTER, len(spans)),
    )

    page = np.zeros((), POINT_PAGE)
    page["steps_per_unit"] = grid.steps_per_unit
    page["flags"] = ClusterFlag.COLORS * info.has_colors | HAS_CLASSES * bool(info.class_counts)
    page["intensity_offset"], page["intensity_scale"] = info.intensity_coding
    keys = count(0, _KEYS_PER_JOB)

    def plan(job_count: int) -> Plan:
        return Plan(grid, page, has_indices, next(keys), job_count == 1)

    cells = list(_cells(scattered, np.dtype((np.void, 4 * coding.row_words))))
    spent = _last_read(scattered, cells)
    corners = np.transpose([grid.coordinates(axis, whole.ranges[axis]) for axis in range(3)])
    # What waits for the disk has threads of its own, so that jobs are still handed out.
    with atomic_write(output) as file, ThreadPoolExecutor(_DISK_THREADS) as disk:
        file.write(bytes(HEADER_BYTES))
        append, syncing = partial(append_pages, file), disk.submit(lambda: None)

        def follow(chunk: Done[jobs.Chunk]) -> None:
            nonlocal syncing
            start = file.tell()
            append(chunk)
            Runner(runner.folder, disk).discard(next(spent))
            if start // _SYNC_BYTES != file.tell() // _SYNC_BYTES and syncing.done():
                syncing.result()
                syncing = disk.submit(os.fsync, file.fileno())

        work, report = ((cell, plan(len(cells))) for cell in cells), reporter(_CELLS, len(cells))
        rounds = [runner.run("round0", jobs.bake_cell, jobs.Chunk, work, report, follow)]
        width = max(POINTS_PER_JOB // LEFT_POINTS, 2)
        while len(rounds[-1]) > 1:  # Cells that follow one another are neighbours.
            earlier, name = [done.place for done in rounds[-1]], f"round{len(rounds)}"
            runs = [earlier[i : i + width] for i in range(0, len(earlier), width)]
            merges = ((run, plan(len(runs))) for run in runs)
            rounds.append(
                runner.run(name, jobs.bake_leftovers, jobs.Chunk, merges, lambda _: None, append)
            )
        progress("baking", 1.0)
        chunks = [done for finished in rounds for done in finished]
        append_tables(file, chunks, grid, info, grid.positions(corners))
        syncing.result()
    progress("writing", 1.0)


def _joined(surveys: list[Survey]) -> Survey:
    ranges, decimals, class_counts, samples, are_widened = zip(*surveys, strict=True)
    ends = np.transpose([np.min(ranges, axis=0)[:, 0], np.max(ranges, axis=0)[:, 1]])
    counts, sample = np.sum(class_counts, 0), np.concatenate(samples)
    return Survey(ends, np.max(decimals, 0), counts, sample, np.all(are_widened, 0))


def _describe(
    cloud: SourceCloud, whole: Survey, precision: float | None, has_indices: bool
) -> tuple[Coding, CloudInfo]:
    types = {name: table.dtype[name] for table in cloud.tables for name in table.dtype.names or ()}
    valid = int(whole.class_counts.sum())
    if not valid:
        raise FileError(f"{cloud.name}: none of its {len(cloud):,} points is valid")
    if skipped := len(cloud) - valid:
        warn(f"{cloud.name}: {skipped:,} of its {len(cloud):,} points are invalid, and are skipped")
    classes = whole.class_counts[:256].copy()
    if "classification" in types and (unfit := whole.class_counts[256]):
        warn(f"{cloud.name}: {unfit:,} points have a class outside 0 to 255, and get class 0")
        classes[0] += unfit

    sample = whole.sample[:, :3]
    grid = choose_grid(cloud, whole.ranges[:3].T, whole.decimals[:3], sample, precision)
    brightest, (low, high) = whole.ranges[3, 1], whole.ranges[4].tolist()
    white = full_scale(brightest, "red" in types and types["red"].kind != "f")
    widenings = [*compress(WIDENINGS, whole.are_widened)] if white == 65535 else WIDENINGS
    is_stored_as_is = low > high or (whole.decimals[3] == 0 and 0 <= low <= high <= 65535)
    offset, scale = (0.0, 1.0) if is_stored_as_is else (low, (high - low) / 65535 or 1.0)
    intensities = whole.sample[np.isfinite(whole.sample[:, 3]), 3]
    has_intensity = "intensity" in types and len(intensities) > 0 and (low, high) != (0, 0)
    core = np.percentile(sample, [0.5, 99.5], axis=0) * grid.factors - grid.first
    core_low, core_high = grid.positions(core).tolist()
    info = CloudInfo(
        steps=tuple(grid.steps.tolist()),
        offsets=tuple(grid.offsets.tolist()),
        center=tuple((grid.first + grid.center).tolist()),
        skipped=skipped,
        has_colors=bool(brightest > 0),  # Formats with a place for colour hold zeros without it.
        color_factor=widenings[0] if widenings else None,
        has_indices=has_indices,
        intensity_limits=_limits(intensities) if has_intensity else None,
        intensity_coding=(offset, scale),
        class_counts={kind: n for kind, n in enumerate(classes.tolist()) if n},
        core_bounds=(tuple(core_low), tuple(core_high)),
        crs=cloud.crs,
        up=cloud.up,
    )
    return Coding(grid, white, offset, scale, not widenings), info


def _limits(values: Array) -> tuple[float, float]:
    low, high = np.percentile(values, [2, 98]).tolist()
    return low, high


def _cells(slabs: list[Done[jobs.Scattered]], row: np.dtype[np.void]) -> Iterator[Cell]:
    """No plane parts equal points, so a cell that is overfull is shared out by its slabs."""
    cell_count = len(slabs[0].result.counts)
    for number, counts in enumerate(np.transpose([slab.result.counts for slab in slabs])):
        found, total = np.flatnonzero(counts), int(counts.sum(dtype=np.int64))
        shares = (counts[found].cumsum(dtype=np.int64) - 1) // POINTS_PER_JOB
        shares *= total > 1.5 * POINTS_PER_JOB
        for share in np.unique(shares):
            places = [slabs[i].place for i in found[shares == share].tolist()]
            yield Cell(number, cell_count, row, places)


def _last_read(
    slabs: list[Done[jobs.Scattered]], cells: list[Cell]
) -> Iterator[list[Done[jobs.Scattered]]]:
    """Yield, for each cell, the slabs that no later cell needs."""
    last = {place: number for number, cell in enumerate(cells) for place in cell.slabs}
    spent: list[list[Done[jobs.Scattered]]] = [[] for _ in cells]
    for slab in slabs:
        spent[last.get(slab.place, 0)].append(slab)
    return iter(spent)
