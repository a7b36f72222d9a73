"""What a reader hands to the bake: a source file's meshes, materials and parts."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from vastmesh.core.arrays import Array
from vastmesh.core.meshes.material import PLAIN, Material
from vastmesh.core.meshes.mesh import Mesh
from vastmesh.core.pages.layout import PLACEMENT


class Attribute(NamedTuple):
    """Values at the corners of triangles."""

    values: Array
    corners: Array | None = None
    """(T, 3) uint32 rows of `values`, or None where they are indexed like the positions."""


@dataclass
class SourceMesh:
    """Finite values and indices in range, with at least one face, in the file's own order.

    Any array may be an `np.memmap` of a file that is larger than memory. That is a scratch file,
    except that `faces` may be a strided view of the source.
    """

    positions: Array
    """(V, 3) float32 or float64."""
    faces: Array
    """(T, 3) uint32. A row's number is the triangle's `face` id."""
    normals: Attribute | None = None
    """(N, 3) float32. A zero vector marks a corner that the file gives no normal."""
    colors: Attribute | None = None
    """(N, 4) uint8, sRGB."""
    uvs: Attribute | None = None
    """(N, 2) float32, from the image's top left corner."""
    materials: Array | int = 0
    """Index into `Model.materials`: one for the whole mesh, or (T,) uint32."""


@dataclass
class Model:
    """Meshes, each held once however often it is placed."""

    meshes: list[SourceMesh]
    materials: list[Material]
    placements: Array
    """`PLACEMENT` records."""
    part_names: list[str]
    files: list[Path] = field(default_factory=list)
    """Every file that the model needs or looked for, so that a cache can notice a change."""

    @classmethod
    def from_mesh(cls, mesh: Mesh) -> "Model":
        normals, colors, uvs = (
            None if values is None else Attribute(values)
            for values in (mesh.normals, mesh.colors, mesh.uvs)
        )
        source = SourceMesh(mesh.vertices, mesh.faces, normals, colors, uvs)
        material = mesh.material or default_material(has_colors=colors is not None)
        return cls([source], [material], placed_once(), ["mesh"])


def default_material(*, has_colors: bool) -> Material:
    """Return the material of a surface that names none."""
    return Material() if has_colors else PLAIN


def placed_once() -> Array:
    """Return the placements of a model that is one mesh, standing where its vertices say."""
    placements = np.zeros(1, PLACEMENT)
    placements["matrix"] = np.eye(4)[:3]
    return placements
