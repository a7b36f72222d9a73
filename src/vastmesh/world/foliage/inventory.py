"""Plants at given positions, sorted into cells."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from vastmesh.core.arrays import Array
from vastmesh.core.axes import UpAxis
from vastmesh.core.pages.layout import CELL, PLANTS_PER_PAGE
from vastmesh.world.foliage.pages import GROUND_AXES, MAX_GRID_CELLS, CellGrid, FoliagePages
from vastmesh.world.foliage.records import Plants, pack_plants

_LEAST_FILL = 0.6
_SAMPLES = 100_000


@dataclass(frozen=True, eq=False)
class Inventory:
    """Checked, read-only arrays. Those without an axis hold one value for all plants."""

    positions: Array
    yaw: Array
    parameters: Array
    """`PARAMETERS` records."""
    cell_size: float | None

    @property
    def id_count(self) -> int:
        return len(self.positions)

    def pages(self, up: UpAxis, lead: float | None) -> FoliagePages:
        points = np.ascontiguousarray(self.positions[:, GROUND_AXES[up]].T).T
        ground = _cell_grid_for(points, self.cell_size)
        numbers = _cell_numbers(ground, points)
        order = np.argsort(numbers, kind="stable").astype(np.uint32)
        counts = np.bincount(numbers, minlength=math.prod(ground.shape))
        sizes: list[int] = []
        occupied = counts[counts > 0]
        for stop, count in zip(occupied.cumsum().tolist(), occupied.tolist(), strict=True):
            sizes += _split(order[stop - count : stop], points)
        rows = np.split(order, np.cumsum(sizes))[:-1]
        scales = np.broadcast_to(self.parameters["scale"], self.id_count)
        cells = np.array([_cell_of(self.positions[its], scales[its]) for its in rows], CELL)
        page_counts = np.ceil(counts / PLANTS_PER_PAGE).astype(np.intp).reshape(ground.shape)
        name = f"foliage of {self.id_count:,} plants"
        read = partial(self._read, rows, cells["origin"])
        return FoliagePages(name, up, ground, lead, cells, page_counts, read)

    def _read(
        self, rows_of_pages: list[Array], origins: Array, pages: Sequence[int]
    ) -> list[Array]:
        rows = np.concatenate([rows_of_pages[page] for page in pages])
        records = self.parameters[rows] if self.parameters.ndim else self.parameters
        plants = Plants(
            ids=rows,
            positions=self.positions.take(rows, axis=0),
            yaw=(self.yaw[rows] if self.yaw.ndim else self.yaw) % 360,
            scale=records["scale"],
            tint=records["tint"],
            wind_phase=records["wind_phase"] % 360,
            fade=records["fade"],
        )
        return pack_plants(
            plants, origins[list(pages)], [len(rows_of_pages[page]) for page in pages]
        )


def _cell_grid_for(points: Array, cell_size: float | None) -> CellGrid:
    """Lay cells over the points: by default the smallest that leave pages mostly full."""
    low, high = (points.min(axis=0), points.max(axis=0)) if len(points) else np.zeros((2, 2))
    if cell_size is not None:
        return CellGrid.over(low, high, cell_size)
    extent = max(float((high - low).max()), 1e-6)
    if len(points) <= PLANTS_PER_PAGE:
        return CellGrid.over(low, high, extent)
    # Cap the cell count, or plants that stand far apart would need a huge, empty table.
    most_cells = min(max(len(points) // 16, 1 << 16), MAX_GRID_CELLS // 4)
    least_size = max(math.sqrt(np.prod(high - low) / most_cells), extent / most_cells)
    stride = -(-len(points) // _SAMPLES)
    sample = points[::stride]
    too_small, large_enough = least_size, extent
    while large_enough > 1.03 * too_small:
        size = math.sqrt(too_small) * math.sqrt(large_enough)
        numbers = _cell_numbers(CellGrid.over(low, high, size), sample)
        _, counts = np.unique(numbers, return_counts=True)
        room = np.ceil(counts * stride / PLANTS_PER_PAGE).sum() * PLANTS_PER_PAGE
        if len(points) >= _LEAST_FILL * room:
            large_enough = size
        else:
            too_small = size
    return CellGrid.over(low, high, large_enough)


def _cell_numbers(ground: CellGrid, points: Array) -> Array:
    columns, rows = ground.places(points).T
    numbers: Array = rows * ground.shape[1] + columns
    # NumPy sorts short integers by radix, several times as fast.
    return numbers.astype(np.uint16) if math.prod(ground.shape) <= 1 << 16 else numbers


def _split(rows: Array, points: Array) -> list[int]:
    """Reorder one cell's rows into the fewest compact pages, and return their sizes."""
    page_count = -(-len(rows) // PLANTS_PER_PAGE)
    if page_count == 1:
        return [len(rows)]
    longest = max((axis[rows] for axis in points.T), key=np.ptp)
    middle = len(rows) * (page_count // 2) // page_count
    rows[:] = rows[np.argpartition(longest, middle)]
    return _split(rows[:middle], points) + _split(rows[middle:], points)


def _cell_of(positions: Array, scales: Array) -> tuple[object, ...]:
    columns = np.ascontiguousarray(positions.T)
    low, high = columns.min(axis=1), columns.max(axis=1)
    origin = (low + high) / 2
    return origin, low - origin, high - origin, scales.max(), len(positions), 0
