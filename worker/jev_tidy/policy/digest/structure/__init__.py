"""Splits a text into the units that an excerpt keeps or drops whole."""

import re
from collections.abc import Callable, Sequence

from jev_tidy.policy.digest.structure import code, diff, listing, log, prose, search
from jev_tidy.policy.digest.structure.kinds import kind_of, plain_text
from jev_tidy.policy.digest.structure.units import Kind, Mark, Role, Structure, Unit, units_of

__all__ = ["Kind", "Role", "Structure", "Unit", "structure_of"]

_SPLITTERS: dict[Kind, Callable[[list[str]], list[Mark]]] = {
    "code": code.split,
    "json": code.split,
    "diff": diff.split,
    "listing": listing.split,
    "log": log.split,
    "prose": prose.split,
    "search": search.split,
}
_TRAILER = re.compile(
    r"[\[.].{0,200}(?:offset=\d|Full output|limit reached|truncated)|Command (?:exited|timed|aborted)"
)
"""What pi adds to a result: how to read on, or how the command ended."""


def structure_of(lines: Sequence[str], path: str = "", command: str = "") -> Structure:
    """Units in order of start. Outlines lie within the others, which cover each non-blank line once.

    `path` is the file shown and `command` the shell command or the tool's name. Both are only hints.
    """
    text = plain_text(lines)
    total = len(text)
    while text and (not text[-1] or _TRAILER.match(text[-1])):
        text.pop()
    kind = kind_of(text, path, command)
    # `head` and `tail` put this line before each of several files.
    files = [at for at, line in enumerate(text) if line[:4] == "==> " and line[-4:] == " <=="]
    marks = _SPLITTERS[kind](text[: files[0]] if files else text)
    for start, stop in zip(files, [*files[1:], len(text)], strict=False):
        part = ["", *text[start + 1 : stop]]
        inner = _SPLITTERS[kind_of(part, text[start][4:-4], command)](part)
        first = next((mark for mark in inner if mark[1] != "outline"), (0, "body", ()))
        marks += [(start, "outline", ()), (start, first[1], ())]
        for at, role, headers in (mark for mark in inner if mark is not first):
            marks.append((start + at, role, (start, *(start + header for header in headers))))
    trailer = next((at for at in range(len(text), total) if _TRAILER.match(plain_text([lines[at]])[0])), None)
    if trailer is not None:
        marks.append((trailer, "end", ()))
    return Structure(kind, units_of(lines, marks))
