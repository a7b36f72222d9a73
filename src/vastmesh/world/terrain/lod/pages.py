"""A terrain as paged geometry, whose pages are made from the heights when they are read."""

import copy
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np

from vastmesh.asset import TexturePages
from vastmesh.asset.encoding.batch import CLUSTER_WORDS
from vastmesh.core.arrays import Array
from vastmesh.core.errors import InputError
from vastmesh.core.meshes.model import placed_once
from vastmesh.core.pages.layout import NONE, PAGE_WORDS, PageKind
from vastmesh.core.pages.paged import Catalog, PagedGeometry
from vastmesh.world.rasters.grid import Window
from vastmesh.world.terrain.heights import Heights, HeldHeights
from vastmesh.world.terrain.lod import overview
from vastmesh.world.terrain.lod.clusters import write_groups
from vastmesh.world.terrain.lod.field import Field, read_only
from vastmesh.world.terrain.lod.hierarchy import (
    Hierarchy,
    build_hierarchy,
    fit_grid,
    groups_per_page,
)
from vastmesh.world.terrain.lod.patches import Tessellation, lattice_step, square_size, tessellate
from vastmesh.world.terrain.lod.squares import Squares, squares_by_size
from vastmesh.world.terrain.lod.store import Store, Writer
from vastmesh.world.terrain.lod.survey import (
    FIRST_COARSE_LEVEL,
    LATTICE_BITS,
    LATTICE_CELLS,
    survey,
    with_margin,
)
from vastmesh.world.terrain.sources import SMALL_SAMPLES
from vastmesh.world.threads import return_freed_memory, taking_turns

MAX_SAMPLES_OF_SMALL_PATCHES = 2**27
"""A larger terrain has patches four times as large. Its tables then take a quarter of the memory,
and a frame about 1.4 times the triangles."""

_READS_IN_MEMORY = 32
"""The mapped tables are paged out this often. A renderer reads them whole, but only once."""

_ALL_GROUND = np.empty((0, 0), bool)

_Group = tuple[int, ...]
"""A row for `write_groups`."""


