"""Light, sky, wind, grid and section. Colours are linear RGB, except where one says sRGB."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any, Literal, get_args

from vastmesh.core.arrays import check_type, checked_flag, finite_array, number_in
from vastmesh.core.errors import InputError
from vastmesh.scene.environment_map import BRIGHTEST, EnvironmentMap

Triple = Sequence[float]

ToneMap = Literal["neutral", "aces", "reinhard"]

MAX_LAMPS = 127
"""With the sun, their shadows' states fill 32 bytes a pixel."""
MAX_SHADOW_SIDE = 1440
"""Four views of this size fit one pass."""


def _triple(value: Triple, name: str) -> tuple[float, ...]:
    return tuple(finite_array(value, name, (3,)).astype(float).tolist())


def _color(value: Triple | float, name: str, most: float = BRIGHTEST) -> tuple[float, ...]:
    channels = finite_array(value, name, (), (3,)) * [1.0, 1.0, 1.0]
    return tuple(number_in(channel, name, 0, most) for channel in channels)


def _direction(value: Triple | None, name: str) -> tuple[float, ...] | None:
    if value is not None and not any(_triple(value, name)):
        raise InputError(f"{name} must not be zero")
    return None if value is None else _triple(value, name)


def _positive(value: float, name: str) -> float:
    return number_in(value, name, 1e-30)


def _settle(settings: object, **checked: Any) -> None:
    vars(settings).update(checked)


@dataclass(frozen=True)
class Shadows:
    """The sun's shadows. They are traced; moving interactive frames use four shadow maps."""

    distance: float | None = None
    """How far from the camera they show. None is as far as the scene reaches."""
    resolution: int | None = None
    """The side of each shadow map in texels, 1,440 at most. None follows the image's size."""

    def __post_init__(self) -> None:
        distance = None if self.distance is None else _positive(self.distance, "distance")
        resolution = self.resolution
        if resolution is not None:
            resolution = int(number_in(resolution, "resolution", 16, MAX_SHADOW_SIDE))
        _settle(self, distance=distance, resolution=resolution)


@dataclass(frozen=True)
class Lamp:
    """What point and spot lights have in common."""

    position: Triple = (0.0, 0.0, 0.0)
    _: KW_ONLY
    color: Triple | float = 1.0
    """What a white surface that faces it shows one unit away. It falls with distance squared."""
    range: float | None = None
    """The distance at which it has faded out. None and infinity are endless."""
    shadows: bool = True
    on_camera: bool = False
    """It moves with each view's camera, in whose axes it is given: x right, y down, z forward."""

    def __post_init__(self) -> None:
        _settle(self, **{n: checked_flag(vars(self)[n], n) for n in ("shadows", "on_camera")})
        position = tuple(
            number_in(x, "position", -1e15, 1e15) for x in _triple(self.position, "position")
        )
        is_endless = self.range is None or (isinstance(self.range, Real) and self.range == math.inf)
        reach = None if is_endless else number_in(self.range, "range", 1e-9)
        _settle(self, position=position, color=_color(self.color, "color", 1e18), range=reach)


@dataclass(frozen=True)
class PointLight(Lamp):
    """A lamp that shines every way."""


@dataclass(frozen=True)
class SpotLight(Lamp):
    """A lamp that shines in a cone."""

    direction: Triple = (0.0, 0.0, 1.0)
    _: KW_ONLY
    angle: float = 45.0
    """Degrees from the cone's axis to its rim."""
    softness: float = 0.2
    """The outer share of that angle over which it fades."""

    def __post_init__(self) -> None:
        super().__post_init__()
        _settle(
            self,
            direction=_direction(_triple(self.direction, "direction"), "direction"),
            angle=number_in(self.angle, "angle", 0.1, 180),
            softness=number_in(self.softness, "softness", 0, 1),
        )


