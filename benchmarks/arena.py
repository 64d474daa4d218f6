"""The bill and the losses on recorded sessions in real pi, as the arena in ../shared meters them."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.figures import Figure
from benchmarks.joined import Json, write_joined
from jev_tidy.sim.load.link import bare_environment
from pi_harness.tools import ROOT, WORKER

_SHARED = ROOT.parent / "shared"
_ARENA = _SHARED / "arena" / "arena"
_FAULTS = ("summary_requests", "prompts_lost", "over_window", "unpaired")
_WORST_SESSION = 1.05


class _Row(NamedTuple):
    name: str
    flags: str
    bill: float
    blind_turns: Callable[[Json], int]
    """The most, given the totals of pi alone."""
    worst_session: float | None = _WORST_SESSION


_ROWS = (
    _Row("64k", "--window 64000", 0.85, lambda _: 70, None),
    _Row("200k", "--window 200000", 0.85, lambda _: 5),
    _Row("1M", "--window 1000000", 0.65, lambda _: 5),
    _Row(
        "272k, prefix cache",
        "--window 272000 --cache prefix --prices 1.25,10,0.125,0",
        0.85,
        lambda pi: pi["blind_turns"],
    ),
    _Row("1M, cheap prefix cache", "--window 1000000 --cache prefix --prices 1,4,0.02,0", 0.95, lambda _: 5),
)
_LONG_ROWS = (
    _Row("200k, joined", "--window 200000", 0.95, lambda pi: pi["blind_turns"] // 2),
    _Row("1M, joined", "--window 1000000", 0.55, lambda pi: pi["turns"] * 2 // 100),
)
_LONG_SEEDS = range(6)
"""Blind turns differ several times over from one order of the sessions to the next, so it takes many."""


def arena(_rounds: int) -> Iterator[Figure]:
    if sessions := _sessions():
        yield from _played(sessions, _ROWS)


def long_arena(_rounds: int) -> Iterator[Figure]:
    """The same sessions, joined into long ones."""
    if sessions := _sessions():
        with tempfile.TemporaryDirectory() as folder:
            yield from _played(write_joined(sessions, Path(folder), _LONG_SEEDS), _LONG_ROWS)


def _sessions() -> list[Path]:
    sessions = sorted(_SHARED.glob("data/sessions/*.jsonl")) if _ARENA.exists() else []
    if not sessions:
        print("  skipped: ../shared holds no arena and sessions")
    return sessions


def _played(sessions: Sequence[Path], rows: Sequence[_Row]) -> Iterator[Figure]:
    env = bare_environment() | {"PATH": os.environ["PATH"], "JEV_TIDY_WORKER": str(WORKER)}
    for row in rows:
        command = [sys.executable, _ARENA, *sessions, "-e", ROOT, "--json", *row.flags.split()]
        done = subprocess.run(command, env=env, stdout=subprocess.PIPE, check=True)
        yield from _figures(row, json.loads(done.stdout))


def _figures(row: _Row, result: Json) -> Iterator[Figure]:
    ours, alone = result["total"][str(ROOT)], result["total"]["pi"]
    detail = f"${ours['bill']:.2f} against ${alone['bill']:.2f}, judged by the rules"
    yield Figure(f"the bill over pi's, {row.name}", ours["bill"] / alone["bill"], detail, row.bill)
    detail = f"of {alone['turns']:,}; pi alone has {alone['blind_turns']}"
    yield Figure(f"blind turns, {row.name}", ours["blind_turns"], detail, row.blind_turns(alone))
    worst, name = max((each[str(ROOT)]["bill"] / each["pi"]["bill"], name) for name, each in result["sessions"].items())
    yield Figure(f"the dearest session's bill over pi's, {row.name}", worst, name, row.worst_session)
    detail = ", ".join(f"{fault} {ours[fault]}" for fault in _FAULTS)
    yield Figure(f"summaries, lost prompts and bad requests, {row.name}", sum(map(ours.get, _FAULTS)), detail, 0)
