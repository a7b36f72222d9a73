"""`vastmesh render`."""

import re
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from vastmesh.cli import lighting, maps, options, points
from vastmesh.core.errors import InputError
from vastmesh.core.files import prepare_output


def render(
    source: options.SceneSource,
    output: Annotated[
        Path, Option("--output", "-o", help="The image, an .mp4, or the folder for a set.")
    ],
    tiles: maps.Tiles = None,
    outputs: Annotated[
        str,
        Option(
            metavar="LIST",
            help="Any of color, radiance, shadow, depth, distance, normal, position, instance, "
            "part, face, point, label, uv, barycentric, boxes and pixel_counts, with commas "
            "between.",
        ),
    ] = "color",
    size: Annotated[
        str | None,
        Option(metavar="WxH", help="The image's size.  [default: 1920x1080, or each camera's own]"),
    ] = None,
    up: options.Up = None,
    azimuth: Annotated[
        float | None, Option(metavar="DEGREES", help="Turn from the front.  [default: 35]")
    ] = None,
    elevation: Annotated[
        float | None, Option(metavar="DEGREES", help="Height above the horizon.  [default: 22]")
    ] = None,
    camera: Annotated[
        list[str] | None,
        Option(
            metavar="TEXT",
            help="A camera's name in the scene, or as the viewer copies it. Repeat it for a video.",
        ),
    ] = None,
    seconds: Annotated[
        float | None, Option(help="A video's length.  [default: 3 from each camera to the next]")
    ] = None,
    fps: Annotated[float | None, Option(help="A video's frames a second.  [default: 30]")] = None,
    max_error: options.MaxError = 1.0,
    samples: options.Samples = 1,
    sun: lighting.Sun = None,
    shadows: lighting.Shadows = None,
    environment: lighting.Environment = None,
    exposure: lighting.Exposure = None,
    tone_map: lighting.ToneMap = None,
    unlit: options.Unlit = False,
    view: Annotated[
        Literal["clusters", "lod", "triangles"] | None, Option(help="Colour by what is drawn.")
    ] = None,
    cameras: Annotated[
        Path | None, Option(help="Render every view of a photogrammetry program's camera set.")
    ] = None,
    cameras_crs: Annotated[
        str | None, Option(metavar="CRS", help="Bring georeferenced cameras onto the model's map.")
    ] = None,
    keep_applied_transform: Annotated[
        bool, Option("--keep-applied-transform", help="Take the cameras' poses as they are saved.")
    ] = False,
    orbit: Annotated[
        int | None, Option(metavar="N", min=1, help="Render a turntable of N views.")
    ] = None,
    file_format: Annotated[
        Literal["png", "jpg", "npy", "tiff"] | None,
        Option("--format", help="[default: png for color, npy for the rest]"),
    ] = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace files in the folder that show something else.")
    ] = False,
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
    scheduler: options.Scheduler = None,
    budget: options.Budget = None,
    mesh_budget: options.MeshBudget = None,
    adapter: options.Adapter = None,
    stats: options.Stats = False,
) -> None:
    """Render one framed image, a whole set of cameras, or a video.

    A set goes to OUTPUT/color/NAME.png, OUTPUT/depth/NAME.npy and so on, after the photographs.
    Run the same command again to resume it.
    """
    from vastmesh.cli.startup import making_device

    is_video = output.suffix.lower() == ".mp4"
    is_set = (cameras is not None or orbit is not None) and not is_video
    if not is_video and (seconds is not None or fps is not None or (camera or [])[1:]):
        raise InputError("--seconds, --fps and a second --camera are for a video: -o NAME.mp4")
    options.refuse_both(orbit=orbit, seconds=seconds)
    if is_video and (outputs != "color" or stats or azimuth is not None):
        raise InputError("--outputs, --stats and --azimuth are not for a video")
    options.refuse_both(camera=camera, cameras=cameras)
    options.refuse_both(camera=camera, orbit=orbit)
    options.refuse_both(camera=camera, azimuth=azimuth)
    options.refuse_both(camera=camera, elevation=elevation)
    options.refuse_both(cameras=cameras, orbit=orbit)
    options.refuse_both(cameras=cameras, azimuth=azimuth)
    options.refuse_both(cameras=cameras, elevation=elevation)
    options.refuse_both(orbit=orbit, azimuth=azimuth)
    options.refuse_both(unlit=unlit, view=view)
    options.refuse_both(stats=stats, scheduler=scheduler)
    if (scheduler or file_format) and not is_set:
        raise InputError("--scheduler and --format are for a set of views: --cameras or --orbit")
    if (keep_applied_transform or cameras_crs) and cameras is None:
        raise InputError("--cameras-crs or --keep-applied-transform is for --cameras")
    angles = {"azimuth": azimuth, "elevation": elevation}
    given_angles = {name: degrees for name, degrees in angles.items() if degrees is not None}

    with nullcontext() if scheduler else making_device(adapter):
        from vastmesh.cli import video
        from vastmesh.cli.camera_text import parse_camera
        from vastmesh.cli.images import still_files, suffix_for
        from vastmesh.cli.job import DeviceOptions, FrameOptions, RenderJob, render_still
        from vastmesh.core.cameras.camera import FULL_HD, Camera
        from vastmesh.scene.opening import scene_of
        from vastmesh.scene.sources import contents_of, source_files

        names = list(dict.fromkeys(outputs.lower().replace(",", " ").split()))
        frame_options = FrameOptions.checked(
            names, max_error, samples, view or ("unlit" if unlit else "shaded")
        )
        suffixes = {name: suffix_for(name, file_format) for name in names}
        size_px = options.parse_image_size(size) if size else FULL_HD

        # Check the other arguments first, since opening the scene may start a long bake.
        files = {} if is_set or is_video else still_files(output, names)
        rate = video.checked_start(output, fps) if is_video else 0
        light = lighting.changes(sun, shadows, environment, exposure, tone_map)
        chosen = [
            parse_camera(text) if re.search(r"Camera.*\(", text) else text for text in camera or ()
        ]
        views: list[Camera] = []
        if cameras:
            from vastmesh.formats.cameras import read_cameras

            undo = not keep_applied_transform
            views = read_cameras(cameras, undo_applied_transform=undo, crs=cameras_crs)
        of_points, of_maps = points.colormaps(colormap, color_by, source)
        style = points.style_of(color_by, hide_class, point_pixels, point_size, eye_dome, of_points)
        given = maps.source_of(
            source, tiles, image, bands, stretch, of_maps, crs, spacing, height_scale
        )
        scene = scene_of(given, up, folders=folder or ())
    scene.point_style = style or scene.point_style
    if up not in (None, scene.up):
        raise InputError(f"{source} was saved with {scene.up} up, which --up cannot change")
    lighting.apply(scene, light)
    job = RenderJob(scene, names, frame_options, DeviceOptions(budget, mesh_budget, adapter))
    sources = [Path(source), *source_files(*contents_of(scene.snapshot()))]
    keys = [video.named_camera(scene, each) if isinstance(each, str) else each for each in chosen]

    framed = scene.rough_bounds if scene.snapshot().batches.clouds else scene.bounds

    if files:
        for file in files.values():
            prepare_output(file, sources)
        still = keys[0] if keys else Camera.framing(framed, size_px, scene.up, **given_angles)
        still = still.resized(size_px) if keys and size else still
        with job.renderer() as renderer:
            render_still(job, renderer, still, files, stats=stats)
        return

    from vastmesh.cli.batch.run import render_set, warn_if_unseen

    if is_video and orbit is None and (seconds is not None or not cameras):
        views = video.flight(scene, keys or views, seconds, rate)
    if orbit is not None:
        views = Camera.orbit(framed, orbit, size_px, scene.up, **given_angles)
    elif size:
        views = [camera.resized(size_px) for camera in views]
    if cameras:
        warn_if_unseen(scene.bounds, views)
        home = cameras if cameras.is_dir() else cameras.parent
        sources += [cameras, *(home / camera.name for camera in views if camera.name)]
    if is_video:
        prepare_output(output, sources)
        video.render_video(job, views, output, rate)
        return
    render_set(
        job, views, output, suffixes, sources, overwrite=overwrite, scheduler=scheduler, stats=stats
    )
