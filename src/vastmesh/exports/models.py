"""`export`: a cut of an asset as one model file, or its whole hierarchy as 3D Tiles."""

import os
from collections.abc import Sequence
from concurrent.futures import Executor
from numbers import Integral
from pathlib import Path
from typing import NamedTuple, get_args

import numpy as np
from numpy.typing import ArrayLike

from vastmesh.asset import Asset
from vastmesh.asset.cuts import selection
from vastmesh.asset.cuts.extraction import CutReader
from vastmesh.core.arrays import Array, check_type
from vastmesh.core.axes import UpAxis, checked_up
from vastmesh.core.coordinates import SCENE_FROM_MAP, CrsLike
from vastmesh.core.errors import InputError
from vastmesh.core.files import PathLike, prepare_output
from vastmesh.core.meshes.mesh import Mesh
from vastmesh.core.pages.paged import PagedGeometry
from vastmesh.core.progress import Progress
from vastmesh.core.terminal import progress_bar
from vastmesh.exports.clouds import cloud_in, export_cloud
from vastmesh.exports.georeference import TileFrame, agreed_crs, checked_offset, height_factor
from vastmesh.exports.placed import placed_asset
from vastmesh.exports.textures import TextureOptions, scaled_materials, texture_scale
from vastmesh.exports.tileset.writer import write_tileset
from vastmesh.formats.pictures import ImageFormat
from vastmesh.formats.points.writing import CLOUD_SUFFIXES
from vastmesh.formats.surface import Surface
from vastmesh.formats.writing import MESH_SUFFIXES, write_surface
from vastmesh.scene import Scene
from vastmesh.scene.opening import is_scene_file, scene_of
from vastmesh.scene.sources import contents_of, source_files

_TILESET = ".json"
_NOT_ON_EARTH = "a {} has no place on the Earth: crs and offset are for 3D Tiles and point clouds"


class Exported(NamedTuple):
    """What `export` wrote."""

    triangle_count: int
    """Of the cut, or of a tileset's finest tiles."""
    file_count: int
    size_bytes: int
    point_count: int = 0


