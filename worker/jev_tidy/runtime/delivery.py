"""How the outcome of a pass reaches the host: as edits, as a held plan or as a new session."""

from collections.abc import Callable
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from jev_tidy.context.estimate import text_tokens
from jev_tidy.context.hold import holding
from jev_tidy.context.messages import blocks_of, call_input
from jev_tidy.context.slot import Slot
from jev_tidy.policy.presets import PRESETS, Delivery
from jev_tidy.runtime.timeline import Pass
from jev_tidy.runtime.wording import tagged
from jev_tidy_protocol.edits import Edit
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
from jev_tidy_protocol.replies import NewSession, Notice, Outcome

Way = Delivery | Literal["hold", "preview"]
"""A command cannot commit edits, so it has the host `hold` them until the next boundary."""

_REMOVED_CHARS = 20_000
"""Of a removed unit's text, shown in the transcript. All of it is still in the session."""


class Response(msgspec.Struct, frozen=True):
    """A reply, less what the worker adds to every one."""

    outcome: Outcome = "idle"
    edits: tuple[Edit, ...] = ()
    records: tuple[Custom, ...] = ()
    failure: str | None = None
    notices: tuple[Notice, ...] = ()
    retry: bool = False
    new_session: NewSession | None = None
    overrides: dict[str, Any] | None = None


def delivered(result: Pass, way: Way, held: Held | None, still_wanted: Callable[[Held], Held]) -> Response:
    """`held` is the hold for this task that the pass was planned on top of."""
    response = Response(result.outcome, failure=failure_line(result))
    if result.outcome != "applied":
        return response
    records = records_of(result, way == "task")
    plan = still_wanted(Held(RECORD_VERSION, "commit", result.edits, records, result.before - result.after))
    records, edits, freed_tokens = plan.records, plan.edits, plan.freed_tokens
    match way:
        case "commit":
            return replace(response, edits=edits, records=records)
        case "hold":
            return replace(response, records=(holding(Held(RECORD_VERSION, "commit", edits, records, freed_tokens)),))
        case "task":
            if held:
                edits, freed_tokens = held.edits + edits, held.freed_tokens + freed_tokens
            return replace(response, records=(*records, holding(Held(RECORD_VERSION, "task", edits, (), freed_tokens))))
        case "new_session":
            question = f"{result.headline}. Continue in a new session? This one stays as it is."
            return replace(response, new_session=NewSession(question, edits, records))
        case "preview":
            return replace(response, outcome="idle")


def failure_line(result: Pass) -> str | None:
    if result.outcome == "failed":
        return tagged(result.failure or "")
    if result.failure:
        return tagged(f"{result.failure}; the rules finished the pass")
    if result.outcome == "skipped" and result.decisions and PRESETS[result.preset].explains_skips:
        return tagged(f"no edits: {result.reason}")
    return None


def told(text: str) -> tuple[Notice, ...]:
    return (Notice("info", text),) if text else ()


def marking(mark: Mark) -> Custom:
    return Custom(MARK_TYPE, mark)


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
            if preset.lists_removals:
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
    )
    return (Custom(preset.record_type, record), *removals)


def _transcript(slot: Slot) -> str:
    parts = [f"{b.name} {call_input(b)}" if b.type == "toolCall" else b.text for b in blocks_of(slot.message)]
    return f"{slot.role}: " + "\n".join(filter(None, parts))
