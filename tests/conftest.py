import gc
import os
import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

pytest_plugins = ["support.rendering", "support.metal", "support.mock_cuda"]

os.environ.setdefault("VASTMESH_VALIDATE", "1")
# Debian 12's layer is older than the SPIR-V that wgpu writes, and objects to every shader.
os.environ["VK_LAYER_MESSAGE_ID_FILTER"] = "UNASSIGNED-CoreValidation-Shader-InconsistentSpirv"
# Most of the tests' time is lavapipe compiling shaders, which then draw a few small pictures.
os.environ.setdefault("GALLIVM_PERF", "nopt")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

CORPUS = Path(__file__).parents[2] / "shared" / "corpus"


@pytest.fixture(autouse=True)
def usual_collections():
    """A command that runs in this process changes the collector's thresholds."""
    thresholds = gc.get_threshold()
    yield
    gc.set_threshold(*thresholds)


@pytest.fixture(scope="session")
def corpus():
    """The folder of public models beside the checkout. Tests that need it skip without it."""
    if not CORPUS.is_dir():
        pytest.skip("the corpus of public models is absent")
    return CORPUS


@pytest.fixture(scope="session")
def examples():
    """Gives the functions of an example by its name, without running its main part."""
    folder = Path(__file__).parents[1] / "examples"
    return lambda name: SimpleNamespace(**runpy.run_path(str(folder / f"{name}.py")))
