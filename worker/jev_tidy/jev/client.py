"""The client that a worker asks Jev through: one bound on concurrency, one back-off and one bill."""

import contextlib
import random
from typing import TYPE_CHECKING, Self

import anyio
import msgspec

from jev_tidy.jev import errors
from jev_tidy.jev.exchange import Exchange
from jev_tidy.jev.fitting import Batch, pack
from jev_tidy.jev.inquiry import Inquiry
from jev_tidy.jev.responses import Answers
from jev_tidy.jev.route import Route
from jev_tidy.jev.scoring import Scoring
from jev_tidy.policy.case import Scores
from jev_tidy_protocol.replies import Spend

if TYPE_CHECKING:
    import httpx

    from jev_tidy.jev.connection import Connection

# As in TypeSafe's SDK.
_RETRIES = 2
_FIRST_BACKOFF_S = 0.5
_JITTER = 0.25
_RETRY_BUDGET_S = 30

_LONGEST_PAUSE_S = 300
"""One wild Retry-After must not turn Jev off for the rest of a session."""


class JevClient:
    def __init__(self, route: Route, concurrency: int = 4, transport: "httpx.AsyncBaseTransport | None" = None) -> None:
        self.route = route
        self._concurrency = concurrency
        self._transport = transport
        self._slots = anyio.Semaphore(concurrency)
        self._connecting = anyio.Lock()
        self._connection: Connection | None = None
        self._pause: tuple[float, str] | None = None
        """Until when a 429 holds back every request, and its message."""
        self._withheld: set[tuple[str, str]] = set()
        self._unbilled: Spend | None = None
        self.input_tokens = 0
        self.cost_usd = 0.0

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._connection:
            with anyio.CancelScope(shield=True):
                await self._connection.aclose()

    async def warm(self) -> None:
        """Gets the slow set-up done. It sends nothing, and leaves any failure for `ask` to report."""
        with contextlib.suppress(errors.Misconfigured):
            await self._connected()

    async def ask(self, inquiry: Inquiry, trace: list[Exchange] | None = None, so_far: Scores | None = None) -> Scores:
        """One probability a question, by subject id. A subject without all of its answers is absent.

        Raises JevFailed on a fatal error, or if subjects were asked about and no answer was valid.
        The caller sets the deadline, with a cancel scope. `so_far` gets each score as it arrives.
        """

        async def send(batch: Batch) -> dict[str, float]:
            async with self._slots:
                answers = await self._post(batch.body(self.route.model), trace)
            return answers.probabilities

        subjects = tuple(subject for subject in inquiry.subjects if (subject.id, subject.label) not in self._withheld)
        batches = pack(msgspec.structs.replace(inquiry, subjects=subjects), self.route.limits, self.route.key)
        scoring = Scoring(batches, send, self._concurrency, {} if so_far is None else so_far)
        scores = await scoring.run()
        # Others passed, so these are at fault. Asking again would cost round trips, and fail if only they were left.
        self._withheld |= {(subject.id, subject.label) for subject in scoring.blocked}
        return scores

    def take_spend(self) -> Spend | None:
        """What Jev has billed since the last call, failed inquiries included."""
        spend, self._unbilled = self._unbilled, None
        return spend

    async def _post(self, body: bytes, trace: list[Exchange] | None) -> Answers:
        connection = await self._connected()
        give_up_at = min(anyio.current_effective_deadline(), anyio.current_time() + _RETRY_BUDGET_S)
        retries = 0
        while True:
            await self._wait_out_pause(give_up_at)
            try:
                answers = await connection.post(body, retries, trace)
            except errors.Transient as error:
                retry_at = anyio.current_time() + _wait_s(error, retries)
                if isinstance(error, errors.RateLimited):
                    self._pause = max(self._pause or (retry_at, ""), (retry_at, str(error)))
                if retries == _RETRIES or retry_at >= give_up_at:
                    raise
                await anyio.sleep_until(retry_at)
                retries += 1
            else:
                self._bill(answers)
                return answers

    async def _wait_out_pause(self, give_up_at: float) -> None:
        await anyio.lowlevel.checkpoint_if_cancelled()
        while self._pause and self._pause[0] > anyio.current_time():
            until, message = self._pause
            if until >= give_up_at:
                raise errors.RateLimited(message)
            await anyio.sleep_until(until)

    async def _connected(self) -> "Connection":
        async with self._connecting:
            if self._connection is None:
                if self._transport:  # httpx is loaded and there is no TLS. A thread would upset a virtual clock.
                    self._connection = self._connect()
                else:
                    self._connection = await anyio.to_thread.run_sync(self._connect, abandon_on_cancel=True)
            return self._connection

    def _connect(self) -> "Connection":
        from jev_tidy.jev.connection import Connection

        return Connection(self.route, self._transport)

    def _bill(self, answers: Answers) -> None:
        self.input_tokens += answers.input_tokens
        self.cost_usd += answers.cost_usd
        before = self._unbilled or Spend(self.route.name, self.route.model, 0, 0, 0)
        self._unbilled = msgspec.structs.replace(
            before,
            input_tokens=before.input_tokens + answers.input_tokens,
            output_tokens=before.output_tokens + answers.output_tokens,
            cost_usd=before.cost_usd + answers.cost_usd,
        )


def _wait_s(error: errors.Transient, retries: int) -> float:
    if error.retry_after_s is None:
        return _FIRST_BACKOFF_S * 2.0**retries * random.uniform(1 - _JITTER, 1)
    # Never sooner than asked, and not all workers in the same instant.
    return min(error.retry_after_s, _LONGEST_PAUSE_S) + random.uniform(0, _JITTER) * min(error.retry_after_s, 2)
