"""Prose and Markdown: by paragraph, list, table or fence, under their heading."""

import re

from jev_tidy.policy.digest.structure.units import MAX_CHARS, MAX_LINES, MIN_CHARS, MIN_LINES, Mark

HEADING = re.compile(r"#{1,6} \S")
FENCE = re.compile(r"\s*(`{3,}|~{3,}(?!~))([^`]*)$")
_UNDERLINE = re.compile(r"(?:={3,}|-{3,})$")
_ITEM = re.compile(r" ?(?:[-*+] |\d+[.)] |\|)")


def split(text: list[str]) -> list[Mark]:
    marks: list[Mark] = [(0, "body", ())]
    heading: tuple[int, ...] = ()
    table: tuple[int, ...] = ()
    fence, count, chars, last = _open_fence(text), 0, 0, ""
    for at, line in enumerate(text):
        if not line:
            continue
        after_gap = not at or not text[at - 1]
        is_underlined = after_gap and at + 1 < len(text) and _UNDERLINE.match(text[at + 1])
        is_heading = not fence and (HEADING.match(line) or is_underlined)
        table = (table or (at,)) if line[0] == "|" else ()
        is_long = count >= MAX_LINES // 2 or chars >= MAX_CHARS // 2
        is_enough = count >= MIN_LINES or chars >= MIN_CHARS
        if is_heading:
            heading = (at,)
            marks.append((at, "outline", ()))
            is_break = not HEADING.match(last)
        elif fence:
            is_break = after_gap and count >= MAX_LINES
        elif after_gap:
            is_break = is_long or (is_enough and not last.endswith(":") and line[0] not in " \t")
        else:
            is_break = is_long and bool(_ITEM.match(line))
        if is_break and count:
            marks.append((at, "body", heading + table))
            count = chars = 0
        elif is_heading:
            marks.append((next(mark[0] for mark in reversed(marks) if mark[1] == "body"), "body", heading))
        if found := FENCE.match(line):
            fence = found[1] if not fence else "" if found[1].startswith(fence) and not found[2] else fence
        count, chars, last = count + 1, chars + len(line), line
    return marks


def _open_fence(text: list[str]) -> str:
    """A read may begin inside a fence. Its first fence line then names no language, and has a blank line after it."""
    for at, line in enumerate(text):
        if found := FENCE.match(line):
            return found[1] if not found[2] and at and text[at - 1] and text[at + 1 : at + 2] == [""] else ""
    return ""
