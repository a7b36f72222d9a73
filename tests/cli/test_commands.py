import json
import os
import shutil
import socket
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import trimesh
from PIL import Image

import vastmesh as vm
from vastmesh.asset import open_asset
from vastmesh.core.cameras.camera import Camera
from vastmesh.gpu import adapters, list_adapters
from vastmesh.scene import Scene


def python(*arguments, **environment):
    command = [sys.executable, *arguments]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)


def test_help_imports_nothing_heavy():
    result = python("-X", "importtime", "-m", "vastmesh", "--help")
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "render" in result.stdout and "typer" in imported
    assert not imported & {"numpy", "numba", "wgpu", "rich", "PIL"}


def test_rendering_an_asset_never_imports_numba(ball):
    arguments = "render", ball, "-o", "a.png", "--size", "32x32"
    result = python("-X", "importtime", "-m", "vastmesh", *arguments)
    assert result.returncode == 0 and "wgpu" in result.stderr
    assert "numba" not in result.stderr


def test_bake_writes_beside_the_source_and_info_describes_it(run, ball_ply):
    shutil.copy(ball_ply, "[bold]é :smile:.ply")
    baked = run("bake", "[bold]é :smile:.ply", "--precision", 2**-10, "--workers", 1)
    assert baked.out.startswith("[bold]é :smile:.vmesh: 5,120 triangles")
    assert "5,120" in run("info", "[bold]é :smile:.vmesh").out
    facts = json.loads(run("info", "[bold]é :smile:.vmesh", "--json").out)
    assert (facts["precision"], facts["levels"][0]["triangles"]) == (2**-10, 5120)


def test_bake_on_dask_gives_the_same_bytes(run, ball_ply, ball, scheduler):
    run("bake", ball_ply, "-o", "a.vmesh", "--scheduler", scheduler)
    assert open_asset("a.vmesh").content_id == open_asset(ball).content_id


@pytest.mark.parametrize("name", ["cut.ply", "cut.glb", "cut.obj"])
def test_export_gives_a_closed_cut(run, ball, name):
    run("export", ball, "-o", name, "--max-triangles", 1500)
    cut = trimesh.load_mesh(name)
    cut.merge_vertices(merge_norm=True)
    assert 500 < len(cut.faces) <= 1500 and cut.is_watertight


def test_export_keeps_the_colours_of_several_materials(run):
    Path("flag.mtl").write_text("newmtl red\nKd 1 0 0\nnewmtl blue\nKd 0 0 1\n")
    corners = "v 0 0 0\nv 1 0 0\nv 0 1 0\nv 1 1 0\n"
    faces = "usemtl red\nf 1 2 3\nusemtl blue\nf 2 4 3\n"
    Path("flag.obj").write_text(f"mtllib flag.mtl\n{corners}{faces}")
    run("export", "flag.obj", "-o", "flag.ply")
    flag = trimesh.load_mesh("flag.ply", process=False)
    colors = flag.visual.vertex_colors[flag.faces][..., :3]
    assert colors.tolist() == [[[255, 0, 0]] * 3, [[0, 0, 255]] * 3]

    Image.new("RGB", (4, 4), "green").save("cloth.png")
    Path("flag.mtl").write_text("newmtl red\nmap_Kd cloth.png\nnewmtl blue\nKd 0 0 1\n")
    mapped = faces.replace("f 1 2 3", "vt 0 0\nf 1/1 2/1 3/1")
    Path("flag.obj").write_text(f"mtllib flag.mtl\n{corners}{mapped}")
    assert not run("export", "flag.obj", "-o", "flag.glb", "--max-texture", 2).err
    cloth, blue = (part.visual.material for part in trimesh.load_scene("flag.glb").dump())
    assert np.asarray(cloth.baseColorTexture).tolist() == [[[0, 128, 0]] * 2] * 2
    assert blue.baseColorFactor.tolist() == [0, 0, 255, 255]


def test_worker_processes_write_the_same_tileset(run, ball, monkeypatch):
    monkeypatch.setattr("vastmesh.exports.tileset.writer.TILE_TRIANGLES", 100)
    monkeypatch.setattr("vastmesh.exports.tileset.writer._LEAST_SHARED_LINKS", 0)
    for workers in (1, 2):
        run("export", ball, "-o", f"{workers}/a.json", "--workers", workers)
        monkeypatch.delattr("vastmesh.exports.tileset.writer.Builder", raising=False)
    one, two = ({p.name: p.read_bytes() for p in Path(name).rglob("*.*")} for name in "12")
    assert one == two and len(one) > 50


