"""The files that a model names, kept inside the folders that it may read."""

import os
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

from vastmesh.core.errors import FileError
from vastmesh.core.files import PathLike
from vastmesh.formats.source import quoted

_URL = re.compile(r"[a-z][a-z0-9+.-]+://", re.IGNORECASE)
_UNDECODED = re.compile("[\udc80-\udcff]")
_MAX_NAME_LENGTH = 4096


class Sidecars:
    """Finds the buffers, libraries and images of one model."""

    def __init__(self, model: Path, folders: Sequence[PathLike]) -> None:
        self.home = _real(model.parent)
        self._roots = [self.home, *(_real(folder) for folder in folders)]
        self._listings: dict[Path, dict[str, list[str]]] = {}
        self.files = {model.absolute(): None}
        """Every file that was found or looked for, in order."""

    def find(self, name: str, beside: Path | None = None) -> Path:
        """Return the real path of the regular file that `name` means in `beside` or at home.

        A path from another machine, or one that leads nowhere, is tried as a bare file name in
        each allowed folder.

        Raises:
            FileError: With the cause alone, for the caller to put in an error or a warning.
        """
        if _URL.match(name):
            raise FileError(f"{quoted(name)} is a URL, which a model may not load")
        if "\0" in name or len(name) > _MAX_NAME_LENGTH:
            raise FileError(f"{quoted(name)} is not a file name")
        beside = beside or self.home
        written = beside / name.replace("\\", "/")
        bare = PureWindowsPath(name).name
        is_outside = False
        for candidate in (written, *(folder / bare for folder in (beside, *self._roots))):
            path = self._allowed(candidate)
            if path is None:
                is_outside = True
                continue
            self.files[candidate] = None
            if os.path.isfile(path):
                self.files[path] = None
                return path
        if is_outside:
            raise FileError(
                f"{quoted(name)} is outside the model's folder; to allow it, name its folder in "
                "`folders`, or after `vastmesh bake --folder`"
            )
        raise FileError(f"{quoted(name)} is missing")

    def _allowed(self, candidate: Path) -> Path | None:
        """Return the real path, as it is spelled on the disk, if it is in an allowed folder."""
        path = _real(candidate)
        root = self._root_of(path)
        if root is None or os.path.lexists(path):
            return root and path
        for part in path.relative_to(root).parts:
            root = _real(root / self._spelling(root, part))
            if self._root_of(root) is None:
                return None
        return root

    def _root_of(self, path: Path) -> Path | None:
        if _real(path) != path:  # a loop of links stopped `realpath`, and the rest may lead out
            return None
        return next((root for root in self._roots if path.is_relative_to(root)), None)

    def _spelling(self, folder: Path, name: str) -> str:
        """Return the one entry that Windows or macOS would take `name` for, or else `name`."""
        if folder not in self._listings:
            listing = self._listings[folder] = {}
            for entry in next(os.walk(folder), (None, [], []))[1:]:
                for found in entry:
                    listing.setdefault(_folded(found), []).append(found)
        listing = self._listings[folder]
        matches = listing.get(_folded(name), [])
        if not matches and _UNDECODED.search(name):  # an accent in some old code page
            pattern = re.compile(_UNDECODED.sub("[^ -~]", re.escape(_folded(name))))
            matches = [found for key in listing if pattern.fullmatch(key) for found in listing[key]]
        return matches[0] if len(matches) == 1 else name


def _real(path: PathLike) -> Path:
    return Path(os.path.realpath(path))


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).lower()
