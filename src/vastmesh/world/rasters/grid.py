"""Where pixels lie on a map, and windows of them."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from vastmesh.core.arrays import Array

if TYPE_CHECKING:
    from pyproj import CRS

Shape = tuple[int, int]
"""Rows and columns."""


class Window(NamedTuple):
    """Rows `top` to before `bottom`, and columns `left` to before `right`."""

    top: int
    bottom: int
    left: int
    right: int

    @classmethod
    def whole(cls, shape: Shape) -> "Window":
        return cls(0, shape[0], 0, shape[1])

    @property
    def shape(self) -> Shape:
        return max(self.bottom - self.top, 0), max(self.right - self.left, 0)

    @property
    def is_empty(self) -> bool:
        return 0 in self.shape

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    def __and__(self, other: "Window") -> "Window":
        top, left = max(self.top, other.top), max(self.left, other.left)
        return Window(top, min(self.bottom, other.bottom), left, min(self.right, other.right))

    def grown(self, margin: int) -> "Window":
        top, bottom, left, right = self
        return Window(top - margin, bottom + margin, left - margin, right + margin)

    def relative_to(self, outer: "Window") -> "Window":
        """Return it counted from the first row and column of another."""
        top, bottom, left, right = self
        return Window(top - outer.top, bottom - outer.top, left - outer.left, right - outer.left)

    def within(self, outer: "Window") -> tuple[slice, slice]:
        """Return where it lies in an array that holds `outer`."""
        return self.relative_to(outer).slices

    def tiles(self, rows: int, columns: int) -> Iterator["Window"]:
        """Yield the whole tiles that it touches, of a tiling that starts at row and column 0."""
        for top in range(self.top // rows * rows, self.bottom, rows):
            for left in range(self.left // columns * columns, self.right, columns):
                yield Window(top, top + rows, left, left + columns)


class Grid(NamedTuple):
    """A lattice of pixels on a map. Whole pixel coordinates are the centres of pixels."""

    crs: "CRS | None"
    map_from_pixel: Array
    """(2, 3): from (column, row, 1)."""
    shape: Shape

    @classmethod
    def north_up(
        cls, crs: "CRS | None", first: Array | tuple[float, float], cell: Array, shape: Shape
    ) -> "Grid":
        """Take the first pixel's centre, and the distances between columns and between rows."""
        matrix = np.array([[cell[0], 0, first[0]], [0, -cell[1], first[1]]], np.float64)
        return cls(crs, matrix, (int(shape[0]), int(shape[1])))

    @property
    def cell(self) -> Array:
        """The distances between columns and between rows."""
        lengths: Array = np.hypot(*self.map_from_pixel[:, :2])
        return lengths

    @property
    def key(self) -> list[object]:
        """JSON values that differ whenever the grid does."""
        return [self.crs and self.crs.to_wkt(), self.map_from_pixel.tolist(), self.shape]

    def to_map(self, columns: Array | float, rows: Array | float) -> Array:
        return np.array([a * columns + b * rows + c for a, b, c in self.map_from_pixel])

    def to_pixels(self, x: Array | float, y: Array | float) -> Array:
        """Return (2, ...) columns and rows. A longitude counts as the one nearest the grid."""
        if self.crs and self.crs.is_geographic:
            turn = 2 * np.pi / self.crs.axis_info[0].unit_conversion_factor
            middle = self.to_map((self.shape[1] - 1) / 2, (self.shape[0] - 1) / 2)[0]
            x = x - np.rint((x - middle) / turn) * round(turn)
        dx, dy = x - self.map_from_pixel[0, 2], y - self.map_from_pixel[1, 2]
        return np.array([a * dx + b * dy for a, b in np.linalg.inv(self.map_from_pixel[:, :2])])

    def cut(self, window: Window, factor: int = 1) -> "Grid":
        """Return a window as a grid, in pixels `factor` times as large."""
        first = self.to_map(window.left + (factor - 1) / 2, window.top + (factor - 1) / 2)
        matrix = np.column_stack([self.map_from_pixel[:, :2] * factor, first])
        rows, columns = window.shape
        return Grid(self.crs, matrix, (-(-rows // factor), -(-columns // factor)))

    def resized(self, shape: Shape) -> "Grid":
        """Return another number of pixels from the same first centre to the same last."""
        scale = (np.subtract(self.shape, 1) / np.subtract(shape, 1))[::-1]
        return Grid(self.crs, self.map_from_pixel * [*scale, 1], shape)


def probes(window: Window, count: int = 33) -> Array:
    """Return (2, count, count) columns and rows, evenly between a window's outer edges."""
    columns = np.linspace(window.left, window.right, count) - 0.5
    return np.array(np.meshgrid(columns, np.linspace(window.top, window.bottom, count) - 0.5))


def window_around(pixels: Array, margin: int) -> Window:
    """Return the window that holds (2, ...) columns and rows, leaving out NaNs."""
    known = pixels.reshape(2, -1)[:, np.isfinite(pixels).all(axis=0).ravel()]
    if not known.size:
        return Window(0, 0, 0, 0)
    (left, top), (right, bottom) = np.floor(known.min(axis=1)), np.ceil(known.max(axis=1))
    return Window(int(top), int(bottom) + 1, int(left), int(right) + 1).grown(margin)
