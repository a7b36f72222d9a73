"""The viewer's core, with a pretended user and clock."""

import pickle
import sys
from pathlib import Path

import numpy as np
import pytest
from support.http_server import RangeServer
from support.rendering import scene_of, settled, square, translations
from support.viewing import eventually, shows

import vastmesh as vm
from vastmesh.viewer.refinement import Phase


def test_the_first_frame_is_coarse_and_whole_and_then_it_sharpens_and_rests(fly, lumpy, renderer):
    pilot = fly(lumpy[0], max_error=0.25)
    pilot.viewer.draw()
    first = pilot.frame
    pilot.settle()
    assert "finished" in pilot.said()
    finished = renderer.render(scene_of(lumpy[0]), pilot.viewer.camera, max_error=0.25)
    assert not first.stats.complete
    assert np.isfinite(first.depth).sum() > 0.8 * np.isfinite(finished.depth).sum()
    assert np.array_equal(pilot.frame.depth, finished.depth)
    assert f"Triangles {pilot.frame.stats.triangles:,}" in pilot.said()
    assert "lumpy.vmesh" in pilot.said().partition("Pages")[2]

    frames = len(pilot.drawn)
    pilot.pointer("pointer_move", (50, 25))
    pilot.press("h c Tab Escape")
    pilot.wait(60, step=1)
    assert len(pilot.drawn) == frames and not pilot.viewer.needs_draw


@pytest.mark.parametrize(
    ("full_s", "moving_width", "samples"), [(0.004, 320, 8), (0.12, 160, 1), (3, 80, 1)]
)
def test_resolution_follows_the_adapters_speed(
    fly, rainbow, reference, full_s, moving_width, samples
):
    pilot = fly(rainbow)
    pilot.frame_s = lambda size: full_s * (size[0] / 320) ** 2
    pilot.settle()
    pilot.key("down", "s")
    for _ in range(6):
        pilot.wait(0.01, step=0.01)
    assert pilot.drawn[-1][0][0] == moving_width
    pilot.key("up", "s")
    pilot.settle()
    assert "finished" in pilot.said()
    assert pilot.drawn[-1] == ((320, 240), samples)
    assert (
        pilot.viewer.refiner.counts.triangles < 1.1 * reference(pilot.viewer.camera).stats.triangles
    )


def test_controls_change_the_picture_and_never_the_scene(fly, rainbow):
    places = [(x, 0, z) for x in range(-6, 7, 3) for z in range(-6, 7, 3)]
    scene = scene_of(rainbow, translations(places), sway=0.3)
    scene.lighting = vm.Lighting((1, 0, 0.3))  # Low, so that the models shade each other.
    saved = pickle.dumps(scene)
    pilot = fly(scene, size=(160, 120))
    pilot.settle()
    for keys in ("r r r", "l l l", "o", "i i i", "k", "g", "v", "3", "4", "5", "6", "z", "u"):
        before = pilot.frame.color
        pilot.press(keys)
        pilot.settle()
        assert (pilot.frame.color != before).any(axis=2).mean() > 0.01, keys
    pilot.press("n n n", "Shift")
    pilot.settle()
    assert 0 < pilot.frame.stats.instances < 15
    before = pilot.frame.depth
    pilot.press("t")
    pilot.wait(0.5)
    assert not np.array_equal(pilot.frame.depth, before)
    assert pickle.dumps(scene) == saved


def test_shadows_are_traced_at_rest_only_on_a_gpu(fly, rainbow, renderer):
    scene = scene_of(rainbow, translations([(0, 0, 0), (2.5, 0, 0.7)]))
    scene.lighting = vm.Lighting((1, 0, 0.3), shadows=vm.Shadows())
    pilot = fly(scene, size=(96, 72))
    pilot.settle()
    traced, mapped = (
        settled(renderer, scene, pilot.viewer.camera, keep_shadow_maps=keep).color
        for keep in (False, True)
    )
    is_solid = traced[..., 3] == 255
    assert (traced != mapped)[is_solid].any()
    expected = mapped if renderer.device.is_cpu else traced
    np.testing.assert_allclose(pilot.frame.color[is_solid], expected[is_solid], atol=1)


def test_the_up_axis_is_stated_and_switched(fly, rainbow):
    for up, axis in ((None, 1), ("z", 2)):
        pilot = fly(rainbow, up=up)
        for expected in (axis, 3 - axis):
            assert f"{'XYZ'[expected]} is up" in pilot.said()
            right, down, _ = pilot.viewer.camera.world_to_camera[:3, expected]
            assert abs(right) < 1e-9 and down < -0.9
            pilot.press("u")


def test_frozen_culling_shows_what_was_culled(fly, rainbow):
    scene = scene_of(rainbow, translations([(0, 0, 0), (6, 0, 0)]))
    pilot = fly(scene, vm.Camera.look_at((0, 0, 4), (0, 0, 0)))
    pilot.press("x")
    pilot.viewer.camera = vm.Camera.look_at((3, 0, 12), (3, 0, 0))
    for is_drawn in (False, True):
        pilot.settle()
        assert np.isfinite(pilot.frame.depth[:, :160]).any()
        assert np.isfinite(pilot.frame.depth[:, 160:]).any() == is_drawn
        pilot.press("x")


