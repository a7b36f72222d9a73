"""Writing a `.vmesh` file. This module imports numba; opening a file does not import it.

encoded = encode_groups(batch)  # in any thread or process, in any order
with asset_file("scan.vmesh") as out:
    write_asset(out, [encoded, ...], meshes=..., ...)
"""

import json
import os
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice, pairwise
from pathlib import Path
from typing import BinaryIO, NamedTuple, TypeVar

import numpy as np

from vastmesh.asset.cuts.hierarchy import link_owners, parent_pages
from vastmesh.asset.decoding import codec
from vastmesh.asset.encoding.batch import EncodedGroups
from vastmesh.asset.encoding.cluster_packing import encode_groups
from vastmesh.asset.encoding.page_streams import encode_page
from vastmesh.asset.encoding.paging import PagePlan, plan_pages
from vastmesh.asset.file.container import HEADER_BYTES, PAGE, Tables, write_tables
from vastmesh.asset.textures.compression import Tile, compress
from vastmesh.asset.textures.islands import MappedTriangles
from vastmesh.asset.textures.tiles import TileCutter
from vastmesh.core.arrays import Array
from vastmesh.core.errors import FileError
from vastmesh.core.files import PathLike, atomic_write
from vastmesh.core.meshes.material import Material
from vastmesh.core.pages.layout import NONE, PageKind
from vastmesh.core.progress import Progress, no_progress
from vastmesh.core.sizes import MIB

__all__ = ["AssetFile", "asset_file", "encode_groups", "write_asset"]

_PAGES_PER_JOB = 16
_JOBS_IN_FLIGHT = 48
_SYNC_BYTES = 16 * MIB

_Page = TypeVar("_Page")


class _Frame(NamedTuple):
    page: int
    kind: PageKind
    content: bytes


_Run = Array | tuple[str, int, int]
"""A group's words; or their file, first word and count, as plain values that pickle quickly."""


class _ClusterPage(NamedTuple):
    page: int
    face_page: int
    cluster_count: int
    groups: list[_Run]


@contextmanager
def asset_file(path: PathLike) -> Iterator["AssetFile"]:
    """Yield a file for `write_asset`, which replaces `path` atomically if the block ends well."""
    with atomic_write(path) as file, ThreadPoolExecutor(1) as syncer:
        file.write(bytes(HEADER_BYTES))
        out = AssetFile(Path(path).parent, file, syncer)
        yield out
        out.wait_for_sync()


def write_asset(
    out: "AssetFile",
    batches: Iterable[EncodedGroups],
    *,
    meshes: Array,
    placements: Array,
    part_names: Sequence[str],
    materials: Sequence[Material],
    bounds: Array,
    triangles_of: MappedTriangles | None = None,
    executor: Executor | None = None,
    progress: Progress = no_progress,
) -> None:
    """Pack groups into pages, compress those, and finish the file.

    The bytes depend neither on how the groups were batched, nor on the batches' order, nor on
    the executor. Memory is that of the hierarchy, some hundred pages, and strips of one image.

    Args:
        batches: Every group of every mesh. Each mesh has at least one with `ROOT_ERROR`.
        meshes: `MESH` records; the writer fills in `first_group` and `group_count`.
        placements: `PLACEMENT` records.
        materials: Their textures are cut into tiles here.
        bounds: (2, 3), around every placement of the source.
        triangles_of: Tells which texels the meshes use. None is all.
        executor: Runs the compression, as picklable jobs that read the batches' files.
            None runs it in the calling thread.
    """
    batches = list(batches)
    encoded = _joined([batch.groups for batch in batches])
    plan = plan_pages(encoded, _joined([batch.links for batch in batches]), meshes)
    face_pages = _number_face_pages(plan)
    geometry_count = len(face_pages) + int((face_pages != NONE).sum())
    tiles = TileCutter(
        materials,
        geometry_count,
        triangles_of=triangles_of,
        scratch=out.folder,
        may_lose=True,
    )

    out.entries += _early_entries(encoded[plan.sources], plan.groups["page"], face_pages)
    cluster_pages = _cluster_pages(batches, encoded, plan, face_pages)
    for frames in _run_jobs(_encode_clusters, cluster_pages, executor):
        out.append(frames)
        progress("writing", len(out.entries) / geometry_count)

    def store(cut: Iterable[Tile]) -> int:
        start = out.file.tell()
        for frames in _run_jobs(_encode_tiles, iter(cut), executor):
            out.append(frames)
        return out.file.tell() - start

    tiles.cut(store, progress)
    pages = np.zeros(len(out.entries), PAGE)
    numbers, *columns = np.array(out.entries, np.int64).T
    for field, column in zip(("kind", "offset", "size_bytes", "checksum"), columns, strict=True):
        pages[field][numbers] = column
    pages["face_page"] = NONE
    pages["face_page"][: len(face_pages)] = face_pages
    pages["pinned"][[*range(plan.pinned_count), *tiles.pinned_pages]] = 1
    pages["parent_count"], parents = parent_pages(plan.groups, plan.links, len(pages))
    look = tiles.appearance
    names = np.frombuffer(json.dumps(list(part_names)).encode(), np.uint8)
    geometry = (bounds, plan.meshes, placements, plan.groups, plan.links, pages, parents)
    write_tables(
        out.file, Tables(*geometry, look.materials, look.textures, look.levels, look.masks, names)
    )


