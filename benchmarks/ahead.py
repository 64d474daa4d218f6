"""What scoring ahead costs where the user's messages keep making scores stale."""

from collections.abc import Iterator

from benchmarks.figures import Figure
from jev_tidy.runtime.running import run
from jev_tidy.sim.load.scenario import Scenario
from jev_tidy.sim.load.trial import run_trial

_SCENARIO = Scenario(sessions=8, turns=250, rate=10, burst=1, latency_s=0.2)
"""Jev takes two turns of the model, as in the runs in real pi, but at four times the pace."""


def tokens(_rounds: int) -> Iterator[Figure]:
    ahead, at_line = (run(run_trial(_SCENARIO, {"scoreAhead": on}, lambda _: None)) for on in (True, False))
    assert ahead.debounced_runs and not (at_line.debounced_runs or ahead.broken_promises or at_line.broken_promises)
    detail = (
        f"{ahead.jev_tokens:,} against {at_line.jev_tokens:,} over {ahead.passes} and {at_line.passes} passes;"
        f" median wait {ahead.wait_ms.p50:.0f} ms against {at_line.wait_ms.p50:.0f} ms"
    )
    name = "Jev tokens, ahead over at the line, with a prompt every 13 turns"
    yield Figure(name, ahead.jev_tokens / at_line.jev_tokens, detail, at_most=2)
