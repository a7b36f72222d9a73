"""From PLY records to a model."""

import os
from collections.abc import Sequence

import numpy as np

from vastmesh.core.arrays import Array
from vastmesh.core.meshes.material import Material
from vastmesh.core.meshes.model import Attribute, Model, SourceMesh
from vastmesh.formats.images import Images
from vastmesh.formats.limits import MAX_TRIANGLES, MAX_VERTICES
from vastmesh.formats.ply.header import Element, Header, Property, read_header
from vastmesh.formats.ply.in_place import faces_in_place
from vastmesh.formats.ply.records import STRIPS, Records, is_break, read_records
from vastmesh.formats.polygons.fans import Fans, Polygons
from vastmesh.formats.sidecars import Sidecars
from vastmesh.formats.single import single_mesh_model
from vastmesh.formats.source import Source
from vastmesh.formats.spill import Column, spans
from vastmesh.formats.values import (
    Colors,
    checked_indices,
    checked_positions,
    first_row,
    usable_normals,
    usable_uvs,
)

_NORMALS = ("nx ny nz", "normal_x normal_y normal_z")
_UVS = ("s t", "u v", "texture_u texture_v", "texture_s texture_t")
_COLORS = ("red green blue", "diffuse_red diffuse_green diffuse_blue", "r g b")


def read(source: Source, sidecars: Sidecars) -> Model:
    header = read_header(source)
    vertex, face, strips = _mesh_elements(source, header)
    vertices = _Vertices(source, vertex, header.is_text)
    faces = _Faces(source, face, vertex.record_count, len(header.texture_files))
    triangles = None
    with faces_in_place(source, header) as wait_for_faces:
        for records in read_records(source, header):
            if records.element is vertex:
                vertices.append(records)
                is_last = len(vertices.positions) == vertex.record_count
                if is_last and (triangles := wait_for_faces()) is not None:
                    break
            elif records.element is face or records.element is strips:
                faces.append(records)
    if triangles is None:
        if not len(faces.polygons.faces):
            raise source.no_triangles(vertex.record_count)
        corner_columns = [faces.uv_corners] if len(faces.uvs) else []
        triangles = faces.polygons.finish(vertices.positions, corner_columns)
    mesh = SourceMesh(vertices.positions.array(), triangles)
    if len(vertices.normals):
        mesh.normals = Attribute(vertices.normals.array())
    if len(faces.uvs):
        mesh.uvs = Attribute(faces.uvs.array(), faces.uv_corners.array())
    elif len(vertices.uvs):
        mesh.uvs = Attribute(vertices.uvs.array())

    images = Images(source, sidecars)
    materials: list[Material | None] = []
    for name in header.texture_files if mesh.uvs else []:
        texture = images.texture(os.fsdecode(name).strip('"'))
        materials.append(Material(base_color_texture=texture) if texture else None)
    if materials and len(faces.textures):
        mesh.materials = faces.textures.array()
    return single_mesh_model(source, mesh, [*materials, None], *_chosen_colors(vertices, faces))


class _Vertices:
    def __init__(self, source: Source, element: Element, is_text: bool) -> None:
        self._source = source
        self._position = _group(element, "x y z")
        if not self._position:
            raise source.error("the vertices lack a property x, y or z", "header")
        self._normal, self._uv = _group(element, *_NORMALS), _group(element, *_UVS)
        self._color = _color_group(element)
        exact = np.result_type(np.float32, *(each.type for each in self._position))
        self.positions = source.column(np.float64 if is_text else exact, 3)
        self.positions.reserve(_plausible_count(source, element))
        self.normals, self.uvs = source.column(np.float32, 3), source.column(np.float32, 2)
        self.colors = _colors_for(source, self._color)

    def append(self, records: Records) -> None:
        source, place = self._source, records.place
        self.positions.append(checked_positions(source, records.scalars(self._position), place))
        if self._normal:
            self.normals.append(usable_normals(records.scalars(self._normal)))
        if self._uv:
            self.uvs.append(usable_uvs(source, records.scalars(self._uv), place, flip=True))
        if self._color:
            self.colors.append(_colors(records, self._color))


