import importlib

import numpy as np
import pytest
from support.clouds import survey, write_las

import vastmesh as vm

laspy = pytest.importorskip("laspy")


@pytest.mark.parametrize("up", ["y", "z"])
def test_heights_in_feet_beside_eastings_in_metres_stay_in_feet(renderer, baked, tmp_path, up):
    rasterio = pytest.importorskip("rasterio")
    las = write_las(tmp_path / "a.las", *survey(2000), kind=7, crs="EPSG:26910+6360")
    scene = vm.Scene(up)
    scene.add(baked(tmp_path / "a.las"))
    vm.export(scene, tmp_path / "b.las")
    written = laspy.read(tmp_path / "b.las")
    assert written.header.parse_crs().equals(las.header.parse_crs())
    np.testing.assert_allclose(np.sort(written.xyz, 0), np.sort(las.xyz, 0), 0, 0.003)

    vm.ortho(scene, dsm=tmp_path / "dsm.tif", gsd=2, renderer=renderer)
    with rasterio.open(tmp_path / "dsm.tif") as dsm:
        assert dsm.units == ("US survey foot",)
        assert dsm.read().max() == pytest.approx(las.xyz[:, 2].max(), abs=0.01)


def test_a_shaded_map_of_a_cloud_has_no_seams(renderer, surveyed, tmp_path, monkeypatch):
    rasterio = pytest.importorskip("rasterio")
    options = {"up": "z", "gsd": 1, "shaded": True, "point_style": vm.PointStyle("height")}
    pictures = []
    for side in (256, 32):
        monkeypatch.setattr(importlib.import_module("vastmesh.exports.ortho"), "_WINDOW_PX", side)
        vm.ortho(surveyed[0], tmp_path / f"{side}.tif", renderer=renderer, **options)
        with rasterio.open(tmp_path / f"{side}.tif") as photo:
            pictures.append(photo.read().astype(int))
    assert (np.abs(pictures[0] - pictures[1]).max(axis=0) > 1).mean() < 0.001


def test_a_cloud_with_y_up_is_turned_for_las_on_its_own_grid(baked, tmp_path):
    positions = survey(500)[0].round(2)
    asset = baked(vm.Points(positions[:, [0, 2, 1]] * [1, 1, -1]))
    vm.export(asset, tmp_path / "a.las", up="y")
    las = laspy.read(tmp_path / "a.las")
    assert las.header.scales.tolist() == [0.01] * 3
    np.testing.assert_allclose(np.sort(las.xyz, 0), np.sort(positions, 0), 0, 1e-8)
    for name, up in (("b.las", None), ("b.las", "z"), ("b.ply", "y")):
        vm.export(asset, tmp_path / name, up=up)
        np.testing.assert_allclose(baked(tmp_path / name).bounds, asset.bounds, 0, 1e-8)
    with pytest.raises(vm.InputError, match="it has z up"):
        vm.export(baked(vm.Points(positions, crs=32633)), tmp_path / "c.las", up="y")


def test_a_scene_of_tiles_becomes_one_file_on_their_grid(baked, tmp_path):
    positions, colors, intensities, classes = survey(40_000)
    is_west, scene = positions[:, 0] < np.percentile(positions[:, 0], 25), vm.Scene("y")
    colors = colors * np.where(is_west, 256, 257)[:, None]
    intensities = intensities / np.where(is_west, 1, 4)
    for rows in (is_west, ~is_west):
        columns = {"colors": colors[rows], "intensities": intensities[rows]}
        scene.add(baked(vm.Points(positions[rows], classes=classes[rows], crs=32633, **columns)))
    vm.export(scene, tmp_path / "a.laz")
    las = laspy.read(tmp_path / "a.laz")
    order, expected = (np.lexsort(each.round(2).T) for each in (las.xyz, positions))
    assert las.header.scales.tolist() == [0.01] * 3
    np.testing.assert_allclose(las.xyz[order], positions[expected], 0, 1e-8)
    assert np.array_equal(las.red[order], colors[expected, 0])
    np.testing.assert_allclose(las.intensity[order], intensities[expected], 0, 0.51)

    assert 4000 < vm.export(scene, tmp_path / "b.laz", max_points=8000).point_count <= 8000
    thin = laspy.read(tmp_path / "b.laz").xyz
    assert 0.1 < (thin[:, 0] <= positions[is_west, 0].max()).mean() < 0.45
    scene.add(vm.Mesh(np.eye(3), [[0, 1, 2]]))
    with pytest.raises(vm.InputError, match="holds nothing else"):
        vm.export(scene, tmp_path / "c.laz")
