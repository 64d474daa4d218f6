"""Works out the next pass while the model thinks. policy/top_up.py says why that pass can be known so early."""

from collections.abc import Sequence

import anyio.abc
import msgspec
from msgspec.structs import replace

from jev_tidy.context.projection import Projection
from jev_tidy.policy.case import Case, Scores
from jev_tidy.policy.fold.plan import make_fold
from jev_tidy.policy.plan import make_plan, most_freeable_tokens, shortfall
from jev_tidy.policy.top_up import Earlier, with_turn_to_come
from jev_tidy.policy.trigger import Moment
from jev_tidy.runtime.cases import case_of, scope_of
from jev_tidy.runtime.debounce import Debouncer
from jev_tidy.runtime.folding import Folding, fold_case, folding_for, scale_of
from jev_tidy.runtime.judges import by_rules
from jev_tidy.runtime.log import log
from jev_tidy.runtime.memo import Memo
from jev_tidy.runtime.order import Order
from jev_tidy.runtime.passes import cause_of
from jev_tidy.runtime.state import State
from jev_tidy_protocol.entries import Entry

_NEAR_TURNS, _NEAR_TOKENS = 2, 4000
"""A pass is foreseen within this many turns, or within the size of one file."""
_FORESEEN = ("line", "limit", "pays")


class _TurnEnd(msgspec.Struct, frozen=True, gc=False):
    """The last one that brought no pass."""

    moment: Moment
    turns: int
    turn_tokens: float
    due_load: float


class Preparer:
    def __init__(self, state: State, tasks: anyio.abc.TaskGroup, live: bool) -> None:
        """Unless `live`, the same plans are made at the boundary."""
        self._state = state
        self._live = live
        self._memo = Memo()
        self._last: _TurnEnd | None = None
        self._listed: tuple[object, Case] | None = None
        self._debouncer = Debouncer(self._prepare)
        tasks.start_soon(self._debouncer.run)

    def turn_ended(self, moment: Moment, due_load: float) -> None:
        state = self._state
        if state.folds and state.history:
            self._last = _TurnEnd(moment, state.ledger.turns, state.history.turn_tokens(), due_load)
            self.poke()

    def poke(self) -> None:
        """After a change to what the plan rests on."""
        if self._live and self._last and self._coming_tokens(self._last, self._state.branch.tokens):
            self._debouncer.poke()

    def start_over(self) -> None:
        self._debouncer.cancel()
        self._memo.clear()
        self._last = self._listed = None

    def folding(self, order: Order, moment: Moment, view: Projection, drafts: Sequence[Entry]) -> Folding | None:
        """With the earlier plan, for a pass that follows one response after a turn at which it was foreseen."""
        state, last = self._state, self._last
        folding = folding_for(state, order, moment, view, drafts)
        if not (folding and last and order.reason in _FORESEEN and order.destination == "commit"):
            return folding
        start = view.latest("assistant")
        if state.ledger.turns != last.turns + 1 or moment.model != last.moment.model or start < 0:
            return folding
        earlier = self._earlier(last, Projection(view.slots[:start], view.system), drafts)
        return replace(folding, earlier=earlier, memo=self._memo)

    def _earlier(self, last: _TurnEnd, view: Projection, drafts: Sequence[Entry] = ()) -> Earlier | None:
        state, coming_tokens = self._state, self._coming_tokens(last, view.tokens)
        if not (coming_tokens and state.history and last.moment.newest_id in view.positions):
            return None
        scale = scale_of(last.moment, Projection(view.slots[: view.positions[last.moment.newest_id] + 1]))
        cut = with_turn_to_come(self._case(view), coming_tokens)
        history = state.history.slots(drafts)
        while history and history[-1].id not in view.positions:
            history.pop()
        fold = fold_case(state, state.options, last.moment.model, scale, view, history, last.turn_tokens, coming_tokens)
        return Earlier(cut, None if state.history.is_too_long else fold)

    def _case(self, view: Projection) -> Case:
        """Remembered too, since listing the candidates reads every output."""
        state = self._state
        key = (view.slots, view.system, state.model, scope_of(state, state.options, None))
        if self._listed is None or self._listed[0] != key:
            self._listed = (key, case_of(state, view, state.options))
        return self._listed[1]

    @staticmethod
    def _coming_tokens(last: _TurnEnd, tokens: int) -> int:
        """The likely size of a turn that brings the pass, which must at least close the gap. 0 if none is near."""
        gap_tokens = last.due_load / last.moment.scale - tokens
        if gap_tokens > max(_NEAR_TURNS * last.turn_tokens, _NEAR_TOKENS):
            return 0
        return max(1, int(max(gap_tokens + last.turn_tokens / 2, last.turn_tokens)))

    async def _prepare(self) -> None:
        try:
            await self._fill_memo()
        except Exception as error:  # The pass will meet it too, and tell the user.
            log("planning ahead failed", cause=cause_of(error))

    async def _fill_memo(self) -> None:
        """Asks for what the pass will most likely ask for: see runtime/passes.py."""
        state, last = self._state, self._last
        if not (last and state.is_on) or state.is_pending or state.ledger.turns > last.turns + 1:
            return
        view = state.view(brief=True)
        if state.ledger.turns > last.turns and (start := view.latest("assistant")) >= 0:
            view = Projection(view.slots[:start], view.system)
        earlier = self._earlier(last, view)
        folding = folding_for(state, Order(state.options, "commit", reason="line"), last.moment, view, ())
        scores = self._likely_scores(earlier) if earlier else None
        if not (earlier and folding) or scores is None:
            return
        by_jev, coming_tokens = state.judges.jev is not None, self._coming_tokens(last, view.tokens)
        cut = earlier.cut_case(scores, by_jev)
        most_tokens = most_freeable_tokens(cut)
        if not shortfall(cut, most_tokens) and folding.may_prefer(most_tokens - coming_tokens):
            plan = await self._memo.result(make_plan, cut, in_thread=True)
            if not shortfall(cut, plan.freed_tokens) and folding.prefers(plan.freed_tokens - coming_tokens, plan.edits):
                log("planned ahead", kind="cut")
                return
        if fold := earlier.fold_case(scores if by_jev else {}):
            await self._memo.result(make_fold, fold, in_thread=True)
            log("planned ahead", kind="fold")

    def _likely_scores(self, earlier: Earlier) -> Scores | None:
        """None where the judge has yet to be asked."""
        judges = self._state.judges
        if judges.jev:
            cache = judges.jev.score_cache
            return cache.known(earlier.cut) if cache.covers(earlier.cut) else None
        is_by_rules = judges.judge is not None and judges.judge.name == "rules"
        return by_rules(earlier.cut) if is_by_rules else None
