"""What real pi feels of jev-tidy, timed from the scripted model's side."""

import contextlib
import dataclasses
import itertools
import operator
import random
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import mean, median, quantiles
from typing import NamedTuple

from benchmarks.figures import Figure, interleaved
from jev_tidy.sim.load.trial import KEY
from jev_tidy.sim.synthetic import source_file
from pi_harness import Pi, ScriptedModel, Step, call, say
from pi_harness.model import Request
from pi_harness.tools import ROOT
from worker_harness.stand_in import StandIn

_ROUND_TRIP_S = 0.8
_IDLE = Path(__file__).with_name("idle.ts")
_COST = {"input": 3, "output": 15, "cacheRead": 0.3, "cacheWrite": 3.75}
_MOST_WAIT = 1 / 5
"""Of a round trip, at a pass whose scores were taken ahead."""
_WORKER_START_S = 0.7
"""The first response takes this much longer, so that the turns after it do not share the cores with a start."""


class _Job(NamedTuple):
    window: int
    keep_recent: int
    turns: int
    reads_a_turn: int
    tokens_a_read: int
    kind: str = "cut"
    prose_tokens: int = 0
    is_priced: bool = False
    model_s: float = 0.4
    quick_turns: int = 0
    """The first turns, far from the pass, for which the model takes no time."""
    second_request: int = 0
    """The turn at which one begins, as an early fold waits for that."""


_SMALL = _Job(64_000, 8000, turns=36, reads_a_turn=1, tokens_a_read=3000)
_LARGE = _Job(200_000, 20_000, turns=31, reads_a_turn=4, tokens_a_read=1620)
"""Its one pass has about 100 candidates."""
_OTHERS = (
    _Job(1_000_000, 20_000, turns=42, reads_a_turn=4, tokens_a_read=6000, model_s=2, quick_turns=33),
    _Job(64_000, 20_000, turns=32, reads_a_turn=1, tokens_a_read=600, kind="fold", prose_tokens=2200),
    _Job(200_000, 20_000, 33, 2, 700, "fold", prose_tokens=4500, model_s=1, quick_turns=23),
    _Job(1_000_000, 20_000, 42, 1, 4000, "fold", prose_tokens=20_000, model_s=2, quick_turns=33),
    _Job(1_000_000, 20_000, 68, 2, 1620, "fold", is_priced=True, model_s=2, quick_turns=53, second_request=60),
)
"""Where the model's prose fills the window, no cut is enough. With prices every pass is a fold, and it comes early."""
_FAR_BELOW = _Job(200_000, 20_000, turns=60, reads_a_turn=1, tokens_a_read=300, model_s=0)
_MOST_OVERHEAD = {"pi's start-up, to its first request": 1.25, "a turn with no pass": 1.05}
"""The comparison is with an extension that does nothing, since pi itself charges about a tenth for any."""
_LONG_TURNS = 3000
_TURNS_A_PROMPT = 50
_LONG_FILES = 300


class _Run(NamedTuple):
    waits_s: list[float]
    jev_tokens: int
    questions: int


def waits(rounds: int) -> Iterator[Figure]:
    for job in (_SMALL, _LARGE):
        ahead, at_line = interleaved(rounds, lambda ahead, job=job: _run_to_passes(job, ahead), [True, False])
        window = f"{job.window // 1000}k window"
        yield _wait_figure(f"extra wait at a pass, in round trips, {window}", ahead, _MOST_WAIT)
        yield _wait_figure(f"the same with no scores in hand, {window}", at_line, 1.3)
        with_it, without = (median(run.jev_tokens for run in runs) for runs in (ahead, at_line))
        detail = f"{with_it:,.0f} against {without:,.0f}"
        yield Figure(f"Jev tokens, ahead over at the line, {window}", with_it / without, detail, at_most=2)
    for job, runs in zip(_OTHERS, interleaved(rounds, _run_to_passes, _OTHERS), strict=True):
        what = f"an early {job.kind}" if job.is_priced else f"a {job.kind}"
        yield _wait_figure(f"extra wait at {what}, in round trips, {job.window // 1000}k window", runs, _MOST_WAIT)


def worst_wait(rounds: int) -> Iterator[Figure]:
    """The model and its summaries take no time and the rules judge, so every wait is work on this machine."""
    loaded, alone = interleaved(rounds, _long_session_waits_s, [[ROOT], []])
    ours_s, alone_s = (median(map(max, runs)) for runs in (loaded, alone))
    ours_usual_s, alone_usual_s = (median(map(median, runs)) for runs in (loaded, alone))
    detail = (
        f"{1000 * ours_s:.0f} ms against {1000 * alone_s:.0f} ms;"
        f" the median turn {1000 * ours_usual_s:.0f} ms against {1000 * alone_usual_s:.0f} ms"
    )
    yield Figure(f"pi's worst wait in {_LONG_TURNS:,} turns, over its own", ours_s / alone_s, detail, at_most=1.5)


def overhead(rounds: int) -> Iterator[Figure]:
    for extension in (ROOT, _IDLE):  # pi compiles an extension once.
        _run_far_below([extension])
    loaded, alone, idle = interleaved(7 * rounds, _run_far_below, [[ROOT], [], [_IDLE]])
    for index, (name, at_most) in enumerate(_MOST_OVERHEAD.items()):
        ours_s, alone_s, idle_s = ([run[index] for run in runs] for runs in (loaded, alone, idle))
        # The machine drifts by more than is to be measured, so each run is compared with its neighbour.
        low, middle, high = quantiles(map(operator.truediv, ours_s, idle_s))
        detail = (
            f"{1000 * median(ours_s):.1f} ms against {1000 * median(idle_s):.1f} ms, with no request to Jev;"
            f" quartiles {low:.2f} and {high:.2f}; pi alone {1000 * median(alone_s):.1f} ms"
        )
        yield Figure(f"{name}, over an idle extension's", middle, detail, at_most)


