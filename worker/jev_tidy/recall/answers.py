"""Words every answer of `tidy_recall`: an original, a range of its lines, a search or a list."""

import os
import re
import sqlite3
import sys
from collections.abc import Container, Iterator
from contextlib import closing, suppress
from itertools import groupby
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from jev_tidy.context.actions import Edit, Shell, Write, action_of
from jev_tidy.context.estimate import as_json, char_count
from jev_tidy.context.messages import image_count, local_time
from jev_tidy.context.texts import Origin, Text, texts_of
from jev_tidy.formats.files import stamp_of
from jev_tidy.policy.files import file_key
from jev_tidy.policy.fold.quoting import quoted
from jev_tidy.recall.browsing import RERUN, run_of, sequel, session_row
from jev_tidy.recall.index import Index, Passage, index_file
from jev_tidy.recall.library import Library, Steps, hit_of
from jev_tidy.recall.matches import Matcher
from jev_tidy.recall.pages import Page, paginate
from jev_tidy.recall.project import files_for
from jev_tidy.recall.tool import OLD_READ, PAGE_CHARS, Refusal, cleaned
from jev_tidy.recall.typed import parsed
from jev_tidy.runtime.session import Session
from jev_tidy.runtime.wording import counted, printable
from jev_tidy_protocol.entries import Block, Message
from jev_tidy_protocol.events import Recall, Scope, Search
from jev_tidy_protocol.marks import CALL_SUFFIX
from jev_tidy_protocol.replies import Found

_MOST_MATCHED_CHARS = 40 * PAGE_CHARS
"""More than any context holds."""
_SHORT_CALL_CHARS = 200
"""Arguments longer than this are more than a fold's line for the call shows."""
_HITS_A_PAGE = 10
"""About 2,000 tokens."""
_MOST_NOTES = 10
_QUOTED_CHARS = 1000
"""Of each message among a hit's neighbours."""
_UNASKED_BYTES = 2_000_000
"""A miss may index this much, which takes a fraction of a second."""


def answer(library: Library, event: Search | Recall, session: Session) -> Found:
    """Returns the answer, or how far it has come if it takes longer than one step."""
    if isinstance(event, Search):
        return library.step(_hits(library, event, session), event.resumes)
    steps = _steps(library, event, session)
    return library.step(steps, event.resumes) if event.in_steps else list(steps)[-1]


def _hits(library: Library, event: Search, session: Session) -> Iterator[Found]:
    notes: list[str] = []
    files = files_for(event, session.cwd, notes, session.host)
    passages, more = yield from library.find(event, files, session.branch, event.since / 1000)
    yield Found(tuple(map(hit_of, passages)), (*notes, *more))


def _steps(library: Library, event: Recall, session: Session) -> Iterator[Found]:
    try:
        inquiry = _Inquiry(library, event, session)
        pages = yield from inquiry.pages()
        yield Found(parts=inquiry.finished(pages))
    except Refusal as refusal:
        yield Found(parts=[str(refusal)], is_error=True)


