"""Listings: a few entries at a time, under their folder."""

import re

from jev_tidy.policy.digest.structure.units import Mark, groups

ENTRY = re.compile(
    r"[-dl][-rwxst]{9}|[│ |]*[├└`|][─-]|\s*(?:(?:[\d.]+[KMG]?|[A-Z?]{1,2})\s+)?[\w./@\\~+-]+:?$|\d{6} \w+ "
    r"|[0-9a-f]{7,40} | \S+ +\| +(?:\d|Bin)"
)
_FOLDER = re.compile(r"\S+:$|commit [0-9a-f]{7}")


def split(text: list[str]) -> list[Mark]:
    folders = [at for at, line in enumerate(text) if _FOLDER.match(line)]
    marks: list[Mark] = [(at, "body", ()) for at in groups(text, 0, folders[0] if folders else len(text), 6)]
    opened = -1
    for start, stop in zip(folders, [*folders[1:], len(text)], strict=False):
        marks.append((start, "outline", ()))
        for at in groups(text, start, stop, 6):
            # A folder of one entry shares its unit with the next.
            if opened < 0 or sum(map(bool, text[opened:at])) > 2 or at > start:
                marks.append((opened := at, "body", (start,)))
    return marks
