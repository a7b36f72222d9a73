"""`view`: choosing a backend, and running a viewer in it."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from vastmesh.core.axes import UpAxis
from vastmesh.core.cameras.camera import Camera, Size
from vastmesh.core.errors import InputError, install_line
from vastmesh.core.files import PathLike
from vastmesh.scene import PointStyle
from vastmesh.scene.opening import Source
from vastmesh.viewer.sources import path_of
from vastmesh.viewer.viewer import Viewer


def view(
    source: Source,
    camera: Camera | None = None,
    *,
    up: UpAxis | None = None,
    window: bool = False,
    serve: bool = False,
    port: int = 0,
    size: Size | None = None,
    watch: bool = False,
    title: str | None = None,
    max_error: float = 1.0,
    view: str = "shaded",
    cameras: PathLike | Iterable[Camera] | None = None,
    cameras_crs: Any = None,
    photos: PathLike | None = None,
    point_style: PointStyle | None = None,
    folders: Sequence[PathLike] = (),
    **renderer_options: Any,
) -> Any:
    """Look at a scene, an asset, a mesh, a terrain, or the file or URL of one.

    In a notebook it returns a widget. Elsewhere it opens a window, and once that is closed
    returns the `Viewer`, which still has its last `camera`, `picked` and `measured`.

    Args:
        camera: Where to start. By default everything is framed.
        up: "y" or "z". By default a scene's own, and otherwise y.
        window: Open a window even from a notebook, without waiting for it.
        serve: Print an address and show it there, in a browser, until interrupted.
        port: For `serve`, on 127.0.0.1. 0 takes a free one.
        size: Of the window or the widget, in logical pixels.
        watch: Reload the file, and the scene's assets, when they change.
        max_error, view: As for `Renderer.render`, to start with. A view may also be "depth",
            "normal", "instance" or "part".
        cameras: A set to show as frusta and to look through, or its path for `read_cameras`.
        cameras_crs: The `crs` that such a path is read with.
        photos: The folder of their photographs. By default they are sought beside that path.
        point_style: For clouds, in place of the scene's.
        folders: As for `vastmesh.open`.
        renderer_options: For `Renderer`: `budget`, `mesh_budget`, `adapter` and the rest.
    """
    path_of(source)  # A missing file is refused before any backend opens.
    if size is not None:
        size = Camera.look_at((0, 0, 1), (0, 0, 0), size=size).size
    options: dict[str, Any] = dict(
        renderer_options, up=up, watch=watch, title=title, max_error=max_error, view=view
    )
    options.update(cameras=cameras, cameras_crs=cameras_crs, photos=photos, folders=folders)
    make_viewer = partial(Viewer, source, camera, point_style=point_style, **options)
    if serve:
        with needing_extra("viewer"):
            from vastmesh.viewer.backends.browser import serve_page
        return serve_page(make_viewer, port, wait=not _is_notebook())
    if _is_notebook() and not window:
        with needing_extra("viewer"):
            from vastmesh.viewer.backends.notebook import ViewerWidget
        return ViewerWidget(make_viewer(), size)
    with needing_extra("viewer"):
        from vastmesh.viewer.backends.window import show_window
    return show_window(make_viewer, size)


@contextmanager
def needing_extra(name: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        message = f"{error.name} is missing: add the [{name}] extra with {install_line(name)}"
        raise InputError(message) from error


def _is_notebook() -> bool:
    shell = "IPython" in sys.modules and sys.modules["IPython"].get_ipython()
    return hasattr(shell, "kernel")
