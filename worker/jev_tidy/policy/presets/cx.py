"""cx-jev-tidy: old calls are cut or dropped at the line, with Jev behind the ComChatX proxy."""

from jev_tidy.context.messages import call_input, first_line, is_signed
from jev_tidy.context.projection import Projection
from jev_tidy.policy.candidates import Scope, calls_before, recent_window
from jev_tidy.policy.case import Candidate, Case, Decision
from jev_tidy.policy.notes import on_disk, what_went
from jev_tidy.policy.presets.parts import Decider, Delivery, Evidence, Preset
from jev_tidy.policy.presets.thresholds import SIGNED, cut_to_head, keep_cut_or_drop
from jev_tidy.policy.trigger import AtLine
from jev_tidy_protocol.entries import Block
from jev_tidy_protocol.marks import CX_CUT_OPENING, CX_DROP_OPENING


def old_calls(view: Projection, scope: Scope) -> list[Candidate]:
    """Calls before pi's recent window."""
    return calls_before(view, scope, recent_window(view, scope))


def stub_oldest_first(case: Case) -> list[Decision]:
    """Keep, cut to a head, or drop with a stub, up to half of the context."""
    room_tokens = case.most_tokens
    decisions = []
    for call in case.candidates:
        decision = keep_cut_or_drop(case, call, cx_cut_note)
        if decision.action == "drop" and is_signed(case.view.slots[call.position].message):
            decision = cut_to_head(case, call, cx_cut_note, SIGNED)
        elif decision.action == "drop":
            decision = Decision(call, "drop", decision.reason, cx_stub(call.pairs[0].call))
        if decision.freed_tokens > room_tokens:
            decision = Decision(call, "keep", "past half of the context")
        room_tokens -= decision.freed_tokens
        decisions.append(decision)
    return decisions


def cx_cut_note(call: Candidate, kept_chars: int) -> str:
    return f"{CX_CUT_OPENING}{what_went(call, kept_chars)} of this tool result{on_disk(call)}]"


def cx_stub(call: Block) -> str:
    return f"{CX_DROP_OPENING}this {call.name} call and its result: {first_line(call_input(call), 200)}]"


PRESET = Preset(
    description="Behave as cx-jev-tidy",
    when=AtLine(),
    candidates=old_calls,
    evidence=Evidence({"call": ("call", "result")}, proxy=True),
    decision=Decider(stub_oldest_first, at_most_half=True),
    delivery=Delivery(record_type="cx-jev-tidy", explains_skips=True),
)
