import copy

import numpy as np
import pytest
from support.clouds import UTM, splatted, survey
from support.rendering import settled, square, translations

import vastmesh as vm
from vastmesh.render import views

SIZE = (160, 120)
SEEN = ("color", "depth", "point")
ONE_PIXEL = vm.PointStyle(size_px=1)


def scene_of(asset, style=None):
    scene = vm.Scene("z")
    scene.add(asset)
    scene.point_style = style or vm.PointStyle()
    return scene


def looking(offset, target=UTM, size=SIZE):
    return vm.Camera.look_at(np.add(target, offset), target, up="z", size=size)


def assert_is_the_projection(frame, positions, side=1):
    depth, index, is_sure = splatted(positions, frame.camera, side)
    assert is_sure.mean() > 0.8 and (index >= 0).mean() > 0.1
    np.testing.assert_allclose(frame.depth[is_sure], depth[is_sure], rtol=3e-6)
    # Two points may tie in depth.
    assert (frame.point == index)[is_sure].mean() > 0.995


def cameras():
    pinhole = looking((20, -90, 60))
    lens = vm.Camera.from_opencv(pinhole.K, pinhole.world_to_camera, SIZE, [-0.2, 0.05, 0, 0])
    eye = UTM + np.array([20, -90, 60])
    flat = vm.Camera.orthographic(eye, UTM, up="z", height=70, size=SIZE)
    return {"pinhole": pinhole, "inside": looking((3, -9, 7)), "lens": lens, "orthographic": flat}


@pytest.mark.parametrize(
    ("name", "side"),
    [("pinhole", 1), ("inside", 2), ("inside", 7), ("lens", 1), ("orthographic", 3)],
)
def test_every_point_is_where_numpy_projects_it(renderer, surveyed, name, side):
    asset, points = surveyed
    frame = renderer.render(scene_of(asset, vm.PointStyle(size_px=side)), cameras()[name], SEEN)
    assert_is_the_projection(frame, points.positions, side)
    covered = frame.point >= 0
    assert np.array_equal(frame.color[covered, :3], points.colors[frame.point[covered]])


def test_the_other_shape_of_kernels_without_wide_atomics_draws_alike(make_renderer, gpu, surveyed):
    other = copy.copy(gpu)
    other.is_cpu, other.has_64_bit_atomics = not gpu.is_cpu, False
    for style, name in ((ONE_PIXEL, "pinhole"), (None, "inside")):
        scene, renderers = (
            scene_of(surveyed[0], style),
            (make_renderer(device=d) for d in (gpu, other)),
        )
        own, others = (each.render(scene, cameras()[name], SEEN) for each in renderers)
        assert np.array_equal(own.depth, others.depth) and (own.point == others.point).mean() > 0.99


def test_a_size_in_scene_units_is_a_disc_even_from_outside_the_view(renderer, baked):
    camera = looking((0, -10, 0), (0, 0, 0))
    middles = camera.unproject(np.array([[40.0, 60], [168, 30]]), np.array([10.0, 5]))
    for number, middle in enumerate(middles):
        scene = scene_of(baked(vm.Points([middle])), vm.PointStyle(size=2))
        frame = renderer.render(scene, camera, SEEN)
        offsets = np.indices(SIZE).T - camera.project(middle[None])[0, :2]
        share = np.linalg.norm(offsets, axis=2) / (camera.K[0, 0] / (10, 5)[number])
        assert (frame.point[share < 0.999] == 0).all() and (frame.point[share > 1.001] == -1).all()
        assert (share < 1).sum() > 100


def wall(kind):
    rng, grid = np.random.default_rng(1), np.indices((300, 300)).reshape(2, -1).T / 150 - 1
    stripes = rng.uniform([0, -1], [0.05, 1], (50_000, 2)) + rng.integers(-3, 4, (50_000, 1)) * [
        0.27,
        0,
    ]
    places = {
        "grid": grid,
        "scan lines": np.indices((720, 120)).reshape(2, -1).T / [360, 60] - 1,
        "patched": np.concatenate(
            [rng.uniform(-1, 1, (6000, 2)), rng.uniform(-0.3, 0.37, (90_000, 2))]
        ),
        "striped": np.concatenate([rng.uniform(-1, 1, (8000, 2)), stripes]),
        "repeated": np.tile(rng.uniform(-1, 1, (30_000, 2)), (3, 1)),
    }.get(kind, rng.uniform(-1, 1, (90_000, 2)))
    depths = rng.normal(0, 0.002, len(places)) * (kind == "rough") + 0.4 * places[:, 0]
    return np.column_stack([places[:, 0], depths, places[:, 1]])


