"""Deciding the order of an asset's groups, and the page that each one lies in."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from vastmesh.asset.cuts.hierarchy import (
    curve_places,
    is_root,
    link_owners,
    set_boxes,
    set_errors,
    starts_within,
)
from vastmesh.asset.encoding.batch import CLUSTER_WORDS, MAX_GROUP_WORDS, SOURCE
from vastmesh.core.arrays import Array
from vastmesh.core.pages.layout import GROUP, LINK, NONE
from vastmesh.core.runs import ranges, starts_of

_TIER_WORDS = (256, 1024, 4096, MAX_GROUP_WORDS)
"""A mesh's groups are cut into tiers where their sizes, coarsest first, add up to these.

Meshes share pages tier by tier, so that thousands of distant ones need few pages between them.
"""

_LOOKAHEAD = 6
"""How many groups ahead to look for one that fits the rest of a page."""


class PagePlan(NamedTuple):
    meshes: Array
    groups: Array
    links: Array
    sources: Array
    """For each group, its row among the encoded ones."""
    pinned_count: int
    """The first pages hold the roots."""


def plan_pages(encoded: Array, encoded_links: Array, meshes: Array) -> PagePlan:
    """Return the catalog's records for `ENCODED_GROUP`s. Their order makes no difference."""
    roots = is_root(encoded)
    if not np.array_equal(np.unique(encoded["mesh"][roots]), np.arange(len(meshes))):
        raise ValueError("every mesh needs a root group")
    links = _resolve_links(encoded_links, encoded)
    order = np.lexsort((_ranks(encoded, links), ~roots, encoded["mesh"]))
    is_early, pages = encoded["frame_bytes"][order, 0] > 0, np.empty(len(order), np.int64)
    late, early = order[~is_early], order[is_early]
    pages[~is_early] = _assign_pages(encoded[late], roots[late])
    pages[is_early] = pages[~is_early].max() + 1 + _early_pages(encoded[early])
    by_page = np.lexsort((encoded["place_in_page"][order], pages, encoded["mesh"][order]))
    order, pages = order[by_page], pages[by_page]
    ordered = encoded[order]

    meshes = meshes.copy()
    meshes["group_count"] = np.bincount(ordered["mesh"], minlength=len(meshes))
    meshes["first_group"] = starts_of(meshes["group_count"])

    groups = np.zeros(len(order), GROUP)
    groups["page"], groups["level"] = pages, ordered["level"]
    groups["link_count"] = ordered["link_count"]
    groups["first_link"] = starts_of(ordered["link_count"])
    stored = np.argsort(pages, kind="stable")
    clusters_before = starts_within(ordered["cluster_count"][stored], pages[stored])
    groups["cluster_word"][stored] = CLUSTER_WORDS * clusters_before

    link_rows = ranges(starts_of(encoded["link_count"])[order], ordered["link_count"])
    links = links[link_rows]
    linked = links["refined_by"] != NONE
    links["refined_by"][linked] = np.argsort(order)[links["refined_by"][linked]]
    set_boxes(groups, ordered["low"], ordered["high"])
    set_errors(groups, links, meshes, ordered["error"], ordered["sphere"], ordered["distance"])
    return PagePlan(meshes, groups, links, order, int(pages[roots[order]].max()) + 1)


def fine_pages(encoded: Array, encoded_links: Array) -> Iterator[Array]:
    """Yield the rows of each page, for all but the last of the first levels of part of a mesh."""
    order = _ranks(encoded, _resolve_links(encoded_links, encoded)).argsort()
    sizes, levels = encoded["page_words"].tolist(), encoded["level"].tolist()
    for level in range(max(levels)):
        rows, packer = order[encoded["level"][order] == level], _Packer(sizes, levels)
        packer.add_run(rows.tolist(), 0, False)
        pages = np.array(packer.pages)[rows]
        yield from (rows[pages == page] for page in range(pages.max() + 1))


def _early_pages(groups: Array) -> Array:
    """Number the early pages in the order of their first groups, and return each group's."""
    by_page = np.lexsort((groups["place_in_page"], groups["frame_offset"]))
    is_first = groups["place_in_page"][by_page] == 0
    pages = np.empty(len(groups), np.int64)
    pages[by_page] = by_page[is_first].argsort().argsort()[np.cumsum(is_first) - 1]
    return pages


