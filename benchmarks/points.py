"""Point clouds: the bake, the size on disk, frames, and peers.

The cloud is a seed laid out side by side, each copy mirrored and raised at random, as one LAS file.
Frames are of enough instances of that to make a billion points.
"""

import argparse
import importlib.util
import io
import math
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE, Popen

import laspy
import numpy as np
from harness import FOLDER, gpu_ms, median_ms, overlap, show

import vastmesh as vm
from vastmesh.core.cores import core_count

FIELDS = ("X", "Y", "Z", "red", "green", "blue", "intensity", "classification")


def seed_cloud(path):
    """Return a real LAS or LAZ file's points, or else generated hills with woods."""
    seed = laspy.create(point_format=2)
    if path:
        real = laspy.read(path)
        seed.header.scales, values = real.header.scales, [np.array(real[name]) for name in FIELDS]
    else:
        rng = np.random.default_rng(0)
        y, x = np.indices((330, 330)).reshape(2, -1) * 50 + rng.normal(0, 8, (2, 330**2))
        is_tree = (np.sin(x / 900) * np.sin(y / 700) > 0.5) & (rng.random(len(x)) < 0.7)
        z = 300 * np.sin(x / 2600) * np.cos(y / 2600) + is_tree * rng.uniform(300, 1500, len(x))
        grey = 120 + 40 * np.sin(x / 500 + y / 900) + rng.normal(0, 3, len(x))
        values = [x, y, z, grey - 40 * is_tree, grey, grey - 30, grey / 2, 2 + 3 * is_tree]
    for name, column in zip(FIELDS, values, strict=True):
        seed[name] = (column - column.min() * (name in "XYZ")).astype(np.int64)
    return seed


