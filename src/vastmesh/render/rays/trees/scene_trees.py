"""All the trees of a scene, kept up to date with it and with the pages that are resident."""

import numpy as np

from vastmesh.core.arrays import Array
from vastmesh.core.meshes.mesh import Mesh
from vastmesh.core.pages.layout import NONE
from vastmesh.core.pages.paged import PagedGeometry
from vastmesh.gpu.program import Dispatch
from vastmesh.render.frames.runner import PassRunner
from vastmesh.render.rays.trees.batches import CellTree, InstanceTree
from vastmesh.render.rays.trees.layout import REF_BATCH, REF_LEAF, Boxes
from vastmesh.render.rays.trees.models import CatalogTrees, ChainTrees, MeshTrees, ModelTrees
from vastmesh.render.rays.trees.ordering import split_order, split_orders
from vastmesh.render.rays.trees.store import Forest, Tier, TreeStore
from vastmesh.render.rays.trees.tree_pages import TreePages
from vastmesh.render.records import DISPATCH_ROW
from vastmesh.render.resident.gpu_scene import BatchRecords, GpuScene, HeldBatch
from vastmesh.render.resident.registry import Feature, Registration
from vastmesh.scene import LodChain

_BUILDS_AT_ONCE = 1 << 14
_IN_PAGES = Feature.FOLIAGE | Feature.CLUSTERS | Feature.POINTS


class SceneTree:
    """The tree over a scene's batches.

    A leaf is (root of the batch, its number, start of its model, how far from a viewer it is seen).
    """

    def __init__(
        self, store: TreeStore, batches: dict[int, tuple[InstanceTree | CellTree, ModelTrees]]
    ) -> None:
        self._store = store
        self.models_by_batch = {number: model for number, (_, model) in batches.items()}
        self.models = {model for _, model in batches.values()}
        self.has_parts = any(model.placed.part_count > 1 for model in self.models)
        self.pages: list[tuple[TreePages, int]] = [
            *((model.pages, 0) for model in self.models if isinstance(model, CatalogTrees)),
            *((tree.pages, n) for n, (tree, _) in batches.items() if isinstance(tree, CellTree)),
        ]
        """Each with the number of its batch, if it is foliage."""
        self.unfitted = [mesh for model in self.models for mesh in model.meshes]
        """Pool meshes whose boxes may be due."""
        self.loads_seen = -1
        leaves = np.array(
            [(tree.root, n, model.start, tree.reach_bits) for n, (tree, model) in batches.items()],
            np.uint32,
        ).reshape(-1, 4)
        order = split_order(np.array([tree.center for tree, _ in batches.values()]))
        self._forest = store.add(leaves[order], np.array([len(leaves)]), REF_BATCH)
        self.height = max(
            (tree.height + model.height for tree, model in batches.values()), default=0
        )
        self.root = self._forest.first_leaf | REF_BATCH if batches else NONE
        if len(batches) > 1:
            self.root, self.height = self._forest.root, self.height + len(self._forest.levels)
            store.refit(self._forest, Tier.SCENE, Boxes.BATCHES)

    def tree_pages_for(self, entries: Array) -> tuple[Array, Array]:
        """Return the tree pages that some pages need, and for each the place of the one in need."""
        found = [pages.pages_for(entries) for pages, _ in self.pages] or [(entries[:0],) * 2]
        trees, places = map(np.concatenate, zip(*found, strict=True))
        return trees, places

    def close(self) -> None:
        self._store.free(self._forest)


