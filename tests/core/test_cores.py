import os

import pytest

from vastmesh.core import cores


@pytest.mark.parametrize(
    ("quota", "expected"),
    [(None, 6), ("max 100000\n", 6), ("250000 100000\n", 3), ("5000 100000\n", 1), ("9 1\n", 6)],
)
def test_the_count_is_the_least_of_affinity_and_quota(tmp_path, monkeypatch, quota, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(6)), raising=False)
    monkeypatch.setattr(cores, "_QUOTA_FILE", tmp_path / "cpu.max")
    if quota:
        (tmp_path / "cpu.max").write_text(quota)
    assert cores.core_count() == expected
