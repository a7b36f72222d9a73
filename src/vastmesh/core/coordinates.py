"""Coordinate reference systems. pyproj does all the mathematics, and is imported at first use.

Map coordinates are always (east, north) or (longitude, latitude), whatever order a system's
definition gives its axes.
"""

import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from cachetools import LRUCache, cached
from numpy.typing import ArrayLike

from vastmesh.core.arrays import Array
from vastmesh.core.errors import InputError, install_line, warn

if TYPE_CHECKING:
    from pyproj import CRS, Transformer

CrsLike = Any
"""An EPSG code such as "EPSG:32633", WKT, a PROJ string, or pyproj's or rasterio's `CRS`."""

SCENE_FROM_MAP = {"z": np.eye(3), "y": np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]])}
"""For each up axis, the rotation from east, north and up."""

EARTH_CENTRED = "EPSG:4978"

MAX_SCALE_ERROR = 0.04
"""A system that stretches the ground by more than this is not chosen for a scene."""

_EARTH_RADIUS_M = 6.378e6
_UTM_REACH_DEGREES = 9  # From the central meridian at the equator, where the scale is 1.2% off.

_Value = TypeVar("_Value")


def _cached_for_pairs(make: Callable[["CRS", "CRS"], _Value]) -> Callable[["CRS", "CRS"], _Value]:
    """A system's own hash writes out its WKT, and comparing two may search PROJ's database."""
    return cached(LRUCache(256), lambda a, b: (a.srs, b.srs), threading.Lock())(make)


def checked_crs(value: CrsLike) -> "CRS":
    try:
        import pyproj
    except ImportError as error:
        raise InputError(f"coordinate systems need {install_line('geotiff')}") from error
    try:
        return pyproj.CRS.from_user_input(value)
    except pyproj.exceptions.CRSError as error:
        raise InputError(f'crs must be like "EPSG:32633", or WKT, not {value!r}') from error


def checked_scene_crs(value: CrsLike) -> "CRS | None":
    """Like `checked_crs`, for a system whose axes are lengths along the ground. None stays None."""
    crs = None if value is None else checked_crs(value)
    if crs is not None and (crs.is_geographic or crs.is_geocentric or len(crs.axis_info) < 2):
        raise InputError(
            f"crs must be projected or local, and {describe(crs)} is neither: name the place's UTM "
            "zone, or leave crs out and the first terrain chooses one"
        )
    return crs


def describe(crs: "CRS") -> str:
    """Return a system's name, after its code if it has one."""
    code = crs.to_authority(min_confidence=100)
    return f"{':'.join(code)} ({crs.name})" if code else crs.name


def crs_text(crs: "CRS | None") -> str | None:
    """Return a text that gives the same system again: its code, or else its WKT."""
    if crs is None:
        return None
    code = crs.to_authority(min_confidence=100)
    return ":".join(code) if code else crs.to_wkt()


def is_same(a: "CRS | None", b: "CRS | None") -> bool:
    """Return whether eastings and northings mean the same in both. No system is taken for any."""
    return a is b or not (a and b) or _are_equal(a, b)


def unit_m(crs: "CRS") -> float:
    """Return the length of a system's unit in metres. Heights beside angles are in metres."""
    return 1.0 if crs.is_geographic else float(crs.axis_info[0].unit_conversion_factor)


def height_unit_m(crs: "CRS") -> float:
    """Like `unit_m`, but a system with a vertical axis has that axis's unit."""
    axes = crs.axis_info
    return float(axes[2].unit_conversion_factor) if len(axes) > 2 else unit_m(crs)


def counts_depths(crs: "CRS") -> bool:
    """Return whether a system has a vertical axis that points down."""
    return any(axis.direction == "down" for axis in crs.axis_info)


def lonlat_crs(crs: "CRS") -> "CRS":
    """Return the system of longitude and latitude: WGS 84 on Earth, and elsewhere the body's."""
    if crs.geodetic_crs is None:
        raise InputError(f"{describe(crs)} is a local system, which has no place on Earth")
    return checked_crs(4326) if _is_on_earth(crs) else crs.geodetic_crs


def project(places: ArrayLike, source: "CRS | None", target: "CRS | None") -> Array:
    """Return (2, ...) map coordinates in another system; NaN for those that have no place in it."""
    given = np.asarray(places, np.float64)
    if source is None or target is None or is_same(source, target):
        return given
    return _finite(_transformer(source, target).transform(given[0], given[1]))


def convert(points: Array, source: "CRS", target: "CRS") -> Array:
    """Return (..., 3) points in another system. Heights are in metres, and keep their datum."""
    x, y, z = np.moveaxis(points, -1, 0)
    if source.is_geocentric or target.is_geocentric:
        return np.moveaxis(_finite(_transformer(source, target).transform(x, y, z)), 0, -1)
    return np.stack([*project((x, y), source, target), z], axis=-1)


