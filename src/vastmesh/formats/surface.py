"""What the writers take: a mesh whose faces have materials, and the files that go beside it."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from vastmesh.core.arrays import Array
from vastmesh.core.color import linear_floats, srgb_bytes
from vastmesh.core.files import SIGNATURE
from vastmesh.core.meshes.material import Material, Texture
from vastmesh.core.meshes.mesh import Mesh
from vastmesh.core.meshes.model import default_material
from vastmesh.formats.pictures import encoded_texture

_SIGNED_BYTES = 256


class Surface(NamedTuple):
    mesh: Mesh
    """Its own material is not used."""
    materials: Sequence[Material]
    face_materials: Array
    """(T,) indices into `materials`."""

    @classmethod
    def of_mesh(cls, mesh: Mesh) -> "Surface":
        material = mesh.material or default_material(has_colors=mesh.colors is not None)
        return cls(mesh, [material], np.broadcast_to(np.uint32(0), mesh.triangle_count))

    def parts(self) -> Iterator[tuple[Material, Array | slice, Array]]:
        """Yield each material in use, the rows of its vertices, and its faces over those rows."""
        if len(self.materials) == 1:
            yield self.materials[0], slice(None), self.mesh.faces
            return
        order = np.argsort(self.face_materials, kind="stable")
        ends = np.cumsum(np.bincount(self.face_materials, minlength=len(self.materials)))
        for material, chosen in zip(self.materials, np.split(order, ends[:-1]), strict=True):
            if len(chosen):
                rows, faces = np.unique(self.mesh.faces[chosen], return_inverse=True)
                yield material, rows, faces.reshape(-1, 3)

    def separated(self) -> tuple["Surface", Array]:
        """Return the surface with no vertex shared by two materials, and each vertex's material."""
        mesh = self.mesh
        if len(self.materials) == 1:
            return self, np.zeros(len(mesh.vertices), np.int64)
        keys = self.face_materials.astype(np.int64)[:, None] << 32 | mesh.faces
        pairs, faces = np.unique(keys, return_inverse=True)
        rows = pairs & 0xFFFFFFFF
        normals, colors, uvs = (
            None if values is None else values[rows]
            for values in (mesh.normals, mesh.colors, mesh.uvs)
        )
        mesh = Mesh(
            mesh.vertices[rows], faces.reshape(-1, 3), normals=normals, colors=colors, uvs=uvs
        )
        return self._replace(mesh=mesh), pairs >> 32

    def color_texture(self, material: Material) -> Texture | None:
        return None if self.mesh.uvs is None else material.base_color_texture


def painted_colors(surface: Surface, vertex_materials: Array) -> Array:
    """Return vertex colours that carry their materials' base colours, unless a texture does."""
    factors = np.array(
        [(1, 1, 1, 1) if surface.color_texture(m) else m.base_color for m in surface.materials],
        np.float32,
    )
    colors = surface.mesh.colors
    if colors is None:
        return np.asarray(srgb_bytes(factors)[vertex_materials])
    if (factors == 1).all():
        return colors
    return srgb_bytes(linear_floats(colors) * factors[vertex_materials])


def image_uvs(surface: Surface, vertex_materials: Array) -> Array | None:
    """Return uvs from the bottom left corner, with the colour textures' transforms applied."""
    if surface.mesh.uvs is None:
        return None
    u, v = surface.mesh.uvs.T
    textures = [material.base_color_texture for material in surface.materials]
    transforms = np.array([(each or Texture).transform for each in textures], np.float32)
    if (transforms != Texture.transform).any():
        a, b, c, d, e, f = transforms[vertex_materials].T
        u, v = a * u + b * v + c, d * u + e * v + f
    return np.stack([u, 1 - v], axis=1)


class SideFiles:
    """The libraries and images that a model names, gathered before any is written."""

    def __init__(self, model: Path) -> None:
        self.contents: dict[Path, bytes] = {}
        self._model = model
        self._image_names: dict[object, str] = {}

    def add(self, ending: str, content: bytes) -> str:
        """Return the name of a new file, as the model may write it on a line of its own."""
        # Readers take these for the start of a comment, a folder or a quotation.
        stem = "".join("_" if c in '#\\"' or not c.isprintable() else c for c in self._model.stem)
        name = f"{stem.strip()}{ending}"
        self.contents[self._model.with_name(name)] = content
        return f"./{name}" if name.startswith("-") else name

    def add_image(self, texture: Texture, factor: Sequence[float] = (1, 1, 1)) -> str:
        """Add a PNG or JPEG of a texture times a linear colour."""
        key = id(texture.image), tuple(factor)
        if key not in self._image_names:
            self._add_encoded(key, _tinted_image(texture, factor))
        return self._image_names[key]

    def add_channel(
        self, texture: Texture, channel: int, cutoff: float | None = None, factor: float = 1
    ) -> str:
        """Add a grey PNG of a channel times `factor`, or white from `cutoff` on and else black."""
        key = id(texture.image), channel, cutoff, factor
        if key not in self._image_names:
            grey = texture.pixels(is_color=False)[..., channel]
            grey = np.rint(np.arange(256) * factor).astype(np.uint8)[grey]
            if cutoff is not None:
                grey = (grey >= 255 * cutoff) * np.uint8(255)
            self._add_encoded(key, encoded_texture(np.dstack([grey] * 4), "png", has_alpha=False))
        return self._image_names[key]

    def _add_encoded(self, key: object, content: bytes) -> None:
        suffix = "png" if content.startswith(b"\x89PNG") else "jpg"
        ending = f"_{self._model.suffix[1:].lower()}_{len(self._image_names)}.{suffix}"
        self._image_names[key] = self.add(ending, content)


def _tinted_image(texture: Texture, factor: Sequence[float]) -> bytes:
    """Return a file that bears vastmesh's mark, so that the next export may replace it."""
    image, is_tinted = texture.image, any(each != 1 for each in factor)
    if isinstance(image, bytes) and SIGNATURE.encode() in image[:_SIGNED_BYTES] and not is_tinted:
        return image
    header, pixels = texture.header(), texture.pixels()
    if is_tinted:
        shades = np.arange(256, dtype=np.uint8).repeat(4).reshape(256, 4)
        table = srgb_bytes(linear_floats(shades)[:, :3] * np.array(factor))
        for index in range(3):
            pixels[..., index] = table[pixels[..., index], index]
    return encoded_texture(pixels, "jpeg" if header.format == "JPEG" else "png", header.has_alpha)