def export(
    source: Asset | Scene | PathLike,
    path: PathLike,
    *,
    max_triangles: int | None = None,
    max_points: int | None = None,
    max_error: float | None = None,
    max_texture: int | None = None,
    texture_format: ImageFormat | None = None,
    up: UpAxis | None = None,
    crs: CrsLike = None,
    offset: ArrayLike | None = None,
    folders: Sequence[PathLike] = (),
    overwrite: bool = False,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> Exported:
    """Write a `.glb`, `.obj` or `.ply` with every material, or 3D Tiles if `path` is a `.json`.

    A point cloud is written as `.laz`, `.las` or `.ply`.

    Args:
        source: An asset, a scene that places one asset, or the file or URL of either.
        max_triangles, max_error: The cut, as in `Asset.extract`. A tileset refines as far as that.
        max_points: In place of `max_triangles` for a cloud, as in `Asset.extract_points`.
        max_texture: The longest side of an image. By default images shrink with the cut, and a
            tile's have 1,024.
        texture_format: "jpeg", "webp" or "png". By default lossy only where the source was.
        up: The model's up axis. A GLB is turned if it is z, and a LAS or LAZ file if it is y. A
            tileset takes z unless the source is a glTF file without a `crs`.
        crs: The system that the model's coordinates are in, which puts a tileset on the Earth.
        offset: East, north and up to add to a tileset's model, if it was shifted towards zero.
        folders: Where a model file may take textures from, besides its own folder tree.
        overwrite: Replace files that vastmesh did not write.
        executor: Builds the tiles of a large tileset, in place of a few threads. Give it processes.
    """
    output, suffix = Path(path), Path(path).suffix.lower()
    _check_options(output, max_texture, texture_format, up)
    is_placed = crs is not None or offset is not None
    if is_placed and suffix in (".glb", ".obj"):
        raise InputError(_NOT_ON_EARTH.format(suffix))
    if executor is not None:
        check_type(executor, "executor", Executor)
    shift, crs = checked_offset(offset), agreed_crs(crs, None)
    named = [source] if isinstance(source, str | os.PathLike) else []
    if suffix != _TILESET or output.parent.exists():
        prepare_output(output, named, overwrite=overwrite)

    scene, given_up = scene_of(source, up, folders=folders), up
    if is_scene := isinstance(source, Scene) or any(map(is_scene_file, named)):
        if up not in (None, scene.up):
            raise InputError(f"the scene has {scene.up} up, which up={up!r} cannot change")
        up = scene.up
    sources = [*named, *source_files(*contents_of(scene.snapshot()))]
    if cloud := cloud_in(scene):
        if (max_triangles, max_texture, texture_format) != (None, None, None):
            raise InputError("a point cloud has no triangles or textures: give max_points")
        prepare_output(output, sources)
        with progress_bar() as bar:
            shown, limits = scene if is_scene else None, (max_error, max_points)
            count = export_cloud(
                cloud, shown, output, limits, given_up, crs, shift, progress or bar
            )
        return Exported(0, 1, output.stat().st_size, count)
    if max_points is not None or suffix not in (*MESH_SUFFIXES, _TILESET):
        raise InputError("max_points, .las and .laz are for point clouds, and this is a mesh")
    if is_placed and suffix != _TILESET:
        raise InputError(_NOT_ON_EARTH.format(suffix))
    geometry = placed_asset(scene)
    is_open = selection.open_within(geometry, max_error, max_triangles)
    textures = TextureOptions(
        scale=1.0 if max_texture and suffix != _TILESET else texture_scale(geometry, is_open),
        max_side=max_texture,
        image_format=texture_format,
        allows_webp=suffix in (".glb", _TILESET),
    )

    with progress_bar() as bar:
        if suffix == _TILESET:
            crs = agreed_crs(crs, scene.crs if scene.crs and scene.crs.is_projected else None)
            is_gltf = any(Path(each).suffix.lower() in (".gltf", ".glb") for each in named)
            up = up or ("y" if is_gltf and crs is None else "z")
            frame = TileFrame(geometry.catalog.bounds, up, crs, shift, height_factor(scene.crs))
            error = selection.cut_error(geometry.catalog, is_open)
            triangle_count, files = write_tileset(
                geometry, output, frame, error, textures, sources, executor, progress or bar
            )
        else:
            prepare_output(output, sources)
            surface = _surface(geometry, is_open, textures, progress or bar)
            if suffix == ".glb" and up == "z":
                surface = surface._replace(mesh=_turned(surface.mesh, SCENE_FROM_MAP["y"]))
            files = write_surface(surface, output, sources, overwrite=overwrite)
            triangle_count = surface.mesh.triangle_count
    return Exported(triangle_count, len(files), sum(file.stat().st_size for file in files))


def _check_options(
    output: Path, max_texture: object, texture_format: object, up: UpAxis | None
) -> None:
    suffix = output.suffix.lower()
    if suffix not in (*MESH_SUFFIXES, *CLOUD_SUFFIXES, _TILESET):
        raise InputError(
            f"cannot write {output}: it must end in {' or '.join(MESH_SUFFIXES)}, or in "
            f"{_TILESET} for 3D Tiles, or in .laz or .las for a point cloud"
        )
    if max_texture is not None and not (isinstance(max_texture, Integral) and int(max_texture) > 0):
        raise InputError(f"max_texture must be a positive whole number, not {max_texture!r}")
    if texture_format not in (None, *get_args(ImageFormat)):
        kinds = ", ".join(get_args(ImageFormat))
        raise InputError(f"texture_format must be one of {kinds}, not {texture_format!r}")
    if texture_format == "webp" and suffix in (".obj", ".ply"):
        raise InputError(f"few programs read WebP beside a {suffix}: choose jpeg or png")
    if up is not None:
        checked_up(up)


def _surface(
    geometry: PagedGeometry, is_open: Array, textures: TextureOptions, progress: Progress
) -> Surface:
    mesh, face_materials = CutReader(geometry).read_cut(is_open)
    used, numbers = np.unique(face_materials, return_inverse=True)
    return Surface(mesh, scaled_materials(geometry, used, textures, progress), numbers)


def _turned(mesh: Mesh, rotation: Array) -> Mesh:
    normals = None if mesh.normals is None else mesh.normals @ rotation.T
    return mesh.moved(mesh.vertices @ rotation.T, normals)
