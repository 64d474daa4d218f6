"""Searches the present branch and session files together. Nothing is written, and only what still exists is found."""

import contextlib
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, islice
from pathlib import Path

import msgspec

from jev_tidy.context.branch import MOST_TOKENS, Branch
from jev_tidy.context.messages import first_line, local_time, own_words
from jev_tidy.context.slot import Slot
from jev_tidy.search.index import Index, Passage
from jev_tidy.search.texts import Origin, Text, texts_of
from jev_tidy.sim.recording import Unreadable, from_line, name_of, read_recording
from jev_tidy_protocol.events import Search
from jev_tidy_protocol.replies import Found, Hit

MOST_BYTES = 250_000_000
"""Of session files, whose text is held in memory."""
_MOST_HITS = 50
_QUERY_CHARS = 1000
_KEY_CHARS = 8
"""A session is named by the end of its file's name, which is random."""
_STEP_S = 0.25
"""The worker does nothing else meanwhile."""


class _Source(msgspec.Struct, frozen=True):
    origin: Origin
    slots: Sequence[Slot]
    notes: Sequence[str] = ()


class Library:
    def __init__(self) -> None:
        self._files: dict[object, _Source] = {}
        """By path, size and time of change."""
        self._indexes: defaultdict[bool, Index] = defaultdict(Index)
        """One for the branch alone, so that its ranking and speed do not depend on what else was searched."""
        self._running: Iterator[Found] | None = None

    def answer(self, request: Search, branch: Branch, cwd: str) -> Found:
        """Returns the hits, or how far it has come if they take longer than one step."""
        if not (request.resumes and self._running):
            own = Path(request.file) if request.file else None
            folders = map(Path, request.folders if request.scope == "project" else ())
            files = [*filter(None, [own]), *sessions_of(cwd, folders)] if request.scope != "branch" else []
            self._running = self.search(request.query, files, branch, own, request.within, cwd)
        until = time.monotonic() + _STEP_S
        return next((found for found in self._running if not found.progress or time.monotonic() > until), Found())

    def search(
        self,
        query: str,
        files: Sequence[Path],
        branch: Branch | None = None,
        own: Path | None = None,
        within: Sequence[str] | None = None,
        cwd: str = "",
    ) -> Iterator[Found]:
        """Yields its progress, and last the hits. `own` is the file of `branch`. The others must be from `cwd`."""
        notes = [f"Only the first {_QUERY_CHARS:,} characters of the query count."] if query[_QUERY_CHARS:] else []
        sources = [_Source(Origin(), branch.history(), _past_limit(branch, "This session"))] if branch else []
        stamps = sorted(dict.fromkeys(map(_stamp, files)), key=lambda stamp: (stamp[0] != own, -stamp[2]))
        fitting = sum(size <= MOST_BYTES for size in accumulate(size for _, size, _ in stamps))
        if fitting < len(stamps):
            searched = f"the newest {fitting:,} of {len(stamps):,} sessions"
            notes.append(f"Only {searched} were searched, as the limit is {MOST_BYTES // 10**6} MB.")
        if len(files) > 1:
            self._files = {stamp: self._files[stamp] for stamp in stamps if stamp in self._files}
        for done, stamp in enumerate(stamps[:fitting]):
            yield Found(progress=f"reading session {done + 1:,} of {fitting:,}")
            sources.append(self._files.get(stamp) or read_source(stamp[0], stamp[0] == own, cwd))
            if stamp[0] != own:  # That one has grown by the next search.
                self._files[stamp] = sources[-1]
        index = self._indexes[bool(files)]
        for share in index.update(distinct_texts(sources)):
            yield Found(progress=f"indexing, {share:.0%}")
        found = islice(index.find(query[:_QUERY_CHARS], None if within is None else set(within)), _MOST_HITS)
        yield Found(tuple(map(hit_of, found)), (*notes, *(note for source in sources for note in source.notes)))


def sessions_of(cwd: str, folders: Iterable[Path]) -> Iterator[Path]:
    """A folder can hold other projects' sessions too. A file that does not say is yielded, to be named as damaged."""
    for file in (file for folder in folders for file in folder.glob("*.jsonl") if file.is_file()):
        with contextlib.suppress(OSError, ValueError, TypeError, KeyError, RecursionError), file.open("rb") as lines:
            if from_line(next(filter(bytes.strip, lines), b"").removeprefix(b"\xef\xbb\xbf"))["cwd"] != cwd:
                continue
        yield file


def read_source(file: Path, is_own: bool = False, cwd: str = "") -> _Source:
    notes: list[str] = []
    try:
        session = read_recording(file, notes.append)
    except Unreadable as error:
        return _Source(Origin(), (), [f"Passed over: {error}"])
    if cwd and not is_own and session.cwd != cwd:
        return _Source(Origin(), (), [f"Passed over: {name_of(file)} has a damaged header."])
    branch = Branch(keeps_past=True)
    for entry in session.entries or session.branch:  # Of every branch, so that what one of them masked is masked.
        branch.append(entry)
    origin = Origin("another branch", file, "" if is_own else f"{name_of(Path(file.stem))[-_KEY_CHARS:]}/")
    return _Source(origin, branch.history(), [*notes, *_past_limit(branch, name_of(file))])


def distinct_texts(sources: Sequence[_Source]) -> list[Text]:
    """Oldest first. A fork holds copies of its parent's entries: each stands once, and masked if any copy is."""
    masked = {(it.id, it.entry.timestamp) for each in sources for it in each.slots if it.edits and it.foreign_edits}
    seen: set[object] = set()
    texts = []
    for source in sources:
        slots, origin = {(slot.entry.id, slot.entry.timestamp): slot for slot in source.slots}, source.origin
        if origin.file:
            slots = {key: slot for key, slot in slots.items() if key not in masked or slot.foreign_edits}
        if origin.prefix:
            origin = msgspec.structs.replace(origin, name=f"the session {_title(slots.values())}")
        texts.append(texts_of([slot for key, slot in slots.items() if key not in seen], origin))
        seen.update(slots)
    return [text for some in reversed(texts) for text in some]


def hit_of(passage: Passage) -> Hit:
    text, origin = passage.of, passage.of.origin
    file, quote = name_of(origin.file) if origin.file else "", passage.text.strip("\n")
    return Hit(text.id, text.kind, local_time(text.timestamp), text.subject, origin.name, file, quote)


def _title(slots: Iterable[Slot]) -> str:
    """Returns the user's first words that no other extension has removed, and their date."""
    said = ((own_words(it.source), it.entry.timestamp) for it in slots if it.source and it.source.role == "user")
    words, timestamp = next(said, ("", None))
    return f"“{first_line(words, 50)}”, {local_time(timestamp)}"


def _stamp(file: Path) -> tuple[Path, int, int]:
    with contextlib.suppress(OSError):  # Reading it will name the cause.
        return file, (status := file.stat()).st_size, status.st_mtime_ns
    return file, 0, 0


def _past_limit(branch: Branch, name: str) -> list[str]:
    return [] if branch.keeps_past else [f"{name} is past {MOST_TOKENS:,} tokens, so only its context was searched."]
