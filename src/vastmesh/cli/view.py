"""`vastmesh view`."""

from typing import Annotated, Literal

from typer import Option

from vastmesh.cli import options


def view(
    source: options.SceneSource,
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
        Literal["clusters", "lod", "triangles", "residency"] | None,
        Option(help="Colour by what is drawn."),
    ] = None,
    budget: options.Budget = None,
    mesh_budget: options.MeshBudget = None,
    adapter: options.Adapter = None,
) -> None:
    """Fly through a model in a window or a browser. H shows the controls."""
    from vastmesh.cli.startup import loading_drivers

    options.refuse_both(unlit=unlit, view=view)
    options.refuse_both(serve=serve, size=size)
    options.check_port(port, serve=serve)
    with loading_drivers():
        from vastmesh import viewer
    viewer.view(
        source,
        up=up,
        serve=serve,
        port=port or 0,
        size=options.parse_image_size(size) if size else None,
        watch=watch,
        max_error=max_error,
        view=view or ("unlit" if unlit else "shaded"),
        budget=budget,
        mesh_budget=mesh_budget,
        adapter=adapter,
    )
