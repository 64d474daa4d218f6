"""A live session's passes, found in its entries: the whole branch's where the worker holds it, else the context's."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate

from msgspec.structs import replace

from jev_tidy.context.branch import Branch
from jev_tidy.context.messages import text_of
from jev_tidy.context.projection import Pair, Projection
from jev_tidy.context.records import undone_ids
from jev_tidy.context.slot import Slot
from jev_tidy.policy.case import Candidate, Decision, Kind
from jev_tidy.policy.presets import PRESETS
from jev_tidy.policy.undo import Standing, recorded_passes
from jev_tidy.runtime.state import State
from jev_tidy.runtime.timeline import LiveTimeline, Pass
from jev_tidy_protocol.edits import FoldDraft
from jev_tidy_protocol.entries import Entry


def timeline_of(state: State, usage: float | None) -> LiveTimeline:
    view, scale = state.branch.project(), state.moment(usage).scale
    whole = state.history.entries() if state.history else []
    entries = whole or [slot.entry for slot in view.slots if slot.original or slot.entry.type != "compaction"]
    # This worker's own passes have more to show than their records. An undone one is left out.
    known = {(result.before, result.after): result for result in state.passes if result.outcome == "applied"}
    undone = undone_ids(entries)
    found: dict[str, Pass] = {}
    earlier = None
    for context, turn in (*_before_each_compaction(whole), (view, state.ledger.turns)):
        for record_id, result in _recorded(context, turn, earlier).items():
            found.setdefault(record_id, result)
        earlier = context
    recorded = [
        known.get((result.before, result.after)) or replace(result, scale=scale if result.scale == 1 else result.scale)
        for record_id, result in found.items()
        if record_id not in undone
    ]
    pending = list(known.values())[-1:] if state.is_pending and state.ledger.hold.hidden_tokens > 0 else []
    fruitless = [result for result in state.passes if result.outcome != "applied"]
    ahead = [replace(result, scale=scale) for result in _ahead(state, view)]
    since = "Since the last fold" if view.is_folded else "Since pi's last summary"
    return LiveTimeline(
        name=since if entries and entries[0].type == "compaction" else "This session",
        line=state.fitted_model().line,
        passes=tuple(sorted([*recorded, *pending, *fruitless, *ahead], key=lambda result: result.turn)),
        entries=tuple(entries),
        earlier_turns=state.ledger.turns - sum(map(_is_response, entries)),
        model=state.model,
        scale=scale,
    )


def _is_response(entry: Entry) -> bool:
    return entry.type == "message" and entry.message is not None and entry.message.role == "assistant"


def _before_each_compaction(entries: Sequence[Entry]) -> Iterator[tuple[Projection, int]]:
    """The context, and the number of turns until then."""
    branch, turn = Branch(), 0
    for entry in entries:
        if entry.type == "compaction":
            yield branch.project(), turn
        branch.append(entry)
        turn += _is_response(entry)


def _recorded(view: Projection, last_turn: int, earlier: Projection | None) -> dict[str, Pass]:
    """By the id of their records. `earlier` is the context as it stood before the compaction that opens `view`."""
    responses = [_is_response(slot.entry) for slot in view.slots]
    turns = list(accumulate(responses, initial=last_turn - sum(responses)))
    originals = Projection([Slot.of(slot.entry) for slot in view.slots])
    involved: defaultdict[int, list[Pair]] = defaultdict(list)
    for pair in originals.pairs:
        involved[pair.call_position].append(pair)
        involved[pair.result_position].append(pair)
    passes = {
        each.id: _rebuilt(view, originals, involved, each, turns[each.position]) for each in recorded_passes(view)
    }
    folds = [record_id for record_id, result in passes.items() if result.kind == "fold"]
    if folds and view.is_folded:
        entry = view.slots[0].entry
        slots = earlier.slots[: earlier.positions.get(entry.first_kept_entry_id or "")] if earlier else ()
        draft = FoldDraft(entry.summary, entry.first_kept_entry_id)
        passes[folds[-1]] = replace(passes[folds[-1]], fold=draft, folded_slots=tuple(slots))
    return passes


def _ahead(state: State, view: Projection) -> list[Pass]:
    """Requests that were sent ahead of the line, for a pass that is still to come."""
    sent = tuple(state.judges.jev.sent_ahead) if state.judges.jev else ()
    coming = Pass(
        outcome="skipped",
        preset=state.options.preset,
        judge="jev",
        before=view.tokens,
        after=view.tokens,
        turn=state.ledger.turns,
        reason="only scored ahead so far",
        exchanges=sent,
        is_preview=True,
    )
    return [coming] if sent else []


def _rebuilt(
    view: Projection, originals: Projection, involved: Mapping[int, list[Pair]], standing: Standing, turn: int
) -> Pass:
    """A record holds what was cut, but neither what was kept nor the requests."""
    record = standing.record
    questions = PRESETS[record.preset].evidence.questions if record.preset in PRESETS else {}
    decisions = []
    for item in record.items:
        if (position := view.positions.get(item.id)) is not None:
            slot, text = originals.slots[position], text_of(view.slots[position].message) * (item.action == "cut")
            pairs = tuple(involved[position])
            kind: Kind = "call" if slot.role == "toolResult" else "unit" if "unit" in questions else "prose"
            slots = (slot, *(pair.result for pair in pairs if kind == "unit"))
            candidate = Candidate(item.id, kind, item.label, position, slots, sum(s.tokens for s in slots), pairs)
            decisions.append(Decision(candidate, item.action, item.reason, text))
    return Pass(
        outcome="applied",
        preset=record.preset,
        judge=record.judge,
        before=record.before,
        after=record.after,
        turn=turn,
        failure=record.jev_failure,
        decisions=tuple(decisions),
        scores={item.id: item.scores for item in record.items if item.scores},
        questions=questions,
        flat_scores=record.flat_scores,
        kind=record.kind,
        trigger=record.trigger,
        folded=record.folded,
        kept=record.kept,
        scale=record.scale,
    )
