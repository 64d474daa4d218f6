"""Search in real pi. A search's time is what pi records for the call."""

import contextlib
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks.figures import Figure, medians
from benchmarks.sessions import entries_of
from jev_tidy.context.estimate import message_tokens
from jev_tidy_protocol.entries import Entry
from jev_tidy_protocol.ndjson import encode
from pi_harness import Pi, ScriptedModel, call

_MILLION_TURNS = 1500
"""A little over a million tokens."""
_QUERIES = {
    "a rare name": "part_17.py",
    "a phrase that is in many results": "ValueError: naïve",
    "common words": "the request cannot be served",
    "words that are nowhere": "zebra crossing",
}
_REPEATS = 5
_SESSIONS = (10, 100)
_TURNS_A_SESSION = 100
_LARGE_BYTES = 250_000_000
_MOST_MB = 150
_INSTANT_MS = 100
"""A person notices no shorter wait."""
_SEARCH = """
import pathlib, sys, time
from jev_tidy.recall.library import Library
from jev_tidy_protocol.events import Position, Search
started = time.monotonic()
files = list(pathlib.Path(sys.argv[1]).glob("*.jsonl"))
steps = Library().find(Search(1, sys.argv[2], Position(None, 0)), files, None)
try:
    while True:
        next(steps)
except StopIteration as end:
    passages, notes = end.value
assert not notes and (passages or sys.argv[2] in ("first", "zebra crossing"))
print(time.monotonic() - started, pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
"""


def search(rounds: int) -> Iterator[Figure]:
    first_ms, *later_ms = map(median, zip(*(_searches_ms() for _ in range(rounds)), strict=True))
    for name, took_ms in zip(_QUERIES, later_ms, strict=True):
        detail = f"{took_ms:.0f} ms; the first search took {first_ms:,.0f} ms"
        yield Figure(f"a later search of 1M tokens for {name}, over {_INSTANT_MS} ms", took_ms / _INSTANT_MS, detail, 1)

    (few_ms,), (many_ms,) = medians(rounds, lambda count: [_project_ms(count)], _SESSIONS)
    detail = f"{many_ms:,.0f} ms against {few_ms:,.0f} ms, at {_TURNS_A_SESSION} turns a session"
    yield Figure(f"a first search of {_SESSIONS[1]} sessions over {_SESSIONS[0]}", many_ms / few_ms, detail, 12)
    yield from large_project()


def large_project() -> Iterator[Figure]:
    """Each search is a new process, which has only the index on disk, and masks its hits as for a model."""
    with tempfile.TemporaryDirectory() as folder:
        lines = b"".join(map(encode, entries_of(10 * _TURNS_A_SESSION)))
        for number in range(_LARGE_BYTES // len(lines) + 1):
            own = re.sub(rb'("(?:id|parentId)":")', rb"\g<1>%d-" % number, lines).replace(b"part_", b"part%d_" % number)
            Path(folder, f"{number:08}.jsonl").write_bytes(encode({"type": "session", "version": 3}) + own)
        first_s, first_mb = _new_search(folder, "first")
        size_mb = sum(file.stat().st_size for file in Path(folder).glob("jev-tidy/*")) / 1e6
        later = [_new_search(folder, query) for query in _QUERIES.values()]
    times = ", ".join(f"{took_s:.1f}" for took_s, _ in later)
    detail = f"{times} s against {first_s:.0f} s; the index takes {size_mb:.0f} MB"
    yield Figure(
        "a new session's slowest search of 250 MB over the first indexing", max(later)[0] / first_s, detail, 0.05
    )
    most_mb = max(mb for _, mb in later)
    detail = f"{most_mb:.0f} MB; the first indexing took {first_mb:.0f} MB"
    yield Figure(f"the memory of that search, over {_MOST_MB} MB", most_mb / _MOST_MB, detail, 1)


def _new_search(folder: str, query: str) -> tuple[float, float]:
    """Returns the seconds that it took, and the most megabytes that the process held."""
    env = os.environ | {"XDG_CACHE_HOME": folder}
    took_s, peak_kb = subprocess.check_output([sys.executable, "-c", _SEARCH, folder, query], env=env).split()
    return float(took_s), int(peak_kb) / 1000


def _searches_ms() -> list[float]:
    """Returns the first search's time, then each query's. A summary has put the whole session out of sight."""
    entries = entries_of(_MILLION_TURNS)
    assert sum(message_tokens(entry.message) for entry in entries) >= 1_000_000
    summary = {"type": "compaction", "id": "summary", "parentId": entries[-1].id, "summary": "Work so far."}
    with _pi() as pi:
        for name in set(re.findall(r"src/\w+/\w+\.py", str(entries))):  # Recall compares reads with these.
            (pi.project / name).parent.mkdir(parents=True, exist_ok=True)
            (pi.project / name).touch()
        path = _write(pi, 0, [*entries, summary | {"firstKeptEntryId": "summary", "tokensBefore": 0}])
        first_ms, *later = _recall_ms(pi, ["first", *_REPEATS * list(_QUERIES.values())], "--session", path)
    return [first_ms, *(median(later[at :: len(_QUERIES)]) for at in range(len(_QUERIES)))]


def _project_ms(sessions: int) -> float:
    """No two sessions have an entry in common, since a fork's copies are indexed only once."""
    entries = entries_of(_SESSIONS[-1] * _TURNS_A_SESSION)
    each = len(entries) // _SESSIONS[-1]
    with _pi() as pi:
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


def _write(pi: Pi, number: int, entries: list[Entry | dict[str, object]]) -> Path:
    pi.session_dir.mkdir(exist_ok=True)
    path = pi.session_dir / f"{number:08}.jsonl"
    header = {"type": "session", "version": 3, "id": path.stem, "cwd": str(pi.project)}
    path.write_bytes(b"".join(map(encode, [header, *entries])))
    return path


@contextlib.contextmanager
def _pi() -> Iterator[Pi]:
    with tempfile.TemporaryDirectory() as folder, ScriptedModel() as model:
        yield Pi(folder, model, window=1_000_000)
