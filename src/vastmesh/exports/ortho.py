"""True orthophotos and surface models, rendered and written one window at a time."""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from vastmesh.core.arrays import Array, finite_array, number_in
from vastmesh.core.axes import UpAxis, checked_up
from vastmesh.core.cameras.camera import Camera
from vastmesh.core.coordinates import SCENE_FROM_MAP, CrsLike
from vastmesh.core.errors import InputError
from vastmesh.core.files import PathLike, prepare_output
from vastmesh.core.progress import Progress
from vastmesh.core.terminal import progress_bar
from vastmesh.exports.georeference import agreed_crs, checked_offset, height_factor
from vastmesh.exports.geotiff import BLOCK_PX, GeoTiff, Grid, Window, writing_geotiffs
from vastmesh.render import Renderer
from vastmesh.scene import PointStyle, Scene
from vastmesh.scene.opening import Source, is_scene_file, scene_of
from vastmesh.scene.point_style import EYE_DOME_PIXELS
from vastmesh.scene.sources import contents_of, source_files
from vastmesh.world import Terrain

MAX_PIXELS = 2**40
NO_HEIGHT = -9999.0

_WINDOW_PX = 4 * BLOCK_PX


class Ortho(NamedTuple):
    """What `ortho` wrote."""

    size: tuple[int, int]
    bounds: tuple[float, float, float, float]
    """West, south, east and north, of the pixels' outer edges."""
    up: UpAxis


