"""Plans a fold: where the recent turns start, and the record of all that comes before them."""

from collections.abc import Mapping, Sequence

import msgspec
from msgspec.structs import replace

from jev_tidy.context.bill import SUMMARY_TOKENS
from jev_tidy.context.branch import MOST_TOKENS
from jev_tidy.context.estimate import CHARS_PER_TOKEN, IMAGE_CHARS, char_count, message_tokens, text_tokens, tokens_of
from jev_tidy.context.projection import Projection
from jev_tidy.context.slot import Slot
from jev_tidy.policy.fold.page import Page
from jev_tidy.policy.fold.pieces import Piece
from jev_tidy.policy.fold.room import with_outputs, with_story
from jev_tidy.policy.fold.story import Story, originals, request_start
from jev_tidy.policy.job import Decision, Failed, Job, Outcome, Plan, Scores, Skipped
from jev_tidy.policy.ranking import jev_weights
from jev_tidy.policy.refusal import without_thinking
from jev_tidy.policy.selection import cuts_to_fit
from jev_tidy.policy.sizes import FOLD_SHARE, FULLEST_SHARE, GIVEN_SHARE, HANDOFF_TOKENS, PASTE_CHARS, RECENT_SHARE
from jev_tidy.policy.validation import validated
from jev_tidy_protocol.edits import FoldDraft, Replace

TOO_LONG = Failed(f"the branch holds more than the {MOST_TOKENS:,} tokens that a fold can be made from")
_LEAST_TOKENS = tokens_of(PASTE_CHARS)
"""A fold has room for one typed message, however low the line."""
_LEAST_GAIN_SHARE = 0.1
"""A fold that frees less would be due again at once."""
_STRETCH_CHARS = 60
"""About what the mark takes that stands for all between two messages."""
_OPENING_ROLES = ("user", "assistant", "bashExecution", "custom", "branchSummary")


class _Draft(msgspec.Struct, frozen=True):
    """A fold with parts 1 to 5, and the turns that follow it."""

    page: Page
    most_chars: int
    recent: Projection
    cuts: tuple[Decision, ...] = ()


def plan_fold(job: Job, scores: Scores) -> Outcome:
    """Raises InvalidPlan."""
    if job.history is None:
        return TOO_LONG
    if not job.view.spoken:
        return Skipped("the context is empty")
    # A draft does not keep its id, so the recent turns cannot start at one.
    drafted = {draft.id for draft in job.drafts}
    view = Projection([slot for slot in job.view.slots if slot.id not in drafted], job.view.system)
    weights = jev_weights(job.earlier_scores | scores)
    draft = _Drafter(job, view).draft(weights)
    page = with_outputs(draft.page, draft.most_chars, weights)
    text, kept = page.finished()
    if char_count(text) > draft.most_chars:
        return Failed("the fold would be larger than its share")

    strips = () if job.keeps_thinking else without_thinking(draft.recent.slots)
    recent = draft.recent.edited(strips)
    first_kept_id = recent.slots[0].id if recent.slots else None
    after = message_tokens(view.system) + text_tokens(text) + recent.tokens
    folded = len(job.view.spoken)
    if job.folding != "everything":
        after += job.view.tokens - view.tokens
        folded = len(view.spoken) - len(recent.spoken)
        if skipped := _why_not(job, page, after, first_kept_id):
            return skipped
        if first_kept_id is None and _can_keep_last_reply(job, after):
            first_kept_id = job.view.last.id
            after += job.view.last.tokens
            folded -= 1
    fold = FoldDraft(text, first_kept_id, tuple(page.images), _summary_chars(job, text, after))
    return Plan(after, draft.cuts, (*_edits(draft.cuts), *strips), fold, kept, folded)


