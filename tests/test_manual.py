"""The manual's Python blocks and commands run, each page's in order, on small stand-ins."""

import logging
import re
import shlex
import shutil
import sys
from contextlib import ExitStack
from glob import glob
from pathlib import Path
from unittest.mock import create_autospec

import numpy as np
import pytest
import trimesh
import typer
from PIL import Image
from support.http_server import RangeServer

import vastmesh as vm
from vastmesh import demo
from vastmesh.cli import main
from vastmesh.cli.app import app
from vastmesh.gpu import adapters
from vastmesh.viewer import launch

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"(?ms)^```(python|sh)\n(.*?)^```")
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if BLOCK.search(page.read_text("utf-8"))
]
SMALLER = {"--orbit 120": "--orbit 2", "--orbit 240": "--orbit 2", "--seconds 12": "--seconds 0.2"}
COPIES = {
    "scan.ply": "huge.ply city.ply",
    "scan.obj": "city.obj farm.obj",
    "scan.vmesh": "huge.vmesh farm.vmesh",
    "n46.tif": "dem.tif",
    "project/sparse": "sparse colmap/sparse",
}
BALL = vm.bumpy_sphere(12)


def write_raster(path, samples, crs, west, north, step):
    rasterio = pytest.importorskip("rasterio")
    transform = rasterio.Affine(step, 0, west, 0, -step, north)
    count, height, width = samples.shape
    with rasterio.open(
        path, "w", "GTiff", width, height, count, crs, transform, samples.dtype
    ) as f:
        f.write(samples)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    import OpenEXR
    from rasterio import shutil as rasterio_shutil

    at, random = tmp_path_factory.mktemp("manual").joinpath, np.random.default_rng(0)
    for folder in ("site/meshes", "library/atlases", "project/sparse/0", "park"):
        at(folder).mkdir(parents=True)
    for name in ("scan.ply", "scan.obj", "part.glb", "crate.glb", "spruce.glb"):
        vm.write_mesh(BALL, at(name))
    vm.write_mesh(BALL, at("site/meshes/wall.obj"))
    vm.write_mesh(
        vm.Mesh(np.add(BALL.vertices, (-60_000, 200_000, 0)), BALL.faces), at("quarry.obj")
    )
    vm.bake(BALL, at("scan.vmesh"))
    site = trimesh.Scene()
    for name in ("roof", *"abcdefg"):
        site.add_geometry(trimesh.creation.box(), node_name=name)
    site.export(at("site.glb"))
    vm.bake(at("site.glb"), at("site.vmesh"))

    at("project/sparse/0/cameras.txt").write_text("1 SIMPLE_PINHOLE 64 48 60 32 24\n")
    at("project/sparse/0/images.txt").write_text("1 1 0 0 0 0 0 4 1 a.png\n\n")
    at("trees.csv").write_text("lon,lat\n15.40,46.90\n15.41,46.91\n")
    for name in ("bark.png", "orthophoto.jpg"):
        Image.fromarray(random.integers(0, 256, (32, 32, 3), np.uint8)).save(at(name))
    OpenEXR.File({}, {"RGB": np.ones((8, 16, 3), np.float32)}).write(str(at("studio.exr")))

    heights = random.random((1, 33, 33), np.float32)
    np.save(at("valley.npy"), heights[0])
    write_raster(at("valley.tif"), heights, "EPSG:32633", 500_000, 4_000_000, 30)
    write_raster(at("n46.tif"), heights, "EPSG:4326", 15.3, 47, 0.01)
    write_raster(at("n47.tif"), heights, "EPSG:4326", 15.3, 47.33, 0.01)
    for name in ("sentinel.tif", "landsat.tif"):
        bands = random.integers(0, 3000, (5, 64, 64), np.uint16)
        write_raster(at(name), bands, "EPSG:4326", 15.3, 47.3, 0.01)
    at("srtm").mkdir()
    np.zeros((1201, 1201), ">i2").tofile(at("srtm/N46E015.hgt"))
    vm.export(vm.bake(vm.Points(BALL.vertices), at("cloud.vmesh")), at("survey.laz"))
    for name, others in COPIES.items():
        for other in others.split():
            (shutil.copytree if at(name).is_dir() else shutil.copy)(at(name), at(other))
    rasterio_shutil.copy(at("dem.tif"), at("dem.vrt"), driver="VRT")

    park = vm.Scene()
    park.add(vm.open(at("site.vmesh")))
    park.cameras.update(
        zip(("gate", "pond", "tower"), vm.Camera.orbit(park.bounds, 3), strict=True)
    )
    park.save(at("park.json"))
    return at()


def assumed_names():
    """Return the variables that blocks take for granted."""
    scene, transforms = vm.Scene(), np.tile(np.eye(4), (8, 1, 1))
    batch = scene.add(vm.open("site.vmesh"))
    camera = vm.Camera.framing(scene.bounds, (64, 48))
    scene.cameras.update(first=camera, second=camera.aimed((0, 0, 5), (0, 0, 0)))
    return {
        "vm": vm,
        "np": np,
        "inf": np.inf,
        "renderer": vm.Renderer(),
        "scene": scene,
        "batch": batch,
        "camera": camera,
        "K": camera.K,
        "dist": np.zeros(4),
        "fx": 500,
        "fy": 500,
        "cx": 320,
        "cy": 240,
        **dict.fromkeys(("world_to_camera", "camera_to_world", "model_to_world"), np.eye(4)),
        **dict.fromkeys(("mesh", "fine", "medium", "coarse"), BALL),
        **dict.fromkeys(("vertices", "new_vertices"), BALL.vertices),
        "faces": BALL.faces,
        "uvs": BALL.vertices[:, :2],
        "colors": abs(BALL.vertices) / 2,
        "transforms": transforms,
        "more_transforms": transforms,
        "moved": transforms[:2],
        **dict.fromkeys(("tints", "positions"), np.ones((8, 3))),
        **dict.fromkeys(("sizes", "phases", "yaws"), np.ones(8)),
        "parameters": None,
        "another_asset": vm.open("scan.vmesh"),
    }


