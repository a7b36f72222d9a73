import os
import shutil
import signal
import subprocess
import sys
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pycolmap
import pytest
import tifffile
from distributed import Client
from PIL import Image
from support.colmap import reconstruction
from support.rendering import square

from vastmesh.asset import open_asset
from vastmesh.cli.batch.run import warn_if_unseen
from vastmesh.cli.images import save_image
from vastmesh.core.cameras.camera import Camera
from vastmesh.core.errors import recorded_warnings
from vastmesh.render.outputs import OUTPUTS, PUBLIC_OUTPUTS
from vastmesh.scene import Scene
from vastmesh.world import Foliage, Terrain

SMALL = ("--size", "96x64")


def files_in(folder):
    files = (file for file in Path(folder).rglob("[!.]*") if file.is_file())
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


def test_a_source_file_is_framed_whole(run, ball_ply):
    out = run("render", ball_ply, "-o", "a.png", *SMALL, "--outputs", "color,depth", "--stats").out
    hit, color = np.isfinite(np.load("a.depth.npy")), np.asarray(Image.open("a.png"))
    assert hit[32, 48] and hit.mean() > 0.1
    assert not hit[[0, -1]].any() and not hit[:, [0, -1]].any()
    assert (color[~hit] == color[0, 0]).all() and (color[32, 48] != color[0, 0]).any()
    assert "triangles" in out.lower()


def test_options_light_the_scene_and_spare_its_panorama(run, ball_ply):
    Image.new("RGB", (8, 4), (0, 128, 0)).save("green.png")
    options = "render", ball_ply, *SMALL, "--environment", "green.png"
    run(*options, "-o", "a.png", "--exposure", 1, "--tone-map", "reinhard")
    color = np.asarray(Image.open("a.png"))
    assert color[0, 0].tolist() == [0, 149, 0, 255] and not color[..., 0].any()
    assert "green.png" in run(*options, "-o", "green.png", status=1).err
    assert "--sun" in run(*options, "-o", "a.png", "--sun", "noon", status=1).err


def test_an_image_never_replaces_a_texture_or_a_heightmap(run):
    corners = "v 0 0 0\nv 1 0 0\nv 0 1 0\nvt 0 0\nf 1/1 2/1 3/1\n"
    Path("scan.obj").write_text(f"mtllib scan.mtl\nusemtl skin\n{corners}")
    Path("scan.mtl").write_text("newmtl skin\nmap_Kd scan.png\n")
    Image.new("RGB", (4, 4), "red").save("scan.png")
    np.save("a.depth.npy", np.zeros((3, 3)))
    hills, meadow = Scene(), Scene()
    hills.add(Terrain("a.depth.npy"))
    meadow.add(Foliage.scatter(square(), Terrain("a.depth.npy"), 5))
    hills.save("hills.json")
    meadow.save("meadow.json")
    before = files_in(".")
    for source, image in (
        ("scan.obj", "scan.png"),
        ("hills.json", "a.png"),
        ("meadow.json", "a.png"),
    ):
        ending = run("render", source, "-o", image, "--outputs", "color,depth", *SMALL, status=1)
        assert "one of its files" in ending.err
    assert before.items() <= files_in(".").items() and not Path("a.png").exists()


def test_each_option_changes_the_picture(run, ball):
    choices = ["", "--unlit", "--samples 4", "--up z", "--azimuth 90", "--elevation 80"]
    choices += ["--max-error 8", "--view clusters", "--view lod", "--view triangles"]
    for number, choice in enumerate(choices):
        run("render", ball, "-o", f"{number}.png", *SMALL, *choice.split())
    assert len(set(files_in(".").values())) == len(choices)


