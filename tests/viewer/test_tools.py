"""Picking, measuring, the list of parts, views, camera sets and saving, with a pretended user."""

import json
import shlex
from pathlib import Path

import cv2
import numpy as np
import pytest
import trimesh
from PIL import Image
from support.rendering import ray_cast, scene_of, square, translations
from support.viewing import camera_in, shows
from typer.testing import CliRunner

import vastmesh as vm
from vastmesh.cli.app import app
from vastmesh.cli.camera_text import parse_camera
from vastmesh.viewer.ui.controls import Ramp, Row, Swatch

FRONT = vm.Camera.look_at((0, 0, 8), (0, 0, 0), fov_y=35, size=(320, 240))


def numbers(text):
    return np.array(text.split(","), float)


def changed(before, after):
    return (before != after).any(axis=2)


def test_a_measurement_is_of_the_source_however_coarse_the_picture(fly, lumpy):
    asset, mesh = lumpy
    pilot = fly(asset, max_error=32, size=(160, 120))
    pilot.settle()
    camera, pixels = pilot.viewer.camera, [(65, 50), (95, 75)]
    depth, face = ray_cast(mesh.vertices, mesh.faces, camera)
    ends = [camera.unproject((x, y), depth[y, x]) for x, y in pixels]
    assert max(abs(pilot.frame.depth[y, x] - depth[y, x]) for x, y in pixels) > 0.005
    pilot.press("m")
    for at in (pixels[0], (2, 2), pixels[1]):
        pilot.click(at)
    facts = pilot.facts("measurement")
    assert float(facts["Length"]) == pytest.approx(np.linalg.norm(ends[1] - ends[0]), abs=3e-4)
    assert numbers(facts["Along x, y, z"]) == pytest.approx(ends[1] - ends[0], abs=3e-4)
    assert [end.face for end in pilot.viewer.measured] == [face[y, x] for x, y in pixels]
    (mark,) = pilot.viewer.draw().marks
    assert np.allclose(mark.points, np.add(pixels, 0.5)) and mark.text == facts["Length"]

    pilot.click(pixels[0])
    pilot.click(pixels[0])
    pilot.pointer("double_click", pixels[0])
    assert len(pilot.viewer.measured) == 1


def test_a_click_names_the_instance_the_part_and_the_place(fly, boxes):
    scene = scene_of(square(0.1))
    batch = scene.add(boxes, translations([(0, 5, 0)]))
    scene.add(square(0.1))
    (later,) = batch.add(translations([(5e6, 0, 0)]))
    pilot = fly(scene, vm.Camera.look_at((5e6 + 2, 0, 4), (5e6 + 2, 0, 0)), size=(81, 61))
    pilot.settle()
    pilot.click((40, 30))
    picked, facts = pilot.viewer.picked, pilot.facts("picked")
    assert (picked.instance, picked.name) == (later, "boxes.vmesh: right ##%s")
    assert (facts["Instance"], boxes.parts[int(facts["Part"])]) == (str(later), picked.part_name)
    assert numbers(facts["Position"]) == pytest.approx((5e6 + 2, 0, 0.5), abs=1e-3)
    pilot.click((40, 1))
    assert pilot.viewer.picked is None and not pilot.panel("picked")


def test_a_scenes_own_names_cameras_and_map_are_used(fly):
    scene = vm.Scene("z", crs="EPSG:32633")
    place = scene.from_lonlat(15.25, 47.5, 400)
    scene.add(square(), translations([place]), name="roof")
    scene.cameras["drone"] = vm.Camera.look_at(
        np.add(place, (0, 0, 5)), place, (0, 1, 0), size=(41, 31)
    )
    pilot = fly(scene, size=(41, 31))
    pilot.enter("look through")
    pilot.click((20, 15))
    assert [pilot.panel(name)[0].text for name in ("photograph", "picked")] == ["drone", "roof"]
    assert pilot.facts("picked")["Lon, lat"] == "15.2500000, 47.5000000"


