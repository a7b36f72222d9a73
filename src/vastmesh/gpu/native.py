"""wgpu's private API, for whose sake its minor version is pinned. See also `native_commands`."""

import ctypes
import os
from typing import Any

from wgpu.backends.wgpu_native import _api, _helpers, extras

from vastmesh.core.errors import ClosedError

_BOUNDS_CHECKS = 1
_is_started = _is_forked_child = False


def start_instance() -> None:
    """Start wgpu without OpenGL, which cannot run the shaders, unless the program started it.

    VASTMESH_VALIDATE=1 adds Vulkan's validation layer, which reports to the `wgpu` logger.
    """
    global _is_started
    refuse_forked_child()
    _is_started = True
    if _helpers._the_instance is not None:
        return
    if "XDG_RUNTIME_DIR" not in os.environ:
        # Without a desktop, Mesa's device-ordering layer only prints errors about Wayland.
        os.environ.setdefault("NODEVICE_SELECT", "1")
    # The default checks each indirect dispatch with a dispatch of its own. Ours are in range, since
    # the work lists are.
    flags = ["DiscardHalLabels"]
    if os.environ.get("VASTMESH_VALIDATE") == "1":
        flags = ["Validation", "Debug", "ValidationIndirectCall"]
    extras.set_instance_extras(backends=["Vulkan", "Metal"], flags=flags)


def is_forked_child() -> bool:
    return _is_forked_child


def refuse_forked_child() -> None:
    if _is_forked_child:
        raise ClosedError(
            "this process was forked after its parent used the GPU, and cannot use it; "
            'start workers with the "spawn" method'
        )


def _abandon_inherited_objects() -> None:
    """Releasing a parent's GPU object waits for driver threads that a child does not have."""
    global _is_forked_child
    if _is_started:
        _is_forked_child = True
        for kind in vars(_api).values():
            if isinstance(kind, type) and "_release" in vars(kind):
                kind._release = lambda self: None  # type: ignore[attr-defined]
        # So do a driver's exit handlers. Python's own clean-up is over before this one, the newest,
        # ends the process with its status.
        libc = ctypes.CDLL(None)
        if hasattr(libc, "on_exit"):
            libc.on_exit(libc._exit, None)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_abandon_inherited_objects)


class _NoPoller:
    def get_token(self) -> "_NoPoller":
        return self

    def set_done(self) -> None:
        pass

    def stop(self) -> None:
        pass


def stop_background_polling(device: Any) -> None:
    """Leave polling to the caller: wgpu's thread blocks each submit until the GPU is idle."""
    device._poller.stop()
    device._poller = _NoPoller()


def was_destroyed(device: Any) -> bool:
    return device._poller is None


def shader_module(device: Any, source: str) -> Any:
    """Compile WGSL with bounds checks, but without a counter added to every loop."""
    code = _api.new_struct_p("WGPUShaderSourceWGSL *", code=_api.to_c_string_view(source))
    code.chain.sType = _api.lib.WGPUSType_ShaderSourceWGSL
    descriptor = _api.new_struct_p(
        "WGPUShaderModuleDescriptor *", nextInChain=_api.ffi.cast("WGPUChainedStruct *", code)
    )
    module = _api.libf.wgpuDeviceCreateShaderModuleTrusted(
        device._internal, descriptor, _BOUNDS_CHECKS
    )
    return _api.GPUShaderModule("", module, device)


def timestamp_period_ns(device: Any) -> float:
    return float(_api.libf.wgpuQueueGetTimestampPeriod(device.queue._internal))
