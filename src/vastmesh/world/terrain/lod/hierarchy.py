"""A terrain's patches as groups and links.

Two patches that share their longest edge are halved together. The four halves, which share their
apex, are one group, and the two patches are what simplifying that group would give.
"""

import math
from concurrent.futures import Future
from typing import NamedTuple

import numpy as np

from vastmesh.asset.cuts.hierarchy import (
    curve_places,
    parent_pages,
    set_boxes,
    set_errors,
    starts_within,
)
from vastmesh.asset.encoding.batch import CLUSTER_WORDS
from vastmesh.core.arrays import Array
from vastmesh.core.errors import InputError
from vastmesh.core.pages.layout import GROUP, LINK, MAX_GRID_COORDINATE, MESH, NONE, ROOT_ERROR
from vastmesh.core.runs import offsets_of, starts_of
from vastmesh.world.rasters.grid import Shape
from vastmesh.world.terrain.lod.clusters import Quantizer
from vastmesh.world.terrain.lod.measuring import Patches
from vastmesh.world.terrain.lod.patches import LEGS, lattice_step
from vastmesh.world.threads import shared_threads

_EXACT_COORDINATE = 2**24  # in float32
_LEAST_CELL_STEPS = 256


class Hierarchy(NamedTuple):
    """Groups run from coarse to fine. Each has a link for each patch."""

    meshes: Array
    groups: Array
    links: Array
    apexes: Array
    directions: Array
    """For each group, a bit for each direction that has a patch."""
    parents: Array
    first_parents: Array
    """Where each page's start in `parents`, and where the last one's end."""


class _Level(NamedTuple):
    groups: Array
    links: Array
    apexes: Array
    directions: Array
    errors: Array


