import os
import pickle
import time
from concurrent.futures import Executor, Future

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import cKDTree
from support.clouds import scan_lines, survey, write_las

import vastmesh as vm
from vastmesh.asset.decoding import codec, point_pages
from vastmesh.bake.out_of_core import workers
from vastmesh.bake.out_of_core.process_pool import ThreadedProcessPool
from vastmesh.bake.points import cloud, jobs, levels, sorting
from vastmesh.core.pages.layout import PAGE_WORDS


@pytest.fixture
def small_cells(monkeypatch):
    """A cloud of 60,000 points then takes scratch files, many cells and several rounds."""
    for module in (workers, cloud):
        monkeypatch.setattr(module, "POINTS_PER_JOB", 3000)
    for module in (levels, cloud):
        monkeypatch.setattr(module, "LEFT_POINTS", 700)
    monkeypatch.setattr(cloud, "_SYNC_BYTES", 100_000)


class Elsewhere(Executor):
    """Like a cluster's, its jobs and their results are pickled."""

    def submit(self, *job, **options):
        function, *arguments = pickle.loads(pickle.dumps(job))
        future = Future()
        future.set_result(pickle.loads(pickle.dumps(function(*arguments, **options))))
        return future


def test_full_detail_is_the_source_in_its_order(surveyed):
    asset, source = surveyed
    points = pickle.loads(pickle.dumps(asset)).extract_points()
    np.testing.assert_allclose(points.positions, source.positions, 0, 1e-8)
    for name in ("colors", "intensities", "classes"):
        assert np.array_equal(getattr(points, name), getattr(source, name))
    assert np.array_equal(asset.bounds, [points.positions.min(0), points.positions.max(0)])


def test_a_sample_is_of_source_points_and_leaves_none_far(surveyed):
    asset, source = surveyed
    tree, counts = cKDTree(source.positions), []
    for max_error in (2.5, 9):
        sample = asset.extract_points(max_error)
        gaps, rows = tree.query(sample.positions)
        assert gaps.max() < 1e-8 and np.array_equal(sample.classes, source.classes[rows])
        for kind in (2, 5):
            own = cKDTree(sample.positions[sample.classes == kind])
            assert own.query(source.positions[source.classes == kind][::7])[0].max() <= max_error
        counts.append(len(sample))
    assert len(source) / 3 > counts[0] > 4 * counts[1]
    assert 15_000 < len(asset.extract_points(max_points=20_000)) <= 20_000


def test_bytes_depend_on_neither_workers_nor_an_interruption(
    small_cells, baked, tmp_path, monkeypatch
):
    positions, colors, _, _ = survey(60_000)
    source = vm.Points(positions, colors=colors)
    expected = baked(source, workers=1)
    np.testing.assert_allclose(expected.extract_points().positions, positions, 0, 1e-8)
    assert baked(source, executor=Elsewhere()).content_id == expected.content_id

    def interrupt(stage, done):
        if done > 0.8:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        vm.bake(source, tmp_path / "a.vmesh", progress=interrupt)
    runs, bake_cell = [], jobs.bake_cell
    monkeypatch.setattr(jobs, "bake_cell", lambda *job: runs.append(0) or bake_cell(*job))
    assert vm.bake(source, tmp_path / "a.vmesh", workers=3).content_id == expected.content_id
    assert len(runs) < 8 and not (tmp_path / "a.vmesh.baking").exists()


def test_helper_processes_read_the_file_and_give_the_same_bytes(baked, tmp_path, monkeypatch):
    pytest.importorskip("laspy")
    write_las(tmp_path / "a.las", *survey(9000))
    expected = baked(tmp_path / "a.las").content_id
    with ThreadedProcessPool(2, 1, for_clouds=True) as pool:
        assert any(pool.submit(os.getpid).result() != os.getpid() for _ in wait_for_a_helper())
        assert baked(tmp_path / "a.las", executor=pool).content_id == expected


def wait_for_a_helper():
    for _ in range(1200):
        yield time.sleep(0.05)


