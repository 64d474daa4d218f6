"""Scores one session under one judge: hindsight at each stop, then a replay."""

from collections.abc import Callable

import msgspec
from msgspec.structs import astuple, replace

from jev_tidy.jev.judge import Judge, ScoreRequest
from jev_tidy.policy.candidates import Scope, old_outputs
from jev_tidy.policy.case import Case
from jev_tidy.policy.failure import PassFailed
from jev_tidy.policy.options import Options
from jev_tidy.policy.settings import SECTION
from jev_tidy.runtime.passes import run_pass
from jev_tidy.runtime.timeline import Losses, Pass, Timeline
from jev_tidy.sim.gauges import Gauge
from jev_tidy.sim.hindsight.loss import Loss, loss_at, oldest_first
from jev_tidy.sim.hindsight.needs import KEEP_RECENT_TOKENS, Stop, stops
from jev_tidy.sim.recording import Session
from jev_tidy.sim.simulation import simulate
from jev_tidy_protocol.events import Model, Settings
from jev_tidy_protocol.replies import Spend


class Tally(msgspec.Struct, frozen=True, rename="camel"):
    """Every field adds up over stops and sessions."""

    stops: int = 0
    context_tokens: int = 0
    names: int = 0
    anchors: int = 0
    pruned: Loss = Loss()
    baseline: Loss = Loss()
    exact_baseline: Loss = Loss()

    passes_applied: int = 0
    passes_skipped: int = 0
    summaries: int = 0
    summaries_alone: int = 0
    uncached_tokens: int = 0
    uncached_tokens_alone: int = 0

    turns: int = 0
    folds: int = 0
    blind_turns: int = 0
    blind_turns_alone: int = 0
    blind_edits: int = 0
    blind_edits_alone: int = 0
    prompts: int = 0
    prompts_lost: int = 0
    prompts_lost_alone: int = 0
    bill: float | None = None
    """Of the sessions that have prices."""
    bill_alone: float | None = None

    def __add__(self, other: "Tally") -> "Tally":
        pairs = zip(astuple(self), astuple(other), strict=True)
        return Tally(*(b if a is None else a if b is None else a + b for a, b in pairs))


async def score(
    name: str,
    session: Session,
    judge: Judge,
    options: Options,
    model: Model,
    gauge: Gauge | None = None,
    take_spend: Callable[[], Spend | None] = lambda: None,
) -> tuple[Tally, Timeline]:
    """Raises PassFailed: a session counts whole or not at all, and only under the judge that it is listed under."""
    options = replace(options, on_jev_failure="fail")
    tally = Tally()
    for stop in stops(session.branch):
        case = Case(stop.view, old_outputs(stop.view, Scope(options, KEEP_RECENT_TOKENS, session.cwd)), options)
        tally += _at_stop(stop, _unless_failed(await run_pass(ScoreRequest(case), judge)))
    chosen = {key: value for key, value in msgspec.to_builtins(options).items() if value is not None}
    take_spend()  # The stops are no part of the session's bill.
    settings = Settings({SECTION: chosen})
    timeline = await simulate(
        name, session.branch, model, settings, session.cwd, judge, gauge=gauge, take_spend=take_spend, with_losses=True
    )
    ours, alone = timeline.losses or Losses(), timeline.losses_alone or Losses()
    outcomes = [_unless_failed(result).outcome for result in timeline.passes]
    return replace(
        tally,
        passes_applied=outcomes.count("applied"),
        passes_skipped=outcomes.count("skipped"),
        summaries=len(timeline.summary_turns),
        summaries_alone=len(timeline.summary_turns_alone),
        uncached_tokens=timeline.uncached_tokens,
        uncached_tokens_alone=timeline.uncached_tokens_alone,
        turns=len(timeline.curve),
        folds=sum(result.fold is not None for result in timeline.passes),
        blind_turns=ours.blind_turns,
        blind_turns_alone=alone.blind_turns,
        blind_edits=ours.blind_edits,
        blind_edits_alone=alone.blind_edits,
        prompts=ours.prompts,
        prompts_lost=ours.prompts_lost,
        prompts_lost_alone=alone.prompts_lost,
        bill=timeline.bill,
        bill_alone=timeline.bill_alone,
    ), timeline


def _unless_failed(result: Pass) -> Pass:
    if result.outcome == "failed":
        raise PassFailed(result.failure)
    return result


def _at_stop(stop: Stop, result: Pass) -> Tally:
    applied = result.decisions if result.outcome == "applied" else ()
    pruned = loss_at(stop, {decision.candidate.id: decision.text for decision in applied if decision.action == "cut"})
    return Tally(
        stops=1,
        context_tokens=stop.view.tokens,
        names=len(stop.names),
        anchors=len(stop.anchors),
        pruned=pruned,
        baseline=loss_at(stop, oldest_first(stop, pruned.freed_tokens)),
        exact_baseline=loss_at(stop, oldest_first(stop, pruned.freed_tokens, exactly=True)),
    )
