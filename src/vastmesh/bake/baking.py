"""`bake`: checking its arguments, and setting up the workers, the scratch and the progress bar."""

import math
import os
from collections.abc import Iterable, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Literal, NamedTuple

from vastmesh.asset import Asset, open_asset
from vastmesh.bake.out_of_core.scratch import (
    Scratch,
    arrays_digest,
    digest,
    scratch_for,
)
from vastmesh.bake.out_of_core.workers import (
    LEAST_MEMORY_BYTES,
    held_bytes,
    spare_processes,
    start_workers,
)
from vastmesh.core.arrays import Array, checked_flag, file_behind
from vastmesh.core.coordinates import crs_text
from vastmesh.core.errors import FileError, InputError, warn
from vastmesh.core.files import PathLike, prepare_output
from vastmesh.core.meshes.material import Material, Texture
from vastmesh.core.meshes.mesh import Mesh
from vastmesh.core.meshes.model import Model
from vastmesh.core.points.points import Points
from vastmesh.core.points.source import SourceCloud
from vastmesh.core.progress import Progress
from vastmesh.core.sizes import format_size, parse_size
from vastmesh.core.stamps import Stamp, stamp
from vastmesh.core.stamps import stamps as stamps_of
from vastmesh.core.terminal import progress_bar
from vastmesh.formats.reading import MODEL_SUFFIXES, is_cloud_file, read_source
from vastmesh.formats.writing import texture_files

Source = PathLike | Mesh | Points


class Options(NamedTuple):
    """The keywords of `bake`."""

    workers: int | None = None
    precision: float | None = None
    memory: int | str = "2GiB"
    executor: Executor | None = None
    folders: Sequence[PathLike] = ()
    progress: Progress | None = None
    textures: Literal["auto", "lossless", "lossy"] = "auto"
    point_indices: bool = True

    def check(self) -> None:
        workers, precision = self.workers, self.precision
        if workers is not None and not (isinstance(workers, Integral) and workers > 0):
            raise InputError(f"workers must be a positive whole number, not {workers!r}")
        if precision is not None and not (isinstance(precision, Real) and 0 < precision < math.inf):
            raise InputError(f"precision must be a positive length, not {precision!r}")
        if self.executor is not None and not isinstance(self.executor, Executor):
            raise InputError(
                "executor must be a concurrent.futures.Executor, such as a Dask client's "
                f"get_executor(), not {type(self.executor).__name__}"
            )
        if self.textures not in ("auto", "lossless", "lossy"):
            raise InputError(f"textures must be auto, lossless or lossy, not {self.textures!r}")
        checked_flag(self.point_indices, "point_indices")
        if self.progress is not None and not callable(self.progress):
            raise InputError(f"progress must be a function, not {self.progress!r}")
        if parse_size(self.memory, "memory") < LEAST_MEMORY_BYTES:
            least = format_size(LEAST_MEMORY_BYTES)
            raise InputError(f"memory={self.memory!r} is too little: a bake needs {least}")


def bake(
    source: Source,
    output: PathLike,
    *,
    workers: int | None = None,
    precision: float | None = None,
    textures: Literal["auto", "lossless", "lossy"] = "auto",
    point_indices: bool = True,
    memory: int | str = "2GiB",
    executor: Executor | None = None,
    folders: Sequence[PathLike] = (),
    progress: Progress | None = None,
    overwrite: bool = False,
) -> Asset:
    """Turn a model file, a `Mesh` or `Points` into a `.vmesh` file, and open that.

    The file's bytes depend on the source, `precision`, `textures` and `point_indices` alone. It
    replaces `output` whole or not at all.

    The work on a large source is kept in the folder `output + ".baking"`, from which an
    interrupted bake resumes.

    Args:
        workers: The most jobs to run at once; by default one for each core.
        precision: The step of the position grid, in each mesh's own units. By default it is at most
            the smaller of the extent / 2¹⁶ and the median shortest edge / 64. A cloud keeps
            its file's own.
        textures: "auto" stores the images of lossy files, such as JPEG, lossily, and all others
            exactly, unless their `Texture.lossless` says otherwise.
        point_indices: Keep each point's place in the source, which the output `point` shows.
        memory: A cap on the resident memory of the bake and its helper processes, which is kept
            by running fewer jobs at once.
        executor: Runs the jobs in place of the bake's own workers. It must see the output's
            folder under the same path.
        folders: Where the model may take files from, besides its own folder tree.
        progress: By default a bar on stderr, if that is a terminal, and a line there if numba has
            to compile first.
        overwrite: Replace `output` even if vastmesh did not write it.

    Raises:
        InputError: An argument is wrong, or `output` is a file that may not be replaced.
        FileError: The source cannot be read, or the output cannot be written.
    """
    from vastmesh.bake.cache import note_own_sources

    stamps = write_baked(
        source,
        output,
        Options(workers, precision, memory, executor, folders, progress, textures, point_indices),
        overwrite,
    )
    asset = open_asset(output)
    note_own_sources(asset, stamps)
    if (suffix := Path(output).suffix).lower() in MODEL_SUFFIXES:
        warn(f"{output} is an asset, so rename it to .vmesh; for a {suffix} file, use export")
    return asset


