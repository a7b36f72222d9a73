import numpy as np
import pytest
from PIL import Image
from support.models import area_vectors, assert_sound, at_corners, ply, read_bytes

from vastmesh.core.errors import FileError, VastmeshWarning
from vastmesh.formats import read_model, spill, text
from vastmesh.formats.ply import records

XYZ = ["double x", "double y", "double z"]
INDICES = "list uchar int vertex_indices"
RGB = ["uchar red", "uchar green", "uchar blue"]
DART = [[0, 0, 0], [2, 1, 0], [4, 0, 0], [2, 3, 0]]  # concave at its second corner
VERTICES = ("vertex", XYZ, DART)


@pytest.fixture(params=["ascii", "binary_little_endian", "binary_big_endian"])
def read(request, tmp_path):
    def read(*elements, comments=(), edit=bytes):
        model = read_bytes(tmp_path, "a.ply", edit(ply(request.param, elements, comments)))
        assert_sound(model)
        return model

    return read


def test_polygons_before_their_vertices_among_other_data(read):
    points = np.add(DART, [500000.123456789, 4e6 + 0.1, 0])
    faces = [[7, [2, 3, 0], [1.5]], [7, [0, 1], []], [7, [0, 1, 2, 3], [1, 2]]]
    [mesh] = read(
        ("camera", ["list ushort short junk"], [[[1, 2]], [[]]]),
        ("face", ["short flags", INDICES, "list uint float more"], faces),
        ("vertex", [*XYZ[::-1], "uchar quality"], [[*point[::-1], 1] for point in points]),
    ).meshes
    np.testing.assert_array_equal(mesh.positions, points)
    assert mesh.faces[0].tolist() == [2, 3, 0]
    np.testing.assert_allclose(area_vectors(at_corners(mesh))[1:, 2], [2, 2])


@pytest.mark.parametrize(
    ("kind", "top"),
    [
        ("uchar", 255),
        ("ushort", 65535),
        ("ushort", 255),
        ("int", 65535),
        ("float", 1),
        ("float", 255),
    ],
)
def test_vertex_attributes(read, kind, top):
    names = [f"float {name}" for name in ("nx", "ny", "nz", "s", "t")]
    names += [each.replace("uchar", kind) for each in RGB]
    fifth = top / 5 if kind == "float" else top // 5
    rows = [[*point, 0, 0, 1, 0.5, 0.25, top, fifth, 0] for point in DART]
    [mesh] = read(("vertex", XYZ + names, rows), ("face", [INDICES], [[[0, 1, 2]]])).meshes
    assert mesh.normals.values[3].tolist() == [0, 0, 1]
    assert mesh.uvs.values[3].tolist() == [0.5, 0.75]
    assert mesh.colors.values[3].tolist() == [255, 51, 0, 255]


def test_face_colours_beat_a_filler_on_the_vertices(read):
    vertices = "vertex", XYZ + RGB, [[*point, 192, 192, 192] for point in DART]
    faces = "face", [INDICES, *RGB], [[[0, 1, 2, 3], 9, 0, 0], [[0, 1, 2], 200, 0, 0]]
    [mesh] = read(vertices, faces).meshes
    assert at_corners(mesh, "colors")[..., 0].tolist() == [[9] * 3, [9] * 3, [200] * 3]


def test_corner_uvs_and_several_textures(read, tmp_path):
    Image.new("RGB", (1, 1)).save(tmp_path / "second one.png")
    uvs = np.ravel(np.array(DART)[:, :2] / 4).tolist()
    rows = [[[0, 1, 2, 3], uvs, 1], [[0, 1, 2], uvs[:6], 0], [[0, 1, 2], [], -1]]
    faces = "face", [INDICES, "list uchar float texcoord", "int texnumber"], rows
    with pytest.warns(VastmeshWarning, match=r"'first\.png' is missing"):
        model = read(
            VERTICES, faces, comments=["TextureFile first.png", "TextureFile second one.png"]
        )
    [mesh] = model.meshes
    expected = at_corners(mesh)[:3, :, :2] / [4, -4] + [0, 1]
    np.testing.assert_array_equal(at_corners(mesh, "uvs")[:3], expected)
    textures = [model.materials[index].base_color_texture for index in mesh.materials]
    assert [each and each.image.stem for each in textures] == [*["second one"] * 2, None, None]


FACES = ("face", [INDICES], [[[0, 1, 2]], [[0, 2, 3]]])


@pytest.mark.parametrize(
    ("elements", "cause"),
    [
        ([VERTICES], "point cloud"),
        ([VERTICES, ("face", [INDICES], [])], "point cloud"),
        ([VERTICES, ("face", [INDICES], [[[0, 1, 2]], [[0, 1, 4]]])], "(line 15|face 1): index 4"),
        ([VERTICES, ("face", [INDICES], [[[0, -1, 2]]])], "index -1 is out of range"),
        ([("vertex", XYZ, [[0, np.nan, 0], *DART]), FACES], "(line 10|vertex 0): every .*NaN"),
        ([("vertex", XYZ[:2], [[0, 0]]), FACES], "x, y or z"),
    ],
)
def test_bad_content(read, elements, cause):
    with pytest.raises(FileError, match=rf"a\.ply.*{cause}"):
        read(*elements)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (b"face 2", b"face 2000000000", "face 2: the file is cut off"),
        (b"face 2", b"face 3000000000", "more faces than the limit"),
        (b"face 2", b"face -2", "line 7: 'element face -2' is not a valid"),
        (b"double y", b"triple y", "line 5: "),
        (b"end_header", b"", "end_header"),
        (b"ply", b"", "does not start with 'ply'"),
    ],
)
def test_bad_header(read, old, new, cause):
    with pytest.raises(FileError, match=cause):
        read(VERTICES, FACES, edit=lambda content: content.replace(old, new))


