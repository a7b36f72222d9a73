"""The records and constants of the trees, which the shaders know by these names.

Every tree is complete and has four children to a node, so its shape follows from the order of its
leaves. A node is four *quads* of four words: an origin and a reference to its first child, then
its children's boxes along x, y and z. Resident trees lie in the buffer `trees`, where a leaf is a
quad. Those inside a group of clusters or a foliage cell lie in tree pages, with two words a leaf.
"""

from enum import IntEnum

import numpy as np

NODE_QUADS = 4
PAGE_NODES = 1024
LEAF_TRIANGLES = 4
CUT_COUNT = 32
"""A mesh has a root for each power of two of tolerance, in grid steps. The first is the source."""

# A reference is an index, these flags, and in a node's link the number of its children less one.
REF_LEAF = 1 << 31
REF_PAGED = 1 << 30  # The index counts within the tree page.
REF_PORTAL = 1 << 29  # A quad that leads into a tree page.
REF_BATCH = REF_PORTAL | REF_PAGED  # A quad that leads into a batch's tree.
REF_COUNT_SHIFT = 27
REF_INDEX = (1 << REF_COUNT_SHIFT) - 1

REFIT_THREADS = 64
FIRST_MISS = 64
"""The nth page that a ray misses has the priority 2 + FIRST_MISS / n."""


class Boxes(IntEnum):
    """Where a refit finds the boxes of a node's children."""

    NODES = 0
    GIVEN = 1  # `EXTENT` records from the host
    PARTS = 2
    INSTANCES = 3
    TRIANGLES = 4  # of a pool mesh
    BATCHES = 5
    WORLDS = 6  # instances of any batches


EXTENT = np.dtype([("anchor", "f4", 3), ("center", "f4", 3), ("half", "f4", 3)])
"""A box. Its centre counts from its anchor, so that it stays precise at map coordinates."""

REFIT = np.dtype(
    [
        ("first_node", "u4"),
        ("count", "u4"),  # at most REFIT_THREADS
        ("boxes", "u4"),
        ("owner", "u4"),  # the first leaf, the parts' word, the batch, or the shape's word
        ("detail", "u4"),  # the first given box's word, the model's root, or a world's rows
    ]
)

BUILD = np.dtype(
    [
        ("page", "u4"),  # that holds the clusters or the plants, as an entry of the page table
        ("part", "u4"),  # the word of any part of the clusters' model, which tells their primitive
        ("cluster_word", "u4"),
        ("cluster_count", "u4"),
        ("leaf_count", "u4"),  # at least as many as it has
        ("tree_page", "u4"),
        ("first_node", "u4"),
        ("low", "f4", 3),  # a cube around the leaves, by which they are sorted
        ("side", "f4"),
        ("cell", "u4"),  # of foliage: its two quads, its batch, and the root of its plant
        ("batch", "u4"),
        ("model_root", "u4"),
    ]
)
"""One tree in a tree page."""
