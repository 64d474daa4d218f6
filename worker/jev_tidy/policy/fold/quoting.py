"""Keeps what tools, files and the model wrote from passing for the user's words or for a heading of the fold."""

import re

from jev_tidy.context.messages import first_line
from jev_tidy_protocol.marks import QUOTE

_BREAKS = "\r\v\f\x1c\x1d\x1e\x85\u2028\u2029"
"""Whatever else a reader may take for the end of a line."""
_BREAK = re.compile(f"\r\n|[\n{_BREAKS}]")
_CLOSING = re.compile(r"</\s*summary", re.IGNORECASE)


def quoted(text: str) -> str:
    """`splitlines` knows the same breaks. The dot keeps a last line that is empty."""
    return QUOTE + QUOTE.join(f"{text}.".splitlines(keepends=True))[:-1]


def closing_rows(text: str) -> list[int]:
    """pi puts a fold inside <summary> tags, so such lines are left out. An element that a line opens may close."""
    lines = enumerate(text.split("\n") if _CLOSING.search(text) else ())
    return [row for row, line in lines if len(_CLOSING.findall(line)) > line.partition("</")[0].count("<summary")]


def label(text: str, most_chars: int) -> str:
    """The start of `text`, for a line of the fold's own."""
    start = text.strip()[: most_chars + 1]
    end = _BREAK.search(start) or _CLOSING.search(start)
    return first_line(start, most_chars) if end is None else label(start[: end.start()], most_chars - 1) + "…"
