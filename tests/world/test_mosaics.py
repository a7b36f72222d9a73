"""Heights from many rasters, in any system, at any size and from a server."""

import logging
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.hierarchies import check_hierarchy
from support.http_server import RangeServer
from support.maps import (
    NORTH,
    UTM,
    WEST,
    converted,
    landscape,
    map_scene,
    north_up,
    pixel_places,
    pyproj,
    rasterio,
    write_landscape,
    write_raster,
    write_vrt,
)

import vastmesh as vm
from vastmesh.world.rasters import open_files, sketch
from vastmesh.world.rasters.files import FileRaster, open_rasters
from vastmesh.world.rasters.grid import Window
from vastmesh.world.rasters.mosaic import Mosaic
from vastmesh.world.rasters.raster import ArrayRaster
from vastmesh.world.terrain import gridding, terrain
from vastmesh.world.terrain.heights import StreamedHeights
from vastmesh.world.terrain.lod import store, survey

TEN_METRES = north_up(WEST, NORTH, 10)
NOISE = np.random.default_rng(0).random((70, 90), "f4") * 100


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("VASTMESH_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def streamed(monkeypatch):
    """Small rasters are read by windows, as large ones are."""
    monkeypatch.setattr(gridding, "SMALL_SAMPLES", 0)
    monkeypatch.setattr(terrain, "SMALL_SAMPLES", 0)


def write_tiles(folder, samples, transform, row, column, overlap=0, crs=UTM):
    """Cut samples in four, and return each tile's file, first row and column, and shape."""
    tiles = []
    for top, bottom in ((0, row + overlap), (row, None)):
        for left, right in ((0, column + overlap), (column, None)):
            own, place = samples[top:bottom, left:right], rasterio.Affine.translation(left, top)
            path = write_raster(folder / f"{top} & {left}.tif", own, transform @ place, crs)
            tiles.append((path, top, left, *own.shape))
    return tiles


def all_pages(terrain):
    geometry = terrain.geometry("z")
    return [geometry.read_page(i).tobytes() for i in range(len(geometry.page_kinds))]


@pytest.mark.parametrize("overlap", [0, 1, 7])
@pytest.mark.parametrize(
    ("transform", "crs"), [(TEN_METRES, UTM), (north_up(14.5, 47, 1 / 3600), "EPSG:4326")]
)
def test_tiles_are_the_raster_that_they_were_cut_from(tmp_path, transform, crs, overlap):
    whole = vm.Terrain(write_raster(tmp_path / "whole.tif", NOISE, transform, crs))
    tiles = [tile[0] for tile in write_tiles(tmp_path, NOISE, transform, 33, 41, overlap, crs)]
    joined = vm.Terrain(tiles[::-1])
    np.testing.assert_allclose(joined.heights, whole.heights, atol=0.004 * (crs != UTM))
    np.testing.assert_allclose(joined.bounds, whole.bounds, 0, 0.004)
    assert sorted(vm.Terrain(tmp_path.glob("* & *.tif")).files) == sorted(tiles)
    with pytest.raises(vm.InputError, match="empty"):
        vm.Terrain(tmp_path.glob("*.hgt"))


def test_a_vrt_is_its_sources_and_names_one_that_is_missing(tmp_path, streamed):
    tiles = write_tiles(tmp_path, NOISE, TEN_METRES, 33, 41)
    vrt = write_vrt(tmp_path / "all.vrt", tiles, NOISE.shape, TEN_METRES)
    joined = vm.Terrain(vrt)
    np.testing.assert_array_equal(joined.heights, NOISE)
    assert set(joined.files) == {vrt, *(tile[0] for tile in tiles)}
    tiles[2][0].unlink()
    with pytest.raises(vm.FileError, match=r"33 & 0.tif"):
        vm.Terrain(vrt).geometry("z")


PLACES = {
    "degrees": (north_up(15.001, 46.95, 0.0002), "EPSG:4326"),
    "web mercator": (north_up(1_670_000, 5_934_000, 20), "EPSG:3857"),
    "rotated": (TEN_METRES @ rasterio.Affine.rotation(33), UTM),
    "on its side": (rasterio.Affine(0, 10, WEST, 14, 0, NORTH), UTM),
    "the next zone": (north_up(956_000, 5_217_000, 12), "EPSG:32632"),
    "another datum": (north_up(525_000, 340_000, 15), "EPSG:31287"),
}


@pytest.mark.parametrize("name", PLACES)
def test_reprojected_heights_lie_where_pyproj_puts_them(tmp_path, name):
    transform, crs = PLACES[name]
    path = write_landscape(tmp_path / "a.tif", transform, (90, 120), crs)
    ground = vm.Terrain(path)
    scene = map_scene(ground, crs=UTM)
    columns, rows = np.random.default_rng(0).uniform(3, (117, 87), (500, 2)).T
    east, north = converted(*(transform @ (columns, rows)), crs, UTM)
    found = ground.height_at(np.stack([east, north], axis=1))
    # A tenth of a cell sideways would be up to 0.3 m.
    np.testing.assert_allclose(found, landscape(east, north), atol=0.2)
    assert scene.batches[0].content is ground and ground.crs == UTM
    outside = converted(*(transform @ np.array([[-3, 60, 123], [45, -3, 93]])), crs, UTM)
    assert np.isnan(ground.height_at(outside.T)).all()


def test_resampling_agrees_with_gdal(tmp_path):
    from rasterio.warp import Resampling, reproject

    transform, crs = north_up(956_000, 5_217_000, 12), "EPSG:32632"
    ground = vm.Terrain(write_raster(tmp_path / "a.tif", NOISE, transform, crs), crs=UTM)
    (west, north, _), (across, down) = ground.origin, ground.spacing
    target = rasterio.Affine(across, 0, west - across / 2, 0, -down, north + down / 2)
    expected = np.full(ground.shape, np.nan, "f4")
    places = {"src_transform": transform, "src_crs": crs, "dst_transform": target, "dst_crs": UTM}
    options = {"dst_nodata": np.nan, "resampling": Resampling.bilinear, "XSCALE": 1, "YSCALE": 1}
    reproject(NOISE, expected, **places, **options)
    assert (np.isnan(expected) == np.isnan(ground.heights)).mean() > 0.999
    assert np.nanmax(abs(expected - ground.heights)) < 0.5


@pytest.mark.parametrize(
    ("transform", "crs", "chosen"),
    [
        (north_up(15, 60, 0.001), "EPSG:4326", "UTM zone 33N"),
        (north_up(-70.5, -33, 0.001), "EPSG:4326", "UTM zone 19S"),
        (north_up(289.5, -33, 0.001), "EPSG:4326", "UTM zone 19S"),
        (north_up(1_670_000, 900, 20), "EPSG:3857", "UTM zone 33N"),
        (north_up(0, 60, 0.4), "EPSG:4326", "equidistant about 18°, 46°"),
        (north_up(10, 86, 0.01), "EPSG:4326", "equidistant"),
        (north_up(10, 20, 0.01), "IAU_2015:49900", "equidistant"),
        (north_up(2_600_000, 1_200_000, 2), "EPSG:2056", "LV95"),
    ],
)
def test_a_system_that_is_true_to_scale_is_chosen_and_named(
    tmp_path, caplog, transform, crs, chosen
):
    path = write_raster(tmp_path / "a.tif", NOISE, transform, crs)
    with caplog.at_level(logging.WARNING, "vastmesh"):
        scene = map_scene(vm.Terrain(path))
    assert chosen in scene.crs.name
    assert (chosen in caplog.text) == (scene.crs != crs)
    corners = np.array([transform @ (20, 20), transform @ (70, 50)])
    lon, lat = converted(*corners.T, crs, scene.crs.geodetic_crs)
    true_m = scene.crs.get_geod().line_length(lon, lat)
    points = scene.on_ground(scene.from_map(corners, crs))
    assert np.linalg.norm(points[0, :2] - points[1, :2]) == pytest.approx(true_m, rel=0.005)
    assert np.isfinite(points).all()


def test_tiles_meet_across_the_antimeridian(tmp_path):
    tiles = [
        write_raster(
            tmp_path / f"{lon}.tif", np.full((50, 50), 9, "f4"), north_up(lon, -16, 0.001), 4326
        )
        for lon in (179.95, -180)
    ]
    scene = map_scene(vm.Terrain(tiles))
    points = scene.on_ground(scene.from_lonlat(np.linspace(179.96, 180.04, 99), -16.02))
    assert (points[:, 2] == 9).all() and np.ptp(scene.bounds[:, 0]) < 11_000


def test_a_raster_around_the_pole_has_no_cut(tmp_path):
    lat = 90 - (np.arange(40) + 0.5) / 20
    heights = np.broadcast_to(lat[:, None] * 1000, (40, 360)).astype("f4")
    path = write_raster(
        tmp_path / "a.tif", heights, rasterio.Affine(1, 0, -180, 0, -0.05, 90), 4326
    )
    scene = map_scene(vm.Terrain(path), crs="EPSG:3413")
    points = scene.on_ground(scene.from_lonlat(np.arange(-180, 180, 0.7), 89))
    np.testing.assert_allclose(points[:, 2], 89_000, atol=5)


def test_tiles_in_two_zones_and_a_finer_patch_are_one_surface(tmp_path):
    x, y = converted(WEST + 850, NORTH + 100, UTM, 32632)
    patch = np.full((40, 40), 7, "f4")
    patch[:, :20] = np.nan
    rasters = [
        write_raster(tmp_path / "fine.tif", patch, north_up(WEST + 100, NORTH - 100, 5)),
        write_landscape(tmp_path / "a.tif", TEN_METRES, (90, 100)),
        write_landscape(tmp_path / "b.tif", north_up(x, y, 10), (120, 100), "EPSG:32632"),
    ]
    ground = vm.Terrain(rasters)
    assert ground.spacing == (5, 5) and ground.crs == UTM
    east = np.linspace(WEST + 20, WEST + 1700, 999)
    points = np.stack([east, 0 * east + NORTH - 500], axis=1)
    np.testing.assert_allclose(ground.height_at(points), landscape(*points.T), atol=1)
    inside = ground.height_at([[WEST + 150, NORTH - 200], [WEST + 250, NORTH - 200]])
    np.testing.assert_allclose(inside, [landscape(WEST + 150, NORTH - 200), 7], atol=0.1)


@pytest.mark.parametrize(
    ("crs", "unit", "metres"),
    [
        ("EPSG:2227", "metre", 1),
        ("EPSG:2227", "", 1200 / 3937),
        ("EPSG:2227+5703", "", 1),
        ("EPSG:26910+6360", "", 1200 / 3937),
        ("EPSG:26910", "ft", 0.3048),
        ("EPSG:26910", "cm", 0.01),
    ],
)
@pytest.mark.parametrize("scene_crs", [None, "EPSG:32610"])
def test_heights_come_in_the_unit_of_the_scene(tmp_path, crs, unit, metres, scene_crs):
    x, y = converted(-122, 37.5, 4326, crs)
    tags = {"units": [unit]} if unit else {}
    path = write_raster(tmp_path / "a.tif", NOISE * 0 + 500, north_up(x, y, 10), crs, tags=tags)
    scene = map_scene(vm.Terrain(path), crs=scene_crs)
    assert scene.to_lonlat(scene.bounds[1])[2] == pytest.approx(500 * metres)


@pytest.mark.parametrize("dtype", ["u1", "i2", "f4"])
def test_an_alpha_band_makes_holes(tmp_path, dtype):
    bands = np.array([NOISE, NOISE > 10]).astype(dtype)
    roles = {"colorinterp": [rasterio.enums.ColorInterp.gray, rasterio.enums.ColorInterp.alpha]}
    path = write_raster(tmp_path / "a.tif", bands, TEN_METRES, alpha="YES", tags=roles)
    np.testing.assert_array_equal(np.isnan(vm.Terrain(path).heights), NOISE <= 10)


def test_heights_without_a_system_can_be_given_one(tmp_path):
    grid = write_raster(tmp_path / "a.asc", NOISE, TEN_METRES, None, "AAIGrid")
    first = (WEST + 5, NORTH - 5, 0)
    expected = vm.Terrain(write_raster(tmp_path / "a.tif", NOISE, TEN_METRES)).to_crs(32632)
    for ground in vm.Terrain(grid, crs=UTM), vm.Terrain(NOISE, 10, origin=first, crs=UTM):
        moved = map_scene(ground, crs=32632).batches[0].content
        np.testing.assert_allclose(moved.heights, expected.heights, atol=1e-4)
        np.testing.assert_array_equal(ground.origin, first)
    with pytest.raises(vm.InputError, match="need an origin"):
        vm.Terrain(NOISE, crs=UTM)
    with pytest.raises(vm.InputError, match="would resample"):
        vm.Terrain(tmp_path / "a.tif", 5, crs=32632)


@pytest.mark.parametrize(
    ("transform", "crs", "message"),
    [
        (None, None, "b.tif has no georeference"),
        (TEN_METRES, None, "b.tif names no coordinate system"),
        (north_up(WEST + 3e6, NORTH - 3e6, 10), UTM, "past the limit"),
    ],
)
def test_rasters_that_make_no_surface_are_named(tmp_path, transform, crs, message):
    first = write_raster(tmp_path / "a.tif", NOISE, TEN_METRES)
    with pytest.raises(vm.VastmeshError, match=message):
        vm.Terrain([first, write_raster(tmp_path / "b.tif", NOISE, transform, crs)])


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    """A reprojected raster of several blocks, with lakes."""
    rows, columns = np.indices((600, 1100))
    heights = 50 * np.sin(columns / 40) * np.cos(rows / 31) + NOISE[rows % 70, columns % 90] / 50
    path = tmp_path_factory.mktemp("wide") / "a.tif"
    samples = np.where(heights < -45, -9999, heights).astype("f4")
    return write_raster(path, samples, north_up(17, 47, 0.0003), 4326, nodata=-9999)


def test_windows_make_the_terrain_that_one_array_does(wide, cache, request, monkeypatch):
    held = vm.Terrain(wide)
    expected = all_pages(held)
    request.getfixturevalue("streamed")
    monkeypatch.setattr(survey, "_WINDOW_CELLS", (512, 512))
    monkeypatch.setattr(store, "LEAST_MAPPED_BYTES", 100)
    ground = vm.Terrain(wide)
    assert isinstance(ground.samples, StreamedHeights)
    points = np.random.default_rng(0).uniform(*held.bounds, (2000, 3))
    np.testing.assert_array_equal(ground.height_at(points), held.height_at(points))
    assert all_pages(ground) == expected
    (overview,) = cache.glob("*.raw")
    overview.unlink()
    assert all_pages(ground) == all_pages(vm.Terrain(wide)) == expected
    overview.write_bytes(overview.read_bytes()[:-1])
    assert all_pages(vm.Terrain(wide)) == expected
    assert (
        ground.geometry("z").catalog.groups.tobytes() == held.geometry("z").catalog.groups.tobytes()
    )
    np.testing.assert_array_equal(ground.bounds, held.bounds)


def test_a_view_from_afar_reads_no_raster(wide, streamed, monkeypatch, tmp_path):
    expected = vm.Terrain(wide).geometry("z")
    geometry = vm.Terrain(wide).geometry("z")
    monkeypatch.setattr(FileRaster, "read", None)
    groups = geometry.catalog.groups
    for page in range(groups["page"][groups["level"] < 4][0]):
        np.testing.assert_array_equal(geometry.read_page(page), expected.read_page(page))


def test_a_cache_that_cannot_be_written_only_costs_time(tmp_path, cache, streamed):
    cache.write_text("a file, where a folder should be")
    ground = vm.Terrain(write_raster(tmp_path / "a.tif", NOISE, TEN_METRES))
    assert all_pages(ground) == all_pages(vm.Terrain(NOISE, 10))


def test_a_sample_is_the_same_in_every_window(wide, streamed):
    warp = vm.Terrain(wide).samples.warp
    whole = warp.read_all()

    @settings(max_examples=15)
    @given(st.integers(0, 500), st.integers(1, 99), st.integers(0, 1000), st.integers(1, 99))
    def check(top, rows, left, columns):
        window = Window(top, top + rows, left, left + columns)
        np.testing.assert_array_equal(warp.read(window), whole[:, *window.slices])

    check()


def test_what_was_measured_is_cached_until_the_file_changes(tmp_path, cache, streamed, monkeypatch):
    path = write_raster(tmp_path / "a.tif", NOISE, TEN_METRES)
    first = vm.Terrain(path)
    expected, pickled = all_pages(first), pickle.dumps(first)
    with monkeypatch.context() as patch:
        patch.setattr(FileRaster, "read", None)
        np.testing.assert_array_equal((again := vm.Terrain(path)).bounds, first.bounds)
    assert all_pages(again) == expected
    (entry,) = cache.glob("*.npz")
    entry.write_bytes(entry.read_bytes().replace(b"\0\0\0\0", b"\1\0\0\0"))
    assert all_pages(vm.Terrain(path)) == expected
    check_hierarchy(again.geometry("z"))

    unread = vm.Terrain(path)
    write_raster(path, NOISE + 5, TEN_METRES)
    assert vm.Terrain(path).bounds[1, 2] == NOISE.max() + 5
    for use in (lambda: unread.heights), (lambda: pickle.loads(pickled)):
        with pytest.raises(vm.FileError, match=r"a.tif.* has changed"):
            use()


@pytest.fixture
def server(tmp_path, streamed):
    """Serves a cloud-optimised GeoTIFF that is far larger than what opening it reads."""
    samples = np.random.default_rng(1).random((512, 640), "f4")
    path = write_raster(tmp_path / "a.tif", samples, TEN_METRES, driver="COG", blocksize=128)
    with RangeServer({"a.tif": path.read_bytes()}) as server:
        server.samples = samples
        yield server


@pytest.mark.parametrize("fault", [None, 503, "truncate", "drop"])
def test_a_url_is_read_in_spite_of_a_bad_reply(server, fault):
    ground = vm.Terrain(server.url("a.tif"))
    assert max(end for _, _, end in server.requests) < len(server.files["a.tif"]) / 3
    server.faults.append(fault)
    np.testing.assert_array_equal(ground.heights, server.samples)
    assert not server.faults


@pytest.mark.parametrize("fault", [500, "truncate"])
def test_a_server_that_keeps_failing_is_named_and_leaves_no_holes(server, fault):
    ground = vm.Terrain(server.url("a.tif") + "?key=secret")
    server.fault_for = lambda path, start: fault if start else None
    with pytest.raises(vm.FileError, match=r"cannot read http.*a.tif") as caught:
        ground.geometry("z")
    assert "secret" not in str(caught.value)
    server.fault_for = lambda path, start: None
    assert ground.triangle_count == 2 * 511 * 639


def test_a_url_is_measured_once_for_each_version(server, tmp_path):
    url = server.url("a.tif")
    assert vm.Terrain(url).bounds[1, 2] == server.samples.max()
    server.requests.clear()
    assert vm.Terrain(url).bounds[1, 2] == server.samples.max()
    assert max(end for _, _, end in server.requests) < len(server.files["a.tif"]) / 3
    server.samples[-1, -1] = 2
    path = write_raster(tmp_path / "b.tif", server.samples, TEN_METRES, driver="COG", blocksize=128)
    server.files["a.tif"] = path.read_bytes()
    assert vm.Terrain(url).bounds[1, 2] == 2
    with pytest.raises(vm.FileError, match=r"b.tif"):
        vm.Terrain(server.url("b.tif"))


def test_headers_go_with_every_request_for_their_url_and_no_other(server, tmp_path):
    server.files["b.tif"] = server.files["a.tif"]
    headers = {"Authorization": 'Bearer a, b: "c"', "X-Project": "maps"}

    def options(url):
        return {"headers": headers} if url.endswith("a.tif") else None

    ground = vm.Terrain(server.url("a.tif"), image=server.url("b.tif"), storage_options=options)
    map_scene(ground).save(tmp_path / "a.json")
    loaded = vm.Scene.load(tmp_path / "a.json", storage_options=options).batches[0].content
    for each in ground, loaded, pickle.loads(pickle.dumps(ground)):
        np.testing.assert_array_equal(each.heights, server.samples)
    assert ground.image.value_range[0, 1] > 0.5
    for path, sent in server.heads:
        assert {name: sent[name] for name in headers if name in sent} == (
            headers if path == "/a.tif" else {}
        )
    assert "Bearer" not in (tmp_path / "a.json").read_text()


def test_a_raster_in_s3_takes_its_endpoint_and_keys(server):
    pytest.importorskip("s3fs")
    server.files["bucket/a.tif"] = server.files["a.tif"]
    options = {"key": "someone", "secret": "hidden", "endpoint_url": server.endpoint}
    ground = vm.Terrain("s3://bucket/a.tif", storage_options=options)
    np.testing.assert_array_equal(ground.heights, server.samples)
    assert all("Credential=someone/" in sent["Authorization"] for _, sent in server.heads)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("a.tif", {"ssl": False}, "cannot have ssl"),
        ("a.tif", {"headers": {"A": "b\r\nC: d"}}, "line break"),
        ("a.tif", "secret", "must be a dict"),
        ("a.vrt", {"headers": {"A": "b"}}, "only sent for a GeoTIFF"),
    ],
)
def test_options_that_cannot_be_honoured_are_refused(server, name, options, message):
    server.files["a.vrt"] = b"<VRTDataset/>"
    with pytest.raises(vm.InputError, match=message):
        vm.Terrain(server.url(name), storage_options=options)


