"""From a soup of source triangles to a welded surface in clusters."""

from typing import NamedTuple

import numpy as np

from vastmesh.asset.encoding.batch import SOURCE
from vastmesh.bake.clustering.bisect import bisect
from vastmesh.bake.clustering.cluster import Blocks, cluster_blocks
from vastmesh.bake.ingest.normals import derive_normals, unit
from vastmesh.bake.ingest.rounding import round_layers, round_points
from vastmesh.bake.ingest.source import corner_of, field_of, words_of
from vastmesh.bake.ingest.weld import weld
from vastmesh.bake.layers.within import find_layers
from vastmesh.bake.plan import Plan
from vastmesh.bake.simplification.triangle import is_sliver
from vastmesh.bake.surface import ERROR_COLUMNS, NO_WITNESS, Clusters, Surface, Triangles, take
from vastmesh.core.arrays import Array
from vastmesh.core.jit import add, greater, kernel, row, scaled, squared_distance, sub
from vastmesh.core.runs import offsets_of

_BLOCK_TRIANGLES = 2048
_COARSE_TRIANGLES = 16384
_JOIN_STEPS = 1 / 8
"""Points that round alike and were this near are one point. Farther ones may be on two layers."""


class Halo(NamedTuple):
    """What a cell must know of the rest of its mesh."""

    triangles: Array
    """(H, 9) coordinates of every other triangle that touches the cell's, and maybe more. Their
    points are locked, and their faces count in rounding and in derived normals."""
    layered_points: Array
    """(L, 3) coordinates on layers. All cells have the same for the points that they share."""
    rooms: Array
    """(L,): as in `Surface.layers`."""
    guests: Array | None
    """A soup of the other triangles with which the cell's may form layers."""


NO_HALO = Halo(np.empty((0, 9), np.int32), np.empty((0, 3), np.int32), np.empty(0), None)


def ingest(soup: Array, counts: Array, plan: Plan, halo: Halo) -> tuple[Surface, Clusters]:
    """Cluster a soup that holds `counts[i]` triangles of the plan's mesh i, in turn."""
    meshes, units = plan.meshes, plan.units
    centers = np.empty((len(soup), 3), np.float32)
    _find_centers(words_of(soup), centers)
    # Points are numbered block by block, so that every later pass finds neighbours in the cache.
    blocks = _blocks(centers, meshes, counts)
    order = blocks.order
    points, source_points, ranks, corner_points = _points(
        _corner_positions(soup, order, halo), halo.rooms, counts, units
    )
    witness_rows, witnesses = np.empty(len(soup), np.uint32), np.empty((len(soup) + 1, 1, 3))
    coarse = len(soup) < _COARSE_TRIANGLES * len(meshes)
    witness_count = _choose_witnesses(source_points, corner_points, coarse, witness_rows, witnesses)
    locked = np.zeros(len(points), np.bool_)
    locked[corner_points[3 * len(soup) :]] = True
    corner_wedges, *wedges = _wedges(soup, order, source_points, corner_points)
    layers = _layers(soup, order, corner_points, len(points))
    surface = Surface(points, source_points, layers, locked, *wedges)
    triangles = Triangles(
        corner_wedges.reshape(-1, 3),
        field_of(soup, "material", order),
        field_of(soup, "face", order),
        witness_rows,
        witnesses[:witness_count].copy(),
    )
    in_order = blocks._replace(order=np.arange(len(soup), dtype=np.uint32))
    clusters = cluster_blocks(surface, triangles, in_order)
    find_layers(surface, clusters, source_points, plan, halo.guests)
    if round_layers(surface, units, ranks):
        clusters = cluster_blocks(surface, triangles, in_order)  # Their boxes have changed.
    return surface, clusters


def _points(positions: Array, rooms: Array, counts: Array, units: Array) -> tuple[Array, ...]:
    """Return the rounded points, where they lie in the source, their meshes' places in
    `units`, and the point at each corner. The last `positions` are no corners, but have `rooms`."""
    numbers = np.arange(len(counts), dtype=np.uint32)
    corner_ranks = numbers.repeat(3 * counts) if len(counts) > 1 else numbers[:0]
    corner_points, firsts = weld(positions, corner_ranks)
    ranks = take(corner_ranks, firsts) if len(counts) > 1 else np.zeros(len(firsts), np.uint32)
    source_points = take(positions, firsts) * take(units, ranks)
    corner_points, layered = np.split(corner_points, [len(positions) - len(rooms)])
    point_rooms = np.full(len(firsts), np.inf)
    np.minimum.at(point_rooms, layered, rooms)
    points = round_points(source_points, corner_points, point_rooms, units, ranks)

    # Exporters leave the two sides of a seam a rounding error apart.
    ids, firsts = weld(points, ranks if len(counts) > 1 else ranks[:0])
    if len(firsts) == len(points):
        return points, source_points, ranks, corner_points
    later = np.flatnonzero(firsts[ids] != np.arange(len(ids)))
    apart = later[
        np.abs(source_points[later] - source_points[firsts[ids[later]]]).max(axis=1) > _JOIN_STEPS
    ]
    ids[apart] = len(firsts) + np.arange(len(apart))
    firsts = np.append(firsts, apart)
    return (
        take(points, firsts),
        take(source_points, firsts),
        ranks[firsts],
        take(ids, corner_points),
    )


