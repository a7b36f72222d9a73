"""Gathering a cut of paged geometry into a `Mesh`."""

import warnings
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from vastmesh.asset.cuts.hierarchy import group_meshes, link_owners
from vastmesh.asset.cuts.selection import count_triangles, cut_links
from vastmesh.asset.decoding.unpack import (
    Triangles,
    in_source_order,
    unpack_clusters,
    unpack_normals,
    unpack_positions,
)
from vastmesh.asset.encoding.batch import CLUSTER_WORDS
from vastmesh.asset.textures.restoring import restore_material
from vastmesh.core.arrays import Array
from vastmesh.core.color import painted
from vastmesh.core.errors import FileError, InputError, VastmeshWarning
from vastmesh.core.meshes.mesh import Mesh
from vastmesh.core.pages.layout import NONE, ClusterFlag
from vastmesh.core.pages.paged import PagedGeometry
from vastmesh.core.runs import ranges, starts_of

MAX_EXTRACTED_TRIANGLES = 500_000_000

_PAGES_AT_ONCE = 16
_HASH_FACTORS = np.cumprod(np.full(10, 0x9E3779B97F4A7C15, np.uint64))


class _Piece(NamedTuple):
    """The part of one mesh's cut that lies in one page."""

    triangles: Triangles
    faces: Array | None
    """The source face of each triangle, if all have one."""


class Cut(NamedTuple):
    mesh: Mesh
    """It has no material of its own."""
    face_materials: Array
    """(T,) indices into the catalog's materials."""


def extract_cut(geometry: PagedGeometry, is_open: Array) -> Mesh:
    """Return the cut of the open groups as a mesh, which can have only one material."""
    mesh, face_materials = CutReader(geometry).read_cut(is_open)
    used = np.flatnonzero(np.bincount(face_materials))
    if len(used) == 1:
        mesh.material = restore_material(geometry, int(used[0]))
        return mesh

    materials = geometry.catalog.appearance.materials
    if (materials["textures"][used] != NONE).any():
        message = "a Mesh has one material, so the textures are left out; `export` keeps them"
        warnings.warn(f"{geometry.name}: {message}", VastmeshWarning, stacklevel=3)
    factors = np.pad(materials["base_color"], ((0, 0), (0, 1)), constant_values=1)
    if (factors[used] == 1).all():
        return mesh
    plain = np.full((len(mesh.vertices), 4), 255, np.uint8) if mesh.colors is None else mesh.colors
    colors, rows, faces = painted(plain, mesh.faces, face_materials, factors)
    normals, uvs = (None if each is None else each[rows] for each in (mesh.normals, mesh.uvs))
    return Mesh(mesh.vertices[rows], faces, normals=normals, colors=colors, uvs=uvs)


class CutReader:
    """Reads any set of links, in time that follows their size. Threads may share it."""

    def __init__(self, geometry: PagedGeometry) -> None:
        self._geometry, self._catalog = geometry, geometry.catalog
        self._owners = link_owners(self._catalog.groups)
        self._meshes = group_meshes(self._catalog.meshes)[self._owners]
        self._pages = self._catalog.groups["page"][self._owners].astype(np.int64)

    def read_cut(self, is_open: Array) -> Cut:
        """Return the cut of the open groups: mesh by mesh, and each mesh at all its placements."""
        catalog = self._catalog
        total = count_triangles(catalog, is_open)
        if total > MAX_EXTRACTED_TRIANGLES:
            raise InputError(
                f"this cut of {self._geometry.name} has {total:,} triangles, past the limit of "
                f"{MAX_EXTRACTED_TRIANGLES:,} for a mesh in memory: ask for a coarser one"
            )
        is_placed = np.isin(self._meshes, catalog.placements["mesh"])
        links = np.flatnonzero(cut_links(catalog, is_open) & is_placed)
        return self.read(links, catalog.placements, in_source_order=True)

    def read(self, links: Array, placements: Array, *, in_source_order: bool = False) -> Cut:
        """Return the triangles of `links`, at those of `placements` that are of their mesh."""
        try:
            pieces = self._read_pieces(links, in_source_order)
        except IndexError as error:
            raise FileError(f"{self._geometry.name} is damaged: a cluster is not valid") from error

        placements = placements[np.argsort(placements["mesh"], kind="stable")]
        meshes = np.array(sorted(pieces))
        edges = np.searchsorted(placements["mesh"], np.column_stack([meshes, meshes + 1]))
        placed, vertex_count = [], 0
        for mesh, (first, end) in zip(meshes.tolist(), edges.tolist(), strict=True):
            vertices, corners, materials = _weld(pieces[mesh])
            matrices = placements["matrix"][first:end]
            arrays = _place(vertices, corners, self._catalog.meshes[mesh], matrices, vertex_count)
            placed.append((*arrays, np.tile(materials, end - first)))
            vertex_count += len(arrays[0])
        positions, normals, attributes, faces, face_materials = (
            map(np.concatenate, zip(*placed, strict=True)) if len(placed) > 1 else placed[0]
        )

        flags = np.bitwise_or.reduce([p.triangles.flags for ps in pieces.values() for p in ps])
        colors = attributes[:, :1].view(np.uint8) if flags & ClusterFlag.COLORS else None
        uvs = attributes[:, 1:].view(np.float32) if flags & ClusterFlag.UVS else None
        return Cut(Mesh(positions, faces, normals=normals, colors=colors, uvs=uvs), face_materials)

    def _read_pieces(self, chosen: Array, with_faces: bool) -> dict[int, list[_Piece]]:
        """Return the pieces of each mesh, reading each page once."""
        catalog, meshes, pages = self._catalog, self._meshes, self._pages
        chosen = chosen[np.argsort(pages[chosen], kind="stable")]
        simplified = set(meshes[chosen[catalog.links["refined_by"][chosen] != NONE]].tolist())

        pieces: dict[int, list[_Piece]] = {}
        contents = self._read_pages(np.unique(pages[chosen]).tolist())
        for in_page, page in zip(_runs(chosen, pages), contents, strict=True):
            number, face_page = int(pages[in_page[0]]), None
            for in_mesh in _runs(in_page, meshes):
                mesh, links = int(meshes[in_mesh[0]]), catalog.links[in_mesh]
                counts = links["cluster_count"]
                words = CLUSTER_WORDS * ranges(links["first_cluster"], counts)
                words += catalog.groups["cluster_word"][self._owners[in_mesh]].repeat(counts)
                triangles, faces = unpack_clusters(page, words), None
                if triangles.materials.max() >= len(catalog.appearance.materials):
                    raise IndexError("a triangle's material is missing")
                if with_faces and mesh not in simplified and catalog.face_pages[number] != NONE:
                    if face_page is None:
                        face_page = self._geometry.read_page(int(catalog.face_pages[number]))
                    faces = face_page[triangles.words]
                    corners = in_source_order(triangles, words, page, face_page)
                    triangles = triangles._replace(corners=corners)
                pieces.setdefault(mesh, []).append(_Piece(triangles, faces))
        return pieces

    def _read_pages(self, numbers: list[int]) -> Iterator[Array]:
        for first in range(0, len(numbers), _PAGES_AT_ONCE):
            yield from self._geometry.read_pages(numbers[first : first + _PAGES_AT_ONCE])


