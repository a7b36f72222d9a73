"""Rendering a set of views: claiming the folder, reporting progress, and the summary."""

import math
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from vastmesh.cli.batch.folder import View, claim_folder
from vastmesh.cli.batch.local import render_views
from vastmesh.cli.batch.remote import render_views_on
from vastmesh.cli.console import note, say
from vastmesh.cli.job import RenderJob, show_stats
from vastmesh.core.arrays import Array
from vastmesh.core.cameras.camera import Camera
from vastmesh.core.errors import warn
from vastmesh.core.terminal import progress_bar
from vastmesh.render import FrameStats

_LOG_INTERVAL_S = 10


def render_set(
    job: RenderJob,
    cameras: Sequence[Camera],
    folder: Path,
    suffixes: Mapping[str, str],
    sources: Sequence[Path],
    *,
    overwrite: bool,
    scheduler: str | None,
    stats: bool,
) -> None:
    """Render those of `cameras` that `folder` does not hold yet. No file of `sources` is lost."""
    started = time.perf_counter()
    with claim_folder(
        folder, cameras, suffixes, job.fingerprint(), sources, overwrite=overwrite
    ) as views:
        if views and scheduler:
            with _counter(len(views)) as count:
                for saved in render_views_on(scheduler, job, views, folder):
                    count(saved)
        elif views:
            _render_here(job, views, stats)
    kept = len(cameras) - len(views)
    seconds = time.perf_counter() - started
    resumed = f"; {kept:,} were already there" if kept else ""
    say(f"{folder}: {len(views):,} views rendered in {seconds:.1f} s{resumed}")


def warn_if_unseen(bounds: Array, cameras: Sequence[Camera]) -> None:
    """Warn of a set that is plainly in other coordinates than the model within `bounds`."""
    center, radius = bounds.mean(axis=0), float(np.linalg.norm(bounds[1] - bounds[0])) / 2
    if not any(_may_see(camera, center, radius) for camera in cameras):
        warn(
            f"none of the cameras sees the model, which lies around {_text(center)}, with the "
            f"first camera at {_text(cameras[0].position)}: they may be in different coordinates"
        )


def _may_see(camera: Camera, center: Array, radius: float) -> bool:
    """Return False only if a sphere is under a pixel wide, or outside the cone around the image."""
    offset = center - camera.position
    distance = float(np.linalg.norm(offset))
    if not distance > radius or camera.is_wide or camera.is_orthographic:
        return True
    corners = np.array([(0, 0), (0, 1), (1, 0), (1, 1)]) * camera.size - 0.5
    rays = camera.unproject(corners, distance=np.ones(4)) - camera.position
    forward = camera.world_to_camera[2, :3]
    angles = np.arccos((np.vstack([offset / distance, rays]) @ forward).clip(-1, 1))
    spread = math.asin(radius / distance)
    return 2 * spread * camera.K[0, 0] >= 1 and not angles[0] - spread > angles[1:].max()


def _text(point: Array) -> str:
    return "({:.7g}, {:.7g}, {:.7g})".format(*point)


def _render_here(job: RenderJob, views: Sequence[View], stats: bool) -> None:
    with job.renderer() as renderer:
        most_demanding: FrameStats | None = None
        with _counter(len(views)) as count, closing(render_views(job, renderer, views)) as saved:
            for drawn in saved:
                count(1)
                if most_demanding is None or drawn.needed_bytes > most_demanding.needed_bytes:
                    most_demanding = drawn
        if stats and most_demanding is not None:
            show_stats(most_demanding, renderer.stats)


@contextmanager
def _counter(total: int) -> Iterator[Callable[[int], None]]:
    """Yield a function that adds views to a progress bar, or in a log to an occasional line."""
    done, noted_s = 0, time.monotonic()

    def count(views: int) -> None:
        nonlocal done, noted_s
        done += views
        progress(f"rendering {total:,} views", done / total)
        if time.monotonic() - noted_s >= _LOG_INTERVAL_S and not sys.stderr.isatty():
            noted_s = time.monotonic()
            note(f"{done:,} of {total:,} views")

    with progress_bar() as progress:
        count(0)
        yield count
