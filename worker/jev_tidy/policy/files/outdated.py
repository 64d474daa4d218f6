"""Tells the lines of an old output that a later change has taken out of their file."""

import re
from collections.abc import Iterable

from jev_tidy.context.projection import Pair
from jev_tidy.policy.files.follow import File
from jev_tidy.policy.files.text import stripped_lines

_PREFIX = re.compile(r"(?:[^\s:]{1,300}[:-])??\s{0,8}\d{1,9}(?:[:|\t-]|→)|[^\s:]{1,300}:|\+")
"""What a search, a numbered listing or a diff puts before a line."""


def bare_line(line: str) -> str:
    prefix = _PREFIX.match(line)
    return line[prefix.end() if prefix else 0 :].strip()


class Outdated:
    def __init__(self, files: Iterable[File], is_own: bool = False) -> None:
        """`is_own` is for a read of the one file itself, where even a short line can be told by its text."""
        self._changed_at: dict[str, int] = {}
        """By a line that was taken out, the latest change to any file that lost it."""
        for file in sorted((file for file in files if file.changes), key=lambda file: file.changed_at):
            text = file.text()
            short = text.quoted.difference(stripped_lines(text.joined)) if is_own and text.quoted else ()
            self._changed_at |= dict.fromkeys([*text.replaced, *short], file.changed_at)
        self._latest = max(self._changed_at.values(), default=-1)
        self._end_chars = min(map(len, self._changed_at), default=0)
        self._ends = {line[-self._end_chars :] for line in self._changed_at}
        """A line ends alike with and without a prefix, so its end rules out nearly every one at little cost."""

    def rows(self, text: str, pair: Pair) -> list[int]:
        """Of `text`, which is the pair's output. A failure keeps all of its lines."""
        position = pair.result_position
        changed_at, ends, end = self._changed_at.get, self._ends, slice(-self._end_chars, None)
        return [
            row
            for row, line in enumerate(text.split("\n") if self._latest > position and not pair.failed else ())
            if line.rstrip()[end] in ends
            and (changed_at(line.strip(), -1) > position or changed_at(bare_line(line), -1) > position)
        ]