def _early_entries(groups: Array, pages: Array, face_pages: Array) -> list[tuple[int, ...]]:
    """Return `AssetFile.entries` for the early ones among the `pages` of these `ENCODED_GROUP`s."""
    rows = np.flatnonzero((groups["frame_bytes"][:, 0] > 0) & (groups["place_in_page"] == 0))
    fields = (
        groups[field][rows].tolist() for field in ("frame_offset", "frame_bytes", "checksums")
    )
    entries: list[tuple[int, ...]] = []
    for page, offset, sizes, checksums in zip(pages[rows].tolist(), *fields, strict=True):
        entries.append((page, PageKind.CLUSTERS.value, offset, sizes[0], checksums[0]))
        if sizes[1]:
            place = int(face_pages[page]), PageKind.FACES.value, offset + sizes[0]
            entries.append((*place, sizes[1], checksums[1]))
    return entries


def _joined(tables: list[Array]) -> Array:
    """Concatenate records as bytes, which spares comparing their types field by field."""
    return np.frombuffer(b"".join(table.tobytes() for table in tables), tables[0].dtype)


def _number_face_pages(plan: PagePlan) -> Array:
    """Return the face page of each cluster page, or NONE. They follow the cluster pages."""
    pages = plan.groups["page"]
    has_source = np.zeros(pages.max() + 1, bool)
    has_source[pages[link_owners(plan.groups)[plan.links["refined_by"] == NONE]]] = True
    return np.where(has_source, len(has_source) - 1 + np.cumsum(has_source), NONE)


def _cluster_pages(
    batches: list[EncodedGroups], encoded: Array, plan: PagePlan, face_pages: Array
) -> Iterator[_ClusterPage]:
    is_late = encoded["frame_bytes"][plan.sources, 0] == 0  # Their pages come first.
    pages = plan.groups["page"][is_late]
    rows = plan.sources[is_late][np.argsort(pages, kind="stable")]
    homes = np.repeat(np.arange(len(batches)), [len(batch.groups) for batch in batches])
    fields = (encoded[field] for field in ("first_word", "word_count", "cluster_count"))
    stored = zip(*(column[rows].tolist() for column in (homes, *fields)), strict=True)
    stores = [str(b.words) if isinstance(b.words, Path) else b.words for b in batches]
    for page, group_count in enumerate(np.bincount(pages).tolist()):
        groups: list[_Run] = []
        cluster_total = 0
        for home, first, count, cluster_count in islice(stored, group_count):
            words = stores[home]
            groups.append(
                (words, first, count) if isinstance(words, str) else words[first:][:count]
            )
            cluster_total += cluster_count
        yield _ClusterPage(page, int(face_pages[page]), cluster_total, groups)


