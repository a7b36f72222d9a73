"""The records and constants that the frame's shaders share with the host.

Shaders work in *ray space*: camera space times the 2 × 2 part of K. A point (X, Y, Z) there is
at depth Z on the ray (X, Y) / W, where W is Z, or 1 for an orthographic view. A ray is thus a
pixel's place relative to the principal point, as an ideal lens would show it.
"""

from enum import IntEnum, IntFlag
from pathlib import Path

import numpy as np

from vastmesh.core.cameras import distortion
from vastmesh.core.cameras.projections import Projection
from vastmesh.core.pages import layout
from vastmesh.gpu.shaders import Constant, ShaderLibrary
from vastmesh.gpu.structs import aligned_dtype, packer
from vastmesh.render.rays.trees import layout as tree_layout
from vastmesh.scene.culling import MAX_LOD_DISTANCES

BLOCK_SLOTS = 1024
"""Instances are culled in blocks of this many slots. Such a slot is one part of one instance, and
has nothing to do with a slot of the page pool."""
FULL_DENSITY = 1 << 31
CELL_PRIORITY = 32
"""A foliage cell in view is worth geometry that is this many pixels off; a near one, twice."""
FAN_OUT = 32
FEW_TILE_FACTOR = 4
MAX_TOP_NODES = 64
MAX_LAYERS = 5
REACH_STEPS = 32
PYRAMID_LEVELS = 8
MAX_VIEWS = 256
"""In one pass. Their records fit the 64 KiB of a uniform."""
FEW_DRAWS = 512
"""Likewise."""
DISPATCH_ROW = 128
"""Indirect dispatches are this many workgroups wide, since an axis holds only 65,535."""


class Phase(IntEnum):
    EARLY = 0  # what the last frame's depth does not hide
    LATE = 1  # of the rest, what the early phase's depth does not hide


class Queue(IntEnum):
    """Work lists. Those before INSTANCES exist once for each phase, at their value + the phase."""

    VISIBLE = 0  # (draw, cluster); first, so that its indices fit the visibility buffer
    LARGE = 2  # (triangle, -)
    TILES = 4  # (triangle, first pixel)
    CLUSTERS = 6  # (draw, cluster)
    NODES = 8  # (draw, node), one for each layer of the tree
    INSTANCES = NODES + 2 * MAX_LAYERS  # (block, slot)
    DEFERRED = INSTANCES + 1  # (draw, -)
    DRAWS = INSTANCES + 2  # `DRAW` records, in a buffer of their own


class Count(IntEnum):
    """Totals, which follow the queues' lengths in the feedback buffer."""

    INSTANCES = Queue.DRAWS + 1
    TRIANGLES = Queue.DRAWS + 2
    MISSES = Queue.DRAWS + 3
    STALLS = Queue.DRAWS + 4  # The driver ended a ray's loops.
    SEE_THROUGH = Queue.DRAWS + 5  # 1 if a blended surface was drawn; 2 if more may show behind it
    RAYS = Queue.DRAWS + 6  # listed


QUEUE_COUNT = Queue.DRAWS + 1
COUNT_WORDS = 32


class Entry(IntFlag):
    """A word of the page table: a slot, and these."""

    SLOT = (1 << 24) - 1
    RESIDENT = 1 << 24
    LINKED = 1 << 25  # its ancestors are resident too
    DONE = 1 << 26  # an earlier pass of this frame drew all that it holds
    MESH = 1 << 28  # a pool mesh, whose row stands in place of a slot


class RequestFlag(IntFlag):
    """A word of feedback on a page: the bits of a positive float, its priority, and these."""

    UNMET = 1  # the pass could not do what it needed the page for
    CELL = 2  # of foliage
    PIXEL = 1 << 31  # from a pixel that could not be shaded, in place of a float; it outranks all


class VertexFlag(IntFlag):
    """A shape's primitive, and a pool mesh's attributes. They extend `layout.ClusterFlag`."""

    POOLED = 16
    DERIVED_NORMALS = 32
    POINTS = 64


class Rule(IntFlag):
    """What a batch's `Overrides` and materials mean for its draws."""

    ONE_MATERIAL = 1
    FULL_DETAIL = 2
    NO_SHADOW = 4
    BLENDS = 8  # Some of its materials do.


class Layer(IntEnum):
    """Which surfaces a pass draws."""

    SOLID = 0  # all, with blended ones cut by their masks
    OPAQUE = 1  # those that are not blended
    BLENDED = 2  # those that are, between each pixel's `layer_bounds`


