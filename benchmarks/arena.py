"""The bill and the losses on recorded sessions in real pi, as the arena in ../shared meters them."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from typing import NamedTuple

from benchmarks.figures import Figure
from jev_tidy.sim.load.process import bare_environment
from pi_harness.tools import ROOT, WORKER

_SHARED = ROOT.parent / "shared"
_FAULTS = ("summary_requests", "prompts_lost", "over_window", "unpaired")
_WORST_SESSION = 1.05


class _Row(NamedTuple):
    name: str
    flags: str
    bill: float
    blind_turns: int | None
    """None for as many as pi alone has."""
    worst_session: float | None = _WORST_SESSION


_ROWS = (
    _Row("64k", "--window 64000", 0.85, 70, None),
    _Row("200k", "--window 200000", 0.85, 5),
    _Row("1M", "--window 1000000", 0.65, 5),
    _Row("272k, prefix cache", "--window 272000 --cache prefix --prices 1.25,10,0.125,0", 0.85, None),
    _Row("1M, cheap prefix cache", "--window 1000000 --cache prefix --prices 1,4,0.02,0", 0.95, 5),
)


def arena(_rounds: int) -> Iterator[Figure]:
    program, sessions = _SHARED / "arena" / "arena", sorted(_SHARED.glob("data/sessions/*.jsonl"))
    if not (program.exists() and sessions):
        print("  skipped: ../shared holds no arena and sessions")
        return
    env = bare_environment() | {"PATH": os.environ["PATH"], "JEV_TIDY_WORKER": str(WORKER)}
    for row in _ROWS:
        command = [sys.executable, program, *sessions, "-e", ROOT, "--json", *row.flags.split()]
        yield from _figures(
            row, json.loads(subprocess.run(command, env=env, stdout=subprocess.PIPE, check=True).stdout)
        )


def _figures(row: _Row, result: dict) -> Iterator[Figure]:
    ours, alone = result["total"][str(ROOT)], result["total"]["pi"]
    detail = f"${ours['bill']:.2f} against ${alone['bill']:.2f}, judged by the rules"
    yield Figure(f"the bill over pi's, {row.name}", ours["bill"] / alone["bill"], detail, row.bill)
    most_blind = alone["blind_turns"] if row.blind_turns is None else row.blind_turns
    yield Figure(f"blind turns, {row.name}", ours["blind_turns"], f"pi alone has {alone['blind_turns']}", most_blind)
    worst, name = max((each[str(ROOT)]["bill"] / each["pi"]["bill"], name) for name, each in result["sessions"].items())
    yield Figure(f"the dearest session's bill over pi's, {row.name}", worst, name, row.worst_session)
    detail = ", ".join(f"{fault} {ours[fault]}" for fault in _FAULTS)
    yield Figure(f"summaries, lost prompts and bad requests, {row.name}", sum(map(ours.get, _FAULTS)), detail, 0)
