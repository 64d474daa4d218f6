"""Search hits: a few at a time, never of two files unless both have too few to stand alone."""

import re

from jev_tidy.policy.digest.structure.units import MAX_CHARS, MIN_CHARS, MIN_LINES, Mark

_HITS = 6
HIT = re.compile(
    r"(?P<file>[^\s:]{1,200}?\.\w{1,10})(?:[:-]\d+[:-]|:(?!:)|-\s)|(?P<bare>[\w./-]{0,200}[A-Za-z]):\d+:"
    r"|[ *]{0,4}\d{1,7}(?:[:-](?!\d)|[a-z]{2}\|)"
)
_FILE_LINE = re.compile(r"(?:#+ )?[^\s:]*[./][^\s:]*:?$")


def split(text: list[str]) -> list[Mark]:
    marks: list[Mark] = []
    headers: tuple[int, ...] = ()
    file, count, chars, is_named = None, 0, 0, False
    for at, line in enumerate(text):
        if not line or line == "--":
            continue
        hit = HIT.match(line)
        name = hit and (hit["file"] or hit["bare"])
        was_named, is_named = is_named, not hit and bool(_FILE_LINE.match(line[:200]))
        is_named = is_named and at + 1 < len(text) and bool(HIT.match(text[at + 1]))
        if is_named or name:
            headers = (at,) if is_named else ()
        is_break = name != file or text[at - 1] in ("", "--") or count >= _HITS
        is_enough = count >= MIN_LINES or chars >= MIN_CHARS
        if not marks or is_named or (not was_named and is_enough and (is_break or chars + len(line) > MAX_CHARS)):
            marks.append((at, "body", headers))
            count = chars = 0
        if is_named:
            marks.append((at, "outline", ()))
        file, count, chars = name, count + 1, chars + len(line)
    return marks
