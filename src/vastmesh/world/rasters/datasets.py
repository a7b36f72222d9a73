"""Opening a path or a URL with rasterio, and knowing whether it has changed."""

import hashlib
import math
import os
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from vastmesh.asset.file.storage import Location, StorageOptions, absolute_address, is_url
from vastmesh.core.arrays import Array
from vastmesh.core.errors import FileError, InputError, install_line
from vastmesh.core.files import PathLike
from vastmesh.core.sizes import MIB
from vastmesh.core.stamps import Stamp, stamps
from vastmesh.world.caching import measured_once
from vastmesh.world.rasters.open_files import borrowed
from vastmesh.world.rasters.remote import Remote
from vastmesh.world.threads import leave_turn, shared_threads

_Result = TypeVar("_Result")

_TIMEOUT_S = 20
_RETRIES = 3
_FIRST_PAUSE_S = 0.05
_LEAST_CACHED_HASH_BYTES = 4 * MIB
_HINTS = {
    ".hgt": "an SRTM tile must be whole, and have the name of its place, such as N46E007.hgt",
    ".gz": "unpack it first",
    ".zip": "unpack it first",
}


def import_rasterio(name: object) -> Any:
    try:
        import pyproj  # noqa: F401
        import rasterio
    except ImportError as error:
        raise FileError(f"reading {name} needs {install_line('geotiff')}") from error
    return rasterio


def options_for(address: PathLike, storage_options: StorageOptions) -> Mapping[str, Any]:
    if not is_url(address):
        return {}
    options = storage_options(str(address)) if callable(storage_options) else storage_options
    if not isinstance(options, Mapping | None):
        raise InputError(f"storage_options must be a dict, not {type(options).__name__}")
    return dict(options or {})


class Dataset:
    """A raster's file. Any thread may use it.

    Attributes:
        name: Its path, or its URL without a password or a query.
        files: The local files that it consists of, such as the sources of a VRT.
        cache_key: JSON values that change when the content does, or None if there are none such.
    """

    def __init__(self, address: PathLike, storage_options: StorageOptions) -> None:
        """`first_use` must follow."""
        options = options_for(address, storage_options)
        location = Location(absolute_address(address), _TIMEOUT_S, _RETRIES, options)
        self.name, self._path = location.name, location.address
        self._rasterio = import_rasterio(self.name)
        self._remote = Remote(location) if is_url(self._path) else None
        self._has_remote_parts = self._remote is not None
        self._stamps: list[Stamp] = []
        self._token = object()
        self.files: list[Path] = []
        self.cache_key: object = None
        if self._remote:
            self._path = self._remote.path
            self._forget_replies()
        elif not os.path.exists(self._path):
            raise FileError(f"cannot open {self.name}: no such file")

    def first_use(self, describe: Callable[[Any], _Result]) -> _Result:
        """Like `use`, and note which files it consists of."""
        named, result = self.use(lambda file: (file.files, describe(file)))
        parts = self._parts(named, {self._path})
        self.files = list(
            dict.fromkeys([Path(p) for p in parts if not _is_virtual(p)] + self.files)
        )
        self._has_remote_parts |= any(map(_is_virtual, parts))
        self._stamps = stamps(self.files)
        if missing := [path for path in self.files if not path.exists()]:
            raise FileError(f"cannot open {missing[0]}, which {self.name} names: no such file")
        if not self._has_remote_parts:
            self.cache_key = self._stamps
        elif self._remote and parts == [self._path]:
            self.cache_key = self._remote.version()
        return result

    def projection_text(self) -> str | None:
        """Return the `.prj` beside a local file, which GDAL reads for few formats."""
        for suffix in () if self._remote else (".prj", ".PRJ"):
            with suppress(OSError):
                text = (path := Path(self._path).with_suffix(suffix)).read_text(
                    "utf-8-sig", "replace"
                )
                self.files.append(path)
                return text
        return None

    def use(
        self,
        work: Callable[[Any], _Result],
        path: str | None = None,
        decoded_bytes: float = math.inf,
    ) -> _Result:
        """Return what `work` makes of the open dataset. A failure on a network is tried again."""
        if self._has_remote_parts:
            leave_turn()
        for attempt in range(_RETRIES + 1 if self._has_remote_parts else 1):
            if attempt:
                time.sleep(_FIRST_PAUSE_S * 2**attempt)
                self._forget_replies()
            try:
                if not (path or self._has_remote_parts):
                    opening = partial(self._rasterio.open, self._path)
                    with (
                        self._rasterio.Env(),
                        borrowed(self._token, opening, decoded_bytes) as file,
                    ):
                        return work(file)
                return self._opened(work, path or self._path, {})
            except (self._rasterio.errors.RasterioError, OSError) as error:
                reason = str(error.__cause__ or error)
            finally:
                self._check_unchanged()
        reason = self._remote.without_secrets(reason) if self._remote else reason
        if "not recognized" in reason:
            reason = _HINTS.get(Path(self.name).suffix.lower(), reason)
        raise FileError(f"cannot read {self.name}: {reason}")

    @cached_property
    def content_id(self) -> str:
        """Of the local files' bytes. A URL's is of its first 256 KiB."""
        if self._remote and not self.files:
            return self._remote.head_id
        content = hashlib.sha256()
        for path, stamp in zip(self.files, self._stamps, strict=True):
            self._check_unchanged()
            key = ["hash", stamp] if path.stat().st_size >= _LEAST_CACHED_HASH_BYTES else None
            content.update(measured_once(key, partial(self._hash, path))["hash"].data)
        return content.hexdigest()

    def _opened(
        self, work: Callable[[Any], _Result], path: str, settings: dict[str, Any]
    ) -> _Result:
        settings = settings | (self._remote.settings if self._remote else {})

        def run() -> _Result:
            with self._rasterio.Env():
                self._rasterio.env.setenv(**settings)  # `Env` itself refuses S3's keys.
                with self._rasterio.open(path) as file:
                    return work(file)

        if settings and threading.current_thread() is threading.main_thread():
            # There rasterio sets them for the whole process, and so for other servers too.
            return shared_threads("vastmesh-remote", 1).submit(run).result()
        return run()

    def _hash(self, path: Path) -> dict[str, Array]:
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").digest()
        self._check_unchanged()
        return {"hash": np.frombuffer(digest, np.uint8)}

    def _parts(self, named: list[str], seen: set[str]) -> list[str]:
        """Add the files of VRTs among these. Statistics that a GIS notes are left out."""
        parts = list(named)
        for part in named[1:]:
            if part.lower().endswith(".vrt") and part not in seen:
                seen.add(part)
                parts += self._parts(self.use(lambda file: file.files, part), seen)
        return [part for part in dict.fromkeys(parts) if not part.endswith(".aux.xml")]

    def _check_unchanged(self) -> None:
        for then, now in zip(self._stamps, stamps(self.files), strict=False):
            if then != now:
                raise FileError(f"{then[0]} has changed since it was opened: open it again")

    def _forget_replies(self) -> None:
        """GDAL keeps replies, failed ones too, until it closes a file that it was told not to."""
        with suppress(self._rasterio.errors.RasterioError):
            self._opened(lambda file: None, self._path, {"CPL_VSIL_CURL_NON_CACHED": "/vsi"})


def _is_virtual(path: str) -> bool:
    return path.startswith("/vsi") or is_url(path)
