"""Calibrated cameras."""

import math
import operator
import struct
from collections.abc import Sequence
from typing import Any, NoReturn, cast

import numpy as np
from numpy.typing import ArrayLike

from vastmesh.core.arrays import Array, any_array, numeric_array
from vastmesh.core.cameras import poses
from vastmesh.core.cameras.lens import Lens, points_array, unit
from vastmesh.core.cameras.pixels import Intrinsics, in_pixels, normalised, rim
from vastmesh.core.cameras.poses import Up, Vector
from vastmesh.core.cameras.ray_table import RayTable, lidar_table
from vastmesh.core.errors import InputError

Size = tuple[int, int]

FULL_HD = (1920, 1080)
MAX_SIDE_PX = 1 << 20
NO_DEPTH = "a camera that sees 90° or more off its axis has no depth: use distance instead"

_EQUIRECTANGULAR = Lens.of("equirectangular")
_NO_DISTORTION = Lens.of()

_NUMBERS = struct.Struct("28d")
"""K, world_to_camera and position. Arrays over these bytes can never be written to."""


class Camera:
    """An immutable view: OpenCV's axes (x right, y down, z forward), pixel centres at integers.

    A point p in camera axes lands on K · (lens(p), 1), or on K · (p.x, p.y, 1) if the
    camera is orthographic. Its depth is p.z. Angles are degrees and `size` is (width, height).
    """

    __slots__ = ("K", "is_orthographic", "lens", "name", "position", "size", "world_to_camera")

    size: Size
    K: Array
    world_to_camera: Array
    position: Array
    is_orthographic: bool
    lens: Lens | RayTable | None
    name: str | None
    """The photograph's file name, if any."""

    def __new__(
        cls,
        K: ArrayLike,
        world_to_camera: ArrayLike,
        size: Size,
        *,
        lens: Lens | RayTable | None = None,
        is_orthographic: bool = False,
        name: str | None = None,
    ) -> "Camera":
        rotation, translation = poses.rigid_parts(world_to_camera, "world_to_camera")
        position = poses.opposite(poses.inverse(rotation), translation)
        if lens is not None and (is_orthographic or not isinstance(lens, Lens | RayTable)):
            raise InputError("lens must be a Lens, and an orthographic camera has none")
        pose, lens = (rotation, position, translation), None if lens == _NO_DISTORTION else lens
        return assemble(_intrinsics(K), _size(size), *pose, lens, bool(is_orthographic), name)

    @staticmethod
    def from_opencv(
        K: ArrayLike,
        world_to_camera: ArrayLike,
        size: Size,
        distortion: ArrayLike | None = None,
        fisheye: bool = False,
        *,
        name: str | None = None,
    ) -> "Camera":
        """Take a calibration as OpenCV gives it. `Lens` lists the distortion coefficients."""
        return Camera(K, world_to_camera, size, lens=_lens(distortion, fisheye), name=name)

    @staticmethod
    def from_opengl(
        K: ArrayLike,
        camera_to_world: ArrayLike,
        size: Size,
        distortion: ArrayLike | None = None,
        fisheye: bool = False,
        *,
        name: str | None = None,
    ) -> "Camera":
        """Take a pose with y up and −z forward, as in pyrender and Blender. K is still OpenCV's."""
        axes, position = poses.rigid_parts(camera_to_world, "camera_to_world")
        rotation = poses.inverse([(x, -y, -z) for x, y, z in axes])
        lens = _lens(distortion, fisheye)
        return assemble(_intrinsics(K), _size(size), rotation, position, lens=lens, name=name)

    @staticmethod
    def look_at(
        eye: ArrayLike,
        target: ArrayLike,
        up: Up = "y",
        fov_y: float = 60,
        size: Size = FULL_HD,
        *,
        name: str | None = None,
    ) -> "Camera":
        """Aim a pinhole camera. `up` is "y", "z" or a vector; `fov_y` spans the image's height."""
        size = _size(size)
        intrinsics = _centred(_focal_px(fov_y, size), size)
        return assemble(intrinsics, size, *_aim(eye, target, up), name=name)

    @staticmethod
    def orthographic(
        eye: ArrayLike,
        target: ArrayLike,
        up: Up = "y",
        *,
        height: float,
        size: Size = FULL_HD,
        name: str | None = None,
    ) -> "Camera":
        """Aim parallel rays that start on the plane through `eye` and span `height` scene units."""
        size = _size(size)
        intrinsics = _centred(size[1] / _positive(height, "height"), size)
        return assemble(intrinsics, size, *_aim(eye, target, up), is_orthographic=True, name=name)

    @staticmethod
    def equirectangular(
        world_to_camera: ArrayLike, size: Size = (4096, 2048), *, name: str | None = None
    ) -> "Camera":
        """See all around. The centre looks along +z, longitude grows towards +x, and −y is up."""
        width, height = _size(size)
        K = [[width / math.tau, 0, (width - 1) / 2], [0, height / math.pi, (height - 1) / 2]]
        return Camera(
            np.vstack([K, [0, 0, 1]]), world_to_camera, size, lens=_EQUIRECTANGULAR, name=name
        )

    @staticmethod
    def from_rays(
        directions: ArrayLike,
        world_to_camera: ArrayLike,
        *,
        max_distance: float = math.inf,
        name: str | None = None,
    ) -> "Camera":
        """Give each pixel its direction: (H, W, 3) in the camera's axes, NaN for no ray."""
        return _of_table(RayTable(directions, max_distance), world_to_camera, name)

    @staticmethod
    def lidar(
        world_to_camera: ArrayLike,
        elevations: ArrayLike,
        azimuths: ArrayLike = 2048,
        *,
        max_distance: float = math.inf,
        name: str | None = None,
    ) -> "Camera":
        """Make a LiDAR, with a row of pixels for each beam.

        Args:
            elevations: Degrees above the horizon (towards −y): one for each row, or (H, W).
            azimuths: Degrees from +z towards +x: one for each column, or (H, W). A whole number
                is that many even steps of a full turn, from −180 to 180.
            max_distance: Its range.
        """
        return _of_table(lidar_table(elevations, azimuths, max_distance), world_to_camera, name)

    @staticmethod
    def framing(
        bounds: ArrayLike,
        size: Size = FULL_HD,
        up: Up = "y",
        *,
        fov_y: float = 30,
        azimuth: float = 35,
        elevation: float = 22,
    ) -> "Camera":
        """Fit (2, 3) bounds into the picture, by default from the front right and above."""
        size = _size(size)
        focal_px = _focal_px(fov_y, size)
        centre, corners = poses.box_corners(bounds)
        rotation = poses.rotation_around(poses.up_vector(up), azimuth, elevation)
        eye = poses.fitting_eye(corners @ np.transpose(rotation), np.array(size) / (2 * focal_px))
        position = (centre + eye @ np.array(rotation)).tolist()
        return assemble(_centred(focal_px, size), size, rotation, position)

    @staticmethod
    def orbit(
        around: ArrayLike,
        count: int,
        size: Size = FULL_HD,
        up: Up = "y",
        *,
        distance: float | None = None,
        fov_y: float = 30,
        elevation: float = 22,
    ) -> "list[Camera]":
        """Return a turntable: `count` views, anticlockwise from the front, around a point or box.

        For (2, 3) bounds, `distance` defaults to the least at which every view holds the box.
        """
        size, axis = _size(size), poses.up_vector(up)
        focal_px = _focal_px(fov_y, size)
        if not isinstance(count, int | np.integer) or count < 1:
            raise InputError(f"count must be a positive whole number, not {count!r}")
        rotations = [poses.rotation_around(axis, 360 * i / count, elevation) for i in range(count)]
        box = numeric_array(around, "around", (3,), (2, 3))
        centre, corners = poses.box_corners(np.broadcast_to(box, (2, 3)))
        if distance is None:
            if box.ndim == 1:
                raise InputError("an orbit around a point needs a distance")
            seen = np.concatenate([corners @ np.transpose(rotation) for rotation in rotations])
            distance = poses.fitting_distance(seen, np.array(size) / (2 * focal_px))
        eyes = centre - _positive(distance, "distance") * np.array(rotations)[:, 2]
        return [
            assemble(_centred(focal_px, size), size, rotation, eye)
            for rotation, eye in zip(rotations, eyes.tolist(), strict=True)
        ]

    def resized(self, size: Size) -> "Camera":
        """Return the camera of the same picture resampled to `size`: its edges stay in place."""
        size = _size(size)
        sx, sy = size[0] / self.size[0], size[1] / self.size[1]
        a, b, cx, c, d, cy = self._intrinsics
        intrinsics = a * sx, b * sx, (cx + 0.5) * sx - 0.5, c * sy, d * sy, (cy + 0.5) * sy - 0.5
        return assemble(intrinsics, size, *self._state[2:])

    def moved(self, world_to_camera: ArrayLike) -> "Camera":
        """Return the same camera in another pose."""
        rotation, translation = poses.rigid_parts(world_to_camera, "world_to_camera")
        position = poses.opposite(poses.inverse(rotation), translation)
        return self._posed(rotation, position, translation)

    def aimed(self, eye: ArrayLike, target: ArrayLike, up: Up = "y") -> "Camera":
        """Return the same camera, placed as `look_at` would."""
        return self._posed(*_aim(eye, target, up))

    @property
    def is_wide(self) -> bool:
        """Whether it sees 90° or more off its axis. Such a camera has distance, and no depth."""
        if not isinstance(self.lens, Lens):
            return self.lens is not None and self.lens.is_wide
        projection = self.lens.projection
        if projection in ("perspective", "equirectangular"):
            return projection == "equirectangular"
        last = self.size[0] - 1, self.size[1] - 1
        return bool(rim(self.lens, self._intrinsics, (0, 0), last)[:, 2].min() <= 1e-5)

    def depth_of(self, points: ArrayLike) -> Array:
        """Return the depth of (..., 3) world points: negative behind the camera."""
        if self.is_wide:
            raise InputError(NO_DEPTH)
        return self._to_camera(points)[..., 2]

    def distance_of(self, points: ArrayLike) -> Array:
        """Return how far (..., 3) world points are along their rays."""
        local = self._to_camera(points)
        return local[..., 2] if self.is_orthographic else np.linalg.norm(local, axis=-1)

    def project(self, points: ArrayLike) -> Array:
        """Return the (..., 2) pixels of world points; NaN for those that its lens cannot see."""
        local = self._to_camera(points)
        if self.lens is not None:
            ahead = local if self.is_wide else np.where(local[..., 2:] > 0, local, np.nan)
            return in_pixels(self._intrinsics, self.lens.project(unit(ahead)))
        depth = np.where(local[..., 2:] > 0, local[..., 2:], np.nan)
        xy = local[..., :2] / (np.sign(depth) if self.is_orthographic else depth)
        return in_pixels(self._intrinsics, xy)

    def unproject(
        self,
        pixels: ArrayLike,
        depth: ArrayLike | None = None,
        *,
        distance: ArrayLike | None = None,
    ) -> Array:
        """Return the (..., 3) world points at (..., 2) pixels; NaN where there is none.

        Give their depth or their distance. A wide camera has no depth, and takes both as distance.
        """
        given = distance if depth is None else depth
        if given is None or not (depth is None or distance is None):
            raise InputError("unproject takes either depth or distance")
        uv = points_array(pixels, "pixels", 2)
        t = numeric_array(given, "distance" if depth is None else "depth", uv.shape[:-1], ())[
            ..., None
        ]
        t = np.where(np.isfinite(t), t, np.nan)
        xy = normalised(self._intrinsics, uv)
        rays = np.insert(xy, 2, 1.0, axis=-1) if self.lens is None else self.lens.unproject(xy)
        if self.is_orthographic:
            local = np.where([False, False, True], t, rays + 0 * t)
        elif depth is None or self.is_wide:
            local = unit(rays) * t
        else:
            local = rays / np.where(rays[..., 2:] > 0, rays[..., 2:], np.nan) * t
        return np.asarray(local @ np.linalg.inv(self.world_to_camera[:3, :3]).T + self.position)

    def slopes(self, x0: int, y0: int, width: int, height: int) -> Array:
        """Return (N, 2) values of (x / z, y / z) that surround the rays of a window's pixels.

        For a camera that is not wide. An orthographic one gives (x, y).
        """
        low, high = (x0 - 0.5, y0 - 0.5), (x0 + width - 0.5, y0 + height - 0.5)
        if self.lens is None:
            corners = np.array([low, (low[0], high[1]), (high[0], low[1]), high])
            return normalised(self._intrinsics, corners)
        if isinstance(self.lens, Lens):
            rays = rim(self.lens, self._intrinsics, low, high)
        else:
            rays = np.nan_to_num(self.lens.directions.reshape(-1, 3))
        return np.asarray(rays[:, :2] / np.maximum(rays[:, 2:], 1e-6))

    def _posed(
        self, rotation: Sequence[Vector], position: Vector, translation: Vector | None = None
    ) -> "Camera":
        kind = self.lens, self.is_orthographic, self.name
        return assemble(self._intrinsics, self.size, rotation, position, translation, *kind)

    def _to_camera(self, points: ArrayLike) -> Array:
        offsets = points_array(points, "points", 3) - self.position
        return np.asarray(offsets @ self.world_to_camera[:3, :3].T)

    @property
    def _intrinsics(self) -> Intrinsics:
        return tuple(self.K[:2].ravel().tolist())

    @property
    def _state(self) -> tuple[Any, ...]:
        """The arguments of `assemble`."""
        rotation = tuple(map(tuple, self.world_to_camera[:3, :3].tolist()))
        position, translation = self.position.tolist(), self.world_to_camera[:3, 3].tolist()
        pose = rotation, tuple(position), tuple(translation)
        return self._intrinsics, self.size, *pose, self.lens, self.is_orthographic, self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return assemble, self._state

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Camera) and self._state == other._state

    def __hash__(self) -> int:
        return hash(self._state)

    def __setattr__(self, name: str, value: object = None) -> NoReturn:
        raise AttributeError("a Camera cannot be changed; make a new one")

    __delattr__ = __setattr__

    def __repr__(self) -> str:
        arguments = f"{self.K.tolist()}, {self.world_to_camera.tolist()}, size={self.size}"
        name = "" if self.name is None else f", name={self.name!r}"
        if isinstance(self.lens, Lens) and (coefficients := self.lens.coefficients):
            arguments += f", distortion={coefficients}, fisheye={self.lens.fisheye}"
        elif self.lens is not None:
            return f"Camera({arguments}, lens={self.lens!r}{name})"
        elif self.is_orthographic:
            return f"Camera({arguments}{name}, is_orthographic=True)"
        return f"Camera.from_opencv({arguments}{name})"