def write_baked(
    source: Source, output: PathLike, options: Options, overwrite: bool = False
) -> list[Stamp]:
    """Bake, and return the stamps that the model's files had when they were read."""
    options.check()
    if not isinstance(source, Mesh | Points | str | os.PathLike):
        raise InputError(f"source must be a path, a Mesh or Points, not {type(source).__name__}")
    if not isinstance(output, str | os.PathLike):
        raise InputError(f"output must be a path, not {type(output).__name__}")
    target = Path(output).absolute()
    precision = None if options.precision is None else float(options.precision)

    from vastmesh.asset.encoding.writer import asset_file
    from vastmesh.bake.compiling import compiling
    from vastmesh.bake.model import bake_model
    from vastmesh.bake.out_of_core.runner import Runner

    try:
        prepare_output(target, _files_of(source), overwrite=overwrite)
        with scratch_for(target) as scratch, ExitStack() as stack:
            memory_bytes = parse_size(options.memory)
            compilers = spare_processes(options.workers, memory_bytes)
            is_cloud = isinstance(source, Points) or (
                not isinstance(source, Mesh) and is_cloud_file(source)
            )
            ahead = not is_cloud and not options.executor
            finish_compiling = stack.enter_context(
                compiling(compilers, ahead=ahead, announce=not options.progress)
            )
            progress = options.progress or stack.enter_context(progress_bar())
            model, stamps = _read(source, scratch, options.folders, progress)
            prepare_output(target, model.files)
            if options.textures != "auto" and isinstance(model, Model):
                model.materials = [
                    _stored(m, options.textures == "lossless") for m in model.materials
                ]
            if isinstance(model, Model):
                finish_compiling()
            held = 0 if options.executor else held_bytes(model, memory_bytes)
            folder = None if held else scratch.work_folder(_key(source, stamps, precision, options))
            executor = options.executor or stack.enter_context(
                start_workers(model, options.workers, memory_bytes - held)
            )
            runner = Runner(folder, executor)
            remote = not isinstance(executor, ThreadPoolExecutor)
            if isinstance(model, Model):
                shared = target.parent if options.executor else None
                with asset_file(target) as out:
                    bake_model(
                        model, out, precision, runner, progress, remote=remote, shared=shared
                    )
            else:
                from vastmesh.bake.points.cloud import bake_cloud

                indexed = options.point_indices
                bake_cloud(
                    model, target, precision, runner, progress, remote=remote, has_indices=indexed
                )
    except OSError as error:
        cause = f"{error.strerror} ({error.filename})" if error.filename else error
        raise FileError(f"cannot bake to {output}: {cause}") from error
    return stamps


def _stored(material: Material, lossless: bool) -> Material:
    textures = {name: each for name, each in vars(material).items() if isinstance(each, Texture)}
    changed: dict[str, Any] = {n: replace(each, lossless=lossless) for n, each in textures.items()}
    return replace(material, **changed)


def _files_of(source: Source) -> Iterable[Path]:
    if isinstance(source, Points):
        return [path for array in _arrays_of(source) if (path := file_behind(array))]
    return texture_files(source.material) if isinstance(source, Mesh) else [Path(source)]


def _arrays_of(source: Mesh | Points) -> tuple[Array | None, ...]:
    if isinstance(source, Points):
        return source.positions, source.colors, source.intensities, source.classes
    return source.vertices, source.faces, source.normals, source.colors, source.uvs


def _key(source: Source, stamps: list[Stamp], precision: float | None, options: Options) -> str:
    content = arrays_digest(_arrays_of(source)) if isinstance(source, Mesh | Points) else stamps
    crs = crs_text(source.crs) if isinstance(source, Points) else None
    return digest(content, precision, bool(options.point_indices), crs)


def _read(
    source: Source, scratch: Scratch, folders: Sequence[PathLike], progress: Progress
) -> tuple[Model | SourceCloud, list[Stamp]]:
    if isinstance(source, Mesh):
        return Model.from_mesh(source), []
    if isinstance(source, Points):
        return SourceCloud.from_points(source), []
    before = stamp(Path(source).absolute())
    model = read_source(source, scratch=scratch.reading, folders=folders, progress=progress)
    return model, [before, *stamps_of(path.absolute() for path in model.files)]
