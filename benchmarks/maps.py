"""Terrain from rasters: a large mosaic, a tile added in flight, and one tile beside its peers.

Tiles are like SRTM's: 3,601² heights in degrees, so they are reprojected, in compressed blocks
without overviews. Each has 3,600² pixels of JPEG imagery with overviews. VASTMESH_BENCHMARK_TILES
is the mosaic's side in tiles: 10 with a GPU, and otherwise 3.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import harness
import numpy as np
import peers
from harness import show

import vastmesh as vm

CELLS = 3600
FOLDER = harness.FOLDER.parent / "tiles"


def fractal_heights():
    """Return mountains of 0 to 3,000 m that repeat every `CELLS`, with the shared last row."""
    random = np.random.default_rng(0)
    frequencies = np.hypot(*np.meshgrid(np.fft.rfftfreq(CELLS), np.fft.fftfreq(CELLS))) * CELLS
    spectrum = np.exp(2j * np.pi * random.random(frequencies.shape)) / (frequencies + 6) ** 2.1
    heights = np.fft.irfft2(spectrum.astype(np.complex64))
    return np.pad((heights - heights.min()) / np.ptp(heights) * 3000, (0, 1), "wrap").astype("i2")


def write_tiles(side):
    """Return the paths of side² tiles of heights, and of imagery. All are copies of one pair."""
    import rasterio

    def place(kind, column, row):
        margin = 0.5 / CELLS * (kind == "heights")
        return rasterio.Affine(1 / CELLS, 0, 10 + column - margin, 0, -1 / CELLS, 50 - row + margin)

    def write(kind, bands, **options):
        shape = (bands.shape[2], bands.shape[1], len(bands), 4326, place(kind, 0, 0), bands.dtype)
        with rasterio.open(FOLDER / kind, "w", "GTiff", *shape, tiled=True, **options) as file:
            file.write(bands)
            if kind == "image":
                file.build_overviews([2, 4, 8, 16], rasterio.enums.Resampling.average)

    def copy(kind, column, row):
        if not (path := FOLDER / f"{kind}_{column}_{row}.tif").exists():
            with rasterio.open(partial := shutil.copy(FOLDER / kind, f"{path}.part"), "r+") as file:
                file.transform = place(kind, column, row)
            os.replace(partial, path)
        return str(path)

    FOLDER.mkdir(parents=True, exist_ok=True)
    if not (FOLDER / "image_0_0.tif").exists():
        heights = fractal_heights()
        write("heights", heights[None], compress="deflate", predictor=2, nodata=-32768)
        tones = heights[1:, 1:] // 20 + np.diff(heights[1:]).clip(-20, 20)
        colors = np.array([tones + 40, tones // 2 + 80, tones + 20]).clip(0, 255).astype("u1")
        write("image", colors, compress="jpeg", photometric="ycbcr")
    with ThreadPoolExecutor() as pool:
        return [
            list(pool.map(lambda at, kind=kind: copy(kind, *at), np.ndindex(side, side)))
            for kind in ("heights", "image")
        ]


def oblique_view(scene, size):
    """From 6 km above the first tile's middle, towards the south-east."""
    eye, target = scene.from_lonlat([10.5, 10.8], [49.5, 49.3], [6000, 1000])
    return vm.Camera.look_at(eye, target, "z", size=size)


def first_picture(started, tiles, is_interactive, size):
    """In a process of its own: print the seconds since `started`, the CPU's, and the peak MiB.

    The second figure counts from `Terrain()`, once vastmesh is imported and has its device.
    """
    scene, renderer, make_terrain = vm.Scene("z"), vm.Renderer("256MiB"), vm.Terrain
    ready = time.time()
    scene.add(terrain := make_terrain(tiles[0], image=tiles[1]))
    with renderer:
        camera, outputs = oblique_view(scene, tuple(size)), ("color", "depth", "position")
        frame = renderer.render(scene, camera, outputs, wait=not is_interactive)
        now, cpu_s = time.time(), time.process_time()
        hit = np.isfinite(frame.depth)
        assert hit.mean() > 0.4 and frame.color[hit].std() > 5
        while not frame.stats.complete and is_interactive == "to the end":
            frame = renderer.render(scene, camera, outputs, wait=False)
            time.sleep(0.02)
        peak_mib = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) >> 10
        if not is_interactive:
            near = frame.depth < 60_000
            points, depths = frame.position[near][::50], frame.depth[near][::50]
            gaps_px = abs(terrain.height_at(points) - points[:, 2]) * camera.K[1, 1] / depths
            assert np.nanquantile(gaps_px, 0.999) <= 1
    print(json.dumps([now - started, now - ready, cpu_s, peak_mib]))


