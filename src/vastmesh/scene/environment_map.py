"""An image of the surroundings, which lights a scene and shows in what is shiny."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import ArrayLike

from vastmesh.core.arrays import Array, checked_flag, number_in, numeric_array
from vastmesh.core.errors import InputError
from vastmesh.core.files import PathLike
from vastmesh.core.images.radiance import linear_from_bytes, read_radiance
from vastmesh.core.stamps import stamp

BRIGHTEST = 1e6
_LARGEST_SIZE = 4096, 2048

_known: WeakValueDictionary[object, Array] = WeakValueDictionary()
"""Maps that differ only in their settings share their pixels, and so what is filtered from them."""


@dataclass(frozen=True, eq=False)
class EnvironmentMap:
    image: ArrayLike | PathLike = field(repr=False)
    """An equirectangular file or (H, W, 3) array, with its top row up. Bytes are sRGB, and floats
    linear. Its middle lies straight ahead of a front view."""
    strength: float = 1.0
    rotation: float = 0.0
    """Degrees about the up axis, anticlockwise from above."""
    visible: bool = True
    """It takes the place of the background and the sky."""
    pixels: Array = field(init=False, repr=False)
    """Read-only float32, of at most 4,096 × 2,048."""

    def __post_init__(self) -> None:
        vars(self).update(visible=checked_flag(self.visible, "visible"))
        strength = number_in(self.strength, "strength", 0, BRIGHTEST)
        vars(self).update(strength=strength, rotation=number_in(self.rotation, "rotation"))
        if isinstance(self.image, str | os.PathLike):
            path = Path(self.image).absolute()
            key = path, str(stamp(path))
            if (pixels := _known.get(key)) is None:
                pixels = _known[key] = _checked(read_radiance(path), str(path))
            vars(self).update(image=path, pixels=pixels)
        else:
            if (pixels := _known.get(id(self.image))) is None:
                pixels = _checked(self.image, "image")
                _known[id(pixels)] = pixels
            vars(self).update(image=pixels, pixels=pixels)


def _checked(image: ArrayLike, name: str) -> Array:
    given = numeric_array(image, name, (None, None, 3), (None, None, 4))[..., :3]
    if given.dtype.kind != "f" and given.dtype != np.uint8:
        raise InputError(f"{name} must hold floats or uint8, not {given.dtype}")
    if not given.size or np.isnan(given.max()):
        raise InputError(f"{name} is empty or holds a NaN")
    # Lossy files dip below zero, and a sun may overflow a half.
    linear = linear_from_bytes(given) if given.dtype == np.uint8 else given
    pixels: Array = np.clip(linear, 0, np.float32(BRIGHTEST), dtype=np.float32, casting="same_kind")
    width, height = map(min, pixels.shape[1::-1], _LARGEST_SIZE)
    if (height, width) != pixels.shape[:2]:
        from PIL import Image

        planes = (Image.fromarray(np.ascontiguousarray(pixels[..., i])) for i in range(3))
        smaller = [np.asarray(p.resize((width, height), Image.Resampling.BOX)) for p in planes]
        pixels = np.stack(smaller, axis=-1)
    pixels.flags.writeable = False
    return pixels
