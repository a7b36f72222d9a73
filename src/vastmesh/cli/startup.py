"""Getting the GPU ready while a command does its other preparations."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager


@contextmanager
def loading_drivers() -> Iterator[None]:
    """Load the GPU's drivers, which leaves the GIL free, during a block that does not use them.

    A failure is left for the renderer to meet and report.
    """
    from vastmesh.gpu import list_adapters

    with ThreadPoolExecutor(1, "vastmesh-drivers") as thread:
        thread.submit(list_adapters)
        yield
