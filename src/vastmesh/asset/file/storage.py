"""Reading ranges of bytes from a path or a URL, from many threads and after a fork."""

import os
import re
import sys
import time
import weakref
from collections import OrderedDict
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from io import FileIO
from pathlib import Path
from typing import Any, Protocol
from urllib.parse import quote, urlsplit

from vastmesh.core.errors import FileError, InputError, install_line
from vastmesh.core.files import PathLike
from vastmesh.core.sizes import GIB, MIB

if sys.platform != "win32":
    import resource

StorageOptions = Mapping[str, Any] | Callable[[str], Mapping[str, Any] | None] | None
"""Options for fsspec, or a function that gives them for a URL."""

_SCHEMES = ("http", "https", "s3")
_REQUEST_BYTES = 4 * MIB
_FIRST_PAUSE_S = 0.05
_PAST_THE_END = 416
_URL_SECRETS = re.compile(r"(?<=//)[^/\s]*@|\?[^\s'\"]+")  # A password, or a query.
_BARE_PERCENT = re.compile("%(?![0-9A-Fa-f]{2})")
_URL_PUNCTUATION = "%/:?#@!$&'()*+,;=[]"


class Reader(Protocol):
    """An open file. It closes when the last reference to it goes, so never under a read."""

    survives_fork: bool

    def read(self, offset: int, size_bytes: int) -> bytes:
        """Return the bytes there, fewer where the file ends, or raise a `FileError`."""


@dataclass(frozen=True)
class Location:
    """An absolute path or a URL, and how to reach it."""

    address: str
    timeout_s: float
    retries: int
    storage_options: Mapping[str, Any] = field(repr=False)

    @property
    def name(self) -> str:
        """The address without the password or the signature that a URL may hold."""
        if not is_url(self.address):
            return self.address
        url = urlsplit(self.address)
        return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"

    def open(self) -> Reader:
        return _RemoteReader(self) if is_url(self.address) else _FileReader(self.address)


def is_url(location: PathLike) -> bool:
    return isinstance(location, str) and "://" in location


def absolute_address(location: PathLike) -> str:
    """Return a path made absolute, or a URL of a kind that can be read."""
    if not isinstance(location, str | os.PathLike):
        raise InputError(f"expected a path or a URL, not {type(location).__name__}")
    if not is_url(location):
        return str(Path(location).absolute())
    scheme, _, rest = str(location).partition("://")
    if scheme.lower() not in _SCHEMES:
        raise FileError(f"cannot read {scheme}:// URLs, only {', '.join(_SCHEMES)}")
    try:
        return f"{urlsplit(str(location)).scheme}://{rest}"
    except ValueError as error:
        raise FileError(f"the URL is not valid: {error}") from error


class _OpenFile:
    """A descriptor that closes when its last reference goes, so never under a read."""

    def __init__(self, path: str) -> None:
        try:
            self.file = open(path, "rb", buffering=0)  # noqa: SIM115
        except (OSError, ValueError) as error:
            raise FileError(f"cannot open {path}: {getattr(error, 'strerror', error)}") from error

    def __del__(self) -> None:
        if hasattr(self, "file"):
            self.file.close()


_open_files: OrderedDict[object, _OpenFile] = OrderedDict()
"""The descriptors of all readers, oldest first. Each operation on it is atomic."""


def _max_open_files() -> int:
    """Return how many files may stay open between reads: half of what the process is allowed."""
    if sys.platform == "win32":  # It can neither replace nor delete a file that is open.
        return 0
    allowed, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return allowed // 2 if allowed > 0 else sys.maxsize


class _FileReader:
    """Keeps its file open while there are descriptors to spare, or else opens it to read."""

    survives_fork = True

    def __init__(self, path: str) -> None:
        self._path, self._key = path, object()
        weakref.finalize(self, _open_files.pop, self._key, None)
        self._open()

    def read(self, offset: int, size_bytes: int) -> bytes:
        opened = _open_files.get(self._key) or self._open()
        try:
            if size_bytes <= MIB:
                return _read_at(opened.file, offset, size_bytes)
            # Allocate only what the file holds, and keep below the system's limit on one read.
            end = min(offset + size_bytes, os.fstat(opened.file.fileno()).st_size)
            starts = range(offset, end, GIB)
            return b"".join([_read_at(opened.file, at, min(end - at, GIB)) for at in starts])
        except OSError as error:
            raise FileError(f"cannot read {self._path}: {error.strerror}") from error

    def _open(self) -> _OpenFile:
        opened, limit = _OpenFile(self._path), _max_open_files()
        if limit:
            _open_files[self._key] = opened
        with suppress(KeyError):
            while len(_open_files) > limit:
                _open_files.popitem(last=False)
        return opened


def _read_at(file: FileIO, offset: int, size_bytes: int) -> bytes:
    if sys.platform == "win32":  # It has no `pread`, but there each read has its own descriptor.
        file.seek(offset)
        return file.read(size_bytes)
    return os.pread(file.fileno(), size_bytes, offset)