@pytest.mark.parametrize("dialect", ["WKT1_ESRI", "WKT2_2019"])
@pytest.mark.parametrize("driver", ["AAIGrid", "EHdr", "GTiff"])
def test_a_prj_beside_a_raster_gives_its_system(tmp_path, driver, dialect):
    name = {"AAIGrid": "a.asc", "EHdr": "a.bil", "GTiff": "a.tif"}[driver]
    path = write_raster(tmp_path / name, NOISE, TEN_METRES, None, driver)
    (tmp_path / "a.prj").write_text(pyproj.CRS(UTM).to_wkt(dialect), "utf-8-sig")
    ground = vm.Terrain(path)
    assert ground.crs.to_epsg() == 32633 and tmp_path / "a.prj" in ground.files
    (tmp_path / "a.prj").write_text("nonsense")
    with pytest.raises(vm.FileError, match="prj beside"):
        vm.Terrain(path)


def test_a_slope_runs_on_evenly_from_one_resolution_to_another(tmp_path):
    rasters = []
    for west, cell in (WEST, 10), (WEST + 600, 30), (WEST + 1200, 20):
        transform = north_up(west, NORTH, cell)
        east, north = pixel_places(transform, (600 // cell, 600 // cell))
        plane = 0.3 * (east - WEST) + 0.2 * (north - NORTH)
        rasters.append(write_raster(tmp_path / f"{cell}.tif", plane, transform))
    heights = vm.Terrain(rasters).heights
    np.testing.assert_allclose(np.diff(heights), 3, atol=1e-3)
    np.testing.assert_allclose(np.diff(heights, axis=0), -2, atol=1e-3)


def test_depths_lie_below_zero(tmp_path):
    path = write_raster(tmp_path / "a.tif", NOISE, TEN_METRES, "EPSG:32633+5715")
    np.testing.assert_array_equal(vm.Terrain(path).heights, -NOISE)


@pytest.mark.parametrize("cell", [1 / 3600, 0.00083333333, 1 / 240, 1 / 10800])
def test_degrees_without_a_system_are_not_taken_for_metres(tmp_path, cell):
    path = write_raster(tmp_path / "a.asc", NOISE, north_up(15, 47, cell), None, "AAIGrid")
    with pytest.raises(vm.InputError, match="seem to be degrees"):
        vm.Terrain(path)
    assert vm.Terrain(path, crs=4326).crs == UTM and vm.Terrain(path, 30).spacing == (30, 30)
    scan = write_raster(tmp_path / "b.tif", NOISE, north_up(15, 47, round(cell, 2) or 0.005), None)
    assert vm.Terrain(scan).crs is None


@pytest.mark.parametrize(("name", "hint"), [("a.hgt", "N46E007"), ("N46E007.hgt.gz", "unpack")])
def test_a_download_that_gdal_does_not_know_gets_a_hint(tmp_path, name, hint):
    (tmp_path / name).write_bytes(bytes(100))
    with pytest.raises(vm.FileError, match=hint):
        vm.Terrain(tmp_path / name)


@pytest.mark.parametrize("has_overviews", [False, True])
def test_a_sketch_decodes_no_more_than_it_may(tmp_path, monkeypatch, has_overviews):
    ramp = np.add.outer(np.arange(512), 2 * np.arange(1024)).astype("i2")
    options = {"driver": "COG", "blocksize": 128} if has_overviews else {}
    options = options or {"tiled": True, "blockxsize": 16, "blockysize": 16}
    mosaic = Mosaic(open_rasters([write_raster(tmp_path / "a.tif", ramp, TEN_METRES, **options)]))
    monkeypatch.setattr(sketch, "MAX_DECODED_PIXELS", ramp.size // 8)
    (rough,) = sketch.sketch_of(mosaic, 128).rasters
    assert rough.samples.size == 128 * 64 if has_overviews else 100 < rough.samples.size <= 256
    rows, columns = np.indices(rough.grid.shape)
    x, y = mosaic.rasters[0].grid.to_pixels(*rough.grid.to_map(columns, rows))
    rise_of_a_pixel = 3 * rough.grid.cell[0] / 10
    assert np.nanmax(abs(rough.samples[0] - y - 2 * x)) <= rise_of_a_pixel / 2


def test_small_reads_share_an_open_file_until_it_holds_too_much(tmp_path, monkeypatch):
    (raster,) = open_rasters([write_raster(tmp_path / "a.tif", NOISE, TEN_METRES)])
    opened, real_open = [], rasterio.open
    monkeypatch.setattr(rasterio, "open", lambda path: opened.append(real_open(path)) or opened[-1])
    monkeypatch.setattr(open_files, "_MAX_FILE_BYTES", 8 * NOISE.nbytes)
    for _ in range(8):
        np.testing.assert_array_equal(ArrayRaster.holding(raster).samples[0], NOISE)
    assert 1 < len(opened) <= 3 and all(file.closed for file in opened[:-1])
