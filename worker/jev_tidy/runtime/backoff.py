"""Keeps a dead Jev from costing the whole deadline at every pass."""

import math
from collections.abc import Awaitable, Callable
from typing import TypeVar

import anyio

from jev_tidy.jev.judge import Judge, ScoreRequest, Verdicts
from jev_tidy.jev.local_time import local_s
from jev_tidy.policy.failure import PassFailed

T = TypeVar("T")

_PLANNING_SHARE = 0.1
_MOST_PLANNING_S = 1.0
"""The judge's time ends this much before the deadline, so that the reply reaches the host in time."""
_MOST_LOCAL_SHARE = 0.4
"""Of the deadline. If more went on work here, Jev has not had a fair chance."""
_LEAST_ERROR_STATUS = 400
_FIRST_PAUSE_S = 30
_LONGEST_PAUSE_S = 600
_PROBE_SHARE = 0.25
"""Of the deadline, for the try after Jev has run out of time again. Should that be too short, the next gets it all."""


class Overdue(PassFailed):
    pass


async def score_in_time(score: Callable[[ScoreRequest], Awaitable[T]], request: ScoreRequest, share: float = 1) -> T:
    deadline_s = request.case.options.deadline_ms / 1000 * share
    local_before_s = local_s()
    with anyio.move_on_after(deadline_s - min(_MOST_PLANNING_S, deadline_s * _PLANNING_SHARE)):
        return await score(request)
    here_s = local_s() - local_before_s
    preparing = f"preparing the request on this machine took {round(here_s, 2):g} s"
    if here_s > deadline_s * _MOST_LOCAL_SHARE:
        raise PassFailed(f"{preparing}, too long for the deadline of {deadline_s:g} s")
    aside = f" ({preparing})" if here_s > deadline_s * _PLANNING_SHARE else ""
    refusals = [
        f", after HTTP {each.status}" for each in request.exchanges if (each.status or 0) >= _LEAST_ERROR_STATUS
    ]
    raise Overdue(f"Jev did not answer within the deadline of {deadline_s:g} s{''.join(refusals[-1:])}{aside}")


def paused_until(first_s: float, failures: int) -> float:
    """Twice as long for each failure in a row."""
    return anyio.current_time() + min(_LONGEST_PAUSE_S, first_s * (1 << min(failures - 1, 10)))


class BackingOff:
    """One failure may be chance. After two in a row, or one that will last, Jev is left alone for a growing time."""

    def __init__(self, judge: Judge) -> None:
        self.name = judge.name
        self._judge = judge
        self._failures = 0
        self._probe_next = False
        self._cause = ""
        self._paused_until = -math.inf

    @property
    def is_paused(self) -> bool:
        return anyio.current_time() < self._paused_until

    async def score(self, request: ScoreRequest) -> Verdicts:
        if request.offline:
            return await self._judge.score(request)
        if self.is_paused and not request.insistent:
            wait_s = math.ceil(self._paused_until - anyio.current_time())
            raise PassFailed(f"{self._cause} (not asking again for {wait_s} s)")
        probing = self._probe_next and not request.insistent
        try:
            verdicts = await score_in_time(self._judge.score, request, _PROBE_SHARE if probing else 1)
        except PassFailed as error:
            self._failures = max(self._failures + 1, 2 * error.lasting)
            self._probe_next = self._failures > 1 and isinstance(error, Overdue) and not probing
            if self._failures > 1:
                self._cause, self._paused_until = str(error), paused_until(_FIRST_PAUSE_S, self._failures - 1)
            raise
        self._failures, self._probe_next, self._paused_until = 0, False, -math.inf
        return verdicts