def assemble(
    intrinsics: Intrinsics,
    size: Size,
    rotation: Sequence[Vector],
    position: Vector,
    translation: Vector | None = None,
    lens: Lens | RayTable | None = None,
    is_orthographic: bool = False,
    name: str | None = None,
) -> Camera:
    """Make a camera of parts that were each checked."""
    if not (name is None or isinstance(name, str)):
        raise InputError(f"a camera's name must be text, not {name!r}")
    (x, y, z), (tx, ty, tz) = rotation, translation or poses.opposite(rotation, position)
    packed = _NUMBERS.pack(*intrinsics, 0, 0, 1, *x, tx, *y, ty, *z, tz, 0, 0, 0, 1, *position)
    camera, assign = object.__new__(Camera), object.__setattr__
    assign(camera, "K", np.ndarray((3, 3), np.float64, packed))
    assign(camera, "world_to_camera", np.ndarray((4, 4), np.float64, packed, 9 * 8))
    assign(camera, "position", np.ndarray(3, np.float64, packed, 25 * 8))
    assign(camera, "size", size)
    assign(camera, "lens", lens)
    assign(camera, "is_orthographic", is_orthographic)
    assign(camera, "name", name)
    return camera


def _of_table(table: RayTable, world_to_camera: ArrayLike, name: str | None) -> Camera:
    return Camera(np.eye(3), world_to_camera, table.size, lens=table, name=name)


