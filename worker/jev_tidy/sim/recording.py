"""Reads an event log, a pi session file (v1 to v3) or a pi JSON stream, told apart by content."""

import contextlib
import json
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO, cast

import msgspec

from jev_tidy.context.messages import is_fold
from jev_tidy.sim.meter import Receipt, RecordedModel, recorded_model
from jev_tidy_protocol import PROTOCOL_VERSION
from jev_tidy_protocol.entries import Entry, Image, Message
from jev_tidy_protocol.events import BranchChange, Entries, Event, Hello, Model, ModelChange
from jev_tidy_protocol.ndjson import BadLine, LineSplitter, PastLimit, decode, decode_entry, decode_event

_CHUNK_BYTES = 2**20
_STREAM_TYPES = {"agent_start", "agent_end", "turn_start", "turn_end", "message_start", "message_end", "response"}
_MOST_NAMED_LINES = 5

NEWEST_SESSION_VERSION = 3

Raw = dict[str, Any]


class Unreadable(Exception):
    """One sentence that names the file and what is wrong with it."""


class Session(msgspec.Struct, frozen=True):
    """What a session file, a stream or an event log holds."""

    branch: list[Entry]
    """The active branch, in the current format."""
    cwd: str
    version: int | None
    """Only a session file has one."""
    lines: list[bytes]
    """The readable lines in the current format, if they were asked for."""
    model: RecordedModel = RecordedModel()
    events: list[Event] = []
    """Only an event log has any. The first is a `hello`."""
    entries: list[Entry] = []
    """Those of every branch, where it is a session file."""


class _Head(msgspec.Struct):
    type: str
    version: object = None
    cwd: object = ""

    @property
    def format(self) -> int:
        return int(found[0]) if (found := re.match(r"\d{1,9}", str(self.version))) else 1


class _Line(msgspec.Struct):
    message: Receipt


class _StoredFold(msgspec.Struct):
    details: dict[str, tuple[Image, ...]]


_FOLD = msgspec.json.Decoder(_StoredFold)
_HEAD = msgspec.json.Decoder(_Head)
_LINE = msgspec.json.Decoder(_Line)


def read_recording(path: Path, warn: Callable[[str], None], keep_lines: bool = False) -> Session:
    """`-` is standard input. Broken lines are named through `warn` and passed over. Raises Unreadable."""
    name = "standard input" if str(path) == "-" else str(path)
    reader = _Reader(keep_lines)
    broken = []
    try:
        with contextlib.nullcontext(sys.stdin.buffer) if str(path) == "-" else path.open("rb") as file:
            for number, line in _lines(file):
                try:
                    reader.take(line)
                except BadLine as error:
                    if isinstance(error, PastLimit):
                        raise Unreadable(f"{name}: line {number} {error}.") from None
                    broken.append(f"{name}: line {number} {error}")
                if not reader.first and len(broken) > _MOST_NAMED_LINES:
                    break
    except OSError as error:
        raise Unreadable(f"cannot read {name}: {error.strerror}.") from None
    if not reader.first and not broken:
        raise Unreadable(f"{name} is empty.")
    recording = reader.result()
    if recording is None:
        cause = f" ({broken[0].removeprefix(name + ': ')})" if broken else ""
        raise Unreadable(f"{name} is not a pi session, a pi JSON stream or a jev-tidy event log{cause}.")
    if recording.events and (version := cast(Hello, recording.events[0]).protocol) > PROTOCOL_VERSION:
        raise Unreadable(f"{name} is an event log of format v{version}; update jev-tidy to read it.")
    if (recording.version or 0) > NEWEST_SESSION_VERSION:
        raise Unreadable(f"{name} is a pi session of format v{recording.version}; update jev-tidy to read it.")
    for complaint in broken[:_MOST_NAMED_LINES]:
        warn(f"{complaint}; passed over.")
    if len(broken) > _MOST_NAMED_LINES:
        warn(f"{name}: {len(broken) - _MOST_NAMED_LINES} more broken lines were passed over.")
    if broken and not recording.events and recording.branch and recording.branch[0].parent_id:
        warn(f"{name}: a lost entry breaks the branch, so, as in pi, only the entries after it count.")
    return recording


def _lines(file: BinaryIO) -> Iterator[tuple[int, bytes | PastLimit]]:
    splitter = LineSplitter()
    while chunk := file.read(_CHUNK_BYTES):
        yield from splitter.feed(chunk)
    yield from splitter.feed(b"")


