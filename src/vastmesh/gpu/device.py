"""A GPU device: its limits, its buffers and its loss."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np
import wgpu

from vastmesh.core.arrays import Array
from vastmesh.core.errors import DeviceError, InputError
from vastmesh.core.sizes import format_size
from vastmesh.gpu import native, native_commands, vulkan
from vastmesh.gpu.adapters import ATOMICS_64, choose_adapter
from vastmesh.gpu.native_commands import Commands, Mapping

Buffer: TypeAlias = Any
"""A `wgpu.GPUBuffer`."""

_Usage = wgpu.BufferUsage
STORAGE = _Usage.STORAGE | _Usage.COPY_SRC | _Usage.COPY_DST
UNIFORM = _Usage.UNIFORM | _Usage.COPY_DST
INDIRECT = STORAGE | _Usage.INDIRECT
VERTEX = STORAGE | _Usage.VERTEX
INDEX = STORAGE | _Usage.INDEX
READBACK = _Usage.MAP_READ | _Usage.COPY_DST
QUERY = _Usage.QUERY_RESOLVE | _Usage.COPY_SRC

METAL_STORAGE_BUFFERS = 26
"""Metal's 31 slots also hold four uniforms and wgpu's table of sizes. wgpu does not check that."""
_RECONVERGING_VENDORS = (0x10DE, 0x10005)
"""NVIDIA and lavapipe. Kernels use subgroup operations in divergent code, where WGSL and Vulkan do
not promise which threads take part. Drivers that the tests have not run on get plain atomics."""
_SPIN_SECONDS = 2e-3
"""Waking from a sleep, ours or the driver's, takes a good part of a short frame."""


class DeviceLostError(DeviceError):
    """The device was destroyed or ran out of memory. Everything that it held is gone."""


class Device:
    """A wgpu device, made for vastmesh or borrowed from the program.

    Args:
        adapter: An index into `list_adapters()`, or part of a name. None takes
            VASTMESH_ADAPTER, or else the first.
        allow_cpu: False refuses a software adapter.
        borrow: A `wgpu.GPUDevice` to use in place of a new one.
    """

    def __init__(
        self, adapter: int | str | None = None, *, allow_cpu: bool = True, borrow: Any = None
    ) -> None:
        if borrow is not None and not isinstance(borrow, wgpu.GPUDevice):
            raise InputError(f"device must be a wgpu.GPUDevice, not {borrow!r}; see adapter=")
        native.note_gpu_use()
        self.is_borrowed = borrow is not None
        self.wgpu: Any = borrow or choose_adapter(adapter, allow_cpu=allow_cpu).request_device()
        info, features, limits = self.wgpu.adapter.info, self.wgpu.features, self.wgpu.limits
        self.name: str = info["device"]
        self.is_cpu: bool = info["adapter_type"] == "CPU"
        self.is_discrete: bool = info["adapter_type"] == "DiscreteGPU"
        self.has_64_bit_atomics = set(ATOMICS_64) <= features
        self.has_subgroups = "subgroup" in features and info["vendor_id"] in _RECONVERGING_VENDORS
        self.has_timestamps = "timestamp-query" in features
        self.binding_limit_bytes: int = min(
            limits["max-storage-buffer-binding-size"], limits["max-buffer-size"]
        )
        self.binding_count_limit: int = limits["max-storage-buffers-per-shader-stage"]
        if info["backend_type"] == "Metal":
            self.binding_count_limit = min(self.binding_count_limit, METAL_STORAGE_BUFFERS)
        self._is_known_lost = False
        self.generation = 0
        """Grows whenever a binding may have changed, so that bind groups can be kept till then."""
        self.pipelines: dict[object, Any] = {}

    @property
    def heap_bytes(self) -> int | None:
        """The largest device-local heap. Metal reports none, so there the longest buffer."""
        adapter = self.wgpu.adapter
        if adapter.info["backend_type"] == "Metal":
            return int(adapter.limits["max-buffer-size"])
        return max((gpu.heap_bytes for gpu in vulkan.same_model(adapter)), default=None)

    def buffer(self, name: str, size_bytes: int, usage: int = STORAGE) -> Buffer:
        """Return a zeroed buffer, never empty: wgpu aborts on a binding of no bytes."""
        self.generation += usage != READBACK  # No shader binds one of those.
        size_bytes = max(-(-size_bytes // 4) * 4, 256)
        try:
            return self.wgpu.create_buffer(label=name, size=size_bytes, usage=usage)
        except wgpu.GPUError as error:
            self.raise_if_lost()
            raise self.refusal(name, size_bytes) from error

    def buffer_of(self, name: str, data: Array, usage: int = STORAGE) -> Buffer:
        buffer = self.buffer(name, data.nbytes, usage)
        self.write(buffer, 0, data)
        return buffer

    def refusal(self, name: str, size_bytes: int) -> DeviceError:
        return DeviceError(f"{self.name} cannot hold {format_size(size_bytes)} for the {name}")

    def write(self, buffer: Buffer, offset_bytes: int, data: Array | bytes) -> None:
        """Copy `data` now; it reaches the buffer after all submitted work and before any later."""
        whole = data if isinstance(data, bytes) else np.ascontiguousarray(data)
        native_commands.write(self.wgpu, buffer, offset_bytes, whole)

    def commands(self) -> Commands:
        return Commands(self.wgpu)

    def wait(self, mapping: Mapping, *, is_latest: bool = True) -> Array:
        """Return the mapped bytes when they come. Without `is_latest`, later work runs on."""
        spin_until = time.perf_counter() + (0 if self.is_cpu else _SPIN_SECONDS)
        while True:
            if self._is_known_lost or native.was_destroyed(self.wgpu):
                self.raise_if_lost()  # Polling it would free the memory that is lent out.
            if mapping.status:
                break
            is_long = time.perf_counter() >= spin_until
            native_commands.poll(self.wgpu, until_idle=is_latest and is_long)
            if is_long and not mapping.status:
                time.sleep(1e-4)
        if mapping.has_failed:
            self.raise_if_lost()
            raise DeviceError(f"{self.name} could not hand its results to the host")
        return np.asarray(mapping)

    def flush(self) -> None:
        """Finish all writes and submitted work, which frees their staging memory."""
        self.commands().submit()
        native_commands.poll(self.wgpu, until_idle=True)

    def read(self, buffer: Buffer, size_bytes: int, offset_bytes: int = 0) -> Array:
        """Return a copy of a buffer's bytes, once all earlier work is done."""
        if size_bytes == 0:
            return np.empty(0, np.uint8)
        staging = self.buffer("readback", size_bytes, READBACK)
        commands = self.commands()
        commands.copy(buffer, offset_bytes, staging, 0, size_bytes)
        commands.submit()
        return self.wait(Mapping(staging, size_bytes)).copy()

    def raise_if_lost(self) -> None:
        try:
            self.wgpu.create_buffer(size=4, usage=UNIFORM)
        except wgpu.GPUError as error:
            self._is_known_lost = True
            raise DeviceLostError(f"{self.name} was lost: destroyed, or out of memory") from error

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Refuse a forked child, and turn wgpu's errors after a loss into `DeviceLostError`."""
        native.refuse_forked_child()
        try:
            yield
        except wgpu.GPUError:
            self.raise_if_lost()
            raise


def as_device(device: object) -> Device:
    """Return a `Device` for what users pass: one of those, a `wgpu.GPUDevice`, or None for new."""
    return device if isinstance(device, Device) else Device(borrow=device)
