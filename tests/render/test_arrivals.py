"""Large models that join a scene while it is drawn interactively."""

import threading
import time

import numpy as np
import pytest
from support.rendering import scene_of, settled, square, translations
from support.worlds import noise_image

import vastmesh as vm
from vastmesh.gpu import shaders
from vastmesh.render.resident import preparation
from vastmesh.world.terrain import surface
from vastmesh.world.terrain.lod import pages

CAMERA = vm.Camera.look_at((0.3, 2, 3), (0, 0, 0), size=(96, 64))
OUTPUTS = ("color", "depth", "instance")


class Gate:
    """Holds back a function on other threads until it is opened, and notes calls on this one."""

    def __init__(self, monkeypatch, owner, name, applies=lambda *arguments: True):
        self.opened, self.reached, self.calls_in_frames = threading.Event(), threading.Event(), 0
        original, frames = getattr(owner, name), threading.current_thread()

        def gated(*arguments):
            if applies(*arguments):
                self.calls_in_frames += threading.current_thread() is frames
                self.reached.set()
                assert threading.current_thread() is frames or self.opened.wait(60)
            return original(*arguments)

        monkeypatch.setattr(owner, name, gated)


@pytest.fixture
def gate(monkeypatch):
    gates = []
    yield lambda *arguments: gates.append(Gate(monkeypatch, *arguments)) or gates[-1]
    for each in gates:
        each.opened.set()


def hills():
    rows, columns = np.indices((600, 600))
    heights = np.sin(rows / 50) * np.cos(columns / 40) / 5
    return vm.Terrain(heights.astype("f4"), 4 / 599, origin=(-2, 0, -2), image=noise_image(40))


def in_flight(renderer):
    scene = vm.Scene()
    scene.add(square(), translations([[0, 0, -90]]))
    settled(renderer, scene, CAMERA, OUTPUTS)
    return scene


def draw_until(renderer, scene, is_there):
    deadline = time.monotonic() + 60
    while not is_there(frame := renderer.render(scene, CAMERA, OUTPUTS, wait=False)):
        assert time.monotonic() < deadline
        time.sleep(0.002)
    return frame


def assert_ends_as_a_finished_frame(renderer, other, scene):
    frame = draw_until(renderer, scene, lambda frame: frame.stats.complete)
    for name, image in other.render(scene, CAMERA, OUTPUTS).images.items():
        np.testing.assert_array_equal(frame.images[name], image)
    assert frame.stats.missing_batches == 0


@pytest.mark.parametrize("is_first_frame", [False, True])
def test_a_terrain_shows_coarsely_while_it_is_measured(make_renderer, gate, is_first_frame):
    survey = gate(pages, "survey", lambda heights, *_: heights.shape == (600, 600))
    renderer, terrain = make_renderer(), hills()
    scene = vm.Scene() if is_first_frame else in_flight(renderer)
    (own_id,) = scene.add(terrain).ids
    rough = draw_until(
        renderer, scene, lambda frame: is_first_frame or (frame.instance == own_id).any()
    )
    assert not rough.stats.complete and rough.stats.missing_batches == 1
    assert (rough.instance == own_id).mean() > 0.3
    survey.opened.set()
    assert_ends_as_a_finished_frame(renderer, make_renderer(), scene)
    assert survey.calls_in_frames == 0
    final = renderer.render(scene, CAMERA, OUTPUTS)
    is_own = final.instance == own_id
    assert np.median(abs(final.depth[is_own] - rough.depth[is_own])) < 0.03
    assert final.stats.pages.pinned == 2


def test_the_viewer_draws_while_a_terrain_is_measured(gate, tmp_path, monkeypatch):
    from vastmesh.viewer import Viewer

    survey = gate(pages, "survey", lambda heights, *_: heights.shape == (600, 600))
    monkeypatch.setattr(surface, "_height_range", lambda name, heights: None)
    with Viewer(hills(), budget="16MiB") as viewer:
        viewer.draw(), viewer.panels()
        assert viewer.renderer.stats.last_frame.missing_batches == 1 and survey.calls_in_frames == 0


