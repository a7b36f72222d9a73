"""Keeping the cover of all of a mesh, which is what a distant instance shows.

Simplification keeps each patch's cover in twelve views. It sees neither the views between those,
nor how patches hide each other. So coarse levels are fitted to a fine one in 40 views, and then
checked in 40 of which 28 are others. A level that differs is not drawn while the mesh can be seen.
"""

import numpy as np

from vastmesh.bake.cover.fitting import fit_cover
from vastmesh.bake.cover.references import References, scales_of
from vastmesh.bake.cover.silhouette import DIRECTIONS
from vastmesh.bake.cover.snapshot import Snapshot
from vastmesh.bake.plan import Plan
from vastmesh.bake.simplification.patch import SHARED
from vastmesh.bake.simplification.simplify import Simplified
from vastmesh.bake.surface import COVER, COVER_VIEWS, DISTANCE, Clusters, Surface
from vastmesh.core.arrays import Array
from vastmesh.core.pages.layout import MAX_GRID_COORDINATE

_TOLERANCE = 0.08
"""The greatest change of cover in any of the views."""
_BETWEEN_VIEWS = 0.095
"""And in any direction, which is taken to be within three standard deviations of their mean."""
_LOST_SIZES = 100.0
"""The error of losing cover, in sizes of the mesh. So a model keeps its cover down to a tenth of a
pixel, even if its meshes are a tenth of its size. That costs little, since an instance below a
pixel mostly falls between the pixels' centres and is not drawn."""
MOST_CHECKED = 4096
"""Triangles. A level with more is too costly to keep for good."""

_MOST_FITTED_MESHES = 16
"""The meshes of a job that has more are seldom placed often enough to repay fitting."""
_LEAST_FITTED, _ALWAYS_FITTED = 20, 256
_SUSPECT_SPREAD = 0.04
"""A level of more triangles is fitted if its patches' changes differ so much between the views."""
_FITTED_WIDTHS = 0.12
"""A level that is nearer to the source needs no fitting."""
_SOUND_CHANGE = 0.05
"""A level that is off by less in the fitted views, unmoved, needs no further check."""
_FITTED_SHARE = 0.35
"""How far a point may move, as a share of its level's distance. The move is added to that."""

_CHECKED = slice(len(DIRECTIONS))
_FITTED = np.r_[:COVER_VIEWS, len(DIRECTIONS) : 2 * len(DIRECTIONS) - COVER_VIEWS]
_TURN = np.linalg.qr([[0.9, -0.3, 0.2], [0.3, 0.9, -0.25], [-0.1, 0.3, 0.9]])[0]
_ALL_DIRECTIONS = np.concatenate([DIRECTIONS, DIRECTIONS[COVER_VIEWS:] @ _TURN])


