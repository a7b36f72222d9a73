"""The jobs of a cloud's bake. Like a mesh's, each may run in any process, and run twice."""

from typing import NamedTuple

import numpy as np

from vastmesh.asset.encoding.point_encoder import INDEX_WORD, ROW_WORDS
from vastmesh.bake.out_of_core.cells import PLANE_SCALE, Cell, descend
from vastmesh.bake.out_of_core.places import (
    Place,
    leftovers_place,
    load_arrays,
    save_arrays,
    save_bytes,
)
from vastmesh.bake.points.grid import Grid
from vastmesh.bake.points.levels import Levels, Origins, Plan, build_levels, source_runs
from vastmesh.bake.points.source import Coding, Slabs
from vastmesh.core.arrays import Array
from vastmesh.core.jit import kernel, squared_distance, u32
from vastmesh.core.pages.layout import POINT_PAGE
from vastmesh.core.runs import offsets_of


class Scattered(NamedTuple):
    counts: Array
    """Of the slab's points in each cell."""


class Chunk(NamedTuple):
    """Some levels of part of a cloud. Their frames are in the job's place."""

    groups: Array
    links: Array


def scatter(place: Place, slabs: Slabs, span: slice, coding: Coding, planes: Array) -> Scattered:
    """Write one slab's file, as `Cell` reads it. A point is a guest in no other cell."""
    points = _words(slabs.records(span, coding))
    runs, sizes = np.empty(len(points), np.uint32), np.zeros(2 * len(planes), np.int64)
    _find_runs(points, coding.grid.steps_per_unit, np.rint(planes * PLANE_SCALE), runs, sizes)
    starts, ordered = offsets_of(sizes), np.empty_like(points)
    _sort_into_runs(points, runs, starts.copy(), ordered)
    save_bytes(place, [starts, ordered])
    return Scattered(sizes[::2].astype(np.uint32))


def bake_cell(place: Place, cell: Cell, plan: Plan) -> Chunk:
    points, origins = _parted(_words(cell.read()[0]))
    return _kept(place, build_levels(points, source_runs(points, plan.grid), plan, origins))


def bake_leftovers(place: Place, earlier: list[Place], plan: Plan) -> Chunk:
    """Build further levels on the samples that some jobs of the round before left."""
    left = (load_arrays(leftovers_place(each)) for each in earlier)
    points, runs = map(np.concatenate, zip(*left, strict=True))
    return _kept(place, build_levels(points, runs, plan))


def warm_up() -> None:
    """Load the kernels of a cell, by baking one point."""
    zeros, ones = np.zeros(3, np.int64), np.ones(3)
    grid = Grid(ones, ones, zeros, zeros, ones, ones)
    points, origins = _parted(np.zeros((1, ROW_WORDS), np.uint32))
    plan = Plan(grid, np.zeros((), POINT_PAGE), True)
    build_levels(points, source_runs(points, grid), plan, origins)


def _words(records: Array) -> Array:
    return records.view(np.uint32).reshape(-1, records.itemsize // 4)


def _parted(rows: Array) -> tuple[Array, Origins]:
    """Return a cell's points, numbered in their order, and what they leave aside."""
    origins = Origins(
        rows[:, INDEX_WORD].copy(), rows.view(np.uint8)[:, 4 * ROW_WORDS :][:, :3].copy()
    )
    points = np.ascontiguousarray(rows[:, :ROW_WORDS])
    points[:, INDEX_WORD] = np.arange(len(points))
    return points, origins


def _kept(place: Place, levels: Levels) -> Chunk:
    save_bytes(place, [np.frombuffer(b"".join(levels.frames), np.uint8)])
    save_arrays(leftovers_place(place), [levels.points.copy(), levels.runs])
    return Chunk(levels.groups, levels.links)


@kernel
def _find_runs(points: Array, units: Array, planes: Array, runs: Array, sizes: Array) -> None:
    anchor, cell, room = (0.0, 0.0, 0.0), 0, 0.0
    for i in range(len(points)):
        point = points[i, 0] * units[0], points[i, 1] * units[1], points[i, 2] * units[2]
        # Neighbours in a file mostly lie in the ball around the last point that was looked up.
        if squared_distance(point, anchor) >= room * room:
            anchor = point
            cell, room = descend(planes, point)
        runs[i] = 2 * cell
        sizes[u32(2 * cell)] += 1


@kernel
def _sort_into_runs(points: Array, runs: Array, ends: Array, ordered: Array) -> None:
    for i in range(len(points)):
        at = u32(ends[runs[i]])
        for word in range(points.shape[1]):
            ordered[at, word] = points[i, word]
        ends[runs[i]] += 1
