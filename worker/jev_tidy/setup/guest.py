"""The worker for a guest: a host that sends no entries and keeps no records. It takes folds, and nothing else."""

import os
import re
from contextlib import AbstractAsyncContextManager
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

import anyio
import msgspec
from msgspec.structs import replace

from jev_tidy.context.messages import is_fold
from jev_tidy.context.records import as_entry
from jev_tidy.formats import hosts
from jev_tidy.formats.files import read_recording, stamp_of
from jev_tidy.formats.guest_records import append_records, inherited_drops, note_drops, records_of
from jev_tidy.formats.recording import Unreadable
from jev_tidy.policy.failure import PassFailed
from jev_tidy.policy.fold.guest import guest_job
from jev_tidy.policy.job import Folding, Job, Order
from jev_tidy.runtime import slash, status
from jev_tidy.runtime.passes import Pass, answer, saying, told, warned
from jev_tidy.runtime.wording import counted, table, tagged
from jev_tidy.runtime.worker import Host, Request, Worker, open_worker
from jev_tidy_protocol.entries import Entry
from jev_tidy_protocol.events import Boundary, BranchChange, Command, Entries, Hello, Position, Recall, Settings
from jev_tidy_protocol.records import Custom, Mark
from jev_tidy_protocol.replies import Ready, Reply, SlashCommand

_FIXED = {"preset": "tidy", "fold": True, "summary": False, "timing": "line", "softLimit": None}
_PASS_MS, _REPLY_MS = 6000, 9000
"""Claude Code gives a hook 10 s. The store is awaited and read before a pass begins."""
_LAG_S, _POLL_S = 1.5, 0.1
_WORDS = {
    word: slash.COMMAND.words[word] for word in ("recall", "show", "sessions", "pin", "unpin", "drop", "on", "help")
} | {"status": "What jev-tidy has done", "off": "Turn it off for this session; the host then summarises"}


def open_guest(hello: Hello, host: Host) -> AbstractAsyncContextManager[Worker]:
    def send(reply: Ready | Reply) -> None:
        if isinstance(reply, Ready):
            reply = replace(reply, commands=(SlashCommand("jev-tidy", "Recall and steer what is folded", _WORDS),))
        host.send(replace(reply, status=replace(reply.status, deadline_ms=_REPLY_MS, aside="")))

    return open_worker(
        replace(hello, settings=_settings(), folds=True), replace(host, send=send), partial(_Guest, hello)
    )


def _settings() -> Settings:
    file = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "jev-tidy", "settings.json")
    try:
        return Settings(msgspec.json.decode(file.read_text("utf-8-sig"), type=dict), session=_FIXED)
    except FileNotFoundError:
        return Settings(session=_FIXED)
    except (OSError, ValueError, RecursionError):
        return Settings(session=_FIXED, unreadable=f"{file} cannot be read as a JSON object")


