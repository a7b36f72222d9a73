"""The budget, the work lists, occlusion and history change the time, and never the picture."""

import logging

import numpy as np
import pytest
from support.rendering import (
    assert_same_picture,
    cube,
    lumpy_ball,
    ray_cast,
    scene_of,
    settled,
    share_that_agrees,
    square,
    translations,
)

import vastmesh as vm
from vastmesh.gpu import Device
from vastmesh.render.frames.counters import FrameCounters

SIZE = (200, 150)
ALL = ("color", "depth", "normal", "instance")


def without_64_bit_atomics():
    return Device(borrow=vm.list_adapters()[0].handle.request_device_sync())


def crowd(count, seed=0):
    return translations(np.random.default_rng(seed).uniform(-5, 5, (count, 3)))


@pytest.mark.parametrize("distance", [2.2, 60])
def test_a_mesh_many_times_the_budget_is_drawn_whole(make_renderer, huge, distance, caplog):
    camera = vm.Camera.look_at((0, 0.6 * distance, 0.8 * distance), (0, 0, 0), size=SIZE)
    scene, outputs = scene_of(huge), ("color", "depth", "face")
    expected = make_renderer("1GiB").render(scene, camera, outputs)
    with caplog.at_level(logging.WARNING, "vastmesh"):
        frame = make_renderer("4MiB").render(scene, camera, outputs)
    assert_same_picture(frame, expected)
    assert frame.stats.complete and frame.stats.passes > 2
    assert frame.stats.pages.loaded_bytes > 4 << 20 >= frame.stats.memory.page_pool
    assert not caplog.records


def test_a_pool_beyond_the_binding_limit_is_split(huge, make_renderer):
    device = Device()
    device.binding_limit_bytes = 8 << 20
    camera = vm.Camera.look_at((0, 0, 3), (0, 0, 0), size=SIZE)
    frame = make_renderer("64MiB", device=device).render(scene_of(huge), camera, max_error=0)
    assert frame.stats.pages.resident_bytes > device.binding_limit_bytes
    assert_same_picture(frame, make_renderer().render(scene_of(huge), camera, max_error=0))


def test_instances_beyond_the_binding_limit_are_split(make_renderer):
    device = Device()
    device.binding_limit_bytes = 4 << 20
    places = np.random.default_rng(0).uniform(-400, 400, (300_000, 3))
    scene = vm.Scene()
    batch = scene.add(vm.Mesh(*cube()), translations(places), cull=vm.CullSettings(60))
    camera = vm.Camera.look_at((0, 0, 0), (0, 0, 1), size=SIZE)
    split = make_renderer(device=device)
    split.render(scene, camera)
    batch.update(batch.ids[::997], translations(places[::997] / 12))
    frame = split.render(scene, camera, ALL)
    assert frame.instance.max() > 280_000
    assert_same_picture(frame, make_renderer().render(scene, camera, ALL))


def test_a_pool_that_the_device_cannot_hold_is_refused_by_name(make_renderer, lumpy):
    with pytest.raises(vm.DeviceError, match="100 GiB for the page pool"):
        make_renderer("100GiB").load(lumpy[0])


def test_short_work_lists_take_more_passes(make_renderer, lumpy):
    scene = scene_of(lumpy[0], crowd(3))
    scene.add(vm.Mesh(*cube(2)), crowd(1500, 1) * [1, 1, 1, 1] @ np.diag([0.2, 0.2, 0.2, 1]))
    scene.add(lumpy_ball(60))
    camera = vm.Camera.look_at((2, 3, 11), (0, 0, 0), size=SIZE)
    expected = make_renderer().render(scene, camera, ALL, max_error=0)
    frame = make_renderer(queue_limit=256).render(scene, camera, ALL, max_error=0)
    assert frame.stats.passes > 10
    assert_same_picture(frame, expected)


def test_one_cluster_of_more_tiles_than_a_list_holds_takes_more_passes(make_renderer):
    layers = square(9).vertices + np.outer(np.linspace(-1, 0, 60), [0, 0, 1])[:, None]
    faces = square().faces + 4 * np.arange(60)[:, None, None]
    scene = scene_of(vm.Mesh(layers.reshape(-1, 3), faces.reshape(-1, 3)))
    camera = vm.Camera.look_at((0, 0, 3), (0, 0, 0), size=SIZE)
    frame = make_renderer(queue_limit=256).render(scene, camera, ("depth", "face"))
    assert frame.stats.passes > 8 and (frame.depth == 3).all() and frame.face.min() == 118


def test_occlusion_culling_changes_no_pixel(make_renderer, lumpy):
    scene = scene_of(lumpy[0], crowd(150))
    scene.add(square(3), translations([[0, 0, 5.5]]))
    culling, plain = make_renderer(), make_renderer(occlusion=False)
    eyes = [(0, 0, 9), (0, 0, 9), (0.3, 0.1, 9.2), *[(9, 4, -7)] * 3, (0.5, 0.5, 0.5), (0, 0, 9)]
    savings = []
    for eye in eyes:
        camera = vm.Camera.look_at(eye, (0, 0, 0), size=SIZE)
        frame, expected = (r.render(scene, camera, ALL) for r in (culling, plain))
        assert_same_picture(frame, expected)
        savings.append(frame.stats.triangles / expected.stats.triangles)
    assert savings[1] < 0.2 and savings[2] < 0.4 and savings[5] < 0.8


