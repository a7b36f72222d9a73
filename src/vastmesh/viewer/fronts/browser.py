"""The viewer in a browser, for a machine with no screen."""

from collections.abc import Callable
from contextlib import ExitStack
from threading import Thread
from typing import Any

from msgspec.structs import asdict
from rendercanvas.asyncio import loop
from rendercanvas.base import BaseCanvasGroup, BaseRenderCanvas

from vastmesh.core.arrays import Array
from vastmesh.formats.pictures import jpeg, png
from vastmesh.viewer.fronts.link import CANVAS_OPTIONS, link_remote, run
from vastmesh.viewer.fronts.server import Server
from vastmesh.viewer.viewer import Viewer

_POLL_S = 0.04
_LOSSLESS_AFTER_S = 0.5


def serve_page(make_viewer: Callable[[], Viewer], port: int) -> Viewer:
    """Print the address before anything is opened, and serve until interrupted."""
    with ExitStack() as resources:
        server = resources.enter_context(Server(port))
        print(server.url, flush=True)
        viewer = resources.enter_context(make_viewer())
        canvas = PageCanvas(server, viewer)
        link_remote(viewer, canvas, loop)
        run(canvas, loop, resources)
    return viewer


class PageCanvas(BaseRenderCanvas):  # type: ignore[misc]
    """Draws only when a page can take the frame. rendercanvas's http back end lets anyone in."""

    _rc_canvas_group = BaseCanvasGroup(loop)

    def __init__(self, server: Server, viewer: Viewer) -> None:
        # On demand, input would wait for one tick to be read and for another to be drawn. So the
        # scheduler always offers a frame, and the offer is held until there is a use for it.
        super().__init__(size=None, title=None, **CANVAS_OPTIONS | {"update_mode": "continuous"})
        self._server, self._viewer = server, viewer
        self._has_size = self._is_offered = False
        self._next_look: Any = None
        self._lossless: Any = None
        server.on_news = lambda: loop.call_soon_threadsafe(self._draw_if_useful)

    def _rc_gui_poll(self) -> None:
        while not self._server.messages.empty():
            message = self._server.messages.get()
            if message.event_type == "resize":
                self._size_info.set_physical_size(*message.size, message.ratio)
                self._viewer.resize(message.size, message.ratio)
                self._has_size = True
            elif message.event_type == "focus_out":
                self._events.flush()
                self._viewer.handle({"event_type": "focus_out"})
            else:
                self.submit_event(asdict(message))

    def _rc_get_present_info(self, present_methods: object) -> dict[str, Any]:
        return {"method": "bitmap", "formats": ["rgba-u8"]}

    def _rc_request_draw(self) -> None:
        self._is_offered = True
        self._draw_if_useful()

    def _draw_if_useful(self) -> None:
        if not self._is_offered or self.get_closed():
            return
        if self._next_look is not None:
            self._next_look.cancel()
        self._process_events()
        if self._has_size and self._server.is_wanted and self._viewer.needs_draw:
            self._is_offered = False
            self._time_to_draw()
        else:
            self._next_look = loop.call_later(_POLL_S, self._draw_if_useful)

    def _rc_request_paint(self) -> None:
        pass

    def _rc_present_bitmap(self, *, data: Any, **_: object) -> None:
        """Send JPEG while anything changes, and then the same picture without loss."""
        if self._lossless is not None:
            self._lossless.cancel()
        lossy = jpeg(data, full_chroma=False)
        self._server.publish(lossy, self._viewer.title)
        self._lossless = loop.call_later(_LOSSLESS_AFTER_S, self._send_lossless, data, lossy)

    def _send_lossless(self, pixels: Array, lossy: bytes) -> None:
        """In a thread, so that a user who moves on does not wait for it."""
        if not self._viewer.needs_draw:
            Thread(target=lambda: self._server.improve(lossy, png(pixels)), daemon=True).start()
