"""When a session's next pass is due, by its preset's trigger and by policy/timing.py."""

import math
from collections.abc import Mapping
from typing import Literal

import msgspec
from msgspec.structs import replace

from jev_tidy.context.projection import Projection
from jev_tidy.policy import timing
from jev_tidy.policy.options import Options
from jev_tidy.policy.overflow import Overflow
from jev_tidy.policy.presets.parts import Destination
from jev_tidy.policy.trigger import Moment, Reason
from jev_tidy.runtime.judge_choice import user_line
from jev_tidy.runtime.state import State
from jev_tidy.runtime.timeline import Pass
from jev_tidy_protocol.events import Boundary
from jev_tidy_protocol.records import PassTrigger


class Order(msgspec.Struct, frozen=True):
    options: Options
    destination: Destination
    with_report: bool = False
    reason: Reason = "manual"
    fold: Literal["if_better", "only", "everything"] = "if_better"
    """Where folds are on. `everything` keeps no recent window."""
    overflow: Overflow | None = None
    """The refused request that the pass answers."""

    @property
    def trigger(self) -> PassTrigger | None:
        """For the record, which has no word for the older presets' reasons."""
        return None if self.reason in ("pressure", "cadence") else self.reason

    @property
    def is_at_line(self) -> bool:
        """Whether a project's compaction settings can have brought it on sooner."""
        return self.reason in ("line", "overflow")


def pass_due(state: State, boundary: Boundary, moment: Moment) -> Order | None:
    """Counts the boundary, and orders a pass if one is due at it."""
    state.note_boundary(boundary, moment)
    if not (boundary.waiting and state.is_on):
        return None
    if boundary.manual:
        return Order(replace(state.options, summary=True), "summary", fold="only") if state.folds else None
    if state.folds and boundary.kind == "summary":  # Whatever the worker makes of the load, pi would summarise.
        if state.progress.was_fruitless(moment) or (_is_relieved(state, moment) and not boundary.overflow):
            return None
        return Order(state.options, "summary", reason="overflow" if boundary.overflow else "line", fold="only")
    if state.is_pending or not state.progress.has_news(moment):
        return None
    reason = state.preset.when.why(boundary, moment, state.options, state.progress) or _early(state, boundary, moment)
    destination = state.preset.delivery.destination
    if boundary.kind == "summary" or (boundary.kind == "request" and destination == "commit"):
        destination = "pending"
    return Order(state.options, destination, reason=reason) if reason else None


def expected_tokens(state: State, moment: Moment) -> float:
    """The load at which the next pass is expected."""
    if not state.preset.when.passes_early:
        return moment.model.line if moment.model.compaction else math.inf
    return timing.expected_tokens(situation(state, moment), state.turn_tokens * moment.scale)


def wake_tokens(state: State, limits: Mapping[str, int]) -> int | None:
    """Up to this usage, the end of a turn brings no pass, unless it is one for money."""
    model, when = state.fitted_model(limits), state.preset.when
    tokens = when.wake_tokens(model) if state.is_on else None
    return int(min(tokens, timing.soft_limit(model, state.options))) if tokens and when.passes_early else tokens


def saves_money(state: State) -> bool:
    """Whether passes are also made for the bill. Not where the user has turned pi's compaction off."""
    is_allowed = state.folds and state.model.compaction and user_line(state.model) < math.inf
    return is_allowed and timing.early_prices(state.model, state.options) is not None


def situation(state: State, moment: Moment, is_cold: bool = False) -> timing.Situation:
    model, thinking_tokens = moment.model, 0.0
    if model.prices and model.prices.drops_thinking:
        thinking_tokens = timing.latest_thinking_tokens(state.branch.project_shown().slots, moment.scale)
    options = state.options if saves_money(state) else replace(state.options, timing="line")
    asks_jev = state.judges.jev is not None
    bill, given_tokens = state.ledger.bill, state.history.given_tokens * moment.scale if state.history else 0
    return timing.Situation(model, options, moment.size, bill, is_cold, thinking_tokens, asks_jev, given_tokens)


def cost_usd(state: State, result: Pass, view: Projection, moment: Moment) -> float | None:
    """What a pass over `view` adds to the next request."""
    prices = moment.model.paid
    if not (prices and result.outcome == "applied"):
        return None
    untouched = 0 if result.fold else view.tokens_before(edit.target_id for edit in result.edits)
    now = situation(state, moment, result.trigger == "cold")
    return round(timing.pass_usd(now, prices, result.after * moment.scale, untouched * moment.scale), 4)


def _early(state: State, boundary: Boundary, moment: Moment) -> Reason | None:
    """A pass for money waits for a request that it can save on: after the last turn of a run, none may come."""
    if not state.preset.when.passes_early or state.progress.is_resting or boundary.outcome != "completed":
        return None
    is_request = boundary.kind == "request"
    is_cold = is_request and boundary.at is not None and state.ledger.is_cold(moment.model, boundary.at)
    reason = timing.early_reason(situation(state, moment, is_cold))
    if reason == "pays":
        goes_on = moment.newest_id in state.branch and state.branch.slot(moment.newest_id).role == "toolResult"
        return reason if goes_on and boundary.kind == "turn_end" else None
    return reason if is_request or (reason == "limit" and boundary.can_commit) else None


def _is_relieved(state: State, moment: Moment) -> bool:
    """Whether pending edits bring the context under pi's line, so that the host cancels pi's summary."""
    held = state.held if state.is_pending else None
    return held is not None and not held.fold and moment.size <= state.model.line