class Trees:
    """A model's trees live as long as its registration, and a batch's as long as it is held."""

    def __init__(self, runner: PassRunner) -> None:
        self._runner, self._registry = runner, runner.residency.registry
        self.store = TreeStore(runner.device)
        self._models: dict[Registration, ModelTrees] = {}
        self._unfitted_worlds: Forest | None = None
        self._worlds: dict[int, tuple[BatchRecords, Forest]] = {}

    def of(self, scene: GpuScene, *, with_cuts: bool = False) -> SceneTree:
        """Return a scene's tree. `build` must follow before rays enter it."""
        if not isinstance(scene.tree, SceneTree):
            batches = {n: self._update(held, n) for n, held in enumerate(scene.held_batches)}
            filled = {n: (tree, model) for n, (tree, model) in batches.items() if tree.root != NONE}
            scene.tree = SceneTree(self.store, filled)
        for model in scene.tree.models if with_cuts else ():
            model.add_cuts()
        return scene.tree

    def of_worlds(self, tree: SceneTree, batches: BatchRecords, lane: int) -> Forest | None:
        """Return a tree for each world, if the views have any, in place of the lane's last ones.

        A leaf is (row from its batch's first, batch, start of its model, root of its model).
        """
        if batches.worlds is None or (numbers := batches.world_batches) is None:
            return None
        if lane in self._worlds:
            if self._worlds[lane][0] is batches:
                return self._worlds[lane][1]
            self.store.free(self._worlds.pop(lane)[1])
        view_count, row_count = batches.worlds.ids.shape
        own, firsts, kinds = np.unique(numbers, return_index=True, return_inverse=True)
        models = [tree.models_by_batch[number] for number in own.tolist()]
        rows = np.array([(0, n, m.start, m.parts.root) for n, m in zip(own, models, strict=True)])
        rows = rows.astype(np.uint32)[kinds]
        rows[:, 0] = np.arange(row_count) - firsts[kinds]
        leaves = rows[split_orders(batches.worlds.transforms[..., 3])]
        forest = self.store.add(leaves.reshape(-1, 4), np.full(view_count, row_count), REF_LEAF)
        self._worlds[lane], self._unfitted_worlds = (batches, forest), forest
        return forest

    def build(self, scene: GpuScene, tree: SceneTree, batches: BatchRecords) -> None:
        """Submit all refits that are due, and the builds of the trees whose pages have arrived.

        The GPU's tables and the uniform `frame` must be up to date.
        """
        residency = self._runner.residency
        page_table = residency.pages.table.words
        tree.unfitted = [mesh for mesh in tree.unfitted if not mesh.refit_triangles(page_table)]
        self._refit(scene, scene.own_records)
        if (forest := self._unfitted_worlds) and batches.worlds:
            row_count = batches.worlds.ids.shape[1]
            self.store.refit(forest, Tier.BATCHES, Boxes.WORLDS, forest.first_leaf, row_count)
            self._unfitted_worlds = None
            self._refit(scene, batches)
        scene.use_records(batches)
        if tree.pages and tree.loads_seen != residency.pages.upload_count:
            due = [(pages, pages.due_trees(page_table)) for pages, _ in tree.pages]
            builds = np.concatenate([pages.builds[trees] for pages, trees in due])
            builds["batch"] = np.repeat([n for _, n in tree.pages], [len(t) for _, t in due])
            for first in range(0, len(builds), _BUILDS_AT_ONCE):
                some = builds[first : first + _BUILDS_AT_ONCE]
                building = Dispatch("trees", "build", "build", (len(some),))
                self._submit(scene, some, [building], scene.features & _IN_PAGES | Feature.PAGED)
            # Only now: after an error, no ray may enter a tree that was never built.
            for pages, trees in due:
                pages.is_built[trees] = True
            tree.loads_seen = residency.pages.upload_count

    def _refit(self, scene: GpuScene, batches: BatchRecords) -> None:
        if refits := self.store.due_refits():
            words, counts = refits
            rounds = [
                Dispatch("trees", "refit", "refit", _rows_of(count), (0, index))
                for index, count in enumerate(counts)
            ]
            scene.use_records(batches)
            self._submit(
                scene, words, rounds, batches.features & (Feature.POOL | Feature.PARAMETERS)
            )
            self.store.mark_refitted()

    def _submit(
        self, scene: GpuScene, jobs: Array, dispatches: list[Dispatch], features: int
    ) -> None:
        runner = self._runner
        constants = {name: bool(features & flag) for name, flag in Feature.__members__.items()}
        unused = dict.fromkeys(("ORTHOGRAPHIC", "MANY_VIEWS", "INSPECTING"), False)
        buffers = {
            **runner.scratch.buffers,
            **runner.residency.buffers(bool(features & Feature.POOL)),
            **scene.buffers,
            "feedback": runner.feedback[0],
            "jobs": runner.scratch.filled("jobs", jobs),
            "trees": self.store.buffer,
        }
        runner.binder.bind(dispatches, {**constants, **unused, "TRACED": True}, buffers).submit()

    def _update(self, held: HeldBatch, number: int) -> tuple[InstanceTree | CellTree, ModelTrees]:
        assert held.model and held.state
        model, tree = self._model(held.model), held.tree
        if held.cells:
            if not (isinstance(tree, CellTree) and tree.suits(held.state, model)):
                if tree:
                    tree.close()
                tree = CellTree(self.store, self._registry, held.cells, held.state, model)
        elif not isinstance(tree, InstanceTree):
            tree = InstanceTree(self.store)
        held.tree = tree
        tree.update(held.state, model, number)
        return tree, model

    def _model(self, registration: Registration) -> ModelTrees:
        model, thing = self._models.get(registration), registration.thing
        if model is None:
            if isinstance(thing, Mesh):
                model = MeshTrees(registration, self.store, thing)
            elif isinstance(thing, LodChain):
                levels = filter(None, map(self._registry.find, thing.meshes))
                meshes = [mesh for level in levels for mesh in self._model(level).meshes]
                model = ChainTrees(registration, self.store, meshes)
            else:
                assert isinstance(thing, PagedGeometry)
                model = CatalogTrees(registration, self.store, thing.catalog, self._registry)
            self._models[registration] = model
            registration.undo.callback(_retire, self._models, registration)
        elif model.placed is not registration.placed:
            model.refit()
        return model


def _retire(models: dict[Registration, ModelTrees], registration: Registration) -> None:
    models.pop(registration).close()


def _rows_of(workgroups: int) -> tuple[int, int]:
    return min(workgroups, DISPATCH_ROW), -(-workgroups // DISPATCH_ROW)
