"""A scene of one asset as paged geometry, whose placements are the scene's instances."""

from dataclasses import replace

import numpy as np

from vastmesh.asset import Asset
from vastmesh.core.arrays import Array
from vastmesh.core.errors import InputError
from vastmesh.core.pages.paged import Catalog, PagedGeometry
from vastmesh.scene import Scene
from vastmesh.scene.batch import BatchState
from vastmesh.world import Foliage

MAX_PLACEMENTS = 2**24


class Placed(PagedGeometry):
    def __init__(self, asset: Asset, catalog: Catalog) -> None:
        self.name, self.page_kinds, self.catalog = asset.name, asset.page_kinds, catalog
        self._asset = asset

    def read_page(self, index: int) -> Array:
        return self._asset.read_page(index)


def placed_asset(scene: Scene) -> PagedGeometry:
    """Return the scene's asset at each instance's transform and scale, as it stands at rest."""
    states = list(scene.snapshot().batches.states.values())
    assets = [s.content for s in states if isinstance(s.content, Asset)]
    batches = [s.instances.living() for s in states if not isinstance(s.instances, Foliage)]
    if len({asset.content_id for asset in assets}) != 1 or not len(assets) == len(batches) == len(
        states
    ):
        raise InputError(
            "only an asset can be exported, or a scene that holds one asset and nothing else; "
            "bake a Mesh first, or save it with write_mesh"
        )
    asset, parts = assets[0], assets[0].catalog.placements
    count = len(parts) * sum(len(ids) for ids, _, _ in batches)
    if count > max(MAX_PLACEMENTS, len(parts)):
        raise InputError(f"the scene places {count:,} parts, past the limit of {MAX_PLACEMENTS:,}")

    bounds = scene.bounds
    transforms = instance_transforms(states)
    matrices = transforms[:, None, :, :3] @ parts["matrix"]
    matrices[..., 3] += transforms[:, None, :, 3]
    placements = np.tile(parts, len(transforms))
    placements["matrix"] = matrices.reshape(-1, 3, 4)
    return Placed(asset, replace(asset.catalog, placements=placements, bounds=bounds))


def instance_transforms(states: list[BatchState]) -> Array:
    """Return (N, 3, 4), with each instance's scale. Foliage has none."""
    batches = [s.instances.living() for s in states if not isinstance(s.instances, Foliage)]
    transforms = np.concatenate([rows for _, rows, _ in batches])
    scales = [np.ones(len(ids)) if each is None else each["scale"] for ids, _, each in batches]
    transforms[:, :, :3] *= np.concatenate(scales)[:, None, None]
    return transforms