class ReceiverFlag(IntFlag):
    LIT = 1
    SEEKS_SUN = 2  # A ray must tell whether the sun reaches it.
    SHOWS_SUN_SHADOW = 4  # and its colour depends on that
    BACK = 8
    COARSE = 16  # It may lie off the surface that rays see.
    LANDED = 32  # That surface has been found.
    TRACED = 64  # by a ray whose tolerance is its `error`
    CAST = 128
    ENVIRONMENT = 256  # Nothing is hit, and the environment map shows.


class ToneMap(IntEnum):
    NONE = 0
    NEUTRAL = 1
    ACES = 2
    REINHARD = 3


class Coloring(IntEnum):
    """Of points."""

    RGB = 0
    HEIGHT = 1
    INTENSITY = 2
    CLASS = 3


class Shading(IntEnum):
    SHADED = 0
    UNLIT = 1
    CLUSTERS = 2
    LOD = 3
    TRIANGLES = 4
    RESIDENCY = 5


FRAME = aligned_dtype(
    ("size", "u4", 2),
    ("image_origin", "u4", 2),  # of this window in the whole image
    ("max_error", "f4"),
    ("allows_stand_ins", "u4"),  # coarser pages, in place of missing ones
    ("is_first_pass", "u4"),
    ("has_history", "u4"),
    ("history_from_rays", "f4", (3, 4)),  # to the ray space that the depth pyramid was made in
    ("view_count", "u4"),
    ("first_block", "u4"),  # from here to `triangle_share`: the range that a pass draws
    ("block_count", "u4"),
    ("slots", "u4", 2),
    ("group_share", "u4", 2),  # groups whose hash is [0] modulo [1]
    ("triangle_share", "u4", 2),  # likewise, of the triangles that are drawn in tiles
    ("level_count", "u4"),
    ("id_count", "u4"),  # of the rows that each view has in the outputs for instances
    ("tree_root", "u4"),  # from here to `has_footprints`: for rays
    ("band", "u4", 2),  # the first pixel that a pass traces, and the one after its last
    ("is_probe", "u4"),  # It traces only a sample of them.
    ("view_rows", "u4"),  # of each view, where they lie one below the other
    ("world_roots", "u4"),  # of the trees over each world's instances
    ("has_ray_origins", "u4"),
    ("has_own_tables", "u4"),
    ("has_footprints", "u4"),
    ("up", "f4", 3),
    ("wind_direction", "f4", 3),
    ("section_normal", "f4", 3),
    ("section_high", "f4", 3),  # a point of that plane, as a sum of two
    ("section_low", "f4", 3),
    ("point_half_side", "f4"),  # from here to `point_palette`: for clouds; this one in pixels
    ("point_radius", "f4"),  # in scene units
    ("follows_spacing", "u4"),
    ("point_coloring", "u4"),
    ("point_scale", "f4", 2),  # the value at the palette's start, and its entries for each unit
    ("eye_dome", "f4"),
    ("hides_classes", "u4"),
    ("hidden_classes", "u4", (2, 4)),  # a bit for each
    ("point_palette", "u4", (64, 4)),
    ("queues", "u4", (QUEUE_COUNT, 4)),  # first item, capacity
    ("pyramid", "u4", (PYRAMID_LEVELS, 4)),  # width, height, first word
)
pack_frame = packer(FRAME)

STEP = aligned_dtype(("phase", "u4"), ("index", "u4"))

VIEW = aligned_dtype(
    ("rays_from_world", "f4", (3, 4)),  # world relative to the eye
    ("world_from_rays", "f4", (3, 4)),
    ("display_from_rays", "f4", (3, 4)),  # to a second camera that inspects this one's culling
    ("window", "f4", 4),  # the least and the greatest ray
    ("eye_high", "f4", 3),  # a float64 position as a sum of two
    ("focal", "f4"),
    ("eye_low", "f4", 3),
    ("world", "u4"),  # which rows it sees of the batches that have `rows_per_world`
    ("viewer", "f4", 3),  # where distances count from, relative to the eye; for shadow views
    ("wind_angle", "f4"),
    ("first_ray", "f4", 2),
)
pack_view = packer(VIEW)

LENS = distortion.LENS

SHADOW_CASCADES = 4

