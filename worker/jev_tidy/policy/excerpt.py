"""Shortens a text to its errors, its last lines and the lines that differ from the rest, with a mark at each gap."""

import re
from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import count, pairwise

from jev_tidy.context.estimate import char_count
from jev_tidy_protocol.marks import gap_mark

MARK_CHARS = len(gap_mark("10000 similar lines") + "\n")
ERROR = re.compile(
    r"(?:Error|Exception)\b|ERROR|FAIL|FATAL|Traceback|panicked|(?:error|fatal|panic)(?:\[\w+\]| \w+\d)?:"
    r"|command not found|No such file or directory|Permission denied"
    r"|(?<!\d)[1-9]\d* (?:failed|failing|errors?)\b|^E  |^[ \t]*(?:[✗✕✖×●]|not ok )",
    re.MULTILINE,
)
"""How compilers, test runners, runtimes and shells report an error. The bare word is common in the names of tests."""
_PASSED = re.compile(r"\bPASS(?:ED)?\b|^\s*(?:[✓✔√]|ok\s)|\. ok$")
_ADDRESS = re.compile(r"\w://\w|\b(?=[a-f]*\d)(?=\d*[a-f])[\da-f]{7,}\b")
"""An address, an id or a hash, which the model cannot work out again."""
_PLAIN = re.compile(r'(?<![\w.:/\\@-])(?:[A-Z]{2,}|[^\W\d_][^\W\d_A-Z]+)(?![\w/\\@-]|[.:]\S)|[(){}",;]')
"""The plain words and the punctuation of a line, without its numbers, paths, identifiers, dots and bars."""
_INDENTED = re.compile(r"\s|[-+>|]\s")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")

_MANY_LINES = 8
"""Fewer lines of one kind are a short list, in which each may matter."""
_SAMPLE_CHARS = 1000
"""Many lines of one kind get one sample for each so much room."""
_LONG_LINE_CHARS = 240
"""Most error messages fit in this. A longer line, such as minified code, gets a third of the room at most."""
_LAST_LINES = 4
"""Totals and an exit status take about this many."""
_LOOSE_LINES = 2
"""A frame has this many lines on each side that are not indented, such as a heading or a place."""
_REMEMBERED_CHARS = 30_000
"""The ranking of a longer text takes too much memory to keep."""
_REPEATS = 3
"""An error that recurs with other numbers is shown this often, since those may be other places."""