def _wait_figure(name: str, runs: list[_Run], at_most: float) -> Figure:
    waits_s = [wait_s for run in runs for wait_s in run.waits_s]
    detail = (
        f"median {1000 * median(waits_s):.0f} ms, worst {1000 * max(waits_s):.0f} ms, of {len(waits_s)} passes;"
        f" up to {max(run.questions for run in runs)} candidates in a request"
    )
    return Figure(name, median(waits_s) / _ROUND_TRIP_S, detail, at_most)


def _run_to_passes(job: _Job, ahead: bool = True) -> _Run:
    """The extra wait is the time from the model's answer to pi's next request, less that of the five turns before."""
    with _scene(job) as (pi, jev):
        pi.settings["jevTidy"] = {"scoreAhead": ahead}
        _play(pi, job)
        gaps_s = [turn.idle_s for turn in pi.model.turns[1:]]
        sizes = [turn.tokens for turn in pi.model.turns]
        passes = [turn for turn, (before, after) in enumerate(itertools.pairwise(sizes)) if after < before]
        records = pi.session.records
        assert passes and len(passes) == len(records) and not pi.model.summaries
        assert passes[0] - 5 >= job.quick_turns and all(record.get("kind", "cut") == job.kind for record in records)
        assert all(
            record["judge"] == "jev" and all(item["scores"] for item in record.get("items", ())) for record in records
        )
        waits_s = [gaps_s[turn] - median(gaps_s[turn - 5 : turn]) for turn in passes]
        return _Run(waits_s, jev.input_tokens, max(len(request.body["questions"]) for request in jev.requests))


def _run_far_below(extensions: list[Path]) -> tuple[float, float]:
    with _scene(_FAR_BELOW) as (pi, jev):
        pi.extensions = extensions
        started = time.monotonic()
        _play(pi, _FAR_BELOW)
        gaps_s = [after.received_s - before.received_s for before, after in itertools.pairwise(pi.model.turns)]
        assert not jev.request_count
        return pi.model.turns[0].received_s - started, mean(gaps_s[1:])


def _long_session_waits_s(extensions: list[Path]) -> list[float]:
    """Returns the time from each turn's request to the next, once pi and the worker have started."""
    with tempfile.TemporaryDirectory() as folder, ScriptedModel() as model:
        pi = Pi(folder, model)
        pi.extensions = extensions
        pi.shape = {"cost": _COST}
        for number in range(_LONG_FILES):
            (pi.project / f"part{number}.py").write_text(source_file(random.Random(number), number, 5600)[:2800])
        times_s: list[float] = []

        def answer(request: Request) -> Step:
            model.requests.clear()  # Thousands of them would make this process pause for its garbage collector.
            times_s.append(request.received_s)
            turn = len(times_s)
            if turn % _TURNS_A_PROMPT == 0:
                return say(f"The parts up to {turn} agree.")
            step = call("read", f"Now part {turn}.", path=f"part{turn % _LONG_FILES}.py")
            return dataclasses.replace(step, latency_s=_WORKER_START_S) if turn == 1 else step

        model.script(*[answer] * _LONG_TURNS)
        prompts = [f"Compare the parts from {turn} on." for turn in range(0, _LONG_TURNS, _TURNS_A_PROMPT)]
        command = pi.command("-p", *prompts)
        done = subprocess.run(command, cwd=pi.project, env=pi.env, input="", capture_output=True, text=True)
        assert (done.returncode, done.stderr, len(times_s)) == (0, "", _LONG_TURNS), done.stderr
        assert not extensions or any(record.get("kind") == "fold" for record in pi.session.records)
        return [after - before for before, after in itertools.pairwise(times_s[1:])]


def _play(pi: Pi, job: _Job) -> None:
    later = ["Now read the rest."] if job.second_request else []
    run = pi.run("Read every part, then say what they have in common.", *later)
    assert (run.status, run.stderr) == (0, ""), run.stderr


@contextlib.contextmanager
def _scene(job: _Job) -> Iterator[tuple[Pi, StandIn]]:
    with tempfile.TemporaryDirectory() as folder, ScriptedModel() as model, StandIn(KEY, _ROUND_TRIP_S) as jev:
        pi = Pi(folder, model, window=job.window, keep_recent=job.keep_recent)
        pi.env |= {"TYPESAFE_BASE_URL": jev.url, "TYPESAFE_API_KEY": KEY}
        pi.shape, model.caches = {"cost": _COST} if job.is_priced else {}, job.is_priced
        calls = []
        for number in range(job.turns * job.reads_a_turn):
            text = source_file(random.Random(number), number, 8 * job.tokens_a_read)[: 4 * job.tokens_a_read]
            (pi.project / f"part{number}.py").write_text(text)
            calls.append(("read", {"path": f"part{number}.py"}))
        steps = []
        for turn in range(job.turns):
            prose = source_file(random.Random(-turn), turn, 8 * job.prose_tokens)[: 4 * job.prose_tokens]
            reads = tuple(calls[turn * job.reads_a_turn :][: job.reads_a_turn])
            latency_s = job.model_s * (turn >= job.quick_turns) + _WORKER_START_S * (turn == 0)
            steps.append(Step(f"Now the next part.{prose}", reads, latency_s=latency_s))
        if job.second_request:
            steps.insert(job.second_request, say("They all parse dates."))
        model.script(*steps)
        yield pi, jev