class _Reader:
    def __init__(self, keep_lines: bool) -> None:
        self.first: _Head | None = None
        self._keep_lines = keep_lines
        self._lines: list[bytes] = []
        self._events: list[Event] = []
        self._entries: list[Entry] = []
        self._streamed: list[Entry] = []
        self._responses: list[tuple[Message, Receipt]] = []
        self._is_stream = False

    def take(self, line: bytes | PastLimit) -> None:
        self.first = self.first or decode(_HEAD, line)
        if self.first.type == "hello":
            self._events += filter(None, [decode_event(line)])
            return
        entry = decode_entry(line)
        assert isinstance(line, bytes)
        self._is_stream |= entry.type in _STREAM_TYPES
        is_stored = entry.type != "session" and not self._is_stream
        if is_stored and (self.first.format < 2 or (entry.message and entry.message.role == "hookMessage")):
            with contextlib.suppress(ValueError):  # A number may be too long for the json module.
                line = migrated(line, len(self._entries) + 1, self.first.format)
            entry = decode_entry(line)
        if is_fold(entry):
            with contextlib.suppress(BadLine):
                entry = msgspec.structs.replace(entry, fold_images=decode(_FOLD, line).details.get("images", ()))
        receipt = Receipt()
        if entry.message and entry.type in ("message", "message_end"):
            with contextlib.suppress(BadLine):
                receipt = decode(_LINE, line).message
            if entry.message.role == "assistant":
                self._responses.append((entry.message, receipt))
        if entry.type == "message_end":
            parent_id = self._streamed[-1].id if self._streamed else None
            entry_id = numbered_id(len(self._streamed) + 1)
            self._streamed.append(Entry("message", entry_id, parent_id, entry.message, timestamp=receipt.timestamp))
        elif is_stored:
            self._entries.append(entry)
        if self._keep_lines and not (entry.type == "session" and self._lines):
            self._lines.append(line)
        if entry.type == "unknown":
            raise BadLine("has a shape that jev-tidy does not know")

    def result(self) -> Session | None:
        if self._events and isinstance(self._events[0], Hello):
            return _logged_session(self._events)
        if self.first is None or not (self._is_stream or self.first.type == "session"):
            return None
        cwd = self.first.cwd if isinstance(self.first.cwd, str) else ""
        if self._is_stream:
            return Session(self._streamed, cwd, None, [], recorded_model(self._responses))
        branch, model = active_branch(self._entries), recorded_model(self._responses)
        return Session(branch, cwd, self.first.format, self._lines, model, entries=self._entries)


def _logged_session(events: list[Event]) -> Session:
    model = last_model(events)
    recorded = RecordedModel(id=model.id, prices=model.prices, window=model.context_window)
    return Session(last_branch(events), last_hello(events).cwd, None, [], recorded, events)


def last_hello(events: Sequence[Event]) -> Hello:
    return next(event for event in reversed(events) if isinstance(event, Hello))


def last_model(events: Sequence[Event]) -> Model:
    return next(event.model for event in reversed(events) if isinstance(event, Hello | ModelChange))


def last_branch(events: Sequence[Event]) -> list[Entry]:
    """The branch that the log ends on, with what an earlier resynchronisation held of its past."""
    known: dict[str, Entry] = {}
    latest: dict[str, Entry] = {}
    for event in events:
        if isinstance(event, Hello | BranchChange):
            latest = {}
        elif isinstance(event, Entries):
            latest |= {entry.id: entry for entry in event.entries}
            known |= {entry.id: entry for entry in event.entries}
    path = active_branch([*known.values(), *list(latest.values())[-1:]])
    return path if len(path) >= len(latest) else list(latest.values())


def from_line(line: bytes) -> Raw:
    """Reads every field. The standard json module is used because it carries lone surrogates through."""
    return dict(json.loads(line.decode(errors="replace")))


def to_line(entry: Raw) -> bytes:
    return json.dumps(entry, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace") + b"\n"


def numbered_id(index: int) -> str:
    """pi draws random ids for entries that have none. These are the same on every run."""
    return f"{index:08x}"


def migrated(line: bytes, index: int, version: int) -> bytes:
    """Returns an entry's line as pi rewrites it on opening an older file. `index` counts the header as 0."""
    entry = from_line(line)
    if version < 2:
        entry |= {"id": numbered_id(index), "parentId": numbered_id(index - 1) if index > 1 else None}
        if isinstance(kept := entry.pop("firstKeptEntryIndex", None), int) and kept:
            entry["firstKeptEntryId"] = numbered_id(kept)
    if isinstance(message := entry.get("message"), dict) and message.get("role") == "hookMessage":
        message["role"] = "custom"
    return to_line(entry)


def active_branch(entries: Sequence[Entry]) -> list[Entry]:
    """Returns the path from the root to the last entry of the file."""
    unvisited = {entry.id: entry for entry in entries}
    path = []
    next_id = entries[-1].id if entries else None
    while next_id in unvisited:
        path.append(unvisited.pop(next_id))
        next_id = path[-1].parent_id
    return path[::-1]


def session_files(paths: Sequence[Path], warn: Callable[[str], None]) -> list[Path]:
    """Each file once, however many of `paths` lead to it."""
    found: dict[str, Path] = {}
    for path in paths:
        files = sorted(file for file in path.rglob("*.jsonl") if not file.is_dir()) if path.is_dir() else [path]
        if not files:
            warn(f"{path} holds no sessions (*.jsonl).")
        for file in files:
            found.setdefault(os.path.realpath(file), file)
    return list(found.values())


def name_of(path: Path) -> str:
    """JSON cannot hold a name that is not UTF-8."""
    return os.fsencode(path).decode(errors="replace")
