"""Hides a session's secrets from a reader, also where they are quoted without what gave them away."""

import re
from collections.abc import Iterable, Iterator

from jev_tidy.context.messages import shown_text
from jev_tidy.jev.looks import Span, is_called_a_hash, password_like_words
from jev_tidy.jev.redaction import masked, secrets_in
from jev_tidy_protocol.entries import Message

_WORDS = (re.compile(r"(?a)\w++(?:[./-]++\w++)*+"), re.compile(r"(?a)\b\w++(?:[!#$%&*@^+./-]++\w++)++"))
"""As a name ends, and as a password with symbols does."""
_JOINED = re.compile(r"[\w./-]*+")
_LEAST_CHARS = 6
_END_CHARS = (4, 5, 6)
"""A shortened word is known by this much of its other end."""


class KnownSecrets:
    def __init__(self) -> None:
        self._words: set[str] = set()
        self._ends: set[str] = set()

    def learn_from(self, messages: Iterable[Message | None]) -> None:
        for message in filter(None, messages):
            self.learn(shown_text(message), typed=message.role != "toolResult")

    def learn(self, text: str, typed: bool = True) -> None:
        """Looks count only in what was `typed`: outputs are full of hashes and ids."""
        for start, end in (*secrets_in(text), *(password_like_words(text) if typed else ())):
            # What is joined to its front, as in admin/secret, makes one word with it.
            joined = _JOINED.findall(text[max(0, start - 200) : start][::-1])[0]
            for word in {
                it for form in _WORDS for at in (start, start - len(joined)) for it in form.findall(text, at, end)
            }:
                self._words.add(word)
                self._ends.update(part for n in _END_CHARS for part in (f"{word[:n]}…", f"…{word[-n:]}"))

    def holds(self, name: str) -> bool:
        """A name starts with a letter, so it may be only the end of a secret."""
        return name in self._words or f"…{name[-_LEAST_CHARS:]}" in self._ends

    def hide(self, text: str) -> str:
        """Every line keeps its number."""
        return masked(text, [*secrets_in(text), *(self._repeated(text) if self._words else ())], keep_lines=True)

    def _repeated(self, text: str) -> Iterator[Span]:
        """A word without a digit is an ordinary one, even if some secret holds it."""
        for match in (match for form in _WORDS for match in form.finditer(text)):
            word, (start, end) = match[0], match.span()
            if word in self._words and len(word) >= _LEAST_CHARS and re.search(r"\d\D|\D\d", word):
                if not (len(word) == 40 and is_called_a_hash(text, start)):
                    yield start, end
            elif (text.startswith("…", end) and f"{word[:_LEAST_CHARS]}…" in self._ends) or (
                text.endswith("…", 0, start) and f"…{word[-_LEAST_CHARS:]}" in self._ends
            ):
                yield start, end
