"""Joins a viewer to a rendercanvas canvas."""

from collections.abc import Callable
from contextlib import ExitStack
from signal import SIGINT, getsignal, signal
from threading import current_thread, main_thread
from typing import Any

from rendercanvas.utils.asyncs import sleep

from vastmesh.viewer.painter import Phase
from vastmesh.viewer.viewer import Event, Viewer

CANVAS_OPTIONS: dict[str, Any] = {"update_mode": "ondemand", "max_fps": 60}
_POLL_S = 0.04


def link(viewer: Viewer, canvas: Any, loop: Any, show_picture: Callable[[], None]) -> None:
    """Pass the canvas's events to the viewer, and call `show_picture` when it needs a draw."""

    def request_if_needed() -> None:
        if viewer.needs_draw:
            canvas.request_draw()

    def handle(event: Event) -> None:
        viewer.handle(event)
        request_if_needed()

    def draw() -> None:
        viewer.resize(canvas.get_physical_size(), canvas.get_pixel_ratio())
        was_needed = viewer.needs_draw
        show_picture()
        # A tick that was not asked for only reads input, which would halve a drag's frame rate.
        if viewer.needs_draw or (was_needed and viewer.painter.phase is Phase.MOVING):
            canvas.request_draw()

    async def notice_changes() -> None:
        """Timers, reloads and edits of the scene come with no event."""
        while not (canvas.get_closed() or viewer.is_closed):
            request_if_needed()
            await sleep(_POLL_S)
        canvas.close()

    kinds = "pointer_down pointer_up pointer_move double_click wheel key_down key_up"
    canvas.add_event_handler(handle, *kinds.split())
    canvas.request_draw(draw)
    loop.add_task(notice_changes)


def link_remote(viewer: Viewer, canvas: Any, loop: Any) -> None:
    """Motion is sent in logical pixels: on a dense screen, a quarter of the bytes."""
    context = canvas.get_bitmap_context()

    def show_picture() -> None:
        context.set_bitmap(viewer.draw(logical_in_motion=True).flattened())

    link(viewer, canvas, loop, show_picture)


def run(canvas: Any, loop: Any, resources: ExitStack) -> None:
    """Run until the canvas is closed, which Ctrl+C does too.

    Where an event loop is running already, as in a notebook, return at once. The canvas then
    takes `resources` over, and closes them with itself.
    """

    def close_between_frames() -> None:
        """rendercanvas's own handler closes in the middle of one, and may not wake the loop."""
        if callable(getsignal(SIGINT)) and current_thread() is main_thread():
            signal(SIGINT, lambda *_: loop.call_soon_threadsafe(canvas.close))

    resources.callback(canvas.close)
    start = loop.call_soon(close_between_frames)
    loop.run()  # It puts the earlier signal handler back.
    start.cancel()
    if not canvas.get_closed():
        kept = resources.pop_all()
        canvas.add_event_handler(lambda _: kept.close(), "close")
