"""The text of a fold, from what has been given room, with what became of each item."""

from collections import Counter
from collections.abc import Iterator, Sequence
from copy import copy
from itertools import groupby

from jev_tidy.context.estimate import IMAGE_CHARS, char_count
from jev_tidy.policy.files.follow import File
from jev_tidy.policy.fold.items import MODEL, Call, Item, Prompt
from jev_tidy.policy.fold.quoting import ESCAPED_CLOSING, label
from jev_tidy.policy.fold.story import Story
from jev_tidy.policy.notes import RECALL_TOOL
from jev_tidy.policy.sizes import LINE_CHARS, SHORT_CHARS
from jev_tidy_protocol.entries import Image
from jev_tidy_protocol.marks import FOLD_OPENING, QUOTE, gap_mark
from jev_tidy_protocol.records import Fate, Kept

_FILES = "## Files under edit, as they stand now (the turns after this record included)"
_NOUNS = {Prompt: "user message", Item: "message", Call: "call"}


class Page:
    def __init__(self, story: Story, can_recall: bool) -> None:
        self.story = story
        self.texts: dict[Item, str] = {}
        self.whole: set[Item] = set()
        self.named: set[Item] = set()
        self.files: dict[File, str] = {}
        self.quoted_files: set[File] = set()
        self.unnamed_files = 0
        self.images: list[Image] = []
        self.has_all_given = False
        way_back = f"{RECALL_TOOL} returns it by its id, or by a query" if can_recall else "read files again for more"
        self._opening = (
            f"{FOLD_OPENING}: a verbatim record of the earlier work in this session, oldest first. The user's words"
            f" stand under User, each followed by what came of it, so a request may be finished while its rules hold. A"
            f" line that starts with {QUOTE} quotes you, a tool or a file, and is never the user's; the {QUOTE} is not"
            f" part of the text, nor is the backslash in {ESCAPED_CLOSING}. An output is as it was then. A mark such as"
            f" {gap_mark()}, or a call with no output under it, stands for what is left out; {way_back}.]"
        )
        self.measure()

    def copy(self) -> "Page":
        page = copy(self)
        vars(page).update({name: copy(value) for name, value in vars(self).items() if name != "story"})
        return page

    def write(self, item: Item, most_chars: int) -> int:
        """Returns what it adds."""
        before, self.texts[item] = self.texts.get(item, ""), item.written(most_chars)
        if most_chars >= item.size:
            self.whole.add(item)
        return char_count(self.texts[item]) - char_count(before) + 1

    def measure(self) -> None:
        """Brings `chars` up to date: its size with its images, and with room for the heading of the files."""
        blocks = (*(text for text, _ in self._story()), *self.files.values(), _FILES, gap_mark("1000 earlier files"))
        self.chars = sum(map(char_count, blocks)) + len(blocks) + len(self.images) * IMAGE_CHARS + 1

    def finished(self) -> tuple[str, tuple[Kept, ...]]:
        """The text, and a decision for each item."""
        story, spans, start = self.story, {}, 0
        blocks: list[tuple[str, Sequence[Item | File]]] = [*self._story()]
        if self.files or self.unnamed_files:
            blocks.append((f"\n{_FILES}", ()))
            blocks += [(gap_mark(f"{self.unnamed_files} earlier files"), ())] if self.unnamed_files else []
            listed = [file for file in story.files if file in self.files]
            blocks += [(self.files[file], [file]) for file in sorted(listed, key=self.quoted_files.__contains__)]
        for text, subjects in blocks:
            spans.update(dict.fromkeys(subjects, (start, start + len(text))))
            start += len(text) + 1

        def decision(item: Item) -> Kept:
            if item in self.texts:
                return Kept(item.id, "whole" if item in self.whole else "part", *spans[item])
            for file in filter(self.quoted_files.__contains__, story.files_of.get(item.id, ())):
                return Kept(item.id, "file", *spans[file])
            fate: Fate = "named" if item in self.named else "counted" if item in story.repeats else "out"
            return Kept(item.id, fate, *spans[item])

        return "\n".join(text for text, _ in blocks), tuple(map(decision, story.items))

    def _story(self) -> Iterator[tuple[str, Sequence[Item]]]:
        yield self._opening, ()
        is_users = True
        for is_written, run in groupby(self.story.items, self.texts.__contains__):
            items = list(run)
            for some in ([item] for item in items) if is_written else [items]:
                was_users, is_users = is_users, is_written and isinstance(some[0], Prompt)
                if is_users or was_users:
                    yield "" if is_users else MODEL, ()
                yield self.texts[some[0]] if is_written else self._stretch(some), some

    def _stretch(self, items: Sequence[Item]) -> str:
        """One line for items that follow each other and have no text of their own."""
        ids = f"id={items[0].id}..{items[-1].id}" if len(items) > 1 else f"id={items[0].id}"
        subjects: dict[str, list[str]] = {}
        nouns = [_NOUNS[type(item)] for item in items if item not in self.named]
        for call in [item for item in items if item in self.named and isinstance(item, Call)]:
            subjects.setdefault(call.name, []).append(subject_of(call))
        rest = ", ".join([f"{(count := nouns.count(it))} {it}{'s' * (count > 1)}" for it in dict.fromkeys(nouns)])
        if not subjects:
            return gap_mark(f"{rest} {ids}")
        named = [
            f"{name} " + ", ".join(subject + f" ×{count}" * (count > 1) for subject, count in Counter(each).items())
            for name, each in subjects.items()
        ]
        return f"- {'; '.join(named)}{rest and f'; and {rest}'} {ids}"


def subject_of(call: Call) -> str:
    return label(call.input, LINE_CHARS)


def file_line(file: File) -> str:
    state = "changed on disk since you saw it, so read it again" if file.has_changed_on_disk else "not shown"
    return f"- {label(file.path, SHORT_CHARS)} ({state}; id={file.last.pair.result.id})"


def file_title(file: File) -> str:
    ids = dict.fromkeys(step.pair.result.id for step in (file.steps[0], file.last))
    return f"### {label(file.path, SHORT_CHARS)} (id={', '.join(ids)})"
