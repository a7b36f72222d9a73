"""A source mesh, read a slab of faces at a time as a *soup*: records that share nothing."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from vastmesh.bake.ingest.grid import Corners, Grid
from vastmesh.bake.out_of_core.rows import FileRows, Rows, by_reference, spilled
from vastmesh.bake.surface import read_only, take, take_words
from vastmesh.core.arrays import Array
from vastmesh.core.errors import FileError
from vastmesh.core.jit import Vector, inlined
from vastmesh.core.meshes.model import SourceMesh

_FIELDS = {"normals": ("<f4", 9), "colors": ("u1", 12), "uvs": ("<f4", 6)}


class _Indexed(NamedTuple):
    values: Rows
    corners: Rows

    def at(self, span: slice) -> Corners:
        """Return the values at the corners of these faces."""
        values, rows = self.values, self.corners[span].reshape(-1)
        if isinstance(self.corners, FileRows) and rows.max() >= len(values):
            raise FileError(f"the file {self.corners.path} was changed during the bake")
        found = values.gather(rows) if isinstance(values, FileRows) else (values, rows)
        return Corners(*map(read_only, found))


@dataclass(frozen=True)
class Source:
    """What a job needs to read one mesh. It pickles without the arrays that are in files."""

    positions: _Indexed
    attributes: dict[str, _Indexed]
    materials: Rows | int
    layers: Rows | None = None
    """(T, 4) float32: as `Surface.layers`, for each face and in the mesh's own units."""

    @classmethod
    def of(cls, mesh: SourceMesh) -> "Source":
        faces = by_reference(mesh.faces)
        attributes = {
            name: _Indexed(
                by_reference(found.values),
                faces if found.corners is None else by_reference(found.corners),
            )
            for name in _FIELDS
            if (found := getattr(mesh, name)) is not None
        }
        materials = mesh.materials
        return cls(
            _Indexed(by_reference(mesh.positions), faces),
            attributes,
            by_reference(materials) if isinstance(materials, np.ndarray) else int(materials),
        )

    def __len__(self) -> int:
        return len(self.positions.corners)

    def with_layers(self, layers: Rows) -> "Source":
        return replace(self, layers=layers)

    def materials_at(self, span: slice) -> Array | int:
        return self.materials if isinstance(self.materials, int) else self.materials[span]

    def in_files(self, stem: Path, within: Path | None) -> "Source":
        """Return this source with all its arrays in files, and those `within` a folder."""
        indexed = [self.positions, *self.attributes.values()]
        arrays = {id(rows): rows for pair in indexed for rows in pair}
        if not isinstance(self.materials, int):
            arrays[id(self.materials)] = self.materials
        paths = [stem.with_suffix(f".{number}") for number in range(len(arrays))]
        with ThreadPoolExecutor(len(arrays)) as pool:
            found = pool.map(partial(spilled, within=within), arrays.values(), paths)
            files = dict(zip(arrays, found, strict=True))
        positions, *attributes = (_Indexed(files[id(v)], files[id(c)]) for v, c in indexed)
        return Source(
            positions,
            dict(zip(self.attributes, attributes, strict=True)),
            self.materials if isinstance(self.materials, int) else files[id(self.materials)],
        )

    @property
    def soup_type(self) -> np.dtype[Any]:
        fields = [(name, *_FIELDS[name]) for name in self.attributes]
        fields += [("layer", "<f4", 4)] * (self.layers is not None)
        return np.dtype([("positions", "<i4", 9), ("face", "<u4"), ("material", "<u4"), *fields])

    def soup(self, span: slice, corners: Corners, grid: Grid) -> Array:
        """Return the records of these faces, whose `corners` came from `positions.at(span)`."""
        count = len(corners.rows) // 3
        soup = np.empty(count, self.soup_type)
        grid.snap(corners, words_of(soup))
        soup["face"] = np.arange(span.start, span.start + count, dtype=np.uint32)
        soup["material"] = self.materials_at(span)
        if self.layers is not None:
            soup["layer"] = self.layers[span] / [1, 1, 1, grid.step]
        for name, attribute in self.attributes.items():
            soup[name] = take(*attribute.at(span)).reshape(count, -1)
        return soup


def words_of(soup: Array) -> Array:
    """Return a soup as rows of int32, which start with the nine coordinates."""
    return soup.view(np.int32).reshape(len(soup), soup.itemsize // 4)


def field_of(soup: Array, name: str, order: Array, out: Array | None = None) -> Array:
    """Return `soup[name][order]`, several times faster."""
    assert soup.dtype.fields
    dtype, offset = soup.dtype.fields[name][:2]
    out = np.empty(len(order), dtype) if out is None else out
    take_words(words_of(soup), order, offset // 4, out)
    return out


@inlined
def corner_of(words: Array, t: int, k: int) -> Vector:
    return 1.0 * words[t, 3 * k], 1.0 * words[t, 3 * k + 1], 1.0 * words[t, 3 * k + 2]


def joined(soups: list[Array]) -> Array:
    """Concatenate soups as words, which is many times faster than field by field."""
    if len(soups) == 1:
        return soups[0]
    words = np.concatenate([words_of(soup) for soup in soups])
    return words.reshape(-1).view(soups[0].dtype)
