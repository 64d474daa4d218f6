"""jev-tidy's own records of a session whose host has no place for them, one a line in a private file."""

import os
from collections.abc import Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from urllib.parse import quote

from msgspec.structs import replace

from jev_tidy.context.messages import shown_text
from jev_tidy.context.records import as_entry
from jev_tidy.context.slot import Slot
from jev_tidy_protocol.entries import Entry
from jev_tidy_protocol.ndjson import BadLine, decode_entry, encode
from jev_tidy_protocol.records import MARK_TYPE, RECORD_VERSION, Custom, Mark

_EVERY_SESSION = "dropped"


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


def note_drops(dropped: Sequence[Entry]) -> None:
    """A fork may give its copies new ids, so a drop is also noted by time and text. Raises OSError."""
    append_records(_EVERY_SESSION, [Entry("custom", _fingerprint(entry)) for entry in dropped])


def inherited_drops(entries: Sequence[Entry]) -> list[Entry]:
    """Returns a mark for those that were dropped in any session, to go before a session's own. Raises OSError."""
    known = {record.id for record in records_of(_EVERY_SESSION)}
    ids = tuple(entry.id for entry in entries if known and _fingerprint(entry) in known)
    mark = as_entry(Custom(MARK_TYPE, Mark(RECORD_VERSION, "", dropped_ids=ids)))
    return [replace(mark, id="inherited")] if ids else []


def _fingerprint(entry: Entry) -> str:
    return sha256(encode([entry.timestamp, shown_text(Slot.of(entry).message)])).hexdigest()
