"""Where a scene's axes lie on the Earth."""

from datetime import UTC, datetime
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from vastmesh.core import coordinates
from vastmesh.core.arrays import Array, numeric_array
from vastmesh.core.axes import UpAxis
from vastmesh.core.coordinates import SCENE_FROM_MAP, describe, height_unit_m, unit_m
from vastmesh.core.errors import InputError, install_line, warn

if TYPE_CHECKING:
    from pyproj import CRS

_MAX_BEND = 1e-3
"""Of a model's size: how far from its true place one matrix may leave a corner, unremarked."""


class MapFrame(NamedTuple):
    """A point is (east, north, height) with z up, and (east, height, −north) with y up.

    All three are in the unit of the system's eastings.
    """

    up: UpAxis
    crs: "CRS"

    def from_map(self, points: Array, crs: "CRS") -> Array:
        """Return (..., 3) points of any system, with heights in its unit, as scene points."""
        moved = coordinates.convert(points * (1, 1, height_unit_m(crs)), crs, self.crs)
        return _turned(moved / (1, 1, unit_m(self.crs)), SCENE_FROM_MAP[self.up])

    def to_map(self, points: Array, crs: "CRS") -> Array:
        own = _turned(points, SCENE_FROM_MAP[self.up].T) * (1, 1, unit_m(self.crs))
        moved: Array = coordinates.convert(own, self.crs, crs) / (1, 1, height_unit_m(crs))
        return moved

    def from_lonlat(self, lon: ArrayLike, lat: ArrayLike, height: ArrayLike) -> Array:
        named = {"lon": lon, "lat": lat, "height": height}
        columns = [numeric_array(v, n, (None,) * np.ndim(v)) for n, v in named.items()]
        try:
            points = np.stack(np.broadcast_arrays(*columns), axis=-1).astype(np.float64)
        except ValueError as error:
            raise InputError(f"lon, lat and height differ in shape: {error}") from error
        if (abs(points[..., 1]) > 90).any():
            raise InputError("lat must lie from -90 to 90: longitude comes first")
        return self.from_map(points, coordinates.lonlat_crs(self.crs))

    def placements(self, rows: Array, bounds: Array, crs: "CRS") -> Array:
        """Return (N, 3, 4) matrices into the scene, from those that put a model in another system.

        Each follows the conversion across the model, and agrees with it at the model's centre.
        """
        low, high = bounds
        centers = rows[:, :, :3] @ (low / 2 + high / 2) + rows[:, :, 3]
        reach = np.maximum(abs(rows[:, :, :3]) @ (high - low) / 2, 1e-5 if crs.is_geographic else 1)
        steps = reach[:, :, None] * np.eye(3)
        ahead, behind = (self.from_map(centers[:, None] + s * steps, crs) for s in (1, -1))
        linear = ((ahead - behind) / (2 * reach[:, :, None])).swapaxes(1, 2)
        placed = self.from_map(centers, crs)
        if not (np.isfinite(linear).all() and np.isfinite(placed).all()):
            raise InputError(f"the model lies outside {describe(crs)}, or {describe(self.crs)}")
        diagonals = (linear @ reach[..., None])[..., 0]
        bends = np.linalg.norm(self.from_map(centers + reach, crs) - placed - diagonals, axis=1)
        if (bends > 2 * _MAX_BEND * np.linalg.norm(diagonals, axis=1)).any():
            warn(
                f"the model is too large to go from {describe(crs)} to {describe(self.crs)} in one "
                f"piece: its corners are {bends.max():.3g} off. Convert its vertices with from_map"
            )
        matrices: Array = linear @ rows
        matrices[:, :, 3] += placed - (linear @ centers[..., None])[..., 0]
        return matrices

    def sun_direction(self, when: datetime, lon: float, lat: float) -> Array:
        """Return the unit vector towards the sun as it is seen, bent by the air."""
        east, north, up = _sun_east_north_up(when, lon, lat)
        x, y = coordinates.project((lon, lat), coordinates.lonlat_crs(self.crs), self.crs)
        axes = coordinates.ground_axes(self.crs, x, y)
        if not np.isfinite(axes).all():
            raise InputError(f"({lon:g}, {lat:g}) lies outside {describe(self.crs)}")
        # The map's north is not the Earth's.
        direction = np.append(np.linalg.solve(axes, [east, north]), up / unit_m(self.crs))
        return _turned(direction / np.linalg.norm(direction), SCENE_FROM_MAP[self.up])


def local_sun_direction(up: UpAxis, when: datetime, lon: float, lat: float) -> Array:
    """Like `MapFrame.sun_direction`, for a scene whose x is truly east."""
    return _turned(_sun_east_north_up(when, lon, lat), SCENE_FROM_MAP[up])


def checked_points(points: ArrayLike, *widths: int) -> Array:
    """Return a float64 copy of (..., width) numbers."""
    lead = (None,) * max(np.ndim(points) - 1, 0)
    return numeric_array(points, "points", *((*lead, w) for w in widths)).astype(np.float64)


def _sun_east_north_up(when: datetime, lon: float, lat: float) -> Array:
    try:
        from astral import Observer, sun
    except ImportError as error:
        raise InputError(f"the sun's place needs {install_line('geotiff')}") from error

    angles = sun.zenith_and_azimuth(Observer(lat, (lon + 180) % 360 - 180), when.astimezone(UTC))
    zenith, azimuth = np.radians(angles)
    level = np.sin(zenith)
    return np.array([level * np.sin(azimuth), level * np.cos(azimuth), np.cos(zenith)])


def _turned(points: Array, rotation: Array) -> Array:
    """Apply a rotation that only exchanges axes, so that a NaN stays in its own coordinate."""
    turned: Array = points[..., abs(rotation).argmax(axis=1)] * rotation.sum(axis=1)
    return turned