def test_batches_are_hidden_isolated_and_highlighted(fly, boxes, renderer):
    scene = scene_of(boxes)
    scene.add(square(0.4), translations([(0, 0, 2), (0, 1.5, 0)]))
    ids = renderer.render(scene, FRONT, ("instance", "part"))
    pilot = fly(scene, FRONT)
    pilot.frame_s = lambda size: 0.03  # too slow for smoothed edges
    plain = pilot.settle()
    pilot.enter("batch 1", "highlight")
    assert np.array_equal(changed(plain, pilot.settle()), ids.instance > 0)
    pilot.enter("batch 0", "expand")
    pilot.enter("part 0 2", "highlight")
    assert np.array_equal(changed(plain, pilot.settle()), (ids.instance == 0) & (ids.part == 2))

    pilot.enter("batch 1", "hide")
    pilot.click((160, 120))
    assert pilot.viewer.picked.instance == 0
    pilot.enter("batch 1", "isolate")
    pilot.settle()
    assert np.array_equal(np.isfinite(pilot.frame.depth), ids.instance > 0)
    pilot.enter("show all")
    pilot.settle()
    assert np.array_equal(np.isfinite(pilot.frame.depth), ids.instance >= 0)


def test_parts_are_hidden_and_isolated_and_fit_follows(fly, boxes):
    pilot = fly(scene_of(boxes, translations([(50, 0, 0)])), size=(81, 61), view="part")

    def parts_seen():
        pilot.settle()
        ticked = [row.is_shown for row in pilot.panel("scene") if isinstance(row, Row)][1:]
        seen = np.unique(pilot.frame.part[pilot.frame.part >= 0]).tolist()
        assert seen == np.flatnonzero(ticked).tolist()
        return seen

    pilot.enter("part 0 1", "hide")
    assert parts_seen() == [0, 2]
    pilot.enter("batch 0", "hide")
    pilot.enter("part 0 1", "show")
    assert parts_seen() == [1]
    pilot.enter("show all")
    assert parts_seen() == [0, 1, 2]
    pilot.enter("part 0 2", "isolate")
    pilot.enter("front")
    assert parts_seen() == [2] and (pilot.frame.part == 2).mean() > 0.5
    assert pilot.viewer.camera.position[:2] == pytest.approx((52, 0), abs=0.01)
    assert pilot.viewer.scene.batches[0].hidden_parts == ()


def test_a_section_opens_the_model_to_picks(fly, boxes):
    scene = scene_of(boxes)
    pilot = fly(scene, FRONT, size=(81, 61))

    def depth_picked():
        pilot.settle()
        pilot.click((40, 30))
        assert pilot.frame.depth[30, 40] == pytest.approx(8 - pilot.viewer.picked.position[2])
        return round(pilot.viewer.picked.position[2], 3)

    pilot.enter("section", "Across z")
    assert "Position 0.000" in pilot.said() and depth_picked() == -0.5
    pilot.enter("flip")
    assert depth_picked() == 0.5
    pilot.enter("section position", 1)
    pilot.settle()
    assert "Nothing is in view" in pilot.said()
    pilot.enter("back")
    assert scene.section is None and "Position" not in str(pilot.panel("section"))


def test_nodes_that_only_group_others_are_not_listed(fly):
    model = trimesh.Scene()
    model.graph.update("group", model.graph.base_frame)
    for name in "ab":
        model.add_geometry(trimesh.creation.box(), node_name=name, parent_node_name="group")
    model.export("grouped.glb")
    assert "group" in vm.open("grouped.glb").parts
    assert [row.label for row in fly("grouped.glb").panel("scene")] == ["grouped.glb", "a", "b"]


def test_a_long_list_is_cut_short_and_searched(fly, boxes):
    scene, tile = vm.Scene(), square()
    for _ in range(100):
        scene.add(tile)
    scene.add(boxes)
    pilot = fly(scene)
    assert len(pilot.panel("scene")) < 70
    pilot.enter("search", "RIGHT")
    rows = [row.label for row in pilot.panel("scene") if isinstance(row, Row)]
    assert rows == ["boxes.vmesh", "right ##%s"]


