"""A foliage layer as pages: the pages of each cell of the ground, and requests for them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from vastmesh.core.arrays import Array, numeric_array
from vastmesh.core.axes import UpAxis
from vastmesh.core.errors import InputError
from vastmesh.core.pages.layout import PageKind
from vastmesh.core.pages.source import PageSource
from vastmesh.core.runs import offsets_of, ranges
from vastmesh.streaming import PageResidency, StreamingGrid, StreamingSource

GROUND_AXES = {"y": [0, 2], "z": [0, 1]}
MAX_GRID_CELLS = 1 << 22
_SLACK_CELLS = 0.25
_CELLS_SEARCHED_PER_SLOT = 16
"""Bounds the cost of an update where most of the ground is bare."""


class CellGrid(NamedTuple):
    """Square cells, laid out and numbered as `StreamingGrid` does."""

    origin: Array
    cell_size: float
    shape: tuple[int, int]

    @classmethod
    def over(cls, low: Array, high: Array, cell_size: float) -> "CellGrid":
        """Cover a rectangle, given by its least and greatest ground coordinates."""
        with np.errstate(over="ignore"):
            columns, rows = np.maximum(np.ceil((high - low) / cell_size), 1).tolist()
        if rows * columns > MAX_GRID_CELLS:
            raise InputError(
                f"the foliage would need {rows * columns:.3g} cells of size {cell_size:g}, "
                f"past the limit of {MAX_GRID_CELLS:,}; give a larger cell_size"
            )
        return cls(low, cell_size, (int(rows), int(columns)))

    def places(self, points: Array) -> Array:
        """Return the column and the row of the cell nearest to each point on the ground."""
        last = (self.shape[1] - 1, self.shape[0] - 1)
        places: Array = np.clip((points - self.origin) / self.cell_size, 0, last).astype(np.intp)
        return places


@dataclass(frozen=True, eq=False)
class FoliagePages(PageSource):
    """The page source of one layer. A bare cell has no page, and a crowded one has several."""

    pages_per_read = 8  # Threads that share a few such pages mostly wait for the GIL.
    name: str
    up: UpAxis
    ground: CellGrid
    lead: float | None
    cells: Array
    """A `CELL` record for each page."""
    page_counts: Array
    """For each cell of the ground, (rows, columns). Pages are numbered in that order."""
    read_plants: Callable[[Sequence[int]], list[Array]]
    """Gives the `PLANT` records of each of some pages."""

    def __post_init__(self) -> None:
        kinds = np.broadcast_to(np.uint8(PageKind.FOLIAGE), len(self.cells))
        object.__setattr__(self, "page_kinds", kinds)

    def read_page(self, index: int) -> Array:
        return self.read_pages([index])[0]

    def read_pages(self, indices: Sequence[int]) -> list[Array]:
        for index in indices:
            if not 0 <= index < len(self.cells):
                raise InputError(f"{self.name} has no page {index}")
        return [records.view(np.uint32) for records in self.read_plants(indices)]

    def within(self, low: ArrayLike, high: ArrayLike) -> Array:
        """Return the pages, ascending, whose box of plant origins meets a box in the scene."""
        box = np.array([numeric_array(low, "low", (3,)), numeric_array(high, "high", (3,))], float)
        if np.isnan(box).any():
            raise InputError("low and high must not hold a NaN")
        if (box[0] > box[1]).any():
            return np.empty(0, np.intp)
        (left, top), (right, bottom) = self.ground.places(box[:, GROUND_AXES[self.up]]).tolist()
        starts = np.arange(top, bottom + 1) * self.ground.shape[1]
        pages = self.pages_of(starts + left, starts + right + 1)[0]
        lows, highs = self._boxes
        meets = (lows.take(pages, axis=0) <= box[1]) & (highs.take(pages, axis=0) >= box[0])
        found: Array = pages[meets[:, 0] & meets[:, 1] & meets[:, 2]]
        return found

    def requester(self, source_id: int) -> "FoliageRequester":
        return FoliageRequester(self, source_id)

    def pages_of(self, first_cells: Array, stop_cells: Array) -> tuple[Array, Array]:
        """Return the pages of some ranges of cells, end to end, and how many each range has."""
        firsts = self._first_pages[first_cells]
        counts = self._first_pages[stop_cells] - firsts
        return ranges(firsts, counts), counts

    @cached_property
    def _first_pages(self) -> Array:
        return offsets_of(self.page_counts.ravel())

    @cached_property
    def _boxes(self) -> tuple[Array, Array]:
        origins = self.cells["origin"]
        return origins + self.cells["low"], origins + self.cells["high"]


class FoliageRequester(StreamingGrid):
    """Asks for a layer's pages near moving points: at most what the pool holds, nearest first."""

    def __init__(self, pages: FoliagePages, source_id: int) -> None:
        origin, cell_size, shape = pages.ground
        super().__init__(
            cell_size, shape, origin=origin, up=pages.up, source=source_id, lead=pages.lead
        )
        self._pages = pages
        self._pages_before = np.pad(pages.page_counts.cumsum(0).cumsum(1), (1, 0))
        self._full_lead = self.lead
        self.slack = _SLACK_CELLS * cell_size
        """`cover` reuses its answer while each source stays in one cube of this side."""
        self._max_pages = 0
        self._covered_for: object = None
        self._covered = np.empty(0, np.intp), np.empty(0)

    def update(self, sources: Sequence[StreamingSource], residency: PageResidency) -> Array:
        """Replace this layer's requests, and return its pages in use, ascending."""
        self.fit(residency)
        return super().update(sources, residency)

    def fit(self, residency: PageResidency) -> None:
        """Let `cover` give no more pages than this pool holds."""
        self._max_pages = max(residency.slot_count - residency.pinned_count, 1)
        self.lead = min(self._full_lead, self.cell_size * math.sqrt(self._max_pages))

    def _cover(self, sources: Sequence[StreamingSource]) -> tuple[Array, Array]:
        """Reuse the last answer while the sources move within `slack`. Radii are grown by that."""
        step = self.slack
        places = [[axis // step for axis in np.array(s.position).tolist()] for s in sources]
        situation = self._max_pages, places, [source.radius for source in sources]
        if situation != self._covered_for:
            grown = (StreamingSource(s.position, s.radius + step * math.sqrt(2)) for s in sources)
            self._covered = self._pages_near([self._limited_to_pool(source) for source in grown])
            self._covered_for = situation
        return self._covered

    def _pages_near(self, sources: Sequence[StreamingSource]) -> tuple[Array, Array]:
        cells, priorities = super()._cover(sources)
        cells = cells.astype(np.intp)
        pages, counts = self._pages.pages_of(cells, cells + 1)
        priorities = priorities.repeat(counts)
        if len(pages) <= self._max_pages:
            return pages, priorities
        # The pages of a crowded cell tie in priority, so their own places decide.
        centers = self._pages.cells["origin"][pages]
        gaps = [np.linalg.norm(centers - source.position, axis=1) for source in sources]
        best = np.sort(np.lexsort((np.min(gaps, axis=0), -priorities))[: self._max_pages])
        return pages[best], priorities[best]

    def _limited_to_pool(self, source: StreamingSource) -> StreamingSource:
        """Return the source, or a stand-in on the grid if it would cover more than can be held."""
        position, axes = np.array(source.position), GROUND_AXES[self._pages.up]
        x, y = ((position[axes] - self.origin) / self.cell_size).tolist()
        radius = source.radius / self.cell_size
        if not self._exceeds_pool(x, y, radius):
            return source
        rows, columns = self.shape
        nearest = min(max(x, 0), columns), min(max(y, 0), rows)
        away = math.dist((x, y), nearest)
        if away > radius:
            return source
        reach, limit = 1.0, math.sqrt((radius - away) * (radius + away))
        while reach < limit and not self._exceeds_pool(*nearest, reach):
            reach *= 1.25
        position[axes] = self.origin + np.multiply(nearest, self.cell_size)
        # The disc must hold the square that was counted.
        return StreamingSource(position, min(reach * math.sqrt(2), limit) * self.cell_size)

    def _exceeds_pool(self, x: float, y: float, reach: float) -> bool:
        """Return whether a square, in cells, has too many pages, or cells to search."""
        rows, columns = self.shape
        left, right = (int(min(max(edge, 0), columns)) for edge in (x - reach + 1, x + reach))
        top, bottom = (int(min(max(edge, 0), rows)) for edge in (y - reach + 1, y + reach))
        if left >= right or top >= bottom:
            return False
        before = self._pages_before.item
        count = (
            before(bottom, right) - before(bottom, left) - before(top, right) + before(top, left)
        )
        area = (right - left) * (bottom - top)
        return bool(count > self._max_pages or area > _CELLS_SEARCHED_PER_SLOT * self._max_pages)
