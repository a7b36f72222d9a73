"""Shading the visibility buffer into the outputs, and where in a pixel its samples lie."""

import numpy as np

from vastmesh.gpu import Buffer, SplitBuffer
from vastmesh.gpu.program import Dispatch
from vastmesh.gpu.scratch import Scratch
from vastmesh.gpu.shaders import Buffers, Constant
from vastmesh.render.outputs import COLORS, OUTPUTS, size_bytes
from vastmesh.render.profile import Profile

_MOST_INPUTS = 22
"""The storage buffers that `resolve` binds at most beside its outputs, if each has one shard."""


def output_groups(outputs: tuple[str, ...], pages: SplitBuffer) -> list[tuple[str, ...]]:
    """Return the outputs in groups to draw one by one, where a device cannot bind them all."""
    spare = pages.device.binding_count_limit - _MOST_INPUTS - (len(pages.shards) - 1)
    size = max(spare, 1)
    return [outputs[start : start + size] for start in range(0, len(outputs), size)]


def target(scratch: Scratch, lane: int, output: str, pixel_count: int) -> Buffer:
    return scratch.sized(f"{output} {lane}", size_bytes(output, pixel_count))


def targets(scratch: Scratch, lane: int, outputs: tuple[str, ...], pixel_count: int) -> Buffers:
    return {f"out_{name}": target(scratch, lane, name, pixel_count) for name in outputs}


def dispatch(
    profile: Profile, size: tuple[int, int], view_count: int, outputs: tuple[str, ...]
) -> Dispatch:
    constants: dict[str, Constant] = {
        "OUTPUTS": outputs,
        "COLOR": not COLORS.isdisjoint(outputs),
        "SURFACE": any(OUTPUTS[name].needs_surface for name in outputs),
        "SOURCE": any(OUTPUTS[name].needs_source for name in outputs),
    }
    groups = (
        -(-size[0] // (profile.resolve_columns * profile.run_pixels)),
        -(-size[1] // (8 * profile.stripes)) * profile.stripes,
        view_count,
    )
    return Dispatch("resolve", "resolve", "resolve", groups, constants=constants)


def pixel_groups(size: tuple[int, int], view_count: int = 1) -> tuple[int, int, int]:
    return (size[0] + 7) // 8, (size[1] + 7) // 8, view_count


def sample_shifts(count: int) -> list[tuple[float, float]]:
    """Return places in a pixel that average to its centre, no two in one row or column."""

    def spacing(stride: int) -> float:
        steps = np.arange(1, count) * np.array([[1], [stride]]) % count
        return float(np.hypot(*np.minimum(steps, count - steps)).min(initial=count))

    if count == 4:  # No lattice of four is as even as the rotated grid.
        return [(-0.375, -0.125), (-0.125, 0.375), (0.125, -0.375), (0.375, 0.125)]
    stride = max((s for s in range(1, count + 1) if np.gcd(s, count) == 1), key=spacing)
    return [
        ((i + 0.5) / count - 0.5, (i * stride % count + 0.5) / count - 0.5) for i in range(count)
    ]
