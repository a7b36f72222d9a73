"""A terrain's samples, in memory or read by blocks, and the triangles between them."""

from abc import ABC, abstractmethod

import numpy as np

from vastmesh.core.arrays import Array
from vastmesh.world.caching import BLOCK_CACHE_BYTES, cached_block
from vastmesh.world.rasters.grid import Shape, Window, window_around
from vastmesh.world.rasters.warp import Warp

BLOCK_SAMPLES = 512


class Heights(ABC):
    """Floats on a grid, with NaN at holes. Any thread may read them."""

    shape: Shape
    dtype: np.dtype[np.floating]
    beyond: "Heights | None" = None
    """On the same grid, the ground of a terrain and its neighbours together."""

    @property
    def own(self) -> Window:
        """The terrain's own samples, without the margin that it has for its neighbours."""
        return Window.whole(self.shape)

    @property
    def cache_key(self) -> object:
        """JSON values that differ whenever the samples may, or None if they are not worth one."""
        return None

    @abstractmethod
    def read(self, window: Window) -> Array:
        """Return a copy of a window that lies inside the grid."""

    def scan(self, window: Window) -> Array:
        """Like `read`, for a pass over the whole grid."""
        return self.read(window)

    def interpolated(self, rows: Array, columns: Array) -> Array:
        """Return heights on the triangles at (N,) fractional indices; NaN where there are none."""
        heights, whole = np.full(len(rows), np.nan), Window.whole(self.shape)
        near = np.flatnonzero(
            (rows > -1) & (rows < whole.bottom) & (columns > -1) & (columns < whole.right)
        )
        tops, lefts = (each[near].astype(np.int64) for each in (rows, columns))
        keys = tops // BLOCK_SAMPLES << 32 | lefts // BLOCK_SAMPLES
        order = np.argsort(keys)
        for run in np.split(order, np.flatnonzero(np.diff(keys[order], prepend=-1)))[1:]:
            points = near[run]
            window = window_around(np.array([lefts[run], tops[run]]), 1) & whole
            held = HeldHeights(self.read(window))
            heights[points] = held.in_window(window, rows[points], columns[points])
        return heights


class HeldHeights(Heights):
    def __init__(self, samples: Array) -> None:
        samples.flags.writeable = False
        self.samples = samples
        self.shape, self.dtype = samples.shape, samples.dtype

    def read(self, window: Window) -> Array:
        return self.samples[window.slices].copy()

    def interpolated(self, rows: Array, columns: Array) -> Array:
        return self.in_window(self.own, rows, columns)

    def in_window(self, window: Window, rows: Array, columns: Array) -> Array:
        """Like `interpolated`, for samples that are this window of a larger grid."""
        from vastmesh.world.terrain.interpolation import interpolate  # It imports numba.

        heights = np.empty(len(rows))
        interpolate(self.samples, window.top, window.left, rows, columns, heights)
        return heights


class BlockHeights(Heights):
    """Makes whole blocks, and keeps the latest."""

    def __init__(self, shape: Shape, dtype: np.dtype[np.floating]) -> None:
        self.shape, self.dtype = shape, dtype
        self._whole = Window.whole(self.shape)
        self._token = object()

    @abstractmethod
    def _make(self, window: Window) -> Array:
        """Return a window's samples, which do not depend on the window."""

    def read(self, window: Window) -> Array:
        samples = np.empty(window.shape, self.dtype)
        for block in window.tiles(BLOCK_SAMPLES, BLOCK_SAMPLES):
            shared = block & window
            samples[shared.within(window)] = self._block(block)[shared.within(block)]
        return samples

    def scan(self, window: Window) -> Array:
        """Read the window in one piece, and keep its blocks only if all the terrain's fit."""
        samples = self._make(window)
        if self.shape[0] * self.shape[1] * self.dtype.itemsize <= BLOCK_CACHE_BYTES:
            for block in window.tiles(BLOCK_SAMPLES, BLOCK_SAMPLES):
                if block & window == block & self._whole:
                    cached_block(
                        (self._token, block), samples[(block & window).within(window)].copy
                    )
        return samples

    def _block(self, block: Window) -> Array:
        return cached_block((self._token, block), lambda: self._make(block & self._whole))


class StreamedHeights(BlockHeights):
    def __init__(self, warp: Warp, dtype: np.dtype[np.floating]) -> None:
        super().__init__(warp.grid.shape, dtype)
        self.warp = warp

    @property
    def cache_key(self) -> object:
        return self.warp.cache_key

    def _make(self, window: Window) -> Array:
        samples: Array = self.warp.read(window)[0].astype(self.dtype, copy=False)
        return samples
