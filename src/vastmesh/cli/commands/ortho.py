"""`vastmesh ortho`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from vastmesh.cli import options, points
from vastmesh.cli.console import say


def ortho(
    source: options.SceneSource,
    gsd: Annotated[float, Option(metavar="SIZE", help="A pixel's side, in the model's units.")],
    output: Annotated[Path | None, Option("--output", "-o", help="The orthophoto.")] = None,
    dsm: Annotated[Path | None, Option(help="The surface model.")] = None,
    up: Annotated[
        Literal["y", "z"] | None,
        Option(help="The model's up axis.  [default: z if it has a --crs or lies flat so, else y]"),
    ] = None,
    crs: options.Crs = None,
    offset: options.Offset = None,
    bounds: Annotated[
        str | None, Option(metavar="W,S,E,N", help="Only this part of the map.")
    ] = None,
    samples: options.Samples = 1,
    shaded: Annotated[bool, Option("--shaded", help="Light it, as for a bare mesh.")] = False,
    color_by: points.ColorBy = None,
    hide_class: points.HideClass = None,
    point_pixels: points.PointPixels = None,
    point_size: points.PointSize = None,
    eye_dome: points.EyeDome = None,
    folder: options.Folders = None,
    overwrite: options.Overwrite = False,
    budget: options.Budget = None,
    mesh_budget: options.MeshBudget = None,
    adapter: options.Adapter = None,
) -> None:
    """Write a true orthophoto and a surface model as GeoTIFFs."""
    from vastmesh.cli.startup import making_device

    shift = options.parse_numbers(offset, "--offset", 3)
    area = options.parse_numbers(bounds, "--bounds", 4)
    with making_device(adapter):
        from vastmesh.cli.job import DeviceOptions
        from vastmesh.exports.ortho import ortho as write_ortho

    with DeviceOptions(budget, mesh_budget, adapter).renderer() as renderer:
        written = write_ortho(
            source,
            output,
            gsd=gsd,
            dsm=dsm,
            up=up,
            crs=crs,
            offset=shift,
            bounds=area,
            samples=samples,
            shaded=shaded,
            point_style=points.style_of(color_by, hide_class, point_pixels, point_size, eye_dome),
            renderer=renderer,
            folders=folder or (),
            overwrite=overwrite,
        )
    width, height = written.size
    for file, kind in ((output, "orthophoto"), (dsm, "surface model")):
        if file:
            say(f"{file}: {kind}, {width} x {height}, with {written.up} up")
