"""A live session's story, drawn from the entries that are still in the context."""

from collections import defaultdict

from jev_tidy.context.estimate import message_tokens
from jev_tidy.context.messages import text_of
from jev_tidy.context.projection import Pair, Projection
from jev_tidy.context.slot import Slot
from jev_tidy.policy.case import Candidate, Decision, Kind
from jev_tidy.policy.presets import PRESETS
from jev_tidy.policy.undo import Standing, committed_passes, recorded_passes
from jev_tidy.runtime.state import State
from jev_tidy.runtime.story import Pass, Point, Story


def story_of(state: State, usage: float | None) -> Story:
    view, moment = state.branch.project(), state.moment(usage)
    scale = moment.load / moment.tokens if moment.load and moment.tokens else 1
    freed_at = {
        standing.position: standing.record.before - standing.record.after for standing in committed_passes(view)
    }
    turn = state.ledger.turns - sum(
        slot.original is not None and slot.original.role == "assistant" for slot in view.slots
    )
    alone_tokens, freed_tokens = message_tokens(view.system), 0
    points, turns = {}, []
    for position, slot in enumerate(view.slots):
        freed_tokens += freed_at.get(position, 0)
        if slot.original and slot.original.role != "system":
            turn += slot.original.role == "assistant"
            alone_tokens += message_tokens(slot.original)
            points[turn] = Point(turn, round(max(0, alone_tokens - freed_tokens) * scale), round(alone_tokens * scale))
        turns.append(turn)
    known = {(result.before, result.after) for result in state.passes}
    originals = Projection([Slot.of(slot.entry) for slot in view.slots])
    earlier = [
        _rebuilt(view, originals, standing, turns[standing.position])
        for standing in recorded_passes(view)
        if (standing.record.before, standing.record.after) not in known
    ]
    passes = sorted([*earlier, *state.passes], key=lambda result: result.turn)
    return Story(name="This session", line=state.model.line, curve=tuple(points.values()), passes=tuple(passes))


def _rebuilt(view: Projection, originals: Projection, standing: Standing, turn: int) -> Pass:
    """A record holds what was cut, but neither what was kept nor the requests."""
    record = standing.record
    questions = PRESETS[record.preset].questions if record.preset in PRESETS else {}
    involved: defaultdict[int, list[Pair]] = defaultdict(list)
    for pair in originals.pairs:
        involved[pair.call_position].append(pair)
        involved[pair.result_position].append(pair)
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
    )
