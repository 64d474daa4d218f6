"""The Judge seam, and the judges that need no network. scorer.py has Jev."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from itertools import accumulate
from typing import Protocol, TypeVar

import anyio
import msgspec

from jev_tidy.jev.exchange import Exchange
from jev_tidy.policy.failure import PassFailed
from jev_tidy.policy.job import Job
from jev_tidy.policy.job import Verdicts as Verdicts
from jev_tidy.policy.presets import preset_of
from jev_tidy_protocol.events import Answers

T = TypeVar("T")

_INLINE_TOKENS = 400_000
"""Work on a longer session goes to a thread, so that the event loop can still answer a cancel."""


class ScoreRequest(msgspec.Struct, frozen=True):
    case: Job
    """Its `candidates` are to be scored."""
    exchanges: list[Exchange] = []
    """The judge adds its requests here, whether or not it succeeds."""


class Judge(Protocol):
    name: str

    async def score(self, request: ScoreRequest) -> Verdicts:
        """Raises PassFailed."""


class RulesJudge:
    name = "rules"

    async def score(self, request: ScoreRequest) -> Verdicts:
        return Verdicts(self.name, await computed(request.case, preset_of(request.case.options).by_rules))


class RecordedJudge:
    """Repeats the answers in an event log, failures included."""

    name = "recorded"

    def __init__(self, answers: Iterable[Answers]) -> None:
        self._answers: defaultdict[str, deque[Answers]] = defaultdict(deque)
        for answer in answers:
            self._answers[answer.watermark].append(answer)

    async def score(self, request: ScoreRequest) -> Verdicts:
        if not self._answers[request.case.watermark]:
            raise PassFailed("the log holds no answers for this pass; replay it with --judge rules or jev")
        answers = self._answers[request.case.watermark].popleft()
        if answers.failure:
            raise PassFailed(answers.failure)
        return Verdicts(answers.judge, answers.scores)


class AbsentJudge:
    """Stands where Jev is wanted but cannot be asked."""

    name = "jev"

    def __init__(self, cause: str) -> None:
        self.cause = cause

    async def score(self, request: ScoreRequest) -> Verdicts:
        raise PassFailed(self.cause)


async def computed(job: Job, work: Callable[[Job], T]) -> T:
    sums = accumulate(slot.tokens for slot in job.history or job.view.slots)
    if all(tokens <= _INLINE_TOKENS for tokens in sums):
        return work(job)
    return await anyio.to_thread.run_sync(work, job, abandon_on_cancel=True)
