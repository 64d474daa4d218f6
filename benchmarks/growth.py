"""Time and memory at ten times the session."""

import itertools
import time
from collections.abc import Iterator, Sequence

import anyio

from benchmarks.figures import Figure, medians
from benchmarks.memory import memory_figure
from benchmarks.sessions import NO_DEADLINE_MS, planned, replayed, serving, session_of, timed_pass
from jev_tidy.runtime.running import run
from jev_tidy.sim.load.trial import KEY
from jev_tidy.sim.stand_in import StandIn
from jev_tidy_protocol.events import Cancel
from jev_tidy_protocol.ndjson import encode

CALLS = (300, 3000, 30_000)
_TENFOLD = 12
_CANCEL_AT = (0.02, 0.15, 0.4, 0.7)
"""Shares of the pass's time."""


def one_pass(rounds: int) -> Iterator[Figure]:
    seconds, peaks = zip(*medians(rounds, lambda calls: run(_pass(calls)), CALLS), strict=True)
    yield from tenfold("a pass's time", seconds, "s")
    yield from tenfold("a pass's peak memory", [peak / 1e6 for peak in peaks], "MB")
    for calls, peak_bytes in zip(CALLS, peaks, strict=True):
        yield memory_figure(f"at {calls:,} calls", peak_bytes, session_of(calls).tokens)
    delays_s = [run(_cancel_s(share * seconds[-1])) for share in _CANCEL_AT]
    detail = f"{', '.join(f'{1000 * delay_s:.0f}' for delay_s in delays_s)} ms, from early in the pass to late"
    yield Figure("the slowest answer to a cancel, over the longest pass", max(delays_s) / seconds[-1], detail, 0.1)


def planning(rounds: int) -> Iterator[Figure]:
    seconds, _ = zip(*medians(rounds, lambda calls: run(planned(calls, fold=False)), CALLS), strict=True)
    yield from tenfold("planning a cut", seconds, "s of CPU")


def folding(rounds: int) -> Iterator[Figure]:
    seconds, peaks = zip(*medians(rounds, lambda calls: run(planned(calls, fold=True)), CALLS), strict=True)
    yield from tenfold("planning a fold", seconds, "s of CPU")
    for calls, peak_bytes in zip(CALLS, peaks, strict=True):
        yield memory_figure(f"of a fold at {calls:,} calls", peak_bytes, session_of(calls).tokens)


def replay(rounds: int) -> Iterator[Figure]:
    """With cuts alone. The part `release` has it with folds."""
    seconds, peaks = zip(*medians(rounds, lambda calls: replayed(calls, fold=False), CALLS), strict=True)
    yield from tenfold("replay's time", seconds, "s of CPU")
    yield from tenfold("replay's peak memory", [peak / 1e6 for peak in peaks], "MB")


def tenfold(name: str, values: Sequence[float], unit: str, at_most: float | None = _TENFOLD) -> Iterator[Figure]:
    for (few, small), (many, large) in itertools.pairwise(zip(CALLS, values, strict=False)):
        detail = f"{large:.3g} {unit} against {small:.3g} {unit}"
        yield Figure(f"{name}, {many:,} calls over {few:,}", large / small, detail, at_most)


async def _pass(calls: int) -> tuple[float, int]:
    """A small pass comes first, so that imports do not flatter the ratio."""
    session, small = session_of(calls), session_of(150)
    with StandIn(KEY, record=False) as jev:
        async with serving(jev, small.hello()) as worker:
            await timed_pass(worker, small)
            await worker.send(encode(session.hello(deadlineMs=NO_DEADLINE_MS)))
            await worker.receive()
            seconds, _ = await timed_pass(worker, session)
            return seconds, worker.memory_bytes()


async def _cancel_s(after_s: float) -> float:
    session = session_of(CALLS[-1])
    with StandIn(KEY, record=False) as jev:
        async with serving(jev, session.hello(deadlineMs=NO_DEADLINE_MS)) as worker:
            await worker.send(session.events + session.boundary)
            await anyio.sleep(after_s)
            started = time.perf_counter()
            await worker.send(encode(Cancel(1)))
            assert (await worker.receive()).outcome == "cancelled"
            return time.perf_counter() - started
