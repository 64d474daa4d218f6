"""pi and the extension as a worker meets them. It knows of the worker only what the protocol says."""

import itertools
from typing import Literal, Protocol

from msgspec.structs import replace

from jev_tidy.policy.presets import PRESETS
from jev_tidy.sim.tracks import Track
from jev_tidy_protocol.edits import Omit
from jev_tidy_protocol.entries import Entry, Message
from jev_tidy_protocol.events import Boundary, BranchChange, Command, Entries, Event, Model
from jev_tidy_protocol.replies import NewSession, Reply, Status

TurnOutcome = Literal["completed", "aborted", "error"]


def must_wait(status: Status, outcome: TurnOutcome, usage: float | None, is_pending: bool, goes_on: bool) -> bool:
    """Returns whether pi waits for the reply to a turn's end, as in extension/pi/boundaries/waiting.ts."""
    if is_pending or outcome == "error" or _is_past(usage, status.wake_tokens):
        return True
    is_unmeasured = usage is None and status.folds
    return outcome == "completed" and (is_unmeasured or (goes_on and _is_past(usage, status.early_tokens)))


def is_cold(status: Status, now: float | None) -> bool:
    """Returns whether the provider's cache has lapsed. A `cold_at` of 0 is past even for a session with no times."""
    return status.cold_at is not None and (now or 1) > status.cold_at


def _is_past(usage: float | None, tokens: int | None) -> bool:
    return tokens is not None and (tokens == 0 if usage is None else usage > tokens)


class Connection(Protocol):
    """The way to a worker, in this process or over a pipe."""

    @property
    def status(self) -> Status:
        """Returns the status in the worker's latest line."""

    async def tell(self, event: Event) -> None:
        """pi goes on without waiting."""

    async def ask(self, event: Boundary | Command) -> Reply | None:
        """Returns None if the reply never comes."""


class Pi:
    """A turn is `before_request`, `append` for the response and its results, then `end_turn`.

    A fold is committed at once. The extension lets pi's compaction do that a moment later, to the same entries.
    No model writes a summary on top of one.
    """

    keeps_recent = True
    """Whether it compacts only once there is more than its recent window."""

    def __init__(self, connection: Connection, model: Model, track: Track) -> None:
        self.track = track
        self.entries: list[Entry] = []
        """The whole branch."""
        self.ids = itertools.count(1)
        self._connection = connection
        self._model = model

    async def append(self, *entries: Entry) -> None:
        for entry in entries:
            self.track.append(linked := replace(entry, parent_id=self.track.branch.leaf_id))
            await self._announce([linked])

    async def before_request(self) -> None:
        track = self.track
        status = self._connection.status
        may_pay = self._last_role() == "user" or is_cold(status, track.now)
        if status.before_requests or (may_pay and _is_past(track.usage, status.early_tokens)):
            await self._ask(self._boundary("request"))

    async def end_turn(self, turn: int, outcome: TurnOutcome = "completed") -> None:
        track = self.track
        model = self._model
        goes_on = self._last_role() == "toolResult"
        waiting = must_wait(self._connection.status, outcome, track.usage, track.hold.is_pending, goes_on)
        boundary = replace(self._boundary("turn_end"), outcome=outcome, waiting=waiting)
        edited = await (self._ask(boundary) if waiting else self._connection.tell(boundary))
        if track.usage > model.line and not edited:
            await self.ask_if_manual()
        if track.usage > model.line:
            await self._compact(turn)

    async def refuse(self, turn: int) -> None:
        """The provider refuses a request for its size. If no pass takes the error away, pi does, and compacts."""
        track = self.track
        message = Message("assistant", (), stop_reason="error", error_message="The prompt is too long.")
        await self.append(error := Entry("message", f"refusal{next(self.ids)}", message=message))
        if not await self._ask(replace(self._boundary("turn_end"), outcome="error", overflow=True)):
            await self._announce(track.commit([Omit(error.id)] if error.id in track.branch else [], ()))
            await self._compact(turn, overflow=True)

    async def _compact(self, turn: int, overflow: bool = False) -> None:
        """A fold, or a plan that is held for the next turn, takes the place of pi's summary."""
        track = self.track
        status = self._connection.status
        if not self._model.compaction or (self.keeps_recent and track.summary_cut(self._model) is None):
            return
        is_offered = status.folds if overflow else status.wake_tokens is not None
        is_folded = is_offered and await self._ask(replace(self._boundary("summary"), overflow=overflow))
        if not is_folded and (overflow or not track.hold.is_pending):
            await self._announce(track.summarise(self._model, turn))

    async def ask_if_manual(self) -> bool:
        """A preset with no trigger runs when its user would type the command."""
        command = PRESETS[self._connection.status.preset].command
        if not (command and command.starts_pass):
            return False
        return await self._ask(Command(next(self.ids), command.name, "", self.track.position(self.track.usage)))

    async def commit(self, changes: Reply | NewSession) -> None:
        fold = changes.fold if isinstance(changes, Reply) else None
        entries = self.track.commit(changes.edits, changes.records, fold)
        await self._announce([replace(entry, timestamp=self.track.now) for entry in entries])

    async def go_back(self, count: int) -> None:
        """As `/tree` does, to the first `count` of `entries`."""
        del self.entries[count:]
        self.track.start_again(self.entries)
        await self.resync()

    async def resync(self) -> None:
        compaction_id = next((entry.id for entry in reversed(self.entries) if entry.type == "compaction"), None)
        await self._connection.tell(BranchChange(compaction_id))
        await self._connection.tell(Entries(tuple(self.entries)))

    def _last_role(self) -> str:
        return next((entry.message.role for entry in reversed(self.entries) if entry.message), "")

    def _boundary(self, kind: Literal["turn_end", "request", "summary"]) -> Boundary:
        return Boundary(next(self.ids), kind, self.track.position(self.track.usage), at=self.track.now)

    async def _ask(self, event: Boundary | Command) -> bool:
        """Returns whether the reply edited the session. The user agrees to any new one."""
        reply = await self._connection.ask(event)
        if reply is None:
            return False
        changes = reply.new_session or reply
        await self.commit(changes)
        return bool(changes.edits or reply.fold)

    async def _announce(self, entries: list[Entry]) -> None:
        if entries:
            self.entries += entries
            await self._connection.tell(Entries(tuple(entries)))


class Guest(Pi):
    """Any other host asks only when it would summarise, so it gets no cuts and no early folds."""

    keeps_recent = False

    async def before_request(self) -> None:
        pass

    async def end_turn(self, turn: int, outcome: TurnOutcome = "completed") -> None:
        if self.track.usage > self._model.line:
            await self._compact(turn)

    async def refuse(self, turn: int) -> None:
        await self._compact(turn, overflow=True)