@pytest.mark.parametrize("kind", ["asset", "mesh", "texture"])
def test_a_large_model_is_prepared_beside_the_frames(make_renderer, huge, gate, monkeypatch, kind):
    monkeypatch.setattr(preparation, "_LIGHT_GROUPS", 10)
    monkeypatch.setattr(preparation, "_LIGHT_TRIANGLES", 10)
    monkeypatch.setattr(preparation, "_WORDS_A_FRAME", 5000)
    material = vm.Material(base_color_texture=vm.Texture(noise_image(300)))
    model, work = {
        "asset": (huge, "write_catalog"),
        "mesh": (vm.bumpy_sphere(40), "pack_vertices"),
        "texture": (square(material=material), "TexturePages"),
    }[kind]
    renderer, held_back = make_renderer(), gate(preparation, work)
    scene = in_flight(renderer)
    (own_id,) = scene.add(model).ids
    frame = draw_until(renderer, scene, lambda frame: held_back.reached.is_set())
    assert frame.stats.missing_batches == 1 and not (frame.instance == own_id).any()
    held_back.opened.set()
    assert_ends_as_a_finished_frame(renderer, make_renderer(), scene)
    assert held_back.calls_in_frames == 0


@pytest.mark.parametrize("frames", [1, 3, 6])
@pytest.mark.parametrize("is_removed", [False, True])
def test_a_finished_frame_or_a_removal_may_come_at_any_step(
    make_renderer, huge, monkeypatch, frames, is_removed
):
    monkeypatch.setattr(preparation, "_LIGHT_GROUPS", 10)
    monkeypatch.setattr(preparation, "_WORDS_A_FRAME", 500)
    renderer = make_renderer()
    scene = in_flight(renderer)
    batch = scene.add(huge)
    for _ in range(frames):
        assert renderer.render(scene, CAMERA, OUTPUTS, wait=False).stats.missing_batches == 1
        time.sleep(0.02)
    if is_removed:
        scene.remove(batch)
    frame, expected = (each.render(scene, CAMERA, OUTPUTS) for each in (renderer, make_renderer()))
    np.testing.assert_array_equal(frame.depth, expected.depth)
    assert frame.stats.pages.pinned == expected.stats.pages.pinned


def test_a_newcomer_waits_for_its_shaders_and_the_frames_go_on(make_renderer, gate, monkeypatch):
    renderer, terrain = make_renderer(), vm.Terrain(np.zeros((2, 2)))
    scene = in_flight(renderer)
    known = renderer.device.pipelines
    for request in [r for r in known if ("PAGED", True) in r]:
        monkeypatch.delitem(known, request)
    compiles = gate(
        shaders.ShaderLibrary,
        "pipelines",
        lambda library, *given: not library.has_pipelines(*given),
    )
    (own_id,) = scene.add(terrain).ids
    draw_until(renderer, scene, lambda frame: compiles.reached.is_set())
    frame = renderer.render(scene, CAMERA, OUTPUTS, wait=False)
    assert frame.stats.missing_batches == 1
    compiles.opened.set()
    assert (
        draw_until(renderer, scene, lambda frame: frame.stats.complete).instance == own_id
    ).any()
    assert compiles.calls_in_frames == 0


def test_a_large_mesh_that_keeps_changing_is_not_kept_waiting(renderer, gate, monkeypatch):
    monkeypatch.setattr(preparation, "_LIGHT_TRIANGLES", 10)
    gate(preparation, "pack_vertices")
    scene, mesh = in_flight(renderer), vm.bumpy_sphere(20)
    batch = scene.add(mesh)
    assert renderer.render(scene, CAMERA, wait=False).stats.missing_batches == 1
    batch.set_vertices(mesh.vertices / 2)
    assert renderer.render(scene, CAMERA, wait=False).stats.missing_batches == 0


def test_a_terrain_that_cannot_be_made_fails_a_frame(renderer):
    scene = in_flight(renderer)
    batch = scene.add(vm.Terrain([[0, np.nan], [np.nan, 0]]))
    with pytest.raises(vm.InputError, match="no triangle"):
        draw_until(renderer, scene, lambda frame: False)
    scene.remove(batch)
    assert settled(renderer, scene, CAMERA).stats.missing_batches == 0


def test_rough_bounds_need_no_survey(tmp_path, monkeypatch):
    from support.maps import NORTH, WEST, north_up, write_raster

    monkeypatch.setenv("VASTMESH_CACHE", str(tmp_path))
    heights = np.add.outer(np.arange(2100), np.arange(2100)).astype("i2")
    scene = scene_of(
        vm.Terrain(write_raster(tmp_path / "a.tif", heights, north_up(WEST, NORTH, 1)))
    )
    monkeypatch.setattr(pages, "survey", None)
    expected = [[WEST + 0.5, 0, 0.5 - NORTH], [WEST + 2099.5, 4198, 2099.5 - NORTH]]
    np.testing.assert_allclose(scene.rough_bounds, expected, 0, 9)