class TerrainPages(PagedGeometry):
    """The pages of its groups, then the face pages of the finest, then texture tiles.

    Attributes:
        height_range: The least and the greatest sample.
    """

    pages_per_read = 8  # One call of the kernel makes them all, without the GIL.

    def __init__(
        self,
        name: str,
        heights: Heights,
        spacing: tuple[float, float],
        make_textures: Callable[[int], TexturePages],
        draped: Window,
    ) -> None:
        """Measure the terrain, unless that is cached.

        Args:
            make_textures: Takes their first page.
            draped: The samples from whose first to whose last the uvs run from 0 to 1.
        """
        self.name, self._heights = name, heights
        cell = self._cell = min(spacing)
        self._stretch = np.array([*spacing, cell]) / cell
        mesh = self._mesh = tessellate(32 if _is_large(heights) else 16)
        key = heights.cache_key and ["terrain pages", heights.cache_key, mesh.segments, cell]
        self._store = arrays = Store(key, partial(_measure, name, heights, mesh, cell))
        self._reads = itertools.count()
        if _is_large(heights):
            return_freed_memory()
        self._overview = None
        if overview.NAME in arrays:
            self._overview = overview.Overview(arrays[overview.NAME], heights.shape)
        self._hierarchy = hierarchy = Hierarchy(*(arrays[field] for field in Hierarchy._fields))
        sizes = (1 << bits for bits in range(LATTICE_BITS, 32))
        self._has_ground = {s: arrays[n] for s in sizes if (n := f"has_ground_{s}") in arrays}
        low, high = arrays["height_range"].tolist()
        self.height_range: tuple[float, float] = low, high
        self._quantizer, _ = fit_grid(name, heights.shape, self.height_range, cell)
        rows, columns = heights.shape
        samples, filled = (lattice := arrays["lattice"])[0], lattice[-1]
        self._lattice = Field(samples, filled, LATTICE_BITS, 0, 0, columns - 1, rows - 1)
        self._has_holes = hierarchy.meshes["triangle_count"][0] < 2 * (rows - 1) * (columns - 1)
        self._held = None
        if isinstance(heights, HeldHeights):
            self._held = self._filled = Field.of_window(heights.samples, heights.own, heights.shape)
            if self._has_holes and heights.samples.size <= SMALL_SAMPLES:
                field = Field.of_window(heights.read(heights.own), heights.own, heights.shape)
                squares = squares_by_size(Squares.of_two_cells(field.samples), 2, LATTICE_CELLS)
                self._has_ground |= {size: each.has_ground for size, each in squares.items()}
                self._filled = field.filled_from(squares, None, cell)._replace(
                    samples=heights.samples
                )

        count = self._page_count = len(hierarchy.first_parents) - 1
        self._first_fine = int(arrays["first_fine_page"])
        self._first_tile = 2 * count - self._first_fine
        self._textures = make_textures(self._first_tile)
        kinds = np.array([PageKind.TERRAIN, PageKind.FACES], np.uint8)
        own_kinds = kinds.repeat([count, self._first_tile - count])
        self.page_kinds = np.concatenate([own_kinds, self._textures.page_kinds])
        self.pinned_pages = (0, *self._textures.pinned_pages)
        face_pages = np.full(len(self.page_kinds), NONE, np.uint32)
        face_pages[self._first_fine : count] = np.arange(count, self._first_tile)
        self._uv_map = self._planar_uvs(draped)[: 4 * bool(len(self._textures.appearance.textures))]
        self.catalog = Catalog(
            np.zeros((2, 3)),
            hierarchy.meshes,
            placed_once(),
            hierarchy.groups,
            hierarchy.links,
            face_pages,
            self._textures.appearance,
        )

    def placed(self, matrix: Array, bounds: Array) -> Self:
        """Return these pages under a (3, 4) matrix from east, north and up to the scene."""
        placements = placed_once()
        matrix, own = matrix * np.append(self._stretch, 1), self._heights.own
        matrix[:, 3] += matrix[:, :2] @ (-own.left, own.top) * self._cell
        placements["matrix"] = matrix
        placed = copy.copy(self)
        placed.catalog = replace(self.catalog, placements=placements, bounds=bounds)
        return placed

    def parent_pages(self, index: int) -> Sequence[int]:
        if index >= self._page_count:
            return ()
        first, end = self._hierarchy.first_parents[index : index + 2]
        parents: list[int] = self._hierarchy.parents[first:end].tolist()
        return parents

    def read_page(self, index: int) -> Array:
        return self.read_pages([index])[0]

    def read_pages(self, indices: Sequence[int]) -> list[Array]:
        for index in indices:
            if not 0 <= index < len(self.page_kinds):
                raise InputError(f"{self.name} has no page {index}")
        first_tile, read_tile = self._first_tile, self._textures.read_page
        if next(self._reads) % _READS_IN_MEMORY == 1:
            self._store.page_out()
        with taking_turns():
            made = iter(self._make_pages([index for index in indices if index < first_tile]))
            return [next(made) if index < first_tile else read_tile(index) for index in indices]

    def _make_pages(self, indices: list[int]) -> list[Array]:
        pages, ends = (
            np.zeros((len(indices), PAGE_WORDS), np.int32),
            np.zeros(len(indices), np.int64),
        )
        wanted: list[list[_Group]] = []
        for row, index in enumerate(indices):
            is_faces, groups = index >= self._page_count, self._groups_of(index)
            uv_word = CLUSTER_WORDS * sum(cluster_count for _, cluster_count in groups)
            ends[row] = end = uv_word + len(self._uv_map)
            if not is_faces:
                pages[row, uv_word:end] = self._uv_map
            place = row, is_faces, uv_word * (end > uv_word)
            wanted += _neighbourhoods(
                [(*group, *place) for group, _ in groups], self._mesh.segments
            )
        fields = ((self._field_around(groups), groups) for groups in wanted)
        for _, run in itertools.groupby(fields, lambda each: tuple(map(id, each[0]))):
            sources, rows = zip(*run, strict=True)
            (field, has_ground), table = sources[0], np.array([*itertools.chain(*rows)], np.int64)
            field, has_ground, own = field.frozen(), read_only(has_ground), self._heights.own
            write_groups(field, self._mesh, has_ground, self._quantizer, own, table, pages, ends)
        return [page[:end] for page, end in zip(pages.view(np.uint32), ends.tolist(), strict=True)]

    def _groups_of(self, index: int) -> list[tuple[tuple[int, ...], int]]:
        """Return the start of each group's row for `write_groups`, and its number of clusters."""
        if index >= self._page_count:
            if 2 * math.prod(side - 1 for side in self._heights.own.shape) > NONE:
                raise InputError(f"{self.name} has too many triangles for the 32 bits of a face id")
            index += self._first_fine - self._page_count
        hierarchy, per_page = self._hierarchy, groups_per_page(self._mesh.segments)
        own = slice(index * per_page, (index + 1) * per_page)
        groups = hierarchy.groups[own]
        names = ("level", "cluster_word", "first_link", "link_count")
        columns = (
            *(groups[name] for name in names),
            hierarchy.apexes[own],
            hierarchy.directions[own],
        )
        found = []
        for level, word, first, count, apex, directions in zip(
            *(each.tolist() for each in columns), strict=True
        ):
            clusters = sum(hierarchy.links["cluster_count"][first : first + count].tolist())
            found.append(((level, *apex, directions, word), clusters))
        return found

    def _field_around(self, groups: list[_Group]) -> tuple[Field, Array]:
        """Return the samples of groups of one level, and which of their squares have ground."""
        level, heights = groups[0][0], self._heights
        size = square_size(level)
        if level >= FIRST_COARSE_LEVEL:
            return self._lattice, self._has_ground[size]
        if self._held and (level == 0 or not self._has_holes):
            return self._held, _ALL_GROUND
        if self._held and 2 in self._has_ground:
            return self._filled, self._has_ground[size]
        window = with_margin(_cells_around(groups, self._mesh.segments), heights.shape)
        if self._overview and level >= overview.FIRST_LEVEL:
            return self._overview.field(window, size)
        samples = heights.read(window)
        field = Field.of_window(samples, window, heights.shape)
        if not (self._has_holes and np.isnan(samples).any()):
            return field, _ALL_GROUND
        beyond, has_ground = heights.beyond.read(window) if heights.beyond else None, _ALL_GROUND
        if level:
            squares = squares_by_size(Squares.of_two_cells(samples), 2, size)
            field, has_ground = (
                field.filled_from(squares, beyond, self._cell),
                squares[size].has_ground,
            )
        if beyond is not None and level < overview.FIRST_LEVEL:  # A rim is lit as its neighbour is.
            field = field._replace(samples=np.where(np.isnan(beyond), samples, beyond))
        return field, has_ground

    def _planar_uvs(self, draped: Window) -> Array:
        """Return the words that make uvs run from 0 at a window's first sample to 1 at its last."""
        last = np.subtract(draped.shape[::-1], 1)
        center = np.subtract(self._quantizer[:2], (draped.left, draped.top))
        scale = (1, -1) / (last * self._quantizer.cell_steps)
        return np.array([*scale, *center / last], np.float32).view(np.int32)


