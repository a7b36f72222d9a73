import numba
import numpy as np
import pytest

from vastmesh.core import jit, jit_pipeline


@jit.ieee_helper
def _halved(value):
    return value / 2 if value > 0 else -value


def _fill(values, out):
    for i in range(len(values)):
        out[i] = _halved(values[i]) + _halved(i)


def test_the_locked_numba_is_one_that_the_shorter_compiler_was_tried_on():
    """After an upgrade, run this file and `tests/bake` with a wider `_TRIED_VERSIONS`."""
    assert jit_pipeline.KERNEL_COMPILER is not numba.core.compiler.Compiler


@pytest.mark.parametrize("compiler", [jit_pipeline.KERNEL_COMPILER, numba.core.compiler.Compiler])
def test_any_kernel_can_call_a_helper_that_has_no_machine_code(compiler):
    values, out = np.array([3.0, -1.5, np.nan]), np.empty(3)
    numba.njit(pipeline_class=compiler)(_fill)(values, out)
    np.testing.assert_array_equal(out, [1.5, 2.0, np.nan])
    for compiled in _halved.overloads.values():
        assert not compiled.library.get_pointer_to_function(compiled.fndesc.mangled_name)
