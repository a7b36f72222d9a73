"""How many threads and processes a bake may use within its memory cap."""

import os
from concurrent.futures import Executor, ThreadPoolExecutor

from vastmesh.bake.subprocesses import can_run_modules
from vastmesh.core.arrays import file_behind
from vastmesh.core.cores import core_count
from vastmesh.core.meshes.model import Model
from vastmesh.core.points.source import SourceCloud
from vastmesh.core.sizes import MIB

_BASE_BYTES = 320 * MIB
"""Python, NumPy, numba and the writer."""
_HELPER_BYTES = 200 * MIB
_COMPILER_BYTES = 450 * MIB
_JOB_BYTES = 48 * MIB
_ATTRIBUTE_BYTES = 20 * MIB
"""What normals, colours and uvs each add to a job."""
_BYTES_PER_TRIANGLE = 0.75
"""The hierarchy, which the writer holds whole."""

LEAST_MEMORY_BYTES = _BASE_BYTES + _JOB_BYTES

_HELD_CHUNKS = 16
_HELD_BYTES_PER_TRIANGLE = 210

POINTS_PER_JOB = 1 << 19
_POINT_JOB_BYTES = 52 * MIB
_HELD_BYTES_PER_POINT = 40
_BYTES_PER_POINT = 0.25
"""The hierarchy, and the counts of each slab's points in each cell."""

_THREADS_PER_PROCESS = 4
_POOL_TRIANGLES, _POOL_POINTS = 6_000_000, 30_000_000
"""With fewer, the bake would be over before helper processes had started."""


def held_bytes(model: Model | SourceCloud, memory_bytes: int) -> int:
    """Return the memory to set aside for the bake's work, or 0 if that goes to scratch files.

    Those take a tenth of the time, and a bake of a few seconds has no need to resume.
    """
    from vastmesh.bake.out_of_core.large import CHUNK_TRIANGLES

    if isinstance(model, SourceCloud):
        count, item_bytes, per_job = len(model), _HELD_BYTES_PER_POINT, POINTS_PER_JOB
    else:
        count, item_bytes, per_job = (
            _triangle_count(model),
            _HELD_BYTES_PER_TRIANGLE,
            CHUNK_TRIANGLES,
        )
    size_bytes, brief = item_bytes * count, count <= _HELD_CHUNKS * per_job
    return size_bytes if brief and 4 * size_bytes <= memory_bytes - LEAST_MEMORY_BYTES else 0


def _triangle_count(model: Model) -> int:
    return sum(len(mesh.faces) for mesh in model.meshes)


def spare_processes(workers: int | None, memory_bytes: int) -> int:
    """Return how many other processes may compile the bake beside this one."""
    return min((workers or core_count()) - 1, max(memory_bytes // _COMPILER_BYTES - 1, 0))


def start_workers(model: Model | SourceCloud, workers: int | None, memory_bytes: int) -> Executor:
    """Return an executor of at most `workers` threads, by default one for each core."""
    if isinstance(model, SourceCloud):
        job_bytes, whole_bytes = _POINT_JOB_BYTES, _BYTES_PER_POINT * len(model)
        # Arrays in memory would first have to be written out for other processes.
        is_long = len(model) >= _POOL_POINTS and all(map(file_behind, model.tables))
    else:
        count = _triangle_count(model)
        kept = max(sum(a is not None for a in (m.normals, m.colors, m.uvs)) for m in model.meshes)
        job_bytes, whole_bytes = _JOB_BYTES + kept * _ATTRIBUTE_BYTES, _BYTES_PER_TRIANGLE * count
        is_long = count >= _POOL_TRIANGLES
    spare = memory_bytes - _BASE_BYTES - int(whole_bytes)
    has_helpers = is_long and os.name == "posix" and can_run_modules()

    threads, helpers = 1, 0
    while threads < (workers or core_count()):
        wanted = threads // _THREADS_PER_PROCESS if has_helpers else 0
        if (threads + 1) * job_bytes + wanted * _HELPER_BYTES > spare:
            break
        threads, helpers = threads + 1, wanted
    if not helpers:
        return ThreadPoolExecutor(threads, "vastmesh-bake")
    from vastmesh.bake.out_of_core.process_pool import ThreadedProcessPool

    spare_count = (spare - helpers * _HELPER_BYTES) // job_bytes - threads
    return ThreadedProcessPool(
        threads, helpers, spare_count, for_clouds=isinstance(model, SourceCloud)
    )
