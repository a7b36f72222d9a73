"""The folder beside the output where a bake keeps its work, and finds it after an interruption."""

import hashlib
import json
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from vastmesh import __version__
from vastmesh.asset.file.versions import VERSION
from vastmesh.core.arrays import Array
from vastmesh.core.sizes import MIB

_THREADS = 16
_BLOCK_BYTES = 16 * MIB
_THREADED_BYTES = 256 * MIB
"""Less is not worth sharing: each thread leaves a heap behind, for a later bake to fill anew."""


def digest(*values: object) -> str:
    """Return a file name that stands for some JSON values, this vastmesh and its format."""
    return hashlib.sha256(json.dumps([__version__, VERSION, *values]).encode()).hexdigest()[:32]


def arrays_digest(arrays: Sequence[Array | None]) -> str:
    """Return a name for the arrays of a mesh or a cloud. Threads share the work on large ones."""
    given = [array for array in arrays if array is not None]
    steps = [_BLOCK_BYTES // array[:1].nbytes for array in given]
    blocks = [a[i : i + n] for a, n in zip(given, steps, strict=True) for i in range(0, len(a), n)]
    with ThreadPoolExecutor(_THREADS) as pool:
        run = pool.map if sum(array.nbytes for array in given) > _THREADED_BYTES else map
        hashes = list(run(lambda b: hashlib.sha256(b.ravel().view("u1").data).hexdigest(), blocks))
    return digest([None if a is None else (a.shape, a.dtype.str) for a in arrays], hashes)


class Scratch:
    """`reading` is for the source's arrays, and is emptied each time."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.reading = folder, folder / "reading"

    def work_folder(self, key: str) -> Path:
        """Return the folder for the bake that `key` stands for, and drop the work of any other."""
        work = self.folder / f"work-{key}"
        _delete(folder for folder in self.folder.glob("work-*") if folder != work)
        work.mkdir(exist_ok=True)
        return work

    @property
    def can_resume(self) -> bool:
        return any(self.folder.glob("work-*/*.done"))


@contextmanager
def scratch_for(output: Path) -> Iterator[Scratch]:
    """Yield the scratch of `output`. It outlasts a failure only if that leaves finished jobs.

    While another process is baking to the same place, this one gets a folder of its own.
    """
    shared = output.with_name(f"{output.name}.baking")
    shared.mkdir(exist_ok=True)
    import filelock  # Opening an asset imports this module, and needs no lock.

    lock = filelock.FileLock(shared / "lock", blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        with tempfile.TemporaryDirectory(".baking", f"{output.name}.", output.parent) as private:
            yield Scratch(Path(private))
        return

    scratch, keep = Scratch(shared), False
    try:
        _delete([scratch.reading])
        yield scratch
    except BaseException:
        keep = scratch.can_resume
        raise
    finally:
        _delete([scratch.reading, *([] if keep else shared.glob("work-*"))])
        lock.release()
        with suppress(OSError):
            (shared / "lock").unlink(missing_ok=True)
            shared.rmdir()


def _delete(folders: Iterable[Path]) -> None:
    """Freeing gigabytes of cached pages takes seconds, so threads share the files."""
    folders = [folder for folder in folders if not folder.is_symlink()]
    paths = [path for folder in folders for path in folder.glob("*")]
    with suppress(OSError), ThreadPoolExecutor(_THREADS) as pool:
        if sum(path.lstat().st_size for path in paths) > _THREADED_BYTES:
            pool.map(Path.unlink, paths)
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)
