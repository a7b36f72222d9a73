"""An asset's textures as image files, at the size that a cut needs."""

import math
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from vastmesh.asset.cuts.selection import count_triangles
from vastmesh.asset.textures.restoring import read_level, restore_material
from vastmesh.core.arrays import Array
from vastmesh.core.cores import core_count
from vastmesh.core.meshes.material import Material, Texture
from vastmesh.core.pages.layout import NONE
from vastmesh.core.pages.paged import PagedGeometry
from vastmesh.core.progress import Progress
from vastmesh.core.sizes import GIB
from vastmesh.formats.pictures import ImageFormat, encoded_texture

SLOTS = ("base_color_texture", "metallic_roughness_texture", "normal_texture", "emissive_texture")
"""The fields of a `Material`, in the order of a record's textures."""

_MIN_SCALED_SIDE = 256
_DECODED_BYTES = GIB // 2
"""How much of whole images is decoded at once, unless one alone is more."""
_NO_PIXELS = np.zeros((1, 1, 4), np.uint8)


class TextureOptions(NamedTuple):
    scale: float
    """The most that is kept of an image's side, as a share."""
    max_side: int | None
    image_format: ImageFormat | None
    allows_webp: bool


class Encoding(NamedTuple):
    image_format: ImageFormat
    has_alpha: bool
    is_nearest: bool


def texture_scale(geometry: PagedGeometry, is_open: Array) -> float:
    """Return the share of a side that leaves a cut four times the source's texels a triangle."""
    catalog = geometry.catalog
    share = count_triangles(catalog, is_open) / count_triangles(catalog, np.ones_like(is_open))
    return min(2 * math.sqrt(share), 1.0)


def blank_material(geometry: PagedGeometry, index: int) -> Material:
    """Return a material whose textures have their settings, and no pixels yet."""
    return restore_material(geometry, index, lambda _: _NO_PIXELS)


def texture_levels(geometry: PagedGeometry, texture: int) -> Array:
    """Return a texture's `LEVEL` records, finest first."""
    look = geometry.catalog.appearance
    first, count = (int(look.textures[texture][name]) for name in ("first_level", "level_count"))
    return look.levels[first : first + count]


def finest_level(levels: Array, scale: float) -> int:
    """Return the first level within `scale` of the image's size. Small images are not reduced."""
    sides = levels["size"].max(axis=1)
    return int(np.argmax(sides <= max(sides[0] * scale, 2 * _MIN_SCALED_SIDE - 1)))


def encoding_of(material: Material, slot: str, options: TextureOptions) -> Encoding:
    """Choose a format that keeps what was exact, and any alpha that the material uses."""
    texture: Texture = getattr(material, slot)
    has_alpha = slot == SLOTS[0] and (material.alpha_cutoff is not None or material.blend)
    image_format = options.image_format or ("jpeg" if texture.lossless is False else "png")
    if image_format == "jpeg" and has_alpha:
        image_format = "webp" if options.allows_webp and not options.image_format else "png"
    return Encoding(image_format, has_alpha, "nearest" in texture.filter)


def whole_image(
    geometry: PagedGeometry, levels: Array, max_side: int | None, encoding: Encoding
) -> bytes:
    """Return the first of `levels` as a file, reduced to `max_side` from the nearest one above."""
    level = levels[_level_to_read(levels, max_side)]
    size = level["size"].astype(np.int64)
    if max_side and size.max() > max_side:
        size = np.maximum(np.rint(size * max_side / size.max()), 1).astype(np.int64)
    return encoded_texture(read_level(geometry, level), *encoding, size=tuple(size.tolist()))


def scaled_materials(
    geometry: PagedGeometry, indices: Array, options: TextureOptions, progress: Progress
) -> list[Material]:
    """Return materials whose images are encoded files. Each image is encoded once."""
    records = geometry.catalog.appearance.materials
    jobs: dict[tuple[int, Encoding], Array] = {}
    uses: list[dict[str, tuple[int, Encoding]]] = []
    blanks = [blank_material(geometry, index) for index in indices.tolist()]
    for blank, textures in zip(blanks, records["textures"][indices].tolist(), strict=True):
        uses.append({})
        for slot, texture in zip(SLOTS, textures, strict=True):
            if texture != NONE:
                levels = texture_levels(geometry, texture)
                image = int(geometry.catalog.appearance.textures[texture]["first_level"])
                uses[-1][slot] = key = image, encoding_of(blank, slot, options)
                jobs[key] = levels[finest_level(levels, options.scale) :]

    sizes = [levels[_level_to_read(levels, options.max_side)]["size"] for levels in jobs.values()]
    largest_bytes = max((8 * int(size.prod()) for size in sizes), default=1)
    threads = max(min(core_count(), _DECODED_BYTES // largest_bytes), 1)
    images: dict[tuple[int, Encoding], bytes] = {}
    with ThreadPoolExecutor(threads, "vastmesh-export") as pool:
        encoded = pool.map(
            lambda key: whole_image(geometry, jobs[key], options.max_side, key[1]), jobs
        )
        for key, content in zip(jobs, encoded, strict=True):
            images[key] = content
            progress("textures", len(images) / len(jobs))
    return [
        with_images(blank, {slot: images[key] for slot, key in use.items()})
        for blank, use in zip(blanks, uses, strict=True)
    ]


def with_images(
    material: Material, images: Mapping[str, bytes | Path], **settings: Any
) -> Material:
    """Return `material` with these images in its textures, and any other `settings` of theirs."""
    textures: dict[str, Any] = {
        slot: replace(getattr(material, slot), image=image, **settings)
        for slot, image in images.items()
    }
    return replace(material, **textures)


def _level_to_read(levels: Array, max_side: int | None) -> int:
    return max(int((levels["size"].max(axis=1) >= (max_side or math.inf)).sum()) - 1, 0)
