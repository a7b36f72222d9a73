"""What an asset records of its cloud, beside the hierarchy."""

from typing import Annotated, Literal

import msgspec
import numpy as np

from vastmesh.core.arrays import Array

_Count = Annotated[int, msgspec.Meta(ge=0, le=2**32)]
_Length = Annotated[float, msgspec.Meta(gt=0)]
_Step = Annotated[int, msgspec.Meta(ge=-(2**62), le=2**62)]
_Vector = tuple[float, float, float]


class CloudInfo(msgspec.Struct, frozen=True):
    steps: tuple[_Length, _Length, _Length]
    offsets: _Vector
    center: tuple[_Step, _Step, _Step]
    """A point whose page holds the coordinates p lies at offsets + steps × (center + p)."""
    skipped: _Count
    """How many points of the source were invalid."""
    has_colors: bool
    color_factor: Literal[256, 257] | None
    """What makes 16 bits of a stored byte. None if the colours have 16 bits of their own."""
    has_indices: bool
    intensity_limits: tuple[float, float] | None
    """Between which 96% of the intensities lie, if there are any."""
    intensity_coding: tuple[float, float]
    """The intensity of a stored 0, and what each of the 65,535 steps adds."""
    class_counts: dict[Annotated[int, msgspec.Meta(ge=0, le=255)], _Count]
    """Empty if the source has no classes."""
    core_bounds: tuple[_Vector, _Vector]
    """Between which 99% of the points lie along each axis."""
    crs: str | None
    up: Literal["y", "z"] | None


def without_strays(cloud: CloudInfo, bounds: Array, aspect: Array) -> Array:
    """Return a cloud's `bounds`, less what only a few far points add.

    `aspect` has the length of each axis's unit, since two may be degrees.
    """
    core = np.array(cloud.core_bounds)
    reach = (np.ptp(core, axis=0) * aspect).max() / aspect
    is_far = (np.abs(bounds - core) > reach / 2) & (reach > 0)
    return np.where(is_far, core + np.outer([-0.05, 0.05], reach), bounds)
