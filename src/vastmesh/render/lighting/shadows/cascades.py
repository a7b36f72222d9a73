"""The shadow maps of moving interactive frames, which cover ever longer stretches of the view."""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from vastmesh.core.cameras.camera import Camera, assemble
from vastmesh.core.cameras.lens import Lens
from vastmesh.core.cameras.poses import Vector, dot
from vastmesh.core.cameras.ray_table import RayTable
from vastmesh.render.records import SHADOW_CASCADES
from vastmesh.render.views import Views, Window, wind_angle_at
from vastmesh.scene import Lighting, Shadows
from vastmesh.scene.environment import MAX_SHADOW_SIDE
from vastmesh.scene.snapshot import Snapshot

SHADOW_ERROR_PX = 2.0
"""The filter blurs a shadow's edge by about as much."""

_DEFAULT_SUN = {"y": (-0.35, 0.75, 0.56), "z": (-0.35, -0.56, 0.75)}
_SPLITS = (0.0, *(4.0**power for power in range(1 - SHADOW_CASCADES, 1)))
_SPARE_TEXELS = 7
_MARGIN_SHARE = 1 / 32
"""Of a map's side. It is drawn so far past its stretch, to serve the next frames too."""

Span = tuple[float, float]
"""The least and the greatest coordinate along one axis."""


class _Map(NamedTuple):
    texel: float
    center: tuple[int, int]
    """In texels, across and down the sun's view."""
    stretch: tuple[Span, Span]
    margin: float
    """Like the stretch, in scene units."""


class Cascades(NamedTuple):
    views: Views
    ends: list[float]
    """The depth from the camera up to which each view serves."""
    rows: Sequence[Vector]
    """Three for each view: its texel's x and y, and its depth, from a point relative to the eye."""
    maps: list[_Map]
    time: float
    """The scene's, when the maps were drawn."""


def to_sun(lighting: Lighting, up: str) -> Vector:
    direction = lighting.sun_direction or _DEFAULT_SUN[up]
    return [value / math.hypot(*direction) for value in direction]


