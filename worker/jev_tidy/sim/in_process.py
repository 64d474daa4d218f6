"""A connection to a worker in this process."""

import contextlib
from collections.abc import AsyncIterator, Callable
from typing import Any

from jev_tidy.runtime.passes import Pass
from jev_tidy.runtime.worker import Host, Worker, open_worker
from jev_tidy_protocol.events import Boundary, Command, Event, Hello
from jev_tidy_protocol.replies import Ready, Reply, Spend, Status


class InProcess:
    worker: Worker
    status: Status

    def __init__(self) -> None:
        self.lines: list[Ready | Reply] = []
        """What the worker has sent since the last `ask` began."""
        self.passes: list[Pass] = []
        self.spent_usd = 0.0
        """On Jev."""

    def receive(self, line: Ready | Reply) -> None:
        self.lines.append(line)
        self.status = line.status
        self.pay(line.spend if isinstance(line, Reply) else None)

    def pay(self, spend: Spend | None) -> None:
        self.spent_usd += spend.cost_usd if spend else 0

    async def tell(self, event: Event) -> None:
        await self.worker.handle(event)

    async def ask(self, event: Boundary | Command) -> Reply:
        self.lines.clear()
        await self.tell(event)
        reply = await self.reply_to(event.id)
        assert reply.outcome != "resync"
        return reply

    async def reply_to(self, event_id: int) -> Reply:
        await self.worker.idle()
        (reply,) = (line for line in self.lines if isinstance(line, Reply) and line.id == event_id)
        return reply


@contextlib.asynccontextmanager
async def connected(
    hello: Hello, on_pass: Callable[[Pass], None] = lambda _: None, **surroundings: Any
) -> AsyncIterator[InProcess]:
    """`surroundings` are the other fields of the worker's `Host`."""
    connection = InProcess()

    def note(result: Pass) -> None:
        connection.passes.append(result)
        on_pass(result)

    async with open_worker(hello, Host(send=connection.receive, on_pass=note, **surroundings)) as connection.worker:
        yield connection
