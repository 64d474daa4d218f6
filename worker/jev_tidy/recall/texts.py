"""Divides a session into the texts that can be found: messages, calls and results, as recall returns them."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from jev_tidy.context.actions import RECALL_TOOL
from jev_tidy.context.messages import calls_of, strings_in, text_of
from jev_tidy.context.slot import Slot
from jev_tidy.policy.notes import CALL_SUFFIX
from jev_tidy_protocol.entries import Block, Message

_KINDS = {"user": "user message", "assistant": "assistant message", "bashExecution": "user's command"}

Key = tuple[str, str | float | None]
"""An entry's id and time, which are the same in each fork that holds a copy."""


class Origin(msgspec.Struct, frozen=True):
    """Where a text is from. The default is the present branch."""

    name: str = ""
    file: Path | None = None
    prefix: str = ""
    """It goes before the ids of another session."""
    opening: "Text | None" = None
    """The user's first message, which names another session."""


class Text(msgspec.Struct, frozen=True, gc=False):
    id: str
    origin: Origin
    timestamp: str | float | None
    message: Message | None
    """None where the text is the call itself."""
    call: Block | None

    @property
    def key(self) -> Key:
        return self.id.removeprefix(self.origin.prefix).removesuffix(CALL_SUFFIX), self.timestamp

    @property
    def body(self) -> str:
        if message := self.message:
            return "\n".join(filter(None, [text_of(message), message.summary, message.command, message.output]))
        arguments = self.call and self.call.arguments
        named = arguments.items() if isinstance(arguments, dict) else ()
        numbers = [(name, value) for name, value in named if isinstance(value, int | float)]
        return "\n".join(f"{name}: {value}" for name, value in [*strings_in(arguments), *numbers])

    @property
    def kind(self) -> str:
        if self.message is None:
            return f"{self.call and self.call.name} call"
        if self.message.role == "toolResult":
            return f"{self.message.tool_name} result"
        return _KINDS.get(self.message.role) or ("summary" if self.message.summary else "extension's message")


def texts_of(slots: Iterable[Slot], origin: Origin) -> Iterator[Text]:
    """Another extension's mask stays in force. Thinking, `!!` commands and recall's own answers are left out."""
    calls: dict[str, Block] = {}
    for slot in slots:
        message, entry = slot.source, slot.entry
        if message is None or message.exclude_from_context or message.tool_name == RECALL_TOOL:
            continue
        if message.role == "assistant":
            calls = {call.id: call for call in calls_of(message)}
        if call := calls.get(message.tool_call_id) if message.role == "toolResult" else None:
            yield Text(origin.prefix + entry.id + CALL_SUFFIX, origin, entry.timestamp, None, call)
        yield Text(origin.prefix + entry.id, origin, entry.timestamp, message, call)
