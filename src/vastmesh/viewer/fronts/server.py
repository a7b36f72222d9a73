"""The web server: one page and its socket, on loopback, for whoever has the token."""

import asyncio
import base64
import hashlib
import logging
import queue
import secrets
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import parse_qs

import msgspec
from websockets.asyncio.server import ServerConnection, serve
from websockets.exceptions import ConnectionClosed
from websockets.frames import CloseCode
from websockets.http11 import Request, Response

from vastmesh.core.errors import InputError

_FRAMES_IN_FLIGHT = 2
_LOCAL_NAMES = ("127.0.0.1", "localhost")
_LARGEST_MESSAGE_BYTES = 4096

_Number = Annotated[float, msgspec.Meta(ge=-1e6, le=1e6)]
_Side = Annotated[int, msgspec.Meta(ge=1, le=8192)]

_quiet = logging.getLogger("vastmesh.viewer.server")
_quiet.setLevel(logging.CRITICAL)  # Or each connection that a browser opens and drops is logged.


class Message(msgspec.Struct):
    """All that a page may say."""

    event_type: Literal[
        "shown", "resize", "focus_out", "key_down", "key_up", "wheel",
        "pointer_down", "pointer_up", "pointer_move", "double_click",
    ]  # fmt: skip
    x: _Number = 0
    y: _Number = 0
    dx: _Number = 0
    dy: _Number = 0
    button: int = 0
    buttons: tuple[int, ...] = ()
    key: str = ""
    modifiers: tuple[str, ...] = ()
    size: tuple[_Side, _Side] = (1, 1)
    ratio: Annotated[float, msgspec.Meta(ge=0.2, le=8)] = 1


class _Client:
    def __init__(self) -> None:
        self.credit = _FRAMES_IN_FLIGHT
        self.wake = asyncio.Event()


class Server:
    """Listens from the moment it is made, and answers from a thread of its own.

    Each page is sent the newest frame whenever it has shown an earlier one, so a slow page
    skips frames and holds up no other.

    Attributes:
        messages: What pages said, checked.
        on_news: Called in the server's thread when a page has said or shown something.
    """

    def __init__(self, port: int) -> None:
        try:
            listener = socket.create_server(("127.0.0.1", port))
        except (OSError, OverflowError) as error:
            raise InputError(f"cannot listen on port {port}: {error}") from error
        self.messages: queue.SimpleQueue[Message] = queue.SimpleQueue()
        self.on_news: Callable[[], None] = lambda: None
        self._token = secrets.token_urlsafe(24)
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}/?token={self._token}"
        self._page, self._policy = _page()
        self._clients: tuple[_Client, ...] = ()
        self._frame, self._title = b"", ""
        self._publishing = threading.RLock()
        self._loop, self._closing = asyncio.new_event_loop(), asyncio.Event()
        self._thread = threading.Thread(
            target=self._loop.run_until_complete, args=[self._serve(listener)], daemon=True
        )
        self._thread.start()

    @property
    def is_wanted(self) -> bool:
        """Whether some page could take a frame now."""
        return any(client.credit for client in self._clients)

    def publish(self, image: bytes, title: str) -> None:
        """Replace the newest frame, a JPEG or a PNG."""
        with self._publishing:
            self._frame, self._title = image, title
        for client in self._clients:
            self._loop.call_soon_threadsafe(client.wake.set)

    def improve(self, image: bytes, better: bytes) -> None:
        """Publish `better` unless a frame has followed `image`. Any thread may call it."""
        with self._publishing:
            if self._frame is image:
                self.publish(better, self._title)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join(2)
        if not self._thread.is_alive():
            self._loop.close()

    async def _serve(self, listener: socket.socket) -> None:
        async with serve(
            self._converse,
            sock=listener,
            process_request=self._admit,
            compression=None,
            max_size=_LARGEST_MESSAGE_BYTES,
            server_header=None,
            open_timeout=5,
            close_timeout=1,
            ping_timeout=None,  # A slow link is no dead one.
            logger=_quiet,
        ):
            await self._closing.wait()

    def _admit(self, connection: ServerConnection, request: Request) -> Response | None:
        """Return a refusal, the page, or None to open the socket."""
        path, _, query = request.path.partition("?")
        token = "".join(parse_qs(query).get("token", []))
        host = ",".join(request.headers.get_all("Host"))
        # Any port will do, as a tunnel's may differ. Another name is a rebound domain's.
        is_local = host.partition(":")[0] in _LOCAL_NAMES
        is_own = request.headers.get_all("Origin") in ([], [f"http://{host}"])
        if not (
            secrets.compare_digest(token.encode(), self._token.encode()) and is_local and is_own
        ):
            return connection.respond(
                HTTPStatus.FORBIDDEN, "Open the whole address that vastmesh printed.\n"
            )
        if path != "/":
            return connection.respond(HTTPStatus.NOT_FOUND, "Not found.\n")
        if "Upgrade" in request.headers:
            return None
        response = connection.respond(HTTPStatus.OK, self._page)
        del response.headers["Content-Type"]
        response.headers.update(
            {
                "Content-Type": "text/html; charset=utf-8",
                "Content-Security-Policy": self._policy,
                "Cache-Control": "no-store",
                "Referrer-Policy": "no-referrer",
            }
        )
        return response

    async def _converse(self, connection: ServerConnection) -> None:
        client = _Client()
        self._clients += (client,)
        sending = asyncio.create_task(self._send_frames(connection, client))
        try:
            async for text in connection:
                message = msgspec.json.decode(text, type=Message)
                if message.event_type == "shown":
                    client.credit = min(client.credit + 1, _FRAMES_IN_FLIGHT)
                    client.wake.set()
                else:
                    self.messages.put(message)
                self.on_news()
        except msgspec.DecodeError:
            await connection.close(CloseCode.INVALID_DATA, "not an event")
        except ConnectionClosed:
            pass
        finally:
            sending.cancel()
            self._clients = tuple(other for other in self._clients if other is not client)
            self.messages.put(Message("focus_out"))

    async def _send_frames(self, connection: ServerConnection, client: _Client) -> None:
        sent, title = b"", ""
        with suppress(ConnectionClosed):
            while True:
                client.wake.clear()
                if self._title != title:
                    await connection.send(title := self._title)
                if client.credit and self._frame != sent:
                    client.credit -= 1
                    await connection.send(sent := self._frame)
                await client.wake.wait()


def _page() -> tuple[str, str]:
    """Return the page, and a policy under which its own script alone runs."""
    folder = Path(__file__).parent
    script = (folder / "page.js").read_text("utf-8")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = (
        f"default-src 'none'; script-src 'sha256-{digest}'; style-src 'unsafe-inline'; "
        "img-src data:; connect-src 'self'; frame-ancestors 'none'"
    )
    markup = (folder / "page.html").read_text("utf-8")
    return markup.replace("<script></script>", f"<script>{script}</script>"), policy
