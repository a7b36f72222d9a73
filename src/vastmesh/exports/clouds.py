"""A cut of one or more point clouds as one file, in any size of memory."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from vastmesh.asset import Asset
from vastmesh.asset.cuts import points, selection
from vastmesh.core.arrays import Array
from vastmesh.core.axes import UpAxis
from vastmesh.core.coordinates import SCENE_FROM_MAP, CrsLike
from vastmesh.core.errors import InputError
from vastmesh.core.pages.layout import NONE
from vastmesh.core.pages.paged import Catalog
from vastmesh.core.points.info import CloudInfo
from vastmesh.core.progress import Progress
from vastmesh.core.runs import offsets_of
from vastmesh.exports.georeference import agreed_crs, height_factor
from vastmesh.exports.placed import Placed, instance_transforms
from vastmesh.formats.points.writing import CLOUD_SUFFIXES, Chunk, Layout, write_cloud
from vastmesh.scene import Scene
from vastmesh.world import Foliage

_MOST_STEPS = 2**31 - 1


class _Part(NamedTuple):
    asset: Asset
    cloud: CloudInfo
    transforms: Array
    """(N, 3, 4)."""


def cloud_in(scene: Scene) -> Asset | None:
    contents = (state.content for state in scene.snapshot().batches.states.values())
    return next((each for each in contents if isinstance(each, Asset) and each.cloud), None)


def export_cloud(
    asset: Asset,
    scene: Scene | None,
    path: Path,
    limits: tuple[object, object],
    up: UpAxis | None,
    crs: CrsLike,
    shift: Array,
    progress: Progress,
) -> int:
    """Write a cloud in its own coordinates, or a scene's as it shows them. Count the points.

    `limits` are `max_error` and `max_points`. LAS and maps have z up, so for those it is turned if
    `up`, or else its own format, says y.
    """
    if path.suffix.lower() not in CLOUD_SUFFIXES:
        raise InputError(
            f"cannot write {path}: a point cloud is saved as {', '.join(CLOUD_SUFFIXES)}"
        )
    assert asset.cloud
    parts, bounds = [_Part(asset, asset.cloud, np.eye(3, 4)[None])], asset.bounds
    if scene:
        parts, bounds = _parts_of(scene), scene.bounds
    elif up == "y" and asset.crs:
        raise InputError(f"{asset.name} is on a map, so it has z up, which up='y' cannot change")
    crs = agreed_crs(crs, scene.crs if scene else asset.crs)
    if scene and scene.crs:
        turn = np.diag([1, 1, height_factor(scene.crs)]) @ SCENE_FROM_MAP[scene.up].T
    else:
        is_turned = (crs or path.suffix.lower() != ".ply") and (up or asset.cloud.up) == "y"
        turn = SCENE_FROM_MAP["y" if is_turned else "z"].T

    catalog = _joined(parts)
    is_open = points.open_within(Placed(asset, catalog), *limits)
    total = selection.count_triangles(catalog, is_open)
    moved = np.column_stack([np.zeros((3, 3)), shift])
    parts = [part._replace(transforms=turn @ part.transforms + moved) for part in parts]
    layout = _layout(parts, bounds @ turn.T + shift, crs)
    hidden = scene.point_style.hidden_classes if scene else ()

    def chunks() -> Iterator[Chunk]:
        done, cuts = 0, np.split(is_open, catalog.meshes["first_group"][1:])
        for (own, cloud, transforms), own_open in zip(parts, cuts, strict=True):
            for cut in points.read_cut(own, cloud, own_open, indexed=False):
                shown = ~np.isin(cut.classes, hidden if cloud.class_counts else ())
                chunk = _chunk(points.CutPoints(*(each[shown] for each in cut)), cloud, layout)
                for matrix in transforms:
                    yield chunk._replace(positions=chunk.positions @ matrix[:, :3].T + matrix[:, 3])
                    done += len(shown)
                    progress("writing", done / total)

    return write_cloud(path, layout, chunks())


def _parts_of(scene: Scene) -> list[_Part]:
    parts = []
    for state in scene.snapshot().batches.states.values():
        asset = state.content
        if not (isinstance(asset, Asset) and asset.cloud) or isinstance(state.instances, Foliage):
            raise InputError("a scene with a point cloud is exported only if it holds nothing else")
        parts.append(_Part(asset, asset.cloud, instance_transforms([state])))
    return [part for part in parts if len(part.transforms)]


def _joined(parts: list[_Part]) -> Catalog:
    """Return enough of a catalog to choose a cut in, with a mesh for each part."""
    catalogs = [part.asset.catalog for part in parts]
    columns = ((each.meshes, each.placements, each.groups, each.links) for each in catalogs)
    meshes, placements, groups, links = map(np.concatenate, zip(*columns, strict=True))
    meshes["first_group"] = offsets_of(meshes["group_count"])[:-1]
    groups["first_link"] = offsets_of(groups["link_count"])[:-1]
    firsts = meshes["first_group"].repeat([len(each.links) for each in catalogs])
    links["refined_by"] += firsts * (links["refined_by"] != NONE)
    placements["mesh"] = np.arange(len(parts))
    placements = placements.repeat([len(part.transforms) for part in parts])
    transforms = np.concatenate([part.transforms for part in parts])
    placements["matrix"] = transforms[:, :, :3] @ placements["matrix"]
    return replace(catalogs[0], meshes=meshes, placements=placements, groups=groups, links=links)


def _layout(parts: list[_Part], bounds: Array, crs: CrsLike) -> Layout:
    clouds = [part.cloud for part in parts]
    factors = {cloud.color_factor for cloud in clouds if cloud.has_colors}
    codings = {cloud.intensity_coding for cloud in clouds if cloud.intensity_limits}
    if len(codings) > 1:
        low = min(offset for offset, _ in codings)
        codings = {(low, max(offset - low + 65535 * scale for offset, scale in codings) / 65535)}
    return Layout(
        *_grid(parts, bounds),
        crs,
        bool(factors),
        (len(factors) == 1 and factors.pop()) or 1,
        any(cloud.class_counts for cloud in clouds),
        min(codings, default=None),
    )


def _grid(parts: list[_Part], bounds: Array) -> tuple[Array, Array]:
    """Return steps and offsets: those that all instances share, or else finer ones."""
    edges = np.concatenate([part.transforms[:, :, :3] * part.cloud.steps for part in parts])
    steps = np.abs(edges).max(axis=2).min(axis=0).clip(1e-30)
    centers = np.concatenate([part.transforms @ [*_center(part.cloud), 1] for part in parts])
    # A map's matrices are exact only near the cloud, and the file's offsets may lie far from it.
    offsets = parts[0].transforms[0] @ [*parts[0].cloud.offsets, 1]
    offsets = offsets if _are_whole((centers[0] - offsets) / steps, 1e-3) else centers[0].copy()
    is_shared = (
        _are_whole(edges / steps[:, None], 1e-9)
        and _are_whole((centers - offsets) / steps, 1e-3)
        and (np.ptp(bounds, axis=0) <= 2 * _MOST_STEPS * steps).all()
    )
    if not is_shared:
        least = np.ptp(bounds, axis=0).max() / _MOST_STEPS
        steps = np.full(3, max(np.linalg.norm(edges, axis=1).min() / 4, least, 1e-30))
    if (np.abs(bounds - offsets) > _MOST_STEPS * steps).any():
        offsets += steps * np.rint((bounds.mean(axis=0) - offsets) / steps)
    return steps, offsets


def _center(cloud: CloudInfo) -> Array:
    return np.asarray(np.multiply(cloud.center, cloud.steps) + cloud.offsets)


def _are_whole(values: Array, tolerance: float) -> bool:
    return np.allclose(values, np.rint(values), 0, tolerance)


def _chunk(cut: points.CutPoints, cloud: CloudInfo, layout: Layout) -> Chunk:
    """Give one cloud's points the scales of colour and intensity that the file has."""
    colors, levels = cut.colors, cut.levels
    if layout.color_factor == 1:
        colors = colors * np.uint16(cloud.color_factor or 1)
    if layout.intensity_coding and layout.intensity_coding != cloud.intensity_coding:
        offset, scale = layout.intensity_coding
        levels = np.rint((cut.intensities(cloud) - offset) / scale).clip(0, 65535).astype(np.uint16)
    return Chunk(cut.positions(cloud), colors, levels, cut.classes)
