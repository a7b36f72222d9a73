"""Scene files of version 2 load whole. Each was written once, and never is again.

The yard and the site use every key between them. `test_files.py` has the sample of version 1.
"""

import json
from dataclasses import astuple, is_dataclass
from pathlib import Path

import msgspec
import numpy as np
import pytest

import vastmesh as vm
from vastmesh.scene.files import schema

FOLDER = Path(__file__).with_name("sample-2")
POSE = [[0, 0, -1, 1], [0, 1, 0, 2], [1, 0, 0, 3], [0, 0, 0, 1]]


def ramp(*shape):
    return np.arange(np.prod(shape)).reshape(shape)


def assert_has(thing, **expected):
    for name, value in expected.items():
        found = getattr(thing, name)
        if isinstance(value, np.ndarray):
            np.testing.assert_array_equal(found, value, name)
        else:
            assert found == value, name


@pytest.fixture(scope="module")
def yard():
    return vm.Scene.load(FOLDER / "yard.json")


def test_the_yards_settings(yard):
    assert_has(yard, up="y", crs=None, time=2.5)
    assert astuple(yard.sky) == ((0.1, 0.2, 0.7), (0.5, 0.6, 0.8), 900)
    assert astuple(yard.grid) == (2, -3, (0.2, 0.3, 0.4))
    assert astuple(yard.wind) == ((0, 0, 1), 2)
    assert astuple(yard.section) == ((1, 2, 3), (0, 1, 1))
    style = ("intensity", ((0, 0, 9), (250, 8, 0)), (5, 900), (2, 7), 3, None, 0.5)
    assert astuple(yard.point_style) == style
    sources = [(tuple(each.position), each.radius) for each in yard.streaming_sources]
    assert sources == [((1, 2, 3), 4), ((0, 0, 9), np.inf)]


def test_the_yards_light(yard):
    light = yard.lighting
    assert_has(light, sun_direction=(1, 2, 3), sun_color=(0.7, 0.6, 0.5), ambient=(0.1, 0.2, 0.3))
    assert_has(light, background=(1, 2, 3, 0), exposure=-1.5, tone_map="aces")
    assert_has(light.shadows, distance=90, resolution=256)
    assert_has(light.environment, pixels=ramp(4, 8, 3) / 8, strength=2, rotation=30, visible=False)
    bulb, torch = light.lamps
    assert (type(bulb), type(torch)) == (vm.PointLight, vm.SpotLight)
    assert astuple(bulb) == ((1, 4, 2), (9, 8, 7), 20, False, True)
    assert astuple(torch) == ((0, 0.5, 0), (3, 3, 3), 15, False, True, (0, -1, 2), 25, 0.5)


def test_the_yards_cameras(yard):
    assert list(yard.cameras) == ["photo", "plan", "lidar"]
    photo, plan, lidar = yard.cameras.values()
    for camera in (photo, plan, lidar):
        np.testing.assert_allclose(camera.world_to_camera, POSE, atol=1e-15)
    intrinsics = np.array([[50, 0, 31.5], [0, 52, 24], [0, 0, 1]])
    assert_has(photo, K=intrinsics, size=(64, 48), name="DSC 1.jpg", is_orthographic=False)
    assert_has(plan, K=intrinsics, size=(32, 16), name=None, is_orthographic=True)
    terms = {"radial": [0.1, 0.01], "divisor": [0.02], "tangential": [0.001, 0.002]}
    assert photo.lens == vm.Lens.of(
        "unified", 0.5, 1.25, **terms, prism=[0.003], staged=True, max_angle=40
    )
    right, up = np.radians(np.meshgrid([-30, 0, 45], [10, -5]))
    rays = np.stack([np.sin(right) * np.cos(up), -np.sin(up), np.cos(right) * np.cos(up)], axis=-1)
    np.testing.assert_allclose(lidar.lens.directions, rays, atol=1e-6)
    np.testing.assert_allclose(np.concatenate(lidar.lens.angles), [*right[0], *-up[:, 0]])
    assert lidar.lens.max_distance == 80


def test_the_yards_meshes(yard):
    signs = yard["signs"]
    mesh = signs.content
    assert_has(mesh, vertices=ramp(4, 3) ** 2 % 7, faces=np.array([[0, 1, 2], [2, 1, 3]]))
    assert_has(mesh, normals=np.eye(3)[[0, 1, 2, 0]], colors=9 * ramp(4, 4), uvs=ramp(4, 2) / 8)
    material = mesh.material
    assert_has(material, base_color=(0.5, 0.25, 0.75, 0.875), metallic=0.125, roughness=0.375)
    assert_has(material, emissive=(2, 1, 0.5), normal_scale=1.5, alpha_cutoff=0.25, name="enamel")
    assert_has(material, unlit=True, double_sided=False, blend=True, flat=True)
    base = material.base_color_texture
    assert_has(base, image=ramp(3, 5, 4), wrap=("clamp", "mirror"), transform=(1, 0, 0.5, 0, 2, 0))
    assert_has(base, filter=("nearest", "linear"), lossless=True)
    assert material.emissive_texture is base
    assert material.normal_texture is material.metallic_roughness_texture
    assert material.normal_texture.image == (FOLDER / "sky.png").read_bytes()

    assert_has(signs, ids=np.array([0, 2]), labels=np.array([11, 13]), sway=0.25)
    assert_has(signs, face_labels=np.array([4, 70_000]), face_colors=30 * ramp(2, 4))
    assert_has(signs, casts_shadows=False)
    np.testing.assert_array_equal(signs.transforms[:, :3, 3], [[0, 1, 2], [6, 7, 8]])
    assert_has(signs.parameters, tint=ramp(3, 3)[::2] / 8, wind_phase=np.array([10, 30]))
    assert_has(signs.parameters, scale=np.array([2, 2]), fade=np.array([0.5, 0.5]))


