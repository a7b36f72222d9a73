"""Joining the jobs' pages and groups into a `.vmesh` file."""

import shutil
from typing import BinaryIO

import msgspec
import numpy as np

from vastmesh.asset import TexturePages
from vastmesh.asset.cuts.hierarchy import parent_pages, set_boxes, set_errors
from vastmesh.asset.decoding.point_pages import FIRST_CLUSTER_WORD
from vastmesh.asset.encoding.batch import SOURCE
from vastmesh.asset.file.container import HEADER_BYTES, PAGE, Tables, write_tables
from vastmesh.bake.out_of_core.places import Held
from vastmesh.bake.out_of_core.runner import Done
from vastmesh.bake.points.grid import Grid
from vastmesh.bake.points.jobs import Chunk
from vastmesh.core.arrays import Array
from vastmesh.core.meshes.material import Material
from vastmesh.core.meshes.model import placed_once
from vastmesh.core.pages.layout import GROUP, LINK, MESH, NONE, PageKind
from vastmesh.core.points.info import CloudInfo
from vastmesh.core.runs import ranges, starts_of
from vastmesh.core.sizes import MIB


def append_pages(file: BinaryIO, chunk: Done[Chunk]) -> None:
    """Copy a job's pages to the end of a file that starts with room for its header."""
    if isinstance(chunk.place, Held):
        file.write(chunk.place.arrays[0].data)
        return
    with chunk.place.open("rb", buffering=0) as frames:
        shutil.copyfileobj(frames, file, 4 * MIB)


def append_tables(
    file: BinaryIO, chunks: list[Done[Chunk]], grid: Grid, info: CloudInfo, bounds: Array
) -> None:
    """The chunks must be in the order of the file and of their keys. Pages number root first."""
    coded, coded_links = map(np.concatenate, zip(*(done.result for done in chunks), strict=True))
    order = np.argsort(-coded["level"], kind="stable")
    ordered = coded[order]
    groups = np.zeros(len(order), GROUP)
    groups["page"], groups["cluster_word"] = np.arange(len(order)), FIRST_CLUSTER_WORD
    groups["level"], groups["link_count"] = ordered["level"], ordered["link_count"]
    groups["first_link"] = starts_of(ordered["link_count"])

    rows = coded_links[ranges(starts_of(coded["link_count"])[order], ordered["link_count"])]
    links, is_source = np.zeros(len(rows), LINK), rows["refined_by"] == SOURCE
    for field in ("first_cluster", "cluster_count", "triangle_count"):
        links[field] = rows[field]
    numbers = np.argsort(order)[np.searchsorted(coded["key"], rows["refined_by"])]
    links["refined_by"] = np.where(is_source, NONE, numbers)

    meshes, placements = np.zeros(1, MESH), placed_once()
    meshes["origin"], meshes["step"] = grid.positions(grid.center) * grid.aspect, grid.step
    meshes["triangle_count"] = links["triangle_count"][is_source].sum(dtype=np.int64)
    meshes["group_count"] = len(groups)
    placements["matrix"][0, :, :3] = np.diag(1 / grid.aspect)
    low, high = ordered["low"], ordered["high"]
    spheres = np.column_stack([(low + high) / 2, np.linalg.norm(high - low, axis=1) / 2])
    set_boxes(groups, low, high)
    set_errors(groups, links, meshes, ordered["error"], spheres, ordered["distance"])

    pages = _pages(coded, order)
    pages["parent_count"], parents = parent_pages(groups, links, len(pages))
    look = TexturePages([Material(unlit=True, flat=True)]).appearance
    description = np.frombuffer(msgspec.json.encode(info), np.uint8)
    geometry = (bounds, meshes, placements, groups, links, pages, parents)
    appearance = (look.materials, look.textures, look.levels, look.masks)
    write_tables(file, Tables(*geometry, *appearance, description))


def _pages(coded: Array, order: Array) -> Array:
    """Return the groups' pages, and after those the pages of indices."""
    offsets = HEADER_BYTES + starts_of(coded["sizes"].ravel()).reshape(-1, 2)
    exists = coded["sizes"][order].T > 0
    pages = np.zeros(exists.sum(), PAGE)
    columns = {"offset": offsets, "size_bytes": coded["sizes"], "checksum": coded["checksums"]}
    for field, values in columns.items():
        pages[field] = values[order].T[exists]
    pages["kind"], pages["face_page"] = PageKind.POINT_INDICES, NONE
    pages["kind"][: len(order)], pages["pinned"][0] = PageKind.POINTS, 1
    pages["face_page"][np.flatnonzero(exists[1])] = np.arange(len(order), len(pages))
    return pages
