"""Choosing cameras by name, and rendering a path through them to an MP4."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from vastmesh.cli.console import say
from vastmesh.cli.job import RenderJob
from vastmesh.core.arrays import number_in
from vastmesh.core.cameras.camera import Camera
from vastmesh.core.cameras.paths import camera_path
from vastmesh.core.errors import InputError
from vastmesh.core.files import prepare_output
from vastmesh.core.terminal import progress_bar
from vastmesh.exports.video import import_av, write_video
from vastmesh.render import Frame
from vastmesh.scene import Scene

_FPS = 30.0
_SECONDS_A_LEG = 3
_MAX_FRAMES = 10**6


def named_camera(scene: Scene, name: str) -> Camera:
    if name not in scene.cameras:
        known = f", only {', '.join(map(repr, scene.cameras))}" if scene.cameras else ""
        raise InputError(f"--camera: the scene has no camera named {name!r}{known}")
    return scene.cameras[name]


def checked_start(path: Path, fps: float | None) -> float:
    """Refuse now what would fail after opening the scene. Return the frames a second."""
    import_av()
    prepare_output(path)
    return number_in(_FPS if fps is None else fps, "--fps", 0.01, 1000)


def flight(scene: Scene, keys: Sequence[Camera], seconds: float | None, fps: float) -> list[Camera]:
    """Return a camera for each frame of a path through `keys`, or else through the scene's own."""
    keys = keys or list(scene.cameras.values())
    if len(keys) < 2:
        raise InputError("a video needs --camera twice or more, --cameras, or --orbit")
    seconds = _SECONDS_A_LEG * (len(keys) - 1) if seconds is None else seconds
    count = round(number_in(seconds, "--seconds", 0, _MAX_FRAMES / fps) * fps)
    return camera_path(keys, max(count, 2), scene.up)


def render_video(job: RenderJob, cameras: Sequence[Camera], path: Path, fps: float) -> None:
    """The scene's time runs on in seconds, so its wind blows."""
    start_s = job.scene.time

    def timed() -> Iterator[Camera]:
        for number, camera in enumerate(cameras):
            job.scene.time = start_s + number / fps
            yield camera if camera.size == cameras[0].size else camera.resized(cameras[0].size)

    def counted(frames: Iterator[Frame]) -> Iterator[Frame]:
        for number, frame in enumerate(frames, 1):
            yield frame
            progress(f"rendering {len(cameras):,} frames", number / len(cameras))

    with job.renderer() as renderer, progress_bar() as progress:
        frames = renderer.render_many(job.scene, timed(), "color", **job.frame_options._asdict())
        count = write_video(path, counted(frames), fps)
    say(f"{path}: {count:,} frames, {count / fps:.1f} s")
