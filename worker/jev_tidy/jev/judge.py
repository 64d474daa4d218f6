"""The Judge seam, with Jev behind it."""

from collections.abc import Callable
from typing import Protocol, TypeVar

import anyio
import msgspec

from jev_tidy.jev.client import JevClient
from jev_tidy.jev.evidence import inquiry_for
from jev_tidy.jev.exchange import Exchange
from jev_tidy.policy.case import Case, Scores

T = TypeVar("T")

INLINE_TOKENS = 400_000
"""Work on a larger context goes to a thread, so that the event loop can still answer a cancel."""


class ScoreRequest(msgspec.Struct, frozen=True):
    """One request for a judgment."""

    case: Case
    watermark: str = ""
    earlier_prompts: tuple[str, ...] = ()
    offline: bool = False
    """The pass may not wait on the network."""
    insistent: bool = False
    """The user asked for this pass, so Jev is tried even after failures."""
    exchanges: list[Exchange] = []
    """The judge adds its requests here, whether or not it succeeds."""
    scores: Scores = {}
    """And here the scores as they arrive, so that what was paid for outlasts a failure."""


class Verdicts(msgspec.Struct, frozen=True):
    judge: str
    scores: Scores


class Judge(Protocol):
    name: str

    async def score(self, request: ScoreRequest) -> Verdicts:
        """Raises PassFailed. The caller sets the deadline."""


class JevJudge:
    name = "jev"

    def __init__(self, client: JevClient) -> None:
        self._client = client

    async def score(self, request: ScoreRequest) -> Verdicts:
        key = self._client.route.key
        inquiry = await computed(request.case, lambda case: inquiry_for(case, request.earlier_prompts, key))
        return Verdicts(self.name, await self._client.ask(inquiry, request.exchanges, request.scores))


async def computed(case: Case, work: Callable[[Case], T]) -> T:
    if case.view.tokens <= INLINE_TOKENS:
        return work(case)
    return await anyio.to_thread.run_sync(work, case, abandon_on_cancel=True)
