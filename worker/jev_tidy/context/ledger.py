"""What jev-tidy must remember of a branch past pi's summaries, rebuilt from the entries themselves."""

import copy
from collections import ChainMap
from collections.abc import MutableMapping, Sequence
from operator import add
from typing import Any

import msgspec
from msgspec.structs import astuple, replace

from jev_tidy.context.bill import FREE, Bill, Lifetime
from jev_tidy.context.estimate import provider_tokens
from jev_tidy.context.hold import Hold
from jev_tidy.context.messages import is_answer, is_fold, own_words, time_of
from jev_tidy.context.records import as_entry, stored, why_unreadable
from jev_tidy.context.rereading import Rereading
from jev_tidy.context.slot import Slot
from jev_tidy_protocol.entries import Entry, Message, Usage
from jev_tidy_protocol.events import Model
from jev_tidy_protocol.records import RECORD_TYPES, Custom, Mark, Record

_MOST_PROMPTS = 16
"""Distinct ones, so a run of "continue" and "ok" cannot push the task out."""
_IDLE_WARMING_S, _REFRESH_SHARE = 1800, 0.9
"""pi warms an idle cache for this long, each time that this share of its lifetime has passed."""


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
    """Records and marks replace its public values and never change them, so a job or a copy may share them."""

    def __init__(self) -> None:
        self.turns = 0
        self.newest_id = ""
        """The id of the newest message."""
        self.recorded_id = ""
        """The newest message when the last record was written."""
        self.task_id = ""
        """The id of the user's latest message."""
        self.prompts: tuple[str, ...] = ()
        """The user's first words, then the latest."""
        self.hold = Hold()
        self.unreadable = ""
        """Why the first of jev-tidy's entries that this release cannot read is ignored."""
        self.saved = Saving()
        self._savings: MutableMapping[str, Saving | None] = {}
        self._cuts: MutableMapping[str, tuple[str, Saving] | None] = {}
        """By the id of what was cut: its record's id, and what restoring it would add to that record's saving."""
        self.last_record: Record | None = None
        """Unless it was undone."""
        self.pinned_ids = frozenset[str]()
        self.pinned_paths: tuple[str, ...] = ()
        self.dropped_ids = frozenset[str]()
        self.withdrawn_ids = frozenset[str]()
        self.halted_models = frozenset[str]()
        self.thinkless_models = frozenset[str]()
        self.limits: dict[str, int] = {}
        """By model, what its server really takes."""
        self.rescues = 0
        """Passes for an overflow since the provider last answered or the user last spoke."""
        self.settings: dict[str, Any] = {}
        self.scores: dict[str, tuple[float, ...]] = {}
        """What Jev said of the results that earlier passes of `tidy` cut or folded."""
        self.bill = Bill()
        self.bills: dict[int, Bill] = {}
        """By turn, the bill after its request."""
        self.summary_turns: list[int] = []
        self.summary_turns_alone: list[int] = []
        self._rereading = Rereading()
        self._has_ended_warming = False
        """A pass has changed the context while the cache was warm, and pi warms only what is unchanged."""
        self._cache_used_at: float | None = None
        self._answered_by = ""
        self._lifetimes: dict[str, Lifetime] = {}
        self._billed_model: Model | None = None

    def append(self, entry: Entry) -> None:
        self.hold = self.hold.after(entry)
        if entry.type == "message" and entry.message:
            self._note_message(entry.id, entry.message)
        elif cause := why_unreadable(entry):
            self.unreadable = self.unreadable or f"the session's record {entry.id} is ignored: {cause}"
        elif record := stored(entry, Record):
            self._note_record(entry.id, record)
        elif mark := stored(entry, Mark):
            self._note_mark(mark)

    def meter(self, slot: Slot, model: Model) -> None:
        """Counts what an entry cost. The present `model` serves only until the session names the one of the time."""
        entry = slot.entry
        message = slot.original
        model = self._billed_model or model
        now = time_of(entry.timestamp)
        if entry.type == "compaction":
            if not is_fold(entry):
                self.summary_turns.append(self.turns)
                self._note_bill(self.bill.after_summary(), self.turns)
        elif message and message.usage and is_answer(message):
            self._meter_answer(message, message.usage, model, now)
            self._rereading.start_turn(message, slot.tokens)
        elif entry.type == "usage" and entry.kind == "cache_warm":
            self._cache_used_at = now
            self.bill = self.bill.after_warming(entry.usage or Usage(), model.prices or FREE, self._rereading.is_idle)
        elif entry.kind == "jev-tidy" and entry.usage:
            self.bill = self.bill.after_paying(entry.usage.paid_usd)
        elif entry.custom_type in RECORD_TYPES:
            self._rereading.note_pass()
            self._has_ended_warming |= not self.is_cold(model, now)
        else:
            self._rereading.add(slot)

    def _meter_answer(self, answer: Message, usage: Usage, model: Model, now: float | None) -> None:
        answered_by = f"{answer.provider}/{answer.model}" if answer.provider else ""
        self._meter_request(usage, replace(model, id=answered_by), now)
        if answered_by == self._answered_by and provider_tokens(answer):
            self._note_pause(now, usage)
        self._cache_used_at = now
        self._answered_by = answered_by
        self._has_ended_warming = False

    def _meter_request(self, usage: Usage, model: Model, now: float | None) -> None:
        bill = self.bill
        prices = model.prices or FREE
        was_cold = self.is_cold(model, now)
        would_warm = self._has_ended_warming and prices.warms_idle and bill.alone_warming(prices) == "idle"
        if would_warm and now and self._cache_used_at and prices.lifetime_s and self.cold_at(model):
            pause_s = (now - self._cache_used_at) / 1000
            if 0 < pause_s <= _IDLE_WARMING_S:
                bill = bill.after_alone_warms(prices, pause_s // (_REFRESH_SHARE * prices.lifetime_s))
                was_cold = False
        freed = self.saved.tokens + self.hold.hidden_tokens
        bill = bill.after_request(
            usage, self._rereading.added_tokens, freed, was_cold, model, self._rereading.again_tokens
        )
        if bill.requests > self.bill.requests:
            self.bills[self.turns] = replace(bill, sizes=bill.sizes[-1:])
        self._note_bill(bill, self.turns - 1)

    def _note_bill(self, bill: Bill, turn: int) -> None:
        if bill.alone_summaries > self.bill.alone_summaries:
            self.summary_turns_alone.append(turn)
            self._rereading.note_summary()
        self.bill = bill

    def cold_at(self, model: Model) -> float | None:
        """From when the provider's cache holds nothing of the session: after a pause, or at once for another model."""
        if "/" in model.id and self._answered_by not in ("", model.id):
            return 0
        lifetime_s = (model.prices and model.prices.lifetime_s) or self._lifetime.lapsed_s
        return self._cache_used_at + 1000 * lifetime_s if self._cache_used_at else None

    def is_cold(self, model: Model, now: float | None) -> bool:
        cold_at = self.cold_at(model)
        return cold_at is not None and (not cold_at or (now or 0) > cold_at)

    @property
    def _lifetime(self) -> Lifetime:
        return self._lifetimes.get(self._answered_by, Lifetime())

    def _note_pause(self, now: float | None, usage: Usage) -> None:
        """Only a request that goes on from the last one, with no pass between, tells how long the cache lasts."""
        sizes = self.bill.sizes
        used_at = self._cache_used_at
        if now and used_at and len(sizes) > 1 and self.bill.has_cached:
            is_miss = (usage.cache_read or 0) < sizes[-2] / 2
            self._lifetimes[self._answered_by] = self._lifetime.after((now - used_at) / 1000, is_miss)

    def after(self, records: Sequence[Custom]) -> "Ledger":
        """Returns the ledger as it will be once a host has appended `records`."""
        ledger = copy.copy(self)
        ledger._savings = ChainMap({}, self._savings)
        ledger._cuts = ChainMap({}, self._cuts)
        for record in records:
            ledger.append(as_entry(record))
        return ledger

    def _note_record(self, record_id: str, record: Record) -> None:
        self.recorded_id = self.newest_id
        self.last_record = record
        if record.trigger == "overflow":
            self.rescues += 1
        self.bill = self.bill.after_paying(record.summary_usd or 0)
        tokens = record.before - record.after
        saving = self._savings[record_id] = Saving(
            tokens, len(record.items), len(record.targets), tokens * record.scale
        )
        self.saved += saving
        for item in record.items:
            self._cuts[item.id] = record_id, Saving(-item.freed_tokens, -1, -1, -item.freed_tokens * record.scale)
        if record.judge == "jev" and record.preset == "tidy":
            self.scores = self.scores | {item.id: item.scores for item in record.items if item.scores} | record.scores

    def _note_mark(self, mark: Mark) -> None:
        self.pinned_ids = self.pinned_ids.union(mark.pinned_ids).difference(mark.unpinned, mark.dropped_ids)
        self.dropped_ids = self.dropped_ids.union(mark.dropped_ids).difference(mark.pinned_ids)
        self.withdrawn_ids = self.withdrawn_ids.union(mark.withdrawn_ids).difference(mark.returned_ids)
        self.pinned_paths = tuple(path for path in self.pinned_paths + mark.pinned_paths if path not in mark.unpinned)
        self.settings = self.settings | mark.settings
        if mark.halted_model:
            self.halted_models |= {mark.halted_model}
        if mark.thinkless_model:
            self.thinkless_models |= {mark.thinkless_model}
        self.limits = self.limits | mark.limits
        if mark.resumed_model:
            self.halted_models -= {mark.resumed_model}
            self.limits.pop(mark.resumed_model, None)
        self._billed_model = mark.model or self._billed_model
        if mark.undone_ids or mark.targets:
            self._note_restored(mark)

    def _note_restored(self, mark: Mark) -> None:
        for record_id in mark.undone_ids:
            self._savings[record_id] = self.last_record = None
        for target_id in mark.targets:
            if cut := self._cuts.get(target_id):
                record_id, change = cut
                self._cuts[target_id] = None
                if saving := self._savings[record_id]:
                    self._savings[record_id] = saving + change
        self.saved = sum(filter(None, self._savings.values()), Saving())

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
                self.prompts = (*self.prompts[:1], *later, words)
