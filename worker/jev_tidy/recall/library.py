"""Searches the present session and the given recordings together. Only what still exists is found."""

import sqlite3
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, suppress
from functools import cache, cached_property
from itertools import accumulate, islice
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from jev_tidy.context.actions import is_recall
from jev_tidy.context.branch import Branch
from jev_tidy.context.messages import first_line, local_time, own_words
from jev_tidy.context.texts import Origin, Text, linked, texts_of
from jev_tidy.formats.files import Stamp, name_of, stamp_of
from jev_tidy.recall import shelf
from jev_tidy.recall.index import Index, Passage, best_of, index_file, masked_passage
from jev_tidy.recall.shelf import Card
from jev_tidy_protocol.events import Search
from jev_tidy_protocol.marks import CALL_SUFFIX
from jev_tidy_protocol.replies import Found, Hit

MOST_BYTES = 2_000_000_000
"""Of the recordings in one search."""
_MOST_BYTES_IN_MEMORY = 250_000_000
"""Where the index cannot be written."""
_MOST_HITS = 50
_QUERY_CHARS = 1000
_FOLLOWING_CHARS = 300
_KEY_CHARS = 8
"""A session is named by the end of its file's name, which is random."""
_STEP_S = 0.05
"""The worker does nothing else meanwhile."""
_PATIENCE = 100
"""How many times a search waits for another worker's lock. Any other failure counts as half of them."""
_PRESENT = Path()

T = TypeVar("T")
Steps = Generator[Found, None, T]
"""Slow work, which yields its progress and returns its result."""


class Listed(msgspec.Struct, frozen=True):
    """One session in a list. `first` and `last` are timestamps, as a text has them."""

    key: str
    file: Path
    first: str | float | None
    last: str | float | None
    title: str
    branch: str
    changed_files: list[str]


class Library:
    """`since` is in seconds from the epoch. Secrets in other sessions are masked, unless `unmasked` is set."""

    def __init__(self) -> None:
        self._running: Iterator[Found] | None = None

    @cached_property
    def _present(self) -> Index:
        """What this session alone may find, such as its dropped text, never reaches the disk."""
        return Index()

    @cached_property
    def _spare(self) -> Index:
        return Index()

    def step(self, work: Iterator[Found], resumes: bool) -> Found:
        """Returns the end of `work`, or its progress after one step. With `resumes` the last work goes on instead."""
        if not (resumes and self._running):
            self._running = work
        until = time.monotonic() + _STEP_S
        return next((found for found in self._running if not found.progress or time.monotonic() > until), Found())

    def find(
        self, request: Search, files: Sequence[Path], branch: Branch | None, since: float = 0
    ) -> Steps[tuple[list[Passage], list[str]]]:
        """Returns the best passages, and notes on what was not searched."""
        query = request.query[:_QUERY_CHARS]
        notes = [f"Only the first {_QUERY_CHARS:,} characters of the query count."] if query != request.query else []
        request = replace(request, query=query.encode(errors="replace").decode())

        def work(view: _View) -> Steps[tuple[list[Passage], list[str]]]:
            view.add_present(branch)
            passages = (
                yield from view.opened(request.query) if request.opens else view.best(request, self._present, since)
            )
            return passages, notes + view.notes

        return self._viewing(files, request.file, request.unmasked, work)

    def sessions(self, files: Sequence[Path], since: float = 0, unmasked: bool = False) -> Steps[list[Listed]]:
        """Returns the sessions that hold any text, the latest first."""
        return self._viewing(files, "", unmasked, lambda view: view.listed(since))

    def texts(self, key: str, files: Sequence[Path], own: str = "", unmasked: bool = False) -> Steps[list[Text]]:
        """Returns the texts of the session with this key in order, or with no key those of the file `own`."""
        return self._viewing(files, own, unmasked, lambda view: view.texts(key))

    def _viewing(
        self, files: Sequence[Path], own: str, unmasked: bool, work: Callable[["_View"], Steps[T]]
    ) -> Steps[T]:
        """Returns the result of `work`, by the index on disk if that can be used or rebuilt, and else in memory."""
        paths = [file.absolute() for file in files]
        own_file = Path(own).absolute() if Path(own).absolute() in paths else None

        def attempt(index: Index, most_bytes: int) -> Steps[T]:
            view = _View(index, own_file, unmasked)
            if set(paths) - {own_file}:
                yield from view.catch_up(paths, most_bytes)
            return (yield from work(view))

        patience = _PATIENCE if set(paths) - {own_file} else 0
        while patience > 0:
            try:
                with closing(Index(index_file())) as index:
                    return (yield from attempt(index, MOST_BYTES))
            except (OSError, sqlite3.Error, msgspec.DecodeError) as error:
                code = getattr(error, "sqlite_errorcode", 0) & 0xFF
                patience -= 1 if code == sqlite3.SQLITE_BUSY else _PATIENCE // 2
                if code not in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_READONLY):
                    with suppress(OSError):
                        index_file().unlink()
            yield Found(progress="waiting for the index")
        return (yield from attempt(self._spare, _MOST_BYTES_IN_MEMORY))


