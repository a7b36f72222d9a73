"""One pass over all of a terrain's samples, a window at a time, that measures every patch.

Fine levels are measured inside each window. For the coarse ones a window leaves its squares' errors
and a sparse lattice of its samples, from which those levels are later drawn without the source.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from vastmesh.core.arrays import Array
from vastmesh.world.rasters.grid import Shape, Window
from vastmesh.world.terrain.heights import BLOCK_SAMPLES, Heights
from vastmesh.world.terrain.lod import overview
from vastmesh.world.terrain.lod.field import Field, measure_smallest_squares, measure_squares
from vastmesh.world.terrain.lod.measuring import Patches, measure_level, room_for_patches
from vastmesh.world.terrain.lod.patches import Tessellation, square_size
from vastmesh.world.terrain.lod.squares import Squares, squares_by_size
from vastmesh.world.terrain.lod.store import Writer
from vastmesh.world.threads import parallel_map

LATTICE_BITS = 4
LATTICE_CELLS = 1 << LATTICE_BITS
"""The sparse lattice has a sample this often. A fine patch needs none from farther away."""
FIRST_COARSE_LEVEL = 2 * LATTICE_BITS

_WINDOW_CELLS = (2 * BLOCK_SAMPLES, 3 * BLOCK_SAMPLES)
"""Smaller ones would hold the GIL for longer in all, and decode more blocks twice."""
_MEASURED_LEVELS = range(FIRST_COARSE_LEVEL, 2 * BLOCK_SAMPLES.bit_length() - 1)
"""The coarse levels whose squares fit a window. A larger square's error is its range of heights."""


class Survey(NamedTuple):
    levels: list[Patches]
    """Finest first. The last is the four patches around the middle, or those of them that exist."""
    lattice: Field
    has_ground: dict[int, Array]
    """For each size of the coarse levels' squares."""
    height_range: tuple[float, float]


class _Part(NamedTuple):
    """What one window adds."""

    levels: list[Patches]
    lattice: Array
    """(planes, rows, columns): samples, filled ones, and the neighbours' if there are any."""
    squares: Squares
    """Those of `LATTICE_CELLS`."""
    errors: dict[int, Array]
    """By coarse level."""


