"""Reads an event log, a pi session file or a pi JSON stream, told apart by content."""

import contextlib
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

import msgspec

from jev_tidy.context.messages import is_fold
from jev_tidy.context.session_file import active_branch, migrated, numbered
from jev_tidy.sim.prices import Receipt, RecordedModel, recorded_model
from jev_tidy_protocol import PROTOCOL_VERSION
from jev_tidy_protocol.entries import Entry, Image, Message
from jev_tidy_protocol.events import DiskChange, Event, Hello
from jev_tidy_protocol.ndjson import BadLine, LineSplitter, PastLimit, decode, decode_entry, decode_event

NEWEST_SESSION_VERSION = 3
_CHUNK_BYTES = 2**20
_STREAM_TYPES = {"agent_start", "agent_end", "turn_start", "turn_end", "message_start", "message_end", "response"}
_MOST_NAMED_LINES = 5


class Unreadable(Exception):
    """One sentence that names the file and what is wrong with it."""


class Session(msgspec.Struct, frozen=True):
    """A session file or a stream."""

    branch: list[Entry]
    """The active branch, in the current format."""
    cwd: str
    version: int | None
    """Of the session file; None for a stream."""
    lines: list[bytes]
    """The readable lines as they stand in the file, if they were asked for."""
    model: RecordedModel = RecordedModel()
    disk_changes: dict[str, DiskChange] = {}
    """Those of an event log, by the id of the entry that each followed."""


class LoggedEvents(msgspec.Struct, frozen=True):
    events: list[Event]
    """The first is a `hello`."""
    version: int


class _Head(msgspec.Struct):
    type: str
    version: object = None
    cwd: object = ""


class _Line(msgspec.Struct):
    message: Receipt


class _StoredFold(msgspec.Struct):
    details: dict[str, tuple[Image, ...]]


_FOLD = msgspec.json.Decoder(_StoredFold)
_HEAD = msgspec.json.Decoder(_Head)
_LINE = msgspec.json.Decoder(_Line)


def read_recording(path: Path, warn: Callable[[str], None], keep_lines: bool = False) -> Session | LoggedEvents:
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
    if isinstance(recording, LoggedEvents) and (version := recording.version) > PROTOCOL_VERSION:
        raise Unreadable(f"{name} is an event log of format v{version}; update jev-tidy to read it.")
    if isinstance(recording, Session) and (recording.version or 0) > NEWEST_SESSION_VERSION:
        raise Unreadable(f"{name} is a pi session of format v{recording.version}; update jev-tidy to read it.")
    for complaint in broken[:_MOST_NAMED_LINES]:
        warn(f"{complaint}; passed over.")
    if len(broken) > _MOST_NAMED_LINES:
        warn(f"{name}: {len(broken) - _MOST_NAMED_LINES} more broken lines were passed over.")
    if broken and isinstance(recording, Session) and recording.branch and recording.branch[0].parent_id:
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
        if is_fold(entry):
            with contextlib.suppress(BadLine):
                entry = msgspec.structs.replace(entry, fold_images=decode(_FOLD, line).details.get("images", ()))
        self._is_stream |= entry.type in _STREAM_TYPES
        receipt = Receipt()
        if entry.message and entry.type in ("message", "message_end"):
            with contextlib.suppress(BadLine):
                receipt = decode(_LINE, line).message
            if entry.message.role == "assistant":
                self._responses.append((entry.message, receipt))
        if entry.type == "message_end":
            streamed = Entry("message", message=entry.message, timestamp=receipt.timestamp)
            self._streamed.append(numbered(streamed, len(self._streamed) + 1))
        elif entry.type != "session" and not self._is_stream:
            self._entries.append(entry)
        if self._keep_lines and isinstance(line, bytes) and not (entry.type == "session" and self._lines):
            self._lines.append(line)
        if entry.type == "unknown":
            raise BadLine("has a shape that jev-tidy does not know")

    def result(self) -> Session | LoggedEvents | None:
        if self.first is None:
            return None
        if self._events and isinstance(self._events[0], Hello):
            return LoggedEvents(self._events, self._events[0].protocol)
        cwd = self.first.cwd if isinstance(self.first.cwd, str) else ""
        if self._is_stream:
            return Session(self._streamed, cwd, None, [], recorded_model(self._responses))
        if self.first.type != "session":
            return None
        version = int(found[0]) if (found := re.match(r"\d{1,9}", str(self.first.version))) else 1
        branch = active_branch(migrated(self._entries, version))
        return Session(branch, cwd, version, self._lines, recorded_model(self._responses))
