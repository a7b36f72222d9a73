"""Rendering views on this machine's GPU while threads encode the ones before."""

from collections import deque
from collections.abc import Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from vastmesh.cli.batch.folder import View
from vastmesh.cli.images import save_image
from vastmesh.cli.job import RenderJob
from vastmesh.core.cores import core_count
from vastmesh.core.sizes import MIB
from vastmesh.render import Frame, FrameStats, Renderer

_BACKLOG_BYTES = 512 * MIB
_BACKLOG_VIEWS = 128


def render_views(
    job: RenderJob, renderer: Renderer, views: Sequence[View]
) -> Generator[FrameStats, None, None]:
    """Render and save `views`, yielding each one's stats once its files are on disk."""
    outputs = [name for name in job.outputs if any(name in view.files for view in views)]
    cameras = (view.camera for view in views)
    frames = renderer.render_many(
        job.scene, cameras, outputs=outputs, **job.frame_options._asdict()
    )
    backlog: deque[tuple[Future[FrameStats], int]] = deque()
    backlog_bytes = 0
    # The spare threads are for those that wait on the disk.
    encoders = ThreadPoolExecutor(core_count() + 2, "vastmesh-encode")
    try:
        for view, frame in zip(views, frames, strict=True):
            size_bytes = sum(pixels.nbytes for pixels in frame.images.values())
            backlog.append((encoders.submit(_save, view, frame), size_bytes))
            backlog_bytes += size_bytes
            while backlog and (
                backlog[0][0].done()
                or backlog_bytes > _BACKLOG_BYTES
                or len(backlog) > _BACKLOG_VIEWS
            ):
                saved, size_bytes = backlog.popleft()
                backlog_bytes -= size_bytes
                yield saved.result()
        for saved, _ in backlog:
            yield saved.result()
    finally:
        encoders.shutdown(cancel_futures=True)


def _save(view: View, frame: Frame) -> FrameStats:
    for output, file in view.files.items():
        save_image(file, frame.images[output])
    return frame.stats