LIGHT = aligned_dtype(
    ("background", "f4", 4),
    ("background_bytes", "u4"),
    ("to_sun", "f4", 3),
    ("haze_per_unit", "f4"),
    ("sun_color", "f4", 3),
    ("ambient", "f4", 3),
    ("zenith", "f4", 3),
    ("horizon", "f4", 3),
    ("grid_color", "f4", 4),
    ("grid_u", "f4", 4),  # grid lines lie where this plane's value is whole
    ("grid_v", "f4", 4),
    ("grid_height", "f4"),  # of the grid above the eye
    ("lamp_count", "u4"),
    ("has_lamp_shadows", "u4"),
    ("shows_environment", "u4"),
    ("environment_strength", "f4"),
    ("map_from_world", "f4", (3, 4)),
    ("shadow_distance", "f4"),  # the depth up to which colour shows traced shadows
    ("marks_all_shadows", "u4"),  # for the `shadow` output
    ("shadow_side", "u4"),
    ("shadow_bias", "f4"),  # in texels
    ("shadow_ends", "f4", SHADOW_CASCADES),  # the depth at which each cascade ends
    ("shadow_rows", "f4", (3 * SHADOW_CASCADES, 4)),  # texel x, y and depth from the world
)

LAMP = aligned_dtype(
    ("high", "f4", 3),  # a float64 position as a sum of two
    ("inverse_range", "f4"),
    ("low", "f4", 3),
    ("has_shadows", "u4"),
    ("direction", "f4", 3),  # zeros for a point light
    ("color", "f4", 3),
    ("cone", "f4", 2),  # the cosine at its rim, and how much greater that is where it is full
)

ROUGHNESS_STEPS = 8
"""Between the levels of an environment map."""

RECEIVER = aligned_dtype(
    ("point", "f4", 3),  # from the eye
    ("flags", "u4"),  # and above them `packed_home`
    ("face_normal", "u4"),  # packed, like the next
    ("to_eye", "u4"),
    ("error", "f4"),  # how far a cut may lie from the source there, in scene units
    ("rounding", "f4"),  # how far the point may lie from its triangle
)
"""The surface under a pixel, as shadow rays need it."""

FINISH = aligned_dtype(
    ("albedo", "f4", 3),
    ("normal", "u4"),
    ("emissive", "u4", 2),  # halves
    ("metallic_roughness", "u4"),
    ("opacity_grid", "u4"),  # and how much of it the ground grid covers
)
"""The rest of what lighting that surface needs."""

SHADOW_BLOCKED, SHADOW_CLEAR = 1, 2
"""What a shadow ray found. It is 0 while the ray is open."""
STATES_IN_WORD = 16
RAY_TILE = 4
"""The side of the square of pixels whose shadow rays one thread lists."""

FILM = aligned_dtype(
    ("pixel_count", "u4"),
    ("sample", "u4"),
    ("sample_count", "u4"),
    ("gain", "f4"),
    ("tone_map", "u4"),
)
pack_film = packer(FILM)

# Packed records in `tables`. Their indices are absolute: words of `tables`, or page table entries.

NODE = np.dtype(
    [
        ("box_center", "f4", 3),
        ("box_half", "f4", 3),
        ("sphere", "f4", 4),
        ("error", "f4"),
        ("first", "u4"),  # child node, or a group's link
        ("count", "u4"),
        ("page", "u4"),
        ("cluster_word", "u2"),
        ("level", "u2"),
    ]
)
"""A group, or a node that bounds up to `FAN_OUT` of the layer below."""

SHAPE = np.dtype(
    [
        ("box_center", "f4", 3),
        ("box_half", "f4", 3),
        ("sphere", "f4", 4),
        ("count", "u4"),  # groups; triangles of a pool mesh
        ("materials", "u4"),
        ("flags", "u4"),  # a pool mesh's `VertexFlag`s
        ("entry", "u4"),  # a pool mesh's state, first vertex word and first index word
        ("layers", "u4", MAX_LAYERS),  # the first node of each
        ("reach", "f4", REACH_STEPS),  # [k] is the largest error from group 2ᵏ on
    ]
)

PART = np.dtype(
    [("model_from_shape", "f4", (3, 4)), ("shape", "u4"), ("id", "u4"), ("first_face", "u4")]
)
"""Model space has its origin at the centre of the model's bounds. The faces of a model's
parts are counted one part after the other."""

# Instances

