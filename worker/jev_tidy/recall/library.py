"""Searches the present branch and session files together. Nothing is written, and only what still exists is found."""

import contextlib
import os
import re
import time
from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator, Sequence, Set
from itertools import accumulate, islice
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from jev_tidy.context.branch import MOST_TOKENS, Branch
from jev_tidy.context.ledger import Ledger
from jev_tidy.context.messages import first_line, local_time, own_words
from jev_tidy.context.slot import Slot
from jev_tidy.context.texts import Key, Origin, Text, texts_of
from jev_tidy.formats.files import name_of, read_recording
from jev_tidy.formats.pi import from_line
from jev_tidy.formats.recording import Unreadable
from jev_tidy.jev.known_secrets import KnownSecrets
from jev_tidy.recall.index import Index, Passage, masked_passage
from jev_tidy_protocol.events import Search
from jev_tidy_protocol.marks import CALL_SUFFIX
from jev_tidy_protocol.records import MARK_TYPE
from jev_tidy_protocol.replies import Found, Hit

MOST_BYTES = 250_000_000
"""Of session files, whose text is held in memory."""
_MOST_HITS = 50
_QUERY_CHARS = 1000
_KEY_CHARS = 8
"""A session is named by the end of its file's name, which is random."""
_STEP_S = 0.25
"""The worker does nothing else meanwhile."""

T = TypeVar("T")
Steps = Generator[Found, None, T]
"""Slow work, which yields its progress and returns its result."""


class _Source(msgspec.Struct):
    origin: Origin
    slots: Sequence[Slot]
    notes: Sequence[str] = ()
    dropped_ids: Set[str] = frozenset()
    secrets: KnownSecrets | None = None
    """Learning them is slow, so it waits for the session's first hit."""


class Library:
    """`find` is all that knows how texts are kept and indexed."""

    def __init__(self) -> None:
        self._files: dict[object, _Source] = {}
        """By path, size and time of change."""
        self._indexes: defaultdict[bool, Index] = defaultdict(Index)
        """One for the branch alone, so that its ranking and speed do not depend on what else was searched."""
        self._running: Iterator[Found] | None = None

    def step(self, work: Iterator[Found], resumes: bool) -> Found:
        """Returns the end of `work`, or its progress after one step. With `resumes` the last work goes on instead."""
        if not (resumes and self._running):
            self._running = work
        until = time.monotonic() + _STEP_S
        return next((found for found in self._running if not found.progress or time.monotonic() > until), Found())

    def search(self, request: Search, files: Iterable[Path], branch: Branch | None, cwd: str) -> Iterator[Found]:
        """Yields its progress, and last the hits."""
        passages, notes = yield from self.find(request, list(files), branch, cwd)
        yield Found(tuple(map(_hit_of, passages)), tuple(notes))

    def find(
        self, request: Search, files: Sequence[Path], branch: Branch | None, cwd: str
    ) -> Steps[tuple[list[Passage], list[str]]]:
        """Returns the best passages, and notes on what was not searched. Other sessions must be from `cwd`, if any."""
        query = request.query[:_QUERY_CHARS]
        notes = [f"Only the first {_QUERY_CHARS:,} characters of the query count."] if query != request.query else []
        sources = [_Source(Origin(), branch.history(), _past_limit(branch, "This session"))] if branch else []
        sources += yield from self._read(files, Path(request.file), cwd)
        if request.opens:
            passages = _opened(query, sources)
        else:
            index = self._indexes[bool(files)]
            for share in index.update(_distinct_texts(sources)):
                yield Found(progress=f"indexing, {share:.0%}")
            within = None if request.within is None else set(request.within)
            passages = list(islice(index.find(query, within), _MOST_HITS))
        others = {source.origin.file: source for source in sources if source.origin.prefix}
        shown = {}
        for passage in passages:
            if not request.unmasked and (source := others.get(passage.of.origin.file)):
                text = replace(passage.of, hide=(yield from _secrets_of(source)).hide)
                words = text.told if request.opens else masked_passage(replace(passage, of=text), query)
                if words is not None:
                    shown[text.id, words] = Passage(text, words)
            else:
                shown[passage.of.id, passage.text] = passage
        return list(shown.values()), [*notes, *(note for source in sources for note in source.notes)]

    def _read(self, files: Sequence[Path], own: Path, cwd: str) -> Steps[list[_Source]]:
        """Yields its progress. Returns the session's own file, and then the others, newest first."""
        sources = []
        stamps = sorted(dict.fromkeys(map(_stamp, files)), key=lambda stamp: (stamp[0] != own, -stamp[2]))
        fitting = sum(size <= MOST_BYTES for size in accumulate(size for _, size, _ in stamps))
        if fitting < len(stamps):
            searched = f"the newest {fitting:,} of {len(stamps):,} sessions"
            note = f"Only {searched} were searched, as the limit is {MOST_BYTES // 10**6} MB."
            sources.append(_Source(Origin(), (), [note]))
        if len(files) > 1:
            self._files = {stamp: self._files[stamp] for stamp in stamps if stamp in self._files}
        for done, stamp in enumerate(stamps[:fitting]):
            yield Found(progress=f"reading session {done + 1:,} of {fitting:,}")
            sources.append(self._files.get(stamp) or _read_source(stamp[0], stamp[0] == own, cwd))
            if stamp[0] != own:  # That one has grown by the next search.
                self._files[stamp] = sources[-1]
        return sources


def files_for(request: Search, cwd: str) -> Iterator[Path]:
    if request.file and request.scope != "branch":
        yield Path(request.file)
    if request.scope == "project":
        yield from sessions_of(cwd, map(Path, filter(None, request.folders)))


