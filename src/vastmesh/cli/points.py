"""The options with which commands draw point clouds."""

from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from vastmesh.cli.options import refuse_both

if TYPE_CHECKING:
    from vastmesh.scene import PointStyle

ColorBy = Annotated[
    Literal["rgb", "height", "intensity", "class"] | None,
    Option(help="What colours a cloud's points.  [default: rgb]", show_default=False),
]
HideClass = Annotated[
    list[int] | None, Option(metavar="N", help="Leave out a class of points. Repeatable.")
]
PointPixels = Annotated[
    float | None,
    Option(metavar="PIXELS", help="Draw points as squares.  [default: discs that close the gaps]"),
]
PointSize = Annotated[
    float | None, Option(metavar="DIAMETER", help="Draw points as discs, in the scene's units.")
]
EyeDome = Annotated[
    float | None,
    Option(metavar="STRENGTH", help="Shade points by their depth.  [default: 1, or 0 for rgb]"),
]


def colormaps(
    colormap: str | None, color_by: str | None, source: str
) -> tuple[str | None, str | None]:
    """Return `--colormap` for points and for maps."""
    from vastmesh.formats.reading import is_cloud_file
    from vastmesh.scene.map_files import is_elevation_file

    is_cloud = color_by or (colormap and is_cloud_file(source) and not is_elevation_file(source))
    return (colormap, None) if is_cloud else (None, colormap)


def style_of(
    color_by: Literal["rgb", "height", "intensity", "class"] | None,
    hide_class: list[int] | None,
    point_pixels: float | None,
    point_size: float | None,
    eye_dome: float | None,
    colormap: str | None = None,
) -> "PointStyle | None":
    """Return the style that replaces a scene's, if any of the options was given."""
    from vastmesh.scene import PointStyle

    refuse_both(point_pixels=point_pixels, point_size=point_size)
    if not hide_class and {color_by, point_pixels, point_size, eye_dome, colormap} == {None}:
        return None
    color = color_by or ("height" if colormap else "rgb")
    hidden = tuple(hide_class or ())
    return PointStyle(color, colormap, None, hidden, point_pixels, point_size, eye_dome)