@pytest.mark.parametrize(
    "kind", ["grid", "random", "rough", "scan lines", "patched", "striped", "repeated"]
)
def test_a_wall_has_no_holes_from_near_or_far(renderer, baked, kind):
    scene = scene_of(baked(vm.Points(wall(kind))))
    for distance in (0.1, 0.5, 1.2, 3, 7, 20):
        for max_error in (1, 4):
            camera = looking((0, -distance, 0), (0, 0, 0))
            depth = renderer.render(scene, camera, max_error=max_error).depth
            rays = camera.unproject(np.indices(SIZE).T, np.ones(SIZE[::-1])) - camera.position
            on_wall = rays * (distance / (rays[..., 1] - 0.4 * rays[..., 0]))[..., None]
            is_inside = (np.abs(on_wall[..., ::2]) < 0.9).all(axis=2)
            assert np.isinf(depth[is_inside]).mean() < 1e-4, (distance, max_error)


def test_sparse_water_gets_small_discs_and_a_wall_as_sparse_stays_closed(renderer, baked):
    rng = np.random.default_rng(0)
    land, few = rng.random((30_000, 3)) * [100, 100, 0], rng.random((600, 3)) * 100
    water, upright = few * [1, 1, 0] + [128, 0, 0], few * [1, 0, 1] + [128, 0, 0]
    for others, offset, cover in (
        (water, (0, -1, 80), (0.1, 0.5)),
        (upright, (0, -80, 0), (0.999, 1)),
    ):
        scene = scene_of(baked(vm.Points(np.concatenate([land, others]), crs=32633)))
        frame = renderer.render(scene, looking(offset, others.mean(axis=0), (64, 64)))
        assert cover[0] <= np.isfinite(frame.depth).mean() <= cover[1]


def test_a_wire_survives_every_level_and_stays_thin(renderer, baked):
    wire = np.linspace((-1, 0, 1.5), (1, 0, 1.5), 400)
    scene = scene_of(baked(vm.Points(np.concatenate([wall("random"), wire]))))
    for distance in (3, 8, 20):
        camera = looking((0, -distance, 0), (0, 0, 1.5))
        frame = renderer.render(scene, camera)
        (left, row), (right, _) = np.rint(camera.project(wire[[0, -1]])[:, :2]).astype(int)
        widths = np.isfinite(frame.depth[: row + 2, left + 2 : right - 1]).sum(axis=0)
        assert widths.min() >= 1 and widths.max() <= 3
    assert frame.stats.triangles < 2000


def test_a_coarse_cut_lies_within_the_error_and_keeps_the_cover(renderer, surveyed):
    from scipy.ndimage import binary_dilation, binary_erosion
    from scipy.spatial import cKDTree

    asset, points = surveyed
    scene, camera = scene_of(asset), looking((50, -260, 160))
    coarse, fine = (renderer.render(scene, camera, max_error=px) for px in (2, 0))
    assert fine.stats.triangles == len(points) > 20 * coarse.stats.triangles
    covered, whole = np.isfinite(coarse.depth), np.isfinite(fine.depth)
    block = np.ones((5, 5), bool)
    assert (
        covered[binary_erosion(whole, block)].all() and binary_dilation(whole, block)[covered].all()
    )
    drawn = camera.unproject(np.indices(SIZE).T[covered], coarse.depth[covered])
    gaps = cKDTree(points.positions).query(drawn)[0]
    assert (gaps * camera.K[0, 0] / coarse.depth[covered]).max() < 2


