"""One pass, from its candidates to its outcome."""

from collections.abc import Callable

import anyio
import msgspec
from msgspec.structs import replace

from jev_tidy.jev.judge import Judge, ScoreRequest, Verdicts, computed
from jev_tidy.policy.case import Scores
from jev_tidy.policy.failure import JudgeFailed, PassFailed
from jev_tidy.policy.plan import make_plan, most_freeable_tokens, shortfall
from jev_tidy.policy.presets import preset_of
from jev_tidy.policy.ranking import FLAT_SPREAD
from jev_tidy.runtime.folding import Folding
from jev_tidy.runtime.judges import RulesJudge
from jev_tidy.runtime.log import log
from jev_tidy.runtime.timeline import Pass
from jev_tidy_protocol.events import Answers


async def run_pass(
    request: ScoreRequest,
    judge: Judge,
    record: Callable[[Answers], None] = lambda _: None,
    folding: Folding | None = None,
) -> Pass:
    """Never raises: whatever goes wrong is the outcome `failed`."""
    case, started = request.case, anyio.current_time()
    preset = preset_of(case.options)
    result = Pass(
        outcome="skipped",
        preset=case.options.preset,
        judge=judge.name,
        before=case.view.tokens,
        after=case.view.tokens,
        questions=preset.evidence.questions,
        threshold=case.options.keep_threshold if preset.decision.by_threshold else None,
        prose_threshold=case.options.text_keep_threshold,
    )
    try:
        reason = shortfall(case, most_freeable_tokens(case))
        if reason and not folding:
            return replace(result, reason=reason)
        may_cut = not reason and (not folding or folding.order.fold == "if_better")
        if folding and not may_cut:
            folding.checked()
        verdicts, failure = await _judged(request, judge, record) if case.candidates else (Verdicts("rules", {}), None)
        result = replace(result, judge=verdicts.judge, failure=failure)
        if folding:
            result = await _cut_or_fold(request, folding, may_cut, verdicts, result)
        else:
            result = await _cut(request, verdicts, result)
    except Exception as error:
        result = replace(result, outcome="failed", failure=cause_of(error), judge_failed=isinstance(error, JudgeFailed))
    task = msgspec.json.decode(request.exchanges[-1].request)["state"]["task"] if request.exchanges else ""
    return replace(result, task=task, exchanges=tuple(request.exchanges), seconds=anyio.current_time() - started)


def cause_of(error: Exception) -> str:
    if isinstance(error, PassFailed):
        return str(error)
    log("internal error", exc_info=error)
    return f"internal error ({type(error).__name__}); set JEV_TIDY_LOG to a file to see where"


async def _judged(
    request: ScoreRequest, judge: Judge, record: Callable[[Answers], None]
) -> tuple[Verdicts, str | None]:
    try:
        verdicts = await judge.score(request)
    except Exception as error:
        record(Answers(request.watermark, judge.name, failure=(cause := cause_of(error))))
        if request.case.options.on_jev_failure != "rules":
            raise JudgeFailed(cause) from error
        return await RulesJudge().score(request), cause
    record(Answers(request.watermark, verdicts.judge, verdicts.scores))
    return verdicts, None


async def _cut(request: ScoreRequest, verdicts: Verdicts, result: Pass) -> Pass:
    case = replace(request.case, scores=verdicts.scores, by_jev=verdicts.judge == "jev")
    plan = await computed(case, make_plan)
    scores = case.scores if case.by_jev or result.threshold is not None else {}
    result = replace(result, decisions=plan.decisions, scores=scores, flat_scores=case.by_jev and _are_flat(scores))
    if reason := shortfall(case, plan.freed_tokens):
        return replace(result, reason=reason)
    return replace(result, outcome="applied", after=result.before - plan.freed_tokens, edits=plan.edits)


async def _cut_or_fold(
    request: ScoreRequest, folding: Folding, may_cut: bool, verdicts: Verdicts, result: Pass
) -> Pass:
    cut = await _cut(request, verdicts, result) if may_cut and folding.allows_cut else None
    if cut and cut.outcome == "applied":
        return cut
    scores = verdicts.scores if verdicts.judge == "jev" else {}
    try:
        fold = await folding.made(replace(result, scores=scores, flat_scores=_are_flat(scores)), scores)
    except PassFailed as error:
        fold = replace(result, outcome="failed", failure=str(error))
    if fold.outcome != "applied" and may_cut and not cut:
        cut = await _cut(request, verdicts, result)
    return cut if cut and cut.outcome == "applied" else fold


def _are_flat(scores: Scores) -> bool:
    values = [answers[-1] for answers in scores.values() if answers]
    return len(values) > 2 and max(values) - min(values) <= FLAT_SPREAD