def test_ortho_and_tiles_take_a_place_on_the_map(run, ball):
    rasterio = pytest.importorskip("rasterio")
    place = "--crs", "EPSG:32633", "--offset", "500000,4000000,-7"
    said = run("ortho", ball, "--gsd", 0.125, "-o", "o.tif", "--dsm", "d.tif", *place).out
    assert "d.tif: surface model, 16 x 16, with z up" in said
    with rasterio.open("d.tif") as surface:
        assert surface.bounds == (499_999, 3_999_999, 500_001, 4_000_001)
        assert surface.read().max() == pytest.approx(-6, abs=0.01)
    assert "5,120 triangles" in run("export", ball, "-o", "web/tileset.json", *place).out
    assert "transform" in json.loads(Path("web/tileset.json").read_bytes())["root"]


def test_export_never_replaces_its_source(run, ball_ply):
    shutil.copy(ball_ply, "a.ply")
    assert "it is the source" in run("export", "a.ply", "-o", "./a.ply", status=1).err
    assert Path("a.ply").read_bytes() == ball_ply.read_bytes()


def test_a_source_file_goes_through_the_cache(run, ball_ply):
    run("info", ball_ply)
    assert len(list(Path("cache").glob("*.vmesh"))) == 1
    assert " 0 B of" not in run("cache").out
    assert " 0 B of" in run("cache", "--clear").out
    assert not list(Path("cache").glob("*.vmesh"))


def test_doctor_names_the_adapter(run):
    assert f"came out right on {list_adapters()[0].name}" in run("doctor").out


@pytest.mark.skipif(sys.platform != "linux", reason="Vulkan's drivers are hidden in this way")
def test_doctor_says_what_to_install():
    hidden = dict.fromkeys(["VK_ICD_FILENAMES", "VK_DRIVER_FILES"], "none.json")
    result = python("-m", "vastmesh", "doctor", **hidden)
    assert result.returncode == 1
    assert "mesa-vulkan-drivers" in result.stderr.splitlines()[-1]


def test_the_demo_fits_the_adapter_and_can_be_saved(run, ball, monkeypatch):
    asked = []

    def build_demo(seed, *, small, size, progress):
        asked.append((seed, small))
        scene = Scene()
        scene.add(open_asset(ball))
        return scene, Camera.framing(scene.bounds, size)

    monkeypatch.setattr("vastmesh.demo.build_demo", build_demo)
    assert "5,120 triangles" in run("demo", "--size", "48x32", "--save", "demo.json").out
    run("demo", "--size", "48x32", "--seed", 3, "--full", "-o", "demo.jpg")
    assert asked == [(0, list_adapters()[0].is_cpu), (3, False)]
    run("render", "demo.json", "--size", "48x32", "-o", "again.png")
    assert Path("again.png").read_bytes() == Path("demo.png").read_bytes()
    lossy, exact = (np.asarray(Image.open(f"demo.{kind}"), float) for kind in ("jpg", "png"))
    assert np.abs(lossy - exact[..., :3]).mean() < 3


def test_the_demo_passes_its_port_and_size_to_the_viewer(run, monkeypatch):
    shown = []
    monkeypatch.setattr("vastmesh.demo.build_demo", lambda *_, **__: (Scene(), None))
    monkeypatch.setattr("vastmesh.viewer.view", lambda *_, **options: shown.append(options))
    run("demo", "--serve", "--port", 8800)
    run("demo", "--window", "--size", "48x32")
    assert [(each["port"], each["size"]) for each in shown] == [(8800, None), (0, (48, 32))]


