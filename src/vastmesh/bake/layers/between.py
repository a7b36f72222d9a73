"""The layers between a model's placements, such as paint that has a node of its own on a road.

Meshes are baked apart, each in its own space. So first their placed triangles are sorted into cells
of the model's space and searched there. Each mesh then keeps to its own side of every gap.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from vastmesh.bake.clustering.bisect import bisect, even_starts
from vastmesh.bake.ingest.grid import Corners, Grid, reach_along
from vastmesh.bake.ingest.source import joined, words_of
from vastmesh.bake.layers.search import TEXTURED, mark_layers
from vastmesh.bake.layers.within import faces_of
from vastmesh.bake.out_of_core import cells, large
from vastmesh.bake.out_of_core.jobs import PlacedMesh
from vastmesh.bake.out_of_core.places import Place, load_arrays, save_arrays
from vastmesh.bake.out_of_core.rows import FileRows, Rows, by_reference
from vastmesh.bake.out_of_core.runner import Runner
from vastmesh.bake.surface import read_only, take
from vastmesh.core.arrays import Array
from vastmesh.core.runs import offsets_of

_SOUP = np.dtype(
    [
        ("positions", "<i4", 9),
        ("face", "<u4"),  # counted through all the meshes
        ("material", "<u4"),
        ("colors", "u1", 4),
        ("owner", "<u4"),
        ("reach", "<f4"),
    ]
)
_REACH_SHARE = 0.03
"""Of a piece's size. Meshes are searched only once for all their levels, so this is far."""
_UNITS_PER_EXTENT = 2**30
_SAMPLE_STRIDE = 509  # A prime, which does not resonate with the rows of a grid.
_SIZE_SAMPLES = 100
_AXES = np.eye(3)
_COPIED_TRIANGLES = 1 << 18
"""Further placements of meshes may add so many triangles, or as many as the meshes have."""


class _Piece(NamedTuple):
    """Some faces of a mesh, at some of its placements."""

    mesh: PlacedMesh
    """With only those `matrices`."""
    span: slice
    first_face: int
    first_owner: int

    def corners(self) -> Corners:
        """Return the faces in the model's space, placement after placement."""
        values, rows = self.mesh.source.positions.at(self.span)
        if len(values) > len(rows):
            values, rows = take(values, rows), np.arange(len(rows), dtype=np.uint32)
        matrices = self.mesh.matrices
        placed = values @ matrices[:, :, :3].swapaxes(1, 2) + matrices[:, None, :, 3]
        firsts = np.arange(0, len(matrices) * len(values), len(values), dtype=np.uint32)
        return Corners(
            read_only(placed.reshape(-1, 3)), read_only((firsts[:, None] + rows).ravel())
        )


class _Survey(NamedTuple):
    box: Array
    sample: Array


class _Found(NamedTuple):
    marks: Array
    """Their count. The faces, owners and layers are in the job's place."""


def with_layers(meshes: list[PlacedMesh], runner: Runner) -> list[PlacedMesh]:
    """Return the meshes, with `Source.layers` for those that lie on a layer with another."""
    searched = _searched(meshes)
    if sum(len(mesh.matrices) for mesh in searched) < 2 or _look_alike(searched):
        return meshes
    firsts = offsets_of(np.array([len(mesh.source) for mesh in searched]))
    slabs = list(_slabs(searched, firsts))
    surveys = runner.run("placed-survey", _survey, _Survey, zip(slabs), lambda _: None)
    box = large.box_around(np.array([done.result.box for done in surveys]))
    origin, step = box.mean(axis=0), np.ptp(box, axis=0).max() / _UNITS_PER_EXTENT or 1.0
    sample = (np.concatenate([done.result.sample for done in surveys]) - origin) / step
    planes = bisect(sample.astype(np.float32), even_starts(len(sample), len(slabs))).planes
    arguments = ((pieces, Grid(origin, step, np.ones(3)), planes) for pieces in slabs)
    scattered = runner.run("placed-slab", _scatter, cells.Scattered, arguments, lambda _: None)
    found = zip(cells.cells_of(scattered, len(planes), _SOUP))
    searches = runner.run("placed-cell", _search, _Found, found, lambda _: None)
    runner.discard(scattered)
    places = [done.place for done in searches if done.result.marks]
    if not places:
        return meshes

    inverses = np.linalg.inv(np.concatenate([mesh.matrices[:, :, :3] for mesh in searched]))
    table = _Table(runner.folder, firsts)
    for place in places:
        faces, owners, layers = load_arrays(place)
        table.add(faces, _in_meshes(layers, inverses[owners], step))
    meshes = meshes.copy()
    for rank in np.flatnonzero(table.is_marked).tolist():
        mesh = meshes[searched[rank].number]
        meshes[mesh.number] = mesh._replace(source=mesh.source.with_layers(table.of(rank)))
    return meshes


def _searched(meshes: list[PlacedMesh]) -> list[PlacedMesh]:
    """Return the meshes without their flat placements, and without those that are placed most."""
    if len(meshes) == 1 == len(meshes[0].matrices):
        return []
    counts = np.array([(len(mesh.source), len(mesh.matrices)) for mesh in meshes])
    copied = counts[:, 0] * (counts[:, 1] - 1)
    order = copied.argsort(kind="stable")
    most = max(counts[:, 0].sum(), _COPIED_TRIANGLES)
    kept = [meshes[i] for i in np.sort(order[copied[order].cumsum() <= most])]
    if not kept:
        return []
    matrices = np.concatenate([mesh.matrices[:, :, :3] for mesh in kept])
    stretches = np.linalg.svd(matrices, compute_uv=False)
    is_solid = stretches[:, 2] > 1e-9 * stretches[:, 0]
    if is_solid.all():
        return kept
    solids = np.split(is_solid, np.cumsum([len(mesh.matrices) for mesh in kept])[:-1])
    pairs = zip(kept, solids, strict=True)
    return [mesh._replace(matrices=mesh.matrices[own]) for mesh, own in pairs if own.any()]


