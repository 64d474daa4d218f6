"""What a pass may touch in a session, given its pins, and what the judge is asked."""

import math
from collections.abc import Set

from jev_tidy.context.hold import narrowed, sparing
from jev_tidy.context.messages import call_paths
from jev_tidy.context.projection import Projection
from jev_tidy.jev.judge import ScoreRequest
from jev_tidy.policy.candidates import Scope, path_test
from jev_tidy.policy.case import Case
from jev_tidy.policy.options import Options
from jev_tidy.policy.timing import soft_limit
from jev_tidy.policy.trigger import Moment
from jev_tidy.policy.validation import validated
from jev_tidy.runtime.order import Order
from jev_tidy.runtime.state import State
from jev_tidy_protocol.edits import Restore
from jev_tidy_protocol.records import Held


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