def test_progress_is_drawn_on_a_terminal_and_costs_a_script_nothing(ball):
    arguments = "-m", "vastmesh", "render", ball, "--orbit", "2", "--size", "32x32", "-o"
    assert "rich" not in python("-X", "importtime", *arguments, "quiet").stderr.split()
    screen, terminal = pytest.importorskip("pty").openpty()
    command, environment = [sys.executable, *arguments, "shown"], os.environ | {"TERM": "xterm"}
    subprocess.run(command, stderr=terminal, env=environment, check=True)
    assert b"rendering 2 views" in os.read(screen, 1 << 16)
    os.close(screen)
    os.close(terminal)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("bake [red]gone.ply", "[red]gone.ply"),
        ("bake PLY --memory lots", "memory"),
        ("info gone\x1b[2J.vmesh", r"gone\x1b[2J.vmesh"),
        ("info .", "directory"),
        ("export BALL -o a.fbx", ".ply or .glb"),
        ("export BALL -o a.ply --max-error 0 --max-triangles 9", "cannot be used together"),
        ("ortho BALL -o a.tif --gsd 1 --offset 1,2", "--offset must be 3 numbers"),
        ("render gone.json -o a.png", "gone.json"),
        ("render BALL -o nowhere/a.png", "no folder nowhere"),
        ("render BALL -o a.png --size big", "1920x1080"),
        ("render BALL -o a.png --size 0x9", "size"),
        ("render BALL -o a.png --outputs colour", "outputs must be any of"),
        ("render BALL -o a.png --outputs depth", "depth is saved as .npy"),
        ("render BALL -o a.png --max-error -1", "max_error"),
        ("render BALL -o a.png --samples 0", "samples"),
        ("render BALL -o a.png --budget lots", "budget"),
        ("render BALL -o a.png --adapter abacus", "abacus"),
        ("render BALL -o a.png --format npy", "--format"),
        ("render BALL -o out --cameras gone", "gone"),
        ("render BALL -o a.set --orbit 3 --azimuth 0", "--orbit and --azimuth"),
        ("render BALL -o a.set --cameras gone --elevation 9", "--cameras and --elevation"),
        ("render BALL -o a.png --keep-applied-transform", "is for --cameras"),
        ("demo -o a.png --save nowhere/a.json", "no folder nowhere"),
        ("demo -o a.png --port 8800", "is for --serve"),
        ("render BALL -o BALL --orbit 2", "ball.vmesh"),
    ],
)
def test_a_mistake_ends_in_one_line_that_names_it(run, ball, ball_ply, arguments, cause):
    words = [{"BALL": ball, "PLY": ball_ply}.get(word, word) for word in arguments.split()]
    lines = run(*words, status=1).err.splitlines()
    assert len(lines) == 1, lines
    assert lines[0].startswith("vastmesh: error: ") and cause in lines[0]
    assert not list(Path().glob("a.*"))


def test_a_scheduler_that_does_not_answer_is_named(run, ball_ply, monkeypatch):
    monkeypatch.setattr("vastmesh.cli.cluster._CONNECT_TIMEOUT_S", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        error = run("bake", ball_ply, "-o", "a.vmesh", "--scheduler", address, status=1).err
    assert f"cannot reach a Dask scheduler at {address}" in error


def test_a_command_draws_on_the_device_that_was_made_while_it_started(run, ball, monkeypatch):
    handle = list_adapters()[0].handle
    request, threads = handle.request_device_sync, []

    def noting_request(**options):
        threads.append(threading.current_thread())
        return request(**options)

    monkeypatch.setattr(adapters, "_made_ahead", {})
    monkeypatch.setattr(handle, "request_device_sync", noting_request)
    run("render", ball, "-o", "out.png", "--size", "16x16")
    assert len(threads) == 1 and threads[0] is not threading.current_thread()
    assert not adapters._made_ahead


@pytest.mark.parametrize("name", ["a.ply", "a.laz"])
def test_export_keeps_the_file_that_an_asset_was_baked_from_though_vastmesh_wrote_it(run, name):
    ball = vm.bumpy_sphere(8)
    vm.bake(ball if name == "a.ply" else vm.Points(ball.vertices), "first.vmesh")
    run("export", "first.vmesh", "-o", name)
    original = Path(name).read_bytes()
    run("bake", name, "-o", "a.vmesh")
    Path("a.vmesh").rename("moved.vmesh")
    refused = run("export", "moved.vmesh", "-o", name, "--overwrite", status=1)
    assert "it is the source" in refused.err and Path(name).read_bytes() == original

    other = f"other{Path(name).suffix}"
    for _ in range(2):  # A pipeline that runs again replaces its own output.
        run("bake", name, "-o", "a.vmesh")
        run("export", "a.vmesh", "-o", other)


def test_bake_warns_of_a_name_that_would_open_as_another_format(run, ball_ply):
    assert "use export" in run("bake", ball_ply, "-o", "ball.glb").err
