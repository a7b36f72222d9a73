"""The file and the title of what the viewer is given."""

import os
from pathlib import Path
from urllib.parse import urlsplit

from vastmesh.asset import Asset, is_url
from vastmesh.core.errors import FileError
from vastmesh.scene.opening import Source


def path_of(source: Source) -> Path | None:
    """Return the local file that `source` names, if it names one, or raise if that is missing."""
    if not isinstance(source, str | os.PathLike) or is_url(os.fspath(source)):
        return None
    try:
        os.stat(source)
    except OSError as error:
        raise FileError(f"cannot open {os.fspath(source)}: {error.strerror}") from error
    return Path(source).absolute()


def title_of(source: Source) -> str:
    if isinstance(source, Asset | str | os.PathLike):
        name = source.location if isinstance(source, Asset) else os.fspath(source)
        return Path(urlsplit(name).path if is_url(name) else name).name
    return type(source).__name__
