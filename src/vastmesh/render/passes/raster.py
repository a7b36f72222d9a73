"""The three sizes of rasteriser: raster_small.wgsl, raster_large.wgsl and raster_tiles.wgsl."""

from vastmesh.gpu import Device
from vastmesh.gpu.device import INDIRECT
from vastmesh.gpu.program import Dispatch, Indirect
from vastmesh.gpu.scratch import Scratch
from vastmesh.gpu.shaders import Constant
from vastmesh.render.records import Phase


def size_buffers(scratch: Scratch) -> None:
    # A dispatch may not write to the buffer that it reads its own size from, so each has one.
    for name in ("cluster_groups", "large_groups", "tile_groups"):
        scratch.sized(name, 24, INDIRECT)


def constants(device: Device) -> dict[str, Constant]:
    """A cluster goes to one SIMD group: a GPU's warp, or the eight lanes of a CPU."""
    return {
        "ATOMICS_64": device.has_64_bit_atomics,
        "SUBGROUPS": device.has_subgroups,
        "PIECE_THREADS": 8 if device.is_cpu else 32,
        "RASTER_THREADS": 8 if device.is_cpu else 128,
        "TILE_THREADS": 2 if device.is_cpu else 8,
        "FEW_TILE_BANDS": 4,
        "FEW_TILES": 128 if device.is_cpu else 8192,
    }


def dispatches(device: Device, phase: Phase) -> list[Dispatch]:
    def raster(size: str, groups: str, round_number: int = 0) -> Dispatch:
        name = f"raster_{size}"
        return Dispatch(
            "rasterise", name, name, Indirect(groups, 12 * phase), (phase, round_number)
        )

    depths = [
        raster("small", "cluster_groups"),
        raster("large", "large_groups"),
        raster("tiles", "tile_groups"),
    ]
    if device.has_64_bit_atomics:
        return depths
    return [*depths, raster("small", "cluster_groups", 1), raster("tiles", "tile_groups", 1)]
