"""A worker's memory over a very long session with no folds, which would keep the whole branch."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

import anyio

from benchmarks.figures import Figure
from jev_tidy.context.estimate import CHARS_PER_TOKEN
from jev_tidy.runtime.running import run
from jev_tidy.sim.load.link import Link
from jev_tidy.sim.load.scenario import Scenario, Tally
from jev_tidy.sim.load.trial import KEY, Host, environment_for, hello_for
from worker_harness.stand_in import StandIn

_EVENTS = 1_000_000
_SCENARIO = Scenario(sessions=1, turns=_EVENTS // 3, rate=0, burst=100, window=200_000)
"""A turn is three events, or a few more."""
_FLAT = 1.1
"""The allocator's own drift stays within this."""


def million_events(_rounds: int) -> Iterator[Figure]:
    tally, samples = run(_sampled())
    assert tally.events >= _EVENTS and tally.summaries and tally.outcomes["applied"]
    early, late = (max(size for events, size in samples if events * 10 // _EVENTS == tenth) for tenth in (1, 9))
    detail = (
        f"{late / 1e6:.1f} MB against {early / 1e6:.1f} MB; {tally.events:,} events, {tally.passes:,} passes"
        f" and {tally.summaries:,} summaries in one worker"
    )
    yield Figure("memory in the last tenth of a million events, over the second", late / early, detail, _FLAT)
    peak_mb = tally.peak_memory_bytes / 1e6
    context_mb = _SCENARIO.model.line * CHARS_PER_TOKEN / 1e6
    detail = f"{peak_mb:.1f} MB, with a context of {context_mb:.1f} MB"
    yield Figure("peak memory, over 60 MB and three contexts", peak_mb / (60 + 3 * context_mb), detail, 1)


async def _sampled() -> tuple[Tally, list[tuple[int, int]]]:
    tally, samples = Tally("stand-in"), []

    async def sample(link: Link) -> None:
        while True:
            samples.append((tally.events, link.worker.memory_bytes("VmRSS") or 0))
            await anyio.sleep(0.1)

    with tempfile.TemporaryDirectory() as folder, StandIn(KEY, record=False) as jev:
        async with contextlib.aclosing(Link(environment_for(jev), Path(folder), tally, with_parent=False)) as link:
            host = Host(_SCENARIO, 1, hello_for(_SCENARIO.model, {"fold": False}), link, tally)
            await host.start()
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(sample, link)
                await host.play()
                tasks.cancel_scope.cancel()
    return tally, samples
