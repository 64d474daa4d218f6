"""What a pass is given: the candidates for a cut, and the fold, sized for the session as it stands."""

import math
from collections.abc import Sequence, Set

import anyio
import msgspec
from msgspec.structs import replace

from jev_tidy.context.bill import SUMMARY_TOKENS
from jev_tidy.context.estimate import CHARS_PER_TOKEN, DENSEST_SCALE, message_tokens, text_tokens
from jev_tidy.context.history import MOST_TOKENS
from jev_tidy.context.hold import narrowed, sparing
from jev_tidy.context.messages import call_paths
from jev_tidy.context.projection import Projection
from jev_tidy.jev.judge import INLINE_TOKENS, ScoreRequest
from jev_tidy.policy.candidates import Scope, path_test
from jev_tidy.policy.case import Case, Scores
from jev_tidy.policy.failure import PassFailed
from jev_tidy.policy.fold.plan import FoldCase, make_fold
from jev_tidy.policy.options import Options
from jev_tidy.policy.sizes import FOLD_SHARE
from jev_tidy.policy.timing import Situation, early_prices, fold_aim, soft_limit
from jev_tidy.policy.trigger import Moment
from jev_tidy.policy.validation import validated
from jev_tidy.runtime.schedule import Order, situation
from jev_tidy.runtime.state import State
from jev_tidy.runtime.timeline import Pass
from jev_tidy_protocol.edits import Restore
from jev_tidy_protocol.entries import Entry
from jev_tidy_protocol.records import Held

_LEAST_GAIN_SHARE = 0.1
"""A fold that frees less would be due again at once."""
_MOST_AIM_SHARE = 0.7
"""Of the context, for a fold below the line."""
_LEAST_ROOM_SHARE = 0.3
"""Of what a long system prompt leaves below the line."""


def scope_of(state: State, options: Options, keep_recent_tokens: int | None) -> Scope:
    pins = frozenset(state.ledger.pinned_ids), tuple(state.ledger.pinned_paths)
    return Scope(options, keep_recent_tokens, state.cwd, *pins, state.home, state.changed_files)


def case_of(state: State, view: Projection, options: Options, needed_tokens: int = 0) -> Case:
    candidates = state.preset.candidates(view, scope_of(state, options, state.model.keep_recent_tokens))
    return Case(view, candidates, options, state.model.recall, needed_tokens, cwd=state.cwd, home=state.home)


def request_for(state: State, order: Order, moment: Moment, view: Projection, offline: bool = False) -> ScoreRequest:
    case = case_of(state, view, order.options, _needed_tokens(state, order, moment, view))
    return ScoreRequest(case, moment.newest_id, tuple(state.ledger.prompts), offline, order.reason == "manual")


def still_wanted(state: State, plan: Held, view: Projection, overtaken_ids: Set[str], pin: str = "") -> Held:
    """The plan less what has been pinned, or edited by someone else, since it was made. Raises InvalidPlan."""
    paths = (*state.options.pin_paths, *state.ledger.pinned_paths, *filter(None, [pin]))
    is_pinned = path_test(paths, state.cwd, state.home)
    pinned = {pair.result.id for pair in view.pairs if any(map(is_pinned, call_paths(pair.call)))}
    restored = {edit.target_id for edit in plan.edits if isinstance(edit, Restore)}
    spared = (pinned | state.ledger.pinned_ids | {pin}) - restored | overtaken_ids
    validated(view, sparing(view, plan.edits, spared))
    return narrowed(plan, view, spared)


def _needed_tokens(state: State, order: Order, moment: Moment, view: Projection) -> int:
    """What must go to bring the load back under the line, or under the limit that brought the pass."""
    must_fit = order.reason in ("line", "overflow", "limit") or (order.reason == "manual" and state.folds)
    if not (must_fit and moment.load):
        return 0
    line = min(moment.model.line, soft_limit(moment.model, order.options) if order.reason == "limit" else math.inf)
    load = max(moment.load, view.tokens) if state.folds else moment.load  # After an edit pi goes by the estimate.
    return max(0, math.ceil(view.tokens * (1 - int(line) / load)))