class _Faces:
    def __init__(
        self, source: Source, element: Element, vertex_count: int, texture_count: int
    ) -> None:
        self._source = source
        self._vertex_count, self._texture_count = vertex_count, texture_count
        self._uv = element.find("texcoord", is_list=True)
        self._texture = element.find("texnumber") if texture_count else None
        self._color = _color_group(element)
        self.polygons = Polygons(source)
        self.polygons.faces.reserve(_plausible_count(source, element))
        self.uvs, self.uv_corners = source.column(np.float32, 2), source.column(np.uint32, 3)
        self.colors, self.color_corners = (
            _colors_for(source, self._color),
            source.column(np.uint32, 3),
        )
        self.textures = source.column(np.uint32)

    def append(self, records: Records) -> None:
        sizes, indices = records.lists(_index_list(self._source, records.element))

        def corner_place(corner: int) -> str:
            return records.place(int(np.searchsorted(np.cumsum(sizes), corner, "right")))

        def checked(indices: Array) -> Array:
            return checked_indices(self._source, indices, self._vertex_count, corner_place)

        if records.element.name == STRIPS:
            breaks = is_break(indices)
            fans = self.polygons.append_strips(sizes, checked(np.where(breaks, 0, indices)), breaks)
        else:
            fans = self.polygons.append(sizes, checked(indices), records.place)
        if self._uv:
            uvs = self._corner_uvs(records, self._uv, sizes)
            self._append_uvs(usable_uvs(self._source, uvs, corner_place, flip=True), fans)
        if self._color:
            rows = fans.of_polygons(np.arange(records.count) + len(self.colors))
            self.color_corners.append(rows.repeat(3).reshape(-1, 3))
            self.colors.append(_colors(records, self._color))
        if self._texture:
            numbers = records.scalars([self._texture])[:, 0]
            is_named = (numbers >= 0) & (numbers < self._texture_count)  # -1 means no texture
            numbers = np.where(is_named, numbers, np.int64(self._texture_count))
            self.textures.append(fans.of_polygons(numbers))

    def _corner_uvs(self, records: Records, texcoord: Property, sizes: Array) -> Array:
        lengths, numbers = records.lists(texcoord)
        is_mapped = lengths == 2 * sizes
        if is_mapped.all():
            return numbers.reshape(-1, 2)
        wrong = ~is_mapped & (lengths > 0)
        if wrong.any():
            place = records.place(first_row(wrong))
            raise self._source.error("texcoord must hold two numbers for each corner", place)
        uvs = np.zeros((sizes.sum(), 2))
        uvs[is_mapped.repeat(sizes)] = numbers.reshape(-1, 2)
        return uvs

    def _append_uvs(self, uvs: Array, fans: Fans) -> None:
        if len(self.uvs) + len(uvs) > MAX_VERTICES:
            raise self._source.past_limit("texture coordinates", MAX_VERTICES)
        self.uv_corners.append(fans.of_corners(np.arange(len(uvs)) + len(self.uvs)))
        self.uvs.append(uvs)


def _mesh_elements(source: Source, header: Header) -> tuple[Element, Element, Element | None]:
    """Return the vertices, the faces or else the strips, and any strips to read beside faces."""
    elements = {each.name: each for each in header.elements if each.record_count}
    if len(elements) < sum(each.record_count > 0 for each in header.elements):
        raise source.error("an element is repeated", "header")
    vertex, strips = elements.get("vertex"), elements.get(STRIPS)
    face = elements.get("face", strips)
    if vertex is None or face is None:
        raise source.no_triangles(vertex.record_count if vertex else 0)
    if vertex.record_count > MAX_VERTICES:
        raise source.past_limit("vertices", MAX_VERTICES, "header")
    if face.record_count > MAX_TRIANGLES:
        raise source.past_limit("faces", MAX_TRIANGLES, "header")
    _index_list(source, face)
    if strips and _attributes(strips) != _attributes(face):
        source.warn(
            "the strips are left out: their properties are not those of the faces", "header"
        )
        strips = None
    return vertex, face, strips


def _attributes(element: Element) -> list[Property]:
    return [each for each in element.properties if not each.name.startswith("vertex_ind")]


def _index_list(source: Source, element: Element) -> Property:
    indices = element.find("vertex_indices", "vertex_index", is_list=True)
    if indices is None:
        raise source.error("the faces lack a list vertex_indices", "header")
    return indices


def _plausible_count(source: Source, element: Element) -> int:
    """Return the header's count, as far as the file is large enough to bear it out."""
    return min(element.record_count, source.size_bytes // 4)


def _group(element: Element, *spellings: str) -> list[Property]:
    """Return the properties of the first spelling that the element has all of, or none."""
    for spelling in spellings:
        found = [each for name in spelling.split() if (each := element.find(name))]
        if len(found) == len(spelling.split()):
            return found
    return []


def _color_group(element: Element) -> list[Property]:
    rgb = _group(element, *_COLORS)
    return rgb and rgb + [each for each in _group(element, "alpha") if each.type == rgb[0].type]


def _colors_for(source: Source, channels: Sequence[Property]) -> Colors:
    return Colors(source, are_integers=all(each.type.kind != "f" for each in channels))


def _colors(records: Records, channels: Sequence[Property]) -> Array:
    colors, kind = records.scalars(channels), channels[0].type
    if kind.itemsize > 1:
        return colors
    if kind.kind == "i":  # `char`, from writers that mean `uchar`
        colors = colors.astype(np.int16) & 255
    return colors if colors.dtype == np.uint8 else colors.clip(0, 255).astype(np.uint8)


def _chosen_colors(vertices: _Vertices, faces: _Faces) -> tuple[Column | None, Column | None]:
    """Return colours and their corners. MeshLab writes both kinds, with one often a filler."""
    of_vertices, of_faces = vertices.colors.finish(), faces.colors.finish()
    if len(of_faces) and (not len(of_vertices) or (_varies(of_faces) and not _varies(of_vertices))):
        return of_faces, faces.color_corners
    return of_vertices if len(of_vertices) else None, None


def _varies(colors: Column) -> bool:
    return any((colors.array()[span] != colors.array()[0]).any() for span in spans(len(colors)))
