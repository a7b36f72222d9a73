import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vastmesh.core.errors import InputError
from vastmesh.core.pages.layout import PAGE_BYTES, PLANT, PLANTS_PER_PAGE
from vastmesh.scene import InstanceParameters
from vastmesh.streaming import PageResidency, StreamingSource
from vastmesh.world import Foliage, Terrain

UTM = np.array([500_000.0, 5_400_000.0, 300.0])


def layout(name, count, rng):
    points = rng.random((count, 3)) * 1000
    if name == "clumped":
        points[: count // 2] = points[: count // 2] * 1e-3 + 500
    elif name == "outlier":
        points[1:] += UTM
    elif name == "line":
        points[:, 1:] = 7
    elif name == "point":
        points[:] = 3
    return points


def hills(side=65, spacing=(10.0, 7.0), **options):
    rows, columns = np.mgrid[:side, :side]
    return Terrain(40 * np.sin(rows / 5) * np.cos(columns / 7), spacing, **options)


def assert_cells_describe_their_pages(pages):
    for index, cell in enumerate(pages.cells):
        words = pages.read_page(index)
        records = words.view(PLANT)
        assert words.dtype == np.uint32 and 0 < len(records) == cell["count"] <= PLANTS_PER_PAGE
        assert (records["position"] >= cell["low"]).all()
        assert (records["position"] <= cell["high"]).all()
        assert records["scale"].max() <= cell["largest_scale"]


@pytest.mark.parametrize("up", "yz")
@pytest.mark.parametrize("name", ["even", "clumped", "outlier", "line", "point"])
def test_every_given_plant_is_in_one_page_with_its_row_as_id(name, up):
    rng = np.random.default_rng(1)
    count = 30_000
    positions, yaw = layout(name, count, rng), rng.uniform(-720, 720, count)
    parameters = InstanceParameters(
        rng.random((count, 3)), rng.uniform(0, 360, count), rng.random(count), rng.random(count)
    )
    foliage = Foliage("plant", positions, yaw=yaw, parameters=parameters)
    plants = foliage.plants(up=up)

    assert_cells_describe_their_pages(foliage.pages(up))
    assert len(foliage.pages(up).cells) <= 2.5 * count / PLANTS_PER_PAGE
    np.testing.assert_array_equal(plants.ids, np.arange(count))
    np.testing.assert_allclose(plants.positions, positions, rtol=0, atol=1e-4)
    np.testing.assert_array_equal(plants.scale, parameters.scale)
    np.testing.assert_allclose(plants.tint, parameters.tint, atol=5e-4)
    np.testing.assert_allclose(plants.fade, parameters.fade, atol=5e-4)
    for read, written in ((plants.yaw, yaw), (plants.wind_phase, parameters.wind_phase)):
        assert abs((read - written + 180) % 360 - 180).max() < 0.003


def test_a_layer_may_be_empty():
    for foliage in (Foliage("plant", np.empty((0, 3))), Foliage.scatter("plant", hills(), 0)):
        assert foliage.id_count == len(foliage.pages("y").cells) == len(foliage.plants().ids) == 0
        requester = foliage.pages("y").requester(0)
        assert not len(
            requester.update([StreamingSource((0, 0, 0), np.inf)], PageResidency("4MiB"))
        )


LAYERS = {
    "given": Foliage("plant", layout("clumped", 20_000, np.random.default_rng(2)), cell_size=90),
    "scattered": Foliage.scatter("plant", hills(), 0.1, cell_size=33),
}
EDGES = st.floats(-700, 1100) | st.sampled_from([-np.inf, np.inf])


@settings(max_examples=150)
@given(
    st.sampled_from(list(LAYERS)), st.sampled_from("yz"), st.lists(EDGES, min_size=6, max_size=6)
)
def test_within_finds_exactly_the_pages_that_meet_a_box(name, up, edges):
    low, high = np.sort(np.reshape(edges, (2, 3)), axis=0)
    pages = LAYERS[name].pages(up)
    origins = pages.cells["origin"]
    lows, highs = origins + pages.cells["low"], origins + pages.cells["high"]
    found = set(pages.within(low, high).tolist())

    def meeting(margin):
        meets = (lows <= high + margin) & (highs >= low - margin)
        return set(np.flatnonzero(meets.all(axis=1)).tolist())

    assert meeting(-1e-3) <= found <= meeting(0)


@pytest.mark.parametrize("up", "yz")
def test_scattered_plants_stand_on_the_terrain(up):
    samples = np.random.default_rng(0).integers(1, 90, (30, 41)).astype(np.int16)
    samples[5:20, 5:20] = -9999
    terrain = Terrain(samples, (10, 7), origin=UTM, height_scale=-0.5, nodata=-9999, up=up)
    foliage = Foliage.scatter("plant", terrain, 0.3, scale=(2, 3), sink=0.25, cell_size=23)
    plants = foliage.plants()

    assert_cells_describe_their_pages(foliage.pages(up))
    heights = plants.positions[:, "xyz".index(up)]
    np.testing.assert_allclose(
        heights + 0.25, terrain.height_at(plants.positions), atol=1e-3, rtol=0
    )
    assert len(np.unique(plants.ids)) == len(plants.ids) and plants.ids.max() < foliage.id_count
    assert len(plants.ids) == pytest.approx(0.3 * 70 * (29 * 40 - 16 * 16), rel=0.02)
    assert foliage.id_count < 0.3 * 70 * (29 * 40 - 100), "cells within the hole hold no padding"
    assert 2 <= plants.scale.min() < 2.01 and 2.99 < plants.scale.max() <= 3


@pytest.mark.parametrize("cell_size", [None, 17, 400])
def test_scatter_follows_every_pixel_of_its_density_map(cell_size):
    density = np.random.default_rng(3).choice([0, 0, 0.05, 0.5], (9, 13))
    foliage = Foliage.scatter("plant", hills(), density, cell_size=cell_size)
    x, _, z = foliage.plants().positions.T
    counts = np.histogram2d(z, x, density.shape, [(0, 448), (0, 640)])[0]

    assert counts.sum() == foliage.id_count
    assert not counts[density == 0].any()
    np.testing.assert_allclose(counts, density * 448 * 640 / density.size, rtol=0.03, atol=9)


def test_steep_ground_stays_bare():
    slopes = np.radians(np.repeat([10, 29, 31, -50, -20], 8))
    terrain = Terrain(np.tile(np.append(0, np.tan(slopes).cumsum()), (9, 1)))
    for ridge, axis in ((terrain, 0), (Terrain(terrain.heights.T), 2)):
        along = Foliage.scatter("plant", ridge, 50, max_slope=30).plants().positions[:, axis]
        counts = np.histogram(along, 5, (0, 40))[0]
        np.testing.assert_allclose(counts, [3200, 3200, 0, 0, 3200], rtol=0.06, atol=10)


def test_a_scatter_depends_on_its_seed_alone():
    def scattered(seed):
        return Foliage.scatter("plant", hills(), 0.05, seed=seed, tint=[(0, 0, 0), (1, 2, 3)])

    first = scattered(4).plants(up="y")
    for column, again in zip(first, pickle.loads(pickle.dumps(scattered(4))).plants(), strict=True):
        np.testing.assert_array_equal(column, again)
    turned = scattered(4).plants(up="z")
    np.testing.assert_array_equal(turned.ids, first.ids)
    np.testing.assert_allclose(turned.positions[:, [0, 2, 1]] * (1, 1, -1), first.positions)
    assert not np.isin(scattered(5).plants().positions[:, 0], first.positions[:, 0]).mean() > 0.01


def test_saved_scenes_rely_on_a_seed_always_giving_the_same_plants():
    plants = Foliage.scatter("plant", hills(), 0.05, seed=4).plants()
    assert len(plants.ids) == 14336
    np.testing.assert_allclose(plants.positions[9000], [398.207, 24.795, 249.645], atol=1e-3)


def test_a_hundred_million_plants_are_a_small_table():
    tracemalloc.start()
    foliage = Foliage.scatter("plant", hills(101, 100), 1.0)
    pages = foliage.pages("y")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert foliage.id_count == pytest.approx(1e8, rel=1e-4)
    assert len(pages.cells) < 1.02e8 / PLANTS_PER_PAGE and peak < 24e6
    assert len(foliage.plants((10, -99, 10), (110, 99, 60)).ids) == pytest.approx(5000, rel=0.05)


@pytest.mark.parametrize("up", "yz")
@pytest.mark.parametrize("name", list(LAYERS))
def test_every_plant_within_a_radius_is_in_use(name, up):
    pages, residency = LAYERS[name].pages(up), PageResidency("64MiB")
    center = pages.cells["origin"][len(pages.cells) // 2]
    in_use = pages.requester(3).update([StreamingSource(center, 120)], residency)

    def gap(page):
        offsets = (
            pages.read_page(page).view(PLANT)["position"] + pages.cells["origin"][page] - center
        )
        return np.linalg.norm(np.delete(offsets, "xyz".index(up), axis=1), axis=1).min()

    gaps = np.array([gap(page) for page in range(len(pages.cells))])
    assert set(np.flatnonzero(gaps <= 120)) <= set(in_use)
    assert gaps[in_use].max() <= 120 + 2 * pages.ground.cell_size
    asked = residency.pending()
    assert {key.source for key in asked} == {3} and len(asked) > len(in_use)
    assert {key.index for key in asked[: len(in_use)]} == set(in_use)


def test_the_pages_in_use_keep_up_with_a_moving_source():
    pages, residency = LAYERS["scattered"].pages("y"), PageResidency("64MiB")
    requester, cells = pages.requester(0), pages.cells
    for x in np.arange(100, 200, 0.7):
        position = np.array([x, 0, 400 - x])
        gaps = np.maximum(abs(cells["origin"] - position) - cells["high"], 0)[:, ::2]
        in_use = requester.update([StreamingSource(position, 70)], residency)
        assert np.isin(np.flatnonzero(np.hypot(*gaps.T) < 70), in_use).all()


@pytest.mark.parametrize("radius", [1e5, 1e300, np.inf])
@pytest.mark.parametrize("position", [(5000, 0, 5000), (-30_000, 0, -30_000)])
def test_a_huge_radius_asks_for_the_nearest_that_fit(position, radius):
    pages = Foliage.scatter("plant", hills(101, 100), 1.0).pages("y")
    residency = PageResidency(100 * PAGE_BYTES)
    in_use = pages.requester(0).update([StreamingSource(position, radius)], residency)
    gaps = np.linalg.norm((pages.cells["origin"] - position)[:, ::2], axis=1)
    assert len(in_use) == 100 and gaps[in_use].max() <= np.sort(gaps)[200]


def test_the_nearest_pages_of_a_crowded_cell_come_first():
    positions = np.random.default_rng(5).random((200_000, 3)) * (100, 0, 100)
    pages = Foliage("plant", positions, cell_size=500).pages("y")
    in_use = pages.requester(0).update([StreamingSource((1, 0, 1))], PageResidency(32 * PAGE_BYTES))
    gaps = np.linalg.norm(pages.cells["origin"] - (1, 0, 1), axis=1)
    assert set(in_use) == set(np.argsort(gaps)[:32])


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Foliage("plant", [[0, np.nan, 0]]), "positions"),
        (lambda: Foliage("plant", [[0, 0]]), "positions"),
        (lambda: Foliage("plant", np.eye(3), yaw=[1, 2]), "yaw"),
        (lambda: Foliage("plant", np.eye(3), parameters={"scale": 2}), "InstanceParameters"),
        (lambda: Foliage("plant", np.eye(3), parameters=InstanceParameters(scale=[1, 2])), "2 par"),
        (lambda: Foliage("plant", np.eye(3), cell_size=0), "cell_size"),
        (lambda: Foliage("plant", np.eye(3), cell_size=1e-9).pages("y"), "larger cell_size"),
        (lambda: Foliage("plant", np.eye(3), lead=-1), "lead"),
        (lambda: Foliage("plant", np.eye(3)).pages("x"), "up"),
        (lambda: Foliage.scatter("plant", np.eye(3), 1), "Terrain"),
        (lambda: Foliage.scatter("plant", hills(), -1), "density"),
        (lambda: Foliage.scatter("plant", hills(), 1e6), "more than 2,147,483,647"),
        (lambda: Foliage.scatter("plant", hills(), 1, seed=0.5), "seed"),
        (lambda: Foliage.scatter("plant", hills(), 1, max_slope=91), "max_slope"),
    ],
)
def test_bad_arguments_are_named(make, cause):
    with pytest.raises(InputError, match=cause):
        make()


def test_reading_an_inventory_never_imports_numba():
    code = """
import sys
from vastmesh.world import Foliage
assert len(Foliage(None, [[0, 1, 2], [3, 4, 5]]).plants().ids)
assert "numba" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)
