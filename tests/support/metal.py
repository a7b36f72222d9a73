"""Checks for Apple's GPUs that need no Mac: their limits, and translating shaders to MSL.

`pytest --as-m1` runs the tests on this machine's adapter under an M1's features and limits. In any
run, each variant of a shader that the tests compile is at the end translated to MSL.
"""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

NAGA = Path(sys.prefix, "node_modules", "wgsl-wasm-transpiler-bundler")
BUFFER_SLOTS = 31
M1_LIMITS = {
    "max-storage-buffers-per-shader-stage": BUFFER_SLOTS,
    "max-compute-workgroup-storage-size": 32768,
    "max-compute-invocations-per-workgroup": 1024,
    "max-compute-workgroups-per-dimension": 65535,
}
M1_ALIGNMENTS = {
    "min-uniform-buffer-offset-alignment": 256,
    "min-storage-buffer-offset-alignment": 256,
}


def pytest_addoption(parser):
    parser.addoption("--as-m1", action="store_true", help="draw under an Apple M1's limits")


def pytest_sessionstart(session):
    if not session.config.getoption("--as-m1"):
        return
    from vastmesh.gpu import native

    for adapter in native.adapters():
        adapter.info.update(backend_type="Metal", adapter_type="IntegratedGPU", vendor_id=0)
        adapter.features.difference_update([f for f in adapter.features if "64" in f])
        adapter.limits.update({n: min(v, adapter.limits[n]) for n, v in M1_LIMITS.items()})
        adapter.limits.update(M1_ALIGNMENTS)


def can_translate():
    return NAGA.is_dir() and shutil.which("node") is not None


def to_msl(sources):
    """Return naga's MSL for each source, or its complaint after "error: "."""
    # This build of naga leaves out entry points that have bindings, so they become plain functions.
    plain = [re.sub(r"@compute|@(workgroup_size|builtin)\(.*?\)(?=\s)", "", s) for s in sources]
    command = ["node", Path(__file__).with_suffix(".mjs"), NAGA]
    ended = subprocess.run(command, input=json.dumps(plain), capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    return json.loads(ended.stdout)


def problems_on_metal(sources):
    """Take sources by the names of their entry points, and return what Metal would refuse."""
    problems = []
    for (entry, source), msl in zip(sources, to_msl([s for _, s in sources]), strict=True):
        if not re.search(rf"^void {entry}_?\(", msl, re.M):
            problems.append(f"{entry}: {msl[:2000]}")
        # wgpu takes one slot, for the sizes of the others.
        if (slots := source.count("@binding(") + 1) > BUFFER_SLOTS:
            problems.append(f"{entry} takes {slots} of Metal's {BUFFER_SLOTS} buffer slots")
    return problems


def sources_for_apple(library, kernel, splits):
    """Yield a kernel's source for an M1 and for later chips, which have 64-bit atomics."""
    from vastmesh.gpu.shaders import _Assembly
    from vastmesh.render.profile import Profile, shaders_for

    for atomics_64 in (False, True):
        tuned = shaders_for(Profile(atomics_64=atomics_64, subgroups=False)).constants
        constants = {**library.constants, **tuned, **kernel.constants}
        yield kernel.entry, _Assembly(library, constants, splits).source(kernel.file, kernel.entry)


@pytest.fixture(scope="session", autouse=True)
def compiled_variants():
    from vastmesh.gpu.shaders import ShaderLibrary
    from vastmesh.render.primitives import PRIMITIVES

    variants, pipelines = {}, ShaderLibrary.pipelines
    texts = (path.read_text() for path in Path(sys.modules["vastmesh"].__path__[0]).rglob("*.wgsl"))
    switches = set(re.findall(r"^#(?:if|each) (\w+)", "\n".join(texts), re.M))
    switches |= {primitive.feature for primitive in PRIMITIVES.values()}

    def noting(library, device, kernels, buffers):
        result = pipelines(library, device, kernels, buffers)
        split = SimpleNamespace(bound_count=1, shard_bytes=1 << 31)
        for kernel in kernels:
            chosen = frozenset(item for item in kernel.constants.items() if item[0] in switches)
            key = kernel.file, kernel.entry, chosen
            variants.setdefault(key, (library, kernel, dict.fromkeys(buffers, split)))
        return result

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ShaderLibrary, "pipelines", noting)
        yield
    if variants and can_translate():
        # naga translates both sides of a plain `if`, so constants alone make no new variant.
        distinct = {
            (entry, re.sub(r"(?m)^const \w+ = .*\n", "", source)): (entry, source)
            for variant in variants.values()
            for entry, source in sources_for_apple(*variant)
        }
        assert problems_on_metal(list(distinct.values())) == []
