"""XYZ, CSV and PTS: a point on each line, under any title and header.

The first lines tell the separator and what each column holds. NumPy then parses the columns that
are used, so the others may hold anything.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from vastmesh.core.arrays import Array
from vastmesh.core.errors import FileError
from vastmesh.core.points.source import AXES, CHANNELS, SourceCloud
from vastmesh.formats.limits import MAX_LINE_BYTES
from vastmesh.formats.points.columns import are_degrees, fields_among, gathered, usable_crs
from vastmesh.formats.sidecars import Sidecars
from vastmesh.formats.source import Source, quoted

_CHUNK_CHARACTERS = 1 << 20
_SAMPLE_LINES = 300
_MOST_SLENDERNESS = 300
_SEPARATORS = (";", "\t", "|", ",", None)
_CELL_ERROR = r"#N/A|#[A-Z/0]+[!?]"  # As spreadsheets write them.
_COMMENT = re.compile(rf"\s*(//|%|(?!{_CELL_ERROR})#)")
_BEFORE_NAMES = re.compile(r"^\W*(//|#|%)\s*")
_MISSING = re.compile(rf"|-|n/?a|null|none|{_CELL_ERROR}", re.IGNORECASE)
_NAMING = 'name the columns in a first line, such as "x y z red green blue"'


class _Dialect(NamedTuple):
    separator: str | None
    """None is any run of blanks."""
    has_decimal_commas: bool = False

    def cells(self, line: str) -> list[str]:
        if self.separator is None:
            return [cell.strip('"') for cell in line.split()]
        (row,) = csv.reader([line[:100_000]], delimiter=self.separator, skipinitialspace=True)
        return [cell.strip() for cell in row]

    def number(self, cell: str) -> float | None:
        try:
            return float(cell.replace(",", ".") if self.has_decimal_commas else cell)
        except ValueError:
            return None

    def numbers(self, line: str) -> list[float | None]:
        return [] if _COMMENT.match(line) else [*map(self.number, self.cells(line))]


def read(source: Source, sidecars: Sidecars) -> SourceCloud:
    text = io.TextIOWrapper(source.file, "utf-8-sig", "replace")
    try:
        chunks = _lines(source, text)
        first = next(chunks, [])
        dialect = _dialect(source, first[:_SAMPLE_LINES])
        start, fields, width, is_lonlat = _columns(source, dialect, first[:_SAMPLE_LINES])
        rows = _rows(source, chain([first[start:]], chunks), start + 1, dialect, fields, width)
        cloud = gathered(source, (dict(zip(fields, each.T, strict=True)) for each in rows), "z")
    finally:
        text.detach()
    cloud.crs = _crs(source, sidecars, cloud.tables[0], is_lonlat)
    return cloud


def _crs(source: Source, sidecars: Sidecars, table: Array, is_lonlat: bool) -> str | None:
    """Return the system of a `.prj` file beside the text, or WGS 84 for degrees so named."""
    try:
        path = sidecars.find(source.path.with_suffix(".prj").name, is_buffer=True)
    except FileError:
        path = None
    if path:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            return usable_crs(source, file.read(MAX_LINE_BYTES))
    sample = table[:: len(table) // _SAMPLE_LINES + 1]
    places = np.transpose([sample[axis] for axis in AXES])
    places = places[np.isfinite(places).all(axis=1)]
    if not len(places) or (np.abs(places[:, :2]) > (360, 90)).any():
        return None
    if is_lonlat:
        return usable_crs(source, "EPSG:4326")
    *across, height = np.ptp(places, axis=0)
    if min(across) > 0 and height > _MOST_SLENDERNESS * max(across):
        source.warn('x and y look like degrees: if they are, name them "lon" and "lat" in a header')
    return None


def _lines(source: Source, text: io.TextIOWrapper) -> Iterator[list[str]]:
    while chunk := text.read(_CHUNK_CHARACTERS):
        chunk += (rest := text.readline(MAX_LINE_BYTES))
        if len(rest) == MAX_LINE_BYTES:
            raise source.past_limit("bytes in a line", MAX_LINE_BYTES)
        if "\0" in chunk:
            raise source.error(
                "a zero byte is in the text: the file is damaged, or is UTF-16 and must be saved "
                "as UTF-8"
            )
        yield chunk.removesuffix("\n").rstrip("\x1a").split("\n")
        source.report()


def _count(numbers: list[float | None]) -> int:
    return sum(number is not None for number in numbers)


def _dialect(source: Source, lines: list[str]) -> _Dialect:
    """Return the one under which most lines have three numbers, and then the fewest other cells."""

    def score(dialect: _Dialect) -> tuple[int, int]:
        rows = [row for row in map(dialect.numbers, lines) if _count(row) >= 3]
        return len(rows), -sum(len(row) - _count(row) for row in rows)

    dialects = [_Dialect(separator) for separator in _SEPARATORS]
    dialects += [_Dialect(separator, True) for separator in _SEPARATORS]
    best = max(dialects, key=score)
    if not score(best)[0]:
        raise source.error(f"none of its first {_SAMPLE_LINES} lines holds a point's three numbers")
    return best


def _columns(
    source: Source, dialect: _Dialect, lines: list[str]
) -> tuple[int, dict[str, int], int, bool]:
    """Return the first line of points, the column of each field, and the number of columns.

    Then comes whether x and y are named as a longitude and a latitude.
    """
    rows = [dialect.numbers(line) for line in lines]
    kinds = [tuple(number is not None for number in row) for row in rows]
    ((usual, _),) = Counter(kind for kind in kinds if sum(kind) >= 3).most_common(1)
    start = kinds.index(usual)
    numeric = [at for at, is_number in enumerate(usual) if is_number]
    for at in reversed(range(start)):
        names = _BEFORE_NAMES.sub("", lines[at])
        for splitter in (dialect, _Dialect(","), _Dialect(None)):
            # A unit such as "(m)" belongs to the name before it.
            cells = splitter.cells(re.sub(r"\s*(\(.*?\)|\[.*?])", "", names))
            fields = fields_among(cells)
            if fields.keys() >= set(AXES) and max(fields.values()) < len(usual):
                # R writes no name over its first column, which numbers the rows.
                lacks_one = len(cells) == numeric[-1]
                if lacks_one or (splitter.separator is None and len(cells) != len(usual)):
                    cause = f"it has {len(cells)} names for {len(usual)} columns: {_NAMING}"
                    raise source.error(cause, f"line {at + 1}")
                # Units may follow, on a line without numbers.
                below = range(at + 1, start + 1)
                first = next(i for i in below if _count(rows[i]) or _is_void(dialect, lines[i]))
                fields = _without_words(source, dialect, lines[start], fields)
                return (
                    first,
                    fields,
                    len(usual),
                    are_degrees(cells[fields["x"]], cells[fields["y"]]),
                )
    _check_header(source, dialect, lines[:start], numeric, len(usual))
    # A line with words is a title. One without is a point that lacks a value.
    while start and _count(rows[start - 1]) >= 2 and not re.search(r"[^\W\deE]", lines[start - 1]):
        start -= 1
    table = np.array([row for row, kind in zip(rows, kinds, strict=True) if kind == usual], float)
    # pandas numbers the columns that have no names.
    is_numbering = dialect.cells(lines[start]) == [*map(str, range(len(usual)))]
    if is_numbering and (table[1:] % 1 > 0).any():
        start, table = start + 1, table[1:]
    fields = _guess(source, table[:, numeric])
    return start, {field: numeric[at] for field, at in fields.items()}, len(usual), False


def _is_void(dialect: _Dialect, line: str) -> bool:
    """Return whether a line is a point without any value, such as "NA,NA,NA"."""
    cells = dialect.cells(line)
    return all(map(_MISSING.fullmatch, cells)) and any(len(cell) > 1 for cell in cells)


def _without_words(
    source: Source, dialect: _Dialect, line: str, fields: dict[str, int]
) -> dict[str, int]:
    """A column named "class" or "label" may hold names."""
    if (at := fields.get("classification")) is not None:
        cell = dialect.cells(line)[at]
        if dialect.number(cell) is None and not _MISSING.fullmatch(cell):
            source.warn(f"column {at + 1} is left out: a class is a number, not {quoted(cell)}")
            del fields["classification"]
    return fields


def _check_header(
    source: Source, dialect: _Dialect, lines: list[str], numeric: list[int], width: int
) -> None:
    """Refuse a header that leaves it open whether x, y and z are the first numbers."""
    for number, line in enumerate(lines, 1):
        cells = dialect.cells(_BEFORE_NAMES.sub("", line))
        is_words = not (_count([*map(dialect.number, cells)]) or _is_void(dialect, line))
        if not (is_words and numeric[-1] < len(cells) <= width):
            continue
        named = fields_among(cells)
        is_title = len(named) < 2 if dialect.separator is None else not all(cells[1 : numeric[-1]])
        assumed = dict(zip(numeric, AXES, strict=False))
        agrees = all(
            assumed.get(at) == (field if field in AXES else None) for field, at in named.items()
        )
        if not (is_title or (agrees and (len(numeric) == 3 or "x" in named))):
            cause = (
                f"{quoted(line)} does not say which columns are x, y and z: give them those names"
            )
            raise source.error(cause, f"line {number}")


def _guess(source: Source, table: Array) -> dict[str, int]:
    """Without names, x, y and z come first. Colours and an intensity may follow."""
    fields = dict(zip(AXES, range(3), strict=True))
    counts_up = table.shape[1] > 3 and len(table) > 2 and (np.diff(table[:, 0]) > 0).all()
    has_decimals = (table[:, :3] % 1 != 0).any(axis=0).tolist()
    if counts_up and table[0, 0] >= 0 and has_decimals == [False, True, True]:
        raise source.error(f"its first column seems to number the points: {_NAMING}")
    others = list(range(3, table.shape[1]))
    for at in others[:-2]:
        triple = table[:, at : at + 3]
        is_normal = np.allclose(np.linalg.norm(triple, axis=1), 1, atol=0.01)
        if is_normal and set(others) >= {at, at + 1, at + 2}:
            others = [each for each in others if not at <= each < at + 3]
    colors = [
        at for at in others if {at + 1, at + 2} <= set(others) and _is_color(table[:, at:][:, :3])
    ]
    if len(others) == 4 and len(colors) == 2:
        if (table[:, others[3]] == 255).all():  # Alpha.
            others, colors = others[:3], colors[:1]
        elif source.path.suffix.lower() == ".pts":
            colors = colors[1:]
    if len(colors) == 1 or len(others) == 1:
        fields |= (
            dict(zip(CHANNELS, range(colors[0], colors[0] + 3), strict=True)) if colors else {}
        )
        others = [at for at in others if at not in fields.values()]
        if len(others) == 1:
            fields["intensity"] = others.pop()
    if others:
        numbers = ", ".join(str(at + 1) for at in others)
        source.warn(f"columns {numbers} could hold several things, and are left out: {_NAMING}")
    return fields


def _is_color(triple: Array) -> bool:
    values = triple[np.isfinite(triple)]
    return bool(((values >= 0) & (values <= (1 if (values % 1).any() else 65535))).all())


def _rows(
    source: Source,
    chunks: Iterator[list[str]],
    number: int,
    dialect: _Dialect,
    fields: dict[str, int],
    width: int,
) -> Iterator[Array]:
    """Yield the fields of all points. `number` is that of the first line."""
    columns = list(fields.values())
    for lines in chunks:
        if (rows := _parsed(lines, dialect, columns, width)) is None:
            each = (
                _row(source, number + i, line, dialect, columns, width)
                for i, line in enumerate(lines)
            )
            rows = np.array(list(filter(None, each)), float).reshape(-1, len(columns))
        number += len(lines)
        yield rows


def _parsed(lines: list[str], dialect: _Dialect, columns: list[int], width: int) -> Array | None:
    """Return the columns of lines that are all whole points, or else None."""
    if dialect.has_decimal_commas and dialect.separator != ",":
        lines = [line.replace(",", ".") for line in lines]
    kinds = [(str(at), "f8" if at in columns else "U1") for at in range(width)]
    if not (lines and lines[0].strip()):
        return None
    try:
        rows = np.loadtxt(lines, kinds, None, dialect.separator, quotechar='"', ndmin=1)
    except ValueError:
        return None
    return np.transpose([rows[str(at)] for at in columns])


def _row(
    source: Source, number: int, line: str, dialect: _Dialect, columns: list[int], width: int
) -> list[float]:
    """Return a line's fields, with NaN for those that are empty; or none, if it is no point."""
    cells = dialect.cells(line)
    filled = [cell for cell in cells if cell]
    # PTS has the number of points before each scan.
    if not filled or _COMMENT.match(line) or line.strip().isdecimal():
        return []
    if len(cells) <= max(columns) or (
        len(cells) > width and dialect.number(cells[width]) is not None
    ):
        cause = f"{quoted(line)} has {len(cells)} columns, where points have {width}"
        raise source.error(cause, f"line {number}")
    values = []
    for cell in map(cells.__getitem__, columns):
        if (value := dialect.number(cell)) is None and not _MISSING.fullmatch(cell):
            raise source.error(f"{quoted(cell)} is not a number", f"line {number}")
        values.append(np.nan if value is None else value)
    return values
