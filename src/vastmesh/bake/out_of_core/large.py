"""Baking a mesh that is too large for one job.

Its triangles are sorted into cells, and each cell is taken up a few levels with its border held
still. What is left is cut anew, along other planes, so that the old borders come loose; and so on,
round by round, until one job can finish the mesh. No cut depends on the number of workers.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from vastmesh.asset.encoding.batch import EncodedGroups
from vastmesh.asset.encoding.early_pages import early_frames
from vastmesh.asset.encoding.writer import AssetFile
from vastmesh.bake.clustering.bisect import bisect, even_starts
from vastmesh.bake.ingest.grid import Grid, choose_grid, directions_for, placed_bounds
from vastmesh.bake.levels import STALLED_SHARE
from vastmesh.bake.out_of_core import cells, jobs
from vastmesh.bake.out_of_core.next_round import meeting
from vastmesh.bake.out_of_core.places import Place, leftovers_place, read_into
from vastmesh.bake.out_of_core.runner import Done, Runner
from vastmesh.bake.plan import Plan
from vastmesh.core.arrays import Array
from vastmesh.core.pages.layout import MAX_CLUSTER_TRIANGLES

CHUNK_TRIANGLES = 1 << 17

_LEVELS_PER_ROUND = 3
_SAMPLES_PER_CELL = 256
_LEAST_SAMPLES = 1 << 13
_KEYS_PER_JOB = 1 << 24
_SHEARS = (
    np.array([[1, 0.5, -0.3], [0, 1, 0.4], [0, 0, 1]]),
    np.array([[1, 0, 0], [-0.5, 1, 0], [0.4, -0.3, 1]]),
)
"""Each round sees space sheared in another way, so that its planes cross the earlier ones."""

# Each stage's share of the time.
_SURVEY, _SCATTER, _RIMS, _CELLS, _ROUNDS = 0.02, 0.06, 0.02, 0.78, 0.12

Advance = Callable[[float], None]
"""Called with the number of source triangles' worth of work that was just done."""


class Baked(NamedTuple):
    batches: list[EncodedGroups]
    grid: Grid
    bounds: Array


def bake_large(
    mesh: jobs.PlacedMesh, precision: float | None, runner: Runner, out: AssetFile, advance: Advance
) -> Baked:
    """Bake a mesh. Its early pages go to `out` as they come."""
    return _LargeBake(mesh, runner, out, advance).run(precision)


