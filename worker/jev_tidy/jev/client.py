"""The client that a worker asks Jev through: one bound on concurrency, one back-off and one bill."""

import contextlib
import math
import random
import re
from collections.abc import Awaitable, Callable, Iterator
from typing import TYPE_CHECKING, Any, Self

import anyio
from anyio.abc import TaskGroup
from msgspec.structs import replace

from jev_tidy.context.messages import strings_in
from jev_tidy.jev import errors
from jev_tidy.jev.exchange import Exchange
from jev_tidy.jev.fitting import Batch, SentSubject, make_item, map_strings, pack, smaller
from jev_tidy.jev.inquiry import Inquiry, Subject
from jev_tidy.jev.route import Route
from jev_tidy.policy.job import Scores
from jev_tidy_protocol.replies import Spend

if TYPE_CHECKING:
    import httpx

    from jev_tidy.jev.connection import Answers, Connection

# As in TypeSafe's SDK.
_RETRIES = 2
_FIRST_BACKOFF_S = 0.5
_JITTER = 0.25
_RETRY_BUDGET_S = 30

_LONGEST_PAUSE_S = 300
"""One wild Retry-After must not turn Jev off for the rest of a session."""

_Send = Callable[[Batch], Awaitable[dict[str, float]]]

_MAX_HALVINGS = 6
"""A server that has answered nothing, and refuses a 64th of a request, will refuse any."""

WITHHELD = "[withheld]"
_MAX_SEARCH_REQUESTS = 24
"""This finds one offender among 1,000 subjects. After that an inquiry withholds a blocked batch whole."""
_WAYS = 4
"""Quartering takes as many requests as halving, and half the round trips."""

# The one reported trigger is a curl command with a URL. The rest is what such firewalls are known to look for.
_COMMAND = re.compile(r"\b(?:curl|wget)\b.{0,400}?://[\w.-]*", re.DOTALL)
_DOUBTFUL = re.compile(r"://|\b(?:curl|wget)\b|/etc/(?:passwd|shadow)|<script|union select", re.IGNORECASE)


