"""Plans a fold: where the recent window starts, and the record of all that comes before it."""

from collections.abc import Sequence

import msgspec

from jev_tidy.context.estimate import CHARS_PER_TOKEN, IMAGE_CHARS, message_tokens, text_tokens, tokens_of
from jev_tidy.context.messages import image_count
from jev_tidy.context.projection import Projection
from jev_tidy.context.slot import Slot
from jev_tidy.policy.candidates import Scope
from jev_tidy.policy.case import Decision, Scores
from jev_tidy.policy.failure import InvalidPlan
from jev_tidy.policy.fold.room import fill
from jev_tidy.policy.fold.story import Story
from jev_tidy.policy.fold.window import cuts_to_fit, window_start
from jev_tidy.policy.ranking import jev_weights
from jev_tidy.policy.sizes import FOLD_SHARE, FULLEST_SHARE, GIVEN_SHARE, PASTE_CHARS, RECENT_SHARE
from jev_tidy.policy.validation import validated
from jev_tidy_protocol.edits import FoldDraft, Replace
from jev_tidy_protocol.records import Kept

_LEAST_TOKENS = tokens_of(PASTE_CHARS)
"""A fold has room for one typed message, however low the line."""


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
    """Jev's, by result id."""
    most_images: int | None = None
    """In the whole request."""


class Fold(msgspec.Struct, frozen=True):
    draft: FoldDraft
    kept: tuple[Kept, ...]
    """A decision for each message, and each call with its result, that the fold stands for."""
    has_all_given: bool
    """Whether it had room for all that the user gave."""
    decisions: tuple[Decision, ...]
    """The cuts within the recent window, and their edits."""
    edits: tuple[Replace, ...]
    after_tokens: int
    """Less the fold's images, which pi does not count."""
    folded: int
    """The number of messages that leave the context."""


def make_fold(case: FoldCase) -> Fold:
    """Raises InvalidPlan."""
    view, system_tokens = case.view, message_tokens(case.view.system)
    room_tokens = case.aim_tokens - system_tokens
    most_tokens = max(_LEAST_TOKENS, int(case.line_tokens * FOLD_SHARE))
    least_tokens = max(_LEAST_TOKENS, int(room_tokens * RECENT_SHARE))
    fullest_tokens = int(case.line_tokens * FULLEST_SHARE) - system_tokens

    recent_tokens = min(case.scope.keep_recent_tokens or 0, int(room_tokens * RECENT_SHARE))
    window = Projection(view.slots[window_start(view.slots, recent_tokens) :])
    story = Story(case.history, window.slots, case.scope, jev_weights(case.scores))
    # The fold grows past its aim before anything that the user gave is shortened.
    given_chars = sum(item.size for item in (*story.given, *story.pinned)) + sum(story.images.values()) * IMAGE_CHARS
    least_tokens = min(most_tokens, max(least_tokens, tokens_of(int(given_chars / GIVEN_SHARE)) + 1))
    fullest_tokens -= least_tokens

    decisions: list[Decision] = []
    if window.tokens > fullest_tokens:
        fitted_tokens = max(room_tokens - least_tokens, fullest_tokens // 2)
        decisions = cuts_to_fit(window, min(fitted_tokens, fullest_tokens), case.recall)
    edits = tuple(Replace(decision.candidate.id, (decision.text,)) for decision in decisions)
    window = validated(window, edits, results_only=True)
    if window.tokens > fullest_tokens:
        window, decisions, edits = Projection([]), [], ()
        story = Story(case.history, (), case.scope, jev_weights(case.scores))

    fold_tokens = min(most_tokens, max(least_tokens, room_tokens - window.tokens))
    most_images = sum(story.images.values())
    if case.most_images is not None:
        most_images = max(0, case.most_images - sum(image_count(slot.message) for slot in window.slots))
    page = fill(story, fold_tokens * CHARS_PER_TOKEN, most_images, case.recall)
    summary, kept = page.finished()
    if text_tokens(summary) > fold_tokens:
        raise InvalidPlan("the fold would be larger than its share")
    draft = FoldDraft(summary, window.slots[0].id if window.slots else None, tuple(page.images))
    after_tokens = system_tokens + text_tokens(summary) + window.tokens
    folded = len(view.spoken) - len(window.spoken)
    return Fold(draft, kept, page.has_all_given, tuple(decisions), edits, after_tokens, folded)
