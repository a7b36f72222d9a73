"""How a surface looks: glTF's metallic-roughness model."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from vastmesh.core.arrays import Array, checked_flag, finite_array, numeric_array
from vastmesh.core.errors import InputError
from vastmesh.core.images.decoding import read_strips
from vastmesh.core.images.headers import (
    MAX_IMAGE_SIDE,
    Decoder,
    Header,
    opened_in_pillow,
    read_header,
)

if TYPE_CHECKING:
    from PIL.Image import Image

Wrap = Literal["repeat", "clamp", "mirror"]
Filter = Literal["linear", "nearest"]


@dataclass(frozen=True, eq=False)
class Texture:
    """An image and how it is laid on a surface. (0, 0) is the image's top left corner."""

    image: Array | Path | bytes
    """(H, W, 3 or 4) uint8, which is copied; an image file; or an image file's content."""
    wrap: tuple[Wrap, Wrap] = ("repeat", "repeat")
    transform: tuple[float, float, float, float, float, float] = (1, 0, 0, 0, 1, 0)
    """The rows of the 2 × 3 matrix that takes (u, v, 1) to the image."""
    filter: tuple[Filter, Filter] = ("linear", "linear")
    """Where texels are larger than pixels, and where they are smaller. One word sets both.

    "nearest" never mixes texels, so an image of labels shows only its own values.
    """
    lossless: bool | None = None
    """Whether an asset keeps every texel exactly. None does, unless the file is lossy itself."""

    def __post_init__(self) -> None:
        transform = finite_array(self.transform, "transform", (6,), (2, 3))
        object.__setattr__(self, "wrap", _pair(self.wrap, "wrap", get_args(Wrap)))
        object.__setattr__(self, "filter", _pair(self.filter, "filter", get_args(Filter)))
        if self.lossless not in (None, False, True):
            raise InputError(f"lossless must be True, False or None, not {self.lossless!r}")
        object.__setattr__(self, "image", _checked_image(self.image))
        object.__setattr__(self, "transform", tuple(transform.ravel().astype(float).tolist()))

    def header(self) -> Header:
        """Return the image's size and kind, without decoding it.

        Raises:
            FileError: It is missing, damaged or over `MAX_IMAGE_SIDE`.
        """
        if not isinstance(self.image, np.ndarray):
            return read_header(self.image)
        height, width, channels = self.image.shape
        return Header(width, height, "array", None, channels == 4)

    def pixels(self, *, is_color: bool = True) -> Array:
        """Return (H, W, 4) uint8. Unless `is_color`, an EXR's values are not made sRGB."""
        width, height = self.header()[:2]
        pixels, top = np.empty((height, width, 4), np.uint8), 0
        for strip in read_strips(self.image, is_color=is_color):
            pixels[top : top + len(strip)] = strip
            top += len(strip)
        return pixels

    def decoded(self, *, is_color: bool = True) -> "Image":
        """Return the pixels in mode RGB, or in RGBA if the image has alpha."""
        from PIL import Image

        image = Image.fromarray(self.pixels(is_color=is_color))
        return image if self.header().has_alpha else image.convert("RGB")

    @contextmanager
    def opened(self) -> Iterator["Image"]:
        """Yield the image in its own mode if Pillow reads its format, and else decoded.

        Raises:
            FileError: Here or in the block, if it cannot be read.
        """
        is_deep = self.header().decoder in (Decoder.TIFFFILE, Decoder.OPENEXR)
        if is_deep or isinstance(self.image, np.ndarray):
            yield self.decoded()
        else:
            with opened_in_pillow(self.image) as image:
                yield image


@dataclass(frozen=True, eq=False)
class Material:
    """Factors are linear, and multiply the textures and the vertex colours."""

    base_color: tuple[float, float, float, float] = (1, 1, 1, 1)
    """Alpha may be left out."""
    metallic: float = 0.0
    roughness: float = 0.7
    emissive: tuple[float, float, float] = (0, 0, 0)
    base_color_texture: Texture | None = None
    metallic_roughness_texture: Texture | None = None
    """Roughness in green, metalness in blue."""
    normal_texture: Texture | None = None
    normal_scale: float = 1.0
    emissive_texture: Texture | None = None
    alpha_cutoff: float | None = None
    """The surface is cut away where its alpha is below this.

    Alpha is the product of the base colour's, its texture's and the vertex colours'.
    """
    unlit: bool = False
    double_sided: bool = True
    name: str = ""
    blend: bool = False
    """Whether alpha is opacity. With neither this nor a cutoff, alpha is ignored."""
    flat: bool = False
    """Whether each triangle is lit by its own normal, in place of its vertices'."""

    def __post_init__(self) -> None:
        checked: dict[str, object] = {
            "base_color": (*_within(self.base_color, "base_color", 1, (3,), (4,)), 1.0)[:4],
            "metallic": _within(self.metallic, "metallic", 1, ())[0],
            "roughness": _within(self.roughness, "roughness", 1, ())[0],
            "emissive": _within(self.emissive, "emissive", np.inf, (3,)),
            "normal_scale": float(finite_array(self.normal_scale, "normal_scale", ())),
        }
        for name in ("unlit", "double_sided", "blend", "flat"):
            checked[name] = checked_flag(getattr(self, name), name)
        if self.alpha_cutoff is not None:
            checked["alpha_cutoff"] = _within(self.alpha_cutoff, "alpha_cutoff", np.inf, ())[0]
        for name, value in vars(self).items():
            if name.endswith("_texture") and not isinstance(value, Texture | None):
                raise InputError(f"{name} must be a Texture, not {type(value).__name__}")
        if not isinstance(self.name, str):
            raise InputError(f"name must be text, not {type(self.name).__name__}")
        for name, value in checked.items():
            object.__setattr__(self, name, value)

    @property
    def is_textured(self) -> bool:
        return any(isinstance(value, Texture) for value in vars(self).values())


def _pair(value: Any, name: str, words: tuple[str, ...]) -> tuple[str, ...]:
    pair = (value,) * 2 if isinstance(value, str) else value
    if not isinstance(pair, tuple | list) or len(pair) != 2 or not all(w in words for w in pair):
        raise InputError(f"{name} must be one or two of {words}, not {value!r}")
    return tuple(pair)


def _checked_image(image: Array | Path | bytes) -> Array | Path | bytes:
    if isinstance(image, bytes):
        return image
    if isinstance(image, str | os.PathLike):
        return Path(image)
    pixels = numeric_array(image, "image", (None, None, 3), (None, None, 4))
    if pixels.dtype != np.uint8:
        raise InputError(f"image must hold uint8, not {pixels.dtype}")
    if not 1 <= min(pixels.shape[:2]) <= max(pixels.shape[:2]) <= MAX_IMAGE_SIDE:
        raise InputError(f"image must have 1 to {MAX_IMAGE_SIDE} pixels a side, not {pixels.shape}")
    if pixels.flags.writeable or not pixels.flags.owndata:  # else it is another texture's copy
        pixels = pixels.copy()
        pixels.flags.writeable = False
    return pixels


def _within(value: ArrayLike, name: str, top: float, *shapes: tuple[int, ...]) -> tuple[float, ...]:
    numbers = tuple(finite_array(value, name, *shapes).astype(float).ravel().tolist())
    if not 0 <= min(numbers) <= max(numbers) <= top:
        wanted = "0 or more" if top == np.inf else f"from 0 to {top}"
        raise InputError(f"{name} must be {wanted}, not {value!r}")
    return numbers


PLAIN = Material(base_color=(0.62, 0.6, 0.56, 1), name="plain")
"""For a surface that comes with neither a material nor colours."""
