"""The text of a fold, from what has been given room, with what became of each piece."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from copy import copy
from typing import NamedTuple

from jev_tidy.context.actions import RECALL_TOOL
from jev_tidy.context.estimate import IMAGE_CHARS, char_count
from jev_tidy.context.slot import once
from jev_tidy.policy.fold.pieces import MODEL, USER, Call, Note, Piece, Prompt, Words
from jev_tidy.policy.fold.quoting import ESCAPED_CLOSING, INPUT_QUOTE
from jev_tidy.policy.fold.story import Story
from jev_tidy_protocol.entries import Image
from jev_tidy_protocol.marks import FOLD_OPENING, MODEL_QUOTE, QUOTE, gap_mark
from jev_tidy_protocol.records import Fate, Kept

_NOUNS: dict[type[Piece], str] = {Prompt: "user message", Words: "message", Call: "call", Note: "note"}


class _Passage(NamedTuple):
    heading: str
    text: str
    pieces: Sequence[Piece] = ()


class Page:
    def __init__(self, story: Story, can_recall: bool) -> None:
        self.story = story
        self.texts: dict[Piece, str] = {}
        self.whole: set[Piece] = set()
        self.named: set[Call] = set()
        self.images: list[Image] = []
        self.standing = ""
        way_back = f"{RECALL_TOOL} returns it by its id, or by a query" if can_recall else "read files again for more"
        self._opening = (
            f"{FOLD_OPENING}: a verbatim record of the earlier work in this session, oldest first. All that stands"
            f" under User is the user's, as typed, and what came of it follows, so a request may be finished while its"
            f" rules hold. Elsewhere a line that starts with {MODEL_QUOTE} is your own words, with {INPUT_QUOTE} your"
            f" input to the call above, and with {QUOTE} what a tool returned or an extension sent."
            f" That first character is not part of the text, nor is the backslash in {ESCAPED_CLOSING}. Files and"
            f" outputs are as they were then. A mark such as {gap_mark()}, or a call with no output under it, stands"
            f" for what is left out; {way_back}.]"
        )
        self.measure()

    def copy(self) -> "Page":
        page = copy(self)
        page.texts, page.whole, page.named = self.texts.copy(), self.whole.copy(), self.named.copy()
        return page

    @property
    def has_all_given(self) -> bool:
        return self.whole.issuperset(self.story.given) and len(self.images) == sum(self.story.images.values())

    def cost(self, piece: Piece, length: int) -> int:
        """Returns about what writing it at that length would add."""
        return 0 if piece in self.whole else max(0, length - len(self.texts.get(piece, "")))

    def write(self, piece: Piece, most_chars: int) -> int:
        """Returns what it adds. A piece never gets shorter."""
        if not self.cost(piece, most_chars):
            return 0
        before = self.texts.get(piece, "")
        self.texts[piece] = piece.written(most_chars)
        if most_chars >= piece.size:
            self.whole.add(piece)
        return char_count(self.texts[piece]) - char_count(before) + 1

    def measure(self) -> None:
        """Brings `chars` up to date, which counts the images too."""
        self.chars = sum(char_count(passage.text) + 1 for passage in self._passages()) + len(self.images) * IMAGE_CHARS

    def finished(self) -> tuple[str, tuple[Kept, ...]]:
        """Returns the text, and what it holds of each entry that is more than a mark."""
        passages = list(self._passages())
        start = 0
        kept: dict[str, Kept] = {}
        for _, text, pieces in passages:
            stop = start + len(text)
            for piece in pieces:
                fate: Fate = "part" if piece in self.texts else "named"
                if piece in self.whole:
                    fate = "whole"
                # A skill has the id of its message.
                if first := kept.get(piece.id):
                    kept[piece.id] = Kept(piece.id, fate if fate == first.fate else "part", first.start, stop)
                else:
                    kept[piece.id] = Kept(piece.id, fate, start, stop)
                for repeat in piece.repeats:
                    kept.setdefault(repeat.id, Kept(repeat.id, "counted", start, stop))
            start = stop + 1
        return "\n".join(passage.text for passage in passages), tuple(kept.values())

    def _passages(self) -> Iterator[_Passage]:
        """Yields the story's passages, with a line wherever the date or the speaker changes."""
        yield _Passage("", self._opening)
        heading = date = ""
        for passage in self._story():
            its_date = (passage.pieces and passage.pieces[0].date) or date
            if its_date != date:
                heading, date = "", its_date
                yield _Passage("", f"\n## {date}")
            if passage.heading != heading and passage.heading:
                yield _Passage("", f"\n{USER}" if passage.heading == USER else passage.heading)
            elif passage.text.startswith(USER):
                yield _Passage("", "")
            heading = passage.heading
            yield passage
        if self.standing:
            yield _Passage("", self.standing)

    def _story(self) -> Iterator[_Passage]:
        """A request that is left out keeps a heading, so that its work does not stand under the one before."""
        start = unseen = 0
        named: list[Call] = []
        for piece in [*sorted({*self.texts, *self.named}, key=lambda piece: piece.index), None]:
            index = piece.index if piece else len(self.story.pieces)
            if unseen < index and (prompts := self.story.indexes_of(Prompt, unseen, index)):
                if start < prompts[0]:
                    yield self._stretch(MODEL, start, prompts[0], named)
                start, named = prompts[-1] + 1, []
                yield self._stretch(USER, prompts[0], start, [])
            unseen = index + 1
            if isinstance(piece, Call) and piece not in self.texts:
                named.append(piece)
                continue
            if start < index:
                yield self._stretch(MODEL, start, index, named)
            start, named = unseen, []
            if piece:
                yield _Passage(piece.heading, self.texts[piece], [piece])

    def _stretch(self, heading: str, start: int, stop: int, named: Sequence[Call]) -> _Passage:
        """Returns one line for pieces that follow each other and have no text of their own."""
        return _Passage(heading, _line(self.story, start, stop, *named), named)


@once
def _line(story: Story, start: int, stop: int, *named: Call) -> str:
    first_id, last_id = story.pieces[start].id, story.pieces[stop - 1].id
    ids = f"id={first_id}" if first_id == last_id else f"id={first_id}..{last_id}"
    counts = {kind: len(story.indexes_of(kind, start, stop)) for kind in _NOUNS}
    counts[Call] -= len(named)
    rest = ", ".join(f"{n} {noun}{'s' if n > 1 else ''}" for kind, noun in _NOUNS.items() if (n := counts[kind]))
    return f"- {_names(named)}{rest and f'; and {rest}'} {ids}" if named else gap_mark(f"{rest} {ids}")


def _names(calls: Sequence[Call]) -> str:
    subjects: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for call in calls:
        subjects[call.name][call.subject] += 1
    return "; ".join(
        f"{name} " + ", ".join(f"{subject} ×{count}" if count > 1 else subject for subject, count in counts.items())
        for name, counts in subjects.items()
    )
