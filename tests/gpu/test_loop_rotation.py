import numpy as np
import pytest

from vastmesh.gpu import Device
from vastmesh.gpu.program import Dispatch, Programs
from vastmesh.gpu.shaders import ShaderLibrary

LOOPS = """
var<storage, read_write> sums: array<u32>;

@compute @workgroup_size(16)
fn add(@builtin(local_invocation_index) n: u32) {
    var sum = 0u;
    for (var i = 0u; i < n; i++) { // The body hides a name that the head uses.
        var n = i;
        while n > 2u {
            n -= 2u;
            sum += n;
        }
        for (var j = 0u; j < i; j++) {
            if j == 3u {
                continue;
            }
            sum += 100u * j;
        }
        if i == 11u {
            break;
        }
    }
    sums[n] = sum;
}
"""


@pytest.mark.parametrize("rotates", [False, True])
def test_rotated_loops_give_the_same_results(tmp_path, rotates):
    (tmp_path / "loops.wgsl").write_text(LOOPS)
    device = Device()
    sums = device.buffer("sums", 64)
    programs = Programs(device, ShaderLibrary(tmp_path, {}, {"ROTATES_LOOPS": rotates}))
    programs.bind([Dispatch("add", "loops", "add", (1,))], {}, {"sums": sums}).submit()

    terms = [sum(range(i - 2, 0, -2)) + 100 * sum({*range(i)} - {3}) for i in range(12)]
    assert device.read(sums, 64).view(np.uint32).tolist() == [sum(terms[:n]) for n in range(16)]
    assert any("for (var i" in key[0] for key in device.pipelines if len(key) == 2) != rotates
