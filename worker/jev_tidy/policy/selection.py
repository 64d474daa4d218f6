"""The `tidy` preset's cuts: which results go, and how much room their excerpts get."""

import math
import re

from jev_tidy.context.estimate import CHARS_PER_TOKEN, char_count
from jev_tidy.context.projection import Pair, Projection
from jev_tidy.policy.candidates import SHORT_TOKENS, candidate_of, pin_test
from jev_tidy.policy.excerpt import excerpt
from jev_tidy.policy.files import file_lines, shows_text
from jev_tidy.policy.job import Candidate, Decision, Job, Scores
from jev_tidy.policy.notes import cut_to
from jev_tidy.policy.ranking import Ranked, Tier, rank
from jev_tidy.policy.receipts import read_receipt
from jev_tidy.policy.sizes import EXCERPT_SHARE, LINE_CHARS, PREFERENCE
from jev_tidy_protocol.marks import gap_mark

_FILE_LENGTH = re.compile(r"\[(?:Showing lines \S+ of (\d{1,9})|(\d{1,9}) more lines in file)")
"""In the last line of a read that stops short."""


def select(job: Job, scores: Scores) -> list[Decision]:
    """One decision for each candidate, oldest first. Excerpts shrink only where cutting everything is not enough."""
    ranking = rank(job, scores)
    least_tokens = max(math.ceil(job.options.min_reduction_ratio * job.view.tokens), job.needed_tokens)
    aim_tokens = min(max(least_tokens, job.target_tokens), job.most_tokens)
    for share, enough_tokens in ((EXCERPT_SHARE, aim_tokens), (EXCERPT_SHARE / 2, least_tokens), (0, 0)):
        made = {}
        freed_tokens = 0
        for ranked in ranking:
            if freed_tokens >= (aim_tokens if share else least_tokens):
                break
            decision = _cut(ranked, share, aim_tokens - freed_tokens, job.most_tokens - freed_tokens, job.recall)
            if 0 < decision.freed_tokens <= job.most_tokens - freed_tokens:
                made[decision.candidate.id] = decision
                freed_tokens += decision.freed_tokens
        if freed_tokens >= min(enough_tokens, int(job.most_tokens * (1 - EXCERPT_SHARE / 4))):
            break
    kept = {it.candidate.id: it.reason if it.tier > Tier.ORDINARY else "enough was freed" for it in ranking}
    return [made.get(call.id) or Decision(call, "keep", kept[call.id]) for call in job.candidates]


def image_cuts(job: Job, most_images: int) -> list[Decision]:
    """Oldest first, and pins last. A result keeps its text. Empty if results do not hold enough of the images."""
    view = job.view
    excess = view.images - most_images
    decisions = []
    for pair in sorted((pair for pair in view.pairs if pair.result.images), key=pin_test(job)):
        if excess <= 0:
            break
        reason = "the provider refuses this many images"
        decisions.append(cut_to(candidate_of(pair), pair.text.rstrip(), char_count(pair.text), job.recall, reason))
        excess -= pair.result.images
    return decisions if excess <= 0 else []


def cuts_to_fit(window: Projection, most_tokens: int, can_recall: bool) -> list[Decision]:
    """For a latest turn that is too large by itself. Short results stay, and the long ones share what is left."""
    pairs = [pair for pair in window.pairs if not (pair.result.is_cut or read_receipt(pair.text))]
    pairs.sort(key=lambda pair: pair.result.tokens)
    room_tokens = most_tokens - window.tokens + sum(pair.result.tokens for pair in pairs)
    while pairs and pairs[0].result.tokens <= max(SHORT_TOKENS, room_tokens // len(pairs)):
        room_tokens -= pairs.pop(0).result.tokens
    if not pairs:
        return []
    pairs.sort(key=lambda pair: pair.result_position)
    each_chars = room_tokens // len(pairs) * CHARS_PER_TOKEN - LINE_CHARS  # The note takes a line.
    return [_cut_to_fit(pair, each_chars, can_recall) for pair in pairs]


def _cut(ranked: Ranked, share: float, wanted_tokens: int, most_tokens: int, recall: bool) -> Decision:
    call = ranked.candidate
    chars = char_count(call.pairs[0].text)
    room_chars = int(chars * share / (PREFERENCE if ranked.tier == Tier.SPENT else 1))
    if chars <= LINE_CHARS:  # A caption beside an image stays whole.
        room_chars = chars
    # A result that would free more than is wanted keeps the difference, less what its note takes.
    spare_chars = (call.tokens - wanted_tokens) * CHARS_PER_TOKEN - LINE_CHARS
    room_chars = max(room_chars, min(spare_chars, chars - 1))
    reason = "nothing else was left to cut" if ranked.tier > Tier.ORDINARY else ranked.reason
    if shows_text(call.pairs[0]) and room_chars < chars:
        return cut_to(call, "", 0, recall, reason)
    decision = _excerpted(call, room_chars, recall, reason)
    return decision if decision.freed_tokens <= most_tokens else _filled(decision, room_chars, recall)


def _filled(decision: Decision, room_chars: int, recall: bool) -> Decision:
    """An excerpt of like lines is short whatever its room, so the output's first lines fill the rest."""
    text = decision.candidate.pairs[0].text
    excerpt_chars = char_count(decision.text)
    head_length = max(0, room_chars - excerpt_chars) * len(text) // max(1, char_count(text))
    head = text[: text.rfind("\n", 0, head_length) + 1]
    rest, kept_chars = excerpt(text[len(head) :], excerpt_chars)
    return cut_to(decision.candidate, head + rest, char_count(head) + kept_chars, recall, decision.reason)


def _excerpted(call: Candidate, most_chars: int, recall: bool, reason: str) -> Decision:
    text, kept_chars = excerpt(call.pairs[0].text, most_chars)
    return cut_to(call, text if kept_chars else "", kept_chars, recall, reason)


def _cut_to_fit(pair: Pair, most_chars: int, recall: bool) -> Decision:
    """The model has not seen it yet, so a look keeps its head."""
    call = candidate_of(pair)
    reason = "too large for the window"
    if not shows_text(pair):
        return _excerpted(call, most_chars, recall, reason)
    head = pair.text[: max(0, most_chars - LINE_CHARS)].rpartition("\n")[0]
    text = f"{head}\n\n{_how_to_go_on(pair, head)}" if head else ""
    return cut_to(call, text, char_count(head), recall, reason)


def _how_to_go_on(pair: Pair, head: str) -> str:
    """Returns pi's own words for a read, and a mark for any other look."""
    numbers = file_lines(pair)
    if numbers is None:
        return gap_mark(f"{char_count(pair.text) - char_count(head)} chars")
    total = numbers.stop - 1
    if stated := _FILE_LENGTH.match(pair.text.rpartition("\n")[2]):
        total = int(stated[1]) if stated[1] else total + int(stated[2])
    following = numbers.start + head.count("\n") + 1
    return f"[Showing lines {numbers.start}-{following - 1} of {total}. Use offset={following} to continue.]"
