"""Asks Jev only about what it has not scored, waits within bounds, and leaves it alone after failures."""

import hashlib
import itertools
import math
from collections import deque
from collections.abc import MutableSequence

import anyio
import msgspec
from msgspec.structs import replace

from jev_tidy.context.messages import blocks_of
from jev_tidy.jev.client import JevClient
from jev_tidy.jev.exchange import Exchange
from jev_tidy.jev.judge import JevJudge, ScoreRequest, Verdicts
from jev_tidy.policy.case import MOST_SHARE, Candidate, Case, Scores
from jev_tidy.policy.failure import PassFailed
from jev_tidy.policy.options import Options
from jev_tidy.policy.presets import preset_of
from jev_tidy.runtime.judges import RulesJudge

_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 15, 600
_PLANNING_SHARE, _MOST_PLANNING_S = 0.1, 1.0
"""Jev's time ends this much before the deadline, so that the reply reaches the host in time."""
_PATIENCE_S = 4.5
"""Where the rules can make the pass, pi waits no longer for Jev, unless the user has raised the deadline."""
_ENOUGH_SHARE = 0.75
"""With this much of the candidates' tokens scored ahead, a pass leaves the rest alone rather than make pi wait."""
_MOST_FINGERPRINTS = 50_000
_MOST_SENT_AHEAD = 32


class _Sheet(msgspec.Struct, frozen=True):
    scores: Scores = {}
    """Empty for what was asked about and got no valid answer."""

    def missing(self, case: Case) -> dict[str, Candidate]:
        return {key: candidate for candidate in case.candidates if (key := _key(case, candidate)) not in self.scores}

    def known(self, case: Case) -> Scores:
        return {c.id: score for c in case.candidates if (score := self.scores.get(_key(case, c)))}

    def covers(self, case: Case, coming_tokens: int = 0) -> bool:
        missing = self.missing(case)
        if not missing or not preset_of(case.options).when.scores_ahead:
            return not missing
        tokens = sum(candidate.tokens for candidate in case.candidates)
        spare_tokens = min(tokens * (1 - _ENOUGH_SHARE), tokens - case.most_tokens - coming_tokens * MOST_SHARE)
        return sum(candidate.tokens for candidate in missing.values()) <= spare_tokens


class Scorer:
    name = "jev"

    def __init__(self, client: JevClient) -> None:
        self.client = client
        self.requests = 0
        self.sent_ahead: deque[Exchange] = deque(maxlen=_MOST_SENT_AHEAD)
        """Requests that no pass has reported yet."""
        self.unanswered: ScoreRequest | None = None
        """What a pass gave up waiting for. No pass that can do without Jev waits again until it has answered."""
        self._asking = anyio.Lock()
        self._sheet = _Sheet()
        self._failures = 0
        """In a row. Each doubles the pause. One may be chance, so a pass heeds only the pause after a second."""
        self._cause = ""
        self._paused_until = -math.inf

    def forget(self) -> None:
        """A request still under way fills the old sheet, so no later pass sees its stale result."""
        self._sheet = _Sheet()

    def covers(self, case: Case, coming_tokens: int = 0) -> bool:
        """Whether a pass can go by the scores in hand and still reach its target, after `coming_tokens` more."""
        return self._sheet.covers(case, coming_tokens)

    async def score_ahead(self, request: ScoreRequest) -> None:
        """Raises PassFailed."""
        if anyio.current_time() >= self._paused_until:
            await self._ask_in_time(request, self.sent_ahead, is_ahead=True)

    async def probe(self) -> None:
        """Asks again what went unanswered, with nobody waiting. Raises PassFailed."""
        if self.unanswered:
            await self.score_ahead(self.unanswered)

    async def score(self, request: ScoreRequest) -> Verdicts:
        case, sheet = request.case, self._sheet
        try:
            if not sheet.covers(case):
                if request.offline:
                    return await RulesJudge().score(request)
                pause_s = self._paused_until - anyio.current_time()
                if pause_s > 0 and self._failures > 1 and not request.insistent:
                    raise PassFailed(f"{self._cause} (not asking again for {math.ceil(pause_s)} s)")
                if self.unanswered and _can_do_without(request):
                    self.unanswered = request
                    raise PassFailed("Jev has not answered since it ran out of time")
                await self._ask_in_time(request, request.exchanges)
        finally:
            request.exchanges[:0] = self.sent_ahead
            self.sent_ahead.clear()
        scores = sheet.known(case)
        for key in list(itertools.islice(sheet.scores, max(0, len(sheet.scores) - _MOST_FINGERPRINTS))):
            del sheet.scores[key]
        return Verdicts(self.name, scores)

    async def _ask_in_time(
        self, request: ScoreRequest, sent: MutableSequence[Exchange], is_ahead: bool = False
    ) -> None:
        sheet, deadline_s = self._sheet, request.case.options.deadline_ms / 1000
        if not is_ahead and _can_do_without(request) and request.case.options.deadline_ms <= Options().deadline_ms:
            deadline_s = min(deadline_s, _PATIENCE_S)
        try:
            with anyio.move_on_after(deadline_s - min(_MOST_PLANNING_S, deadline_s * _PLANNING_SHARE)) as waiting:
                async with self._asking:  # The background run that held the lock may have brought enough.
                    if is_ahead or not sheet.covers(request.case):
                        await self._ask(request, sheet, sent)
            if waiting.cancelled_caught:
                self.unanswered = request if _can_do_without(request) else None
                raise PassFailed(self._why_overdue(list(sent), deadline_s))
        except PassFailed as error:
            self._failures, self._cause = max(self._failures + 1, 2 if error.lasting else 1), str(error)
            pause_s = min(_LONGEST_PAUSE_S, _FIRST_PAUSE_S * 2 ** (self._failures - 1))
            self._paused_until = anyio.current_time() + pause_s
            raise
        self._failures, self._paused_until, self.unanswered = 0, -math.inf, None

    async def _ask(self, request: ScoreRequest, sheet: _Sheet, sent: MutableSequence[Exchange]) -> None:
        missing = sheet.missing(request.case)
        rest = replace(request, case=replace(request.case, candidates=list(missing.values())), exchanges=[], scores={})
        try:
            verdicts = await JevJudge(self.client).score(rest)
        finally:
            sent.extend(rest.exchanges)
            sheet.scores.update((key, rest.scores[c.id]) for key, c in missing.items() if c.id in rest.scores)
            self.requests += len(rest.exchanges)
        sheet.scores.update((key, verdicts.scores.get(candidate.id, ())) for key, candidate in missing.items())

    def _why_overdue(self, sent: list[Exchange], deadline_s: float) -> str:
        refusals = [f", after HTTP {each.status}" for each in sent if each.status not in (None, 200)]
        if refusals or self._asking.locked() or sum(each.seconds for each in sent) > deadline_s / 2:
            return f"Jev did not answer within the deadline of {deadline_s:g} s{''.join(refusals[-1:])}"
        return f"preparing the request on this machine took too much of the deadline of {deadline_s:g} s"


def _can_do_without(request: ScoreRequest) -> bool:
    return request.case.options.on_jev_failure == "rules" and not request.insistent


def _key(case: Case, candidate: Candidate) -> str:
    if not preset_of(case.options).evidence.judged_once:
        return candidate.id
    blocks = [(slot.role, replace(block, id="")) for slot in candidate.slots for block in blocks_of(slot.message)]
    images = any(block.type == "image" for _, block in blocks)  # Their data never reaches the worker.
    return candidate.id if images else hashlib.blake2b(msgspec.json.encode(blocks), digest_size=12).hexdigest()
