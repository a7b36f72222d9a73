"""The time from a heightmap on disk to its first finished image, in a new process.

python benchmarks/terrain.py [--side N] [--image PATH]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

import vastmesh as vm
from vastmesh.core.cores import core_count


def write_heightmap(path, side):
    """Write hills with detail down to a few samples, for a spacing of 1."""
    random, places = np.random.default_rng(0), np.arange(side)
    frequencies = 0.002 * 1.5 ** np.arange(15)
    across, down = (
        np.sin(np.outer(frequencies, places) + random.uniform(0, 7, (15, 1))) for _ in range(2)
    )
    np.save(path, down.T.astype(np.float32) @ (0.2 * across / frequencies[:, None]).astype("f4"))


def first_image(path, image):
    """Print the seconds until the terrain is measured, and until it is drawn at 1080p."""
    start = time.perf_counter()
    terrain, scene = vm.Terrain(path), vm.Scene()
    scene.add(terrain)
    terrain.geometry(scene.up)
    measured_s = time.perf_counter() - start
    side = len(terrain.heights)
    eye = (side / 10, terrain.bounds[1, 1] + side / 50, side / 10)
    camera = vm.Camera.look_at(eye, (side / 2, 0, side / 2), size=(1920, 1080))
    with vm.Renderer() as renderer:
        frame = renderer.render(scene, camera, outputs=("color", "depth", "position"))
    total_s = time.perf_counter() - start

    hit = np.isfinite(frame.depth)
    stray = abs(terrain.height_at(frame.position[hit]) - frame.position[hit][:, 1])
    stray_px = np.nanquantile(stray / frame.depth[hit], 0.999) * 540 / np.tan(np.radians(30))
    assert hit.mean() > 0.3 and stray_px <= 1, (hit.mean(), stray_px)
    print(f"{measured_s:12.1f}{total_s:13.1f}{time.process_time():8.1f}{stray_px:17.2f}")
    if image:
        Image.fromarray(frame.color).save(image)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=8193)
    parser.add_argument("--image", help="where to save the picture")
    parser.add_argument("--draw", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.draw:
        return first_image(options.draw, options.image)
    print(f"{options.side}² heights on {core_count()} cores, in seconds")
    print(f"{'':16}{'measured':>12}{'first image':>13}{'CPU':>8}{'99.9% within, px':>17}")
    with tempfile.TemporaryDirectory() as folder:
        write_heightmap(path := Path(folder, "heights.npy"), options.side)
        for name in ("compiling", "compiled"):
            print(f"{name:16}", end="", flush=True)
            environment = os.environ | {"NUMBA_CACHE_DIR": folder}
            subprocess.run([sys.executable, *sys.argv, "--draw", path], env=environment, check=True)


if __name__ == "__main__":
    main()
