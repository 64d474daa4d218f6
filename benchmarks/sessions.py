"""Synthetic sessions of a given length, and real workers that hold one."""

import contextlib
import functools
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Iterator, Mapping
from pathlib import Path

import anyio
import msgspec

from jev_tidy.context.estimate import message_tokens
from jev_tidy.sim.load.link import WorkerProcess, bare_environment
from jev_tidy.sim.load.trial import KEY, environment_for, hello_for
from jev_tidy.sim.stand_in import StandIn
from jev_tidy.sim.synthetic import Author
from jev_tidy_protocol.entries import Entry
from jev_tidy_protocol.events import Boundary, Entries, Hello, Model, Position
from jev_tidy_protocol.ndjson import encode
from jev_tidy_protocol.replies import Reply

ROUND_TRIP_S = 0.8
NO_DEADLINE_MS = 600_000
_AT_REST_S = 0.1
_REPLAY = """
import atexit, runpy, sys, time
atexit.register(lambda: print(open("/proc/self/status").read(), "CPU:", time.process_time(), file=sys.stderr))
runpy.run_module("jev_tidy", run_name="__main__")
"""
"""The peak that the system reports to a parent includes the parent's own."""

Env = Mapping[str, str]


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
    tokens = sum(message_tokens(entry.message) for entry in entries)
    return Session(entries, tokens, b"".join(encode(Entries((entry,))) for entry in entries))


@contextlib.asynccontextmanager
async def serving(jev: StandIn, hello: Hello, build: Env | None = None) -> AsyncIterator[WorkerProcess]:
    """`build` has the variables that make Python run another build than the checkout."""
    env = environment_for(jev) | dict(build or {})
    with tempfile.TemporaryDirectory() as folder:
        async with contextlib.aclosing(await WorkerProcess.start(env, Path(folder, "err"))) as worker:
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


async def planned(calls: int, fold: bool, build: Env | None = None) -> tuple[float, int]:
    """The CPU time from a boundary to its reply, judged by the rules, and the worker's peak memory.

    A fold takes the whole branch into a 64k window. A small pass comes first, so that imports do not count.
    """
    with StandIn(KEY, record=False) as jev:
        async with serving(jev, session_of(150).hello(), build) as worker:
            for session in (session_of(150), session_of(calls)):
                window = 64_000 if fold else None
                await worker.send(encode(session.hello(window, judge="rules", fold=fold, deadlineMs=NO_DEADLINE_MS)))
                await worker.receive()
                await worker.send(session.events)
                started_s = await _at_rest(worker)
                await worker.send(session.boundary)
                reply = await worker.receive()
                assert reply.outcome == "applied" and bool(reply.fold) == fold, reply.failure or reply.outcome
            return _cpu_s(worker) - started_s, worker.memory_bytes()


def replayed(calls: int, fold: bool, build: Env | None = None) -> tuple[float, int]:
    """The CPU time and the peak memory of a `replay` in a 64k window, its start included."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "settings.json").write_bytes(encode({"jevTidy": {"fold": fold}}))
        path = Path(folder, "session.jsonl")
        path.write_bytes(b"".join(map(encode, [{"type": "session", "version": 3}, *session_of(calls).entries])))
        command = [sys.executable, "-Pc", _REPLAY, "replay", path, "--window=64000", "--judge=rules", "--json"]
        env = bare_environment() | {"PI_CODING_AGENT_DIR": folder} | dict(build or {})
        done = subprocess.run(command, env=env, capture_output=True, text=True, check=True)
    assert '"applied"' in done.stdout and ('"kind":"fold"' in done.stdout.replace(" ", "")) == fold
    return float(done.stderr.rpartition("CPU:")[2]), int(re.findall(r"VmHWM:\s*(\d+)", done.stderr)[0]) * 1024


async def _at_rest(worker: WorkerProcess) -> float:
    """Its CPU time, once it has read all that it was sent."""
    before_s = None
    while before_s != (now_s := _cpu_s(worker)):
        before_s = now_s
        await anyio.sleep(_AT_REST_S)
    return now_s


def _cpu_s(worker: WorkerProcess) -> float:
    """Of all its threads. The clock's id is Linux's `clock_getcpuclockid`, which Python does not offer."""
    return time.clock_gettime(~worker.pid << 3 | 2)
