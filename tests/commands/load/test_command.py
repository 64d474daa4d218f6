"""`jev-tidy load` as people use it."""

import json
import shlex
import sys
from pathlib import Path

import pytest

from worker_harness.stand_in import StandIn

SHORT = "load --sessions 1 --turns 40 --rate 0 --window 24000 --output-tokens 2000 --latency 0"


@pytest.fixture
def crooked(tmp_path, monkeypatch):
    def install(flaw):
        words = [sys.executable, str(Path(__file__).with_name("crooked_worker.py")), flaw]
        (tmp_path / "worker").write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n')
        (tmp_path / "worker").chmod(0o755)
        monkeypatch.setenv("JEV_TIDY_WORKER", str(tmp_path / "worker"))

    return install


def test_the_figures_are_reported_and_the_written_stream_replays_to_the_same_passes(jev_tidy):
    Path("events").write_text("an older file\n")

    done = jev_tidy(f"{SHORT} --rate 50 --burst 4 --json --write events --report load.html")

    figures = done.figures
    assert (done.status, done.stderr, figures["brokenPromises"]) == (0, "", [])
    assert figures["turns"] == 40 and figures["events"] >= 3 * 38 and figures["eventsPerSecond"]
    assert 0 < figures["waitMs"]["p50"] <= figures["waitMs"]["p99"] <= figures["waitMs"]["worst"]
    assert figures["requests"] >= figures["outcomes"]["applied"] > 0 and figures["peakConcurrency"]
    assert figures["peakMemoryBytes"] or sys.platform != "linux"
    top, _, rest = Path("load.html").read_text().partition("</header>")
    assert "The run was healthy" in top and "Debounced runs" in rest

    replayed = jev_tidy("replay events --json")
    outcomes = [json.loads(line)["outcome"] for line in replayed.stdout.splitlines()]
    assert (replayed.status, replayed.stderr) == (0, "")
    assert {outcome: outcomes.count(outcome) for outcome in outcomes} == figures["outcomes"]


@pytest.mark.parametrize("preset", ["cx", "compact", "prune", "curator"])
def test_every_preset_keeps_the_promises(jev_tidy, preset):
    done = jev_tidy(f"{SHORT} --preset {preset}")

    assert (done.status, done.stderr) == (0, "")
    assert " applied" in done.stdout and "all kept" in done.stdout


@pytest.mark.parametrize(
    ("flaw", "complaint"),
    [("omits", "changed what the user or the model wrote"), ("chatters", "line too many"), ("dies", "worker died")],
)
def test_a_broken_promise_is_named_and_exits_1(jev_tidy, crooked, flaw, complaint):
    crooked(flaw)

    done = jev_tidy(f"{SHORT} --json --report load.html")

    top = Path("load.html").read_text().partition("</header>")[0]
    assert "The run was not healthy" in top and complaint in top
    (line,) = done.stderr.splitlines()
    assert done.status == 1
    assert line.startswith("jev-tidy: broken promise: session 1, turn ") and complaint in line
    assert len(done.figures["brokenPromises"]) == 1


def test_the_users_key_and_address_reach_a_worker_only_with_the_live_flag(jev_tidy, crooked, monkeypatch):
    crooked("none")
    with StandIn(key="the-users-own-key") as users_jev:
        own = {"TYPESAFE_BASE_URL": users_jev.url, "TYPESAFE_API_KEY": users_jev.key, "JEV_TIDY_KEY": users_jev.key}
        for name, value in own.items():
            monkeypatch.setenv(name, value)

        assert jev_tidy(f"{SHORT} --passes 2 --json").figures["requests"]
        assert not users_jev.request_count
        assert not [value for value in own.values() if value in Path("environment").read_text()]

        live = jev_tidy(f"{SHORT.removesuffix(' --latency 0')} --passes 2 --live-jev --json")
        assert (live.status, live.figures["judge"]) == (0, "live Jev")
        assert users_jev.request_count >= live.figures["requests"] > 0


@pytest.mark.parametrize(
    "flags",
    [
        *("--sessions 0", "--sessions 101", "--turns -1", "--turns many", "--burst 0", "--output-tokens 1e9"),
        *("--rate nan", "--rate inf", "--rate 1e-9", "--latency -1", "--rate-limit 0", "--faults 1.5", "--window 9"),
        *("--fault gremlins", "--fault stall", "--mishap split", "--preset none", "--deadline-ms 0", "--seed x"),
        *("--live-jev", "--live-jev --faults 0.1", "--live-jev --soak", "--no-such-flag", "stray"),
        *("--write no/such/folder", "--write .", "--write same --report same"),
    ],
)
def test_nonsense_gets_one_line_and_exit_2(jev_tidy, flags):
    done = jev_tidy(f"load {flags}")

    assert (done.status, done.stdout) == (2, "")
    assert done.stderr.startswith("jev-tidy: ") and done.stderr.count("\n") == 1


def test_a_run_in_which_passes_failed_is_not_called_healthy(jev_tidy):
    done = jev_tidy(f"{SHORT} --rate 0 --faults 1 --fault bad-key --preset compact --json --report load.html")
    top = Path("load.html").read_text().partition("</header>")[0]
    assert f"{done.figures['outcomes']['failed']} failed and changed nothing" in top and "run was healthy" not in top


def test_a_run_in_which_jev_failed_says_that_the_rules_finished(jev_tidy):
    done = jev_tidy(f"{SHORT} --rate 0 --faults 1 --fault bad-key --json --report load.html")
    top, _, rest = Path("load.html").read_text().partition("</header>")
    assert f"Jev failed, and the rules finished {done.figures['outcomes']['applied']}." in top
    assert "passes failed" not in top + rest
