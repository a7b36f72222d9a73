"""Sorting a large mesh's triangles into spatial cells on disk, each with the triangles around it.

A triangle belongs to the cell that holds its centre, and is a *guest* in any other cell that holds
one of its corners. So a cell sees the whole fan of every point within it, and the points that
cells share are among its guests' corners. A cell's *rim* is the fans of those. Where there may
be layers, a triangle is also a guest where its ray in their search ends.

Each slab of source faces becomes one file: the starts of its runs, then the runs. Run 2 c holds
the slab's triangles that belong to cell c, and run 2 c + 1 those that are guests there.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from vastmesh.bake.ingest.grid import Grid
from vastmesh.bake.ingest.rounding import largest_of
from vastmesh.bake.ingest.soup import NO_HALO, Halo
from vastmesh.bake.ingest.source import Source, corner_of, joined, words_of
from vastmesh.bake.layers.search import REACH, ray_of
from vastmesh.bake.layers.within import corner_rooms
from vastmesh.bake.out_of_core.places import Place, load_arrays, read_into, save_arrays, save_bytes
from vastmesh.bake.out_of_core.runner import Done
from vastmesh.bake.plan import Looks
from vastmesh.bake.surface import take
from vastmesh.core.arrays import Array
from vastmesh.core.jit import (
    Vector,
    add,
    dot,
    greater,
    inlined,
    kernel,
    lesser,
    row,
    scaled,
    squared_distance,
    sub,
)
from vastmesh.core.runs import offsets_of

_FILTER_BITS = 22
PLANE_SCALE = 2.0**20
"""With planes in whole numbers, every machine finds the same cell for a point."""


class Scattered(NamedTuple):
    runs: Array
    """(N, 4) uint32: each cell in which the slab has any, and where its own triangles start there,
    and its guests, and where those end."""
    visits: Array
    """(N, 2): a cell, and another where one of its triangles is a guest."""


class Rim(NamedTuple):
    triangle_count: Array
    """Of the whole cell."""


class Cell(NamedTuple):
    """Where to find one cell's triangles."""

    number: int
    cell_count: int
    soup_type: np.dtype[Any]
    slabs: list[Place]
    runs: Array | None = None
    """(slabs, 3), as in `Scattered`. That spares reading the files' tables."""

    def read(self) -> tuple[Array, Array]:
        """Return the soups of the cell's own triangles, in the source's order, and its guests."""
        runs = self._read_runs() if self.runs is None else self.runs.astype(np.int64)
        own, guests = (offsets_of(counts).tolist() for counts in np.diff(runs).T)
        soup, table_bytes = np.empty(own[-1] + guests[-1], self.soup_type), 16 * self.cell_count + 8
        for i, (place, start) in enumerate(zip(self.slabs, runs[:, 0].tolist(), strict=True)):
            parts = soup[own[i] : own[i + 1]], soup[own[-1] + guests[i] : own[-1] + guests[i + 1]]
            read_into(place, table_bytes + start * soup.itemsize, *parts)
        return soup[: own[-1]], soup[own[-1] :]

    def _read_runs(self) -> Array:
        runs = np.zeros((len(self.slabs), 3), np.int64)
        for place, bounds in zip(self.slabs, runs, strict=True):
            read_into(place, 16 * self.number, bounds)
        return runs


def cells_of(slabs: list[Done[Scattered]], count: int, soup_type: np.dtype[Any]) -> Iterator[Cell]:
    runs = np.concatenate([slab.result.runs for slab in slabs])
    ends = np.cumsum([len(slab.result.runs) for slab in slabs])
    order = runs[:, 0].argsort(kind="stable")
    for number, rows in enumerate(np.split(order, runs[order, 0].searchsorted(range(1, count)))):
        places = [slabs[i].place for i in ends.searchsorted(rows, "right").tolist()]
        yield Cell(number, count, soup_type, places, runs[rows, 1:])


