"""cx-jev-tidy: old calls are cut or dropped at the line, with Jev behind the ComChatX proxy."""

from collections.abc import Sequence

from jev_tidy.context.actions import call_input
from jev_tidy.context.messages import first_line, is_signed
from jev_tidy.policy.candidates import calls_before, recent_window
from jev_tidy.policy.job import Candidate, Decision, Job, Verdicts
from jev_tidy.policy.notes import on_disk, what_went
from jev_tidy.policy.presets.base import AtLine
from jev_tidy.policy.presets.thresholds import SIGNED, cut_to_head, keep_cut_or_drop
from jev_tidy_protocol.entries import Block
from jev_tidy_protocol.marks import CX_CUT_OPENING, CX_DROP_OPENING
from jev_tidy_protocol.records import Custom, Record


class Cx(AtLine):
    description = "Behave as cx-jev-tidy"
    questions = {"call": ("call", "result")}
    route_arguments = {"proxy": True}
    quieter = ()
    """Every other preset has another address for Jev."""

    def candidates(self, job: Job) -> list[Candidate]:
        return calls_before(job, recent_window(job))

    def decide(self, job: Job, verdicts: Verdicts) -> list[Decision]:
        """Keep, cut to a head, or drop with a stub, up to half of the context."""
        room_tokens = job.most_tokens
        decisions = []
        for call in job.candidates:
            decision = keep_cut_or_drop(job, call, verdicts.scores, cx_cut_note)
            if decision.action == "drop" and is_signed(job.view.slots[call.position].message):
                decision = cut_to_head(job, call, cx_cut_note, SIGNED)
            elif decision.action == "drop":
                decision = Decision(call, "drop", decision.reason, cx_stub(call.pairs[0].call))
            if decision.freed_tokens > room_tokens:
                decision = Decision(call, "keep", "past half of the context")
            room_tokens -= decision.freed_tokens
            decisions.append(decision)
        return decisions

    def records(self, record: Record, decisions: Sequence[Decision]) -> tuple[Custom, ...]:
        return (Custom("cx-jev-tidy", record),)

    def skip_line(self, reason: str) -> str:
        return f"no edits: {reason}"


def cx_cut_note(call: Candidate, kept_chars: int) -> str:
    return f"{CX_CUT_OPENING}{what_went(call, kept_chars)} of this tool result{on_disk(call)}]"


def cx_stub(call: Block) -> str:
    return f"{CX_DROP_OPENING}this {call.name} call and its result: {first_line(call_input(call), 200)}]"
