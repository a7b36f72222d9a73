"""The jobs of a bake. Each may run in any process that sees the scratch folder, and run twice.

A job takes the `Place` for its bulky output first, and returns a tuple of small arrays.
"""

from typing import NamedTuple

import numpy as np

from vastmesh.asset.encoding.batch import EncodedGroups
from vastmesh.asset.encoding.early_pages import with_early_pages
from vastmesh.bake.ingest.grid import (
    choose_grid,
    directions_for,
    placed_bounds,
    reach_along,
    triangle_sizes,
)
from vastmesh.bake.ingest.soup import NO_HALO, ingest
from vastmesh.bake.ingest.source import Source, joined
from vastmesh.bake.levels import build_levels
from vastmesh.bake.out_of_core.cells import Cell, read_halo
from vastmesh.bake.out_of_core.next_round import load_from_last_round, save_for_next_round
from vastmesh.bake.out_of_core.places import Held, Place, leftovers_place, save_bytes
from vastmesh.bake.plan import Looks, Plan
from vastmesh.bake.surface import Clusters, Surface, read_only, take
from vastmesh.core.arrays import Array


class PlacedMesh(NamedTuple):
    """One mesh of a model."""

    number: int
    source: Source
    matrices: Array
    """(N, 3, 4): its placements."""
    looks: Looks

    @property
    def has_varied_looks(self) -> bool:
        source = self.source
        is_mixed = not isinstance(source.materials, int)
        return self.looks.textured or "colors" in source.attributes or is_mixed


class BakedMeshes(NamedTuple):
    """Small meshes, baked to their roots. The groups' words are in the job's place."""

    groups: Array
    links: Array
    grids: Array
    """(M, 4): origin and step."""
    bounds: Array
    """(M, 2, 3), around each one's placements."""


class Survey(NamedTuple):
    reach: Array
    centers: Array
    """Of a random sample of the triangles."""
    sizes: Array
    """The `triangle_sizes` of that sample."""


class Chunk(NamedTuple):
    """Some levels of part of a large mesh. The groups' words are in the job's place."""

    groups: Array
    links: Array
    boxes: Array
    """Of the clusters at `leftovers_place`."""


def bake_whole(place: Place, meshes: list[PlacedMesh], precision: float | None) -> BakedMeshes:
    """Bake meshes that have the same attributes and ascending numbers, side by side."""
    soups, grids, units, bounds = [], [], [], []
    for _, source, matrices, _ in meshes:
        span = slice(0, len(source))
        corners = source.positions.at(span)
        reach = reach_along(corners, directions_for(matrices, len(source)))
        grid = choose_grid(reach, triangle_sizes(corners), len(source), precision)
        soups.append(source.soup(span, corners, grid))
        grids.append([*grid.origin, grid.step])
        units.append(grid.units)
        bounds.append(placed_bounds(reach, matrices))
    numbers = np.array([mesh.number for mesh in meshes], np.uint32)
    counts = np.array([len(soup) for soup in soups])
    plan = Plan(0, 0, None, meshes[0].looks, numbers, np.array(units))
    surface, clusters = ingest(joined(soups), counts, plan, NO_HALO)
    groups, links, _ = _build(place, surface, clusters, plan)
    return BakedMeshes(groups, links, np.array(grids), np.array(bounds))


def survey(_: Place, source: Source, span: slice, directions: Array, share: float) -> Survey:
    """Measure a slab of faces, and sample that `share` of them."""
    corners = source.positions.at(span)
    count = len(corners.rows) // 3
    chosen = np.random.default_rng(span.start).integers(count, size=round(share * count))
    sample = corners._replace(rows=read_only(corners.rows.reshape(-1, 3)[chosen].ravel()))
    centers = np.einsum("tka->ta", take(*sample).reshape(-1, 3, 3) / np.float64(3))
    return Survey(reach_along(corners, directions), centers, triangle_sizes(sample))


def bake_cell(place: Place, cell: Cell, rims: list[Place], plan: Plan) -> Chunk:
    """Build the first levels of a cell, whose own rim and whose hosts' rims are given."""
    soup, guests = cell.read()
    halo = read_halo(rims, soup["face"].copy(), guests)
    surface, clusters = ingest(soup, np.array([len(soup)]), plan, halo)
    del soup, guests, halo
    return _build(place, surface, clusters, plan)


def bake_next_round(place: Place, chosen: dict[Place, Array], box: Array, plan: Plan) -> Chunk:
    """Build further levels on clusters from the round before; see `load_from_last_round`."""
    return _build(place, *load_from_last_round(chosen, box), plan)


def encoded_groups(place: Place, result: BakedMeshes | Chunk) -> EncodedGroups:
    words = place.arrays[0] if isinstance(place, Held) else place
    return EncodedGroups(result.groups, result.links, words)


def _build(place: Place, surface: Surface, clusters: Clusters, plan: Plan) -> Chunk:
    encoded, left = build_levels(surface, clusters, plan)
    frames = np.empty(0, np.uint8)
    if plan.first_level == 0 and plan.level_count:
        encoded, frames = with_early_pages(encoded)
    save_bytes(place, [np.asarray(encoded.words), frames])
    if len(left.meshes):
        save_for_next_round(leftovers_place(place), surface, left)
    return Chunk(encoded.groups, encoded.links, left.boxes)
