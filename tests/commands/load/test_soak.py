"""A slice of the soak, and a small crowd on one rate-limited Jev."""

from jev_tidy.sim.load.scenario import Mishap, name_of
from jev_tidy.sim.stand_in import Fault


def test_no_promise_breaks_under_every_fault_and_every_mishap(jev_tidy):
    done = jev_tidy("load --soak --sessions 3 --passes 100 --faults 0.5 --mishaps 0.25 --deadline-ms 2000 --json")

    figures = done.figures
    assert (done.status, done.stderr, figures["brokenPromises"]) == (0, "", [])
    assert set(figures["mishaps"]) >= set(map(name_of, Mishap))
    assert set(figures["faults"]) == set(map(name_of, Fault))
    assert figures["outcomes"]["applied"] and figures["failures"] and figures["folds"]


def test_workers_that_share_a_rate_limit_finish_with_no_storm_of_retries(jev_tidy):
    """The stand-in takes one request in 100 s, so no pause ends during the run, and no deadline does."""
    sessions = "--sessions 4 --turns 60 --rate 0 --window 24000 --output-tokens 2000"

    done = jev_tidy(f"load {sessions} --rate-limit 0.01 --deadline-ms 600000 --json")

    figures = done.figures
    assert (done.status, figures["turns"]) == (0, 240)
    assert sum(figures["failures"].values()) > figures["requests"] > 0
