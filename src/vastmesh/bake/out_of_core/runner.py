"""Running jobs on an executor, and skipping those that an interrupted bake had finished."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import CancelledError, Executor, Future
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from queue import SimpleQueue
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from vastmesh.bake.out_of_core.places import Held, Place, leftovers_place, load_arrays, save_arrays
from vastmesh.core.arrays import Array
from vastmesh.core.errors import FileError
from vastmesh.core.sizes import MIB

Result = TypeVar("Result", bound=tuple[Array, ...])

_JOBS_IN_FLIGHT = 1024


class Done(NamedTuple, Generic[Result]):
    place: Place
    result: Result


@dataclass(frozen=True)
class Runner:
    """Jobs and their order must follow from the bake's input alone."""

    folder: Path | None
    """Without one the work is held in memory, and the executor must be of threads."""
    executor: Executor

    def run(
        self,
        name: str,
        job: Callable[..., Result],
        result_type: Callable[..., Result],
        arguments: Iterable[Sequence[Any]],
        report: Callable[[int], None],
        in_order: Callable[[Done[Result]], None] = lambda _: None,
    ) -> list[Done[Result]]:
        """Return `job(place, *a)` for each of `arguments`, and report each one's number as it ends.

        `name` tells these jobs from the others in the folder. `in_order` is given each result as
        soon as it has had all earlier ones.
        """
        done: dict[int, Done[Result]] = {}
        passed = 0
        running: dict[Future[tuple[Array, ...]], tuple[int, Place]] = {}
        ended: SimpleQueue[Future[tuple[Array, ...]]] = SimpleQueue()

        def record(number: int, place: Place, arrays: Iterable[Array]) -> None:
            nonlocal passed
            done[number] = Done(place, result_type(*arrays))
            while passed in done:
                in_order(done[passed])
                passed += 1
            report(number)

        def collect() -> None:
            future = ended.get()
            if future.cancelled():
                raise CancelledError("the executor cancelled a job of the bake")
            record(*running.pop(future), future.result())

        try:
            for number, values in enumerate(arguments):
                place = self.folder / f"{name}-{number}" if self.folder else Held()
                if isinstance(place, Path) and (earlier := _earlier_result(place)) is not None:
                    record(number, place, earlier)
                    continue
                future = self.executor.submit(_run_and_keep, job, place, *values)
                running[future] = number, place
                future.add_done_callback(ended.put)
                if len(running) >= _JOBS_IN_FLIGHT or not ended.empty():
                    collect()  # Only one, or the workers would run dry behind a slow `in_order`.
            while running:
                collect()
        finally:
            for future in running:
                future.cancel()
        return [done[number] for number in sorted(done)]

    def discard(self, jobs: Iterable[Done[Any]]) -> None:
        """Start to delete these jobs' files. A bake that resumes will run the jobs again."""
        for job in jobs:
            if isinstance(job.place, Held):
                job.place.arrays = []
            else:
                self.executor.submit(job.place.unlink, missing_ok=True)


def _file_sizes(path: Path) -> Array:
    paths = (p for p in (path, leftovers_place(path)) if isinstance(p, Path))
    return np.array([p.stat().st_size if p.exists() else -1 for p in paths])


@cache
def _keep_freed_memory() -> None:
    """Once glibc has freed a block this large, it keeps smaller ones for reuse.

    Otherwise each job has its arrays zeroed by the kernel, which takes a tenth of a bake and does
    not scale.
    """
    np.empty(31 * MIB, np.uint8)


def _run_and_keep(job: Callable[..., Result], place: Place, *values: Any) -> tuple[Array, ...]:
    _keep_freed_memory()
    result = tuple(job(place, *values))
    if isinstance(place, Path):
        save_arrays(place.with_suffix(".done"), [*result, _file_sizes(place)])
    return result


def _earlier_result(path: Path) -> list[Array] | None:
    """A power cut can leave any of a job's files short, which their sizes give away."""
    try:
        *result, sizes = load_arrays(path.with_suffix(".done"))
    except (OSError, ValueError, FileError):
        return None
    return result if np.array_equal(sizes, _file_sizes(path)) else None
