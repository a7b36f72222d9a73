"""Which of a scene's axes points up."""

from typing import Literal

from vastmesh.core.errors import InputError

UpAxis = Literal["y", "z"]


def checked_up(up: UpAxis) -> UpAxis:
    if up not in ("y", "z"):
        raise InputError(f'up must be "y" or "z", not {up!r}')
    return up
