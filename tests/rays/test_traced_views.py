"""Traced frames against rasterised ones, and the cameras that can only be traced."""

import copy

import numpy as np
import pytest
import trimesh
from support.rendering import assert_same_picture, pixel_centres, scene_of, settled, translations
from support.worlds import furnished_scene, noise_image, pyramid

import vastmesh as vm

OUTPUTS = ("color", "depth", "distance", "normal", "instance", "part", "face")
POSE = vm.Camera.look_at((30, 22, 75), (28, 5, 20)).world_to_camera
K = [[60, 0, 47.5], [0, 60, 35.5], [0, 0, 1]]


@pytest.fixture(scope="module")
def furnished(tmp_path_factory):
    """With cut-out cards, and a model of many parts."""
    folder = tmp_path_factory.mktemp("furnished")
    scene = furnished_scene(folder)
    scene.lighting, scene.grid = vm.Lighting(), None
    random, shape = np.random.default_rng(0), pyramid(textured=True)
    texture = vm.Texture(np.dstack([noise_image(16), noise_image(16, 1)[..., 0]]))
    material = vm.Material(base_color_texture=texture, alpha_cutoff=0.5)
    cards = vm.Mesh(shape.vertices, shape.faces, uvs=shape.uvs, material=material)
    scene.add(cards, translations(random.uniform(10, 50, (6, 3)) * [1, 0.3, 1], 9))
    parts = trimesh.Scene(
        [trimesh.creation.box(bounds=[c, c + 2]) for c in random.uniform(0, 12, (9, 3))]
    )
    parts.export(folder / "parts.glb")
    scene.add(
        vm.bake(folder / "parts.glb", folder / "parts.vmesh"),
        translations([[9, 2, 40], [40, 2, 40]]),
    )
    return scene


def test_a_traced_view_is_the_rasterised_one(make_renderer, furnished):
    cameras = [
        vm.Camera.from_opencv(K, POSE, (96, 72)).aimed((x, 22, 75), (28, 5, 20)) for x in (30, -9)
    ]
    traced, drawn = (
        list(make_renderer(trace=trace).render_many(furnished, cameras, OUTPUTS))
        for trace in (True, False)
    )
    assert traced[0].stats.rays and not drawn[0].stats.rays
    assert len(np.unique(drawn[0].instance)) > 100 and drawn[0].part.max() > 4
    for pair in zip(traced, drawn, strict=True):
        assert_same_picture(*pair)


def test_only_a_view_of_many_triangles_a_pixel_at_full_detail_is_traced(make_renderer, lumpy):
    renderer, scene = make_renderer(trace=None), scene_of(lumpy[0], translations(9 * np.eye(6, 3)))
    small, large = (vm.Camera.look_at((0, 0, 3), (0, 0, 0), size=(n, n)) for n in (32, 200))
    assert renderer.render(scene, small, max_error=0).stats.rays == 32 * 32
    assert not renderer.render(scene, small).stats.rays
    assert not renderer.render(scene, large, max_error=0).stats.rays


def test_given_rays_see_what_the_same_pinhole_sees(renderer, furnished):
    pinhole = vm.Camera.from_opencv(K, POSE, (96, 72))
    directions = pinhole.moved(np.eye(4)).unproject(pixel_centres(pinhole), 1.0)
    directions[0] = np.nan
    cameras = [vm.Camera.from_rays(directions, POSE), pinhole, pinhole]
    given, expected, _ = renderer.render_many(furnished, cameras, OUTPUTS)
    assert (given.instance[0] == -1).all()
    # Masks are sampled at their finest level, and a few rays graze edges.
    same = ((given.instance == expected.instance) & (given.face == expected.face))[1:]
    assert same.mean() > 0.97
    assert np.quantile(np.abs(given.normal - expected.normal)[1:][same], 0.99) < 1e-3
    assert np.median(np.abs(given.color.astype(int) - expected.color)[1:][same].max(axis=1)) <= 1
    for name in ("depth", "distance"):
        np.testing.assert_allclose(
            given.images[name][1:][same], expected.images[name][1:][same], rtol=1e-4
        )


def test_foliage_of_more_cells_than_the_pool_holds_gives_the_same_sweep(make_renderer, furnished):
    scene = copy.copy(furnished)
    ground = scene.batches[0].content
    scene.add(vm.Foliage.scatter(pyramid(), ground, 0.5, cell_size=3, scale=(0.5, 3)))
    lidar = vm.Camera.lidar(POSE, np.linspace(10, -25, 40), np.linspace(-50, 50, 64))
    small, large = (make_renderer(size).render(scene, lidar, OUTPUTS) for size in ("4MiB", "64MiB"))
    assert large.stats.pages.resident_by_kind[vm.PageKind.FOLIAGE] > 200
    for name in OUTPUTS:
        np.testing.assert_array_equal(small.images[name], large.images[name], name)


WIDE = {
    "panorama": vm.Camera.equirectangular(np.eye(4), (64, 32)),
    "fisheye": vm.Camera(
        [[14, 0, 31.5], [0, 14, 31.5], [0, 0, 1]], np.eye(4), (64, 64),
        lens=vm.Lens.of("fisheye", radial=[0.01], max_angle=110),
    ),
    "lidar": vm.Camera.lidar(np.eye(4), np.linspace(40, -40, 16), 64, max_distance=1.05),
}  # fmt: skip