class _Guest(Worker):
    def __init__(self, hello: Hello, *surroundings: Any) -> None:
        super().__init__(*surroundings)
        self._hello = hello
        self._file = Path(hello.file) if hello.file else None
        self._host_ids: dict[str, str] = {}

    async def _step(self, event: Request) -> Reply | Job:
        self._file = self._file or hosts.find(self._hello.host, self._hello.session)
        if isinstance(event, Boundary):
            return await self._fold(event)
        self._read()
        if isinstance(event, Command) and (reply := self._own_answer(event)):
            return reply
        if isinstance(event, Command | Recall):
            event = replace(event, file=str(self._file or ""))
        return await super()._step(replace(event, position=self._position()))

    def _read(self, leaf_id: str = "") -> list[Entry]:
        """Returns the originals and then the records, and gives them to the session. Raises PassFailed."""
        entries = []
        try:
            if self._file and (stamp := stamp_of(self._file)) and stamp.size_bytes:  # A new session has no store.
                recording = read_recording(self._file, lambda _: None, leaf_id=leaf_id)
                entries = [entry for entry in recording.branch if entry.type != "custom"]
                self._host_ids = recording.host_ids
            entries += inherited_drops(entries) + records_of(self._hello.session)
        except (OSError, Unreadable) as error:
            raise PassFailed(str(error).rstrip(".")) from None
        self.session.receive(BranchChange())
        self.session.receive(Entries(tuple(replace(entry, parent_id=None) for entry in entries)))
        return entries

    def _position(self) -> Position:
        return Position(self.session.branch.leaf_id, len(self.session.branch))

    async def _fold(self, event: Boundary) -> Job:
        if event.instructions.strip():
            raise PassFailed("instructions can steer only a summary")
        until = anyio.current_time() + _LAG_S
        while not self._has_stored(event.newest_id):
            if anyio.current_time() > until:
                raise PassFailed("the latest messages are not in the session's store")
            await anyio.sleep(_POLL_S)
        entries = self._read(event.newest_id)
        if not self.session.options.enabled:
            raise PassFailed("it is off, until /jev-tidy on")
        if entries and is_fold(entries[0]) and all(is_fold(entry) for entry in entries if entry.summary):
            raise PassFailed("this fork lacks the originals of the fold that it begins with")
        options = replace(self.session.options, deadline_ms=min(self.session.options.deadline_ms, _PASS_MS))
        # opencode would keep the recent turns only as flattened text.
        folding: Folding = "everything" if self._hello.host == "opencode" else "only"
        order = Order("manual" if event.manual else "line", "summary", folding, options=options)
        return guest_job(self.session.job(replace(event, position=self._position()), order), self.session.branch)

    def _has_stored(self, newest_id: str) -> bool:
        """A transcript's newest row may be part of a message, or of none. opencode's database never lags."""
        if self._file and self._file.is_file():
            return bool(re.search(f'"uuid": ?"{re.escape(newest_id)}.*\n'.encode(), self._file.read_bytes()))
        return self._hello.host == "opencode"

    async def make_pass(self, job: Job) -> tuple[Reply, Pass]:
        reply, result = await super().make_pass(job)
        if not reply.fold:
            raise PassFailed(result.reason or result.failure)
        first_kept_id = reply.fold.first_kept_id and self._host_ids[reply.fold.first_kept_id]
        return replace(reply, fold=replace(reply.fold, first_kept_id=first_kept_id)), result

    def _own_answer(self, event: Command) -> Reply | None:
        """Returns None for a command that is the same in every host."""
        session = self.session
        word, _ = self._command(event).words
        if word not in _WORDS:
            return answer(notices=warned(f'there is no "{word[:40]}" in this host; use {", ".join(_WORDS)}'))
        if word == "help":
            return saying(slash.words_text(_WORDS))
        if word != "status":
            return None
        last = session.ledger.last_record
        rows = {
            "Folds": "on, in place of the host's summary" if session.options.enabled else "off",
            **status.judge_rows(session),
            "Last fold": f"{counted(last.folded, 'message')}, leaving about {last.after:,} tokens" if last else "none",
        }
        return saying(table(rows))

    def _send(self, event: Request, reply: Reply) -> None:
        """A mark's text can quote the session, so it is shown and not stored."""
        marks = [record.data for record in reply.records if isinstance(record.data, Mark)]
        notices = reply.notices + told("\n".join(mark.text for mark in marks))
        try:
            if reply.records:
                entries = [replace(as_entry(_bare(record)), id=uuid4().hex) for record in reply.records]
                append_records(self._hello.session, entries)
            if dropped_ids := {entry_id for mark in marks for entry_id in mark.dropped_ids}:
                note_drops([slot.entry for slot in self.session.branch.history() if slot.id in dropped_ids])
        except OSError as error:
            notices = warned(f"this could not be saved in {error.filename}: {error.strerror}")
        if isinstance(event, Boundary) and not reply.fold:
            reply = replace(reply, failure=f"{reply.failure or tagged('cancelled')}; the host summarises instead")
        super()._send(event, replace(reply, notices=notices))


def _bare(record: Custom) -> Custom:
    data = record.data
    return replace(record, data=replace(data, text="") if isinstance(data, Mark) else replace(data, kept=()))
