"""Plans a fold: where the recent turns start, and the record of all that comes before them."""

from collections.abc import Sequence

from jev_tidy.context.bill import SUMMARY_TOKENS
from jev_tidy.context.branch import MOST_TOKENS
from jev_tidy.context.estimate import CHARS_PER_TOKEN, IMAGE_CHARS, message_tokens, text_tokens, tokens_of
from jev_tidy.context.messages import image_count
from jev_tidy.context.projection import Projection
from jev_tidy.context.slot import Slot
from jev_tidy.policy.fold.room import fill
from jev_tidy.policy.fold.story import Story
from jev_tidy.policy.job import Decision, Failed, Job, Outcome, Plan, Scores, Skipped
from jev_tidy.policy.ranking import jev_weights
from jev_tidy.policy.selection import cuts_to_fit
from jev_tidy.policy.sizes import FOLD_SHARE, FULLEST_SHARE, GIVEN_SHARE, HANDOFF_TOKENS, PASTE_CHARS, RECENT_SHARE
from jev_tidy.policy.validation import validated
from jev_tidy_protocol.edits import FoldDraft, Replace

TOO_LONG = Failed(f"the branch holds more than the {MOST_TOKENS:,} tokens that a fold can be made from")
_LEAST_TOKENS = tokens_of(PASTE_CHARS)
"""A fold has room for one typed message, however low the line."""
_LEAST_GAIN_SHARE = 0.1
"""A fold that frees less would be due again at once."""
_OPENING_ROLES = ("user", "assistant", "bashExecution", "custom", "branchSummary")


def plan_fold(job: Job, scores: Scores) -> Outcome:
    """Raises InvalidPlan."""
    if job.history is None:
        return TOO_LONG
    if not job.view.spoken:
        return Skipped("the context is empty")
    system_tokens, weights = message_tokens(job.view.system), jev_weights(job.earlier_scores | scores)
    # A draft does not keep its id, so the recent turns cannot start at one.
    drafted = {draft.id for draft in job.drafts}
    view = Projection([slot for slot in job.view.slots if slot.id not in drafted], job.view.system)
    # The story leaves part of the fold's share to a summary.
    spared_tokens = min(2 * SUMMARY_TOKENS, job.line_tokens // 10) if job.options.summary else 0
    line_tokens, room_tokens = job.line_tokens - int(spared_tokens / FOLD_SHARE), job.aim_tokens - system_tokens
    most_tokens = max(_LEAST_TOKENS, int(line_tokens * FOLD_SHARE))

    recent_tokens = min(job.keep_recent_tokens or 0, int(room_tokens * RECENT_SHARE))
    recent = Projection([] if job.folding == "everything" else _recent_turns(view.slots, recent_tokens))
    story = Story(job.history, recent.slots, job, weights)
    # The fold grows past its aim before anything that the user gave is shortened.
    given_chars = sum(item.size for item in (*story.given, *story.pinned)) + sum(story.images.values()) * IMAGE_CHARS
    given_tokens = tokens_of(int(given_chars / GIVEN_SHARE)) + 1
    least_tokens = min(most_tokens, max(_LEAST_TOKENS, int(room_tokens * RECENT_SHARE), given_tokens))
    fullest_tokens = int(line_tokens * FULLEST_SHARE) - system_tokens - least_tokens

    decisions: list[Decision] = []
    if recent.tokens > fullest_tokens:
        fitted_tokens = max(room_tokens - least_tokens, fullest_tokens // 2)
        decisions = cuts_to_fit(recent, min(fitted_tokens, fullest_tokens), job.recall)
    edits = tuple(Replace(decision.candidate.id, (decision.text,)) for decision in decisions)
    recent = validated(recent, edits, results_only=True)
    if recent.tokens > fullest_tokens:
        recent, decisions, edits = Projection([]), [], ()
        story = Story(job.history, (), job, weights)

    fold_tokens = min(most_tokens, max(least_tokens, room_tokens - recent.tokens))
    if job.destination == "new_session":
        fold_tokens = min(most_tokens, max(HANDOFF_TOKENS, given_tokens))
    most_images = max(0, _most_images(job) - sum(image_count(slot.message) for slot in recent.slots))
    page = fill(story, fold_tokens * CHARS_PER_TOKEN, most_images, job.recall)
    text, kept = page.finished()
    if text_tokens(text) > fold_tokens:
        return Failed("the fold would be larger than its share")
    first_kept_id, last = recent.slots[0].id if recent.slots else None, job.view.last
    after, folded = system_tokens + text_tokens(text) + recent.tokens, len(job.view.spoken)
    if job.folding != "everything":
        after, folded = after + job.view.tokens - view.tokens, len(view.spoken) - len(recent.spoken)
        if job.reason in ("limit", "pays", "cold") and not page.has_all_given:
            return Skipped("a fold would shorten what you gave, and there is no need yet")
        if after > job.view.tokens * (1 - _LEAST_GAIN_SHARE):
            return Skipped("a fold would leave the context about as large as it is")
        if first_kept_id is None and job.destination == "pending":
            return Skipped("the latest turn is too large to stay, so a fold must wait for the next")
        is_final = last.message is not None and last.message.stop_reason == "stop"
        if first_kept_id is None and is_final and after + last.tokens < min(job.view.tokens, job.window_tokens):
            # `pi -p` prints the last message of the context.
            first_kept_id, after, folded = last.id, after + last.tokens, folded - 1
    fold = FoldDraft(text, first_kept_id, tuple(page.images), _summary_chars(job, text, after))
    return Plan(after, tuple(decisions), edits, fold, kept, folded)


def _recent_turns(slots: Sequence[Slot], most_tokens: int) -> Sequence[Slot]:
    """Returns the whole turns that fit. The latest turn stays whatever its size."""
    start, tokens = len(slots), 0
    for position in reversed(range(len(slots))):
        slot = slots[position]
        tokens += slot.tokens * (slot.role != "system")
        if slot.role == "compactionSummary" or (tokens > most_tokens and start < len(slots)):
            break
        if slot.role in _OPENING_ROLES:
            start = position
    return slots[start:]


def _most_images(job: Job) -> int:
    """The provider has taken as many images as the context holds, whatever its limit. A pin may ask for one more."""
    taken = job.view.images + len(job.pinned_ids) + len(job.pinned_paths)
    limits = (taken, job.now.model.most_images, job.overflow.most_images if job.overflow else None)
    return min(limit for limit in limits if limit is not None)


def _summary_chars(job: Job, text: str, after_tokens: int) -> int:
    """A summary stays within the fold's share, and takes at most half of the room that was made."""
    share_tokens = int(job.line_tokens * FOLD_SHARE) - text_tokens(text)
    tokens = min(share_tokens, (min(job.view.tokens, job.line_tokens) - after_tokens) // 2)
    return max(0, tokens) * CHARS_PER_TOKEN if job.options.summary else 0
