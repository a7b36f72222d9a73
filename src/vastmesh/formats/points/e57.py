"""E57, through libE57Format. Its scans are moved by their poses, and follow one another."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from vastmesh.core.arrays import Array
from vastmesh.core.points.source import AXES, CHANNELS, SourceCloud
from vastmesh.formats.points.columns import (
    CHUNK_POINTS,
    blaming,
    check_count,
    gathered,
    library,
    usable_crs,
)
from vastmesh.formats.sidecars import Sidecars
from vastmesh.formats.source import Source

_CARTESIAN = ("cartesianX", "cartesianY", "cartesianZ", "cartesianInvalidState")
_SPHERICAL = ("sphericalRange", "sphericalAzimuth", "sphericalElevation", "sphericalInvalidState")
_COLORS = ("colorRed", "colorGreen", "colorBlue")
_OTHERS = ("intensity", "isColorInvalid", "isIntensityInvalid")
_GREY = 128 * 257
"""Of the points that have no colour, where others have."""


def read(source: Source, _: Sidecars) -> SourceCloud:
    e57 = library("pye57.libe57")
    with blaming(source):
        file = e57.ImageFile(str(source.path), "r")
        try:
            root = file.root()
            scans = [_Scan(e57, file, root["data3D"][i]) for i in range(len(root["data3D"]))]
            check_count(source, sum(scan.count for scan in scans))
            cloud = gathered(source, _chunks(source, scans), "z")
            if root.isDefined("coordinateMetadata"):
                cloud.crs = usable_crs(source, root["coordinateMetadata"].value())
        finally:
            file.close()
    return cloud


def _chunks(source: Source, scans: list["_Scan"]) -> Iterator[dict[str, Array]]:
    names = {name for scan in scans for name in scan.names}
    done, total = 0, sum(scan.count for scan in scans)
    for number, scan in enumerate(scans):
        if not (set(_CARTESIAN[:3]) <= scan.names or set(_SPHERICAL[:3]) <= scan.names):
            raise source.error("its points have no coordinates", f"scan {number}")
        first = done
        for fields in scan.read():
            count = len(next(iter(fields.values())))
            chunk = dict(zip(AXES, scan.positions(fields), strict=True))
            if _COLORS[0] in names:
                chunk |= zip(CHANNELS, scan.colors(fields, count), strict=True)
            if "intensity" in names:
                values = fields.get("intensity", np.full(count, np.nan))
                is_invalid = fields.get("isIntensityInvalid", 0) != 0
                chunk["intensity"] = np.where(is_invalid, np.nan, values).astype(np.float32)
            yield chunk
            done += count
            source.report(min(done / total, 1))
        if done - first != scan.count:
            cause = f"the file is damaged: it has {done - first:,} of its {scan.count:,} points"
            raise source.error(cause, f"scan {number}")


class _Scan:
    def __init__(self, e57: Any, file: Any, node: Any) -> None:
        self._e57, self._file, self._node = e57, file, node
        self.count: int = node["points"].childCount()
        self._prototype = e57.StructureNode(node["points"].prototype())
        known = (*_CARTESIAN, *_SPHERICAL, *_COLORS, *_OTHERS)
        self.names = {name for name in known if self._prototype.isDefined(name)}

    def read(self) -> Iterator[dict[str, Array]]:
        if not self.count:
            return
        fields = {name: np.empty(CHUNK_POINTS) for name in self.names}
        buffers = self._e57.VectorSourceDestBuffer()
        for name, array in fields.items():
            buffers.append(
                self._e57.SourceDestBuffer(self._file, name, array, CHUNK_POINTS, True, True)
            )
        reader = self._node["points"].reader(buffers)
        try:
            while count := reader.read():
                yield {name: array[:count] for name, array in fields.items()}
        finally:
            reader.close()

    def positions(self, fields: dict[str, Array]) -> Array:
        """Return (3, N) in the file's frame, with NaN for the points that are not valid."""
        names = _CARTESIAN if set(_CARTESIAN[:3]) <= self.names else _SPHERICAL
        points = np.array([fields[name] for name in names[:3]])
        if names is _SPHERICAL:
            distance, azimuth, elevation = points
            level = np.cos(elevation)
            points = distance * [
                level * np.cos(azimuth),
                level * np.sin(azimuth),
                np.sin(elevation),
            ]
        if names[3] in fields:
            points[:, fields[names[3]] != 0] = np.nan
        w, *axis = (self._number(f"pose/rotation/{name}", name == "w") for name in "wxyz")
        turned = 2 * np.cross(axis, points, axis=0) / (w * w + np.dot(axis, axis) or 1)
        shift = [[self._number(f"pose/translation/{name}", 0)] for name in AXES]
        return np.asarray(points + w * turned + np.cross(axis, turned, axis=0) + shift)

    def colors(self, fields: dict[str, Array], count: int) -> Iterator[Array]:
        """Yield 16 bits. Each scan states the range of its colours, or else their type does."""
        for name in _COLORS:
            if name not in fields:
                yield np.full(count, _GREY, np.uint16)
                continue
            kind = self._prototype[name]
            is_integer = isinstance(kind, self._e57.IntegerNode)
            top = kind.maximum() if is_integer or kind.maximum() <= 65535 else 1
            low = self._number(f"colorLimits/{name}Minimum", 0)
            high = self._number(f"colorLimits/{name}Maximum", top)
            shares = np.nan_to_num((fields[name] - low) / (high - low or 1)).clip(0, 1)
            values = np.rint(shares * 65535) if high - low > 255 else np.rint(shares * 255) * 257
            is_invalid = fields.get("isColorInvalid", 0) != 0
            yield np.where(is_invalid, _GREY, values).astype(np.uint16)

    def _number(self, path: str, default: float) -> float:
        node = self._node
        for name in path.split("/"):
            if not node.isDefined(name):
                return float(default)
            node = node[name]
        is_scaled = isinstance(node, self._e57.ScaledIntegerNode)
        return float(node.scaledValue() if is_scaled else node.value())
