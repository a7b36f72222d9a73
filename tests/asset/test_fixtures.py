"""Files of every released version open whole. Each was written once, and never is again."""

from pathlib import Path

import numpy as np
import pytest
from support.clusters import assert_same, knots, read_triangles
from support.hierarchies import check_hierarchy, open_edges

from vastmesh.asset import open_asset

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


@pytest.mark.parametrize("version", [2])
def test_clusters_with_every_stream_come_back(version):
    asset = open_asset(HERE / f"knots-{version}.vmesh")
    found = read_triangles(asset)
    for group in knots(deep=version > 2):
        for cluster in group:
            assert_same(cluster, found)
    assert asset.version == version and not found
