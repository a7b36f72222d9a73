"""Shading the visibility buffer into the outputs, and averaging samples of colour."""

import numpy as np

from vastmesh.gpu import Device
from vastmesh.gpu.program import Dispatch
from vastmesh.gpu.scratch import Scratch
from vastmesh.gpu.shaders import Constant

OUTPUTS = {
    "color": np.dtype((np.uint8, 4)),
    "depth": np.dtype(np.float32),
    "normal": np.dtype((np.float32, 3)),
    "position": np.dtype((np.float32, 3)),
    "instance": np.dtype(np.int32),
    "part": np.dtype(np.int32),
    "face": np.dtype(np.uint32),
}
"""One pixel of each, as the shader writes it."""

_CPU_RUN = 32


def size_buffers(scratch: Scratch, outputs: tuple[str, ...], pixel_count: int) -> None:
    for name, pixel in OUTPUTS.items():
        scratch.sized(f"out_{name}", pixel_count * pixel.itemsize * (name in outputs))


def dispatch(
    device: Device, size: tuple[int, int], view_count: int, outputs: tuple[str, ...]
) -> Dispatch:
    constants: dict[str, Constant] = {name.upper(): name in outputs for name in OUTPUTS}
    shape, groups = {"RESOLVE_ROWS": 8, "RUN_PIXELS": 1}, pixel_groups(size, view_count)
    if device.is_cpu:  # Its lanes lie along the first axis, and here each takes a row.
        shape = {"RESOLVE_ROWS": 1, "RUN_PIXELS": _CPU_RUN}
        groups = groups[1], -(-size[0] // _CPU_RUN), view_count
    return Dispatch("resolve", "resolve", "resolve", groups, constants=constants | shape)


def accumulation(size: tuple[int, int], view_count: int, sample: int) -> Dispatch:
    return Dispatch(
        "resolve", "accumulate", "accumulate", pixel_groups(size, view_count), (0, sample)
    )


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