def test_the_yards_asset(yard):
    ring = yard["ring"]
    assert (ring.content.triangle_count, ring.hidden_parts, ring.labels.tolist()) == (
        1920,
        (0,),
        [7],
    )
    assert_has(ring.material, base_color=(1, 0, 0, 1), metallic=0.5)


def test_the_yards_ground_and_plants(yard):
    ground, hedge, grass = yard["ground"].content, yard["hedge"], yard["grass"]
    np.testing.assert_allclose(ground.bounds, [[1, 2, 3], [1 + 4 * 2, 2 + 19 / 4, 3 + 3 * 3]])
    assert ground.height_at((1 + 2 * 2, 3 + 3)) == pytest.approx(2 + 7 / 4)
    assert_has(ground.image, source=ramp(6, 6, 2), bands=(2,), colormap="viridis")
    assert ground.image.stretch.tolist() == [10, 60] and ground.material.roughness == 0.625

    assert [mesh.triangle_count for mesh in hedge.content.meshes] == [2, 1]
    assert hedge.content.meshes[0] is yard["signs"].content
    assert_has(hedge.cull, cull_distance=500, fade_start=400, density=0.75, lod_distances=(30,))
    rows, lawn = (state.instances for state in list(yard.snapshot().batches.states.values())[3:])
    assert_has(rows.planting, positions=ramp(30, 3), yaw=12 * ramp(30), cell_size=16)
    assert (rows.planting.parameters["scale"] == 3).all() and rows.lead == 5
    assert_has(lawn.planting, terrain=ground, density=ramp(2, 2), seed=9, max_slope=60, sink=0.125)
    assert_has(lawn.planting, scale=np.array([1, 2]), tint=ramp(2, 3) / 8, cell_size=8)
    assert lawn.lead == 6 and len(hedge) == 30 and len(grass) > 50


def test_the_site_lies_on_its_map():
    site = vm.Scene.load(FOLDER / "site.json")
    assert (site.up, site.crs.to_epsg(), site.point_style.size) == ("z", 32633, 0.25)
    assert site["cloud"].content.point_count == 5999
    srgb = (200 + ramp(2, 4, 3)) / 255
    linear = ((srgb + 0.055) / 1.055) ** 2.4
    np.testing.assert_allclose(site.lighting.environment.pixels, linear, rtol=1e-3)

    # Two tiles of 8 × 8 samples, 2 m apart, hold 10 × row + column. They are scaled by a half.
    tiles, plot = site["tiles"].content, site["plot"].content
    rows, columns = np.array([[1, 3, 6], [2, 9, 14]])
    heights = tiles.height_at(np.column_stack([500_001 + 2 * columns, 5_199_999 - 2 * rows]))
    np.testing.assert_allclose(heights, (10 * rows + columns) / 2, atol=1e-4)
    assert np.isnan(tiles.height_at((500_001 + 2 * 4, 5_199_999 - 2 * 4)))  # 44 is `nodata`.
    assert [path.name for path in tiles.image.files] == ["west.tif", "east.tif"]
    np.testing.assert_array_equal(tiles.image.colormap, 40 * ramp(2, 3))

    assert plot.source_crs.to_epsg() == 32633
    np.testing.assert_allclose(plot.bounds, [[500_100, 5_199_992, 50], [500_108, 5_200_000, 58]])


def test_every_key_of_version_2_is_in_a_fixture():
    """A key that is added later belongs to a later version."""
    used, known = set(), set()

    def note_used(given, parsed):
        if isinstance(parsed, msgspec.Struct) or is_dataclass(parsed):
            for key in given.keys() - {"kind"}:
                if given[key] is not None:
                    used.add((type(parsed), key))
                    note_used(given[key], getattr(parsed, key))
        elif isinstance(parsed, list | dict):
            for key in parsed if isinstance(parsed, dict) else range(len(parsed)):
                note_used(given[key], parsed[key])

    def note_known(kind):
        if isinstance(kind, msgspec.inspect.StructType | msgspec.inspect.DataclassType):
            for field in kind.fields:
                known.add((kind.cls, field.name))
                note_known(field.type)
        for inner in (
            *getattr(kind, "types", ()),
            *(getattr(kind, n, None) for n in ("item_type", "value_type")),
        ):
            if inner:
                note_known(inner)

    for name in ("yard.json", "site.json"):
        content = (FOLDER / name).read_bytes()
        note_used(json.loads(content), schema.decode(content))
    note_known(msgspec.inspect.type_info(schema.Document))
    assert known == used
