"""The things that a fold tells of, and how each is written within a number of characters."""

import re
from collections.abc import Container
from typing import Any

import msgspec

from jev_tidy.context.actions import call_input, told_arguments
from jev_tidy.policy.excerpt import ERROR, MARK_CHARS, excerpt, shortened
from jev_tidy.policy.fold.quoting import label, quoted, quoted_input, quoted_size, quoted_words
from jev_tidy.policy.sizes import LINE_CHARS, PASTE_CHARS, SHORT_CHARS
from jev_tidy_protocol.entries import Block
from jev_tidy_protocol.marks import gap_mark

USER, MODEL = "## User", "## Assistant"
FAILED = "FAILED"
_READ_AGAIN = "read this again before you follow it"
_ASKS_OR_FAILS = re.compile(r"^[^\W\d_][^:=(){}\[\]<>|\t]*[.?!:。？！]\s*$|" + ERROR.pattern)
"""What is asked for stands at the ends of a paste, or in a sentence between two pasted parts."""
_LIKE_A_HEADING = re.compile(r"^## (?:User|Assistant|Extension|Skill|Summary|Where the work|\d{4}-)", re.MULTILINE)


class Piece(msgspec.Struct, kw_only=True, eq=False):
    id: str
    text: str
    index: int = 0
    """Its place in the story."""
    date: str = ""
    weight: float = 1
    """Its claim on room, beside others of its part and age."""
    repeats: list["Piece"] = []
    """The earlier pieces that are just the same, and for which it stands."""
    heading: str = ""
    """The one that it stands under, or empty if it brings its own."""
    is_instruction: bool = False

    @property
    def frame_chars(self) -> int:
        """What its own heading or title takes."""
        return 0

    @property
    def size(self) -> int:
        """About what it takes whole."""
        return self.frame_chars + quoted_size(self.text)

    @property
    def least(self) -> int:
        """In less than this it says nothing, and is left out."""
        return min(self.size, self.frame_chars + LINE_CHARS)

    @property
    def is_divisible(self) -> bool:
        """Whether a part of its text may stand without the rest."""
        return not self.is_instruction

    def written(self, most_chars: int) -> str:
        raise NotImplementedError

    def output(self, most_chars: int) -> str:
        """Returns its text, quoted: whole, as an excerpt, or as a mark."""
        if quoted_size(self.text) <= most_chars:
            return quoted(self.text)
        return excerpt(self.text, most_chars, quote=quoted)[0] if self.is_divisible else self._left_out(self.text)

    def _left_out(self, text: str) -> str:
        return gap_mark(f"{len(text)} chars: {_READ_AGAIN}" if self.is_instruction else f"{len(text)} chars")

    @property
    def times(self) -> str:
        return f"×{len(self.repeats) + 1}" if self.repeats else ""


