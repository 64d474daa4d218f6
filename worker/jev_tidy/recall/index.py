"""Keeps the texts of recordings in SQLite, whose FTS5 stems and ranks their passages."""

import hashlib
import os
import re
import sqlite3
import sys
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from functools import lru_cache
from heapq import merge
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from jev_tidy.context.texts import Origin, Text
from jev_tidy_protocol.entries import Block, Message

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
_COLOUR = re.compile(r"\x1b\[[\d;?]*[A-Za-z]")
_HASH_START = re.compile(r"\b(?=[a-f]*\d)[\da-f]{6,}$", re.IGNORECASE)
_ABOUT_AS_WELL = 0.8
"""A passage with this share of another's score matches about as well."""
_MOST_ROWS = 1000
_WRITE_S = 0.1
"""Other workers wait meanwhile."""
_VERSION = 1
"""Raise it with any change to what is stored, or to how a text is divided into words."""
_PART_BITS = 20
"""A passage's row is its text's row, followed by its number in that text."""
_TABLES = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS recordings(file PRIMARY KEY, about);
CREATE TABLE IF NOT EXISTS texts(
    row INTEGER PRIMARY KEY AUTOINCREMENT, file, digest, id, time, weight, place, next_id, was_rerun);
CREATE INDEX IF NOT EXISTS ids ON texts(file, id);
CREATE TABLE IF NOT EXISTS bodies(row INTEGER PRIMARY KEY, json);
CREATE TABLE IF NOT EXISTS unpurged(row);
CREATE VIRTUAL TABLE IF NOT EXISTS passages USING fts5(words, parts, content='', tokenize=porter);
PRAGMA user_version = {_VERSION};
COMMIT;
"""
_STORED = msgspec.json.Decoder(tuple[str, str | float | None, Message | None, Block | None])


class Passage(msgspec.Struct, frozen=True, gc=False):
    of: Text
    text: str
    following: str = ""
    """After someone's words, the start of the next message."""


def index_file() -> Path:
    folder = Path(os.environ.get("XDG_CACHE_HOME", ""))
    if not folder.is_absolute():
        usual = {"darwin": "~/Library/Caches", "win32": os.environ.get("LOCALAPPDATA")}.get(sys.platform)
        folder = Path(os.path.expanduser(usual or "~/.cache"))  # noqa: PTH111
    return folder / "jev-tidy" / "index.sqlite"


