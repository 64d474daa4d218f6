"""One output as lines, of which some are kept and the rest are marked as gaps."""

import re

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
    def __init__(self, text: str, file_lines: range | None) -> None:
        """`file_lines` are the numbers that the text's lines have in their file, if that is known."""
        self.lines = text.split("\n")
        self._rows: list[int] | range = range(len(self.lines))
        self._file_lines = file_lines
        longest = min(max(len(text) // 5, _LONG_LINE_CHARS[0]), _LONG_LINE_CHARS[-1])
        widest_gap = gap_mark(f"{file_lines.stop}-{file_lines.stop}" if file_lines else "")
        if max(map(len, self.lines)) > longest:
            pieces = [_PIECE.findall(line) if len(line) > longest else [line] for line in self.lines]
            self.lines = [piece for line in pieces for piece in line]
            self._rows = [row for row, line in enumerate(pieces) for _ in line]
            widest_gap = max(widest_gap, gap_mark(f"{char_count(text)} chars"), key=len)
        self.sizes = list(map(len if text.isascii() else char_count, self.lines))
        self.gap_chars = len(widest_gap) + 1
        self.kept = bytearray(len(self.lines))
        self.chars = 0
        """No less than the length of the digest as it stands."""

    def cost(self, index: int) -> int:
        """What keeping a line adds to `chars`: it splits a gap in two, shortens one, or closes one."""
        gaps = (index > 0 and not self.kept[index - 1]) + (index + 1 < len(self.kept) and not self.kept[index + 1])
        if not self.chars:
            return self.sizes[index] + gaps * self.gap_chars + len(_UNIT)
        return self.sizes[index] + 1 + (gaps - 1) * self.gap_chars

    def keep(self, index: int) -> int:
        """Returns the cost."""
        cost = self.cost(index)
        self.chars += cost
        self.kept[index] = 1
        return cost

    def narrow_gaps(self, room_chars: int) -> int:
        """Spends room on the shortest gaps first, so that scattered lines join into passages. Returns what it used."""
        before = self.chars
        gaps = [range(*match.span()) for match in _GAP.finditer(self.kept)]
        for gap in sorted(gaps, key=lambda gap: sum(self.sizes[gap.start : gap.stop])):
            for index in gap:
                if self.chars + self.cost(index) > before + room_chars:
                    break
                self.keep(index)
        return self.chars - before

    def render(self) -> tuple[str, int]:
        """The digest, and how many of the output's characters it holds."""
        if not (runs := self._runs()):
            return "", 0
        parts: list[str] = []
        kept_chars, end, unit = 0, 0, _UNIT
        for start, stop in [*runs, (len(self.lines), len(self.lines))]:
            if start > end:
                parts.append(self._gap(end, start, unit))
                unit = "" if _UNIT in parts[-1] else unit
            if stop > start:
                parts.append(self._text(start, stop))
                kept_chars += char_count(parts[-1]) + (stop < len(self.lines) and not self._continues(stop))
            end = stop
        return "\n".join(parts), kept_chars

    def _runs(self) -> list[tuple[int, int]]:
        """The stretches that stay. A gap no longer than its mark is closed."""
        runs: list[tuple[int, int]] = []
        for match in _KEPT_RUN.finditer(self.kept):
            start, stop = match.span()
            if self._is_slight(runs[-1][1] if runs else 0, start):
                start = runs.pop()[0] if runs else 0
            runs.append((start, stop))
        if runs and self._is_slight(runs[-1][1], len(self.lines)):
            runs[-1] = (runs[-1][0], len(self.lines))
        return runs

    def _is_slight(self, start: int, stop: int) -> bool:
        return stop - start + sum(self.sizes[start:stop]) <= self.gap_chars

    def _continues(self, index: int) -> bool:
        return 0 < index < len(self.lines) and self._rows[index] == self._rows[index - 1]

    def _text(self, start: int, stop: int) -> str:
        if isinstance(self._rows, range):
            return "\n".join(self.lines[start:stop])
        return "".join("\n" * (at > start and not self._continues(at)) + self.lines[at] for at in range(start, stop))

    def _gap(self, start: int, stop: int, unit: str) -> str:
        if self._continues(start) or self._continues(stop):
            return gap_mark(f"{char_count(self._text(start, stop))} chars")
        numbers = (self._file_lines or range(0))[self._rows[start] : self._rows[stop - 1] + 1]
        if len(numbers) > 1:
            return gap_mark(f"{unit}{numbers[0]}-{numbers[-1]}")
        return gap_mark(f"{unit.replace('s', '')}{numbers[0]}" if numbers else "")
