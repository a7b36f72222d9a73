"""Showing things on a terminal. Users' text is never markup or an escape sequence there."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from vastmesh.core.progress import Progress, no_progress


def printable(text: object) -> str:
    """Return `text` on one line, with control characters spelled out."""
    return escaped(" ".join(str(text).splitlines()))


def escaped(text: str) -> str:
    """Return `text` with control characters spelled out, line ends among them."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """Yield a callback that draws a bar on stderr, if that is a terminal."""
    if not (sys.stderr and sys.stderr.isatty()):  # Spare a script the time to import rich.
        yield no_progress
        return

    from rich import progress
    from rich.console import Console

    console = Console(stderr=True, markup=False, emoji=False, highlight=False)
    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        console=console,
        refresh_per_second=4,
        transient=True,
        redirect_stdout=False,
    )
    task = bar.add_task("", visible=False)
    current_stage = None

    def report(stage: str, fraction: float) -> None:
        nonlocal current_stage
        if stage != current_stage:
            current_stage = stage
            bar.reset(task, total=1, completed=0, description=printable(stage), visible=True)
        bar.update(task, completed=fraction)

    with bar:
        yield report
