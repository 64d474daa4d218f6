"""One text as lines, of which some are kept and the rest are marked as gaps."""

import re
from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import accumulate

from jev_tidy.context.estimate import char_count
from jev_tidy_protocol.marks import gap_mark

_LONG_LINE_CHARS = range(200, 1001)
"""A line is offered in pieces if it is past this range, or within it and would fill most of a digest."""
_UNIT = "lines "
"""Said in the first gap only."""
_PIECE = re.compile(r".{60,160}[,;，。；]|.{60,160}\s|.{1,160}", re.DOTALL)
_KEPT_RUN = re.compile(b"\x01+")
_GAP = re.compile(b"\x00+")


class Excerpt:
    """Its indexes count pieces, which are the text's lines unless one is very long."""

    def __init__(self, text: str, numbers: range | None = None, margin_chars: int = 0) -> None:
        """`numbers` are those of the lines in their file. Each line that is kept costs `margin_chars` more."""
        self._whole, lines = text, text.split("\n")
        self.pieces = lines
        self.starts: list[int] | range = range(len(lines) + 1)
        """For each line, and for the end, the index of its first piece."""
        self._rows: list[int] | range = range(len(lines))
        self._numbers = numbers
        chars = sum(map(len, lines))
        longest = min(max(chars // 5, _LONG_LINE_CHARS[0]), _LONG_LINE_CHARS[-1])
        widest_gap = gap_mark(f"{numbers.stop}-{numbers.stop}" if numbers else "")
        if max(map(len, lines)) > longest:
            split = [_PIECE.findall(line) if len(line) > longest else [line] for line in lines]
            self.pieces = [piece for line in split for piece in line]
            self.starts = [0, *accumulate(map(len, split))]
            self._rows = [row for row, line in enumerate(split) for _ in line]
            widest_gap = max(widest_gap, gap_mark(f"{2 * chars + len(lines)} chars"), key=len)
        self.sizes = [size + 1 + margin_chars for size in map(len if text.isascii() else char_count, self.pieces)]
        self.gap_chars = len(widest_gap) + 1
        self.kept = bytearray(len(self.pieces))
        self.chars = 0
        """No less than the length of the excerpt as it stands."""
        self.withheld: set[int] = set()
        """Pieces that are never shown."""
        self._passing: dict[int, int] = {}

    @cached_property
    def pieces(self) -> list[str]:
        return self._whole.split("\n")

    def put_away(self) -> None:
        """Frees the lines until they are next needed. They take twice the memory of their text."""
        if isinstance(self._rows, range):
            vars(self).pop("pieces", None)

    def withhold(self, rows: Iterable[int]) -> None:
        self.withheld.update(index for row in rows for index in range(self.starts[row], self.starts[row + 1]))

    def count_as_passing(self, rows: range) -> None:
        self._passing |= {self.starts[row]: 1 for row in rows if self.pieces[self.starts[row]].strip()}
        self.gap_chars = max(self.gap_chars, len(gap_mark(f"{len(self.kept)} lines, {len(self.kept)} passing")) + 1)

    def cost(self, span: range) -> int:
        """What keeping `span` adds to `chars`: it splits a gap in two, shortens one, or closes some."""
        kept = self.kept
        start, stop = max(0, span.start - 1), span.stop + 1
        before = kept[start:stop]
        after = (span.start > 0 and not kept[start]) + (span.stop < len(kept) and not kept[span.stop])
        if 1 in before or self.withheld:
            new = [at for at in span if not kept[at] and at not in self.withheld]
            if not new:
                return 0
            after += sum(at in self.withheld for at in span)
            chars, gaps = sum(self.sizes[at] for at in new), after - len(_GAP.findall(before))
        else:
            chars, gaps = sum(self.sizes[span.start : span.stop]), after - 1
        return chars + gaps * self.gap_chars + (0 if self.chars else self.gap_chars + len(_UNIT))

    def keep(self, span: range) -> int:
        """Returns the cost."""
        cost = self.cost(span)
        self.chars += cost
        self.kept[span.start : span.stop] = bytes(at not in self.withheld for at in span)
        return cost

    def narrow_gaps(self, room_chars: int, in_part: bool = False, list_passing: bool = False) -> int:
        """Closes the shortest gaps, so that passages join. Returns what it used."""
        before = self.chars
        gaps = [range(*match.span()) for match in _GAP.finditer(self.kept)]
        for gap in sorted(gaps, key=lambda gap: sum(self.sizes[gap.start : gap.stop])):
            if before and not in_part and self.chars + self.cost(gap) > before + room_chars:
                break
            for index in gap:
                line = range(index, index + 1)
                if self.chars + self.cost(line) > before + room_chars or (index in self._passing and not list_passing):
                    break
                self.keep(line)
        return self.chars - before

    def render(self, quoted: Callable[[str], str] = str) -> tuple[list[str], int]:
        """The passages with the marks between them, and how many of the text's characters they hold."""
        if not (runs := self._runs()):
            return [], 0
        parts: list[str] = []
        kept_chars, end, unit, size = 0, 0, _UNIT, len(self.pieces)
        for start, stop in [*runs, (size, size)]:
            if start > end:
                mark = self._gap(end, start, unit)
                parts.append(mark if len(mark) < sum(self.sizes[end:start]) else gap_mark())
                unit = "" if _UNIT in parts[-1] else unit
            if stop > start:
                text = self._text(start, stop)
                parts.append(quoted(text))
                kept_chars += char_count(text) + (stop < size and not self._continues(stop))
            end = stop
        self.put_away()
        return parts, kept_chars

    def _runs(self) -> list[tuple[int, int]]:
        """The stretches that stay. A gap no longer than its mark is closed."""
        runs: list[tuple[int, int]] = []
        for match in _KEPT_RUN.finditer(self.kept):
            start, stop = match.span()
            if self._is_slight(runs[-1][1] if runs else 0, start):
                start = runs.pop()[0] if runs else 0
            runs.append((start, stop))
        if runs and self._is_slight(runs[-1][1], len(self.pieces)):
            runs[-1] = (runs[-1][0], len(self.pieces))
        return runs

    def _is_slight(self, start: int, stop: int) -> bool:
        return sum(self.sizes[start:stop]) <= self.gap_chars and self.withheld.isdisjoint(range(start, stop))

    def _continues(self, index: int) -> bool:
        return 0 < index < len(self.pieces) and self._rows[index] == self._rows[index - 1]

    def _text(self, start: int, stop: int) -> str:
        if isinstance(self._rows, range):
            return "\n".join(self.pieces[start:stop])
        return "".join("\n" * (at > start and not self._continues(at)) + self.pieces[at] for at in range(start, stop))

    def _gap(self, start: int, stop: int, unit: str) -> str:
        if self._continues(start) or self._continues(stop):
            return gap_mark(f"{char_count(self._text(start, stop))} chars")
        rows = range(self._rows[start], self._rows[stop - 1] + 1)
        if self._passing and (passing := sum(at in self._passing for at in range(start, stop))) > 1:
            return gap_mark(f"{len(rows)} lines, {passing} passing")
        numbers = (self._numbers or range(0))[rows.start : rows.stop]
        if len(numbers) > 1:
            return gap_mark(f"{unit}{numbers[0]}-{numbers[-1]}")
        return gap_mark(f"{unit.replace('s', '')}{numbers[0]}" if numbers else "")