class Words(Piece, kw_only=True):
    """Something that the model said."""

    heading: str = MODEL

    @property
    def least(self) -> int:
        """A line at each end. A shorter remark needs the same claim, or the emptiest would be the last to go."""
        return 2 * LINE_CHARS

    def written(self, most_chars: int) -> str:
        return shortened(self.text, most_chars * len(self.text) // self.size, quoted_words, f" id={self.id}")


class Prompt(Piece, kw_only=True):
    """A message of the user's. One that was typed is whole or out, and only a paste is excerpted."""

    images: int = 0
    shown_images: int = 0
    is_cancelled: bool = False

    @property
    def size(self) -> int:
        return len(self._heading(self.text)) + len(self.text) + len(MODEL) + 3

    @property
    def least(self) -> int:
        return SHORT_CHARS if self.is_divisible else self.size

    @property
    def is_divisible(self) -> bool:
        return len(self.text) > PASTE_CHARS

    def written(self, most_chars: int) -> str:
        text = self.text
        if most_chars < self.size and self.is_divisible:
            text, _ = excerpt(text, most_chars - (self.size - len(text)) - MARK_CHARS, _ASKS_OR_FAILS.search)
        return f"{self._heading(text)}\n{text}"

    def _heading(self, shown: str) -> str:
        notes = []
        if self.is_cancelled:
            notes.append("cancelled by the user before the reply was finished")
        if self.repeats:
            notes.append(f"sent {len(self.repeats) + 1} times")
        if shown != self.text:
            notes.append("in part")
        if self.images:
            notes.append(f"images: {self.shown_images} of {self.images} follow this record")
        if _LIKE_A_HEADING.search(shown):
            notes.append(f"all of the next {len(shown.splitlines())} lines, headings included")
        return f"{USER} ({'; '.join(notes)}; id={self.id})" if notes else USER


class Note(Piece, kw_only=True):
    """An extension's message, a summary of pi's, or a skill that the user invoked."""

    source: str

    @property
    def frame_chars(self) -> int:
        return len(f"## {self.source} {self.times} (id={self.id})\n{MODEL}")

    def written(self, most_chars: int) -> str:
        text = self.output(most_chars - self.frame_chars)
        return " ".join(filter(None, ["##", self.source, self.times, f"(id={self.id})\n{text}"]))


class Call(Piece, kw_only=True):
    """A call, with its output as `text`."""

    name: str
    input: str
    paths: str = ""
    """The files that it changed."""
    outcome: str = ""
    """Never that it went well: a pipe hides a failure, so only the output can say."""
    heading: str = MODEL
    is_command: bool = False
    is_report: bool = False
    """What it found matters more than how it was asked."""
    memo: dict[object, Any] = {}
    """What is the same in every fold. Each has its own copy of the call, and all of those share this."""
    is_look: bool = False
    """Its output shows what was there, so a part of it could be taken for the whole."""

    @property
    def size(self) -> int:
        return self.frame_chars + quoted_size(self.input) + quoted_size(self.text)

    @property
    def least(self) -> int:
        return min(self.size, self.frame_chars + min(len(self.input), LINE_CHARS) + LINE_CHARS)

    @property
    def is_divisible(self) -> bool:
        return not (self.is_look or self.is_instruction or self.paths)

    @property
    def size_with_input(self) -> int:
        """What it takes with all of its input, and a short excerpt of its output."""
        return min(self.size, self.frame_chars + 2 * max(quoted_size(self.input), SHORT_CHARS))

    @property
    def subject(self) -> str:
        return label(self.paths or self.input, LINE_CHARS)

    @property
    def frame_chars(self) -> int:
        return len(f"- {self.name} {self.paths} {self.times} → {self.outcome} id={self.id}")

    def title(self, subject: str) -> str:
        outcome = self.outcome and f"→ {self.outcome}"
        return " ".join(filter(None, ["-", self.name, subject, self.times, outcome, f"id={self.id}"]))

    def written(self, most_chars: int) -> str:
        room_chars = max(0, most_chars - self.frame_chars)
        input_chars = min(room_chars // 2, SHORT_CHARS) if self.is_report else room_chars // 2
        input_chars = min(quoted_size(self.input), max(input_chars, room_chars - quoted_size(self.text)))
        if self.paths:  # A part of what was written could be taken for the file too.
            text = quoted_input(self.input) if len(self.input) <= input_chars else self._left_out(self.input)
            lines = [self.title(label(self.paths, SHORT_CHARS)), text]
        elif len(self.input.splitlines()) < 2 and len(self.input) <= min(input_chars, SHORT_CHARS):
            lines = [self.title(label(self.input, SHORT_CHARS))]
        elif self.is_instruction and not self.is_look and len(self.input) > input_chars:  # Such as a list of tasks.
            lines = [self.title(""), self._left_out(self.input)]
        else:
            lines = [self.title(""), shortened(self.input, input_chars, quoted_input)]
        if self.text:
            lines.append(self.output(room_chars - input_chars))
        return "\n".join(lines)


def input_of(call: Block, paths: Container[str] = (), with_old_text: bool = True) -> str:
    """Returns the call's main argument, and each other one after its name, less `paths`. Strings stand as typed."""
    main = call_input(call)
    told = told_arguments(call, "" if with_old_text else gap_mark())
    fields = [(name, value) for name, value in told if value not in paths]
    if len(fields) == 1 and not paths:
        return fields[0][1].strip()
    fields.sort(key=lambda field: field[1] != main)
    parts = [value.strip() if value == main else f"{name}: {value}" for name, value in fields]
    return ("\n" if any("\n" in part for part in parts) else ", ").join(parts)
