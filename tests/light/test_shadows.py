"""The sun's shadows. Every scene holds an asset and a mesh, so that the tests share shaders."""

from dataclasses import replace

import numpy as np
import pytest
from support.light import Oracle, terrain_triangles
from support.rendering import cube, pixel_centres, settled, square, translations

import vastmesh as vm
from vastmesh.render.rays.bands import Bands

OUTPUTS = ("color", "shadow", "depth")
SUN = (0.8, 0.3, 0.45)
CAMERA = vm.Camera.look_at((1, -4, 2.5), (-0.8, 0, -0.5), up="z", size=(97, 73))
FLOOR = vm.Mesh(square(6).vertices - (0, 0, 1.2), square().faces)


def lit_scene(*models, sun=SUN, offset=(0, 0, 0)):
    scene = vm.Scene("z", lighting=vm.Lighting(sun, ambient=0, shadows=vm.Shadows()))
    batches = [scene.add(model, translations([offset])) for model in models]
    batches[0].casts_shadows = True  # The shaders of a batch with overrides, for all tests.
    return scene, batches


@pytest.fixture(scope="module")
def oracle(lumpy):
    ball = lumpy[1]
    faces = np.r_[ball.faces, FLOOR.faces + len(ball.vertices)]
    return Oracle(np.r_[ball.vertices, FLOOR.vertices], faces)


@pytest.mark.parametrize("sun", [SUN, (-0.2, -1, 0.08), (0, 0, 1)])
def test_edges_lie_within_a_pixel_of_embrees(renderer, lumpy, oracle, sun):
    frame = renderer.render(lit_scene(lumpy[0], FLOOR, sun=sun)[0], CAMERA, OUTPUTS)
    truth, is_wrong = oracle.compare(CAMERA, frame.shadow, sun=sun)
    assert 0.02 < truth.mean() < 0.95 and is_wrong.mean() <= 1e-3
    assert (frame.shadow == truth).mean() > 0.99
    assert not frame.color[frame.shadow, :3].any()
    assert not frame.shadow[np.isinf(frame.depth)].any()


def test_at_full_detail_every_pixel_is_embrees_at_map_coordinates_too(renderer, lumpy, oracle):
    offset = np.array([4e5, 5e6, 300])
    pose = CAMERA.world_to_camera @ translations([-offset])[0]
    scene, _ = lit_scene(lumpy[0], FLOOR, offset=offset)
    frame = renderer.render(scene, vm.Camera(CAMERA.K, pose, CAMERA.size), OUTPUTS, max_error=0)
    assert (frame.shadow != oracle.shadow(CAMERA, pixel_centres(CAMERA), SUN)[1]).sum() <= 3


def test_hills_under_a_low_sun_have_their_share_of_shadow(renderer):
    x, y = np.indices((200, 200))
    heights = 60 * np.sin(x / 9) * np.sin(y / 13) + 8 * np.sin(x / 2.1 + y / 1.7)
    terrain, sun = vm.Terrain(heights.astype("f4"), spacing=50), (1, 0.5, 0.09)
    scene, _ = lit_scene(terrain, square(1e-3), sun=sun)
    camera = vm.Camera.look_at((5e3, -12e3, 5e3), (5e3, -6e3, 0), up="z", size=(240, 180))
    shadow = renderer.render(scene, camera, OUTPUTS).shadow
    truth, is_wrong = Oracle(*terrain_triangles(terrain)).compare(camera, shadow, sun=sun)
    assert is_wrong.mean() <= 1e-3
    # These ripples are an eighth of a pixel high, so the default error rounds them off a little.
    assert shadow[~truth.mask].mean() == pytest.approx(truth.mean(), rel=0.1)
    finer = renderer.render(scene, camera, OUTPUTS, max_error=0.25).shadow
    assert finer[~truth.mask].mean() == pytest.approx(truth.mean(), rel=0.005)


