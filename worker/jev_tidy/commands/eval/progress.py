"""The progress bar, and warnings that do not tear it."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from jev_tidy.runtime.wording import tagged


def with_progress(files: Sequence[Path], title: str) -> Iterator[Path]:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    with Progress(*columns, console=console, transient=True, disable=not sys.stderr.isatty()) as progress:
        yield from progress.track(files, description=title)


def warn(text: str) -> None:
    """rich moves what goes through `sys.stderr` above the bar. `click.echo` writes past it."""
    print(tagged(text), file=sys.stderr)
