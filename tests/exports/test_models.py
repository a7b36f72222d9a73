"""One cut as a GLB, an OBJ or a PLY, read back by trimesh."""

import io

import numpy as np
import pytest
import trimesh
from PIL import Image
from support.rendering import translations

import vastmesh as vm

SQUARE = vm.Mesh([(0, 0, 0), (1, 0, 0), (1, 1, 0), (0, 1, 0.0)], [(0, 1, 2), (0, 2, 3)])
PIXELS = np.random.default_rng(0).integers(0, 256, (16, 16, 4), np.uint8)


def parts_of(path):
    return trimesh.load_scene(path, process=False).dump()


def textured_square(**fields):
    uvs = SQUARE.vertices[:, :2]
    return vm.Mesh(SQUARE, uvs=uvs, material=vm.Material(**fields))


def unlit_picture(renderer, content):
    scene = vm.Scene()
    scene.add(content)
    camera = vm.Camera.framing(content.bounds, (96, 96), azimuth=0, elevation=0)
    return renderer.render(scene, camera, view="unlit").color.astype(int)


@pytest.mark.parametrize("name", ["a.glb", "a b.obj"])
@pytest.mark.parametrize(("limits", "side"), [({}, 512), ({"max_triangles": 1500}, 256)])
def test_every_atlas_is_kept_at_a_size_that_suits_the_cut(survey, tmp_path, name, limits, side):
    written = vm.export(survey.asset, tmp_path / name, **limits)
    parts = parts_of(tmp_path / name)
    assert sum(len(part.faces) for part in parts) == written.triangle_count
    assert written.size_bytes == sum(path.stat().st_size for path in tmp_path.iterdir())
    materials = [part.visual.material for part in parts]
    images = [getattr(each, "baseColorTexture", None) or each.image for each in materials]
    assert [image.size for image in images] == [(side, side)] * 4
    assert np.quantile(survey.color_errors(parts), 0.99) < (15 if limits else 4)


@pytest.mark.parametrize("name", ["a.ply", "a.obj"])
def test_full_detail_keeps_each_face_and_every_texel(survey, tmp_path, name, renderer):
    vm.export(survey.path, tmp_path / name)
    again = vm.bake(tmp_path / name, tmp_path / "again.vmesh")
    scenes = vm.Scene(), vm.Scene()
    scenes[0].add(survey.asset), scenes[1].add(again)
    camera = vm.Camera.framing(again.bounds, (128, 128), azimuth=3, elevation=2)
    a, b = (renderer.render(each, camera, ("color", "face"), view="unlit") for each in scenes)
    assert (a.face == b.face).mean() > 0.99 and (a.face >= 0).mean() > 0.5
    assert abs(a.color.astype(int) - b.color)[a.face == b.face].max() <= 2


@pytest.mark.parametrize("kind", [None, "jpeg", "webp"])
def test_images_take_the_size_and_format_asked_for(survey, tmp_path, kind):
    vm.export(
        survey.asset, tmp_path / "a.glb", max_triangles=500, max_texture=400, texture_format=kind
    )
    images = [part.visual.material.baseColorTexture for part in parts_of(tmp_path / "a.glb")]
    assert [image.size for image in images] == [(400, 400)] * 4
    signature = {None: b"\x89PNG", "jpeg": b"JFIF", "webp": b"WEBPVP8"}[kind]
    assert (tmp_path / "a.glb").read_bytes().count(signature) == 4


@pytest.mark.parametrize(
    ("source", "fields", "name", "expected"),
    [
        ("JPEG", {}, "a.glb", "JPEG"),
        ("JPEG", {}, "a.obj", "JPEG"),
        ("PNG", {}, "a.glb", "PNG"),
        ("WEBP", {"alpha_cutoff": 0.5}, "a.glb", "WEBP"),
        ("WEBP", {"alpha_cutoff": 0.5}, "a.obj", "PNG"),
    ],
)
def test_an_image_is_lossy_only_where_its_source_was(tmp_path, source, fields, name, expected):
    image = Image.fromarray(PIXELS if fields else PIXELS[..., :3]).resize((400, 400))
    image.save(tmp_path / "image", source)
    mesh = textured_square(base_color_texture=vm.Texture(tmp_path / "image"), **fields)
    vm.export(vm.bake(mesh, tmp_path / "a.vmesh"), tmp_path / name)
    texture = vm.read_mesh(tmp_path / name).material.base_color_texture
    files = sorted(tmp_path.glob("a_obj_0.*")) or [io.BytesIO(texture.image)]
    assert Image.open(files[0]).format == expected
    original = np.asarray(Image.open(tmp_path / "image"), int)
    assert abs(texture.pixels()[..., :3] - original[..., :3]).mean() < 2


def test_a_glb_stands_upright_if_told_the_up_axis(survey, tmp_path):
    vm.export(survey.asset, tmp_path / "a.glb", max_triangles=2000, up="z")
    (west, south, low), (east, north, high) = survey.asset.bounds
    expected = [[west, low, -north], [east, high, -south]]
    np.testing.assert_allclose(trimesh.load_scene(tmp_path / "a.glb").bounds, expected, 0, 1)