def mosaic(is_small):
    side = int(os.environ.get("VASTMESH_BENCHMARK_TILES", 3 if is_small else 10))
    tiles, size = write_tiles(side), (640, 360) if is_small else (1920, 1080)

    def run(cache, tiles, is_interactive):
        task = json.dumps([time.time(), tiles, is_interactive, size])
        environment = os.environ | {"VASTMESH_CACHE": str(cache)}
        words = [sys.executable, __file__, "--first-picture"]
        done = subprocess.run(words, input=task, env=environment, text=True, capture_output=True)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    columns = ("seconds", "from Terrain()", "CPU seconds", "peak MiB")
    show(f"{side * side} tiles, from a new process", *columns)
    with tempfile.TemporaryDirectory() as folder:
        run(Path(folder, "compiling"), [each[:1] for each in tiles], "to the end")
        show("First interactive picture", *run(Path(folder, "interactive"), tiles, True))
        show("First finished picture", *run(folder, tiles, False))
        show("The same in a second process", *run(folder, tiles, False))


def in_flight(is_small):
    """The scene has a tile already, as while flying over a map."""
    heights, images = write_tiles(3)
    scene, size = vm.Scene("z"), (320, 180) if is_small else (1920, 1080)
    show("Interactive frames while a tile is added, ms", "median", "99%", "longest", "seconds")
    with tempfile.TemporaryDirectory() as folder, vm.Renderer("1GiB") as renderer:
        os.environ["VASTMESH_CACHE"] = folder
        for label, number in (("", 0), ("A tile with imagery", 8), ("One beside the first", 3)):
            started = time.perf_counter()
            scene.add(vm.Terrain(heights[number], image=images[number]))
            adding_ms, times = 1e3 * (time.perf_counter() - started), []
            eye, target = scene.from_lonlat([10.2, 11.5], [49.8, 48.5], [30_000, 0])
            camera, is_complete = vm.Camera.look_at(eye, target, "z", size=size), False
            while not is_complete:
                before = time.perf_counter()
                is_complete = renderer.render(scene, camera, "color", wait=False).stats.complete
                times.append(1e3 * (time.perf_counter() - before))
                time.sleep(max(1 / 120 - times[-1] / 1e3, 0))
            if label:
                show(label, *np.percentile(times, [50, 99, 100]), time.perf_counter() - started)
        show("Terrain() and scene.add themselves", adding_ms)
        draw = lambda step: renderer.render(scene, camera, "color", wait=False)  # noqa: E731
        show("With nothing to do", *np.percentile(harness.times_ms(draw), [50, 99, 100]))
        del os.environ["VASTMESH_CACHE"]


def one_tile(is_small):
    """Finished colour into NumPy, around one tile. The peers draw every triangle."""
    heights = fractal_heights()[:: 4 if is_small else 1, :: 4 if is_small else 1].astype("f4")
    side, size = len(heights), (640, 360) if is_small else (1920, 1080)
    spacing = 1000 / (side - 1)  # In the peers' range of depths, with the slopes of 30 m cells.
    heights *= 1000 / (30 * CELLS)
    scene = vm.Scene()
    scene.add(vm.Terrain(heights, spacing))
    cameras = vm.Camera.orbit((500, 10, 500), 8, size, distance=600, fov_y=50, elevation=20)
    x, z = np.meshgrid(*[np.arange(side, dtype="f4") * spacing] * 2)
    corners = np.arange(side * side, dtype="u4").reshape(side, side)[:-1, :-1, None]
    faces = (corners + np.array([0, side, 1, 1, side, side + 1], "u4")).reshape(-1, 3)
    mesh = SimpleNamespace(vertices=np.stack([x, heights, z], -1).reshape(-1, 3), faces=faces)
    south, east = np.gradient(heights, spacing)
    normals = np.stack([-east, np.ones_like(east), -south], -1).reshape(-1, 3)
    show(f"{len(faces):,} triangles at {size[0]} x {size[1]}", "ms a view", "ours", "ratio")
    with vm.Renderer() as renderer:

        def ours(step):
            return renderer.render(scene, cameras[step % len(cameras)], "color").color

        harness.times_ms(ours, 0, warm=len(cameras))
        expected = harness.covered(renderer, scene, cameras[0], 1)
        for peer in (each for each in peers.INSTALLED if each is not peers.pygfx):
            draw = peer(mesh, np.eye(4)[None], size, normals)
            assert harness.overlap(draw(cameras[0])[..., :3].any(axis=-1), expected) > 0.97
            theirs, own = harness.side_by_side_ms(lambda i, d=draw: d(cameras[i % 8]), ours)
            show(peer.__name__, theirs, own, theirs / own)


if __name__ == "__main__":
    if sys.argv[1:] == ["--first-picture"]:
        first_picture(*json.load(sys.stdin))
    else:
        harness.main(__doc__, mosaic, in_flight, one_tile)
