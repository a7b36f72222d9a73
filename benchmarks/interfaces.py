"""Every feature through every interface, beside the best peer. Each timed picture is checked.

    python benchmarks/interfaces.py                            # small on a CPU, large on a GPU
    python benchmarks/interfaces.py render sets --inputs all   # some parts, on every input

A ratio above 1 means that vastmesh is faster. The peers have no level of detail and draw no
textures; they read the model's file, where vastmesh reads its bake.
"""

import argparse
import json
import sys
import tempfile
import time
import traceback

import numpy as np
import peers
from harness import median_ms, show
from interfaces_bench import PEER, VASTMESH, Bench, has, read_image, row
from interfaces_inputs import FULL_HD, NAMES, UHD, write_cameras
from interfaces_viewer import browser, viewer

import vastmesh as vm
from vastmesh.core.cores import core_count


def python(bench):
    """`Renderer.render` of colour into NumPy, warm, with the camera moving."""
    for given in bench.inputs():
        mesh, transforms, normals = given.placed_mesh
        has_4k = given.name == "scan" or not bench.is_small
        for size, label in [(FULL_HD, "1080p")] + [(UHD, "4K")] * has_4k:
            cameras = [given.camera(step / 2, size) for step in range(8)]

            def timed(draw, warm, cameras=cameras):
                return median_ms(lambda i: draw(cameras[i % 8]), seconds=0.15, warm=warm)

            def own(camera, scene=given.scene):
                return bench.renderer.render(scene, camera, "color").color

            own_ms, rivals = timed(own, warm=2 if bench.is_small else 400), {}
            bench.check_own(own(cameras[0]), given, cameras[0])
            # The others are slower wherever they were tried, and take seconds to start.
            for peer in peers.INSTALLED[: 2 if given.name == "tiny" else 1]:
                draw = peer(mesh, transforms, size, normals)
                bench.check_peer(draw(cameras[0]), given, cameras[0])
                rivals[peer.__name__] = timed(draw, warm=0)
            best = min(rivals, key=rivals.get, default="")
            note = f"{best}; {given.triangle_count:,} triangles"
            row(f"render, {given.name}, {label}, ms", own_ms, rivals.get(best), note)


def doctor(bench):
    row("--help, s", bench.run(*VASTMESH, "--help")[0])
    seconds, _, said = bench.run(*VASTMESH, "doctor")
    assert "came out right" in said
    row("doctor, s", seconds)


def bake(bench):
    """No peer has a command for this; `bake.py` compares it with meshoptimizer."""
    kernels = {"NUMBA_CACHE_DIR": str(bench.new_folder())}
    for given in bench.inputs("scan", "textured", "tiny", models_only=True):
        command = (*VASTMESH, "bake", given.model, "-o", "new.vmesh")
        first, _, _ = bench.run(*command, runs=1, **kernels)
        seconds, folder, _ = bench.run(*command, **kernels)
        assert vm.open(folder / "new.vmesh").content_id == vm.open(given.source).content_id
        note = f"{given.triangle_count:,} triangles; {first - seconds:.1f} s more to compile"
        row(f"bake, {given.name}, s", seconds, note=note)


def info(bench):
    for given in bench.inputs("scan", "tiny", models_only=True):
        commands = [(*VASTMESH, "info", given.source, "--json")]
        commands += [(*PEER, "info", given.model)] * has("trimesh")
        runs = [bench.run(*command) for command in commands]
        for _, _, said in runs:
            assert json.loads(said)["triangle_count"] == given.triangle_count
            assert np.allclose(json.loads(said)["bounds"], given.scene.bounds, atol=1e-2)
        row(f"info, {given.name}, s", *(run[0] for run in runs))


