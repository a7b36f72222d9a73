"""Passes that were encoded ahead, while the GPU was busy with the one before."""

from collections.abc import Container
from contextlib import suppress

from vastmesh.gpu import DeviceLostError, native
from vastmesh.gpu.device import UNIFORM
from vastmesh.gpu.native_commands import Commands
from vastmesh.gpu.program import Program
from vastmesh.gpu.scratch import Scratch
from vastmesh.render.records import pack_frame


class Recordings:
    """wgpu frees a command buffer, and all that it binds, only once it has been submitted.

    So those that are no longer wanted are run too, on a frame without pixels or instances.
    """

    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch
        self._commands: dict[Program, Commands] = {}
        self.discard_count = 0

    def take(self, program: Program) -> Commands:
        return self._commands.pop(program, None) or program.record()

    def record_ahead(self, program: Program) -> None:
        """Encode a program's next run, if its runs so far suggest that there will be one."""
        if program.run_count > 1 and program not in self._commands:
            self._commands[program] = program.record()

    def discard(self, keep: Container[Program] = ()) -> None:
        """That clears their targets, so call it only between frames."""
        unwanted = [self._commands.pop(p) for p in list(self._commands) if p not in keep]
        if unwanted and not native.is_forked_child():
            self.discard_count += 1
            device = self._scratch.device
            with suppress(DeviceLostError), device.in_use():
                self._scratch.filled("frame", pack_frame(), UNIFORM)
                device.commands().submit(*unwanted)
