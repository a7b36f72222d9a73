"""An open `.vmesh` file."""

import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, NoReturn, Self, TypeVar

import msgspec
import numpy as np

from vastmesh.asset import info
from vastmesh.asset.cuts import points as point_cuts
from vastmesh.asset.cuts import selection as cuts
from vastmesh.asset.cuts.extraction import extract_cut
from vastmesh.asset.decoding import codec, version_2
from vastmesh.asset.file.container import (
    HEADER_BYTES,
    Header,
    check_digest,
    parse_header,
    parse_tables,
)
from vastmesh.asset.file.storage import Location, Reader, absolute_address, is_url
from vastmesh.asset.file.validation import check_tables
from vastmesh.core.arrays import Array
from vastmesh.core.coordinates import checked_crs
from vastmesh.core.errors import FileError, InputError
from vastmesh.core.files import PathLike
from vastmesh.core.meshes.mesh import Mesh
from vastmesh.core.pages.paged import Appearance, Catalog, PagedGeometry
from vastmesh.core.points.info import CloudInfo
from vastmesh.core.points.points import Points
from vastmesh.core.runs import offsets_of

if TYPE_CHECKING:
    from pyproj import CRS

_MOST_ROOT_BYTES = 32 << 20
_MOST_ROOT_READS = 16
_PAGES_PER_READ = 32
_PARTS = msgspec.json.Decoder(tuple[str, ...] | CloudInfo)

Page = TypeVar("Page")


def open_asset(
    location: PathLike,
    *,
    content_id: str | None = None,
    timeout_s: float = 20.0,
    retries: int = 3,
    storage_options: Mapping[str, Any] | None = None,
) -> "Asset":
    """Open a `.vmesh` file, reading only its header, its tables and its pinned pages.

    Args:
        location: A path, or an `https://`, `http://` or `s3://` URL.
        content_id: If given, a file with any other content is refused.
        timeout_s: The most that one request to a server may take.
        retries: How often a request that timed out or broke off is made again.
        storage_options: For the URL's fsspec file system: headers, credentials, an endpoint.

    Raises:
        FileError: It is missing, cut off, damaged, of another version, or not the one asked for.
    """
    if not (isinstance(timeout_s, Real) and timeout_s > 0):
        raise InputError(f"timeout_s must be above 0, not {timeout_s!r}")
    if not (isinstance(retries, Integral) and retries >= 0):
        raise InputError(f"retries must be a whole number, 0 or more, not {retries!r}")
    if not isinstance(storage_options, Mapping | None):
        raise InputError(f"storage_options must be a dict, not {type(storage_options).__name__}")
    options = dict(storage_options or {})
    return Asset(Location(absolute_address(location), timeout_s, retries, options), content_id)