class _View:
    """What one request may see. A fork copies its parent's entries: each is masked or dropped if any copy is."""

    def __init__(self, index: Index, own: Path | None, unmasked: bool) -> None:
        self._index, self._own, self._unmasked = index, own, unmasked
        self.notes: list[str] = []
        self._cards: dict[Path, Card] = {}
        self._everywhere = Card()
        self._present: dict[str, Text] = {}
        self._branch = Branch()
        self._hiders: dict[Path, Callable[[str], str] | None] = {}

    def catch_up(self, files: Sequence[Path], most_bytes: int) -> Steps[None]:
        """Brings the index up to date with the newest files that fit, and has it forget any that are gone."""
        index = self._index
        known = index.recordings()
        for file in known:
            if not stamp_of(file):
                yield from _telling("forgetting a deleted session", index.update(file, [], None))
        stamps = {file: stamp for file in files if (stamp := stamp_of(file))}
        newest = sorted(stamps, key=lambda file: (file != self._own, -stamps[file].changed_ns))
        fitting = sum(size <= most_bytes for size in accumulate(stamps[file].size_bytes for file in newest))
        if fitting < len(newest):
            searched = f"the newest {fitting:,} of {len(newest):,} sessions"
            self.notes.append(f"Only {searched} were searched, as the limit is {most_bytes // 10**6:,} MB.")
        for done, file in enumerate(newest[:fitting], 1):
            card = msgspec.json.decode(known.get(file) or b"{}", type=Card)
            if card.stamp != stamps[file]:
                progress = f"indexing session {done:,} of {fitting:,}"
                yield Found(progress=progress)
                card, texts = yield from _telling(progress, shelf.shelved(file))
                yield from _telling(progress, index.update(file, texts, msgspec.json.encode(card)))
            self._cards[file] = card
            self._everywhere.masked |= card.masked
            self._everywhere.dropped |= card.dropped
            if file != self._own:
                self.notes += card.notes
        yield from _telling("forgetting removed text", index.purge())

    def add_present(self, branch: Branch | None) -> None:
        if branch:
            self._branch = branch
            self.notes += shelf.past_limit(branch, "This session")
        history = self._branch.history()
        self._everywhere.masked |= shelf.masked_keys(history)
        on_branch = {slot.id for slot in history}
        others = [text for text in self._own_texts() if text.entry_id not in on_branch]
        self._present = {text.id: text for text in [*others, *linked(list(texts_of(history, Origin())))]}

    def _own_texts(self) -> list[Text]:
        if not (self._own and (stamp_of(self._own) or Stamp()).size_bytes):  # pi saves a session at its first answer.
            return []
        card, slots = shelf.read(self._own)
        self.notes += card.notes
        hidden = self._everywhere.masked - card.masked
        self._everywhere.masked |= card.masked
        return linked([text for text in texts_of(slots, Origin("another branch", self._own)) if text.key not in hidden])

    def best(self, request: Search, present: Index, since: float) -> Steps[list[Passage]]:
        """Scores compare well only within one index, so that of this session holds what the shared one lacks."""
        texts = [text for text in self._present.values() if request.within is None or text.id in request.within]
        if self._own in self._cards:
            texts = [
                it for it in texts if it.key in self._everywhere.dropped or not self._index.texts(self._own, it.id)
            ]
        yield from _telling("indexing", present.update(_PRESENT, texts))
        echo_ids = self._echo_ids(request) if request.within is None else set()

        def allowed(stored: Text) -> Text | None:
            text = self._allowed(stored)
            if text and text.id not in echo_ids and (request.within is None or text.id in request.within):
                return text
            return None

        rankings = [present.ranked(request.query, [_PRESENT], since)]
        if self._cards:
            rankings.append(self._index.ranked(request.query, self._cards, since))
        passages = []
        for passage in list(islice(best_of(rankings, allowed), _MOST_HITS)):
            for text in (yield from self._shown([passage.of])):
                if (words := masked_passage(replace(passage, of=text), request.query)) is not None:
                    passages.append(Passage(text, words, self._following(text)))
        return list({(it.of.id, it.text): it for it in passages}.values())

    def _echo_ids(self, request: Search) -> set[str]:
        """Returns the prompt that led the model to this search, and its words on the way, if it still sees them."""
        ids = set()
        for slot in reversed(self._branch.history()):
            if any(is_recall(call.name) for call in slot.calls):
                ids.add(slot.id)
            elif slot.role == "user":
                if ids or request.scope == "project":
                    ids.add(slot.id)
                break
        return {each for each in ids if each in self._branch and not request.unmasked}

    def _allowed(self, stored: Text) -> Text | None:
        """Returns a text from an index as this session knows it, or None if it may not be shown."""
        file = stored.origin.file or _PRESENT
        present = self._present.get(stored.id)
        if present and present.key == stored.key:
            return present if present.body == stored.body else None
        is_masked = stored.key in self._everywhere.masked and stored.key not in self._cards[file].masked
        if file == self._own or is_masked or stored.key in self._everywhere.dropped:
            return None
        prefix = f"{key_of(file)}/"
        return replace(stored, id=prefix + stored.id, origin=Origin("another session", file, prefix))

    def _stored(self, file: Path, text_id: str | None = None) -> list[Text]:
        return list(filter(None, map(self._allowed, self._index.texts(file, text_id))))

    def _following(self, text: Text) -> str:
        following = self._present.get(text.next_id)
        if text.origin.prefix and text.origin.file:
            following = next(iter(self._stored(text.origin.file, text.next_id)), None)
        words = " ".join(text.hide(own_words(following.message if following else None)).split())
        return first_line(words, _FOLLOWING_CHARS)

    def opened(self, wanted: str) -> Steps[list[Passage]]:
        """Returns the whole text with this id, and after a result its call. Any fork's name for it will do."""
        key, _, text_id = wanted.rpartition("/")
        ids = (text_id, text_id + CALL_SUFFIX)
        texts = [] if key else [self._present[each] for each in ids if each in self._present]
        if not texts:
            files = [file for file in self._cards if key in ("", key_of(file))]
            keys = {text.key for file in files for text in self._index.texts(file, text_id)}
            copies = [it for file in self._cards for each in ids for it in self._stored(file, each) if it.key in keys]
            texts = list({(it.key, not it.message): it for it in reversed(copies)}.values())[::-1]
        return [Passage(text, text.told) for text in (yield from self._shown(texts))]

    def texts(self, key: str) -> Steps[list[Text]]:
        file = next((file for file in self._cards if key_of(file) == key), None)
        if not key or (self._own and key == key_of(self._own)):
            return self._own_texts()
        return (yield from self._shown(self._stored(file) if file else []))

    def listed(self, since: float) -> Steps[list[Listed]]:
        sessions = []
        for file, card in sorted(self._cards.items(), key=lambda it: -it[1].last_s):
            has_text = card.last or card.prompt_ids
            if has_text and card.last_s >= since and (hide := (yield from self._hider(file))):
                facts = self._title(file, hide, 80), hide(card.branch), list(map(hide, card.changed_files))
                sessions.append(Listed(key_of(file), file, card.first, card.last, *facts))
        return sessions

    def _title(self, file: Path, hide: Callable[[str], str], most_chars: int) -> str:
        """Returns the name or the first real prompt, which is masked first and shortened afterwards."""
        card = self._cards[file]
        prompts = (own_words(text.message) for each in card.prompt_ids for text in self._stored(file, each))
        return first_line(hide(card.name or next(prompts, "")), most_chars)

    def _shown(self, texts: Sequence[Text]) -> Steps[list[Text]]:
        """Returns the texts, those of other sessions with their secrets masked and their session named."""
        shown = []
        names: dict[Path, str] = {}
        for text in texts:
            if not (text.origin.prefix and (file := text.origin.file)):
                shown.append(text)
            elif hide := (yield from self._hider(file)):
                if file not in names and (title := self._title(file, hide, 50)):
                    names[file] = f"the session “{title}”, {local_time(self._cards[file].first)}"
                origin = replace(text.origin, name=names.get(file, text.origin.name))
                shown.append(replace(text, origin=origin, hide=hide))
        return shown

    def _hider(self, file: Path) -> Steps[Callable[[str], str] | None]:
        """Returns what masks a session's secrets, or None if they can no longer be read."""
        if self._unmasked:
            return str
        if file not in self._hiders:
            yield Found(progress="masking secrets")
            secrets = shelf.secrets_of(file, self._cards[file])
            self._hiders[file] = cache(secrets.hide) if secrets else None
        return self._hiders[file]


def _telling(progress: str, work: Generator[object, None, T]) -> Steps[T]:
    """Returns the result of `work`, and yields this progress at each of its pauses."""
    try:
        while True:
            next(work)
            yield Found(progress=progress)
    except StopIteration as end:
        result: T = end.value
        return result


def key_of(file: Path) -> str:
    return name_of(Path(file.stem))[-_KEY_CHARS:]


def hit_of(passage: Passage) -> Hit:
    text = passage.of
    subject = text.subject if text.call else ""
    file = name_of(text.origin.file) if text.origin.file else ""
    facts = text.id, text.kind, local_time(text.timestamp), subject, text.origin.name, file
    return Hit(*facts, passage.text, passage.following, text.was_rerun)
