"""Taking a view out of the viewer: as a picture, as a camera, or as a command that draws it."""

import itertools
import os
import shlex
from pathlib import Path

from vastmesh.asset import is_url
from vastmesh.core.cameras.camera import Size
from vastmesh.core.cores import core_count
from vastmesh.core.errors import FileError, InputError
from vastmesh.core.files import atomic_write, prepare_output
from vastmesh.core.sizes import parse_image_size
from vastmesh.formats.pictures import png
from vastmesh.scene.map_files import MapFiles, is_elevation_file
from vastmesh.scene.opening import is_scene_file
from vastmesh.scene.point_style import PointStyle
from vastmesh.viewer.refinement import SMOOTH_SAMPLES, Subject
from vastmesh.viewer.tools.photographs import PhotoView
from vastmesh.viewer.workspace import Workspace

_MOST_PIXELS = 100_000_000
_VIEW_OPTIONS = {
    "shaded": "",
    "unlit": "--unlit",
    **{name: f"--view {name}" for name in ("clusters", "lod", "triangles")},
}
"""The views that `vastmesh render` has too."""


def picture_size(workspace: Workspace, screen_size: Size) -> Size:
    if not workspace.settings.picture_size.strip():
        return screen_size
    width, height = parse_image_size(workspace.settings.picture_size, "The picture's size")
    if not 0 < width * height <= _MOST_PIXELS:
        raise InputError(f"The picture must have from 1 to {_MOST_PIXELS:,} pixels")
    return width, height


def picture(workspace: Workspace, screen_size: Size) -> bytes:
    """Return the finished picture as a PNG file, without the marks."""
    subject = workspace.subject(picture_size(workspace, screen_size))
    samples, wait = _samples(workspace, subject), subject.shading != "residency"
    frame = subject.render(workspace.renderer, workspace.stage, subject.size, samples, wait=wait)
    pixels, _ = workspace.look().compose(frame, subject, workspace.outline)
    return png(pixels, core_count())


def numbered_name(number: int) -> str:
    return f"vastmesh-{number:03}.png"


def write_numbered(data: bytes) -> Path:
    """Write a picture under the first free number in the current folder."""
    try:
        folder = Path.cwd()
    except OSError as error:
        raise FileError(f"cannot write in the current folder: {error.strerror}") from error
    paths = (folder / numbered_name(number) for number in itertools.count(1))
    path = next(each for each in paths if not os.path.lexists(each))
    prepare_output(path, overwrite=False)
    with atomic_write(path) as file:
        file.write(data)
    return path


def camera_text(workspace: Workspace, screen_size: Size) -> str:
    """Return a call that Python and `vastmesh render --camera` both take."""
    size = picture_size(workspace, screen_size)
    viewpoint = workspace.subject(size).viewpoint
    if isinstance(viewpoint, PhotoView):
        return f"vm.{viewpoint.camera(size)!r}".replace("lens=", "lens=vm.")
    return viewpoint.as_python(workspace.controller.focus_distance(), size)


def render_command(workspace: Workspace, screen_size: Size) -> str | None:
    """Return a command that draws this view, unless it shows what the command cannot."""
    source, settings = workspace.source, workspace.settings
    if not isinstance(source, str | os.PathLike) or settings.view not in _VIEW_OPTIONS:
        return None
    location, up = os.fspath(source), workspace.stage.snapshot().up
    others = source.options() if isinstance(source, MapFiles) else []
    if any(is_url(each) and ("?" in each or "@" in each) for each in (location, *others)):
        return None  # The URL may hold a secret.
    if is_scene_file(location) and up != workspace.stage.scene.up:
        return None
    samples = _samples(workspace, workspace.subject(screen_size))
    style = workspace.stage.overrides.point_style
    if style and (style.limits or not isinstance(style.colormap, str | None)):
        return None
    names_up = is_elevation_file(location) or (
        not is_scene_file(location) and (up == "z" or workspace.stage.snapshot().batches.clouds)
    )
    words = [
        "vastmesh render",
        shlex.quote(f"./{location}" if location.startswith("-") else location),
        *map(shlex.quote, others),
        *(f"--folder {shlex.quote(os.fspath(folder))}" for folder in workspace.folders),
        f"--up {up}" * bool(names_up),
        *(_point_options(style) if style else ()),
        _VIEW_OPTIONS[settings.view],
        f"--max-error {settings.max_error:g}" * (settings.max_error != 1),
        f"--samples {samples}" * (samples > 1),
        f'--camera "{camera_text(workspace, screen_size)}" -o view.png',
    ]
    return " ".join(filter(None, words))


def _point_options(style: PointStyle) -> list[str]:
    given = {"point-pixels": style.size_px, "point-size": style.size, "eye-dome": style.eye_dome}
    return [
        f"--color-by {style.color}",
        f"--colormap {shlex.quote(str(style.colormap))}" * bool(style.colormap),
        *(f"--hide-class {kind}" for kind in style.hidden_classes),
        *(f"--{name} {value:g}" for name, value in given.items() if value is not None),
    ]


def _samples(workspace: Workspace, subject: Subject) -> int:
    return SMOOTH_SAMPLES if subject.can_smooth and not workspace.renderer.device.is_cpu else 1