class Wholes:
    """Follows the meshes of a job from level to level, up to their roots."""

    def __init__(self, plan: Plan) -> None:
        count = len(plan.meshes)
        self._plan, self._levels = plan, list[Snapshot]()
        self._may_fit = np.full(count, count <= _MOST_FITTED_MESHES)
        self._references = References(count, _ALL_DIRECTIONS if self._may_fit.any() else DIRECTIONS)
        self._unfitted_counts = np.full(count, np.inf)  # of each mesh's levels
        self._sound: set[tuple[int, int]] = set()  # Levels of meshes that needed no fitting.

    def add_level(self, surface: Surface, clusters: Clusters) -> None:
        """Note a level before it is simplified."""
        self._levels.append(Snapshot(surface, clusters, self._plan.meshes))

    def fit(self, surface: Surface, simplified: Simplified, meshes: Array) -> None:
        """Fit the meshes that have few triangles left, and bring their errors up to date."""
        if not self._may_fit.any():
            return
        firsts, ends = (meshes.searchsorted(self._plan.meshes, side) for side in ("left", "right"))
        counts = simplified.starts[ends] - simplified.starts[firsts]
        is_due = self._may_fit & (counts >= _LEAST_FITTED) & (counts <= MOST_CHECKED)
        for rank in np.flatnonzero(is_due).tolist():
            groups = slice(firsts[rank], ends[rank])
            spread = np.ptp(simplified.errors[groups, COVER:], axis=1).mean()
            if counts[rank] > _ALWAYS_FITTED and spread < _SUSPECT_SPREAD:
                continue
            if self._references.numbers[rank] < 0:
                self._references.find(self._levels, np.arange(len(is_due)) == rank)
            if simplified.distances[groups].max() > _FITTED_WIDTHS * self._references.widths[rank]:
                self._fit(surface, simplified, groups, rank)

    def raise_errors(self, groups: list[Array]) -> None:
        """Keep levels that lose cover from being drawn, given each level's `ENCODED_GROUP`s.

        Such a level is passed over for a coarser one that keeps it, or else as long as may be.
        Levels are checked from the coarsest on, until two in a row have kept it unfitted.
        """
        levels, references = self._levels, self._references
        references.find(levels, references.numbers < 0)
        views, wanted = references.views[:, _CHECKED], references.covers[:, _CHECKED]
        scales = scales_of(wanted)
        limits = wanted[..., None] + scales[..., None] * [-_TOLERANCE, _TOLERANCE]
        streaks = np.zeros(len(views), np.int64)
        passing_errors = _LOST_SIZES * levels[0].diagonals()
        for number, level in reversed(list(enumerate(levels))):
            is_due = (number > references.numbers) & (references.numbers >= 0) & (streaks < 2)
            is_due &= (level.counts > 0) & (level.counts <= MOST_CHECKED)
            is_kept = np.ones(len(views), np.bool_)
            is_unknown = is_due.copy()
            is_unknown[[rank for each, rank in self._sound if each == number]] = False
            if len(chosen := np.flatnonzero(is_unknown)):
                found = level.measure(chosen, views[chosen], limits[chosen])[0]
                changes = ((found - wanted[chosen]) / scales[chosen])[:, COVER_VIEWS:]
                most = np.abs(changes.mean(axis=1)) + 3 * changes.std(axis=1)
                is_kept[chosen] = (found[:, -1] >= 0) & (most <= _BETWEEN_VIEWS)
            streaks = (streaks + (is_due & (number < self._unfitted_counts))) * is_kept
            if number and is_due.any():
                errors, ranks = groups[number - 1]["error"], self._ranks(groups[number - 1])
                errors[:] = np.maximum(errors, (passing_errors * ~is_kept)[ranks])
                passing_errors[is_due] = 0
                np.maximum.at(passing_errors, ranks, errors * is_due[ranks])

    def _ranks(self, groups: Array) -> Array:
        return self._plan.meshes.searchsorted(groups["mesh"])

    def _fit(self, surface: Surface, simplified: Simplified, groups: slice, rank: int) -> None:
        starts = simplified.starts[groups.start : groups.stop + 1]
        errors = simplified.errors[groups]
        wedges = simplified.triangles.wedges[starts[0] : starts[-1]].reshape(-1)
        points, firsts, corners = np.unique(
            surface.wedge_points[wedges], return_index=True, return_inverse=True
        )
        owners = np.arange(len(errors)).repeat(3 * np.diff(starts))
        rooms = surface.layers[points, 3].astype(np.float64)
        leeways = _FITTED_SHARE * simplified.distances[groups][owners[firsts]]
        leeways = np.where(rooms, rooms.clip(0, leeways), leeways) * ~surface.locked[points]
        leeways *= simplified.owners[points] != SHARED
        wanted = self._references.covers[rank : rank + 1, _FITTED]
        fitted = fit_cover(
            surface.points[points],
            corners.astype(np.uint32).reshape(-1, 3),
            leeways,
            self._references.views[rank, _FITTED],
            wanted[0],
            scales_of(wanted)[0],
        )
        if fitted is None:
            self._may_fit[rank] = False
            return
        moves, changes = fitted
        if len(errors) == 1:  # That is more exact than what its patches have added up.
            errors[0, COVER:], simplified.cover_errors[groups, 0] = changes[:COVER_VIEWS], 0
        if not moves.any():
            if np.abs(changes).max() < _SOUND_CHANGE:
                self._sound.add((len(self._levels), rank))
            return
        self._unfitted_counts[rank] = min(self._unfitted_counts[rank], len(self._levels))
        units = self._plan.units[rank]
        moves = np.trunc(moves * units.max() / units) * units / units.max()  # Whole steps.
        limit = units * MAX_GRID_COORDINATE
        surface.points[points] = (surface.points[points] + moves).clip(-limit, limit)
        lengths = np.linalg.norm(moves, axis=1)[corners]
        most = np.maximum.reduceat(lengths, 3 * (starts[:-1] - starts[0]))
        errors[:, DISTANCE] = np.maximum(
            np.hypot(errors[:, DISTANCE], most), simplified.distances[groups] + most
        )
