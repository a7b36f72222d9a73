"""Encoding, submitting and mapping straight through wgpu's C functions.

These run for every frame, and wgpu's Python wrappers cost several times the calls themselves.
"""

import itertools
from collections.abc import Iterable
from typing import Any, Self

from wgpu.backends.wgpu_native._api import ffi, lib, libf

from vastmesh.core.arrays import Array
from vastmesh.gpu.native import is_forked_child

# `libf` is `lib` with errors raised. An encoder keeps its errors until it is finished.


class Commands:
    """A command buffer. Submit it: wgpu frees one, and all that it binds, only after that."""

    def __init__(self, device: Any) -> None:
        self._device = device
        self._encoder = lib.wgpuDeviceCreateCommandEncoder(device._internal, ffi.NULL)
        self._finished: Any = None

    def clear(self, buffer: Any, size_bytes: int) -> None:
        lib.wgpuCommandEncoderClearBuffer(self._encoder, buffer._internal, 0, size_bytes)

    def copy(self, source: Any, start: int, target: Any, offset: int, size_bytes: int) -> None:
        lib.wgpuCommandEncoderCopyBufferToBuffer(
            self._encoder, source._internal, start, target._internal, offset, size_bytes
        )

    def dispatch(
        self,
        dispatches: Iterable[tuple[Any, Any, Any, tuple[int, ...]]],
        query_set: Any = None,
        first_query: int = 0,
    ) -> None:
        """Encode one pass of (pipeline, bind group, indirect buffer or None, groups or offset).

        With a query set, its start and its end are timed at `first_query` and the one after.
        """
        descriptor = ffi.NULL
        if query_set is not None:
            fields = (ffi.NULL, query_set._internal, first_query, first_query + 1)
            writes = ffi.new("WGPUPassTimestampWrites *", fields)
            descriptor = ffi.new("WGPUComputePassDescriptor *", {"timestampWrites": writes})
        compute = lib.wgpuCommandEncoderBeginComputePass(self._encoder, descriptor)
        for pipeline, bind_group, indirect, groups in dispatches:
            lib.wgpuComputePassEncoderSetPipeline(compute, pipeline._internal)
            lib.wgpuComputePassEncoderSetBindGroup(compute, 0, bind_group._internal, 0, ffi.NULL)
            if indirect is None:
                lib.wgpuComputePassEncoderDispatchWorkgroups(compute, *groups)
            else:
                lib.wgpuComputePassEncoderDispatchWorkgroupsIndirect(
                    compute, indirect._internal, *groups
                )
        lib.wgpuComputePassEncoderEnd(compute)
        lib.wgpuComputePassEncoderRelease(compute)

    def resolve_queries(self, query_set: Any, count: int, target: Any) -> None:
        lib.wgpuCommandEncoderResolveQuerySet(
            self._encoder, query_set._internal, 0, count, target._internal, 0
        )

    def finish(self) -> Self:
        """End the encoding, which is most of its cost."""
        try:
            self._finished = libf.wgpuCommandEncoderFinish(self._encoder, ffi.NULL)
        finally:
            self._release_encoder()
        return self

    def submit(self, *before: "Commands") -> None:
        """Finish and submit it, after some that were finished earlier."""
        # On a lost device finishing raises, where submitting would abort the process.
        handles = [commands._finished for commands in (*before, self.finish())]
        libf.wgpuQueueSubmit(self._device.queue._internal, len(handles), handles)
        for handle in handles:
            lib.wgpuCommandBufferRelease(handle)

    def _release_encoder(self) -> None:
        encoder, self._encoder = self._encoder, None
        if encoder is not None and not is_forked_child():
            lib.wgpuCommandEncoderRelease(encoder)

    __del__ = _release_encoder


def write(device: Any, buffer: Any, offset_bytes: int, data: Array | bytes) -> None:
    """`data` must be contiguous, and fit."""
    if size_bytes := len(raw := ffi.from_buffer(data)):
        queue = device.queue._internal
        libf.wgpuQueueWriteBuffer(queue, buffer._internal, offset_bytes, raw, size_bytes)


def poll(device: Any, *, until_idle: bool) -> None:
    lib.wgpuDevicePoll(device._internal, until_idle, ffi.NULL)


class Mapping:
    """A buffer's first bytes, which a poll makes readable once the submitted work is done."""

    def __init__(self, buffer: Any, size_bytes: int) -> None:
        self._buffer, self._size_bytes = buffer, size_bytes
        ticket = ffi.cast("void *", next(_serials))
        self._outcome = _outcomes[ticket] = list[int]()
        buffer._device._on_mapped = _on_mapped  # It is still called while Python shuts down.
        request = (ffi.NULL, lib.WGPUCallbackMode_AllowProcessEvents, _on_mapped, ticket, ffi.NULL)
        libf.wgpuBufferMapAsync(buffer._internal, lib.WGPUMapMode_Read, 0, size_bytes, request)

    def is_settled(self) -> bool:
        return bool(self._outcome)

    @property
    def has_failed(self) -> bool:
        return bool(self._outcome[0] != lib.WGPUMapAsyncStatus_Success)

    def memory(self) -> Any:
        """Return the bytes. Nothing stops `unmap` from freeing them under an array."""
        size_bytes = self._size_bytes
        start = lib.wgpuBufferGetConstMappedRange(self._buffer._internal, 0, size_bytes)
        return ffi.buffer(start, size_bytes)


def unmap(buffer: Any) -> None:
    libf.wgpuBufferUnmap(buffer._internal)


_serials = itertools.count(1)
_outcomes: dict[Any, list[int]] = {}
"""Where the status of each pending mapping goes."""


def _note_status(status: int, message: Any, ticket: Any, unused: Any) -> None:
    _outcomes.pop(ticket).append(status)


_on_mapped = ffi.callback("WGPUBufferMapCallback", _note_status)
