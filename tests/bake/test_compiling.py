"""The bake's one compilation."""

import gc
import subprocess

import numba
import pytest
from support import hard_meshes

from vastmesh.asset.encoding import cluster_packing, page_streams
from vastmesh.bake import compiling, warm_up
from vastmesh.bake.clustering import cluster, group
from vastmesh.bake.simplification import simplify


def test_the_warm_up_has_the_types_of_a_real_bake(baked, small_chunks):
    """Otherwise the largest kernels would be compiled a second time."""
    for step in warm_up.STEPS.values():
        step()
    for memory in ("2GiB", "368MiB"):
        baked(hard_meshes.atlas(hard_meshes.rock(4)), memory=memory)
    kernels = (simplify._simplify, cluster._cluster, group._group)
    for kernel in (*kernels, cluster_packing._pack_groups, page_streams._split_runs):
        assert len(kernel.signatures) == 1


@pytest.mark.parametrize(("spare", "elsewhere"), [(0, 0), (1, 1), (15, len(warm_up.STEPS) - 1)])
def test_each_step_is_compiled_once_here_or_elsewhere(monkeypatch, capsys, spare, elsewhere):
    def not_cached():
        raise compiling._NotCachedError

    def run_module(_, names):
        there.extend(names)
        processes.append(subprocess.Popen(["true"]))
        return processes[-1]

    here, there, processes = [], [], []
    monkeypatch.setattr(compiling, "_load_from_cache", not_cached)
    monkeypatch.setattr(compiling, "run_module", run_module)
    monkeypatch.setattr(warm_up, "STEPS", {n: lambda n=n: here.append(n) for n in warm_up.STEPS})
    with compiling.compiling(spare, ahead=True, announce=True) as finish:
        finish()
        assert [process.returncode for process in processes] == [0] * elsewhere
    assert there + here == list(warm_up.STEPS)
    assert capsys.readouterr().err.count("compiling the bake") == 1


@pytest.mark.parametrize(("quiet_s", "notices"), [(60, 0), (0, 1)])
def test_only_a_long_compilation_is_announced(monkeypatch, capsys, quiet_s, notices):
    monkeypatch.setattr(compiling, "_QUIET_S", quiet_s)
    thresholds = gc.get_threshold()
    with compiling.compiling(0, ahead=False, announce=True):
        for value in (1, 2):
            assert numba.njit(lambda x: x)(value) == value
    assert capsys.readouterr().err.count("compiling the bake") == notices
    assert gc.get_threshold() == thresholds
