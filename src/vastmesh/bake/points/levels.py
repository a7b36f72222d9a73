"""Building and coding levels of groups, each from the samples of the one below.

A group is one page. Its sample becomes a run of clusters in one group of the next level, so the
hierarchy is a tree, and a cell of the cloud needs nothing from its neighbours.
"""

from typing import Any, NamedTuple

import numpy as np

from vastmesh.asset.decoding.codec import frame_checksum
from vastmesh.asset.decoding.point_pages import HEAD, floats_of, halves_of
from vastmesh.asset.encoding.batch import ENCODED_LINK, SOURCE
from vastmesh.asset.encoding.point_encoder import (
    INTENSITY_WORD,
    POINT,
    encode_indices,
    encode_points,
    scan_order,
)
from vastmesh.bake.points.grid import Grid
from vastmesh.bake.points.sampling import sample_groups
from vastmesh.bake.points.sorting import sort_runs
from vastmesh.bake.points.spacing import set_apart, size_clusters
from vastmesh.core.arrays import Array
from vastmesh.core.jit import greater, kernel, lesser, lower, row, u32, upper
from vastmesh.core.pages.layout import (
    MAX_CLUSTER_TRIANGLES,
    MAX_POINT_CLUSTERS,
    MAX_WIDE_POINT_CLUSTERS,
    ROOT_ERROR,
    ClusterFlag,
)
from vastmesh.core.runs import offsets_of, ranks

LEFT_POINTS = 1 << 14
"""A job leaves its samples to the next round once they are this few."""
_ROOT_POINTS = 256
"""One for each class."""
_SPREAD = 1.2
"""The radius, in voxels, that closes the gaps between samples. It is also their error."""
_BLOAT = 1.25
"""How much larger than the mean of its run a sample's disc may be drawn."""

RUN = np.dtype(
    [("key", "<i8"), ("count", "<i8"), ("level", "<i8"), ("bits", "<i8"), ("is_sorted", "?")]
)
"""The sample of the group `key`, in voxels of 2^bits a side, or one cluster of that; or a cluster
of source points."""

CODED_GROUP = np.dtype(
    [
        ("key", "<i8"),
        ("level", "<i8"),
        ("link_count", "<i8"),
        ("low", "<f8", 3),  # in steps, around its points with their radii
        ("high", "<f8", 3),
        ("error", "<f8"),
        ("distance", "<f8"),
        ("sizes", "<i8", 2),  # of its page, and of its page of indices or 0
        ("checksums", "<u4", 2),
    ]
)


class Plan(NamedTuple):
    grid: Grid
    page: Array
    """One `POINT_PAGE`."""
    has_indices: bool
    first_key: int = 0
    is_last: bool = False
    """The job ends in the root."""


class Origins(NamedTuple):
    """What only the pages of indices hold, by the `index` that source points have within a job."""

    indices: Array
    low_bytes: Array
    """(N, 3) of 16-bit colours, or else (N, 0)."""


class Levels(NamedTuple):
    groups: Array
    links: Array
    frames: list[bytes]
    """Group by group, its page and then its page of indices."""
    points: Array
    """What is left for the next round, with `runs`."""
    runs: Array


def source_runs(points: Array, grid: Grid) -> Array:
    """Sort source points in place and give them their radii. Return their clusters as `RUN`s."""
    sort_runs(points, np.zeros(1, np.int64), np.array([len(points)]), grid.lifts)
    counts = _even_counts(np.array([len(points)]))[0]
    counts, radii, is_parted = size_clusters(points, counts, grid)
    points.view(POINT)["radius"][:, 0] = halves_of(radii).repeat(counts)
    runs = np.zeros(len(counts), RUN)
    runs["key"], runs["count"], runs["level"] = SOURCE, counts, -1
    runs["is_sorted"] = ~is_parted
    return runs


def build_levels(points: Array, runs: Array, plan: Plan, origins: Origins | None = None) -> Levels:
    """`points` are rows of words, and are reordered."""
    groups, links, frames, key = [], [], list[bytes](), plan.first_key
    side = float((plan.grid.steps_per_unit / 2.0**plan.grid.lifts).max())
    while True:
        are_source = bool(runs["key"][0] == SOURCE)
        runs = runs if are_source else _sample_clusters(points, runs, side)
        level, own_links, firsts = _code_level(points, runs, plan, origins, side, frames)
        level["key"], key = key + np.arange(len(level)), key + len(level)
        groups.append(level)
        links.append(own_links)
        if plan.is_last and len(level) == 1 and len(points) <= _ROOT_POINTS:
            level["error"] = level["distance"] = ROOT_ERROR
            points, runs = points[:0], runs[:0]
            break
        starts = offsets_of(np.add.reduceat(runs["count"], firsts))
        least_bits = np.maximum.reduceat(runs["bits"], firsts)
        unsorted = np.flatnonzero(~np.logical_and.reduceat(runs["is_sorted"], firsts))
        sort_runs(points, starts[unsorted], np.diff(starts)[unsorted], plan.grid.lifts)
        points, counts, bits = sample_groups(
            points, starts, least_bits, plan.grid.lifts, are_source
        )
        level["error"], level["distance"] = side * 2.0**bits * [[_SPREAD], [np.sqrt(3)]]
        runs = np.zeros(len(level), RUN)
        runs["key"], runs["level"] = level["key"], level["level"]
        runs["count"], runs["bits"] = counts, bits
        if not plan.is_last and len(points) <= LEFT_POINTS:
            break
    return Levels(np.concatenate(groups), np.concatenate(links), frames, points, runs)