def grow(seed, count, path):
    """Write about `count` points."""
    rows, copies = seed.points.array, max(round(count / len(seed)), 1)
    width, depth = rows["X"].max(), rows["Y"].max()
    across = math.ceil(math.sqrt(copies * depth / width))
    seed.header.point_count, head = copies * len(rows), io.BytesIO()
    seed.header.write_to(head)

    def write(number):
        rng, copy = np.random.default_rng(number), rows.copy()
        for name, side, place in (("X", width, number % across), ("Y", depth, number // across)):
            copy[name] = (side - rows[name] if rng.random() < 0.5 else rows[name]) + side * place
        copy["Z"] += rng.integers(200)
        os.pwrite(file.fileno(), copy.data, head.tell() + number * rows.nbytes)

    with path.open("wb", buffering=0) as file, ThreadPoolExecutor() as threads:
        file.write(head.getvalue())
        list(threads.map(write, range(copies)))
    return path


def resident_mib(pid):
    """Of a process and its children, on Linux."""
    pages = 0
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            fields = path.read_text().rpartition(")")[2].split()
            pages += int(fields[21]) * (str(pid) in (path.parent.name, fields[1]))
    return pages * os.sysconf("SC_PAGE_SIZE") >> 20


def bake(seed, count):
    """In a process of its own, whose memory is sampled with its helpers'."""
    source, output = FOLDER / f"{count:.0f}.las", FOLDER / "points.vmesh"
    if not source.exists():
        grow(seed, count, FOLDER / "growing.las").rename(source)
    program = (
        "import os, sys, time, vastmesh.bake.points.cloud, vastmesh as vm\n"
        "wall, cpu = time.perf_counter(), sum(os.times()[:4])\n"
        "vm.bake(*sys.argv[1:])\n"
        "print(time.perf_counter() - wall, sum(os.times()[:4]) - cpu)"
    )
    child, peak = Popen([sys.executable, "-c", program, source, output], stdout=PIPE), 0
    while child.poll() is None:
        peak = max(peak, resident_mib(child.pid))
        time.sleep(0.2)
    times = child.stdout.read()
    asset, (wall, cpu) = vm.open(output), map(float, times.split())
    show("Bake from LAS", "M points", "M/s", "M/CPU s", "peak MiB")
    millions = asset.point_count / 1e6
    show("", millions, millions / wall, millions / cpu, peak)
    source.unlink()
    return asset


def terrestrial():
    """Return a generated scan of a yard from a tripod, in half millimetres, with 2 mm of noise."""
    rng, scan = np.random.default_rng(0), laspy.create(point_format=2)
    turn, tilt = np.indices((3000, 400)).reshape(2, -1) * [[0.0014], [0.003]] - [[0], [0.7]]
    beams = np.array([np.cos(tilt) * np.cos(turn), np.cos(tilt) * np.sin(turn), np.sin(tilt)]).T
    with np.errstate(divide="ignore"):
        ranges = (np.where(beams < 0, [12, 9, 1.6], [18, 14, 500]) / np.abs(beams)).min(axis=1)
    for ball in rng.uniform([-8, -6, -1], [15, 12, 2], (25, 3)):
        chords = (beams @ ball) ** 2 - ball @ ball + 0.6
        near = beams @ ball - np.sqrt(np.abs(chords))
        ranges = np.where((chords > 0) & (near > 0), np.minimum(near, ranges), ranges)
    points = beams * rng.normal(ranges, 0.002)[:, None]
    paint = np.sin(points @ [3, 2, 7]) * np.sin(points @ [1, -4, 2])
    grey = rng.normal(130 + 50 * paint, 2.5)
    red, blue = rng.normal([grey + 15 * np.sin(points[:, 0]), grey - 20], 0.7)
    values = *(points.T * 2000), red, grey, blue, rng.normal(1200 + 400 * paint - 20 * ranges, 15)
    for name, column in zip(FIELDS, values, strict=False):
        scan[name] = np.rint(column).astype(np.int64)
    return scan


def disk(seed):
    """Each page and each chunk of LAZ is coded alone, so neither gains from the seed's copies."""
    grown, scan = laspy.read(grow(seed, 1_200_000, FOLDER / "few.las")), terrestrial()
    shuffled = scan[np.random.default_rng(0).permutation(len(scan))]
    show("Bytes a point", "vmesh", "of it coarse", "indices", "LAZ")
    for name, las in (("grown", grown), ("terrestrial", scan), ("that, shuffled", shuffled)):
        las.write(FOLDER / "few.las")
        las.write(packed := io.BytesIO(), do_compress=True)
        asset = vm.bake(FOLDER / "few.las", FOLDER / "few.vmesh")
        info, groups = asset.info(), asset.catalog.groups
        indices = info.pages["point_indices"].size_bytes
        pages = groups["page"][groups["level"] > 0].tolist()
        coarse = sum(asset.read_decoded(pages, lambda _, frames: [*map(len, frames)]))
        sizes = info.file_bytes - indices, coarse, indices, len(packed.getvalue())
        show(f"  {name}", *(size / info.point_count for size in sizes))


def views(scene, size):
    low, high = scene.bounds
    middle, reach = (low + high) / 2, max(high - low)
    above = vm.Camera.look_at(middle + reach * np.array([0, -0.95, 1.0]), middle, up="z", size=size)
    eye = np.array([middle[0], low[1], high[2] + reach / 100])
    return above, vm.Camera.look_at(eye, middle, up="z", size=size)


def frames(renderer, asset, size, count):
    copies = max(round(count / asset.point_count), 1)
    across, places = math.ceil(math.sqrt(copies)), np.tile(np.eye(4), (copies, 1, 1))
    places[:, :2, 3] = (
        np.transpose(np.divmod(range(copies), across)) * np.ptp(asset.bounds, axis=0)[:2]
    )
    scene = vm.Scene("z")
    scene.add(asset, places)
    above, low = views(scene, size)
    show(
        f"{copies} x {asset.point_count:,} points",
        "first ms",
        "ms",
        "GPU ms",
        "M drawn",
        "G/s",
        "MiB",
    )
    for name, camera, error in (("whole", above, 1), ("low", low, 1), ("every point", above, 0)):

        def draw(_, camera=camera, error=error):
            return renderer.render(scene, camera, max_error=error)

        start = time.perf_counter()
        assert np.isfinite(draw(0).depth).mean() > 0.05
        first_ms = 1e3 * (time.perf_counter() - start)
        wall_ms = median_ms(draw, warm=2)
        stages, stats = gpu_ms(renderer, scene, [camera] * 3, max_error=error)
        total = stages.get("total") or wall_ms
        figures = stats.triangles / 1e6, stats.triangles / total / 1e6, stats.needed_bytes >> 20
        show(f"  {name}", first_ms, wall_ms, total, *figures)


def moderngl(points, size):
    import moderngl as gl

    context = gl.create_context(standalone=True, backend="egl")
    program = context.program(
        """#version 330
        uniform mat4 clip_from_world; in vec3 point; in vec3 rgb; out vec3 shade;
        void main() { shade = rgb; gl_Position = clip_from_world * vec4(point, 1.0); }""",
        """#version 330
        in vec3 shade; out vec4 color; void main() { color = vec4(shade, 1.0); }""",
    )
    colors = np.pad(points.colors, ((0, 0), (0, 1)))
    content = [
        (context.buffer(points.positions.astype("f4")), "3f", "point"),
        (context.buffer(colors), "3f1 x1", "rgb"),
    ]
    vertices = context.vertex_array(program, content)
    target = context.framebuffer(context.renderbuffer(size), context.depth_renderbuffer(size))
    target.use()
    context.enable(gl.DEPTH_TEST)

    def draw(camera):
        near = np.linalg.norm(camera.position) / 100
        projection = np.zeros((4, 4))  # y stays down, so that rows are read top first
        projection[[0, 1], [0, 1]] = 2 * camera.K[[0, 1], [0, 1]] / size
        projection[2:, 2:] = [[1, -2 * near], [1, 0]]
        program["clip_from_world"].write(
            (projection @ camera.world_to_camera).T.astype("f4").tobytes()
        )
        target.clear()
        vertices.render(gl.POINTS)
        color, depth = np.empty((*size[::-1], 4), np.uint8), np.empty(size[::-1], np.float32)
        target.read_into(color, components=4)
        target.read_into(depth, components=1, attachment=-1, dtype="f4")
        return depth < 1

    return draw


def open3d(points, size):
    import open3d as o3d

    shown = o3d.t.geometry.PointCloud(points.positions.astype("f4"))
    shown.point.colors = points.colors.astype("f4") / 255
    material = o3d.visualization.rendering.MaterialRecord()
    material.shader, material.point_size = "defaultUnlit", 1
    offscreen = o3d.visualization.rendering.OffscreenRenderer(*size)
    offscreen.scene.add_geometry("cloud", shown, material)

    def draw(camera):
        offscreen.setup_camera(camera.K, camera.world_to_camera, *size)
        np.asarray(offscreen.render_to_image())
        return np.asarray(offscreen.render_to_depth_image()) < 1

    return draw


def peers(renderer, seed, size, count):
    source = grow(seed, count, FOLDER / "peers.las")
    asset, las = vm.bake(source, FOLDER / "peers.vmesh"), laspy.read(source)
    source.unlink()
    colors = np.transpose([las.red, las.green, las.blue])
    points = vm.Points(
        las.xyz, colors=(colors >> 8 * (colors.max() > 255)).astype(np.uint8, order="C")
    )
    points.positions = np.ascontiguousarray(points.positions)
    scene = vm.Scene("z")
    scene.add(asset)
    camera = views(scene, size)[0]
    show(f"{asset.point_count:,} points, colour and depth", "ms", "overlap")
    expected = np.isfinite(renderer.render(scene, camera).depth)
    show("  vastmesh", median_ms(lambda _: renderer.render(scene, camera)))
    for peer in (moderngl, open3d):
        if importlib.util.find_spec(peer.__name__):
            draw = peer(points, size)
            show(
                f"  {peer.__name__}",
                median_ms(lambda _, d=draw: d(camera)),
                overlap(draw(camera), expected),
            )
        else:
            show(f"  {peer.__name__}", "absent")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=Path, help="a LAS or LAZ file with colour to grow from")
    parser.add_argument("--points", type=float, help="how many to bake; by default 1e8 with a GPU")
    arguments, adapter = parser.parse_args(), vm.list_adapters()[0]
    print(f"== {adapter.name}, {core_count()} cores", flush=True)
    FOLDER.mkdir(parents=True, exist_ok=True)
    count = arguments.points or (3e6 if adapter.is_cpu else 1e8)
    size, seed = (480, 270) if adapter.is_cpu else (1920, 1080), seed_cloud(arguments.seed)
    disk(seed)  # It compiles the bake, too.
    asset = bake(seed, count)
    with vm.Renderer(int(15 * count) + (64 << 20)) as renderer:
        frames(renderer, asset, size, count if adapter.is_cpu else 1e9)
        peers(renderer, seed, size, min(count / 2, 5e7))