def ortho(
    source: Source,
    path: PathLike | None = None,
    *,
    gsd: float,
    dsm: PathLike | None = None,
    up: UpAxis | None = None,
    crs: CrsLike = None,
    offset: ArrayLike | None = None,
    bounds: ArrayLike | None = None,
    samples: int = 1,
    shaded: bool = False,
    point_style: PointStyle | None = None,
    renderer: Renderer | None = None,
    folders: Sequence[PathLike] = (),
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Ortho:
    """Write the source surface, seen from straight above, as tiled GeoTIFFs with overviews.

    Args:
        source: A scene, a model, or the file or URL of either.
        path: The orthophoto: RGBA, transparent where there is no surface.
        gsd: The side of a pixel, in the model's units. Pixel edges lie on its multiples.
        dsm: The surface model: the float32 height of the top surface at each pixel's centre.
        up: The model's up axis. By default z if it has a `crs` or lies flat that way, or else y.
        crs: The system that the model's coordinates are in. By default a scene's own.
        offset: East, north and up to add, for a model that was shifted towards zero.
        bounds: West, south, east and north on the map. By default the whole model.
        samples: Colour samples a pixel.
        shaded: Light the surface, in place of showing its colours as they were captured.
        point_style: For clouds, in place of the scene's.
        folders: Where a model file may take textures from, besides its own folder tree.
        overwrite: Replace files that vastmesh did not write.
    """
    files = {name: Path(file) for name, file in (("color", path), ("depth", dsm)) if file}
    gsd, shift = number_in(gsd, "gsd", 1e-30), checked_offset(offset)
    _check_names(list(files.values()))
    named = [source] if isinstance(source, str | os.PathLike) else []
    for file in files.values():
        prepare_output(file, named, overwrite=overwrite)
    crs = agreed_crs(crs, None)

    with ExitStack() as stack:
        create = stack.enter_context(writing_geotiffs())
        scene, up = _bare_scene(source, up, is_on_map=crs is not None, folders=folders)
        scene.point_style = scene.point_style if point_style is None else point_style
        crs = agreed_crs(crs, scene.crs)
        if crs is not None and crs.is_geocentric:
            raise InputError(f"{crs.name} is centred on the Earth, so no axis of it points up")
        for file in files.values():
            prepare_output(file, source_files(*contents_of(scene.snapshot())))

        box = np.sort(scene.bounds @ SCENE_FROM_MAP[up], axis=0) + shift
        grid = _grid(box, bounds, gsd, crs)
        low, high = box[:, 2]
        # Depth is float32, so it is most exact from just above the surface.
        eye_height = high + max(gsd, (high - low) / 64)
        factor = height_factor(scene.crs)
        no_height = NO_HEIGHT if low * factor > NO_HEIGHT + 1 else float(np.finfo(np.float32).min)
        rasters: dict[str, GeoTiff] = {
            name: create(file, grid, None if name == "color" else no_height)
            for name, file in files.items()
        }

        renderer = renderer or stack.enter_context(Renderer())
        progress = progress or stack.enter_context(progress_bar())
        margin = EYE_DOME_PIXELS * shaded
        cameras = (_camera(grid, each, margin, eye_height, shift, up) for each in _windows(grid))
        view = "shaded" if shaded else "unlit"
        frames = renderer.render_many(
            scene, cameras, tuple(files), max_error=0, samples=samples, view=view
        )
        done_px = 0
        for window, frame in zip(_windows(grid), frames, strict=True):
            inner = np.s_[margin : margin + window.height, margin : margin + window.width]
            if "color" in rasters:
                rasters["color"].write(window, frame.color[inner])
            if "depth" in rasters:
                heights = (eye_height - frame.depth[inner].astype(np.float64)) * factor
                heights[np.isinf(frame.depth[inner])] = no_height
                rasters["depth"].write(window, heights.astype(np.float32))
            done_px += window.width * window.height
            progress("rendering the map", done_px / (grid.width * grid.height))
        for done, raster in enumerate(rasters.values()):
            progress("overviews", done / len(rasters))
            raster.finish()
        progress("overviews", 1.0)
    return Ortho((grid.width, grid.height), grid.bounds, up)


def _check_names(files: list[Path]) -> None:
    if not files:
        raise InputError("name an orthophoto, a surface model or both to write")
    for file in files:
        if file.suffix.lower() not in (".tif", ".tiff"):
            raise InputError(f"cannot write {file}: a GeoTIFF's name must end in .tif or .tiff")
    if len({str(file.resolve()).casefold() for file in files}) < len(files):
        raise InputError(f"the orthophoto and the surface model cannot both be {files[0]}")


def _bare_scene(
    source: Source, up: UpAxis | None, *, is_on_map: bool, folders: Sequence[PathLike]
) -> tuple[Scene, UpAxis]:
    """Return a scene with nothing behind its surfaces, and the axis that points up in it."""
    up = up and checked_up(up)
    if isinstance(source, Scene) or (
        isinstance(source, str | os.PathLike) and is_scene_file(source)
    ):
        scene = copy(scene_of(source, None))
        if up not in (None, scene.up):
            raise InputError(f"the scene has {scene.up} up, which up={up!r} cannot change")
    else:
        scene = scene_of(source, up or getattr(source, "up", None), folders=folders)
        _, along_y, along_z = np.ptp(scene.bounds, axis=0)
        content = scene.batches[0].content
        is_known = up or scene.crs or isinstance(content, Terrain)
        if not is_known and (is_on_map or 2 * along_z < along_y):
            scene = scene_of(content, "z")
    scene.sky = scene.grid = None
    around = scene.lighting.environment and replace(scene.lighting.environment, visible=False)
    scene.lighting = replace(scene.lighting, background=(0, 0, 0, 0), environment=around)
    return scene, scene.up


def _grid(box: Array, bounds: ArrayLike | None, gsd: float, crs: Any) -> Grid:
    area = box[:, :2]
    if bounds is not None:
        area = finite_array(bounds, "bounds", (4,)).astype(np.float64).reshape(2, 2)
        if (area[0] >= area[1]).any():
            raise InputError("bounds must be west, south, east and north, in that order")
        if (area[0] >= box[1, :2]).any() or (area[1] <= box[0, :2]).any():
            corners = ", ".join(f"{value:.10g}" for value in box[:, :2].ravel())
            raise InputError(f"bounds miss the model, which covers {corners}")
    # An edge that rounding has put a hair past a multiple of `gsd` gets no pixel of its own.
    first, end = np.floor(area[0] / gsd + 1e-3), np.ceil(area[1] / gsd - 1e-3)
    width, height = np.maximum(end - first, 1).tolist()
    if width * height > MAX_PIXELS or max(width, height) >= 2**31:
        raise InputError(
            f"gsd={gsd:g} gives {width:,.0f} × {height:,.0f} pixels, past the limit of "
            f"{MAX_PIXELS:,}; it is in the model's units"
        )
    return Grid(first[0] * gsd, (first[1] + height) * gsd, gsd, int(width), int(height), crs)


def _windows(grid: Grid) -> Iterator[Window]:
    """Yield rows of windows in alternate directions, so that each shares pages with the last."""
    lefts = range(0, grid.width, _WINDOW_PX)
    for row, top in enumerate(range(0, grid.height, _WINDOW_PX)):
        for left in lefts[:: -1 if row % 2 else 1]:
            yield Window(
                left, top, min(_WINDOW_PX, grid.width - left), min(_WINDOW_PX, grid.height - top)
            )


def _camera(
    grid: Grid, window: Window, margin: int, eye_height: float, shift: Array, up: UpAxis
) -> Camera:
    east = grid.west + (window.left + window.width / 2) * grid.gsd
    north = grid.north - (window.top + window.height / 2) * grid.gsd
    axes = SCENE_FROM_MAP[up].T
    eye = (np.array([east, north, eye_height]) - shift) @ axes
    return Camera.orthographic(
        eye,
        eye - axes[2] * max(1.0, math.fabs(eye_height)),
        up=axes[1],
        height=(window.height + 2 * margin) * grid.gsd,
        size=(window.width + 2 * margin, window.height + 2 * margin),
    )
