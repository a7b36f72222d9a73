"""Record layouts shared by files, page sources and shaders. WGSL structs are made from these.

A word is four bytes, little-endian. A mesh's positions, boxes, spheres and errors are in steps of
its grid. Indices are local to one `Catalog`.
"""

from enum import IntEnum, IntFlag
from typing import Any

import numpy as np

from vastmesh.core.arrays import Array

NONE = 0xFFFFFFFF
"""The index of nothing."""

PAGE_BYTES = 64 * 1024
PAGE_WORDS = PAGE_BYTES // 4


class PageKind(IntEnum):
    CLUSTERS = 0
    FACES = 1
    TEXTURE = 2
    TERRAIN = 3
    FOLIAGE = 4
    TREE = 5  # for rays; made on the GPU from a page of clusters, terrain or foliage
    VALUES = 6  # labels and colours that a batch gives its faces or its instances
    POINTS = 7
    POINT_INDICES = 8
    CUSTOM = 255  # of a user's own `PageSource`


# Meshes and their hierarchies

MAX_CLUSTER_TRIANGLES = 128
MAX_CLUSTER_VERTICES = 256
MAX_GROUP_CLUSTERS = 64
MAX_GRID_COORDINATE = 2**30
ROOT_ERROR = 1e30
"""The error of a group that nothing coarser replaces."""

MESH = np.dtype(
    [
        ("origin", "<f8", 3),  # position = origin + step × grid; near the mesh's centre
        ("step", "<f8"),
        ("triangle_count", "<u8"),
        ("first_group", "<u4"),
        ("group_count", "<u4"),
    ]
)

PLACEMENT = np.dtype(
    [
        ("matrix", "<f8", (3, 4)),  # model from mesh
        ("mesh", "<u4"),
        ("part", "<u4"),  # what `frame.part` shows; instanced nodes have many placements
    ]
)

GROUP = np.dtype(
    [
        ("box_center", "<f4", 3),  # holds the group's own clusters
        ("box_half", "<f4", 3),
        ("sphere", "<f4", 4),  # centre and radius of the region where `error` applies
        ("error", "<f4"),  # of the clusters that replace this group; at least `distance`
        ("page", "<u4"),
        ("cluster_word", "<u4"),  # where its `CLUSTER` records start in the page
        ("first_link", "<u4"),
        ("link_count", "<u4"),
        ("level", "<u4"),  # 0 for source triangles
        ("distance", "<f4"),  # of those clusters from the source; `error` counts their cover too
    ]
)
"""Clusters that were simplified together. They lie in one page.

A cluster is in the cut when its own group's error is too large, and the error of the group that
refines it is not. For that to be free of cracks in float32, every error is above 0, and against
each group that refines one of its clusters, a group has an error at least 1.001 times as large
and a sphere that holds the other with 2⁻²⁰ of the mesh's diagonal to spare.

Groups are stored mesh by mesh, and come after every group that they refine: coarse levels first,
and each level in spatial order. Page numbers never fall along that order.
"""

LINK = np.dtype(
    [
        ("refined_by", "<u4"),  # the group that these clusters replace; NONE for source triangles
        ("first_cluster", "u1"),  # within the group
        ("cluster_count", "u1"),
        ("triangle_count", "<u2"),
    ]
)
"""A run of a group's clusters that came from one simplification."""


# Cluster pages, as the shaders read them

NARROW_BITS = 14
NORMAL_BITS = 11
TRIANGLES_PER_TURN_WORD = 16
GRID_DEPTH_SHIFT = 4
GRID_DEPTH_BITS = 4
"""Where a cluster's `flags` hold its three grid depths, x lowest. `ClusterFlag`s lie below."""


class ClusterFlag(IntFlag):
    WIDE = 1
    COLORS = 2
    UVS = 4
    PLANAR_UVS = 8


CLUSTER = np.dtype(
    [
        ("low", "<i4", 3),  # the corners of its box
        ("high", "<i4", 3),
        ("material", "<u4"),
        ("triangle_count", "u1"),
        ("last_vertex", "u1"),  # the vertex count less one
        ("flags", "<u2"),
        ("triangle_word", "<u2"),  # where each array starts in the page
        ("vertex_word", "<u2"),
        ("color_word", "<u2"),
        ("uv_word", "<u2"),
    ]
)
"""Up to 128 triangles over their own vertices.

- A triangle is one word: three vertex numbers and an addend to `material`, a byte each.
- A vertex is 64 bits: x, y and z less `low` in `NARROW_BITS` each from the lowest bit, then the
  normal. A `WIDE` vertex is four words: x, y and z as signed grid coordinates, then the normal.
- Along an axis whose *grid depth* is d, `low`, `high` and the vertices count 4⁻ᵈ steps. That is
  0 unless the cluster has triangles too small for whole steps.
- A normal is octahedral, u then v in `NORMAL_BITS` each: 0 is -1, 1023 is 0 and 2046 is 1.
- A colour is one word of sRGB bytes, red lowest. A uv is two float32 words.
- With `PLANAR_UVS` as well as `UVS` there are only two uvs, a scale and an offset: a vertex has
  the uv (x, y) × scale + offset. Terrain is made so, and no file holds such a cluster.

A page of source triangles has a face page too. That holds each triangle's index in the source
mesh, in the same word that the triangle has in the cluster page.

Pages rotate a triangle's corners. In the words of a cluster's record, the face page holds two bits
for each triangle, the first one's lowest: the source's first corner is that many, less one, after
the corner with the lowest vertex number. 0 says that the source's order is not known.
"""


# Point pages, as the shaders read them

