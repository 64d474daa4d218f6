"""The `tidy` preset's cuts: which results go, and how much room their excerpts get."""

import math

from jev_tidy.context.estimate import CHARS_PER_TOKEN, char_count
from jev_tidy.context.messages import image_count
from jev_tidy.context.projection import Projection
from jev_tidy.policy.calls import file_lines, files_shown
from jev_tidy.policy.candidates import SHORT_TOKENS, candidate_of, pin_test
from jev_tidy.policy.excerpt import ERROR, excerpt
from jev_tidy.policy.files.effects import Edited, effects_of
from jev_tidy.policy.files.follow import follow
from jev_tidy.policy.files.text import telling_lines
from jev_tidy.policy.job import Candidate, Decision, Job, Scores
from jev_tidy.policy.notes import cut_to
from jev_tidy.policy.ranking import Ranked, Tier, rank
from jev_tidy.policy.receipts import read_receipt
from jev_tidy.policy.sizes import EXCERPT_SHARE, LINE_CHARS, PREFERENCE


def select(job: Job, scores: Scores) -> list[Decision]:
    """One decision for each candidate, oldest first. Excerpts shrink only where cutting everything is not enough."""
    ranking, edited = rank(job, scores), _edited_lines(job)
    least_tokens = max(math.ceil(job.options.min_reduction_ratio * job.view.tokens), job.needed_tokens)
    aim_tokens = min(max(least_tokens, job.target_tokens), job.most_tokens)
    for share, enough_tokens in ((EXCERPT_SHARE, aim_tokens), (EXCERPT_SHARE / 2, least_tokens), (0, 0)):
        made, freed_tokens = {}, 0
        for ranked in ranking:
            if freed_tokens >= (aim_tokens if share else least_tokens):
                break
            decision = _cut(ranked, share, aim_tokens - freed_tokens, edited, job.recall)
            if 0 < decision.freed_tokens <= job.most_tokens - freed_tokens:
                made[decision.candidate.id] = decision
                freed_tokens += decision.freed_tokens
        if freed_tokens >= min(enough_tokens, int(job.most_tokens * (1 - EXCERPT_SHARE / 4))):
            break
    kept = {it.candidate.id: it.reason if it.tier > Tier.ORDINARY else "enough was freed" for it in ranking}
    return [made.get(call.id) or Decision(call, "keep", kept[call.id]) for call in job.candidates]


def cut_within(call: Candidate, most_chars: int, recall: bool, reason: str, edited: set[str] | None = None) -> Decision:
    """A file's excerpt has the lines around those that were `edited`, and any other output's has its errors."""
    pair = call.pairs[0]
    numbers, lines = file_lines(pair), edited or set()
    is_wanted = (lambda line: line.strip() in lines) if files_shown(pair) else ERROR.search
    text, kept_chars = excerpt(pair.text, most_chars, is_wanted, numbers.start if numbers else None)
    return cut_to(call, text if kept_chars else "", kept_chars, recall, reason)


def image_cuts(job: Job, most_images: int) -> list[Decision]:
    """Oldest first, and pins last. A result keeps its text. Empty if results do not hold enough of the images."""
    view, can_recall = job.view, job.recall
    excess = view.images - most_images
    decisions = []
    for pair in sorted((pair for pair in view.pairs if image_count(pair.result.message)), key=pin_test(job)):
        if excess <= 0:
            break
        reason = "the provider refuses this many images"
        decisions.append(cut_to(candidate_of(pair), pair.text.rstrip(), char_count(pair.text), can_recall, reason))
        excess -= image_count(pair.result.message)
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
    return [cut_within(candidate_of(pair), each_chars, can_recall, "too large for the window") for pair in pairs]


def _cut(ranked: Ranked, share: float, wanted_tokens: int, edited: dict[str, set[str]], recall: bool) -> Decision:
    call = ranked.candidate
    chars = char_count(call.pairs[0].text)
    # A caption beside an image stays whole.
    room_chars = chars if chars <= LINE_CHARS else int(chars * share / (PREFERENCE if ranked.tier == Tier.SPENT else 1))
    # A result that would free more than is wanted keeps the difference, less what its note takes.
    spare_chars = (call.tokens - wanted_tokens) * CHARS_PER_TOKEN - LINE_CHARS
    room_chars = max(room_chars, min(spare_chars, chars - 1))
    reason = "nothing else was left to cut" if ranked.tier > Tier.ORDINARY else ranked.reason
    return cut_within(call, room_chars, recall, reason, edited.get(call.id))


def _edited_lines(job: Job) -> dict[str, set[str]]:
    """By the id of a read, the lines that the edits of its file quote or put in."""
    _, files_of = follow(job.view.pairs, job.cwd, job.home)
    lines: dict[object, set[str]] = {}
    for pair in job.view.pairs:
        edits = [effect for effects in effects_of(pair) for effect in effects if isinstance(effect, Edited)]
        for file in files_of[pair.result.id] if edits else ():
            lines.setdefault(file, set()).update(*(telling_lines(f"{edit.old}\n{edit.new}") for edit in edits))
    return {result_id: lines[files[0]] for result_id, files in files_of.items() if files[0] in lines}
