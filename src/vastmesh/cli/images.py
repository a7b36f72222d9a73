"""Saving a frame's arrays."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from vastmesh.core.arrays import Array
from vastmesh.core.errors import InputError
from vastmesh.core.files import atomic_write, prepare_output
from vastmesh.formats.pictures import jpeg, png

_EXACT_SUFFIXES = (".npy", ".tif", ".tiff")
SUFFIXES = (".png", ".jpg", ".jpeg", *_EXACT_SUFFIXES)


def suffix_for(output: str, file_format: str | None) -> str:
    """Return the suffix of an output's files: by default PNG for colour, and NPY for the rest."""
    if file_format is None:
        return ".png" if output == "color" else ".npy"
    _check_suffix(output, f".{file_format}")
    return f".{file_format}"


def still_files(path: Path, outputs: Sequence[str]) -> dict[str, Path]:
    """Return the files of one view: `path` for the first output, and NAME.OUTPUT.EXT beside it."""
    first, *others = outputs
    prepare_output(path)
    _check_suffix(first, path.suffix)
    is_exact = path.suffix.lower() in _EXACT_SUFFIXES
    suffixes = {name: path.suffix if is_exact else suffix_for(name, None) for name in others}
    return {first: path} | {name: path.with_suffix(f".{name}{s}") for name, s in suffixes.items()}


def _check_suffix(output: str, suffix: str) -> None:
    """Refuse PNG and JPEG for any output but colour, since they would lose precision."""
    allowed = SUFFIXES if output == "color" else _EXACT_SUFFIXES
    if suffix.lower() not in allowed:
        raise InputError(f"{output} is saved as {', '.join(allowed)}, not as {suffix!r}")


def save_image(path: Path, pixels: Array, threads: int = 1) -> None:
    """Write `pixels` atomically, in the format that the suffix names. Only JPEG changes them."""
    with atomic_write(path) as file:
        match path.suffix.lower():
            case ".npy":
                np.save(file, pixels)
            case ".png":
                file.write(png(pixels, threads))
            case ".jpg" | ".jpeg":
                file.write(jpeg(pixels, full_chroma=True))
            case _:
                import tifffile

                if pixels.ndim < 3:
                    tifffile.imwrite(file, pixels)
                else:
                    kind = "rgb" if pixels.shape[2] >= 3 else "minisblack"
                    tifffile.imwrite(file, pixels, photometric=kind, planarconfig="contig")