def test_a_view_beyond_the_budget_says_so_and_rests(fly, huge):
    pilot = fly(huge, size=(96, 64), budget="4MiB", max_error=0)
    pilot.settle()
    assert pilot.viewer.refiner.phase is Phase.OVER_BUDGET
    assert "budget" in pilot.panel("problem")[0].text
    frames = len(pilot.drawn)
    pilot.wait(60, step=1)
    assert len(pilot.drawn) == frames
    pilot.press("r r r")
    pilot.settle()
    assert pilot.viewer.refiner.phase is Phase.FINISHED


def test_a_damaged_page_is_named_and_tried_again(fly, lumpy):
    data = bytearray(Path(lumpy[0].location).read_bytes())
    data[len(data) // 3] ^= 0xFF
    Path("damaged.vmesh").write_bytes(data)
    pilot = fly("damaged.vmesh", size=(900, 240), max_error=0)
    pilot.settle()
    assert "damaged:" in pilot.said() and "incomplete" in pilot.said()
    assert np.isfinite(pilot.frame.depth).any()
    with open("damaged.vmesh", "r+b") as file:
        file.write(Path(lumpy[0].location).read_bytes())
    eventually(lambda: pilot.wait(4, step=1) or pilot.viewer.refiner.phase is Phase.FINISHED)
    assert "damaged:" not in pilot.said()


def test_any_size_and_sleep_are_survived(fly, rainbow, reference):
    pilot = fly(rainbow)
    for size, ratio in (((1, 1), 1), ((0, 0), 1), ((3, 500), 1.25), ((320, 240), 1)):
        pilot.viewer.resize(size, ratio)
        assert pilot.settle().shape[1::-1] == (size if min(size) else (1, 1))
        assert "finished" in pilot.said()
    pilot.viewer.workspace.sleep()
    pilot.drag((160, 120), (200, 120))
    assert shows(pilot.settle(), reference(pilot.viewer.camera))


def test_a_control_takes_its_own_kind_of_value_only(fly, rainbow):
    pilot = fly(rainbow, size=(64, 48))
    pilot.settle()
    before = pilot.viewer.panels()
    for control, value in (("view", "Wire"), ("fov", "wide"), ("fov", np.nan), ("sky", 1.5)):
        pilot.enter(control, value)
    pilot.viewer.handle({"event_type": "control", "id": "gone"})
    assert pilot.viewer.panels() == before
    pilot.enter("budget", "16 MiB")
    pilot.enter("fov", 1e9)
    assert pilot.viewer.renderer.budget == 16 << 20 and "Field of view 120°" in pilot.said()


def test_looking_away_gives_a_hint_and_a_way_back(fly, rainbow):
    pilot = fly(rainbow, vm.Camera.look_at((0, 0, 4), (0, 0, 9)), size=(64, 48))
    for lose_it in (lambda: None, lambda: pilot.enter("batch 0", "hide")):
        lose_it()
        pilot.settle()
        assert "Nothing is in view" in pilot.said()
        pilot.enter("back")
        pilot.settle()
        assert np.isfinite(pilot.frame.depth).mean() > 0.1 and not pilot.panel("lost")


def test_a_cached_bake_is_named_after_its_source(fly):
    vm.write_mesh(square(), "wall.ply")
    scene_of(vm.open("wall.ply")).save("scene.json")
    for source, name in (
        ("wall.ply",) * 2,
        (vm.open("wall.ply"), "wall.ply"),
        ("scene.json", "wall"),
    ):
        pilot = fly(source, size=(64, 48))
        pilot.settle()
        assert name in pilot.said().partition("Pages")[2]
        assert ".vmesh" not in pilot.said()


@pytest.mark.parametrize(
    ("arguments", "options", "cause"),
    [
        (["absent.ply"], {}, "absent.ply"),
        ([42], {}, "not int"),
        ([square()], {"up": "x"}, "up must be"),
        ([square()], {"view": "wire"}, "view must be"),
        ([square()], {"photos": "."}, "give cameras"),
        ([square()], {"cameras": []}, "empty"),
        ([square()], {"cameras": "absent.json"}, "absent.json"),
        ([square()], {"max_error": -1}, "max_error"),
        ([square(), vm.Camera.orthographic((0, 0, 1), (0, 0, 0), height=1)], {}, "perspective"),
    ],
)
def test_bad_arguments_are_named(fly, arguments, options, cause):
    with pytest.raises(vm.VastmeshError, match=cause):
        fly(*arguments, **options)


@pytest.mark.parametrize(
    ("backend", "module"), [("window", "glfw"), ("browser", "websockets.asyncio.server")]
)
def test_a_missing_extra_is_named(monkeypatch, backend, module):
    monkeypatch.setitem(sys.modules, module, None)
    for name in (backend, "server"):
        monkeypatch.delitem(sys.modules, f"vastmesh.viewer.backends.{name}", raising=False)
    with pytest.raises(vm.VastmeshError, match=r"\[viewer\] extra"):
        vm.view(square(), serve=backend == "browser")


def test_a_url_streams_and_its_signature_is_not_shown(fly, rainbow, reference):
    with RangeServer({"far.vmesh": Path(rainbow.location).read_bytes()}) as server:
        pilot = fly(server.url("far.vmesh") + "?signature=secret", size=(720, 240))
        pilot.settle()
        assert "far.vmesh" in pilot.said() and "secret" not in pilot.said()
        assert np.array_equal(pilot.frame.depth, reference(pilot.viewer.camera).depth)
