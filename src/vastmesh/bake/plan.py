"""What a job is to build, and what it must know of its meshes."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from vastmesh.core.arrays import Array
from vastmesh.core.meshes.material import Material

_OPAQUE = bytes([255] * 256)


class Looks(NamedTuple):
    """Which of a mesh's attributes its materials show."""

    textured: bool = False
    opacities: bytes = _OPAQUE
    """About how opaque the surface is at each value of vertex alpha."""

    @classmethod
    def of(cls, materials: Iterable[Material]) -> "Looks":
        textured, tables = False, set()
        for material in materials:
            textured |= material.is_textured
            if material.blend or material.alpha_cutoff:
                tables.add(_opacities(material))
        if not tables:
            return cls(textured)
        mean = np.mean([np.frombuffer(table, np.uint8) for table in tables], axis=0)
        return cls(textured, mean.astype(np.uint8).tobytes())

    def seen(self, colors: Array) -> Array:
        """Return (N, 4) vertex colours with their opacity in the place of alpha."""
        seen = colors.copy()
        seen[:, 3] = np.frombuffer(self.opacities, np.uint8)[colors[:, 3]]
        return seen


def _opacities(material: Material) -> bytes:
    alphas = np.arange(256) * material.base_color[3]
    if material.base_color_texture:  # Where the cutoff falls depends on the texture.
        return alphas.astype(np.uint8).tobytes()
    is_kept = alphas >= 255 * (material.alpha_cutoff or 0)
    return (is_kept * (alphas if material.blend else 255)).astype(np.uint8).tobytes()


class Plan(NamedTuple):
    """Which levels a job builds."""

    first_key: int
    first_level: int
    level_count: int | None
    """None goes on to the roots."""
    looks: Looks
    meshes: Array
    """Their numbers, ascending."""
    units: Array
    """(M, 3): the `Grid.units` of each."""
