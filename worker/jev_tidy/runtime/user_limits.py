"""Keeps pi's compaction settings in a project from making Jev be asked sooner, or shown more, than the user's would."""

import math

from msgspec.structs import replace

from jev_tidy.context.cut_point import cut_point
from jev_tidy.jev.judge import Judge, ScoreRequest, Verdicts
from jev_tidy.runtime.judges import RulesJudge
from jev_tidy_protocol.events import Model


def user_line(model: Model) -> float:
    """Where pi would summarise without the project's settings."""
    if (user := model.user_compaction) is None:
        return model.line
    return model.context_window - user.reserve_tokens if user.enabled else math.inf


def user_recent_tokens(model: Model) -> int:
    return max(model.keep_recent_tokens, (model.user_compaction or model).keep_recent_tokens)


def within_user_limits(jev: Judge, model: Model, load: float | None) -> Judge:
    """pi summarises at the project's line all the same, so a pass short of the user's goes by the rules."""
    return RulesJudge() if load is not None and load <= user_line(model) else _OlderOnly(jev, user_recent_tokens(model))


class _OlderOnly:
    """Leaves what is in the user's recent window unscored."""

    def __init__(self, jev: Judge, recent_tokens: int) -> None:
        self.name = jev.name
        self._jev = jev
        self._recent_tokens = recent_tokens

    async def score(self, request: ScoreRequest) -> Verdicts:
        case = request.case
        end = cut_point(case.view.slots, self._recent_tokens)
        older = [each for each in case.candidates if all(pair.result_position < end for pair in each.pairs)]
        if not older:
            return await RulesJudge().score(request)
        return await self._jev.score(replace(request, case=replace(case, candidates=older)))