def test_an_occluder_that_vanishes_uncovers_what_it_hid(renderer, make_renderer, lumpy):
    scene = scene_of(lumpy[0], crowd(20))
    wall = scene.add(square(30), translations([[0, 0, 8]]))
    camera = vm.Camera.look_at((0, 0, 12), (0, 0, 0), size=SIZE)
    for _ in range(3):
        hidden = renderer.render(scene, camera)
    assert hidden.stats.triangles == 2
    scene.remove(wall)
    assert_same_picture(renderer.render(scene, camera), make_renderer().render(scene, camera))


def test_32_bit_atomics_give_the_same_picture(make_renderer, lumpy):
    device = without_64_bit_atomics()
    assert "shader-int64" not in device.wgpu.features
    scene = scene_of(lumpy[0], crowd(30))
    scene.add(vm.Mesh(*cube()), np.diag([20, 20, 20, 1.0]))
    narrow, wide = make_renderer("2MiB", device=device), make_renderer()
    for eye in [(0, 0, 9), (1, 0, 9), (3, 3, 3)]:
        camera = vm.Camera.look_at(eye, (0, 0, 0), size=SIZE)
        assert_same_picture(*(r.render(scene, camera, ALL, max_error=0.1) for r in (narrow, wide)))


def test_32_bit_atomics_finish_textures_that_exceed_the_budget(make_renderer, monkeypatch):
    image = np.random.default_rng(0).integers(0, 256, (1536, 1536, 4), np.uint8)
    textures = {f"{role}_texture": vm.Texture(image.copy()) for role in ("base_color", "emissive")}
    scene = scene_of(square(material=vm.Material(emissive=(0.2, 0.2, 0.2), **textures)))
    camera = vm.Camera.look_at((0.1, -0.6, 1.2), (0, 0, 0), size=(640, 640))
    expected = make_renderer("64MiB").render(scene, camera)
    add = FrameCounters.add

    def add_unless_endless(counters, *arguments):
        assert counters.passes < 200
        add(counters, *arguments)

    monkeypatch.setattr(FrameCounters, "add", add_unless_endless)
    frame = make_renderer("1536KiB", device=without_64_bit_atomics()).render(scene, camera)
    assert frame.stats.passes > 3
    assert_same_picture(frame, expected)


@pytest.mark.parametrize("has_subgroups", [False, True])
def test_the_thread_layouts_for_gpus_and_cpus_give_the_same_picture(
    make_renderer, gpu, lumpy, has_subgroups
):
    other = Device()
    other.is_cpu, other.has_subgroups = not gpu.is_cpu, has_subgroups and gpu.has_subgroups
    random = np.random.default_rng(0)
    corners = random.uniform(-3, 3, (12_000, 1, 3)) + random.normal(0, 0.3, (12_000, 3, 3))
    shards = vm.Mesh(corners.reshape(-1, 3), np.arange(36_000).reshape(-1, 3))
    camera = vm.Camera.look_at((1, 2, 9), (0, 0, 0), size=(203, 149))
    for scene in (scene_of(vm.Mesh(*cube()), crowd(3)), scene_of(shards), scene_of(lumpy[0])):
        frames = [make_renderer(device=each).render(scene, camera, ALL) for each in (gpu, other)]
        assert np.isfinite(frames[0].depth).any()
        assert_same_picture(*frames)
    # At full detail its clusters are a few pixels wide, and a GPU sieves their triangles.
    frames = [make_renderer(device=d).render(scene, camera, ALL, max_error=0) for d in (gpu, other)]
    assert_same_picture(*frames)
    cameras = vm.Camera.orbit(scene.bounds, 3, (48, 40))
    sets = [list(make_renderer(device=each).render_many(scene, cameras)) for each in (gpu, other)]
    for frames in zip(*sets, strict=True):
        assert frames[0].stats.views == 3
        assert_same_picture(*frames)


def test_interactive_frames_sharpen_into_the_finished_one(make_renderer, huge):
    scene, camera = scene_of(huge), vm.Camera.look_at((0, 0, 0.2), (1, 0, 0), size=SIZE)
    renderer = make_renderer()
    first = renderer.render(scene, camera, wait=False, max_error=0.05)
    assert not first.stats.complete and first.stats.missing_pages > 0
    assert np.isfinite(first.depth).all() and first.stats.error_px > 1
    last = settled(renderer, scene, camera, max_error=0.05)
    assert first.stats.triangles < last.stats.triangles and last.stats.error_px == 0.05
    assert_same_picture(last, make_renderer().render(scene, camera, max_error=0.05))


def test_an_interactive_frame_goes_coarser_and_has_no_hole(make_renderer, huge):
    scene, renderer = scene_of(huge), make_renderer("2MiB")
    renderer.load(scene)
    for step in range(60):
        target = (np.cos(min(step, 25) / 4), 0.2, np.sin(min(step, 25) / 4))
        camera = vm.Camera.look_at((0, 0, 0), target, fov_y=100, size=(96, 72))
        if step == 12:  # leaves pages resident without their parents
            renderer.render(scene, camera, "depth", max_error=0)
        frame = renderer.render(scene, camera, "depth", wait=False, max_error=0)
        assert np.isfinite(frame.depth).all() and not frame.stats.complete
        assert frame.stats.pages.resident_bytes <= 2 << 20
    assert frame.stats.triangles > 5000


def test_a_large_image_is_drawn_in_windows(renderer, lumpy):
    camera = vm.Camera.orthographic((0, 0, 5), (0, 0, 0), height=0.002, size=(20_000, 20))
    frame = renderer.render(scene_of(lumpy[0]), camera, ("depth", "face"))
    source = lumpy[0].extract()
    depth, face = ray_cast(source.vertices, source.faces, camera)
    assert share_that_agrees(frame.depth, depth, 1e-5) > 0.999
    assert (frame.face == face).mean() > 0.995
    assert frame.stats.memory.targets < 8 * 20_000 * 20
