import logging
import sys
from typing import NamedTuple

import pytest
import trimesh

from vastmesh.bake import bake
from vastmesh.cli import main


class Ending(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("VASTMESH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("VASTMESH_BUDGET", "32MiB")


@pytest.fixture
def run(monkeypatch, capsys):
    """Run a command in this process, and expect an exit status."""

    def run(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["vastmesh", *map(str, arguments)])
        capsys.readouterr()
        with monkeypatch.context() as patch, pytest.raises(SystemExit) as ending:
            patch.setattr(logging.getLogger("vastmesh"), "handlers", [])
            main()
        result = Ending(ending.value.code, *capsys.readouterr())
        assert result.status == status, result
        return result

    return run


@pytest.fixture(scope="session")
def ball_ply(tmp_path_factory):
    """A unit sphere of 5,120 triangles."""
    path = tmp_path_factory.mktemp("ball") / "ball.ply"
    trimesh.creation.icosphere(4).export(path)
    return path


@pytest.fixture(scope="session")
def ball(ball_ply):
    return bake(ball_ply, ball_ply.with_suffix(".vmesh")).location


@pytest.fixture(scope="session")
def scheduler():
    """The address of a Dask cluster of two worker processes."""
    from distributed import LocalCluster

    # With no dashboard address at all, the scheduler's status pages would take port 8787.
    quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    options = {"host": "127.0.0.1", "scheduler_kwargs": quiet, "memory_limit": None}
    with LocalCluster(n_workers=2, threads_per_worker=2, **options) as cluster:
        yield cluster.scheduler_address
