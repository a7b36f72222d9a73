"""Timing a program's stages on the GPU."""

from typing import Any

import numpy as np

from vastmesh.core.arrays import Array
from vastmesh.gpu import native
from vastmesh.gpu.device import QUERY, Buffer
from vastmesh.gpu.native_commands import Commands
from vastmesh.gpu.program import Program
from vastmesh.gpu.scratch import Scratch

_MOST_TIMESTAMPS = 32


class Stopwatch:
    def __init__(self, scratch: Scratch) -> None:
        self._scratch, self._device = scratch, scratch.device
        self._query_set: Any = None

    def prepare(
        self, program: Program, then: Commands
    ) -> tuple[Any, dict[str, tuple[Buffer, int]]]:
        """Return a query set for `program.record`, and the bytes to read back after `then`."""
        if not self._device.has_timestamps:
            return None, {}
        if self._query_set is None:
            create = self._device.wgpu.create_query_set
            self._query_set = create(type="timestamp", count=_MOST_TIMESTAMPS)
        count = 2 * len(program.stages)
        times = self._scratch.sized("timestamps", 8 * _MOST_TIMESTAMPS, QUERY)
        then.resolve_queries(self._query_set, count, times)
        return self._query_set, {"timestamps": (times, 8 * count)}

    def milliseconds(self, stages: list[str], data: Array) -> dict[str, float]:
        """Return each stage's time, and "total" from the first start to the last end."""
        ticks = data.view(np.int64)
        times = (ticks - ticks[0]) * native.timestamp_period_ns(self._device.wgpu) / 1e6
        milliseconds = dict.fromkeys(stages, 0.0)
        for stage, (start, end) in zip(stages, times.reshape(-1, 2).tolist(), strict=True):
            milliseconds[stage] += end - start
        return {**milliseconds, "total": float(times[-1])}