BATCH = np.dtype(
    [
        ("first_instance", "u4"),
        ("first_parameters", "u4"),  # or NONE
        ("rows_per_world", "u4"),  # 0 if all views see the same instances
        ("parts", "u4"),
        ("part_count", "u4"),
        ("parts_per_level", "u4"),  # 1 for a chain of meshes, otherwise 0
        ("density", "u4"),  # out of FULL_DENSITY
        ("cull_distance_squared", "f4"),
        ("fade_start", "f4"),
        ("fade_per_unit", "f4"),
        ("sway", "f4"),
        ("center", "f4", 3),  # of the model's bounds, from its origin
        ("radius", "f4"),
        ("rules", "u4"),  # those that the next fields do not imply
        ("material", "u4"),  # from here to `hidden_parts`: its `Overrides`, each maybe NONE
        ("label", "u4"),
        ("instance_labels", "u4"),  # the first page of some `Values`
        ("first_labelled", "u4"),
        ("labelled", "u4"),
        ("face_labels", "u4"),
        ("face_colors", "u4"),
        ("hidden_parts", "u4"),  # the words of a `PartSet`
        ("lod_count", "u4"),
        ("lod_distances_squared", "f4", MAX_LOD_DISTANCES),
    ]
)

BLOCK = aligned_dtype(
    ("batch", "u4"),
    ("first_slot", "u4"),
    ("slot_count", "u4"),
    ("cell_page", "u4"),  # a foliage cell's entry in the page table; or NONE
    ("cell_high", "f4", 3),
    ("cell_first_id", "u4"),
    ("cell_low", "f4", 3),
    ("cell_reach", "f4"),  # from the viewer to the box, beyond which no plant is drawn
    ("cell_center", "f4", 3),  # of the box around the plants' origins
    ("cell_margin", "f4"),  # from that box to one around the plants
    ("cell_half", "f4", 3),
)

TRANSFORM = np.dtype([("rows", "f4", (3, 4)), ("id", "u4")])
"""The rows' last column holds what float32 lost of the centre in the instance's sphere."""

DRAW = aligned_dtype(
    ("rays_from_shape", "f4", (3, 4)),
    ("view", "u4"),
    ("flags", "u4"),  # as in `SHAPE`
    ("vertex_word", "u4"),  # of a pool mesh, like the next two
    ("index_word", "u4"),
    ("index_end", "u4"),
    ("materials", "u4"),
    ("tint_fade", "u4", 2),  # four halves
    ("scale", "f4"),  # at least the most that it stretches any length
    ("shape", "u4"),
    ("instance", "u4"),
    ("part", "u4"),
    ("eye_in_shape", "f4", 3),
    ("handedness", "f4"),  # 1; -1 if mirrored; 0 if so flat that the eye has no such place
    ("batch", "u4"),
    ("index", "u4"),  # of the instance in its batch or its cell
    ("part_word", "u4"),
    ("rules", "u4"),
)
"""One part of one instance in one view."""


ADDING = aligned_dtype(
    ("batch", "u4"),
    ("first_face", "u4"),
    ("face_count", "u4"),
    ("face_words", "u4"),
    ("view", "u4"),  # counted from 1
    ("pixel_count", "u4"),
    ("channels", "u4"),
    ("bits", "u4"),  # of each
    ("classes", "u4"),  # 0 for sums
    ("has_floats", "u4"),
)
"""An image that is added to a run of faces."""
pack_adding = packer(ADDING)


def _members(*kinds: type[IntEnum | IntFlag]) -> dict[str, Constant]:
    prefixes = {"ClusterFlag": "Vertex"}
    return {
        f"{prefixes.get(kind.__name__, kind.__name__.removesuffix('Flag')).upper()}_{name}": int(
            member
        )
        for kind in kinds
        for name, member in kind.__members__.items()
    }


def _integers(namespace: dict[str, object]) -> dict[str, Constant]:
    return {name: v for name, v in namespace.items() if name.isupper() and isinstance(v, int)}


# Shaders know every record type and integer constant above, and those of `layout`, by its name.
SHADERS = ShaderLibrary(
    folder=Path(__file__).parent,
    records={
        name.capitalize(): dtype
        for name, dtype in {**vars(layout), **vars(tree_layout), **globals()}.items()
        if isinstance(dtype, np.dtype)
    },
    constants={
        **_integers(vars(layout)),
        **_integers(vars(tree_layout)),
        **_integers(globals()),
        **_members(tree_layout.Boxes),
        **_members(Coloring),
        "TRACED": False,
        "RAY_VIEWS": False,
        "ONE_VIEW": False,
        "FOR_SHADOWS": False,
        "LANDING": False,
        "WIDE_LOADS": False,
        "LAYER": int(Layer.SOLID),
        "PEELS": False,
        "SOLID_OPACITY": layout.SOLID_OPACITY,
        **_members(ReceiverFlag, Layer, ToneMap),
        **_members(Phase, Queue, Count, Entry, RequestFlag, VertexFlag, Rule, Shading, Projection),
        **_members(layout.ClusterFlag, layout.MaterialFlag, layout.TextureFlag, layout.WrapMode),
    },
)
