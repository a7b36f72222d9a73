"""Frames as an MP4."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from vastmesh.core.arrays import Array, number_in, numeric_array
from vastmesh.core.errors import FileError, InputError, install_line
from vastmesh.core.files import PathLike, atomic_write, prepare_output
from vastmesh.render import Frame

_QUALITY = "18"
"""x264's constant rate factor, at which a loss is hard to see."""
_BT709 = 1
_SRGB_TRANSFER = 13


def write_video(path: PathLike, frames: Iterable[Frame | Array], fps: float = 30) -> int:
    """Encode frames, or (H, W, 3 or 4) bytes, as H.264 while they come. Return how many there were.

    An odd width or height loses its last column or row, as players demand. Alpha is dropped.
    """
    av = import_av()
    rate = Fraction(number_in(fps, "fps", 0.01, 1000)).limit_denominator(1001)
    prepare_output(Path(path), ())
    count, stream = 0, None
    try:
        with atomic_write(path) as file, av.open(file, "w", format="mp4") as container:
            for count, frame in enumerate(frames, 1):
                pixels = _even_rgb(frame.color if isinstance(frame, Frame) else frame)
                stream = stream or _add_stream(container, rate, pixels)
                if pixels.shape[:2] != (stream.height, stream.width):
                    raise InputError(f"frame {count} of a video differs in size from the first")
                picture = av.VideoFrame.from_ndarray(pixels, format="rgb24")
                container.mux(
                    stream.encode(picture.reformat(format="yuv420p", dst_colorspace="ITU709"))
                )
            if stream is None:
                raise InputError("a video needs at least one frame")
            container.mux(stream.encode())
    except av.FFmpegError as error:
        raise FileError(f"cannot write {path}: {error}") from error
    return count


def import_av() -> Any:
    try:
        import av
    except ImportError as error:
        raise InputError(f"writing a video needs {install_line('video')}") from error
    return av


def _even_rgb(image: Array) -> Array:
    pixels = numeric_array(image, "a frame", (None, None, 3), (None, None, 4))
    height, width = pixels.shape[0] & ~1, pixels.shape[1] & ~1
    if pixels.dtype != np.uint8 or not (height and width):
        raise InputError("a frame must hold uint8, and have at least 2 × 2 pixels")
    return np.ascontiguousarray(pixels[:height, :width, :3])


def _add_stream(container: Any, rate: Fraction, pixels: Array) -> Any:
    stream = container.add_stream("libx264", rate, options={"crf": _QUALITY})
    stream.height, stream.width = pixels.shape[:2]
    stream.pix_fmt = "yuv420p"
    codec = stream.codec_context
    codec.colorspace, codec.color_primaries, codec.color_trc = _BT709, _BT709, _SRGB_TRANSFER
    return stream
