"""The scores that Jev has already given, so that it is asked only about the rest."""

import hashlib
import itertools
from collections import deque
from collections.abc import MutableSequence

import anyio
import msgspec
from msgspec.structs import replace

from jev_tidy.context.messages import blocks_of
from jev_tidy.jev.exchange import Exchange
from jev_tidy.jev.judge import Judge, ScoreRequest, Verdicts
from jev_tidy.policy.case import MOST_SHARE, Candidate, Case, Scores
from jev_tidy.policy.presets import preset_of
from jev_tidy.runtime.judges import RulesJudge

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


class ScoreCache:
    def __init__(self, judge: Judge) -> None:
        self.name = judge.name
        self.requests = 0
        self.sent_ahead: deque[Exchange] = deque(maxlen=_MOST_SENT_AHEAD)
        """Requests that no pass has reported yet."""
        self._judge = judge
        self._asking = anyio.Lock()
        self._sheet = _Sheet()

    def forget(self) -> None:
        """A request still under way fills the old sheet, so no later pass sees its stale result."""
        self._sheet = _Sheet()

    def covers(self, case: Case, coming_tokens: int = 0) -> bool:
        """Whether a pass can go by what is cached and still reach its target, after `coming_tokens` more."""
        return self._sheet.covers(case, coming_tokens)

    def known(self, case: Case) -> Scores:
        return self._sheet.known(case)

    async def fill(self, request: ScoreRequest) -> None:
        async with self._asking:
            await self._ask(request, self._sheet, self.sent_ahead)

    async def score(self, request: ScoreRequest) -> Verdicts:
        case, sheet = request.case, self._sheet
        try:
            if not sheet.covers(case):
                if request.offline:
                    return await RulesJudge().score(request)
                async with self._asking:  # The background run that held the lock may have brought enough.
                    if not sheet.covers(case):
                        await self._ask(request, sheet, request.exchanges)
        finally:
            request.exchanges[:0] = self.sent_ahead
            self.sent_ahead.clear()
        scores = sheet.known(case)
        for key in list(itertools.islice(sheet.scores, max(0, len(sheet.scores) - _MOST_FINGERPRINTS))):
            del sheet.scores[key]
        return Verdicts(self.name, scores)

    async def _ask(self, request: ScoreRequest, sheet: _Sheet, sent: MutableSequence[Exchange]) -> None:
        missing = sheet.missing(request.case)
        rest = replace(request, case=replace(request.case, candidates=list(missing.values())), exchanges=[], scores={})
        try:
            verdicts = await self._judge.score(rest)
        finally:
            sent.extend(rest.exchanges)
            sheet.scores.update((key, rest.scores[c.id]) for key, c in missing.items() if c.id in rest.scores)
            self.requests += len(rest.exchanges)
        sheet.scores.update((key, verdicts.scores.get(candidate.id, ())) for key, candidate in missing.items())


def _key(case: Case, candidate: Candidate) -> str:
    if not preset_of(case.options).evidence.judged_once:
        return candidate.id
    blocks = [(slot.role, replace(block, id="")) for slot in candidate.slots for block in blocks_of(slot.message)]
    images = any(block.type == "image" for _, block in blocks)  # Their data never reaches the worker.
    return candidate.id if images else hashlib.blake2b(msgspec.json.encode(blocks), digest_size=12).hexdigest()
