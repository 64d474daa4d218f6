"""What a run with Jev will cost, found by a run without it."""

from jev_tidy.jev.evidence import inquiry_for
from jev_tidy.jev.fitting import pack
from jev_tidy.jev.judge import ScoreRequest, Verdicts
from jev_tidy.jev.route import Route
from jev_tidy.jev.tokens import estimate_tokens
from jev_tidy.runtime.judges import RulesJudge


class QuotingJudge(RulesJudge):
    """Judges by the rules, and counts what asking Jev instead would have sent."""

    def __init__(self, route: Route) -> None:
        self._route = route
        self.requests = 0
        self.tokens = 0

    async def score(self, request: ScoreRequest) -> Verdicts:
        for batch in pack(inquiry_for(request.case, request.earlier_prompts), self._route.limits):
            self.requests += 1
            self.tokens += estimate_tokens(batch.body(self._route.model))
        return await super().score(request)

    def quote(self) -> str:
        """Jev's cuts differ from the rules', so its replays may take a pass more or less."""
        cost_usd = self.tokens * self._route.price / 1e6
        return (
            f"sending about {self.requests:,} request{'s' * (self.requests != 1)} to Jev ({self._route.name}): "
            f"some {round(self.tokens, -3):,} tokens, for about ${cost_usd:.{2 if cost_usd >= 0.1 else 4}f}. "
            "Ctrl-C stops it."
        )