def test_equal_points_overfill_no_job(small_cells, baked, monkeypatch):
    positions = survey(60_000)[0]
    positions[::3] = positions[1::3] = positions[0]
    sizes, source_runs = [], jobs.source_runs
    monkeypatch.setattr(
        jobs, "source_runs", lambda p, grid: sizes.append(len(p)) or source_runs(p, grid)
    )
    np.testing.assert_allclose(
        baked(vm.Points(positions)).extract_points().positions, positions, 0, 1e-8
    )
    assert max(sizes) <= 6000


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    count=st.sampled_from([1, 2, 9, 129, 257, 6000]),
    extents=st.tuples(*[st.sampled_from([0, 1, 200, 70_000, 2**32 - 8])] * 3),
    class_count=st.sampled_from([1, 256]),
)
def test_any_integers_come_back_exactly(tmp_path_factory, count, extents, class_count):
    rng = np.random.default_rng(count)
    source = vm.Points(
        rng.integers(0, np.add(extents, 1), (count, 3)) - 2**31,
        colors=rng.integers(1, 256, (count, 3)),
        intensities=rng.integers(1, 65536, count),
        classes=rng.integers(0, class_count, count),
    )
    asset = vm.bake(source, tmp_path_factory.getbasetemp() / "integers.vmesh")
    points = asset.extract_points()
    for name in ("positions", "colors", "intensities", "classes"):
        assert np.array_equal(getattr(points, name), getattr(source, name)), name
    assert asset.info().root_triangles <= 256


def test_scan_lines_cost_little_more_than_their_noise(baked):
    positions = scan_lines(60_000)
    in_order, shuffled = (
        baked(vm.Points(each))
        for each in (positions, np.random.default_rng(0).permutation(positions))
    )
    assert np.array_equal(in_order.extract_points().positions, positions)
    sizes = [
        [kind.size_bytes for kind in each.info().pages.values()] for each in (in_order, shuffled)
    ]
    assert (np.divide(*sizes) < [0.85, 0.3]).all()


