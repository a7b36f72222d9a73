"""The frame of a `.vmesh` file: a header, the pages, and the tables that describe them."""

import hashlib
import struct
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from vastmesh.asset.file.versions import (
    OLDEST_VERSION,
    VERSION,
    hashed_prefix,
    stored_type,
    upgraded,
)
from vastmesh.core.arrays import Array
from vastmesh.core.errors import FileError
from vastmesh.core.pages.layout import GROUP, LEVEL, LINK, MATERIAL, MESH, PLACEMENT, TEXTURE
from vastmesh.core.sizes import GIB, format_size

MAGIC = b"\x89VMESH\r\n"
MAX_TABLE_BYTES = 4 * GIB
"""Room for about 40 billion source triangles, or 40 million placements."""

PAGE = np.dtype(
    [
        ("offset", "<u8"),
        ("size_bytes", "<u4"),
        ("checksum", "<u4"),  # the last four bytes of its frame
        ("face_page", "<u4"),
        ("parent_count", "<u2"),
        ("kind", "u1"),
        ("pinned", "u1"),
    ]
)


class NotAnAssetError(FileError):
    """A file does not begin as a `.vmesh` file does."""

    @property
    def name(self) -> str:
        return str(self.args[0])

    def __str__(self) -> str:
        return f"{self.name} is not a .vmesh file"


class Tables(NamedTuple):
    """Everything in a file that is resident, in the file's order."""

    bounds: Array
    meshes: Array
    placements: Array
    groups: Array
    links: Array
    pages: Array
    parents: Array
    """The parent pages of one page after another."""
    materials: Array
    textures: Array
    levels: Array
    masks: Array
    part_names: Array
    """A JSON list of strings. A cloud has one part, and here its `CloudInfo` as an object."""


_TYPES = tuple(
    np.dtype(dtype)
    for dtype in (
        *("<f8", MESH, PLACEMENT, GROUP, LINK, PAGE, "<u4"),
        *(MATERIAL, TEXTURE, LEVEL, "<u4", "u1"),
    )
)

_IDENTITY = struct.Struct("<8sI20s")  # The magic, the version and the digest.
_EXTENT = struct.Struct(f"<Q{len(_TYPES)}Q")  # Where the tables start, and their lengths.
HEADER_BYTES = _IDENTITY.size + _EXTENT.size


class Header(NamedTuple):
    version: int
    digest: bytes
    """Of the rest of the header and the tables, which hold the checksum of every page."""
    table_offset: int
    lengths: tuple[int, ...]

    @property
    def types(self) -> list[np.dtype[Any]]:
        """The type of each table's records in this file."""
        return [
            stored_type(self.version, *table) for table in zip(Tables._fields, _TYPES, strict=True)
        ]

    @property
    def table_bytes(self) -> int:
        return sum(
            _padded(n * dtype.itemsize) for n, dtype in zip(self.lengths, self.types, strict=True)
        )


def parse_header(content: bytes, name: str) -> Header:
    """Return the header that starts a file, or raise a `FileError` about `name`."""
    if not content or not MAGIC.startswith(content[: len(MAGIC)]):
        raise NotAnAssetError(name)
    if len(content) < HEADER_BYTES:
        raise FileError(f"{name} is cut off: it ends inside its header")
    _, version, digest = _IDENTITY.unpack_from(content)
    if version > VERSION:
        raise FileError(
            f"{name} has format version {version}, newer than the {VERSION} that this vastmesh "
            "reads: upgrade vastmesh"
        )
    if version < OLDEST_VERSION:
        raise FileError(
            f"{name} has format version {version}, which was never released: bake its source again"
        )
    table_offset, *lengths = _EXTENT.unpack_from(content, _IDENTITY.size)
    header = Header(version, digest, table_offset, tuple(lengths))
    if not HEADER_BYTES <= table_offset < 2**56:
        raise FileError(f"{name} is damaged: its header is not valid")
    if header.table_bytes > MAX_TABLE_BYTES:
        raise FileError(f"{name} is damaged: its tables claim over {format_size(MAX_TABLE_BYTES)}")
    return header


def parse_tables(header: Header, content: bytes, name: str) -> Tables:
    """Return the read-only tables in `content`, which is the file from the tables' offset on."""
    if len(content) < header.table_bytes:
        raise FileError(f"{name} is cut off: it ends before the end of its tables")
    offset, arrays = 0, []
    for length, dtype in zip(header.lengths, header.types, strict=True):
        arrays.append(np.frombuffer(content, dtype, length, offset))
        offset += _padded(length * dtype.itemsize)
    return Tables(*map(upgraded, Tables._fields, arrays, _TYPES))


def check_digest(header: Header, content: bytes, name: str) -> None:
    """Raise a `FileError` unless the tables in `content` are those that were written."""
    if _digest(header.version, header.table_offset, header.lengths, [content]) != header.digest:
        raise FileError(f"{name} is damaged: its tables do not match their checksum")


def write_tables(file: BinaryIO, tables: Tables) -> None:
    """Append the tables to the pages in `file`, and fill in the header before those."""
    arrays = [np.asarray(a, dtype).ravel() for a, dtype in zip(tables, _TYPES, strict=True)]
    parts = [array.tobytes().ljust(_padded(array.nbytes), b"\0") for array in arrays]
    if sum(map(len, parts)) > MAX_TABLE_BYTES:
        raise FileError(f"the asset's hierarchy passes the limit of {format_size(MAX_TABLE_BYTES)}")
    offset, lengths = file.tell(), tuple(map(len, arrays))
    file.writelines(parts)
    file.seek(0)
    file.write(_IDENTITY.pack(MAGIC, VERSION, _digest(VERSION, offset, lengths, parts)))
    file.write(_EXTENT.pack(offset, *lengths))


def _digest(version: int, table_offset: int, lengths: tuple[int, ...], parts: list[bytes]) -> bytes:
    digest = hashlib.sha256(hashed_prefix(version) + _EXTENT.pack(table_offset, *lengths))
    for part in parts:
        digest.update(part)
    return digest.digest()[:20]


def _padded(size_bytes: int) -> int:
    return size_bytes + 7 & ~7