def _ranks(groups: Array, links: Array) -> Array:
    """Return each group's place in an order that has coarse levels first.

    Within a level, groups follow the parent that has most of their triangles, so that a page needs
    few parent pages. Siblings follow a Z-order curve.
    """
    linked = np.flatnonzero(links["refined_by"] != NONE)
    coarse, fine = link_owners(groups)[linked], links["refined_by"][linked]
    by_share = np.lexsort((groups["key"][coarse], links["triangle_count"][linked], fine))
    greatest = by_share[np.diff(fine[by_share].astype(np.int64), append=-1) != 0]
    parents = np.arange(len(groups))
    parents[fine[greatest]] = coarse[greatest]

    levels = groups["level"].astype(np.int64)
    order = np.lexsort((groups["key"], curve_places(groups["low"] + groups["high"]), -levels))
    edges = [0, *(np.flatnonzero(np.diff(levels[order])) + 1).tolist(), len(order)]
    ranks = np.zeros(len(groups), np.int64)
    for start, end in pairwise(edges):
        level = order[start:end]
        ranks[level[ranks[parents[level]].argsort(kind="stable")]] = np.arange(start, end)
    return ranks


def _assign_pages(groups: Array, roots: Array) -> Array:
    """Return a page for each group. They come mesh by mesh, coarsest first."""
    sizes, meshes = groups["page_words"], groups["mesh"]
    within_mesh = starts_within(sizes, meshes) + sizes
    tiers = np.where(roots, 0, 1 + np.searchsorted(_TIER_WORDS, within_mesh))
    order = np.argsort(tiers, kind="stable")
    new_run = np.diff(tiers[order], prepend=-1) | np.diff(meshes[order], prepend=0)

    packer = _Packer(sizes.tolist(), groups["level"].tolist())
    edges = [*np.flatnonzero(new_run).tolist(), len(order)]
    for start, end in pairwise(edges):
        first = order[start]
        packer.add_run(order[start:end].tolist(), int(meshes[first]), bool(roots[first]))
    return np.array(packer.pages)


class _Packer:
    """Fills one page after another."""

    def __init__(self, sizes: list[int], levels: list[int]) -> None:
        self.pages = [0] * len(sizes)
        self._sizes, self._levels = sizes, levels
        self._page, self._room = 0, MAX_GROUP_WORDS
        self._meshes: set[int] = set()
        self._overflowed = False

    def add_run(self, run: list[int], mesh: int, are_roots: bool) -> None:
        """Place one tier of one mesh.

        A page needs the parents of all its groups. If meshes shared the pages that a run spills
        over, each would need the one before; so such a run shares with no other mesh.
        """
        if not are_roots and self._meshes - {mesh}:
            words = sum(self._sizes[group] for group in run)
            if self._overflowed or words > self._room:
                self._turn_page()
        waiting = run[::-1]
        while waiting:
            ahead = self._first_that_fits(waiting)
            if ahead is None:
                self._turn_page()
                self._overflowed = not are_roots
                ahead = 1
            group = waiting.pop(-ahead)
            self.pages[group] = self._page
            self._room -= self._sizes[group]
            self._meshes.add(mesh)

    def _first_that_fits(self, waiting: list[int]) -> int | None:
        for ahead in range(1, min(_LOOKAHEAD, len(waiting)) + 1):
            group = waiting[-ahead]
            if self._levels[group] != self._levels[waiting[-1]]:
                break
            if self._sizes[group] <= self._room:
                return ahead
        return None

    def _turn_page(self) -> None:
        self._page, self._room = self._page + 1, MAX_GROUP_WORDS
        self._meshes, self._overflowed = set(), False


def _resolve_links(encoded_links: Array, groups: Array) -> Array:
    """Return `LINK` records in which the keys of `groups` have become their numbers."""
    links = np.zeros(len(encoded_links), LINK)
    for field in ("first_cluster", "cluster_count", "triangle_count"):
        links[field] = encoded_links[field]
    linked = encoded_links["refined_by"] != SOURCE
    link_meshes = np.repeat(groups["mesh"], groups["link_count"])[linked]
    keys = np.concatenate([groups["key"], encoded_links["refined_by"][linked]])
    names = np.unique(keys, return_inverse=True)[1].astype(np.int64) << 32
    names |= np.concatenate([groups["mesh"], link_meshes])
    known, wanted = names[: len(groups)], names[len(groups) :]
    by_name = np.argsort(known)
    known = known[by_name]
    found = np.minimum(np.searchsorted(known, wanted), len(known) - 1)
    if (known[found] != wanted).any() or (known[1:] == known[:-1]).any():
        raise ValueError("a group's key is missing, or is used twice in its mesh")
    links["refined_by"] = NONE
    links["refined_by"][linked] = by_name[found]
    return links
