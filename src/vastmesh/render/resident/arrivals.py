"""Large models on their way into a scene that is being drawn interactively.

Until one is ready, its batch shows what it showed before, or a terrain's preview, or nothing.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from vastmesh.core.deferred import Deferred
from vastmesh.core.errors import VastmeshError
from vastmesh.core.meshes.mesh import Mesh
from vastmesh.render.resident.preparation import BACKGROUND, Prepared, is_heavy
from vastmesh.render.resident.registry import Registrable, Registration, Registry
from vastmesh.scene.batch import BatchState
from vastmesh.scene.content import Content
from vastmesh.scene.snapshot import Batches
from vastmesh.world import Terrain

_PREVIEWS_S = 1.0


@dataclass(eq=False)
class _Arrival:
    prepared: Deferred[Prepared] | None
    """None for a model that is registered at once."""
    registration: Registration | None = None


class Arrivals:
    """Those of one scene.

    Attributes:
        missing_count: How many batches the last `drawable` left out or replaced.
        version: Of the batches that it was given.
        has_newcomers: Whether it let in a large model, which may need other shaders.
    """

    def __init__(self, registry: Registry, shown: Callable[[int], BatchState | None]) -> None:
        """`shown` gives the state that the GPU has of a batch."""
        self.missing_count, self.version, self.has_newcomers = 0, -1, False
        self._registry, self._shown = registry, shown
        self._arrivals: dict[int, _Arrival] = {}
        self._awaited: dict[int, Content] = {}
        self._stand_ins: dict[int, tuple[BatchState, BatchState]] = {}
        self._last: Batches | None = None

    def drawable(self, batches: Batches) -> tuple[Batches, Callable[[], Batches]]:
        """Move large models on a step. Return what can be drawn now, and that without newcomers."""
        chosen: dict[int, BatchState | None] = {}
        newcomers: dict[int, BatchState | None] = {}
        earlier, self._arrivals = self._arrivals, {}
        awaited, self._awaited = self._awaited, {}
        try:
            for key, state in batches.states.items():
                shown, content = self._shown(key), state.content
                if shown is not None and shown.content is content:
                    continue
                # A mesh that changes from frame to frame would never arrive.
                previous = shown.content if shown else awaited.get(key, content)
                if (
                    isinstance(content, Mesh)
                    and isinstance(previous, Mesh)
                    and previous is not content
                ):
                    continue
                if isinstance(content, Terrain) or is_heavy(content):
                    self._awaited[key] = content
                    found = chosen[key] = self._best_of(key, state, shown, earlier)
                    if found is not None and not (shown and shown.content is found.content):
                        newcomers[key] = shown
        finally:
            self._release(earlier)
        self._stand_ins = {key: pair for key, pair in self._stand_ins.items() if key in chosen}
        self.has_newcomers = bool(newcomers)
        return self._with(batches, chosen), partial(self._with, batches, chosen | newcomers)

    def first_drawable(self, batches: Batches) -> Batches:
        """Return what a scene's first frame draws. It waits for all but a terrain's survey.

        Of many terrains it waits for the previews that can be made in a moment.
        """
        terrains = {k: s for k, s in batches.states.items() if isinstance(s.content, Terrain)}
        chosen: dict[int, BatchState | None] = {}
        deadline = time.monotonic() + _PREVIEWS_S
        for key, state in terrains.items():
            assert isinstance(state.content, Terrain)
            part = state.content.first_part(wait=not chosen or time.monotonic() < deadline)
            chosen[key] = self._stand_in(key, state, part) if part else None
        return self._with(batches, chosen)

    def clear(self) -> None:
        self._release(self._arrivals)
        self._awaited, self._stand_ins, self._last = {}, {}, None

    def _best_of(
        self, key: int, state: BatchState, shown: BatchState | None, earlier: dict[int, _Arrival]
    ) -> BatchState | None:
        content = state.content
        parts = (
            content.ready_parts(shown and shown.content)
            if isinstance(content, Terrain)
            else [content]
        )
        models = [p.geometry(state.up) if isinstance(p, Terrain) else p for p in parts]
        are_here = [self._has_arrived(model, earlier) for model in models]
        if any(are_here):
            return self._stand_in(key, state, parts[are_here.index(True)])
        return shown

    def _has_arrived(self, model: Registrable, earlier: dict[int, _Arrival]) -> bool:
        registry, arrival = self._registry, self._arrivals.get(id(model))
        if arrival is not None:  # Another batch has moved it on in this frame.
            return arrival.registration is not None and arrival.registration.staged is None
        is_slow = is_heavy(model) and registry.find(model) is None
        fresh = _Arrival(Deferred(partial(Prepared, model)) if is_slow else None)
        arrival = self._arrivals[id(model)] = earlier.pop(id(model), fresh)
        try:
            if arrival.registration is None:
                prepared = arrival.prepared.poll(BACKGROUND) if arrival.prepared else Prepared()
                if prepared is None:
                    return False
                arrival.registration, arrival.prepared = registry.acquire(model, prepared), None
            return registry.advance(arrival.registration, wait=False)
        except VastmeshError:  # The frame tries again, and makes room or raises it.
            return True

    def _stand_in(self, key: int, state: BatchState, content: Content) -> BatchState | None:
        if content is state.content:
            return state
        if state.overrides.by_face:  # They are for other faces.
            return None
        own, stand_in = self._stand_ins.get(key, (None, state))
        if own is not state or stand_in.content is not content:
            self._stand_ins[key] = state, replace(state, content=content)
        return self._stand_ins[key][1]

    def _with(self, batches: Batches, chosen: dict[int, BatchState | None]) -> Batches:
        """Return the same object while nothing changes, so that the renderer uploads nothing."""
        self.version = batches.version
        self.missing_count = sum(state is not batches.states[key] for key, state in chosen.items())
        if not self.missing_count:
            return batches
        states = {key: state for key, state in {**batches.states, **chosen}.items() if state}
        if self._last is None or self._last.states != states:
            self._last = Batches(states, batches.version)
        return self._last

    def _release(self, arrivals: dict[int, _Arrival]) -> None:
        while arrivals:
            if registration := arrivals.popitem()[1].registration:
                self._registry.release(registration)
