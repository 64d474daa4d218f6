"""The things that a fold tells of, each of which can be written within any number of characters."""

import re
from collections.abc import Iterator, Sequence

import msgspec

from jev_tidy.context.estimate import as_json
from jev_tidy.context.messages import SKILL_OPENING, arguments_of, call_paths, command_of, first_text, image_count
from jev_tidy.context.projection import Pair
from jev_tidy.policy.excerpt import ERROR, MARK_CHARS, excerpt, shortened
from jev_tidy.policy.files.text import Region
from jev_tidy.policy.fold.quoting import label, quoted
from jev_tidy.policy.sizes import LINE_CHARS, SHORT_CHARS
from jev_tidy_protocol.entries import Block
from jev_tidy_protocol.marks import gap_mark

USER, MODEL = "## User", "## Assistant"
_SENTENCE = re.compile(r"[^\W\d_][^:=(){}\[\]<>|\t]*[.?!:。？！]\s*$")


class Item(msgspec.Struct, kw_only=True, eq=False):
    """By itself, something that the model said."""

    id: str
    position: int
    text: str
    weight: float = 1
    """Its claim on room, beside others of its part and age."""

    @property
    def size(self) -> int:
        """About what it takes whole."""
        return len(self.text) + self.text.count("\n") + 2

    @property
    def least(self) -> int:
        """In less it says nothing, and is left out."""
        return LINE_CHARS

    def written(self, most_chars: int) -> str:
        if most_chars >= self.size:
            return quoted(self.text)
        return shortened(self.text, most_chars * len(self.text) // self.size, quoted, f" id={self.id}")


class Prompt(Item, kw_only=True, eq=False):
    """A message of the user's."""

    images: int = 0
    shown_images: int = 0
    is_cancelled: bool = False
    repeats_skill: bool = False
    """A later message holds the same skill's text."""

    @property
    def size(self) -> int:
        return len(self._heading(self.repeats_skill)) + sum(map(len, self._parts())) + len(MODEL) + 4

    def written(self, most_chars: int) -> str:
        skill, typed = self._parts()
        if most_chars < self.size:
            room_chars = max(0, most_chars - len(self._heading(True)) - len(MODEL) - 4)
            typed = _paste(typed, room_chars)
            skill = skill and _paste(skill, room_chars - len(typed)) + "\n"
        return f"{self._heading(self.repeats_skill or most_chars < self.size)}\n{skill}{typed}"

    def _parts(self) -> tuple[str, str]:
        """pi puts a skill's text before what the user typed with it. The skill gives way first."""
        opening = SKILL_OPENING.match(self.text)
        skill, closing, typed = self.text.rpartition("\n</skill>") if opening else ("", "", self.text)
        return opening[0] + gap_mark() if opening and self.repeats_skill else skill + closing, typed

    def _heading(self, in_part: bool) -> str:
        notes = [
            "cancelled by the user before the reply was finished" if self.is_cancelled else "",
            "in part" if in_part else "",
            f"images: {self.shown_images} of {self.images} follow this record" if self.images else "",
        ]
        return f"{USER} ({'; '.join(filter(None, notes))}; id={self.id})" if any(notes) else USER


class Call(Item, kw_only=True, eq=False):
    """A call with its output as `text`, or a note with no input, such as a summary or an extension's message."""

    name: str
    input: str = ""
    outcome: str = ""
    """Never that it went well: a pipe hides a failure, so only the output can say."""
    count: int = 1
    regions: Sequence[Region] = ()
    """Where the output is a file's text, which part."""

    @property
    def size(self) -> int:
        text_chars = len(self.input) + self.input.count("\n") + len(self.text) + self.text.count("\n") + 4
        return self._frame_chars + text_chars + 2 * MARK_CHARS * bool(self.regions)

    @property
    def least(self) -> int:
        return self._frame_chars + min(len(self.input), LINE_CHARS) + min(len(self.text), LINE_CHARS) + 4

    @property
    def _frame_chars(self) -> int:
        return len(f"- {self.name} ×{self.count} → {self.outcome} id={self.id}")

    def written(self, most_chars: int) -> str:
        input_chars, output_chars = len(self.input), len(self.text)
        if most_chars < self.size:
            room_chars = max(0, most_chars - self._frame_chars - 4)
            input_chars = min(input_chars, max(room_chars // 2, room_chars - output_chars))
            output_chars = room_chars - input_chars
        is_inline = len(self.input.splitlines()) < 2 and len(self.input) <= min(input_chars, SHORT_CHARS)
        title = [self.name, label(self.input, SHORT_CHARS) if is_inline else "", f"×{self.count}" * (self.count > 1)]
        lines = [" ".join(["-", *filter(None, title), *(["→", self.outcome] if self.outcome else []), f"id={self.id}"])]
        if not is_inline:
            lines += [shortened(self.input, input_chars, quoted), *(["its output:"] if self.text else [])]
        if self.regions and most_chars >= self.size:
            lines += with_gaps(self.regions)
        elif self.regions:
            (region,) = self.regions
            text, _ = excerpt(region.text, output_chars - 2 * MARK_CHARS, lambda _: False, region.first_line, quoted)
            lines += [*_gap_before(region, 1), text, *([] if region.is_end else [gap_mark("the rest of the file")])]
        elif self.text:
            lines.append(excerpt(self.text, output_chars, quote=quoted)[0])
        return "\n".join(lines)


def call_item(pair: Pair, is_change: bool) -> Call:
    """What an edit or a write puts into a file stands with that file, so here it has only its path."""
    paths, failed = call_paths(pair.call) if is_change else (), "FAILED" * pair.failed
    return Call(
        id=pair.result.id,
        position=pair.result_position,
        name=label(pair.call.name, LINE_CHARS),
        input=", ".join(paths) if paths else input_of(pair.call),
        text=pair.text.strip("\n").rstrip(),
        outcome=f"{failed}, image".removeprefix(", ") if image_count(pair.result.message) else failed,
    )


def input_of(call: Block) -> str:
    """A command, a lone argument, or each argument after its name. Strings stand as they were typed."""
    arguments = arguments_of(call)
    if (command := command_of(call)) is not None and not call_paths(call):
        return command.strip()
    if call.name == "read" and (path := first_text(arguments, ("path",))):
        return path
    fields = {name: value if isinstance(value, str) else as_json(value) for name, value in arguments.items()}
    if len(fields) == 1:
        return "".join(fields.values()).strip()
    return ", ".join(f"{name}: {value.strip()}" for name, value in fields.items() if value)


def with_gaps(regions: Sequence[Region]) -> Iterator[str]:
    """A file's known parts, with a mark wherever text may be missing: between them, and at both ends."""
    next_line: int | None = 1
    for region in regions:
        yield from _gap_before(region, next_line)
        yield quoted(region.text.removesuffix("\n") if region.is_end else region.text)
        next_line = region.first_line and region.first_line + region.length
    if not (regions[-1].is_end and (regions[-1].first_line or len(regions) == 1)):
        yield gap_mark(f"line {next_line} to the end" if next_line else "the rest of the file")


def _gap_before(region: Region, next_line: int | None) -> list[str]:
    if not (region.first_line and next_line):
        return [gap_mark("other lines")]
    return [gap_mark(f"lines {next_line}-{region.first_line - 1}")] if region.first_line > next_line else []


def _paste(text: str, most_chars: int) -> str:
    """What is asked for stands at the ends, or in a sentence between two pasted parts."""
    if most_chars <= SHORT_CHARS:
        return shortened(text, most_chars)
    return excerpt(text, most_chars, lambda line: _SENTENCE.match(line) or ERROR.search(line))[0]
