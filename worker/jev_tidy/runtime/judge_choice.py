"""Chooses the judge that the settings call for."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING

from msgspec.structs import replace

from jev_tidy.context.cut_point import cut_point
from jev_tidy.jev.client import JevClient
from jev_tidy.jev.judge import Judge, ScoreRequest, Verdicts
from jev_tidy.jev.route import WITHHELD_VARIABLE, Route, resolve_route
from jev_tidy.policy.failure import PassFailed
from jev_tidy.policy.options import Options
from jev_tidy.policy.presets import preset_of
from jev_tidy.runtime.judges import AbsentJudge, RulesJudge
from jev_tidy.runtime.scorer import Scorer
from jev_tidy_protocol.events import Model

if TYPE_CHECKING:
    import httpx

NO_KEY = "no key for Jev (save one with pi's /login, or set TYPESAFE_API_KEY)"


def nothing_sent(reason: str) -> str:
    return f"nothing is sent to Jev: {reason}"


def route_for(options: Options, env: Mapping[str, str]) -> Route | None:
    """None if Jev is not configured. Raises PassFailed if it is configured wrongly."""
    preset = preset_of(options)
    return resolve_route(
        env,
        route=options.route,
        base_url=options.base_url,
        model=options.model,
        proxy=preset.evidence.proxy,
        model_variable=preset.evidence.model_variable,
    )


class JudgeChoice:
    def __init__(
        self, env: Mapping[str, str], fixed: Judge | None = None, transport: "httpx.AsyncBaseTransport | None" = None
    ) -> None:
        """A `fixed` judge serves whatever the settings say."""
        self.judge: Judge | None = fixed
        """None where the preset has no passes without Jev."""
        self.jev: Scorer | None = None
        self.withheld = ""
        """Why nothing is sent to Jev, though the settings do not choose the rules."""
        self._env = env
        self._fixed = fixed
        self._transport = transport
        self._known: dict[tuple[str, Route, int], Scorer] = {}

    def seat(self, options: Options, withheld: str = "") -> None:
        self.jev = None
        self.withheld = "" if options.judge == "rules" else withheld or self._env.get(WITHHELD_VARIABLE, "")
        try:
            self.judge = self._fixed or self._choose(options)
        except PassFailed as error:
            self.judge = AbsentJudge(str(error))

    def for_pass(self, options: Options, model: Model, load: float | None) -> Judge:
        """`load` is None for a pass that the user asked for."""
        if self.jev and model.user_compaction and preset_of(options).when.scores_ahead:
            return within_user_limits(self.jev, model, load)
        return self.judge or AbsentJudge(NO_KEY)

    @property
    def used(self) -> list[Scorer]:
        """One for each preset and route of this session."""
        return list(self._known.values())

    def forget_scores(self) -> None:
        for jev in self._known.values():
            jev.forget()

    async def aclose(self) -> None:
        for jev in self._known.values():
            await jev.client.__aexit__()

    def _choose(self, options: Options) -> Judge | None:
        if options.judge == "rules":
            return RulesJudge()
        route = None if self.withheld else route_for(options, self._env)
        if route is None:
            fallback = "fail" if options.judge == "jev" else preset_of(options).evidence.without_jev
            cause = nothing_sent(self.withheld) if self.withheld else NO_KEY
            stand_ins: dict[str, Judge] = {"rules": RulesJudge(), "fail": AbsentJudge(cause)}
            return stand_ins.get(fallback)
        key = (options.preset, route, options.concurrency)
        if key not in self._known:
            self._known[key] = Scorer(JevClient(route, options.concurrency, self._transport))
        self.jev = self._known[key]
        return self.jev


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
