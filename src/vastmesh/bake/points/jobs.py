"""The jobs of a cloud's bake. Like a mesh's, each may run in any process, and run twice."""

from typing import NamedTuple

import numpy as np

from vastmesh.asset.encoding.point_encoder import COLOR_WORD, INDEX_WORD, INTENSITY_WORD, ROW_WORDS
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
from vastmesh.bake.points.source import Coding, Slabs, Stored
from vastmesh.core.arrays import Array
from vastmesh.core.jit import i64, kernel, squared_distance, u32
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
    points = slabs.stored(span, coding)
    runs, sizes = np.empty_like(points.indices), np.zeros(2 * len(planes), np.int64)
    units, planes = coding.grid.steps_per_unit, np.rint(planes * PLANE_SCALE)
    _find_runs(points.coordinates, units, planes, runs, sizes)
    starts, ordered = offsets_of(sizes), np.empty((len(runs), coding.row_words), np.uint32)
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
def _find_runs(
    coordinates: tuple[Array, ...], units: Array, planes: Array, runs: Array, sizes: Array
) -> None:
    anchor, cell, room = (0.0, 0.0, 0.0), 0, 0.0
    x, y, z = coordinates
    for i in range(len(runs)):
        point = x[i] * units[0], y[i] * units[1], z[i] * units[2]
        # Neighbours in a file mostly lie in the ball around the last point that was looked up.
        if squared_distance(point, anchor) >= room * room:
            anchor = point
            cell, room = descend(planes, point)
        runs[i] = 2 * cell
        sizes[u32(2 * cell)] += 1


@kernel
def _sort_into_runs(points: Stored, runs: Array, ends: Array, ordered: Array) -> None:
    (x, y, z), (reds, greens, blues), intensities, classes, indices = points
    for i in range(len(runs)):
        at, red, green, blue = u32(ends[runs[i]]), i64(reds[i]), i64(greens[i]), i64(blues[i])
        ends[runs[i]] += 1
        ordered[at, 0], ordered[at, 1], ordered[at, 2] = x[i], y[i], z[i]
        ordered[at, INTENSITY_WORD], ordered[at, INDEX_WORD] = intensities[i], indices[i]
        ordered[at, COLOR_WORD] = (
            red >> 8 | green & 0xFF00 | blue >> 8 << 16 | i64(classes[i]) << 24
        )
        if ordered.shape[1] > ROW_WORDS:
            ordered[at, ROW_WORDS] = red & 255 | (green & 255) << 8 | (blue & 255) << 16
