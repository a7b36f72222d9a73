"""A cut lies within its stated error of the source, and not needlessly far within."""

import numpy as np
import pytest
import trimesh
from scipy.sparse import coo_array, csgraph
from scipy.spatial import cKDTree
from support import hard_meshes
from support.coverage import drawn_cut
from support.cuts import level_errors
from support.distance import DistanceTo, area_samples, corners_of, two_sided

from vastmesh.core.meshes.mesh import Mesh
from vastmesh.core.meshes.shapes import bumpy_sphere
from vastmesh.formats import read_mesh

SURFACES = {
    "rock": hard_meshes.rock,
    "waves": lambda: hard_meshes.sheet(80, 0.05),
    "holes": hard_meshes.perforated_sheet,
    "flat-shaded soup": lambda: hard_meshes.flat_shaded(hard_meshes.rock(4)),
    "machine part": hard_meshes.machine_part,
    "atlas": lambda: hard_meshes.atlas(hard_meshes.rock(4)),
}


def distances_over_error(mesh, asset, step=2):
    """Return the 99.9th percentile both ways, over the stated error, at some levels."""
    to_source, ratios = DistanceTo(mesh), []
    for error in level_errors(asset)[::step]:
        distances = two_sided(mesh, asset.extract(error), 2000, to_source)
        ratios.append(np.quantile(distances, 0.999, axis=1).max() / error)
    return np.array(ratios)


def slides_over_error(mesh, asset):
    """Return the 90th percentile of the way to the source's point with the same uv, likewise."""
    points, uvs = sampled(mesh, mesh.uvs, 100_000)
    tree, ratios = cKDTree(uvs), []
    for error in level_errors(asset)[::2]:
        cut = asset.extract(error)
        places, own = sampled(cut, cut.uvs, 2000)
        slides = np.linalg.norm(points[tree.query(own)[1]] - places, axis=1)
        ratios.append(np.quantile(slides, 0.9) / error)
    return np.array(ratios)


@pytest.mark.parametrize("name", SURFACES)
def test_surfaces_keep_to_their_error_and_reach_a_small_root(baked, name):
    mesh = SURFACES[name]()
    asset = baked(mesh)
    ratios = distances_over_error(mesh, asset)
    assert ratios.max() <= 1
    assert asset.info().root_triangles <= 12
    if mesh.uvs is None:
        assert ratios.max() > 0.5
    else:  # The error of an atlas is how far its texture slides, at every level.
        assert slides_over_error(mesh, asset).min() > 0.5


def test_errors_are_carried_from_round_to_round(baked, small_chunks):
    mesh = hard_meshes.rock(6)
    assert 0.5 < distances_over_error(mesh, baked(mesh), 3).max() <= 1


def test_a_large_scan_starts_with_a_longer_step_and_keeps_to_its_error(baked):
    mesh = bumpy_sphere(270)
    asset = baked(mesh)
    assert asset.info().levels[1].triangles < 0.4 * mesh.triangle_count
    assert 0.5 < distances_over_error(mesh, asset, 6).max() <= 1


def test_a_large_mesh_of_slivers_is_only_halved(baked):
    sphere = bumpy_sphere(270)
    asset = baked(Mesh(sphere.vertices * [1, 30, 1], sphere.faces))
    assert asset.info().levels[1].triangles > 0.45 * sphere.triangle_count


@pytest.mark.parametrize(
    ("name", "limits"),
    [("boot", [(559, 2519), (4569, 17802)]), ("pizza", [(605, 2527), (3634, 13597)])],
)
def test_scans_are_cut_no_worse_than_by_clusterlod(baked, corpus, name, limits):
    mesh = read_mesh(corpus / "obj" / f"meshes-{name}" / f"{name}.obj")
    asset, to_source = baked(mesh), DistanceTo(mesh)
    unit = 1e-6 * np.linalg.norm(np.ptp(mesh.bounds, axis=0))
    for share, (mean, tail) in zip((0.25, 0.015), limits, strict=True):
        cut = asset.extract(max_triangles=share * mesh.triangle_count)
        distances = np.concatenate(two_sided(mesh, cut, 4000, to_source)) / unit
        assert distances.mean() < mean
        assert np.quantile(distances, 0.99) < tail


def test_long_new_edges_of_a_coarse_mesh_keep_to_the_error(baked, corpus):
    mesh = read_mesh(corpus / "obj" / "meshes-spot-control-mesh" / "spot_control_mesh.obj")
    asset = baked(mesh)
    error = level_errors(asset)[0]
    assert np.quantile(two_sided(mesh, asset.extract(error), 20_000), 0.999, axis=1).max() <= error


def test_a_thin_spike_is_not_lost(baked):
    sheet = hard_meshes.sheet(100, 0.02)
    vertices = sheet.vertices.copy()
    vertices[4321, 2] += 0.3
    asset = baked(Mesh(vertices, sheet.faces))
    for error in level_errors(asset):
        assert DistanceTo(asset.extract(error), 5000)(vertices[4321:4322]) <= error


@pytest.mark.parametrize("make", [hard_meshes.loose_parts, hard_meshes.plane_with_screws])
def test_no_loose_part_wider_than_the_error_is_lost(baked, make):
    mesh = make()
    edges = (mesh.faces.ravel(), np.roll(mesh.faces, 1, axis=1).ravel())
    graph = coo_array((np.ones(len(edges[0])), edges), shape=(len(mesh.vertices),) * 2)
    count, labels = csgraph.connected_components(graph, directed=False)
    parts = [mesh.vertices[labels == label] for label in range(count)]
    widths = np.array([np.linalg.norm(p[:, None] - p, axis=2).max() for p in parts])
    asset, checked = baked(mesh), 0
    for error in level_errors(asset):
        cut = asset.extract(error)
        wide = [part for part, width in zip(parts, widths, strict=True) if width > error]
        if len(wide) > 1:
            assert DistanceTo(cut)(np.concatenate(wide)[::7]).max() <= error
            checked += 1
    assert checked >= 2
    assert cut.triangle_count <= 12