def test_each_legend_decodes_its_picture(fly, boxes, renderer):
    scene = scene_of(boxes, translations([(0, -1, 0), (0, 1, -3)]))
    truth = renderer.render(scene, FRONT, ("depth", "normal", "instance", "part"))
    covered, pilot = np.isfinite(truth.depth), fly(scene, FRONT)

    def shown(view):
        pilot.enter("view", view)
        return pilot.settle()[..., :3], pilot.panel("legend")

    for view, image in (("Instance ids", truth.instance), ("Part ids", truth.part)):
        pixels, legend = shown(view)
        decoded = np.full(image.shape, -1)
        for swatch in legend[1:]:
            decoded[(pixels == swatch.color).all(axis=2)] = int(swatch.text.partition(":")[0])
        assert np.array_equal(decoded, image)

    pixels, legend = shown("Normals")
    colors = {each.text: each.color for each in legend if isinstance(each, Swatch)}
    for name, normal in (("+z", (0, 0, 1)), ("-x", (-1, 0, 0)), ("+y", (0, 1, 0))):
        facing = np.isclose(truth.normal, normal, atol=1e-3).all(axis=2)
        assert facing.any() and np.abs(pixels[facing] - colors[name]).max() <= 1

    pixels, (_, ramp) = shown("Depth")
    assert isinstance(ramp, Ramp)
    depths, ticks = truth.depth[covered], [float(tick) for tick in ramp.ticks]
    assert (ticks[0], ticks[-1]) == pytest.approx((depths.min(), depths.max()), rel=1e-3)
    along = np.interp(np.log(depths), np.log(ticks), np.linspace(0, 1, len(ticks)))
    for shown_channel, stops in zip(pixels[covered].T, np.transpose(ramp.colors), strict=True):
        on_ramp = np.interp(along, np.linspace(0, 1, len(stops)), stops)
        assert np.abs(shown_channel - on_ramp).max() < 3


@pytest.fixture
def survey(rainbow, renderer):
    """Saves rolled, off-centre cameras with a lens, and photographs that they took of the ball."""
    Path("set/images").mkdir(parents=True)
    frames = []
    for number, level in enumerate(vm.Camera.orbit((0, 0, 0), 3, distance=4)):
        pose = np.linalg.inv(level.world_to_camera) @ np.diag([1, -1, -1, 1])
        pose[:3, :3] = pose[:3, :3] @ cv2.Rodrigues(np.array([0, 0, 0.5]))[0]
        frames.append({"file_path": f"images/{number}.png", "transform_matrix": pose.tolist()})
    lens = {"w": 480, "h": 480, "fl_x": 500, "fl_y": 520, "cx": 260, "cy": 230, "k1": -0.2}
    Path("set/transforms.json").write_text(json.dumps({**lens, "frames": frames}))
    cameras = vm.read_cameras("set")
    for camera in cameras[:2]:
        color = renderer.render(scene_of(rainbow), camera).color
        Image.fromarray(255 - color[..., :3]).save(f"set/{camera.name}")
    return cameras


def test_a_photograph_lies_exactly_over_the_model(fly, rainbow, survey, reference):
    pilot = fly(rainbow, cameras="set")
    plain = pilot.settle()
    pilot.enter("frusta", False)
    drawn = changed(plain, pilot.settle())
    tips = np.rint(pilot.viewer.camera.project([each.position for each in survey])).astype(int)
    assert all(drawn[y, x] for x, y in tips) and drawn.mean() < 0.02

    pilot.enter("frusta", True)
    pilot.click(tips[1])
    assert "images/1.png" in pilot.said()
    assert np.allclose(pilot.viewer.camera.K, survey[1].resized((240, 240)).K)
    # The photograph is a negative, so half of it cancels the model wherever they agree.
    pixels = pilot.settle()[..., :3]
    assert not pixels[:, :40].any() and (np.abs(pixels[:, 40:280] - 127.5) < 8).mean() > 0.98
    pilot.click((200, 100))
    point = pilot.viewer.picked.position
    assert survey[1].project(point) == pytest.approx((320.5, 200.5), abs=0.05)

    pilot.pointer("wheel", (200.5, 100.5), dy=-400)
    pilot.drag((200, 100), (180, 110))
    assert (np.abs(pilot.settle()[..., :3] - 127.5) < 8).mean() > 0.98
    assert pilot.viewer.camera.project(point) == pytest.approx((180, 110), abs=0.05)
    copied = pilot.facts("export")["Camera"]
    assert camera_in(copied) == parse_camera(copied) == pilot.viewer.camera
    pilot.enter("opacity", 0)
    assert shows(pilot.settle(), reference(pilot.viewer.camera))

    pilot.enter("next")
    assert "2.png was not found" in pilot.said()
    Path("set/images/0.png").write_text("damaged")
    pilot.enter("next")
    assert "cannot read" in pilot.said()
    pilot.press("Escape")
    assert pilot.viewer.camera.lens is None and not pilot.panel("photograph")