class Stage:
    """Runs a page's code without a screen. A cluster and a bucket are started here, on loopback."""

    def __init__(self, stack, monkeypatch, gpu):
        self._stack, self._patch = stack, monkeypatch.setattr
        make = vm.Renderer.__init__

        def on_the_tests_device(renderer, *arguments, device=None, **options):
            make(renderer, *arguments, device=device or gpu, **options)
            stack.callback(renderer.close)

        self._patch(vm.Renderer, "__init__", on_the_tests_device)
        self._patch(adapters, "make_device_ahead", lambda choice: None)
        self._patch("vastmesh.viewer.backends.window.show_window", self._draw_once)
        self._patch("vastmesh.viewer.backends.browser.serve_page", self._draw_once)
        self.names = assumed_names()

    def run_python(self, code, page, first_line):
        if "pyrender." in code:  # It shows another library's way.
            return compile(code, page, "exec")
        if "Client(" in code:
            code = replaced(code, "tcp://scheduler:8786", self._cluster()).replace("/data/", "")
        if "s3://" in code:
            code = replaced(code, '{"anon": True}', repr(self._bucket()))
        assert not re.search(r"\b(https?|tcp)://(?!127\.0\.0\.1)", code), "give it a stand-in"
        if "build_demo" in code:  # tests/demo has the real ones, which take long.
            scene, camera = self.names["scene"], self.names["camera"]
            for name, result in (("build_demo", (scene, camera)), ("fly_through", [camera])):
                self._patch(demo, name, create_autospec(getattr(demo, name), return_value=result))
        if "gfx." in code:
            self.names |= pygfx_names()
        self._patch(launch, "_is_notebook", lambda: "widget" in code)
        # Blank lines make a traceback's line numbers the page's.
        exec(compile("\n" * first_line + code, page, "exec"), self.names)

    def run_command(self, line):
        for large, small in SMALLER.items():
            line = line.replace(large, small)
        if "--scheduler" in line:
            line = replaced(line, "127.0.0.1:8786", self._cluster())
        words = [each for word in shlex.split(line, True) for each in sorted(glob(word)) or [word]]
        if words[1] == "demo":  # tests/cli runs it.
            return typer.main.get_command(app).commands["demo"].make_context("demo", words[2:])
        self._patch(launch, "_is_notebook", lambda: False)
        self._patch(sys, "argv", words + ["--size", "48x32"] * (words[1] == "render"))
        with pytest.raises(SystemExit) as ending:
            main()
        assert ending.value.code == 0, line

    def _draw_once(self, make_viewer, *_, **__):
        with make_viewer() as viewer:
            viewer.resize((48, 32))
            viewer.draw()
        return viewer

    def _cluster(self):
        from distributed import LocalCluster

        quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
        options = {"host": "127.0.0.1", "protocol": "tcp", "scheduler_kwargs": quiet}
        cluster = LocalCluster(n_workers=1, processes=False, dashboard_address=None, **options)
        return self._stack.enter_context(cluster).scheduler_address

    def _bucket(self):
        files = {"scans/quarry.vmesh": Path("scan.vmesh").read_bytes()}
        return {
            "anon": True,
            "endpoint_url": self._stack.enter_context(RangeServer(files)).endpoint,
            "client_kwargs": {"region_name": "us-east-1"},
            "config_kwargs": {"s3": {"addressing_style": "path"}, "proxies": {}},
        }


def replaced(text, address, stand_in):
    """A block whose address has changed must fail here, and not call that address."""
    assert address in text
    return text.replace(address, stand_in)


def pygfx_names():
    from rendercanvas.offscreen import RenderCanvas

    from vastmesh.viewer.pygfx import gfx

    canvas, camera = RenderCanvas(size=(48, 32)), gfx.PerspectiveCamera()
    return {"gfx": gfx, "canvas": canvas, "gfx_scene": gfx.Scene(), "camera": camera}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_blocks_run(page, files, gpu, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "files"))
    monkeypatch.setenv("VASTMESH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("VASTMESH_BUDGET", "32MiB")
    monkeypatch.setenv("VASTMESH_MESH_BUDGET", "16MiB")
    monkeypatch.setattr(logging.getLogger("vastmesh"), "handlers", [])
    text = page.read_text("utf-8")
    with ExitStack() as stack:
        stage = Stage(stack, monkeypatch, gpu)
        if page.stem == "from-pyrender":
            stage.names["mesh"] = trimesh.Trimesh(BALL.vertices, BALL.faces)
        for block in BLOCK.finditer(text):
            if block[1] == "sh":
                for line in re.findall(r"(?m)^vastmesh .*", block[2]):
                    stage.run_command(line)
            elif page.stem != "photogrammetry":  # test_examples.py runs those on a whole survey.
                stage.run_python(block[2], page, text.count("\n", 0, block.start(2)))
