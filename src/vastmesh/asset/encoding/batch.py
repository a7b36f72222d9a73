"""What the bake hands to the writer: groups of clusters, as flat arrays."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from vastmesh.core.arrays import Array
from vastmesh.core.pages.layout import CLUSTER, PAGE_WORDS

SOURCE = -1
"""In `GroupBatch.refined_by`: the cluster holds source triangles."""

CLUSTER_WORDS = CLUSTER.itemsize // 4

MAX_GROUP_WORDS = PAGE_WORDS - 3
"""What a group may take of a page. Eight clusters always fit.

A cluster takes `CLUSTER_WORDS`, a word for each triangle, and for each vertex two words (four if a
side of the cluster's box is 2 ** `NARROW_BITS` units or more), one for a colour and two for a uv.
"""


class GroupBatch(NamedTuple):
    """Any number of groups, of any meshes and levels, that have the same vertex attributes.

    G groups hold C clusters, which hold V vertices and T triangles. Each `*_starts` array has one
    more element than its owners, and owner i has rows `starts[i]:starts[i + 1]`. Arrays of other
    types than those stated are converted. Lengths and errors are in grid steps.

    A group has 1 to `MAX_GROUP_CLUSTERS` clusters, in any order, and at most `MAX_GROUP_WORDS`.
    A cluster has 1 to `MAX_CLUSTER_TRIANGLES` triangles, in any order, and at most
    `MAX_CLUSTER_VERTICES` vertices. Its greatest and least material differ by at most 255.
    """

    keys: Array
    """(G,) int64, 0 or more: names of the caller's choice, each used once in its mesh."""
    meshes: Array | int
    """(G,) uint32, or one for all."""
    levels: Array | int
    """(G,) uint32, or one for all. Higher than that of any group that refines it."""
    errors: Array
    """(G,) float64: `GROUP.error` and `distance`; `ROOT_ERROR` if it was not simplified."""
    spheres: Array
    """(G, 4) float64: `GROUP.sphere`. The writer adds the margins that `GROUP` demands."""
    cluster_starts: Array
    """(G + 1,) int64."""

    refined_by: Array
    """(C,) int64: the key of the group whose simplification made the cluster, or `SOURCE`."""
    vertex_starts: Array
    """(C + 1,) int64."""
    triangle_starts: Array
    """(C + 1,) int64."""

    positions: Array
    """(V, 3) float64, stored exactly. Along each axis, a cluster's coordinates must be whole
    numbers within ±`MAX_GRID_COORDINATE` at one of the grid depths that `CLUSTER` describes."""
    normals: Array
    """(V, 3) float32, of any length."""
    triangles: Array
    """(T, 3) uint8 vertex numbers within the cluster. Corners may be rotated, never mirrored."""
    materials: Array | int = 0
    """(T,) uint32, or one for all."""
    faces: Array | None = None
    """(T,) uint32 source face ids, read for `SOURCE` clusters only. None if there are none."""
    colors: Array | None = None
    """(V, 4) uint8 sRGB."""
    uvs: Array | None = None
    """(V, 2) float32."""
    wedges: Array | None = None
    """(V,) uint32, if vertices share rows: each one's row of `normals`, `colors` and `uvs`."""
    wedge_points: Array | None = None
    """uint32, with `wedges`: for each of those rows, the row of `positions`."""


ENCODED_GROUP = np.dtype(
    [
        ("key", "<i8"),
        ("error", "<f8"),
        ("distance", "<f8"),
        ("sphere", "<f8", 4),
        ("first_word", "<i8"),  # its run of `EncodedGroups.words`
        ("word_count", "<u4"),
        ("page_words", "<u4"),  # what it will take of a page
        ("low", "<f8", 3),
        ("high", "<f8", 3),
        ("mesh", "<u4"),
        ("level", "<u4"),
        ("cluster_count", "<u4"),
        ("link_count", "<u4"),
        # The rest is 0 unless its page is *early*. Then it has no run of words.
        ("frame_offset", "<i8"),  # among its batch's frames; in the file, once they are appended
        ("frame_bytes", "<u4", 2),  # of the page, and of the face page that follows it
        ("checksums", "<u4", 2),
        ("place_in_page", "<i8"),
    ]
)

ENCODED_LINK = np.dtype(
    [
        ("refined_by", "<i8"),  # a key
        ("first_cluster", "u1"),
        ("cluster_count", "u1"),
        ("triangle_count", "<u2"),
    ]
)


@dataclass(frozen=True, eq=False)
class EncodedGroups:
    """A `GroupBatch` after `encode_groups`. It pickles."""

    groups: Array
    """`ENCODED_GROUP` records."""
    links: Array
    """`ENCODED_LINK` records, group by group."""
    words: Array | Path
    """The clusters, or a file that holds just those: about 12 bytes a triangle. The rest is about
    200 bytes a group."""
