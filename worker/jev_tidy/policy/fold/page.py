"""The text of a fold, from what has been given room, with what became of each item."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from copy import copy
from typing import NamedTuple

from jev_tidy.context.actions import RECALL_TOOL
from jev_tidy.context.estimate import IMAGE_CHARS, char_count
from jev_tidy.context.messages import utc_date
from jev_tidy.policy.fold.items import MODEL, USER, Call, Item, Note, Prompt, Words
from jev_tidy.policy.fold.quoting import ESCAPED_CLOSING, INPUT_QUOTE
from jev_tidy.policy.fold.story import Story
from jev_tidy_protocol.entries import Image
from jev_tidy_protocol.marks import FOLD_OPENING, MODEL_QUOTE, QUOTE, gap_mark
from jev_tidy_protocol.records import Fate, Kept

_NOUNS: dict[type[Item], str] = {Prompt: "user message", Words: "message", Call: "call", Note: "note"}


class _Passage(NamedTuple):
    heading: str
    text: str
    items: Sequence[Item] = ()


class Page:
    def __init__(self, story: Story, can_recall: bool) -> None:
        self.story = story
        self.texts: dict[Item, str] = {}
        self.whole: set[Item] = set()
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

    def cost(self, item: Item, length: int) -> int:
        """Returns about what writing it at that length would add."""
        return 0 if item in self.whole else max(0, length - len(self.texts.get(item, "")))

    def write(self, item: Item, most_chars: int) -> int:
        """Returns what it adds. An item never gets shorter."""
        if not self.cost(item, most_chars):
            return 0
        before, self.texts[item] = self.texts.get(item, ""), item.written(most_chars)
        if most_chars >= item.size:
            self.whole.add(item)
        return char_count(self.texts[item]) - char_count(before) + 1

    def measure(self) -> None:
        """Brings `chars` up to date, which counts the images too."""
        self.chars = sum(char_count(passage.text) + 1 for passage in self._passages()) + len(self.images) * IMAGE_CHARS

    def finished(self) -> tuple[str, tuple[Kept, ...]]:
        """Returns the text, and what it holds of each entry that is more than a mark."""
        passages, start = list(self._passages()), 0
        kept: dict[str, Kept] = {}
        for _, text, items in passages:
            stop = start + len(text)
            for item in items:
                fate: Fate = "whole" if item in self.whole else "part" if item in self.texts else "named"
                # A skill has the id of its message.
                if first := kept.get(item.id):
                    kept[item.id] = Kept(item.id, fate if fate == first.fate else "part", first.start, stop)
                else:
                    kept[item.id] = Kept(item.id, fate, start, stop)
                for repeat in item.repeats:
                    kept.setdefault(repeat.id, Kept(repeat.id, "counted", start, stop))
            start = stop + 1
        return "\n".join(passage.text for passage in passages), tuple(kept.values())

    def _passages(self) -> Iterator[_Passage]:
        """Yields the story's passages, with a line wherever the date or the speaker changes."""
        yield _Passage("", self._opening)
        heading = date = ""
        for passage in self._story():
            its_date = (passage.items and utc_date(passage.items[0].stamp)) or date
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
        for item in [*sorted({*self.texts, *self.named}, key=lambda item: item.index), None]:
            index = item.index if item else len(self.story.items)
            if prompts := [it.index for it in self.story.items[unseen:index] if isinstance(it, Prompt)]:
                first, last = prompts[0], prompts[-1]
                yield from self._stretch(MODEL, start, first, named)
                yield from self._stretch(USER, first, last + 1, [])
                start, named = last + 1, []
            unseen = index + 1
            if isinstance(item, Call) and item not in self.texts:
                named.append(item)
                continue
            yield from self._stretch(MODEL, start, index, named)
            start, named = unseen, []
            if item:
                yield _Passage(item.heading, self.texts[item], [item])

    def _stretch(self, heading: str, start: int, stop: int, named: Sequence[Call]) -> Iterator[_Passage]:
        """Yields one line for items that follow each other and have no text of their own."""
        items = self.story.items[start:stop]
        if not items:
            return
        ids = f"id={items[0].id}" if items[0].id == items[-1].id else f"id={items[0].id}..{items[-1].id}"
        counts = Counter(map(type, items))
        counts[Call] -= len(named)
        rest = ", ".join(f"{n} {noun}{'s' if n > 1 else ''}" for kind, noun in _NOUNS.items() if (n := counts[kind]))
        if named:
            yield _Passage(heading, f"- {_names(named)}{rest and f'; and {rest}'} {ids}", named)
        else:
            yield _Passage(heading, gap_mark(f"{rest} {ids}"))


def _names(calls: Sequence[Call]) -> str:
    subjects: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for call in calls:
        subjects[call.name][call.subject] += 1
    return "; ".join(
        f"{name} " + ", ".join(f"{subject} ×{count}" if count > 1 else subject for subject, count in counts.items())
        for name, counts in subjects.items()
    )
