"""Cameras as the shaders see them. Float64 ends here: the GPU works relative to each eye."""

import math
from collections.abc import Sequence
from functools import cached_property, lru_cache
from operator import sub
from typing import Any, NamedTuple, TypeVar

import numpy as np

from vastmesh.core.arrays import Array
from vastmesh.core.cameras.camera import Camera
from vastmesh.core.cameras.camera_array import CameraArray
from vastmesh.core.cameras.poses import Vector, inverse
from vastmesh.core.errors import InputError
from vastmesh.gpu.device import STORAGE, UNIFORM, Buffer
from vastmesh.gpu.scratch import Scratch
from vastmesh.render.records import MAX_VIEWS, VIEW, pack_view
from vastmesh.scene import Wind

Real = TypeVar("Real", float, Array)

MAX_BAND_WIDTH = 1 << 14
"""An image up to this wide is drawn in whole rows, which lie together in its arrays."""
_MAX_WINDOW_PIXELS = 1 << 23
_MAX_WINDOW_SIDE = 4096
_FIRST_WORDS = {name: field[1] // 4 for name, field in (VIEW.fields or {}).items()}
_SPLITTER = 2.0**29 + 1
"""Veltkamp's, which leaves a float64 the 24 bits that a float32 holds."""


class Window(NamedTuple):
    """The part of an image that one pass draws."""

    x: int
    y: int
    width: int
    height: int

    @property
    def size(self) -> tuple[int, int]:
        return self.width, self.height

    def grown(self, margin: int, image_size: tuple[int, int]) -> "Window":
        left, top = max(self.x - margin, 0), max(self.y - margin, 0)
        right = min(self.x + self.width + margin, image_size[0])
        bottom = min(self.y + self.height + margin, image_size[1])
        return Window(left, top, right - left, bottom - top)


@lru_cache(maxsize=16)
def windows_of(size: tuple[int, int], most_pixels: int, margin: int = 0) -> tuple[Window, ...]:
    """Cover an image with windows of about equal size, that each have room to grow by a margin."""
    width, height = size
    across = width if width <= MAX_BAND_WIDTH else -(-width // -(-width // _MAX_WINDOW_SIDE))
    grown = min(across + 2 * margin, width)
    most_rows = min(min(most_pixels, _MAX_WINDOW_PIXELS) // grown, _MAX_WINDOW_SIDE)
    if height > most_rows:
        most_rows -= 2 * margin
    down = -(-height // -(-height // most_rows))
    return tuple(
        Window(x, y, min(across, width - x), min(down, height - y))
        for y in range(0, height, down)
        for x in range(0, width, across)
    )


def eyes_of(cameras: Sequence[Camera]) -> Array:
    """Return the (V, 3) positions of a few cameras or of a `CameraArray`."""
    if isinstance(cameras, CameraArray):
        return cameras.position
    return np.array([camera.position for camera in cameras])


def wind_angle_at(wind: Wind, time: float | Array) -> float | Array:
    return wind.frequency * time % 1 * math.tau


def split_float(values: Real) -> tuple[Real, Real]:
    """Return values that float32 holds, and what they lack of the given ones."""
    scaled = values * _SPLITTER
    high = scaled - (scaled - values)
    return high, values - high


def _view_fields(
    K: Any, pose: Any, eye: Any, window: Window, shift: tuple[float, float], viewer: Vector | None
) -> dict[str, Any]:
    """Return the flat fields of `VIEW`. Each number is a float, or a column of several cameras'.

    For one camera NumPy would be a large part of a small frame's time.
    """
    (fx, skew, cx), (shear, fy, cy), _ = K
    (r0, r1, r2, _), (d0, d1, d2, _), (*forward, _), _ = pose
    across = fx * r0 + skew * d0, fx * r1 + skew * d1, fx * r2 + skew * d2
    down = shear * r0 + fy * d0, shear * r1 + fy * d1, shear * r2 + fy * d2
    back = inverse([across, down, forward])
    eye_high, eye_low = zip(*map(split_float, eye), strict=True)
    left, top = window.x + shift[0] - cx, window.y + shift[1] - cy
    focal_x, focal_y = (fx * fx + skew * skew) ** 0.5, (shear * shear + fy * fy) ** 0.5
    return {
        "rays_from_world": (*across, 0.0, *down, 0.0, *forward, 0.0),
        "world_from_rays": (*back[0], 0.0, *back[1], 0.0, *back[2], 0.0),
        "window": (left - 0.5, top - 0.5, left + window.width - 0.5, top + window.height - 0.5),
        "eye_high": eye_high,
        "eye_low": eye_low,
        "focal": (focal_x + focal_y + abs(focal_x - focal_y)) / 2,  # the greater
        "viewer": list(map(sub, viewer or eye, eye)),
        "first_ray": (left, top),
    }


class Views:
    """The same window of cameras that share their size and their kind of projection.

    Several with lenses, or with an angle or a world each, must be a `CameraArray`.

    Args:
        shift: Moves every ray by this many pixels, for anti-aliasing.
        viewer: Where LOD and cull distances count from, if not from each camera.
        wind_angle: Radians of the wind's cycle, for all views or for each.
        world: Which of the scene's `Worlds` they see, likewise.
    """

    def __init__(
        self,
        cameras: Sequence[Camera],
        window: Window,
        shift: tuple[float, float] = (0.0, 0.0),
        viewer: Array | None = None,
        wind_angle: float | Array = 0.0,
        world: int | Array = 0,
    ) -> None:
        self.cameras, self.window, self.shift, self.viewer = cameras, window, shift, viewer
        self.first = first = cameras[0]
        self.is_orthographic = first.is_orthographic
        self.pixel_count = len(cameras) * window.width * window.height
        place = None if viewer is None else viewer.tolist()
        if len(cameras) == 1 or not isinstance(cameras, CameraArray):
            self.data = bytearray()
            for own in cameras if len(cameras) > 1 else [first]:
                numbers = own.K.tolist(), own.world_to_camera.tolist(), own.position.tolist()
                self._fields = _view_fields(*numbers, window, shift, place)
                self.data += pack_view(**self._fields, wind_angle=wind_angle, world=world)
            return
        K, poses = (np.moveaxis(m, 0, -1).copy() for m in (cameras.K, cameras.world_to_camera))
        self._fields = _view_fields(K, poses, self.eyes.T, window, shift, place)
        self.data = bytearray(len(cameras) * VIEW.itemsize)
        words = np.frombuffer(self.data, np.float32).reshape(len(cameras), -1).T
        for name, value in self._fields.items():
            for word, column in enumerate(
                value if VIEW[name].shape else [value], _FIRST_WORDS[name]
            ):
                words[word] = column
        self.records["wind_angle"], self.records["world"] = wind_angle, world

    def __len__(self) -> int:
        return len(self.cameras)

    @cached_property
    def records(self) -> Array:
        """`data` as `VIEW` records, to read and to change."""
        return np.frombuffer(self.data, VIEW)

    def upload(self, scratch: Scratch) -> Buffer:
        """Fill the buffer that frame.wgsl declares as `views`."""
        scratch.sized("views", MAX_VIEWS * VIEW.itemsize, STORAGE | UNIFORM)
        return scratch.filled("views", bytes(self.data))

    @cached_property
    def eyes(self) -> Array:
        return eyes_of(self.cameras)

    def rays_from(self, other: "Views") -> list[float]:
        """Return the flat 3 × 4 matrix from the ray space of another single view to this one's."""
        own, back = self._fields["rays_from_world"], other._fields["world_from_rays"]
        way = (other.first.position - self.first.position).tolist()
        columns = back[0::4], back[1::4], back[2::4], way
        rows = own[0:3], own[4:7], own[8:11]
        return [a * x + b * y + c * z for a, b, c in rows for x, y, z in columns]

    def culled_by(self, camera: Camera) -> "Views":
        """Return views that cull for another camera, and show the result to this one's."""
        own = self.first
        is_alike = (camera.size, camera.is_orthographic) == (own.size, own.is_orthographic)
        if not is_alike or camera.lens or own.lens:
            raise InputError("cull_camera needs the camera's size and projection, without a lens")
        views = Views([camera], self.window)
        views.records["display_from_rays"] = np.reshape(self.rays_from(views), (3, 4))
        for name in ("world_from_rays", "first_ray", "wind_angle"):
            views.records[name] = self.records[name]
        views.data = views.data + self.data  # Positions count from this second record's eye.
        return views
