"""The life of a held plan: edits that the host applies to outgoing requests, as it cannot commit them yet.

set         A Held record with edits or a fold takes the place of whatever was held.
applied     The provider answers a request that was sent under it.
overtaken   Someone else edits one of its targets. That part of the plan no longer applies.
committed   `until: "commit"` only. The next boundary returns its edits and records, and then RELEASE.
lapsed      At RELEASE or a compaction and, with `until: "task"`, at the user's next message.

Only entries move it, so a new worker finds it as the last one left it.
`holdAfter` in extension/pi/branch.ts is the host's half, and tests/rules holds both to one table.
"""

from collections.abc import Iterable, Sequence, Set
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from jev_tidy.context.estimate import provider_tokens
from jev_tidy.context.messages import is_answer
from jev_tidy.context.projection import Projection
from jev_tidy.context.records import as_entry, stored
from jev_tidy_protocol.edits import Edit
from jev_tidy_protocol.entries import Entry, Message
from jev_tidy_protocol.records import HELD_TYPE, RECORD_VERSION, REMOVED_TYPE, Custom, Held, Mark, Record

E = TypeVar("E", bound=Edit)

NO_PLAN = Held(RECORD_VERSION, "commit")
RELEASE = Custom(HELD_TYPE, NO_PLAN)


class Hold(msgspec.Struct, frozen=True, gc=False):
    plan: Held | None = None
    is_applied: bool = False
    overtaken_ids: frozenset[str] = frozenset()
    counted_tokens: int = 0
    """What a plan kept out of the request that the provider last counted."""

    @property
    def is_pending(self) -> bool:
        """Whether a plan waits for the next boundary. No pass runs meanwhile."""
        return self.plan is not None and self.plan.until == "commit"

    @property
    def is_untried(self) -> bool:
        """Whether a plan is held that the provider has not yet accepted."""
        return self.plan is not None and not self.is_applied

    @property
    def hidden_tokens(self) -> int:
        return self.plan.freed_tokens if self.plan else 0

    def after(self, entry: Entry) -> "Hold":
        plan = self.plan
        if entry.type == "compaction":
            return Hold()
        if entry.type == "custom" and entry.custom_type == HELD_TYPE:
            if (held := stored(entry, Held)) and (held.edits or held.fold):
                return Hold(held, counted_tokens=self.counted_tokens)
            return Hold(counted_tokens=0 if self.is_pending else self.counted_tokens)
        if plan and entry.type == "context_edit" and any(edit.target_id == entry.target_id for edit in plan.edits):
            return replace(self, overtaken_ids=self.overtaken_ids | {entry.target_id})
        return self._after_message(entry.message) if entry.message else self

    def _after_message(self, message: Message) -> "Hold":
        if is_answer(message):
            counted_tokens = self.hidden_tokens if provider_tokens(message) else self.counted_tokens
            return replace(self, is_applied=True, counted_tokens=counted_tokens)
        if message.role == "user" and self.plan and self.plan.until == "task":
            return Hold(counted_tokens=self.counted_tokens)
        return self


def holding(plan: Held) -> Custom:
    return Custom(HELD_TYPE, plan)


def fold_end(plan: Held | None, view: Projection) -> int:
    """Returns the position of the first slot that the plan's fold keeps, or 0 without a fold."""
    return view.positions.get(plan.fold.first_kept_id or "", 0) if plan and plan.fold else 0


def sparing(view: Projection, edits: Sequence[E], ids: Set[str]) -> tuple[E, ...]:
    """The edits that leave `ids` alone. Where the model's message is edited, its results share its fate."""
    targets = {edit.target_id for edit in edits}
    owners = {}
    owner = ""
    for slot in view.slots:
        role = slot.original and slot.original.role
        if role == "assistant":
            owner = slot.id
        elif role == "toolResult" and owner in targets:
            owners[slot.id] = owner
    spared = {owners.get(each, each) for each in targets & ids}
    return tuple(edit for edit in edits if owners.get(edit.target_id, edit.target_id) not in spared)


def narrowed(plan: Held, view: Projection, ids: Set[str]) -> Held:
    """The plan without its edits of `ids`, and with records that say no more than it does. Raises LookupError."""
    edits = sparing(view, plan.edits, ids) if ids else plan.edits
    if edits == plan.edits:
        return plan
    left = {edit.target_id for edit in plan.edits} - {edit.target_id for edit in edits}
    freed_tokens = view.tokens - view.edited(edits).tokens
    if plan.fold:
        freed_tokens += plan.freed_tokens - (view.tokens - view.edited(plan.edits).tokens)
    return replace(plan, edits=edits, records=tuple(_without(plan.records, left)), freed_tokens=freed_tokens)


def _without(records: Iterable[Custom], ids: Set[str]) -> Iterable[Custom]:
    for custom in records:
        entry = as_entry(custom)
        if mark := stored(entry, Mark):
            yield replace(custom, data=replace(mark, targets=tuple(each for each in mark.targets if each not in ids)))
        elif record := stored(entry, Record):
            record = _record_without(record, ids)
            if record.targets or record.kind == "fold":
                yield replace(custom, data=record)
        elif not (custom.custom_type == REMOVED_TYPE and entry.data["id"] in ids):
            yield custom


def _record_without(record: Record, ids: Set[str]) -> Record:
    items = tuple(item for item in record.items if item.id not in ids)
    cut = sum(item.action == "cut" for item in items)
    after = record.after + sum(item.freed_tokens for item in record.items if item.id in ids)
    targets = tuple(each for each in record.targets if each not in ids)
    return replace(record, items=items, targets=targets, cut=cut, dropped=len(items) - cut, after=after)
