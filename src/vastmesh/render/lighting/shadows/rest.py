"""Telling when an interactive view has come to rest, so that its shadows are worth tracing."""

import weakref
from collections.abc import Hashable
from dataclasses import dataclass, field

import numpy as np

from vastmesh.core.arrays import Array
from vastmesh.core.cameras.camera import Camera
from vastmesh.render.frames.policy import Policy
from vastmesh.render.lighting.shadows.cascades import Cascades
from vastmesh.scene.snapshot import Snapshot

_MOST_VIEWS = 16
"""A program may draw several views in turn."""


@dataclass
class RecentView:
    policy: Policy
    """Of its latest frame."""
    scene: Hashable = None
    """All that its shadows depend on, but the camera and the time."""
    is_new: bool = True
    is_at_rest: bool = False
    """It has been drawn before, with all its pages."""
    has_room_for_rays: bool = True
    """Otherwise their pages would evict each other, and the picture's, for ever."""
    _held: Array = field(default_factory=lambda: np.zeros(0, np.int64))

    def check_room(self, reports: list[Array], is_over_budget: bool) -> None:
        """Take in the entries that a frame's passes named. Losing one shows a lack of room too."""
        lacking = self.policy.lacking.entries
        if is_over_budget or np.isin(lacking, self._held).any():
            self.has_room_for_rays = False
        self._held = np.setdiff1d(np.concatenate([self._held, *reports]), lacking)

    def go_on(self, policy: Policy) -> None:
        """Begin another frame of it."""
        if not len(self.policy.lacking.entries):
            # All its pages fitted, so any that it loses from here on went to something else.
            self.is_at_rest, self._held = True, self._held[:0]
        self.policy, self.is_new = policy, False


class RecentViews:
    def __init__(self) -> None:
        self._views: dict[int, RecentView] = {}
        self.drawn_maps: tuple[Hashable, Cascades] | None = None
        """The latest shadow maps if they lacked nothing, after what they hold and where."""

    def note(
        self, snapshot: Snapshot, camera: Camera, policy: Policy, *settings: float
    ) -> RecentView:
        """Return the view that a frame shows. `settings` are others that its pages depend on."""
        batches = snapshot.batches
        time = snapshot.time if batches.lean else 0
        scene = (
            weakref.ref(batches),
            batches.version,
            snapshot.lighting,
            snapshot.section,
            snapshot.wind,
        )
        key = hash((scene, time, camera, settings))
        if view := self._views.pop(key, None):
            view.go_on(policy)
        view = self._views[key] = view or RecentView(policy, scene)
        if len(self._views) > _MOST_VIEWS:
            del self._views[next(iter(self._views))]
        return view
