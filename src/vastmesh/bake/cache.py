"""Baked copies of source files, so that opening one a second time is immediate.

An entry is an asset and a record of the files that went into it. It is used for as long as all of
those are unchanged. Past the size cap, the entries opened longest ago are dropped.
"""

import json
import os
import re
import shutil
import time
import zipfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import platformdirs

from vastmesh.asset import Asset, open_asset
from vastmesh.bake.baking import Options, write_baked
from vastmesh.bake.out_of_core.scratch import digest
from vastmesh.core.arrays import Array
from vastmesh.core.errors import FileError, InputError, recorded_warnings, warn
from vastmesh.core.files import PathLike, atomic_write, is_own_file
from vastmesh.core.sizes import parse_size
from vastmesh.core.stamps import Stamp, stamp, stamps

if TYPE_CHECKING:
    import filelock

_ENTRY = re.compile(r"([0-9a-f]{32})\.(?:vmesh|vmesh\.baking|json|npz|raw|lock)")
_USAGE = ".vastmesh-usage"
"""The file that holds a running total of the entries' bytes, so that they need not be listed."""
_TRIMMED_SHARE = 0.9
"""A full cache is trimmed to this share of its cap, so that the next entries fit without a scan."""


class _Record(NamedTuple):
    content_id: str
    stamps: list[Stamp]
    warnings: list[str]
    """What the bake warned of, which is as true each time the entry is opened."""


def folder() -> Path:
    """Return `VASTMESH_CACHE`, or else `vastmesh/bakes` in the user's cache folder."""
    chosen = os.environ.get("VASTMESH_CACHE")
    return Path(chosen).absolute() if chosen else platformdirs.user_cache_path("vastmesh") / "bakes"


def cap_bytes() -> int:
    """Return `VASTMESH_CACHE_SIZE`, or else 20 GiB. The entry in use is kept whatever its size."""
    return parse_size(os.environ.get("VASTMESH_CACHE_SIZE") or "20GiB", "VASTMESH_CACHE_SIZE")


def size_bytes() -> int:
    """Return what the entries take, unfinished bakes included."""
    return sum(size for _, size, _ in _entries())


def clear() -> int:
    """Drop every entry that no process is baking, and return the bytes freed."""
    freed_bytes = sum(size for _, size, key in _entries() if _drop(key))
    for name in (_USAGE, f"{_USAGE}.lock"):
        with suppress(OSError):
            (folder() / name).unlink()
    return freed_bytes


def checked_options(keywords: Mapping[str, Any]) -> Options:
    """Return the keywords of `bake`, or raise for one that is unknown or wrong."""
    if unknown := sorted(keywords.keys() - Options._fields):
        raise InputError(f"{unknown[0]} is no option of a bake: {', '.join(Options._fields)}")
    options = Options(**keywords)
    options.check()
    return options


def open_cached(path: PathLike, **bake_options: Any) -> Asset:
    """Open the bake of a source file, baking it first if it is new or any of its files changed.

    Takes the keywords of `bake`. A process that finds another baking the same file waits for it.
    An entry that is up to date needs no write, so the cache may be on a read-only disk.
    """
    source, options, cap = Path(path).absolute(), checked_options(bake_options), cap_bytes()
    allowed = [options.folders] if isinstance(options.folders, str | Path) else options.folders
    precision = options.precision and float(options.precision)
    places = [str(Path(each).absolute()) for each in allowed]
    key = digest(str(source), precision, options.textures, bool(options.point_indices), places)
    baked = folder() / f"{key}.vmesh"
    if asset := _open_if_current(baked):
        return asset
    try:
        folder().mkdir(parents=True, exist_ok=True)
        with _lock(key):
            if asset := _open_if_current(baked):
                return asset
            asset = _bake_entry(path, baked, options)
        _add_usage(sum(each.stat().st_size for each in (baked, _record_path(baked))), cap, key)
    except OSError as error:
        raise FileError(
            f"cannot bake {path} to the cache {folder()}: {error.strerror or error}; "
            "set VASTMESH_CACHE to a folder that can be written"
        ) from error
    return asset


def cached_arrays(key: object, make: Callable[[], dict[str, Array]]) -> dict[str, Array]:
    """Return the arrays that were made for some JSON values, making them if there are none yet.

    Unlike a bake they live in memory, so a cache that cannot be written only costs time.
    """
    name, cap = digest(key), cap_bytes()
    path = folder() / f"{name}.npz"
    damaged = (OSError, ValueError, EOFError, zipfile.BadZipFile)
    with suppress(*damaged), path.open("rb") as file, np.load(file) as stored:
        arrays = dict(stored)
        with suppress(OSError):
            os.utime(path)
        return arrays
    arrays = make()
    with suppress(OSError, FileError):
        folder().mkdir(parents=True, exist_ok=True)
        with atomic_write(path, sync=False) as output:  # The archive's checksums find a torn one.
            np.savez(output, **arrays)  # type: ignore[arg-type]
        files = (each for each in (path, raw_path(key)) if each.exists())
        _add_usage(sum(each.stat().st_size for each in files), cap, name)
    return arrays


def raw_path(key: object) -> Path:
    """Return where the maker of `cached_arrays` may put what is too large for memory."""
    return folder() / f"{digest(key)}.raw"


