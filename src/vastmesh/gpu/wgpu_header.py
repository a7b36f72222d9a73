"""Importing wgpu's back end with its C header already parsed.

wgpu has cffi parse the header in Python at every start, and then each type at its first use: over
half of the time to a first picture. cffi can save the result as a module, so that is cached.
"""

import hashlib
import importlib
import runpy
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import cffi  # type: ignore[import-untyped]
import platformdirs

_BACKEND = "wgpu.backends.wgpu_native"
_Parser = cffi.FFI


def import_backend() -> None:
    """It does nothing if the program has imported the back end already."""
    if _BACKEND not in sys.modules:
        cffi.FFI = _CachedFfi
        try:
            importlib.import_module(_BACKEND)
        finally:
            cffi.FFI = _Parser


class _CachedFfi:
    """Stands in for `cffi.FFI` where one header is declared before any other use."""

    def __new__(cls, *arguments: Any, **options: Any) -> Any:
        # Another thread may be importing some other user of cffi meanwhile.
        is_wgpu = sys._getframe(1).f_globals.get("__package__") == _BACKEND
        return super().__new__(cls) if is_wgpu else _Parser(*arguments, **options)

    def cdef(self, header: str) -> None:
        ffi = _declaring(header)
        vars(self).update({name: getattr(ffi, name) for name in dir(ffi) if name[0] != "_"})

    def set_source(self, name: str, source: None) -> None:
        pass


def _declaring(header: str) -> Any:
    """The cache only saves time, so it may be missing, damaged or out of reach in any way."""
    with suppress(Exception):
        return runpy.run_path(str(_saved(header)))["ffi"]
    from cffi.recompiler import make_py_source  # type: ignore[import-untyped]

    parser = _Parser()
    parser.cdef(header)
    with suppress(Exception):
        saved = _saved(header)
        saved.parent.mkdir(parents=True, exist_ok=True)
        saved.unlink(missing_ok=True)
        make_py_source(parser, "wgpu_header", str(saved))  # It appears whole or not at all.
        return runpy.run_path(str(saved))["ffi"]
    return parser


def _saved(header: str) -> Path:
    digest = hashlib.sha256(f"{cffi.__version__} {sys.maxsize} {header}".encode()).hexdigest()
    return platformdirs.user_cache_path("vastmesh") / "wgpu" / f"{digest[:32]}.py"
