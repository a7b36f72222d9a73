"""What the fixtures of `.vmesh` version 3 were baked from. None of it may change."""

import io

import numpy as np
from PIL import Image

import vastmesh as vm
from support.clusters import scrambled

RING_CENTER = np.array([500_000, 5_200_000, 300])


def waves(width, height, phase):
    """Return a smooth RGBA image. Its alpha is a ramp that starts again every 50 columns."""
    y, x = np.mgrid[:height, :width]
    colors = [128 + 100 * np.sin(x / (20 + 7 * i) + y / 30 + phase + i) for i in range(3)]
    return np.rint(np.stack([*colors, 5 * (x % 50)], axis=-1)).astype(np.uint8)


def as_jpeg(pixels, **options):
    file = io.BytesIO()
    Image.fromarray(pixels[..., :3]).save(file, "JPEG", **options)
    return file.getvalue()


def ring():
    """Return a torus with every attribute, whose faces and first corners are in no order."""
    j, i = np.mgrid[:21, :49].reshape(2, -1)
    around, across = 2 * np.pi * (i % 48) / 48, 2 * np.pi * (j % 20) / 20
    outwards = np.column_stack([np.cos(around), np.sin(around), 0 * around])
    normals = np.cos(across)[:, None] * outwards + np.sin(across)[:, None] * [0, 0, 1]
    cells = np.flatnonzero((i < 48) & (j < 20))
    faces = (cells[:, None, None] + [[0, 1, 50], [0, 50, 49]]).reshape(-1, 3)
    faces = faces[np.arange(1920) * 77 % 1920]
    faces = np.take_along_axis(faces, (scrambled(3, (1920, 1), 0) + np.arange(3)) % 3, axis=1)
    own_tables = {"qtables": [[2] * 32 + [5] * 32, [3] * 64], "subsampling": 1}
    material = vm.Material(
        base_color=(0.5, 0.25, 0.75, 1),
        metallic=0.125,
        roughness=0.375,
        emissive=(2, 1, 0.5),
        normal_scale=1.5,
        alpha_cutoff=0.25,
        double_sided=False,
        blend=True,
        flat=True,
        base_color_texture=vm.Texture(
            waves(140, 16, 0), ("clamp", "mirror"), (1, 0, 0.5, 0, 2, 0), ("nearest", "linear")
        ),
        metallic_roughness_texture=vm.Texture(waves(136, 40, 1), lossless=False),
        normal_texture=vm.Texture(as_jpeg(waves(136, 40, 2), **own_tables)),
        emissive_texture=vm.Texture(as_jpeg(waves(136, 120, 3), quality=95)),
    )
    return vm.Mesh(
        RING_CENTER + 3 * outwards + normals,
        faces,
        normals=normals,
        colors=np.uint8(np.column_stack([5 * i, 12 * j, 250 - 3 * i, 255 - j])),
        uvs=np.column_stack([i / 48, j / 20]),
        material=material,
    )


def sweeps():
    """Return a scanner's sweeps to and fro, in centimetres, as the keywords of `vm.Points`.

    The last ten points are far from the rest, and one is invalid.
    """
    line, place = np.divmod(np.arange(6000), 100)
    along = np.where(line % 2, 99 - place, place)
    steps = np.column_stack([40 * line + 3 * along, 35 * along, line * along // 20])
    steps += scrambled(3, (6000, 3), 1)
    steps[-10:] += [300_000, 0, 0]
    positions = RING_CENTER + steps / 100
    positions[1234] = np.nan
    return {
        "positions": positions,
        "colors": np.uint16(np.column_stack([1000 * line + 7, along // 5 * 3001, 513 * line])),
        "intensities": np.uint16(600 * along + line),
        "classes": np.uint8(np.array([2, 5, 200])[along // 40]),
    }
