"""Shortens a text to its errors, its last lines and the lines that differ from the rest, with a mark at each gap."""

import re
from bisect import bisect
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate, pairwise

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
_REASON = re.compile(r"[\w\]]: +\S|^E  ")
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
_REPEATS = 3
"""An error that recurs with other numbers is shown this often, since those may be other places."""


def excerpt(
    text: str, most_chars: int, is_wanted: Callable[[str], object] = ERROR.search, quote: Callable[[str], str] = str
) -> tuple[str, int]:
    """Returns what tells most within `most_chars`, marks and quoting included, and how much of the text that holds."""
    if char_count(text) <= most_chars and char_count(quote(text)) <= most_chars:
        return quote(text), char_count(text)
    log = _Log(text.removesuffix("\n").split("\n"))
    page = _Page(log, most_chars, quote)
    for row in log.telling_rows(is_wanted):
        page.add(row)
    for row in log.other_rows(samples=max(1, most_chars // _SAMPLE_CHARS)):
        if not page.add(row):
            break
    shown, held_chars = page.written()
    return shown, min(held_chars, char_count(text))


def shortened(text: str, most_chars: int, quote: Callable[[str], str] = str, note: str = "") -> str:
    """Returns prose or a command without its middle. `note` goes into the mark."""
    if len(text) <= most_chars:
        return quote(text)
    head, tail = _ends(text, most_chars - MARK_CHARS - len(note))
    mark = gap_mark(f"{len(text) - len(head) - len(tail)} chars{note}")
    return "\n".join(filter(None, (head and quote(head), mark, tail and quote(tail))))


def _ends(text: str, most_chars: int) -> tuple[str, str]:
    each = max(0, most_chars) // 2
    head = re.sub(r"(?<!\s)\s+\S{0,30}\Z", "", text[:each])
    tail = re.sub(r"\A\S{0,30}\s+", "", text[len(text) - each :])
    return head, tail


class _Log:
    """Ranks a text's lines. Two are of one kind if both report a pass, or if they differ only in numbers and names."""

    def __init__(self, lines: list[str]) -> None:
        self.lines = lines
        self.bare = [_COLOUR.sub("", line).rstrip() for line in lines]
        self.rows = [row for row, line in enumerate(self.bare) if line]
        self.passed = {row for row in self.rows if _PASSED.search(self.bare[row])}
        self.kinds = {row: " ".join(_PLAIN.findall(self.bare[row])) for row in self.rows}
        self.kinds |= dict.fromkeys(self.passed, "✓")
        counts = Counter(self.kinds.values())
        self.common = {row for row in self.rows if counts[self.kinds[row]] >= _MANY_LINES}

    def telling_rows(self, is_wanted: Callable[[str], object]) -> list[int]:
        """Returns the errors with their frames, the last lines and the addresses. They take turns, so none starves."""
        errors = self._errors(is_wanted)
        stops = self.passed.union(errors)
        ranked = []
        for turn, error in enumerate(errors):
            ranked.append((turn, error))
            for step in (1, -1):
                ranked += enumerate(self._frame(error, step, stops), start=turn + 2)
        rare = [row for row in reversed(self.rows) if row not in self.common]
        ranked += enumerate([row for row in rare if _ADDRESS.search(self.bare[row])][:_MANY_LINES])
        ranked += enumerate(row for row in self.rows[: -_LAST_LINES - 1 : -1] if row not in self.common)
        return [row for _, row in sorted(ranked, key=lambda pair: pair[0])]

    def other_rows(self, samples: int) -> list[int]:
        """Returns the lines that differ from the rest and samples of the rest, from both ends inwards."""
        places = _places(self.rows, self.kinds.__getitem__)
        rows = [row for row in self.rows[:-1] if row not in self.common or places[row] < samples] + self.rows[-1:]
        return [row for pair in zip(rows, reversed(rows), strict=True) for row in pair][: len(rows)]

    def is_routine(self, gap: range) -> bool:
        return all(row in self.common or not self.bare[row] for row in gap)

    def _errors(self, is_wanted: Callable[[str], object]) -> list[int]:
        """Returns the wanted rows. The first of each kind leads, and so does one that gives a reason."""
        rows = [row for row in self.rows if is_wanted(self.bare[row])]
        repeats = _places(rows, lambda row: re.sub(r"\d+", "", self.bare[row]))
        places = _places(rows, self.kinds.__getitem__)
        rows = [row for row in rows if repeats[row] < _REPEATS]
        return sorted(rows, key=lambda row: (places[row], not _REASON.search(self.bare[row])))

    def _frame(self, error: int, step: int, stops: set[int]) -> Iterator[int]:
        """Yields the block on one side of an error, the nearest row first."""
        loose_lines = 0
        row = error
        while 0 <= (row := row + step) < len(self.lines) and row not in stops:
            if not self.bare[row]:
                continue
            is_loose = not _INDENTED.match(self.bare[row])
            # A run of like lines under an error is its stack, but above it is only the work that went before.
            is_run_above = step < 0 and self.kinds[row] == self.kinds.get(row - 1)
            if row in self.common and (is_loose or is_run_above):
                return
            if is_loose:
                loose_lines += 1
            if loose_lines > _LOOSE_LINES:
                return
            yield row


def _places(rows: Iterable[int], key: Callable[[int], str]) -> dict[int, int]:
    """Returns for each row how many before it have the same key."""
    seen: Counter[str] = Counter()
    places = {}
    for row in rows:
        name = key(row)
        places[row] = seen[name]
        seen[name] += 1
    return places


class _Page:
    """Holds the rows that are kept. A gap that is no longer than its mark is shown instead."""

    def __init__(self, log: _Log, most_chars: int, quote: Callable[[str], str]) -> None:
        self.log = log
        self.quote = quote
        self.quoted = [quote(line) for line in log.lines]
        self.starts = list(accumulate((char_count(line) + 1 for line in self.quoted), initial=0))
        self.longest_chars = max(_LONG_LINE_CHARS, most_chars // min(len(log.rows) or 1, 3))
        self.edges = [-1, len(log.lines)]
        self.kept: dict[int, tuple[str, int]] = {}
        self.left_chars = most_chars + 1 - self._gap_chars(*self.edges)

    def add(self, row: int) -> bool:
        """Keeps a row if there is room, and returns whether it is kept."""
        if row in self.kept:
            return True
        at = bisect(self.edges, row)
        before, after = self.edges[at - 1 : at + 1]
        marks_chars = self._gap_chars(before, row) + self._gap_chars(row, after) - self._gap_chars(before, after)
        room_chars = self.left_chars - marks_chars - 1
        # Only the first line gives way to the room. For a later one, a whole line further on is worth more.
        most_chars = self.longest_chars if self.kept else min(self.longest_chars, room_chars)
        shown, held_chars = self._line(row, most_chars)
        if char_count(shown) > room_chars or not held_chars:
            return False
        self.edges.insert(at, row)
        self.kept[row] = shown, held_chars
        self.left_chars = room_chars - char_count(shown)
        return True

    def written(self) -> tuple[str, int]:
        """Returns the page and how much of the text it holds. A mark says "similar" only if that word has room."""
        parts: list[tuple[str, int]] = []
        spare_chars = self.left_chars
        for before, after in pairwise(self.edges):
            gap = range(before + 1, after)
            if self._gap_chars(before, after) == self.starts[after] - self.starts[before + 1]:
                parts += [(self.quoted[row], char_count(self.log.lines[row]) + 1) for row in gap]
            elif spare_chars >= len("similar ") and self.log.is_routine(gap):
                parts.append((_mark(len(gap), "similar "), 0))
                spare_chars -= len("similar ")
            else:
                parts.append((_mark(len(gap)), 0))
            if after in self.kept:
                parts.append(self.kept[after])
        return "\n".join(shown for shown, _ in parts), sum(chars for _, chars in parts)

    def _line(self, row: int, most_chars: int) -> tuple[str, int]:
        """Returns a line as it is shown, without its middle if it is too long, and how much of it that holds."""
        line = self.log.lines[row]
        if char_count(self.quoted[row]) <= most_chars:
            return self.quoted[row], char_count(line) + 1
        room_chars = most_chars - len(gap_mark(f"{char_count(line)} chars")) - 2 * len(self.quote("\n"))
        head, tail = _ends(line, room_chars * len(line) // char_count(line))
        held_chars = char_count(head + tail)
        mark = gap_mark(f"{char_count(line) - held_chars} chars")
        return "\n".join(filter(None, (head and self.quote(head), mark, tail and self.quote(tail)))), held_chars

    def _gap_chars(self, before: int, after: int) -> int:
        return min(self.starts[after] - self.starts[before + 1], len(_mark(after - before - 1)) + 1)


def _mark(count: int, adjective: str = "") -> str:
    return gap_mark("1 line" if count == 1 else f"{count} {adjective}lines")
