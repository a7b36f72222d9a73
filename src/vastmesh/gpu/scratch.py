"""Working buffers, kept by name and grown as needed."""

from collections.abc import Iterable

from vastmesh.core.arrays import Array
from vastmesh.gpu.device import STORAGE, Buffer, Device


class Scratch:
    def __init__(self, device: Device) -> None:
        self.device = device
        self.buffers: dict[str, Buffer] = {}
        self.gpu_bytes = 0
        self._contents: dict[str, bytes] = {}

    def sized(self, name: str, size_bytes: int, usage: int = STORAGE) -> Buffer:
        """Return a buffer of at least this size. Growing it loses its content."""
        buffer = self.buffers.get(name)
        if buffer is None or buffer.size < size_bytes:
            if size_bytes > self.device.binding_limit_bytes:
                raise self.device.refusal(name, size_bytes)
            # Half as much again, so that a slowly growing need does not allocate every time.
            roomy = min(buffer.size * 3 // 2, self.device.binding_limit_bytes) if buffer else 0
            self._contents.pop(name, None)
            buffer = self.buffers[name] = self.device.buffer(name, max(size_bytes, roomy), usage)
            self.gpu_bytes = sum(each.size for each in self.buffers.values())
        return buffer

    def filled(self, name: str, data: Array | bytes, usage: int = STORAGE) -> Buffer:
        """Return a buffer that starts with `data`. Bytes are written only if they changed."""
        if not isinstance(data, bytes):
            self._contents.pop(name, None)
            self.device.write(self.sized(name, data.nbytes, usage), 0, data)
        elif self._contents.get(name) != data:
            self.device.write(self.sized(name, len(data), usage), 0, data)
            self._contents[name] = data
        return self.buffers[name]

    def size_bytes(self, names: Iterable[str]) -> int:
        """Return the size of those of the named buffers that exist."""
        return sum([self.buffers[name].size for name in names if name in self.buffers])