def test_a_tall_cone_keeps_its_tip_to_the_root(baked):
    outline = [[0, 0], *([1 - height / 20, height] for height in range(21))]
    cone = trimesh.creation.revolve(outline, sections=40)
    root = baked(Mesh(cone.vertices, cone.faces)).extract(max_triangles=12)
    assert np.ptp(root.vertices[:, 2]) > 19


def test_the_normals_of_fine_ripples_average_out_over_a_curved_surface(baked):
    def ripples(places):
        return np.sin(150 * places[:, :1]) * [0.4, 0, 0] + [0, 0, 1]

    asset = baked(hard_meshes.sheet(100, 0.1, normals=ripples))
    full, cut = asset.extract(), asset.extract(max_triangles=200)
    assert cut.normals[:, 0].std() < 0.5 * full.normals[:, 0].std()


def test_a_huge_plane_outlasts_its_screws(baked):
    asset = baked(hard_meshes.plane_with_screws())
    root = asset.extract(max_triangles=12)
    assert trimesh.triangles.area(corners_of(root)).sum() == pytest.approx(1e6, rel=1e-4)
    assert asset.precision < 1e-4


def covered_share(mesh):
    """Return the share of parallel rays through the crown that hit a leaf."""
    starts = np.random.default_rng(0).uniform(-1.5, 1.5, (20_000, 3)) * [1, 1, 0] - [0, 0, 9]
    caster = trimesh.Trimesh(mesh.vertices, mesh.faces, process=False).ray
    return caster.intersects_any(starts, np.tile([0.0, 0, 1], (len(starts), 1))).mean()


@pytest.mark.parametrize(("count", "cells"), [(10_000, 1), (1500, 3)])
@pytest.mark.parametrize("chunked", [False, True])
def test_leaves_cover_as_much_from_afar(baked, request, count, cells, chunked):
    if chunked:
        request.getfixturevalue("small_chunks")
    mesh = hard_meshes.foliage(count, cells)
    asset, full, tree = baked(mesh), covered_share(mesh), cKDTree(mesh.vertices)
    for error in level_errors(asset):
        cut = asset.extract(error)
        assert covered_share(drawn_cut(asset, error)) == pytest.approx(full, rel=0.1)
        assert tree.query(cut.vertices)[0].max() <= error
    assert cut.triangle_count <= 12


def test_no_triangle_spans_two_islands_of_an_atlas(baked, small_chunks):
    asset = baked(hard_meshes.atlas(hard_meshes.rock(), cells=30))
    for error in level_errors(asset):
        cut = asset.extract(error)
        assert not np.ptp(np.floor(cut.uvs[cut.faces, 0]), axis=1).any()
    assert cut.triangle_count <= 12


def sampled(cut, values, count=20_000):
    """Return points on a cut, and its vertices' `values` there."""
    corners = corners_of(cut)
    points, faces = area_samples(corners, count)
    weights = trimesh.triangles.points_to_barycentric(corners[faces], points)
    return points, np.einsum("nk,nkc->nc", weights, values[cut.faces[faces]])


def test_colours_count_in_the_error(baked):
    def disc(places):
        return np.repeat(np.linalg.norm(places - 0.5, axis=1, keepdims=True) < 0.3, 3, 1) * 1.0

    asset = baked(hard_meshes.sheet(100, colors=disc))
    for error in level_errors(asset):
        cut = asset.extract(error)
        points, colors = sampled(cut, cut.colors / 255)
        wrong = np.abs(colors[:, 0] - disc(points[:, :2])[:, 0]) > 0.5
        from_edge = np.abs(np.linalg.norm(points[wrong, :2] - 0.5, axis=1) - 0.3)
        assert from_edge.max(initial=0) <= error + 0.01
    assert asset.extract(0.03).triangle_count < 2000


def test_a_texture_does_not_slide_over_a_flat_surface(baked):
    def warped(places):
        return places + 0.03 * np.sin(12 * places[:, ::-1])

    asset = baked(hard_meshes.sheet(100, uvs=warped, material=hard_meshes.TEXTURED))
    for error in level_errors(asset):
        cut = asset.extract(error)
        points, uvs = sampled(cut, cut.uvs)
        slides = np.linalg.norm(uvs - warped(points[:, :2]), axis=1)
        assert np.quantile(slides, 0.99) <= 1.36 * error  # The mapping stretches by so much.


@pytest.mark.parametrize("place", [(500_000.25, 5_400_000.5, 300), (4.2e6, 1.7e5, 4.8e6)])
@pytest.mark.parametrize("chunked", [False, True])
def test_map_coordinates_lose_no_precision(baked, request, place, chunked):
    if chunked:
        request.getfixturevalue("small_chunks")
    rock = hard_meshes.rock()
    mesh = Mesh(rock.vertices * 0.5 + place, rock.faces)
    asset = baked(mesh)
    assert asset.precision < 2e-5
    assert np.array_equal(asset.bounds, mesh.bounds)
    assert cKDTree(mesh.vertices).query(asset.extract().vertices)[0].max() < 0.87 * asset.precision
