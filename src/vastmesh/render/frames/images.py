"""From a lane's targets to the arrays of a result."""

import math
from collections.abc import Iterator, Mapping
from concurrent.futures import Executor, wait
from typing import Any, NamedTuple

import numpy as np

from vastmesh.core.arrays import Array
from vastmesh.core.errors import InputError
from vastmesh.core.sizes import MIB
from vastmesh.cuda import CudaTarget
from vastmesh.gpu import Buffer, mapped_frames
from vastmesh.gpu.readback import Readback, Readbacks
from vastmesh.render.outputs import OUTPUTS
from vastmesh.render.views import MAX_BAND_WIDTH, Window

_LEAST_LENT_BYTES = MIB // 2
_BAND_BYTES = 2 * MIB
_MOST_BANDS = 8


class Piece(NamedTuple):
    """The same window of some views."""

    views: slice
    window: Window
    drawn: Window
    """That the targets hold: the window and any margin around it."""

    @property
    def drawn_shape(self) -> tuple[int, int, int]:
        return self.views.stop - self.views.start, self.drawn.height, self.drawn.width


class Images:
    """Each output as one (views, height, width, …) array, put together from views and windows.

    Where it can be lent, that is the mapped memory that the GPU copies every piece into. Otherwise
    each piece has a read-back of its own, and is copied on from there while the next is drawn.
    """

    def __init__(
        self,
        outputs: tuple[str, ...],
        view_count: int,
        size: tuple[int, int] | tuple[int],
        readbacks: Readbacks,
        threads: Executor,
        cuda: CudaTarget | None = None,
    ) -> None:
        """A `size` of one number is that of a table, which comes as a window of one row."""
        self._view_count, self._size, self._shape = (
            view_count,
            (*size, 1)[:2],
            (view_count, *size[::-1]),
        )
        self._readbacks, self._threads, self._cuda = readbacks, threads, cuda
        self._arrays: dict[str, Any] = {}
        self._arriving: tuple[Readback, Piece] | None = None
        sizes = _sizes(outputs, math.prod(self._shape))
        size_bytes = sum(sizes.values())
        has_whole_rows = size[0] <= MAX_BAND_WIDTH and not any(
            row % 4 for row in _sizes(outputs, size[0]).values()
        )
        is_lent = size_bytes >= _LEAST_LENT_BYTES and has_whole_rows and not cuda
        is_lent = is_lent and mapped_frames.can_lend(readbacks.device, size_bytes)
        self._whole = readbacks.reserve(sizes) if is_lent else None

    def receive(self, targets: Mapping[str, Buffer], piece: Piece) -> Iterator[Readback]:
        """The steps of a stage, which copies a piece from these targets."""
        if self._whole is None:
            sizes = _sizes(tuple(targets), math.prod(piece.drawn_shape))
            readback = self._readbacks.start({n: (targets[n], size) for n, size in sizes.items()})
            yield readback
            self._take_arriving()
            self._arriving = readback, piece
            return
        commands = self._readbacks.device.commands()
        for name, target in targets.items():
            for start, span in self._runs(name, piece):
                self._whole.copy(commands, name, start, target, span)
        commands.submit()

    def complete(self) -> dict[str, Any]:
        if (whole := self._whole) is not None:
            self._whole, image = None, Window(0, 0, *self._size)
            everything = Piece(slice(0, self._view_count), image, image)
            if whole.lend():
                shaped = self._shaped(whole, everything).items()
                self._arrays = {
                    name: array.reshape(*self._shape, *array.shape[3:]) for name, array in shaped
                }
                whole.release()
            else:
                self._arriving = whole, everything
        self._take_arriving()
        return self._arrays

    def _take_arriving(self) -> None:
        if self._arriving is None:
            return
        (readback, piece), self._arriving = self._arriving, None
        views, (x, y, width, height), drawn = piece
        if self._cuda:
            self._cuda.register(readback)
        for name, source in self._shaped(readback, piece).items():
            pixel = OUTPUTS[name].pixel
            if name not in self._arrays:
                self._arrays[name] = self._empty(pixel)
            if not self._cuda:
                images = self._arrays[name].reshape(-1, *self._size[::-1], *pixel.shape)
                inner = source[:, y - drawn.y :, x - drawn.x :][:, :height, :width]
                self._copy(images[views, y : y + height, x : x + width], inner)
                continue
            for start, span in self._runs(name, piece):
                self._cuda.copy(self._arrays[name], start, source.ravel().view(np.uint8)[span])
        readback.release()

    def _runs(self, name: str, piece: Piece) -> Iterator[tuple[int, slice]]:
        """Yield the runs of a piece's bytes that lie together in the result, after their starts."""
        (width, height), pixel_bytes = self._size, OUTPUTS[name].pixel.itemsize
        views, window, drawn = piece
        row_count = (views.stop - views.start) * window.height
        step = 1 if window.width < width else window.height if window.height < height else row_count
        for row in range(0, row_count, step):
            view, y = divmod(row, window.height)
            first = ((views.start + view) * height + window.y + y) * width + window.x
            own = (view * drawn.height + window.y - drawn.y + y) * drawn.width + window.x - drawn.x
            end = own + step * window.width
            yield first * pixel_bytes, slice(own * pixel_bytes, end * pixel_bytes)

    def _shaped(self, readback: Readback, piece: Piece) -> dict[str, Array]:
        shape = piece.drawn_shape
        return {
            name: raw.view(OUTPUTS[name].pixel.base).reshape(*shape, *OUTPUTS[name].pixel.shape)
            for name, raw in readback.wait().items()
        }

    def _empty(self, pixel: np.dtype[np.generic]) -> Any:
        width, height = self._size
        try:
            return (self._cuda or np).empty(self._shape, pixel)
        except MemoryError as error:
            images = "an image" if self._view_count == 1 else f"a batch of {self._view_count:,}"
            raise InputError(f"{images} of {width} × {height} does not fit in memory") from error

    def _copy(self, target: Array, source: Array) -> None:
        """One core copies more slowly than the bus delivers, so large images go in bands."""
        bands = min(source.nbytes // _BAND_BYTES, _MOST_BANDS)
        if bands < 2:
            target[...] = source
            return
        axis = int(len(source) < bands)
        parts = (np.array_split(array, bands, axis) for array in (target, source))
        copies = [self._threads.submit(np.copyto, *band) for band in zip(*parts, strict=True)]
        wait(copies)  # Nothing may still read the mapping when it is released.
        for copy in copies:
            copy.result()


def _sizes(outputs: tuple[str, ...], pixel_count: int) -> dict[str, int]:
    return {name: pixel_count * OUTPUTS[name].pixel.itemsize for name in outputs}
