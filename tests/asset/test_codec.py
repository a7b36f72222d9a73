"""Clusters come back from a file as they went in, in the layout that the shaders read."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.clouds import scan_lines
from support.clusters import assert_same, read_triangles, root_of
from support.hierarchies import batch_of, write

import vastmesh as vm
from vastmesh.asset.decoding.cluster_pages import split_clusters
from vastmesh.asset.encoding.batch import SOURCE
from vastmesh.asset.encoding.writer import encode_groups
from vastmesh.core.meshes.material import Material
from vastmesh.core.pages.layout import (
    MAX_GRID_COORDINATE,
    PAGE_BYTES,
    PAGE_WORDS,
    PageKind,
)
from vastmesh.gpu import SplitBuffer
from vastmesh.render.resident.transcoder import PackedAsset, Transcoder

MATERIALS = [Material()] * 600
DEPTHS = [(0, 0, 0), (1, 1, 1), (0, 0, 2), (3, 15, 7)]


def random_cluster(
    random, first_face, *, triangles, vertices, side, spread, colors, uvs, depths=(0, 0, 0)
):
    """Soup that is degenerate and non-manifold at will, with repeated points and normals."""
    points = random.integers(0, side + 1, (max(vertices // 2, 1), 3))
    points += random.integers(-spread, spread - side + 1, 3) if spread > side else 0
    points = points / 4.0 ** np.array(depths)
    directions = np.concatenate([random.normal(size=(vertices, 3)), np.eye(3), -np.eye(3)])
    cluster = {
        "positions": random.choice(points, vertices),
        "normals": random.choice(directions, vertices),
        "triangles": random.integers(0, vertices, (triangles, 3)),
        "materials": random.integers(300) + random.integers(0, random.choice([1, 256]), triangles),
        "faces": (first_face + random.permutation(triangles)) * 2654435761 % 2**32,
        "refined_by": SOURCE,
    }
    if colors:
        cluster["colors"] = random.integers(0, 256, (vertices, 4))
    if uvs:
        cluster["uvs"] = random.normal(0, 100, (vertices, 2)).astype(np.float32)
    return cluster


shapes = st.fixed_dictionaries(
    {
        "triangles": st.sampled_from([1, 2, 17, 128]),
        "vertices": st.sampled_from([1, 3, 20, 256]),
        "side": st.sampled_from([0, 3, 500, 2**14 - 1, 2**14, 2**29]),
        "spread": st.sampled_from([0, 40_000, MAX_GRID_COORDINATE]),
        "depths": st.sampled_from(DEPTHS),
    }
)


@settings(max_examples=60)
@given(
    st.lists(
        st.tuples(st.lists(shapes, min_size=1, max_size=4), st.booleans(), st.booleans()),
        min_size=1,
        max_size=4,
    ),
    st.integers(0, 99),
)
def test_any_clusters_come_back(tmp_path_factory, groups, seed):
    random, batches, everything = np.random.default_rng(seed), [], []
    for key, (members, colors, uvs) in enumerate(groups):
        clusters = [
            random_cluster(random, 128 * (len(everything) + i), colors=colors, uvs=uvs, **shape)
            for i, shape in enumerate(members)
        ]
        everything += clusters
        batches.append(batch_of([root_of(clusters, key)]))
    path = tmp_path_factory.getbasetemp() / "any.vmesh"
    found = read_triangles(write(path, batches, materials=MATERIALS))
    for cluster in everything:
        assert_same(cluster, found)
    assert not found


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """An asset with every kind of cluster, and with steps of every size between them."""
    random, batches = np.random.default_rng(0), []
    for key in range(24):
        shape = {
            "triangles": 128,
            "side": random.choice([3, 500, 2**14 - 1, 2**20]),
            "spread": random.choice([0, 40_000, MAX_GRID_COORDINATE]),
            "colors": key % 2,
            "uvs": key % 3 == 0,
        }
        vertex_counts = [1, 20, 256, 256, 256, 256, 256, 256] if key % 4 else [3] * 64
        clusters = [
            random_cluster(
                random,
                128 * (64 * key + i),
                vertices=count,
                depths=DEPTHS[key // 6] if i % 3 or key > 11 else DEPTHS[0],
                **shape,
            )
            for i, count in enumerate(vertex_counts)
        ]
        batches.append(batch_of([root_of(clusters, key)]))
    return write(tmp_path_factory.mktemp("mixed") / "a.vmesh", batches, materials=MATERIALS)


def test_pages_decode_alike_alone_and_together(mixed):
    asset, random = mixed, np.random.default_rng(0)
    alone = [asset.read_page(page).tobytes() for page in range(len(asset.page_kinds))]
    assert len(alone) > 16
    for count in (2, 3, 5, 16, len(alone)):
        chosen = random.choice(len(alone), count).tolist()
        assert [page.tobytes() for page in asset.read_pages(chosen)] == [alone[i] for i in chosen]


def on_gpu(gpu, pages, slots):
    """Decode packed pages into a pool of several bindings, and return its slots' words."""
    pool = SplitBuffer(gpu, "pool", 0)
    pool.shard_bytes = 16 * PAGE_BYTES
    pool.grow((max(slots) + 2) * PAGE_BYTES)
    Transcoder(pool).upload(zip(slots, pages, strict=True))
    content = np.concatenate([gpu.read(shard, shard.size) for shard in pool.shards])
    return content.view(np.uint32).reshape(-1, PAGE_WORDS)


