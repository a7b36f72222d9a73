"""Cut-off, damaged and crafted files raise a `FileError` that names them, and nothing else."""

import struct
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st
from support.clusters import write_knots
from support.hierarchies import batch_of, quadtree_groups, write

from vastmesh.asset import open_asset
from vastmesh.asset.decoding import codec, version_2
from vastmesh.asset.file import container
from vastmesh.core.errors import FileError, VastmeshError
from vastmesh.core.meshes.material import Material, Texture
from vastmesh.core.pages.layout import PAGE_WORDS


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("damage") / "bad.vmesh"


@pytest.fixture(scope="module")
def whole(path):
    """The bytes of a file with narrow and wide clusters, tiles and a mask."""
    image = np.random.default_rng(0).integers(0, 256, (9, 140, 4), np.uint8)
    materials = [Material(base_color_texture=Texture(image), alpha_cutoff=0.5)]
    write(path, [batch_of(quadtree_groups(3, pitch=600, attributes=True))], materials=materials)
    return path.read_bytes()


def use(path):
    """Open a file and do everything with it. Return its pages."""
    asset = open_asset(path)
    pages = [asset.read_page(page).tobytes() for page in range(len(asset.page_kinds))]
    assert max(map(len, pages)) <= 4 * PAGE_WORDS
    with warnings.catch_warnings(action="ignore"):
        asset.info(), asset.extract(), asset.extract(max_triangles=3000)
    return pages


def taken_apart(content):
    header = container.parse_header(content, "")
    tables = container.parse_tables(header, content[header.table_offset :], "")
    return content[: header.table_offset], container.Tables(*(table.copy() for table in tables))


def put_together(path, pages, tables):
    """Write a file whose checksums are right, whatever it holds."""
    with path.open("wb") as file:
        file.write(pages)
        container.write_tables(file, tables)


def with_frame(path, whole, page, change):
    pages, tables = taken_apart(whole)
    offset, size_bytes = tables.pages[page].item()[:2]
    content = change(bytearray(zstandard.decompress(pages[offset : offset + size_bytes])))
    frame = zstandard.ZstdCompressor(1, write_checksum=True).compress(content)
    entry = tables.pages[page]
    entry["offset"], entry["size_bytes"] = len(pages), len(frame)
    entry["checksum"] = int.from_bytes(frame[-4:], "little")
    put_together(path, pages + frame, tables)


def test_every_cut_is_noticed_on_opening(path, whole):
    for size in (*range(1, 140, 7), *range(140, len(whole), 997), len(whole) - 1):
        path.write_bytes(whole[:size])
        with pytest.raises(FileError, match=r"bad.vmesh is cut off"):
            open_asset(path)


def test_a_cut_after_opening_is_noticed_on_reading(path, whole):
    path.write_bytes(whole)
    asset = open_asset(path)
    path.write_bytes(whole[:200])
    with pytest.raises(FileError, match=r"bad.vmesh is cut off: .* page 1"):
        asset.read_page(1)


@pytest.mark.parametrize(("version", "remedy"), [(4, "upgrade vastmesh"), (1, "bake its source")])
def test_another_version_is_named(path, whole, version, remedy):
    path.write_bytes(whole[:8] + struct.pack("<I", version) + whole[12:])
    with pytest.raises(FileError, match=rf"bad.vmesh has format version {version}, .*{remedy}"):
        open_asset(path)


def test_a_flipped_bit_never_gives_other_data(path, whole):
    path.write_bytes(whole)
    expected, noticed = use(path), 0
    random = np.random.default_rng(0)
    places = [*range(container.HEADER_BYTES), *random.integers(len(whole), size=200)]
    for place in places:
        damaged = bytearray(whole)
        damaged[place] ^= 1 << int(random.integers(8))
        path.write_bytes(damaged)
        try:
            assert use(path) == expected
        except FileError as error:
            noticed += "bad.vmesh" in str(error)
    assert noticed > 0.97 * len(places)


def test_a_damaged_page_spoils_no_other(path, whole):
    _, tables = taken_apart(whole)
    damaged = bytearray(whole)
    damaged[tables.pages["offset"][1] + 100] ^= 0xFF
    path.write_bytes(damaged)
    asset = open_asset(path)
    with pytest.raises(FileError, match=r"bad.vmesh is damaged: page 1 "):
        asset.read_page(1)
    assert asset.extract(np.inf).triangle_count == 512


