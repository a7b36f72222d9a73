"""A terrain's samples on one grid with their look, and the pages that are made of them."""

import copy
import math
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING

import numpy as np

from vastmesh.core.arrays import Array
from vastmesh.core.deferred import Deferred
from vastmesh.core.errors import InputError
from vastmesh.core.pages.layout import NONE
from vastmesh.world.rasters.grid import Window
from vastmesh.world.rasters.raster import strips
from vastmesh.world.terrain.appearance import Appearance
from vastmesh.world.terrain.gridding import PREVIEW_SIDE, preview_samples
from vastmesh.world.terrain.heights import Heights, HeldHeights
from vastmesh.world.threads import shared_threads

if TYPE_CHECKING:
    from vastmesh.world.terrain.lod.pages import TerrainPages

Look = Callable[[], tuple[Appearance, Window]]
"""Gives an appearance, and the samples that it was laid over."""


class Surface:
    """Everything slow is made when it is first wanted.

    Attributes:
        known_range: The least and the greatest sample, if they are in memory.
        preview: A coarse surface of the same extent, ready to draw, unless this one is small.
    """

    def __init__(
        self,
        name: str,
        samples: Heights,
        spacing: tuple[float, float],
        appearance: Appearance,
    ) -> None:
        self.name, self.samples, self.spacing, self.appearance = name, samples, spacing, appearance
        self.known_range = _height_range(name, samples)
        self.pages = Deferred(
            partial(_make_pages, name, samples, spacing, lambda: (appearance, samples.own))
        )
        self._rough = Deferred(partial(preview_samples, samples))
        self.preview: Deferred[Surface] | None = None
        if max(samples.shape) > PREVIEW_SIDE or appearance.drape:
            extent = np.subtract(samples.shape, 1)[::-1] * spacing
            self.preview = Deferred(partial(_make_preview, name, self._rough, appearance, extent))

    def with_rim(self, samples: Heights, look: Look) -> "Surface":
        """Return a surface of samples that reach a little farther. It shares the preview."""
        surface = copy.copy(self)
        surface.samples = samples
        surface.pages = Deferred(partial(_make_pages, self.name, samples, self.spacing, look))
        return surface

    def height_range(self) -> tuple[float, float]:
        return self.known_range or self.pages.get().height_range

    def rough_height_range(self) -> tuple[float, float]:
        """Like `height_range` or, until that is known, the preview's."""
        if self.known_range or self.pages.value:
            return self.height_range()
        samples = self._rough.get()
        return float(np.nanmin(samples)), float(np.nanmax(samples))

    def ready(self, *, with_preview: bool) -> list["Surface"]:
        """Return which of itself and its preview can be drawn now. A thread prepares the others."""
        preview = self.preview if with_preview else None
        if self.pages.value is None:
            # Each job uses every core, and a preview must not queue behind a whole survey.
            if preview and preview.poll(shared_threads("vastmesh-preview", 1)) is None:
                return []
            # Nor must a new terrain queue behind its neighbours, which are only getting a rim.
            self.pages.poll(shared_threads("vastmesh-survey" if preview else "vastmesh-rim", 1))
        found = (self.pages.value and self, preview and preview.value)
        return [each for each in found if isinstance(each, Surface)]


def _make_pages(
    name: str,
    samples: Heights,
    spacing: tuple[float, float],
    look: Look,
) -> "TerrainPages":
    from vastmesh.world.terrain.lod.pages import TerrainPages  # It imports numba.

    appearance, draped = look()
    return TerrainPages(name, samples, spacing, appearance.pages, draped)


def _make_preview(
    name: str, rough: Deferred[Array], appearance: Appearance, extent: Array
) -> Surface:
    # Rasters are decoded without the GIL, so numba is imported meanwhile.
    threads = shared_threads("vastmesh-sketch", 2)
    heights, material = threads.submit(rough.get), threads.submit(appearance.preview_material)
    import_module("vastmesh.world.terrain.lod.pages")
    samples = heights.result()
    across, down = (extent / np.subtract(samples.shape, 1)[::-1]).tolist()
    look = Appearance(material.result())
    preview = Surface(f"preview of {name}", HeldHeights(samples), (across, down), look)
    preview.pages.get().catalog.face_pages[:] = NONE  # Its faces are not the terrain's.
    return preview


def _height_range(name: str, heights: Heights) -> tuple[float, float] | None:
    if not isinstance(heights, HeldHeights):
        return None
    low = high = math.nan
    for rows in strips(heights.shape):
        low = np.fmin.reduce(heights.samples[rows], axis=None, initial=low)
        high = np.fmax.reduce(heights.samples[rows], axis=None, initial=high)
    if math.isnan(low):
        raise InputError(f"{name} is empty: every sample is a hole")
    return float(low), float(high)
