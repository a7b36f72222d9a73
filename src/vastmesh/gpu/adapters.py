"""Finding and choosing a GPU."""

import logging
import os
import threading
from dataclasses import dataclass, field
from typing import Any

from vastmesh.core.errors import DeviceError
from vastmesh.gpu import native, vulkan

logger = logging.getLogger("vastmesh")

INSTALL_ADVICE = (
    "install your GPU's Vulkan driver and the Vulkan loader, or the software driver "
    "(Debian: apt install mesa-vulkan-drivers libvulkan1; "
    "conda-forge: mesa-lavapipe libvulkan-loader)"
)
ATOMICS_64 = ("shader-int64", "shader-int64-atomic-min-max")
_OTHER_FEATURES = ("timestamp-query", "subgroup", "indirect-first-instance")
_FASTEST_FIRST = ("DiscreteGPU", "IntegratedGPU", "VirtualGPU", "Unknown", "CPU")
_listing = threading.Lock()
_made_ahead: dict[Any, Any] = {}
"""For an adapter's handle, a device that nothing has used yet."""


@dataclass(frozen=True)
class AdapterInfo:
    index: int
    name: str
    driver: str
    backend: str
    is_cpu: bool
    has_64_bit_atomics: bool
    handle: Any = field(repr=False, compare=False)

    def request_device(self) -> Any:
        if self.handle in _made_ahead:
            return _made_ahead.pop(self.handle)
        features = sorted(self.handle.features & {*ATOMICS_64, *_OTHER_FEATURES})
        return self.handle.request_device_sync(label="vastmesh", required_features=features)


def list_adapters() -> list[AdapterInfo]:
    """Return the adapters that can run vastmesh, the fastest kind first."""
    native.note_gpu_use()
    with _listing:
        found = native.adapters()
    usable = sorted(found, key=lambda a: _FASTEST_FIRST.index(a.info["adapter_type"]))
    return [
        AdapterInfo(
            index=index,
            name=adapter.info["device"],
            driver=adapter.info["description"],
            backend=adapter.info["backend_type"],
            is_cpu=adapter.info["adapter_type"] == "CPU",
            has_64_bit_atomics=set(ATOMICS_64) <= adapter.features,
            handle=adapter,
        )
        for index, adapter in enumerate(usable)
    ]


def choose_adapter(choice: int | str | None, *, allow_cpu: bool) -> AdapterInfo:
    """Return the adapter with that index, the first with that text in its name, or the first.

    Without a choice, VASTMESH_ADAPTER makes it.
    """
    chosen = _matching(choice)
    if chosen.is_cpu:
        refuse_cpu(chosen.name, unless=allow_cpu)
        logger.warning("Rendering on the CPU (%s), which is far slower than a GPU.", chosen.name)
    return chosen


def make_device_ahead(choice: int | str | None) -> None:
    """Make the device that the chosen adapter's next `request_device` returns."""
    adapter = _matching(choice)
    _made_ahead[adapter.handle] = adapter.request_device()


def find_memory_ahead(choice: int | str | None) -> None:
    """Ask Vulkan now for what a default budget needs."""
    vulkan.same_model(_matching(choice).handle)


def _matching(choice: int | str | None) -> AdapterInfo:
    choice = (os.environ.get("VASTMESH_ADAPTER") or None) if choice is None else choice
    adapters = list_adapters()
    if not adapters:
        raise DeviceError(f"no Vulkan or Metal adapter was found: {INSTALL_ADVICE}")
    text = "" if choice is None else str(choice).lower()
    by_index = [adapter for adapter in adapters if str(adapter.index) == text]
    by_name = [adapter for adapter in adapters if text in adapter.name.lower()]
    matches = by_index if text.isdigit() and len(text) < 3 else by_name
    if not matches:
        names = "; ".join(f"{adapter.index}: {adapter.name}" for adapter in adapters)
        raise DeviceError(f"no adapter matches {choice!r}; this machine has {names}")
    return matches[0]


def refuse_cpu(name: str, *, unless: bool) -> None:
    if not unless:
        raise DeviceError(f"{name} is a CPU adapter, and those were refused")