def ground_axes(crs: "CRS", x: float, y: float) -> Array:
    """Return the 2 × 2 matrix from a step on the map at a place to metres truly east and north."""
    lonlat, step = lonlat_crs(crs), 1 / unit_m(crs)
    lon, lat = project([(x, x + step, x), (y, y, y + step)], crs, lonlat)
    geod: Any = lonlat.get_geod()
    azimuths, _, lengths = geod.inv(lon[[0, 0]], lat[[0, 0]], lon[1:], lat[1:])
    return np.array([lengths / step * f(np.radians(azimuths)) for f in (np.sin, np.cos)])


def scale_error(crs: "CRS", x: float, y: float) -> float:
    """Return the share by which a system stretches the ground at a place; infinity if mirrored."""
    axes = ground_axes(crs, x, y) / unit_m(crs) if crs.geodetic_crs else np.eye(2)
    if not np.isfinite(axes).all():  # A local grid that borrows a projection's name.
        return 0.0
    if np.linalg.det(axes) <= 0:
        return np.inf
    return float(abs(1 / np.linalg.svd(axes, compute_uv=False) - 1).max())


def true_scale_crs(crs: "CRS", x: Array, y: Array) -> "CRS":
    """Return a system that is true to scale over the places given: their own, if it is.

    Otherwise it is the UTM zone of their middle or, near a pole and over more than a few zones, an
    equidistant projection about it.
    """
    from pyproj.crs import ProjectedCRS
    from pyproj.crs.coordinate_operation import AzimuthalEquidistantConversion

    middle = float(np.mean(x)), float(np.mean(y))
    if not (crs.is_geographic or _is_mercator_or_stretched(crs, *middle)):
        return crs
    lonlat = lonlat_crs(crs)
    center = project(middle, crs, lonlat)
    if not abs(center[1]) <= 90:
        raise InputError(f"({middle[0]:g}, {middle[1]:g}) is no place in {describe(crs)}")
    lon, lat = project((x, y), crs, lonlat)
    zone = int((center[0] + 180) % 360 // 6) + 1
    from_meridian = abs((lon - (6 * zone - 183) + 180) % 360 - 180) * np.cos(np.radians(lat))
    is_near = np.nanmax(from_meridian) <= _UTM_REACH_DEGREES and np.nanmax(abs(lat)) <= 84
    if is_near and _is_on_earth(crs):
        return checked_crs((32600 if center[1] >= 0 else 32700) + zone)
    longitude, latitude = np.round([(center[0] + 180) % 360 - 180, center[1]], 2).tolist()
    name = f"Azimuthal equidistant about {longitude:g}°, {latitude:g}°"
    conversion = AzimuthalEquidistantConversion(latitude, longitude)
    return checked_crs(ProjectedCRS(conversion, name, geodetic_crs=lonlat).to_wkt())


def model_scene_crs(crs: "CRS", points: Array) -> "CRS":
    """Like `true_scale_crs`, for (N, 3) points, which may be geocentric."""
    if crs.is_geocentric:
        points, crs = convert(points, crs, lonlat_crs(crs)), lonlat_crs(crs)
    return true_scale_crs(crs, points[:, 0], points[:, 1])


def _is_mercator_or_stretched(crs: "CRS", x: float, y: float) -> bool:
    """Web Mercator counts even at the equator, so that all its rasters are treated alike."""
    operation = _horizontal(crs).coordinate_operation
    is_web_mercator = operation is not None and "Pseudo Mercator" in operation.method_name
    return is_web_mercator or scale_error(crs, x, y) > MAX_SCALE_ERROR


def _is_on_earth(crs: "CRS") -> bool:
    return bool(crs.ellipsoid and abs(crs.ellipsoid.semi_major_metre / _EARTH_RADIUS_M - 1) < 0.01)


def _horizontal(crs: "CRS") -> "CRS":
    return crs.sub_crs_list[0] if crs.is_compound else crs


@_cached_for_pairs
def _are_equal(a: "CRS", b: "CRS") -> bool:
    return _horizontal(a).equals(_horizontal(b), ignore_axis_order=True)


@_cached_for_pairs
def _transformer(source: "CRS", target: "CRS") -> "Transformer":
    import pyproj

    ends = [_horizontal(source), _horizontal(target)]
    if source.is_geocentric or target.is_geocentric:
        ends = [each.to_3d() for each in ends]
    names = f"from {describe(source)} to {describe(target)}"
    make = partial(pyproj.Transformer.from_crs, ends[0], ends[1], always_xy=True)
    with suppress(pyproj.exceptions.ProjError):
        return make(allow_ballpark=False)
    try:
        transformer = make()
    except pyproj.exceptions.ProjError as error:
        raise InputError(f"there is no way to convert {names}") from error
    if len({each.ellipsoid and round(each.ellipsoid.semi_major_metre) for each in ends}) > 1:
        warn(f"PROJ knows no datum shift {names}, so places may be hundreds of metres off")
    return transformer


def _finite(coordinates: ArrayLike) -> Array:
    """pyproj marks a failure with infinities."""
    values = np.array(coordinates, np.float64)
    return np.where(np.isfinite(values).all(axis=0), values, np.nan)
