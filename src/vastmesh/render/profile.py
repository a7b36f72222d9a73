"""All that is tuned to the kind of device. Every profile gives the same picture."""

import math
from functools import cache
from typing import NamedTuple

from vastmesh.gpu import Device
from vastmesh.gpu.shaders import ShaderLibrary
from vastmesh.render.primitives import SHADER_LISTS
from vastmesh.render.records import SHADERS


class Profile(NamedTuple):
    """The defaults suit a discrete GPU. Shaders know each field by its name in capitals."""

    block_threads: int = 128
    """That cull a block of instances."""
    scan_threads: int = 1024
    select_items: int = 1
    """Of a work list, for each thread that selects clusters."""
    raster_threads: int = 128
    piece_threads: int = 16
    """That draw a cluster. Two clusters in a SIMD group share the cost of starting."""
    sieves: bool = True
    """Tiny clusters' triangles go through `sieve.wgsl` first."""
    cut_threads: int = 64
    """That cut a large triangle into tiles."""
    tile_threads: int = 8
    tile_lines_are_rows: bool = False
    """A thread takes lines of a tile. Those of a GPU write a row at once if they are columns."""
    few_tiles: int = 8192
    """Up to this many, each tile has `FEW_TILE_FACTOR` times the threads."""
    resolve_columns: int = 8
    run_pixels: int = 1
    """That one thread shades."""
    stripes: int = 1
    """lavapipe gives a core one range of workgroups, so `resolve` deals rows to so many in turn."""
    prefers_uniforms: bool = False
    """Views, and draws if there are few, are bound as uniforms."""
    node_steps: int = 3
    """That rays take between two rounds of triangle tests, for which the others wait."""
    limits_loops: bool = False
    """Mesa 22 ends all of an invocation's loops after 65,535 iterations."""
    for_lavapipe: bool = False
    """Kernels go through the rewrites of `gpu/lavapipe.py`."""
    occlusion_triangles: int = 1 << 21
    """In a smaller scene the second phase costs more than occlusion can save."""
    pass_seconds: float = 0.2
    """Work lists grow only while a pass stays this short, far from a driver's watchdog."""
    first_rays: int = 1 << 21
    """That a pass traces until one has been timed. Bands then grow likewise, up to `most_rays`."""
    most_rays: int = 1 << 25
    spares_rays: bool = False
    """Shadow rays cost more than passes. They wait for the pass before, and probes go first."""
    decodes_pages: bool = True
    """Otherwise the host decodes assets' pages to the end."""
    atomics_64: bool = True
    subgroups: bool = True


_INTEGRATED = Profile(occlusion_triangles=5000, first_rays=1 << 18, most_rays=1 << 22)

# lavapipe has eight lanes, loads lane by lane, and spends as much on an idle thread or an untaken
# branch as on a busy one. A word of a storage buffer takes it 7 ns, and one of a uniform 0.4.
_CPU = _INTEGRATED._replace(
    block_threads=32,
    scan_threads=32,
    select_items=64,
    raster_threads=8,
    piece_threads=8,
    sieves=False,
    cut_threads=2,
    tile_threads=2,
    tile_lines_are_rows=True,
    few_tiles=128,
    resolve_columns=1,
    run_pixels=128,
    stripes=8,
    prefers_uniforms=True,
    node_steps=1 << 30,
    limits_loops=True,
    for_lavapipe=True,
    pass_seconds=math.inf,
    first_rays=1 << 22,
    spares_rays=True,
    decodes_pages=False,
)


def profile_of(device: Device) -> Profile:
    profile = _CPU if device.is_cpu else Profile() if device.is_discrete else _INTEGRATED
    most_threads = device.wgpu.limits["max-compute-invocations-per-workgroup"]
    return profile._replace(
        scan_threads=min(profile.scan_threads, most_threads),
        atomics_64=device.has_64_bit_atomics,
        subgroups=device.has_subgroups,
    )


@cache
def shaders_for(profile: Profile) -> ShaderLibrary:
    tuned = {name.upper(): value for name, value in profile._asdict().items()}
    constants = {**SHADERS.constants, **SHADER_LISTS, **tuned}
    return ShaderLibrary(SHADERS.folder, SHADERS.records, constants)
