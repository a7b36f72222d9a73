from dataclasses import replace

import numpy as np
import pytest
import trimesh

from vastmesh.core.errors import FileError, InputError
from vastmesh.core.meshes.material import Material, Texture
from vastmesh.core.meshes.mesh import Mesh
from vastmesh.core.meshes.shapes import bumpy_sphere
from vastmesh.formats import read_mesh, write_mesh

SPHERE = bumpy_sphere(16)
POINTS = SPHERE.vertices.astype(float)
NORMALS = POINTS / np.linalg.norm(POINTS, axis=1, keepdims=True)
COLORS = np.arange(256, dtype=np.uint8).repeat(4).reshape(-1, 4)
UVS = POINTS[:, :2] / 3 + 0.5
PIXELS = np.arange(16, dtype=np.uint8).reshape(2, 2, 4)


@pytest.mark.parametrize(("name", "tolerance"), [("a.ply", 0), ("a.obj", 0), ("a.GLB", 1e-7)])
def test_a_georeferenced_mesh_comes_back(tmp_path, name, tolerance):
    points = np.add(POINTS, [4_000_000.1, 500_000.2, 4_900_000.3])
    write_mesh(Mesh(points, SPHERE.faces, normals=NORMALS, colors=COLORS, uvs=UVS), tmp_path / name)
    ours, theirs = read_mesh(tmp_path / name), trimesh.load_mesh(tmp_path / name, process=False)
    for mesh in (ours, theirs):
        np.testing.assert_allclose(mesh.vertices, points, 0, tolerance)
        np.testing.assert_array_equal(mesh.faces, SPHERE.faces)
    channels = 3 if name == "a.obj" else 4
    np.testing.assert_array_equal(ours.colors[:, :channels], COLORS[:, :channels])
    np.testing.assert_allclose(ours.normals, NORMALS, 0, 1e-6)
    np.testing.assert_allclose(ours.uvs, UVS, 0, 1e-6)
    np.testing.assert_allclose(theirs.visual.uv, UVS * [1, -1] + [0, 1], 0, 1e-6)


@pytest.mark.parametrize("attributes", [{}, {"normals": NORMALS}, {"uvs": UVS}])
def test_an_obj_has_each_form_of_corner(tmp_path, attributes):
    write_mesh(Mesh(SPHERE, **attributes), tmp_path / "a.obj")
    line = next(each for each in (tmp_path / "a.obj").read_text().splitlines() if each[0] == "f")
    forms = {(): "f 1 2 17", ("normals",): "f 1//1 2//2 17//17", ("uvs",): "f 1/1 2/2 17/17"}
    assert line == forms[tuple(attributes)]
    back = trimesh.load_mesh(tmp_path / "a.obj", process=False)
    np.testing.assert_array_equal(back.vertices[back.faces], POINTS[SPHERE.faces])


@pytest.mark.parametrize("name", ["a.ply", "a.glb"])
def test_float32_is_exact(tmp_path, name):
    write_mesh(SPHERE, tmp_path / name)
    assert read_mesh(tmp_path / name).vertices.tobytes() == SPHERE.vertices.tobytes()


def test_a_glb_holds_the_material(tmp_path):
    texture = Texture(PIXELS, ("mirror", "clamp"), (0, -3, 0.5, -2, 0, 0.25))
    material = Material(
        (0.5, 0.25, 1), 0.5, 0.25, (4, 2, 0), texture, alpha_cutoff=0.25, unlit=True
    )
    mesh = Mesh(POINTS, SPHERE.faces, normals=0 * NORMALS, uvs=UVS, material=material)
    write_mesh(mesh, tmp_path / "a.glb")
    back = read_mesh(tmp_path / "a.glb")
    found = back.material.base_color_texture
    assert vars(replace(back.material, base_color_texture=texture)) == vars(material)
    assert found.wrap == texture.wrap and found.transform == pytest.approx(texture.transform)
    np.testing.assert_array_equal(found.decoded(), PIXELS)
    np.testing.assert_allclose(np.linalg.norm(back.normals, axis=1), 1, 1e-6)


def test_a_glb_holds_blending_filters_and_flat_shading(tmp_path):
    texture = Texture(PIXELS, filter=("nearest", "linear"))
    material = Material((1, 1, 1, 0.5), base_color_texture=texture, blend=True, flat=True)
    write_mesh(Mesh(SPHERE, normals=NORMALS, uvs=UVS, material=material), tmp_path / "a.glb")
    back = read_mesh(tmp_path / "a.glb").material
    assert vars(replace(back, base_color_texture=texture)) == vars(material)
    assert back.base_color_texture.filter == texture.filter


def test_a_failure_leaves_the_earlier_file(tmp_path):
    (tmp_path / "a.glb").write_bytes(b"earlier")
    material = Material(base_color_texture=Texture(tmp_path / "missing.png"))
    with pytest.raises(FileError, match=r"missing\.png"):
        write_mesh(Mesh(SPHERE, uvs=UVS, material=material), tmp_path / "a.glb")
    with pytest.raises(InputError, match=r"\.ply or \.glb"):
        write_mesh(SPHERE, tmp_path / "a.fbx")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"earlier"]


def test_a_ply_has_the_materials_colour_on_its_vertices(tmp_path):
    write_mesh(Mesh(SPHERE, material=Material((0, 1, 0.2158))), tmp_path / "a.ply")
    colors = trimesh.load_mesh(tmp_path / "a.ply").visual.vertex_colors
    assert np.unique(colors, axis=0).tolist() == [[0, 255, 128, 255]]


@pytest.mark.parametrize(("metallic", "roughness"), [(0, 0.5), (0.2, 1), (1, 0)])
def test_an_objs_maps_carry_the_factors_that_multiply_them(tmp_path, metallic, roughness):
    texture = Texture(np.full((2, 2, 3), (0, 200, 255), np.uint8))
    maps = {"metallic_roughness_texture": texture, "emissive_texture": texture}
    material = Material(metallic=metallic, roughness=roughness, **maps)
    write_mesh(Mesh(SPHERE, uvs=UVS, material=material), tmp_path / "a.obj")
    back = read_mesh(tmp_path / "a.obj").material
    _, green, blue, _ = back.metallic_roughness_texture.pixels(is_color=False)[0, 0]
    assert (back.roughness * green, back.metallic * blue) == (roughness * 200, metallic * 255)
    assert not any(back.emissive)
