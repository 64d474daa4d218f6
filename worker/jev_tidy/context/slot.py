"""One entry of pi's projection, with what the model is shown of it."""

import msgspec
from msgspec.structs import replace

from jev_tidy.context.estimate import message_tokens
from jev_tidy.context.messages import blocks_of, text_of
from jev_tidy_protocol.edits import Edit, Omit, Replace, Restore
from jev_tidy_protocol.entries import Block, Entry, Message, Replacement
from jev_tidy_protocol.marks import CUT_OPENING, CX_CUT_OPENING

_EDITABLE_ROLES = ("user", "assistant", "toolResult", "custom")
_OPENINGS = (CUT_OPENING, CX_CUT_OPENING)


class Slot(msgspec.Struct, frozen=True, gc=False):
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

    @property
    def id(self) -> str:
        return self.entry.id

    @property
    def role(self) -> str:
        """Empty where the model sees nothing."""
        return self.message.role if self.message else ""

    @property
    def foreign_edits(self) -> list[Entry]:
        """Those that pi or another extension made. The first edit with a note is ours even if its record is lost."""
        noted = next((at for at, edit in enumerate(self.edits) if _has_note(self._under(edit))), None)
        return [edit for at, edit in enumerate(self.edits) if at not in self.claimed and at != noted]

    @property
    def source(self) -> Message | None:
        """The message without jev-tidy's edits, but with those of others. None if someone else removed it."""
        foreign = self.edits and self.foreign_edits
        return self._under(foreign[-1]) if foreign else self.original

    @property
    def is_cut(self) -> bool:
        """Whether an edit by jev-tidy has shortened or removed it, and has not been undone."""
        return bool(self.edits) and (_has_note(self.message) or blocks_of(self.message) != blocks_of(self.source))

    def after(self, edit: Entry) -> "Slot":
        """This slot once a `context_edit` entry is applied."""
        message = self._under(edit)
        return replace(self, message=message, tokens=message_tokens(message), edits=(*self.edits, edit))

    def claiming(self) -> "Slot":
        """This slot once a record names it. A record follows its edits, so it means the latest that is unclaimed."""
        unclaimed = [at for at in range(len(self.edits)) if at not in self.claimed]
        return replace(self, claimed=(*self.claimed, *unclaimed[-1:]))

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


def _has_note(message: Message | None) -> bool:
    """A note is the first line or the last."""
    text = text_of(message)
    return text.startswith(_OPENINGS) or text.startswith(_OPENINGS, text.rfind("\n") + 1)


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
