"""Loops over rows that are compiled only once they have had enough work to repay it."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, Generic, TypeVar

from vastmesh.core.arrays import Array
from vastmesh.core.cores import core_count

_INTERPRETED_ROWS = 5000
"""About as many rows as the interpreter gets through while numba is imported."""
_LEAST_THREAD_ROWS = 8192
_LEAST_SHARED_ROWS = 32768
"""Fewer are done before other threads have woken."""
_MOST_THREADS = min(core_count(), 8)

Result = TypeVar("Result")


class RowLoop(Generic[Result]):
    """Wraps a function that loops over the rows of its first argument, in plain float64.

    It may not allocate. Both forms give the same bits, and a small scene never waits for numba.
    """

    def __init__(self, function: Callable[..., Result]) -> None:
        self._function = self._plain = function
        self._rows_left: float = _INTERPRETED_ROWS

    def __call__(self, rows: Array, *others: Any) -> Result:
        return self._for_rows(len(rows))(rows, *others)

    def in_threads(self, columns: Sequence[Array], *others: Any) -> list[Result]:
        """Call it on runs of the rows of `columns` side by side, and return each run's result.

        One core reads memory at a fraction of the speed that several do.
        """
        count = len(columns[0])
        function = self._for_rows(count)
        if count < _LEAST_SHARED_ROWS:
            return [function(*columns, *others)]
        step = max(-(-count // _MOST_THREADS), _LEAST_THREAD_ROWS)
        first, *rest = ([c[i : i + step] for c in columns] for i in range(0, count, step))
        futures = [_threads(os.getpid()).submit(function, *run, *others) for run in rest]
        return [function(*first, *others), *(future.result() for future in futures)]

    def _for_rows(self, count: int) -> Callable[..., Result]:
        self._rows_left -= count
        if self._rows_left < 0:
            from vastmesh.core.jit import ieee_kernel

            self._function, self._rows_left = ieee_kernel(self._plain), float("inf")
        return self._function


@cache
def _threads(process_id: int) -> ThreadPoolExecutor:
    """A forked child has none of its parent's threads, and so needs a pool of its own."""
    return ThreadPoolExecutor(_MOST_THREADS, "vastmesh-rows")
