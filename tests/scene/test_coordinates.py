"""A scene on the Earth: its system, places, the ground and the sun."""

import copy
import json
import pickle
from datetime import datetime, timedelta, timezone

import numpy as np
import pytest
from support.maps import (
    NORTH,
    UTM,
    WEST,
    converted,
    landscape,
    map_scene,
    north_up,
    pyproj,
    rasterio,
    write_landscape,
    write_raster,
)
from support.rendering import translations
from support.worlds import pyramid

import vastmesh as vm

TEN_METRES = north_up(WEST, NORTH, 10)
FOOT_M = 1200 / 3937


@pytest.fixture
def dem(tmp_path):
    return write_landscape(tmp_path / "dem.tif", TEN_METRES, (60, 80))


@pytest.mark.parametrize("up", "yz")
@pytest.mark.parametrize(
    ("crs", "lon", "lat", "unit_m"),
    [(UTM, 16, 47, 1), ("EPSG:2227", -122, 37.5, FOOT_M), ("EPSG:31467", 9, 50, 1)],
)
def test_longitude_and_latitude_are_pyprojs(up, crs, lon, lat, unit_m):
    scene, lons = vm.Scene(up, crs=crs), lon + np.arange(6).reshape(2, 3) / 10
    east, north = converted(lons, 0 * lons + lat, 4326, crs)
    height = 0 * east + 120 / unit_m
    expected = (east, north, height) if up == "z" else (east, height, -north)
    points = scene.from_lonlat(lons, lat, 120)
    np.testing.assert_allclose(points, np.stack(expected, axis=-1), 0, 1e-6)
    np.testing.assert_allclose(
        scene.to_lonlat(points), np.broadcast_arrays(lons, lat, 120), 0, 1e-7
    )
    assert scene.from_lonlat(lon, lat).shape == (3,)


