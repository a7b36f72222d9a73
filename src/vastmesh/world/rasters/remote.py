"""A raster at a URL: how GDAL is to reach it, and whether it has changed."""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from vastmesh.asset.file.storage import Location
from vastmesh.core.errors import InputError
from vastmesh.core.sizes import MIB

_HEAD_BYTES = MIB // 4
_S3_SETTINGS = {
    "key": "AWS_ACCESS_KEY_ID",
    "secret": "AWS_SECRET_ACCESS_KEY",
    "token": "AWS_SESSION_TOKEN",
    "profile": "AWS_PROFILE",
    "anon": "AWS_NO_SIGN_REQUEST",
    "region_name": "AWS_REGION",
}


class Remote:
    """Its first request goes through fsspec, which reports a refusal as it does for an asset.

    Attributes:
        path, settings: For GDAL.
        head_id: A hash of the first 256 KiB.
    """

    def __init__(self, location: Location) -> None:
        self._location = location
        self._is_s3 = urlsplit(location.address).scheme == "s3"
        address, options = location.address, location.storage_options
        self.path = f"/vsis3/{address[5:]}" if self._is_s3 else f"/vsicurl/{address}"
        self.settings = {
            "GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR",
            "GDAL_INGESTED_BYTES_AT_OPEN": _HEAD_BYTES,
            "GDAL_HTTP_TIMEOUT": location.timeout_s,
            **(_s3_settings if self._is_s3 else _http_settings)(options),
        }
        head = location.open().read(0, _HEAD_BYTES)
        if options and not self._is_s3 and head[:2] not in (b"II", b"MM"):
            # GDAL would send them to every server that a VRT names.
            raise InputError(f"headers are only sent for a GeoTIFF, and {location.name} is none")
        self.head_id = hashlib.sha256(head).hexdigest()

    def version(self) -> object:
        """Return JSON values that change when the content does, or None if the server has none."""
        import fsspec

        where, facts = self._location, {}
        with suppress(OSError):
            system, path = fsspec.url_to_fs(where.address, **where.storage_options)
            facts = system.info(path, **{} if self._is_s3 else {"timeout": where.timeout_s})
        signs = [str(facts[name]) for name in ("ETag", "Last-Modified") if facts.get(name)]
        return [where.name, self.head_id, facts["size"], signs] if signs else None

    def without_secrets(self, message: str) -> str:
        """GDAL's messages repeat a URL's password and query."""
        url = urlsplit(self._location.address)
        if url.query:
            message = message.replace(f"?{url.query}", "")
        return message.replace("".join(url.netloc.rpartition("@")[:2]), "")


def _http_settings(options: Mapping[str, Any]) -> dict[str, Any]:
    _check_known(options, {"headers"})
    lines = [f"{name}: {value}" for name, value in options.get("headers", {}).items()]
    if any("\r" in line or "\n" in line for line in lines):
        raise InputError("a header in storage_options has a line break")
    return {"GDAL_HTTP_HEADERS": "".join(f"{line}\r\n" for line in lines)} if lines else {}


def _s3_settings(options: Mapping[str, Any]) -> dict[str, Any]:
    given = {**options, **options.get("client_kwargs", {})}
    _check_known(given, {*_S3_SETTINGS, "endpoint_url", "requester_pays", "client_kwargs"})
    settings = {setting: given[name] for name, setting in _S3_SETTINGS.items() if given.get(name)}
    if given.get("requester_pays"):
        settings["AWS_REQUEST_PAYER"] = "requester"
    if given.get("endpoint_url"):
        scheme, _, endpoint = given["endpoint_url"].rstrip("/").partition("://")
        settings["AWS_S3_ENDPOINT"], settings["AWS_HTTPS"] = endpoint, scheme == "https"
        settings["AWS_VIRTUAL_HOSTING"] = False
    return settings


def _check_known(options: Mapping[str, Any], known: set[str]) -> None:
    if unknown := sorted(options.keys() - known):
        raise InputError(
            f"a raster's storage_options cannot have {unknown[0]}, only {', '.join(sorted(known))}"
        )