def groups_per_page(segments: int) -> int:
    return (32 // segments) ** 2


def fit_grid(
    name: str, shape: Shape, height_range: tuple[float, float], cell: float
) -> tuple[Quantizer, Array]:
    """Return a position grid that has each sample at a whole x and y, and its `MESH` record."""
    (rows, columns), (low, high) = shape, height_range
    reach_cells = max(rows / 2, columns / 2, (high - low) / 2 / cell) + 1
    if reach_cells > MAX_GRID_COORDINATE:
        raise InputError(
            f"{name} has heights from {low:g} to {high:g}, too far apart for a spacing of "
            f"{cell:g}: if one of those marks holes, give it as nodata="
        )
    wanted = max(_EXACT_COORDINATE / reach_cells, _LEAST_CELL_STEPS)
    cell_steps = 1 << math.floor(math.log2(min(wanted, MAX_GRID_COORDINATE / reach_cells)))
    step = cell / cell_steps
    middle = round((low / 2 + high / 2) / step) * step
    meshes = np.zeros(1, MESH)
    meshes["origin"], meshes["step"] = (columns // 2 * cell, -(rows // 2) * cell, middle), step
    return Quantizer(columns // 2, rows // 2, cell_steps, 1 / step, -middle / step), meshes


def build_hierarchy(
    levels: list[Patches], segments: int, shape: Shape, quantizer: Quantizer, meshes: Array
) -> Hierarchy:
    """Group the patches of each level, finest first. It empties `levels`, to free them early."""
    parts: list[_Level] = []
    pending = []
    while levels:
        finer = parts[-1] if parts else None
        part, boxed = _group_level(levels.pop(0), len(parts), segments, finer, shape, quantizer)
        parts.append(part)
        pending.append(boxed)
    for boxed in pending:
        boxed.result()
    parts[-1].errors[:] = ROOT_ERROR
    meshes["triangle_count"] = parts[0].links["triangle_count"].sum(dtype=np.int64)
    parts.reverse()
    for part, end in zip(parts[:-1], np.cumsum([len(p.groups) for p in parts]), strict=False):
        part.links["refined_by"] += np.uint32(end)
    groups, links, apexes, directions, errors = map(np.concatenate, zip(*parts, strict=True))
    del parts, part, finer

    meshes["group_count"] = len(groups)
    groups["first_link"] = starts_of(groups["link_count"])
    groups["page"] = np.arange(len(groups)) // groups_per_page(segments)
    clusters = np.add.reduceat(links["cluster_count"], groups["first_link"])
    groups["cluster_word"] = CLUSTER_WORDS * starts_within(clusters, groups["page"])
    radii = np.linalg.norm(groups["box_half"].astype(np.float64), axis=1)
    set_errors(groups, links, meshes, errors, np.column_stack([groups["box_center"], radii]))
    del errors, radii
    parent_counts, parents = parent_pages(groups, links, int(groups["page"][-1]) + 1)
    return Hierarchy(meshes, groups, links, apexes, directions, parents, offsets_of(parent_counts))


def _group_level(
    patches: Patches,
    level: int,
    segments: int,
    finer: _Level | None,
    shape: Shape,
    quantizer: Quantizer,
) -> tuple[_Level, Future[None]]:
    """Return a level with links into the finer level alone, and give that one its errors.

    Its boxes are set on a thread.
    """
    threads = shared_threads("vastmesh-boxes", 1)
    legs = (LEGS[level % 2] * segments * lattice_step(level)).astype(np.int32)
    refined_by = np.full(len(patches.apexes), NONE)
    if finer is not None:
        keys = _keys(finer.apexes)
        by_key = np.argsort(keys)
        base_middles = patches.apexes + ((legs + np.roll(legs, -1, 0)) // 2).take(
            patches.directions, 0
        )
        refined_by = by_key.take(np.searchsorted(keys[by_key], _keys(base_middles)), mode="clip")
        # A patch may only share a square with a neighbour's ground; then no group refines it.
        is_refined = keys[refined_by] == _keys(base_middles)
        if not is_refined.all():
            patches, refined_by = patches.take(np.flatnonzero(is_refined)), refined_by[is_refined]
        rounded = patches.errors.astype(np.float64) * quantizer.scale + 1
        np.maximum.at(finer.errors, refined_by, rounded)

    order = np.argsort(_z_order(patches.apexes // abs(legs).max()) << 2 | patches.directions)
    patches = patches.take(order)
    firsts = np.flatnonzero(np.diff(_keys(patches.apexes), prepend=-1))
    groups = np.zeros(len(firsts), GROUP)
    groups["level"], groups["link_count"] = level, np.diff(firsts, append=len(order))
    boxed = threads.submit(
        lambda: set_boxes(groups, *_boxes(patches, firsts, legs, shape, quantizer))
    )

    links = np.zeros(len(order), LINK)
    links["refined_by"] = refined_by[order]
    links["triangle_count"], links["cluster_count"] = (
        patches.triangle_counts,
        patches.cluster_counts,
    )
    starts = starts_of(patches.cluster_counts)
    links["first_cluster"] = starts - starts[firsts].repeat(groups["link_count"])
    directions = np.bitwise_or.reduceat(np.uint8(1) << patches.directions, firsts)
    return _Level(groups, links, patches.apexes[firsts], directions, np.zeros(len(groups))), boxed


def _z_order(points: Array) -> Array:
    """Like `curve_places`, by a table of each axis, which is several times as fast."""
    steps = np.arange(int(points.max()) + 1)
    table = curve_places(np.column_stack([steps, 0 * steps]))
    x, y = (table.take(each - each.min()) for each in points.T)
    places: Array = x | y << 1
    return places


def _keys(points: Array) -> Array:
    keys: Array = points[:, 1].astype(np.int64) << 32 | points[:, 0]
    return keys


def _boxes(
    patches: Patches, firsts: Array, legs: Array, shape: Shape, quantizer: Quantizer
) -> tuple[Array, Array]:
    """Return the corners of each group's box on the position grid."""
    corners = np.array([0 * legs, legs, np.roll(legs, -1, 0)])
    ends = []
    for side, pick in enumerate((np.minimum, np.maximum)):
        offsets = pick.reduce(corners).take(patches.directions, axis=0)
        cells = patches.apexes[firsts] + pick.reduceat(offsets, firsts)
        x, y = np.minimum(cells, (shape[1] - 1, shape[0] - 1)).T.astype(np.float64)
        heights = pick.reduceat(patches.z_ranges[:, side], firsts).astype(np.float64)
        z = (np.floor, np.ceil)[side](heights * quantizer.scale + quantizer.offset)
        x, y = x - quantizer.center_column, quantizer.center_row - y
        ends.append(np.stack([x * quantizer.cell_steps, y * quantizer.cell_steps, z], axis=1))
    return np.minimum(*ends), np.maximum(*ends)
