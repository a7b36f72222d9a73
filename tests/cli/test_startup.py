import os
import subprocess
import sys

import numpy as np
import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the cache is moved in its way")


@pytest.fixture
def parses_c(ball, tmp_path):
    """Renders in a new process, and tells whether that took a C parser."""

    def render():
        arguments = "render", ball, "-o", "a.npy", "--outputs", "depth", "--size", "32x32"
        command = [sys.executable, "-X", "importtime", "-m", "vastmesh", *arguments]
        environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path)}
        result = subprocess.run(command, capture_output=True, text=True, env=environment)
        assert result.returncode == 0, result.stderr
        assert np.isfinite(np.load("a.npy"))[[0, 16], [0, 16]].tolist() == [False, True]
        return "pycparser" in result.stderr

    return render


def test_wgpus_header_is_parsed_once_and_again_after_damage(parses_c, tmp_path):
    assert parses_c() and not parses_c()
    (saved,) = tmp_path.glob("vastmesh/wgpu/*")
    whole = saved.read_bytes()
    saved.write_bytes(whole[:5000])
    assert parses_c() and saved.read_bytes() == whole


def test_a_cache_that_cannot_be_written_costs_only_time(parses_c, tmp_path):
    (tmp_path / "vastmesh").touch()
    assert parses_c()
