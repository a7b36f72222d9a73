"""Imagery on terrain: its place, its colours, and its tiles."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support.maps import (
    NORTH,
    UTM,
    WEST,
    converted,
    from_above,
    map_scene,
    north_up,
    pixel_places,
    rasterio,
    write_raster,
)

import vastmesh as vm
from vastmesh.asset.textures.restoring import read_level
from vastmesh.world.imagery import drape

FIELD = Path(__file__).parents[3] / "shared" / "field" / "maps"
TEN_METRES = north_up(WEST, NORTH, 10)
OVER_IT = from_above(WEST + 500, NORTH - 500, 1000, 200)
BARE = [206, 203, 197]


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("VASTMESH_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def flat(tmp_path):
    return write_raster(tmp_path / "flat.tif", np.zeros((100, 100), "f4"), TEN_METRES)


def unlit(renderer, terrain, camera=OVER_IT):
    return renderer.render(map_scene(terrain), camera, view="unlit").color[..., :3].astype(int)


def spot(transform, shape, crs):
    """Return three bands with a soft red spot 325 m east and 225 m south of the corner."""
    east, north = pixel_places(transform, shape, crs)
    red = 255 * np.exp(-((np.hypot(east - WEST - 325, north - NORTH + 225) / 40) ** 2))
    return np.array([red, 0 * red, 0 * red]).round().astype("u1")


def spot_place(color):
    weights = (color[..., 0] - color[..., 1] - 20).clip(0)
    return [((axis + 0.5) * weights).sum() / weights.sum() * 5 for axis in np.indices((200, 200))]


def levels_of(terrain):
    geometry = terrain.geometry("z")
    look = geometry.catalog.appearance
    base = look.textures[look.materials["textures"][0, 0]]
    levels = look.levels[base["first_level"] :][: base["level_count"]]
    return [read_level(geometry, level) for level in levels]


LON, LAT = converted(WEST, NORTH, UTM, 4326)
IMAGES = {
    "the same extent": (TEN_METRES, (100, 100), UTM),
    "larger": (north_up(WEST - 303, NORTH + 291, 4), (400, 400), UTM),
    "smaller": (north_up(WEST + 151, NORTH - 77, 1.5), (201, 233), UTM),
    "rotated": (
        north_up(WEST + 300, NORTH + 100, 4) @ rasterio.Affine.rotation(40),
        (150, 150),
        UTM,
    ),
    "in degrees": (north_up(LON - 0.01, LAT + 0.001, 0.00005), (200, 400), "EPSG:4326"),
}


@pytest.mark.parametrize("name", IMAGES)
@pytest.mark.parametrize("is_streamed", [False, True])
def test_an_image_lies_where_its_georeference_says(
    renderer, flat, tmp_path, monkeypatch, name, is_streamed
):
    if is_streamed:
        monkeypatch.setattr(drape, "_HELD_TEXELS", 32 * 32)
    transform, _, crs = IMAGES[name]
    path = write_raster(tmp_path / "i.tif", spot(*IMAGES[name]), transform, crs)
    color = unlit(renderer, vm.Terrain(flat, image=path))
    assert spot_place(color) == pytest.approx([225, 325], abs=0.3)
    np.testing.assert_allclose(color[190, 190], BARE if name not in list(IMAGES)[:2] else 0, atol=1)


@pytest.mark.parametrize("kind", ["world file", "tiles", "array heights", "by hand", "y up"])
def test_so_it_does_however_the_two_are_given(renderer, flat, tmp_path, kind):
    transform, shape, _ = IMAGES["larger"]
    bands = spot(transform, shape, UTM)
    image, camera = write_raster(tmp_path / "i.tif", bands, transform), OVER_IT
    heights, options, up = flat, {}, "z"
    if kind == "world file":
        Image.fromarray(np.moveaxis(bands, 0, 2)).save(image := tmp_path / "i.png")
        (tmp_path / "i.pgw").write_text(f"4\n0\n0\n-4\n{WEST - 301}\n{NORTH + 289}\n")
    elif kind == "tiles":
        east = transform @ rasterio.Affine.translation(157, 0)
        image = [write_raster(tmp_path / "e.tif", bands[..., 157:], east)]
        image.append(write_raster(tmp_path / "w.tif", bands[..., :157], transform))
    elif kind == "array heights":
        heights, options = np.zeros((100, 100)), {"spacing": 10, "origin": (WEST + 5, NORTH - 5, 0)}
    elif kind == "by hand":
        options, camera = {"origin": (5, -5, 0)}, from_above(500, -500, 1000, 200)
    else:
        up, middle = "y", np.array([WEST + 500, 0, 500 - NORTH])
        camera = vm.Camera.orthographic(
            middle + np.array([0, 99, 0]), middle, (0, 0, -1), height=1000, size=(200, 200)
        )
    scene = map_scene(vm.Terrain(heights, image=image, **options), up=up)
    color = renderer.render(scene, camera, view="unlit").color.astype(int)
    assert spot_place(color) == pytest.approx([225, 325], abs=0.3)


def test_a_plain_picture_turns_with_heights_that_are_reprojected(renderer, tmp_path):
    transform = north_up(WEST + 300, NORTH + 100, 8) @ rasterio.Affine.rotation(40)
    heights = write_raster(tmp_path / "h.tif", np.zeros((80, 80), "f4"), transform)
    picture = np.moveaxis(spot(transform, (80, 80), UTM), 0, 2)
    color = unlit(renderer, vm.Terrain(heights, image=picture))
    assert spot_place(color) == pytest.approx([225, 325], abs=0.3)


def test_an_image_that_misses_the_terrain_is_refused(flat, tmp_path):
    path = write_raster(
        tmp_path / "i.tif", np.zeros((3, 9, 9), "u1"), north_up(WEST + 5e3, NORTH, 9)
    )
    with pytest.raises(vm.InputError, match=r"i.tif lies outside the terrain"):
        vm.Terrain(flat, image=path)


def test_streamed_levels_are_the_means_of_the_pixels_across_tiles(flat, tmp_path, monkeypatch):
    monkeypatch.setattr(drape, "_HELD_TEXELS", 100 * 100)
    bands = np.random.default_rng(0).integers(0, 256, (3, 640, 640), "u1")
    transform = north_up(WEST + 5, NORTH - 5, 990 / 640)
    east = transform @ rasterio.Affine.translation(301, 0)
    tiles = [write_raster(tmp_path / "w.tif", bands[..., :301], transform)]
    tiles.append(write_raster(tmp_path / "e.tif", bands[..., 301:], east))
    levels = levels_of(vm.Terrain(flat, image=tiles))
    assert [len(level) for level in levels] == [640 >> n for n in range(10)]
    np.testing.assert_array_equal(np.moveaxis(levels[0][..., :3], 2, 0), bands)
    for n in (1, 2, 3):
        means = bands.reshape(3, 640 >> n, 1 << n, 640 >> n, 1 << n).mean(axis=(2, 4))
        gaps = abs(np.moveaxis(levels[n][..., :3], 2, 0) - means).max(axis=(0, 1))
        assert np.delete(gaps, 301 >> n).max() <= 0.5


def test_a_small_image_never_bleeds_over_the_terrain(renderer, flat, tmp_path):
    path = write_raster(
        tmp_path / "i.tif", np.zeros((3, 900, 700), "u1"), north_up(WEST + 450, NORTH - 450, 0.1)
    )
    color = unlit(
        renderer, vm.Terrain(flat, image=path), from_above(WEST + 500, NORTH - 500, 900, 45)
    )
    is_dark = abs(color - BARE).max(axis=2) > 1
    assert 9 <= is_dark.sum() == is_dark[19:26, 19:25].sum()


def colors_of(image, **options):
    return levels_of(vm.Terrain(np.zeros((4, 4)), image=vm.Imagery(image, **options)))[0][..., :3]


def test_bands_a_stretch_and_a_colormap_are_chosen(tmp_path):
    bands = np.arange(6 * 16, dtype="u2").reshape(6, 4, 4) * 100
    path = write_raster(tmp_path / "i.tif", bands, TEN_METRES)
    for source in path, np.moveaxis(bands, 0, 2):
        found = colors_of(source, bands=(4, 3, 2), stretch=(0, 25_500))
        np.testing.assert_array_equal(found, np.moveaxis(bands[3:0:-1], 0, 2) // 100)
        found = colors_of(source, stretch=[(0, 1500), (1600, 1700), (4700, 3200)])
        np.testing.assert_array_equal(
            found[[0, 0, 3], [0, 1, 3]], [[0, 0, 255], [17, 255, 238], [255, 255, 0]]
        )
        found = colors_of(source, bands=1, stretch=(0, 1500), colormap=[(0, 0, 255), (255, 0, 0)])
        np.testing.assert_array_equal(found[1, 1], [85, 0, 170])
    found = colors_of(path, bands=6, colormap="viridis")
    np.testing.assert_array_equal(found[[0, 3], [0, 3]], [[68, 1, 84], [253, 231, 37]])
    each = np.percentile(bands[:3], (2, 98), axis=(1, 2)).T
    np.testing.assert_allclose(vm.Imagery(path).value_range, each, 1e-6)
    shared = vm.Imagery(np.moveaxis(bands[:3], 0, 2)).value_range
    np.testing.assert_allclose(shared, [np.percentile(bands[:3], (2, 98))] * 3, 1e-6)


def test_what_a_file_says_of_its_colours_is_followed(tmp_path):
    bands = np.zeros((4, 4, 4), "u1")
    bands[2, 1:] = 255
    names = {"descriptions": ("Blue", "Green", "Red", "NIR")}
    path = write_raster(
        tmp_path / "a.tif", bands, TEN_METRES, nodata=0, tags=names, photometric="MINISBLACK"
    )
    np.testing.assert_array_equal(colors_of(path)[:2, 0], [BARE, [255, 0, 0]])

    path = write_raster(tmp_path / "b.tif", np.eye(4, dtype="u1") * 7, TEN_METRES)
    with rasterio.open(path, "r+") as file:
        file.write_colormap(1, {0: (1, 2, 3), 7: (9, 200, 9)})
    np.testing.assert_array_equal(colors_of(path)[0, :2], [[9, 200, 9], [1, 2, 3]])
    seen = np.ma.array(np.eye(4, dtype=bool), mask=np.eye(4, k=2))
    np.testing.assert_array_equal(colors_of(seen)[0, :3], [[255] * 3, [0] * 3, BARE])
    assert (colors_of(np.full((4, 4), 0.06)) == 128).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bands": 0}, "count from 1"),
        ({"bands": (1, 2)}, "bands must have shape"),
        ({"bands": 4}, "no band 4"),
        ({"stretch": (5, 5)}, "two different"),
        ({"colormap": "viridis"}, "for one band"),
        ({"bands": 1, "colormap": "veridian"}, "no colormap"),
        ({"bands": 1, "colormap": [(0.1, 0, 0), (1.0, 0, 0)]}, "integers"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(vm.InputError, match=message):
        vm.Imagery(np.zeros((4, 4, 3)), **options)


def test_the_budget_and_a_pickle_change_no_streamed_picture(
    make_renderer, flat, tmp_path, monkeypatch
):
    monkeypatch.setattr(drape, "_HELD_TEXELS", 100 * 100)
    bands = np.random.default_rng(0).integers(0, 9000, (3, 1100, 1100), "u2")
    path = write_raster(tmp_path / "i.tif", bands, north_up(WEST, NORTH, 0.9))
    terrain = vm.Terrain(flat, image=vm.Imagery(path, bands=(3, 2, 1)))
    camera = from_above(WEST + 500, NORTH - 500, 1000, 700)
    roomy = make_renderer().render(map_scene(terrain), camera)
    tight = make_renderer("4MiB").render(pickle.loads(pickle.dumps(map_scene(terrain))), camera)
    assert roomy.stats.needed_bytes > 4 << 20 and roomy.color.std() > 20
    np.testing.assert_array_equal(tight.color, roomy.color)


@pytest.mark.skipif(not FIELD.is_dir(), reason="the public rasters are absent")
def test_landsat_over_its_elevation_is_what_rasterio_samples(renderer):
    imagery = vm.Imagery(FIELD / "L7_ETMs.tif", bands=(3, 2, 1), stretch=(0, 255))
    scene = map_scene(vm.Terrain(FIELD / "olinda_dem_utm25s.tif", image=imagery))
    with rasterio.open(FIELD / "L7_ETMs.tif") as file:
        camera = from_above(*file.xy(170, 170), 301 * file.res[0], 301)
        expected = np.moveaxis(file.read((3, 2, 1))[:, 20:321, 20:321], 0, 2)
    color = renderer.render(scene, camera, view="unlit").color[..., :3]
    assert abs(color.astype(int) - expected).max() <= 1


def test_an_image_without_a_system_is_in_that_of_the_heights(tmp_path):
    degrees = north_up(15, 47, 1e-4)
    heights = write_raster(tmp_path / "h.tif", np.zeros((50, 50), "f4"), degrees, 4326)
    pixels = np.random.default_rng(0).integers(0, 256, (3, 50, 50), "u1")
    pages = []
    for crs in 4326, None:
        image = write_raster(tmp_path / f"{crs}.tif", pixels, degrees, crs)
        geometry = vm.Terrain(heights, image=image).geometry("z")
        pages.append([geometry.read_page(i).tobytes() for i in range(len(geometry.page_kinds))])
    assert pages[0] == pages[1]


def test_an_array_with_its_bands_first_is_refused():
    with pytest.raises(vm.InputError, match="bands first"):
        vm.Imagery(np.zeros((3, 40, 50), "u1"))
