"""`jev-tidy doctor`: checks the set-up, and says how to fix what is wrong."""

import os
from collections.abc import Iterator

import click
from rich.console import Console
from rich.text import Text

from jev_tidy.runtime.wording import printable
from jev_tidy.setup import configuration, programs
from jev_tidy.setup.finding import Finding

_STYLES = {"ok": "green", "note": "yellow", "FAIL": "bold red"}


@click.command("doctor")
def command() -> int:
    """Check the set-up, and say how to fix what is wrong.

    It looks at Python, pi, the worker, the settings and the key. Where Jev is configured it sends one tiny request,
    which holds nothing of yours. The exit status is 1 if a check fails.

    \b
    Examples:
      jev-tidy doctor
      TYPESAFE_API_KEY=... jev-tidy doctor
    """
    console, failed = Console(soft_wrap=True), False
    for finding in _findings():
        failed |= finding.verdict == "FAIL"
        text = printable(finding.text)
        console.print(Text.assemble((f"{finding.verdict:5}", _STYLES[finding.verdict]), f"{finding.topic:10}{text}"))
    return int(failed)


def _findings() -> Iterator[Finding]:
    yield programs.check_python()
    yield from programs.check_pi()
    yield programs.check_worker()
    yield from configuration.check(os.environ)
