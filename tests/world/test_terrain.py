"""A terrain's triangles, at full detail and in every cut."""

import pickle

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy.spatial import cKDTree
from support.distance import area_samples, corners_of
from support.hierarchies import check_hierarchy, open_edges

from vastmesh.asset.cuts import selection as cuts
from vastmesh.asset.cuts.extraction import extract_cut
from vastmesh.asset.cuts.hierarchy import is_root, link_owners
from vastmesh.asset.decoding.unpack import unpack_clusters
from vastmesh.core.errors import InputError
from vastmesh.core.pages.layout import NONE, PageKind
from vastmesh.world import Terrain
from vastmesh.world.terrain.lod import pages, survey


def hills(rows, columns, roughness=0.05):
    y, x = np.mgrid[:rows, :columns]
    noise = np.random.default_rng(0).normal(0, roughness, (rows, columns))
    return (9 * np.sin(x / 23) * np.cos(y / 31) + np.sin(x / 3 + y / 5) + noise).astype(np.float32)


def holed(rows, columns):
    heights = hills(rows, columns)
    y, x = np.mgrid[:rows, :columns]
    heights[(np.hypot(x - 60, y - 70) < 25) | (x + y < 50) | (y % 64 + x % 64 == 0)] = np.nan
    heights[70, 40:80] = heights[71, 40:80] = 3  # an island, one cell wide
    return heights


def cut(terrain, max_error=0.0, up="z"):
    geometry = terrain.for_scene(up, None).geometry(up)
    return extract_cut(geometry, cuts.open_within_error(geometry.catalog, max_error))


def plan_areas(mesh):
    a, b, c = corners_of(mesh).swapaxes(0, 1)
    return np.cross(b - a, c - a)[:, 2] / 2


sides = st.sampled_from([2, 3, 17, 32, 33, 34, 50, 64, 65, 66, 129, 150, 258])


@pytest.fixture(params=["small patches", "large patches"])
def any_patches(request):
    """Large patches are otherwise for terrains of over a hundred million samples."""
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "large patches":
            patch.setattr(pages, "MAX_SAMPLES_OF_SMALL_PATCHES", 0)
        yield


@pytest.mark.usefixtures("any_patches")
@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(sides, sides, st.integers(0, 99))
def test_any_mix_of_levels_covers_the_ground_once_without_cracks(rows, columns, seed):
    geometry = Terrain(hills(rows, columns)).geometry("z")
    groups, links = geometry.catalog.groups, geometry.catalog.links
    is_open = is_root(groups) | (np.random.default_rng(seed).random(len(groups)) < 0.85)
    for owner, finer in zip(link_owners(groups), links["refined_by"], strict=True):
        if finer != NONE:
            is_open[finer] &= is_open[owner]
    assert_one_sheet(extract_cut(geometry, is_open), rows, columns)


@pytest.mark.parametrize("shape", [(34, 34), (66, 66), (66, 130), (98, 162), (130, 67), (132, 133)])
def test_every_level_reaches_the_far_corner(shape, any_patches):
    geometry = Terrain(hills(*shape)).geometry("z")
    levels = geometry.catalog.groups["level"]
    for level in np.unique(levels):
        assert_one_sheet(extract_cut(geometry, levels >= level), *shape)


def assert_one_sheet(mesh, rows, columns):
    assert plan_areas(mesh).min() > 0
    assert plan_areas(mesh).sum() == (rows - 1) * (columns - 1)
    x, y, _ = open_edges(mesh).mean(axis=1).T
    assert (np.isin(x, [0, columns - 1]) | np.isin(-y, [0, rows - 1])).all()


@pytest.mark.parametrize("heights", [hills(2, 2), hills(3, 700), hills(129, 129), holed(150, 200)])
@pytest.mark.parametrize("image", [None, np.zeros((200, 200, 3), np.uint8)])
def test_the_hierarchy_keeps_the_promises_of_the_layout(heights, image, any_patches):
    geometry = Terrain(heights, image=image).geometry("y")
    check_hierarchy(geometry)
    assert geometry.page_kinds[0] == PageKind.TERRAIN
    assert len(geometry.pinned_pages) == (1 if image is None else 2)


@pytest.mark.parametrize("up", ["y", "z"])
@pytest.mark.parametrize("spacing", [0.3, (2.0, 5.0), (30, 7)])
def test_full_detail_has_each_sample_where_the_convention_puts_it(up, spacing):
    heights, origin = hills(40, 23), np.array([500_000.25, 4_000_000.5, -7])
    terrain = Terrain(heights, spacing, origin=origin)
    mesh = cut(terrain, up=up)
    r, c = np.indices(heights.shape).reshape(2, -1)
    across, down = np.broadcast_to(spacing, 2)
    columns = (heights[r, c], r * down) if up == "y" else (-r * down, heights[r, c])
    expected = np.stack([c * across, *columns], axis=1) + origin
    assert terrain.precision < 1e-5 * min(across, down)
    used = mesh.vertices[np.unique(mesh.faces)]
    assert len(used) == heights.size
    assert cKDTree(used).query(expected)[0].max() <= terrain.precision
    assert mesh.triangle_count == terrain.triangle_count == 2 * 39 * 22
    for bounds in terrain.bounds, terrain.geometry(up).catalog.bounds:
        np.testing.assert_allclose(bounds, [expected.min(axis=0), expected.max(axis=0)], 0, 1e-8)

    points, _ = area_samples(corners_of(mesh), 2000)
    points = np.concatenate([points, used])
    axis = "xyz".index(up)
    for given_points in points, np.delete(points, axis, axis=1):
        found = terrain.height_at(given_points)
        np.testing.assert_allclose(found, points[:, axis], 0, terrain.precision)


