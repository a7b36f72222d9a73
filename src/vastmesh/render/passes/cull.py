"""Instance culling: cull.wgsl and, where the order matters, cull_place.wgsl."""

from vastmesh.gpu import Device
from vastmesh.gpu.program import Dispatch
from vastmesh.gpu.scratch import Scratch
from vastmesh.render.records import BLOCK_SLOTS


def size_buffers(scratch: Scratch, block_count: int, level_count: int) -> None:
    scratch.sized("run_marks", block_count * level_count * BLOCK_SLOTS // 8)
    scratch.sized("run_starts", 4 * (block_count * level_count + 1))


def dispatches(
    device: Device, block_count: int, variants: list[bool], *, in_order: bool = True
) -> list[Dispatch]:
    """Leave the survivors in the INSTANCES list.

    `variants` holds False if there are batches without parameters, and True if there are any with.
    `in_order` makes each level one run in the input's order, and puts its start in `run_starts`.
    Otherwise there is one level, and blocks come in any order.
    """
    threads = {
        "BLOCK_THREADS": 32 if device.is_cpu else 128,
        "SCAN_THREADS": 32 if device.is_cpu else 1024,
    }
    if threads["SCAN_THREADS"] > device.wgpu.limits["max-compute-invocations-per-workgroup"]:
        threads["SCAN_THREADS"] = 256
    cull = Dispatch("cull instances", "cull", "cull", (block_count,))
    constants = {**threads, "IN_ORDER": in_order}
    marking = [cull._replace(constants={**constants, "PARAMETERS": kind}) for kind in variants]
    placing = [
        Dispatch("cull instances", "cull_place", "scan", (1,), constants=threads),
        Dispatch("cull instances", "cull_place", "place", (block_count,), constants=threads),
    ]
    return marking + placing if in_order else marking
