"""The grid that a cloud's positions are stored on: the source's own, if it has one."""

import math
from typing import NamedTuple

import numpy as np

from vastmesh.asset.cuts.hierarchy import curve_places
from vastmesh.core.arrays import Array
from vastmesh.core.coordinates import checked_crs
from vastmesh.core.errors import InputError, warn
from vastmesh.core.points.source import SourceCloud

_MOST_STEPS = 2**32 - 4
_STEPS_PER_SPACING = 1024
"""Without a grid of the source's. With many more, clusters would be wide."""
_LEAST_STEPS = 2**20
_METRES_PER_DEGREE = 111_320
_MOST_LIFT = 24


class Grid(NamedTuple):
    """A point whose coordinates are c lies at offsets + steps × (first + c). All are (3,)."""

    steps: Array
    offsets: Array
    first: Array
    center: Array
    """The coordinates that pages count from."""
    factors: Array
    """From the source's numbers to first + c."""
    aspect: Array
    """Makes the axes' units equally long, where two are degrees."""
    is_z_up: bool = False

    @property
    def step(self) -> float:
        """The shortest. The hierarchy's lengths count these."""
        return float((self.steps * self.aspect).min())

    @property
    def steps_per_unit(self) -> Array:
        return np.asarray(self.steps * self.aspect / self.step)

    @property
    def lifts(self) -> Array:
        """Shifted left by these, the coordinates have about one scale."""
        return np.asarray(np.rint(np.log2(self.steps_per_unit)).clip(0, _MOST_LIFT), np.int64)

    def coordinates(self, axis: int, values: Array) -> Array:
        """Return uint32, for values within the bounds."""
        if values.dtype.kind == "f" or self.factors[axis] != 1:
            values = np.rint(values * self.factors[axis]).astype(np.int64)
        return np.asarray(values.astype(np.uint32) - self.first[axis].astype(np.uint32))

    def positions(self, coordinates: Array) -> Array:
        return np.asarray(self.offsets + self.steps * (self.first + coordinates))


def choose_grid(
    cloud: SourceCloud, bounds: Array, decimals: Array, sample: Array, precision: float | None
) -> Grid:
    """`bounds` and `sample` are in the source's numbers, which have so many `decimals`."""
    scales, offsets = (np.ones(3), np.zeros(3)) if cloud.grid is None else cloud.grid
    aspect = np.ones(3)
    if cloud.crs and checked_crs(cloud.crs).is_geographic:
        latitude = math.radians(min(abs(offsets[1] + scales[1] * bounds[:, 1].mean()), 89))
        aspect[:2] = _METRES_PER_DEGREE * math.cos(latitude), _METRES_PER_DEGREE
    lengths = scales * aspect
    # Axes in the same unit share their decimals.
    is_apart = np.array([False, False, aspect[1] != 1])
    decimals = np.where(is_apart, decimals, decimals[~is_apart].max())
    extent = float(((bounds[1] - bounds[0]) * lengths).max())
    least = max(extent / _MOST_STEPS, float((np.abs(bounds) * lengths).max()) * 2.0**-52, 1e-30)
    if cloud.grid is not None:
        factors = np.ones(3) if precision is None else np.minimum(lengths / precision, 1)
    elif precision is not None:
        if precision < least:
            raise InputError(f"precision={precision:g} is too fine: the least here is {least:.3g}")
        factors = lengths / precision
    elif (10.0**-decimals * lengths >= least).all():
        factors = np.array([10.0**each for each in decimals.tolist()])
    else:
        spacing = _spacing(sample * lengths, len(cloud))
        wanted = min(extent / _LEAST_STEPS, spacing / _STEPS_PER_SPACING) or least
        step = 2.0 ** max(math.floor(math.log2(wanted)), math.ceil(math.log2(least)))
        if step > spacing / 4:
            warn(
                f"{cloud.name}: a few points lie so far from the rest that positions are rounded "
                f"to {step:.3g}, where points are {spacing:.3g} apart: remove those far away"
            )
        factors = lengths / step
    first, last = np.rint(bounds * factors).astype(np.int64)
    center = (last - first + 1) // 2
    return Grid(scales / factors, offsets, first, center, factors, aspect, cloud.up == "z")


def _spacing(sample: Array, count: int) -> float:
    """Estimate the distance between neighbours, if the cloud that was sampled is a surface."""
    ranks = sample.argsort(axis=0).argsort(axis=0)  # These are not thrown off by outliers.
    gaps = np.linalg.norm(np.diff(sample[curve_places(ranks).argsort()], axis=0), axis=1)
    gaps = gaps[gaps > 0]
    return float(np.median(gaps)) * math.sqrt(len(sample) / count) if len(gaps) else math.inf
