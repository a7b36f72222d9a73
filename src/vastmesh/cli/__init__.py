"""The `vastmesh` command line."""

import logging
import os
import sys
import warnings

from vastmesh.cli.console import NoteHandler, note
from vastmesh.cli.startup import collect_rarely, loading_drivers
from vastmesh.core.errors import VastmeshError

_INTERRUPTED = 130


def main() -> None:
    """Run a command. An error that the user can mend is reported as one line on stderr."""
    logging.getLogger("vastmesh").addHandler(NoteHandler(logging.WARNING))
    warnings.showwarning = lambda message, *_, **__: note(f"warning: {message}")
    if "XDG_RUNTIME_DIR" not in os.environ:
        # Without a desktop, Mesa's device-ordering layer only prints errors about Wayland.
        os.environ.setdefault("NODEVICE_SELECT", "1")
    # OpenBLAS would start a thread for each core, to spin, and no command has large matrices.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    collect_rarely(sys.argv[1:])
    try:
        with loading_drivers(sys.argv[1:]):
            from vastmesh.cli.app import app

            app(prog_name="vastmesh")
    except (VastmeshError, OSError, MemoryError) as error:
        note(f"error: {str(error) or 'out of memory'}")
        sys.exit(1)
    except SystemExit as ending:
        if ending.code == _INTERRUPTED:
            note("interrupted")
        raise