def _layers(soup: Array, order: Array, corner_points: Array, count: int) -> Array:
    """Return `Surface.layers`, as far as the soup has them. The one with the least room stays."""
    layers = np.zeros((count, 4), np.float32)
    if "layer" in (soup.dtype.names or ()):
        own = field_of(soup, "layer", order)
        marked = np.flatnonzero(own[:, 3])
        marked = marked[np.argsort(-own[marked, 3], kind="stable")]
        layers[corner_points.reshape(-1, 3)[marked].ravel()] = own[marked].repeat(3, axis=0)
    return layers


def _corner_positions(soup: Array, order: Array, halo: Halo) -> Array:
    others = np.concatenate([halo.triangles.reshape(-1, 3), halo.layered_points])
    positions = np.empty((3 * len(soup) + len(others), 3), np.int32)
    field_of(soup, "positions", order, positions[: 3 * len(soup)])
    positions[3 * len(soup) :] = others
    return positions


def _wedges(soup: Array, order: Array, points: Array, corner_points: Array) -> tuple[Array, ...]:
    """Return the wedge at each corner, then the wedges' points, normals, colours and uvs."""
    corner_count = 3 * len(soup)
    normals = _corner_values(soup, order, "normals", np.float32, 3)
    colors = _corner_values(soup, order, "colors", np.uint8, 4)
    uvs = _corner_values(soup, order, "uvs", np.float32, 2)
    keys = corner_points[:corner_count]
    if not len(normals):
        derived = derive_normals(points, corner_points)
        keys = derived.ids[:corner_count]
        if not len(colors) and not len(uvs):
            return keys, derived.points, derived.vectors, colors, uvs
    elif len(missing := np.flatnonzero(np.einsum("ij,ij->i", normals, normals) == 0)):
        derived = derive_normals(points, corner_points)
        normals[missing] = derived.vectors[derived.ids[missing]]

    ids, firsts = weld(keys, normals, colors, uvs)
    normals = unit(take(normals, firsts)) if len(normals) else take(derived.vectors, keys[firsts])
    return ids, corner_points[firsts], normals, take(colors, firsts), take(uvs, firsts)


def _corner_values(
    soup: Array, order: Array, name: str, dtype: type[np.generic], width: int
) -> Array:
    if name not in (soup.dtype.names or ()):
        return np.empty((0, width), dtype)
    values = field_of(soup, name, order)
    values += 0  # That turns -0 into 0.
    return values.reshape(-1, width)


def _blocks(centers: Array, meshes: Array, counts: Array) -> Blocks:
    """Cut each mesh into compact blocks, all but the last of which fill whole clusters."""
    mesh_starts = offsets_of(counts)
    order = np.arange(len(centers), dtype=np.uint32)
    block_counts = np.maximum((counts + _BLOCK_TRIANGLES // 2) // _BLOCK_TRIANGLES, 1)
    firsts = offsets_of(block_counts)
    starts = np.append(np.repeat(mesh_starts[:-1], block_counts), len(centers))
    for mesh in np.flatnonzero(block_counts > 1):
        first, end = mesh_starts[mesh : mesh + 2]
        cuts = np.append(np.arange(block_counts[mesh]) * _BLOCK_TRIANGLES, counts[mesh])
        starts[firsts[mesh] : firsts[mesh + 1]] += cuts[:-1]
        order[first:end] = bisect(centers[first:end], cuts).order + int(first)
        for block in np.split(order[first:end], cuts[1:-1]):
            block.sort()  # The source's own order mostly has neighbours in a row.
    keys, errors = np.full(firsts[-1], SOURCE), np.zeros((firsts[-1], ERROR_COLUMNS))
    return Blocks(order, starts, np.repeat(meshes, block_counts), keys, errors)


@kernel
def _find_centers(words: Array, centers: Array) -> None:
    """Fill in thrice each triangle's centre."""
    for t in range(len(centers)):
        a, b, c = corner_of(words, t, 0), corner_of(words, t, 1), corner_of(words, t, 2)
        centers[t, 0], centers[t, 1], centers[t, 2] = add(add(a, b), c)


@kernel
def _choose_witnesses(
    source_points: Array, corner_points: Array, coarse: bool, rows: Array, witnesses: Array
) -> int:
    """Fill in each triangle's witness, and return the count of rows. Row 0 stands for none.

    Vertices alone do not sample a `coarse` mesh or a sliver well enough, so those get the middle of
    their longest edge.
    """
    count, witnesses[0, 0, 0] = 1, NO_WITNESS
    for t in range(len(rows)):
        a, b = (
            row(source_points, corner_points[3 * t]),
            row(source_points, corner_points[3 * t + 1]),
        )
        c = row(source_points, corner_points[3 * t + 2])
        total = add(add(a, b), c)
        rows[t] = 0
        if coarse or is_sliver(a, b, c):
            bc, ca, ab = squared_distance(b, c), squared_distance(c, a), squared_distance(a, b)
            longest = greater(greater(bc, ca), ab)
            middle = scaled(sub(total, a if longest == bc else b if longest == ca else c), 0.5)
            witnesses[count, 0, 0], witnesses[count, 0, 1], witnesses[count, 0, 2] = middle
            rows[t], count = count, count + 1
    return count
