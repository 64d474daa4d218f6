"""Keeps what tools, files and the model wrote from passing for the user's words or for a heading of the fold."""

import re

from jev_tidy.context.messages import first_line
from jev_tidy_protocol.marks import QUOTE

_BREAKS = "\r\v\f\x1c\x1d\x1e\x85\u2028\u2029"
"""Whatever else a reader may take for the end of a line."""
_BREAK = re.compile(f"\r\n|[\n{_BREAKS}]")
_CLOSING = re.compile(r"</\s*summary", re.IGNORECASE)


def quoted(text: str) -> str:
    return QUOTE + _BREAK.sub(rf"\g<0>{QUOTE}", text)


def closes_the_record(line: str) -> bool:
    """pi puts a fold inside <summary> tags, so such a line is left out. An element that the line opens may close."""
    return "</" in line and len(_CLOSING.findall(line)) > line.partition("</")[0].count("<summary")


def label(text: str, most_chars: int) -> str:
    """The start of `text`, for a line of the fold's own."""
    start = text.strip()[: most_chars + 1]
    end = _BREAK.search(start) or _CLOSING.search(start)
    return first_line(start, most_chars) if end is None else label(start[: end.start()], most_chars - 1) + "…"
