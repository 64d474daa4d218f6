"""The presets that decide by a fixed threshold on the scores."""

from collections import Counter
from collections.abc import Callable

from jev_tidy.context.estimate import char_count, text_tokens
from jev_tidy.context.messages import blocks_of, is_signed, text_of
from jev_tidy.policy.case import Candidate, Case, Decision
from jev_tidy.policy.notes import cut_note, cx_cut_note, cx_stub

_SIGNED = "its message is signed"


def stub_oldest_first(case: Case) -> list[Decision]:
    """Keep, cut to a head, or drop with a stub, up to half of the context."""
    room_tokens = case.most_tokens
    decisions = []
    for call in case.candidates:
        decision = _keep_cut_or_drop(case, call, cx_cut_note)
        if decision.action == "drop" and is_signed(case.view.slots[call.position].message):
            decision = _cut_to_head(case, call, cx_cut_note, _SIGNED)
        elif decision.action == "drop":
            decision = Decision(call, "drop", decision.reason, cx_stub(call.pairs[0].call))
        if decision.freed_tokens > room_tokens:
            decision = Decision(call, "keep", "past half of the context")
        room_tokens -= decision.freed_tokens
        decisions.append(decision)
    return decisions


def cut_or_drop(case: Case) -> list[Decision]:
    """Keep, cut to a head, or drop without trace; prose goes under its own threshold."""

    def note(call: Candidate, kept_chars: int) -> str:
        return cut_note(call, kept_chars, case.recall)

    decisions = [
        _keep_cut_or_drop(case, candidate, note)
        if candidate.kind == "call"
        else _keep_or_drop(case, candidate, case.options.text_keep_threshold)
        for candidate in case.candidates
    ]
    return _sparing_signed(case, decisions, lambda call: _cut_to_head(case, call, note, _SIGNED))


def drop_whole(case: Case) -> list[Decision]:
    """Drop what has every score under the threshold."""
    decisions = [_keep_or_drop(case, candidate, case.options.keep_threshold) for candidate in case.candidates]
    return _sparing_signed(case, decisions, lambda call: Decision(call, "keep", _SIGNED))


def _keep_or_drop(case: Case, candidate: Candidate, threshold: float) -> Decision:
    if max(case.scores[candidate.id]) >= threshold:
        return Decision(candidate, "keep", "still matters")
    return Decision(candidate, "drop", "no longer matters")


def _keep_cut_or_drop(case: Case, call: Candidate, note: Callable[[Candidate, int], str]) -> Decision:
    keep_call, keep_result = case.scores[call.id]
    if keep_result >= case.options.keep_threshold:
        return Decision(call, "keep", "the output still matters")
    if keep_call >= case.options.keep_threshold:
        return _cut_to_head(case, call, note, "only the call still matters")
    if call.paid_files:
        return _cut_to_head(case, call, note, "paid for, and on disk")
    return Decision(call, "drop", "no longer matters")


def _cut_to_head(case: Case, call: Candidate, note: Callable[[Candidate, int], str], reason: str) -> Decision:
    head = text_of(call.slots[0].message)[: case.options.truncate_head_chars]
    text = "\n".join(filter(None, (head, note(call, char_count(head)))))
    return Decision(call, "cut", reason, text) if text_tokens(text) < call.tokens else Decision(call, "keep", "short")


def _sparing_signed(case: Case, decisions: list[Decision], instead: Callable[[Candidate], Decision]) -> list[Decision]:
    """A signed message goes whole, which takes all of its calls dropped and no text in it, or stays whole."""
    drops = Counter(d.candidate.position for d in decisions if d.action == "drop" and d.candidate.kind == "call")
    spared = set()
    for position, count in drops.items():
        message = case.view.slots[position].message
        calls = sum(block.type == "toolCall" for block in blocks_of(message))
        if is_signed(message) and (count < calls or text_of(message).strip()):
            spared.add(position)
    return [instead(d.candidate) if d.action == "drop" and d.candidate.position in spared else d for d in decisions]
