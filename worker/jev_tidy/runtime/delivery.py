"""How the outcome of a pass reaches the host: as edits, as a held plan or as a new session."""

from functools import partial

from msgspec.structs import replace

from jev_tidy.context.estimate import text_tokens
from jev_tidy.context.hold import holding
from jev_tidy.context.messages import blocks_of, call_input
from jev_tidy.context.slot import Slot
from jev_tidy.policy.presets import PRESETS
from jev_tidy.policy.presets.parts import Destination
from jev_tidy.runtime.timeline import Pass
from jev_tidy.runtime.wording import tagged
from jev_tidy_protocol.records import (
    MARK_TYPE,
    RECORD_VERSION,
    REMOVED_TYPE,
    Custom,
    Held,
    Item,
    Mark,
    Record,
    Removed,
)
from jev_tidy_protocol.replies import NewSession, Notice, Reply, Status

_REMOVED_CHARS = 20_000
"""Of a removed unit's text, shown in the transcript. All of it is still in the session."""

answer = partial(Reply, id=0, outcome="idle", status=Status("", "", 0, None, False))
"""A reply whose id and status the worker fills in as it sends it."""


def delivered(result: Pass, plan: Held, destination: Destination, held: Held | None) -> Reply:
    """`held` is the plan for this task that the pass was made on top of."""
    reply = answer(outcome=result.outcome, failure=failure_line(result))
    match destination if result.outcome == "applied" else None:
        case "commit":
            return replace(reply, edits=plan.edits, records=plan.records, fold=plan.fold)
        case "summary" if plan.edits:
            cuts = Held(
                RECORD_VERSION, "commit", plan.edits, plan.records, sum(d.freed_tokens for d in result.decisions)
            )
            return replace(reply, records=(holding(cuts),), fold=plan.fold)
        case "summary":
            return replace(reply, records=plan.records, fold=plan.fold)
        case "pending":
            return replace(reply, records=(holding(plan),))
        case "task":
            held = held or Held(RECORD_VERSION, "task")
            both = Held(RECORD_VERSION, "task", held.edits + plan.edits, (), held.freed_tokens + plan.freed_tokens)
            return replace(reply, records=(*plan.records, holding(both)))
        case "new_session":
            question = f"{result.headline}. Continue in a new session? This one stays as it is."
            return replace(reply, new_session=NewSession(question, plan.edits, plan.records))
        case "preview":
            return replace(reply, outcome="idle")
    return reply


def plan_of(result: Pass, destination: Destination) -> Held:
    records = records_of(result, destination == "task") if result.outcome == "applied" else ()
    return Held(RECORD_VERSION, "commit", result.edits, records, result.before - result.after, result.fold)


def failure_line(result: Pass) -> str | None:
    if result.outcome == "failed":
        return tagged(result.failure or "")
    if result.failure:
        return tagged(f"{result.failure}; the rules finished the pass")
    if result.outcome == "skipped" and result.decisions and PRESETS[result.preset].delivery.explains_skips:
        return tagged(f"no edits: {result.reason}")
    return None


def told(text: str) -> tuple[Notice, ...]:
    return (Notice("info", text),) if text else ()


def warned(text: str) -> tuple[Notice, ...]:
    return (Notice("warning", tagged(text)),)


def marking(mark: Mark) -> Custom:
    return Custom(MARK_TYPE, mark)


def saying(text: str) -> Reply:
    return answer(notices=told(text))


def records_of(result: Pass, held: bool = False) -> tuple[Custom, ...]:
    preset = PRESETS[result.preset]
    items, removals = [], []
    for decision in result.decisions:
        candidate = decision.candidate
        if decision.action != "keep":
            scores = result.scores.get(candidate.id, ())
            items.append(
                Item(candidate.id, decision.action, candidate.label, decision.freed_tokens, decision.reason, scores)
            )
            if preset.delivery.lists_removals:
                text = "\n".join(map(_transcript, candidate.slots))[:_REMOVED_CHARS]
                removed = Removed(RECORD_VERSION, candidate.id, candidate.label, candidate.tokens, text)
                removals.append(Custom(REMOVED_TYPE, removed))
    record = Record(
        version=RECORD_VERSION,
        before=result.before,
        after=result.after,
        cut=result.count("cut"),
        dropped=result.count("drop"),
        stub_tokens=sum(text_tokens(decision.text) for decision in result.decisions if decision.action == "drop"),
        judge=result.judge,
        preset=result.preset,
        targets=tuple(edit.target_id for edit in result.edits),
        items=tuple(items),
        flat_scores=result.flat_scores,
        jev_failure=result.failure,
        held=held,
        cost_usd=result.cost_usd,
        kind=result.kind,
        trigger=result.trigger,
        folded=result.folded,
        scale=round(result.scale, 7),
        saved_usd=result.saved_usd and round(result.saved_usd, 4),
        kept=tuple(each for each in result.kept if each.fate != "out"),
    )
    return (Custom(preset.delivery.record_type, record), *removals)


def _transcript(slot: Slot) -> str:
    parts = [f"{b.name} {call_input(b)}" if b.type == "toolCall" else b.text for b in blocks_of(slot.message)]
    return f"{slot.role}: " + "\n".join(filter(None, parts))
