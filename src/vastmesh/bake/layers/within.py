"""The layers within each mesh of a job, which are looked for at every level."""

import numpy as np

from vastmesh.bake.clustering.bisect import bisect, even_starts
from vastmesh.bake.layers.search import STRETCH_TRIANGLES, TEXTURED, Faces, mark_layers
from vastmesh.bake.plan import Looks, Plan
from vastmesh.bake.surface import Clusters, Surface, corner_values, take
from vastmesh.core.arrays import Array

_RIM_STRETCH = 4
"""A rim is narrow, so many of its triangles have none of the other layer's beside them."""


def find_layers(
    surface: Surface, clusters: Clusters, places: Array, plan: Plan, guests: Array | None = None
) -> bool:
    """Add to `surface.layers` for points at `places` that lie on a layer. Return whether any do.

    `guests` is a soup of the triangles near by that other jobs have, if the job is one cell.
    """
    materials = clusters.materials
    is_mixed = materials.min() != materials.max()
    if guests is not None:
        is_mixed |= (guests["material"] != materials[0]).any()
    if not (plan.looks.textured or len(surface.colors) or is_mixed):
        return False
    wedges = corner_values(clusters, clusters.wedges)
    faces = Faces(
        places,
        take(surface.wedge_points, wedges.reshape(-1)).reshape(-1, 3),
        materials,
        take(surface.colors, wedges[:, 0]),
        clusters.meshes.repeat(np.diff(clusters.triangle_starts)),
    )
    layers = surface.layers
    if guests is not None and len(guests):
        others = faces_of(guests, np.full(len(guests), plan.meshes[0]), plan.units[0])[0]
        others = others._replace(points=others.points + np.uint32(len(places)))
        faces = Faces(*map(np.concatenate, zip(faces, others, strict=True)))
        layers = np.concatenate([layers, np.zeros((len(others.places), 4), np.float32)])
    is_found = mark_layers(_as_seen(faces, plan.looks), layers)
    if layers is not surface.layers:
        surface.layers[:] = layers[: len(places)]
    return is_found


def corner_rooms(soup: Array, units: Array, looks: Looks) -> Array:
    """Return the (T, 3) rooms at the corners of a soup of one mesh, or 0 away from layers."""
    faces, order = faces_of(soup, np.zeros(len(soup), np.uint32), units)
    layers, rooms = np.zeros((3 * len(soup), 4), np.float32), np.empty((len(soup), 3))
    if "layer" in (soup.dtype.names or ()):
        layers[:] = soup["layer"][order].repeat(3, axis=0)
    mark_layers(_as_seen(faces, looks), layers, _RIM_STRETCH)
    rooms[order] = layers[:, 3].reshape(-1, 3)
    return rooms


def _as_seen(faces: Faces, looks: Looks) -> Faces:
    materials = np.full_like(faces.materials, TEXTURED) if looks.textured else faces.materials
    return faces._replace(materials=materials, colors=looks.seen(faces.colors))


def faces_of(soup: Array, owners: Array, units: Array) -> tuple[Faces, Array]:
    """Return a soup's triangles in an order that suits the search, and that order."""
    count, positions = len(soup), soup["positions"]
    starts = even_starts(count, -(-count // STRETCH_TRIANGLES))
    keys = np.repeat(starts[:-1], np.diff(starts)) << 32
    keys |= bisect(positions[:, :3].astype(np.float32), starts).order
    order = np.sort(keys).astype(np.uint32)
    soup = take(soup, order)
    has_colors = "colors" in (soup.dtype.names or ())
    faces = Faces(
        soup["positions"].reshape(-1, 3) * units,
        np.arange(3 * count, dtype=np.uint32).reshape(-1, 3),
        soup["material"].copy(),
        soup["colors"][:, :4].copy() if has_colors else np.empty((0, 4), np.uint8),
        owners[order],
    )
    return faces, order
