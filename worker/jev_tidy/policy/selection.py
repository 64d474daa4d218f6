"""The `tidy` preset's decision: which results are cut, and to what."""

from jev_tidy.context.estimate import char_count, text_tokens
from jev_tidy.context.messages import text_of
from jev_tidy.policy.case import Candidate, Case, Decision
from jev_tidy.policy.notes import cut_note
from jev_tidy.policy.ranking import rank


def select(case: Case) -> list[Decision]:
    """One decision for each candidate, oldest first."""
    decisions = {c.id: Decision(c, "keep", "enough was freed") for c in case.candidates}
    left_tokens = case.target_tokens
    for ranked in rank(case):
        call = ranked.candidate
        text = _cut(call, max(call.tokens // 8, call.tokens - left_tokens - 30) * 4, case.recall)
        if left_tokens > 0 and 0 < (freed_tokens := call.tokens - text_tokens(text)) <= (
            left_tokens + case.most_tokens - case.target_tokens
        ):
            decisions[call.id] = Decision(call, "cut", ranked.reason, text)
            left_tokens -= freed_tokens
    return list(decisions.values())


def _cut(call: Candidate, room_chars: int, recall: bool) -> str:
    head = text_of(call.slots[0].message)[:room_chars].rpartition("\n")[0]
    return f"{cut_note(call, char_count(head), recall)}\n{head}"