@pytest.mark.parametrize("name", WIDE)
def test_wide_cameras_see_along_their_rays(renderer, lumpy, name):
    scene = scene_of(lumpy[0])
    cameras = [WIDE[name].aimed((0.1, 0, x), (1, 0.4, 0.2)) for x in (0, 0.2)]
    for camera, frame in zip(cameras, renderer.render_many(scene, cameras), strict=True):
        rays = camera.unproject(pixel_centres(camera), distance=1) - camera.position
        hits = renderer.cast(
            scene, camera.position, rays, "distance", 1.05 if name == "lidar" else 9
        )
        assert (
            list(frame.images) == ["color", "distance"] and np.isfinite(hits.distance).mean() > 0.5
        )
        np.testing.assert_allclose(frame.distance, hits.distance, rtol=1e-5)
    with pytest.raises(vm.InputError, match="distance"):
        renderer.render(scene, camera, "depth")


@pytest.mark.parametrize("kind", ["pinhole", "fisheye"])
def test_views_of_a_batch_see_their_own_worlds_lenses_and_lights(make_renderer, lumpy, kind):
    random, scene = np.random.default_rng(0), scene_of(lumpy[0], translations([[0, 0, 9]], 5))
    moving = [scene.add(lumpy[0], translations(np.zeros((n, 3)), 0.3)) for n in (1, 11)]
    matrices = translations(random.uniform(-2, 2, (3 * 12, 3)) + np.array([0, 0, 2]), 0.3).reshape(
        3, 12, 4, 4
    )
    transforms = dict(zip(moving, np.split(matrices, [1], axis=1), strict=True))
    focal = np.array([11.0, 12, 13]) * (1 if kind == "fisheye" else 2)
    cameras = [
        vm.Camera.from_opencv(
            [[f, 0, 20], [0, f, 20], [0, 0, 1]], np.eye(4), (40, 40), fisheye=kind == "fisheye"
        )
        for f in focal
    ]
    renderer, suns = make_renderer(trace=True), random.normal(size=(3, 3))
    outputs = ("color", "distance", "face", "instance")
    frames = renderer.render_batch(
        scene, cameras, outputs, transforms=transforms, sun_direction=suns
    )
    assert frames.stats.rays == 3 * 40 * 40 and len(np.unique(frames.instance)) > 10
    for view in (2, 1):
        for batch, own in transforms.items():
            batch.update(batch.ids, own[view])
        scene.lighting = vm.Lighting(sun_direction=suns[view])
        for name, image in renderer.render(scene, cameras[view], outputs).images.items():
            np.testing.assert_array_equal(frames.images[name][view], image, name)


def test_a_narrow_fisheye_is_not_traced_for_the_sake_of_a_wide_one(renderer, lumpy):
    K = [[[f, 0, 20], [0, f, 20], [0, 0, 1]] for f in (11.0, 40, 12)]
    cameras = vm.CameraArray.from_opencv(K, translations([[0, 0, 2]] * 3), (40, 40), fisheye=True)
    frames = renderer.render_batch(scene_of(lumpy[0]), cameras)
    assert frames.stats.rays == 2 * 40 * 40
    alone = renderer.render(scene_of(lumpy[0]), cameras[1], ("color", "distance"))
    assert np.array_equal(frames.distance[1], alone.distance)


def test_many_views_of_one_long_column_of_rays(renderer, lumpy):
    directions = np.full((4000, 1, 3), np.nan)
    directions[-1] = 0, 0, -1
    cameras = [vm.Camera.from_rays(directions, np.eye(4))] * 133
    distance = renderer.render_batch(scene_of(lumpy[0]), cameras).distance
    assert np.array_equal(np.isfinite(distance).nonzero()[1], [3999] * 133)


def test_an_interactive_panorama_becomes_the_finished_one(make_renderer, lumpy):
    scene, camera = scene_of(lumpy[0]), WIDE["panorama"]
    renderer = make_renderer()
    assert not renderer.render(scene, camera, wait=False).stats.complete
    expected = make_renderer().render(scene, camera)
    np.testing.assert_array_equal(settled(renderer, scene, camera).color, expected.color)
    renderer.release(scene)
    assert renderer.stats.pages.resident == 0


@pytest.mark.parametrize("centre", [(75.5, 50.0), (-20_000.0, 9_000.5)])
def test_slivers_cover_the_pixels_that_their_rays_hit(make_renderer, centre):
    """The rasteriser narrows each line of a tile by the edges, and must lose no pixel by that."""
    random, count = np.random.default_rng(1), 600
    pixels = random.integers(-40, 190, (count, 3, 2)).astype(float)
    share = random.uniform(-0.2, 1.2, (count, 1))
    widths = random.normal(size=(count, 2)) * 10 ** random.uniform(-5, 0.5, (count, 1))
    pixels[::3, 1, 0], pixels[1::3, 1, 1] = pixels[::3, 0, 0], pixels[1::3, 0, 1]
    pixels[:, 2] = share * pixels[:, 0] + (1 - share) * pixels[:, 1] + widths
    depths = random.uniform(1, 3, (count, 3, 1))
    corners = np.concatenate([(pixels - centre) / 8192, np.ones((count, 3, 1))], axis=2) * depths
    mesh = vm.Mesh(corners.reshape(-1, 3).astype(np.float32), np.arange(3 * count).reshape(-1, 3))
    intrinsics = [[8192, 0, centre[0]], [0, 8192, centre[1]], [0, 0, 1]]
    camera = vm.Camera.from_opencv(intrinsics, np.eye(4), (150, 100))
    traced, drawn = (
        make_renderer(trace=trace).render(scene_of(mesh), camera, ("depth", "face"))
        for trace in (True, False)
    )
    assert traced.stats.rays and len(np.unique(drawn.face)) > 150
    assert np.array_equal(traced.depth, drawn.depth)
