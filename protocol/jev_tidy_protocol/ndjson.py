"""NDJSON framing: bytes in, structs out, with no I/O."""

import codecs
import itertools
import re
from collections.abc import Iterator
from typing import TypeVar, get_args

import msgspec

from jev_tidy_protocol.entries import Entry
from jev_tidy_protocol.events import Entries, Event

MAX_LINE_BYTES = 64 * 2**20
"""Images are inline; pi scales each to under 5 MB."""
MAX_DEPTH = 500
"""Real entries nest about ten deep; this stays inside Python's recursion limit."""

T = TypeVar("T")


class BadLine(Exception):
    """A line that cannot be read. The message completes "line N ..." and never quotes the line."""


class PastLimit(BadLine):
    """A line past the limit of size or nesting."""


class WrongShape(BadLine):
    """Valid JSON that is not what was expected."""


class LineSplitter:
    """Splits on LF alone, since U+2028 occurs inside strings. An overlong line is reported at once and not stored."""

    def __init__(self) -> None:
        self._number = 0
        self._parts: list[bytes] = []
        self._size = 0

    def feed(self, chunk: bytes) -> Iterator[tuple[int, bytes | PastLimit]]:
        """The numbered lines that `chunk` completes, blank ones left out. An empty chunk ends the input."""
        start = 0
        while (end := chunk.find(b"\n", start)) >= 0:
            line = chunk[start:end]
            start = end + 1
            if self._size or len(line) > MAX_LINE_BYTES:
                yield from self._store(line)
                line, self._parts, self._size = b"".join(self._parts), [], 0
            self._number += 1
            if self._number == 1:
                line = line.removeprefix(codecs.BOM_UTF8)
            if line and not line.isspace():
                yield self._number, line
        yield from self._store(chunk[start:]) if chunk else self.feed(b"\n")

    def _store(self, part: bytes) -> Iterator[tuple[int, PastLimit]]:
        fitted = self._size <= MAX_LINE_BYTES
        self._size += len(part)
        if self._size <= MAX_LINE_BYTES:
            self._parts += [part] if part else []
        elif fitted:
            self._parts = []
            yield self._number + 1, PastLimit(f"is longer than the limit of {MAX_LINE_BYTES // 2**20} MiB")


_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))
_NOT_OPENING = bytes(set(range(256)) - set(b"[{"))
_STRING = re.compile(rb'"[^"]*"?')
_ESCAPE = re.compile(r"(\\\\|\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w)|\\u[dD][89a-fA-F]\w\w")


def _too_deep(line: bytes) -> bool:
    if len(line) <= MAX_DEPTH or len(line.translate(None, _NOT_OPENING)) <= MAX_DEPTH:
        return False
    marks = line.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _NOT_STRUCTURE)
    brackets = _STRING.sub(b"", marks.replace(b'""', b""))
    return any(depth > MAX_DEPTH for depth in itertools.accumulate(1 if mark in b"[{" else -1 for mark in brackets))


def well_formed(line: bytes) -> str:
    """pi can write lone surrogates, which msgspec refuses. U+FFFD stands in, at the same UTF-16 length."""
    return _ESCAPE.sub(lambda match: match[1] or "\ufffd", line.decode(errors="replace"))


def decode(decoder: msgspec.json.Decoder[T], line: bytes | PastLimit) -> T:
    """Raises BadLine."""
    if isinstance(line, PastLimit):
        raise line
    if _too_deep(line):
        raise PastLimit(f"is nested deeper than the limit of {MAX_DEPTH} levels")
    try:
        try:
            return decoder.decode(line)
        except (msgspec.DecodeError, UnicodeDecodeError):
            return decoder.decode(well_formed(line))
    except msgspec.ValidationError as error:
        where = re.search(r" at `[^`]*`$|field `\w+`$", str(error))
        raise WrongShape(f"has an unexpected shape ({where[0].strip() if where else 'not an object'})") from None
    except msgspec.DecodeError:
        raise BadLine("is not valid JSON") from None


class _Link(msgspec.Struct, rename="camel"):
    type: str
    id: str = ""
    parent_id: str | None = None


class _Envelope(msgspec.Struct):
    type: str
    entries: msgspec.Raw = msgspec.Raw(b"null")


_ENTRY = msgspec.json.Decoder(Entry)
_LINK = msgspec.json.Decoder(_Link)
_EVENT: msgspec.json.Decoder[Event] = msgspec.json.Decoder(Event)
_ENVELOPE = msgspec.json.Decoder(_Envelope)
_RAW_LIST = msgspec.json.Decoder(list[msgspec.Raw])
_EVENT_TYPES = {event.__struct_config__.tag for event in get_args(Event)}
_ENCODER = msgspec.json.Encoder()


def decode_entry(line: bytes | PastLimit) -> Entry:
    """An entry of a shape unknown here keeps its place in the tree and is otherwise left alone."""
    try:
        return decode(_ENTRY, line)
    except WrongShape:
        link = decode(_LINK, line)
        return Entry("unknown", link.id, link.parent_id)


def decode_event(line: bytes | PastLimit) -> Event | None:
    """None for an event type that this version does not know."""
    try:
        return decode(_EVENT, line)
    except WrongShape:
        envelope = decode(_ENVELOPE, line)
        if envelope.type == "entries":
            return Entries(tuple(decode_entry(bytes(raw)) for raw in decode(_RAW_LIST, bytes(envelope.entries))))
        if envelope.type in _EVENT_TYPES:
            raise
        return None


def encode(value: object) -> bytes:
    return _ENCODER.encode_lines([value])