@pytest.mark.parametrize("name", ["a.glb", "a.obj", "a.ply"])
@pytest.mark.parametrize("is_baked", [True, False])
def test_a_tinted_and_shifted_texture_looks_the_same(tmp_path, renderer, name, is_baked):
    texture = vm.Texture(PIXELS[..., :3] // 4 + 128, transform=(0, 2, 0.25, -1, 0, 0))
    mesh = textured_square(base_color=(1, 0.5, 0.1), base_color_texture=texture)
    if is_baked:
        vm.export(vm.bake(mesh, tmp_path / "a.vmesh"), tmp_path / name)
    else:
        vm.write_mesh(mesh, tmp_path / name)
    back = vm.read_mesh(tmp_path / name)
    assert abs(unlit_picture(renderer, back) - unlit_picture(renderer, mesh)).max() <= 2


def test_an_obj_holds_every_kind_of_texture(tmp_path):
    texture = vm.Texture(PIXELS, "clamp")
    expected = PIXELS.copy()
    expected[..., 3] = 255 * (PIXELS[..., 3] >= 51)
    slots = ("base_color", "metallic_roughness", "normal", "emissive")
    fields = {f"{slot}_texture": texture for slot in slots}
    fields |= {"metallic": 1, "roughness": 1}
    mesh = textured_square(**fields, alpha_cutoff=0.2, emissive=(1, 0.5, 0), name="a\nKd 0 #")
    vm.write_mesh(mesh, tmp_path / "-#\n.obj")
    back = vm.read_mesh(tmp_path / "-#\n.obj").material
    assert (back.alpha_cutoff, back.emissive) == (0.5, (1, 0.5, 0))
    for slot, channels in zip(slots, ([0, 1, 2, 3], [1, 2], [0, 1, 2], [0, 1, 2]), strict=True):
        found = getattr(back, f"{slot}_texture")
        assert found.wrap == ("clamp", "clamp")
        np.testing.assert_array_equal(
            np.asarray(found.decoded())[..., channels], expected[..., channels]
        )


def test_files_beside_the_output_are_spared_too(survey, tmp_path):
    (tmp_path / "a.mtl").write_text("newmtl theirs")
    with pytest.raises(vm.InputError, match=r"a\.mtl: it exists"):
        vm.export(survey.asset, tmp_path / "a.obj", max_triangles=500)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["newmtl theirs"]
    vm.export(survey.asset, tmp_path / "a.obj", max_triangles=500, overwrite=True)
    vm.export(survey.asset, tmp_path / "a.obj", max_triangles=400)
    with pytest.raises(vm.InputError, match="it is the source"):
        vm.export(tmp_path / "a.obj", tmp_path / "a.OBJ", overwrite=True)


def test_a_scene_of_one_asset_is_exported_with_its_instances(tmp_path):
    scene, asset = vm.Scene(), vm.bake(SQUARE, tmp_path / "a.vmesh")
    scene.add(
        asset, translations([(5, 0, 0), (0, 7, 0)]), parameters=vm.InstanceParameters(scale=2)
    )
    scene.save(tmp_path / "scene.json")
    assert vm.export(tmp_path / "scene.json", tmp_path / "a.ply").triangle_count == 4
    assert trimesh.load_mesh(tmp_path / "a.ply").bounds.tolist() == [[0, 0, 0], [7, 9, 0]]
    with pytest.raises(vm.InputError, match="--overwrite"):
        vm.export(asset, tmp_path / "scene.json")
    scene.add(SQUARE)
    with pytest.raises(vm.InputError, match="one asset and nothing else"):
        vm.export(scene, tmp_path / "a.ply")


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("a.glb", {"max_texture": 0}, "max_texture"),
        ("a.glb", {"texture_format": "gif"}, "texture_format"),
        ("a.obj", {"texture_format": "webp"}, "WebP"),
        ("a.glb", {"crs": "EPSG:32633"}, "for 3D Tiles"),
        ("new/a.json", {"crs": "nowhere"}, "crs"),
        ("new/a.json", {"crs": "EPSG:4326"}, "projected"),
        ("new/a.json", {"offset": (1, 2)}, "offset"),
    ],
)
def test_a_bad_option_is_named_and_nothing_is_written(survey, tmp_path, name, options, cause):
    with pytest.raises(vm.InputError, match=cause):
        vm.export(survey.asset, tmp_path / name, **options)
    assert not list(tmp_path.iterdir())


def test_khronoss_validator_passes_every_kind_of_glb(survey, tmp_path, validate):
    for kind in ("png", "jpeg", "webp"):
        vm.export(survey.asset, tmp_path / f"{kind}.glb", max_triangles=900, texture_format=kind)
    texture = vm.Texture(PIXELS, "mirror", (0, 2, 0.25, -1, 0, 0))
    mesh = textured_square(base_color_texture=texture, emissive=(3, 0, 0), alpha_cutoff=0.3)
    vm.export(
        vm.bake(vm.Mesh(mesh, colors=PIXELS[0, :4]), tmp_path / "a.vmesh"), tmp_path / "cutout.glb"
    )
    assert validate(*tmp_path.glob("*.glb")) == []

    content = (tmp_path / "png.glb").read_bytes()
    (tmp_path / "bad.glb").write_bytes(content.replace(b'"VEC3"', b'"VEC2"', 1))
    assert validate(tmp_path / "bad.glb")
