"""`export` and `ortho` on a generated scan with JPEG atlases, at two sizes ten times apart.

With a GPU the larger has 50 million triangles and sixteen 8K atlases. Each command runs in a new
process. Its time is reported, and its peak memory without that of any workers.
"""

import io
import os
import runpy
import subprocess
import sys
import tempfile
import time
import zlib
from pathlib import Path

import numpy as np
import trimesh
from harness import baked, main, show, side_by_side_ms
from PIL import Image

import vastmesh as vm
from vastmesh.core.cores import core_count
from vastmesh.formats.pictures import png
from vastmesh.formats.surface import Surface
from vastmesh.formats.writing import write_surface

ROOT = Path(__file__).parents[1]
SURVEY = runpy.run_path(str(ROOT / "examples" / "drone_survey.py"))
ACROSS, ISLANDS_ACROSS = 4, 8


def write_scan(path, cells, size_px):
    materials, arrays, first = [], [], 0
    random = np.random.default_rng(0)
    for image, vertices, uvs, faces in SURVEY["make_atlases"](
        ACROSS, ISLANDS_ACROSS, cells, size_px
    ):
        grain = random.integers(0, 12, (size_px, size_px, 1), np.uint8)  # as in a photograph
        Image.fromarray(image + grain).save(jpeg := io.BytesIO(), "JPEG", quality=90)
        materials.append(vm.Material(base_color_texture=vm.Texture(jpeg.getvalue())))
        arrays.append((vertices.astype("f4"), uvs.astype("f4"), (faces + first).astype("u4")))
        first += len(vertices)
    vertices, uvs, faces = map(np.concatenate, zip(*arrays, strict=True))
    face_materials = np.arange(len(materials), dtype="u1").repeat(len(faces) // len(materials))
    surface = Surface(vm.Mesh(vertices, faces, uvs=uvs), materials, face_materials)
    write_surface(surface, path, (), overwrite=False)
    return path


def scan(cells, size_px):
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "scan.glb")
        return baked(f"survey-{cells}-{size_px}", lambda: write_scan(source, cells, size_px))


def command(label, *words):
    """Run one in an empty folder, and print its seconds, CPU seconds, peak and output in MiB."""
    with tempfile.TemporaryDirectory() as folder:
        arguments, started = (
            [sys.executable, "-m", "vastmesh", *map(str, words)],
            time.perf_counter(),
        )
        process = subprocess.Popen(arguments, cwd=folder, stdout=subprocess.DEVNULL)
        peak_kib, status = 0, Path(f"/proc/{process.pid}/status")
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            # The child's own peak. `ru_maxrss` would include this process's, from before the exec.
            peaks = [line for line in status.read_text().splitlines() if line.startswith("VmHWM")]
            peak_kib = int(peaks[0].split()[1]) if peaks else peak_kib
            time.sleep(0.05)
        process.returncode, usage = ended[1:]
        assert process.returncode == 0
        size = sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file())
        seconds = time.perf_counter() - started
        show(label, seconds, usage.ru_utime + usage.ru_stime, peak_kib / 1024, size / 2**20)


def commands(is_small):
    for cells, size_px in ((10, 512), (32, 1624)) if is_small else ((49, 2592), (156, 8192)):
        asset = scan(cells, size_px)
        title = f"{asset.triangle_count:,} triangles, 16 × {size_px}²"
        show(title, "s", "CPU s", "peak MiB", "output MiB")
        limits = "--max-triangles", 20_000, "--max-texture", 1024
        command("  GLB of 20,000 triangles", "export", asset.location, "-o", "a.glb", *limits[:2])
        command("  the same with 1K images", "export", asset.location, "-o", "a.glb", *limits)
        place = "--crs", SURVEY["CRS"], "--offset", ",".join(map(str, SURVEY["CORNER"]))
        command("  3D Tiles", "export", asset.location, "-o", "tileset.json", *place)
        command(
            "  the same in one process",
            "export",
            asset.location,
            "-o",
            "a.json",
            *place,
            "--workers",
            1,
        )
        side_px = ACROSS * size_px
        files = "-o", "o.tif", "--dsm", "d.tif", "--gsd", SURVEY["SIDE"] / side_px
        command(f"  ortho and DSM of {side_px}²", "ortho", asset.location, *files, *place)


def writers(_):
    """A mesh of half a million triangles to a file, beside trimesh."""
    mesh = vm.bumpy_sphere(500)
    theirs = trimesh.Trimesh(mesh.vertices, mesh.faces, process=False)
    show("ms", "vastmesh", "trimesh")
    with tempfile.TemporaryDirectory() as folder:
        for path in (Path(folder, name) for name in ("a.obj", "a.ply", "a.glb")):
            ours, peer = (
                (lambda _, p=path: vm.write_mesh(mesh, p)),
                (lambda _, p=path: theirs.export(p)),
            )
            show(path.suffix, *side_by_side_ms(ours, peer, rounds=3))


def pictures(_):
    """Why frames have a PNG writer of their own: a 1080p one, beside Pillow's fastest settings."""
    image = Image.open(ROOT / "docs" / "images" / "demo.jpg").convert("RGBA").resize((1920, 1080))
    color, fastest = np.asarray(image), {"compress_level": 1, "compress_type": zlib.Z_RLE}
    show("ms", "one thread", "all cores", "Pillow")
    times = side_by_side_ms(
        lambda _: png(color),
        lambda _: png(color, core_count()),
        lambda _: image.save(io.BytesIO(), "PNG", **fastest),
    )
    show("PNG", *times)


if __name__ == "__main__":
    main(__doc__, commands, writers, pictures)
