"""Imagery as a terrain's base colour texture, whose fine mip levels are read when they are seen.

The texture is a north-up grid in the terrain's system: the image's own pixels where it is in that
system too. Each side is a multiple of a large power of two, so every mip level is exactly half of
the last. Where the image ends inside the terrain, the texture has a border of the bare material.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from vastmesh.asset import TexturePages
from vastmesh.asset.textures.tiles import PINNED_SIDE
from vastmesh.core.arrays import Array
from vastmesh.core.color import srgb_bytes
from vastmesh.core.errors import InputError
from vastmesh.core.meshes.material import PLAIN, Material, Texture
from vastmesh.core.pages.layout import LEVEL, TILE_TEXELS, PageKind
from vastmesh.core.runs import offsets_of
from vastmesh.world.caching import cached_block, measured_once
from vastmesh.world.imagery.imagery import Imagery
from vastmesh.world.rasters.grid import Grid, Window, window_around
from vastmesh.world.rasters.mosaic import ALIGNED_PX, Mosaic
from vastmesh.world.rasters.sketch import sketch_of
from vastmesh.world.rasters.warp import Warp
from vastmesh.world.threads import parallel_map

MAX_SIDE = 2**20
MAX_TEXELS = 2**36

DRAPED = Material(roughness=0.9)
"""For a terrain that has an image and no material of its own."""

_HELD_TEXELS = 6 << 20
"""Levels up to this size are made at once, and kept in memory."""
_PREVIEW_TEXELS = 1 << 20
_BLOCK_TILES = 4
"""Tiles of the finest level are read this many a side, and others half as many or one."""


class Drape:
    """Where the texels of each level lie, and their colours."""

    def __init__(
        self,
        imagery: Imagery,
        mosaic: Mosaic,
        image: Grid,
        terrain: Grid,
        material: Material | None,
    ) -> None:
        """`image` is the grid of the `mosaic` in the terrain's system."""
        self._imagery, self._mosaic = imagery, mosaic
        self._given_material, self._material = material, material or DRAPED
        # A material's colour multiplies the texture, so white shows it bare.
        self._bare = srgb_bytes(np.array([[*(DRAPED if material else PLAIN).base_color[:3], 0]]))[0]
        last_row, last_column = np.subtract(terrain.shape, 1)
        ends = image.to_pixels(*terrain.to_map(np.array([0, last_column]), np.array([0, last_row])))
        covered = window_around(ends, 0) & Window.whole(image.shape)
        if covered.is_empty:
            raise InputError(f"{imagery.name} lies outside the terrain")
        rows, columns = covered.shape
        if max(rows, columns) > MAX_SIDE or rows * columns > MAX_TEXELS:
            raise InputError(
                f"{imagery.name} has {rows:,} × {columns:,} pixels on the terrain, past the limit "
                f"of {MAX_TEXELS:,} in all and {MAX_SIDE:,} a side"
            )

        (left, right), (top, bottom) = ends
        margins = [
            top + 0.5,
            image.shape[0] - 0.5 - bottom,
            left + 0.5,
            image.shape[1] - 0.5 - right,
        ]
        self._is_bordered = np.less(margins, -ALIGNED_PX)
        self.last_exact_level = ((max(rows, columns) - 1) // (PINNED_SIDE - 2)).bit_length()
        unit = 1 << self.last_exact_level
        self._covered = covered
        padded = Window(*np.add(covered, self._is_bordered * [-unit, unit, -unit, unit]).tolist())
        rows, columns = (-(-side // unit) * unit for side in padded.shape)
        self._window = Window(padded.top, padded.top + rows, padded.left, padded.left + columns)
        first = (np.array([left - padded.left, top - padded.top]) + 0.5) / (columns, rows)
        scale = np.array([right - left, bottom - top]) / (columns, rows)
        self._transform = (scale[0], 0, first[0], 0, scale[1], first[1])
        self._warp = cache(partial(_level_warp, mosaic, image, self._window))

    @property
    def has_border(self) -> bool:
        return bool(self._is_bordered.any())

    @property
    def held_level(self) -> int:
        return self._first_level_within(_HELD_TEXELS)

    def continued(self, neighbours: Sequence["Drape"], terrain: Grid) -> "Drape | None":
        """Return it over a larger grid with the neighbours' pixels around its own, if any suit."""
        alike = [each._mosaic for each in neighbours if self._imagery.is_like(each._imagery)]
        if not alike:
            return None
        mosaics = dict.fromkeys([*alike, self._mosaic])
        rasters = [
            r for m in mosaics if (m.crs is None) == (self._mosaic.crs is None) for r in m.rasters
        ]
        mosaic = Mosaic(rasters) if len(mosaics) > 1 else self._mosaic
        image = mosaic.grid_in(terrain.crs, within=terrain)
        assert image is not None
        return Drape(self._imagery, mosaic, image, terrain, self._given_material)

    def shape(self, level: int) -> tuple[int, int]:
        return self._window.shape[0] >> level, self._window.shape[1] >> level

    def read(self, level: int, window: Window, warp: Warp | None = None) -> Array:
        """Return (rows, columns, 4) bytes. Past the terrain's edge, the last texel is repeated.

        `warp` stands in for the level's own.
        """
        factor, outer = 1 << level, self._window
        inside = np.subtract(self._covered, [outer.top, outer.top, outer.left, outer.left])
        inside = -((factor // 2 - inside) // factor)  # The texels whose middles the image holds.
        top, bottom, left, right = np.where(
            self._is_bordered, Window.whole(self.shape(level)), inside
        )
        rows = np.arange(window.top, window.bottom).clip(top, max(bottom - 1, top))
        columns = np.arange(window.left, window.right).clip(left, max(right - 1, left))
        wanted = Window(int(rows[0]), int(rows[-1]) + 1, int(columns[0]), int(columns[-1]) + 1)
        texels = self._imagery.colors((warp or self._warp(level)).read(wanted), self._bare)
        if wanted != window:
            texels = texels.take(rows - rows[0], axis=0).take(columns - columns[0], axis=1)
        return texels

    def block_tiles(self, level: int) -> int:
        """Return how many tiles a side to read at once. Opening a file costs as much as a tile."""
        return max(_BLOCK_TILES // max(self._warp(level).reduction, 1 + (level > 0)), 1)

    def held_material(self) -> Material:
        """Return the material with `held_level` as its texture."""
        return self._material_at(self.held_level, is_rough=False)

    def preview_material(self) -> Material:
        """Return the material with a small texture that is quick to read."""
        return self._material_at(self._first_level_within(_PREVIEW_TEXELS), is_rough=True)

    def _material_at(self, level: int, *, is_rough: bool) -> Material:
        key, is_rough = None, is_rough and level > 0
        if level and self._mosaic.cache_key:
            place = [self._warp(level).cache_key, self._covered, self._is_bordered.tolist()]
            key = ["imagery", place, self._imagery.look_key, self._bare.tolist(), is_rough]
        texels = measured_once(key, lambda: {"texels": self._whole(level, is_rough)})["texels"]
        texture = Texture(texels, ("clamp", "clamp"), self._transform)
        return replace(self._material, base_color_texture=texture)

    def _whole(self, level: int, is_rough: bool) -> Array:
        whole, warp = Window.whole(self.shape(level)), self._warp(level)
        if is_rough:
            warp = Warp(sketch_of(self._mosaic, max(whole.shape), warp.grid), warp.grid)
        windows = warp.tasks()
        _ = self._imagery.value_range  # It is measured once, and not by each thread.
        texels = np.empty((*whole.shape, 4), np.uint8)
        parts = parallel_map(partial(self.read, level, warp=warp), windows)
        for window, part in zip(windows, parts, strict=True):
            texels[window.slices] = part
        return texels

    def _first_level_within(self, texel_count: int) -> int:
        levels = range(self.last_exact_level + 1)
        return next(
            n
            for n in levels
            if np.prod(self.shape(n)) <= texel_count and max(self.shape(n)) <= 8192
        )


class DrapePages(TexturePages):
    """The pages of a draped material: those held in memory, then the finer levels' tiles."""

    def __init__(self, drape: Drape, first_page: int) -> None:
        super().__init__([drape.held_material()], first_page=first_page)
        self._drape, self._token = drape, object()
        levels = np.zeros(drape.held_level, LEVEL)
        sizes = np.array([drape.shape(n)[::-1] for n in range(len(levels))], int).reshape(-1, 2)
        tile_counts = -(-sizes // TILE_TEXELS)
        self._row_tiles = tile_counts[:, 0]
        self._firsts = first_page + len(self.page_kinds) + offsets_of(tile_counts.prod(axis=1))
        self.page_kinds = np.full(self._firsts[-1] - first_page, PageKind.TEXTURE, np.uint8)
        levels["size"], levels["first_page"] = sizes, self._firsts[:-1]
        levels["row_words"] = TILE_TEXELS + 1

        look = self.appearance
        base = look.textures[look.materials["textures"][0, 0]]
        held = look.levels[base["first_level"] :][: base["level_count"]]
        levels = np.concatenate([levels, held])
        if drape.has_border:  # In a smaller level the image would run into its border.
            levels = levels[: drape.last_exact_level + 1]
        base["first_level"], base["level_count"] = len(look.levels), len(levels)
        self.appearance = replace(look, levels=np.concatenate([look.levels, levels]))

    def read_page(self, index: int) -> Array:
        if index < self._firsts[0]:
            return super().read_page(index)
        level = int(np.searchsorted(self._firsts, index, "right")) - 1
        row, column = divmod(int(index - self._firsts[level]), int(self._row_tiles[level]))
        top, left = row * TILE_TEXELS, column * TILE_TEXELS
        side = self._drape.block_tiles(level) * TILE_TEXELS
        block_top, block_left = top // side * side, left // side * side
        block = Window(block_top, block_top + side + 1, block_left, block_left + side + 1)
        texels = cached_block((self._token, level, block), partial(self._drape.read, level, block))
        tile = Window(top, top + TILE_TEXELS + 1, left, left + TILE_TEXELS + 1)
        return texels[tile.within(block)].copy().view(np.uint32).ravel()


def _level_warp(mosaic: Mosaic, image: Grid, window: Window, level: int) -> Warp:
    return Warp(mosaic, image.cut(window, 1 << level))
