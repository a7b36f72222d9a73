"""What is kept of rasters: recent blocks in memory, and measurements beside the bakes."""

import threading
from collections.abc import Callable, Hashable
from pathlib import Path

from cachetools import LRUCache, cached

from vastmesh.core.arrays import Array
from vastmesh.core.sizes import MIB

BLOCK_CACHE_BYTES = 64 * MIB
"""For all terrains and imagery together."""

_blocks: LRUCache[Hashable, Array] = LRUCache(BLOCK_CACHE_BYTES, lambda block: block.nbytes)


@cached(_blocks, key=lambda key, read: key, condition=threading.Condition())
def cached_block(key: Hashable, read: Callable[[], Array]) -> Array:
    """Return the block with this key. Threads that want it while it is being read wait for it."""
    return read()


def measured_once(key: object, measure: Callable[[], dict[str, Array]]) -> dict[str, Array]:
    """Return arrays from the disk's cache, or make them. A `key` of None is never cached."""
    from vastmesh.bake import cache

    return measure() if key is None else cache.cached_arrays(key, measure)


def file_beside(key: object) -> Path | None:
    """Return a file that `measured_once`'s function may write, and that goes when its arrays do."""
    from vastmesh.bake import cache

    return None if key is None else cache.raw_path(key)