def test_photographs_are_found_under_the_names_that_sets_give(fly, boxes):
    Path("shots").mkdir()
    Image.new("RGB", (40, 30)).save("shots/DJI_1.JPG")
    upright = Image.Exif()
    upright[0x0112] = 6
    Image.new("RGB", (30, 40)).save("shots/turned.jpg", exif=upright)
    Image.new("RGB", (30, 30)).save("shots/square.jpg")
    names = ["DJI_1", "C:\\survey\\DJI_1.JPG", "turned.jpg", "square.jpg"]
    cameras = [vm.Camera.look_at((0, 0, 9), (0, 0, 0), size=(80, 60), name=n) for n in names]
    pilot = fly(boxes, cameras=cameras, photos="shots")
    for number, name in enumerate(names, start=1):
        pilot.enter("camera", number)
        assert ("another shape" if name == "square.jpg" else "50%") in pilot.panel("photograph")[
            1
        ].text


def test_a_panorama_and_a_parallel_camera_are_looked_through(fly, boxes, renderer):
    behind = vm.Camera.look_at((0, 0, 2), (0, 0, 9)).world_to_camera
    cameras = [
        vm.Camera.equirectangular(behind, size=(120, 60)),
        vm.Camera.orthographic((0, 0, 5), (0, 0, 0), height=3, size=(120, 60)),
    ]
    pilot = fly(boxes, cameras=cameras, size=(120, 60), view="depth")
    for number, camera in enumerate(cameras, start=1):
        pilot.enter("camera", number)
        pixels = pilot.settle()
        truth = renderer.render(scene_of(boxes), camera, ("position", "instance", "part", "face"))
        truth = truth.position
        is_hit = np.isfinite(truth[..., 0])
        assert np.array_equal((pixels[..., :3] != (30, 33, 38)).any(axis=2), is_hit)
        x = np.flatnonzero(is_hit[30])[1]
        pilot.click((x, 30))
        assert pilot.viewer.picked.position == pytest.approx(truth[30, x], abs=1e-3)


@pytest.mark.parametrize("side", ["fit", "top"])
def test_the_copied_camera_gives_the_saved_picture_in_python_and_on_the_command_line(
    fly, rainbow, renderer, side
):
    Path("vastmesh-001.png").write_text("mine")
    Path("it's a ball.vmesh").write_bytes(Path(rainbow.location).read_bytes())
    pilot = fly("it's a ball.vmesh", up="z", max_error=4, size=(64, 48))
    pilot.enter(side)
    pilot.settle()
    pilot.enter("size", "200 x 120")
    pilot.press("p")
    assert Path("vastmesh-001.png").read_text() == "mine"
    saved, facts = np.array(Image.open("vastmesh-002.png")).astype(int), pilot.facts("export")
    scene = vm.Scene("z")
    scene.add(rainbow)
    in_python = renderer.render(scene, camera_in(facts["Camera"]), max_error=4).color
    result = CliRunner().invoke(app, [*shlex.split(facts["Command"])[1:], "--budget", "32MiB"])
    assert result.exit_code == 0, result.output
    assert saved.shape == (120, 200, 4) and saved.std() > 20
    for other in (in_python, np.array(Image.open("view.png"))):
        assert (np.abs(other - saved) > 1).mean() < 1e-3


@pytest.mark.parametrize(
    "text",
    ["", "42", "print(1)", "Camera.look_at((0, 0, 1))", "Camera.look_at(1 + 1, 2)", "(" * 500],
    ids=lambda text: text[:30],
)
def test_what_is_no_camera_is_refused_with_an_example(text):
    with pytest.raises(vm.InputError, match="must be like"):
        parse_camera(text)


def test_a_picture_that_cannot_be_saved_gives_a_message(fly, rainbow, monkeypatch):
    pilot = fly(rainbow, size=(64, 48))
    for size, cause in (("big", "like 1920x1080"), ("0x5", "pixels"), ("99999x99999", "pixels")):
        pilot.enter("size", size)
        pilot.press("p")
        assert cause in pilot.panel("message")[0].text
    pilot.enter("size", "")
    (gone := Path("gone").absolute()).mkdir()
    monkeypatch.chdir(gone)
    gone.rmdir()
    pilot.press("p")
    pilot.wait(600, step=60)
    assert "cannot write" in pilot.panel("message")[0].text
    pilot.enter("dismiss")
    assert not pilot.panel("message")