class Asset(PagedGeometry):
    """A baked model whose pages stay in its file. It never changes, and any thread may use it.

    It pickles as its location and its content id. Get one from `vastmesh.open` or `vastmesh.bake`.

    Attributes:
        location: The absolute path or the URL.
        name: The location as messages show it, without any password or query.
        content_id: 40 hexadecimal digits that differ whenever the content does.
        parts: The names of the source's nodes, as `frame.part` numbers them.
        cloud: A point cloud's grid, classes and count of skipped points; None for a mesh.
    """

    def __init__(self, where: Location, content_id: str | None = None) -> None:
        self.location, self.name = where.address, where.name
        self._where = where
        reader = where.open()
        self._header = header = self._read_header(reader)
        self.content_id = header.digest.hex()
        if content_id not in (None, self.content_id):
            raise FileError(f"{self.name} has changed: its content id is no longer {content_id}")

        content = reader.read(header.table_offset, header.table_bytes)
        self._tables = tables = parse_tables(header, content, self.name)
        with ThreadPoolExecutor(1) as thread:  # Hashing takes about as long as checking.
            hashing = thread.submit(check_digest, header, content, self.name)
            try:
                named = _PARTS.decode(tables.part_names.data)
                self.cloud: CloudInfo | None = named if isinstance(named, CloudInfo) else None
                self.parts: tuple[str, ...] = named if isinstance(named, tuple) else ("points",)
                check_tables(tables, header.table_offset, self.cloud is not None)
                if tables.placements["part"].max() >= len(self.parts):
                    raise ValueError("a placement's part has no name")
            except (ValueError, msgspec.DecodeError) as error:
                raise FileError(f"{self.name} is damaged: {error}") from error
            finally:
                hashing.result()

        self.catalog = Catalog(
            tables.bounds.reshape(2, 3),
            tables.meshes,
            tables.placements,
            tables.groups,
            tables.links,
            tables.pages["face_page"],
            Appearance(tables.materials, tables.textures, tables.levels, tables.masks),
        )
        self.page_kinds: Array = tables.pages["kind"]
        self.pinned_pages: Sequence[int] = tuple(np.flatnonzero(tables.pages["pinned"]).tolist())
        self._first_parents = offsets_of(tables.pages["parent_count"])
        self._opened: tuple[int, Reader] | None = (os.getpid(), reader)
        # A first frame then has its roots without any I/O.
        roots = np.array(self.pinned_pages)
        roots = roots[tables.pages["size_bytes"][roots].cumsum() <= _MOST_ROOT_BYTES]
        self._root_frames = self._read_frames(roots.tolist(), _MOST_ROOT_READS)
        # A server's pages are each a request, and those should wait side by side.
        self.pages_per_read = 1 if is_url(self.location) else _PAGES_PER_READ

    @property
    def bounds(self) -> Array:
        """The least and the greatest corner of the placed source, (2, 3) float64."""
        return self.catalog.bounds

    @property
    def version(self) -> int:
        """Of the file's format."""
        return self._header.version

    @cached_property
    def triangle_count(self) -> int:
        """The source's triangles, counted at every placement."""
        counts = self.catalog.meshes["triangle_count"][self.catalog.placements["mesh"]]
        return 0 if self.cloud else int(counts.sum())

    @property
    def point_count(self) -> int:
        """A cloud's valid points; 0 for a mesh."""
        return int(self.catalog.meshes["triangle_count"][0]) if self.cloud else 0

    @cached_property
    def crs(self) -> "CRS | None":
        """A cloud's coordinate system, by which `Scene.add` places it."""
        return checked_crs(self.cloud.crs) if self.cloud and self.cloud.crs else None

    @cached_property
    def precision(self) -> float:
        """The step of the position grid in the asset's units: the largest, where parts differ."""
        return float(cuts.mesh_scales(self.catalog).max())

    def extract(self, max_error: float | None = None, *, max_triangles: int | None = None) -> Mesh:
        """Return a crack-free cut as one mesh in float64, with every part placed.

        A part at full detail, which is the default, has its faces in the source's order. Vertices
        that agree in every attribute are shared. The mesh has the cut's material if that has one.

        Args:
            max_error: The fewest triangles within this distance of the source, in its units.
            max_triangles: The least error within this many triangles. If even the coarsest cut
                has more, that one is returned, with a warning.
        """
        if self.cloud:
            raise InputError(f"{self.name} is a point cloud: use extract_points")
        return extract_cut(self, cuts.open_within(self, max_error, max_triangles))

    def extract_points(
        self, max_error: float | None = None, *, max_points: int | None = None
    ) -> Points:
        """Return a cloud's points, or an even sample of them.

        At full detail, which is the default, they are in the source's order if the asset has their
        indices. A sample is of source points, with the mean colour and intensity around each.

        Args:
            max_error: The fewest points that leave none of the source's farther than this from one.
            max_points: The least error within this many points.
        """
        if not (cloud := self.cloud):
            raise InputError(f"{self.name} is a mesh: use extract")
        is_open = point_cuts.open_within(self, max_error, max_points)
        indexed = cloud.has_indices and bool(is_open.all())
        parts = point_cuts.read_cut(self, cloud, is_open, indexed=indexed)
        cut = point_cuts.CutPoints(*map(np.concatenate, zip(*parts, strict=True)))
        if indexed:
            order = np.argsort(cut.indices)
            cut = point_cuts.CutPoints(*(column[order] for column in cut))
        points = Points(
            cut.positions(cloud),
            colors=cut.colors if cloud.has_colors else None,
            intensities=cut.intensities(cloud) if cloud.intensity_limits else None,
            classes=cut.classes if cloud.class_counts else None,
            crs=self.crs,
        )
        points.indices = cut.indices if indexed else None
        return points

    def info(self) -> info.AssetInfo:
        """Describe the file, without reading a page."""
        tables, header = self._tables, self._header
        return info.AssetInfo(
            name=self.name,
            version=header.version,
            content_id=self.content_id,
            file_bytes=header.table_offset + header.table_bytes,
            table_bytes=header.table_bytes,
            triangle_count=self.triangle_count,
            root_triangles=info.count_root_triangles(self.catalog),
            bounds=self.bounds.tolist(),
            precision=self.precision,
            meshes=len(tables.meshes),
            placements=len(tables.placements),
            parts=len(self.parts),
            materials=len(tables.materials),
            texture_sizes=info.texture_sizes(tables),
            levels=info.describe_levels(self.catalog),
            pages=info.describe_pages(tables),
            pinned_pages=len(self.pinned_pages),
            point_count=self.point_count,
            cloud=self.cloud,
        )

    def parent_pages(self, index: int) -> Sequence[int]:
        first, end = self._first_parents.item(index), self._first_parents.item(index + 1)
        parents: list[int] = self._tables.parents[first:end].tolist()
        return parents

    def read_page(self, index: int) -> Array:
        """Return a page's words as `core.pages.layout` describes them, or raise a `FileError`."""
        return self.read_pages([index])[0]

    def read_pages(self, indices: Sequence[int]) -> list[Array]:
        decode = version_2.decode_pages if self.version == 2 else codec.decode_pages
        return self.read_decoded(indices, decode)

    def read_decoded(
        self, indices: Sequence[int], decode: Callable[[int, list[bytes]], Sequence[Page]]
    ) -> list[Page]:
        """Return what `decode` makes of the pages' checked frames, given kind by kind."""
        for index in indices:
            if not 0 <= index < len(self.page_kinds):
                raise InputError(f"{self.name} has no page {index}")
        frames = self._read_frames([index for index in indices if index not in self._root_frames])
        by_kind: dict[int, dict[int, bytes]] = {}
        for index in indices:
            _, size_bytes, checksum, _, _, kind, _ = self._tables.pages.item(index)
            frame = self._root_frames.get(index, frames.get(index, b""))
            if len(frame) < size_bytes:
                self._blame(self._reader(), f"is cut off: it ends before the end of page {index}")
            if codec.frame_checksum(frame) != checksum:
                self._blame(self._reader(), f"is damaged: page {index} does not match its checksum")
            by_kind.setdefault(kind, {})[index] = frame
        pages: dict[int, Page] = {}
        for kind, own in by_kind.items():
            try:
                pages.update(zip(own, decode(kind, list(own.values())), strict=True))
            except codec.DECODE_ERRORS as error:
                which = " or ".join(map(str, own))
                self._blame(self._reader(), f"is damaged: page {which} cannot be decoded ({error})")
        return [pages[index] for index in indices]

    def is_stale(self) -> bool:
        """Return whether the location now holds another asset, which opening it again would give.

        It reads the header only. A file that is missing or unreadable is no other asset.
        """
        try:
            return self._read_header(self._where.open()) != self._header
        except FileError:
            return False

    def reopened(self) -> "Asset":
        """Return the asset that the location holds now, reached with the same options."""
        return Asset(self._where)

    def close(self) -> None:
        """Close the file, once reads in progress have ended. A later read opens it again."""
        self._opened = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[object, ...]:
        return Asset, (self._where, self.content_id)

    def __repr__(self) -> str:
        size = (
            f"{self.point_count:,} points" if self.cloud else f"{self.triangle_count:,} triangles"
        )
        return f"Asset({self.name!r}, {size})"

    def _reader(self) -> Reader:
        # No lock, which a fork could leave held: of two threads that open it, one's copy is kept.
        opened = self._opened
        if opened is None or (opened[0] != os.getpid() and not opened[1].survives_fork):
            reader = self._where.open()
            self._require_same(reader)
            opened = self._opened = (os.getpid(), reader)
        return opened[1]

    def _read_frames(self, indices: list[int], most_reads: int | None = None) -> dict[int, bytes]:
        """Return pages as they are stored. Those that follow one another share a read."""
        runs: list[list[tuple[int, int, int]]] = []
        for index in sorted(indices):
            start, size_bytes, *_ = self._tables.pages.item(index)
            if not runs or runs[-1][-1][2] != start:
                runs.append([])
            runs[-1].append((index, start, start + size_bytes))
        frames = {}
        for run in runs[:most_reads]:
            first = run[0][1]
            data = self._reader().read(first, run[-1][2] - first)
            frames.update({index: data[start - first : end - first] for index, start, end in run})
        return frames

    def _read_header(self, reader: Reader) -> Header:
        return parse_header(reader.read(0, HEADER_BYTES), self.name)

    def _require_same(self, reader: Reader) -> None:
        if self._read_header(reader) != self._header:
            raise FileError(f"{self.name} was replaced after it was opened: open it again")

    def _blame(self, reader: Reader, fault: str) -> NoReturn:
        """Raise for a bad page, which is no damage if another file has taken this one's place."""
        self._require_same(reader)
        raise FileError(f"{self.name} {fault}")
