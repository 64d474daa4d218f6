"""Diffs: by hunk, under the line that names the file."""

import re

from jev_tidy.policy.digest.structure import log
from jev_tidy.policy.digest.structure.units import MAX_LINES, MIN_LINES, Mark

OPENING = re.compile(r"diff -\S+ \S|@@+ -\d+(?:,\d+)? [-+]\d")


def split(text: list[str]) -> list[Mark]:
    marks: list[Mark] = []
    file: tuple[int, ...] = ()
    at = 0
    while at < len(text):
        start, at = at, at + 1
        if _opens_file(text, start):
            file = (start,)
            marks += [(start, "outline", ()), (start, "body", ())]
            while at < len(text) and at - start < 8 and text[at][:1] not in ("", "@") and not OPENING.match(text[at]):
                at += 1
            if at < len(text) and text[at].startswith("@@"):
                at = _hunk(text, at, file, marks)
        elif OPENING.match(text[start]):
            marks.append((start, "body", file))
            at = _hunk(text, start, file, marks)
        else:
            # A commit's message, the rest of a hunk whose start is cut off, or another command's output.
            while at < len(text) and not OPENING.match(text[at]) and not _opens_file(text, at):
                at += 1
            other = log.split(text[start:at], has_end=at == len(text))
            is_quoted = text[start].startswith(("commit ", "+", "-")) and not text[start].startswith("--- FAIL")
            marks += [(start + first, "body" if is_quoted else role, ()) for first, role, _ in other]
    return marks


def _opens_file(text: list[str], at: int) -> bool:
    if text[at].startswith("--- "):
        return [line[:3] for line in text[at + 1 : at + 3]] == ["+++", "@@ "]
    return text[at].startswith("diff -")


def _hunk(text: list[str], start: int, file: tuple[int, ...], marks: list[Mark]) -> int:
    """Returns its end. A long one is split where the file has a blank line, or between changes."""
    stop = start + 1
    while stop < len(text) and text[stop][:1] in " +-\\" and not _opens_file(text, stop):
        if text[stop].startswith("--- FAIL"):
            break
        stop += 1
    opened = start
    for at in range(start, stop - MIN_LINES) if stop - start > MAX_LINES else ():
        is_break = len(text[at - 1]) <= 1 or text[at - 1][0] == text[at][:1] == " "
        if at - opened >= (MAX_LINES // 2 if is_break else MAX_LINES):
            marks.append((opened := at, "body", (*file, start)))
    return stop
