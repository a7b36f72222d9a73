"""Noticing when the files behind a scene change."""

import queue
import threading
from collections.abc import Iterable
from pathlib import Path

from vastmesh.asset import Asset
from vastmesh.bake.cache import stamps_of
from vastmesh.bake.scratch import Stamp, stamp
from vastmesh.core.errors import VastmeshError
from vastmesh.formats import MODEL_SUFFIXES
from vastmesh.scene import Scene
from vastmesh.scene.opening import scene_of
from vastmesh.world import Terrain

_POLL_S = 0.4


class Watcher:
    """Opens a file again when it or a side file has changed, and reloads assets. In a thread.

    Attributes:
        news: The scene after each reload, or the error that prevented one.
    """

    def __init__(self, path: Path | None) -> None:
        """Call it before the file is opened, so that a change during its bake counts."""
        self.news: queue.SimpleQueue[Scene | VastmeshError] = queue.SimpleQueue()
        self._path = path
        self._opened = self._seen = _stamps([path] if path else [])
        self._complaint = ""
        self._stop = threading.Event()

    def start(self, scene: Scene) -> None:
        self._follow(scene)
        threading.Thread(target=self._run, name="vastmesh-watch", daemon=True).start()

    def close(self) -> None:
        self._stop.set()

    def _follow(self, scene: Scene) -> None:
        self._scene = scene
        if self._path is not None:
            self._opened = _side_files(self._path, scene) | {self._path: self._opened[self._path]}

    def _run(self) -> None:
        while not self._stop.wait(_POLL_S):
            try:
                if self._reload():
                    self._complaint = ""
                    self.news.put(self._scene)
            except VastmeshError as error:
                if str(error) != self._complaint:
                    self._complaint = str(error)
                    self.news.put(error)

    def _reload(self) -> bool:
        before, self._seen = self._seen, _stamps(self._opened)
        if self._seen != before or (self._path and not self._path.exists()):
            return False  # Something is still being written.
        if self._seen == self._opened:
            return self._scene.reload() > 0
        assert self._path is not None
        self._opened, self._complaint = self._seen, ""
        self._follow(scene_of(self._path, self._scene.up))
        return True


def _stamps(paths: Iterable[Path]) -> dict[Path, Stamp]:
    return {path: stamp(path) for path in paths}


def _side_files(path: Path, scene: Scene) -> dict[Path, Stamp]:
    """Return the stamps that the cache took of a model's files, or those of heightmaps."""
    contents = [batch.content for batch in scene.batches]
    if path.suffix.lower() in MODEL_SUFFIXES and isinstance(baked := contents[0], Asset):
        return {Path(str(each[0])): each for each in stamps_of(baked)}
    return _stamps(each.source for each in contents if isinstance(each, Terrain) and each.source)
