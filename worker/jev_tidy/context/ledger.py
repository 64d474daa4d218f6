"""What jev-tidy must remember of a branch past pi's summaries, rebuilt from the entries themselves."""

import copy
from collections.abc import Sequence
from typing import Any, TypeVar

import msgspec

from jev_tidy.context.estimate import provider_tokens
from jev_tidy.context.messages import own_words
from jev_tidy_protocol.entries import Entry, Message
from jev_tidy_protocol.records import HELD_TYPE, MARK_TYPE, RECORD_TYPES, Custom, Held, Mark, Record

T = TypeVar("T")

_MOST_PROMPTS = 16
"""Distinct ones, so a run of "continue" and "ok" cannot push the task out."""


class Saving(msgspec.Struct, frozen=True, gc=False):
    """What one pass took out of the context."""

    tokens: int = 0
    items: int = 0
    messages: int = 0

    def __add__(self, other: "Saving") -> "Saving":
        return Saving(self.tokens + other.tokens, self.items + other.items, self.messages + other.messages)


class Ledger:
    def __init__(self) -> None:
        self.turns = 0
        self.newest_id = ""
        """Of a message."""
        self.recorded_id = ""
        """The newest message when the last record was written."""
        self.task_id = ""
        """Of the user's latest message."""
        self.prompts: list[str] = []
        """The user's first words, then the latest."""
        self.held: Held | None = None
        self.hidden_tokens_at_response = 0
        """What a held plan kept out of the request that the provider last counted."""
        self.saved = Saving()
        self._savings: dict[str, Saving] = {}
        self.pinned_ids: set[str] = set()
        self.pinned_paths: list[str] = []
        self.halted_models: set[str] = set()
        self.settings: dict[str, Any] = {}

    @property
    def hidden_tokens(self) -> int:
        return self.held.freed_tokens if self.held else 0

    @property
    def is_pending(self) -> bool:
        return self.held is not None and self.held.until == "commit"

    def append(self, entry: Entry) -> None:
        if entry.type == "message" and entry.message:
            self._note_message(entry.id, entry.message)
        elif entry.type == "compaction":
            self.held, self.hidden_tokens_at_response = None, 0
        elif held := _data(entry, Held, HELD_TYPE):
            if self.is_pending and not held.edits:
                self.hidden_tokens_at_response = 0
            self.held = held if held.edits else None
        elif record := record_of(entry):
            self.recorded_id = self.newest_id
            self._savings[entry.id] = Saving(record.before - record.after, len(record.items), len(record.targets))
            self.saved += self._savings[entry.id]
        elif mark := mark_of(entry):
            self.pinned_ids = {*self.pinned_ids, *mark.pinned_ids} - {*mark.unpinned}
            self.pinned_paths = [path for path in (*self.pinned_paths, *mark.pinned_paths) if path not in mark.unpinned]
            self.settings |= mark.settings
            self.halted_models.update(filter(None, [mark.halted_model]))
            self.halted_models.discard(mark.resumed_model or "")
            for record_id in mark.undone_ids:
                self._savings.pop(record_id, None)
            self.saved = sum(self._savings.values(), Saving())

    def after(self, records: Sequence[Custom]) -> "Ledger":
        """As it will be once a host has appended `records`."""
        if not records:
            return self
        ledger = Ledger()
        vars(ledger).update({name: copy.copy(value) for name, value in vars(self).items()})
        for record in records:
            ledger.append(as_entry(record))
        return ledger

    def _note_message(self, entry_id: str, message: Message) -> None:
        if message.role != "system":
            self.newest_id = entry_id
        if message.role == "assistant":
            self.turns += 1
            if provider_tokens(message):
                self.hidden_tokens_at_response = self.hidden_tokens
        elif message.role == "user":
            self.task_id = entry_id
            if self.held and self.held.until == "task":
                self.held = None
            if words := own_words(message):
                later = [prompt for prompt in self.prompts[1:] if prompt != words][-_MOST_PROMPTS:]
                self.prompts = [*self.prompts[:1], *later, words]


def as_entry(record: Custom) -> Entry:
    return Entry("custom", custom_type=record.custom_type, data=record.data)


def record_of(entry: Entry) -> Record | None:
    return _data(entry, Record, *RECORD_TYPES)


def mark_of(entry: Entry) -> Mark | None:
    return _data(entry, Mark, MARK_TYPE)


def _data(entry: Entry, shape: type[T], *custom_types: str) -> T | None:
    """None also for the records that the original cx-jev-tidy package wrote, which name no edits."""
    if entry.type != "custom" or entry.custom_type not in custom_types:
        return None
    try:
        return msgspec.convert(entry.data, shape)
    except msgspec.ValidationError:
        return None
