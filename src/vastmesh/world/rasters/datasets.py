"""Opening a path or a URL with rasterio, and knowing whether it has changed."""

import hashlib
import os
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

import numpy as np

from vastmesh.asset.file.storage import Location, absolute_address, is_url
from vastmesh.core.arrays import Array
from vastmesh.core.errors import FileError, install_line
from vastmesh.core.files import PathLike
from vastmesh.core.sizes import MIB
from vastmesh.core.stamps import Stamp, stamps
from vastmesh.world.caching import measured_once

_Result = TypeVar("_Result")

_TIMEOUT_S = 20
_RETRIES = 3
_FIRST_PAUSE_S = 0.05
_HEAD_BYTES = MIB // 4
_LEAST_CACHED_HASH_BYTES = 4 * MIB
_REMOTE_OPTIONS = {
    "GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR",
    "GDAL_INGESTED_BYTES_AT_OPEN": _HEAD_BYTES,
    "GDAL_HTTP_TIMEOUT": _TIMEOUT_S,
}


def import_rasterio(name: object) -> Any:
    try:
        import pyproj  # noqa: F401
        import rasterio
    except ImportError as error:
        raise FileError(f"reading {name} needs {install_line('geotiff')}") from error
    return rasterio


class Dataset:
    """A raster's file. Each use opens it anew, since GDAL frees its blocks only when it closes.

    Attributes:
        name: Its path, or its URL without a password or a query.
        files: The local files that it consists of, such as the sources of a VRT.
        cache_key: JSON values that change when the content does, or None if there are none such.
    """

    def __init__(self, address: PathLike) -> None:
        self._location = Location(absolute_address(address), _TIMEOUT_S, _RETRIES, {})
        self.name = self._location.name
        self._rasterio = import_rasterio(self.name)
        self._path = self._location.address
        self._is_remote = is_url(self._path)
        self._stamps: list[Stamp] = []
        self.files: list[Path] = []
        if self._is_remote:
            self._head_id = hashlib.sha256(self._location.open().read(0, _HEAD_BYTES)).hexdigest()
            is_s3 = urlsplit(self._path).scheme == "s3"
            self._path = f"/vsis3/{self._path[5:]}" if is_s3 else f"/vsicurl/{self._path}"
            self._forget_replies()
        elif not os.path.exists(self._path):
            raise FileError(f"cannot open {self.name}: no such file")
        parts = self._parts(self._path, set())
        self.files = [Path(part) for part in parts if not _is_virtual(part)]
        self._is_remote |= len(self.files) < len(parts)
        self._stamps = stamps(self.files)
        if missing := [path for path in self.files if not path.exists()]:
            raise FileError(f"cannot open {missing[0]}, which {self.name} names: no such file")
        self.cache_key: object = self._stamps
        if self._is_remote:
            self.cache_key = self._remote_version() if parts == [self._path] else None

    def use(self, work: Callable[[Any], _Result], path: str | None = None) -> _Result:
        """Return what `work` makes of the open dataset. A failure on a network is tried again."""
        for attempt in range(_RETRIES + 1 if self._is_remote else 1):
            if attempt:
                time.sleep(_FIRST_PAUSE_S * 2**attempt)
                self._forget_replies()
            try:
                options = _REMOTE_OPTIONS if _is_virtual(self._path) else {}
                with self._rasterio.Env(**options), self._rasterio.open(path or self._path) as file:
                    return work(file)
            except (self._rasterio.errors.RasterioError, OSError) as error:
                reason = str(error.__cause__ or error)
            finally:
                self._check_unchanged()
        if query := urlsplit(self._location.address).query:
            reason = reason.replace(f"?{query}", "")
        raise FileError(f"cannot read {self.name}: {reason.replace(self._secret, '')}")

    @cached_property
    def content_id(self) -> str:
        """Of the local files' bytes. A URL's is of its first 256 KiB."""
        if not self.files:
            return self._head_id
        content = hashlib.sha256()
        for path, stamp in zip(self.files, self._stamps, strict=True):
            self._check_unchanged()
            key = ["hash", stamp] if path.stat().st_size >= _LEAST_CACHED_HASH_BYTES else None
            content.update(measured_once(key, partial(self._hash, path))["hash"].data)
        return content.hexdigest()

    @property
    def _secret(self) -> str:
        """The user and password in a URL, which GDAL's messages repeat."""
        return "".join(urlsplit(self._location.address).netloc.rpartition("@")[:2])

    def _remote_version(self) -> object:
        import fsspec

        facts: dict[str, Any] = {}
        with suppress(OSError):
            system, path = fsspec.url_to_fs(self._location.address)
            facts = system.info(
                path, **{} if self._path[:7] == "/vsis3/" else {"timeout": _TIMEOUT_S}
            )
        signs = [str(facts[name]) for name in ("ETag", "Last-Modified") if facts.get(name)]
        return [self.name, self._head_id, facts["size"], signs] if signs else None

    def _hash(self, path: Path) -> dict[str, Array]:
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").digest()
        self._check_unchanged()
        return {"hash": np.frombuffer(digest, np.uint8)}

    def _parts(self, path: str, seen: set[str]) -> list[str]:
        """Return the files of a dataset. Statistics that a GIS notes beside one are left out."""
        seen.add(path)
        parts: list[str] = self.use(lambda file: file.files, path)
        for part in parts[1:]:
            if part.lower().endswith(".vrt") and part not in seen:
                parts = parts + self._parts(part, seen)
        return [part for part in dict.fromkeys(parts) if not part.endswith(".aux.xml")]

    def _check_unchanged(self) -> None:
        for then, now in zip(self._stamps, stamps(self.files), strict=False):
            if then != now:
                raise FileError(f"{then[0]} has changed since it was opened: open it again")

    def _forget_replies(self) -> None:
        """GDAL keeps replies, failed ones too, until it closes a file that it was told not to."""
        options = {**_REMOTE_OPTIONS, "CPL_VSIL_CURL_NON_CACHED": "/vsi"}
        with self._rasterio.Env(**options), suppress(self._rasterio.errors.RasterioError):
            self._rasterio.open(self._path).close()


def _is_virtual(path: str) -> bool:
    return path.startswith("/vsi") or is_url(path)
