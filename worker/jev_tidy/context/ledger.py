"""What jev-tidy must remember of a branch past pi's summaries, rebuilt from the entries themselves."""

import copy
from collections.abc import Sequence
from operator import add
from typing import Any

import msgspec
from msgspec.structs import astuple

from jev_tidy.context.bill import Bill, has_lapsed
from jev_tidy.context.hold import Hold
from jev_tidy.context.messages import is_answer, is_fold, own_words, time_of
from jev_tidy.context.records import as_entry, stored, why_unreadable
from jev_tidy.context.slot import Slot
from jev_tidy_protocol.entries import Entry, Message
from jev_tidy_protocol.events import Model
from jev_tidy_protocol.records import Custom, Mark, Record

_MOST_PROMPTS = 16
"""Distinct ones, so a run of "continue" and "ok" cannot push the task out."""
_LONGEST_CACHE_S = 24 * 3600
"""For a provider that does not say how long its cache lasts."""


class Saving(msgspec.Struct, frozen=True, gc=False):
    """What one pass took out of the context."""

    tokens: int = 0
    items: int = 0
    messages: int = 0
    counted_tokens: float = 0
    """`tokens` on the provider's scale."""

    def __add__(self, other: "Saving") -> "Saving":
        return Saving(*map(add, astuple(self), astuple(other)))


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
        self.hold = Hold()
        self.unreadable: list[str] = []
        """Why, for each of jev-tidy's entries that this release cannot read."""
        self.saved = Saving()
        self._savings: dict[str, Saving] = {}
        self._cuts: dict[str, tuple[str, int, float]] = {}
        """By the id of what was cut: its record's id, the tokens freed and the scale."""
        self.last_record: Record | None = None
        """Unless it was undone."""
        self.pinned_ids: set[str] = set()
        self.pinned_paths: list[str] = []
        self.halted_models: set[str] = set()
        self.limits: dict[str, int] = {}
        """By model, what its server really takes."""
        self.rescues = 0
        """Passes for an overflow since the provider last answered or the user last spoke."""
        self.settings: dict[str, Any] = {}
        self.bill = Bill()
        self._unbilled_tokens = 0
        self._cache_used_at: float | None = None
        self._answered_by = ""

    def append(self, entry: Entry) -> None:
        self.hold = self.hold.after(entry)
        if entry.type == "message" and entry.message:
            self._note_message(entry.id, entry.message)
        elif cause := why_unreadable(entry):
            self.unreadable.append(f"the session's record {entry.id} is ignored: {cause}")
        elif record := stored(entry, Record):
            self.recorded_id = self.newest_id
            self.rescues += record.trigger == "overflow"
            self._note_saving(entry.id, record)
        elif mark := stored(entry, Mark):
            self.pinned_ids = {*self.pinned_ids, *mark.pinned_ids} - {*mark.unpinned}
            self.pinned_paths = [path for path in (*self.pinned_paths, *mark.pinned_paths) if path not in mark.unpinned]
            self.settings |= mark.settings
            self.halted_models.update(filter(None, [mark.halted_model]))
            self.halted_models.discard(mark.resumed_model or "")
            self.limits |= mark.limits
            self.limits.pop(mark.resumed_model or "", None)
            self._note_restored(mark)

    def meter(self, slot: Slot, model: Model) -> None:
        """Counts what an entry cost. Without a record of earlier prices, the present model's serve for all."""
        entry, message = slot.entry, slot.original
        if entry.type == "compaction":
            self.bill = self.bill if is_fold(entry) else self.bill.after_summary()
            return
        if message and message.usage and is_answer(message):
            now = time_of(entry)
            freed_tokens, was_cold = self.saved.tokens + self.hold.hidden_tokens, self._has_lapsed(model, now)
            answered_by = f"{message.provider}/{message.model}" if message.provider else ""
            was_cold |= self._answered_by not in ("", answered_by)
            self.bill = self.bill.after_request(message.usage, self._unbilled_tokens, freed_tokens, was_cold, model)
            self._unbilled_tokens, self._cache_used_at = 0, now
            self._answered_by = answered_by
        elif entry.type == "usage" and entry.kind == "cache_warm":
            self._cache_used_at = time_of(entry)
        self._unbilled_tokens += slot.tokens * (slot.role != "system")

    def is_cold(self, model: Model, now: float | None) -> bool:
        """Whether the provider's cache holds nothing of the session: after a pause, or for another model."""
        return self._has_lapsed(model, now) or ("/" in model.id and self._answered_by not in ("", model.id))

    def _has_lapsed(self, model: Model, now: float | None) -> bool:
        return has_lapsed(model.prices, self._cache_used_at, now, _LONGEST_CACHE_S)

    def after(self, records: Sequence[Custom]) -> "Ledger":
        """As it will be once a host has appended `records`."""
        if not records:
            return self
        ledger = Ledger()
        vars(ledger).update({name: copy.copy(value) for name, value in vars(self).items()})
        for record in records:
            ledger.append(as_entry(record))
        return ledger

    def _note_saving(self, record_id: str, record: Record) -> None:
        tokens, self.last_record = record.before - record.after, record
        self._savings[record_id] = Saving(tokens, len(record.items), len(record.targets), tokens * record.scale)
        self._cuts |= {item.id: (record_id, item.freed_tokens, record.scale) for item in record.items}
        self.saved += self._savings[record_id]

    def _note_restored(self, mark: Mark) -> None:
        for record_id in mark.undone_ids:
            self._savings.pop(record_id, None)
            self.last_record = None
        for record_id, tokens, scale in filter(None, [self._cuts.pop(each, None) for each in mark.targets]):
            if record_id in self._savings:
                self._savings[record_id] += Saving(-tokens, -1, -1, -tokens * scale)
        self.saved = sum(self._savings.values(), Saving())

    def _note_message(self, entry_id: str, message: Message) -> None:
        if message.role != "system":
            self.newest_id = entry_id
        if message.role == "user" or is_answer(message):
            self.rescues = 0
        if message.role == "assistant":
            self.turns += 1
        elif message.role == "user":
            self.task_id = entry_id
            if words := own_words(message):
                later = [prompt for prompt in self.prompts[1:] if prompt != words][-_MOST_PROMPTS:]
                self.prompts = [*self.prompts[:1], *later, words]
