"""Deciding by a fixed threshold on the scores, as the older presets do."""

from collections import Counter
from collections.abc import Callable

from jev_tidy.context.estimate import char_count, text_tokens
from jev_tidy.context.messages import calls_of, is_signed, text_of
from jev_tidy.policy.job import Candidate, Decision, Job, Scores

SIGNED = "its message is signed"


def drop_whole(job: Job, scores: Scores) -> list[Decision]:
    """Drop what has every score under the threshold."""
    decisions = [keep_or_drop(candidate, scores, job.options.keep_threshold) for candidate in job.candidates]
    return sparing_signed(job, decisions, lambda call: Decision(call, "keep", SIGNED))


def keep_or_drop(candidate: Candidate, scores: Scores, threshold: float) -> Decision:
    if max(scores[candidate.id]) >= threshold:
        return Decision(candidate, "keep", "still matters")
    return Decision(candidate, "drop", "no longer matters")


def keep_cut_or_drop(job: Job, call: Candidate, scores: Scores, note: Callable[[Candidate, int], str]) -> Decision:
    keep_call, keep_result = scores[call.id]
    if keep_result >= job.options.keep_threshold:
        return Decision(call, "keep", "the output still matters")
    if keep_call >= job.options.keep_threshold:
        return cut_to_head(job, call, note, "only the call still matters")
    if call.paid_files:
        return cut_to_head(job, call, note, "paid for, and on disk")
    return Decision(call, "drop", "no longer matters")


def cut_to_head(job: Job, call: Candidate, note: Callable[[Candidate, int], str], reason: str) -> Decision:
    head = text_of(call.slots[0].message)[: job.options.truncate_head_chars]
    text = "\n".join(filter(None, (head, note(call, char_count(head)))))
    return Decision(call, "cut", reason, text) if text_tokens(text) < call.tokens else Decision(call, "keep", "short")


def sparing_signed(job: Job, decisions: list[Decision], instead: Callable[[Candidate], Decision]) -> list[Decision]:
    """A signed message goes whole, which takes all of its calls dropped and no text in it, or stays whole."""
    drops = Counter(d.candidate.position for d in decisions if d.action == "drop" and d.candidate.kind == "call")
    spared = set()
    for position, count in drops.items():
        message = job.view.slots[position].message
        if is_signed(message) and (count < len(calls_of(message)) or text_of(message).strip()):
            spared.add(position)
    return [instead(d.candidate) if d.action == "drop" and d.candidate.position in spared else d for d in decisions]