def test_points_go_to_the_centre_of_the_earth_and_back():
    scene = vm.Scene("y", crs=UTM)
    expected = pyproj.Transformer.from_crs(4979, 4978, always_xy=True).transform(16, 47, 500)
    point = scene.from_lonlat(16, 47, 500)
    np.testing.assert_allclose(scene.to_map(point, "EPSG:4978"), expected, 0, 1e-4)
    np.testing.assert_allclose(scene.from_map(expected, "EPSG:4978"), point, 0, 1e-4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: vm.Scene(crs="EPSG:4326"), "projected or local"),
        (lambda: vm.Scene(crs="UTM"), "crs must be like"),
        (lambda: vm.Scene().from_lonlat(1, 2), "on no map"),
        (lambda: vm.Scene(crs=UTM).from_lonlat(47, 116), "longitude comes first"),
        (lambda: vm.Scene(crs=UTM).from_lonlat([1, 2], [1, 2, 3]), "differ in shape"),
        (lambda: vm.Scene(crs='LOCAL_CS["pit",UNIT["metre",1]]').from_lonlat(1, 2), "local system"),
        (lambda: vm.Scene().on_ground([[0, 0]]), "no terrain"),
        (lambda: vm.Scene(crs=UTM).set_sun("2024-06-21T12:00", 15, 47), "no time zone"),
        (lambda: vm.Scene(crs=UTM).set_sun("2024-06-21T12:00Z"), "needs lon and lat"),
        (lambda: vm.Scene()["wall"], "no batch named 'wall'"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(vm.InputError, match=message):
        call()


def test_each_scene_has_a_terrain_in_its_own_system_and_axes(dem):
    terrain = vm.Terrain(dem)
    layer = vm.Foliage.scatter(pyramid(), terrain, 0.001)
    scenes = [map_scene(terrain, layer), map_scene(terrain, layer, up="y", crs="EPSG:32632")]
    assert (terrain.up, terrain.crs, scenes[0].crs) == ("z", UTM, UTM)
    assert terrain.height_at([WEST + 305, NORTH - 205]) == pytest.approx(
        landscape(WEST + 305, NORTH - 205)
    )
    for scene in *scenes, *map(copy.copy, scenes), *pickle.loads(pickle.dumps(scenes)):
        foliage = scene.snapshot().batches.states[1].instances
        plants = foliage.plants(up=scene.up).positions
        np.testing.assert_allclose(scene.on_ground(plants), plants, 0, 1e-3)
        east, north, height = scene.to_map(plants, UTM).T
        assert len(height) > 400 and np.median(abs(height - landscape(east, north))) < 0.05
    with pytest.raises(vm.InputError, match="cannot change"):
        scenes[0].crs = "EPSG:32632"
    with pytest.raises(vm.InputError, match="density map"):
        scenes[1].add(vm.Foliage.scatter(pyramid(), terrain, np.eye(2) / 999))


def test_a_terrain_that_replaces_another_is_brought_into_the_system(dem):
    scene = map_scene(vm.Terrain(np.zeros((2, 2))), crs="EPSG:32632")
    scene.batches[0].content = vm.Terrain(dem)
    assert scene.bounds[0, 0] == pytest.approx(956_000, abs=1000)


@pytest.mark.parametrize("up", "yz")
@pytest.mark.parametrize(
    "crs", ["EPSG:32634", "EPSG:4978", "EPSG:4326", "+proj=utm +zone=33 +units=ft"]
)
@pytest.mark.parametrize("scene_crs", [UTM, None])
def test_a_model_with_a_system_lands_in_its_place(up, crs, scene_crs):
    lonlat = np.random.default_rng(0).uniform((17, 47, 200), (17.001, 47.001, 230), (30, 3))
    system = pyproj.CRS(crs).to_3d()
    own = np.transpose(
        pyproj.Transformer.from_crs(4979, system, always_xy=True).transform(*lonlat.T)
    )
    own[:, 2] = lonlat[:, 2] / 0.3048 if "ft" in crs else own[:, 2]
    scene = vm.Scene(up, crs=scene_crs)
    shift = translations([own[0]])[0]
    batch = scene.add(vm.Mesh(own - own[0], np.arange(30).reshape(-1, 3)), shift, crs=crs)
    placed = (own - own[0]) @ batch.transforms[0, :3, :3].T + batch.transforms[0, :3, 3]
    np.testing.assert_allclose(placed, scene.from_lonlat(*lonlat.T), 0, 0.002)


def test_a_model_too_large_for_one_matrix_is_pointed_out():
    triangle = vm.Mesh([[10, 45, 0], [20, 45, 0], [15, 50, 0]], [[0, 1, 2]])
    with pytest.warns(vm.VastmeshWarning, match="too large"):
        vm.Scene("z", crs=UTM).add(triangle, crs="EPSG:4326")


@pytest.mark.parametrize("up", "yz")
def test_a_survey_stands_on_the_highest_ground(dem, up):
    scene = map_scene(vm.Terrain(dem), up=up)
    east, north = WEST + np.array([[105, 505, -99]]), NORTH - np.array([[55, 305, 55]])
    points = scene.on_ground(scene.from_lonlat(*converted(east, north, UTM, 4326)), above=2)
    expected = np.where(east > WEST, landscape(east, north) + 2, np.nan)
    np.testing.assert_allclose(scene.to_map(points), np.stack([east, north, expected], -1), 0, 1e-3)

    axis = "xyz".index(up)
    lifted = translations([scene.from_map([WEST + 100, NORTH - 50, 900])])[0]
    lifted[axis, axis] = 3
    scene.add(vm.Terrain(np.ones((2, 2)), 20), lifted)
    found = scene.on_ground(np.delete(points, axis, -1))[0, :, axis]
    np.testing.assert_allclose(found, [903, expected[0, 1] - 2, np.nan], 0, 1e-3)


@pytest.mark.parametrize("up", "yz")
@pytest.mark.parametrize("crs", [None, "EPSG:32613", "EPSG:32612"])
def test_the_sun_is_where_the_almanac_has_it(up, crs):
    """The worked example of Reda and Andreas, "Solar Position Algorithm", NREL, 2008."""
    lon, lat, zenith, azimuth = -105.1786, 39.742476, 50.11162, 194.34024
    scene = vm.Scene(up, crs=crs)
    scene.set_sun(
        datetime(2003, 10, 17, 12, 30, 30, tzinfo=timezone(timedelta(hours=-7))), lon, lat
    )
    x, y, z = scene.lighting.sun_direction
    east, north, height = (x, y, z) if up == "z" else (x, -z, y)
    if crs:
        azimuth -= pyproj.Proj(crs).get_factors(lon, lat).meridian_convergence
    assert np.degrees(np.arccos(height)) == pytest.approx(zenith, abs=0.1)
    assert np.degrees(np.arctan2(east, north)) % 360 == pytest.approx(azimuth, abs=0.02)


def test_the_sun_sets_and_rises_over_the_scene(dem):
    scene = map_scene(vm.Terrain(dem))
    daylight = scene.lighting.sun_color
    for hour in (23, 2):
        scene.set_sun(f"2024-03-20T{hour:02}:00Z")
        assert scene.lighting.sun_color == (0, 0, 0) and scene.lighting.sun_direction[2] < 0
    scene.set_sun("2024-03-20T12:07+01:00")
    assert scene.lighting.sun_color == daylight
    np.testing.assert_allclose(scene.lighting.sun_direction, (0, -0.73, 0.684), atol=0.01)


def test_batches_have_names():
    scene = vm.Scene()
    first, second = scene.add(pyramid(), name="hut"), scene.add(pyramid())
    for rename in (
        (lambda: scene.add(pyramid(), name="hut")),
        (lambda: setattr(second, "name", "hut")),
    ):
        with pytest.raises(vm.InputError, match="already has"):
            rename()
    assert scene["hut"] == first and len(scene.batches) == 2
    first.name, second.name = "shed", "hut"
    assert scene["hut"] == second and copy.copy(scene)["shed"].ids == first.ids
    scene.remove(second)
    assert "hut" not in scene and "shed" in scene


def test_a_scene_file_keeps_the_system_the_rasters_and_the_names(renderer, tmp_path):
    (folder := tmp_path / "here").mkdir()
    tiles = [
        write_landscape(folder / f"{i}.tif", north_up(15 + i / 100, 46.95, 0.0002), (50, 50), 4326)
        for i in range(2)
    ]
    bands = np.random.default_rng(0).random((4, 90, 90), "f4")
    image = vm.Imagery(write_raster(folder / "i.tif", bands, TEN_METRES), bands=2, colormap="magma")
    scene = vm.Scene("y", crs="+proj=tmerc +lon_0=14.5 +datum=WGS84")
    scene.add(vm.Terrain(tiles, image=image), name='the "ground" ü')
    slope = vm.Imagery(bands[0], stretch=(0, 1), colormap=[(0, 0, 0), (255, 0, 0)])
    scene.add(vm.Terrain(bands[1], 3, origin=(WEST, NORTH, 600), crs=UTM, image=slope))
    pose = vm.Camera.framing(scene.bounds, (80, 60)).world_to_camera
    lens = vm.Lens.of("unified", 0.5, 1.1, radial=(0.1, 0.01), max_angle=50)
    scene.cameras = {
        "all": vm.Camera.framing(scene.bounds, (80, 60)),
        "plan": vm.Camera.orthographic((0, 9, 0), (0, 0, 1), height=5, name="a.jpg"),
        "wide": vm.Camera([[40, 0, 40], [0, 40, 30], [0, 0, 1]], pose, (80, 60), lens=lens),
        "lidar": vm.Camera.lidar(pose, [-5, 0, 5], 8, max_distance=70),
    }
    expected = renderer.render(scene, scene.cameras["all"]).color
    scene.save(folder / "a.json")
    path = folder.rename(tmp_path / "there") / "a.json"
    loaded = vm.Scene.load(path)

    assert loaded.crs == scene.crs and loaded['the "ground" ü'] == loaded.batches[0]
    np.testing.assert_array_equal(renderer.render(loaded, scene.cameras["all"]).color, expected)
    point = scene.bounds.mean(axis=0)
    for name, camera in scene.cameras.items():
        again = loaded.cameras[name]
        assert (again.size, again.name) == (camera.size, camera.name)
        np.testing.assert_allclose(again.project(point)[0], camera.project(point)[0], 1e-9)
    assert json.loads(path.read_text())["objects"][1]["location"] == ["0.tif", "1.tif"]
    write_raster(path.with_name("i.tif"), bands[::-1], TEN_METRES)
    with pytest.raises(vm.FileError, match=r"i.tif has changed"):
        vm.Scene.load(path)


def test_rasters_of_a_version_1_file_stand_as_they_did(tmp_path):
    """The content ids are those that 0.1.0 gave these rasters."""
    samples = np.arange(108).reshape(9, 12) % 37
    write_raster(tmp_path / "a.tif", samples.astype("i2"), north_up(15, 47, 0.001), 4326)
    tags = {"units": ["metre"], "scales": [0.5], "offsets": [3]}
    write_raster(tmp_path / "b.tif", samples.astype("i4"), north_up(6e6, 2e6, 10), 2227, tags=tags)
    tags = {"colorinterp": [rasterio.enums.ColorInterp.gray, rasterio.enums.ColorInterp.alpha]}
    write_raster(
        tmp_path / "c.tif",
        np.array([samples, samples > 20], "f4"),
        TEN_METRES,
        alpha="YES",
        tags=tags,
    )
    np.save(tmp_path / "e.npy", samples)
    objects = [
        {
            "location": "a.tif",
            "content_id": "1e75ec04e944f201a3a0",
            "height_scale": -2,
            "nodata": 5,
        },
        {"location": "b.tif", "content_id": "b7c98b65276eec62787c"},
        {"location": "c.tif", "content_id": "a0f8d83900efcfa4271d"},
        {"location": "e.npy", "content_id": "f8e8df1334f25b5a85c1", "height_scale": -1},
    ]
    document = {
        "format": "vastmesh scene",
        "version": 1,
        "objects": [
            {"kind": "terrain", "spacing": [7, 9], "origin": [1, 0, 2], **each} for each in objects
        ],
        "batches": [{"content": i, "first_id": i} for i in range(4)],
    }
    (tmp_path / "a.json").write_text(json.dumps(document))
    scene = vm.Scene.load(tmp_path / "a.json")
    for batch, (low, high) in zip(
        scene.batches, [(-72, 0), (3, 21), (21, 36), (-36, 0)], strict=True
    ):
        np.testing.assert_array_equal(batch.content.bounds, [[1, low, 2], [78, high, 74]])
    np.save(tmp_path / "e.npy", samples + 1)
    with pytest.raises(vm.FileError, match=r"e.npy has changed"):
        vm.Scene.load(tmp_path / "a.json")
