"""How a scene's point clouds are drawn."""

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from vastmesh.asset import Asset
from vastmesh.core.arrays import finite_array, number_in
from vastmesh.core.colormaps import checked_colormap, color_table
from vastmesh.core.errors import InputError
from vastmesh.scene.batch import BatchState
from vastmesh.scene.instances import Instances

Coloring = Literal["rgb", "height", "intensity", "class"]
COLORINGS: tuple[Coloring, ...] = get_args(Coloring)
MAX_POINT_PIXELS = 64
EYE_DOME_PIXELS = 2
"""How far eye-dome lighting looks around a pixel."""


@dataclass(frozen=True)
class PointStyle:
    """Set it as `scene.point_style`."""

    color: Coloring = "rgb"
    """Under "rgb", a cloud that has no colours shows its height."""
    colormap: str | tuple[tuple[int, int, int], ...] | None = None
    """A name, or (N, 3) sRGB integers. These are blended, except that class i has colour i."""
    limits: tuple[float, float] | None = None
    """The heights or intensities at its ends. By default they leave out only outliers."""
    hidden_classes: tuple[int, ...] = ()
    size_px: float | None = None
    """Draws each point as a square of so many pixels a side."""
    size: float | None = None
    """Or as a disc of this diameter in scene units. With neither, the disc follows the spacing."""
    eye_dome: float | None = None
    """The strength of eye-dome lighting. By default 1, or 0 while all points show their colours."""

    def __post_init__(self) -> None:
        if self.color not in COLORINGS:
            raise InputError(f"color must be one of {', '.join(COLORINGS)}, not {self.color!r}")
        if self.size is not None and self.size_px is not None:
            raise InputError("give points a size or a size_px, not both")
        checked: dict[str, object] = {"hidden_classes": _checked_classes(self.hidden_classes)}
        ranges = {"size_px": (1, MAX_POINT_PIXELS), "size": (0, 1e30), "eye_dome": (0, 100)}
        for name, ends in ranges.items():
            if (value := getattr(self, name)) is not None:
                checked[name] = number_in(value, name, *ends)
        if self.limits is not None:
            checked["limits"] = tuple(map(float, finite_array(self.limits, "limits", (2,))))
        if self.colormap is not None:
            color_table(given := checked_colormap(self.colormap))
            checked["colormap"] = (
                given if isinstance(given, str) else (*map(tuple, given.tolist()),)
            )
        vars(self).update(checked)


def _checked_classes(value: object) -> tuple[int, ...]:
    given: list[Any] = list(value) if isinstance(value, Iterable) else [value]
    if not all(isinstance(each, Integral) and 0 <= int(each) <= 255 for each in given):
        raise InputError(f"hidden_classes must be whole numbers from 0 to 255, not {value!r}")
    return tuple(sorted(set(map(int, given))))


class Clouds(NamedTuple):
    """What a scene's clouds have between them, and where most of their values lie."""

    all_have_colors: bool
    all_have_indices: bool
    heights: tuple[float, float]
    intensities: tuple[float, float] | None
    classes: tuple[int, ...]

    @property
    def colorings(self) -> list[Coloring]:
        """Those that some cloud has the values for."""
        lacking = {"intensity": not self.intensities, "class": not self.classes}
        return [each for each in COLORINGS if not lacking.get(each)]

    def eye_dome_under(self, style: PointStyle) -> float:
        shows_colors = style.color == "rgb" and self.all_have_colors
        return float(not shows_colors) if style.eye_dome is None else style.eye_dome

    def spans_heights_under(self, style: PointStyle) -> bool:
        """Return whether some points' colours depend on `heights`."""
        shows_heights = style.color == "height" or (
            style.color == "rgb" and not self.all_have_colors
        )
        return shows_heights and style.limits is None

    @staticmethod
    def of(states: Iterable[BatchState]) -> "Clouds | None":
        infos, heights = [], list[float]()
        for state in states:
            if isinstance(asset := state.content, Asset) and asset.cloud:
                infos.append(asset.cloud)
                box = state.bounds
                if isinstance(state.instances, Instances):
                    box = state.instances.bounds(*np.array(asset.cloud.core_bounds))
                heights += [] if box is None else box[:, "xyz".index(state.up)].tolist()
        if not infos:
            return None
        intensities = [value for info in infos for value in info.intensity_limits or ()]
        return Clouds(
            all(info.has_colors for info in infos),
            all(info.has_indices for info in infos),
            (min(heights, default=0), max(heights, default=1)),
            (min(intensities), max(intensities)) if intensities else None,
            tuple(sorted({kind for info in infos for kind in info.class_counts})),
        )
