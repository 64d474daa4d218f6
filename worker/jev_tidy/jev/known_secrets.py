"""Hides a session's secrets from a reader, also where they are quoted without what gave them away."""

import re
from collections.abc import Iterable
from itertools import accumulate

from jev_tidy.context.messages import shown_text
from jev_tidy.jev.looks import Span
from jev_tidy.jev.redaction import masked, secrets_in
from jev_tidy_protocol.entries import Message

_LEAST_CHARS = 6
_KNOWN_BY_CHARS = 64
"""A longer secret is known by its start, which keeps the time linear."""
_START = re.compile(r"(?<![A-Za-z0-9])\S")
_NUMBERED_PART = re.compile(r"(?<![^\s;=/:])(?=[^\s;=/:]*?\d)[^\s;=/:]++")
"""A line of a private key, one cookie of several, or the password in admin/Winter2024 may recur alone."""
_ORDINARY = re.compile(r"(?i)[a-z_.-]*(?:key|token|secret|password|test|example|:)s?|string|\W*")
"""Such a value is a variable or a stand-in, and means no secret where it recurs."""
_SHORTENED = re.compile(r"(?<![\w-])[\w-]{4,}+…|…[\w-]{4,}+")


def _secrets_in(text: str, typed: bool = False) -> list[Span]:
    """What follows Go's `--- PASS:` is the name of a test."""
    return [span for span in secrets_in(text, typed) if not text.endswith("--- PASS: Test", 0, span[0] + len("Test"))]


class KnownSecrets:
    def __init__(self) -> None:
        self._sizes: dict[str, int] = {}
        """Each secret has its start as the key."""
        self._ends: set[str] = set()

    def learn_from(self, messages: Iterable[Message | None]) -> None:
        for message in filter(None, messages):
            self.learn(shown_text(message), typed=message.role != "toolResult")

    def learn(self, text: str, typed: bool = True) -> None:
        """Looks count only in what was `typed`: outputs are full of hashes and ids."""
        self.learn_at(text, _secrets_in(text, typed))

    def learn_at(self, text: str, spans: Iterable[Span]) -> None:
        for start, end in spans:
            value = text[start:end]
            for word in (value, *_NUMBERED_PART.findall(value)):
                if len(word) >= _LEAST_CHARS and not _ORDINARY.fullmatch(word):
                    self._sizes[word[:_KNOWN_BY_CHARS]] = len(word)
                    self._ends.update(part for n in (4, 5, 6) for part in (f"{word[:n]}…", f"…{word[-n:]}"))

    def holds(self, name: str) -> bool:
        """A name starts with a letter and ends at a symbol, so it may be only one end of a secret."""
        return f"{name[:_LEAST_CHARS]}…" in self._ends or f"…{name[-_LEAST_CHARS:]}" in self._ends

    def hide(self, text: str) -> str:
        """Every line keeps its number."""
        spans = _secrets_in(text)
        spans += (word.span() for word in _SHORTENED.finditer(text) if self.holds(word[0].strip("…")))
        for start in map(re.Match.start, _START.finditer(text)):
            opening = text[start : start + _KNOWN_BY_CHARS]
            if f"{opening[:_LEAST_CHARS]}…" in self._ends:
                spans += ((start, start + self._sizes[part]) for part in accumulate(opening) if part in self._sizes)
        return masked(text, spans, keep_lines=True)
