"""pi's side of a session: its context, its summaries, and what it knows of the provider's count."""

import itertools
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import reduce

from jev_tidy.context import actions
from jev_tidy.context.apply import apply_plan, compaction_for
from jev_tidy.context.bill import SUMMARY_TOKENS
from jev_tidy.context.branch import Branch
from jev_tidy.context.cut_point import cut_point
from jev_tidy.context.estimate import CHARS_PER_TOKEN, as_json, provider_tokens
from jev_tidy.context.hold import Hold, sparing
from jev_tidy.context.messages import calls_of, text_of, time_of
from jev_tidy.context.projection import Projection
from jev_tidy.context.records import as_entry, stored
from jev_tidy.context.slot import Slot
from jev_tidy_protocol.edits import Edit, FoldDraft
from jev_tidy_protocol.entries import Entry, Message
from jev_tidy_protocol.events import Model, Position
from jev_tidy_protocol.marks import FOLD_OPENING
from jev_tidy_protocol.records import Custom, Record

_UNSUMMARISED = ("", "system", "compactionSummary")
_UNCOUNTED = (0, 0)
"""In place of the provider's last count, and pi's estimate of the same context."""

SUMMARY_TEXT = "(pi's summary)".ljust(SUMMARY_TOKENS * CHARS_PER_TOKEN)
"""It holds no names, so what it loses is the most that a summary could."""
_INSTRUCTIONS = " " * 1200
_RESULT_CHARS = 2000
"""pi shows the summarising model no more of a result."""
_FILES = "\nFiles:\n"
_TURN_STARTS = ("user", "bashExecution", "custom", "branchSummary")


class Track:
    """One course that a session could have taken."""

    def __init__(self) -> None:
        self.branch = Branch()
        self.hold = Hold()
        self.now: float | None = None
        """The time of the latest entry that has one, in milliseconds."""
        self.summary_turns: list[int] = []
        self.summary_requests: list[str] = []
        """Those not yet paid for."""
        self.uncached_tokens = 0
        self.scale = 1.0
        """The provider's tokens for each of pi's, in the messages that the provider has not counted yet."""
        self._counted = _UNCOUNTED
        self._sent: list[Message] | None = None
        self._ids = (f"sim{number:05x}" for number in itertools.count())

    @property
    def usage(self) -> int:
        """Returns the provider's last count and the estimate since, or after an edit the estimate alone."""
        counted, estimated = self._counted
        return counted + round(self.scale * (self.branch.tokens - estimated)) if counted else self.branch.tokens

    def position(self, usage: float | None) -> Position:
        return Position(self.branch.leaf_id, len(self.branch), usage)

    def shown(self) -> Projection:
        """Returns what a request would hold now."""
        view = self.branch.project()
        plan = self.hold.plan
        if plan and plan.fold:
            view = self.branch.project([compaction_for(plan.fold, view.system)])
        with suppress(LookupError):  # As in the extension, a plan that does not fit is not applied.
            return view.edited(sparing(view, plan.edits, self.hold.overtaken_ids)) if plan else view
        return view

    def sent(self) -> list[Message]:
        """Returns the messages of `shown`, the system's first. It is the same list for as long as it only grows."""
        if self._sent is None:
            view = self.shown()
            spoken = (slot.message for slot in view.slots if slot.message and slot.role != "system")
            self._sent = [view.system or Message("system"), *spoken]
        return self._sent

    def append(self, entry: Entry) -> None:
        plan = self.hold.plan
        self.branch.append(entry)
        self._note(entry)
        if plan and not self.hold.plan and entry.type == "message":
            self._break_cache(edit.target_id for edit in plan.edits)

    def start_again(self, entries: list[Entry]) -> None:
        self.branch = Branch.of(entries)
        self.hold = reduce(Hold.after, entries, Hold())
        self._counted = _UNCOUNTED
        self._sent = None

    def commit(self, edits: Iterable[Edit], records: Sequence[Custom], fold: FoldDraft | None = None) -> list[Entry]:
        """Appends a reply as a host would, and returns the new entries."""
        for custom in records:
            if (record := stored(as_entry(custom), Record)) and not fold:
                self._break_cache(record.targets, record.before - record.after)
        entries = apply_plan(self.branch, edits, records, self._ids, fold)
        for entry in entries:
            self._note(entry)
        if fold:
            self.uncached_tokens += sum(slot.tokens for slot in self.branch.project_shown().slots)
        return entries

    def summary_cut(self, model: Model) -> int | None:
        """Returns the position of the first slot that pi would keep, or None if the recent window is all there is."""
        slots = self.branch.project().slots
        cut = cut_point(slots, model.keep_recent_tokens)
        return cut if cut < len(slots) and any(slot.role not in _UNSUMMARISED for slot in slots[:cut]) else None

    def summarise(self, model: Model, turn: int) -> list[Entry]:
        if (cut := self.summary_cut(model)) is None:
            return []
        return self.commit((), (), FoldDraft(self.note_summary(cut, turn), self.branch.project().slots[cut].id))

    def note_summary(self, cut: int | None, turn: int) -> str:
        """Counts a summary of all before the slot at `cut`, and returns its text."""
        slots = self.branch.project().slots
        text, requests = summary_of(slots, len(slots) if cut is None else cut)
        self.summary_turns.append(turn)
        self.summary_requests += requests
        self.uncached_tokens += sum(it.tokens for it in slots[:cut] if it.role not in _UNSUMMARISED)
        return text

    def _note(self, entry: Entry) -> None:
        plan = self.hold.plan
        self.hold = self.hold.after(entry)
        self.now = time_of(entry.timestamp) or self.now
        message = self.branch.slot(entry.id).message if entry.id in self.branch else None  # A fold may keep nothing.
        if is_change := entry.type in ("context_edit", "compaction"):
            self._counted = _UNCOUNTED
        elif message and (counted := provider_tokens(message)):
            self._counted = counted, self.branch.tokens
        if is_change or plan is not self.hold.plan or (message and message.role == "system"):
            self._sent = None
        elif message and self._sent:
            self._sent.append(message)

    def _break_cache(self, edited_ids: Iterable[str], freed_tokens: int = 0) -> None:
        """Counts all from the first edited message on as read again. Call it before edits, or when a hold ends."""
        view = self.branch.project_shown()
        end = len(view.slots)
        first = min((view.positions.get(entry_id, end) for entry_id in edited_ids), default=end)
        self.uncached_tokens += max(0, sum(slot.tokens for slot in view.slots[first:]) - freed_tokens)


