"""Keeps what tools, files and the model wrote from passing for another's words or for a heading of the fold."""

import re
from functools import partial

from jev_tidy_protocol.marks import MODEL_QUOTE, QUOTE

INPUT_QUOTE = ":"
ESCAPED_CLOSING = r"<\/summary"
_TAG = re.compile(r"<(/\s*)?summary", re.IGNORECASE)


def quoted(text: str, margin: str = QUOTE) -> str:
    """Puts `margin` after whatever a reader may take for a line's end. The dot keeps an empty last line."""
    return margin + margin.join(f"{_escaped(text)}.".splitlines(keepends=True))[:-1]


quoted_words = partial(quoted, margin=MODEL_QUOTE)
quoted_input = partial(quoted, margin=INPUT_QUOTE)


def quoted_size(text: str) -> int:
    """Returns about what the text takes once it is quoted, with the end of its last line."""
    return len(text) + text.count("\n") + 2


def label(text: str, most_chars: int) -> str:
    """The start of `text`, for a line of the fold's own."""
    text = text.strip()
    line = "".join(text[:most_chars].splitlines()[:1])
    return _escaped(line) + ("" if line == text else "…")


def _escaped(text: str) -> str:
    """pi puts a fold inside <summary> tags, which no quoted text may close. One that the text opens, it may."""
    depth = 0

    def escape(tag: re.Match[str]) -> str:
        nonlocal depth
        if tag[1] and depth == 0:
            return "<\\" + tag[0][1:]
        depth += -1 if tag[1] else 1
        return tag[0]

    return _TAG.sub(escape, text) if "</" in text else text
