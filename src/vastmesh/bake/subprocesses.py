"""Starting helper processes. Unlike those of `multiprocessing`, they never import `__main__`."""

import os
import subprocess
import sys
from collections.abc import Sequence


def can_run_modules() -> bool:
    """In a frozen program, `sys.executable` is that program and not Python."""
    return bool(sys.executable) and not getattr(sys, "frozen", False)


def skip_scipy() -> None:
    """Call this first in a helper: numba would import SciPy, for algebra that no kernel uses."""
    sys.modules["scipy"] = None  # type: ignore[assignment]


def run_module(
    name: str, arguments: Sequence[str], descriptors: Sequence[int] = ()
) -> subprocess.Popen[bytes]:
    """Start `python -m name` with this process's import path. It inherits the `descriptors`."""
    paths = os.pathsep.join(os.path.abspath(path) for path in sys.path)
    return subprocess.Popen(
        [sys.executable, "-P", "-m", name, *arguments],
        stdin=subprocess.DEVNULL,
        env={**os.environ, "PYTHONPATH": paths, "OPENBLAS_NUM_THREADS": "1"},
        pass_fds=descriptors,
        start_new_session=True,  # Ctrl-C is for this process alone.
    )
