"""A quick start: the GPU gets ready while a command does its other preparations.

A GPU's driver takes longer to load and to make a device than Python takes to import everything,
and does both without the GIL. Errors are ignored here, since the renderer will raise them again.
"""

import atexit
import gc
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

_DRAWING_COMMANDS = {"render", "view", "ortho", "demo"}
_YOUNG_OBJECTS = 200_000
"""Between collections. At Python's 700, searching the imports takes a tenth of a short `render`.
Neither its frames nor its bake leave cycles."""


@contextmanager
def loading_drivers(arguments: list[str]) -> Iterator[None]:
    """Surround a whole command. If it draws, load the drivers while its arguments are parsed."""
    with ThreadPoolExecutor(1, "vastmesh-drivers") as thread:
        if _DRAWING_COMMANDS & set(arguments[:1]) and not {"-h", "--help"} & set(arguments):
            from vastmesh.gpu import list_adapters

            thread.submit(list_adapters)
        yield


def collect_rarely(arguments: list[str]) -> None:
    """Spare a command the garbage collections that would find nothing."""
    atexit.register(gc.freeze)
    if arguments[:1] == ["render"]:
        gc.set_threshold(_YOUNG_OBJECTS)


@contextmanager
def making_device(adapter: str | None) -> Iterator[None]:
    """Make the next renderer's device while the block runs. The block must not use the GPU."""
    from vastmesh.gpu import adapters

    with ThreadPoolExecutor(2, "vastmesh-device") as threads:
        threads.submit(adapters.make_device_ahead, adapter)
        threads.submit(adapters.find_memory_ahead, adapter)
        yield