POINT_PAGE = np.dtype(
    [
        ("steps_per_unit", "<f4", 3),  # the source's grid may differ from axis to axis
        ("intensity_offset", "<f4"),
        ("intensity_scale", "<f4"),
        ("flags", "<u4"),  # `ClusterFlag.WIDE` and `COLORS`, and `HAS_CLASSES`
    ]
)
"""A page holds one group: this, the group's `POINT_CLUSTER` records, and their points."""

POINT_CLUSTER = np.dtype(
    [
        ("low", "<i4", 3),  # the corners of the box around its points' centres, in units
        ("high", "<i4", 3),
        ("radius", "<f4"),  # in steps: that closes the gaps between the source's points here
        ("spread", "<f4"),  # likewise, of the source's points that each of its own stands for
        ("first_word", "<u2"),
        ("first_point", "<u2"),  # of the page
        ("point_count", "<u4"),
    ]
)
"""Up to `MAX_CLUSTER_TRIANGLES` points. It is as long as a `CLUSTER`, so links serve both.

A point is `POINT_WORDS` words: x and y less `low`, 16 bits each; z likewise, and the intensity;
then sRGB bytes and the class. A `WIDE` point has two more, with the upper 16 bits of x, y and z.
A page of source points may have a page of indices too, with a word for each of its points. On the
host, the low bytes of 16-bit colours follow those, a word for each point.
"""

HAS_CLASSES = 128
POINT_WORDS, WIDE_POINT_WORDS = 3, 5
MAX_POINT_CLUSTERS, MAX_WIDE_POINT_CLUSTERS = 41, 25
"""In a page."""


# Materials and textures

TILE_TEXELS = 127
"""A tile holds this many texels a side, and one more row and column from its neighbours."""
ALIGNED_TILE = ALIGNED_TILE_WIDTH, ALIGNED_TILE_HEIGHT = (128, 112)
"""The width and height of a tile in a level that is stored lossily: whole blocks of a JPEG."""
ALIGNED_ROW_WORDS = ALIGNED_TILE_WIDTH + 1
"""The `row_words` of those levels, and of no others."""


def tile_sizes(levels: Any) -> Array:
    """Return the (..., 2) width and height of the tiles of `LEVEL` records."""
    is_aligned = np.asarray(levels["row_words"] == ALIGNED_ROW_WORDS)
    return np.where(is_aligned[..., None], ALIGNED_TILE, TILE_TEXELS)


class MaterialFlag(IntFlag):
    UNLIT = 1
    ONE_SIDED = 2
    BLEND = 4
    FLAT = 8


class TextureFlag(IntFlag):
    MAGNIFY_NEAREST = 1
    MINIFY_NEAREST = 2
    LOSSY = 4
    ISLANDS = 8  # Only its mips are free of the texels that no triangle uses.


class WrapMode(IntEnum):
    REPEAT = 0
    CLAMP = 1
    MIRROR = 2


SOLID_OPACITY = 0.5
"""Without a cutoff of its own, a blended material's mask keeps what is at least this opaque."""

MATERIAL = np.dtype(
    [
        ("base_color", "<f4", 3),
        ("emissive", "<f4", 3),
        ("metallic", "<f4"),
        ("roughness", "<f4"),
        ("normal_scale", "<f4"),
        ("flags", "<u4"),
        ("textures", "<u4", 4),  # base colour, metallic-roughness, normal, emissive; or NONE
        ("mask", "<u4"),  # a texture whose levels are bits in `Appearance.masks`; or NONE
        ("alpha", "<f4"),  # of the base colour
        ("alpha_cutoff", "<f4"),  # as the material states it; 0 if it has none
        ("vertex_cutoff", "<f4"),  # what the mask keeps is cut too where vertex alpha is below this
    ]
)

TEXTURE = np.dtype(
    [
        ("u_row", "<f4", 3),  # image u = u_row · (u, v, 1)
        ("v_row", "<f4", 3),
        ("wrap", "<u4", 2),
        ("first_level", "<u4"),  # finest first
        ("level_count", "<u4"),
        ("flags", "<u4"),
    ]
)

LEVEL = np.dtype(
    [
        ("size", "<u4", 2),  # width and height in texels
        ("first_page", "<u4"),  # tiles follow row by row, a page each
        ("first_word", "<u4"),  # within the page, which levels of one tile may share
        ("row_words", "<u4"),
    ]
)
"""One mip level. A texel is a word of RGBA bytes, in sRGB for base colour and emissive.

The extra row and column at the image's far edges repeat its first ones. In a mask, `first_word`
counts from the start of the masks, and texel x is bit x % 32 of a row's word x // 32: 1 is drawn.
"""


# Instances

PARAMETERS = np.dtype(
    [("tint", "<f4", 3), ("wind_phase", "<f4"), ("scale", "<f4"), ("fade", "<f4")]
)
"""The tint is linear, and the phase is in degrees."""

PLANT = np.dtype(
    [
        ("position", "<f4", 3),  # of its origin, from the cell's
        ("scale", "<f4"),
        ("id", "<u4"),  # added to the cell's first id
        ("tint_fade", "<u4", 2),  # four float16: linear red, green and blue, then fade
        ("yaw", "<u2"),  # about the up axis, in 65,536ths of a turn
        ("wind_phase", "<u2"),  # likewise
    ]
)
"""A foliage page is an array of these."""

PLANTS_PER_PAGE = PAGE_BYTES // PLANT.itemsize

CELL = np.dtype(
    [
        ("origin", "<f8", 3),
        ("low", "<f4", 3),  # a box around its plants' origins, from the cell's
        ("high", "<f4", 3),
        ("largest_scale", "<f4"),
        ("count", "<u4"),  # records in its page; those with a negative scale hold no plant
        ("first_id", "<u4"),  # within the layer
    ]
)
"""What is known of a foliage page without reading it."""
