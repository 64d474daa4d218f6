"""Ranked search in real pi, beside release 0.2's literal one. A search's time is what pi records for the call."""

import contextlib
import operator
import re
import shlex
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median, quantiles

from benchmarks.figures import Figure, interleaved, medians
from benchmarks.release import build_of, unpacked
from benchmarks.sessions import Env, session_of
from jev_tidy_protocol.entries import Entry
from jev_tidy_protocol.ndjson import encode
from pi_harness import Pi, ScriptedModel, call, say
from pi_harness.tools import ROOT, WORKER

_MILLION_CALLS = 1500
"""A little over a million tokens."""
_QUERIES = {
    "a rare name": "part_17.py",
    "a phrase that is in many results": "ValueError: naïve",
    "common words": "the request cannot be served",
    "words that are nowhere": "zebra crossing",
}
_REPEATS = 5
_SESSIONS = (10, 100)
_CALLS_A_SESSION = 100

_Build = tuple[Path, Env]


def search(rounds: int) -> Iterator[Figure]:
    with unpacked() as release:
        if not release:
            return
        builds = [(root, build_of(root)) for root in (ROOT, release)]
        (first_ms, *ours), (_, *theirs) = medians(rounds, _searches_ms, builds)
        for name, our_ms, their_ms in zip(_QUERIES, ours, theirs, strict=True):
            detail = f"{our_ms:.0f} ms against {their_ms:.0f} ms; the first search took {first_ms:,.0f} ms"
            yield Figure(f"a later search of a million tokens for {name}, over 0.2's", our_ms / their_ms, detail, 1)

        (few_ms,), (many_ms,) = medians(rounds, lambda count: [_project_ms(builds[0], count)], _SESSIONS)
        detail = f"{many_ms:,.0f} ms against {few_ms:,.0f} ms, at {_CALLS_A_SESSION} calls a session"
        yield Figure(f"a first search of {_SESSIONS[1]} sessions over {_SESSIONS[0]}", many_ms / few_ms, detail, 12)

        ours, theirs = (runs[1:] for runs in interleaved(7 * rounds + 1, _start_ms, builds))  # pi compiles at first.
        low, middle, high = quantiles(map(operator.truediv, ours, theirs))
        detail = f"{median(ours):.0f} ms against {median(theirs):.0f} ms; quartiles {low:.2f} and {high:.2f}"
        yield Figure("pi's start-up, to its first request, over 0.2's", middle, detail, 1)


def _searches_ms(build: _Build) -> list[float]:
    """Returns the first search's time, then each query's. A summary has put the whole session out of sight."""
    session = session_of(_MILLION_CALLS)
    assert session.tokens >= 1_000_000
    summary = {"type": "compaction", "id": "summary", "parentId": session.entries[-1].id, "summary": "Work so far."}
    with _pi(build) as pi:
        for name in set(re.findall(r"src/\w+/\w+\.py", session.events.decode())):  # Recall compares reads with these.
            (pi.project / name).parent.mkdir(parents=True, exist_ok=True)
            (pi.project / name).touch()
        path = _write(pi, 0, [*session.entries, summary | {"firstKeptEntryId": "summary", "tokensBefore": 0}])
        first_ms, *later = _recall_ms(pi, ["first", *_REPEATS * list(_QUERIES.values())], "--session", path)
    return [first_ms, *(median(later[at :: len(_QUERIES)]) for at in range(len(_QUERIES)))]


def _project_ms(build: _Build, sessions: int) -> float:
    """No two sessions have an entry in common, since a fork's copies are indexed only once."""
    entries = session_of(_SESSIONS[-1] * _CALLS_A_SESSION).entries
    each = len(entries) // _SESSIONS[-1]
    with _pi(build) as pi:
        for number in range(sessions):
            _write(pi, number, entries[number * each :][:each])
        (took_ms,) = _recall_ms(pi, [_QUERIES["a rare name"]], scope="project")
        assert "from the session" in str(pi.model.turns[-1].results)
    return took_ms


def _recall_ms(pi: Pi, queries: list[str], *flags: object, **arguments: str) -> list[float]:
    pi.model.script(*(call("tidy_recall", query=query, **arguments) for query in queries))
    with pi.rpc(*flags) as rpc:
        rpc.wait_for_worker()
        rpc.prompt("Look it up.")
    results = pi.session.results("tidy_recall")
    assert len(results) == len(queries) and not pi.model.summaries
    assert not any(result["isError"] or "for the exact text" in str(result) for result in results)
    return [result["durationMs"] for result in results]


def _start_ms(build: _Build) -> float:
    with _pi(build) as pi:
        pi.model.script(say())
        started = time.monotonic()
        run = pi.run("Hello.")
        assert (run.status, run.stderr) == (0, ""), run.stderr
        return 1000 * (pi.model.turns[0].received_s - started)


def _write(pi: Pi, number: int, entries: list[Entry | dict[str, object]]) -> Path:
    pi.session_dir.mkdir(exist_ok=True)
    path = pi.session_dir / f"{number:08}.jsonl"
    header = {"type": "session", "version": 3, "id": path.stem, "cwd": str(pi.project)}
    path.write_bytes(b"".join(map(encode, [header, *entries])))
    return path


@contextlib.contextmanager
def _pi(build: _Build) -> Iterator[Pi]:
    with tempfile.TemporaryDirectory() as folder, ScriptedModel() as model:
        pi = Pi(folder, model, window=1_000_000)
        # The extension keeps PYTHONPATH from its worker, so a script sets it.
        worker, (root, env) = Path(folder, "worker"), build
        command = shlex.join(["env", f"PYTHONPATH={env['PYTHONPATH']}", str(WORKER)])
        worker.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        worker.chmod(0o700)
        pi.extensions, pi.env["JEV_TIDY_WORKER"] = [root], str(worker)
        yield pi
