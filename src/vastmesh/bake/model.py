"""Baking every mesh of a model, and writing the asset."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from vastmesh.asset.encoding.writer import AssetFile, write_asset
from vastmesh.bake.ingest.mapped import MappedFaces
from vastmesh.bake.ingest.source import Source
from vastmesh.bake.layers.between import with_layers
from vastmesh.bake.out_of_core import jobs, large
from vastmesh.bake.out_of_core.runner import Runner
from vastmesh.bake.plan import Looks
from vastmesh.core.meshes.model import Model
from vastmesh.core.pages.layout import MESH
from vastmesh.core.progress import Progress

_MESHES_PER_JOB = 1024


def bake_model(
    model: Model,
    out: AssetFile,
    precision: float | None,
    runner: Runner,
    progress: Progress,
    *,
    remote: bool,
    shared: Path | None,
) -> None:
    """Write `model` to `out`. `remote` says that jobs may run in other processes.

    If those are on other machines, they see only the `shared` folder.
    """
    meshes = _placed_meshes(model)
    for number, mesh in enumerate(meshes):
        if remote and runner.folder and len(mesh.source) > large.CHUNK_TRIANGLES:
            source = mesh.source.in_files(runner.folder / f"source-{number}", shared)
            meshes[number] = mesh._replace(source=source)
    records = np.zeros(len(meshes), MESH)
    records["triangle_count"] = [len(mesh.source) for mesh in meshes]
    bounds = np.empty((len(meshes), 2, 3))
    total, finished = int(records["triangle_count"].sum()), 0.0

    def advance(triangles: float) -> None:
        nonlocal finished
        finished += triangles
        progress("baking", min(finished / total, 1.0))

    advance(0)
    meshes = with_layers(meshes, runner)
    bundles = _bundles([mesh for mesh in meshes if len(mesh.source) <= large.CHUNK_TRIANGLES])
    wholes = runner.run(
        "whole",
        jobs.bake_whole,
        jobs.BakedMeshes,
        ((bundle, precision) for bundle in bundles),
        lambda number: advance(sum(len(mesh.source) for mesh in bundles[number])),
    )
    batches = [jobs.encoded_groups(*done) for done in wholes]
    for bundle, (_, whole) in zip(bundles, wholes, strict=True):
        numbers = [mesh.number for mesh in bundle]
        records["origin"][numbers], records["step"][numbers] = whole.grids[:, :3], whole.grids[:, 3]
        bounds[numbers] = whole.bounds

    for mesh in meshes:
        if len(mesh.source) > large.CHUNK_TRIANGLES:
            baked = large.bake_large(mesh, precision, runner, out, advance)
            batches += baked.batches
            records["origin"][mesh.number], records["step"][mesh.number] = baked.grid[:2]
            bounds[mesh.number] = baked.bounds
    progress("baking", 1.0)

    write_asset(
        out,
        batches,
        meshes=records,
        placements=model.placements,
        part_names=model.part_names,
        materials=model.materials,
        bounds=np.array([bounds[:, 0].min(axis=0), bounds[:, 1].max(axis=0)]),
        triangles_of=MappedFaces([mesh.source for mesh in meshes if mesh.looks.textured]),
        executor=runner.executor,
        progress=progress,
    )


def _placed_meshes(model: Model) -> list[jobs.PlacedMesh]:
    placements = model.placements[model.placements["mesh"].argsort(kind="stable")]
    starts = np.searchsorted(placements["mesh"], np.arange(1, len(model.meshes)))
    matrices = np.split(placements["matrix"], starts)
    each, mixed = [Looks.of([each]) for each in model.materials], Looks.of(model.materials)
    meshes = []
    for number, mesh in enumerate(model.meshes):
        source = Source.of(mesh)
        looks = each[source.materials] if isinstance(source.materials, int) else mixed
        if mesh.colors is None:
            looks = Looks(looks.textured)
        if mesh.uvs is None:
            looks = looks._replace(textured=False)
        meshes.append(jobs.PlacedMesh(number, source, matrices[number], looks))
    return meshes


def _bundles(meshes: list[jobs.PlacedMesh]) -> list[list[jobs.PlacedMesh]]:
    """Deal small meshes into jobs, each of one kind and at most a chunk's worth of triangles."""
    kinds: dict[object, list[jobs.PlacedMesh]] = defaultdict(list)
    for mesh in meshes:
        kinds[mesh.looks, mesh.source.layers is None, *mesh.source.attributes].append(mesh)
    bundles: list[list[jobs.PlacedMesh]] = []
    for kind in kinds.values():
        room = 0
        for mesh in kind:
            if len(mesh.source) > room or len(bundles[-1]) == _MESHES_PER_JOB:
                bundles.append([])
                room = large.CHUNK_TRIANGLES
            bundles[-1].append(mesh)
            room -= len(mesh.source)
    return bundles