def test_the_budget_and_waiting_change_no_pixel(make_renderer, baked):
    positions, colors, _, _ = survey(500_000)
    scene = scene_of(baked(vm.Points(positions, colors=colors)), vm.PointStyle(eye_dome=1))
    camera, small, large = looking((20, -90, 60)), make_renderer("4MiB"), make_renderer()
    tight, roomy = (each.render(scene, camera, SEEN) for each in (small, large))
    assert tight.stats.needed_bytes > 2 * small.budget
    assert np.array_equal(tight.depth, roomy.depth)
    is_tie = tight.point != roomy.point
    assert is_tie.mean() < 0.002 and np.array_equal(tight.color[~is_tie], roomy.color[~is_tie])
    live = settled(make_renderer(), scene, camera)
    assert np.array_equal(live.depth, large.render(scene, camera).depth)


def test_meshes_and_points_hide_each_other_exactly(renderer, surveyed, lumpy):
    camera, outputs = looking((20, -90, 60)), ("depth", "point", "face", "label")
    scene, meshes = scene_of(surveyed[0]), vm.Scene("z")
    cloud = renderer.render(scene, camera, SEEN)
    for each in (scene, meshes):
        each.add(square(30), translations([UTM]))
        each.add(lumpy[0], translations([UTM + 15], 12))
    both, alone = (renderer.render(each, camera, outputs) for each in (scene, meshes))
    assert np.array_equal(both.depth, np.minimum(cloud.depth, alone.depth))
    is_point = cloud.depth < alone.depth
    assert 0.05 < is_point.mean() < np.isfinite(cloud.depth).mean() - 0.03
    assert np.array_equal(both.point >= 0, is_point)
    assert np.array_equal(both.face >= 0, alone.depth < cloud.depth)
    assert np.array_equal(both.label[is_point], surveyed[1].classes[both.point[is_point]])


def test_hidden_classes_leave_the_rest_whole_at_every_level(renderer, surveyed):
    asset, points = surveyed
    scene = scene_of(asset, vm.PointStyle(size_px=1, hidden_classes=[5]))
    frame = renderer.render(scene, looking((20, -90, 60)), SEEN)
    is_tree = (points.classes == 5)[:, None]
    assert_is_the_projection(
        frame, np.where(is_tree, frame.camera.position * 2 - UTM, points.positions)
    )
    palette = [[9, 9, 9], [0, 0, 0], [7, 70, 170], [0, 0, 0], [0, 0, 0], [0, 255, 0]]
    scene.point_style = vm.PointStyle("class", palette, hidden_classes=[5], eye_dome=0)
    far = renderer.render(scene, looking((0, -1, 400)), max_error=3)
    assert (far.color[50:70, 70:90, :3] == palette[2]).all()


@pytest.mark.parametrize("color", ["height", "intensity"])
def test_colours_follow_a_value_between_its_limits(renderer, surveyed, color):
    asset, points = surveyed
    values, limits = points.positions[:, 2], (298, 310)
    if color == "intensity":
        values, limits = points.intensities, (500, 3000)
    style = vm.PointStyle(color, [[0, 0, 0], [255, 0, 0]], limits, eye_dome=0)
    frame = renderer.render(scene_of(asset, style), looking((20, -90, 60)), SEEN)
    covered = frame.point >= 0
    expected = np.interp(values[frame.point[covered]], limits, (0, 255))
    assert np.abs(frame.color[covered, 0] - expected).max() < 0.6


def test_eye_dome_lighting_darkens_points_behind_an_edge_and_no_mesh(renderer, baked):
    grid = np.indices((200, 200)).reshape(2, -1).T / 100 - 1
    step = np.column_stack([grid[:, 0], 0.5 * (grid[:, 0] > 0), grid[:, 1]])
    scene = scene_of(baked(vm.Points(step, colors=np.ones((len(step), 3)))))
    upright = np.array([[1, 0, 0, 0], [0, 0, -1, 2], [0, 1, 0, 0], [0, 0, 0, 1.0]])
    scene.add(square(9), upright)
    camera = looking((0.01, -3, 0), (0.01, 0, 0))
    plain = renderer.render(scene, camera)
    scene.point_style = vm.PointStyle(eye_dome=1)
    lit = renderer.render(scene, camera)
    is_darker = lit.color[..., 0] < plain.color[..., 0] - 40
    assert is_darker[40:80, 78:84].any(axis=1).all()
    assert not is_darker[40:80, 50:76].any() and not is_darker[40:80, 86:105].any()
    assert np.array_equal(lit.color[plain.depth > 4.9], plain.color[plain.depth > 4.9])


