"""What an event costs when no pass is due."""

import io
import itertools
import time
from collections.abc import Callable, Iterator

import msgspec

from benchmarks.figures import Figure, medians
from benchmarks.sessions import serving, session_of, turns
from jev_tidy.runtime.running import run
from jev_tidy.sim.load.trial import KEY, hello_for
from jev_tidy.sim.stand_in import StandIn
from jev_tidy_protocol.events import Boundary, Entries, Model, Position
from jev_tidy_protocol.ndjson import LineSplitter, decode_event, encode

_ENDLESS = hello_for(Model("benchmark", 10**9), {})
_PIPE_BYTES = 2**16
_TIMED_TURNS = 1000
_SAME = 1.2
"""What counts as the same cost, given the noise of a process's start."""


def reading(rounds: int) -> Iterator[Figure]:
    session = session_of(10_000)

    def bare() -> None:
        for line in io.BytesIO(session.events):
            msgspec.json.decode(line)

    def framed() -> None:
        splitter = LineSplitter()
        for start in range(0, len(session.events), _PIPE_BYTES):
            for _, line in splitter.feed(session.events[start : start + _PIPE_BYTES]):
                decode_event(line)

    def timed(work: Callable[[], None]) -> float:
        started = time.perf_counter()
        work()
        return time.perf_counter() - started

    cases = [lambda: timed(bare), lambda: timed(framed), lambda: run(_served_s(b"", session.events + session.boundary))]
    (bare_s,), (framed_s,), (served_s,) = medians(3 * rounds, lambda case: [case()], cases)

    def detail(seconds: float) -> str:
        count = len(session.entries)
        return (
            f"{count / seconds:,.0f} against {count / bare_s:,.0f} a second, of {len(session.events) // count:,} bytes"
        )

    yield Figure("reading events, over bare msgspec's speed", bare_s / framed_s, detail(framed_s), at_least=1 / 3)
    yield Figure("the same through a pipe, and into the context", bare_s / served_s, detail(served_s))


def event_cost(rounds: int) -> Iterator[Figure]:
    """The same turns follow a short session and a long one."""
    later = [
        [msgspec.structs.replace(entry, id=f"later{entry.id}") for entry in turn]
        for turn in itertools.islice(turns(), _TIMED_TURNS)
    ]

    def measure(calls: int) -> list[float]:
        session = session_of(calls)
        lines, count = [], len(session.entries)
        for turn in later:
            count += len(turn)
            lines.append(encode(Entries(tuple(turn))))
            lines.append(encode(Boundary(count, "turn_end", Position(turn[-1].id, count, session.tokens + count))))
        return [run(_served_s(session.events + session.boundary, *map(b"".join, _groups(lines)))) / _TIMED_TURNS]

    (short_s,), (long_s,) = medians(3 * rounds, measure, [30, 30_000])
    detail = f"{1e6 * long_s:.0f} µs a turn against {1e6 * short_s:.0f} µs"
    yield Figure("a turn below the line after 30,000 calls, over after 30", long_s / short_s, detail, at_most=_SAME)


def _groups(lines: list[bytes]) -> list[list[bytes]]:
    """Each has fewer replies than a pipe holds."""
    return [lines[start : start + 200] for start in range(0, len(lines), 200)]


async def _served_s(untimed: bytes, *timed: bytes) -> float:
    with StandIn(KEY) as jev:
        async with serving(jev, _ENDLESS) as worker:

            async def feed(data: bytes, boundaries: int) -> None:
                await worker.send(data)
                for _ in range(boundaries):
                    assert (await worker.receive()).outcome == "idle"

            parts = [(data, data.count(b'{"type":"boundary"')) for data in (untimed, *timed)]
            await feed(*parts[0])
            started = time.perf_counter()
            for part in parts[1:]:
                await feed(*part)
            assert not jev.request_count
            return time.perf_counter() - started
