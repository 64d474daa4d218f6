"""Works through one inquiry's requests, and through those that replace a refused one."""

from collections.abc import Awaitable, Callable, Iterator

import anyio
from anyio.abc import TaskGroup

from jev_tidy.jev import errors, firewall
from jev_tidy.jev.fitting import Batch, smaller
from jev_tidy.jev.inquiry import Subject
from jev_tidy.policy.case import Scores

_MAX_HALVINGS = 6
"""A server that has answered nothing, and refuses a 64th of a request, will refuse any."""


class Scoring:
    def __init__(
        self,
        batches: Iterator[Batch],
        send: Callable[[Batch], Awaitable[dict[str, float]]],
        concurrency: int,
        scores: Scores,
    ) -> None:
        self.blocked: list[Subject] = []
        """Subjects that the firewall refused on their own."""
        self._fresh = batches
        self._send = send
        self._idle_senders = concurrency
        self._replacements: list[tuple[Batch, int]] = []
        """A stack of batches with their halvings: going deep first shows soonest whether anything passes."""
        self._search = firewall.Search()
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
            batch, halvings = self._replacements.pop() if self._replacements else (next(self._fresh, None), 0)
            if batch is None:
                break
            try:
                if replacements := await self._score(batch, halvings):
                    self._replacements += reversed(replacements)
                    self._start_senders(group)
            except errors.JevFailed as error:
                self._fatal = self._fatal or error
                group.cancel_scope.cancel()
        self._idle_senders += 1

    async def _score(self, batch: Batch, halvings: int) -> list[tuple[Batch, int]]:
        """Keeps the batch's scores, or returns what to send instead."""
        try:
            answers = await self._send(batch)
        except errors.TooLarge as error:
            if halvings >= _MAX_HALVINGS and not self._answered:
                raise
            self._setback = error
            return [(part, halvings + 1) for part in smaller(batch)]
        except errors.Firewalled as error:
            self._setback = error
            parts = self._search.narrowed(batch)
            if not parts and len(batch.items) == 1:
                self.blocked.append(batch.items[0].subject)
            return [(part, halvings) for part in parts]
        self._setback = errors.BadReply("none of Jev's answers was a probability")
        for item in batch.items:
            valid = tuple(answers[name] for name in item.questions if name in answers)
            self._answered |= bool(valid)
            if len(valid) == len(item.questions):
                self._scores[item.subject.id] = valid
        return []
