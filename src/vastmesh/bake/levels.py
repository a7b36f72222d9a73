"""The main loop of the bake: group the clusters, halve each group, cluster again."""

import numpy as np

from vastmesh.asset.encoding.batch import ENCODED_GROUP, ENCODED_LINK, EncodedGroups, GroupBatch
from vastmesh.asset.encoding.writer import encode_groups
from vastmesh.bake.clustering.cluster import Blocks, cluster_blocks
from vastmesh.bake.clustering.group import Grouped, group_clusters
from vastmesh.bake.cover.wholes import MOST_CHECKED, Wholes
from vastmesh.bake.layers.within import find_layers
from vastmesh.bake.plan import Plan
from vastmesh.bake.simplification.simplify import GroupSettings, simplify_groups
from vastmesh.bake.surface import DISTANCE, Clusters, Surface
from vastmesh.core.arrays import Array
from vastmesh.core.pages.layout import ROOT_ERROR

ROOT_TRIANGLES = 12
STALLED_SHARE = 0.9
"""A mesh of which a level leaves more than this cannot be simplified further."""

# Once a mesh is down to one group, halving would leave nothing between its cuts. Smaller steps cost
# little in a mesh that is large enough to have reached such a level.
_SHORT_STEP_TRIANGLES = 1536
_SHORT_STEP_LEVEL = 4
_SHORT_STEP_SHARE = 0.8

_FIRST_SHARE = 3 / 8
"""What the first level keeps of a large scan. Against a half, that saves an eighth of all the
triangles to bake and store, and only the closest views draw more."""
_MOST_SLIVERS = 0.2
"""With more, a mesh is taken for CAD. That has no triangles to spare, and every level would
inherit the error."""


def build_levels(
    surface: Surface, clusters: Clusters, plan: Plan
) -> tuple[EncodedGroups, Clusters]:
    """Return the encoded groups, and the clusters that are left for a later job to group."""
    encoded: list[EncodedGroups] = []
    wholes = Wholes(plan) if plan.level_count is None else None
    key, seen = plan.first_key, surface._replace(colors=plan.looks.seen(surface.colors))
    has_layers = bool(surface.layers[:, 3].any())
    while len(clusters.meshes) and len(encoded) != plan.level_count:
        if encoded or plan.first_level:  # `ingest` has searched the source.
            has_layers |= find_layers(surface, clusters, surface.points, plan)
        if wholes:
            wholes.add_level(surface, clusters)
        grouped = group_clusters(surface, clusters)
        level = plan.first_level + len(encoded)
        batch = group_batch(surface, grouped, key, level)
        encoded.append(encode_groups(batch))  # Before simplification moves its points.
        meshes = encoded[-1].groups["mesh"].copy()
        before = _mesh_totals(meshes, grouped.clusters.triangle_starts[grouped.starts])
        is_long_step = level == 0 and plan.level_count is not None and _is_even(grouped.clusters)
        is_short_step = (before <= _SHORT_STEP_TRIANGLES) & (level >= _SHORT_STEP_LEVEL)
        shares = np.where(is_short_step, _SHORT_STEP_SHARE, _FIRST_SHARE if is_long_step else 0.5)
        units = plan.units[plan.meshes.searchsorted(meshes)]
        is_checked = (shares * before <= MOST_CHECKED) & (wholes is not None)
        settings = GroupSettings(shares, units, is_checked, plan.looks.textured, has_layers)
        simplified = simplify_groups(seen, grouped, settings)
        errors = simplified.errors[:, DISTANCE]
        if wholes:
            wholes.fit(surface, simplified, meshes)
            stalled = _mesh_totals(meshes, simplified.starts) > STALLED_SHARE * before
            errors[stalled | (before <= ROOT_TRIANGLES)] = ROOT_ERROR
        encoded[-1].groups["distance"] = errors
        encoded[-1].groups["error"] = np.maximum(errors, simplified.cover_errors.max(axis=1))

        order = np.arange(simplified.starts[-1], dtype=np.uint32)
        blocks = Blocks(order, simplified.starts, meshes, batch.keys, simplified.errors)
        clusters = cluster_blocks(surface, simplified.triangles, blocks)
        if errors.max() == ROOT_ERROR:
            clusters = clusters.take(np.flatnonzero(clusters.errors[:, DISTANCE] < ROOT_ERROR))
        key += len(errors)
    if wholes:
        wholes.raise_errors([part.groups for part in encoded])
    return _joined(encoded), clusters


def _is_even(source: Clusters) -> bool:
    """Return whether few of a cell's source triangles are slivers, which alone have witnesses."""
    return bool(np.count_nonzero(source.witness_rows) <= _MOST_SLIVERS * len(source.corners))


def _mesh_totals(meshes: Array, starts: Array) -> Array:
    """Return for each group the triangles of its whole mesh, given where each group's start."""
    totals: Array = (
        starts[meshes.searchsorted(meshes, "right")] - starts[meshes.searchsorted(meshes)]
    )
    return totals


def group_batch(surface: Surface, grouped: Grouped, first_key: int, level: int) -> GroupBatch:
    """Describe a level whose errors are yet to come."""
    clusters, firsts = grouped.clusters, grouped.starts[:-1]
    return GroupBatch(
        keys=first_key + np.arange(len(firsts)),
        meshes=clusters.meshes[firsts],
        levels=level,
        errors=np.zeros(len(firsts)),
        spheres=_spheres(clusters.boxes, grouped.starts),
        cluster_starts=grouped.starts,
        refined_by=clusters.refined_by,
        vertex_starts=clusters.vertex_starts,
        triangle_starts=clusters.triangle_starts,
        positions=surface.points,
        normals=surface.normals,
        triangles=clusters.corners,
        materials=clusters.materials,
        faces=clusters.faces,
        colors=surface.colors,
        uvs=surface.uvs,
        wedges=clusters.wedges,
        wedge_points=surface.wedge_points,
    )


def _spheres(boxes: Array, starts: Array) -> Array:
    """Return for each group a sphere around its clusters' boxes."""
    low, high = boxes[:, 0], boxes[:, 1]
    centers = (np.minimum.reduceat(low, starts[:-1]) + np.maximum.reduceat(high, starts[:-1])) / 2
    own = np.repeat(centers, starts[1:] - starts[:-1], axis=0)
    reach = (np.maximum(high - own, own - low) ** 2).sum(axis=1)
    return np.column_stack([centers, np.sqrt(np.maximum.reduceat(reach, starts[:-1]))])


def _joined(parts: list[EncodedGroups]) -> EncodedGroups:
    words, start = [np.asarray(part.words) for part in parts], 0
    for part, run in zip(parts, words, strict=True):
        part.groups["first_word"] += start
        start += len(run)
    groups = np.concatenate([part.groups for part in parts], dtype=ENCODED_GROUP)
    links = np.concatenate([part.links for part in parts], dtype=ENCODED_LINK)
    return EncodedGroups(groups, links, np.concatenate(words))