@pytest.mark.parametrize("length", [2**25, 2**31, 2**63])
def test_no_length_in_the_header_allocates_more_than_the_file(path, whole, length):
    for table in range(len(container.Tables._fields)):
        damaged = bytearray(whole)
        struct.pack_into("<Q", damaged, 40 + 8 * table, length)
        path.write_bytes(damaged)
        tracemalloc.start()
        with pytest.raises(FileError, match=r"bad.vmesh"):
            open_asset(path)
        _, peak_bytes = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert peak_bytes < 2**21


def test_a_page_that_inflates_hugely_is_refused(path, whole):
    with_frame(path, whole, 0, lambda content: content + bytes(10**7))
    with pytest.raises(FileError, match="not that of a page"):
        open_asset(path).read_page(0)


@pytest.mark.parametrize(
    ("table", "field", "value"),
    [
        ("meshes", "group_count", 1000),
        ("meshes", "step", 0),
        ("placements", "mesh", 1),
        ("placements", "part", 1),
        ("placements", "matrix", np.nan),
        ("groups", "page", 1000),
        ("groups", "page", 3),
        ("groups", "cluster_word", PAGE_WORDS - 5),
        ("groups", "first_link", 7),
        ("groups", "error", np.nan),
        ("groups", "error", 1),
        ("links", "refined_by", 0),
        ("links", "refined_by", 1000),
        ("links", "first_cluster", 64),
        ("links", "triangle_count", 9999),
        ("pages", "offset", 2**64 - 1),
        ("pages", "size_bytes", 2**31),
        ("pages", "face_page", 0),
        ("pages", "kind", 3),
        ("pages", "pinned", 0),
        ("pages", "parent_count", 1),
        ("materials", "textures", 2),
        ("materials", "mask", 1),
        ("textures", "level_count", 16),
        ("textures", "wrap", 3),
        ("levels", "size", 30_000),
        ("levels", "first_word", 2**31),
        ("levels", "first_page", 0),
    ],
)
def test_an_index_out_of_range_is_refused_on_opening(path, whole, table, field, value):
    pages, tables = taken_apart(whole)
    getattr(tables, table)[field][0] = value
    put_together(path, pages, tables)
    with pytest.raises(FileError, match=r"bad.vmesh is damaged"):
        open_asset(path)


edits = st.lists(st.tuples(st.integers(0, 2**20), st.integers(0, 255)), min_size=1, max_size=4)


def survives(path):
    try:
        use(path)
    except VastmeshError as error:
        assert "bad.vmesh" in str(error)


@settings(max_examples=200)
@given(st.sampled_from(container.Tables._fields), edits, st.sampled_from([None, None, 0, -1]))
def test_fuzzed_tables(path, whole, name, edits, end):
    pages, tables = taken_apart(whole)
    content = getattr(tables, name).view(np.uint8)
    for place, value in edits:
        content[place % len(content)] = value
    put_together(path, pages, tables._replace(**{name: getattr(tables, name)[:end]}))
    survives(path)


@settings(max_examples=200)
@given(
    st.integers(0, 99),
    edits,
    st.sampled_from([40, 400, 2**20]),
    st.sampled_from([None, None, 1, -9]),
)
def test_fuzzed_pages(path, whole, page, edits, reach, end):
    def change(content):
        for place, value in edits:
            content[place % min(reach, len(content))] = value
        return content[:end]

    with_frame(path, whole, page % len(taken_apart(whole)[1].pages), change)
    survives(path)


@pytest.mark.parametrize("version", [2, 3])
def test_fuzzed_streams_of_every_kind_are_refused_or_spoil_no_other_page(tmp_path, version):
    if version == 2:
        asset, decode = (
            open_asset(Path(__file__).with_name("knots-2.vmesh")),
            version_2.decode_pages,
        )
    else:
        asset, decode = write_knots(tmp_path / "a.vmesh", deep=True), codec.decode_pages
    random, compressor = np.random.default_rng(0), zstandard.ZstdCompressor(1, write_checksum=True)
    for page, kind in enumerate(asset.page_kinds):
        (frame,), refused = asset.read_decoded([page], lambda _, frames: frames), 0
        for reach in [42, None] * 150:
            content = np.frombuffer(zstandard.decompress(frame), np.uint8).copy()
            content[random.integers(reach or len(content), size=2)] = random.choice(
                [0, 1, 128, 255], 2
            )
            try:
                damaged, whole = decode(kind, [compressor.compress(content), frame])
            except codec.DECODE_ERRORS:
                refused += 1
                continue
            assert len(damaged) <= PAGE_WORDS and np.array_equal(whole, asset.read_page(page))
        assert 0 < refused < 300
