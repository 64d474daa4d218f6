"""Finds a pattern in texts and quotes the lines around it, as `grep -n -C` would."""

import time
from bisect import bisect
from collections import defaultdict
from itertools import accumulate

import regex  # type: ignore[import-untyped]

from jev_tidy.recall.tool import Refusal

REGEX_S = 2
"""The worker does nothing else meanwhile. The standard library's engine cannot be stopped, and this one can."""
_CONTEXT_LINES = 2
_SIDE_CHARS = 200
"""Of a longer line, such as minified JSON, this much is quoted on each side of a match."""

Span = tuple[int, int]


class Matcher:
    def __init__(self, query: str, is_regex: bool) -> None:
        try:
            self._pattern = regex.compile(query if is_regex else regex.escape(query), regex.I | regex.M)
        except regex.error as error:
            raise Refusal(f"Invalid regular expression: {error}.") from None
        self._deadline = time.monotonic() + REGEX_S if is_regex else None

    def quote(self, text: str, first_number: int) -> str:
        """Returns the numbered lines that match, with those around them. A match may span lines."""
        try:
            left_s = self._deadline and max(0, self._deadline - time.monotonic())
            spans = [match.span() for match in self._pattern.finditer(text, timeout=left_s)]
        except TimeoutError:
            raise Refusal(f"The regex took over {REGEX_S} s. Simplify it, or narrow it with id or path.") from None
        lines = text.split("\n") if spans else []
        starts = [0, *accumulate(len(line) + 1 for line in lines)]
        matched = defaultdict(list)
        for start, end in spans:
            for at in range(bisect(starts, start) - 1, bisect(starts, max(start, end - 1))):
                matched[at].append((start - starts[at], end - starts[at]))
        shown = {at + step for at in matched for step in range(-_CONTEXT_LINES, _CONTEXT_LINES + 1)}
        rows: list[str] = []
        for at, line in enumerate(lines):
            if at in shown:
                if rows and at - 1 not in shown:
                    rows.append("--")
                sign = ":" if at in matched else "-"
                rows.append(f"{at + first_number}{sign} {_clipped(line, matched.get(at, [(0, 0)]))}")
        return "\n".join(rows)


def _clipped(line: str, spans: list[Span]) -> str:
    if len(line) <= 2 * _SIDE_CHARS:
        return line
    parts = []
    done = 0
    for start, end in spans:
        if start - _SIDE_CHARS > done:
            parts.append("…")
            done = start - _SIDE_CHARS
        parts.append(line[done : end + _SIDE_CHARS])
        done = end + _SIDE_CHARS
    return "".join(parts) + ("…" if done < len(line) else "")
