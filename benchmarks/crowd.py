"""Fifty workers that want more of one Jev than its rate limit gives."""

from collections.abc import Iterator

from benchmarks.figures import Figure
from jev_tidy.runtime.running import run
from jev_tidy.sim.load.scenario import Scenario
from jev_tidy.sim.load.trial import run_trial

_SCENARIO = Scenario(sessions=50, turns=150, rate=5, burst=1, latency_s=0.2, rate_limit=3)
_ATTEMPTS = 3
"""One request and its two retries."""


def fifty_workers(_rounds: int) -> Iterator[Figure]:
    tally = run(run_trial(_SCENARIO, {}, lambda _: None))
    assert tally.turns == _SCENARIO.sessions * _SCENARIO.turns and not tally.broken_promises, tally.broken_promises
    assert any("429" in cause for cause in tally.failures)
    inquiries = tally.passes_with_requests + tally.debounced_runs
    detail = (
        f"{tally.requests} requests in {tally.seconds:.0f} s for {tally.passes} passes and {tally.debounced_runs} runs"
        f" ahead; {dict(tally.outcomes)}; worst wait {tally.wait_ms.worst / 1000:.1f} s; every session finished"
    )
    yield Figure("requests for each pass or run that asked", tally.requests / inquiries, detail, _ATTEMPTS)
