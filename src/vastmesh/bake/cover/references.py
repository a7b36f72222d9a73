"""The cover that each mesh of a job should keep.

Measuring the source itself would take half as long as its bake. A mesh's *reference* is its
coarsest level with the source's cover, or else the finest that fits a canvas.
"""

import numpy as np

from vastmesh.bake.cover.silhouette import MAX_CANVAS_TRIANGLES
from vastmesh.bake.cover.snapshot import Snapshot
from vastmesh.core.arrays import Array

_EDGE_ON_SHARE = 1 / 8
"""A sheet that is seen edge on hides next to nothing, so a change there counts against this share
of its greatest cover."""
_TRUSTED_WIDTHS = 0.04
"""A level that is this near to the source, in widths of what is seen, has the source's cover."""
_CONVERGED_WIDTHS, _CONVERGED_SHARE = 0.25, 0.02
"""So has one this near, if its cover is about within this share of the source's. That is told by a
level of at most a third of its triangles, whose change is greater by the root of their ratio."""
_LEAST_REFERENCE = 256


class References:
    """Its arrays have a row for each mesh."""

    def __init__(self, count: int, directions: Array) -> None:
        self._directions = directions
        self.numbers = np.full(count, -1)
        """Of their levels, once they are found."""
        self.views = np.zeros((count, len(directions), 3))
        self.covers = np.zeros((count, len(directions)))
        self.widths = np.full(count, np.inf)
        """The least of what is seen."""

    def find(self, levels: list[Snapshot], is_open: Array) -> None:
        """Measure a coarse level of these meshes, and finer ones until one is near the source."""
        covers, widths = self.covers, self.widths
        coarser_counts = np.full(len(is_open), _LEAST_REFERENCE // 3)
        for number, level in reversed(list(enumerate(levels))):
            if not is_open.any():
                return
            finer = levels[number - 1].counts if number else np.inf
            is_finest = (finer > MAX_CANVAS_TRIANGLES) & (level.counts > 0)
            is_due = is_open & (level.counts <= MAX_CANVAS_TRIANGLES)
            if not (is_due := is_due & (is_finest | (level.counts >= 3 * coarser_counts))).any():
                continue
            distances = level.distances()
            is_due &= is_finest | (distances <= _CONVERGED_WIDTHS * widths)
            if not len(chosen := np.flatnonzero(is_due)):
                continue
            if len(new := chosen[self.numbers[chosen] < 0]):
                self.views[new] = level.views(new, self._directions)
            unlimited = np.full((len(chosen), len(self._directions), 2), [0, np.inf])
            found, seen = level.measure(chosen, self.views[chosen], unlimited)
            scales = scales_of(found)
            seen = np.where(found > 0, seen * scales / (found + 1e-30), np.inf)
            widths[chosen] = seen.min(axis=1)
            ratios = level.counts[chosen, None] / coarser_counts[chosen, None]
            margins = _CONVERGED_SHARE * np.sqrt(ratios) * scales
            has_converged = (np.abs(found - covers[chosen]) <= margins).all(axis=1)
            shares = np.where(has_converged, _CONVERGED_WIDTHS, _TRUSTED_WIDTHS)
            is_open[chosen] = distances[chosen] > shares * widths[chosen]
            self.numbers[chosen], covers[chosen] = number, found
            coarser_counts[chosen] = level.counts[chosen]
            if len(last := np.flatnonzero(is_open & is_finest & is_due)):
                covers[last] /= 1 + level.mean_changes()[last, None].clip(-0.5, 0.5)


def scales_of(covers: Array) -> Array:
    """Return what the changes of these (meshes, views) covers are shares of."""
    least = _EDGE_ON_SHARE * covers.max(axis=1, keepdims=True) + 1e-30
    bounded: Array = np.maximum(covers, least)
    return bounded
