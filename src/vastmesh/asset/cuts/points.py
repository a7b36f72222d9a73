"""The points of a cut through a cloud's hierarchy."""

from collections.abc import Iterator
from numbers import Real
from typing import NamedTuple

import numpy as np

from vastmesh.asset.cuts import selection
from vastmesh.asset.cuts.hierarchy import link_owners
from vastmesh.asset.decoding.point_pages import unpack_points
from vastmesh.core.arrays import Array
from vastmesh.core.errors import InputError, warn
from vastmesh.core.pages.layout import NONE
from vastmesh.core.pages.paged import PagedGeometry
from vastmesh.core.points.info import CloudInfo
from vastmesh.core.runs import ranges

_PAGES_AT_ONCE = 64


class CutPoints(NamedTuple):
    coordinates: Array
    """(N, 3) int64, from the cloud's `center`."""
    colors: Array
    """uint16 if the source's have 16 bits, and else uint8."""
    levels: Array
    """The intensities as they are stored, in 16 bits."""
    classes: Array
    indices: Array
    """int64: each one's place in the source, or -1 where that is not known."""

    def positions(self, cloud: CloudInfo) -> Array:
        return np.asarray((self.coordinates + cloud.center) * cloud.steps + cloud.offsets)

    def intensities(self, cloud: CloudInfo) -> Array:
        offset, scale = cloud.intensity_coding
        return self.levels if (offset, scale) == (0, 1) else offset + scale * self.levels


def open_within(geometry: PagedGeometry, max_error: object, max_points: object) -> Array:
    """Return the open groups for a user's limits, which `Asset.extract_points` describes."""
    if max_points is None:
        return selection.open_within(geometry, max_error, None)
    if max_error is not None:
        raise InputError("give max_error or max_points, not both")
    if not (isinstance(max_points, Real) and float(max_points) >= 1):
        raise InputError(f"max_points must be 1 or more, not {max_points!r}")
    limit = int(min(float(max_points), 2**62))
    is_open = selection.open_within_count(geometry.catalog, limit)
    if (count := selection.count_triangles(geometry.catalog, is_open)) > limit:
        warn(f"the coarsest cut of {geometry.name} has {count:,} points, more than {limit:,}")
    return is_open


def read_cut(
    geometry: PagedGeometry, cloud: CloudInfo, is_open: Array, *, indexed: bool
) -> Iterator[CutPoints]:
    """Yield a cut's points, a few pages at a time. Their indices are read only if `indexed`."""
    catalog, is_deep = geometry.catalog, cloud.color_factor is None
    chosen = selection.cut_links(catalog, is_open)
    links, homes = (
        catalog.links[chosen],
        catalog.groups["page"][link_owners(catalog.groups)[chosen]],
    )
    pages, firsts = np.unique(homes, return_index=True)
    by_page = np.split(links, firsts[1:])
    for first in range(0, len(pages), _PAGES_AT_ONCE):
        numbers, parts = pages[first : first + _PAGES_AT_ONCE].tolist(), []
        for number, words, own in zip(
            numbers, geometry.read_pages(numbers), by_page[first:], strict=False
        ):
            points = unpack_points(words, ranges(own["first_cluster"], own["cluster_count"]))
            indices = np.full(len(points.places), -1)
            colors = points.colors * np.uint16(257) if is_deep else points.colors
            if (indexed or is_deep) and (index_page := int(catalog.face_pages[number])) != NONE:
                rows = (
                    geometry.read_page(index_page).reshape(1 + is_deep, -1).take(points.places, 1)
                )
                if indexed:
                    indices[:] = rows[0]
                if is_deep:
                    colors = colors & 0xFF00 | rows[1].view(np.uint8).reshape(-1, 4)[:, :3]
            parts.append((points.coordinates, colors, *points[3:], indices))
        yield CutPoints(*map(np.concatenate, zip(*parts, strict=True)))