class _LargeBake:
    def __init__(
        self, mesh: jobs.PlacedMesh, runner: Runner, out: AssetFile, advance: Advance
    ) -> None:
        self._mesh, self._runner, self._out, self._advance = mesh, runner, out, advance
        self._count = len(mesh.source)
        self._cell_count = -(-self._count // CHUNK_TRIANGLES)
        firsts = range(0, self._count, CHUNK_TRIANGLES)
        self._slabs = [slice(first, first + CHUNK_TRIANGLES) for first in firsts]
        self._job_count = 0

    def run(self, precision: float | None) -> Baked:
        reach, centers, sizes = self._survey()
        grid = choose_grid(reach, sizes, self._count, precision)
        sample = ((centers - grid.origin) / grid.step / grid.units).astype(np.float32)
        planes = bisect(sample, even_starts(len(sample), self._cell_count)).planes
        rounds = [self._first_round(grid, planes)]
        before = np.inf
        while left := sum(len(done.result.boxes) for done in rounds[-1]):
            stalled = left > STALLED_SHARE * before
            rounds.append(self._next_round(grid, rounds[-1], len(rounds), stalled))
            before = left
        batches = [jobs.encoded_groups(*done) for finished in rounds for done in finished]
        return Baked(batches, grid, placed_bounds(reach, self._mesh.matrices))

    def _name(self, stage: str) -> str:
        return f"mesh{self._mesh.number}-{stage}"

    def _reporter(self, share: float, job_count: int) -> Callable[[int], None]:
        return lambda _: self._advance(share * self._count / job_count)

    def _plan(self, grid: Grid, round_number: int, *, last: bool) -> Plan:
        self._job_count += 1
        first_level = round_number * _LEVELS_PER_ROUND
        level_count = None if last else _LEVELS_PER_ROUND
        first_key, numbers = (
            self._job_count * _KEYS_PER_JOB,
            np.array([self._mesh.number], np.uint32),
        )
        return Plan(
            first_key, first_level, level_count, self._mesh.looks, numbers, grid.units[None]
        )

    def _survey(self) -> jobs.Survey:
        directions = directions_for(self._mesh.matrices, self._count)
        share = max(_SAMPLES_PER_CELL * self._cell_count, _LEAST_SAMPLES) / self._count
        arguments = ((self._mesh.source, span, directions, share) for span in self._slabs)
        report = self._reporter(_SURVEY, len(self._slabs))
        done = self._runner.run(self._name("survey"), jobs.survey, jobs.Survey, arguments, report)
        reaches, centers, sizes = zip(*(d.result for d in done), strict=True)
        reach = np.array([np.min(reaches, axis=0)[0], np.max(reaches, axis=0)[1]])
        return jobs.Survey(reach, np.concatenate(centers), np.concatenate(sizes))

    def _first_round(self, grid: Grid, planes: Array) -> list[Done[jobs.Chunk]]:
        source, run = self._mesh.source, self._runner.run
        looks = (
            self._mesh.looks if self._mesh.has_varied_looks or source.layers is not None else None
        )
        slabs = run(
            self._name("slab"),
            cells.scatter,
            cells.Scattered,
            ((source, span, grid, planes, looks is not None) for span in self._slabs),
            self._reporter(_SCATTER, len(self._slabs)),
        )
        visits = np.unique(np.concatenate([slab.result.visits for slab in slabs]), axis=0)
        visit_starts = np.searchsorted(visits[:, 0], np.arange(self._cell_count + 1))
        found = list(cells.cells_of(slabs, self._cell_count, source.soup_type))
        rims = run(
            self._name("rim"),
            cells.write_rim,
            cells.Rim,
            ((cell, grid, planes, looks) for cell in found),
            self._reporter(_RIMS, self._cell_count),
        )

        def arguments(number: int) -> tuple[cells.Cell, list[Place], Plan]:
            hosts = visits[visit_starts[number] : visit_starts[number + 1], 1].tolist()
            places = [rims[i].place for i in (number, *hosts)]
            return found[number], places, self._plan(grid, 0, last=False)

        filled = [number for number, rim in enumerate(rims) if rim.result.triangle_count]
        report = self._reporter(_CELLS, len(filled))
        name, work = self._name("round0"), map(arguments, filled)
        done = run(name, jobs.bake_cell, jobs.Chunk, work, report, self._append_early)
        self._runner.discard(slabs)
        return done

    def _append_early(self, done: Done[jobs.Chunk]) -> None:
        offset, size_bytes = early_frames(done.result.groups)
        frames = np.empty(size_bytes, np.uint8)
        read_into(done.place, offset, frames)
        self._out.append_early(done.result.groups, frames)

    def _next_round(
        self, grid: Grid, earlier: list[Done[jobs.Chunk]], number: int, stalled: bool
    ) -> list[Done[jobs.Chunk]]:
        """Where the mesh has `stalled`, each job ends in roots of its own."""
        parts = [done.result.boxes for done in earlier]
        boxes = np.concatenate(parts)
        files = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
        ranks = np.concatenate([np.arange(len(part)) for part in parts])
        file_boxes = np.array([box_around(part) for part in parts])
        job_count = max(round(len(boxes) * MAX_CLUSTER_TRIANGLES / CHUNK_TRIANGLES), 1)
        starts = even_starts(len(boxes), job_count)
        centers = boxes.mean(axis=1) @ _SHEARS[number % len(_SHEARS)]
        order = bisect(centers.astype(np.float32), starts).order

        def arguments() -> Iterator[tuple[dict[Place, Array], Array, Plan]]:
            for members in np.split(order, starts[1:-1]):
                members.sort()
                box = box_around(boxes[members])
                chosen = {
                    leftovers_place(earlier[file].place): ranks[members[files[members] == file]]
                    for file in np.flatnonzero(meeting(file_boxes, box))
                }
                yield chosen, box, self._plan(grid, number, last=stalled or job_count == 1)

        name = self._name(f"round{number}")
        report = self._reporter(_ROUNDS * 7 / 8**number, job_count)
        return self._runner.run(name, jobs.bake_next_round, jobs.Chunk, arguments(), report)


def box_around(boxes: Array) -> Array:
    return np.array([boxes[:, 0].min(axis=0), boxes[:, 1].max(axis=0)])