@pytest.mark.parametrize("chunk_bytes", [5, 9, 14, 1 << 20])
def test_strips(read, monkeypatch, chunk_bytes):
    monkeypatch.setattr(records, "CHUNK_BYTES", chunk_bytes)
    vertices = "vertex", XYZ, [[i // 2, i % 2, 0] for i in range(9)]
    rows = [[[0, 1, 2, 3, 4, 5, 6, -1, 6, 7, -1, -1, 2, 3, 4, 4, 6, 6, 7, 8]], [[4, 5, 6, -1]]]
    [mesh] = read(vertices, FACES, ("tristrips", ["list int int vertex_indices"], rows)).meshes
    first = [[0, 1, 2], [2, 1, 3], [2, 3, 4], [4, 3, 5], [4, 5, 6]]
    assert mesh.faces[2:].tolist() == [*first, [2, 3, 4], [7, 6, 8], [4, 5, 6]]


def test_each_list_of_strips_has_its_colour(read):
    rows = [[[0, 1, 2, 3], 9, 0, 0], [[0, 1], 7, 0, 0], [[0, 1, 2], 200, 0, 0]]
    [mesh] = read(VERTICES, ("tristrips", [INDICES, *RGB], rows)).meshes
    assert at_corners(mesh, "colors")[:, 0, 0].tolist() == [9, 9, 200]


@pytest.mark.parametrize("chunk_bytes", [3, 11, 1 << 20])
@pytest.mark.parametrize("step", [1, 2, 3])
def test_records_may_run_over_lines(tmp_path, monkeypatch, chunk_bytes, step):
    monkeypatch.setattr(text, "CHUNK_BYTES", chunk_bytes)
    vertices = "vertex", XYZ + RGB, [[*point, 1, 2, 3] for point in DART]
    header, end, body = ply("ascii", [vertices, FACES]).partition(b"end_header\n")
    rows = [line.split() for line in body.splitlines()]
    lines = [b" ".join(row[at : at + step]) for row in rows for at in range(0, len(row), step)]
    [mesh] = read_bytes(tmp_path, "a.ply", header + end + b" \n".join(lines)).meshes
    assert mesh.positions.tolist() == DART and mesh.faces.tolist() == [[0, 1, 2], [0, 2, 3]]
    assert mesh.colors.values.tolist() == [[1, 2, 3, 255]] * 4
    with pytest.raises(FileError, match="do not fit the header's 'face'"):
        read_bytes(tmp_path, "a.ply", header + end + b"\n".join(lines[:-1]))


def test_a_short_line_does_not_shift_the_rest(tmp_path):
    with pytest.raises(FileError, match="line 11: 2 numbers do not fit"):
        read_bytes(tmp_path, "a.ply", ply("ascii", [VERTICES, FACES]).replace(b"2 1 0", b"2 1"))


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n", b"\r"])
def test_a_binary_body_may_start_with_a_line_feed(tmp_path, line_end):
    content = ply("binary_little_endian", [("flag", ["uchar a"], [[10]]), VERTICES, FACES])
    header, end, body = content.partition(b"end_header\n")
    [mesh] = read_bytes(tmp_path, "a.ply", (header + end).replace(b"\n", line_end) + body).meshes
    assert mesh.positions.tolist() == DART


@pytest.mark.parametrize(
    ("last", "cause"),
    [
        ([[3, 2, 1]], None),
        ([[3, 2, 4]], "face 9: index 4"),
        ([[3, 2, -1]], "face 9: index -1"),
        ([[3, 2], [0, 1, 2, 3]], ""),
    ],
)
def test_large_files_keep_sound_triangles_where_they_lie(tmp_path, monkeypatch, last, cause):
    monkeypatch.setattr(spill, "SPILL_BYTES", 40)
    vertices = [(0, 0, 0), (1, 0, 0), (1, 1, 0), (0, 1, 0)]
    elements = [
        ("vertex", ["float x", "float y", "float z"], vertices),
        ("face", ["list uchar int vertex_indices"], [[face] for face in [[0, 1, 2]] * 9 + last]),
    ]
    path = tmp_path / "a.ply"
    path.write_bytes(ply("binary_little_endian", elements))
    if cause:
        with pytest.raises(FileError, match=cause):
            read_model(path, scratch=tmp_path / "scratch")
        return
    faces = read_model(path, scratch=tmp_path / "scratch").meshes[0].faces
    assert (faces.filename == path) == (cause is None)
    assert np.array_equal(faces, read_model(path).meshes[0].faces)