def check_gpu_decoding(gpu, asset):
    """Compare every page with the host's decoding, and return the packed pages."""
    indices = list(range(len(asset.page_kinds)))
    pages = PackedAsset(asset).read_pages(indices)
    slots = on_gpu(gpu, pages, indices)
    for slot, packed, expected in zip(slots, pages, asset.read_pages(indices), strict=False):
        assert packed.nbytes == expected.nbytes
        assert np.array_equal(slot[: len(expected)], expected)
        assert not slot[len(expected) :].any()
    return pages


def test_the_gpu_decodes_what_the_host_does(gpu, mixed, lumpy):
    heads = []
    for asset in (mixed, lumpy[0]):
        pages = check_gpu_decoding(gpu, asset)
        heads += [split_clusters(p.content).head for p in pages if p.kind == PageKind.CLUSTERS]
    assert np.any(heads, axis=0).all()  # Every stream was there.


def test_a_page_of_the_costliest_vertices_fits_its_frame(gpu, tmp_path):
    """Each has escaped steps, a random normal and 15 digits, and the page has every column."""
    random = np.random.default_rng(0)
    shape = {"triangles": 85, "vertices": 255, "side": 2**14 - 1, "spread": 0}
    clusters = [
        random_cluster(random, 85 * i, colors=i == 0, uvs=i == 0, **shape) for i in range(24)
    ]
    for i, cluster in enumerate(clusters):
        cluster["triangles"] = np.arange(255).reshape(85, 3)
        cluster["positions"] = random.integers(2**14, size=(255, 3)) / [4**15 if i else 1, 1, 1]
    batches = [batch_of([root_of(clusters[:1])]), batch_of([root_of(clusters[1:], 1)])]
    asset = write(tmp_path / "a.vmesh", batches, materials=MATERIALS)
    assert len(check_gpu_decoding(gpu, asset)[0].content) > 3 * PAGE_BYTES
    found = read_triangles(asset)
    for cluster in clusters:
        assert_same(cluster, found)


def test_the_gpu_decodes_points_as_the_host_does(gpu, tmp_path):
    random = np.random.default_rng(0)
    narrow, wide = (random.integers(-side, side, (9000, 3)) for side in (3000, 2**31 - 4))
    for positions in (narrow, wide, narrow[:1], 3 * scan_lines(9000)):
        colors, others = random.integers(256, size=(2, *positions.shape))
        if len(positions) > 1 and positions is not narrow:  # Repeats, and a common factor.
            colors, others = (each[::3].repeat(3, axis=0) & 252 for each in (colors, others))
        points = vm.Points(
            positions, colors=colors, intensities=others[:, 0] * 200, classes=others[:, 1]
        )
        asset = vm.bake(points, tmp_path / "points.vmesh")
        check_gpu_decoding(gpu, asset)


