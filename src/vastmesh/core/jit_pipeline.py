"""Numba's compiler, less the work that kernels which never allocate do not need.

Numba optimises every function three times and generates its machine code, and then does both again
in each function that calls it. Here a helper stays LLVM IR, and a kernel is optimised once, with
its helpers. That takes a third off the time to compile the bake, which runs as fast as before.

This overrides private methods, so other versions of numba than those tried keep their own compiler.
"""

from collections import defaultdict
from typing import Any

import numba
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.typed_passes import NopythonRewrites
from numba.core.untyped_passes import InlineClosureLikes

_TRIED_VERSIONS = (0, 62), (0, 68)
_UNUSED_PASSES = (InlineClosureLikes, NopythonRewrites)
"""For closures, comprehensions and array expressions."""


class _KernelCode(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        pass

    def _optimize_final_module(self) -> None:
        passes, builder = self._codegen._module_pass_manager(opt=2)
        passes.run(self._final_module, builder)


class _HelperCode(_KernelCode):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _RememberingTypes:
    """A typing context that resolves a call once for each list of argument types.

    Numba tries dozens of overloads for every index and every operator that it meets.
    """

    def __init__(self, context: Any, signatures: dict[object, Any]) -> None:
        self._context, self._signatures = context, signatures

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def resolve_function_type(self, function: Any, arguments: Any, keywords: Any) -> Any:
        key = function, *arguments, *dict(keywords).items()
        if key not in self._signatures:
            found = self._context.resolve_function_type(function, arguments, keywords)
            self._signatures[key] = found
        return self._signatures[key]


_signatures_by_options: dict[str, dict[object, Any]] = defaultdict(dict)


class _KernelCompiler(Compiler):
    code_class: Any = _KernelCode

    def define_pipelines(self) -> list[Any]:
        state = self.state
        state.library = self.code_class(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        signatures = _signatures_by_options[state.flags.get_mangle_string()]
        state.typingctx = _RememberingTypes(state.typingctx, signatures)
        (pipeline,) = super().define_pipelines()  # type: ignore[no-untyped-call]
        pipeline.passes = [each for each in pipeline.passes if each[0] not in _UNUSED_PASSES]
        pipeline.finalize()
        return [pipeline]


class _HelperCompiler(_KernelCompiler):
    code_class = _HelperCode

    def define_pipelines(self) -> list[Any]:
        self.state.targetctx = self.state.targetctx.subtarget(get_executable=_stand_in)
        return super().define_pipelines()


def _stand_in(library: Any, *_: Any) -> Any:
    """Return a helper's entry point. It is never called, but must be a built-in of its own."""
    library.finalize()
    return library.__sizeof__


_is_tried = _TRIED_VERSIONS[0] <= numba.version_info.short <= _TRIED_VERSIONS[1]
KERNEL_COMPILER: type[Compiler] = _KernelCompiler if _is_tried else Compiler
HELPER_COMPILER: type[Compiler] = _HelperCompiler if _is_tried else Compiler
