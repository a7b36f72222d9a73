"""Tiles that are added as separate terrains."""

import copy
import pickle
import time

import numpy as np
import pytest
from scipy.ndimage import binary_erosion, gaussian_filter, maximum_filter, minimum_filter
from support.hierarchies import check_hierarchy
from support.maps import NORTH, UTM, WEST, from_above, map_scene, north_up, rasterio, write_raster

import vastmesh as vm
from vastmesh.world.terrain import gridding, terrain

HILLS = gaussian_filter(np.random.default_rng(0).normal(0, 900, (200, 230)), 6).astype("f4")
PLACES = {
    "abutting": (north_up(WEST, NORTH, 10), UTM, 0),
    "sharing an edge": (north_up(WEST, NORTH, 10), UTM, 1),
    "overlapping": (north_up(WEST, NORTH, 10), UTM, 12),
    "in degrees": (north_up(17.5, 47, 1e-4), "EPSG:4326", 0),
}


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("VASTMESH_CACHE", str(tmp_path / "cache"))


def write_tiles(folder, name, bands=HILLS, fineness=1):
    transform, crs, overlap = PLACES[name]
    paths = []
    for top, bottom in (0, 96 + overlap), (96, 200):
        for left, right in (0, 129 + overlap), (129, 230):
            own = bands[..., top:bottom, left:right].repeat(fineness, -1).repeat(fineness, -2)
            shift = rasterio.Affine.translation(left, top) @ rasterio.Affine.scale(1 / fineness)
            path = folder / f"{bands.dtype} {top} {left}.tif"
            paths.append(write_raster(path, own, transform @ shift, crs))
    return paths


def junction(scene, name):
    transform, crs, _ = PLACES[name]
    return scene.on_ground(scene.from_map(transform @ (129, 96), crs))


def drawn(scene):
    return [state.content for state in scene.snapshot().batches.states.values()]


@pytest.mark.parametrize("name", PLACES)
def test_tiles_look_like_one_terrain_and_keep_their_ids(tmp_path, renderer, name):
    colors = (np.array([HILLS, -HILLS, HILLS / 2]) / 2 + 100).clip(0, 255).astype("u1")
    tiles, images = write_tiles(tmp_path, name), write_tiles(tmp_path, name, colors, 2)
    whole = map_scene(vm.Terrain(tiles, image=images))
    apart = map_scene(*(vm.Terrain(t, image=i) for t, i in zip(tiles, images, strict=True)))
    camera = from_above(*junction(whole, name)[:2], 300, 96)
    expected, found = (
        renderer.render(each, camera, ("color", "depth", "instance", "position"), max_error=0)
        for each in (whole, apart)
    )
    # A tile's cells may have the other diagonal.
    twist = abs(np.diff(np.diff(HILLS, axis=0), axis=1)).max()
    assert abs(found.depth - expected.depth).max() <= twist / 2
    errors = abs(found.color.astype(int) - expected.color).max(axis=2)
    is_seam = maximum_filter(found.instance, 5) != minimum_filter(found.instance, 5)
    assert errors[is_seam].max() <= errors[~is_seam].max() + 1 and errors.mean() < 1
    assert found.instance[::95, ::95].tolist() == [[0, 1], [2, 3]]
    stood = apart.on_ground(found.position.reshape(-1, 3))
    np.testing.assert_allclose(stood, found.position.reshape(-1, 3), 0, 0.01)


@pytest.mark.parametrize("name", ["sharing an edge", "in degrees"])
def test_coarse_levels_leave_no_crack(tmp_path, renderer, name):
    tiles = write_tiles(tmp_path, name)
    whole, apart = map_scene(vm.Terrain(tiles)), map_scene(*map(vm.Terrain, tiles))
    around = junction(whole, name)
    for camera in vm.Camera.orbit(around, 4, (128, 96), "z", distance=3000, elevation=30):
        ground = np.isfinite(renderer.render(whole, camera, "depth").depth)
        for max_error in 2, 5, 9:
            frame = renderer.render(apart, camera, "depth", max_error=max_error)
            assert np.isfinite(frame.depth[binary_erosion(ground, iterations=max_error)]).all()
    assert frame.stats.triangles < whole.batches[0].content.triangle_count / 4


