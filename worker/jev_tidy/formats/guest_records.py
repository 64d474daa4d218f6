"""jev-tidy's own records of a session whose host has no place for them, one a line in a private file."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from jev_tidy_protocol.entries import Entry
from jev_tidy_protocol.ndjson import BadLine, decode_entry, encode


def records_file(session_id: str) -> Path:
    state = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state"
    return Path(state, "jev-tidy", quote(session_id, safe="") + ".jsonl")


def records_of(session_id: str) -> list[Entry]:
    """Returns them as `custom` entries, less any line that a crash left unfinished. Raises OSError."""
    records = []
    with suppress(FileNotFoundError):
        for line in records_file(session_id).read_bytes().splitlines():
            with suppress(BadLine):
                records.append(decode_entry(line))
    return records


def append_records(session_id: str, records: Sequence[Entry]) -> None:
    """Raises OSError."""
    file = records_file(session_id)
    file.parent.mkdir(0o700, parents=True, exist_ok=True)
    file.touch(0o600)
    with file.open("ab") as lines:
        lines.write(b"\n" + b"".join(map(encode, records)))
