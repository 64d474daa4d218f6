"""The time that `replay` takes at ten times the session."""

import resource
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.figures import Figure, medians
from benchmarks.sessions import entries_of
from jev_tidy.sim.load.link import bare_environment
from jev_tidy_protocol.ndjson import encode
from pi_harness.tools import WORKER

_FEW_TURNS = 300
_MANY_TURNS = 3000


def replay(rounds: int) -> Iterator[Figure]:
    _replay_s(_FEW_TURNS)  # A first start may compile the program, which would flatter the ratio.
    (few_s,), (many_s,) = medians(rounds, lambda turns: [_replay_s(turns)], [_FEW_TURNS, _MANY_TURNS])
    detail = f"{many_s:.3g} s of CPU against {few_s:.3g} s, with folds, judged by the rules"
    yield Figure(f"replay's time, {_MANY_TURNS:,} turns over {_FEW_TURNS}", many_s / few_s, detail, at_most=12)


def _replay_s(turns: int) -> float:
    """Returns the CPU time of a replay in a 64k window, its start included."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "session.jsonl")
        path.write_bytes(b"".join(map(encode, [{"type": "session", "version": 3}, *entries_of(turns)])))
        command = [WORKER, "replay", path, "--window=64000", "--judge=rules", "--json"]
        env = bare_environment() | {"PI_CODING_AGENT_DIR": folder}
        before_s = _children_cpu_s()
        printed = subprocess.check_output(command, env=env, text=True)
    assert '"kind":"fold"' in printed.replace(" ", "")
    return _children_cpu_s() - before_s


def _children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
