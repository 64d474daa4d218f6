"""Plans a fold: where the recent window starts, and the record of all that comes before it."""

from collections.abc import Sequence

import msgspec

from jev_tidy.context.estimate import CHARS_PER_TOKEN, message_tokens, text_tokens
from jev_tidy.context.projection import Projection
from jev_tidy.context.slot import Slot
from jev_tidy.policy.candidates import Scope, candidate_of
from jev_tidy.policy.case import Case, Decision, Scores
from jev_tidy.policy.failure import InvalidPlan
from jev_tidy.policy.fold.past import Past, originals
from jev_tidy.policy.fold.record import Record
from jev_tidy.policy.fold.window import cuts_to_fit, window_start
from jev_tidy.policy.fold.words import needed_chars
from jev_tidy.policy.ranking import Ranked, rank
from jev_tidy.policy.validation import validated
from jev_tidy_protocol.edits import Replace

_WINDOW_SHARE, _LEAN_WINDOW_TOKENS = 0.27, 7500
"""Of the room. A fold tells more for its size, but the model needs its latest turns as they were."""
_AMPLE_TOKENS = 34_000
"""Once the fold has this much, the rest goes to the recent window, up to pi's `keepRecentTokens`."""
FOLD_SHARE = 0.5
"""Of the line: no fold is larger, unless the line is so low that it is held to `_LEAST_TOKENS`."""
_LEAST_SHARE = 0.25
_LEAST_TOKENS = 500
FULLEST_SHARE = 0.85
"""Of the line. The model has not yet seen the latest results, so they stay whole up to this."""
_FRAME_TOKENS = 400
"""The opening, the headings and a few lines of calls."""
_RANKED_CALLS = 400


class FoldCase(msgspec.Struct, frozen=True):
    """All that a fold is made from. Sizes are pi's estimate of the whole context."""

    history: Sequence[Slot]
    """The whole branch, oldest first."""
    view: Projection
    """What the model is sent now."""
    scope: Scope
    aim_tokens: int
    line_tokens: int
    recall: bool = True
    scores: Scores = {}
    """Jev's, by result id. A result without one is ranked by the local rules."""
    coming_tokens: int = 0
    """Room to leave in the recent window for a turn that is yet to come."""


class Fold(msgspec.Struct, frozen=True):
    summary: str
    first_kept_id: str | None
    """None if nothing stays."""
    decisions: tuple[Decision, ...]
    """The cuts within the recent window, and their edits."""
    edits: tuple[Replace, ...]
    after_tokens: int
    folded: int
    """The number of messages that leave the context."""


def make_fold(case: FoldCase) -> Fold:
    """Raises InvalidPlan."""
    view, system_tokens = case.view, message_tokens(case.view.system)
    room_tokens = case.aim_tokens - system_tokens
    most_tokens = max(_LEAST_TOKENS, int(case.line_tokens * FOLD_SHARE))
    prompts = [slot for slot in originals(case.history) if slot.role == "user"]
    words_tokens = int(needed_chars(prompts) / CHARS_PER_TOKEN / 0.9) + _FRAME_TOKENS
    least_tokens = min(most_tokens, max(_LEAST_TOKENS, int(room_tokens * _LEAST_SHARE), words_tokens))

    share_tokens = max(min(int(room_tokens * _WINDOW_SHARE), _LEAN_WINDOW_TOKENS), room_tokens - _AMPLE_TOKENS)
    recent_tokens = min(case.scope.keep_recent_tokens or 0, share_tokens, room_tokens - least_tokens)
    room_tokens -= case.coming_tokens
    window = Projection(view.slots[window_start(view.slots, recent_tokens - case.coming_tokens) :])
    if case.coming_tokens and window.tokens > recent_tokens - case.coming_tokens:
        window = Projection([])
    fullest_tokens = int(case.line_tokens * FULLEST_SHARE) - system_tokens - least_tokens
    decisions: list[Decision] = []
    if window.tokens > fullest_tokens:
        fitted_tokens = max(room_tokens - least_tokens, fullest_tokens // 2)
        decisions = cuts_to_fit(window, min(fitted_tokens, fullest_tokens), case.recall, case.scope.cwd)
    edits = tuple(Replace(decision.candidate.id, (decision.text,)) for decision in decisions)
    window = validated(window, edits, results_only=True)
    if window.tokens > fullest_tokens:
        window, decisions, edits = Projection([]), [], ()

    past = Past(case.history, window.slots, case.scope)
    fold_tokens = min(most_tokens, max(least_tokens, room_tokens - window.tokens))
    ranking = _ranking(past, case)
    budget_chars = fold_tokens * CHARS_PER_TOKEN
    summary = Record(past, ranking, budget_chars, case.recall).text()
    while text_tokens(summary) > fold_tokens and (budget_chars := budget_chars * 9 // 10) > fold_tokens:
        summary = Record(past, ranking, budget_chars, case.recall).text()
    if text_tokens(summary) > fold_tokens:
        raise InvalidPlan("the fold would be larger than its share")
    after_tokens = system_tokens + text_tokens(summary) + window.tokens
    first_kept_id = window.slots[0].id if window.slots else None
    return Fold(summary, first_kept_id, tuple(decisions), edits, after_tokens, len(view.spoken) - len(window.spoken))


def _ranking(past: Past, case: FoldCase) -> dict[str, Ranked]:
    """As a cut would rank them. Files are weighed by the fold itself, and earlier results count too little."""
    calls = [candidate_of(pair) for pair in past.pairs[-_RANKED_CALLS:]]
    ranking = rank(Case(past.view, calls, case.scope.options, scores=case.scores, by_jev=True), by_files=False)
    return {ranked.candidate.id: ranked for ranked in ranking}
