"""Checked conversion of users' arrays."""

import sys
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vastmesh.core.errors import InputError

Array = NDArray[Any]


def any_array(value: ArrayLike, name: str) -> Array:
    try:
        return np.asarray(value)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} is not an array of numbers: {error}") from error


def numeric_array(value: ArrayLike, name: str, *shapes: tuple[int | None, ...]) -> Array:
    """Return `value` as real numbers in one of `shapes`, where None is any length. No copy."""
    array = any_array(value, name)
    if array.dtype.kind not in "iuf":
        raise InputError(f"{name} must hold numbers, not {array.dtype}")
    if array.shape not in shapes and not any(_fits(array.shape, shape) for shape in shapes):
        wanted = " or ".join(str(shape).replace("None", "N") for shape in dict.fromkeys(shapes))
        raise InputError(f"{name} must have shape {wanted}, not {array.shape}")
    return array


def numbers_or_bools(value: ArrayLike, name: str, *shapes: tuple[int | None, ...]) -> Array:
    """Like `numeric_array`, and bools are taken as 0 and 1."""
    array = any_array(value, name)
    return numeric_array(array.astype(np.uint8) if array.dtype == bool else array, name, *shapes)


def finite_array(value: ArrayLike, name: str, *shapes: tuple[int | None, ...]) -> Array:
    """Like `numeric_array`, and every number must be finite."""
    array = numeric_array(value, name, *shapes)
    finite = np.isfinite(array)
    if not finite.all():
        place = f"[{np.argwhere(~finite)[0][0]}]" if array.ndim else ""
        raise InputError(f"{name}{place} holds a NaN or an infinity")
    return array


def _fits(actual: tuple[int, ...], wanted: tuple[int | None, ...]) -> bool:
    return len(actual) == len(wanted) and all(
        length in (None, found) for found, length in zip(actual, wanted, strict=True)
    )


def number_in(
    value: object, name: str, least: float = -sys.float_info.max, most: float = sys.float_info.max
) -> float:
    """Return a real number that lies between the limits, inclusive. By default, any finite one."""
    if not isinstance(value, Real) or not least <= float(value) <= most:
        limits = "" if least == -sys.float_info.max else f" from {least:g}"
        limits += f" to {most:g}" if most < sys.float_info.max else ""
        kind = "finite number" if most == sys.float_info.max else "number"
        raise InputError(f"{name} must be a {kind}{limits}, not {value!r}")
    return float(value)


def check_type(value: object, name: str, kind: type) -> None:
    """Raise `InputError` unless the argument called `name` is a `kind`."""
    if not isinstance(value, kind):
        raise InputError(f"{name} must be of type {kind.__name__}, not {type(value).__name__}")


def checked_flag(value: object, name: str) -> bool:
    """Return a truth value, which NumPy's and 0 and 1 are too. Text such as "no" is none."""
    if not isinstance(value, int | np.integer | np.bool_) or value not in (0, 1):
        raise InputError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def file_behind(array: object) -> Path | None:
    """Return the file that an array maps, if it is a memory map or a view of one."""
    while isinstance(array, np.ndarray) and not isinstance(array, np.memmap):
        array = array.base
    return Path(array.filename) if isinstance(array, np.memmap) and array.filename else None