class Folding(msgspec.Struct, frozen=True):
    """A snapshot, so that entries which arrive during the pass change nothing. Sizes are pi's estimate."""

    order: Order
    situation: Situation
    scale: float
    view: Projection
    case: FoldCase | None
    """None where the branch is past the limit."""
    history_tokens: int

    @property
    def allows_cut(self) -> bool:
        """With prices a fold is the better buy. Otherwise a cut loses less, where it is enough."""
        return self.order.fold == "if_better" and early_prices(self.situation.model, self.situation.options) is None

    def checked(self) -> FoldCase:
        """Raises PassFailed."""
        if self.case is None:
            raise PassFailed(f"the branch holds more than the {MOST_TOKENS:,} tokens that a fold can be made from")
        return self.case

    async def made(self, result: Pass, scores: Scores) -> Pass:
        """`result` with the fold as its outcome. Raises PassFailed."""
        case = self.checked()
        line_tokens, has_summary = case.line_tokens, self.order.options.summary
        # The story leaves part of the fold's share to a summary.
        spared_tokens = min(2 * SUMMARY_TOKENS, line_tokens // 10) if has_summary else 0
        case = replace(case, scores=case.scores | scores, line_tokens=line_tokens - int(spared_tokens / FOLD_SHARE))
        if self.history_tokens > INLINE_TOKENS:
            fold = await anyio.to_thread.run_sync(make_fold, case, abandon_on_cancel=True)
        else:
            fold = make_fold(case)
        after, folded = fold.after_tokens + self.view.tokens - case.view.tokens, fold.folded
        if self.order.fold == "everything":
            after, folded = fold.after_tokens, len(self.view.spoken)
        elif self.order.reason in ("limit", "pays", "cold") and not fold.has_all_given:
            return replace(result, reason="a fold would shorten what you gave, and there is no need yet")
        elif after > result.before * (1 - _LEAST_GAIN_SHARE):
            return replace(result, reason="a fold would leave the context about as large as it is")
        elif fold.draft.first_kept_id is None and self.order.destination == "pending":
            return replace(result, reason="the latest turn is too large to stay, so a fold must wait for the next")
        first_kept_id, last = fold.draft.first_kept_id, self.view.last
        window_tokens = self.situation.model.context_window / self.scale
        is_final = last.message is not None and last.message.stop_reason == "stop" and self.order.fold != "everything"
        if first_kept_id is None and is_final and after + last.tokens < min(result.before, window_tokens):
            # `pi -p` prints the last message of the context.
            first_kept_id, after, folded = last.id, after + last.tokens, folded - 1
        # A summary stays within the fold's share, and takes at most half of the room that was made.
        share_tokens = int(line_tokens * FOLD_SHARE) - text_tokens(fold.draft.summary)
        summary_tokens = min(share_tokens, (min(result.before, line_tokens) - after) // 2) if has_summary else 0
        summary_chars = max(0, summary_tokens) * CHARS_PER_TOKEN
        return replace(
            result,
            outcome="applied",
            kind="fold",
            after=after,
            decisions=fold.decisions,
            edits=fold.edits,
            fold=replace(fold.draft, first_kept_id=first_kept_id, summary_chars=summary_chars),
            kept=fold.kept,
            folded=folded,
            folded_slots=tuple(self.view.slots[at] for at in self.view.spoken[:folded]),
        )


def folding_for(
    state: State, order: Order, moment: Moment, view: Projection, drafts: Sequence[Entry]
) -> Folding | None:
    """None where the pass can only be a cut."""
    if not (state.folds and state.history):
        return None
    history, model, scale = state.history, moment.model, scale_of(moment, view)
    aim_tokens = int(fold_aim(model, order.options, history.turn_tokens() * scale) / scale)
    line_tokens, system_tokens = int(model.line / scale), message_tokens(view.system)
    least_tokens = system_tokens + min(aim_tokens, int((line_tokens - system_tokens) * _LEAST_ROOM_SHARE))
    aim_tokens = min(max(aim_tokens, least_tokens), int(view.tokens * _MOST_AIM_SHARE))
    if order.reason == "manual" and order.destination == "summary":  # `/compact` halves a context of any size.
        line_tokens = min(line_tokens, view.tokens)
        aim_tokens = min(aim_tokens, int(line_tokens * FOLD_SHARE))
    refused_images = order.overflow.most_images if order.overflow else None
    scope = scope_of(state, order.options, model.keep_recent_tokens if refused_images is None else 0)
    # The provider has taken as many images as the context holds, whatever its limit. A pin may ask for one more.
    taken_images = view.images + len(scope.pinned_ids) + len(scope.pinned_paths)
    most_images = min(count for count in (taken_images, refused_images, model.most_images) if count is not None)
    # A draft does not keep its id, so the recent window cannot start at one.
    drafted = {draft.id for draft in drafts}
    slots = [] if order.fold == "everything" else [slot for slot in view.slots if slot.id not in drafted]
    sizes, shown = (aim_tokens, line_tokens), Projection(slots, view.system)
    case = FoldCase(history.slots(drafts), shown, scope, *sizes, model.recall, history.scores, most_images)
    now = situation(state, moment, order.reason == "cold")
    return Folding(order, now, scale, view, None if history.is_too_long else case, history.tokens)


def scale_of(moment: Moment, view: Projection) -> float:
    """The provider has not counted the latest results yet, and after a fold pi tests its line on the bare estimate."""
    uncounted = sum(slot.tokens for slot in view.slots[view.latest("assistant") + 1 :])
    counted = ((moment.load or 0) - uncounted) / max(1, moment.tokens - uncounted)
    return max(1, moment.scale, min(counted, DENSEST_SCALE))
