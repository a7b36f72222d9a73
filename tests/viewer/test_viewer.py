"""The viewer's core, with a pretended user and clock."""

import asyncio
import os
import pickle
import sys
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import trimesh
from PIL import Image
from support.http_server import RangeServer
from support.rendering import scene_of, square, translations
from support.viewing import PATIENCE_S, camera_in, eventually, has_overlay, shows

import vastmesh as vm
from vastmesh.gpu import Device
from vastmesh.viewer import overlay
from vastmesh.viewer.painter import Phase


def said(pilot):
    """Return all the text in the overlay."""
    pilot.viewer.draw()
    cards = pilot.viewer._panels._cards.values()
    return "\n".join(f"{row.label} {row.value}" for card in cards for row in card.rows)


def test_the_first_frame_is_coarse_and_whole_and_then_it_sharpens_and_rests(fly, lumpy, renderer):
    pilot = fly(lumpy[0], max_error=0.25)
    pilot.viewer.draw()
    first = pilot.frame
    assert has_overlay(pilot.settle())
    finished = renderer.render(scene_of(lumpy[0]), pilot.viewer.camera, max_error=0.25)
    assert not first.stats.complete
    assert np.isfinite(first.depth).sum() > 0.8 * np.isfinite(finished.depth).sum()
    assert np.array_equal(pilot.frame.depth, finished.depth)
    pilot.click((50, 25))
    assert f"Triangles {pilot.frame.stats.triangles:,}" in said(pilot)
    assert "lumpy.vmesh" in said(pilot).partition("Pages")[2]

    frames = len(pilot.drawn)
    pilot.pointer("pointer_move", (50, 25))
    pilot.press("h c Tab Tab")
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
    assert has_overlay(pilot.settle())
    assert pilot.drawn[-1] == ((320, 240), samples)
    assert (
        pilot.viewer.painter.counts.triangles < 1.1 * reference(pilot.viewer.camera).stats.triangles
    )


def test_a_click_names_the_instance_the_part_and_the_place(fly, renderer):
    name = "wing \x1b[31m<b>é\n" + "long " * 2000
    model = trimesh.Scene()
    model.add_geometry(trimesh.creation.box(), node_name="body")
    model.add_geometry(
        trimesh.creation.box(), node_name=name, transform=translations([(1, 0, 0)])[0]
    )
    model.export("plane.glb")
    asset = vm.open("plane.glb")
    scene = scene_of(square(0.1))
    batch = scene.add(asset, translations([(0, 5, 0), (1e6, 0, 0)]))
    pilot = fly(scene, vm.Camera.look_at((1e6 + 1, 0, 4), (1e6 + 1, 0, 0)))
    pilot.press("Tab")
    pilot.settle()
    pilot.click((160, 120))
    picked = pilot.viewer.picked
    assert (picked.instance, picked.part_name) == (batch.ids[1], name)
    assert picked.position == pytest.approx((1e6 + 1, 0, 0.5), abs=0.02)
    assert pilot.lines[-1].isprintable() and "wing" in pilot.lines[-1]
    pilot.press("Tab")
    assert f"Instance {batch.ids[1]}" in said(pilot)
    pilot.press("Tab")
    pilot.click((5, 235))
    assert pilot.viewer.picked is None


def test_controls_change_the_picture_and_never_the_scene(fly, rainbow):
    places = [(x, 0, z) for x in range(-6, 7, 3) for z in range(-6, 7, 3)]
    scene = scene_of(rainbow, translations(places), sway=0.3)
    saved = pickle.dumps(scene)
    pilot = fly(scene, size=(160, 120))
    pilot.settle()
    for keys in ("r r r", "l l l", "i i i", "k", "g", "o", "v", "3", "4", "5", "6", "z", "u"):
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


def test_the_panel_takes_clicks(fly, rainbow):
    pilot = fly(rainbow, size=(640, 400))
    pilot.viewer.draw()
    camera = pilot.viewer.camera
    for at, text in (
        ((600, 28), "Error 1 px"),
        ((615, 68), "Error 2 px"),
        ((520, 88), "Budget 16"),
    ):
        pilot.click(at)
        assert text in said(pilot)
    assert pilot.viewer.renderer.budget == 16 << 20
    assert (pilot.viewer.camera, pilot.viewer.picked) == (camera, None)


def test_the_up_axis_is_stated_and_switched(fly, rainbow):
    for up, axis in ((None, 1), ("z", 2)):
        pilot = fly(rainbow, up=up)
        for expected in (axis, 3 - axis):
            assert f"{'XYZ'[expected]} is up" in said(pilot)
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
    assert pilot.viewer.painter.phase is Phase.OVER_BUDGET
    assert "budget" in overlay.trouble(pilot.viewer.painter).text
    frames = len(pilot.drawn)
    pilot.wait(60, step=1)
    assert len(pilot.drawn) == frames
    pilot.press("r r r")
    pilot.settle()
    assert pilot.viewer.painter.phase is Phase.FINISHED


