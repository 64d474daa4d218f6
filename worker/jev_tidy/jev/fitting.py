"""Packs an inquiry into requests that are within a route's limits. Pure."""

import re
import string
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import astuple, replace

from jev_tidy.jev.inquiry import Inquiry, Subject
from jev_tidy.jev.redaction import MARK, MAX_DEPTH, TOO_DEEP
from jev_tidy.jev.route import Limits

SHORTENED = " […] "
_OVERHEAD_TOKENS = 300
"""Jev bills 250 to 300 tokens for a request beyond its text."""
_OVERHEAD_BYTES = 300
"""The envelope and the model's name."""
_SHORTEST_CHARS = 16
"""Below this a string says nothing."""
SHORTEST_KEY_CHARS = 8
"""A shorter key is a placeholder, and would match ordinary words."""
_SUBJECT = re.compile(r"`subject(?=[`.\[])")
_SURROGATE = re.compile(r"[\ud800-\udfff]")


class Size(NamedTuple):
    """What something takes of each of a route's limits."""

    state_tokens: int = 0
    request_tokens: int = 0
    questions: int = 0
    body_bytes: int = 0
    longest_question_tokens: int = 0
    """It counts against the limit on the state."""

    def plus(self, other: "Size", times: int = 1) -> "Size":
        total = Size(*(mine + times * theirs for mine, theirs in zip(self, other, strict=True)))
        return total._replace(longest_question_tokens=max(self.longest_question_tokens, other.longest_question_tokens))

    def within(self, room: "Size") -> bool:
        return (
            self.state_tokens + self.longest_question_tokens <= room.state_tokens
            and self.request_tokens <= room.request_tokens
            and self.questions <= room.questions
            and self.body_bytes <= room.body_bytes
        )

    def halved(self) -> "Size":
        return Size(self.state_tokens // 2, self.request_tokens // 2, self.questions, self.body_bytes // 2)


class SentSubject(msgspec.Struct, frozen=True):
    """A subject as it is sent. `key` names its evidence in the state."""

    key: str
    subject: Subject
    questions: dict[str, Any]
    size: Size


class Batch(msgspec.Struct, frozen=True):
    """One request."""

    state: dict[str, Any]
    lean_state: dict[str, Any]
    items: tuple[SentSubject, ...] = ()
    halvings: int = 0
    """How often it was found too large on the way here."""

    def body(self, model: str) -> bytes:
        state = {**self.state, "candidates": {item.key: item.subject.evidence for item in self.items}}
        questions = {name: question for item in self.items for name, question in item.questions.items()}
        return msgspec.json.encode({"model": model, "state": state, "questions": questions})

    def holding(self, items: Sequence[SentSubject]) -> "Batch":
        return replace(self, items=tuple(items))

    def lean(self) -> "Batch":
        return replace(self, state=self.lean_state)

    def split(self, ways: int) -> list["Batch"]:
        count = len(self.items)
        parts = (self.items[count * part // ways : count * (part + 1) // ways] for part in range(ways))
        return [self.holding(part) for part in parts if part]


def pack(inquiry: Inquiry, limits: Limits, key: str | None = None) -> Iterator[Batch]:
    """Yields as few requests as keep the subjects in order. `key` is taken out of every string."""
    room = Size(
        min(limits.state_tokens, inquiry.max_state_tokens or limits.state_tokens) - _OVERHEAD_TOKENS,
        min(limits.request_tokens, inquiry.max_request_tokens or limits.request_tokens) - _OVERHEAD_TOKENS,
        limits.questions,
        limits.body_bytes - _OVERHEAD_BYTES,
    )

    def clean(text: str) -> str:
        return without_key(text if text.isascii() else _SURROGATE.sub("\ufffd", text), key)

    # The state is paid for in every request, so it gets half of one at most.
    lean = _shortened_state(map_strings(inquiry.lean_state, clean), room.halved()) or {}
    state = map_strings(inquiry.state, clean)
    empty = Batch(state if _size(state).within(room.halved()) else lean, lean)
    free = room.plus(_size(empty.state), -1)
    lean_free = room.plus(_size(lean), -1)

    items: list[SentSubject] = []
    used = Size()
    for number, subject in enumerate(inquiry.subjects):
        if not subject.questions:
            continue
        evidence = map_strings(subject.evidence, clean)
        questions = tuple(type(asked)(*map(clean, astuple(asked))) for asked in subject.questions)
        whole = make_item(f"c{number}", Subject(subject.id, clean(subject.label), evidence, questions, subject.whole))
        item = _fitted(whole, free)
        if item is None:
            if item := _fitted(whole, lean_free):
                yield empty.lean().holding([item])
            continue
        if not used.plus(item.size).within(free):
            yield empty.holding(items)
            items = []
            used = Size()
        items.append(item)
        used = used.plus(item.size)
    if items:
        yield empty.holding(items)


def smaller(batch: Batch) -> list[Batch]:
    """Returns what to send in place of a request that was too large: its larger part is halved, if it can be."""
    state_size = _size(batch.state)
    if state_size.request_tokens > sum(item.size.request_tokens for item in batch.items):
        if batch.state != batch.lean_state:
            return [batch.lean()]
        if state := _shortened_state(batch.state, state_size.halved()):
            return [replace(batch, state=state, lean_state=state)]
    if len(batch.items) > 1:
        return batch.split(2)
    (item,) = batch.items
    half = item.size.plus(_size(item.subject.evidence).halved(), -1)
    if shorter := _fitted(item, half._replace(state_tokens=half.state_tokens + half.longest_question_tokens)):
        return [batch.holding([shorter])]
    return [batch.lean()] if batch.state != batch.lean_state else []


def make_item(key: str, subject: Subject) -> SentSubject:
    """Jev never sees a question's id, and is weak at following references, so the words name the evidence outright."""
    path = f"`candidates.{key}"
    questions = {
        f"{key}_{number}": {
            "type": "noul",
            "instructions": f"About {path}` ({subject.label}): {_SUBJECT.sub(path, question.text)}",
            "criteria": {"true": _SUBJECT.sub(path, question.true), "false": _SUBJECT.sub(path, question.false)},
        }
        for number, question in enumerate(subject.questions)
    }
    size = _size({key: subject.evidence})
    for name, question in questions.items():
        asked = _size({name: question})
        size = size.plus(asked._replace(state_tokens=0, questions=1, longest_question_tokens=asked.state_tokens))
    return SentSubject(key, subject, questions, size)


def without_key(text: str, key: str | None) -> str:
    return text.replace(key, MARK) if key and len(key) >= SHORTEST_KEY_CHARS else text


def map_strings(value: Any, change: Callable[[str], str], depth_left: int = MAX_DEPTH) -> Any:
    """Returns a copy of a JSON value with every string changed, names too."""
    if isinstance(value, str):
        return change(value)
    if not isinstance(value, dict | list | tuple):
        return value
    if not depth_left:
        return TOO_DEEP
    if isinstance(value, dict):
        return {change(str(name)): map_strings(item, change, depth_left - 1) for name, item in value.items()}
    return [map_strings(item, change, depth_left - 1) for item in value]


def _size(value: Any) -> Size:
    encoded = msgspec.json.encode(value)
    tokens = estimate_tokens(encoded)
    return Size(tokens, tokens, 0, len(encoded))


def _fitted(item: SentSubject, room: Size) -> SentSubject | None:
    if item.size.within(room):
        return item
    if item.subject.whole:
        return None
    for chars in _lengths(room):
        label, evidence = _shortened(item.subject.label, chars), _shortened(item.subject.evidence, chars)
        item = make_item(item.key, replace(item.subject, label=label, evidence=evidence))
        if item.size.within(room):
            return item
    return None


def _shortened_state(state: dict[str, Any], room: Size) -> dict[str, Any] | None:
    ever_shorter = accumulate(_lengths(room), _shortened, initial=state)
    return next((each for each in ever_shorter if _size(each).within(room)), None)


def _lengths(room: Size) -> Iterator[int]:
    """Yields falling caps on the length of a string, from the most that could fit."""
    chars = min(4 * room.state_tokens, room.body_bytes)
    while chars >= _SHORTEST_CHARS:
        yield chars
        chars = chars * 2 // 3


def _shortened(value: Any, chars: int) -> Any:
    """Keeps the start and the end of each long string, and of each long list."""
    if isinstance(value, dict):
        return {name: _shortened(item, chars) for name, item in value.items()}
    if isinstance(value, list):
        kept = value if len(value) <= chars else [*value[: chars // 2], SHORTENED, *value[-chars // 3 :]]
        return [_shortened(item, chars) for item in kept]
    if isinstance(value, str) and len(value) > chars:
        tail = chars // 3
        return value[: chars - tail - len(SHORTENED)] + SHORTENED + value[-tail:]
    return value


_ALPHANUMERIC = bytes.maketrans((string.ascii_letters + string.digits).encode(), b"a" * 26 + b"A" * 26 + b"0" * 10)
_CLASSES = re.sub(rb"[^aA0 ]", b".", _ALPHANUMERIC[:128]).ljust(256, b"^")
"""It turns each byte into the sign of its class."""

# Reported characters a token: English 3.9, TypeScript 3.5, JSON 2.2, Chinese and Japanese 1.0. A token ends where
# the class of character changes, which is what makes hex and base64 dense. "^" is one byte of a non-ASCII character.
_TOKENS = {
    b"a": 0.19,
    b"A": 0.7,
    b"0": 0.5,
    b".": 0.75,
    b"^": 0.42,
    b" ": 0.13,
    b" a": 0.55,
    b" A": 0.3,
    b" 0": 1.0,
    b" ^": 0.8,
    b".a": 0.6,
    b".0": 0.5,
    b"0a": 0.8,
    b"0A": 0.6,
    b"a0": 0.6,
    b"A0": 0.6,
    b"aA": 1.0,
}


def estimate_tokens(utf8: bytes) -> int:
    """Errs on the high side of Jev's count. There is no public tokenizer."""
    classes = utf8.translate(_CLASSES)
    return 1 + int(sum(classes.count(run) * tokens for run, tokens in _TOKENS.items()))
