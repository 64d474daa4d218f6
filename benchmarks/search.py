"""Search in real pi. A search's time is what pi records for the call."""

import contextlib
import re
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
_INSTANT_MS = 100
"""A person notices no shorter wait."""


def search(rounds: int) -> Iterator[Figure]:
    first_ms, *later_ms = map(median, zip(*(_searches_ms() for _ in range(rounds)), strict=True))
    for name, took_ms in zip(_QUERIES, later_ms, strict=True):
        detail = f"{took_ms:.0f} ms; the first search took {first_ms:,.0f} ms"
        yield Figure(f"a later search of 1M tokens for {name}, over {_INSTANT_MS} ms", took_ms / _INSTANT_MS, detail, 1)

    (few_ms,), (many_ms,) = medians(rounds, lambda count: [_project_ms(count)], _SESSIONS)
    detail = f"{many_ms:,.0f} ms against {few_ms:,.0f} ms, at {_TURNS_A_SESSION} turns a session"
    yield Figure(f"a first search of {_SESSIONS[1]} sessions over {_SESSIONS[0]}", many_ms / few_ms, detail, 12)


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