@pytest.mark.parametrize("indexed", [True, False])
@pytest.mark.parametrize("factor", [1, 256, 257])
def test_colours_of_16_bits_come_back(small_cells, baked, tmp_path, factor, indexed):
    laspy = pytest.importorskip("laspy")
    positions = scan_lines(7000)
    colors = np.random.default_rng(0).integers(65535 // factor + 1, size=positions.shape) * factor
    asset = baked(vm.Points(positions, colors=colors), point_indices=indexed)
    vm.export(asset, tmp_path / "a.laz")
    vm.export(asset, tmp_path / "a.ply")
    las, again = laspy.read(tmp_path / "a.laz"), baked(tmp_path / "a.ply").extract_points()
    for places, values, scale in (
        (las.xyz, np.transpose([las.red, las.green, las.blue]), 1),
        (again.positions, again.colors.astype(int), factor),
    ):
        assert np.array_equal(values[np.lexsort(places.T)] * scale, colors[np.lexsort(positions.T)])
    means = asset.extract_points(max_points=300).colors / (257 if factor == 1 else 1)
    assert abs(means.mean() - 255 / np.sqrt(3)) < 8  # The root of the mean square.


@settings(max_examples=20, deadline=None, derandomize=True)
@given(seed=st.integers(0, 99), lifts=st.tuples(*[st.sampled_from([0, 3, 24])] * 3))
def test_runs_are_sorted_along_the_curve_and_searched(seed, lifts):
    rng = np.random.default_rng(seed)
    points = np.zeros((300, 6), np.uint32)
    points[:, :3] = rng.integers(2**32, size=(300, 3)) >> rng.choice([0, 17, 29], (300, 1))
    points[:, 5], lifts = np.arange(300), np.array(lifts)

    def key(row):
        digits = (f"{int(row[axis]) << int(lifts[axis]):056b}" for axis in (2, 1, 0))
        return [*zip(*digits, strict=True)]

    expected = [*sorted(points[:200].tolist(), key=key), *sorted(points[200:].tolist(), key=key)]
    sorting.sort_runs(points, np.array([0, 200]), np.array([200, 100]), lifts)
    assert points.tolist() == expected

    rows, bits, counts = np.arange(200), rng.integers(1, 34, 200), np.empty(200)
    sorting.count_nearby(points[:200], lifts, rows, bits, counts)
    places = points[:200, :3].astype(np.int64) << lifts
    lows = places - (1 << bits - 1)[:, None] >> bits[:, None]
    offsets = (places >> bits[:, None, None]) - lows[:, None]
    assert np.array_equal(counts, np.isin(offsets, (0, 1)).all(axis=2).sum(axis=1))


def test_floats_get_a_fine_grid_in_spite_of_outliers(baked):
    positions = np.random.default_rng(0).random((5000, 3)).astype(np.float32)
    positions[:2] = [[1e4, 0, 0], [np.inf, 0, 0]]
    with pytest.warns(vm.VastmeshWarning, match="1 of its 5,000"):
        points = baked(vm.Points(positions)).extract_points()
    np.testing.assert_allclose(points.positions, positions[points.indices], 0, 1e-4)
    assert baked(vm.Points(positions[2:]), precision=0.25).precision == 0.25
    positions[1] = 1e12
    with pytest.warns(vm.VastmeshWarning, match="remove those far away"):
        baked(vm.Points(positions))


def test_stray_points_in_the_air_stay_small(baked, renderer):
    rng = np.random.default_rng(0)
    ground, strays = (
        rng.random((60_000, 3)) * [1, 1, 0],
        rng.random((1500, 3)) + np.array([0, 0, 0.2]),
    )
    scene = vm.Scene("z")
    scene.add(baked(vm.Points(np.concatenate([ground, strays]))))
    camera = vm.Camera.look_at((0.5, 0.49, 3), (0.5, 0.5, 0), up="z", size=(320, 240))
    frame = renderer.render(scene, camera, ("color", "depth", "point"))
    assert (frame.point[90:150, 130:190] < len(ground)).mean() > 0.7


def test_a_few_points_beside_a_surface_get_discs_like_its_own(baked, renderer):
    ground = np.random.default_rng(0).random((10_000, 3)) * [1, 1, 0]
    few = np.array([[1.1, 0.8, 0], [1.2, 0.9, 0], [1.1, 1, 0], [1.25, 1, 0]])
    scene = vm.Scene("z")
    scene.add(baked(vm.Points(np.concatenate([ground, few]))))
    camera = vm.Camera.look_at((1, 0.89, 1), (1, 0.9, 0), up="z", size=(160, 120))
    frame = renderer.render(scene, camera, ("color", "depth", "point"))
    is_few = frame.point >= len(ground)
    places = camera.unproject(np.argwhere(is_few)[:, ::-1], frame.depth[is_few])
    assert cKDTree(few).query(places)[0].max() < 0.05


@pytest.mark.parametrize("mode", ["r", "c"])
def test_columns_of_a_memory_map_are_baked_as_they_stand(baked, tmp_path, mode):
    np.save(tmp_path / "a.npy", np.arange(40.0).reshape(10, 4))
    np.save(tmp_path / "b.npy", np.arange(10))
    rows, classes = (np.load(tmp_path / name, mode) for name in ("a.npy", "b.npy"))
    if mode == "c":
        classes[0] = 7
    points = baked(vm.Points(rows[:, :3], intensities=rows[:, 3], classes=classes)).extract_points()
    assert np.array_equal(np.column_stack([points.positions, points.intensities]), rows)
    assert np.array_equal(points.classes, classes)


def test_a_bake_spares_the_file_that_its_points_map(tmp_path):
    np.save(tmp_path / "a.npy", np.eye(3))
    source = vm.Points(np.load(tmp_path / "a.npy", "r"))
    with pytest.raises(vm.InputError, match="it is the source"):
        vm.bake(source, tmp_path / "a.npy", overwrite=True)


@pytest.mark.parametrize(
    "wrong",
    [{"colors": np.eye(3) * 2}, {"classes": [1, 2, 256]}, {"intensities": [1]}, {"crs": "nowhere"}],
)
def test_wrong_arrays_are_refused(wrong):
    with pytest.raises(vm.InputError, match=next(iter(wrong))):
        vm.Points(np.eye(3), **wrong)


def test_a_damaged_page_decodes_to_a_page_or_an_error(surveyed):
    (whole,) = surveyed[0].read_decoded([5], lambda _, frames: codec.decompress(frames))
    rng, failures = np.random.default_rng(0), 0
    for _ in range(300):
        content = np.array(whole)
        reach = rng.choice([point_pages.HEAD.itemsize, len(content)])
        content[rng.integers(reach, size=3)] = rng.integers(256, size=3)
        try:
            assert len(point_pages.decode_points(content.data)) <= PAGE_WORDS
        except codec.DECODE_ERRORS:
            failures += 1
    assert 0 < failures < 300
