"""Tells the lines of an old output that a later change has taken out of their file."""

import re
from collections.abc import Callable, Iterable

from jev_tidy.policy.files.follow import File

_PREFIX = re.compile(r"(?:[^\s:]{1,300}[:-])??\s{0,8}\d{1,9}(?:[:|\t-]|→)|[^\s:]{1,300}:|\+")
"""What a search, a numbered listing or a diff puts before a line."""


def bare_line(line: str) -> str:
    prefix = _PREFIX.match(line)
    return line[prefix.end() if prefix else 0 :].strip()


class Outdated:
    def __init__(self, files: Iterable[File]) -> None:
        self._changed_at: dict[str, int] = {}
        """By a line that was taken out, the latest change to any file that lost it."""
        for file in sorted(files, key=lambda file: file.changed_at):
            self._changed_at |= dict.fromkeys(file.replaced, file.changed_at)
        self._latest = max(self._changed_at.values(), default=-1)

    @classmethod
    def within(cls, file: File) -> "Outdated":
        """For a read of the file itself, where even a short line can be told by its text."""
        outdated = cls([file])
        if short := set(file.quoted):
            short.difference_update(line.strip() for region in file.regions for line in region.text.split("\n"))
        if short:
            outdated._changed_at |= dict.fromkeys(short, file.changed_at)
            outdated._latest = file.changed_at
        return outdated

    def test_for(self, position: int) -> Callable[[str], bool] | None:
        """For an output at `position`. None where no line can be."""
        changed_at = self._changed_at.get

        def is_outdated(line: str) -> bool:
            return changed_at(line.strip(), -1) > position or changed_at(bare_line(line), -1) > position

        return is_outdated if self._latest > position else None
