"""Writing a tileset: running the jobs of its tiles, and the JSON of their tree."""

import hashlib
import json
import math
import pickle
import re
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from vastmesh.core.cores import core_count
from vastmesh.core.errors import FileError
from vastmesh.core.files import (
    PathLike,
    atomic_write,
    check_replaceable,
    prepare_output,
    replace_file,
    work_folder,
)
from vastmesh.core.pages.paged import PagedGeometry
from vastmesh.core.progress import Progress
from vastmesh.exports.georeference import TileFrame
from vastmesh.exports.textures import TextureOptions
from vastmesh.exports.tileset import cells
from vastmesh.exports.tileset.builder import Builder, Job, Recipe, Tile

TILE_TRIANGLES = 20_000

_LEVELS_A_FILE = 6
_MAX_THREADS = 4
"""Much of a tile's work holds the GIL."""
_LEAST_SHARED_LINKS = 2000
"""About a million triangles. With fewer, the work is over before other processes have started."""
_JOBS_IN_FLIGHT = 32
_TILES_A_JOB = 16
_ASSET = {"version": "1.1", "extras": {"generator": "vastmesh"}}
_CONTENT_FOLDER = re.compile(rb'"(tiles-[0-9a-f]{12})/')
_CONTENT_FILE = re.compile(r"t[0-3]*\.(glb|json)|image-[\w-]+\.(jpeg|webp|png)")

_Built = tuple[list[Tile], list[Job]]


def write_tileset(
    geometry: PagedGeometry,
    path: Path,
    frame: TileFrame,
    least_error: float,
    textures: TextureOptions,
    sources: Sequence[PathLike],
    executor: Executor | None,
    progress: Progress,
) -> tuple[int, list[Path]]:
    """Write tiles down to the cut of `least_error`. Return the leaves' triangles, and the files.

    The tiles go in a folder that is named for their content. So replacing the JSON is the one step
    that switches from an earlier tileset, whose tiles are deleted after it.
    """
    root_cell = cells.root_cell(geometry, least_error)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise FileError(f"cannot write {path}: {error.strerror}") from error
    prepare_output(path, sources)
    earlier = _content_folders(path)
    check_replaceable([file for folder in earlier for file in _own_files(folder)], sources)

    with work_folder(path) as work:
        size = cells.fine_group_size(root_cell)
        recipe = Recipe(
            geometry, frame, least_error, TILE_TRIANGLES, textures, size, work.absolute()
        )
        tiles = _build_tiles(recipe, root_cell, executor, progress)
        digest = hashlib.sha256("".join(tile.name + tile.digest for tile in tiles).encode())
        root, folder = tiles[0], path.with_name(f"tiles-{digest.hexdigest()[:12]}")
        described = _describe(root, work, f"{folder.name}/")
        assert described is not None and root.box is not None
        if frame.earth_from_frame is not None:
            described["transform"] = frame.earth_from_frame.T.ravel().tolist()
        folder.mkdir(exist_ok=True)
        files = [folder / file.name for file in work.iterdir()]
        for file in files:
            replace_file(work / file.name, file)
        with atomic_write(path) as json_file:
            json_file.write(_tileset_json(described, max(math.dist(*root.box), 2 * root.error)))
    _remove_unused(earlier - {folder}, path)
    return sum(tile.triangle_count for tile in tiles if not tile.children), [path, *files]


