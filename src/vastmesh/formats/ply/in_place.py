"""The faces of a large binary PLY, used where they lie.

Copying them to a scratch file takes a bake on many cores longer than any other serial step.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np

from vastmesh.core.arrays import Array
from vastmesh.core.cores import core_count
from vastmesh.formats import spill
from vastmesh.formats.ply.header import Header
from vastmesh.formats.source import Source

_TRIANGLE = np.dtype([("count", "u1"), ("corners", "<u4", 3)])
_SLAB_FACES = 1 << 18
_MOST_THREADS = 8


@contextmanager
def faces_in_place(source: Source, header: Header) -> Iterator[Callable[[], Array | None]]:
    """Check in other threads that the file, which stands at its vertices, ends in sound triangles.

    Yields a function that waits, and returns a (T, 3) map of those or else None. Then the faces are
    to be read as usual, which names any fault.
    """
    if (start := _start_of_triangles(source, header)) is None:
        yield lambda: None
        return
    vertex_count, count = (each.record_count for each in header.elements)

    def is_sound(first: int) -> bool:
        wanted = min(_SLAB_FACES, count - first)
        slab = np.fromfile(
            source.path, _TRIANGLE, wanted, offset=start + first * _TRIANGLE.itemsize
        )
        corners = slab["corners"].T  # One long row at a time is several times faster.
        is_whole = len(slab) == wanted and bool((slab["count"] == 3).all())
        return is_whole and all(row.max() < vertex_count for row in corners)

    def wait() -> Array | None:
        if not all(verdicts):
            return None
        return np.memmap(source.path.absolute(), _TRIANGLE, "r", start, count)["corners"]

    pool = ThreadPoolExecutor(min(core_count(), _MOST_THREADS))
    try:
        verdicts = pool.map(is_sound, range(0, count, _SLAB_FACES))
        yield wait
    finally:
        pool.shutdown(cancel_futures=True)


def _start_of_triangles(source: Source, header: Header) -> int | None:
    """Return where the faces start, if they would spill and their bytes suit plain triangles."""
    names = [each.name for each in header.elements]
    if source.scratch is None or header.is_text or names != ["vertex", "face"]:
        return None
    vertex, face = header.elements
    (_, kind, count_type), *others = face.properties
    if others or any(each.count_type is not None for each in vertex.properties):
        return None
    if kind.str not in ("<u4", "<i4") or count_type is None or count_type.itemsize != 1:
        return None
    if kind.kind == "i" and vertex.record_count > 2**31:  # A negative index would pass.
        return None
    vertex_bytes = vertex.record_count * sum(each.type.itemsize for each in vertex.properties)
    start, size_bytes = source.file.tell() + vertex_bytes, face.record_count * _TRIANGLE.itemsize
    return start if spill.SPILL_BYTES < size_bytes == source.size_bytes - start else None
