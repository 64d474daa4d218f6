"""One entry of pi's projection, with what the model is shown of it."""

import re
from collections.abc import Callable
from functools import cached_property, wraps
from typing import Any, TypeVar, cast

import msgspec
from msgspec.structs import replace

from jev_tidy.context.estimate import message_tokens
from jev_tidy.context.messages import blocks_of, calls_of, image_count, text_of, utc_date
from jev_tidy_protocol.edits import Edit, Omit, Replace, Restore
from jev_tidy_protocol.entries import Block, Entry, Message, Replacement
from jev_tidy_protocol.marks import NOTE_PATTERN

_EDITABLE_ROLES = ("user", "assistant", "toolResult", "custom")
_NOTE = re.compile(NOTE_PATTERN)


Work = TypeVar("Work", bound=Callable[..., Any])


def once(work: Work) -> Work:
    """Keeps each answer of `work` in the `memo` of its first argument. An answer must never be changed."""

    @wraps(work)
    def remembered(holder: Any, *arguments: Any) -> Any:
        key = (work, *arguments) if arguments else work
        try:
            return holder.memo[key]
        except KeyError:
            return holder.memo.setdefault(key, work(holder, *arguments))

    return cast(Work, remembered)


class Slot(msgspec.Struct, frozen=True, dict=True):
    """An edit makes a new slot, so whatever is worked out from one stays true for as long as the branch holds it."""

    entry: Entry
    original: Message | None
    """The entry's message before any edit. None for entries that the model never sees."""
    message: Message | None
    """As the model sees it now."""
    tokens: int
    edits: tuple[Entry, ...] = ()
    """The `context_edit` entries that target this one, oldest first."""
    claimed: tuple[int, ...] = ()
    """The indexes in `edits` of those that a record of jev-tidy names."""

    @classmethod
    def of(cls, entry: Entry) -> "Slot":
        message = _message_of(entry)
        return cls(entry, message, message, message_tokens(message))

    @cached_property
    def id(self) -> str:
        return self.entry.id

    @cached_property
    def role(self) -> str:
        """Empty where the model sees nothing."""
        return self.message.role if self.message else ""

    @cached_property
    def text(self) -> str:
        return text_of(self.message)

    @cached_property
    def calls(self) -> list[Block]:
        return calls_of(self.message)

    @cached_property
    def images(self) -> int:
        return image_count(self.message)

    @cached_property
    def date(self) -> str:
        return utc_date(self.entry.timestamp)

    @cached_property
    def memos(self) -> dict[int, dict[object, Any]]:
        """What is known of a result together with its call, by the identity of the call, which an edit may replace."""
        return {}

    @cached_property
    def uncut(self) -> "Slot":
        """A slot that shows the source. A result that another removed is empty, for its call was made all the same."""
        message = self.source
        if message is None and self.original and self.original.role == "toolResult":
            message = replace(self.original, content=())
        return Slot(self.entry, self.original, message, message_tokens(message))

    @property
    def foreign_edits(self) -> list[Entry]:
        """Returns the edits that pi or another extension made.

        A record can be lost, so an edit that adds a note is ours too, as is one that brings back a cut of ours.
        """
        foreign: list[Entry] = []
        cuts: list[Message] = []
        source = shown = self.original
        for at, edit in enumerate(self.edits):
            message = self._under(edit)
            notes, is_undo = _count_notes(message), blocks_of(message) == blocks_of(source)
            could_be_ours = notes or is_undo or not message or message.role != "toolResult"
            if not ((at in self.claimed and could_be_ours) or notes > _count_notes(shown) or message in cuts):
                foreign.append(edit)
                source = message
            elif message and not is_undo:
                cuts.append(message)
            shown = message
        return foreign

    @cached_property
    def source(self) -> Message | None:
        """The message without jev-tidy's edits, but with those of others. None if someone else removed it."""
        foreign = self.edits and self.foreign_edits
        return self._under(foreign[-1]) if foreign else self.original

    @cached_property
    def is_cut(self) -> bool:
        """Whether an edit by jev-tidy has shortened or removed it, and has not been undone."""
        message = self.message
        return bool(self.edits and (_count_notes(message) or blocks_of(message) != blocks_of(self.source)))

    def after(self, edit: Entry) -> "Slot":
        """This slot once a `context_edit` entry is applied."""
        message = self._under(edit)
        return replace(self, message=message, tokens=message_tokens(message), edits=(*self.edits, edit))

    def claiming(self) -> "Slot":
        """Returns this slot once a record names it. A record follows its edits, so it means the latest."""
        return replace(self, claimed=(*self.claimed, len(self.edits) - 1))

    def entry_for(self, edit: Edit) -> Entry:
        return Entry("context_edit", target_id=self.id, replacement=self.replacement(edit))

    def _under(self, edit: Entry) -> Message | None:
        if self.original and edit.replacement and self.original.role in _EDITABLE_ROLES:
            return replace(self.original, content=edit.replacement.content)
        return self.original if edit.replacement else None

    def replacement(self, edit: Edit) -> Replacement | None:
        """What a host writes into the `context_edit` entry for one of the worker's edits."""
        match edit:
            case Omit():
                return None
            case Replace():
                shown = blocks_of(self.message)
                return Replacement(tuple(Block("text", it) if isinstance(it, str) else shown[it] for it in edit.parts))
            case Restore():
                own = Replacement((self.original and self.original.content) or ())
                return next((earlier.replacement for earlier in self.edits if earlier.id == edit.source_id), own)


def _count_notes(message: Message | None) -> int:
    """Returns how many blocks have a note as their first line or their last."""
    texts = (block.text for block in blocks_of(message) if block.type == "text")
    return sum(bool(_NOTE.match(text) or _NOTE.match(text, text.rfind("\n") + 1)) for text in texts)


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
