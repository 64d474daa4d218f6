"""Shortens a text by a rule that a reader can predict, with a mark at each gap."""

import re
from collections.abc import Callable, Iterator
from itertools import accumulate, groupby

from jev_tidy.context.estimate import char_count
from jev_tidy.policy.sizes import LINE_CHARS, NEIGHBOUR_LINES, SHORT_CHARS
from jev_tidy_protocol.marks import gap_mark

MARK_CHARS = len(gap_mark("lines 10000-10000") + "\n")
ERROR = re.compile(
    r"(?:Error|Exception)\b|ERROR|FAIL|FATAL|Traceback|panicked|(?:error|fatal|panic)(?:\[\w+\]| \w+\d)?:"
    r"|[1-9]\d* (?:failed|failing|errors?)\b|^E  |^\s*(?:✗|×|●|not ok )",
    re.MULTILINE,
)
"""How compilers, test runners and runtimes report an error. The bare word is too common in the names of tests."""
_COLOUR = re.compile(r"\x1b\[[\d;]*m")


def excerpt(
    text: str,
    most_chars: int,
    is_wanted: Callable[[str], object] = ERROR.search,
    first_line: int | None = None,
    quote: Callable[[str], str] = str,
) -> tuple[str, int]:
    """The wanted lines with their neighbours, the tail and the head, and how many of the text's characters they hold.

    The three take a line each in turn until `most_chars` is full. `first_line` numbers the gaps of a file's text.
    """
    if char_count(text) <= most_chars:
        return quote(text), char_count(text)
    # A line too long for an excerpt, such as minified code, is taken in pieces.
    longest = min(max(most_chars // 2 - MARK_CHARS, LINE_CHARS // 2), SHORT_CHARS)
    pieces = re.findall(rf"[^\n]{{1,{longest}}}\n?|\n", text)
    rows = range(len(pieces))
    sources = [_around(pieces, is_wanted), reversed(rows), iter(rows)]
    kept: set[int] = set()
    left_chars, margin_chars = most_chars - MARK_CHARS, len(quote(""))
    while sources:
        row = next((row for row in sources[0] if row not in kept), -1)
        gaps = sum(near in rows and near not in kept for near in (row - 1, row + 1)) - 1
        cost = char_count(pieces[row]) + margin_chars + gaps * MARK_CHARS
        source = sources.pop(0)
        if row in rows and cost <= left_chars:
            kept.add(row)
            left_chars -= cost
            sources.append(source)
    runs = [(is_kept, "".join(pieces[row] for row in run)) for is_kept, run in groupby(rows, kept.__contains__)]
    return "\n".join(_marked(runs, first_line, quote)), sum(char_count(run) for is_kept, run in runs if is_kept)


def shortened(text: str, most_chars: int, quote: Callable[[str], str] = str, note: str = "") -> str:
    """Prose or a command without its middle. `note` goes into the mark."""
    if len(text) <= most_chars:
        return quote(text)
    each = max(0, most_chars - MARK_CHARS - len(note)) // 2
    head, tail = re.sub(r"\s+\S{0,30}\Z", "", text[:each]), re.sub(r"\A\S{0,30}\s+", "", text[len(text) - each :])
    mark = gap_mark(f"{len(text) - len(head) - len(tail)} chars{note}")
    return "\n".join(filter(None, (head and quote(head), mark, tail and quote(tail))))


def _around(pieces: list[str], is_wanted: Callable[[str], object]) -> Iterator[int]:
    """The wanted rows and then their neighbours, the nearest first. A line that is repeated counts once."""
    first_rows = {piece: row for row, piece in reversed(list(enumerate(pieces)))}
    wanted = sorted(row for piece, row in first_rows.items() if is_wanted(_COLOUR.sub("", piece)))
    for step in sorted(range(NEIGHBOUR_LINES, -NEIGHBOUR_LINES - 1, -1), key=abs):
        yield from (row + step for row in wanted if 0 <= row + step < len(pieces))


def _marked(runs: list[tuple[bool, str]], first_line: int | None, quote: Callable[[str], str]) -> Iterator[str]:
    starts = accumulate((run.count("\n") for _, run in runs), initial=first_line or 1)
    for at, ((is_kept, run), start) in enumerate(zip(runs, starts, strict=False)):
        lines = run.removesuffix("\n").count("\n") + 1
        if is_kept:
            yield quote(run.removesuffix("\n"))
        elif (at > 0 and not runs[at - 1][1].endswith("\n")) or (at < len(runs) - 1 and not run.endswith("\n")):
            yield gap_mark(f"{char_count(run)} chars")
        elif first_line:
            yield gap_mark(f"lines {start}-{start + lines - 1}" if lines > 1 else f"line {start}")
        else:
            yield gap_mark(f"{lines} lines" if lines > 1 else "1 line")