def _size(size: Size) -> Size:
    try:
        width, height = map(operator.index, size)
    except (TypeError, ValueError):
        raise InputError(f"size must be (width, height) in whole pixels, not {size!r}") from None
    if not (0 < width <= MAX_SIDE_PX and 0 < height <= MAX_SIDE_PX):
        raise InputError(f"size must be from 1 to {MAX_SIDE_PX:,} pixels a side, not {size!r}")
    return width, height


def _intrinsics(K: ArrayLike) -> Intrinsics:
    k = poses.finite_list(K, "K", (3, 3))
    if not abs(k[0] * k[4] - k[1] * k[3]) > 1e-12 * (abs(k[0] * k[4]) + abs(k[1] * k[3])):
        raise InputError("K is singular; is a focal length zero?")
    if math.dist(k[6:], (0, 0, 1)) > 1e-9:
        raise InputError(f"the last row of K is {k[6:]}, not [0, 0, 1]; is it transposed?")
    return cast(Intrinsics, tuple(k[:6]))


def _lens(distortion: ArrayLike | None, fisheye: bool) -> Lens | None:
    # ROS gives a camera without distortion an empty list.
    if distortion is None or not any_array(distortion, "distortion").size:
        return Lens((0, 0, 0, 0), fisheye) if fisheye else None
    lens = Lens(distortion, fisheye)
    return None if lens == _NO_DISTORTION else lens


def _aim(eye: ArrayLike, target: ArrayLike, up: Up) -> tuple[Sequence[Vector], Vector]:
    start, end = poses.finite_list(eye, "eye", (3,)), poses.finite_list(target, "target", (3,))
    forward = end[0] - start[0], end[1] - start[1], end[2] - start[2]
    return poses.rotation_towards(forward, poses.up_vector(up)), start


def _positive(value: float, name: str) -> float:
    if not (isinstance(value, int | float | np.number) and 0 < value < math.inf):
        raise InputError(f"{name} must be a positive number, not {value!r}")
    return float(value)


def _focal_px(fov_y: float, size: Size) -> float:
    if _positive(fov_y, "fov_y") >= 180:
        raise InputError(f"fov_y must be below 180 degrees, not {fov_y!r}")
    return size[1] / 2 / math.tan(math.radians(fov_y) / 2)


def _centred(focal_px: float, size: Size) -> Intrinsics:
    return focal_px, 0.0, (size[0] - 1) / 2, 0.0, focal_px, (size[1] - 1) / 2
