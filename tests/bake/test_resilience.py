"""Interruptions, full disks, and jobs that run elsewhere."""

import errno
import os
import pickle
import signal
import subprocess
import threading
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
import trimesh
from support import hard_meshes

from vastmesh.bake import bake
from vastmesh.bake.out_of_core import cells, jobs, process_pool, workers
from vastmesh.core.errors import FileError
from vastmesh.core.meshes.mesh import Mesh
from vastmesh.core.meshes.model import Model
from vastmesh.core.sizes import parse_size
from vastmesh.formats import spill

pytestmark = pytest.mark.usefixtures("small_chunks")


@pytest.fixture(scope="module")
def mesh():
    return hard_meshes.rock(6)


@pytest.fixture
def expected(mesh, small_chunks, tmp_path_factory):
    return bake(mesh, tmp_path_factory.mktemp("expected") / "a.vmesh").content_id


@pytest.fixture
def cells_baked(monkeypatch):
    numbers, bake_cell = [], jobs.bake_cell

    def counted(path, cell, *more):
        numbers.append(cell.number)
        return bake_cell(path, cell, *more)

    monkeypatch.setattr(jobs, "bake_cell", counted)
    return numbers


def interrupt(mesh, output):
    def progress(stage, fraction):
        if fraction > 0.5:
            signal.raise_signal(signal.SIGINT)

    usual = signal.signal(signal.SIGINT, signal.default_int_handler)  # Background jobs ignore it.
    try:
        with pytest.raises(KeyboardInterrupt):
            bake(mesh, output, workers=1, progress=progress)
    finally:
        signal.signal(signal.SIGINT, usual)


def test_ctrl_c_keeps_the_old_output_and_the_bake_resumes(mesh, expected, tmp_path, cells_baked):
    output = tmp_path / "a.vmesh"
    output.write_bytes(b"earlier")
    interrupt(mesh, output)
    assert output.read_bytes() == b"earlier"
    assert 5 < len(cells_baked) < 20
    assert bake(mesh, output).content_id == expected
    assert sorted(cells_baked) == list(range(20))
    assert list(tmp_path.iterdir()) == [output]


def test_work_on_another_source_is_not_resumed(mesh, expected, tmp_path):
    interrupt(Mesh(mesh.vertices[:, ::-1], mesh.faces), tmp_path / "a.vmesh")
    assert bake(mesh, tmp_path / "a.vmesh").content_id == expected


