"""What Embree sees of a mesh along parallel rays."""

import numpy as np
from embreex import mesh_construction, rtcore_scene
from scipy.spatial.transform import Rotation

from vastmesh.asset.cuts.extraction import extract_cut
from vastmesh.asset.cuts.hierarchy import group_meshes
from vastmesh.asset.cuts.selection import mesh_scales

DIRECTIONS = np.array([[0, 0, 1], [0.3, 0.5, 0.81], [-0.7, 0.6, 0.39], [0.1, -0.9, 0.42]])


def drawn_cut(asset, units_per_pixel):
    """Return the cut that the renderer draws at `max_error=1`."""
    scales = mesh_scales(asset.catalog)[group_meshes(asset.catalog.meshes)]
    return extract_cut(asset, asset.catalog.groups["error"] * scales > units_per_pixel)


def _scene_of(mesh):
    scene = rtcore_scene.EmbreeScene()
    mesh_construction.TriangleMesh(scene, np.float32(mesh.vertices), np.int32(mesh.faces))
    return scene


def _run(scene, starts, direction):
    return scene.run(np.float32(starts), np.tile(np.float32(direction), (len(starts), 1)))


def faces_hit(mesh, starts, direction):
    """Return the first face that each ray meets, or -1."""
    return _run(_scene_of(mesh), starts, direction)


def all_round(count):
    """Return directions that are spread evenly over half a sphere, and line up with no axis."""
    turns, heights = np.arange(count) * 2.39996, (np.arange(count) + 0.5) / count
    ring = np.column_stack([np.cos(turns), np.sin(turns)]) * np.sqrt(1 - heights**2)[:, None]
    return Rotation.from_rotvec([0.4, 0.9, 0.2]).apply(np.column_stack([ring, heights]))


def covers(mesh, bounds, side=200, directions=DIRECTIONS):
    """Return how many rays of a square about `bounds` hit the mesh, along each direction."""
    reach = 0.6 * np.linalg.norm(np.ptp(bounds, axis=0))
    places = np.indices((side, side)).reshape(2, -1).T + np.random.default_rng(0).random(
        (side**2, 2)
    )
    scene, counts = _scene_of(mesh), []
    for direction in directions:
        axes = np.linalg.svd(direction[None])[2][1:]
        starts = bounds.mean(axis=0) + reach * ((2 * places / side - 1) @ axes + 2 * direction)
        counts.append((_run(scene, starts, -direction) >= 0).sum())
    return np.array(counts)


def hidden_layer_share(mesh):
    """Return the share of one of `hard_meshes.LAYERS` that shows blue where it should be red."""
    random = np.random.default_rng(0)
    x = random.integers(1, 9, 10_000) / 10 + random.uniform(0.015, 0.035, 10_000)
    starts = np.column_stack([x, random.uniform(0.1, 0.9, len(x)), np.full(len(x), 3)])
    faces = faces_hit(mesh, starts, (0, 0, -1))
    return ((faces < 0) | (mesh.colors[mesh.faces[faces, 0], 2] > 128)).mean()