@pytest.mark.parametrize("kind", ["alone", "around another", "plant"])
def test_a_coarse_cut_does_not_shade_itself(renderer, tmp_path, kind):
    points, faces = cube(40)
    ball = vm.Mesh(points / np.linalg.norm(points, axis=1, keepdims=True), faces)
    asset = vm.bake(ball, tmp_path / "ball.vmesh")
    scene, _ = lit_scene(FLOOR)
    places = [(9, 9, 0), (0, 0, 0), (-9, 9, 0)]
    scene.add(vm.Foliage(asset, places) if kind == "plant" else asset)
    if kind == "around another":  # Its coarse cut shows through in places.
        turned = [[0.6, -0.8, 0, 0], [0.8, 0.6, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]
        scene.add(asset, np.diag([0.998, 0.998, 0.998, 1]) @ turned)
    frame = renderer.render(scene, CAMERA, OUTPUTS, max_error=4)
    points = CAMERA.unproject(pixel_centres(CAMERA), np.minimum(frame.depth, 99))
    faces_the_sun = (np.linalg.norm(points, axis=-1) < 1.1) & (points @ SUN > 0.25)
    assert faces_the_sun.sum() > 200 and not frame.shadow[faces_the_sun].any()


@pytest.mark.parametrize("is_baked", [False, True])
def test_no_sun_gets_into_a_closed_box(renderer, lumpy, tmp_path, is_baked):
    box = vm.Mesh(*cube(20))
    scene, _ = lit_scene(vm.bake(box, tmp_path / "box.vmesh") if is_baked else box, FLOOR)
    scene.add(lumpy[0], translations([[9, 0, 0]]))
    camera = vm.Camera.look_at((0.7, 0.8, 0.1), (-1, -1, 0), up="z", fov_y=110, size=(200, 150))
    assert renderer.render(scene, camera, OUTPUTS).shadow.all()


def test_a_crate_on_a_vast_floor_has_a_shadow_of_the_right_length(renderer, lumpy):
    scene, _ = lit_scene(square(5e4), vm.Mesh(*cube()), sun=(2, 0, 1))
    scene.add(lumpy[0], translations([[0, 90, 0]]))
    frame = renderer.render(scene, CAMERA, OUTPUTS)
    x, y, z = np.moveaxis(CAMERA.unproject(pixel_centres(CAMERA), frame.depth.clip(0, 99)), -1, 0)
    on_floor = (np.abs(z) < 1e-3) & (np.abs(y) < 20)
    expected = (x > -3) & (x < 0) & (np.abs(y) < 1)
    assert expected[on_floor].sum() > 50 and np.array_equal(
        frame.shadow[on_floor], expected[on_floor]
    )


def test_the_budget_changes_no_shadow(make_renderer, huge):
    scene, _ = lit_scene(huge, FLOOR)
    roomy, small = (
        make_renderer(budget).render(scene, CAMERA, OUTPUTS, max_error=0.1)
        for budget in ("64MiB", "1536KiB")
    )
    assert small.stats.pages.evicted > 30
    assert np.array_equal(small.shadow, roomy.shadow) and np.array_equal(small.color, roomy.color)


def test_lit_pixels_look_as_without_shadows_and_distance_limits_colour_alone(renderer, lumpy):
    scene, _ = lit_scene(lumpy[0], FLOOR)
    frames = {}
    for shadows in (None, vm.Shadows(), vm.Shadows(distance=6)):
        scene.lighting = vm.Lighting(SUN, shadows=shadows)
        frames[shadows and shadows.distance, bool(shadows)] = renderer.render(
            scene, CAMERA, OUTPUTS
        )
    plain, full, near = frames.values()
    assert np.array_equal(plain.shadow, full.shadow) and np.array_equal(near.shadow, full.shadow)
    assert np.abs(full.color - plain.color.astype(int))[~full.shadow].max() <= 1
    expected = np.where((near.depth <= 6)[..., None], full.color, plain.color)
    assert np.abs(near.color - expected.astype(int)).max() <= 1
    assert (near.color != full.color).any() and (near.color < plain.color - 9).any()


def test_a_batch_may_cast_none_and_still_receives(renderer, lumpy, tmp_path):
    scene, (ball, floor) = lit_scene(lumpy[0], FLOOR)
    floor.casts_shadows = False
    before = renderer.render(scene, CAMERA, OUTPUTS)
    ball.casts_shadows = False
    scene.save(tmp_path / "scene.json")
    after = renderer.render(vm.Scene.load(tmp_path / "scene.json"), CAMERA, OUTPUTS)
    points = CAMERA.unproject(pixel_centres(CAMERA), np.minimum(after.depth, 99))
    on_floor = np.abs(points[..., 2] + 1.2) < 1e-3
    assert before.shadow[on_floor].sum() > 100 and not after.shadow[on_floor].any()
    assert after.shadow[~on_floor].any()  # The side that faces away.
    with pytest.raises(vm.InputError, match="casts_shadows"):
        ball.casts_shadows = "no"


def test_each_view_of_a_batch_has_its_own_sun_and_instances(renderer, lumpy):
    scene, (ball, _) = lit_scene(lumpy[0], FLOOR)
    suns = np.array([SUN, (-1, 0, 1), (0, 1, 0.3)])
    places = translations([[0, 0, 0], [-1, 0.5, 0.3], [0.5, 1, 0]])
    frames = renderer.render_batch(
        scene, [CAMERA] * 3, OUTPUTS, transforms={ball: places[:, None]}, sun_direction=suns
    )

    def edited():
        for sun, place in zip(suns, places, strict=True):
            ball.update(transforms=place)
            scene.lighting = replace(scene.lighting, sun_direction=sun)
            yield CAMERA

    many = list(renderer.render_many(scene, edited(), OUTPUTS))
    assert many[0].stats.views == 3
    for view, camera in enumerate(edited()):
        alone = renderer.render(scene, camera, OUTPUTS)
        for frame in (frames[view], many[view]):
            assert np.array_equal(frame.shadow, alone.shadow)
            assert np.array_equal(frame.color, alone.color)


def test_rays_pass_over_foliage_that_is_too_far_from_the_camera(renderer):
    """The camera sees the far floor, but only the plants within its cull distance."""
    scene, _ = lit_scene(square(200))
    positions = np.random.default_rng(0).uniform(-200, 200, (20_000, 3)) * (1, 1, 0) + (0, 0, 0.3)
    scene.add(vm.Foliage(square(0.4), positions, cell_size=20), cull=vm.CullSettings(15))
    low = vm.Camera.look_at((0, 0, 8), (0, 20, 0), up="z", size=CAMERA.size)
    frame = renderer.render(scene, low, "shadow")
    assert frame.shadow.any() and frame.stats.pages.resident_by_kind[vm.PageKind.FOLIAGE] <= 6


def test_a_panorama_and_rays_have_shadows(renderer, lumpy, oracle):
    scene, _ = lit_scene(lumpy[0], FLOOR)
    panorama = vm.Camera.equirectangular(CAMERA.world_to_camera, size=(128, 64))
    frame = renderer.render(scene, panorama, ("color", "shadow"))
    truth = oracle.shadow(panorama, pixel_centres(panorama), SUN)[1]
    assert truth.sum() > 50 and (frame.shadow != truth).sum() <= 2
    assert not frame.color[frame.shadow, :3].any()
    ways = panorama.unproject(pixel_centres(panorama), np.ones((64, 128))) - panorama.position
    hits = renderer.cast(scene, panorama.position + 0.5 * ways, ways, ("color", "shadow"))
    assert (hits.shadow != truth).sum() <= 2 and not hits.color[hits.shadow, :3].any()


def test_passes_cut_into_bands_give_the_same_picture(renderer, lumpy, monkeypatch):
    scene, _ = lit_scene(lumpy[0], FLOOR)
    panorama = vm.Camera.equirectangular(CAMERA.world_to_camera, size=(128, 64))
    for camera, outputs in (CAMERA, OUTPUTS), (panorama, ("color", "shadow")):
        whole = renderer.render(scene, camera, outputs)
        with monkeypatch.context() as patch:
            patch.setattr(Bands, "length", lambda *_: 1111)
            cut = renderer.render(scene, camera, outputs)
        assert cut.stats.passes >= 2 * whole.shadow.size / 1111
        assert np.array_equal(cut.color, whole.color) and np.array_equal(cut.shadow, whole.shadow)


def test_samples_soften_a_shadows_edge_as_a_larger_picture_does(renderer, lumpy):
    scene, _ = lit_scene(lumpy[0], FLOOR)
    small = CAMERA.resized((48, 36))
    frame = renderer.render(scene, small, OUTPUTS, samples=9)
    sharp = renderer.render(scene, small, OUTPUTS)
    large = renderer.render(scene, small.resized((192, 144)), OUTPUTS)
    light = [(each.color[..., 0] / 255) ** 2.2 for each in (frame, sharp, large)]
    expected = light[2].reshape(36, 4, 48, 4).mean(axis=(1, 3))
    assert np.abs(light[0] - expected).mean() < 0.4 * np.abs(light[1] - expected).mean()
    assert np.array_equal(frame.shadow, sharp.shadow)


def test_a_view_without_room_for_its_rays_keeps_its_maps_and_stops_loading(make_renderer, huge):
    scene, _ = lit_scene(huge, FLOOR)
    scene.lighting = replace(scene.lighting, shadows=vm.Shadows(resolution=64))
    renderer, camera, states = make_renderer("1216KiB"), CAMERA.resized((200, 150)), []
    while len(states) < 5 or len(set(states[-5:])) > 1 or states[-1][1]:
        frame = renderer.render(scene, camera, OUTPUTS[::2], wait=False)
        stats = frame.stats
        assert frame.color[..., 3].all()  # Every pixel is shaded, by maps or by rays.
        states.append((stats.pages.loaded, stats.missing_pages, stats.passes))
        assert len(states) < 60 and not stats.complete
    assert max(passes for _, _, passes in states) > stats.passes == 2


def test_shadow_maps_can_be_kept_at_rest(make_renderer, lumpy):
    scene, _ = lit_scene(lumpy[0], FLOOR)
    renderer = make_renderer()
    finished = renderer.render(scene, CAMERA, "color", keep_shadow_maps=True)
    assert np.array_equal(finished.color, renderer.render(scene, CAMERA, "color").color)
    kept = settled(renderer, scene, CAMERA, "color", keep_shadow_maps=True)
    again = renderer.render(scene, CAMERA, "color", wait=False, keep_shadow_maps=True)
    assert again.stats.complete and np.array_equal(again.color, kept.color)
    assert not np.array_equal(again.color, finished.color)
    assert np.array_equal(settled(renderer, scene, CAMERA, "color").color, finished.color)


def test_an_interactive_view_has_shadow_maps_until_it_rests(make_renderer, lumpy):
    scene, _ = lit_scene(lumpy[0], FLOOR)
    renderer, finished = make_renderer(), make_renderer().render(scene, CAMERA, OUTPUTS)
    assert np.array_equal(settled(renderer, scene, CAMERA, OUTPUTS).color, finished.color)
    moved = CAMERA.resized((98, 74))
    for _ in range(2):  # The second finds its pages there.
        scene.lighting = replace(scene.lighting, sun_color=np.add(scene.lighting.sun_color, 1e-6))
        moving = renderer.render(scene, moved, OUTPUTS[::2], wait=False)
        assert not moving.stats.complete
    is_dark = [
        frame.color[..., 0] < 20 for frame in (moving, renderer.render(scene, moved, OUTPUTS))
    ]
    assert 0.9 < (is_dark[0] == is_dark[1]).mean() < 1


def test_a_moving_view_keeps_its_maps_for_as_long_as_they_serve(make_renderer, lumpy):
    scene, (ball, _) = lit_scene(lumpy[0], FLOOR)
    renderer, fresh = make_renderer(), make_renderer()

    def passes_at(x):
        camera = CAMERA.aimed((x + 1, -4, 2.5), (x - 0.8, 0, -0.5), up="z")
        frame = renderer.render(scene, camera, OUTPUTS[::2], wait=False)
        own = settled(fresh, scene, camera, OUTPUTS[::2], keep_shadow_maps=True)
        assert (np.abs(frame.color - own.color.astype(int)) > 40).mean() < 2e-3
        assert not frame.stats.complete
        return frame.stats.passes

    for each in fresh, renderer:
        settled(each, scene, CAMERA, OUTPUTS[::2], keep_shadow_maps=True)
    passes_at(0.001)
    assert [passes_at(x) for x in (0.0015, 0.002, 0.3, 0.301)] == [1, 1, 2, 1]
    ball.update(transforms=translations([[0.3, 0.2, 0]]))
    assert passes_at(0.302) == 2
    scene.lighting = replace(scene.lighting, sun_direction=(0.7, 0.5, 0.45))
    assert passes_at(0.303) == 2
    ball.sway = 0.2
    counts = []
    for step, scene.time in enumerate((0, 1e-4, 0.5)):
        counts.append(passes_at(0.304 + 0.001 * step))
    assert counts == [2, 1, 2]


def test_a_view_whose_pages_were_dropped_is_finished_again(make_renderer, huge):
    scene, _ = lit_scene(huge, FLOOR)
    renderer = make_renderer()
    first = settled(renderer, scene, CAMERA, OUTPUTS[::2])
    budget = renderer.budget
    renderer.budget = (renderer.stats.pages.pinned + 16) << 16
    assert renderer.stats.pages.resident < first.stats.pages.resident
    renderer.budget = budget
    assert np.array_equal(settled(renderer, scene, CAMERA, OUTPUTS[::2]).color, first.color)


def test_a_moving_section_has_shadow_maps_too(renderer, lumpy):
    scene, _ = lit_scene(lumpy[0], FLOOR)
    scene.section = vm.SectionPlane((0, 0, 5), (0, 0, 1))
    settled(renderer, scene, CAMERA, OUTPUTS[::2])
    scene.section = vm.SectionPlane((0, 0, 6), (0, 0, 1))  # It needs the same pages.
    assert not renderer.render(scene, CAMERA, OUTPUTS[::2], wait=False).stats.complete
