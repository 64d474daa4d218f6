"""pi-jev-compact: on command, a pruned copy of the session."""

from jev_tidy.context.estimate import char_count, text_tokens
from jev_tidy.context.messages import first_line, is_signed, text_of
from jev_tidy.context.projection import Projection
from jev_tidy.policy.candidates import Scope, calls_before, newest_messages
from jev_tidy.policy.case import Candidate, Case, Decision
from jev_tidy.policy.notes import cut_note
from jev_tidy.policy.presets.parts import Decider, Delivery, Evidence, OwnCommand, OwnSettings, Preset
from jev_tidy.policy.presets.thresholds import SIGNED, cut_to_head, keep_cut_or_drop, keep_or_drop, sparing_signed
from jev_tidy.policy.trigger import Trigger


def older_calls_and_prose(view: Projection, scope: Scope) -> list[Candidate]:
    """Calls before the newest messages and, on request, the model's long prose."""
    end = newest_messages(view, scope)
    found = calls_before(view, scope, end)
    for position in view.spoken[1:] if scope.options.score_assistant_text else ():
        slot = view.slots[position]
        if position < end and slot.role == "assistant" and slot.id not in scope.pinned_ids:
            text = text_of(slot.message)
            if text and char_count(text) >= scope.options.text_min_chars and not is_signed(slot.message):
                found.append(Candidate(slot.id, "prose", first_line(text), position, (slot,), text_tokens(text)))
    return sorted(found, key=lambda candidate: candidate.position)


def cut_or_drop(case: Case) -> list[Decision]:
    """Keep, cut to a head, or drop without trace; prose goes under its own threshold."""

    def note(call: Candidate, kept_chars: int) -> str:
        return cut_note(call, kept_chars, case.recall)

    decisions = [
        keep_cut_or_drop(case, candidate, note)
        if candidate.kind == "call"
        else keep_or_drop(case, candidate, case.options.text_keep_threshold)
        for candidate in case.candidates
    ]
    return sparing_signed(case, decisions, lambda call: cut_to_head(case, call, note, SIGNED))


PRESET = Preset(
    description="Behave as pi-jev-compact",
    when=Trigger(),
    candidates=older_calls_and_prose,
    evidence=Evidence({"call": ("call", "result"), "prose": ("prose",)}),
    decision=Decider(cut_or_drop),
    delivery=Delivery("new_session"),
    settings=OwnSettings({"maxStateTokens": 25_000, "maxRequestTokens": 30_000, "deadlineMs": 120_000}),
    command=OwnCommand(
        "jev-compact",
        "Score the context and continue in a pruned new session",
        {
            "report": "Score and report; write nothing",
            "text": "Score the assistant's prose too",
            "report text": "Score prose too; write nothing",
        },
        starts_pass=True,
    ),
)