def stamps_of(asset: Asset) -> dict[Path, Stamp]:
    """Return the stamps of the source files of an asset from the cache, and none for any other."""
    baked = Path(asset.location)
    record = _read_record(baked) if _ENTRY.fullmatch(baked.name) else None
    return {Path(str(each[0])): each for each in record.stamps} if record else {}


def note_own_sources(asset: Asset, source_stamps: list[Stamp]) -> None:
    """Record which files that vastmesh wrote went into an asset outside the cache.

    An asset names no file, and an output replaces those without asking. Others need no record.
    """
    own = [each for each in source_stamps if is_own_file(Path(str(each[0])))]
    if own:
        paths, record = {each[0] for each in own}, _own_sources_path(asset)
        kept = [each for each in _own_source_stamps(asset) if each[0] not in paths] + own
        with suppress(OSError, FileError):
            folder().mkdir(parents=True, exist_ok=True)
            with atomic_write(record, sync=False) as file:
                file.write(json.dumps(_Record(asset.content_id, kept, [])._asdict()).encode())


def own_sources_of(asset: Asset) -> list[Path]:
    """Return the files of `note_own_sources` that still have the size and time that they had."""
    found = ((Path(str(each[0])), each) for each in _own_source_stamps(asset))
    return [path for path, then in found if stamp(path)[:3] == then[:3]]


def _own_sources_path(asset: Asset) -> Path:
    return folder() / f"{asset.content_id[:32]}.json"


def _own_source_stamps(asset: Asset) -> list[Stamp]:
    record = _read_record(_own_sources_path(asset))
    return record.stamps if record else []


def _record_path(baked: Path) -> Path:
    return baked.with_suffix(".json")


def _read_record(baked: Path) -> _Record | None:
    with suppress(OSError, ValueError, TypeError):  # A damaged entry is baked again.
        return _Record(**json.loads(_record_path(baked).read_bytes()))
    return None


def _open_if_current(baked: Path) -> Asset | None:
    record = _read_record(baked)
    if record is None or stamps(Path(str(each[0])) for each in record.stamps) != record.stamps:
        return None
    try:
        asset = open_asset(baked, content_id=record.content_id)
    except FileError:
        return None
    _mark_used(baked)
    for message in record.warnings:
        warn(message)
    return asset


def _bake_entry(source: PathLike, baked: Path, options: Options) -> Asset:
    _record_path(baked).unlink(missing_ok=True)
    try:
        with recorded_warnings() as messages:
            source_stamps = write_baked(source, baked, options)
    except BaseException:
        with suppress(OSError):  # It may have left work to resume, which the next bake must count.
            (folder() / _USAGE).unlink()
        raise
    asset = open_asset(baked)
    with atomic_write(_record_path(baked)) as file:
        record = _Record(asset.content_id, source_stamps, messages)
        file.write(json.dumps(record._asdict()).encode())
    _mark_used(baked)
    return asset


def _mark_used(baked: Path) -> None:
    with suppress(OSError):
        os.utime(_record_path(baked))
        # Only its owner may set a finer time than the kernel's tick.
        os.utime(_record_path(baked), ns=(time.time_ns(),) * 2)


def _lock(key: str) -> "filelock.BaseFileLock":
    import filelock  # Opening an entry needs no lock.

    return filelock.FileLock(folder() / f"{key}.lock")


def _add_usage(added_bytes: int, cap: int, kept_key: str) -> None:
    """Count a new entry. Only when the total is unknown or past the cap are the entries listed."""
    with _lock(_USAGE):
        try:
            total = int((folder() / _USAGE).read_bytes()) + added_bytes
        except (OSError, ValueError):
            total = cap + 1
        if total > cap:
            total = _trim(cap, kept_key)
        with atomic_write(folder() / _USAGE, sync=False) as file:
            file.write(b"%d" % total)


def _trim(cap: int, kept_key: str) -> int:
    """Drop the oldest entries if the cache is past its cap, and return the bytes that remain."""
    entries = _entries()
    total = sum(size for _, size, _ in entries)
    goal = _TRIMMED_SHARE * cap if total > cap else cap
    for _, size, key in entries:
        if total > goal and key != kept_key and _drop(key):
            total -= size
    return total


def _entries() -> list[tuple[float, int, str]]:
    """Return each entry's time of last use, size and key, oldest first."""
    found: dict[str, tuple[float, int]] = {}
    for path in folder().glob("*"):
        if match := _ENTRY.fullmatch(path.name):
            with suppress(OSError):  # Another process may be dropping it.
                files = [file.stat() for file in (path, *path.rglob("*")) if file.is_file()]
                used, size = found.get(match[1], (0.0, 0))
                size += sum(file.st_size for file in files)
                found[match[1]] = (max(used, path.stat().st_mtime), size)
    return sorted((used, size, key) for key, (used, size) in found.items())


def _drop(key: str) -> bool:
    """Remove an entry unless it is locked. Whoever has it open reads on from the open file."""
    try:
        with _lock(key).acquire(blocking=False):
            for suffix in ("json", "vmesh", "npz", "raw"):
                (folder() / f"{key}.{suffix}").unlink(missing_ok=True)
            shutil.rmtree(folder() / f"{key}.vmesh.baking", ignore_errors=True)
        (folder() / f"{key}.lock").unlink(missing_ok=True)
    except OSError:
        return False
    return True
