"""A live session's passes, found in its entries: the whole branch's where the worker holds it, else the context's."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate

from msgspec.structs import asdict, replace

from jev_tidy.context.branch import Branch
from jev_tidy.context.messages import text_of
from jev_tidy.context.projection import Pair, Projection
from jev_tidy.context.records import undone_ids
from jev_tidy.context.slot import Slot
from jev_tidy.jev.exchange import Exchange
from jev_tidy.policy.job import Candidate, Decision, Kind
from jev_tidy.policy.undo import Standing, recorded_passes
from jev_tidy.runtime.passes import Pass
from jev_tidy.runtime.session import Session
from jev_tidy.sim.timeline import Point, Timeline
from jev_tidy_protocol.edits import FoldDraft
from jev_tidy_protocol.entries import Entry
from jev_tidy_protocol.records import RECORD_VERSION, Record


def timeline_of(session: Session, usage: float | None, sent_ahead: Sequence[Exchange], only: Pass | None) -> Timeline:
    passes = [only] if only else _passes(session, session.moment(usage).scale, sent_ahead)
    return Timeline(
        name="This session",
        line=session.fitted_model().line,
        curve=_curve(session),
        passes=tuple(passes),
        summary_turns=tuple(session.ledger.summary_turns),
        summary_turns_alone=tuple(session.ledger.summary_turns_alone),
    )


def _passes(session: Session, scale: float, sent_ahead: Sequence[Exchange]) -> list[Pass]:
    """Returns them by turn. This worker's own have more to show than their records. An undone one is left out."""
    known = [result for result in session.passes if result.outcome == "applied"]
    passes = [
        _pass_with(result.record, known) or replace(result, scale=scale if result.scale == 1 else result.scale)
        for result in _stored(session)
    ]
    if session.is_pending and session.ledger.hold.hidden_tokens > 0:
        passes += known[-1:]
    passes += (result for result in session.passes if result.outcome != "applied")
    if sent_ahead:
        passes.append(replace(_ahead(session, sent_ahead), scale=scale))
    return sorted(passes, key=lambda it: it.turn)


def _stored(session: Session) -> list[Pass]:
    entries = session.branch.entries()
    contexts = _before_each_compaction(entries if session.branch.keeps_past else [])
    found: dict[str, Pass] = {}
    earlier = None
    for context, turn in (*contexts, (session.branch.project(), session.ledger.turns)):
        for record_id, result in _recorded(context, turn, earlier).items():
            found.setdefault(record_id, result)
        earlier = context
    undone = undone_ids(entries)
    return [result for record_id, result in found.items() if record_id not in undone]


def _curve(session: Session) -> tuple[Point, ...]:
    """Returns the footer's own bill at each request. The last point includes what has been paid since."""
    bills = session.ledger.bills
    points = []
    for turn, bill in bills.items():
        paid = session.ledger.bill if turn == next(reversed(bills)) else bill
        amounts = (paid.spent_usd, paid.alone_usd) if session.model.paid else ()
        points.append(Point(turn, bill.sizes[-1], round(bill.alone_tokens), *amounts))
    return tuple(points)


def _pass_with(record: Record, passes: Sequence[Pass]) -> Pass | None:
    """Returns the latest pass that made this record. The host adds the cost of a summary."""
    record = replace(record, summary_usd=None)
    return next((result for result in reversed(passes) if result.record == record), None)


def _is_response(entry: Entry) -> bool:
    return entry.type == "message" and entry.message is not None and entry.message.role == "assistant"


def _before_each_compaction(entries: Sequence[Entry]) -> Iterator[tuple[Projection, int]]:
    """Yields the context, and the number of turns until then."""
    branch = Branch()
    turn = 0
    for entry in entries:
        if entry.type == "compaction":
            yield branch.project(), turn
        branch.append(entry)
        if _is_response(entry):
            turn += 1


def _recorded(view: Projection, last_turn: int, earlier: Projection | None) -> dict[str, Pass]:
    """Returns passes by the id of their records. `earlier` is the context before the compaction that opens `view`."""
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


def _ahead(session: Session, sent: Sequence[Exchange]) -> Pass:
    """Returns the requests that were sent ahead, as a pass that is still to come."""
    tokens = session.branch.project().tokens
    record = Record(RECORD_VERSION, tokens, tokens, 0, 0, 0, "jev", session.options.preset, (), ())
    coming = Pass(**asdict(record), outcome="skipped", reason="only scored ahead so far", exchanges=tuple(sent))
    return replace(coming, turn=session.ledger.turns, is_preview=True)


def _rebuilt(
    view: Projection, originals: Projection, involved: Mapping[int, list[Pair]], standing: Standing, turn: int
) -> Pass:
    """A record holds what was cut, but neither what was kept nor the requests."""
    record = standing.record
    result = Pass(**asdict(record), outcome="applied", turn=turn, failure=record.jev_failure)
    kind_of_message: Kind = "unit" if "unit" in result.questions else "prose"
    decisions = []
    for item in record.items:
        if (position := view.positions.get(item.id)) is not None:
            slot = originals.slots[position]
            text = text_of(view.slots[position].message) if item.action == "cut" else ""
            pairs = tuple(involved[position])
            kind: Kind = "call" if slot.role == "toolResult" else kind_of_message
            slots = (slot, *(pair.result for pair in pairs if kind == "unit"))
            candidate = Candidate(item.id, kind, item.label, position, slots, sum(s.tokens for s in slots), pairs)
            decisions.append(Decision(candidate, item.action, item.reason, text))
    scores = {item.id: item.scores for item in record.items if item.scores} | record.scores
    return replace(result, decisions=tuple(decisions), scores=scores)