def _is_large(heights: Heights) -> bool:
    return math.prod(heights.shape) > MAX_SAMPLES_OF_SMALL_PATCHES


def _cells_around(groups: list[_Group], segments: int) -> Window:
    levels, columns, rows, *_ = zip(*groups, strict=True)
    apexes = Window(min(rows), max(rows), min(columns), max(columns))
    return apexes.grown(segments * lattice_step(levels[0]))


def _neighbourhoods(groups: list[_Group], segments: int) -> list[list[_Group]]:
    """Cut a page's groups into runs of one level that lie close enough to share their samples."""
    runs = [groups[:1]]
    for group in groups[1:]:
        side, together = 2 * segments * lattice_step(group[0]), [*runs[-1], group]
        if group[0] == runs[-1][0][0] and max(_cells_around(together, segments).shape) <= 3 * side:
            runs[-1] = together
        else:
            runs.append([group])
    return runs


def _measure(
    name: str, heights: Heights, mesh: Tessellation, cell: float, writer: Writer
) -> dict[str, Array]:
    levels, lattice, has_ground, height_range = survey(heights, mesh, cell, writer)
    if _is_large(heights):
        return_freed_memory()
    if height_range[0] == np.inf:
        raise InputError(f"{name} is empty: every sample is a hole")
    if not len(levels[0].apexes):
        raise InputError(f"{name} is empty: its holes leave no triangle")
    grid = fit_grid(name, heights.shape, height_range, cell)
    has_holes = np.isnan(lattice.samples).any()
    hierarchy = build_hierarchy(levels, mesh.segments, heights.shape, *grid)
    return {
        **hierarchy._asdict(),
        "first_fine_page": hierarchy.groups["page"][np.argmin(hierarchy.groups["level"])],
        **{f"has_ground_{size}": flags for size, flags in has_ground.items()},
        "lattice": np.array([lattice.samples, lattice.filled][: 1 + int(has_holes)]),
        "height_range": np.array(height_range),
    }
