"""Small things keep their cover in the cuts that the renderer draws."""

import numpy as np
import pytest
import trimesh
from support import hard_meshes
from support.coverage import all_round, covers, drawn_cut, faces_hit

from vastmesh.core.meshes.material import Material
from vastmesh.core.meshes.mesh import Mesh
from vastmesh.core.meshes.shapes import bumpy_sphere


@pytest.mark.parametrize("name", hard_meshes.THIN_THINGS)
def test_parts_keep_their_cover_down_to_a_tenth_of_a_pixel(baked, name):
    mesh = hard_meshes.THIN_THINGS[name]()
    asset, full = baked(mesh), covers(mesh, mesh.bounds)
    for width_px in (0.7, 0.3, 0.1):
        assert covers(drawn_cut(asset, 1 / width_px), mesh.bounds) == pytest.approx(full, rel=0.1)


def test_a_crowd_of_parts_that_line_up_keeps_its_cover_from_every_direction(baked):
    mesh, directions = (
        hard_meshes.crowd(trimesh.creation.torus(2, 0.5, 16, 8), 300, 100),
        all_round(12),
    )
    cut = drawn_cut(baked(mesh), 1 / 0.3)
    assert cut.triangle_count < mesh.triangle_count / 3
    full = covers(mesh, mesh.bounds, directions=directions)
    assert covers(cut, mesh.bounds, directions=directions) == pytest.approx(full, rel=0.1)


def test_a_crowd_is_thinned_across_jobs_and_keeps_its_cover(baked, small_chunks):
    mesh = hard_meshes.crowd(trimesh.creation.box(), 6000, 200)
    cut = drawn_cut(baked(mesh), 1 / 0.3)
    assert cut.triangle_count < mesh.triangle_count / 3
    assert covers(cut, mesh.bounds) == pytest.approx(covers(mesh, mesh.bounds), rel=0.1)


@pytest.mark.parametrize(
    ("make", "most"),
    [(lambda: bumpy_sphere(24), 128), (hard_meshes.screw, 64), (hard_meshes.foliage, 256)],
)
def test_a_whole_mesh_keeps_its_cover_in_a_cluster_or_two(baked, make, most):
    mesh = Mesh(make())
    cut = drawn_cut(baked(mesh), np.ptp(mesh.bounds, axis=0).max() / 0.1)
    assert cut.triangle_count <= most
    assert covers(cut, mesh.bounds) == pytest.approx(covers(mesh, mesh.bounds), rel=0.1)


def test_posts_keep_their_cover_beside_a_larger_ground(baked):
    posts, ground = hard_meshes.THIN_THINGS["posts"](), hard_meshes.sheet(80, 0.01)
    mesh = hard_meshes.joined(posts, Mesh(ground.vertices * 100 - [0, 0, 30], ground.faces))
    cut = drawn_cut(baked(mesh), 1 / 0.15)
    above = Mesh(cut.vertices, cut.faces[cut.vertices[cut.faces[:, 0], 2] > -20])
    assert covers(above, posts.bounds) == pytest.approx(covers(posts, posts.bounds), rel=0.1)


@pytest.mark.parametrize("width_px", [1.1, 1.4])
@pytest.mark.parametrize(
    "part", [trimesh.creation.box(), hard_meshes.sheet(2), trimesh.creation.icosphere(2, 0.5)]
)
def test_no_part_wider_than_a_pixel_is_lost(baked, part, width_px):
    places = np.indices((16, 16, 1)).reshape(3, -1).T * 5.0
    cut = drawn_cut(baked(hard_meshes.aligned(part, places)), 1 / width_px)
    middles = places + np.mean(part.bounds, axis=0) + [0, 0, 9]
    for offset in ([0.2, 0.2, 0], [-0.2, -0.2, 0], [0.2, -0.2, 0], [-0.2, 0.2, 0]):
        assert (faces_hit(cut, middles + offset, (0, 0, -1)) >= 0).all()


@pytest.mark.parametrize("name", hard_meshes.INTRICATE)
def test_an_intricate_instance_keeps_its_cover_from_every_direction(baked, name):
    mesh, directions = hard_meshes.INTRICATE[name](), np.r_[np.eye(3), all_round(13)]
    asset, full = baked(mesh), covers(mesh, mesh.bounds, 160, directions)
    cut = drawn_cut(asset, np.ptp(mesh.bounds, axis=0).max() / 0.1)
    assert cut.triangle_count <= mesh.triangle_count / 2
    assert covers(cut, mesh.bounds, 160, directions) == pytest.approx(full, rel=0.1)


@pytest.mark.parametrize(("blend", "cutoff"), [(True, None), (False, 0.5)])
def test_vertex_alpha_keeps_its_outline(baked, blend, cutoff):
    """Only alpha shows a disc on a flat, white sheet. It fades slowly, unless it is blended."""

    def colors(places):
        beyond = np.linalg.norm(places - 0.5, axis=1) - 0.3
        alphas = (128 - beyond * (10_000 if blend else 300)).clip(0, 255)
        return np.uint8(np.column_stack([np.full((len(places), 3), 255), alphas]))

    material = Material(blend=blend, alpha_cutoff=cutoff)
    asset = baked(hard_meshes.sheet(100, colors=colors, material=material))
    places = np.random.default_rng(0).uniform(0.05, 0.95, (5000, 2))
    for error in (0.003, 0.01):
        cut = drawn_cut(asset, error)
        corners = cut.faces[faces_hit(cut, np.c_[places, np.ones(len(places))], (0, 0, -1))]
        weights = trimesh.triangles.points_to_barycentric(
            cut.vertices[corners], np.c_[places, np.zeros(len(places))]
        )
        is_shown = (weights * cut.colors[corners, 3]).sum(axis=1) >= 127.5
        beyond = np.linalg.norm(places - 0.5, axis=1) - 0.3
        assert np.abs(beyond[is_shown != (beyond < 0)]).max(initial=0) < 0.006 + error
    assert cut.triangle_count < 4000


def test_alpha_that_no_material_shows_costs_no_triangles(baked):
    def colors(places):
        alphas = np.random.default_rng(0).integers(256, size=len(places))
        return np.uint8(np.column_stack([np.full((len(places), 3), 255), alphas]))

    assert drawn_cut(baked(hard_meshes.sheet(60, colors=colors)), 0.003).triangle_count <= 128


@pytest.mark.parametrize("byte", [0x7F, 0x01])
def test_the_bytes_do_not_depend_on_what_fresh_memory_holds(baked, monkeypatch, byte):
    mesh = hard_meshes.painted(
        (hard_meshes.wave(30, 0), hard_meshes.RED),
        (hard_meshes.wave(25, 1e-3), hard_meshes.BLUE),
        (hard_meshes.foliage(500), hard_meshes.RED),
        (hard_meshes.chair(), hard_meshes.BLUE),
    )
    expected, empty = baked(mesh).content_id, np.empty

    def dirty(*arguments, **keywords):
        array = empty(*arguments, **keywords)
        array.reshape(-1).view(np.uint8)[:] = byte
        return array

    monkeypatch.setattr(np, "empty", dirty)
    assert baked(mesh).content_id == expected
