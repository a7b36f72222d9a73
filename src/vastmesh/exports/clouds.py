"""A cut of a point cloud as one file, in any size of memory."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from vastmesh.asset import Asset
from vastmesh.asset.cuts import points, selection
from vastmesh.core.arrays import Array
from vastmesh.core.axes import UpAxis
from vastmesh.core.coordinates import SCENE_FROM_MAP, CrsLike
from vastmesh.core.errors import InputError
from vastmesh.core.pages.paged import PagedGeometry
from vastmesh.core.progress import Progress
from vastmesh.exports.georeference import agreed_crs, height_factor
from vastmesh.exports.placed import instance_transforms, placed_asset
from vastmesh.formats.points.writing import CLOUD_SUFFIXES, Chunk, Layout, write_cloud
from vastmesh.scene import Scene

_MOST_STEPS = 2**31 - 1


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
    """Write a cloud in its own coordinates, or as a scene shows it. Return the number of points.

    `limits` are `max_error` and `max_points`. LAS and maps have z up, so for those it is turned if
    `up`, or else its own format, says y.
    """
    if path.suffix.lower() not in CLOUD_SUFFIXES:
        raise InputError(
            f"cannot write {path}: a point cloud is saved as {', '.join(CLOUD_SUFFIXES)}"
        )
    cloud = asset.cloud
    assert cloud
    geometry: PagedGeometry = asset
    transforms, bounds, hidden = np.eye(3, 4)[None], asset.bounds, list[int]()
    if scene:
        geometry, hidden = placed_asset(scene), list(scene.point_style.hidden_classes)
        transforms, bounds = instance_transforms(scene), scene.bounds
    elif up == "y" and asset.crs:
        raise InputError(f"{asset.name} is on a map, so it has z up, which up='y' cannot change")
    crs = agreed_crs(crs, scene.crs if scene else asset.crs)
    if scene and scene.crs:
        turn = np.diag([1, 1, height_factor(scene.crs)]) @ SCENE_FROM_MAP[scene.up].T
    else:
        is_turned = (crs or path.suffix.lower() != ".ply") and (up or cloud.up) == "y"
        turn = SCENE_FROM_MAP["y" if is_turned else "z"].T
    transforms, bounds = turn @ transforms, bounds @ turn.T
    is_open = points.open_within(geometry, *limits)
    total = selection.count_triangles(geometry.catalog, is_open)

    def chunks() -> Iterator[Chunk]:
        done = 0
        for cut in points.read_cut(asset, cloud, is_open, indexed=False):
            shown = ~np.isin(cut.classes, hidden if cloud.class_counts else [])
            own = Chunk(*(each[shown] for each in (cut.positions(cloud), *cut[1:4])))
            for matrix in transforms:
                yield own._replace(positions=own.positions @ matrix[:, :3].T + matrix[:, 3] + shift)
                done += len(shown)
                progress("writing", done / total)

    steps, offsets = np.array(cloud.steps), transforms[0] @ [*cloud.offsets, 1] + shift
    axes = np.abs(transforms[0, :, :3])
    if len(transforms) == 1 and np.isin(axes, (0, 1)).all() and (axes @ axes.T == np.eye(3)).all():
        steps = axes @ steps  # Shifts and quarter turns keep the grid.
    else:
        stretches = np.linalg.norm(transforms[:, :, :3] * steps, axis=1)
        least = np.ptp(bounds, axis=0).max() / _MOST_STEPS
        steps = np.full(3, max(stretches.min() / 4, least, 1e-30))
    if (np.abs(bounds + shift - offsets) > _MOST_STEPS * steps).any():
        offsets += steps * np.rint((bounds.mean(axis=0) + shift - offsets) / steps)
    layout = Layout(
        steps,
        offsets,
        crs,
        cloud.has_colors,
        cloud.color_factor or 1,
        bool(cloud.class_counts),
        cloud.intensity_coding if cloud.intensity_limits else None,
    )
    return write_cloud(path, layout, chunks())
