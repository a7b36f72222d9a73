"""The size of `.vmesh` files beside meshoptimizer's codecs, and the time to open and read them."""

import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import meshopt
import meshoptimizer
import numpy as np
import zstandard
from harness import MODELS
from meshes import refined

from vastmesh.asset import open_asset
from vastmesh.asset.file import container
from vastmesh.bake import bake
from vastmesh.core.meshes.mesh import Mesh
from vastmesh.core.meshes.shapes import bumpy_sphere
from vastmesh.core.pages.layout import NONE, PageKind
from vastmesh.formats import read_mesh

MILLION = 1_000_000


def million_of(mesh):
    """Return a scan refined past a million triangles, and decimated to that to be irregular."""
    mesh = refined(mesh, int(np.ceil(np.log(1.3 * MILLION / mesh.triangle_count) / np.log(4))))
    indices = mesh.faces.ravel().copy()
    kept = np.empty_like(indices)
    count = meshoptimizer.simplify(
        kept, indices, mesh.vertices.copy(), target_index_count=3 * MILLION, target_error=1.0
    )
    return Mesh(mesh.vertices, kept[:count].reshape(-1, 3))


def smoothed(mesh, rounds=8):
    """Return a mesh with its noise averaged away, as surface reconstruction leaves a scan."""
    vertices, starts, ends = mesh.vertices, mesh.faces.ravel(), np.roll(mesh.faces, 1, 1).ravel()
    valences = np.bincount(starts, minlength=len(vertices))[:, None]
    for _ in range(rounds):
        sums = [np.bincount(starts, column[ends], len(vertices)) for column in vertices.T]
        vertices = (vertices + np.stack(sums, axis=1)) / (valences + 1)
    return Mesh(vertices, mesh.faces)


def peer_bytes(asset):
    """Return the size of the full detail alone, on the same grid, under meshoptimizer and zstd."""
    mesh = asset.extract()
    indices, places, count = meshopt.reorder_mesh(mesh.faces, triangles=True, optsize=True)
    order = np.argsort(places)[:count]
    grid = np.rint((mesh.vertices[order] - mesh.bounds[0]) / asset.precision).astype(np.uint32)
    normals = meshopt.encode_filter_oct(np.pad(mesh.normals[order], ((0, 0), (0, 1))), 8, 9)
    streams = (
        meshopt.encode_index_buffer(indices),
        *(meshopt.encode_vertex_buffer_level(rows, 3, 1) for rows in (grid, normals)),
    )
    return sum(len(zstandard.compress(stream)) for stream in streams)


def parsed(path):
    """Return what comes before a file's tables, and those."""
    content = path.read_bytes()
    header = container.parse_header(content, path.name)
    tables = container.parse_tables(header, content[header.table_offset :], path.name)
    return content[: header.table_offset], tables


def finest_bytes(path):
    """Return the size of the cluster pages that hold source triangles."""
    _, tables = parsed(path)
    return int(tables.pages["size_bytes"][tables.pages["face_page"] != NONE].sum())


def best_s(work, repeats=5, clock=time.perf_counter):
    def once():
        start = clock()
        work()
        return clock() - start

    return min(once() for _ in range(repeats))


def reading_times(asset):
    """Return a cluster page's CPU time in µs, and the ms that 500 take on 1, 2, 4 and 8 threads."""
    pages = np.resize(np.flatnonzero(asset.page_kinds == PageKind.CLUSTERS), 500).tolist()

    def read(numbers):
        for number in numbers:
            asset.read_page(number)

    def on_threads(count):
        with ThreadPoolExecutor(count) as pool:
            shares = [pages[first::count] for first in range(count)]
            return 1e3 * best_s(lambda: list(pool.map(read, shares)))

    cpu_us = 1e6 * best_s(lambda: read(pages), clock=time.process_time) / len(pages)
    return cpu_us, [on_threads(count) for count in (1, 2, 4, 8)]


def repeat_tables(source, target, copies):
    """Write a file whose tables describe `copies` of a one-mesh asset, all on the same frames."""
    pages, one = parsed(source)

    def repeated(table, **strides):
        copy = np.tile(table, copies)
        for field, stride in strides.items():
            shifts = np.arange(copies, dtype=np.uint32).repeat(len(table)) * stride
            copy[field] += shifts * (copy[field] != NONE)
        return copy

    tables = one._replace(
        meshes=repeated(one.meshes, first_group=len(one.groups)),
        placements=repeated(one.placements, mesh=1),
        groups=repeated(one.groups, page=len(one.pages), first_link=len(one.links)),
        links=repeated(one.links, refined_by=len(one.groups)),
        pages=repeated(one.pages, face_page=len(one.pages)),
        parents=(one.parents + len(one.pages) * np.arange(copies)[:, None]).ravel(),
    )
    with target.open("wb") as file:
        file.write(pages)
        container.write_tables(file, tables)


def main():
    meshes = {"bumpy sphere": bumpy_sphere()}
    for model in MODELS:
        given = read_mesh(model)
        meshes[model.stem] = Mesh(
            given.vertices, given.faces, normals=given.normals, colors=given.colors, uvs=given.uvs
        )
        meshes[f"{model.stem}, noisy"] = noisy = million_of(given)
        meshes[f"{model.stem}, smooth"] = smoothed(noisy)

    print("Bytes a source triangle, with normals. The peer has no levels, face map or uvs.")
    print(f"{'':16}{'triangles':>11}{'file':>7}{'less faces':>12}{'finest level':>14}", end="")
    print(f"{'peer':>7}{'page, µs':>10}", end="")
    print("   500 pages on 1, 2, 4, 8 threads, ms")
    with tempfile.TemporaryDirectory() as folder:
        path, large = Path(folder, "mesh.vmesh"), Path(folder, "large.vmesh")
        for name, mesh in meshes.items():
            with bake(mesh, path) as asset:
                info, count = asset.info(), asset.triangle_count
                less_faces = info.file_bytes - info.pages["faces"].size_bytes
                page_us, threads_ms = reading_times(asset)
                print(
                    f"{name:16}{count:11,}{info.file_bytes / count:7.2f}{less_faces / count:12.2f}"
                    f"{finest_bytes(path) / count:14.2f}"
                    f"{peer_bytes(asset) / count:7.2f}{page_us:10.0f}  ",
                    *(f"{ms:.0f}" for ms in threads_ms),
                )
        repeat_tables(path, large, 100)
        info, open_ms = open_asset(large).info(), 1e3 * best_s(lambda: open_asset(large))
        print(
            f"Opening {info.triangle_count:,} triangles "
            f"({info.table_bytes / 1e6:.1f} MB of tables): {open_ms:.0f} ms"
        )


if __name__ == "__main__":
    main()