class _Inquiry:
    """One call of the tool. Its methods raise Refusal."""

    def __init__(self, library: Library, event: Recall, session: Session) -> None:
        self._library, self._event, self._session = library, event, session
        self._asked, self._since = parsed(event.typed) if event.typed else (cleaned(event.arguments), 0.0)
        self._for_user = event.for_user or bool(event.typed)
        self._range = _range_of(self._asked.lines)
        self._is_elsewhere = False
        """Whether the texts are of another branch or session, which are searched only for exact words."""
        self._warnings: list[str] = []
        """They stand on every page, apart from the original's own bytes."""
        history = session.branch.history()
        self._texts = list(texts_of(history, Origin()))
        gone = {slot.id for slot in history if slot.id not in session.branch or not slot.message}
        self._unseen_ids = gone | {each + CALL_SUFFIX for each in gone} | {slot.id for slot in history if slot.is_cut}
        if plan := session.ledger.hold.plan:
            self._unseen_ids.update(edit.target_id for edit in plan.edits)

    def pages(self) -> Steps[list[Page]]:
        asked, wanted = self._asked, self._asked.id.strip()
        opened: list[Text] = []
        if ".." in wanted:
            yield from self._turn_to(wanted)
        if wanted and ".." not in wanted:
            opened = yield from self._open(wanted)
        elif self._range:
            opened = [self._latest_read(self._range.start)]
        if asked.query.strip():
            return (yield from self._search(opened))
        if opened:
            if opened[0].read:
                self._warnings.append(OLD_READ)
            if self._range:
                return self._paged([self._lines_of(opened[0])[0]])
            return self._paged([part for text in opened for part in text.parts])
        if wanted:
            return self._paged([self._run(wanted)])
        if asked.scope == "project" and not asked.path:
            files = self._files("project", self._warnings)
            sessions = yield from self._library.sessions(files, self._since, self._for_user)
            return self._paged(["\n".join(map(session_row, sessions)) or "No sessions were found."])
        return self._paged([self._list()])

    def finished(self, pages: list[Page]) -> Page:
        """Returns the page that was asked for with its remarks. The user gets all of them."""
        warnings = [f"[{printable(warning)}]" for warning in self._warnings[:_MOST_NOTES]]
        if rest := self._warnings[_MOST_NOTES:]:
            warnings.append(f"[{len(rest)} more such notes are left out.]")
        if self._for_user:
            return [*warnings, *(part for page in pages for part in page)]
        number, last = self._asked.page, len(pages)
        if not 1 <= number <= last:
            raise Refusal(f"There is no page {number}: the answer has {last}, counted from 1.")
        page = pages[number - 1] or ["(The original is empty.)"]
        if last > 1:
            more = f"; call again with page={number + 1} for more" if number < last else ""
            page.append(f"[page {number} of {last}{more}]")
        return [*page, *warnings]

    def _paged(self, parts: Page) -> list[Page]:
        return [parts] if self._for_user else paginate(parts)

    def _open(self, wanted: str) -> Steps[list[Text]]:
        """Returns the text with this id, and its call if it only acknowledges that."""
        wanted = self._id_of_result(wanted.removesuffix(CALL_SUFFIX)) or wanted
        texts = [text for text in reversed(self._texts) if wanted in (text.id, text.entry_id)]
        if not texts:
            passages, _ = yield from self._find(wanted, "project" if "/" in wanted else "session", opens=True)
            texts = [passage.of for passage in passages]
        if not texts:
            raise Refusal(f"Nothing has the id {as_json(wanted)}. Use one from a note, a fold or a search.")
        first = texts[0]
        # The note of a cut promises that result's bytes, and no more.
        is_cut = first.id in self._unseen_ids and first.id in self._session.branch
        return texts if not (is_cut or self._range) and _acknowledges(*texts[:2]) else [first]

    def _turn_to(self, run: str) -> Steps[None]:
        """Takes the texts of the session or branch that the run is in, if that is not this one."""
        key, _, first = run.partition("..")[0].removesuffix(CALL_SUFFIX).rpartition("/")
        if key or all(text.entry_id != first for text in self._texts):
            self._is_elsewhere = True
            files = self._files("project" if key else "session", [])
            self._texts = yield from self._library.texts(key, files, self._event.file, self._for_user)

    def _id_of_result(self, call_id: str) -> str | None:
        """Returns the id that a call's own stands for. The notes of the `cx` preset leave the model with no other."""
        ids = [text.id for text in self._texts if text.message and text.message.tool_call_id == call_id]
        ids = [each for each in ids if each in self._unseen_ids] or ids
        if len(ids) > 1:
            raise Refusal(f"Several calls have that id. Oldest first, they are: {', '.join(ids[-20:])}.")
        return ids[0] + self._asked.id.strip().removeprefix(call_id) if ids else None

    def _latest_read(self, line: int) -> Text:
        if not self._asked.path:
            raise Refusal("`lines` needs an id or a path.")
        for text in self._selected():
            if text.read and 0 <= line - text.first_number <= text.whole.count("\n"):
                return text
        raise Refusal(f"No read of that path holds line {line}. Give the path alone for a list.")

    def _lines_of(self, text: Text) -> tuple[str, int]:
        """Returns the lines that were asked for, and the number of the first."""
        first = text.first_number
        if not self._range:
            return text.whole, first
        lines = text.whole.split("\n")
        kept = {number: line for number, line in enumerate(lines, first) if number in self._range}
        if not kept:
            raise Refusal(f"That original holds lines {first}-{first + len(lines) - 1}.")
        return "\n".join(kept.values()), min(kept)

    def _selected(self) -> list[Text]:
        """Returns the branch's texts, newest first: only those of the run `FIRST..LAST` and the path, if given."""
        texts = self._texts
        if run := self._asked.id.strip():
            texts = run_of(run, texts)
        if self._asked.path:
            texts = _naming(self._asked.path, texts, self._session.cwd)
        return [
            replace(text, message=Message(text.role, text.body)) if text.role == "assistant" else text
            for text in reversed(texts)
            if not text.is_recall and (text.role != "assistant" or text.body)
        ]

    def _run(self, run: str) -> str:
        """Returns a row for each text. Messages are quoted, except in a fold's run, since the fold has their words."""
        rows = [f"{run}, oldest first:"]
        for text in reversed(self._selected()):
            if text.is_spoken and (run.endswith("..") or text.origin.name):
                words = text.told[:_QUOTED_CHARS] + ("…" if len(text.told) > _QUOTED_CHARS else "")
                rows.append(f"{printable(f'id={text.id} ({text.kind})')}\n{quoted(words)}")
            elif text.message:
                rows.append(_row(text))
        return "\n".join(rows)

    def _list(self) -> str:
        texts = [text for text in self._selected() if text.message]
        if rows := [_row(text) for text in texts if text.id in self._unseen_ids]:
            return "\n".join([f"{len(rows)} out of sight, newest first:", *rows])
        return "Nothing that names that path is out of sight." if self._asked.path else "Nothing is out of sight."

    def _search(self, opened: list[Text]) -> Steps[list[Page]]:
        asked = self._asked
        if not any((asked.id, asked.path, asked.regex)):
            return (yield from self._ranked(asked.scope))
        texts = opened or self._selected()
        if asked.scope != "branch":
            self._warnings.append("With id, path or regex, scope has no effect.")
        # Within one original, the lines that match say more than a passage.
        exact = self._matches(texts) if opened or asked.regex or self._is_elsewhere else ""
        if exact or asked.regex or self._range or self._is_elsewhere:
            return self._paged([exact or f"No match ({len(texts)} searched)."])
        return (yield from self._ranked("branch", tuple(text.id for text in texts)))

    def _matches(self, texts: list[Text]) -> str:
        """What the model can still see is searched only if nothing else matches, so that it does not pay twice."""
        matcher = Matcher(self._asked.query, self._asked.regex)
        report = ""
        for _, alike in groupby(sorted(texts, key=self._is_in_sight), self._is_in_sight):
            for text in alike:
                if lines := matcher.quote(*self._lines_of(text)):
                    report += f"{self._heading(text, text.kind)}\n{lines}\n\n"
                if len(report) > _MOST_MATCHED_CHARS:
                    return report[:_MOST_MATCHED_CHARS] + "\n\n[The search stopped here. Narrow it to see the rest.]"
            if report:
                break
        return report.removesuffix("\n\n")

    def _ranked(self, scope: Scope, within: tuple[str, ...] | None = None) -> Steps[list[Page]]:
        """Returns the hits. Each is quoted as in a fold, so that it cannot pass for another."""
        passages, notes = yield from self._find(self._asked.query, scope, within=within)
        self._warnings += notes
        if not passages:
            hint = (yield from self._hint()) if scope != "project" and within is None else ""
            return [["No match." + hint]]
        hits = [
            f"{self._heading(it.of, it.of.kind, local_time(it.of.timestamp))}\n{quoted(it.text)}{sequel(it.following)}"
            for it in passages
        ]
        starts = range(0, len(hits), _HITS_A_PAGE)
        return [["\n\n".join(hits[at : at + _HITS_A_PAGE])] for at in starts]

    def _find(self, query: str, scope: Scope, **how: Any) -> Steps[tuple[list[Passage], list[str]]]:
        damaged: list[str] = []
        request, files = self._request(query, scope, **how), self._files(scope, damaged)
        passages, notes = yield from self._library.find(request, files, self._session.branch, self._since)
        return passages, damaged + notes

    def _request(self, query: str, scope: Scope, **how: Any) -> Search:
        event = self._event
        return Search(0, query, event.position, scope, event.file, event.folders, unmasked=self._for_user, **how)

    def _files(self, scope: Scope, notes: list[str]) -> list[Path]:
        return files_for(self._request("", scope), self._session.cwd, notes, self._session.host)

    def _hint(self) -> Steps[str]:
        """Returns what a miss adds: that earlier sessions have hits, or were not searched since that would be slow."""
        files = [file for file in self._files("project", []) if file != Path(self._event.file)]
        way = "--project" if self._for_user else 'scope="project"'
        if _unindexed_bytes(files) > _UNASKED_BYTES:
            return f" Earlier sessions were not searched; {way} adds them."
        request = Search(0, self._asked.query, self._event.position, unmasked=True)
        passages, _ = yield from self._library.find(request, files, None, self._since)
        return f" Earlier sessions have hits; search again with {way}." if passages else ""

    def _heading(self, text: Text, *facts: str) -> str:
        remarks = [
            text.subject if text.call else "",
            text.origin.name and f"from {text.origin.name}",
            "still in sight" if self._is_in_sight(text) else "",
            OLD_READ if text.read else "",
            RERUN if text.was_rerun else "",
        ]
        return printable(f"id={text.id} ({', '.join(facts)}) {'; '.join(filter(None, remarks))}").rstrip()

    def _is_in_sight(self, text: Text) -> bool:
        return not text.origin.name and text.id not in self._unseen_ids


