"""An open asset: its handle, its identity, and what it says of itself."""

import dataclasses
import json
import multiprocessing
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from support.hierarchies import write_sheet

from vastmesh.asset import open_asset
from vastmesh.core.errors import FileError, InputError

SAMPLE = Path(__file__).with_name("sample.vmesh")

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc and fork")


def handles_on(path):
    return sum(os.path.realpath(entry) == str(path) for entry in Path("/proc/self/fd").iterdir())


@pytest.fixture
def path(tmp_path):
    write_sheet(tmp_path / "sheet é.vmesh")
    return tmp_path / "sheet é.vmesh"


def test_reading_imports_neither_numba_nor_fsspec():
    code = (
        "import sys, vastmesh.asset as a; a.open_asset(sys.argv[1]).extract();"
        "assert not {'numba', 'fsspec'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, SAMPLE], check=True)


def test_info_adds_up_and_is_plain_data(path):
    info = open_asset(path).info()
    assert json.loads(json.dumps(dataclasses.asdict(info)))["name"] == str(path)
    assert info.file_bytes == path.stat().st_size
    assert 0 < info.file_bytes - info.table_bytes - sum(p[1] for p in info.pages.values()) < 200
    assert [level.triangles for level in info.levels] == [8192, 2048, 512]
    assert [level.error for level in info.levels] == pytest.approx([0, 90, 320])
    assert (info.root_triangles, info.precision) == (512, 0.5)


@on_linux
def test_the_handle_goes_on_closing_and_on_collection(path):
    with open_asset(path) as asset:
        first = asset.read_page(1)
        assert handles_on(path) == 1
    assert handles_on(path) == 0
    np.testing.assert_array_equal(asset.read_page(1), first)
    assert handles_on(path) == 1
    del asset
    assert handles_on(path) == 0


def test_closing_never_disturbs_a_read(path):
    asset = open_asset(path)
    expected = [asset.read_page(page) for page in range(len(asset.page_kinds))]

    def read(turn):
        if turn % 3 == 0:
            asset.close()
        return np.array_equal(asset.read_page(turn % len(expected)), expected[turn % len(expected)])

    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(read, range(600)))


@on_linux
def test_forked_processes_read_beside_their_parent(path):
    asset = open_asset(path)
    expected = asset.read_page(1)

    def read():
        assert all(np.array_equal(asset.read_page(1), expected) for _ in range(100))

    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(read)
        children = [multiprocessing.get_context("fork").Process(target=read) for _ in range(3)]
        for child in children:
            child.start()
        for child in children:
            child.join(30)
            child.kill()
        reading.result()
    assert [child.exitcode for child in children] == [0, 0, 0]


def test_it_pickles_by_reference(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    pickled = pickle.dumps(asset := open_asset(path.name))
    monkeypatch.chdir("/")
    assert len(pickled) < 600
    assert pickle.loads(pickled).content_id == asset.content_id
    write_sheet(path, depth=2)
    with pytest.raises(FileError, match=r"sheet é.vmesh has changed"):
        pickle.loads(pickled)


def test_a_new_bake_leaves_an_open_asset_as_it_was(path):
    asset = open_asset(path)
    write_sheet(path)
    assert not asset.is_stale()
    write_sheet(path, depth=2)
    assert asset.is_stale() and asset.extract().triangle_count == 8192
    asset.close()
    with pytest.raises(FileError, match=r"sheet é.vmesh was replaced"):
        asset.read_page(1)
    path.unlink()
    assert not asset.is_stale()


def test_a_file_overwritten_in_place_is_called_replaced(path, tmp_path):
    asset = open_asset(path)
    write_sheet(tmp_path / "other.vmesh", depth=4)
    path.write_bytes((tmp_path / "other.vmesh").read_bytes())
    with pytest.raises(FileError, match="was replaced"):
        asset.read_page(1)


def test_its_tables_cannot_be_changed(path):
    with pytest.raises(ValueError, match="read-only"):
        open_asset(path).bounds[0] = 5


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"location": "absent.vmesh"}, FileError, "absent.vmesh: No such file"),
        ({"location": Path(__file__).parent}, FileError, "cannot open"),
        ({"location": __file__}, FileError, "is not a .vmesh file"),
        ({"location": "gopher://a.vmesh"}, FileError, "only http, https, s3"),
        ({"location": 3}, InputError, "path or a URL"),
        ({"location": SAMPLE, "timeout_s": 0}, InputError, "timeout_s"),
        ({"location": SAMPLE, "retries": -1}, InputError, "retries"),
    ],
)
def test_bad_arguments_are_named(arguments, error, message):
    with pytest.raises(error, match=message):
        open_asset(**arguments)


@pytest.mark.parametrize("page", [-1, 10**6])
def test_a_page_that_does_not_exist_is_refused(path, page):
    with pytest.raises(InputError, match="has no page"):
        open_asset(path).read_page(page)
