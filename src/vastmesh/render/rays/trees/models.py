"""A model's trees: over its parts, and over each mesh's groups or triangles."""

import numpy as np

from vastmesh.core.arrays import Array
from vastmesh.core.meshes.mesh import Mesh
from vastmesh.core.pages.layout import MAX_CLUSTER_TRIANGLES, NONE
from vastmesh.core.pages.paged import Catalog
from vastmesh.core.runs import ranges, starts_of
from vastmesh.render.rays.trees.layout import (
    BUILD,
    CUT_COUNT,
    EXTENT,
    LEAF_TRIANGLES,
    REF_LEAF,
    REF_PORTAL,
    Boxes,
)
from vastmesh.render.rays.trees.ordering import forest_order, split_order
from vastmesh.render.rays.trees.store import Forest, Tier, TreeStore
from vastmesh.render.rays.trees.tree_pages import TreePages
from vastmesh.render.resident.page_pool import RESIDENT
from vastmesh.render.resident.registry import Registration, Registry

_CUT_SHARE = 0.6
"""A cut gets a tree only if it has at most this share of the last one's triangles."""


class ModelTrees:
    """A leaf of `parts` is (part, root of its mesh, first quad of the roots of its cuts, 0)."""

    def __init__(self, model: Registration, store: TreeStore) -> None:
        self.model, self._store = model, store
        self.placed = model.placed
        self.height = 0
        """The most levels that a ray descends in it."""
        self._forests: list[Forest] = []

    @property
    def meshes(self) -> "list[MeshTrees]":
        """Those of the pool meshes that it is made of."""
        return []

    def _plant_parts(self, roots: Array, cuts: Array | int, order: Array) -> None:
        leaves = np.zeros((len(roots), 4), np.uint32)
        leaves[:, 0], leaves[:, 1], leaves[:, 2] = np.arange(len(roots)), roots, cuts
        self.parts = self._keep(self._store.add(leaves[order], np.array([len(roots)]), REF_LEAF))
        self.height += len(self.parts.levels) * (self.placed.part_count > 1)
        self.refit()

    @property
    def start(self) -> int:
        """Where a ray starts: at the root, or at the leaf of the only part's first level."""
        return self.parts.root if self.placed.part_count > 1 else self.parts.first_leaf | REF_LEAF

    def refit(self) -> None:
        self.placed = self.model.placed
        self._store.refit(self.parts, Tier.MODELS, Boxes.PARTS, self.placed.parts)

    def add_cuts(self) -> None:
        """Let rays that have a tolerance stop at coarser clusters, where there are any."""

    def close(self) -> None:
        while self._forests:
            self._store.free(self._forests.pop())

    def _keep(self, forest: Forest) -> Forest:
        self._forests.append(forest)
        return forest


class MeshTrees(ModelTrees):
    """Of a mesh in the geometry pool. A leaf is four of its triangles."""

    def __init__(self, model: Registration, store: TreeStore, mesh: Mesh) -> None:
        super().__init__(model, store)
        order = split_order(sum(mesh.vertices[corner] for corner in mesh.faces.T) + np.zeros(3))
        leaves = np.pad(order, (0, -len(order) % LEAF_TRIANGLES), "edge").reshape(-1, 4)
        self.triangles = self._keep(store.add(leaves, np.array([len(leaves)]), REF_LEAF))
        self.height = len(self.triangles.levels)
        self._fitted: object = None
        self._plant_parts(self.triangles.roots, NONE, np.arange(1))

    @property
    def meshes(self) -> "list[MeshTrees]":
        return [self]

    def refit_triangles(self, page_table: Array) -> bool:
        """Refit them if their vertices are new and resident, and return whether they are fitted."""
        if self._fitted is not self.placed and page_table[self.model.first_entry] & RESIDENT:
            self._store.refit(self.triangles, Tier.MODELS, Boxes.TRIANGLES, self.model.word)
            self._fitted = self.placed
        return self._fitted is self.placed


class ChainTrees(ModelTrees):
    """Its levels stand in the place of parts, so that its box holds them all."""

    def __init__(self, model: Registration, store: TreeStore, levels: list[MeshTrees]) -> None:
        super().__init__(model, store)
        self._levels = levels
        self.height = max(level.height for level in levels)
        roots = np.array([level.triangles.root for level in levels])
        self._plant_parts(roots, NONE, np.arange(len(roots)))

    @property
    def meshes(self) -> list[MeshTrees]:
        return self._levels


