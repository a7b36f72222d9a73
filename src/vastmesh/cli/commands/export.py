"""`vastmesh export`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from vastmesh.cli import options
from vastmesh.cli.console import say
from vastmesh.core.sizes import format_size


def export(
    source: options.SceneSource,
    output: Annotated[
        Path,
        Option("--output", "-o", help="A .glb, .obj, .ply, .laz or .las, or a tileset's .json."),
    ],
    max_triangles: Annotated[
        int | None, Option(metavar="N", min=1, help="The best cut within this many triangles.")
    ] = None,
    max_points: Annotated[
        int | None, Option(metavar="N", min=1, help="Thin a cloud to this many points at most.")
    ] = None,
    max_error: Annotated[
        float | None,
        Option(metavar="DISTANCE", min=0, help="The coarsest cut this near, in the model's units."),
    ] = None,
    max_texture: Annotated[
        int | None,
        Option(
            metavar="PIXELS",
            min=1,
            help="The longest side of an image.  [default: to suit the cut; 1024 in a tile]",
        ),
    ] = None,
    texture_format: Annotated[
        Literal["jpeg", "webp", "png"] | None,
        Option(help="[default: lossy only where the source was]", show_default=False),
    ] = None,
    up: Annotated[
        Literal["y", "z"] | None,
        Option(help="The model's up axis, to stand a GLB, a tileset or a LAZ upright."),
    ] = None,
    crs: options.Crs = None,
    offset: options.Offset = None,
    workers: Annotated[
        int | None,
        Option(
            metavar="N",
            min=1,
            help="Processes for a large tileset.  [default: one a core, up to 8]",
        ),
    ] = None,
    folder: options.Folders = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Save any level of detail as a GLB, OBJ or PLY, or all as 3D Tiles; or a thinned cloud."""
    from vastmesh.cli.processes import process_pool
    from vastmesh.exports.models import export as export_model

    options.refuse_both(max_triangles=max_triangles, max_error=max_error)
    options.refuse_both(max_points=max_points, max_error=max_error)
    with process_pool(workers if output.suffix.lower() == ".json" else 1) as executor:
        written = export_model(
            source,
            output,
            max_triangles=max_triangles,
            max_points=max_points,
            max_error=max_error,
            max_texture=max_texture,
            texture_format=texture_format,
            up=up,
            crs=crs,
            offset=options.parse_numbers(offset, "--offset", 3),
            folders=folder or (),
            overwrite=overwrite,
            executor=executor,
        )
    files = f" in {written.file_count:,} files" if written.file_count > 1 else ""
    count, kind = max((written.triangle_count, "triangles"), (written.point_count, "points"))
    say(f"{output}: {count:,} {kind}, {format_size(written.size_bytes)}{files}")
