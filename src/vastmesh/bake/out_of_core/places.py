"""Where a job leaves its bulky output: in a scratch file, or in memory if the bake is small."""

import json
from collections.abc import Iterable
from functools import cached_property
from io import FileIO
from pathlib import Path

import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from vastmesh.core.arrays import Array
from vastmesh.core.errors import FileError
from vastmesh.core.files import atomic_write


class Held:
    """Stands for a file. Its arrays are not copied, so nobody may change them."""

    def __init__(self) -> None:
        self.arrays: list[Array] = []

    @cached_property
    def leftovers(self) -> "Held":
        return Held()


Place = Path | Held


def leftovers_place(place: Place) -> Place:
    """Return where a job may keep a second output."""
    return place.leftovers if isinstance(place, Held) else place.with_suffix(".left")


def save_bytes(place: Place, arrays: Iterable[Array]) -> None:
    """Write C-ordered arrays one after another, whole or not at all."""
    if isinstance(place, Held):
        place.arrays = list(arrays)
        return
    with atomic_write(place, sync=False) as file:
        file.writelines(_bytes_of(array).data for array in arrays)


def read_into(place: Place, offset: int, *outs: Array) -> None:
    """Fill arrays in turn from one of those of `save_bytes`, from `offset` bytes into them all."""
    if isinstance(place, Held):
        for array in place.arrays:
            if 0 <= offset < array.nbytes:
                for out in outs:
                    _bytes_of(out)[:] = _bytes_of(array)[offset : offset + out.nbytes]
                    offset += out.nbytes
                return
            offset -= array.nbytes
        return
    with FileIO(place) as file:
        file.seek(offset)
        if any(file.readinto(_bytes_of(out).data) != out.nbytes for out in outs if out.size):
            raise FileError(f"the file {place} was cut off during the bake")


def save_arrays(place: Place, arrays: Iterable[Array]) -> None:
    """Like `save_bytes`. In a file, a line of JSON with their types comes first.

    `np.save` and `np.load` would hold the GIL many times as long.
    """
    arrays = [np.asarray(array, order="C") for array in arrays]
    if isinstance(place, Path):
        head = json.dumps([(dtype_to_descr(array.dtype), array.shape) for array in arrays])
        arrays.insert(0, np.frombuffer(f"{head}\n".encode(), np.uint8))
    save_bytes(place, arrays)


def load_arrays(place: Place) -> list[Array]:
    """Return what `save_arrays` wrote. Raises `ValueError` or `FileError` if it is cut off."""
    if isinstance(place, Held):
        return place.arrays
    with place.open("rb") as file:
        arrays = [np.empty(shape, descr_to_dtype(d)) for d, shape in json.loads(file.readline())]
        if any(file.readinto(_bytes_of(array).data) != array.nbytes for array in arrays):
            raise FileError(f"the scratch file {place} is cut off")
    return arrays


def _bytes_of(array: Array) -> Array:
    return array.reshape(-1).view(np.uint8)
