"""Scores one session under one judge: hindsight at each stop, then a replay."""

from operator import add

import msgspec
from msgspec.structs import astuple, replace

from jev_tidy.jev.judge import Judge, ScoreRequest
from jev_tidy.policy.candidates import Scope, old_outputs
from jev_tidy.policy.case import Case
from jev_tidy.policy.failure import PassFailed
from jev_tidy.policy.options import Options
from jev_tidy.policy.settings import SECTION
from jev_tidy.runtime.passes import run_pass
from jev_tidy.runtime.timeline import Pass, Timeline
from jev_tidy.sim.hindsight.loss import Loss, loss_at, oldest_first
from jev_tidy.sim.hindsight.needs import KEEP_RECENT_TOKENS, Stop, stops
from jev_tidy.sim.recording import Session
from jev_tidy.sim.simulation import simulate
from jev_tidy_protocol.events import Model, Settings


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

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(*map(add, astuple(self), astuple(other)))


async def score(name: str, session: Session, judge: Judge, options: Options, model: Model) -> tuple[Tally, Timeline]:
    """Raises PassFailed: a session counts whole or not at all, and only under the judge that it is listed under."""
    options = replace(options, on_jev_failure="fail")
    tally = Tally()
    for stop in stops(session.branch):
        case = Case(stop.view, old_outputs(stop.view, Scope(options, KEEP_RECENT_TOKENS, session.cwd)), options)
        tally += _at_stop(stop, _unless_failed(await run_pass(ScoreRequest(case), judge)))
    chosen = {key: value for key, value in msgspec.to_builtins(options).items() if value is not None}
    timeline = await simulate(name, session.branch, model, Settings({SECTION: chosen}), session.cwd, judge)
    outcomes = [_unless_failed(result).outcome for result in timeline.passes]
    return replace(
        tally,
        passes_applied=outcomes.count("applied"),
        passes_skipped=outcomes.count("skipped"),
        summaries=len(timeline.summary_turns),
        summaries_alone=len(timeline.summary_turns_alone),
        uncached_tokens=timeline.uncached_tokens,
        uncached_tokens_alone=timeline.uncached_tokens_alone,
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