class _Refusal(Exception):
    """An answer that asking again would not change."""


class _Connection:
    """An fsspec file system. Readers with equal options share one, and so its sockets."""

    def __init__(self, scheme: str, storage_options: Mapping[str, Any]) -> None:
        import fsspec

        # The caller may later put a new token in the same dict of headers.
        copied = {k: dict(v) if isinstance(v, dict) else v for k, v in storage_options.items()}
        self.key = os.getpid(), scheme, copied
        options: dict[str, Any] = {"skip_instance_cache": True, **storage_options}
        if scheme == "s3":
            once = {"retries": {"total_max_attempts": 1}}
            options["config_kwargs"] = once | options.get("config_kwargs", {})
        else:
            # A signature covers the URL as it is written, so aiohttp must not quote it anew.
            session = {"trust_env": True, "requote_redirect_url": False}
            options["encoded"] = True
            options["client_kwargs"] = session | options.get("client_kwargs", {})
            options["raise_for_status"] = _check_reply
            options["headers"] = {"Accept-Encoding": "identity", **options.get("headers", {})}
        self.system = fsspec.filesystem(scheme, **options)
        self.system.retries = 1  # s3fs would otherwise multiply ours.


_connections: weakref.WeakValueDictionary[int, _Connection] = weakref.WeakValueDictionary()


def _connection(scheme: str, storage_options: Mapping[str, Any]) -> _Connection:
    for reference in _connections.valuerefs():
        if (shared := reference()) and shared.key == (os.getpid(), scheme, storage_options):
            return shared
    fresh = _Connection(scheme, storage_options)
    _connections[id(fresh)] = fresh
    return fresh


def _request_url(address: str) -> str:
    """Quote only what cannot stand in an HTTP request, such as a space, and keep the rest."""
    from yarl import URL

    scheme, host, *_ = urlsplit(address)
    origin = f"{scheme}://{host}"
    target = _BARE_PERCENT.sub("%25", address[len(origin) :])
    return str(URL(origin)).removesuffix("/") + quote(target, safe=_URL_PUNCTUATION)


class _RemoteReader:
    survives_fork = False

    def __init__(self, location: Location) -> None:
        self._location = location
        scheme = urlsplit(location.address).scheme
        try:
            self._connection = _connection(scheme, location.storage_options)
            self._url = location.address if scheme == "s3" else _request_url(location.address)
        except ImportError as error:
            raise FileError(f"reading {location.name} needs {install_line('remote')}") from error
        except (TypeError, ValueError) as error:
            reason = _URL_SECRETS.sub("", str(error))
            raise FileError(f"cannot read {location.name}: {reason}") from None

    def read(self, offset: int, size_bytes: int) -> bytes:
        parts, end = [], offset + size_bytes
        for start in range(offset, end, _REQUEST_BYTES):
            wanted = min(end - start, _REQUEST_BYTES)
            parts.append(self._request(start, wanted))
            if len(parts[-1]) < wanted:
                break
        return b"".join(parts)

    def _request(self, offset: int, size_bytes: int) -> bytes:
        where, system = self._location, self._connection.system
        for attempt in range(where.retries + 1):
            if attempt:
                time.sleep(_FIRST_PAUSE_S * 2 ** min(attempt - 1, 6))
            try:
                span = {"start": offset, "end": offset + size_bytes}
                return bytes(system.cat_file(self._url, timeout=where.timeout_s, **span))
            except EOFError:
                return b""
            except (_Refusal, FileNotFoundError, PermissionError) as error:
                reason = "no such file" if isinstance(error, FileNotFoundError) else str(error)
                raise FileError(f"cannot read {where.name}: {reason}") from None
            except TimeoutError:
                reason = f"no complete reply in {where.timeout_s:g} s"
            except Exception as error:  # Each transport has errors of its own.
                if _s3_status(error) == _PAST_THE_END:
                    return b""
                reason = _URL_SECRETS.sub("", str(error)) or type(error).__name__
        raise FileError(f"cannot read {where.name} in {where.retries + 1} tries: {reason}")


def _s3_status(error: Exception) -> object:
    """Return the HTTP status behind an error that s3fs translated, or None."""
    response = getattr(error.__cause__, "response", None) or {}
    return response.get("ResponseMetadata", {}).get("HTTPStatusCode")


async def _check_reply(reply: Any) -> None:
    """Refuse an HTTP reply by its head, before a body that may be the whole file is read."""
    status = f"the server answers {reply.status} {reply.reason}"
    if reply.status == 206 and (reply.content_length or 0) <= _REQUEST_BYTES:
        return
    reply.close()
    if reply.status == _PAST_THE_END:
        raise EOFError
    if reply.status in (408, 429) or reply.status >= 500:
        raise ConnectionError(status)
    raise _Refusal(status if reply.status >= 400 else "the server does not serve byte ranges")
