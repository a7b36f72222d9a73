import json

import numpy as np
import pytest
from support.clouds import UTM, survey, write_las
from support.rendering import translations

import vastmesh as vm

laspy = pytest.importorskip("laspy")


@pytest.fixture
def las():
    return write_las("a.laz", *survey(30_000), crs="EPSG:32633")


def test_bake_info_and_render(run, las):
    assert "30,000 points" in run("bake", "a.laz").out
    assert "EPSG:32633" in run("info", "a.vmesh").out
    assert json.loads(run("info", "a.laz", "--json").out)["cloud"]["class_counts"].keys() == {
        "2",
        "5",
    }
    style = "--color-by", "class", "--colormap", "magma", "--hide-class", 2, "--point-pixels", 2
    run("render", "a.laz", "-o", "a.npy", "--outputs", "point,color", "--size", "96x64", *style)
    seen = np.unique(np.load("a.npy"))[1:]
    assert len(seen) > 20 and (np.array(las.classification)[seen] == 5).all()


def test_far_strays_are_not_framed_and_a_mast_is(run):
    positions, *others = survey(30_000)
    positions[:2] += [[9000, 0, 0], [0, 0, -700]]
    positions[2:40] = UTM + np.outer(np.arange(38), [0, 0, 1.3])
    write_las("a.las", positions, *others)
    run(
        "render",
        "a.las",
        "-o",
        "a.npy",
        "--outputs",
        "point",
        "--size",
        "96x64",
        "--colormap",
        "gray",
    )
    seen = np.load("a.npy")
    assert (seen >= 0).mean() > 0.1 and np.isin(seen, [38, 39]).any()


def test_a_surface_model_follows_the_ground(run, las):
    rasterio = pytest.importorskip("rasterio")
    run("ortho", "a.laz", "--gsd", 0.5, "--dsm", "dsm.tif", "-o", "ortho.tif", "--hide-class", 5)
    with rasterio.open("dsm.tif") as dsm:
        assert dsm.crs.to_epsg() == 32633
        x, y = np.random.default_rng(0).uniform(-48, 0, (2, 500))
        heights = np.ravel([*dsm.sample(zip(x + UTM[0], y + UTM[1], strict=True))]) - UTM[2]
    errors = heights - 4 * np.sin(x / 9) * np.cos(y / 13)
    assert errors.min() > -0.15 and errors.max() < 0.8  # A disc reaches 1.2 m across the slope.


@pytest.mark.parametrize("name", ["b.laz", "b.las", "b.ply"])
def test_export_thins_a_cloud_on_its_own_grid(run, las, name):
    run("export", "a.laz", "-o", name)
    whole = vm.open(name).extract_points()
    order, expected = (np.lexsort(each.T) for each in (whole.positions.round(3), las.xyz.round(3)))
    np.testing.assert_allclose(whole.positions[order], las.xyz[expected], 0, 1e-8)
    assert np.array_equal(whole.colors[order, 2], las.blue[expected])
    assert np.array_equal(whole.intensities[order], las.intensity[expected])
    assert np.array_equal(whole.classes[order], np.array(las.classification)[expected])
    assert whole.crs.to_epsg() == 32633

    run("export", "a.laz", "-o", name, "--max-points", 8000)  # It replaces its own file.
    assert 4000 < vm.open(name).point_count <= 8000
    assert "it is the source" in run("export", "a.laz", "-o", "a.laz", "--overwrite", status=1).err
    assert ".laz, .las, .ply" in run("export", "a.laz", "-o", "b.glb", status=1).err


def test_a_scene_exports_its_instances_on_the_map_without_hidden_classes(las):
    scene = vm.Scene("y")
    scene.add(vm.open("a.laz"), translations([(0, 0, 0), (200, 0, 0)]))
    scene.point_style = vm.PointStyle(hidden_classes=[2])
    trees = las.xyz[las.classification == 5]
    assert vm.export(scene, "b.laz").point_count == 2 * len(trees)
    header = laspy.read("b.laz").header
    np.testing.assert_allclose(header.mins, trees.min(axis=0), 0, 0.003)
    np.testing.assert_allclose(header.maxs, trees.max(axis=0) + np.array([200, 0, 0]), 0, 0.003)


def test_a_cloud_in_degrees_has_round_discs_on_the_map(renderer):
    import pyproj

    positions, *attributes = survey(30_000)
    degrees = np.transpose(
        pyproj.Transformer.from_crs(32633, 4326, always_xy=True).transform(*positions.T)
    )
    write_las("a.las", degrees, *attributes, crs="EPSG:4326", steps=(1e-7, 1e-7, 0.01))
    scene = vm.Scene("z", crs="EPSG:32633")
    scene.add(vm.open("a.las"))
    camera = vm.Camera.look_at(UTM + np.array([0, -1, 40]), UTM, up="z", size=(96, 64))
    frame = renderer.render(scene, camera, ("point", "position"))
    assert (frame.point >= 0).mean() > 0.999
    assert np.nanmedian(np.linalg.norm(frame.position - positions[frame.point], axis=2)) < 1.5
