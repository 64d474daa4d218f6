"""Synthetic sessions of a given length, and real workers that hold one."""

import contextlib
import functools
import tempfile
import time
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

import msgspec

from jev_tidy.context.branch import Branch
from jev_tidy.sim.load.process import WorkerProcess
from jev_tidy.sim.load.trial import environment_for, hello_for
from jev_tidy.sim.stand_in import StandIn
from jev_tidy.sim.synthetic import Author
from jev_tidy_protocol.entries import Entry
from jev_tidy_protocol.events import Boundary, Entries, Hello, Model, Position
from jev_tidy_protocol.ndjson import encode
from jev_tidy_protocol.replies import Reply

ROUND_TRIP_S = 0.8


class Session(msgspec.Struct, frozen=True):
    entries: list[Entry]
    tokens: int
    events: bytes
    """One line an entry."""

    def hello(self, window: int | None = None, **settings: object) -> Hello:
        """By default for a model whose line this session has just crossed."""
        reserve_tokens = Model("benchmark", 0).reserve_tokens
        return hello_for(Model("benchmark", window or self.tokens + reserve_tokens - 1), settings)

    @property
    def boundary(self) -> bytes:
        return encode(Boundary(1, "turn_end", Position(self.entries[-1].id, len(self.entries), self.tokens)))


def turns() -> Iterator[list[Entry]]:
    """One endless session, with no pass and no summary."""
    author, leaf_id = Author("benchmark"), None
    while True:
        turn = []
        for message in filter(None, [author.prompt(), *author.turn(0)]):
            turn.append(author.entry(message, leaf_id))
            leaf_id = turn[-1].id
        yield turn


@functools.cache
def session_of(calls: int) -> Session:
    entries, source = list[Entry](), turns()
    while calls > 0:
        entries += (turn := next(source))
        calls -= sum(entry.message.role == "toolResult" for entry in turn)
    return Session(entries, Branch.of(entries).tokens, b"".join(encode(Entries((entry,))) for entry in entries))


@contextlib.asynccontextmanager
async def serving(jev: StandIn, hello: Hello) -> AsyncIterator[WorkerProcess]:
    with tempfile.TemporaryDirectory() as folder:
        async with contextlib.aclosing(await WorkerProcess.start(environment_for(jev), Path(folder, "err"))) as worker:
            await worker.send(encode(hello))
            await worker.receive()
            yield worker


async def timed_pass(worker: WorkerProcess, session: Session) -> tuple[float, Reply]:
    """From the first entry to the reply."""
    started = time.perf_counter()
    await worker.send(session.events)
    await worker.send(session.boundary)
    reply = await worker.receive()
    assert reply.outcome == "applied" and reply.records[0].data["judge"] == "jev", reply.failure or reply.outcome
    return time.perf_counter() - started, reply
