"""Finds passages by their words. SQLite's FTS5 stems and ranks them, in memory."""

import re
import sqlite3
from collections.abc import Iterator, Sequence, Set
from itertools import count
from pathlib import Path

import msgspec
from msgspec.structs import replace

from jev_tidy.context.texts import Text
from jev_tidy_protocol.entries import Message

_PASSAGE = re.compile(r".{1,800}\Z|.{400,800}\n|.{400,800}[.?!。]\s|.{400,800}\W|.{800}", re.DOTALL)
"""About a paragraph. It ends with a line, a sentence or a word, where it can."""
_SPOKEN_WEIGHT = 1.5
"""The user's and the model's words hold most of what cannot be had again."""
_UNSPACED = r"[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]"
"""Scripts with no spaces between words, or with endings that are written on. Each character counts as a word."""
_HUMP = re.compile(r"(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_HUMPED = re.compile(r"\b(?=\w*?(?:[a-z\d][A-Z]|[A-Z]{2}[a-z]))\w+")
_WORD = re.compile(r"(?:[^\W_]|[\u0300-\u1fff])+")
"""Letters, digits and the marks that scripts combine with them, so that no query can hold an operator."""


class Passage(msgspec.Struct, frozen=True, gc=False):
    of: Text
    text: str
    weight: float = 1


class Index:
    def __init__(self) -> None:
        self._database = sqlite3.connect(":memory:")
        # `GitHub` is found as it is written, and by its parts.
        self._database.execute("CREATE VIRTUAL TABLE passages USING fts5(words, parts, content='', tokenize=porter)")
        self._passages: dict[int, Passage] = {}
        """By row. The table keeps no text, so a row that is not here can never be shown."""
        self._rows: dict[tuple[Path | None, str], tuple[Text, list[int]]] = {}
        self._numbers = count(1)

    def update(self, texts: Sequence[Text]) -> Iterator[float]:
        """Makes it hold `texts` and no others. Yields the share that is done, and may be left at any point."""
        wanted = {(text.origin.file, text.id): text for text in texts}
        for key in [key for key, (text, _) in self._rows.items() if wanted.get(key) != text]:
            for row in self._rows.pop(key)[1]:
                del self._passages[row]
        missing = [(key, text) for key, text in wanted.items() if key not in self._rows]
        for done, (key, text) in enumerate(missing, 1):
            weight = _SPOKEN_WEIGHT if text.role in ("user", "assistant") else 1
            passages = {next(self._numbers): Passage(text, part, weight) for part in _PASSAGE.findall(text.body)}
            rows = ((row, _spaced(it.text), _parts(" ".join(_HUMPED.findall(it.text)))) for row, it in passages.items())
            self._database.executemany("INSERT INTO passages(rowid, words, parts) VALUES (?, ?, ?)", rows)
            self._passages |= passages
            self._rows[key] = text, list(passages)
            yield done / len(missing)

    def find(self, query: str, within: Set[str] | None = None) -> Iterator[Passage]:
        """Yields the best first: the query as typed, then its words in a row, then any of them."""
        shown: set[str] = set()
        for passage in map(self._passages.__getitem__, self._ranked(query)):
            lines = set(map(str.strip, passage.text.split("\n"))) - {""}
            if not lines <= shown and (within is None or passage.of.id in within):
                shown |= lines
                yield replace(passage, text=passage.text.strip("\n"))

    def _ranked(self, query: str) -> Iterator[int]:
        """Yields rows, some of them twice. Each step is taken only if those before it gave too few."""
        typed, passages = query.strip().lower(), self._passages
        in_a_row = self._matching({" ".join(_WORD.findall(form)) for form in (_spaced(query), _parts(query))})
        yield from (row for row in in_a_row if typed in passages[row].text.lower())
        yield from in_a_row
        yield from (any_word := self._matching(_terms(query)))
        if typed and not (in_a_row or any_word):  # What is no word, or a part of one, is looked for letter by letter.
            yield from (row for row, passage in reversed(passages.items()) if typed in passage.text.lower())

    def _matching(self, phrases: Set[str]) -> list[int]:
        """Returns the rows that hold any of `phrases`: the best first, and among equals the newest."""
        match = " OR ".join(f'"{phrase}"' for phrase in sorted(phrases)) or '""'
        found = self._database.execute("SELECT rowid, -bm25(passages) FROM passages(?)", [match])
        scored = ((score * it.weight, row) for row, score in found if (it := self._passages.get(row)))
        return [row for _, row in sorted(scored, reverse=True)]


def masked_passage(passage: Passage, query: str) -> str | None:
    """Returns the passage if masking left it as it was, or else the masked text's best for `query`, if any matches."""
    masked_body = passage.of.hide(passage.of.body)
    if passage.text in masked_body:
        return passage.text
    index = Index()
    list(index.update([replace(passage.of, message=Message("custom", masked_body))]))
    return next((best.text for best in index.find(query)), None)


def _terms(query: str) -> set[str]:
    """Returns each word, each name such as `parseDate` or `a/b.ts` by its parts, and unspaced text in pairs."""
    spaced = re.sub(f"{_UNSPACED}+", " ", query)
    names = {" ".join(_WORD.findall(_parts(name))) for name in spaced.split()}
    runs = re.findall(f"{_UNSPACED}+", query)
    pairs = {" ".join(run[at : at + 2]) for run in runs for at in range(max(1, len(run) - 1))}
    return {term.lower() for term in (*_WORD.findall(spaced), *names, *pairs)}


def _spaced(text: str) -> str:
    return text if text.isascii() else re.sub(_UNSPACED, r" \g<0> ", text)


def _parts(text: str) -> str:
    return _HUMP.sub(" ", _spaced(text))
