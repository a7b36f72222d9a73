"""Fitting the predictors of a page of points to a sample of its steps.

A scanner moves by about the same step from pulse to pulse. What remains lies mostly along the beam,
and then along the scan line, so the residual on one axis tells much about the next. Points in no
such order get no usual step, and slopes that follow their surface.
"""

import numpy as np

from vastmesh.asset.decoding.point_pages import SLOPE_BITS
from vastmesh.core.arrays import Array
from vastmesh.core.jit import Vector, add, dot, helper, i64, inlined, row, scaled, sub, u32

SAMPLE_STEPS = 112
_CANDIDATES = 5
_ROUNDS = 3
_TURN_BITS = 0.4
"""About what the changes of direction cost for each point."""
_MOST_SLOPE = 8.0


@inlined
def _bits(residual: Vector) -> float:
    """Return about what it costs to code: a float's bits are close to its logarithm."""
    volume = (abs(residual[0]) + 1) * (abs(residual[1]) + 1) * (abs(residual[2]) + 1)
    return i64(np.float64(volume).view(np.int64)) * 2.0**-52 - 1023


@inlined
def _direction(step: Vector, usual: Vector) -> float:
    return 1.0 - 2.0 * (dot(step, usual) < 0)


@helper
def fit_usual_step(steps: Array, start: int, end: int, sample: Array, predictor: Array) -> int:
    """Set the usual step of `steps[:, start:end]`. Put some residuals in `sample`; count them."""
    count = min(end - start, SAMPLE_STEPS)
    stride = (end - start) // count
    for i in range(count):
        for axis in range(3):
            sample[i, axis] = steps[axis, u32(start + i * stride)]
    usual, least = (0.0, 0.0, 0.0), 1e30
    for candidate in range(_CANDIDATES):
        own = row(sample, (2 * candidate + 1) * count // (2 * _CANDIDATES))
        bits = _bits_beside(sample, count // 2, own)
        if bits < least:
            usual, least = own, bits
    for _ in range(_ROUNDS):
        total, weights, noise = (0.0, 0.0, 0.0), 0.0, 1 + dot(usual, usual) / 64
        for i in range(count):
            step = scaled(row(sample, i), _direction(row(sample, i), usual))
            weight = 1 / (noise + dot(sub(step, usual), sub(step, usual))) ** 2
            total, weights = add(total, scaled(step, weight)), weights + weight
        usual = scaled(total, 1 / weights)
    usual = np.rint(usual[0]), np.rint(usual[1]), np.rint(usual[2])
    none = (0.0, 0.0, 0.0)
    if _bits_beside(sample, count, usual) + _TURN_BITS * count > _bits_beside(sample, count, none):
        usual = none
    for i in range(count):
        direction = _direction(row(sample, i), usual)
        for axis in range(3):
            sample[i, axis] = direction * sample[i, axis] - usual[axis]
    for axis in range(3):
        predictor[axis] = i64(usual[axis])
    return count


@helper
def _bits_beside(sample: Array, count: int, usual: Vector) -> float:
    total = 0.0
    for i in range(count):
        total += _bits(sub(row(sample, i), scaled(usual, _direction(row(sample, i), usual))))
    return total


@helper
def fit_slopes(sample: Array, count: int, axes: Array, predictor: Array) -> float:
    """Improve a predictor's slopes by reweighted least squares. Return the residuals' bits."""
    unit, x, y, z = 2.0**SLOPE_BITS, u32(axes[0]), u32(axes[1]), u32(axes[2])
    slopes = scaled((1.0 * predictor[3], 1.0 * predictor[4], 1.0 * predictor[5]), 1 / unit)
    best, least = slopes, 1e30
    for _ in range(_ROUNDS + 1):
        bits = aa = ab = 0.0
        by_a = by_b = (0.0, 0.0, 0.0)
        for i in range(count):
            a, b, c = sample[i, x], sample[i, y], sample[i, z]
            second, third = b - slopes[0] * a, c - slopes[1] * a - slopes[2] * b
            bits += _bits((a, second, third))
            weight = a / (second * second + 16)
            aa, ab = aa + weight * a, ab + weight * b
            # The usual step lies in the plane that the third axis follows, and shows it best.
            a, b, c = a + predictor[x], b + predictor[y], c + predictor[z]
            weight = 1 / (third * third + 16)
            by_a = add(by_a, scaled((a, b, c), weight * a))
            by_b = add(by_b, scaled((a, b, c), weight * b))
        if bits < least:
            best, least = slopes, bits
        on_a, on_b = by_a[0] * 1.0001 + 1e-3, by_b[1] * 1.0001 + 1e-3
        share = 1 / (on_a * on_b - by_a[1] ** 2)
        slopes = (
            ab / (aa + 1e-3),
            (by_a[2] * on_b - by_b[2] * by_a[1]) * share,
            (by_b[2] * on_a - by_a[2] * by_a[1]) * share,
        )
    # The third axis leans on the second's residual, not on its step.
    for at, slope in enumerate((best[0], best[1] + best[2] * best[0], best[2])):
        predictor[3 + at] = i64(np.rint(unit * min(max(slope, -_MOST_SLOPE), _MOST_SLOPE)))
    return least


@helper
def choose_axes(sample: Array, count: int, axes: Array, predictor: Array) -> None:
    """Try every order of the axes, and leave the cheapest in `axes`."""
    best, least = 0, 1e30
    for order in range(7):
        own = order if order < 6 else best
        axes[0], axes[1] = own // 2, (own // 2 + 1 + own % 2) % 3
        axes[2] = 3 - axes[0] - axes[1]
        predictor[3] = predictor[4] = predictor[5] = 0
        bits = fit_slopes(sample, count * (order < 6), axes, predictor)
        if order < 6 and bits < least:
            best, least = own, bits