@pytest.mark.parametrize("up", "yz")
@pytest.mark.parametrize("overlap", [0, 1])
def test_arrays_on_one_lattice_meet_and_keep_their_face_ids(renderer, up, overlap):
    west = vm.Terrain(HILLS[:30, : 20 + overlap], 10)
    east = vm.Terrain(HILLS[:30, 20:50], 10, origin=(200, 0, 0))
    eye, target = np.array([[200.3, -150.7, 5000], [200.3, -150.7, 0]])
    if up == "y":
        eye, target = ([x, z, -y] for x, y, z in (eye, target))
    north = (0, 1, 0) if up == "z" else (0, 0, -1)
    camera = vm.Camera.orthographic(eye, target, north, height=200, size=(66, 66))
    both, alone = (
        renderer.render(map_scene(*models, up=up), camera, ("face", "instance"), max_error=0)
        for models in ([east, west], [east])
    )
    assert (both.instance >= 0).all()
    np.testing.assert_array_equal(both.face[alone.instance == 0], alone.face[alone.instance == 0])


def test_terrains_that_are_no_neighbours_are_left_alone(tmp_path):
    first, second, *_ = map(vm.Terrain, write_tiles(tmp_path, "abutting"))
    water = write_raster(tmp_path / "water.tif", HILLS[:50, :50] * 0, north_up(WEST, NORTH, 10))
    floor = vm.Terrain(np.zeros((5, 5)))
    others = [vm.Terrain(np.zeros((5, 5)), origin=at) for at in [(6, 0, 0), (0, 4, 3), (1, 0, 1)]]
    for models in [first, vm.Terrain(water)], [first, first], *([floor, each] for each in others):
        assert drawn(map_scene(*models)) == models
    scene = map_scene(first)
    scene.add(second, np.diag([1, 1, 2, 1]))
    assert drawn(scene) == [first, second]
    scene.batches[0].update(transforms=np.diag([1, 1, 2, 1]))
    assert not {first, second} & set(drawn(scene))


def test_a_join_lasts_while_the_neighbours_do_and_is_not_saved(tmp_path):
    tiles = list(map(vm.Terrain, write_tiles(tmp_path, "abutting")))
    scene = map_scene(*tiles)
    joined, gap = drawn(scene), [WEST + 1290, NORTH - 300]
    scene.add(vm.bumpy_sphere(4))
    scene.batches[0].labels = 3
    assert drawn(scene)[:4] == drawn(copy.copy(scene))[:4] == joined
    assert [batch.content for batch in scene.batches[:4]] == tiles
    assert joined[0].shape == tiles[0].shape
    scene.save(tmp_path / "a.json")
    for again in vm.Scene.load(tmp_path / "a.json"), pickle.loads(pickle.dumps(scene)):
        assert again.on_ground(gap)[2] == pytest.approx(HILLS[29:31, 128:130].mean(), abs=0.5)
    scene.remove(scene.batches[1])
    assert np.isnan(scene.on_ground(gap)[2])


def test_large_tiles_get_the_pages_that_small_ones_do(tmp_path, monkeypatch):
    def pages():
        geometry = drawn(map_scene(*map(vm.Terrain, tiles)))[3].geometry("z")
        check_hierarchy(geometry)
        return [geometry.read_page(i).tobytes() for i in range(len(geometry.page_kinds))]

    tiles = write_tiles(tmp_path, "in degrees")
    expected = pages()
    monkeypatch.setattr(gridding, "SMALL_SAMPLES", 0)
    monkeypatch.setattr(terrain, "SMALL_SAMPLES", 0)
    assert pages() == expected and list((tmp_path / "cache").glob("*.raw"))
    assert pages() == expected


def test_a_tile_in_flight_does_not_set_its_neighbour_back_to_a_preview(make_renderer, monkeypatch):
    scene, renderer = map_scene(vm.Terrain(np.zeros((20, 600), "f4"))), make_renderer()
    camera, deadline = from_above(300, -20, 40, 32), time.monotonic() + 60
    renderer.render(scene, camera, "depth")
    scene.add(vm.Terrain(np.zeros((21, 600), "f4"), origin=(0, -20, 0)))
    while not (frame := renderer.render(scene, camera, "depth", wait=False)).stats.complete:
        assert np.isfinite(frame.depth[2:12]).all() and time.monotonic() < deadline
    assert np.isfinite(frame.depth[1:-2]).all()
    assert [each._layout.surface.preview.value is None for each in drawn(scene)] == [True, False]