def test_work_that_a_power_cut_left_short_is_done_again(mesh, expected, tmp_path):
    interrupt(mesh, tmp_path / "a.vmesh")
    for path in sorted(tmp_path.glob("*.baking/work-*/*"))[::3]:
        os.truncate(path, path.stat().st_size // 2)
    assert bake(mesh, tmp_path / "a.vmesh").content_id == expected


@pytest.mark.parametrize(
    "writer", [(cells, "save_arrays"), (jobs, "save_for_next_round"), (os, "fsync")]
)
def test_a_full_disk_is_named_and_loses_nothing(mesh, expected, tmp_path, monkeypatch, writer):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    output = tmp_path / "a.vmesh"
    output.write_bytes(b"earlier")
    with monkeypatch.context() as patch:
        patch.setattr(*writer, full)
        with pytest.raises(FileError, match="No space left"):
            bake(mesh, output)
    assert output.read_bytes() == b"earlier"
    assert bake(mesh, output).content_id == expected
    assert list(tmp_path.iterdir()) == [output]


def test_two_bakes_to_one_output_do_not_disturb_each_other(mesh, expected, tmp_path):
    output, inner = tmp_path / "a.vmesh", []

    def progress(stage, fraction):
        if fraction > 0.5 and not inner:
            with ThreadPoolExecutor() as pool:
                inner.append(pool.submit(bake, hard_meshes.rock(2), output).result())

    assert bake(mesh, output, progress=progress).content_id == expected
    assert inner[0].triangle_count == 320
    assert list(tmp_path.iterdir()) == [output]


def killer(victims, when):
    def progress(stage, fraction):
        if fraction > when and victims:
            os.kill(victims.pop(), signal.SIGKILL)

    return progress


@pytest.mark.parametrize(
    ("memory", "counts"), [("2GiB", (16, 3, 4)), ("1GiB", (7, 1, 0)), ("400MiB", (1, 0))]
)
def test_workers_are_as_many_as_the_memory_allows(monkeypatch, memory, counts):
    model = Model.from_mesh(hard_meshes.rock(0))
    model.meshes[0].faces = np.broadcast_to([0, 1, 2], (200_000_000, 3))
    monkeypatch.setattr(process_pool, "ThreadedProcessPool", lambda *counts, **_: counts)
    monkeypatch.setattr(workers, "ThreadPoolExecutor", lambda count, _: (count, 0))
    assert workers.start_workers(model, 16, parse_size(memory)) == counts


def test_helper_processes_give_the_same_bytes_even_if_one_dies(mesh, expected, tmp_path):
    with process_pool.ThreadedProcessPool(2, 1) as pool:
        helper = os.getpid()
        while helper == os.getpid():
            helper = pool.submit(os.getpid).result()
        with pytest.raises(ZeroDivisionError):
            pool.submit(divmod, 1, 0).result()
        victims = [helper]
        asset = bake(mesh, tmp_path / "a.vmesh", executor=pool, progress=killer(victims, 0.6))
    assert not victims
    assert asset.content_id == expected


def test_spare_threads_work_while_a_helper_starts(monkeypatch):
    """The two jobs can end only side by side, and the helper is stopped before it is ready."""
    start, meeting = subprocess.Popen, threading.Barrier(2, timeout=20)

    def stopped(*arguments, **keywords):
        helper = start(*arguments, **keywords)
        helper.send_signal(signal.SIGSTOP)
        return helper

    monkeypatch.setattr(subprocess, "Popen", stopped)
    with process_pool.ThreadedProcessPool(2, 1, 1) as pool:
        futures = [pool.submit(meeting.wait) for _ in range(2)]
        assert {future.result(30) for future in futures} == {0, 1}


def test_a_failed_early_sync_is_not_forgotten(mesh, tmp_path, monkeypatch):
    errors = [OSError(errno.EIO, os.strerror(errno.EIO))]

    def fails_once(_):
        if errors and threading.current_thread() is not threading.main_thread():
            raise errors.pop()

    monkeypatch.setattr("vastmesh.asset.encoding.writer._SYNC_BYTES", 1000)
    monkeypatch.setattr(os, "fsync", fails_once)
    with pytest.raises(FileError, match="Input/output"):
        bake(mesh, tmp_path / "a.vmesh")
    assert not (tmp_path / "a.vmesh").exists()


def test_a_mesh_with_attributes_reaches_other_processes_whole(tmp_path):
    class Elsewhere(Executor):
        def submit(self, job, *arguments, **keywords):
            return threads.submit(pickle.loads(pickle.dumps(partial(job, *arguments, **keywords))))

    mesh = hard_meshes.atlas(hard_meshes.rock(4))
    with ThreadPoolExecutor(2) as threads:
        asset = bake(mesh, tmp_path / "a.vmesh", executor=Elsewhere())
    assert asset.content_id == bake(mesh, tmp_path / "b.vmesh").content_id


def test_a_dask_cluster_that_loses_a_worker_gives_the_same_bytes(mesh, expected, tmp_path):
    distributed = pytest.importorskip("distributed")
    unlisted = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    options = {"n_workers": 2, "threads_per_worker": 1, "scheduler_kwargs": unlisted}
    impatient = {"distributed.comm.timeouts.connect": "2s", "distributed.comm.retry.count": 0}
    with (
        pytest.importorskip("dask").config.set(impatient),
        distributed.LocalCluster(host="127.0.0.1", **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        victims = list(client.run(os.getpid).values())[:1]
        executor, progress = client.get_executor(), killer(victims, 0.3)
        asset = bake(mesh, tmp_path / "a.vmesh", executor=executor, progress=progress)
    assert not victims
    assert asset.content_id == expected


@pytest.fixture
def ply_in_place(mesh, tmp_path, monkeypatch):
    """A file whose faces the bake reads where they lie."""
    monkeypatch.setattr(spill, "SPILL_BYTES", 4096)
    (tmp_path / "far").mkdir()
    trimesh.Trimesh(mesh.vertices, mesh.faces, process=False).export(tmp_path / "far/a.ply")
    return tmp_path / "far/a.ply"


def test_an_executor_needs_only_the_folder_of_the_output(ply_in_place, tmp_path):
    (tmp_path / "near").mkdir()
    expected = bake(ply_in_place, tmp_path / "a.vmesh").content_id

    class Elsewhere(Executor):
        def submit(self, job, *arguments, **keywords):
            ply_in_place.unlink(missing_ok=True)
            return pool.submit(job, *arguments, **keywords)

    with ThreadPoolExecutor(1) as pool:
        asset = bake(ply_in_place, tmp_path / "near/a.vmesh", executor=Elsewhere())
    assert asset.content_id == expected


@pytest.mark.parametrize(("end", "cause"), [(b"", "cut off"), (b"\xff" * 12, "changed")])
def test_a_source_that_changes_during_the_bake_is_refused(ply_in_place, tmp_path, end, cause):
    content = ply_in_place.read_bytes()[:-12] + end

    def progress(stage, fraction):
        if (stage, fraction) == ("baking", 0):
            ply_in_place.write_bytes(content)

    with pytest.raises(FileError, match=cause):
        bake(ply_in_place, tmp_path / "a.vmesh", progress=progress)
