"""Writing an OBJ, with its material library and images beside it."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import BinaryIO

import msgspec
import numpy as np

from vastmesh.core.arrays import Array
from vastmesh.core.files import SIGNATURE
from vastmesh.core.meshes.material import Material, Texture
from vastmesh.formats.surface import SideFiles, Surface, image_uvs, painted_colors

_CHUNK_ROWS = 1 << 16
_UNSAFE_IN_NAME = re.compile(r"[^\w.-]")


def write(surface: Surface, file: BinaryIO, side_files: SideFiles) -> None:
    surface, vertex_materials = surface.separated()
    mesh, uvs = surface.mesh, image_uvs(surface, vertex_materials)
    names = [
        f"{_UNSAFE_IN_NAME.sub('_', material.name) or 'material'}_{number}"
        for number, material in enumerate(surface.materials)
    ]
    library = [f"# {SIGNATURE}"]
    for name, material in zip(names, surface.materials, strict=True):
        library += ["", f"newmtl {name}", *_statements(surface, material, side_files)]
    library_name = side_files.add(".mtl", "\n".join([*library, ""]).encode())
    file.write(f"# {SIGNATURE}\nmtllib {library_name}\n".encode())

    vertices = mesh.vertices
    if mesh.colors is not None:
        colors = painted_colors(surface, vertex_materials)[:, :3] / 255
        vertices = np.hstack([vertices, colors.round(4)])
    _write_rows(file, b"v", vertices)
    if uvs is not None:
        _write_rows(file, b"vt", uvs, decimals=7)
    if mesh.normals is not None:
        _write_rows(file, b"vn", mesh.normals, decimals=6)

    # What stands between the indices of one corner. "#" is a stand-in for "//".
    joints = b"/" * (uvs is not None) + (b"#" if uvs is None else b"/") * (mesh.normals is not None)
    separators = b" ".join([joints] * 3) + b"\n"
    changes = np.flatnonzero(np.diff(surface.face_materials)) + 1
    for first, end in pairwise([0, *changes.tolist(), mesh.triangle_count]):
        file.write(f"usemtl {names[surface.face_materials[first]]}\n".encode())
        for start in range(first, end, _CHUNK_ROWS):
            faces = mesh.faces[start : min(start + _CHUNK_ROWS, end)] + 1
            file.write(_lines(b"f", faces.repeat(len(joints) + 1), separators).replace(b"#", b"//"))


def _write_rows(file: BinaryIO, keyword: bytes, rows: Array, decimals: int | None = None) -> None:
    separators = b" " * (rows.shape[1] - 1) + b"\n"
    for start in range(0, len(rows), _CHUNK_ROWS):
        chunk = rows[start : start + _CHUNK_ROWS].astype(np.float64).ravel()
        file.write(_lines(keyword, chunk.round(decimals) if decimals else chunk, separators))


def _lines(keyword: bytes, numbers: Array, separators: bytes) -> bytes:
    """Return numbers as lines, with one of `separators` after each in turn.

    A JSON encoder gives the shortest exact digits, several times faster than Python's formatting.
    """
    text = np.frombuffer(msgspec.json.encode(numbers.tolist()), np.uint8)[1:-1].copy()
    commas = np.flatnonzero(text == ord(","))
    text[commas] = np.frombuffer(separators * (len(numbers) // len(separators)), np.uint8)[:-1]
    return b"%s %s\n" % (keyword, text.tobytes().replace(b"\n", b"\n%s " % keyword))


def _statements(surface: Surface, material: Material, side_files: SideFiles) -> Iterator[str]:
    """Yield a material's lines.

    Readers disagree on whether `Kd` tints a texture or vertex colours. So it is white beside
    those, and they are tinted here.
    """
    *color, alpha = material.base_color
    color_texture = surface.color_texture(material)
    is_white = color_texture or surface.mesh.colors is not None
    yield "Kd {:.6g} {:.6g} {:.6g}".format(*((1, 1, 1) if is_white else color))
    yield "Ke {:.6g} {:.6g} {:.6g}".format(*material.emissive)
    yield f"Ns {1000 * (1 - material.roughness) ** 2:.6g}"
    yield f"Pr {material.roughness:.6g}"
    yield f"Pm {material.metallic:.6g}"
    if material.blend:
        yield f"d {alpha:.6g}"
    if surface.mesh.uvs is None:
        return

    def statement(keyword: str, texture: Texture, name: str) -> str:
        return f"{keyword} {'-clamp on ' * (texture.wrap == ('clamp', 'clamp'))}{name}"

    if color_texture:
        yield statement("map_Kd", color_texture, side_files.add_image(color_texture, color))
        if (material.alpha_cutoff or material.blend) and color_texture.header().has_alpha:
            cutoff = material.alpha_cutoff and material.alpha_cutoff / max(alpha, 1e-9)
            yield statement(
                "map_d", color_texture, side_files.add_channel(color_texture, 3, cutoff)
            )
    if texture := material.metallic_roughness_texture:
        # In MTL a map replaces its factor, where in glTF it multiplies it.
        for keyword, channel, factor in (
            ("Pr", 1, material.roughness),
            ("Pm", 2, material.metallic),
        ):
            if factor:
                name = side_files.add_channel(texture, channel, factor=factor)
                yield statement(f"map_{keyword}", texture, name)
    if texture := material.normal_texture:
        yield statement(
            f"norm -bm {material.normal_scale:.6g}", texture, side_files.add_image(texture)
        )
    if (texture := material.emissive_texture) and any(material.emissive):
        yield statement("map_Ke", texture, side_files.add_image(texture))
