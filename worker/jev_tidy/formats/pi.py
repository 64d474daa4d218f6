"""Reads pi's session files (v1 to v3) and its JSON streams."""

import json
import re
from collections import Counter
from contextlib import suppress
from typing import Any

import msgspec

from jev_tidy.context.messages import is_fold
from jev_tidy.formats.recording import Header, RecordedModel, Recording, Unreadable, active_branch, model_of, prices_at
from jev_tidy_protocol.entries import Entry, Image, Message, Usage
from jev_tidy_protocol.ndjson import BadLine, decode, decode_entry
from jev_tidy_protocol.prices import Rates

NEWEST_SESSION_VERSION = 3
_STREAM_TYPES = {"agent_start", "agent_end", "turn_start", "turn_end", "message_start", "message_end", "response"}
_TOKEN_KINDS = ("input", "output", "cache_read", "cache_write")

Raw = dict[str, Any]


class _Paid(msgspec.Struct):
    cost: Usage | None = None
    """In dollars, under the names of the counts."""


class _Receipt(msgspec.Struct):
    """The parts of a response that the worker has no use for."""

    api: str = ""
    timestamp: float | None = None
    usage: _Paid | None = None


class _Line(msgspec.Struct):
    message: _Receipt


class _StoredFold(msgspec.Struct):
    details: dict[str, tuple[Image, ...]]


class _Info(msgspec.Struct):
    name: str = ""


_INFO = msgspec.json.Decoder(_Info)
_FOLD = msgspec.json.Decoder(_StoredFold)
_LINE = msgspec.json.Decoder(_Line)


class PiReader:
    """A stream may open with a session's header, so the two are told apart only as they are read."""

    def __init__(self, header: Header, keep_lines: bool) -> None:
        self._header = header
        number = re.match(r"\d{1,9}", str(header.version))
        self._version = int(number[0]) if number else 1
        self._keep_lines = keep_lines
        self._lines: list[bytes] = []
        self._entries: list[Entry] = []
        self._streamed: list[Entry] = []
        self._responses: list[tuple[Message, _Receipt]] = []
        self._is_stream = False
        self._name = ""

    def take(self, line: bytes) -> None:
        entry = decode_entry(line)
        self._is_stream |= entry.type in _STREAM_TYPES
        if entry.type == "message_end":
            parent_id = self._streamed[-1].id if self._streamed else None
            entry_id = numbered_id(len(self._streamed) + 1)
            timestamp = self._receipt(entry, line).timestamp
            self._streamed.append(Entry("message", entry_id, parent_id, entry.message, timestamp=timestamp))
        elif entry.type == "message":
            self._receipt(entry, line)
        elif entry.type == "session_info":
            with suppress(BadLine):
                self._name = decode(_INFO, line).name
        if entry.type != "session" and not self._is_stream:
            if self._version < 2 or (entry.message and entry.message.role == "hookMessage"):
                with suppress(ValueError):  # A number may be too long for the json module.
                    line = _migrated(line, len(self._entries) + 1, self._version)
                entry = decode_entry(line)
            self._entries.append(_with_images(entry, line))
        if self._keep_lines and not (entry.type == "session" and self._lines):
            self._lines.append(line)
        if entry.type == "unknown":
            raise BadLine("has a shape that jev-tidy does not know")

    def _receipt(self, entry: Entry, line: bytes) -> _Receipt:
        """Returns the receipt in a message's line, and keeps that of a response."""
        receipt = _Receipt()
        with suppress(BadLine):
            receipt = decode(_LINE, line).message
        if entry.message and entry.message.role == "assistant":
            self._responses.append((entry.message, receipt))
        return receipt

    def result(self, name: str) -> Recording | None:
        cwd = self._header.cwd if isinstance(self._header.cwd, str) else ""
        model = _recorded_model(self._responses)
        if self._is_stream:
            return Recording(self._streamed, cwd, model)
        if self._header.type != "session":
            return None
        if self._version > NEWEST_SESSION_VERSION:
            raise Unreadable(f"{name} is a pi session of format v{self._version}; update jev-tidy to read it.")
        branch = active_branch(self._entries)
        return Recording(branch, cwd, model, self._version, self._entries, self._lines, name=self._name)


def _with_images(entry: Entry, line: bytes) -> Entry:
    if is_fold(entry):
        with suppress(BadLine):
            return msgspec.structs.replace(entry, fold_images=decode(_FOLD, line).details.get("images", ()))
    return entry


def _recorded_model(responses: list[tuple[Message, _Receipt]]) -> RecordedModel:
    """Returns the model that answered most."""
    model = model_of([message for message, _ in responses])
    own = [(it, receipt) for it, receipt in responses if (it.provider, it.model) == (model.provider, model.id)]
    rates = _paid_rates(own)
    return msgspec.structs.replace(model, prices=prices_at(rates, own[-1][1].api)) if rates else model


def _paid_rates(responses: list[tuple[Message, _Receipt]]) -> Rates | None:
    """Returns what was paid for each kind of token, over their number."""
    tokens = Counter[str]()
    paid = Counter[str]()
    for message, receipt in responses:
        if message.usage and receipt.usage and receipt.usage.cost:
            for kind in _TOKEN_KINDS:
                tokens[kind] += max(0, getattr(message.usage, kind) or 0)
                paid[kind] += max(0, getattr(receipt.usage.cost, kind) or 0)
    rates = {kind: round(1e6 * paid[kind] / count, 6) for kind, count in tokens.items() if count}
    if not rates.get("input") and not rates.get("cache_write"):
        return None
    rates.setdefault("input", rates.get("cache_write", 0))
    rates.setdefault("cache_read", rates["input"])  # With no read recorded, there was no cache.
    return Rates(**rates)


def from_line(line: bytes) -> Raw:
    """Reads every field. The standard json module is used because it carries lone surrogates through."""
    return dict(json.loads(line.decode(errors="replace")))


def to_line(entry: Raw) -> bytes:
    return json.dumps(entry, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace") + b"\n"


def numbered_id(index: int) -> str:
    """pi draws random ids for entries that have none. These are the same on every run."""
    return f"{index:08x}"


def _migrated(line: bytes, index: int, version: int) -> bytes:
    """Returns an entry's line as pi rewrites it on opening an older file. `index` counts the header as 0."""
    entry = from_line(line)
    if version < 2:
        entry |= {"id": numbered_id(index), "parentId": numbered_id(index - 1) if index > 1 else None}
        if isinstance(kept := entry.pop("firstKeptEntryIndex", None), int) and kept:
            entry["firstKeptEntryId"] = numbered_id(kept)
    if isinstance(message := entry.get("message"), dict) and message.get("role") == "hookMessage":
        message["role"] = "custom"
    return to_line(entry)