class _Drafter:
    """Divides the room between a fold and the recent turns."""

    def __init__(self, job: Job, view: Projection) -> None:
        self._job = job
        self._view = view
        self._history = originals(job)
        # The story leaves part of the fold's share to a summary.
        spared_tokens = min(2 * SUMMARY_TOKENS, job.line_tokens // 10) if job.options.summary else 0
        line_tokens = job.line_tokens - int(spared_tokens / FOLD_SHARE)
        system_tokens = message_tokens(view.system)
        self._room_tokens = job.aim_tokens - system_tokens
        self._most_tokens = max(_LEAST_TOKENS, int(line_tokens * FOLD_SHARE))
        self._fullest_tokens = int(line_tokens * FULLEST_SHARE) - system_tokens

    def draft(self, weights: Mapping[str, float]) -> _Draft:
        job, slots = self._job, self._view.slots
        if job.folding == "everything":
            return self._before(Projection([]))
        recent_tokens = min(job.keep_recent_tokens or 0, int(self._room_tokens * RECENT_SHARE))
        draft = self._before(Projection(_recent_turns(slots, recent_tokens)))
        # Part 6 begins with the running request. Where all of it fits and is wanted, its turns stay as they were.
        request = Projection(slots[request_start(slots) :])
        is_doubted = any(weights.get(slot.id, 1) < 1 for slot in request.slots)
        if recent_tokens and not is_doubted and self._has_room_for(request, draft):
            longer = self._before(request, story_chars=draft.most_chars)
            left_chars = (self._room_tokens - request.tokens) * CHARS_PER_TOKEN
            return replace(longer, most_chars=max(longer.page.chars, min(longer.most_chars, left_chars)))
        return draft

    def _has_room_for(self, request: Projection, draft: _Draft) -> bool:
        """Returns whether the request's earlier turns fit in the room that the draft leaves for part 6."""
        if draft.cuts or not draft.recent.slots or request.slots[0].role != "user":
            return False
        fold_tokens = min(tokens_of(draft.most_chars), self._room_tokens - draft.recent.tokens)
        spare_tokens = fold_tokens - tokens_of(draft.page.chars)
        return 0 < request.tokens - draft.recent.tokens <= spare_tokens

    def _before(self, recent: Projection, story_chars: int = 0) -> _Draft:
        """Returns the draft of all before `recent`. Its parts take their shares of `story_chars`, if that is given."""
        job = self._job
        story = Story(self._history, recent.slots, job)
        # The fold grows past its aim before anything that the user gave is shortened.
        given_tokens = _tokens_to_hold_given(story, self._most_tokens)
        least_tokens = max(_LEAST_TOKENS, int(self._room_tokens * RECENT_SHARE), given_tokens)
        least_tokens = min(self._most_tokens, least_tokens)
        fullest_tokens = self._fullest_tokens - least_tokens
        cuts = []
        if recent.tokens > fullest_tokens and not job.is_guest:
            fitted_tokens = max(self._room_tokens - least_tokens, fullest_tokens // 2)
            cuts = cuts_to_fit(recent, min(fitted_tokens, fullest_tokens), job.recall)
            recent = validated(recent, _edits(cuts), results_only=True)
        if recent.slots and recent.tokens > fullest_tokens:
            return self._before(Projection([]))

        is_handoff = job.destination == "new_session"
        if is_handoff:
            tokens = max(HANDOFF_TOKENS, given_tokens)
        else:
            tokens = max(least_tokens, self._room_tokens - recent.tokens)
        most_chars = min(self._most_tokens, tokens) * CHARS_PER_TOKEN
        most_images = max(0, _most_images(job) - sum(slot.images for slot in recent.slots))
        page = with_story(Page(story, job.recall), story_chars or most_chars, most_images, is_handoff)
        return _Draft(page, most_chars, recent, tuple(cuts))


def _tokens_to_hold_given(story: Story, most_tokens: int) -> int:
    """Returns the size of a fold whose part 1 is whole or, if no fold can be, whole but for old pastes and images.

    Every later request pays for a fold, so it does not grow for what must give way all the same.
    """
    changes = set(story.changes_after(story.pinned)) - story.pinned
    sizes = {piece: piece.size + story.images.get(piece, 0) * IMAGE_CHARS for piece in story.given}
    sizes |= {change: change.size_with_input for change in changes}
    if (tokens := _tokens_to_hold(sizes)) <= most_tokens:
        return tokens
    old = [piece for piece in story.given if piece.index < story.request_index and piece not in story.pinned]
    return _tokens_to_hold(sizes | {piece: piece.least for piece in old})


def _tokens_to_hold(sizes: Mapping[Piece, int]) -> int:
    """Between many short messages, the marks take more than the other parts' share."""
    chars = sum(sizes.values())
    return tokens_of(max(int(chars / GIVEN_SHARE), chars + len(sizes) * _STRETCH_CHARS)) + 1


def _edits(cuts: Sequence[Decision]) -> tuple[Replace, ...]:
    return tuple(Replace(cut.candidate.id, (cut.text,)) for cut in cuts)


def _why_not(job: Job, page: Page, after_tokens: int, first_kept_id: str | None) -> Skipped | None:
    is_early = job.reason in ("limit", "pays", "cold")
    if is_early and not page.has_all_given:
        return Skipped("a fold would shorten what you gave, and there is no need yet")
    is_wanted = job.is_guest and job.reason == "manual"  # Its host would put a summary in the fold's place.
    if after_tokens > job.view.tokens * (1 - _LEAST_GAIN_SHARE) and not is_wanted:
        return Skipped("a fold would leave the context about as large as it is")
    if first_kept_id is None and job.destination == "pending":
        return Skipped("the latest turn is too large to stay, so a fold must wait for the next")
    return None


def _can_keep_last_reply(job: Job, after_tokens: int) -> bool:
    """`pi -p` prints the last message of the context."""
    last = job.view.last
    is_final = last.message is not None and last.message.stop_reason == "stop"
    return is_final and after_tokens + last.tokens < min(job.view.tokens, job.window_tokens)


def _recent_turns(slots: Sequence[Slot], most_tokens: int) -> Sequence[Slot]:
    """Returns the whole turns that fit. The latest turn stays whatever its size."""
    start, tokens = len(slots), 0
    for position in reversed(range(len(slots))):
        slot = slots[position]
        if slot.role != "system":
            tokens += slot.tokens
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
