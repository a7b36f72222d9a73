"""Files of every released version open whole. Each was written once, and never is again."""

from pathlib import Path

import numpy as np
import pytest
from support.clusters import assert_same, knots, read_triangles
from support.fixtures import RING_CENTER, ring, sweeps, waves
from support.hierarchies import check_hierarchy, open_edges

from vastmesh.asset import open_asset
from vastmesh.asset.textures.restoring import read_level
from vastmesh.core.pages.layout import TextureFlag

HERE = Path(__file__).parent


def test_the_sample_of_version_2_opens_whole():
    """It is a unit icosphere, coloured by position, with a 160 × 40 gradient for a texture."""
    asset = open_asset(HERE / "sample.vmesh")
    assert asset.info().version == 2
    check_hierarchy(asset)
    for page in range(len(asset.page_kinds)):
        assert len(asset.read_page(page))
    mesh = asset.extract()
    assert mesh.triangle_count == asset.triangle_count == 1280 and len(asset.info().levels) > 3
    assert not len(open_edges(mesh)) and not len(open_edges(asset.extract(max_triangles=400)))
    np.testing.assert_allclose(
        np.linalg.norm(mesh.vertices, axis=1), 1, atol=0.87 * asset.precision
    )
    np.testing.assert_allclose(mesh.normals, mesh.vertices, atol=np.radians(0.4))
    np.testing.assert_allclose(mesh.colors[:, :3], 127.5 * (mesh.vertices + 1), atol=0.51)
    np.testing.assert_allclose(
        mesh.uvs, (mesh.vertices[:, :2] + 1) / 2, atol=0.26 * asset.precision
    )
    rows, columns = np.mgrid[:40, :160]
    expected = np.stack([columns, 6 * rows, columns + rows, 255 + 0 * rows], axis=-1)
    np.testing.assert_array_equal(mesh.material.base_color_texture.image, expected)


@pytest.mark.parametrize("version", [2, 3])
def test_clusters_with_every_stream_come_back(version):
    asset = open_asset(HERE / f"knots-{version}.vmesh")
    found = read_triangles(asset)
    for group in knots(deep=version > 2):
        for cluster in group:
            assert_same(cluster, found)
    assert asset.version == version and not found


@pytest.fixture(scope="module")
def baked_ring():
    return open_asset(HERE / "ring-3.vmesh")


def test_the_ring_of_version_3_has_its_faces_corner_by_corner(baked_ring):
    source, mesh = ring(), baked_ring.extract()
    assert baked_ring.version == 3 and baked_ring.parts == ("mesh",)
    assert baked_ring.precision == pytest.approx(8 / 2**16)
    np.testing.assert_allclose(
        baked_ring.bounds - RING_CENTER, [[-4, -4, -1], [4, 4, 1]], atol=1e-8
    )
    limits = {"vertices": 0.501 * 8 / 2**16, "normals": np.radians(0.4), "colors": 0, "uvs": 0}
    for name, limit in limits.items():
        stored, given = getattr(mesh, name)[mesh.faces], getattr(source, name)[source.faces]
        np.testing.assert_allclose(stored, given, rtol=0, atol=limit, err_msg=name)


def test_the_rings_coarser_levels_are_closed_and_near_it(baked_ring):
    check_hierarchy(baked_ring)
    counts = []
    for max_error in (0, 0.1, 0.3):
        cut = baked_ring.extract(max_error)
        x, y, z = (cut.vertices - RING_CENTER).T
        # The source's facets lie up to 0.021 inside the torus.
        assert abs(np.hypot(np.hypot(x, y) - 3, z) - 1).max() < max_error + 0.021
        assert not len(open_edges(cut))
        counts.append(cut.triangle_count)
    assert 1920 == counts[0] > counts[1] > counts[2]


def test_the_ring_has_its_material_and_images(baked_ring):
    material = baked_ring.extract().material
    assert (material.base_color, material.emissive) == ((0.5, 0.25, 0.75, 1), (2, 1, 0.5))
    assert (material.metallic, material.roughness, material.normal_scale) == (0.125, 0.375, 1.5)
    assert material.alpha_cutoff == 0.25 and material.blend and material.flat
    assert not material.double_sided and not material.unlit

    base = material.base_color_texture
    assert (base.wrap, base.filter) == (("clamp", "mirror"), ("nearest", "linear"))
    assert base.transform == (1, 0, 0.5, 0, 2, 0)
    np.testing.assert_array_equal(base.image, waves(140, 16, 0))
    lossy = {"metallic_roughness": (40, 1), "normal": (40, 2), "emissive": (120, 3)}
    for name, arguments in lossy.items():
        texture, given = getattr(material, f"{name}_texture"), waves(136, *arguments)
        errors = texture.image[..., :3] - given[..., :3].astype(float)
        assert texture.lossless is False and np.sqrt((errors**2).mean()) < 2.5
        alphas = given[..., 3] if name == "metallic_roughness" else 255
        np.testing.assert_array_equal(texture.image[..., 3], alphas)


def test_the_ring_has_its_mips_and_its_mask(baked_ring):
    look = baked_ring.catalog.appearance
    (material,) = look.materials
    numbers, mask = look.textures[material["textures"][1]], look.textures[material["mask"]]
    assert numbers["level_count"] == 8 and numbers["flags"] == TextureFlag.LOSSY
    for level, limit in ((1, 4), (3, 1)):  # The first is lossy, and the second in a pinned page.
        side, mip = 2**level, read_level(baked_ring, look.levels[numbers["first_level"] + level])
        means = waves(136, 40, 1).reshape(40 // side, side, -1, side, 4).mean(axis=(1, 3))
        assert np.sqrt(((mip - means) ** 2).mean()) < limit

    level = look.levels[mask["first_level"]]
    rows = look.masks[level["first_word"] :][: 16 * level["row_words"]].reshape(16, -1)
    bits = np.unpackbits(rows.view(np.uint8), axis=1, count=140, bitorder="little")
    np.testing.assert_array_equal(bits, waves(140, 16, 0)[..., 3] / 255 >= 0.25)


def test_the_cloud_of_version_3_has_every_point():
    asset, given = open_asset(HERE / "sweeps-3.vmesh"), sweeps()
    points, valid = asset.extract_points(), np.delete(np.arange(6000), 1234)
    assert (asset.version, asset.point_count, asset.cloud.skipped) == (3, 5999, 1)
    assert asset.cloud.class_counts == {2: 2399, 5: 2400, 200: 1200}
    assert asset.crs.to_epsg() == 32633
    np.testing.assert_array_equal(points.indices, valid)
    for name, values in given.items():
        np.testing.assert_allclose(getattr(points, name), values[valid], rtol=0, atol=1e-6)

    sample = asset.extract_points(max_points=3000).positions
    steps = {tuple(row) for row in np.rint(100 * given["positions"][valid])}
    assert 0 < len(sample) <= 3000 and {tuple(row) for row in np.rint(100 * sample)} <= steps
