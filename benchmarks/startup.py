"""Seconds from starting Python to the viewer's first picture, and where they go.

    python benchmarks/startup.py huge.vmesh
    python benchmarks/startup.py --triangles 100e6 [--keep huge.vmesh]
    python benchmarks/startup.py --fresh [render.obj view.ply open.glb ...]

It needs no display. The stages are timed in the viewer's core, started as the command starts it.
Other rows time the whole of `vastmesh view --serve`, until a client has the first JPEG.

`--fresh` times the first picture of a small source file after installing, with every cache empty.
"""

import argparse
import importlib.util
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SIZE = (1920, 1080)

STAGES = """
import json, sys, time
marks = {"start Python": time.time()}
from vastmesh.cli.startup import making_device
with making_device(None):
    import vastmesh.viewer
marks["import, make the device"] = time.time()
from vastmesh.gpu import Device
device = Device()
asset = vastmesh.open(sys.argv[1])
marks["open the asset"] = time.time()
viewer = vastmesh.viewer.Viewer(asset, device=device)
viewer.resize(tuple(map(int, sys.argv[2:])))
marks["make the pool, load the roots"] = time.time()
viewer.draw()
marks["compile shaders, draw"] = time.time()
assert viewer.refiner.frame.stats.triangles > 0
while viewer.refiner.phase.name == "LOADING":
    viewer.draw() if viewer.needs_draw else time.sleep(0.001)
marks["then, until it is finished"] = time.time()
assert "numba" not in sys.modules
print(json.dumps([marks, device.name, asset.triangle_count]))
"""


OPEN = """
import sys, vastmesh as vm
scene = vm.Scene()
scene.add(vm.open(sys.argv[1]))
with vm.Renderer(budget="256MiB") as renderer:
    frame = renderer.render(scene, vm.Camera.framing(scene.bounds), ("color", "depth", "face"))
assert frame.face.max() > 0
"""
FRESH = ["render.obj", "render.ply", "render.stl", "render.glb", "view.obj", "open.obj"]
CACHES = ("XDG_CACHE_HOME", "NUMBA_CACHE_DIR", "VASTMESH_CACHE", "__GL_SHADER_DISK_CACHE_PATH")


def fresh(case, folder):
    """Return the seconds, and the seconds of CPU, that a case like "render.obj" takes."""
    import trimesh

    folder = Path(tempfile.mkdtemp(dir=folder))
    os.environ.update(dict.fromkeys(CACHES, str(folder)))
    trimesh.creation.icosphere(4).export(source := folder / case)
    cpu_s, started = sum(os.times()[2:4]), time.perf_counter()
    if source.stem == "view":
        seconds = served(source)["view --serve: FIRST PICTURE"]
    else:
        render = ["-m", "vastmesh", "render", source, "-o", folder / "view.png"]
        arguments = ["-c", OPEN, source] if source.stem == "open" else render
        subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
        seconds = time.perf_counter() - started
    return seconds, sum(os.times()[2:4]) - cpu_s


def use_bytecode(folder):
    """An installed package has bytecode, even where the environment forbids writing it."""
    if os.environ.pop("PYTHONDONTWRITEBYTECODE", None):
        os.environ["PYTHONPYCACHEPREFIX"] = folder
        modules = "vastmesh.cli.app, vastmesh.viewer, vastmesh.bake.model, numba"
        subprocess.run([sys.executable, "-c", f"import {modules}; numba.njit(lambda: 0)()"])


def stages(path):
    started = time.time()
    command = [sys.executable, "-c", STAGES, path, *map(str, SIZE)]
    marks, adapter, triangles = json.loads(subprocess.check_output(command))
    ends = list(marks.values())
    seconds = {
        name: end - start for name, start, end in zip(marks, [started, *ends], ends, strict=False)
    }
    last = seconds.popitem()
    seconds["FIRST PICTURE"] = ends[-2] - started
    return seconds | dict([last]), f"{triangles:,} triangles on {adapter}"


def served(path):
    from websockets.sync.client import connect

    started = time.perf_counter()
    command = [sys.executable, "-m", "vastmesh", "view", path, "--serve"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().strip().replace("http", "ws", 1)
            printed = time.perf_counter() - started
            with connect(url, proxy=None, max_size=None) as page:
                page.send(json.dumps({"event_type": "resize", "size": SIZE}))
                while not isinstance(page.recv(120), bytes):
                    pass
                shown = time.perf_counter() - started
        finally:
            server.terminate()
    return {"view --serve: the address": printed, "view --serve: FIRST PICTURE": shown}


def help_time():
    started = time.perf_counter()
    subprocess.check_output([sys.executable, "-m", "vastmesh", "--help"])
    return {"vastmesh --help": time.perf_counter() - started}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("asset", nargs="?", help="a .vmesh file; without it, one is made")
    parser.add_argument("--triangles", type=float, default=100e6)
    parser.add_argument("--keep", help="where to leave the asset that is made")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--fresh", nargs="*", metavar="CASE", help=f"by default {' '.join(FRESH)}")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        use_bytecode(folder)
        if arguments.fresh is not None:
            for case in arguments.fresh or FRESH:
                print("{:12}{:6.1f} s, {:.1f} s of CPU".format(case, *fresh(case, folder)))
            return
        path = arguments.asset
        if path is None:
            from meshes import write_landscape_ply

            import vastmesh as vm

            write_landscape_ply(source := Path(folder) / "land.ply", int(arguments.triangles))
            path = vm.bake(source, arguments.keep or source.with_suffix(".vmesh")).location
        runs = []
        for _ in range(1 + arguments.runs):
            seconds, subject = stages(path)
            has_viewer = importlib.util.find_spec("websockets")
            runs.append(seconds | (served(path) if has_viewer else {}) | help_time())
    print(f"{subject}, {SIZE[0]} x {SIZE[1]}\n{'seconds':32}{'first run':>10}{'warm median':>13}")
    for name, first in runs[0].items():
        print(f"{name:32}{first:10.3f}{statistics.median(run[name] for run in runs[1:]):13.3f}")


if __name__ == "__main__":
    main()