@pytest.mark.parametrize("max_error", [0, 1e9])
def test_the_normals_of_a_slope_are_square_to_it(max_error):
    rows, columns = np.mgrid[:50, :70]
    mesh = cut(Terrain(0.8 * columns - 1.5 * rows, (2, 3)), max_error, "y")
    expected = np.array([-0.4, 1, 0.5])
    np.testing.assert_allclose(mesh.normals - expected / np.linalg.norm(expected), 0, atol=0.003)


@pytest.mark.parametrize("shape", [(257, 257), (256, 256), (190, 130), (35, 600)])
@pytest.mark.parametrize("roughness", [0.02, 0.5])
def test_no_cut_strays_further_than_its_error(shape, roughness):
    terrain, counts = Terrain(hills(*shape, roughness)), []
    for max_error in (0.1, 0.3, 1, 2, 4, 10):
        mesh = cut(terrain, max_error)
        points, _ = area_samples(corners_of(mesh), 50_000)
        assert abs(terrain.height_at(points) - points[:, 2]).max() <= max_error
        counts.append(mesh.triangle_count)
    assert counts == sorted(counts, reverse=True) and counts[-1] < counts[0] / 8


@pytest.mark.parametrize(("shape", "has_holes"), [((20, 33_000), False), ((700, 1100), True)])
def test_coarse_levels_of_many_windows_keep_their_error_and_meet(
    shape, has_holes, any_patches, monkeypatch
):
    monkeypatch.setattr(survey, "_WINDOW_CELLS", (512, 512))
    heights = hills(*shape) + hills(*np.floor_divide(shape, 20)).repeat(20, 0).repeat(20, 1)
    heights[::16, 512] = heights[-7:-5, 505:520] = np.nan if has_holes else 30
    terrain = Terrain(heights, up="z")
    geometry = terrain.geometry("z")
    groups = geometry.catalog.groups
    for level in np.unique(groups["level"])[7:]:
        mesh = extract_cut(geometry, groups["level"] >= level)
        points, _ = area_samples(corners_of(mesh), 20_000)
        allowed = groups["error"][groups["level"] == level - 1].max() * terrain.precision
        assert np.nanmax(abs(terrain.height_at(points) - points[:, 2])) <= allowed
    is_open = (groups["level"] >= 8) | (groups["level"] == 7) & (groups["box_center"][:, 0] > 0)
    assert_one_sheet(extract_cut(geometry, is_open), *shape)


@pytest.mark.parametrize("place", [(0, 1), (37, 90), (64, 63), (99, 119), (99, 3)])
def test_one_spike_is_kept_until_the_error_allows_losing_it(place):
    heights = np.zeros((100, 120))
    heights[place] = 5
    terrain = Terrain(heights)
    assert cut(terrain, 2).bounds[1, 2] == pytest.approx(5)
    assert cut(terrain, 2).triangle_count < terrain.triangle_count / 2


def test_holes_leave_out_the_triangles_that_touch_them(any_patches):
    heights = holed(150, 200)
    terrain, whole = Terrain(heights), corners_of(cut(Terrain(np.nan_to_num(heights))))
    touches = np.isnan(heights[-whole[..., 1].astype(int), whole[..., 0].astype(int)]).any(axis=1)
    found = corners_of(cut(terrain)).mean(axis=1)
    np.testing.assert_allclose(found, whole[~touches].mean(axis=1), atol=1e-4)
    assert terrain.triangle_count == len(found)
    np.testing.assert_array_equal(np.isnan(terrain.height_at(whole.mean(axis=1))), touches)
    assert np.isfinite(terrain.height_at(open_edges(cut(terrain)).mean(axis=1))).all()


@pytest.mark.parametrize("max_error", [2, 4, 8, 16])
def test_a_cut_neither_fills_nor_widens_a_hole_by_more_than_its_error(max_error):
    terrain = Terrain(holed(150, 200))
    source, coarse = (area_samples(corners_of(cut(terrain, e)), 100_000)[0] for e in (0, max_error))
    for a, b in (source, coarse), (coarse, source):
        assert cKDTree(a).query(b[:20_000])[0].max() <= max_error


def test_small_holes_open_no_gap_in_a_coarse_level():
    heights = hills(129, 100)
    heights[::16, ::16] = np.nan
    geometry = Terrain(heights).geometry("z")
    assert_one_sheet(extract_cut(geometry, geometry.catalog.groups["level"] >= 3), 129, 100)


