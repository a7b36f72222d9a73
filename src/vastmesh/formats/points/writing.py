"""Writing a cloud as LAS, LAZ or PLY, a chunk at a time."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from vastmesh.core.arrays import Array
from vastmesh.core.coordinates import crs_text
from vastmesh.core.files import SIGNATURE, atomic_write
from vastmesh.core.points.source import AXES, CHANNELS
from vastmesh.formats.points.columns import library

CLOUD_SUFFIXES = (".laz", ".las", ".ply")

_PLY_TYPES = {"<f8": "double", "<f4": "float", "u1": "uchar", "<u2": "ushort"}
_COUNT_DIGITS = 20


class Layout(NamedTuple):
    steps: Array
    offsets: Array
    """With `steps`, the grid of a LAS file. No point may lie over 2³¹ steps from them."""
    crs: Any
    has_colors: bool
    color_factor: int
    """Makes 16 bits of the chunks' colours."""
    has_classes: bool
    intensity_coding: tuple[float, float] | None


class Chunk(NamedTuple):
    positions: Array
    colors: Array
    levels: Array
    """Intensities in 16 bits, as LAS holds them."""
    classes: Array


def write_cloud(path: Path, layout: Layout, chunks: Iterable[Chunk]) -> int:
    """Replace `path` atomically, and return the number of points."""
    with atomic_write(path) as file:
        if path.suffix.lower() == ".ply":
            return _write_ply(file, layout, chunks)
        return _write_las(file, layout, chunks, path.suffix.lower() == ".laz")


def _write_las(file: BinaryIO, layout: Layout, chunks: Iterable[Chunk], compress: bool) -> int:
    laspy = library("laspy")
    header = laspy.LasHeader(version="1.4", point_format=7 if layout.has_colors else 6)
    header.scales, header.offsets = layout.steps, layout.offsets
    header.generating_software, header.global_encoding.wkt = SIGNATURE, True
    if layout.crs:
        header.add_crs(layout.crs)
    with laspy.LasWriter(file, header, do_compress=compress, closefd=False) as writer:
        for positions, colors, levels, classes in chunks:
            points = laspy.PackedPointRecord.zeros(len(positions), header.point_format)
            steps = np.rint((positions - layout.offsets) / layout.steps).astype(np.int32)
            fields = dict(zip("XYZ", steps.T, strict=True))
            fields |= {"intensity": levels, "classification": classes}
            fields["bit_fields"] = 0x11  # The first return of one.
            if layout.has_colors:
                fields |= zip(CHANNELS, colors.T * np.uint16(layout.color_factor), strict=True)
            for name, values in fields.items():
                points.array[name] = values
            writer.write_points(points)
        return int(writer.header.point_count)


def _write_ply(file: BinaryIO, layout: Layout, chunks: Iterable[Chunk]) -> int:
    channel = "<u2" if layout.color_factor == 1 else "u1"
    types = dict.fromkeys(AXES, "<f8") | dict.fromkeys(CHANNELS * layout.has_colors, channel)
    types |= {"intensity": "<f4"} if layout.intensity_coding else {}
    types |= {"classification": "u1"} if layout.has_classes else {}
    system = [f"comment crs {' '.join(str(crs_text(layout.crs)).split())}"] if layout.crs else []

    def header(count: int) -> bytes:
        """Its length does not depend on the count, which is known only at the end."""
        comment = f"comment {SIGNATURE}" + " " * (_COUNT_DIGITS - len(str(count)))
        lines = ["ply", "format binary_little_endian 1.0", comment, *system]
        lines += [f"element vertex {count}"]
        lines += [f"property {_PLY_TYPES[kind]} {name}" for name, kind in types.items()]
        return "\n".join([*lines, "end_header", ""]).encode("ascii", "replace")

    file.write(header(count := 0))
    offset, scale = layout.intensity_coding or (0, 1)
    for positions, colors, levels, classes in chunks:
        fields = dict(zip((*AXES, *CHANNELS), (*positions.T, *colors.T), strict=True))
        fields |= {"intensity": offset + scale * levels, "classification": classes}
        rows = np.empty(len(positions), list(types.items()))
        for name in types:
            rows[name] = fields[name]
        file.write(rows.data)
        count += len(rows)
    file.seek(0)
    file.write(header(count))
    return count
