"""Asks Jev only about what it has not scored, waits within bounds, and leaves it alone after failures."""

import math
from collections import deque
from collections.abc import MutableSequence
from functools import partial
from itertools import islice

import anyio
from msgspec.structs import replace

from jev_tidy.jev.client import JevClient
from jev_tidy.jev.evidence import inquiry_for
from jev_tidy.jev.exchange import Exchange
from jev_tidy.jev.judge import RulesJudge, ScoreRequest, computed
from jev_tidy.policy.failure import PassFailed
from jev_tidy.policy.job import Candidate, Job, Scores, Verdicts
from jev_tidy.policy.options import Options
from jev_tidy.policy.presets import preset_of

_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 15, 600
_PLANNING_SHARE, _MOST_PLANNING_S = 0.1, 1.0
"""Jev's time ends this much before the deadline, so that the reply reaches the host in time."""
_PATIENCE_S = 4.5
"""Where the rules can make the pass, pi waits no longer for Jev, unless the user has raised the deadline."""
_MOST_SCORES = 50_000
_MOST_SENT_AHEAD = 32


class Scorer:
    name = "jev"

    def __init__(self, client: JevClient) -> None:
        self.client = client
        self.requests = 0
        self.scores: Scores = {}
        """By the preset's key. A score is empty for what was asked about and got no valid answer."""
        self.sent_ahead: deque[Exchange] = deque(maxlen=_MOST_SENT_AHEAD)
        """Requests that no pass has reported yet."""
        self.unanswered: Job | None = None
        """What Jev ran out of time for. No pass that can do without Jev waits again until it has answered."""
        self._asking = anyio.Lock()
        self._failures = 0
        """In a row. Each doubles the pause. One may be chance, so a pass heeds only the pause after a second."""
        self._cause = ""
        self._paused_until = -math.inf

    def covers(self, job: Job, coming_tokens: int = 0) -> bool:
        """Whether a pass can go by the scores in hand and still reach its target, after `coming_tokens` more."""
        missing = self._missing(job).values()
        spare_tokens = preset_of(job.options).may_lack_tokens(job, coming_tokens)
        return not missing or sum(candidate.tokens for candidate in missing) <= spare_tokens

    async def score_ahead(self, job: Job) -> None:
        """Asks with nobody waiting. Raises PassFailed."""
        if anyio.current_time() >= self._paused_until:
            await self._ask_in_time(job, self.sent_ahead, is_ahead=True)

    async def score(self, request: ScoreRequest) -> Verdicts:
        job = request.case
        job = replace(job, candidates=[it for it in job.candidates if it.id not in job.unasked_ids])
        try:
            if not job.candidates or (job.is_offline and not self.covers(job)):
                return await RulesJudge().score(request)
            if not self.covers(job):
                pause_s = self._paused_until - anyio.current_time()
                if pause_s > 0 and self._failures > 1 and job.reason != "manual":
                    raise PassFailed(f"{self._cause} (not asking again for {math.ceil(pause_s)} s)")
                if self.unanswered and _can_do_without(job):
                    raise PassFailed("Jev has not answered since it ran out of time")
                await self._ask_in_time(job, request.exchanges)
        finally:
            request.exchanges[:0] = self.sent_ahead
            self.sent_ahead.clear()
        key_of = partial(preset_of(job.options).score_key, job)
        scores = {it.id: score for it in job.candidates if (score := self.scores.get(key_of(it)))}
        for key in list(islice(self.scores, max(0, len(self.scores) - _MOST_SCORES))):
            del self.scores[key]
        return Verdicts(self.name, scores)

    def _missing(self, job: Job) -> dict[str, Candidate]:
        key_of = partial(preset_of(job.options).score_key, job)
        return {key: candidate for candidate in job.candidates if (key := key_of(candidate)) not in self.scores}

    async def _ask_in_time(self, job: Job, sent: MutableSequence[Exchange], is_ahead: bool = False) -> None:
        deadline_s = job.options.deadline_ms / 1000
        if not is_ahead and _can_do_without(job) and job.options.deadline_ms <= Options().deadline_ms:
            deadline_s = min(deadline_s, _PATIENCE_S)
        try:
            with anyio.move_on_after(deadline_s - min(_MOST_PLANNING_S, deadline_s * _PLANNING_SHARE)) as waiting:
                async with self._asking:  # The background run that held the lock may have brought enough.
                    if is_ahead or not self.covers(job):
                        await self._ask(job, sent)
            if waiting.cancelled_caught:
                self.unanswered = job if _can_do_without(job) else None
                raise PassFailed(self._why_overdue(list(sent), deadline_s))
        except PassFailed as error:
            self._failures = max(self._failures + 1, 2 if error.lasting else 1)
            self._cause = str(error)
            pause_s = min(_LONGEST_PAUSE_S, _FIRST_PAUSE_S * 2 ** (self._failures - 1))
            self._paused_until = anyio.current_time() + pause_s
            raise
        self._failures = 0
        self._paused_until = -math.inf
        self.unanswered = None

    async def _ask(self, job: Job, sent: MutableSequence[Exchange]) -> None:
        """What was paid for outlasts a failure."""
        missing = self._missing(job)
        exchanges: list[Exchange] = []
        scores: Scores = {}
        rest = replace(job, candidates=list(missing.values()))
        inquiry = await computed(rest, partial(inquiry_for, key=self.client.route.key))
        try:
            await self.client.ask(inquiry, exchanges, scores)
            self.scores |= dict.fromkeys(missing, ())
        finally:
            self.scores |= {key: scores[it.id] for key, it in missing.items() if it.id in scores}
            sent.extend(exchanges)
            self.requests += len(exchanges)

    def _why_overdue(self, sent: list[Exchange], deadline_s: float) -> str:
        refusals = [f", after HTTP {each.status}" for each in sent if each.status not in (None, 200)]
        if refusals or self._asking.locked() or sum(each.seconds for each in sent) > deadline_s / 2:
            return f"Jev did not answer within the deadline of {deadline_s:g} s{''.join(refusals[-1:])}"
        return f"preparing the request on this machine took too much of the deadline of {deadline_s:g} s"


def _can_do_without(job: Job) -> bool:
    return job.options.on_jev_failure == "rules" and job.reason != "manual"
