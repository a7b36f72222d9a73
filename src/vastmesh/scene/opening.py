"""A scene from whatever a user has: a scene, a model, or the file or URL of either."""

import os

from vastmesh.asset import is_url
from vastmesh.bake import open as open_model
from vastmesh.core.axes import UpAxis
from vastmesh.core.files import PathLike
from vastmesh.scene.content import Content
from vastmesh.scene.scene import Scene

Source = Scene | Content | PathLike


def is_scene_file(path: PathLike) -> bool:
    name = os.fspath(path)
    return name.lower().endswith(".json") and not is_url(name)


def scene_of(source: Source, up: UpAxis | None) -> Scene:
    """A model file is baked to the cache if need be. A scene keeps its own up axis."""
    if isinstance(source, Scene):
        return source
    if isinstance(source, str | os.PathLike):
        if is_scene_file(source):
            return Scene.load(source)
        source = open_model(source)
    scene = Scene(up or "y")
    scene.add(source)
    return scene