def _unindexed_bytes(files: list[Path]) -> int:
    known: Container[Path] = ()
    indexed = stamp_of(index_file())
    if files and indexed:
        with suppress(OSError, sqlite3.Error), closing(Index(index_file())) as index:
            known = index.recordings()
    stamps = [(file, stamp) for file in files if (stamp := stamp_of(file))]
    last_ns = indexed.changed_ns if indexed else 0
    return sum(stamp.size_bytes for file, stamp in stamps if file not in known or stamp.changed_ns > last_ns)


def _row(text: Text) -> str:
    size = f"{char_count(text.whole)} chars"
    if images := image_count(text.message):
        size += f", {counted(images, 'image')}"
    return printable(f"id={text.id} ({text.kind}, {size}) {text.subject}")


def _acknowledges(result: Text, call: Text | None = None) -> bool:
    """Returns whether the call says more than its result does."""
    if not (call and call.call) or result.read:
        return False
    return isinstance(action_of(call.call), Edit | Write) or len(call.whole) > max(_SHORT_CALL_CHARS, len(result.whole))


def _range_of(lines: str) -> range | None:
    if not lines:
        return None
    if match := re.fullmatch(r"(?:lines? )?(\d{1,9})\s*(?:([-:,–]|\.\.)\s*(\d{1,9})?)?", lines.strip()):
        first, dash, last = match.groups()
        numbers = range(int(first), sys.maxsize if dash and not last else int(last or first) + 1)
        if numbers and numbers.start:
            return numbers
    raise Refusal('Give `lines` as "12-40", "12-" or "12", from 1.')


def _naming(path: str, texts: list[Text], cwd: str) -> list[Text]:
    """Returns those whose call has a path, or a word in its command, that is `path`, ends with it or lies in it."""

    def key(path: str) -> str:
        return file_key(path.removeprefix("@"), cwd, os.path.expanduser("~")).rstrip("/") + "/"  # noqa: PTH111

    whole = key(path)
    ending = f"/{path}/".replace("\\", "/").replace("//", "/").lower()
    name = Path(whole).name.lower()

    def names(call: Block) -> bool:
        action = action_of(call)
        words = re.split(r"[\s'\"`;&|<>()=]+", action.command) if isinstance(action, Shell) else []
        # Only a word that spells the name is taken for a path, or every word would lie in the project's folder.
        keys = map(key, [*action.paths, *(word for word in words if name in word.lower())])
        return any(each.startswith(whole) or ending in each.lower() for each in keys)

    return [text for text in texts if text.call and names(text.call)]
