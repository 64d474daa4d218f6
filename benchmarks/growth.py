"""Time and memory at ten times the session."""

import itertools
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import anyio

from benchmarks.figures import Figure, medians
from benchmarks.memory import memory_figure
from benchmarks.sessions import serving, session_of, timed_pass
from jev_tidy.context.branch import Branch
from jev_tidy.policy.candidates import Scope, old_outputs
from jev_tidy.policy.case import Case
from jev_tidy.policy.options import Options
from jev_tidy.policy.plan import make_plan
from jev_tidy.runtime.running import run
from jev_tidy.sim.load.process import bare_environment
from jev_tidy.sim.load.trial import KEY
from jev_tidy.sim.stand_in import StandIn
from jev_tidy_protocol.events import Cancel
from jev_tidy_protocol.ndjson import encode

_CALLS = (300, 3000, 30_000)
_TENFOLD = 12
_NO_DEADLINE_MS = 600_000
_CANCEL_AT = (0.02, 0.15, 0.4, 0.7)
"""Shares of the pass's time."""
_REPLAY = """
import atexit, sys
from jev_tidy.commands.cli import main
atexit.register(lambda: print(open("/proc/self/status").read(), file=sys.stderr))
main()
"""
"""The peak that the system reports to a parent includes the parent's own."""


def one_pass(rounds: int) -> Iterator[Figure]:
    seconds, peaks = zip(*medians(rounds, lambda calls: run(_pass(calls)), _CALLS), strict=True)
    yield from _tenfold("a pass's time", seconds, "s")
    yield from _tenfold("a pass's peak memory", [peak / 1e6 for peak in peaks], "MB")
    for calls, peak_bytes in zip(_CALLS, peaks, strict=True):
        yield memory_figure(f"at {calls:,} calls", peak_bytes, session_of(calls).tokens)
    delays_s = [run(_cancel_s(share * seconds[-1])) for share in _CANCEL_AT]
    detail = f"{', '.join(f'{1000 * delay_s:.0f}' for delay_s in delays_s)} ms, from early in the pass to late"
    yield Figure("the slowest answer to a cancel, over the longest pass", max(delays_s) / seconds[-1], detail, 0.1)


def planning(rounds: int) -> Iterator[Figure]:
    def measure(calls: int) -> list[float]:
        branch, repeats = Branch.of(session_of(calls).entries), max(1, 3000 // calls)
        started = time.process_time()
        for _ in range(repeats):
            view = branch.project()
            candidates = old_outputs(view, Scope())
            assert make_plan(Case(view, candidates, Options(), scores={c.id: (0.5,) for c in candidates})).edits
        return [(time.process_time() - started) / repeats]

    measure(_CALLS[0])  # Its imports are not planning.
    yield from _tenfold("planning's time", [seconds for (seconds,) in medians(rounds, measure, _CALLS)], "s")


def folding(rounds: int) -> Iterator[Figure]:
    seconds, peaks = zip(*medians(rounds, lambda calls: run(_fold(calls)), _CALLS), strict=True)
    yield from _tenfold("a fold's time", seconds, "s")
    for calls, peak_bytes in zip(_CALLS, peaks, strict=True):
        yield memory_figure(f"of a fold at {calls:,} calls", peak_bytes, session_of(calls).tokens)


def replay(rounds: int) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:

        def measure(calls: int, fold: bool = False) -> tuple[float, float]:
            Path(folder, "settings.json").write_bytes(encode({"jevTidy": {"fold": fold}}))
            path = Path(folder, "session.jsonl")
            path.write_bytes(b"".join(map(encode, [{"type": "session", "version": 3}, *session_of(calls).entries])))
            command = [sys.executable, "-c", _REPLAY, "replay", path, "--window=64000", "--judge=rules", "--json"]
            env = bare_environment() | {"PI_CODING_AGENT_DIR": folder}
            started = time.perf_counter()
            done = subprocess.run(command, env=env, capture_output=True, text=True, check=True)
            assert '"applied"' in done.stdout and ('"kind":"fold"' in done.stdout.replace(" ", "")) == fold
            return time.perf_counter() - started, int(re.findall(r"VmHWM:\s*(\d+)", done.stderr)[0]) * 1024 / 1e6

        seconds, peaks_mb = zip(*medians(rounds, measure, _CALLS), strict=True)
        folding_s = [each[0] for each in medians(rounds, lambda calls: measure(calls, fold=True), _CALLS[:2])]
    yield from _tenfold("replay's time", seconds, "s")
    yield from _tenfold("replay's time with folds", folding_s, "s")
    yield from _tenfold("replay's peak memory", peaks_mb, "MB")


def _tenfold(name: str, values: Sequence[float], unit: str) -> Iterator[Figure]:
    for (few, small), (many, large) in itertools.pairwise(zip(_CALLS, values, strict=False)):
        detail = f"{large:.3g} {unit} against {small:.3g} {unit}"
        yield Figure(f"{name}, {many:,} calls over {few:,}", large / small, detail, _TENFOLD)


async def _pass(calls: int) -> tuple[float, int]:
    """A small pass comes first, so that imports do not flatter the ratio."""
    session, small = session_of(calls), session_of(150)
    with StandIn(KEY, record=False) as jev:
        async with serving(jev, small.hello()) as worker:
            await timed_pass(worker, small)
            await worker.send(encode(session.hello(deadlineMs=_NO_DEADLINE_MS)))
            await worker.receive()
            seconds, _ = await timed_pass(worker, session)
            return seconds, worker.memory_bytes()


async def _fold(calls: int) -> tuple[float, int]:
    """From the first entry to the reply, with the whole branch folded into a 64k window."""
    with StandIn(KEY, record=False) as jev:
        async with serving(jev, session_of(150).hello()) as worker:
            for session in (session_of(150), session_of(calls)):
                await worker.send(encode(session.hello(64_000, judge="rules", deadlineMs=_NO_DEADLINE_MS)))
                await worker.receive()
                started = time.perf_counter()
                await worker.send(session.events + session.boundary)
                assert (await worker.receive()).fold
            return time.perf_counter() - started, worker.memory_bytes()


async def _cancel_s(after_s: float) -> float:
    session = session_of(_CALLS[-1])
    with StandIn(KEY, record=False) as jev:
        async with serving(jev, session.hello(deadlineMs=_NO_DEADLINE_MS)) as worker:
            await worker.send(session.events + session.boundary)
            await anyio.sleep(after_s)
            started = time.perf_counter()
            await worker.send(encode(Cancel(1)))
            assert (await worker.receive()).outcome == "cancelled"
            return time.perf_counter() - started
