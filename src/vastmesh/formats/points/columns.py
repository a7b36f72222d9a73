"""What the readers of clouds share."""

import importlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from types import ModuleType

import numpy as np

from vastmesh.core.arrays import Array
from vastmesh.core.axes import UpAxis
from vastmesh.core.coordinates import checked_crs, crs_text
from vastmesh.core.errors import InputError, VastmeshError, install_line
from vastmesh.core.points.source import AXES, CHANNELS, MAX_POINTS, SourceCloud
from vastmesh.core.terminal import escaped
from vastmesh.formats.source import Source

CHUNK_POINTS = 1 << 16

_SPELLINGS = {
    "x": "x e east easting lon long lng longitude xcoord posx pointx points0 xm rechtswert",
    "y": "y n north northing lat latitude ycoord posy pointy points1 ym hochwert",
    "z": "z ele elev elevation height h alt altitude zcoord posz pointz points2 zm rl höhe",
    "red": "red r rf diffusered colorred",
    "green": "green g gf diffusegreen colorgreen",
    "blue": "blue b bf diffuseblue colorblue",
    "intensity": "intensity i reflectance reflectivity",
    "classification": "classification class label",
}


def _plain(name: str) -> str:
    letters = filter(str.isalnum, name.lower().split("(")[0].split("[")[0])
    return "".join(letters).removeprefix("scalar")


def are_degrees(x: str, y: str) -> bool:
    """Return whether two columns' names say longitude and latitude."""
    return _plain(x).startswith(("lon", "lng")) and _plain(y).startswith("lat")


def fields_among(names: Sequence[str]) -> dict[str, int]:
    """Return which of some column names, such as "Easting (m)", holds each field of a cloud."""
    plain = [*map(_plain, names)]
    found = {
        field: plain.index(spelling)
        for field, spellings in _SPELLINGS.items()
        for spelling in reversed(spellings.split())
        if spelling in plain
    }
    has_colors = all(channel in found for channel in CHANNELS)
    return {field: at for field, at in found.items() if has_colors or field not in CHANNELS}


def gathered(
    source: Source, chunks: Iterable[Mapping[str, Array]], up: UpAxis | None = None
) -> SourceCloud:
    """Return the cloud of some chunks, which all have the same fields and types."""
    column = None
    for chunk in chunks:
        rows = np.empty(len(chunk[AXES[0]]), [(name, each.dtype) for name, each in chunk.items()])
        for name, values in chunk.items():
            rows[name] = values
        column = source.column(rows.dtype) if column is None else column
        check_count(source, len(column) + len(rows), may_be_none=True)
        column.append(rows)
    check_count(source, len(column or ()))
    assert column is not None
    return SourceCloud(name_of(source), [column.array()], up=up)


def name_of(source: Source) -> str:
    return escaped(str(source.path))


def check_count(source: Source, count: int, *, may_be_none: bool = False) -> None:
    if count > MAX_POINTS:
        raise source.past_limit("points", MAX_POINTS)
    if not (count or may_be_none):
        raise source.error("the cloud is empty: it has no points")


def usable_crs(source: Source, text: str) -> str | None:
    """Return a coordinate system as the asset keeps it, or warn of one that cannot be read."""
    library("pyproj")
    try:
        return crs_text(checked_crs(text)) if text.strip() else None
    except InputError:
        source.warn("its coordinate system is not understood: give `scene.add` a crs")
        return None


def library(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        needing = "coordinate systems" if name == "pyproj" else "LAS, LAZ and E57 files"
        raise InputError(f"{needing} need {install_line('points')}") from error


@contextmanager
def blaming(source: Source) -> Iterator[None]:
    """Turn a library's errors, which share no narrower base, into one that names the file."""
    try:
        yield
    except BaseException as error:
        is_panic = type(error).__name__ == "PanicException"  # Rust's, which is no `Exception`.
        if isinstance(error, VastmeshError) or not (is_panic or isinstance(error, Exception)):
            raise
        cause = str(error).strip().partition("\n")[0][:200] or type(error).__name__
        raise source.error(f"the file is damaged or cut off: {cause}") from error
