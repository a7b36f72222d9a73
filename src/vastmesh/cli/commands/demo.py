"""`vastmesh demo`."""

import re
from pathlib import Path
from typing import Annotated

from typer import Option

from vastmesh.cli import options
from vastmesh.cli.console import note, say
from vastmesh.core.files import is_own_file, prepare_output

_DEFAULT_IMAGE = Path("demo.png")
_SCENE_MARK = re.compile(b'"vastmesh scene"')


def demo(
    output: Annotated[Path, Option("--output", "-o", help="The image to write.")] = _DEFAULT_IMAGE,
    window: Annotated[bool, Option("--window", help="Fly through it in a window.")] = False,
    serve: Annotated[bool, Option("--serve", help="Fly through it in a browser.")] = False,
    port: options.Port = None,
    save: Annotated[Path | None, Option(help="Also save it as a scene's .json.")] = None,
    overwrite: options.Overwrite = False,
    seed: Annotated[int, Option(metavar="N", help="Another valley.")] = 0,
    small: Annotated[
        bool | None, Option("--small/--full", help="[default: small on a CPU adapter]")
    ] = None,
    size: Annotated[
        str | None, Option(metavar="WxH", help="[default: 1920x1080, or 1280x720 if small]")
    ] = None,
    max_error: options.MaxError = 1.0,
    samples: options.Samples = 1,
    budget: options.Budget = None,
    adapter: options.Adapter = None,
    stats: options.Stats = False,
) -> None:
    """Render a generated valley of billions of triangles."""
    from vastmesh.cli.startup import making_device

    with making_device(adapter):
        from vastmesh.cli.images import still_files
        from vastmesh.cli.job import DeviceOptions, FrameOptions, RenderJob, render_still
        from vastmesh.core.terminal import progress_bar
        from vastmesh.demo import build_demo

    options.refuse_both(window=window, serve=serve)
    options.check_port(port, serve=serve)
    if save:
        prepare_output(save, overwrite=overwrite or is_own_file(save, _SCENE_MARK))
    files = still_files(output, ["color"])
    frame_options = FrameOptions.checked(["color"], max_error, samples, "shaded")
    device = DeviceOptions(budget, adapter=adapter)
    with device.renderer() as renderer:
        small = renderer.device.is_cpu if small is None else small
        size_px = options.parse_image_size(size or ("1280x720" if small else "1920x1080"))

        note(f"generating the {'small' if small else 'full'} valley; the first time takes longest")
        with progress_bar() as progress:
            scene, camera = build_demo(seed, small=small, size=size_px, progress=progress)
        triangles = sum(len(batch) * batch.content.triangle_count for batch in scene.batches)
        say(f"{sum(map(len, scene.batches)):,} instances, {triangles:,} triangles")
        if save:
            scene.save(save)
        if not (window or serve):
            job = RenderJob(scene, ["color"], frame_options, device)
            render_still(job, renderer, camera, files, stats=stats)
            return

    from vastmesh.viewer import view

    view(
        scene,
        camera,
        serve=serve,
        port=port or 0,
        size=size_px if size else None,
        title="demo",
        max_error=max_error,
        **device._asdict(),
    )
