"""Long sessions, made by joining recorded ones end to end."""

import json
import random
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from pi_harness import Session

Json = dict[str, Any]

_LEAST_TURNS = 400
_PAUSE = timedelta(minutes=1)
"""Between two sessions. The cache outlasts it."""


def write_joined(sessions: Sequence[Path], folder: Path, seeds: range) -> list[Path]:
    """Each seed shuffles the sessions and joins them in that order. What is left over joins the last."""
    recorded = [_entries(path) for path in sessions]
    paths = []
    for seed in seeds:
        for number, group in enumerate(_groups(random.Random(seed).sample(recorded, len(recorded)))):
            paths.append(folder / f"joined-{seed}-{number}.jsonl")
            lines = [{"type": "session", "version": 1}, *_in_a_row(group)]
            paths[-1].write_text("".join(json.dumps(line) + "\n" for line in lines))
    return paths


def _entries(path: Path) -> list[Json]:
    """As in format 1, which has no ids. The recordings have no branches."""
    return [
        {name: value for name, value in entry.items() if name not in ("id", "parentId")}
        for entry in Session(path).entries
        if entry["type"] in ("message", "compaction")
    ]


def _turns(sessions: Sequence[list[Json]]) -> int:
    return sum(entry.get("message", {}).get("role") == "assistant" for session in sessions for entry in session)


def _groups(sessions: Sequence[list[Json]]) -> list[list[list[Json]]]:
    groups: list[list[list[Json]]] = [[]]
    for at, session in enumerate(sessions):
        if min(_turns(groups[-1]), _turns(sessions[at:])) >= _LEAST_TURNS:
            groups.append([])
        groups[-1].append(session)
    return groups


def _in_a_row(sessions: Sequence[list[Json]]) -> Iterator[Json]:
    now = datetime(2026, 1, 1, tzinfo=UTC)
    for session in sessions:
        shift = now + _PAUSE - datetime.fromisoformat(session[0]["timestamp"])
        for entry in session:
            now = datetime.fromisoformat(entry["timestamp"]) + shift
            yield entry | {"timestamp": now.isoformat()}
