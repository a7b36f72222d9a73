"""How all of vastmesh's numba code is compiled, and the vector arithmetic of kernels.

| Python calls        | Compiled code calls  | It may                                  |
| ------------------- | -------------------- | --------------------------------------- |
| `kernel`            | `helper`, `inlined`  | Neither allocate nor meet a NaN         |
| `ieee_kernel`       | `ieee_helper`        | Meet NaNs; it rounds as NumPy does      |
| `allocating_kernel` | `allocating_helper`  | Meet NaNs, and allocate arrays          |

Mostly Python allocates and kernels fill. Without numba's reference counting, passing arrays between
functions is free and compilation is several times shorter. A helper is compiled anew for each
constant that it is passed, hence the `i64(0)` here and there. Only allocating code may hold
closures or comprehensions.

A cached kernel is renewed only when its own file changes, or vastmesh's version. After editing a
helper in another file, delete the `__pycache__` folder.
"""

import re
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import intrinsic

from vastmesh import __version__
from vastmesh.core.arrays import Array
from vastmesh.core.jit_pipeline import HELPER_COMPILER, KERNEL_COMPILER

F = TypeVar("F", bound=Callable[..., Any])
Vector = tuple[float, float, float]
Record = Any
"""One element of a structured array, by reference."""

Integer = Callable[[Any], int]

# An unsigned index spares numba its check for a negative one.
u16, u32, i64 = cast(tuple[Integer, Integer, Integer], (np.uint16, np.uint32, np.int64))

_njit: Any = numba.njit
_ALLOCATING = {"error_model": "numpy", "no_cfunc_wrapper": True, "fastmath": False}
_IEEE = {**_ALLOCATING, "_nrt": False, "pipeline_class": KERNEL_COMPILER}
_FAST = {**_IEEE, "fastmath": {"nnan", "nsz", "contract"}}
_HELPER = {"no_cpython_wrapper": True, "pipeline_class": HELPER_COMPILER}


def _cached(function: F, options: dict[str, Any]) -> F:
    # The cache's files bear this name. They outlive an upgrade, which may change only a helper.
    function.__qualname__ += "_" + re.sub(r"\W", "_", __version__)
    return cast(F, _njit(nogil=True, cache=True, **options)(function))


def kernel(function: F) -> F:
    """Compile a function that Python calls. It runs without the GIL, and is cached on disk."""
    return _cached(function, _FAST)


def helper(function: F) -> F:
    """Compile a function that only compiled code calls."""
    return cast(F, _njit(**_FAST | _HELPER)(function))


def inlined(function: F) -> F:
    """Like `helper`, for the inside of hot loops."""
    return cast(F, _njit(forceinline=True, **_FAST | _HELPER)(function))


def ieee_kernel(function: F) -> F:
    """Like `kernel`, without fast arithmetic."""
    return _cached(function, _IEEE)


def ieee_helper(function: F) -> F:
    """Like `inlined`, without fast arithmetic."""
    return cast(F, _njit(forceinline=True, **_IEEE | _HELPER)(function))


def allocating_kernel(function: F) -> F:
    """Like `ieee_kernel`, but it may allocate arrays."""
    return _cached(function, _ALLOCATING)


def allocating_helper(function: F) -> F:
    """Like `ieee_helper`, but it may allocate arrays if its caller may."""
    return cast(F, _njit(no_cpython_wrapper=True, **_ALLOCATING)(function))


@inlined
def row(array: Array, index: int) -> Vector:
    return 1.0 * array[index, 0], 1.0 * array[index, 1], 1.0 * array[index, 2]


@inlined
def xyz(record: Record) -> Vector:
    return record.x, record.y, record.z


@inlined
def add(a: Vector, b: Vector) -> Vector:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


@inlined
def sub(a: Vector, b: Vector) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@inlined
def scaled(a: Vector, factor: float) -> Vector:
    return a[0] * factor, a[1] * factor, a[2] * factor


@inlined
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inlined
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inlined
def squared_distance(a: Vector, b: Vector) -> float:
    x, y, z = a[0] - b[0], a[1] - b[1], a[2] - b[2]
    return x * x + y * y + z * z


@inlined
def greater(a: float, b: float) -> float:
    """Numba's own `max` takes far longer to compile."""
    return a if a > b else b


@inlined
def lesser(a: float, b: float) -> float:
    return a if a < b else b


@inlined
def lower(a: Vector, b: Vector) -> Vector:
    return lesser(a[0], b[0]), lesser(a[1], b[1]), lesser(a[2], b[2])


@inlined
def upper(a: Vector, b: Vector) -> Vector:
    return greater(a[0], b[0]), greater(a[1], b[1]), greater(a[2], b[2])


@intrinsic
def _select(context: Any, condition: Any, a: Any, b: Any) -> Any:
    common = context.unify_types(a, b)

    def build(target: Any, builder: Any, signature: Any, values: Any) -> Any:
        chosen = builder.select(*values)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return common(numba.boolean, common, common), build


choose = cast(Callable[[Any, Any, Any], Any], _select)
"""`a if condition else b` without a branch, for conditions that no processor can predict."""