def test_a_scene_file_renders_and_resumes(run, ball):
    scene, transforms = Scene("z"), np.tile(np.eye(4), (2, 1, 1))
    transforms[1, 0, 3] = 3
    batch = scene.add(open_asset(ball), transforms)
    scene.save("two.json")
    command = "render", "two.json", "-o", "out", "--orbit", 2, *SMALL, "--outputs", "instance"
    run(*command)
    assert set(np.load("out/instance/000000.npy").flat) == {-1, *batch.ids}
    assert "2 were already there" in run(*command).out
    scene.add(open_asset(ball))
    scene.save("two.json")
    assert "--overwrite" in run(*command, status=1).err


def test_depth_of_a_colmap_set_lies_on_the_sphere_by_colmaps_own_rays(run, ball, tmp_path):
    model = reconstruction(["OPENCV", "OPENCV_FISHEYE"], ["left/a.jpg", "../b.JPG"])
    model.write_binary(tmp_path)
    outputs = "--outputs", "color,depth,instance", "--format", "tiff", "--max-error", 0
    run("render", ball, "--cameras", tmp_path, "-o", "out", *outputs)
    assert len(files_in("out")) == 6

    for image, stem in zip(map(model.image, (100, 99)), ("left/a", "b"), strict=True):
        depth = tifffile.imread(f"out/depth/{stem}.tiff")
        rows, columns = np.nonzero(tifffile.imread(f"out/instance/{stem}.tiff") == 0)
        assert len(rows) == np.isfinite(depth).sum() > 10_000
        xy = image.camera.cam_from_img(np.column_stack([columns, rows]) + 0.5)
        local = np.column_stack([xy, np.ones(len(xy))]) * depth[rows, columns, None]
        world = pycolmap.Rigid3d.inverse(image.cam_from_world()) * local
        # The facets sag by 0.0012; half a pixel is 0.004.
        np.testing.assert_allclose(np.linalg.norm(world, axis=1), 0.9994, atol=7e-4)


def test_a_moved_asset_resumes_and_other_settings_do_not(run, ball):
    views = "-o", "out", "--orbit", 2, *SMALL
    run("render", ball, *views)
    assert "2 were already there" in run("render", shutil.copy(ball, "."), *views).out
    assert "--overwrite" in run("render", ball, *views, "--unlit", status=1).err
    before = files_in("out")
    run("render", ball, *views, "--unlit", "--overwrite")
    assert not set(before.values()) & set(files_in("out").values())


SIGNAL_WHILE_WRITING = """
import itertools, os, signal, sys, time
import numpy as np
from vastmesh.cli import main

number, save, calls = getattr(signal, sys.argv.pop()), np.save, itertools.count()

def save_then_signal(file, pixels):
    call = next(calls)
    if call == 10:
        os.kill(os.getpid(), number)
    time.sleep(0.5 * (call >= 10))
    save(file, pixels)

np.save = save_then_signal
signal.signal(signal.SIGINT, signal.default_int_handler)
main()
"""


@pytest.mark.skipif(sys.platform == "win32", reason="it has no such signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGKILL"])
def test_an_interrupted_run_resumes_to_the_same_files(run, ball, name):
    views = 2 * os.cpu_count() + 30
    command = (
        "render",
        ball,
        "--orbit",
        str(views),
        "--size",
        "32x32",
        "--outputs",
        "depth,instance",
    )
    program = sys.executable, "-c", SIGNAL_WHILE_WRITING, *command, "-o", "out", name
    ended = subprocess.run(program, capture_output=True, text=True, timeout=120)
    if name == "SIGINT":
        assert ended.returncode == 130 and "Traceback" not in ended.stderr
        assert ended.stderr.endswith("vastmesh: interrupted\n")
    assert bool(list(Path("out").rglob("*.partial"))) == (name == "SIGKILL")
    assert len(files_in("out")) < 2 * views

    run(*command, "-o", "out")
    run(*command, "-o", "whole")
    assert files_in("out") == files_in("whole")
    assert not list(Path("out").rglob("*.partial"))


