"""Packing plants into the records that shaders read, and reading them back."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from vastmesh.core.arrays import Array
from vastmesh.core.pages.layout import PLANT

_STEPS_PER_DEGREE = 65536 / 360


class Plants(NamedTuple):
    """Plants as arrays, one row each, with the values that are drawn. Angles are degrees."""

    ids: Array
    """Within the layer. `frame.instance` shows them plus the first of the batch's ids."""
    positions: Array
    yaw: Array
    scale: Array
    tint: Array
    wind_phase: Array
    fade: Array


def pack_plants(plants: Plants, origins: Array, counts: Sequence[int]) -> list[Array]:
    """Return the `PLANT` records of pages that hold `counts` plants, and lie at `origins`."""
    records = np.empty(len(plants.ids), PLANT)
    records["position"] = plants.positions - origins.repeat(counts, axis=0)
    records["scale"] = plants.scale
    records["id"] = plants.ids
    tint_fade = np.empty((len(records), 4), np.float16)
    tint_fade[:, :3], tint_fade[:, 3] = plants.tint, plants.fade
    records["tint_fade"] = tint_fade.view(np.uint32)
    for name, degrees in (("yaw", plants.yaw), ("wind_phase", plants.wind_phase)):
        records[name] = np.rint(degrees * _STEPS_PER_DEGREE).astype(np.int64)  # wraps to a turn
    return [records[start:end] for start, end in pairwise(accumulate(counts, initial=0))]


def unpack_plants(records: Array, cells: Array) -> Plants:
    """Read records, each with the `CELL` of its page. Padding comes out with its negative scale."""
    tint_fade = np.ascontiguousarray(records["tint_fade"]).view(np.float16).astype(np.float32)
    return Plants(
        ids=(records["id"] + cells["first_id"]).astype(np.int32),
        positions=records["position"] + cells["origin"],
        yaw=records["yaw"] / _STEPS_PER_DEGREE,
        scale=records["scale"].copy(),
        tint=tint_fade[:, :3],
        wind_phase=records["wind_phase"] / _STEPS_PER_DEGREE,
        fade=tint_fade[:, 3],
    )
