from pathlib import Path

import numpy as np
import pytest
from support.rendering import scene_of, square

import vastmesh as vm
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
    programs = Programs(device, ShaderLibrary(tmp_path, {}, {"FOR_LAVAPIPE": rotates}))
    programs.bind([Dispatch("add", "loops", "add", (1,))], {}, {"sums": sums}).submit()

    terms = [sum(range(i - 2, 0, -2)) + 100 * sum({*range(i)} - {3}) for i in range(12)]
    assert device.read(sums, 64).view(np.uint32).tolist() == [sum(terms[:n]) for n in range(16)]
    assert any("for (var i" in key[0] for key in device.pipelines if len(key) == 2) != rotates


def machine_code_bytes():
    regions = [line.split() for line in Path("/proc/self/maps").read_text().splitlines()]
    spans = [words[0].split("-") for words in regions if len(words) == 5 and "x" in words[1]]
    return sum(int(end, 16) - int(start, 16) for start, end in spans)


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="it reads Linux's memory map")
def test_textured_frames_are_not_compiled_anew_each_time(renderer):
    image = vm.Texture(np.full((8, 8, 3), 200, np.uint8))
    mesh = square(uvs=np.eye(4, 2), material=vm.Material(base_color_texture=image))
    scene, camera = scene_of(mesh), vm.Camera.look_at((0, 0, 3), (0, 0, 0), size=(32, 32))
    sizes = []
    for _ in range(8):
        renderer.render(scene, camera, "color")
        sizes.append(machine_code_bytes())
    assert sizes[-1] <= sizes[2]
