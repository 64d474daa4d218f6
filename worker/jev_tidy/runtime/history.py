"""A live session's passes, found in the entries that are still in the context."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import accumulate

from jev_tidy.context.messages import text_of
from jev_tidy.context.projection import Pair, Projection
from jev_tidy.context.records import stored
from jev_tidy.context.slot import Slot
from jev_tidy.policy.case import Candidate, Decision, Kind
from jev_tidy.policy.presets import PRESETS
from jev_tidy.policy.undo import Standing, recorded_passes
from jev_tidy.runtime.state import State
from jev_tidy.runtime.timeline import LiveTimeline, Pass
from jev_tidy_protocol.edits import FoldDraft
from jev_tidy_protocol.records import Record


def timeline_of(state: State, usage: float | None) -> LiveTimeline:
    view = state.branch.project()
    responses = [slot.original is not None and slot.original.role == "assistant" for slot in view.slots]
    turns = list(accumulate(responses, initial=state.ledger.turns - sum(responses)))
    # This worker's own passes have more to show than their records. An undone one is left out.
    known = {(result.before, result.after): result for result in state.passes if result.outcome == "applied"}
    originals = Projection([Slot.of(slot.entry) for slot in view.slots])
    involved: defaultdict[int, list[Pair]] = defaultdict(list)
    for pair in originals.pairs:
        involved[pair.call_position].append(pair)
        involved[pair.result_position].append(pair)
    recorded = [
        known.get((each.record.before, each.record.after))
        or _rebuilt(view, originals, involved, each, turns[each.position])
        for each in recorded_passes(view)
    ]
    pending = list(known.values())[-1:] if state.is_pending and state.ledger.hidden_tokens > 0 else []
    fruitless = [result for result in state.passes if result.outcome != "applied"]
    passes = sorted([*recorded, *pending, *fruitless, *_ahead(state, view)], key=lambda result: result.turn)
    since = "Since the last fold" if view.is_folded else "Since pi's last summary"
    return LiveTimeline(
        name=since if view.slots and view.slots[0].role == "compactionSummary" else "This session",
        line=state.fitted_model().line,
        passes=tuple(passes),
        entries=tuple(slot.entry for slot in view.slots if slot.original or slot.entry.type != "compaction"),
        earlier_turns=turns[0],
        model=state.model,
        scale=state.moment(usage).scale,
    )


def _ahead(state: State, view: Projection) -> list[Pass]:
    """Requests that were sent ahead of the line, for a pass that is still to come."""
    sent = tuple(state.judges.jev.score_cache.sent_ahead) if state.judges.jev else ()
    coming = Pass(
        outcome="skipped",
        preset=state.options.preset,
        judge="jev",
        before=view.tokens,
        after=view.tokens,
        turn=state.ledger.turns,
        reason="only scored ahead so far",
        exchanges=sent,
    )
    return [coming] if sent else []


def _rebuilt(
    view: Projection, originals: Projection, involved: Mapping[int, list[Pair]], standing: Standing, turn: int
) -> Pass:
    """A record holds what was cut, but neither what was kept nor the requests."""
    record = standing.record
    questions = PRESETS[record.preset].evidence.questions if record.preset in PRESETS else {}
    first = view.slots[0].entry
    is_shown = (
        record.kind == "fold"
        and view.is_folded
        and not any(
            (later := stored(slot.entry, Record)) and later.kind == "fold"
            for slot in view.slots[standing.position + 1 :]
        )
    )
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
        fold=FoldDraft(first.summary, first.first_kept_entry_id) if is_shown else None,
        folded=record.folded,
    )