def _build_tiles(
    recipe: Recipe, root_cell: cells.Cell, executor: Executor | None, progress: Progress
) -> list[Tile]:
    """Write every tile, and return them in order of name, each with its children."""
    tiles: dict[str, Tile] = {}
    waiting = [Job("t", root_cell, frozenset(), 1.0)]
    running: dict[Future[_Built], float] = {}
    done = 0.0
    with ExitStack() as stack:
        if executor and len(root_cell.links) >= _LEAST_SHARED_LINKS:
            (recipe_path := recipe.folder / "recipe").write_bytes(pickle.dumps(recipe))
            stack.callback(recipe_path.unlink)
            build: Callable[[Job, int], _Built] = partial(_build_elsewhere, recipe_path)
        else:
            threads = min(core_count(), _MAX_THREADS)
            executor = stack.enter_context(ThreadPoolExecutor(threads, "vastmesh-tiles"))
            build = Builder(recipe).build
        # After a failure no job may still be writing when the folder is removed.
        stack.callback(lambda: wait([future for future in running if not future.cancel()]))

        while waiting or running:
            # Once there is work for all, a job takes several tiles, which share their pages.
            max_tiles = _TILES_A_JOB if len(waiting) + len(running) > _JOBS_IN_FLIGHT else 1
            while waiting and len(running) < _JOBS_IN_FLIGHT:
                job = waiting.pop()
                running[executor.submit(build, job, max_tiles)] = job.share
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                built, left = future.result()
                tiles.update((tile.name, tile) for tile in built)
                waiting += left
                done += running.pop(future) - sum(job.share for job in left)
            progress("writing tiles", min(max(done, 0.0), 1.0))

    ordered = [tiles[name] for name in sorted(tiles)]
    for tile in ordered[1:]:
        tiles[tile.name[:-1]].children.append(tile)
    return ordered


def _build_elsewhere(recipe_path: Path, job: Job, max_tiles: int) -> _Built:
    return _builder_for(recipe_path).build(job, max_tiles)


@lru_cache(1)
def _builder_for(recipe_path: Path) -> Builder:
    return Builder(pickle.loads(recipe_path.read_bytes()))


def _describe(tile: Tile, folder: Path, prefix: str) -> dict[str, Any] | None:
    """Return a tile's JSON, or None if its subtree is empty. Deep subtrees get their own files.

    The tile's box and error grow to hold those of its children.
    """
    is_subtree = len(tile.name) > 1 and len(tile.name) % _LEVELS_A_FILE == 1 and bool(tile.children)
    inner_prefix = "" if is_subtree else prefix
    children = [each for child in tile.children if (each := _describe(child, folder, inner_prefix))]
    boxes = [each.box for each in (tile, *tile.children) if each.box is not None]
    if not boxes:
        return None
    corners = np.concatenate(boxes)
    tile.box = np.array([corners.min(axis=0), corners.max(axis=0)])
    # Positions are rounded to float32, and a box must not be flat.
    tile.box += np.array([[-1], [1]]) * (math.dist(*tile.box) * 2.0**-20 + 1e-9)
    tile.error = max([tile.error, *(each.error for each in tile.children if each.box is not None)])

    axes = np.diag(tile.box[1] - tile.box[0]) / 2
    volume = {"box": [*tile.box.mean(axis=0).tolist(), *axes.ravel().tolist()]}
    bare: dict[str, Any] = {"boundingVolume": volume, "geometricError": tile.error}
    described = dict(bare)
    if tile.triangle_count:
        described["content"] = {"uri": f"{inner_prefix}{tile.name}.glb"}
    if children:
        described["children"] = children
    if is_subtree:
        (folder / f"{tile.name}.json").write_bytes(_tileset_json(described, tile.error))
        return bare | {"content": {"uri": f"{prefix}{tile.name}.json"}}
    return described


def _tileset_json(root: dict[str, Any], error: float) -> bytes:
    tileset = {"asset": _ASSET, "geometricError": error, "root": {"refine": "REPLACE", **root}}
    return json.dumps(tileset, separators=(",", ":")).encode()


def _content_folders(tileset: Path) -> set[Path]:
    """Return the folders of tiles that a JSON file names, if vastmesh wrote them."""
    with suppress(FileNotFoundError):
        return {
            tileset.with_name(n.decode()) for n in _CONTENT_FOLDER.findall(tileset.read_bytes())
        }
    return set()


def _own_files(folder: Path) -> list[Path]:
    return [file for file in folder.glob("*") if _CONTENT_FILE.fullmatch(file.name)]


def _remove_unused(folders: set[Path], tileset: Path) -> None:
    """Delete earlier tiles, unless another JSON file beside the tileset still names them."""
    with suppress(OSError):  # The new tileset is whole either way.
        for other in tileset.parent.glob("*.[jJ][sS][oO][nN]*") if folders else ():
            folders -= _content_folders(other)
        for folder in folders:
            for file in _own_files(folder):
                file.unlink()
            folder.rmdir()
