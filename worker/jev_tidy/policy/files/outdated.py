"""Tells the lines of an old output that a later change has taken out of their file."""

import re
from collections.abc import Callable, Iterable

from jev_tidy.policy.files.follow import File

_PREFIX = re.compile(r"(?:[^\s:]{1,300}[:-])??\s{0,8}\d{1,9}(?:[:|\t-]|→)|[^\s:]{1,300}:|\+")
"""What a search, a numbered listing or a diff puts before a line."""


def bare_line(line: str) -> str:
    prefix = _PREFIX.match(line)
    return line[prefix.end() if prefix else 0 :].strip()


def outdated_lines(files: Iterable[File], position: int) -> Callable[[str], bool] | None:
    """For an output at `position`. None where no line can be."""
    replaced = [file.replaced for file in files if file.changed_at > position and file.replaced]

    def is_outdated(line: str) -> bool:
        forms = (line.strip(), bare_line(line))
        return any(not lines.isdisjoint(forms) for lines in replaced)

    return is_outdated if replaced else None