def export(bench):
    """All triangles to a GLB, and a fiftieth of them, for which trimesh needs another package."""
    for given in bench.inputs("scan", models_only=True):
        command, count = (*VASTMESH, "export", given.source, "-o", "out.glb"), given.triangle_count
        commands = [command] + [(*PEER, "export", given.model, "out.glb")] * has("trimesh")
        runs = [bench.run(*each) for each in commands]
        for _, folder, _ in runs:
            assert 0.99 * count <= vm.read_mesh(folder / "out.glb").triangle_count <= count
        row(f"export, {given.name}, s", *(run[0] for run in runs))
        seconds, folder, _ = bench.run(*command, "--max-triangles", limit := max(count // 50, 500))
        assert vm.read_mesh(folder / "out.glb").triangle_count <= limit
        row(f"export, {given.name}, {limit:,} triangles, s", seconds)


def render(bench):
    """From a new process to one framed PNG."""
    for given in bench.inputs("scan", "interior", "terrain"):
        seconds, folder, _ = bench.run(*VASTMESH, "render", given.source, "-o", "out.png")
        camera = vm.Camera.framing(given.scene.bounds)
        bench.check_file(folder / "out.png", given, camera)
        row(f"render, {given.name}, s", seconds, _peer_seconds(bench, given, [camera], "png"))


def sets(bench):
    """A transforms.json of 1080p views to PNG files, and the same with depth."""
    for given in bench.inputs("assembly"):
        count = 6 if bench.is_small else 200
        cameras = [given.camera(360 * step / count) for step in range(count)]
        peer = _peer_seconds(bench, given, cameras, "png")
        for outputs in ("color", "color,depth"):
            seconds = _set_seconds(bench, given, cameras, "--outputs", outputs)
            label = f"render, {given.name}, {count} views, {outputs}, s"
            row(label, seconds, peer if outputs == "color" else None)


def formats(bench):
    """4K colour, to each type of file."""
    for given in bench.inputs("textured"):
        count = 1 if bench.is_small else 16
        cameras = [given.camera(360 * step / count, UHD) for step in range(count)]
        for suffix in ("png", "jpg", "npy", *["tiff"] * has("tifffile")):
            seconds = _set_seconds(bench, given, cameras, "--format", suffix)
            peer = _peer_seconds(bench, given, cameras, suffix)
            row(f"render, {given.name}, {count} at 4K, {suffix}, s", seconds, peer)


def demo(bench):
    """The first run on a machine bakes the plants."""
    size = "--small" if bench.is_small else "--full"
    seconds, folder, said = bench.run(*VASTMESH, "demo", size)
    image = read_image(folder / "demo.png")[..., :3].astype(int)
    sky, ground = image[:20].mean(axis=(0, 1)), image[-200:].mean(axis=(0, 1))
    assert sky.argmax() == 2 and ground.argmax() == 1, (sky, ground)
    row("demo, s", seconds, note=said.splitlines()[0])


def _set_seconds(bench, given, cameras, *options):
    file = write_cameras(bench.new_folder() / "transforms.json", cameras)
    command = (*VASTMESH, "render", given.source, "--cameras", file, "-o", "views", *options)
    seconds, folder, _ = bench.run(*command)
    for output in (folder / "views").glob("[a-z]*"):
        files = sorted(output.iterdir(), key=lambda path: int(path.stem))
        assert len(files) == len(cameras)
        for index in {0, len(files) // 2, len(files) - 1}:
            bench.check_file(files[index], given, cameras[index], output.name)
    return seconds


def _peer_seconds(bench, given, cameras, suffix):
    if not has("trimesh", "moderngl"):
        return None
    file = write_cameras(bench.new_folder() / "transforms.json", cameras)
    seconds, folder, _ = bench.run(*PEER, "render", given.model, file, "views", suffix)
    last = read_image(folder / "views" / f"{len(cameras) - 1}.{suffix}")
    bench.check_peer(last, given, cameras[-1])
    return seconds


PARTS = (python, viewer, doctor, bake, info, export, render, sets, formats, browser, demo)


def main():
    parts, adapter = {part.__name__: part for part in PARTS}, vm.list_adapters()[0]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}")
    parser.add_argument("--inputs", nargs="+", choices=[*NAMES, "all"], default=[])
    parser.add_argument("--large", action=argparse.BooleanOptionalAction)
    parser.add_argument("--runs", type=int, default=1, help="of each process; the best counts")
    chosen = parser.parse_args()
    is_small = adapter.is_cpu if chosen.large is None else not chosen.large
    names = NAMES if "all" in chosen.inputs else chosen.inputs
    print(f"{'Small' if is_small else 'Large'} inputs: {adapter.name}, {core_count()} cores")
    show("", "vastmesh", "peer", "ratio")
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(is_small, names, chosen.runs, folder)
        failed = []
        for part in [parts[name] for name in chosen.parts] or PARTS:
            started = time.perf_counter()
            print(f"== {part.__name__}", flush=True)
            try:
                part(bench)
            except Exception:
                traceback.print_exc()
                failed.append(part.__name__)
            print(f"   ({time.perf_counter() - started:.0f} s)", flush=True)
    sys.exit(f"failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