def survey(heights: Heights, mesh: Tessellation, cell: float, writer: Writer) -> Survey:
    """Measure a terrain whose cells are `cell` long. `writer` gets its overview."""
    cells = Window.whole((heights.shape[0] - 1, heights.shape[1] - 1))
    side = max(1 << (max(cells.shape) - 1).bit_length(), 2 * mesh.segments)
    level_count = 2 * (side // mesh.segments).bit_length() - 2
    rows, columns = _square_counts(cells, LATTICE_CELLS)
    lattice = np.full((3 if heights.beyond else 2, rows + 1, columns + 1), np.nan, heights.dtype)
    squares = Squares.empty((rows, columns), heights.dtype)
    for values, of_holes in zip(squares, (np.inf, -np.inf, False, False), strict=True):
        values.fill(of_holes)
    errors = {
        level: np.zeros(_square_counts(cells, square_size(level)), heights.dtype)
        for level in _MEASURED_LEVELS
        if level < level_count
    }
    # Patches are copied here as they come. Kept in the threads' own heaps, they would pin those.
    counts = [0] * min(level_count, FIRST_COARSE_LEVEL)
    levels = [room_for_patches(mesh, level, cells, heights.dtype) for level in range(len(counts))]
    windows = [tile & cells for tile in cells.tiles(*_WINDOW_CELLS)]
    measured = parallel_map(
        partial(_survey_window, heights, mesh, cell, level_count), windows, tasks_per_thread=3
    )
    parts = (
        overview.writing(writer, cells, heights.dtype, measured)
        if writer.is_open
        else (m[2] for m in measured)
    )
    for window, part in zip(windows, parts, strict=True):
        if part is None:
            continue
        for whole, piece in zip((*lattice, *squares), (*part.lattice, *part.squares), strict=True):
            _paste(whole, piece, window, LATTICE_CELLS)
        for level, piece in part.errors.items():
            _paste(errors[level], piece, window, square_size(level))
        for level, patches in enumerate(part.levels):
            for whole, piece in zip(levels[level], patches, strict=True):
                whole[counts[level] :][: len(piece)] = piece
            counts[level] += len(patches.apexes)

    levels = [patches.first(count) for patches, count in zip(levels, counts, strict=True)]
    by_size = squares_by_size(squares, LATTICE_CELLS, side // mesh.segments)
    field = Field(lattice[0], lattice[1], LATTICE_BITS, 0, 0, cells.right, cells.bottom)
    field = field.filled_from(by_size, lattice[2] if heights.beyond else None, cell)
    for level in range(FIRST_COARSE_LEVEL, level_count):
        own = by_size[square_size(level)]
        own_errors = errors[level] if level in errors else own.high - own.low
        levels.append(measure_level(field, mesh, level, cells, own, own_errors, cell))
    low, high = squares.low.min(), squares.high.max()
    has_ground = {size: each.has_ground for size, each in by_size.items()}
    return Survey(levels, field, has_ground, (float(low), float(high)))


def with_margin(cells: Window, shape: Shape) -> Window:
    """Return the samples that the fine levels need for a window of cells."""
    samples = cells._replace(bottom=cells.bottom + 1, right=cells.right + 1)
    return samples.grown(LATTICE_CELLS) & Window.whole(shape)


def _survey_window(
    heights: Heights, mesh: Tessellation, cell: float, level_count: int, cells: Window
) -> tuple[Window, Array | None, _Part | None]:
    """Return the window, its overview's records and the rest; those are None if it is all hole."""
    window = with_margin(cells, heights.shape)
    samples = heights.scan(window)
    by_size = squares_by_size(Squares.of_two_cells(samples), 2, LATTICE_CELLS)
    if by_size[LATTICE_CELLS].low.min() == np.inf:
        return cells, None, None
    beyond = heights.beyond.read(window) if heights.beyond else None
    field = Field.of_window(samples, window, heights.shape).filled_from(by_size, beyond, cell)

    levels = []
    for level in range(min(level_count, FIRST_COARSE_LEVEL)):
        size, has_middle = square_size(level), level % 2 == 1
        squares = by_size[max(size, 2)]
        errors = np.zeros(squares.low.shape, samples.dtype)
        if size == 2:
            measure_smallest_squares(samples, has_middle, errors)
        elif level:
            measure_squares(field, window.left, window.top, size, has_middle, errors)
        levels.append(measure_level(field, mesh, level, cells, squares, errors, cell))

    coarse_errors = {}
    for level in range(FIRST_COARSE_LEVEL, min(level_count, _MEASURED_LEVELS.stop)):
        size = square_size(level)
        coarse_errors[level] = np.empty(_square_counts(cells, size), samples.dtype)
        measure_squares(field, cells.left, cells.top, size, level % 2 == 1, coarse_errors[level])

    rows = np.append(np.arange(cells.top, cells.bottom, LATTICE_CELLS), cells.bottom) - window.top
    columns = (
        np.append(np.arange(cells.left, cells.right, LATTICE_CELLS), cells.right) - window.left
    )
    planes = (each for each in (samples, field.filled, beyond) if each is not None)
    lattice = np.array([each[np.ix_(rows, columns)] for each in planes])
    own = np.ix_(rows[:-1] // LATTICE_CELLS, columns[:-1] // LATTICE_CELLS)
    return (
        cells,
        overview.overview_of(field, by_size, cells),
        _Part(levels, lattice, Squares(*(a[own] for a in by_size[LATTICE_CELLS])), coarse_errors),
    )


def _square_counts(cells: Window, size: int) -> Shape:
    return -(-cells.shape[0] // size), -(-cells.shape[1] // size)


def _paste(whole: Array, piece: Array, cells: Window, size: int) -> None:
    whole[cells.top // size :, cells.left // size :][: piece.shape[0], : piece.shape[1]] = piece
