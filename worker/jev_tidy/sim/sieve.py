"""Tells without a search that a name is in none of many texts, in a fixed amount of memory."""

import re
from collections.abc import Iterator

_SHORT, _LONG = 6, 12
"""The lengths of the stretches that are marked. A name that is new is often made of short ones that are not."""
_RUN = re.compile(rf"[\w./-]{{{_SHORT},}}")
_MARKS = 2**22
_MOST_WORDS = 30_000


class Sieve:
    def __init__(self) -> None:
        self._marks = bytearray(_MARKS)
        self._words: set[str] = set()
        """Some that are marked already."""

    def add(self, text: str) -> None:
        words = set(text.split()) - self._words
        runs = set(_RUN.findall(" ".join(words))) - self._words
        for run in runs:
            for place in _places(run):
                self._marks[place] = 1
        if len(self._words) > _MOST_WORDS:
            self._words.clear()
        self._words.update(words, runs)

    def may_hold(self, text: str) -> bool:
        """Never false of a part of a text that was added."""
        return all(self._marks[place] for run in _RUN.findall(text) for place in _places(run))


def _places(run: str) -> Iterator[int]:
    return (hash(run[at : at + size]) % _MARKS for size in (_LONG, _SHORT) for at in range(len(run) - size + 1))
