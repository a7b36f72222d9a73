"""Measuring the neighbourhoods of points that are sorted along the Z-order curve.

A few points of each cluster, its probes, look at their eight nearest neighbours in it. Those lie on
a line (a wire, or a scan line), in a plane (a surface), or neither (foliage, or strays in the air).
"""

import math

import numpy as np

from vastmesh.core.arrays import Array
from vastmesh.core.jit import (
    Vector,
    add,
    cross,
    dot,
    greater,
    helper,
    i64,
    inlined,
    kernel,
    lesser,
    row,
    scaled,
    sub,
    u32,
)
from vastmesh.core.pages.layout import MAX_CLUSTER_TRIANGLES

PROBES = 12
NEIGHBOURS = 8
REACH, NEAREST, DIMENSIONS, THICKNESS = range(4)

_LINE_THICKNESS, PLANE_THICKNESS = 0.05, 0.12
"""About the greatest ratio of the variance across one to the variance along it."""
_LINE_SPACINGS = 3
"""A line whose neighbour is more reaches away than this is a wire."""


def probed(points: Array, starts: Array, steps_per_unit: Array) -> Array:
    """Return (4, clusters, `PROBES`), with lengths in steps.

    The rows are the distances to the eighth neighbour and to the nearest, how many dimensions the
    neighbours fill, and how thick the whole cluster is as a plane.
    """
    probes = np.zeros((4, len(starts) - 1, PROBES))
    local = np.empty((4, MAX_CLUSTER_TRIANGLES), np.float32)
    _probe(points, starts, steps_per_unit, local, np.empty(MAX_CLUSTER_TRIANGLES, np.int64), probes)
    return probes


def gaps_of(points: Array, steps_per_unit: Array) -> Array:
    """Return each point's distance to the second nearest of eight neighbours along the curve."""
    gaps = np.empty(len(points), np.float32)
    _find_gaps(points, steps_per_unit, np.empty((3, 512)), gaps)
    return gaps


@kernel
def _find_gaps(points: Array, units: Array, block: Array, gaps: Array) -> None:
    x, y, z = block[0], block[1], block[2]
    for start in range(0, len(points), len(x) - 8):
        for i in range(len(x)):  # By axes, so that the next loop takes many points at a time.
            point = row(points, u32(min(max(start + i - 4, 0), len(points) - 1)))
            x[i], y[i], z[i] = point[0] * units[0], point[1] * units[1], point[2] * units[2]
        own = gaps[start : start + len(x) - 8]
        for i in range(len(own)):
            least = second = 1e70
            for j in range(8):
                a, b = i + 4, i + j + j // 4
                squared = (x[a] - x[b]) ** 2 + (y[a] - y[b]) ** 2 + (z[a] - z[b]) ** 2
                least, second = lesser(least, squared), lesser(second, greater(least, squared))
            own[i] = math.sqrt(second)


