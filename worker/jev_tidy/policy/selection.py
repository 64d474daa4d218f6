"""The `tidy` preset's decision: which results are cut, and how much room their digests get."""

import math

import msgspec

from jev_tidy.context.estimate import CHARS_PER_TOKEN, char_count
from jev_tidy.context.messages import text_of
from jev_tidy.policy.case import Case, Decision
from jev_tidy.policy.digest.results import Output, digests
from jev_tidy.policy.notes import cut_note, cut_to
from jev_tidy.policy.ranking import Ranked, Tier, rank

_DIGEST_SHARE = 0.25
"""Of an output. Anything longer reads as the output with holes in it."""
_LEAN_SHARE = 0.1
"""Digests are tightened this far to spare another result or reach the target, and further only to save the pass."""
_SPENT_SHARE = 0.05
_CAPTION_CHARS, _CAPTION_ROOM_CHARS = 100, 120
"""Text this short stands beside an image, and stays whole."""
_MARGIN_SHARE = 0.98
"""Whole lines free a little more than is aimed at, so the aim stays under the limit."""


class _Cut(msgspec.Struct, frozen=True, gc=False):
    ranked: Ranked
    text_chars: int
    bare_chars: int
    """What is freed if only the note stays."""

    @property
    def planned_chars(self) -> int:
        return self.room_chars(_DIGEST_SHARE if self.ranked.tier > Tier.SPENT else _SPENT_SHARE)

    @property
    def lean_chars(self) -> int:
        return min(self.planned_chars, self.room_chars(_LEAN_SHARE))

    def room_chars(self, share: float) -> int:
        return _CAPTION_ROOM_CHARS if 0 < self.text_chars <= _CAPTION_CHARS else int(self.text_chars * share)


def select(case: Case) -> list[Decision]:
    """One decision for each candidate, oldest first."""
    ranking = rank(case)
    cuts = [_measured(ranked, case.recall) for ranked in ranking]
    least_tokens = max(math.ceil(case.options.min_reduction_ratio * case.view.tokens), case.needed_tokens)
    aim_tokens = max(least_tokens, min(case.target_tokens, int(case.most_tokens * _MARGIN_SHARE)))
    aim_tokens = min(aim_tokens, case.most_tokens)
    while True:
        made = _made(case, _chosen(cuts, aim_tokens, case.most_tokens), aim_tokens, min(least_tokens, aim_tokens))
        excess_tokens = sum(decision.freed_tokens for decision in made.values()) - case.most_tokens
        if excess_tokens <= 0:
            break
        aim_tokens -= excess_tokens + 2 * (case.most_tokens - aim_tokens)
    kept = {ranked.candidate.id: _why_kept(ranked) for ranked in ranking}
    return [made.get(call.id) or Decision(call, "keep", kept[call.id]) for call in case.candidates]


def _measured(ranked: Ranked, recall: bool) -> _Cut:
    call = ranked.candidate
    note_chars = char_count(cut_note(call, 0, recall)) + len("\n")
    rounding_chars = CHARS_PER_TOKEN - 1
    bare_chars = call.tokens * CHARS_PER_TOKEN - note_chars - rounding_chars
    return _Cut(ranked, char_count(text_of(call.slots[0].message)), bare_chars)


def _chosen(cuts: list[_Cut], aim_tokens: int, most_tokens: int) -> list[_Cut]:
    """The start of the ranking that reaches the aim."""
    aim_chars = aim_tokens * CHARS_PER_TOKEN
    chosen = []
    freed_chars = freed_if_lean_chars = 0
    for cut in cuts:
        gain_chars = cut.bare_chars - cut.planned_chars
        if freed_chars >= aim_chars or (freed_if_lean_chars >= aim_chars and freed_chars + gain_chars > aim_chars):
            break
        image_chars = cut.bare_chars - cut.text_chars  # No digest can give these back.
        if gain_chars > 0 and freed_chars + image_chars <= most_tokens * CHARS_PER_TOKEN:
            chosen.append(cut)
            freed_chars += gain_chars
            freed_if_lean_chars += cut.bare_chars - cut.lean_chars
    return chosen


def _made(case: Case, cuts: list[_Cut], aim_tokens: int, least_tokens: int) -> dict[str, Decision]:
    bare_chars = sum(cut.bare_chars for cut in cuts)
    lean_chars = min(sum(cut.lean_chars for cut in cuts), bare_chars - least_tokens * CHARS_PER_TOKEN)
    budget_chars = max(bare_chars - aim_tokens * CHARS_PER_TOKEN, lean_chars, 0)
    # Only a result too large to be cut in full without passing the aim leaves a surplus, and its digest takes it.
    surplus_chars = max(0, budget_chars - sum(cut.planned_chars for cut in cuts))
    outputs = [_output(cut, surplus_chars if cut is cuts[-1] else 0) for cut in cuts]
    made = {}
    excerpts = digests(case.view, outputs, budget_chars, case.cwd, case.home)
    for cut, (digest, kept_chars) in zip(cuts, excerpts, strict=True):
        decision = cut_to(cut.ranked.candidate, digest, kept_chars, case.recall, _why_cut(cut.ranked))
        if decision.freed_tokens > 0:
            made[decision.candidate.id] = decision
    # Small outputs cannot use all their room on whole lines. What they free too much spares the last of the ranking.
    spare_tokens = sum(decision.freed_tokens for decision in made.values()) - aim_tokens
    while made and (spare_tokens := spare_tokens - next(reversed(made.values())).freed_tokens) >= 0:
        made.popitem()
    return made


def _output(cut: _Cut, surplus_chars: int) -> Output:
    most_chars = max(cut.room_chars(_DIGEST_SHARE), cut.planned_chars + surplus_chars)
    # Worth is a rough guess, so it tilts the budget less than it tilts the order.
    care = math.ceil(100 * math.sqrt(cut.ranked.worth))
    return Output(cut.ranked.candidate.pairs[0], most_chars, care, cut.ranked.tier > Tier.SPENT, surplus_chars > 0)


def _why_cut(ranked: Ranked) -> str:
    return "nothing else was left to cut" if ranked.tier > Tier.ORDINARY else ranked.reason


def _why_kept(ranked: Ranked) -> str:
    return ranked.reason if ranked.tier > Tier.ORDINARY else ranked.plea or "enough was freed"
