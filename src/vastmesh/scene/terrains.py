"""The terrains of a scene together: its ground, and where they meet."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from vastmesh.core.arrays import Array
from vastmesh.core.axes import UpAxis
from vastmesh.core.coordinates import MAX_SCALE_ERROR, describe, is_same, scale_error
from vastmesh.core.errors import InputError, warn
from vastmesh.scene.batch import BatchState
from vastmesh.scene.content import union
from vastmesh.scene.instances import Instances
from vastmesh.world import Foliage, Terrain
from vastmesh.world.terrain.joining import neighbours_of

if TYPE_CHECKING:
    from pyproj import CRS

_log = logging.getLogger("vastmesh")


class Seams:
    """Replaces the terrains that have neighbours by copies that meet those.

    A terrain that is placed once can meet others that have the same transform.
    """

    def __init__(self) -> None:
        self._given: dict[int, BatchState] = {}
        self._joined: dict[int, BatchState] = {}
        self._groups: dict[tuple[Terrain, ...], list[Terrain]] = {}

    def closed(self, terrains: dict[int, BatchState]) -> dict[int, BatchState]:
        """Return the states to draw in place of some of these. Unchanged ones stay the same."""
        if terrains == self._given:
            return self._joined
        by_transform: dict[bytes, dict[int, Terrain]] = defaultdict(dict)
        for key, state in terrains.items():
            if isinstance(state.content, Terrain) and isinstance(state.instances, Instances):
                _, matrices, parameters = state.instances.living()
                if len(matrices) == 1 and (parameters is None or parameters["scale"][0] == 1):
                    by_transform[(matrices + 0.0).tobytes()][key] = state.content
        joined, groups = {}, {}
        for members in (each for each in by_transform.values() if len(each) > 1):
            group, up = tuple(members.values()), terrains[min(members)].up
            groups[group] = self._groups.get(group) or _joined(group, up)
            for key, terrain in zip(members, groups[group], strict=True):
                before, state = self._joined.get(key), terrains[key]
                if before and before.content is terrain and self._given[key] is state:
                    joined[key] = before
                elif terrain is not state.content:
                    joined[key] = replace(state, content=terrain)
        self._given, self._joined, self._groups = terrains, joined, groups
        return joined


def _joined(terrains: Sequence[Terrain], up: UpAxis) -> list[Terrain]:
    neighbours = neighbours_of([terrain.tile(up) for terrain in terrains])
    return [
        terrain.joined_to([terrains[i] for i in others], up) if others else terrain
        for terrain, others in zip(terrains, neighbours, strict=True)
    ]


def ground_heights(states: Iterable[BatchState], points: Array, up: UpAxis) -> Array:
    """Return the up coordinate of the highest terrain at (..., 3) points, or NaN where none is."""
    axis = "xyz".index(up)
    level = [each for each in range(3) if each != axis]
    heights, count = np.full(points.shape[:-1], np.nan), 0
    for state in states:
        if not isinstance(state.content, Terrain) or isinstance(state.instances, Foliage):
            continue
        _, matrices, parameters = state.instances.living()
        scales = np.ones(len(matrices)) if parameters is None else parameters["scale"]
        for matrix, scale in zip(matrices, scales, strict=True):
            linear, shift = matrix[:, :3] * scale, matrix[:, 3]
            plan, size = linear[np.ix_(level, level)], abs(linear).max()
            if abs(linear[level, axis]).max() > 1e-9 * size or (size and not np.linalg.det(plan)):
                raise InputError(f"{state.content.name} is tilted, so it has no one height there")
            if size:
                own = (points[..., level] - shift[level]) @ np.linalg.inv(plan).T
                found = state.content.height_at(own, up) * linear[axis, axis]
                heights = np.fmax(heights, found + own @ linear[axis, level] + shift[axis])
            count += 1
    if not count:
        raise InputError("the scene has no terrain to stand on")
    return heights


def plan_middle(states: Iterable[BatchState]) -> Array | None:
    """Return a point in the middle of the batches as seen from above, without measuring terrain."""
    boxes = []
    for state in states:
        if isinstance(state.content, Terrain) and not isinstance(state.instances, Foliage):
            boxes.append(state.instances.bounds(*state.content.bounds_in(state.up, (0, 0))))
        else:
            boxes.append(state.bounds)
    known = [box for box in boxes if box is not None]
    return union(known).mean(axis=0) if known else None


def remark_on(terrain: Terrain, crs: "CRS | None") -> None:
    """Say what a user would not guess about a terrain that joins a scene in the system `crs`."""
    if terrain.crs is None:
        return
    if crs is None and terrain.arguments["crs"] is None and (source := terrain.source_crs):
        if not is_same(source, terrain.crs):
            systems = describe(source), describe(terrain.crs)
            _log.warning("%s is in %s, so the scene is in %s", terrain.name, *systems)
        return
    low, high = terrain.bounds_in("z", (0, 0))[:, :2]
    if (
        np.isfinite(error := scale_error(terrain.crs, *(low + high) / 2))
        and error > MAX_SCALE_ERROR
    ):
        warn(
            f"{describe(terrain.crs)} stretches {terrain.name} by {error:.0%}, but not its heights"
        )