@settings(max_examples=20)
@given(sides, sides, st.sampled_from([0.1, 0.5, 0.8]), st.integers(0, 99))
def test_no_level_loses_any_of_a_speckled_terrain(rows, columns, share, seed):
    heights = hills(rows, columns)
    heights[np.random.default_rng(seed).random(heights.shape) < share] = np.nan
    heights[-2:, -2:] = 1
    terrain = Terrain(heights)
    geometry, ground = terrain.geometry("z"), corners_of(cut(terrain)).mean(axis=1)[::7, :2] + 0.01
    check_hierarchy(geometry)
    levels = geometry.catalog.groups["level"]
    for level in np.unique(levels)[1:]:
        corners = corners_of(extract_cut(geometry, levels >= level))[..., :2]
        near = cKDTree(corners.mean(axis=1)).query(ground, range(1, min(len(corners), 40) + 1))[1]
        x, y = np.moveaxis(corners[near] - ground[:, None, None], -1, 0)
        assert (x * np.roll(y, -1, -1) >= y * np.roll(x, -1, -1) - 1e-9).all(-1).any(-1).all()


def test_a_face_id_names_the_cell_and_its_half(any_patches):
    geometry = Terrain(hills(21, 38)).geometry("z")
    catalog, seen = geometry.catalog, []
    for group in catalog.groups[catalog.groups["level"] == 0]:
        count = catalog.links[group["first_link"] :][: group["link_count"]]["cluster_count"].sum()
        page, words = int(group["page"]), group["cluster_word"] + 10 * np.arange(int(count))
        triangles = unpack_clusters(geometry.read_page(page), words)
        faces = geometry.read_page(int(catalog.face_pages[page]))[triangles.words]
        centers = triangles.vertices[:, :3].view(np.int32)[triangles.corners].mean(axis=1)
        x, y, _ = (centers * catalog.meshes["step"] + catalog.meshes["origin"]).T
        np.testing.assert_array_equal(faces, 2 * (-y // 1 * 37 + x // 1) + (-y % 1 > 0.5))
        seen += faces.tolist()
    assert sorted(seen) == list(range(2 * 20 * 37))


@pytest.mark.parametrize(("size", "first", "last"), [((8, 8), 0, 8), ((20, 30), 0.5, 29.5)])
def test_an_image_is_draped_from_the_first_row_and_column(size, first, last):
    mesh = cut(Terrain(hills(20, 30), image=np.zeros((*size, 3), np.uint8)))
    np.testing.assert_allclose(mesh.uvs, mesh.vertices[:, :2] / [29, -19], atol=1e-6)
    texture = mesh.material.base_color_texture
    scale, _, offset = texture.transform[:3]
    assert (size[1] * offset, size[1] * (scale + offset)) == pytest.approx((first, last))
    assert texture.wrap == ("clamp", "clamp")


def test_height_at_keeps_the_shape_and_is_nan_off_the_terrain():
    terrain = Terrain([[0, 1], [2, 3]], 10)
    assert terrain.height_at((10, 0)) == 1 and terrain.height_at((0, -10), up="z") == 2
    assert terrain.height_at(np.zeros((4, 5, 3))).shape == (4, 5)
    assert terrain.height_at(np.zeros((0, 2))).shape == (0,)
    assert np.isnan(terrain.height_at([(-0.1, 5), (5, 10.1), (np.nan, 0), (0, np.inf)])).all()
    with pytest.raises(InputError, match="points"):
        terrain.height_at([1, 2, 3, 4])


def test_it_is_rebuilt_from_its_attributes_and_from_a_pickle():
    image = np.full((4, 4, 3), 9, np.uint8)
    t = Terrain(
        hills(20, 30).round(), (2, 3), origin=(1, 2, 3), image=image, height_scale=2, nodata=4
    )
    again = Terrain(t.heights, t.spacing, origin=t.origin, image=t.image, material=t.material)
    for other in again, pickle.loads(pickle.dumps(t)):
        np.testing.assert_array_equal(cut(other).vertices, cut(t).vertices)
        np.testing.assert_array_equal(other.image, image)


def test_changing_the_given_array_changes_nothing():
    terrain = Terrain(heights := np.zeros((3, 3)))
    heights += 1
    assert terrain.height_at((1, 1)) == 0 and not terrain.heights.flags.writeable


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"heights": np.zeros(9)}, "shape"),
        ({"heights": np.zeros((1, 9))}, "at least 2 × 2"),
        ({"heights": [["a", "b"]]}, "numbers"),
        ({"heights": np.broadcast_to(0, (40_000, 40_000))}, "past the limit"),
        ({"heights": np.full((3, 3), np.nan)}, "every sample is a hole"),
        ({"heights": [[0, np.nan], [np.inf, 0]]}, "no triangle"),
        ({"heights": [[0, 1], [2, -3.4e38]]}, "nodata="),
        ({"spacing": 0}, "spacing"),
        ({"spacing": (1, np.nan)}, "spacing"),
        ({"origin": (1, 2)}, "origin"),
        ({"image": np.zeros((4, 4))}, "image"),
        ({"material": "grass"}, "material"),
        ({"up": "x"}, "up must be"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        Terrain(**{"heights": np.zeros((3, 3))} | arguments).geometry("y")