def _even_counts(totals: Array) -> tuple[Array, Array]:
    """Cut runs into clusters of about equal size. Return their sizes, and how many each run has."""
    pieces = -(-totals // MAX_CLUSTER_TRIANGLES)
    return (totals.repeat(pieces) + ranks(pieces)) // pieces.repeat(pieces), pieces


def _radii_of(points: Array) -> Array:
    return floats_of(points.view(POINT)["radius"][:, 0])


def _spreads_of(runs: Array, side: float) -> Array:
    return np.asarray((runs["key"] != SOURCE) * _SPREAD * side * 2.0 ** runs["bits"])


def _sample_clusters(points: Array, runs: Array, side: float) -> Array:
    """Cut runs into clusters. Each has one radius, so points with much larger ones go apart."""
    radii, totals, spreads = _radii_of(points), runs["count"], _spreads_of(runs, side)
    means = np.add.reduceat(radii, offsets_of(totals)[:-1], dtype=np.float64) / totals
    limits = np.sqrt(_BLOAT**2 * (means**2 + spreads**2) - spreads**2)
    parts, owners = set_apart(points, totals, radii > limits.repeat(totals))
    counts, pieces = _even_counts(parts)
    clusters: Array = runs[owners.repeat(pieces)]
    clusters["count"] = counts
    return clusters


def _code_level(
    points: Array,
    runs: Array,
    plan: Plan,
    origins: Origins | None,
    side: float,
    frames: list[bytes],
) -> tuple[Array, Array, Array]:
    """Append the frames of some clusters' groups. Return those, their links, and their firsts."""
    grid, are_source, counts = plan.grid, runs["key"][0] == SOURCE, runs["count"]
    starts, boxes = offsets_of(counts), np.empty((2, len(counts), 3), np.int64)
    radii = np.empty(len(counts), np.float32)
    _measure(points, starts, boxes, radii)
    is_wide = (boxes[1] - boxes[0] >> 16).any(axis=1)
    starts_run = np.diff(runs["key"], prepend=SOURCE) != 0
    firsts = _first_clusters(starts_run | are_source, is_wide)
    edges = np.append(firsts, len(counts))
    sizes = np.diff(edges)

    radii, spreads = halves_of(radii), halves_of(_spreads_of(runs, side))
    heads = np.zeros(len(firsts), HEAD)
    places = np.arange(len(firsts)).repeat(sizes), ranks(sizes)
    heads["point_counts"][places] = counts
    indices = iter([b""] * len(firsts))
    order = scan_order(points, starts) if are_source else np.arange(len(points), dtype=np.uint32)
    if are_source and origins and (plan.has_indices or origins.low_bytes.size):
        known = origins.indices if plan.has_indices else np.zeros_like(origins.indices)
        indices = encode_indices(points, order, starts[edges], known, origins.low_bytes)
    heads["page"], heads["radii"][places], heads["spreads"][places] = plan.page, radii, spreads
    heads["page"]["flags"][np.logical_or.reduceat(is_wide, firsts)] |= ClusterFlag.WIDE.value
    pages = encode_points(
        points, order, starts[edges], heads, grid.center, are_means=not are_source
    )
    coded = [frame for pair in zip(pages, indices, strict=True) for frame in pair]
    frames += coded

    groups = np.zeros(len(firsts), CODED_GROUP)
    groups["sizes"] = np.reshape([len(frame) for frame in coded], (-1, 2))
    groups["checksums"] = np.reshape([frame_checksum(frame) for frame in coded], (-1, 2))
    groups["level"] = np.maximum.reduceat(runs["level"], firsts) + 1
    low, high = (boxes - grid.center) * grid.steps_per_unit
    reach = np.hypot(floats_of(radii), floats_of(spreads), dtype=np.float64)[:, None]
    groups["low"] = np.minimum.reduceat(low - reach, edges[:-1])
    groups["high"] = np.maximum.reduceat(high + reach, edges[:-1])

    starts_link = starts_run | (places[1] == 0)
    link_starts = np.flatnonzero(starts_link)
    groups["link_count"] = np.add.reduceat(starts_link, firsts, dtype=np.int64)
    links = np.zeros(len(link_starts), ENCODED_LINK)
    links["refined_by"], links["first_cluster"] = runs["key"][link_starts], places[1][link_starts]
    links["cluster_count"] = np.diff(link_starts, append=len(counts))
    links["triangle_count"] = np.add.reduceat(counts, link_starts)
    return groups, links, firsts


def _first_clusters(may_start: Array, are_wide: Array) -> Array:
    """Fill one page after another."""
    firsts, starts, wides = [0], may_start.tobytes() + b"\1", are_wide.tobytes()
    while (first := firsts[-1]) < len(wides):
        narrow_count = len(wides[first : first + MAX_POINT_CLUSTERS].partition(b"\1")[0])
        firsts.append(starts.rindex(1, 0, first + max(narrow_count, MAX_WIDE_POINT_CLUSTERS) + 1))
    return np.array(firsts[:-1])


@kernel
def _measure(points: Array, starts: Array, boxes: Array, radii: Array) -> None:
    """Find each cluster's box, and its radius: its points' greatest, up to twice their mean."""
    for cluster in range(len(starts) - 1):
        start, end = starts[cluster], starts[cluster + 1]
        low = high = row(points, start)
        greatest = total = 0.0
        for i in range(start, end):
            low, high = lower(low, row(points, u32(i))), upper(high, row(points, u32(i)))
            word: Any = np.uint32(points[u32(i), INTENSITY_WORD] & 0xFFFF0000)
            radius = word.view(np.float32)
            greatest, total = greater(greatest, radius), total + radius
        for axis in range(3):
            boxes[0, cluster, axis], boxes[1, cluster, axis] = low[axis], high[axis]
        radii[cluster] = lesser(greatest, 2 * total / (end - start))
