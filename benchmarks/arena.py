"""The bill and the losses on recorded sessions in real pi, as the arena in ../shared meters them."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.figures import Figure
from benchmarks.joined import Json, write_joined
from jev_tidy.sim.load.link import bare_environment
from pi_harness.tools import ROOT, WORKER

_SHARED = ROOT.parent / "shared"
_ARENA = _SHARED / "arena" / "arena"
_FAULTS = ("summary_requests", "over_window", "unpaired")
_LOSSES = {"facts_lost": "facts lost", "prompt_lines_lost": "lines of prompts lost", "blind_edits": "blind edits"}


class _Row(NamedTuple):
    """Each number is the most that is allowed."""

    name: str
    flags: str
    bill: float | None = None
    facts_lost: int | None = None
    prompt_lines_lost: int | None = None
    blind_edits: int | None = None
    dearest_bill: float | None = None


_ROWS = (
    _Row("64k", "--window 64000", 0.88, 14, 0, 205),
    _Row("200k", "--window 200000", 0.89, 2, 0, 48, dearest_bill=1.05),
    _Row("1M", "--window 1000000", 0.61, 2, 0, 48, dearest_bill=1.05),
)
_CACHE_ROWS = (
    _Row("272k, prefix cache", "--window 272000 --cache prefix --prices 1.25,10,0.125,0"),
    _Row("1M, cheap prefix cache", "--window 1000000 --cache prefix --prices 1,4,0.02,0"),
)
_LONG_ROWS = (_Row("200k, joined", "--window 200000"), _Row("1M, joined", "--window 1000000"))
_LONG_SEEDS = range(6)
"""The losses differ several times over from one order of the sessions to the next, so it takes many."""


def arena(_rounds: int) -> Iterator[Figure]:
    if sessions := shared_sessions("sessions", "converted"):
        yield from _played(sessions, _ROWS)


def other_caches(_rounds: int) -> Iterator[Figure]:
    if sessions := shared_sessions("sessions", "converted"):
        yield from _played(sessions, _CACHE_ROWS)


def long_arena(_rounds: int) -> Iterator[Figure]:
    """The sessions that pi recorded, joined into long ones."""
    if sessions := shared_sessions("sessions"):
        with tempfile.TemporaryDirectory() as folder:
            yield from _played(write_joined(sessions, Path(folder), _LONG_SEEDS), _LONG_ROWS)


def shared_sessions(*folders: str) -> list[Path]:
    sessions = [path for folder in folders for path in sorted(_SHARED.glob(f"data/{folder}/*.jsonl"))]
    if sessions and _ARENA.exists():
        return sessions
    print("  skipped: ../shared holds no arena and sessions")
    return []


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
    for loss, name in _LOSSES.items():
        yield Figure(f"{name}, {row.name}", ours[loss], f"pi alone has {alone[loss]}", getattr(row, loss))
    worst, name = max((each[str(ROOT)]["bill"] / each["pi"]["bill"], name) for name, each in result["sessions"].items())
    yield Figure(f"the dearest session's bill over pi's, {row.name}", worst, name, row.dearest_bill)
    detail = ", ".join(f"{fault} {ours[fault]}" for fault in _FAULTS)
    yield Figure(f"summaries and bad requests, {row.name}", sum(map(ours.get, _FAULTS)), detail, 0)