def test_a_file_that_cannot_be_written_fails_the_run(run, ball, monkeypatch):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(np, "save", full_disk)
    error = run("render", ball, "-o", "out", "--orbit", 2, *SMALL, "--format", "npy", status=1).err
    assert "No space left" in error
    assert not list(Path("out/color").iterdir())


def test_dask_writes_the_same_files_though_a_worker_dies(run, ball, scheduler):
    command = "render", ball, "--orbit", 30, *SMALL, "--outputs", "depth,instance"
    run(*command, "-o", "here")
    with Client(scheduler, set_as_default=False) as client, ThreadPoolExecutor(1) as thread:
        victim = min(client.run(os.getpid).values())
        running = thread.submit(run, *command, "-o", "there", "--scheduler", scheduler)
        while not (running.done() or list(Path("there").rglob("*.npy"))):
            time.sleep(0.002)
        os.kill(victim, signal.SIGTERM)
        running.result()
    assert len(files_in("here")) == 60
    assert files_in("there") == files_in("here")
    failed = run(*command, "-o", "no", "--scheduler", scheduler, "--adapter", "abacus", status=1)
    assert "abacus" in failed.err


def test_a_log_shows_progress(run, ball, monkeypatch):
    monkeypatch.setattr("vastmesh.cli.batch.run._LOG_INTERVAL_S", 0)
    assert "1 of 2 views" in run("render", ball, "-o", "out", "--orbit", 2, *SMALL).err


def test_the_tests_cluster_leaves_the_dashboards_port_alone(scheduler):
    with Client(scheduler, set_as_default=False) as client:
        assert 8787 not in client.scheduler_info()["services"].values()


@pytest.mark.parametrize("name", sorted(set(PUBLIC_OUTPUTS) - {"flow", "occlusion"}))
def test_a_tiff_holds_any_output_and_the_help_names_it(run, name):
    output = OUTPUTS[name]
    shape = ((5,) if output.is_for_instances else (4, 3)) + output.pixel.shape
    pixels = np.random.default_rng(0).integers(0, 3, shape).astype(output.pixel.base)
    save_image(Path("out.tiff"), pixels)
    np.testing.assert_array_equal(tifffile.imread("out.tiff"), pixels, strict=True)
    assert f" {name}" in run("render", "--help").out.split("Any of")[1].split("commas")[0]


@pytest.mark.parametrize(
    ("eye", "target", "is_seen"),
    [
        ((0, 0, 9), (0, 0, 0), True),
        ((0, 0, 9), (6, 0, 0), True),  # At the image's side
        ((0, 0, 0.5), (0, 0, 9), True),  # From within
        ((0, 0, 9), (0, 0, 20), False),
        ((0, 0, 4e6), (0, 0, 0), False),  # On a map, while the model was shifted to zero
    ],
)
def test_a_set_that_cannot_see_the_model_gets_a_warning(eye, target, is_seen):
    camera = Camera.look_at(eye, target, fov_y=40, size=(96, 64))
    with recorded_warnings() as messages, warnings.catch_warnings(action="ignore"):
        warn_if_unseen(np.array([[-1.0] * 3, [1.0] * 3]), [camera])
    assert ["none of the cameras" in each for each in messages] == [True] * (not is_seen)


def test_a_small_asset_takes_less_than_a_large_default_budget(run, ball, monkeypatch):
    monkeypatch.delenv("VASTMESH_BUDGET")
    monkeypatch.setattr("vastmesh.cli.job._LEAST_BUDGET_BYTES", 8 << 20)
    np.save("heights.npy", np.zeros((4, 4)))
    monkeypatch.setattr("vastmesh.render.renderer.default_pool_bytes", lambda device: 24 << 20)
    for source, more, budget in [
        (ball, (), 8),
        (ball, ("--budget", "16MiB"), 16),
        ("heights.npy", (), 24),
    ]:
        said = run("render", source, "-o", "out.png", *SMALL, "--stats", *more).out
        assert f"of {budget} MiB" in said