@kernel
def _probe(
    points: Array, starts: Array, units: Array, local: Array, nearest: Array, probes: Array
) -> None:
    for cluster in range(len(starts) - 1):
        count, origin, last = 0, row(points, starts[cluster]), (-1.0, 0.0, 0.0)
        for i in range(starts[cluster], starts[cluster + 1]):
            point = row(points, u32(i))
            for axis in range(3):
                local[axis, count] = (point[axis] - origin[axis]) * units[axis]
            count, last = count + (point != last), point
        stride = count // 32 | 1
        for i in range((count - 1) // stride):
            nearest[i] = (i + 1) * stride
        thickness = _shape(local, i64(0), nearest, (count - 1) // stride)[1]
        for probe in range(PROBES if count > NEIGHBOURS else 0):
            # Steps of the golden ratio do not resonate with the curve.
            own = int((0.3 + probe * 0.6180339887498949) % 1.0 * count)
            _find_neighbours(local, count, own, nearest)
            reach, dimensions = _reach(local, count, own, nearest)
            probes[REACH, cluster, probe] = reach
            probes[DIMENSIONS, cluster, probe] = dimensions
            probes[THICKNESS, cluster, probe] = thickness
            gap = _offset(local, own, nearest[0] & 255)
            probes[NEAREST, cluster, probe] = math.sqrt(dot(gap, gap))


@inlined
def _offset(local: Array, own: int, other: int) -> Vector:
    a, b = u32(own), u32(other)
    x, y, z = local[0, b] - local[0, a], local[1, b] - local[1, a], local[2, b] - local[2, a]
    return 1.0 * x, 1.0 * y, 1.0 * z


@helper
def _find_neighbours(local: Array, count: int, own: int, nearest: Array) -> None:
    """Fill `nearest` with ascending keys, whose low bytes are the neighbours' numbers."""
    x, y, z, squares = local[0], local[1], local[2], local[3]
    own_x, own_y, own_z, keys = x[own], y[own], z[own], squares.view(np.uint32)
    for i in range(MAX_CLUSTER_TRIANGLES):  # Loops of a fixed length take many points at a time.
        dx, dy, dz = x[i] - own_x, y[i] - own_y, z[i] - own_z
        squares[i] = dx * dx + dy * dy + dz * dz
    for i in range(MAX_CLUSTER_TRIANGLES):
        keys[i] = keys[i] & ~255 | i if i < count else 2**31
    keys[own], floor = 2**31, u32(0)
    for k in range(NEIGHBOURS):
        least = u32(2**32 - 1)
        for i in range(MAX_CLUSTER_TRIANGLES):  # Those that were found wrap around.
            least = min(least, u32(keys[i] - floor))
        nearest[k] = least + floor
        floor = u32(nearest[k] + 1)


@helper
def _shape(local: Array, own: int, others: Array, count: int) -> tuple[float, float]:
    """Return how thick a point and some others are as a line, and as a plane."""
    total = by_x = by_y = by_z = (0.0, 0.0, 0.0)
    for k in range(count):
        gap = _offset(local, own, others[k] & 255)
        total, by_x = add(total, gap), add(by_x, scaled(gap, gap[0]))
        by_y, by_z = add(by_y, scaled(gap, gap[1])), add(by_z, scaled(gap, gap[2]))
    mean = scaled(total, 1 / (count + 1))
    by_x, by_y = sub(by_x, scaled(total, mean[0])), sub(by_y, scaled(total, mean[1]))
    by_z = sub(by_z, scaled(total, mean[2]))
    # The covariance's invariants give the ratios of its eigenvalues, where those are small.
    trace, volume = by_x[0] + by_y[1] + by_z[2], dot(by_x, cross(by_y, by_z))
    area = cross(by_y, by_z)[0] + cross(by_z, by_x)[1] + cross(by_x, by_y)[2]
    return area / (trace * trace + 1e-30), volume * trace / (area * area + 1e-30)


@helper
def _reach(local: Array, count: int, own: int, nearest: Array) -> tuple[float, int]:
    """Return the distance that the radius follows, and how many dimensions the neighbours fill."""
    gap = _offset(local, own, nearest[NEIGHBOURS - 1] & 255)
    reach = math.sqrt(dot(gap, gap))
    as_line, as_plane = _shape(local, own, nearest, i64(NEIGHBOURS))
    if as_line > _LINE_THICKNESS:
        return reach, 3 if as_plane > PLANE_THICKNESS else 2
    next_line = (_LINE_SPACINGS * reach) ** 2
    for other in range(count):
        side = _offset(local, own, other)
        squared = dot(side, side)
        if dot(side, gap) ** 2 < 0.5 * squared * reach * reach:
            next_line = min(next_line, squared)
    if next_line < (_LINE_SPACINGS * reach) ** 2:
        return 0.6 * max(math.sqrt(next_line), reach), 1
    return reach / 4, 1
