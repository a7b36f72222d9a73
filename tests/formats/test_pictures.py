import io

import cv2
import numpy as np
import pytest
from PIL import Image

from vastmesh.formats.pictures import jpeg, png


@pytest.mark.parametrize("shape", [(1, 1), (3, 5), (700, 801), (2, 300_000)])
def test_a_png_holds_every_byte_and_is_the_same_from_any_number_of_threads(shape):
    color = np.random.default_rng(0).integers(0, 256, (shape[0], shape[1] + 2, 4), np.uint8)[:, 2:]
    color[::2, ::3] = 7
    content = png(color)
    assert png(color, threads=3) == content
    Image.open(io.BytesIO(content)).verify()
    assert np.array_equal(Image.open(io.BytesIO(content)), color)
    by_libpng = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED)
    assert np.array_equal(by_libpng[..., [2, 1, 0, 3]], color)


@pytest.mark.parametrize("full_chroma", [True, False])
def test_a_jpeg_keeps_the_colours_and_drops_the_alpha(full_chroma):
    color = np.tile(np.uint8([200, 90, 10, 0]), (20, 40, 1))[:, :30]
    shown = np.asarray(Image.open(io.BytesIO(jpeg(color, full_chroma=full_chroma))), int)
    assert np.abs(shown - color[..., :3]).max() <= 2
