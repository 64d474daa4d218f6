"""A stand-in for pi's side of a session: its context, its summaries and the provider's count of it."""

import itertools
from collections.abc import Iterable, Sequence

import msgspec

from jev_tidy.context.apply import apply_plan
from jev_tidy.context.branch import Branch
from jev_tidy.context.cut_point import cut_point
from jev_tidy.context.estimate import CHARS_PER_TOKEN, provider_tokens
from jev_tidy.runtime.timeline import SUMMARY_TOKENS
from jev_tidy_protocol.edits import Edit
from jev_tidy_protocol.entries import Entry
from jev_tidy_protocol.events import Model, Position
from jev_tidy_protocol.records import Custom

_SUMMARY = "(pi's summary)".ljust(SUMMARY_TOKENS * CHARS_PER_TOKEN)
_LEAST_SCALE = 0.5
"""A count far below the estimate is not a count of the whole context."""


class Gauge:
    """Estimates what the provider would count for a context, from what it counted for the recorded one."""

    def __init__(self) -> None:
        self.recorded = Branch()
        self._overhead_tokens: int | None = None
        """The system prompt and tools, which older session files do not hold."""
        self._scale = 1.0

    def append(self, entry: Entry) -> None:
        self.recorded.append(entry)
        counted = provider_tokens(entry.message) if entry.message else 0
        estimated = self.recorded.tokens
        if counted and counted >= _LEAST_SCALE * estimated > 0:
            if self._overhead_tokens is None:
                self._overhead_tokens = max(0, counted - estimated)
            self._overhead_tokens = min(self._overhead_tokens, max(0, counted - round(_LEAST_SCALE * estimated)))
            self._scale = (counted - self._overhead_tokens) / estimated

    def usage(self, tokens: int) -> int:
        return round((self._overhead_tokens or 0) + self._scale * tokens)


class Track:
    """One course that a session could have taken."""

    def __init__(self) -> None:
        self.branch = Branch()
        self.summary_turns: list[int] = []
        self.uncached_tokens = 0
        self._ids = (f"sim{number:05x}" for number in itertools.count())

    def position(self, usage: float | None) -> Position:
        return Position(self.branch.leaf_id, len(self.branch), usage)

    def commit(self, edits: Iterable[Edit], records: Iterable[Custom]) -> list[Entry]:
        """Appends a reply as a host would, and returns the new entries."""
        return apply_plan(self.branch, edits, records, self._ids)

    def break_cache(self, edits: Sequence[Edit], freed_tokens: int = 0) -> None:
        """Before `edits` are made, or after a hold on them ends: all from the first edited message on is read again."""
        view = self.branch.project_shown()
        first = min((view.positions[edit.target_id] for edit in edits), default=len(view.slots))
        self.uncached_tokens += max(0, sum(slot.tokens for slot in view.slots[first:]) - freed_tokens)

    def summarise(self, model: Model, turn: int) -> list[Entry]:
        """Like pi, it does nothing where the recent window is all there is."""
        view = self.branch.project()
        cut = cut_point(view.slots, model.keep_recent_tokens)
        summarised = [slot for slot in view.slots[:cut] if slot.role not in ("", "system", "compactionSummary")]
        if not summarised or cut == len(view.slots):
            return []
        kept_id = view.slots[cut].id
        entry = self._add("compaction", summary=_SUMMARY, first_kept_entry_id=kept_id, system_message=view.system)
        self.summary_turns.append(turn)
        self.uncached_tokens += sum(slot.tokens for slot in (*summarised, *self.branch.project().slots))
        return [entry]

    def _add(self, kind: str, **fields: object) -> Entry:
        entry = msgspec.structs.replace(Entry(kind, next(self._ids), self.branch.leaf_id), **fields)
        self.branch.append(entry)
        return entry
