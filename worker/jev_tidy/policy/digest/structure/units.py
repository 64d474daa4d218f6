"""The units of a text. A splitter says only where each begins, so that no line is left out or held twice."""

from collections.abc import Iterator, Sequence
from typing import Literal

import msgspec

Role = Literal["failure", "end", "outline", "body", "passing"]
Kind = Literal["code", "log", "search", "diff", "json", "prose", "listing"]
Mark = tuple[int, Role, tuple[int, ...]]
"""A unit's first line, role and headers. An outline is that one line. Any other runs until the next one begins."""

MIN_LINES, MIN_CHARS = 3, 400
"""A unit under both says too little alone."""
MAX_LINES, MAX_CHARS = 30, 1500
"""A unit over either is split where its kind allows."""
_SLACK = {"body": 2, "failure": 4}
"""At this many times those limits it is split anywhere, since no budget would take it whole."""


class Unit(msgspec.Struct, frozen=True, gc=False):
    start: int
    stop: int
    role: Role
    headers: tuple[int, ...] = ()
    """Earlier lines without which it would pass for something else: a signature, a file's name, a heading."""


class Structure(msgspec.Struct, frozen=True):
    kind: Kind
    units: list[Unit]


def groups(text: Sequence[str], start: int, stop: int, most: int = 5) -> Iterator[int]:
    """Where each group of a few lines begins: after a blank line if there is one, and else between indented entries."""
    count = chars = indent = 0
    for at in range(start, stop):
        if not (line := text[at]):
            continue
        depth = len(line) - len(line.lstrip())
        is_break = not text[at - 1] or (count >= most and depth <= indent) or count >= 2 * most
        if not count or chars + len(line) > MAX_CHARS or (is_break and min(count, stop - at) >= MIN_LINES):
            yield at
            count, chars, indent = 0, 0, depth
        count, chars = count + 1, chars + len(line)


def units_of(lines: Sequence[str], marks: list[Mark]) -> list[Unit]:
    units = [Unit(at, at + 1, role, headers) for at, role, headers in marks if role == "outline"]
    spans = [mark for mark in marks if mark[1] != "outline"] or [(0, "body", ())]
    start = 0
    for (_, role, headers), stop in zip(spans, [*(mark[0] for mark in spans[1:]), len(lines)], strict=True):
        first, start = start, stop
        while first < stop and not lines[first].strip():
            first += 1
        while first < stop and not lines[stop - 1].strip():
            stop -= 1
        if first < stop:
            units += _pieces(lines, first, stop, role, headers)
    units.sort(key=lambda unit: unit.start)
    return units


def _pieces(lines: Sequence[str], start: int, stop: int, role: Role, headers: tuple[int, ...]) -> list[Unit]:
    starts = [start]
    slack = _SLACK.get(role)
    if slack and (stop - start > slack * MAX_LINES or sum(map(len, lines[start:stop])) > slack * MAX_CHARS):
        starts = [start + at for at in groups([line.rstrip() for line in lines[start:stop]], 0, stop - start, 15)]
        headers = (*headers, start) if role == "failure" else headers
    elif not headers or headers[-1] < start:
        return [Unit(start, stop, role, headers)]
    return [
        Unit(first, last, role, tuple(at for at in headers if at < first))
        for first, last in zip(starts, [*starts[1:], stop], strict=True)
    ]
