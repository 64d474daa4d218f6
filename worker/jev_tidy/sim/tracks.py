"""pi's side of a session: its context, its summaries and the provider's count of it."""

import itertools
from collections.abc import Iterable, Sequence
from functools import reduce

from jev_tidy.context.apply import apply_plan
from jev_tidy.context.branch import Branch
from jev_tidy.context.cut_point import cut_point
from jev_tidy.context.estimate import CHARS_PER_TOKEN, provider_tokens
from jev_tidy.context.hold import Hold, sparing
from jev_tidy.context.projection import Projection
from jev_tidy.context.records import as_entry, stored
from jev_tidy_protocol.edits import Edit
from jev_tidy_protocol.entries import Entry
from jev_tidy_protocol.events import Model, Position
from jev_tidy_protocol.records import Custom, Record

_SUMMARY = "(pi's summary)".ljust(1500 * CHARS_PER_TOKEN)
"""Of the usual size."""
_LEAST_SCALE = 0.5
"""A count far below the estimate is not a count of the whole context."""


class Gauge:
    """Turns pi's estimate of a context into the provider's count."""

    def __init__(self, scale: float = 1) -> None:
        self._scale = scale
        self._overhead_tokens: int | None = None
        """The system prompt and tools, which older session files do not hold."""

    def usage(self, tokens: int) -> int:
        return round((self._overhead_tokens or 0) + self._scale * tokens)

    def learn(self, entry: Entry) -> None:
        """From the next entry of the recording. This gauge keeps its scale."""


class RecordedGauge(Gauge):
    """Follows what the provider counted for the recorded context."""

    def __init__(self) -> None:
        super().__init__()
        self._recorded = Branch()

    def learn(self, entry: Entry) -> None:
        self._recorded.append(entry)
        counted = provider_tokens(entry.message) if entry.message else 0
        estimated = self._recorded.tokens
        if counted and counted >= _LEAST_SCALE * estimated > 0:
            if self._overhead_tokens is None:
                self._overhead_tokens = max(0, counted - estimated)
            self._overhead_tokens = min(self._overhead_tokens, max(0, counted - round(_LEAST_SCALE * estimated)))
            self._scale = (counted - self._overhead_tokens) / estimated


class Track:
    """One course that a session could have taken."""

    def __init__(self, gauge: Gauge | None = None) -> None:
        self.branch = Branch()
        self.summary_turns: list[int] = []
        self.uncached_tokens = 0
        self._hold = Hold()
        self._gauge = gauge or Gauge()
        self._ids = (f"sim{number:05x}" for number in itertools.count())

    @property
    def usage(self) -> int:
        """What the provider would count for a request now."""
        return self._gauge.usage(self.branch.tokens - self._hold.hidden_tokens)

    @property
    def counted_usage(self) -> int:
        """What pi knows before a request: the last count stands, whatever has been hidden or brought back since."""
        return self._gauge.usage(self.branch.tokens - self._hold.counted_tokens)

    def position(self, usage: float | None) -> Position:
        return Position(self.branch.leaf_id, len(self.branch), usage)

    def shown(self) -> Projection:
        """What a request would hold now."""
        view, plan = self.branch.project(), self._hold.plan
        return view.edited(sparing(view, plan.edits, self._hold.overtaken_ids)) if plan else view

    def append(self, entry: Entry) -> None:
        plan, self._hold = self._hold.plan, self._hold.after(entry)
        self.branch.append(entry)
        if plan and not self._hold.plan and entry.type == "message":
            self._break_cache(edit.target_id for edit in plan.edits)

    def start_again(self, entries: list[Entry]) -> None:
        self.branch, self._hold = Branch.of(entries), reduce(Hold.after, entries, Hold())

    def commit(self, edits: Iterable[Edit], records: Sequence[Custom]) -> list[Entry]:
        """Appends a reply as a host would, and returns the new entries."""
        for custom in records:
            if record := stored(as_entry(custom), Record):
                self._break_cache(record.targets, record.before - record.after)
        entries = apply_plan(self.branch, edits, records, self._ids)
        self._hold = reduce(Hold.after, entries, self._hold)
        return entries

    def summarise(self, model: Model, turn: int) -> list[Entry]:
        """Like pi, it does nothing where the recent window is all there is."""
        view = self.branch.project()
        cut = cut_point(view.slots, model.keep_recent_tokens)
        summarised = [slot for slot in view.slots[:cut] if slot.role not in ("", "system", "compactionSummary")]
        if not summarised or cut == len(view.slots):
            return []
        self.summary_turns.append(turn)
        self.uncached_tokens += sum(slot.tokens for slot in summarised)
        return [self.compact(_SUMMARY, view.slots[cut].id)]

    def compact(self, summary: str, first_kept_id: str) -> Entry:
        """Appends a compaction entry, whoever wrote its text. The whole context is then read again."""
        entry = Entry(
            "compaction",
            next(self._ids),
            self.branch.leaf_id,
            summary=summary,
            first_kept_entry_id=first_kept_id,
            system_message=self.branch.project_shown().system,
        )
        self.append(entry)
        self.uncached_tokens += sum(slot.tokens for slot in self.branch.project_shown().slots)
        return entry

    def _break_cache(self, edited_ids: Iterable[str], freed_tokens: int = 0) -> None:
        """Before edits are made, or after a hold on them ends: all from the first edited message on is read again."""
        view = self.branch.project_shown()
        end = len(view.slots)
        first = min((view.positions.get(entry_id, end) for entry_id in edited_ids), default=end)
        self.uncached_tokens += max(0, sum(slot.tokens for slot in view.slots[first:]) - freed_tokens)
