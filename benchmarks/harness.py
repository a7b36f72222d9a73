"""What the rendering benchmarks share: timing, a folder of baked inputs, and printing."""

import argparse
import hashlib
import os
import tempfile
import time
from pathlib import Path

import numpy as np

import vastmesh as vm
from vastmesh.core.cores import core_count

_PACKAGE = Path(vm.__file__).parent
_BAKING_CODE = sorted(
    file for name in ("asset", "bake") for file in (_PACKAGE / name).rglob("*.py")
)


def files_in(variable):
    """Return the files that an environment variable lists, in the manner of PATH."""
    names = filter(None, os.environ.get(variable, "").split(os.pathsep))
    return [Path(name).resolve(strict=True) for name in names]


MODELS = files_in("VASTMESH_BENCHMARK_MODELS")
"""The user's own scans. Without any, generated meshes stand in."""
FOLDER = Path(
    os.environ.get("VASTMESH_BENCHMARK_DIR", Path(tempfile.gettempdir(), "vastmesh-bench")),
    hashlib.sha256(b"".join(map(Path.read_bytes, _BAKING_CODE + MODELS))).hexdigest()[:8],
)
"""Named for the models and the code that bakes, so that no run times the files of another."""


def baked(name, make_source, **options):
    """Bake once, and keep the file for later runs."""
    path = FOLDER / f"{name}.vmesh"
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        vm.bake(make_source(), path, **options)
    return vm.open(path)


def times_ms(action, seconds=0.6, least=3, warm=3):
    """Call `action(step)` until both limits are met, and return each call's time."""
    for step in range(warm):
        action(step)
    times, end = [], time.perf_counter() + seconds
    while len(times) < least or time.perf_counter() < end:
        start = time.perf_counter()
        action(warm + len(times))
        times.append(1e3 * (time.perf_counter() - start))
    return np.array(times)


def median_ms(action, **options):
    return float(np.median(times_ms(action, **options)))


def side_by_side_ms(*actions, rounds=5, seconds=0.15):
    """Return each action's median time. They take turns, since a host's speed drifts."""
    turns = [[times_ms(a, seconds, least=1, warm=0) for a in actions] for _ in range(rounds)]
    return [float(np.median(np.concatenate(times))) for times in zip(*turns, strict=True)]


def gpu_ms(renderer, scene, cameras, *args, **options):
    """Return the median time of each pass, and the last frame's statistics."""
    stats = [renderer.render(scene, c, *args, timings=True, **options).stats for c in cameras]
    stages = {
        name: float(np.median([s.gpu_ms.get(name, 0) for s in stats])) for name in stats[-1].gpu_ms
    }
    return stages, stats[-1]


def overlap(a, b):
    """The intersection of two masks over their union."""
    return (a & b).sum() / max((a | b).sum(), 1)


def covered(renderer, scene, camera, max_error=0):
    """Return the pixels that the source triangles cover, or a cut that near to them."""
    return np.isfinite(renderer.render(scene, camera, "depth", max_error=max_error).depth)


def checked_overlap(color, scene, expected):
    """Check that a picture covers the expected pixels, and return how well."""
    match = overlap((color != scene.lighting.background).any(axis=-1), expected)
    assert match > 0.93, match
    return match


def check_view(renderer, scene, camera):
    """Check the default picture of a view against full detail."""
    color = renderer.render(scene, camera).color
    checked_overlap(color, scene, covered(renderer, scene, camera))


def show(label, *cells):
    texts = [f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in cells]
    print(f"{label:<44}", *(f"{text:>11}" for text in texts), flush=True)


def main(description, *benchmarks, also=()):
    """Run the benchmarks named on the command line, or all but those in `also`.

    Each takes whether to stay small, as it does on a machine without a GPU.
    """
    by_name = {benchmark.__name__: benchmark for benchmark in (*benchmarks, *also)}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(by_name)}")
    adapter = vm.list_adapters()[0]
    print("Scans:", ", ".join(path.name for path in MODELS) or "generated")
    for name in parser.parse_args().names or list(by_name)[: len(benchmarks)]:
        print(f"\n== {name}: {adapter.name}, {core_count()} cores", flush=True)
        by_name[name](adapter.is_cpu)