def test_a_page_of_nonsense_stays_in_its_slot(gpu, mixed):
    random, pages = np.random.default_rng(0), []
    for page in PackedAsset(mixed).read_pages(range(8)):
        content = np.array(page.content)
        places = random.integers(32, len(content), random.choice([3, 300, 30_000]))
        content[places] = random.choice([0, 128, 254, 255], len(places))
        pages.append(page._replace(content=content.data))
    good = PackedAsset(mixed).read_page(0)
    slots = on_gpu(gpu, [each for page in pages for each in (page, good)], range(1, 33, 2))
    assert not slots[::2].any()
    assert (slots[3::4, : good.nbytes // 4] == mixed.read_page(0)).all()


def plain_cluster(**changes):
    shape = {"triangles": 128, "vertices": 256, "side": 2**20, "spread": 0}
    random = np.random.default_rng(0)
    return random_cluster(random, 0, colors=True, uvs=True, **shape) | changes


def test_axis_normals_are_exact_and_a_missing_one_points_up(tmp_path):
    normals = np.array([*np.eye(3), *-np.eye(3), [0, 0, 0], [np.nan, 0, 1], [0, 0, 5]])
    cluster = plain_cluster(
        triangles=np.arange(9).reshape(3, 3), materials=np.zeros(3), faces=np.arange(3)
    )
    cluster["normals"][:9] = normals
    mesh = write(tmp_path / "a.vmesh", [batch_of([root_of([cluster])])]).extract()
    assert sorted(mesh.normals.tolist()) == sorted([*normals[:6].tolist(), *[[0, 0, 1]] * 3])


@pytest.mark.parametrize("limit", [2**7, 2**11 - 24, 2**11 - 8, 2**19, 2**31 - 300])
def test_steps_on_either_side_of_an_escape_come_back(tmp_path, limit):
    steps = [sign * (limit + more) for more in (-2, -1, 0, 1, 2) for sign in (1, -1)]
    places = np.cumsum([-(limit // 2), *steps])
    clusters = [
        {
            "positions": np.roll([[place, 0, 0]], axis),
            "normals": np.array([[0, 0, 1.0]]),
            "triangles": np.zeros((1, 3), int),
            "materials": np.zeros(1),
            "faces": np.array([len(places) * axis + i]),
            "refined_by": SOURCE,
        }
        for axis in range(3)
        for i, place in enumerate(places)
    ]
    for i, cluster in enumerate(clusters):  # Equal points would be stored once, with no step.
        cluster["positions"][0, (i // len(places) + 1) % 3] = i
    found = read_triangles(write(tmp_path / "a.vmesh", [batch_of([root_of(clusters)])]))
    for cluster in clusters:
        assert_same(cluster, found)


def test_eight_of_the_largest_clusters_fit_a_page(tmp_path):
    cluster = plain_cluster(triangles=np.arange(384).reshape(-1, 3) % 256)
    asset = write(tmp_path / "a.vmesh", [batch_of([root_of([cluster] * 8)])], materials=MATERIALS)
    assert asset.extract().triangle_count == 8 * 128
    with pytest.raises(ValueError, match="words in a group"):
        encode_groups(batch_of([root_of([cluster] * 9)]))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"triangles": np.zeros((129, 3))}, "triangles in a cluster"),
        ({"positions": np.zeros((257, 3))}, "vertices in a cluster"),
        ({"positions": np.zeros((5, 3))}, "its cluster lacks"),
        ({"materials": np.arange(128) * 3}, "materials of a cluster"),
    ],
)
def test_a_cluster_past_a_limit_is_refused(changes, message):
    with pytest.raises(ValueError, match=message):
        encode_groups(batch_of([root_of([plain_cluster(**changes)])]))