@pytest.mark.parametrize(
    ("limit", "value", "count"), [("_MAX_WINDOW_PIXELS", 5000, 1), ("_MAX_WINDOW_SIDE", 50, 8)]
)
@pytest.mark.parametrize("band_width", [160, 100])
def test_eye_dome_lighting_shows_no_seam_between_windows(
    renderer, surveyed, monkeypatch, limit, value, count, band_width
):
    scene, outputs = scene_of(surveyed[0], vm.PointStyle("height")), ("color", "pixel_counts")
    cameras = [looking((20, -90, 60 + view)) for view in range(count)]  # Eight are lent.
    whole = renderer.render_batch(scene, cameras, outputs)
    monkeypatch.setattr(views, limit, value)
    monkeypatch.setattr(views, "MAX_BAND_WIDTH", band_width)
    monkeypatch.setattr("vastmesh.render.frames.task.windows_of", views.windows_of.__wrapped__)
    tiled = renderer.render_batch(scene, cameras, outputs)
    assert tiled.stats.passes > whole.stats.passes
    assert np.array_equal(tiled.color, whole.color)
    assert np.array_equal(tiled.pixel_counts, whole.pixel_counts)


@pytest.mark.parametrize(
    "style", [ONE_PIXEL, vm.PointStyle(), vm.PointStyle(size=3, hidden_classes=5)]
)
def test_traced_points_are_the_rasterised_ones(make_renderer, surveyed, style):
    scene, camera = scene_of(surveyed[0], style), looking((20, -90, 60), size=(64, 48))
    traced, drawn = (make_renderer(trace=on).render(scene, camera, SEEN) for on in (True, False))
    assert traced.stats.rays and np.isfinite(drawn.depth).mean() > 0.2
    assert (traced.depth == drawn.depth).mean() > 0.998
    assert (traced.point == drawn.point).mean() > 0.99


def test_a_panorama_and_rays_meet_the_points(renderer, surveyed):
    asset, points = surveyed
    scene, eye = scene_of(asset), UTM + np.array([-20, -20, 9])
    camera = vm.Camera.equirectangular(looking((0, -1, 0), eye).world_to_camera, size=(64, 32))
    frame = renderer.render(scene, camera, ("distance", "point"))
    covered = frame.point >= 0
    assert covered[20:].all() and not covered[:10].any()
    distances = np.linalg.norm(points.positions[frame.point[covered]] - camera.position, axis=1)
    np.testing.assert_allclose(frame.distance[covered], distances, rtol=0.01)

    origins = UTM + np.column_stack(
        [np.random.default_rng(0).uniform(-45, 0, (500, 2)), [50] * 500]
    )
    scene.point_style = ONE_PIXEL
    hits = renderer.cast(scene, origins, [0, 0, -1], ("distance", "point"))
    offsets = origins - points.positions[hits.point]
    assert (hits.point >= 0).all() and np.hypot(*offsets.T[:2]).max() < 1
    np.testing.assert_allclose(hits.distance, offsets[:, 2], atol=1e-3)


def test_rays_meet_a_cloud_and_a_terrain_in_one_scene(make_renderer, surveyed):
    scene = scene_of(surveyed[0])
    scene.add(vm.Terrain(np.zeros((9, 9)), spacing=50, origin=UTM + np.array([-200, 200, -30])))
    origins = UTM + np.array([[-20, -20, 50], [150, 150, 50]])
    hits = make_renderer().cast(scene, origins, [0, 0, -1], ("distance", "point"))
    assert hits.point[0] >= 0 and hits.point[1] == -1
    heights = [surveyed[1].positions[hits.point[0], 2] - UTM[2], -30]
    np.testing.assert_allclose(50 - hits.distance, heights, atol=1e-3)