class JevClient:
    def __init__(self, route: Route, concurrency: int = 4, transport: "httpx.AsyncBaseTransport | None" = None) -> None:
        self.route = route
        self._concurrency = concurrency
        self._transport = transport
        self._slots = anyio.Semaphore(concurrency)
        self._connecting = anyio.Lock()
        self._connection: Connection | None = None
        self._pause = (-math.inf, "")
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
        """Returns one probability a question, by subject id. A subject without all of its answers is absent.

        Raises JevFailed on a fatal error, or if subjects were asked about and no answer was valid.
        The caller sets the deadline, with a cancel scope. `so_far` gets each score as it arrives.
        """

        async def send(batch: Batch) -> dict[str, float]:
            async with self._slots:
                return await self._post(batch.body(self.route.model), trace)

        subjects = tuple(subject for subject in inquiry.subjects if (subject.id, subject.label) not in self._withheld)
        batches = pack(replace(inquiry, subjects=subjects), self.route.limits, self.route.key)
        scoring = _Scoring(batches, send, self._concurrency, {} if so_far is None else so_far)
        scores = await scoring.run()
        # Others passed, so these are at fault. Asking again would cost round trips, and fail if only they were left.
        self._withheld |= {(subject.id, subject.label) for subject in scoring.blocked}
        return scores

    def take_spend(self) -> Spend | None:
        """Returns what Jev has billed since the last call, failed inquiries included."""
        spend = self._unbilled
        self._unbilled = None
        return spend

    async def _post(self, body: bytes, trace: list[Exchange] | None) -> dict[str, float]:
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
                    self._pause = max(self._pause, (retry_at, str(error)))
                if retries == _RETRIES or retry_at >= give_up_at:
                    raise
                await anyio.sleep_until(retry_at)
                retries += 1
            else:
                self._bill(answers)
                return answers.probabilities

    async def _wait_out_pause(self, give_up_at: float) -> None:
        await anyio.lowlevel.checkpoint_if_cancelled()
        while self._pause[0] > anyio.current_time():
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

    def _bill(self, answers: "Answers") -> None:
        self.input_tokens += answers.input_tokens
        self.cost_usd += answers.cost_usd
        before = self._unbilled or Spend(self.route.name, self.route.model, 0, 0, 0)
        self._unbilled = replace(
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


class _Scoring:
    """Works through one inquiry's requests, and replaces those that are too large or that Jev's firewall refuses."""

    def __init__(self, batches: Iterator[Batch], send: _Send, concurrency: int, scores: Scores) -> None:
        self.blocked: list[Subject] = []
        """Subjects that the firewall refused on their own."""
        self._fresh = batches
        self._send = send
        self._idle_senders = concurrency
        self._replacements: list[Batch] = []
        """A stack: going deep first shows soonest whether anything passes."""
        self._search_requests_left = _MAX_SEARCH_REQUESTS
        self._scores = scores
        self._answered = False
        self._setback: errors.JevFailed | None = None
        self._fatal: errors.JevFailed | None = None

    async def run(self) -> Scores:
        """Raises JevFailed."""
        async with anyio.create_task_group() as group:
            self._start_senders(group)
        if self._fatal:
            raise self._fatal
        if self._setback and not self._answered:
            raise self._setback
        return self._scores

    def _start_senders(self, group: TaskGroup) -> None:
        for _ in range(self._idle_senders):
            group.start_soon(self._sender, group)
        self._idle_senders = 0

    async def _sender(self, group: TaskGroup) -> None:
        while not group.cancel_scope.cancel_called:
            batch = self._replacements.pop() if self._replacements else next(self._fresh, None)
            if batch is None:
                break
            try:
                if replacements := await self._score(batch):
                    self._replacements += reversed(replacements)
                    self._start_senders(group)
            except errors.JevFailed as error:
                self._fatal = self._fatal or error
                group.cancel_scope.cancel()
        self._idle_senders += 1

    async def _score(self, batch: Batch) -> list[Batch]:
        """Keeps the batch's scores, or returns what to send instead."""
        try:
            answers = await self._send(batch)
        except errors.TooLarge as error:
            if batch.halvings >= _MAX_HALVINGS and not self._answered:
                raise
            self._setback = error
            return [replace(part, halvings=batch.halvings + 1) for part in smaller(batch)]
        except errors.Firewalled as error:
            self._setback = error
            parts = self._narrowed(batch)
            if not parts and len(batch.items) == 1:
                self.blocked.append(batch.items[0].subject)
            return parts
        self._setback = errors.BadReply("none of Jev's answers was a probability")
        for item in batch.items:
            valid = tuple(answers[name] for name in item.questions if name in answers)
            self._answered |= bool(valid)
            if len(valid) == len(item.questions):
                self._scores[item.subject.id] = valid
        return []

    def _narrowed(self, blocked: Batch) -> list[Batch]:
        """Returns what to send in place of a blocked request, the likeliest to pass first, or none to withhold it."""
        if (screened := _screened(blocked)) != [blocked]:
            return screened
        if blocked.state != blocked.lean_state:
            return [blocked.lean()]
        parts = blocked.split(_WAYS)
        if len(parts) == 1 or len(parts) > self._search_requests_left:
            return []
        self._search_requests_left -= len(parts)
        return parts


def _screened(batch: Batch) -> list[Batch]:
    """Takes suspect text out of the state, and parts the subjects by how suspect they are."""
    lean = _without_lines(batch.lean_state, _COMMAND.search)
    state = lean if _suspicion(batch.state) == 2 else batch.state
    commands = {command for item in batch.items for command in _COMMAND.findall(item.subject.label)}
    groups: dict[int, list[SentSubject]] = {}
    for item in batch.items:
        item = _without_quotes(item, commands)
        groups.setdefault(_suspicion([item.subject.label, item.subject.evidence]), []).append(item)
    return [Batch(state, lean, tuple(groups[suspicion]), batch.halvings) for suspicion in sorted(groups)]


def _without_quotes(item: SentSubject, commands: set[str]) -> SentSubject:
    """A neighbour that only quotes another subject's command can be scored without that line."""
    subject = item.subject
    if not commands or subject.whole or _DOUBTFUL.search(subject.label):
        return item
    evidence = _without_lines(subject.evidence, lambda line: not commands.isdisjoint(_COMMAND.findall(line)))
    return make_item(item.key, replace(subject, evidence=evidence))


def _suspicion(value: Any) -> int:
    """Returns 2 for a command like the reported one, 1 for doubtful text, else 0."""
    texts = [text for _, text in strings_in(value)]
    if any(map(_COMMAND.search, texts)):
        return 2
    return 1 if any(map(_DOUBTFUL.search, texts)) else 0


def _without_lines(value: Any, offends: Callable[[str], object]) -> Any:
    def change(text: str) -> str:
        # A backslash continues a command on the next line.
        return "\n".join(WITHHELD if offends(line) else line for line in re.split(r"(?<!\\)\n", text))

    return map_strings(value, change)
