"""The depth pyramid that occlusion is tested against."""

from functools import lru_cache

import numpy as np

from vastmesh.core.arrays import Array
from vastmesh.gpu.program import Dispatch
from vastmesh.render.records import PYRAMID_LEVELS


@lru_cache(maxsize=16)
def levels(size: tuple[int, int]) -> Array:
    """Return each level's width, height, first word and end."""
    table = np.empty((PYRAMID_LEVELS, 4), np.uint32)
    table[:, :2] = -(-np.array(size) // (2 << np.arange(PYRAMID_LEVELS))[:, None])
    table[:, 3] = np.cumsum(table[:, 0] * table[:, 1])
    table[:, 2] = table[:, 3] - table[:, 0] * table[:, 1]
    return table


def dispatches(size: tuple[int, int]) -> list[Dispatch]:
    return [
        Dispatch(
            "depth pyramid",
            "pyramid",
            "build_pyramid",
            ((int(levels(size)[level + 1, 0]) + 63) // 64, int(levels(size)[level + 1, 1])),
            (0, level),
            {"FROM_PIXELS": level == 0},
        )
        for level in range(0, PYRAMID_LEVELS, 2)
    ]