def summary_of(slots: Sequence[Slot], cut: int) -> tuple[str, list[str]]:
    """Returns the text that takes the place of `slots[:cut]`, and each request that pi makes for it.

    Where `cut` splits a run, its beginning gets a request of its own. pi lists the files read and changed by itself.
    """
    earlier = next((slot.entry.summary for slot in slots[:cut] if slot.role == "compactionSummary"), "")
    text, _, files = (earlier, "", "") if earlier.startswith(FOLD_OPENING) else earlier.partition(_FILES)
    gone = [slot.message for slot in slots[:cut] if slot.message and slot.role not in _UNSUMMARISED]
    split = _run_start(gone, slots[cut:])
    requests = []
    if gone[:split]:
        text = SUMMARY_TEXT
        requests.append(_request(gone[:split]) + earlier)
    if gone[split:]:
        text += SUMMARY_TEXT
        requests.append(_request(gone[split:]))
    return text + _FILES + "\n".join(sorted({*files.splitlines(), *_files_used(gone)})), requests


def _run_start(gone: Sequence[Message], kept: Sequence[Slot]) -> int:
    """Returns where in `gone` the run begins that `kept` goes on with, or else the end."""
    first_kept = next((slot.role for slot in kept if slot.message), "")
    starts = [at for at, message in enumerate(gone) if message.role in _TURN_STARTS]
    return starts[-1] if starts and first_kept not in _TURN_STARTS else len(gone)


def _files_used(messages: Sequence[Message]) -> list[str]:
    used = (actions.action_of(call) for message in messages for call in calls_of(message))
    return [path for it in used if isinstance(it, actions.Read | actions.Write | actions.Edit) for path in it.paths]


def _request(messages: Sequence[Message]) -> str:
    parts = [_INSTRUCTIONS]
    for message in messages:
        parts.append(f"[{message.role}]: {text_of(message)[: _RESULT_CHARS if message.role == 'toolResult' else None]}")
        parts += (block.name + as_json(block.arguments) for block in calls_of(message))
    return "\n\n".join(parts)