def _runs(rows: Array, values: Array) -> list[Array]:
    """Split `rows` wherever their `values` change."""
    return np.split(rows, np.flatnonzero(np.diff(values[rows])) + 1)


def _weld(pieces: list[_Piece]) -> tuple[Array, Array, Array]:
    """Return one mesh's distinct vertices, and its triangles' corners and materials.

    The triangles are in the source's order if they all have a source face.
    """
    materials = np.concatenate([piece.triangles.materials for piece in pieces])
    vertices = np.concatenate([piece.triangles.vertices for piece in pieces])
    firsts = starts_of(np.array([len(piece.triangles.vertices) for piece in pieces]))
    corners = np.concatenate(
        [p.triangles.corners + first for p, first in zip(pieces, firsts.tolist(), strict=True)]
    )
    faces = [piece.faces for piece in pieces if piece.faces is not None]
    if len(faces) == len(pieces):
        order, _ = _sorted_by_high_bits(np.concatenate(faces, dtype=np.uint64) << 32)
        corners, materials = corners.take(order, axis=0), materials[order]
    hashes = np.concatenate([piece.triangles.vertices @ _HASH_FACTORS for piece in pieces])
    earliest = _earliest_equals(vertices, hashes)
    kept = earliest == np.arange(len(vertices), dtype=np.uint32)
    numbers = (np.cumsum(kept, dtype=np.uint32) - 1)[earliest]
    return vertices.compress(kept, axis=0), numbers[corners], materials


def _earliest_equals(rows: Array, hashes: Array) -> Array:
    """Return the index of the first row that equals each. Equal rows have equal hashes."""
    order, high_bits = _sorted_by_high_bits(hashes)
    repeats = np.flatnonzero(high_bits[1:] == high_bits[:-1]) + 1
    run_firsts = np.maximum.accumulate(np.where(np.diff(repeats, prepend=-1) > 1, repeats - 1, 0))
    later, first = order[repeats], order[run_firsts]
    earliest = np.arange(len(rows), dtype=np.uint32)
    earliest[later] = first
    # A few only share their hash with the first of their run.
    odd = np.sort(later[(rows.take(later, axis=0) != rows.take(first, axis=0)).any(axis=1)])
    _, firsts, kinds = np.unique(rows[odd], axis=0, return_index=True, return_inverse=True)
    earliest[odd] = odd[firsts[kinds.ravel()]]
    return earliest


def _sorted_by_high_bits(keys: Array) -> tuple[Array, Array]:
    """Return a stable order of uint64 keys by their high halves, and those halves in that order.

    It overwrites the keys. Sorting them with their indices inside is far quicker than `argsort`.
    """
    halves = keys.view(np.uint32).reshape(-1, 2)
    halves[:, 0] = np.arange(len(keys), dtype=np.uint32)
    keys.sort()
    return halves[:, 0], halves[:, 1]


def _place(
    vertices: Array, corners: Array, mesh: np.void, matrices: Array, first_vertex: int
) -> tuple[Array, Array, Array, Array]:
    """Return the positions, normals, other attributes and faces of a copy for each matrix."""
    linear = matrices[:, :, :3]
    origins = linear @ mesh["origin"] + matrices[:, :, 3]
    positions = (unpack_positions(vertices) * mesh["step"]) @ linear.mT + origins[:, None]

    # Cofactors carry normals through any matrix, even one that flattens the mesh.
    cofactors = np.cross(linear[:, [1, 2, 0]], linear[:, [2, 0, 1]])
    mirrored = (np.linalg.det(linear) < 0)[:, None, None]
    normals = unpack_normals(vertices[:, 3]) @ np.where(mirrored, -cofactors, cofactors).mT
    normals /= np.maximum(np.sqrt(np.einsum("...i,...i", normals, normals)), 1e-300)[..., None]

    firsts = first_vertex + len(vertices) * np.arange(len(matrices), dtype=np.uint32)
    faces = corners + firsts[:, None, None]
    faces[mirrored[:, 0, 0]] = faces[mirrored[:, 0, 0], :, ::-1]
    attributes = np.tile(vertices[:, 4:7], (len(matrices), 1))
    return positions.reshape(-1, 3), normals.reshape(-1, 3), attributes, faces.reshape(-1, 3)
