"""The commands, as typer sees them."""

import typer

from vastmesh.cli.commands import bake, cache, demo, doctor, export, info, ortho, render, view

app = typer.Typer(
    help="Bake, inspect and render meshes of any size in a fixed GPU memory budget.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,  # Importing rich for the help would double its time.
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    bake.bake,
    render.render,
    view.view,
    info.info,
    export.export,
    ortho.ortho,
    demo.demo,
    doctor.doctor,
    cache.cache,
):
    app.command()(command)
