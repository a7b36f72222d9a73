"""Writing a file so that nobody ever sees half of it."""

import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from vastmesh.core.errors import FileError, InputError

PathLike = str | os.PathLike[str]


def check_not_source(output: Path, sources: Iterable[PathLike]) -> None:
    """Refuse an output that would replace a file that it is made from, under any name."""
    if output.exists() and any(os.path.exists(path) and output.samefile(path) for path in sources):
        raise InputError(f"cannot write {output}: it is the source, or one of its files")


@contextmanager
def atomic_write(path: PathLike, *, sync: bool = True) -> Iterator[BinaryIO]:
    """Yield a file that replaces `path` if the block ends well, and vanishes if it does not.

    `sync` makes that hold across a power cut too, at the cost of waiting for the disk.
    """
    target = Path(path)
    partial = target.parent / f".{secrets.token_hex(8)}.partial"
    try:
        with partial.open("x+b") as file:
            yield file
            if sync:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        raise FileError(f"cannot write {target}: {error.strerror or error}") from error
    finally:
        if partial.exists():
            partial.unlink()
