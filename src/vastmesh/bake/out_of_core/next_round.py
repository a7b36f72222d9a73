"""The clusters that one round of jobs leaves for the next."""

import numpy as np

from vastmesh.bake.ingest.weld import weld
from vastmesh.bake.out_of_core.places import Place, load_arrays, save_arrays
from vastmesh.bake.surface import NO_WITNESS, Clusters, Runs, Surface, take
from vastmesh.core.arrays import Array
from vastmesh.core.runs import offsets_of

_VERTEX_ARRAYS = 6
_HALO_ROWS = 1 << 18


def save_for_next_round(place: Place, surface: Surface, clusters: Clusters) -> None:
    """Write clusters, each with its own vertices."""
    points = surface.wedge_points[clusters.wedges]
    vertices = [
        take(array, points) for array in (surface.points, surface.source_points, surface.layers)
    ]
    vertices += [take(a, clusters.wedges) for a in (surface.normals, surface.colors, surface.uvs)]
    numbers = np.arange(len(points), dtype=np.uint32)
    save_arrays(place, [*vertices, *clusters.compacted()._replace(wedges=numbers)])


def load_from_last_round(chosen: dict[Place, Array], box: Array) -> tuple[Surface, Clusters]:
    """Weld the `chosen` clusters of each file, and lock the points that its other clusters use.

    The files must include every one with a cluster that meets `box`, which holds the chosen ones.
    """
    vertex_parts, cluster_parts = [], []
    for place, numbers in chosen.items():
        if len(numbers):
            vertices, clusters = _read(place)
            cluster_parts.append(clusters.take(numbers).compacted())
            vertex_parts.append([take(array, cluster_parts[-1].wedges) for array in vertices])
    positions, source_points, layers, normals, colors, uvs = map(
        np.concatenate, zip(*vertex_parts, strict=True)
    )
    vertex_points, first_vertices = weld(positions)
    wedges, firsts = weld(vertex_points, normals, colors, uvs)
    points = take(positions, first_vertices)
    surface = Surface(
        points,
        take(source_points, first_vertices),
        take(layers, first_vertices),
        _used_elsewhere(points, chosen, box),
        *(take(array, firsts) for array in (vertex_points, normals, colors, uvs)),
    )
    return surface, _joined(cluster_parts)._replace(wedges=wedges)


def meeting(boxes: Array, box: Array) -> Array:
    """Return which of (N, 2, 3) `boxes` touch `box`."""
    touching: Array = ((boxes[:, 0] <= box[1]) & (boxes[:, 1] >= box[0])).all(axis=1)
    return touching


def _read(place: Place) -> tuple[list[Array], Clusters]:
    arrays = load_arrays(place)
    return arrays[:_VERTEX_ARRAYS], Clusters(*arrays[_VERTEX_ARRAYS:])


def _joined(parts: list[Clusters]) -> Clusters:
    depth = max(part.witnesses.shape[1] for part in parts)
    for i, part in enumerate(parts):
        if spare := depth - part.witnesses.shape[1]:
            padded = np.pad(
                part.witnesses, ((0, 0), (0, spare), (0, 0)), constant_values=NO_WITNESS
            )
            parts[i] = part._replace(witnesses=padded)
    starts = [offsets_of(np.concatenate([np.diff(part[i]) for part in parts])) for i in (0, 1)]
    whole = Clusters(*starts, *map(np.concatenate, list(zip(*parts, strict=True))[2:]))
    return whole._replace(witness_rows=np.arange(len(whole.corners), dtype=np.uint32))


def _used_elsewhere(points: Array, chosen: dict[Place, Array], box: Array) -> Array:
    used = np.zeros(len(points), np.bool_)
    halo: list[Array] = []
    for count, (place, numbers) in enumerate(chosen.items(), 1):
        vertices, clusters = _read(place)
        near = meeting(clusters.boxes, box)
        near[numbers] = False
        halo.append(Runs(clusters.vertex_starts, np.flatnonzero(near)).of(vertices[0]))
        if count == len(chosen) or sum(map(len, halo)) > _HALO_ROWS:
            ids = weld(np.concatenate([points, *halo])).ids[len(points) :]
            used[ids[ids < len(points)]] = True
            halo.clear()
    return used
