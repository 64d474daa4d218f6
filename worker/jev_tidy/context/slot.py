"""One entry of pi's projection, with what the model is shown of it."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from jev_tidy.context.estimate import message_tokens
from jev_tidy.context.messages import blocks_of
from jev_tidy_protocol.edits import Edit, Omit, Replace, Restore
from jev_tidy_protocol.entries import Block, Entry, Message, Replacement

T = TypeVar("T")

_EDITABLE_ROLES = ("user", "assistant", "toolResult", "custom")


class Slot(msgspec.Struct, frozen=True, gc=False):
    entry: Entry
    original: Message | None
    """The entry's message before any edit. None for entries that the model never sees."""
    message: Message | None
    """As the model sees it now."""
    tokens: int
    edits: tuple[Entry, ...] = ()
    """The `context_edit` entries that target this one, oldest first."""

    @classmethod
    def of(cls, entry: Entry) -> "Slot":
        message = _message_of(entry)
        return cls(entry, message, message, message_tokens(message))

    @property
    def id(self) -> str:
        return self.entry.id

    @property
    def role(self) -> str:
        """Empty where the model sees nothing."""
        return self.message.role if self.message else ""

    def after(self, edit: Entry) -> "Slot":
        """This slot once a `context_edit` entry is applied."""
        message = self.original if edit.replacement else None
        if message and edit.replacement and message.role in _EDITABLE_ROLES:
            message = replace(message, content=edit.replacement.content)
        return Slot(self.entry, self.original, message, message_tokens(message), (*self.edits, edit))

    def replacement(self, edit: Edit) -> Replacement | None:
        """What a host writes into the `context_edit` entry for one of the worker's edits."""
        match edit:
            case Omit():
                return None
            case Replace():
                return Replacement(tuple(new_content(edit, blocks_of(self.message), lambda text: Block("text", text))))
            case Restore():
                own = Replacement((self.original and self.original.content) or ())
                return next((earlier.replacement for earlier in self.edits if earlier.id == edit.source_id), own)


def new_content(edit: Replace, shown: Sequence[T], text_block: Callable[[str], T]) -> list[T]:
    return [text_block(part) if isinstance(part, str) else shown[part] for part in edit.parts]


def _message_of(entry: Entry) -> Message | None:
    match entry.type:
        case "message":
            return entry.message
        case "custom_message":
            return Message("custom", entry.content)
        case "branch_summary" if entry.summary:
            return Message("branchSummary", summary=entry.summary)
        case "compaction":
            return Message("compactionSummary", summary=entry.summary)
    return None