class Index:
    """No lock is held across a `yield`, so any work may be left there. Methods raise sqlite3.Error."""

    def __init__(self, file: Path | None = None) -> None:
        if file:
            file.parent.mkdir(0o700, parents=True, exist_ok=True)
            os.close(os.open(file, os.O_CREAT, 0o600))  # SQLite gives a journal the mode of its database.
        self._database = sqlite3.connect(file or ":memory:", timeout=2 * _WRITE_S)
        self._run = self._database.execute
        self._database.executescript("PRAGMA secure_delete = ON; PRAGMA temp_store = MEMORY")
        (version,) = self._run("PRAGMA user_version").fetchone()
        if not version:
            self._database.executescript(_TABLES)
        elif version != _VERSION:
            self.close()
            raise sqlite3.DatabaseError("it is of another version")

    def close(self) -> None:
        self._database.close()

    def recordings(self) -> dict[Path, bytes]:
        """Returns what `update` was told about each, which is empty until it has finished."""
        return {Path(os.fsdecode(file)): about for file, about in self._run("SELECT * FROM recordings")}

    def update(self, file: Path, texts: Sequence[Text], about: bytes | None = b"") -> Generator[None, None, None]:
        """Adds and removes only what differs, and pauses between writes. With no `about` the file is gone."""
        name = bytes(file)
        wanted = {hashlib.sha256(_stored(text)).digest()[:16]: (at, text) for at, text in enumerate(texts)}
        while True:
            with self._database:
                self._run("REPLACE INTO recordings VALUES (?, x'')", [name])
                if not self._write_some(name, wanted):
                    self._run("UPDATE recordings SET about = ? WHERE file = ?", [about, name])
                    self._run("DELETE FROM recordings WHERE about IS NULL")
                    return
            yield

    def _write_some(self, file: bytes, wanted: dict[bytes, tuple[int, Text]]) -> int:
        """Returns how many texts are left. Another worker may have done some since the last time."""
        rows = self._run("SELECT digest, row, place, next_id, was_rerun FROM texts WHERE file = ?", [file])
        held = {digest: rest for digest, *rest in rows}
        changed = [digest for digest in held if digest not in wanted]
        changed += (key for key, (at, it) in wanted.items() if held.get(key, [])[1:] != [at, it.next_id, it.was_rerun])
        until = time.monotonic() + _WRITE_S
        for done, digest in enumerate(changed, 1):
            if digest in wanted:
                at, text = wanted[digest]
                row = held[digest][0] if digest in held else self._add(file, digest, text)
                links = [at, text.next_id, text.was_rerun, row]
                self._run("UPDATE texts SET place = ?, next_id = ?, was_rerun = ? WHERE row = ?", links)
            else:
                self._remove(held[digest][0])
            if time.monotonic() > until:
                return len(changed) - done
        return 0

    def _add(self, file: bytes, digest: bytes, text: Text) -> int:
        facts = [file, digest, text.id, text.time_s, _SPOKEN_WEIGHT if text.is_spoken else 1]
        row = (
            self._run("INSERT INTO texts(file, digest, id, time, weight) VALUES (?, ?, ?, ?, ?)", facts).lastrowid or 0
        )
        self._run("INSERT INTO bodies VALUES (?, ?)", [row, _stored(text).decode()])
        self._database.executemany("INSERT INTO passages(rowid, words, parts) VALUES (?, ?, ?)", _words(row, text))
        return row

    def _remove(self, row: int) -> None:
        words = _words(row, self._texts("row = ?", row)[0])
        self._database.executemany(
            "INSERT INTO passages(passages, rowid, words, parts) VALUES ('delete', ?, ?, ?)", words
        )
        self._run("DELETE FROM texts WHERE row = ?", [row])
        self._run("DELETE FROM bodies WHERE row = ?", [row])
        self._run("INSERT INTO unpurged VALUES (?)", [row])

    def purge(self) -> Generator[None, None, None]:
        """FTS5 keeps the words of a removed text until all its segments are merged, which this does in steps."""
        while self._run("SELECT * FROM unpurged LIMIT 1").fetchall():
            with self._database:
                before = self._database.total_changes
                self._run("INSERT INTO passages(passages, rank) VALUES ('merge', -200)")
                if self._database.total_changes - before < 2:
                    self._run("DELETE FROM unpurged")
            yield

    def texts(self, file: Path, text_id: str | None = None) -> list[Text]:
        """Returns a recording's texts in order, or only the one with this id."""
        if text_id is None:
            return self._texts("file = ? ORDER BY place", bytes(file))
        return self._texts("file = ? AND id = ?", bytes(file), text_id)

    def _texts(self, condition: str, *values: object) -> list[Text]:
        found = []
        rows = self._run(
            f"SELECT file, json, next_id, was_rerun FROM texts JOIN bodies USING (row) WHERE {condition}", values
        )
        for file, json, next_id, was_rerun in rows:
            text_id, timestamp, message, call = _STORED.decode(json)
            origin = Origin(file=Path(os.fsdecode(file)))
            found.append(Text(text_id, origin, timestamp, message, call, str, next_id, bool(was_rerun)))
        return found

    def ranked(self, query: str, files: Iterable[Path], since: float = 0) -> Iterator[tuple[int, float, Passage]]:
        """Yields passages, some twice, by step and cost: the query as typed, its words in a row, then any of them."""
        self._database.create_function("is_wanted", 1, set(map(bytes, files)).__contains__)
        typed = query.strip().lower()

        @lru_cache(100)
        def divided(row: int) -> list[Passage]:
            return [Passage(text, it) for text in self._texts("row = ?", row) for it in _PASSAGE.findall(text.body)]

        def passages(rows: list[Any]) -> Iterator[tuple[float, Passage]]:
            for cost, row in rows:
                text_row, part = divmod(row, 1 << _PART_BITS)
                yield from ((cost, it) for it in divided(text_row)[part : part + 1])

        in_a_row = self._matching({" ".join(_WORD.findall(form)) for form in (_spaced(query), _parts(query))}, since)
        yield from ((0, cost, it) for cost, it in passages(in_a_row) if typed in it.text.lower())
        yield from ((1, *it) for it in passages(in_a_row))
        any_word = self._matching(_terms(query), since)
        yield from ((2, *it) for it in passages(any_word))
        if typed and not (in_a_row or any_word):  # What is no word, or a part of one, is looked for letter by letter.
            rows = self._run(
                "SELECT row FROM texts CROSS JOIN bodies USING (row) WHERE is_wanted(file) AND time >= ?"
                f" AND instr(lower(json), ?) ORDER BY time DESC, row DESC LIMIT {_MOST_ROWS}",
                [since, msgspec.json.encode(typed).decode()[1:-1]],
            )
            yield from ((3, 0, it) for (row,) in rows.fetchall() for it in divided(row) if typed in it.text.lower())

    def _matching(self, phrases: set[str], since: float) -> list[Any]:
        """Returns the cost and row of the best that hold any phrase. Of those about as good, the newest is first."""
        match = " OR ".join(f'"{it}"*' if _HASH_START.search(it) else f'"{it}"' for it in sorted(phrases))
        rows = self._run(
            "SELECT bm25(passages) * weight AS cost, time, place, passages.rowid FROM passages(?)"
            f" CROSS JOIN texts ON row = passages.rowid >> {_PART_BITS} WHERE is_wanted(file) AND time >= ?"
            f" ORDER BY cost, time DESC, place DESC LIMIT {_MOST_ROWS}",
            [match or '""', since],
        )
        best = float("-inf")
        ordered = []
        for cost, time_s, place, row in rows:
            if cost > best * _ABOUT_AS_WELL:
                best = cost
            ordered.append((best, -time_s, -place, cost, row))
        return [(it[0], it[-1]) for it in sorted(ordered)]