def scatter(
    place: Place, source: Source, span: slice, grid: Grid, planes: Array, has_layers: bool
) -> Scattered:
    """Write the file of one slab of a mesh."""
    soup = source.soup(span, source.positions.at(span), grid)
    return scatter_soup(place, soup, grid.units, planes, has_layers=has_layers)


def scatter_soup(
    place: Place, soup: Array, units: Array, planes: Array, *, has_layers: bool
) -> Scattered:
    """Write one slab's file. `planes` cut the soup's space into cells, as in `Bisection`."""
    planes, words = np.rint(planes * PLANE_SCALE), words_of(soup)
    runs = np.empty((len(words), 6 if has_layers else 4), np.int32)
    sizes = np.zeros(2 * len(planes), np.int64)
    _find_runs(words, np.array([units, 1 / units]), planes, runs, sizes)
    starts = offsets_of(sizes)
    order = np.empty(starts[-1], np.uint32)
    _sort_into_runs(runs, starts.copy(), order)
    save_bytes(place, [starts, take(words, order)])

    guests = np.flatnonzero(runs[:, 1] >= 0)
    hosts = runs[guests, 1:].astype(np.int64) // 2
    pairs = np.unique((runs[guests, :1] // 2 * np.int64(len(planes)) + hosts)[hosts >= 0])
    visits = np.column_stack(np.divmod(pairs, len(planes)))
    filled = np.flatnonzero(sizes[::2] + sizes[1::2])
    bounds = starts[2 * filled[:, None] + np.arange(3)]
    return Scattered(np.column_stack([filled, bounds]).astype(np.uint32), visits)


def write_rim(place: Place, cell: Cell, grid: Grid, planes: Array, looks: Looks | None) -> Rim:
    """Write a cell's rim, with a few needless triangles in it.

    With `looks`, search it for layers. Cells must round the points that they share alike, so the
    one that holds a point tells the others its room.
    """
    own, guests = cell.read()
    near = np.empty(len(own), np.bool_)
    bits, step = np.zeros(2**_FILTER_BITS // 8, np.uint8), 1 / grid.units.max()
    _touch(words_of(guests), words_of(own), step, bits, near)
    rim = joined([guests, take(own, np.flatnonzero(near))])
    positions = rim["positions"].copy()
    points, rooms = NO_HALO.layered_points, NO_HALO.rooms
    if looks and len(rim) and (found := corner_rooms(rim, grid.units, looks).reshape(-1)).any():
        points, rooms = positions.reshape(-1, 3), found
        _forget_elsewhere(points, step, np.rint(planes * PLANE_SCALE), cell.number, rooms)
        points, rooms = points[rooms > 0], rooms[rooms > 0]
    save_arrays(place, [rim["face"].copy(), positions, points, rooms])
    return Rim(np.array(len(own)))


def read_halo(rims: list[Place], own_faces: Array, guests: Array) -> Halo:
    """Return what `rims` hold, less the triangles among the sorted `own_faces`."""
    faces, positions, points, rooms = map(np.concatenate, zip(*map(load_arrays, rims), strict=True))
    faces, firsts = np.unique(faces, return_index=True)
    foreign = own_faces.take(np.searchsorted(own_faces, faces), mode="clip") != faces
    return Halo(take(positions, firsts[foreign]), points, rooms, guests)


@inlined
def _on_step(corner: Vector, step: float) -> Vector:
    """Return the nearest whole step, of so many units. Corners that share one may be joined."""
    x, y, z = add(scaled(corner, 1 / step), (0.5, 0.5, 0.5))
    return scaled((np.floor(x), np.floor(y), np.floor(z)), step)


@inlined
def descend(planes: Array, point: Vector) -> tuple[int, float]:
    """Return a point's cell, and a radius about the point that lies wholly within it."""
    low, high, room = 0, len(planes), np.inf
    while high - low > 1:
        middle = (low + high) // 2
        height = dot(row(planes, middle), point) - planes[middle, 3]
        low, high = (middle, high) if height > 0 else (low, middle)
        room = lesser(room, abs(height))
    return low, 0.999 / PLANE_SCALE * room


@kernel
def _find_runs(words: Array, units: Array, planes: Array, runs: Array, sizes: Array) -> None:
    """List each triangle's own run, then its guest runs, then -1; and count each run's size.

    `units` has `Grid.units` and their inverses. With six columns in `runs`, rays' ends count too.
    """
    anchor, cell, room = (0.0, 0.0, 0.0), 0, 0.0
    to_steps, to_units, place_count = row(units, 0), row(units, 1), runs.shape[1] - 1
    step = 1 / largest_of(to_steps)
    for t in range(len(words)):
        a, b, c = corner_of(words, t, 0), corner_of(words, t, 1), corner_of(words, t, 2)
        center, arm = scaled(add(add(a, b), c), 1 / 3), (0.0, 0.0, 0.0)
        if place_count > 3:
            _, normal, longest = ray_of(
                _times(a, to_steps), _times(b, to_steps), _times(c, to_steps)
            )
            arm = _times(scaled(normal, REACH * longest), to_units)
        # No corner moves by more than a step when it is rounded.
        spread = greater(squared_distance(a, center), squared_distance(b, center))
        spread = greater(greater(spread, squared_distance(c, center)), dot(arm, arm))
        spread = math.sqrt(spread) + step + 1
        # Neighbours in a file mostly lie in the last triangle's ball.
        inside = math.sqrt(squared_distance(center, anchor)) + spread < room
        if not inside:
            anchor = center
            cell, room = descend(planes, anchor)
            inside = spread < room
        runs[t, 0], runs[t, 1] = 2 * cell, -1
        sizes[2 * cell] += 1
        count = 1
        if inside:
            continue
        a, b, c = _on_step(a, step), _on_step(b, step), _on_step(c, step)
        places = a, b, c, add(center, arm), sub(center, arm)
        for k in range(place_count):
            run = 2 * descend(planes, places[k])[0] + 1
            is_new = run != 2 * cell + 1
            for earlier in range(1, count):
                is_new &= run != runs[t, earlier]
            runs[t, k + 1] = -1
            if is_new:
                runs[t, count] = run
                sizes[run] += 1
                count += 1


@kernel
def _forget_elsewhere(points: Array, step: float, planes: Array, cell: int, rooms: Array) -> None:
    for p in range(len(points)):
        rooms[p] *= descend(planes, _on_step(row(points, p), step))[0] == cell


@inlined
def _times(a: Vector, b: Vector) -> Vector:
    return a[0] * b[0], a[1] * b[1], a[2] * b[2]


@kernel
def _sort_into_runs(runs: Array, ends: Array, order: Array) -> None:
    for t in range(len(runs)):
        for k in range(runs.shape[1]):
            if runs[t, k] < 0:
                break
            order[ends[runs[t, k]]] = t
            ends[runs[t, k]] += 1


@inlined
def _digest(words: Array, t: int, k: int, step: float) -> int:
    x, y, z = scaled(_on_step(corner_of(words, t, k), step), 1 / step)
    mixed = int(x) * 0x2545F4914F6CDD1D + int(y) * 0x61C8864680B583EB + int(z) * 0x5851F42D4C957F2D
    return (mixed >> (64 - _FILTER_BITS)) & (2**_FILTER_BITS - 1)  # type: ignore[no-any-return]


@kernel
def _touch(guests: Array, own: Array, step: float, bits: Array, near: Array) -> None:
    """Mark every triangle of `own` that may share a point with `guests`, by a Bloom filter."""
    for t in range(len(guests)):
        for k in range(3):
            digest = _digest(guests, t, k, step)
            bits[digest >> 3] |= 1 << (digest & 7)
    for t in range(len(own)):
        found = 0
        for k in range(3):
            digest = _digest(own, t, k, step)
            found |= bits[digest >> 3] >> (digest & 7)
        near[t] = found & 1
