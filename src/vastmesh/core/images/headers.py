"""What an image file holds, found without decoding it, and which library decodes it."""

import io
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum, auto
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

from vastmesh.core.errors import FileError, install_line

if TYPE_CHECKING:
    from PIL.Image import Image

ImageFile = Path | bytes

MAX_IMAGE_SIDE = 32768

_PILLOW_FORMATS = ("PNG", "JPEG", "WEBP", "TIFF", "BMP", "GIF", "DDS", "PPM", "TGA")
_PILLOW_LIMIT_LOCK = threading.RLock()
_TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_EXR_MAGIC, _KTX_MAGIC = b"v/1\x01", b"\xabKTX"
_VIPS_COMPRESSIONS = ("NONE", "LZW", "ADOBE_DEFLATE", "DEFLATE", "PACKBITS", "JPEG")


class Decoder(Enum):
    VIPS = auto()
    """Decodes a strip at a time. The others hold the whole image."""
    PILLOW = auto()
    TIFFFILE = auto()
    OPENEXR = auto()


class Header(NamedTuple):
    width: int
    height: int
    format: str
    decoder: Decoder | None
    """None for an array."""
    has_alpha: bool
    is_lossy: bool = False


def read_header(image: ImageFile) -> Header:
    """Raises `FileError` if the image is missing, damaged, unsupported or too large."""
    with opened(image) as file:
        start = file.read(64)
        file.seek(0)
        if start.startswith(_KTX_MAGIC):
            raise FileError(
                f"{name_of(image)} is KTX, which is not decoded; `gltf-transform ktxdecompress` "
                "converts a model's images to PNG"
            )
        if start.startswith(_TIFF_MAGIC):
            header = _tiff_header(file)
        elif start.startswith(_EXR_MAGIC):
            header = _exr_header(file)
        else:
            header = _pillow_header(image)
    if not 0 < min(header.width, header.height) <= max(header[:2]) <= MAX_IMAGE_SIDE:
        raise FileError(
            f"{name_of(image)} is {header.width} × {header.height} pixels, past the limit of "
            f"1 to {MAX_IMAGE_SIDE} a side"
        )
    return header


def name_of(image: ImageFile) -> str:
    return str(image) if isinstance(image, Path) else "an embedded image"


@contextmanager
def opened(image: ImageFile) -> Iterator[BinaryIO]:
    """Yield the file. Whatever a decoder raises in the block becomes a `FileError`."""
    try:
        with io.BytesIO(image) if isinstance(image, bytes) else image.open("rb") as file:
            yield file
    except (FileError, MemoryError):
        raise
    except Exception as error:  # the decoders' errors share no narrower base
        cause = " ".join(str(error).split())
        if "imagecodecs" in cause:
            cause = f"its compression needs {install_line('tiff')}"
        raise FileError(f"cannot decode {name_of(image)}: {cause}") from error


@contextmanager
def opened_in_pillow(image: ImageFile) -> Iterator["Image"]:
    """Yield the image in its own mode, with its pixels not yet decoded."""
    from PIL import Image, UnidentifiedImageError

    with opened(image) as file:
        try:
            with own_size_limit():
                found = Image.open(file, formats=_PILLOW_FORMATS)
        except UnidentifiedImageError as error:
            formats = ", ".join((*_PILLOW_FORMATS, "EXR"))
            raise FileError(f"{name_of(image)} is damaged, or is in none of {formats}") from error
        yield found


@contextmanager
def own_size_limit() -> Iterator[None]:
    """Lift Pillow's limit, a global that refuses the 16K atlases of scans, for a moment."""
    from PIL import Image

    with _PILLOW_LIMIT_LOCK:
        limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS = limit


def _pillow_header(image: ImageFile) -> Header:
    with opened_in_pillow(image) as found:
        kind = "JPEG" if found.format == "MPO" else str(found.format)
        decoder = Decoder.VIPS if kind in ("PNG", "JPEG") else Decoder.PILLOW
        is_lossy = kind == "JPEG" or (kind == "WEBP" and _is_lossy_webp(image))
        return Header(*found.size, kind, decoder, found.has_transparency_data, is_lossy)


def _is_lossy_webp(image: ImageFile) -> bool:
    """Walk the RIFF chunks up to that of the pixels."""
    with opened(image) as file:
        file.seek(12)
        while (chunk := file.read(8)) and not chunk.startswith(b"VP8L"):
            if chunk.startswith(b"VP8 "):
                return True
            size_bytes = int.from_bytes(chunk[4:], "little")
            file.seek(size_bytes + size_bytes % 2, io.SEEK_CUR)
    return False


def _tiff_header(file: BinaryIO) -> Header:
    import tifffile

    with tifffile.TiffFile(file, name="image") as tiff:
        page = tiff.pages.first
    compression = tifffile.COMPRESSION(page.compression).name
    is_grey = page.photometric <= tifffile.PHOTOMETRIC.MINISBLACK
    is_bytes = page.bitspersample <= 8 and page.sampleformat == tifffile.SAMPLEFORMAT.UINT
    has_alpha = any(page.extrasamples)
    if is_grey or page.photometric == tifffile.PHOTOMETRIC.RGB:
        is_plain = is_bytes and page.samplesperpixel == (1 if is_grey else 3) + has_alpha
    else:  # a palette, CMYK or YCbCr
        is_plain = True
    if not is_plain:
        decoder = Decoder.TIFFFILE
    elif compression in _VIPS_COMPRESSIONS and page.planarconfig == tifffile.PLANARCONFIG.CONTIG:
        decoder = Decoder.VIPS
    else:
        decoder = Decoder.PILLOW
    size = int(page.imagewidth), int(page.imagelength)
    return Header(*size, "TIFF", decoder, has_alpha, compression == "JPEG")


def _exr_header(file: BinaryIO) -> Header:
    import OpenEXR

    stated = OpenEXR.File(file, header_only=True).header()
    low, high = stated["dataWindow"]
    width, height = (int(b) - int(a) + 1 for a, b in zip(low, high, strict=True))
    has_alpha = any(channel.name == "A" for channel in stated["channels"])
    return Header(width, height, "EXR", Decoder.OPENEXR, has_alpha)