def best_of(
    rankings: Iterable[Iterator[tuple[int, float, Passage]]], allowed: Callable[[Text], Text | None]
) -> Iterator[Passage]:
    """Yields the passages of the texts that are allowed, best first, less those whose lines have all been shown."""
    shown: set[str] = set()
    for _, _, passage in merge(*rankings, key=lambda it: it[:2]):
        lines = set(map(str.strip, passage.text.split("\n"))) - {""}
        if not lines <= shown and (text := allowed(passage.of)):
            shown |= lines
            yield Passage(text, passage.text.strip("\n"))


def masked_passage(passage: Passage, query: str) -> str | None:
    """Returns the passage if masking left it as it was, or else the masked text's best for `query`, if any matches."""
    masked_body = passage.of.hide(passage.of.body)
    if passage.text in masked_body:
        return passage.text
    index = Index()
    list(index.update(Path(), [replace(passage.of, message=Message("custom", masked_body))]))
    return next((best.text.strip("\n") for _, _, best in index.ranked(query, [Path()])), None)


def _stored(text: Text) -> bytes:
    """The model's message is kept without its thinking and its calls."""
    message = Message(text.role, text.body) if text.role == "assistant" else text.message
    return msgspec.json.encode((text.id, text.timestamp, message, text.call))


def _words(row: int, text: Text) -> Iterator[tuple[int, str, str]]:
    """Yields each passage's row and columns. `GitHub` is found as it is written, and by its parts."""
    for at, passage in enumerate(_PASSAGE.findall(text.body), row << _PART_BITS):
        plain = _COLOUR.sub("", passage)
        yield at, _spaced(plain), _parts(" ".join(_HUMPED.findall(plain)))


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
