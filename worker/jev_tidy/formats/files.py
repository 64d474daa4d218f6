"""Finds stored sessions, and reads each by the reader that its first line calls for."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from jev_tidy.formats import opencode
from jev_tidy.formats.claude_code import TranscriptReader, opens_transcript
from jev_tidy.formats.event_log import LogReader
from jev_tidy.formats.guest_records import records_file
from jev_tidy.formats.pi import PiReader
from jev_tidy.formats.recording import Header, Reader, Recording, Unreadable
from jev_tidy_protocol.ndjson import BadLine, LineSplitter, PastLimit, decode

_CHUNK_BYTES = 2**20
_MOST_NAMED_LINES = 5
_HEADER = msgspec.json.Decoder(Header)


def read_recording(path: Path, warn: Callable[[str], None], keep_lines: bool = False, leaf_id: str = "") -> Recording:
    """`-` is standard input. Broken lines are named through `warn` and passed over. Raises Unreadable.

    `leaf_id` is the row at which a transcript's branch ends: a rewind leaves no trace until the next row is written.
    """
    if _is_in_database(path):
        return opencode.read(path)
    if path.suffix == ".db":
        raise Unreadable(
            f"{path} is a database; name one session as {path}/ID. `search --list {path} --json` has them."
        )
    name = "standard input" if str(path) == "-" else str(path)
    reader, broken = _read(path, name, keep_lines, leaf_id)
    if not reader and not broken:
        raise Unreadable(f"{name} is empty.")
    recording = reader.result(name) if reader else None
    if recording is None:
        cause = f" ({broken[0]})" if broken else ""
        raise Unreadable(f"{name} is not a pi session, a pi JSON stream, a transcript or an event log{cause}.")
    for complaint in broken[:_MOST_NAMED_LINES]:
        warn(f"{name}: {complaint}; passed over.")
    if len(broken) > _MOST_NAMED_LINES:
        warn(f"{name}: {len(broken) - _MOST_NAMED_LINES} more broken lines were passed over.")
    if broken and not recording.events and recording.branch and recording.branch[0].parent_id:
        warn(f"{name}: a lost entry breaks the branch, so, as in pi, only the entries after it count.")
    return recording


def _is_in_database(path: Path) -> bool:
    """opencode keeps all its sessions in one file, so each is named `DATABASE/ID`."""
    return os.path.isfile(path.parent)  # noqa: PTH113  Path.is_file can raise.


def _reader_for(header: Header, keep_lines: bool, leaf_id: str) -> Reader:
    if header.type == "hello":
        return LogReader()
    return TranscriptReader(leaf_id) if opens_transcript(header) else PiReader(header, keep_lines)


def _read(path: Path, name: str, keep_lines: bool, leaf_id: str) -> tuple[Reader | None, list[str]]:
    """Returns the reader that took the file's lines, and what is wrong with each that it could not take."""
    reader = None
    broken = []
    try:
        for number, line in _lines(path):
            try:
                if isinstance(line, PastLimit):
                    raise line
                reader = reader or _reader_for(decode(_HEADER, line), keep_lines, leaf_id)
                reader.take(line)
            except PastLimit as error:
                raise Unreadable(f"{name}: line {number} {error}.") from None
            except BadLine as error:
                broken.append(f"line {number} {error}")
            if not reader and len(broken) > _MOST_NAMED_LINES:
                break
    except OSError as error:
        raise Unreadable(f"cannot read {name}: {error.strerror}.") from None
    return reader, broken


def _lines(path: Path) -> Iterator[tuple[int, bytes | PastLimit]]:
    splitter = LineSplitter()
    with contextlib.nullcontext(sys.stdin.buffer) if str(path) == "-" else path.open("rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            yield from splitter.feed(chunk)
    yield from splitter.feed(b"")


def session_files(paths: Sequence[Path], warn: Callable[[str], None]) -> list[Path]:
    """Returns each file once, however many of `paths` lead to it."""
    found: dict[str, Path] = {}
    for path in paths:
        files = sorted(file for file in path.rglob("*.jsonl") if not file.is_dir()) if path.is_dir() else [path]
        if path.suffix == ".db":
            files = list(opencode.sessions(path))
        if not files:
            warn(f"{path} holds no sessions{' (*.jsonl)' if path.is_dir() else ''}.")
        for file in files:
            found.setdefault(os.path.realpath(file), file)
    return list(found.values())


class Stamp(NamedTuple):
    """It differs whenever the recording does."""

    changed_ns: int = 0
    size_bytes: int = 0
    touched_ns: int = 0
    records_bytes: int = 0


def stamp_of(path: Path) -> Stamp | None:
    """Returns None if the recording is gone."""
    if _is_in_database(path):
        found = opencode.stamp(path)
        return Stamp(*found, 0, _records_bytes(path)) if found else None
    with contextlib.suppress(OSError):
        status = path.stat()
        return Stamp(status.st_mtime_ns, status.st_size, status.st_ctime_ns, _records_bytes(path))
    return None


def _records_bytes(path: Path) -> int:
    """A drop changes what may be found, and for a host other than pi it is stored apart from the session."""
    with contextlib.suppress(OSError):
        return records_file(path.stem).stat().st_size
    return 0


def name_of(path: Path) -> str:
    """Returns the path as text that JSON can hold, even if it is not UTF-8."""
    return os.fsencode(path).decode(errors="replace")