def test_a_rays_colour_does_not_depend_on_the_rays_beside_it(renderer, surveyed):
    scene = scene_of(surveyed[0], vm.PointStyle("height"))
    origins = UTM + np.random.default_rng(0).uniform((-45, -45, 50), (45, 45, 90), (99, 3))
    hits, backwards = (renderer.cast(scene, origins[::s], [0, 0, -1], "color") for s in (1, -1))
    assert len(np.unique(hits.color, axis=0)) > 5
    assert np.array_equal(hits.color, backwards.color[::-1])


def test_colours_by_height_follow_a_cloud_that_moves_between_views(renderer, surveyed):
    scene, camera = scene_of(surveyed[0], vm.PointStyle("height")), looking((20, -90, 60))

    def lifts():
        for height in (0, 9):
            scene.batches[0].update(transforms=translations([[0, 0, height]]))
            yield camera

    _, lifted = renderer.render_many(scene, lifts(), "color")
    assert np.array_equal(lifted.color, renderer.render(scene, camera, "color").color)


def test_a_cloud_takes_another_material_as_a_mesh_without_uvs_does(renderer, surveyed):
    scene, camera = scene_of(surveyed[0], ONE_PIXEL), looking((20, -90, 60), size=(32, 24))
    plain = renderer.render(scene, camera)
    white = vm.Texture(np.full((4, 4, 3), 255, np.uint8))
    scene.batches[0].material = vm.Material(base_color_texture=white, unlit=True)
    assert np.array_equal(renderer.render(scene, camera).color, plain.color)
    for alpha, depth in (0.6, plain.depth), (0.4, np.inf):
        scene.batches[0].material = vm.Material(base_color=(1, 1, 1, alpha), blend=True)
        assert (renderer.render(scene, camera, "depth").depth == depth).all()


def test_each_view_of_a_batch_sees_its_own_instance_of_a_cloud(renderer, surveyed):
    scene, camera = scene_of(surveyed[0], ONE_PIXEL), looking((20, -90, 60))
    shifts = np.array([[0, 0, 0], [11, 3, -2.0]])
    moves = {scene.batches[0]: translations(shifts)[:, None]}
    frames = renderer.render_batch(scene, [camera, camera], ("depth", "point"), transforms=moves)
    for frame, shift in zip(frames, shifts, strict=True):
        assert_is_the_projection(frame, surveyed[1].positions + shift)


def test_points_cast_shadows_and_do_not_shade_themselves(renderer, surveyed):
    scene, camera = scene_of(surveyed[0]), looking((0, -1, 110), size=(64, 48))
    scene.lighting = vm.Lighting(sun_direction=(1, 0, 1.2))
    frame = renderer.render(scene, camera, ("shadow", "position"))
    x, y, _ = np.moveaxis(frame.position - UTM, 2, 0)
    assert frame.shadow[(np.abs(x - 0) < 2) & (np.abs(y - 15) < 5)].mean() > 0.9
    assert frame.shadow[y < -5].mean() < 0.01


def test_what_a_cloud_lacks_is_named(renderer, baked, tmp_path):
    scene = scene_of(baked(vm.Points(np.eye(3)), point_indices=False))
    with pytest.raises(vm.InputError, match="point_indices=False"):
        renderer.render(scene, looking((0, -5, 0), (0, 0, 0)), "point")
    scene.point_style = vm.PointStyle("intensity")
    with pytest.raises(vm.InputError, match="no cloud in the scene has any"):
        renderer.render(scene, looking((0, -5, 0), (0, 0, 0)))
    for wrong in (
        {"size": 1, "size_px": 1},
        {"color": "x"},
        {"hidden_classes": [256]},
        {"size": -1},
    ):
        with pytest.raises(vm.InputError):
            vm.PointStyle(**wrong)


def test_a_scene_file_keeps_the_style(surveyed, tmp_path):
    for style in (
        vm.PointStyle("height", "magma", (1, 2), [5], 2),
        vm.PointStyle("class", np.eye(3, dtype=int)),
    ):
        scene_of(surveyed[0], style).save(tmp_path / "scene.json")
        assert vm.Scene.load(tmp_path / "scene.json").point_style == style