def cascades_for(
    snapshot: Snapshot, shadows: Shadows, camera: Camera, drawn: Cascades | None = None
) -> Cascades | None:
    """Return None if the camera faces nothing within the shadows' distance.

    `drawn` are an earlier frame's, of the same scene and sun. Their `views` are kept if they serve.
    """
    if (bounds := snapshot.batches.bounds_in_wind) is None:
        return None
    box = bounds.tolist()
    forward = camera.world_to_camera.tolist()[2]
    nearest, farthest = (depth + forward[3] for depth in _span_of_box(box, forward))
    near, far = max(nearest, 0.0), min(1.001 * farthest, shadows.distance or math.inf)
    if far <= near:
        return None
    splits = [near + (far - near) * share for share in _SPLITS]
    across, down, along = _sun_axes(*to_sun(snapshot.lighting, snapshot.up))
    start = _span_of_box(box, along)[0] - 0.02 * math.dist(*box)
    side = shadows.resolution or min(max(3 * max(camera.size) // 4, 256), MAX_SHADOW_SIDE)

    axes, eye = (across, down, along), camera.position.tolist()
    spans = [_spans_of_stretches(camera, splits, box, axis) for axis in (across, down)]
    stretches = list(zip(*spans, strict=True))
    if drawn and _serves(drawn, snapshot, side, eye, stretches):
        maps, views, time = drawn.maps, drawn.views, drawn.time
    else:
        maps = [_map_around(stretch, side, 1e-6 * (far - near)) for stretch in stretches]
        views, time = _views_of(maps, axes, start, side, camera, snapshot), snapshot.time
    rows, places = [], [dot(axis, eye) for axis in axes]
    for texel, center, _, _ in maps:
        for axis, place, middle in zip(axes, places, center, strict=False):
            rows.append([*(value / texel for value in axis), place / texel - middle + side // 2])
        rows.append([*along, places[2] - start])
    return Cascades(views, splits[1:], rows, maps, time)


def _map_around(stretch: tuple[Span, Span], side: int, least_width: float) -> _Map:
    """Sizes in steps and places in whole texels keep shadows' edges still as the camera moves."""
    margin = int(_MARGIN_SHARE * side)
    width = max(high - low for low, high in stretch) + least_width
    texel = 2 ** (math.ceil(4 * math.log2(width / (side - 2 * (_SPARE_TEXELS + margin)))) / 4)
    x, y = (round((low + high) / 2 / texel) for low, high in stretch)
    return _Map(texel, (x, y), stretch, margin * texel)


def _serves(
    drawn: Cascades, snapshot: Snapshot, side: int, eye: Vector, stretches: list[tuple[Span, Span]]
) -> bool:
    """The eye must be near too, since instances were culled by their distance from it."""
    viewer, reach = drawn.views.viewer, drawn.maps[0].margin
    if viewer is None or drawn.views.window.width != side or math.dist(eye, viewer) > reach:
        return False
    turned = math.tau * snapshot.wind.frequency * abs(snapshot.time - drawn.time)
    if snapshot.batches.lean * turned > 0.5 * drawn.maps[0].texel:
        return False
    return all(
        max(least - low, high - most) <= own.margin and 2 * (high - low) >= most - least
        for stretch, own in zip(stretches, drawn.maps, strict=True)
        for (low, high), (least, most) in zip(stretch, own.stretch, strict=True)
    )


def _views_of(
    maps: list[_Map],
    axes: Sequence[Vector],
    start: float,
    side: int,
    camera: Camera,
    snapshot: Snapshot,
) -> Views:
    cameras, windows = [], []
    for texel, (x, y), ((left, right), (top, bottom)), margin in maps:
        position = [dot((x * texel, y * texel, start), col) for col in zip(*axes, strict=True)]
        intrinsics = 1 / texel, 0.0, side // 2, 0.0, 1 / texel, side // 2
        cameras.append(assemble(intrinsics, (side, side), axes, position, is_orthographic=True))
        # Only what can shade the stretch is drawn, though the view is square.
        edges = left - margin, top - margin, right + margin, bottom + margin
        windows.append([edge / texel - at for edge, at in zip(edges, (x, y, x, y), strict=True)])
    angle = wind_angle_at(snapshot.wind, snapshot.time)
    views = Views(cameras, Window(0, 0, side, side), viewer=camera.position, wind_angle=angle)
    views.records["window"] = windows + _SPARE_TEXELS * np.array([-1, -1, 1, 1])
    return views


def _span_of_box(box: Sequence[Vector], axis: Vector) -> Span:
    ends = [(low * weight, high * weight) for low, high, weight in zip(*box, axis[:3], strict=True)]
    return sum(map(min, ends)), sum(map(max, ends))


def _spans_of_stretches(
    camera: Camera, splits: list[float], box: Sequence[Vector], axis: Vector
) -> list[Span]:
    """Return the span of the view between each two depths, as far as it lies in the box's."""
    x, y, z = (dot(row, axis) for row in camera.world_to_camera.tolist()[:3])
    rim = [u * x + v * y for u, v in _rim(camera.K.tobytes(), camera.size, camera.lens)]
    eye, edges = dot(camera.position.tolist(), axis), (min(rim), max(rim))
    cuts = [
        [eye + depth * z + edge * (1 if camera.is_orthographic else depth) for edge in edges]
        for depth in splits
    ]
    least, most = _span_of_box(box, axis)
    spans = [(max(min(a + b), least), min(max(a + b), most)) for a, b in pairwise(cuts)]
    return [(low, max(low, high)) for low, high in spans]


@lru_cache(maxsize=8)
def _rim(intrinsics: bytes, size: tuple[int, int], lens: Lens | RayTable | None) -> list[Vector]:
    """Return x and y, at a depth of 1, of the extreme rays of an image in sixteen directions."""
    camera = Camera(np.frombuffer(intrinsics).reshape(3, 3), np.eye(4), size, lens=lens)
    slopes, turns = camera.slopes(0, 0, *size), np.arange(16) * math.tau / 16
    extremes = (slopes @ [np.cos(turns), np.sin(turns)]).argmax(axis=0)
    rim: list[Vector] = slopes[np.unique(extremes)].tolist()
    return rim


@lru_cache(maxsize=8)
def _sun_axes(*to_sun: float) -> list[Vector]:
    along = -np.array(to_sun)
    across = np.cross(np.eye(3)[np.abs(along).argmin()], along)
    across /= np.linalg.norm(across)
    return [across.tolist(), np.cross(along, across).tolist(), along.tolist()]