def excerpt(
    text: str, most_chars: int, is_wanted: Callable[[str], object] = ERROR.search, quote: Callable[[str], str] = str
) -> tuple[str, int]:
    """Returns what tells most within `most_chars`, marks and quoting included, and how much of the text that holds."""
    if char_count(text) <= most_chars and char_count(quote(text)) <= most_chars:
        return quote(text), char_count(text)
    log = _Log(text, is_wanted, quote) if len(text) > _REMEMBERED_CHARS else _remembered_log(text, is_wanted, quote)
    longest_chars = max(_LONG_LINE_CHARS, most_chars // min(len(log.rows) or 1, 3))
    edges = [-1, len(log.lines)]
    kept: dict[int, tuple[str, int]] = {}
    left_chars = most_chars + 1 - char_count(log.gap(*edges)[0])
    for row in dict.fromkeys(log.urgent + log.others(samples=max(1, most_chars // _SAMPLE_CHARS))):
        at = bisect(edges, row)
        before, after = edges[at - 1 : at + 1]
        marks = log.gap(before, row)[0] + log.gap(row, after)[0]
        room_chars = left_chars + char_count(log.gap(before, after)[0]) - char_count(marks) - 1
        # Only the first line gives way to the room. For a later one, a whole line further on is worth more.
        shown, held_chars = _ends(log.lines[row], longest_chars if kept else min(longest_chars, room_chars), quote)
        if held_chars and char_count(shown) <= room_chars:
            edges.insert(at, row)
            kept[row] = f"{shown}\n", held_chars
            left_chars = room_chars - char_count(shown)
        elif left_chars < MARK_CHARS:
            break
    parts = [part for before, after in pairwise(edges) for part in (log.gap(before, after), kept.get(after, ("", 0)))]
    return "".join(shown for shown, _ in parts)[:-1], min(sum(chars for _, chars in parts), char_count(text))


def shortened(text: str, most_chars: int, quote: Callable[[str], str] = str, note: str = "") -> str:
    """Returns prose or a command without its middle. `note` goes into the mark."""
    return _ends(text, most_chars * char_count(text) // max(1, len(text)), quote, note)[0]


def _ends(text: str, most_chars: int, quote: Callable[[str], str], note: str = "") -> tuple[str, int]:
    """Returns the text, without its middle if it is too long, and how much of it that holds."""
    chars = char_count(text)
    if chars <= max(0, most_chars):
        return quote(text), chars + 1
    each = max(0, most_chars - MARK_CHARS - len(note)) * len(text) // chars // 2
    head = re.sub(r"(?<!\s)\s+\S{0,30}\Z", "", text[:each])
    tail = re.sub(r"\A\S{0,30}\s+", "", text[len(text) - each :])
    held_chars = char_count(head + tail)
    mark = gap_mark(f"{chars - held_chars} chars{note}")
    return "\n".join(filter(None, (head and quote(head), mark, tail and quote(tail)))), held_chars


class _Log:
    """Ranks a text's lines. Two are of one kind if both report a pass, or if they differ only in numbers and names."""

    def __init__(self, text: str, is_wanted: Callable[[str], object], quote: Callable[[str], str]) -> None:
        text = text.removesuffix("\n")
        self.lines, self.quote = text.split("\n"), quote
        self.bare = [line.rstrip() for line in _COLOUR.sub("", text).split("\n")]
        self.kinds = ["✓" if _PASSED.search(line) else " ".join(_PLAIN.findall(line)) for line in self.bare]
        self.rows = [row for row, line in enumerate(self.bare) if line]
        self.counts = Counter(self.kinds[row] for row in self.rows)
        self.rare = [row for row in self.rows if not self._is_common(row)]
        self.urgent = self._urgent(is_wanted)

    def _urgent(self, is_wanted: Callable[[str], object]) -> list[int]:
        """Returns the errors with their frames, the addresses and the last lines, taking from each in turn."""
        errors = [row for row in self.rows if is_wanted(self.bare[row])]
        repeats = _places(errors, lambda row: re.sub(r"\d+", "", self.bare[row]))
        places = _places(errors, self.kinds.__getitem__)
        errors = sorted((row for row in errors if repeats[row] < _REPEATS), key=places.__getitem__)
        ranked, stops = list(enumerate(errors)), set(errors)
        for turn, error in enumerate(errors):
            for step in (1, -1):
                ranked += enumerate(self._frame(error, step, stops), start=turn + 2)
        ranked += enumerate([row for row in reversed(self.rare) if _ADDRESS.search(self.bare[row])][:_MANY_LINES])
        ranked += enumerate(row for row in self.rows[: -_LAST_LINES - 1 : -1] if not self._is_common(row))
        return [row for _, row in sorted(ranked, key=lambda pair: pair[0])]

    def others(self, samples: int) -> list[int]:
        """Returns the rare lines and a few samples of the common ones, from both ends inwards."""
        places = _places(self.rows, self.kinds.__getitem__)
        rows = sorted({*self.rare, *(row for row in self.rows if places[row] < samples), *self.rows[-1:]})
        return [row for pair in zip(rows, reversed(rows), strict=True) for row in pair]

    def gap(self, before: int, after: int) -> tuple[str, int]:
        """Returns what stands between two kept rows: a mark, or the lines themselves where they are no longer."""
        length = after - before - 1
        adjective = "similar " if bisect(self.rare, before) == bisect(self.rare, after - 1) else ""
        mark = gap_mark("1 line" if length == 1 else f"{length} {adjective}lines") + "\n"
        lines = self.lines[before + 1 : after] if length < _MANY_LINES else [mark]
        shown = "".join(f"{self.quote(line)}\n" for line in lines)
        return (shown, char_count("".join(lines)) + length) if char_count(shown) <= len(mark) else (mark, 0)

    def _is_common(self, row: int) -> bool:
        return self.counts[self.kinds[row]] >= _MANY_LINES

    def _frame(self, row: int, step: int, stops: set[int]) -> Iterator[int]:
        """Yields the block on one side of an error, the nearest row first."""
        loose_lines = 0
        while 0 <= (row := row + step) < len(self.lines) and row not in stops and self.kinds[row] != "✓":
            if not self.bare[row]:
                continue
            is_loose = not _INDENTED.match(self.bare[row])
            if is_loose:
                loose_lines += 1
            # A run of like lines under an error is its stack, but above it is only the work that went before.
            is_run_above = step < 0 and self.kinds[row] == self.kinds[row - 1]
            if loose_lines > _LOOSE_LINES or (self._is_common(row) and (is_loose or is_run_above)):
                return
            yield row


_remembered_log = lru_cache(128)(_Log)
"""One fold after another excerpts the same outputs, each time at another length."""


def _places(rows: list[int], key: Callable[[int], str]) -> dict[int, int]:
    """Returns for each row how many before it have the same key."""
    counters: defaultdict[str, Iterator[int]] = defaultdict(count)
    return {row: next(counters[key(row)]) for row in rows}
