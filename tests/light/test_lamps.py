"""Point and spot lights. The scenes hold an asset and a mesh, as in test_shadows.py."""

from dataclasses import replace

import numpy as np
import pytest
from support.light import Oracle
from support.rendering import pixel_centres, square, translations

import vastmesh as vm

OUTPUTS = ("color", "shadow", "depth", "radiance")
CAMERA = vm.Camera.look_at((1, -4, 2.5), (-0.8, 0, -0.5), up="z", size=(97, 73))
MATTE = vm.Material(roughness=1)
FLOOR = vm.Mesh(square(6).vertices - (0, 0, 1.2), square().faces, material=MATTE)


def dark_scene(ball, *lamps, offset=(0, 0, 0)):
    scene = vm.Scene(
        "z", lighting=vm.Lighting(sun_color=0, ambient=0, background=(0, 0, 0), lamps=lamps)
    )
    scene.add(ball, translations([offset]))
    scene.add(FLOOR).casts_shadows = True
    return scene


def floor_light(renderer, ball, *lamps):
    """Return the red light on the bare floor, and its points."""
    frame = renderer.render(dark_scene(ball, *lamps, offset=(0, 0, -9)), CAMERA, OUTPUTS)
    points = CAMERA.unproject(pixel_centres(CAMERA), frame.depth.clip(0, 99))
    on_floor = np.abs(points[..., 2] + 1.2) < 1e-3
    return frame.radiance[on_floor, 0], points[on_floor]


def test_lamps_fall_off_as_in_gltf_and_add_up(renderer, lumpy):
    point = vm.PointLight((-1, 0, 0), color=(3, 0, 0), range=4)
    spot = vm.SpotLight((1, 1, 1), (-1, -1, -2), color=5, angle=30, softness=0.5)
    light, points = floor_light(renderer, lumpy[0], point, spot)
    ways = [np.subtract(lamp.position, points) for lamp in (point, spot)]
    distances = np.linalg.norm(ways, axis=-1)
    shares = [way[:, 2] / distance**3 for way, distance in zip(ways, distances, strict=True)]
    cosines = ways[1] @ [1, 1, 2] / distances[1] / 6**0.5
    outer, inner = np.cos(np.radians([30, 15]))
    expected = 3 * shares[0] * (1 - (distances[0] / 4) ** 4).clip(0)
    expected += 5 * shares[1] * ((cosines - outer) / (inner - outer)).clip(0, 1) ** 2
    assert expected.max() > 2 and (expected == 0).any()
    assert light == pytest.approx(expected, rel=0.06, abs=1e-4)  # Matte paint has a little sheen.


@pytest.mark.parametrize("position", [(2.5, 0.5, 1.5), (0.2, -1.25, 0.3)])
def test_a_lamps_shadow_lies_within_a_pixel_of_embrees(renderer, lumpy, position):
    ball = lumpy[1]
    oracle = Oracle(
        np.r_[ball.vertices, FLOOR.vertices], np.r_[ball.faces, FLOOR.faces + len(ball.vertices)]
    )
    unused = [vm.PointLight((0, 0, -50), range=1)] * 17  # The lamp's state lies in a second word.
    frames = [
        renderer.render(
            dark_scene(lumpy[0], *unused, vm.PointLight(position, shadows=on)), CAMERA, OUTPUTS
        )
        for on in (True, False)
    ]
    is_dark, is_facing = frames[0].radiance[..., 0] == 0, frames[1].radiance[..., 0] > 0
    truth, is_wrong = oracle.compare(CAMERA, is_dark, lamp=position)
    assert (is_dark & is_facing).sum() > 200 and is_wrong[is_facing].mean() <= 1e-3
    assert (is_dark == truth)[is_facing].mean() > 0.99


def test_a_lamp_on_a_wall_shines_and_the_budget_changes_nothing(make_renderer, huge):
    scene = dark_scene(huge, vm.PointLight((0, -3, -1.2), color=9), vm.PointLight((2, 0, 1)))
    roomy, small = (
        make_renderer(budget).render(scene, CAMERA, OUTPUTS) for budget in ("64MiB", "1536KiB")
    )
    assert small.stats.pages.evicted > 10 and np.array_equal(small.radiance, roomy.radiance)
    x, y = CAMERA.project((0, -1, 0)).round().astype(int)
    assert roomy.radiance[y, x, 0] > 0.3


def test_a_lamp_on_the_camera_moves_with_each_view(renderer, lumpy):
    torch = vm.SpotLight((0.8, -0.2, 0), color=20, angle=20, on_camera=True)
    scene = dark_scene(lumpy[0], torch)
    cameras = [CAMERA, vm.Camera.look_at((-3, 2, 1), (0, 0, 0), up="z", size=CAMERA.size)]
    frames = renderer.render_batch(scene, cameras, OUTPUTS)
    for camera, frame in zip(cameras, frames, strict=False):
        pose = np.linalg.inv(camera.world_to_camera)[:3]
        fixed = replace(
            torch, position=pose @ (0.8, -0.2, 0, 1), direction=pose[:, 2], on_camera=False
        )
        expected = renderer.render(dark_scene(lumpy[0], fixed), camera, OUTPUTS).radiance
        assert expected[..., 0].max() > 0.5 and np.allclose(frame.radiance, expected, atol=1e-3)


def test_each_view_of_many_has_the_lamps_of_its_moment(renderer, lumpy):
    scene = dark_scene(lumpy[0])

    def cameras():
        for color in (1, 2):
            scene.lighting = replace(scene.lighting, lamps=[vm.PointLight((0, -3, 1), color=color)])
            yield CAMERA

    dim, bright = (f.radiance[..., :3] for f in renderer.render_many(scene, cameras(), OUTPUTS))
    assert dim.any() and np.allclose(bright, 2 * dim)


@pytest.mark.parametrize(
    ("make", "named"),
    [
        (lambda: vm.PointLight((0, np.nan, 0)), "position"),
        (lambda: vm.PointLight(color=-1), "color"),
        (lambda: vm.PointLight(range=0), "range"),
        (lambda: vm.PointLight(shadows="no"), "shadows"),
        (lambda: vm.SpotLight(direction=(0, 0, 0)), "direction"),
        (lambda: vm.SpotLight(angle=200), "angle"),
        (lambda: vm.Lighting(lamps=vm.PointLight()), "lamps"),
        (lambda: vm.Lighting(lamps=[(0, 0, 1)]), "lamps"),
        (lambda: vm.Lighting(lamps=[vm.PointLight()] * 128), "127 lamps"),
        (lambda: vm.Lighting(environment="studio.exr"), "EnvironmentMap"),
        (lambda: vm.Lighting(tone_map="filmic"), "neutral, aces"),
        (lambda: vm.Lighting(exposure=np.inf), "exposure"),
    ],
)
def test_a_bad_setting_is_named(make, named):
    with pytest.raises(vm.InputError, match=named):
        make()


def test_numpys_truth_values_and_an_infinite_range_mean_what_they_say():
    given = vm.PointLight((0, 0, 0), shadows=np.True_, on_camera=np.False_, range=np.inf)
    assert given == vm.PointLight((0, 0, 0)) and given.shadows is True
    with pytest.raises(vm.InputError, match="range must be a finite number from 1e-09, not nan"):
        vm.PointLight((0, 0, 0), range=np.nan)
    with pytest.raises(vm.InputError, match="shadows must be True or False, not 'no'"):
        vm.PointLight((0, 0, 0), shadows="no")
    with pytest.raises(vm.InputError, match="blend must be True or False, not 'yes'"):
        vm.Material(blend="yes")