def sessions_of(cwd: str, folders: Iterable[Path]) -> Iterator[Path]:
    """Yields the sessions of `cwd` in these folders, and in the subfolder that pi names after it.

    A file that does not say whose it is is yielded too, to be named as damaged.
    """
    subfolder = "--" + re.sub(r"[/\\:]", "-", re.sub(r"^[/\\]", "", cwd)) + "--"
    files = (file for folder in folders for each in (folder, folder / subfolder) for file in each.glob("*.jsonl"))
    for file in filter(Path.is_file, files):
        with contextlib.suppress(OSError, ValueError, TypeError, KeyError, RecursionError), file.open("rb") as lines:
            header = from_line(next(filter(bytes.strip, lines), b"").removeprefix(b"\xef\xbb\xbf"))
            if not _is_same_folder(header["cwd"], cwd):
                continue
        yield file


def _is_same_folder(one: str, other: str) -> bool:
    return os.path.normcase(one) == os.path.normcase(other)


def _read_source(file: Path, is_own: bool, cwd: str) -> _Source:
    notes: list[str] = []
    try:
        session = read_recording(file, notes.append)
    except Unreadable as error:
        return _Source(Origin(), (), [f"Passed over: {error}"])
    if cwd and not is_own and not _is_same_folder(session.cwd, cwd):
        return _Source(Origin(), (), [f"Passed over: {name_of(file)} has a damaged header."])
    branch, ledger = Branch(keeps_past=True), Ledger()
    for entry in session.entries or session.branch:  # Of every branch, so that what one of them masked is masked.
        branch.append(entry)
        if entry.custom_type == MARK_TYPE:
            ledger.append(entry)
    origin = Origin("another branch", file)
    if not is_own:
        origin = Origin("another session", file, f"{name_of(Path(file.stem))[-_KEY_CHARS:]}/")
    return _Source(origin, branch.history(), [*notes, *_past_limit(branch, name_of(file))], ledger.dropped_ids)


def _distinct_texts(sources: Sequence[_Source]) -> list[Text]:
    """Oldest first. A fork copies its parent's entries: each stands once, and is masked or dropped if any copy is."""
    masked: set[Key] = set()
    dropped: set[Key] = set()
    for source in sources:
        masked.update(_key(slot) for slot in source.slots if slot.edits and slot.foreign_edits)
        dropped.update(_key(slot) for slot in source.slots if slot.id in source.dropped_ids)
    seen: set[Key] = set()
    texts: list[Text] = []
    for source in sources:
        slots = source.slots
        if source.origin.file:
            slots = [slot for slot in slots if _key(slot) not in masked or slot.foreign_edits]
        texts[:0] = _shared_texts(slots, source.origin, seen, dropped)
        seen.update(map(_key, slots))
    return texts


def _shared_texts(slots: Sequence[Slot], origin: Origin, seen: Set[Key], dropped: Set[Key]) -> list[Text]:
    """Returns a session's texts that are not yet `seen`. What the user dropped never leaves its session."""
    if origin.prefix:
        prompts = (slot for slot in slots if slot.source and slot.source.role == "user" and _key(slot) not in dropped)
        origin = replace(origin, opening=next(texts_of(prompts, origin), None))
    texts = texts_of((slot for slot in slots if _key(slot) not in seen), origin)
    return [text for text in texts if not (text.is_recall or (origin.prefix and text.key in dropped))]


def _opened(wanted: str, sources: Sequence[_Source]) -> list[Passage]:
    """Returns the whole text with this id, and after a result its call. Any fork's name for it will do."""
    entry_id = wanted.removesuffix(CALL_SUFFIX)
    keys = {_key(it) for each in sources for it in each.slots if entry_id in (it.id, each.origin.prefix + it.id)}
    texts = [text for text in reversed(_distinct_texts(sources)) if text.key in keys]
    return [Passage(text, text.told) for text in texts if entry_id == wanted or text.message is None]


def _secrets_of(source: _Source) -> Steps[KnownSecrets]:
    """Yields its progress. What cannot be found, such as a `!!` command, still shows what is secret."""
    progress = Found(progress="masking secrets")
    yield progress
    if source.secrets is None:
        secrets = KnownSecrets()
        for message in filter(None, (slot.original for slot in source.slots)):
            secrets.learn_from([replace(message, exclude_from_context=None)])
            yield progress
        source.secrets = secrets
    return source.secrets


def origin_of(text: Text) -> str:
    """Returns where it is from, or nothing for the present branch. A title is masked first and shortened afterwards."""
    if opening := text.origin.opening:
        title = first_line(text.hide(own_words(opening.message)), 50)
        return f"the session “{title}”, {local_time(opening.timestamp)}"
    return text.origin.name


def _hit_of(passage: Passage) -> Hit:
    text = passage.of
    subject = text.subject if text.call else ""
    file = name_of(text.origin.file) if text.origin.file else ""
    return Hit(text.id, text.kind, local_time(text.timestamp), subject, origin_of(text), file, passage.text)


def _key(slot: Slot) -> Key:
    return slot.id, slot.entry.timestamp


def _stamp(file: Path) -> tuple[Path, int, int]:
    with contextlib.suppress(OSError):  # Reading it will name the cause.
        return file, (status := file.stat()).st_size, status.st_mtime_ns
    return file, 0, 0


def _past_limit(branch: Branch, name: str) -> list[str]:
    return [] if branch.keeps_past else [f"{name} is past {MOST_TOKENS:,} tokens, so only its context was searched."]