@dataclass(frozen=True)
class Lighting:
    sun_direction: Triple | None = None
    """From the scene towards the sun. None is high up, over the left shoulder of a front view."""
    sun_color: Triple = (0.85, 0.8, 0.72)
    """What a white surface that faces the sun shows by its light alone."""
    ambient: Triple = (0.24, 0.26, 0.3)
    background: Sequence[int] = (30, 33, 38, 255)
    """sRGB bytes, with or without alpha. An alpha of 0 is transparent."""
    shadows: Shadows | None = None
    lamps: Sequence[Lamp] = ()
    environment: EnvironmentMap | None = None
    """It lights the scene in place of `ambient`."""
    exposure: float = 0.0
    """In stops: each doubles the light in `color`."""
    tone_map: ToneMap | None = None
    """How `color` shows light above 1. None clips it."""

    def __post_init__(self) -> None:
        background = finite_array(self.background, "background", (3,), (4,))
        if background.dtype.kind == "f" or background.min() < 0 or background.max() > 255:
            raise InputError("background must be three or four integers from 0 to 255")
        if not isinstance(self.shadows, Shadows | None):
            raise InputError(f"shadows must be Shadows() or None, not {self.shadows!r}")
        check_type(self.lamps, "lamps", Sequence)
        if not all(isinstance(lamp, PointLight | SpotLight) for lamp in self.lamps):
            raise InputError("lamps must be PointLight and SpotLight objects")
        if len(self.lamps) > MAX_LAMPS:
            raise InputError(f"there may be {MAX_LAMPS} lamps, not {len(self.lamps):,}")
        if not isinstance(self.environment, EnvironmentMap | None):
            raise InputError("environment must be EnvironmentMap(image) or None")
        if not isinstance(self.tone_map, str | None) or self.tone_map not in (
            None,
            *get_args(ToneMap),
        ):
            names = ", ".join(get_args(ToneMap))
            raise InputError(f"tone_map must be one of {names} or None, not {self.tone_map!r}")
        _settle(
            self,
            lamps=tuple(self.lamps),
            exposure=number_in(self.exposure, "exposure", -32, 32),
            sun_direction=_direction(self.sun_direction, "sun_direction"),
            sun_color=_color(self.sun_color, "sun_color"),
            ambient=_color(self.ambient, "ambient"),
            background=(*background.tolist(), 255)[:4],
        )


@dataclass(frozen=True)
class Sky:
    """A gradient with the sun's disc, in place of the background."""

    zenith: Triple = (0.13, 0.3, 0.68)
    horizon: Triple = (0.62, 0.72, 0.84)
    haze_distance: float | None = None
    """Over this distance the air replaces 63% of a lit surface's colour. None is clear air."""

    def __post_init__(self) -> None:
        haze = (
            None if self.haze_distance is None else _positive(self.haze_distance, "haze_distance")
        )
        zenith, horizon = _color(self.zenith, "zenith"), _color(self.horizon, "horizon")
        _settle(self, zenith=zenith, horizon=horizon, haze_distance=haze)


@dataclass(frozen=True)
class GroundGrid:
    """Lines on a level plane, every tenth stronger. They show in colour alone."""

    spacing: float = 1.0
    height: float = 0.0
    color: Triple = (0.35, 0.35, 0.35)

    def __post_init__(self) -> None:
        spacing, height = _positive(self.spacing, "spacing"), number_in(self.height, "height")
        _settle(self, spacing=spacing, height=height, color=_color(self.color, "color"))


@dataclass(frozen=True)
class SectionPlane:
    """Cuts away all that lies on the side that `normal` points to. The cut is left open."""

    point: Triple
    """Any point of the plane. Within the scene, it keeps a slanted plane exact on a map."""
    normal: Triple

    def __post_init__(self) -> None:
        normal = _direction(_triple(self.normal, "normal"), "normal")
        _settle(self, point=_triple(self.point, "point"), normal=normal)


@dataclass(frozen=True)
class Wind:
    """Batches with a `sway` lean to and fro along `direction`."""

    direction: Triple = (1.0, 0.0, 0.0)
    frequency: float = 0.35
    """Cycles for each unit of `Scene.time`."""

    def __post_init__(self) -> None:
        direction = _direction(_triple(self.direction, "direction"), "direction")
        _settle(self, direction=direction, frequency=number_in(self.frequency, "frequency", 0))
