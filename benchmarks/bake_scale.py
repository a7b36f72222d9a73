"""The bake's time and peak memory as a binary PLY grows, and its speed as cores are added.

python benchmarks/bake_scale.py --millions 20 200 --workers 16
python benchmarks/bake_scale.py --millions 20 --workers 1 16
python benchmarks/bake_scale.py --millions --meshes 10000

A bake needs about 110 bytes of disk a triangle, the PLY and the asset included.
"""

import argparse
import contextlib
import itertools
import multiprocessing
import os
import resource
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from meshes import write_landscape_ply, write_pebbles_glb

from vastmesh.bake import bake
from vastmesh.core.cores import core_count


def family_memory():
    """Return the resident bytes of this process and its children, shared pages counted in each."""
    children = " ".join(path.read_text() for path in Path("/proc/self/task").glob("*/children"))
    states = [Path(f"/proc/{pid}/statm").read_text() for pid in ("self", *children.split())]
    return sum(int(state.split()[1]) for state in states) * resource.getpagesize()


def measure(source, warm_up, workers, memory):
    """Return the seconds of each stage, the CPU seconds and the peak resident bytes."""
    peaks, finished = [], threading.Event()

    def watch():
        while not finished.wait(0.1):
            with contextlib.suppress(OSError):
                peaks.append(family_memory())

    bake(warm_up, warm_up.with_suffix(".vmesh"), workers=1)
    threading.Thread(target=watch, daemon=True).start()
    starts, cpu = {"reading": time.perf_counter()}, sum(os.times()[:4])
    bake(
        source,
        source.with_suffix(".vmesh"),
        workers=workers,
        memory=memory,
        progress=lambda stage, _: starts.setdefault(stage, time.perf_counter()),
    )
    marks = [starts["reading"], starts["baking"], starts["writing"], time.perf_counter()]
    finished.set()
    peaks.append(1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
    stages = [end - start for start, end in itertools.pairwise(marks)]
    return stages, sum(os.times()[:4]) - cpu, max(peaks)


def in_new_process(action, *arguments):
    """A process starts with its parent's peak memory, so the parent must do nothing itself."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(action, *arguments).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--millions", type=float, nargs="*", default=[2, 20], help="of triangles")
    parser.add_argument("--meshes", type=int, nargs="*", default=[], help="of 200 triangles each")
    parser.add_argument("--workers", type=int, nargs="+", default=[core_count()])
    parser.add_argument("--memory", default="2GiB")
    parser.add_argument("--shuffle", action="store_true", help="faces in no spatial order")
    parser.add_argument("--folder", type=Path, help="for the files; a disk, not a tmpfs")
    options = parser.parse_args()
    cases = [
        ("a.ply", write_landscape_ply, int(n * 1e6), options.shuffle) for n in options.millions
    ]
    cases += [("a.glb", write_pebbles_glb, count) for count in options.meshes]

    columns = "triangles workers read_s bake_s write_s total_s M/s CPU_ns/tri peak_MiB bytes/tri"
    print("".join(f"{name:>12}" for name in columns.split()))
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        warm_up = Path(folder) / "warm.ply"
        in_new_process(write_landscape_ply, warm_up, 300_000)
        in_new_process(measure, warm_up, warm_up, 1, options.memory)  # Numba compiles.
        for name, write, *arguments in cases:
            source = Path(folder) / name
            count = in_new_process(write, source, *arguments)
            for workers in options.workers:
                stages, cpu, peak = in_new_process(
                    measure, source, warm_up, workers, options.memory
                )
                size = source.with_suffix(".vmesh").stat().st_size
                figures = [*stages, sum(stages), count / 1e6 / sum(stages), 1e9 * cpu / count]
                figures += [peak / 2**20, size / count]
                print(f"{count:12,}{workers:12}", *(f"{x:11.2f}" for x in figures), flush=True)


if __name__ == "__main__":
    main()
