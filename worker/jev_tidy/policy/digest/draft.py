"""A text whose excerpt is being chosen, as the passages that it offers."""

import bisect
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

import msgspec

from jev_tidy.policy.digest.excerpt import Excerpt
from jev_tidy.policy.digest.names import COINED, spaced, unchained
from jev_tidy.policy.digest.structure import Unit, structure_of

# What a character is worth, beside about 1.5 for source code whose names all stand nowhere else.
_FAILURE_WORTH = 16
_END_WORTH = 8
_OUTLINE_WEIGHT = 3 * COINED
_MOST_OUTLINE = 30
"""Lines. The rest of a longer outline counts by its names alone."""
_FUNCTION_CHARS, _SPREAD = 5000, 0.7
_PASSAGE_CHARS = 2500
_PART_CHARS = 500
"""A longer unit is offered in parts of this size: minified text, or a failure that dumps a whole page."""


class Title(msgspec.Struct, gc=False):
    """The line that says what an excerpt is of. It is paid for with the first passage."""

    text: str
    shown: bool = False


class Source(msgspec.Struct, frozen=True, gc=False):
    text: str
    care: int
    """How much its lines count beside another source's. 100 is usual."""
    path: str = ""
    command: str = ""
    numbers: range | None = None
    """Of its lines in their file."""
    most_chars: int = 10**9
    """A failure is kept whole even past this."""
    landmarks: float = 1
    """How much its failures, its end and its outline count."""
    heat: Callable[[Sequence[str], Collection[bytes]], float] | None = None
    """From the lines and the names of a passage, what its exact text is worth."""
    changed: Collection[str] = ()
    """The lines that edits have touched, stripped."""
    withheld: Collection[int] = ()
    """The rows that may not be shown."""
    title: Title | None = None


class Passage(msgspec.Struct, gc=False):
    spans: tuple[range, ...]
    """Its headers, then itself."""
    names: tuple[int, ...]
    """By number, since each passage would else hold its own copies."""
    chars: int
    """About what it costs."""
    worth: int
    """Beside that of its names."""
    is_failure: bool = False
    is_changing: bool = False


class Draft:
    def __init__(self, source: Source, margin_chars: int = 0) -> None:
        self.source = source
        lines = source.text.split("\n")
        self.excerpt = Excerpt(source.text, source.numbers, margin_chars)
        structure = structure_of(lines, source.path, source.command)
        self._openers = {unit.headers[-1] for unit in structure.units if unit.headers and structure.kind == "code"}
        has_outline = structure.kind in ("code", "prose") and source.landmarks > 0
        self._units = [unit for unit in structure.units if has_outline or unit.role != "outline"]
        for unit in self._units:
            if unit.role == "passing":
                self.excerpt.count_as_passing(range(unit.start, unit.stop))
        self.excerpt.withhold(source.withheld)
        self.excerpt.put_away()

    def chains(self) -> bytes:
        """Not kept, since they take as much memory as the text."""
        chains = spaced("\n".join(self.excerpt.pieces))
        self.excerpt.put_away()
        return chains

    @property
    def room_chars(self) -> int:
        return self.source.most_chars - self.excerpt.chars

    def passages(self, numbers: Mapping[bytes, int]) -> Iterator[Passage]:
        excerpt, source = self.excerpt, self.source
        chains = spaced("\n".join(excerpt.pieces)).split(b"\n")
        for index in excerpt.withheld:
            chains[index] = b""
        failures = [unit.start for unit in self._units if unit.role == "failure"]
        frame_chars = excerpt.gap_chars + (len(source.title.text) // 2 if source.title else 0)
        functions: dict[int, list[Passage]] = {}
        outline = 0
        for unit in self._units:
            headers = [range(excerpt.starts[row], excerpt.starts[row] + 1) for row in unit.headers]
            outline += unit.role == "outline"
            for order, span in enumerate(() if unit.role == "passing" else self._spans(unit)):
                text = b" ".join(chains[span.start : span.stop])
                names, lines = text.split() + unchained(text).split(), excerpt.pieces[span.start : span.stop]
                chars = sum(excerpt.sizes[span.start : span.stop])
                worth = _landmark_worth(unit, chars, failures, outline) * source.landmarks * source.care / (1 + order)
                wanted = (*set(filter(None, map(numbers.get, names))),)
                passage = Passage((*headers, span), wanted, chars + frame_chars, int(worth), unit.role == "failure")
                if source.heat is None or unit.role == "outline":
                    yield passage
                    continue
                passage.worth += int(source.heat(lines, names))
                passage.is_changing = bool(source.changed) and any(line.strip() in source.changed for line in lines)
                functions.setdefault(self._function_of(unit), []).append(passage)
        excerpt.put_away()
        for blocks in functions.values():
            yield from _as_one(blocks)

    def cost(self, passage: Passage) -> int:
        title = self.source.title
        return sum(map(self.excerpt.cost, passage.spans)) + (len(title.text) + 1 if title and not title.shown else 0)

    def keep(self, passage: Passage) -> int:
        """Returns the cost."""
        return self.show_title() + sum(map(self.excerpt.keep, passage.spans))

    def show_title(self) -> int:
        title = self.source.title
        if title is None or title.shown:
            return 0
        title.shown = True
        return len(title.text) + 1

    def _function_of(self, unit: Unit) -> int:
        """The line that opens the long function which `unit` is a block of, or else its own first line."""
        opened = (row for row in range(unit.start, unit.stop) if row in self._openers)
        return next(opened, unit.headers[-1] if unit.headers and self._openers else unit.start)

    def _spans(self, unit: Unit) -> Iterator[range]:
        excerpt = self.excerpt
        start, stop = excerpt.starts[unit.start], excerpt.starts[unit.stop]
        while stop - start > 1 and not excerpt.pieces[stop - 1].strip():
            stop -= 1
        most_chars = _PASSAGE_CHARS * 2 if unit.role == "failure" else min(_PASSAGE_CHARS, self.source.most_chars)
        if sum(excerpt.sizes[start:stop]) > most_chars:
            chars = 0
            for index in range(start, stop):
                if chars and chars + excerpt.sizes[index] > min(_PART_CHARS, most_chars // 2):
                    yield range(start, index)
                    start, chars = index, 0
                chars += excerpt.sizes[index]
        yield range(start, stop)


def _as_one(blocks: list[Passage]) -> list[Passage]:
    """Where one block of a function is under change, all of it is."""
    changing = [block.worth / block.chars for block in blocks if block.is_changing]
    if changing and sum(block.chars for block in blocks) <= _FUNCTION_CHARS:
        for block in blocks:
            block.is_changing, block.worth = True, max(block.worth, int(_SPREAD * max(changing) * block.chars))
    return blocks


def _landmark_worth(unit: Unit, chars: int, failures: Sequence[int], outline: int) -> float:
    match unit.role:
        case "failure":
            # The first failures tell the cause, and the last how the run ended.
            order = min(bisect.bisect(failures, unit.start), len(failures) - bisect.bisect_left(failures, unit.start))
            return _FAILURE_WORTH * (chars + 60) * 3 / (2 + order)
        case "end":
            return _END_WORTH * (min(chars, _PART_CHARS) + 60)
        case "outline" if outline <= _MOST_OUTLINE:
            return _OUTLINE_WEIGHT
    return 0