class CatalogTrees(ModelTrees):
    """Of an asset or a terrain. A mesh's leaves are portals to the trees inside its groups."""

    def __init__(
        self, model: Registration, store: TreeStore, catalog: Catalog, registry: Registry
    ) -> None:
        super().__init__(model, store)
        self._catalog, self._registry, self._has_cuts = catalog, registry, False
        groups, meshes, placements = catalog.groups, catalog.meshes, catalog.placements
        self._links = catalog.links[ranges(groups["first_link"], groups["link_count"])]
        self._first_links = starts_of(groups["link_count"])
        self._mesh_of_group = np.arange(len(meshes)).repeat(meshes["group_count"])
        # Meshes share their first pages, so the trees' order is not the groups'.
        by_page = np.argsort(groups["page"], kind="stable")
        self._tree_of_group = np.argsort(by_page)
        builds = self._builds()[by_page]
        self.pages = TreePages(getattr(model.thing, "name", "a model"), builds, registry)

        source = np.flatnonzero(self._group_sums(self._links["refined_by"] == NONE))
        forest = self._plant_groups(source, NONE)
        self._roots = forest.roots[:, None].repeat(CUT_COUNT, axis=1)
        self._cuts = self._keep(store.put(self._roots.reshape(-1, 4)))
        self.height = (
            len(forest.levels) + ((int(builds["leaf_count"].max()) - 1).bit_length() + 1) // 2
        )
        own = placements["mesh"]
        middles = (
            meshes["origin"][own]
            + meshes["step"][own, None] * groups["box_center"][meshes["first_group"][own]]
        )
        matrices = placements["matrix"]
        centres = np.einsum("nij,nj->ni", matrices[:, :, :3], middles) + matrices[:, :, 3]
        cuts = self._cuts.first_leaf + own * (CUT_COUNT // 4)
        self._plant_parts(forest.roots[own], cuts, split_order(centres))

    def add_cuts(self) -> None:
        """Cut k, from 1 on, lies within 2ᵏ⁻¹ grid steps of the source."""
        if self._has_cuts:
            return
        self._has_cuts = True
        groups, links, meshes = self._catalog.groups, self._links, self._catalog.meshes
        errors = groups["error"].repeat(groups["link_count"])
        finer = np.append(groups["error"], 0)[np.minimum(links["refined_by"], len(groups))]
        ones = ~np.uint64(0) >> (64 - links["cluster_count"].astype(np.uint64))
        bits, triangles = ones << links["first_cluster"].astype(np.uint64), links["triangle_count"]
        kept = meshes["triangle_count"].astype(np.float64)
        for cut in range(1, CUT_COUNT):
            is_in = (finer <= 2.0 ** (cut - 1)) & (errors > 2.0 ** (cut - 1))
            totals = np.bincount(self._mesh_of_group, self._group_sums(triangles * is_in))
            if not (is_new := totals < _CUT_SHARE * kept).any():
                continue
            kept[is_new] = totals[is_new]
            masks = np.bitwise_or.reduceat(bits * is_in, self._first_links)
            chosen = np.flatnonzero((masks != 0) & is_new[self._mesh_of_group])
            quads = np.pad(masks[chosen].view(np.uint32).reshape(-1, 2), ((0, 0), (0, 2)))
            details = self._keep(self._store.put(quads)).first_leaf + np.arange(len(chosen))
            self._roots[is_new, cut:] = self._plant_groups(chosen, details).roots[is_new, None]
        self._store.overwrite(self._cuts, self._roots)

    def close(self) -> None:
        super().close()
        self._registry.release(self.pages.registration)

    def _group_sums(self, of_links: Array) -> Array:
        return np.asarray(np.add.reduceat(of_links, self._first_links, dtype=np.int64))

    def _builds(self) -> Array:
        groups = self._catalog.groups
        clusters = self._group_sums(self._links["cluster_count"])
        triangles = self._group_sums(self._links["triangle_count"])
        builds = np.zeros(len(groups), BUILD)
        builds["page"] = groups["page"] + self.model.first_entry
        builds["part"] = self.placed.parts
        builds["cluster_word"], builds["cluster_count"] = groups["cluster_word"], clusters
        # Each cluster's last leaf may be short.
        most = np.minimum(
            triangles + (LEAF_TRIANGLES - 1) * clusters, MAX_CLUSTER_TRIANGLES * clusters
        )
        builds["leaf_count"] = most // LEAF_TRIANGLES
        builds["low"] = groups["box_center"] - groups["box_half"]
        builds["side"], builds["cell"] = 2 * groups["box_half"].max(axis=1), NONE
        return builds

    def _plant_groups(self, chosen: Array, details: Array | int) -> Forest:
        """Make a tree for each mesh, over those of its groups that are chosen."""
        groups = self._catalog.groups
        counts = np.bincount(self._mesh_of_group[chosen], minlength=len(self._catalog.meshes))
        order = forest_order(groups["box_center"][chosen], counts)
        portals = self.pages.portals(self._tree_of_group[chosen], details)
        forest = self._keep(self._store.add(portals[order], counts, REF_PORTAL))
        extents = np.zeros(len(chosen), EXTENT)
        extents["anchor"], extents["half"] = (
            groups[n][chosen[order]] for n in ("box_center", "box_half")
        )
        self._store.fit_to(forest, extents)
        return forest
