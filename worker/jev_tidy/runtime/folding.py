"""The fold that a pass may make in place of a cut, sized for the session as it stands."""

from collections.abc import Sequence
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from jev_tidy.context.estimate import message_tokens
from jev_tidy.context.history import MOST_TOKENS
from jev_tidy.context.projection import Projection
from jev_tidy.context.slot import Slot
from jev_tidy.jev.judge import INLINE_TOKENS, computed
from jev_tidy.policy.case import Case, Scores
from jev_tidy.policy.failure import InvalidPlan, PassFailed
from jev_tidy.policy.fold.plan import Fold, FoldCase, make_fold
from jev_tidy.policy.options import Options
from jev_tidy.policy.plan import Plan, make_plan
from jev_tidy.policy.timing import Situation, fold_aim, prefers_cut
from jev_tidy.policy.top_up import Earlier
from jev_tidy.policy.trigger import Moment
from jev_tidy.runtime.cases import scope_of
from jev_tidy.runtime.memo import Memo
from jev_tidy.runtime.order import Order
from jev_tidy.runtime.schedule import situation
from jev_tidy.runtime.state import State
from jev_tidy.runtime.timeline import Pass
from jev_tidy_protocol.edits import Edit, FoldDraft
from jev_tidy_protocol.entries import Entry
from jev_tidy_protocol.events import Model

_LEAST_GAIN_SHARE = 0.1
"""A fold that frees less would be due again at once."""
_MOST_AIM_SHARE = 0.7
"""Of the context, for a fold below the line."""
_LEAST_ROOM_SHARE = 0.3
"""Of what a long system prompt leaves below the line."""
_DENSEST_SCALE = 2.2
"""The most that providers have been seen to count for a token of pi's estimate."""


class Folding(msgspec.Struct, frozen=True):
    """A snapshot, so that entries which arrive during the pass change nothing. Sizes are pi's estimate."""

    order: Order
    situation: Situation
    scale: float
    view: Projection
    case: FoldCase | None
    """None where the branch is past the limit."""
    history_tokens: int
    earlier: Earlier | None = None
    memo: Memo = msgspec.field(default_factory=Memo)

    @property
    def allows_cut(self) -> bool:
        return self.order.fold == "if_better"

    def prefers(self, freed_tokens: int, edits: Sequence[Edit]) -> bool:
        """Whether this cut is a better buy than the fold."""
        untouched = self.view.tokens_before(edit.target_id for edit in edits)
        return prefers_cut(self.situation, (self.view.tokens - freed_tokens) * self.scale, untouched * self.scale)

    def may_prefer(self, most_freed_tokens: int) -> bool:
        """Whether any cut could be, were it to free all that it can and to break none of the cache."""
        after = (self.view.tokens - most_freed_tokens) * self.scale
        return prefers_cut(self.situation, after, after)

    async def cut(self, case: Case) -> Plan:
        if (earlier := self.earlier) and earlier.suits_cut(case):
            is_long = case.view.tokens > INLINE_TOKENS
            plan = await self.memo.result(make_plan, earlier.cut_case(case.scores, case.by_jev), is_long)
            if topped := earlier.topped_cut(plan, case):
                return topped
        return await computed(case, make_plan)

    async def _fold(self, scores: Scores) -> Fold:
        case, earlier, is_long = self.checked(), self.earlier, self.history_tokens > INLINE_TOKENS
        if earlier and earlier.suits_fold(case) and (earlier_case := earlier.fold_case(scores)):
            with suppress(InvalidPlan):
                if topped := earlier.topped_fold(await self.memo.result(make_fold, earlier_case, is_long), case):
                    return topped
        return await self.memo.result(make_fold, replace(case, scores=case.scores | scores), is_long)

    def checked(self) -> FoldCase:
        """Raises PassFailed."""
        if self.case is None:
            raise PassFailed(f"the branch holds more than the {MOST_TOKENS:,} tokens that a fold can be made from")
        return self.case

    async def made(self, result: Pass, scores: Scores) -> Pass:
        """`result` with the fold as its outcome. Raises PassFailed."""
        case, fold = self.checked(), await self._fold(scores)
        after, folded = fold.after_tokens + self.view.tokens - case.view.tokens, fold.folded
        if self.order.fold == "everything":
            after, folded = fold.after_tokens, len(self.view.spoken)
        elif after > result.before * (1 - _LEAST_GAIN_SHARE):
            return replace(result, reason="a fold would leave the context about as large as it is")
        elif fold.first_kept_id is None and self.order.destination == "pending":
            return replace(result, reason="the latest turn is too large to stay, so a fold must wait for the next")
        first_kept_id, last = fold.first_kept_id, self.view.last
        window_tokens = self.situation.model.context_window / self.scale
        is_final = last.message is not None and last.message.stop_reason == "stop" and self.order.fold != "everything"
        if first_kept_id is None and is_final and after + last.tokens < min(result.before, window_tokens):
            # `pi -p` prints the last message of the context.
            first_kept_id, after, folded = last.id, after + last.tokens, folded - 1
        return replace(
            result,
            outcome="applied",
            kind="fold",
            after=after,
            decisions=fold.decisions,
            edits=fold.edits,
            fold=FoldDraft(fold.summary, first_kept_id),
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
    turn_tokens = history.turn_tokens()
    is_lean = view.tokens <= _aim_tokens(model, order.options, scale, turn_tokens)
    if order.reason == "manual" and order.fold == "if_better" and is_lean:
        return None
    case = fold_case(state, order.options, model, scale, view, history.slots(drafts), turn_tokens)
    if order.overflow and order.overflow.most_images is not None:
        case = replace(case, scope=replace(case.scope, keep_recent_tokens=0))
    # A draft does not keep its id, so the recent window cannot start at one.
    drafted = {draft.id for draft in drafts}
    slots = [] if order.fold == "everything" else [slot for slot in view.slots if slot.id not in drafted]
    case = replace(case, view=Projection(slots, view.system))
    now = situation(state, moment, order.reason == "cold")
    return Folding(order, now, scale, view, None if history.is_too_long else case, history.tokens)


def fold_case(
    state: State,
    options: Options,
    model: Model,
    scale: float,
    view: Projection,
    history: Sequence[Slot],
    turn_tokens: float,
    coming_tokens: int = 0,
) -> FoldCase:
    line_tokens, system_tokens = int(model.line / scale), message_tokens(view.system)
    aim_tokens = _aim_tokens(model, options, scale, turn_tokens)
    least_tokens = system_tokens + min(aim_tokens, int((line_tokens - system_tokens) * _LEAST_ROOM_SHARE))
    aim_tokens = min(max(aim_tokens, least_tokens), int((view.tokens + coming_tokens) * _MOST_AIM_SHARE))
    scope, scores = scope_of(state, options, model.keep_recent_tokens), state.history.scores if state.history else {}
    return FoldCase(history, view, scope, aim_tokens, line_tokens, model.recall, scores, coming_tokens)


def _aim_tokens(model: Model, options: Options, scale: float, turn_tokens: float) -> int:
    return int(fold_aim(model, options, turn_tokens * scale) / scale)


def scale_of(moment: Moment, view: Projection) -> float:
    """The provider has not counted the latest results yet, and after a fold pi tests its line on the bare estimate."""
    uncounted = sum(slot.tokens for slot in view.slots[view.latest("assistant") + 1 :])
    counted = ((moment.load or 0) - uncounted) / max(1, moment.tokens - uncounted)
    return max(1, moment.scale, min(counted, _DENSEST_SCALE))
