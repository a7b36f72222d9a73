"""`vastmesh doctor`."""

import math
import platform
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from vastmesh.cli import options
from vastmesh.cli.console import say, show_table
from vastmesh.core.errors import DeviceError

_EXTRAS = {
    "dask": "distributed",
    "geotiff": "rasterio",
    "tiff": "imagecodecs",
    "points": "laspy",
    "pygfx": "pygfx",
    "remote": "s3fs",
    "video": "av",
    "viewer": "glfw",
}
"""For each extra, a module whose presence shows that it is installed."""


def doctor(adapter: options.Adapter = None) -> None:
    """List the GPUs, and bake and render a test model, or say what to install."""
    from vastmesh.cli.startup import making_device

    with making_device(adapter):
        from vastmesh.gpu import list_adapters

        show_table(_installation())
    say("")
    for found in list_adapters():
        kind = "CPU, far slower than a GPU" if found.is_cpu else "GPU"
        atomics = "" if found.has_64_bit_atomics else "; no 64-bit atomics, so two passes"
        driver = f"{found.backend}, {found.driver}"
        say(f"Adapter {found.index}: {found.name} ({kind}; {driver}{atomics})")
    say(f"A test picture came out right on {_draw_test_picture(adapter)}.")


def _installation() -> dict[str, str]:
    from importlib.metadata import version

    from vastmesh import __version__

    present = [extra for extra, module in _EXTRAS.items() if find_spec(module)]
    absent = [extra for extra in _EXTRAS if extra not in present]
    return {
        "Versions": f"vastmesh {__version__}, wgpu {version('wgpu')}, numba {version('numba')}",
        "System": f"{platform.platform()}, Python {platform.python_version()}",
        "Extras": ", ".join(present) or "none",
        "Not installed": ", ".join(absent) or "none",
    }


def _draw_test_picture(adapter: str | None) -> str:
    """Bake and render one triangle, check it, and return the adapter's name.

    That also compiles the bake, so that the first real file need not wait for it.
    """
    from vastmesh.bake import bake
    from vastmesh.core.cameras.camera import Camera
    from vastmesh.render import Renderer
    from vastmesh.scene import Scene

    with TemporaryDirectory() as folder, Renderer("16MiB", adapter=adapter) as renderer:
        scene, source = Scene(), Path(folder, "triangle.obj")
        source.write_text("v -1 -1 0\nv 1 -1 0\nv 0 1 0\nf 1 2 3\n")
        scene.add(bake(source, source.with_suffix(".vmesh")))
        frame = renderer.render(scene, Camera.look_at((0, 0, 3), (0, 0, 0), size=(32, 32)))
        name = renderer.stats.adapter
    is_shaded = (frame.color[16, 16] != frame.color[0, 0]).any()
    if not (is_shaded and abs(frame.depth[16, 16] - 3) < 1e-4 and frame.depth[0, 0] == math.inf):
        raise DeviceError(f"{name} drew the test picture wrongly; try a newer driver")
    return name
