"""Divides a session into the texts that can be found and recalled: messages, calls and results."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import count
from pathlib import Path

import msgspec
from msgspec.structs import replace

from jev_tidy.context.actions import Read, Shell, action_of, call_input, is_recall
from jev_tidy.context.estimate import as_json
from jev_tidy.context.messages import blocks_of, calls_of, first_line, image_count, text_of
from jev_tidy.context.slot import Slot
from jev_tidy_protocol.entries import Block, Image, Message
from jev_tidy_protocol.marks import CALL_SUFFIX

_KINDS = {"user": "user message", "assistant": "assistant message", "bashExecution": "user's command"}

Key = tuple[str, str | float | None]
"""An entry's id and time, which are the same in each fork that holds a copy."""


class Origin(msgspec.Struct, frozen=True):
    """Where a text is from. The default is the present branch."""

    name: str = ""
    file: Path | None = None
    prefix: str = ""
    """It goes before the ids of another session."""


class Text(msgspec.Struct, frozen=True, gc=False):
    id: str
    origin: Origin
    timestamp: str | float | None
    message: Message | None
    """None where the text is the call itself."""
    call: Block | None
    hide: Callable[[str], str] = str
    """It masks another session's secrets in `subject`, `told` and `parts`."""
    next_id: str = ""
    """Where `linked` has set it, the id of the words that follow someone's words, without a prefix."""
    was_rerun: bool = False

    @property
    def entry_id(self) -> str:
        return self.id.removeprefix(self.origin.prefix).removesuffix(CALL_SUFFIX)

    @property
    def key(self) -> Key:
        return self.entry_id, self.timestamp

    @property
    def role(self) -> str:
        return self.message.role if self.message else ""

    @property
    def is_spoken(self) -> bool:
        return self.role in ("user", "assistant")

    @property
    def time_s(self) -> float:
        """Since the epoch, or 0 where it has no date."""
        stamp = self.timestamp or 0
        with suppress(ValueError, OverflowError, OSError):
            return datetime.fromisoformat(stamp).timestamp() if isinstance(stamp, str) else stamp / 1000
        return 0

    @property
    def is_recall(self) -> bool:
        """Whether it is a call or an answer of recall, which only repeat the rest."""
        return is_recall(self.message.tool_name if self.message else self.kind.removesuffix(" call"))

    @property
    def read(self) -> Read | None:
        """The read that it is the output of, unless that failed."""
        action = action_of(self.call) if self.call and self.message and not self.message.is_error else None
        return action if isinstance(action, Read) else None

    @property
    def first_number(self) -> int:
        """A read's lines have the numbers that they had in their file."""
        return (self.read and self.read.first_line) or 1

    @property
    def kind(self) -> str:
        if self.message is None:
            return f"{self.call and self.call.name} call"
        if self.role == "toolResult":
            return f"{self.message.tool_name} result"
        return _KINDS.get(self.role) or ("summary" if self.message.summary else "extension's message")

    @property
    def subject(self) -> str:
        """What the call was about, or how the message begins. It is masked first and shortened afterwards."""
        return first_line(self.hide(call_input(self.call) if self.call else self.body), 80)

    @property
    def body(self) -> str:
        """The words that a search looks at. A model's calls stand beside their results, and not in its message."""
        if self.role == "bashExecution" and self.message:
            return _as_shown(self.message)
        if self.message:
            return self.message.summary or text_of(self.message)
        return "\n".join(_argument_lines(self.call and self.call.arguments))

    @property
    def told(self) -> str:
        """All of it that leaves its session: the body, masked, and a line for each image."""
        return self.hide(self.body) + "\n[An image is left out.]" * image_count(self.message)

    @property
    def parts(self) -> list[str | Image]:
        """The original, without thinking, which providers want sent back unchanged or not at all."""
        if self.message is None:
            return [f"{self.kind}\n{self.told}"]
        if self.origin.prefix:
            return [self.told]
        parts: list[str | Image] = []
        indexes = count()
        for block in blocks_of(self.message):
            if block.type == "text":
                parts.append(block.text)
            elif block.type == "toolCall":
                parts.append("\n".join([f"{block.name} call", *_argument_lines(block.arguments)]))
            elif block.type == "image":
                parts.append(Image(self.id, next(indexes)))
        return parts or [self.body]

    @property
    def whole(self) -> str:
        return "\n".join(part for part in self.parts if isinstance(part, str))


def texts_of(slots: Iterable[Slot], origin: Origin) -> Iterator[Text]:
    """Yields each call just before its result. Another extension's mask stays in force, and `!!` commands stay out."""
    calls: dict[str, Block] = {}
    for slot in slots:
        message, entry = slot.source, slot.entry
        if slot.original and slot.original.role == "assistant":
            calls = {call.id: call for call in calls_of(message)}
        if message is None or message.exclude_from_context:
            continue
        if call := calls.get(message.tool_call_id) if message.role == "toolResult" else None:
            yield Text(origin.prefix + entry.id + CALL_SUFFIX, origin, entry.timestamp, None, call)
        yield Text(origin.prefix + entry.id, origin, entry.timestamp, message, call)


def linked(texts: Sequence[Text]) -> list[Text]:
    """Returns the texts that a search may find, each with what came of it later."""
    found = []
    next_id = ""
    commands = set()
    for text in reversed(texts):
        if text.is_spoken and text.body.strip():
            found.append(replace(text, next_id=next_id))
            next_id = text.id
        elif text.message and (command := call_input(text.call) if text.call else text.message.command):
            was_rerun = command in commands and (not text.call or isinstance(action_of(text.call), Shell))
            found.append(replace(text, was_rerun=was_rerun))
            commands.add(command)
        else:
            found.append(text)
    return [text for text in reversed(found) if not text.is_recall]


def _argument_lines(value: object, *names: str) -> Iterator[str]:
    """Yields strings raw, so that they can be searched and copied without JSON's escapes."""
    if value and isinstance(value, dict | list):
        for name, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _argument_lines(inner, *names, str(name))
    elif names:
        yield f"{'.'.join(names)}: {value if isinstance(value, str) else as_json(value)}"


def _as_shown(run: Message) -> str:
    """Returns a command of the user's as pi words it for the model."""
    text = f"Ran `{run.command}`\n" + (f"```\n{run.output}\n```" if run.output else "(no output)")
    if run.cancelled:
        text += "\n\n(command cancelled)"
    elif run.exit_code:
        text += f"\n\nCommand exited with code {run.exit_code}"
    if run.full_output_path:
        text += f"\n\n[Output truncated. Full output: {run.full_output_path}]"
    return text
