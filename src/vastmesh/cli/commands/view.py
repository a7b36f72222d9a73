"""`vastmesh view`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from vastmesh.cli import maps, options, points


def view(
    source: options.SceneSource,
    tiles: maps.Tiles = None,
    serve: Annotated[
        bool, Option("--serve", help="Show it in a browser, at the address that is printed.")
    ] = False,
    port: options.Port = None,
    watch: Annotated[bool, Option("--watch", help="Reload the file when it changes.")] = False,
    up: options.Up = None,
    size: Annotated[str | None, Option(metavar="WxH", help="The window's size.")] = None,
    max_error: options.MaxError = 1.0,
    unlit: options.Unlit = False,
    view: Annotated[
        Literal["clusters", "lod", "triangles", "residency", "depth", "normal", "instance", "part"]
        | None,
        Option(help="The view to start with."),
    ] = None,
    cameras: Annotated[
        Path | None, Option(help="A camera set to show as frusta, and to look through.")
    ] = None,
    cameras_crs: Annotated[
        str | None, Option(metavar="CRS", help="The model's system, for cameras on the Earth.")
    ] = None,
    photos: Annotated[
        Path | None, Option(help="The folder of its photographs.  [default: sought beside the set]")
    ] = None,
    image: maps.Images = None,
    bands: maps.Bands = None,
    stretch: maps.Stretch = None,
    colormap: maps.Colormap = None,
    crs: maps.Crs = None,
    spacing: maps.Spacing = None,
    height_scale: maps.HeightScale = None,
    color_by: points.ColorBy = None,
    hide_class: points.HideClass = None,
    point_pixels: points.PointPixels = None,
    point_size: points.PointSize = None,
    eye_dome: points.EyeDome = None,
    folder: options.Folders = None,
    budget: options.Budget = None,
    mesh_budget: options.MeshBudget = None,
    adapter: options.Adapter = None,
) -> None:
    """Inspect and measure a model in a window or a browser."""
    from vastmesh.cli.startup import making_device

    options.refuse_both(unlit=unlit, view=view)
    options.refuse_both(serve=serve, size=size)
    options.check_port(port, serve=serve)
    with making_device(adapter):
        from vastmesh import viewer
    of_points, of_maps = points.colormaps(colormap, color_by, source)
    style = points.style_of(color_by, hide_class, point_pixels, point_size, eye_dome, of_points)
    viewer.view(
        maps.source_of(source, tiles, image, bands, stretch, of_maps, crs, spacing, height_scale),
        up=up,
        serve=serve,
        port=port or 0,
        size=options.parse_image_size(size) if size else None,
        watch=watch,
        max_error=max_error,
        view=view or ("unlit" if unlit else "shaded"),
        cameras=cameras,
        cameras_crs=cameras_crs,
        photos=photos,
        point_style=style,
        folders=folder or (),
        budget=budget,
        mesh_budget=mesh_budget,
        adapter=adapter,
    )
