"""What each slot of the page pool holds, and the one order in which slots are given up.

That order is a single number a slot, its rank, and a request may take a slot exactly when its
priority is above the slot's rank. From the lowest rank up:

1. idle pages, least recently used first;
2. pages in use or wished for, by priority;
3. pages with resident children, which only a finished frame's claim outranks;
4. pinned, claimed and empty slots, which nothing outranks.
"""

import heapq
from itertools import repeat

import numpy as np

from vastmesh.core.arrays import Array
from vastmesh.streaming.timeline import FrameTimeline

MAX_PRIORITY = 2.0**44
"""Priorities are clipped to ± this, which leaves the other bands of rank to themselves."""
PIN_PRIORITY = 2.0**45
CLAIM_PRIORITY = 2.0**49
_IDLE_RANK = -(2.0**45)
_PARENT_SURCHARGE = 2.0**47
_SHORTLIST_SLOTS = 256

EMPTY = -1


class SlotTable:
    """Per-slot state, in arrays so that a frame's use of thousands of pages is one assignment."""

    def __init__(self, count: int, timeline: FrameTimeline[int]) -> None:
        self.count = count
        self.slot_of: dict[int, int] = {}
        self.pages = np.full(count, EMPTY, np.int64)
        self._timeline = timeline
        self._last_used = np.zeros(count, np.int64)
        self._use_priority = np.zeros(count)
        self._wish_priority = np.full(count, -np.inf)
        self._surcharge = np.full(count, np.inf)
        self._ranks: Array | None = None  # without the surcharge; None when out of date
        self._free = list(range(count))  # a heap
        # A heap with every slot ranked below the cut-off, so that evictions share one search.
        self._shortlist: list[tuple[float, int]] = []
        self._cut_off = -np.inf

    @property
    def free_count(self) -> int:
        return len(self._free)

    @property
    def next_free(self) -> int:
        return self._free[0]

    def find(self, pages: Array) -> Array:
        """Return each page's slot, or `EMPTY`."""
        slots = map(self.slot_of.get, pages.tolist(), repeat(EMPTY))
        return np.fromiter(slots, np.intp, len(pages))

    def fill(self, page: int, priority: float, *, claimed: bool) -> int:
        """Put a page in the lowest free slot. It counts as in use until a frame could use it."""
        slot = heapq.heappop(self._free)
        self.slot_of[page] = slot
        self.pages[slot] = page
        self._last_used[slot] = self._timeline.last_begun + 1
        self._use_priority[slot] = 0.0 if claimed else priority
        self._wish_priority[slot] = rank = np.inf if claimed else priority
        if self._ranks is not None:
            self._ranks[slot] = rank
        return slot

    def vacate(self, page: int) -> None:
        """Empty a page's slot. It is free once the frames now in flight have ended."""
        slot = self.slot_of.pop(page)
        self.pages[slot] = EMPTY
        self._surcharge[slot] = np.inf
        self._timeline.retire(slot)
        self.reclaim()

    def reclaim(self) -> None:
        for slot in self._timeline.reclaim():
            heapq.heappush(self._free, slot)

    def protect(self, slot: int, *, pinned: bool, parent: bool) -> None:
        """Set a slot's band. Call it after `fill` and `inherit`, which change the rank too."""
        surcharge = np.inf if pinned else _PARENT_SURCHARGE if parent else 0.0
        self._surcharge[slot] = surcharge
        if self._shortlist and self._ranks is not None:
            rank = self._ranks.item(slot) + surcharge
            if rank < self._cut_off:
                heapq.heappush(self._shortlist, (rank, slot))

    def use(self, slots: Array, serial: int, priorities: Array | None = None) -> None:
        if len(slots):
            self._last_used[slots] = np.maximum(self._last_used[slots], serial)
            if priorities is not None:
                self._use_priority[slots] = priorities
        self._ranks = None

    def inherit(self, parent: int, child: int) -> None:
        """Pass a leaving child's use on to a parent's slot, which will be drawn in its stead."""
        for column in (self._last_used, self._use_priority, self._ranks):
            if column is not None and column[child] > column[parent]:
                column[parent] = column[child]

    def clear_wishes(self) -> None:
        self._wish_priority.fill(-np.inf)
        self._ranks = None

    def wish(self, slots: Array, priorities: Array | float) -> None:
        """Defend slots against requests of up to these priorities, without counting a use."""
        np.maximum.at(self._wish_priority, slots, priorities)
        self._ranks = None

    def ranks(self) -> Array:
        if self._ranks is None:
            in_use = self._last_used >= self._timeline.last_ended
            in_use_rank = np.minimum(self._use_priority, MAX_PRIORITY)
            by_use = np.where(in_use, in_use_rank, self._last_used + _IDLE_RANK)
            self._ranks = np.maximum(by_use, self._wish_priority)
            self._shortlist = []
        ranks: Array = self._ranks + self._surcharge
        return ranks

    def lowest(self) -> tuple[float, int]:
        """Return the lowest rank, and a slot that has it."""
        while self._shortlist and self._ranks is not None:
            rank, slot = self._shortlist[0]
            if rank == self._ranks.item(slot) + self._surcharge.item(slot):
                return rank, slot
            heapq.heappop(self._shortlist)
        ranks = self.ranks()
        last = min(_SHORTLIST_SLOTS, self.count) - 1
        slots = np.argpartition(ranks, last)[: last + 1]
        self._shortlist = sorted(zip(ranks[slots].tolist(), slots.tolist(), strict=True))
        self._cut_off = self._shortlist[-1][0]
        return self._shortlist[0]