def _look_alike(meshes: list[PlacedMesh]) -> bool:
    if any(mesh.has_varied_looks for mesh in meshes):
        return False
    return len({mesh.source.materials for mesh in meshes}) == 1


def _slabs(meshes: list[PlacedMesh], firsts: Array) -> Iterator[list[_Piece]]:
    """Deal the placed triangles into jobs of at most a chunk's worth."""
    most, owner = large.CHUNK_TRIANGLES, 0
    slab: list[_Piece] = []
    room = most
    for mesh, first in zip(meshes, firsts.tolist(), strict=False):
        count = len(mesh.source)
        step = max(most // count, 1)
        for copy in range(0, len(mesh.matrices), step):
            part = mesh._replace(matrices=mesh.matrices[copy : copy + step])
            for start in range(0, count, most):
                size = min(most, count - start) * len(part.matrices)
                if size > room:
                    yield slab
                    slab, room = [], most
                slab.append(_Piece(part, slice(start, start + most), first + start, owner + copy))
                room -= size
        owner += len(mesh.matrices)
    yield slab


def _survey(_: Place, pieces: list[_Piece]) -> _Survey:
    placed = [piece.corners() for piece in pieces]
    boxes = np.array([reach_along(corners, _AXES) for corners in placed])
    sample = [values[rows[::_SAMPLE_STRIDE]] for values, rows in placed]
    return _Survey(large.box_around(boxes), np.concatenate(sample))


def _scatter(place: Place, pieces: list[_Piece], grid: Grid, planes: Array) -> cells.Scattered:
    soup = joined([_soup(piece, grid) for piece in pieces])
    return cells.scatter_soup(place, soup, grid.units, planes, has_layers=True)


def _soup(piece: _Piece, grid: Grid) -> Array:
    source, corners = piece.mesh.source, piece.corners()
    soup: Array = np.empty(len(corners.rows) // 3, _SOUP)
    grid.snap(corners, words_of(soup))
    soup, rows = (a.reshape(len(piece.mesh.matrices), -1) for a in (soup, corners.rows))
    sample = corners.values[rows[:, :: 1 + rows.shape[1] // _SIZE_SAMPLES]]
    sizes = np.linalg.norm(np.ptp(sample, axis=1), axis=1)
    soup["reach"] = sizes[:, None] * _REACH_SHARE / grid.step
    soup["face"] = piece.first_face + np.arange(soup.shape[1])
    soup["owner"] = piece.first_owner + np.arange(len(soup))[:, None]
    soup["material"] = TEXTURED if piece.mesh.looks.textured else source.materials_at(piece.span)
    colors = source.attributes.get("colors")
    soup["colors"] = piece.mesh.looks.seen(take(*colors.at(piece.span))[::3]) if colors else 255
    return soup.reshape(-1)


def _search(place: Place, cell: cells.Cell) -> _Found:
    soup = joined(list(cell.read()))
    if not len(soup) or soup["owner"].min() == soup["owner"].max():
        return _Found(np.array(0))
    faces, order = faces_of(soup, soup["owner"], np.ones(3))
    layers = np.zeros((len(faces.places), 4), np.float32)
    mark_layers(faces._replace(reaches=soup["reach"][order]), layers)
    marked = np.flatnonzero(layers[::3, 3])
    save_arrays(place, [soup["face"][order[marked]], faces.owners[marked], layers[3 * marked]])
    return _Found(np.array(len(marked)))


def _in_meshes(layers: Array, inverses: Array, step: float) -> Array:
    """Convert layers from the cells' units to each mesh's own, given its placement's inverse."""
    scales = np.linalg.norm(inverses, axis=(1, 2)) / np.sqrt(3)
    away = np.einsum("nij,nj->ni", inverses, layers[:, :3]) / scales[:, None]
    return np.column_stack([away, layers[:, 3] * scales * step]).astype(np.float32)


class _Table:
    """The layers of every face of some meshes, in a scratch file if there is a folder."""

    def __init__(self, folder: Path | None, firsts: Array) -> None:
        self._firsts, shape = firsts, (int(firsts[-1]), 4)
        self.is_marked = np.zeros(len(firsts) - 1, np.bool_)
        self._rows: Rows = (
            by_reference(np.memmap(folder / "placed-layers", np.float32, "w+", shape=shape))
            if folder
            else np.zeros(shape, np.float32)
        )

    def add(self, faces: Array, layers: Array) -> None:
        """Of several layers of one face, the one with the least room stays."""
        rows = self._rows
        if isinstance(rows, FileRows):  # Its pages leave memory when this is dropped.
            rows = np.memmap(rows.path, rows.dtype, "r+", shape=rows.shape)
        order = np.lexsort((layers[:, 3], faces))
        order = order[np.diff(faces[order].astype(np.int64), prepend=-1) > 0]
        rooms = rows[faces[order], 3]
        order = order[(rooms == 0) | (layers[order, 3] < rooms)]
        rows[faces[order]] = layers[order]
        self.is_marked[self._firsts.searchsorted(faces, "right") - 1] = True

    def of(self, rank: int) -> Rows:
        span = slice(self._firsts[rank], self._firsts[rank + 1])
        return self._rows.part(span) if isinstance(self._rows, FileRows) else self._rows[span]