def _encode_clusters(pages: list[_ClusterPage]) -> list[_Frame]:
    frames = []
    runs = iter(_read_runs([run for page in pages for run in page.groups]))
    for page, face_page, cluster_count, groups in pages:
        words = np.concatenate(list(islice(runs, len(groups))))
        clusters, faces = encode_page(words, cluster_count, face_page != NONE)
        frames.append(_Frame(page, PageKind.CLUSTERS, clusters))
        if faces:
            frames.append(_Frame(face_page, PageKind.FACES, faces))
    return frames


def _read_runs(runs: list[_Run]) -> list[Array]:
    """Return the words of each run. Those that adjoin in a file are read at once."""
    spans: dict[str, list[list[int]]] = defaultdict(list)
    for path, first, count in sorted(run for run in runs if isinstance(run, tuple)):
        if not spans[path] or spans[path][-1][-1] != first:
            spans[path].append([first])
        spans[path][-1].append(first + count)
    found = {}
    for path, adjoining in spans.items():
        with Path(path).open("rb", buffering=0) as file:
            for edges in adjoining:
                words = np.empty(edges[-1] - edges[0], np.int32)
                file.seek(4 * edges[0])
                if file.readinto(words.data) != words.nbytes:
                    raise FileError(f"the scratch file {path} is cut off")
                for start, end in pairwise(edges):
                    found[path, start] = words[start - edges[0] : end - edges[0]]
    return [found[run[:2]] if isinstance(run, tuple) else run for run in runs]


def _encode_tiles(tiles: list[Tile]) -> list[_Frame]:
    frames = zip(tiles, compress(tiles), strict=True)
    return [_Frame(tile.page, PageKind.TEXTURE, frame) for tile, frame in frames]


class AssetFile:
    """Takes frames. Meanwhile `syncer` sends them to the disk, so the last wait is short."""

    def __init__(self, folder: Path, file: BinaryIO, syncer: Executor) -> None:
        self.entries: list[tuple[int, ...]] = []
        """Each frame's page, kind, offset, size and checksum."""
        self.folder, self.file, self._syncer = folder, file, syncer
        self._syncing: Future[None] | None = None
        self._synced_bytes = 0

    def append(self, frames: list[_Frame]) -> None:
        offset = self.file.tell()
        for page, kind, content in frames:
            checksum = codec.frame_checksum(content)
            self.entries.append((page, kind.value, offset, len(content), checksum))
            offset += len(content)
        self._write(b"".join(frame.content for frame in frames))

    def append_early(self, groups: Array, frames: Array) -> None:
        """Write a batch's early frames, and note in its `ENCODED_GROUP`s where they lie."""
        groups["frame_offset"] += self.file.tell()
        self._write(frames.data)

    def wait_for_sync(self) -> None:
        if self._syncing:
            self._syncing.result()  # The system reports a failed write only once.

    def _write(self, content: bytes | memoryview) -> None:
        self.file.write(content)
        end = self.file.tell()
        if end - self._synced_bytes > _SYNC_BYTES and (not self._syncing or self._syncing.done()):
            self.wait_for_sync()
            self._syncing = self._syncer.submit(os.fsync, self.file.fileno())
            self._synced_bytes = end


def _run_jobs(
    encode: Callable[[list[_Page]], list[_Frame]], pages: Iterator[_Page], executor: Executor | None
) -> Iterator[list[_Frame]]:
    """Yield the frames of a few pages at a time, in order, taking no more of them than needed."""
    jobs = iter(lambda: list(islice(pages, _PAGES_PER_JOB)), [])
    if executor is None:
        yield from map(encode, jobs)
        return
    running: deque[Future[list[_Frame]]] = deque()
    try:
        for job in jobs:
            running.append(executor.submit(encode, job))
            if len(running) == _JOBS_IN_FLIGHT:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        for future in running:
            future.cancel()
