"""Each step of the bake on a tiny input, which makes numba load its kernels or compile them.

No step needs another's kernels, so processes can compile them side by side: run this module with
the names of some. The inputs must have the very types that a bake's have.
"""

import gc
import sys
from collections.abc import Callable

import numpy as np

from vastmesh.asset.encoding.batch import SOURCE
from vastmesh.asset.encoding.cluster_packing import encode_groups
from vastmesh.asset.encoding.page_streams import encode_page
from vastmesh.bake.clustering.bisect import bisect
from vastmesh.bake.clustering.group import Grouped, group_clusters
from vastmesh.bake.cover.fitting import fit_cover
from vastmesh.bake.cover.wholes import Wholes
from vastmesh.bake.ingest.grid import choose_grid, reach_along, triangle_sizes
from vastmesh.bake.ingest.soup import NO_HALO, ingest
from vastmesh.bake.ingest.source import Source
from vastmesh.bake.levels import group_batch
from vastmesh.bake.plan import Looks, Plan
from vastmesh.bake.simplification.simplify import GroupSettings, simplify_groups
from vastmesh.bake.subprocesses import skip_scipy
from vastmesh.bake.surface import ERROR_COLUMNS, NO_WITNESS, Clusters, Surface
from vastmesh.core.meshes.model import Model
from vastmesh.core.meshes.shapes import bumpy_sphere


def _one_triangle() -> tuple[Surface, Grouped]:
    numbers, zero = np.arange(3, dtype=np.uint32), np.zeros(1, np.uint32)
    surface = Surface(
        points=np.eye(3),
        source_points=np.eye(3),
        layers=np.zeros((3, 4), np.float32),
        locked=np.zeros(3, np.bool_),
        wedge_points=numbers,
        normals=np.eye(3, dtype=np.float32),
        colors=np.empty((0, 4), np.uint8),
        uvs=np.empty((0, 2), np.float32),
    )
    clusters = Clusters(
        vertex_starts=np.array([0, 3]),
        triangle_starts=np.array([0, 1]),
        meshes=zero,
        refined_by=np.array([SOURCE]),
        errors=np.zeros((1, ERROR_COLUMNS)),
        boxes=np.array([[np.zeros(3), np.ones(3)]]),
        wide=np.zeros(1, np.bool_),
        wedges=numbers,
        corners=np.array([[0, 1, 2]], np.uint8),
        materials=zero,
        faces=zero,
        witness_rows=zero,
        witnesses=np.full((1, 1, 3), float(NO_WITNESS)),
    )
    return surface, Grouped(clusters, np.array([0, 1]), loose=False)


def _simplification() -> None:
    settings = GroupSettings(
        np.array([0.5]), np.ones((1, 3)), np.ones(1, np.bool_), textured=False, has_layers=False
    )
    simplify_groups(*_one_triangle(), settings)


def _cover() -> None:
    surface, grouped = _one_triangle()
    wholes = Wholes(Plan(0, 0, None, Looks(), grouped.clusters.meshes, np.ones((1, 3))))
    wholes.add_level(surface, grouped.clusters)
    wholes.raise_errors([])
    ones = np.ones(3)
    fit_cover(surface.points, surface.wedge_points[None], ones, surface.points, ones, ones)


def _ingestion() -> None:
    source = Source.of(Model.from_mesh(bumpy_sphere(8)).meshes[0])
    span, count = slice(0, len(source)), len(source)
    corners = source.positions.at(span)
    grid = choose_grid(reach_along(corners, np.eye(3)), triangle_sizes(corners), count, None)
    plan = Plan(0, 0, 1, Looks(), np.zeros(1, np.uint32), grid.units[None])
    group_clusters(*ingest(source.soup(span, corners, grid), np.array([count]), plan, NO_HALO))


def _encoding() -> None:
    encode_page(np.asarray(encode_groups(group_batch(*_one_triangle(), 0, 0)).words), 1, True)
    bisect(np.eye(3, dtype=np.float32), np.array([0, 1, 3]))


STEPS: dict[str, Callable[[], None]] = {
    "simplification": _simplification,
    "ingestion": _ingestion,
    "encoding": _encoding,
    "cover": _cover,
}
"""Those that take longest to compile come first."""

if __name__ == "__main__":
    skip_scipy()
    gc.disable()
    for name in sys.argv[1:]:
        STEPS[name]()