def test_a_damaged_page_is_named_and_tried_again(fly, lumpy):
    data = bytearray(Path(lumpy[0].location).read_bytes())
    data[len(data) // 3] ^= 0xFF
    Path("damaged.vmesh").write_bytes(data)
    pilot = fly("damaged.vmesh", size=(900, 240), max_error=0)
    pilot.settle()
    assert "damaged:" in said(pilot) and "incomplete" in said(pilot)
    assert np.isfinite(pilot.frame.depth).any()
    with open("damaged.vmesh", "r+b") as file:
        file.write(Path(lumpy[0].location).read_bytes())
    eventually(lambda: pilot.wait(4, step=1) or pilot.viewer.painter.phase is Phase.FINISHED)
    assert "damaged:" not in said(pilot)


def test_screenshots_are_finished_and_replace_nothing(fly, rainbow, reference):
    Path("vastmesh-001.png").write_text("mine")
    pilot = fly(rainbow)
    pilot.press("p c")
    assert Path("vastmesh-001.png").read_text() == "mine"
    expected = reference(camera_in(pilot.lines[-1]))
    assert shows(np.array(Image.open("vastmesh-002.png")), expected)


def test_any_size_loss_and_sleep_are_survived(fly, rainbow, reference):
    device = Device()
    pilot = fly(rainbow, device=device)
    pilot.press("h c")
    for size, ratio in (((1, 1), 1), ((0, 0), 1), ((3, 500), 1.25), ((320, 240), 1)):
        pilot.viewer.resize(size, ratio)
        assert pilot.settle().shape[1::-1] == (size if min(size) else (1, 1))
    for mishap in (pilot.viewer.sleep, lambda: pilot.viewer.renderer.device.wgpu.destroy()):
        mishap()
        pilot.press("Escape Tab" if pilot.viewer._panels.is_visible else "Escape")
        pilot.drag((160, 120), (200, 120))
        assert shows(pilot.settle(), reference(pilot.viewer.camera))


def test_a_drag_asks_for_each_frame_ahead_and_stops_asking_when_it_rests(fly, rainbow):
    from vastmesh.viewer.fronts.link import link

    pilot, canvas = fly(rainbow), Mock()
    pilot.settle()
    canvas.get_physical_size.return_value, canvas.get_pixel_ratio.return_value = (320, 240), 1.0
    link(pilot.viewer, canvas, Mock(), pilot.viewer.draw)
    (draw,) = canvas.request_draw.call_args.args
    pilot.drag((160, 120), (166, 120))
    asked = []
    for _ in range(6):
        canvas.reset_mock()
        draw()
        asked.append(canvas.request_draw.called)
    assert asked[0] and not asked[-1]


def width_shown(pilot):
    pilot.settle()
    return np.isfinite(pilot.frame.depth).any(axis=0).sum()


@pytest.mark.parametrize("name", ["model.ply", "model.vmesh", "scene.json"])
def test_watching_reloads_and_outlives_a_broken_file(fly, name):
    def write(half):
        if name.endswith("json"):
            scene_of(vm.bake(square(half), f"{half}.vmesh")).save(name)
        else:
            (vm.bake if name.endswith("vmesh") else vm.write_mesh)(square(half), name)

    def news(text):
        eventually(lambda: pilot.wait(0.05) or any(text in line for line in pilot.lines))
        pilot.lines.clear()

    write(1.0)
    pilot = fly(name, vm.Camera.look_at((0, 0, 4), (0, 0, 0)), watch=True)
    width, camera = width_shown(pilot), pilot.viewer.camera
    Path("broken").write_text("{ half a file")
    os.replace("broken", name)
    news("Not reloaded")
    assert width_shown(pilot) == width
    write(0.5)
    news("Reloaded")
    assert width_shown(pilot) == pytest.approx(width / 2, abs=2)
    if name.endswith("json"):
        vm.bake(square(0.25), "0.5.vmesh")
        news("Reloaded")
        assert width_shown(pilot) == pytest.approx(width / 4, abs=2)
    assert pilot.viewer.camera == camera


def test_watching_notices_a_side_file_that_changes_goes_and_comes(fly):
    def shown_after(change):
        pilot.lines.clear()
        change()
        eventually(lambda: pilot.wait(0.05) or any("Reloaded" in line for line in pilot.lines))
        pilot.settle()
        return pilot.frame.color[120, 160, :3].tolist()

    def paint(color):
        Image.new("RGB", (4, 4), color).save("skin.png")

    corners = "v -1 -1 0\nv 1 -1 0\nv 0 1 0\nvt 0 0\nf 1/1 2/1 3/1\n"
    Path("model.obj").write_text(f"mtllib model.mtl\nusemtl skin\n{corners}")
    Path("model.mtl").write_text("newmtl skin\nKd 0 1 0\nmap_Kd skin.png\n")
    paint("red")
    pilot = fly("model.obj", vm.Camera.look_at((0, 0, 4), (0, 0, 0)), watch=True, view="unlit")
    assert shown_after(lambda: paint("blue")) == [0, 0, 255]
    with pytest.warns(vm.VastmeshWarning, match="skin.png"):
        assert shown_after(Path("skin.png").unlink) == [0, 255, 0]
    assert shown_after(lambda: paint("red")) == [255, 0, 0]


def test_watching_takes_up_a_saved_scenes_overwritten_files(fly):
    def reloaded_after(change):
        pilot.lines.clear()
        change()
        eventually(lambda: pilot.wait(0.05) or any("Reloaded" in line for line in pilot.lines))
        return pilot.viewer.scene.batches

    np.save("hills.npy", np.full((3, 3), 1, np.float32))
    scene = scene_of(vm.Terrain("hills.npy"))
    scene.add(vm.bake(square(1), "rock.vmesh"))
    scene.save("scene.json")
    pilot = fly("scene.json", watch=True)
    first, _ = reloaded_after(lambda: vm.bake(square(2), "rock.vmesh"))
    heights = first.content.heights
    hills, rock = reloaded_after(lambda: np.save("hills.npy", np.full((3, 3), 5, np.float32)))
    assert (hills.content.heights == 5).all() and rock.content.bounds[1, 0] == pytest.approx(2)
    assert (heights == 1).all()  # A map of the file would have changed under its readers.


def test_watching_waits_for_a_side_file_that_is_yet_to_come(fly):
    def write(heightmap):
        Path("scene.json").write_text(
            '{"format": "vastmesh scene", "version": 1, "batches": [{"content": 0, "first_id": 0}],'
            f'"objects": [{{"kind": "terrain", "location": "{heightmap}"}}]}}'
        )

    np.save("old.npy", np.full((3, 3), 1))
    write("old.npy")
    pilot = fly("scene.json", watch=True)
    write("new.npy")
    eventually(lambda: pilot.wait(0.05) or any("Not reloaded" in line for line in pilot.lines))
    np.save("new.npy", np.full((3, 3), 5))
    eventually(lambda: pilot.wait(0.05) or any("Reloaded" in line for line in pilot.lines))
    assert pilot.viewer.scene.bounds[:, 1] == pytest.approx(5, abs=0.01)


@pytest.mark.parametrize(
    ("arguments", "options", "cause"),
    [
        (["absent.ply"], {}, "absent.ply"),
        ([42], {}, "not int"),
        ([square()], {"up": "x"}, "up must be"),
        ([square()], {"view": "wire"}, "view must be"),
        ([square()], {"max_error": -1}, "max_error"),
        ([square(), vm.Camera.orthographic((0, 0, 1), (0, 0, 0), height=1)], {}, "perspective"),
    ],
)
def test_bad_arguments_are_named(fly, arguments, options, cause):
    with pytest.raises(vm.VastmeshError, match=cause):
        fly(*arguments, **options)


@pytest.mark.parametrize(
    ("front", "module"), [("window", "glfw"), ("browser", "rendercanvas.base")]
)
def test_a_missing_extra_is_named(monkeypatch, front, module):
    monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.delitem(sys.modules, f"vastmesh.viewer.fronts.{front}", raising=False)
    with pytest.raises(vm.VastmeshError, match=r"\[viewer\] extra"):
        vm.view(square(), serve=front == "browser")


def test_a_url_streams_and_its_signature_is_not_shown(fly, rainbow, reference):
    with RangeServer({"far.vmesh": Path(rainbow.location).read_bytes()}) as server:
        pilot = fly(server.url("far.vmesh") + "?signature=secret", size=(720, 240))
        pilot.settle()
        assert "far.vmesh finished" in said(pilot) and "secret" not in said(pilot)
        assert np.array_equal(pilot.frame.depth, reference(pilot.viewer.camera).depth)


def test_a_widget_that_nobody_sees_gives_back_its_memory(fly, rainbow, monkeypatch):
    from vastmesh.viewer.fronts import notebook

    monkeypatch.setattr(notebook, "_SLEEP_AFTER_S", 0)
    viewer = fly(rainbow).viewer
    renderer = viewer.renderer

    async def leave_unseen():
        widget = notebook.ViewerWidget(viewer, None)
        while viewer.renderer is renderer:
            await asyncio.sleep(0.05)
        widget.close()

    asyncio.run(asyncio.wait_for(leave_unseen(), PATIENCE_S))
    with pytest.raises(vm.ClosedError):
        renderer.load(rainbow)
    assert viewer.is_closed
