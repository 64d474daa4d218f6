"""pi and the extension as a worker meets them. It knows of the worker only what the protocol says."""

import itertools
from typing import Literal, Protocol

from jev_tidy.policy.presets import PRESETS
from jev_tidy.sim.tracks import Track
from jev_tidy_protocol.entries import Entry
from jev_tidy_protocol.events import Boundary, BranchChange, Command, Entries, Event, Model
from jev_tidy_protocol.replies import NewSession, Reply, Status

Outcome = Literal["completed", "aborted", "error"]


class Connection(Protocol):
    """The way to a worker, in this process or over a pipe."""

    @property
    def status(self) -> Status:
        """Of the worker's latest line."""

    async def tell(self, event: Event) -> None:
        """pi goes on without waiting."""

    async def ask(self, event: Boundary | Command) -> Reply | None:
        """None if the reply never comes."""


class Pi:
    """A turn is `before_request`, `append` for the response and its results, then `end_turn`."""

    def __init__(self, connection: Connection, model: Model, track: Track) -> None:
        self.track = track
        self.entries: list[Entry] = []
        """The branch, from the first entry that the latest summary kept."""
        self.ids = itertools.count(1)
        self._connection = connection
        self._model = model

    async def append(self, *entries: Entry) -> None:
        for entry in entries:
            self.track.append(entry)
        await self._announce(list(entries))

    async def before_request(self) -> None:
        if self._connection.status.before_requests:
            await self._ask(Boundary(next(self.ids), "request", self.track.position(self.track.counted_usage)))

    async def end_turn(self, turn: int, outcome: Outcome = "completed") -> None:
        track, model, wake_tokens = self.track, self._model, self._connection.status.wake_tokens
        waiting = outcome != "completed" or (wake_tokens is not None and track.usage > wake_tokens)
        boundary = Boundary(next(self.ids), "turn_end", track.position(track.usage), outcome, waiting=waiting)
        edited = await (self._ask(boundary) if waiting else self._connection.tell(boundary))
        if track.usage > model.line:
            edited = edited or await self.ask_if_manual()
        # After an edit pi goes by its own estimate until the provider has counted again.
        if model.compaction and (track.branch.tokens if edited else track.usage) > model.line:
            await self._announce(track.summarise(model, turn))

    async def ask_if_manual(self) -> bool:
        """A preset with no trigger runs when its user would type the command."""
        preset = PRESETS[self._connection.status.preset]
        if preset.trigger != "manual" or not preset.command:
            return False
        return await self._ask(Command(next(self.ids), preset.command.name, "", self.track.position(self.track.usage)))

    async def commit(self, changes: Reply | NewSession) -> None:
        await self._announce(self.track.commit(changes.edits, changes.records))

    async def go_back(self, count: int) -> None:
        """As `/tree` does, to the first `count` of `entries`."""
        del self.entries[count:]
        self.track.start_again(self.entries)
        await self.resync()

    async def resync(self) -> None:
        compaction_id = next((entry.id for entry in reversed(self.entries) if entry.type == "compaction"), None)
        await self._connection.tell(BranchChange(compaction_id))
        await self._connection.tell(Entries(tuple(self.entries)))

    async def _ask(self, event: Boundary | Command) -> bool:
        """Whether the reply edited the session. The user agrees to any new one."""
        reply = await self._connection.ask(event)
        if reply is None:
            return False
        changes = reply.new_session or reply
        await self.commit(changes)
        return bool(changes.edits)

    async def _announce(self, entries: list[Entry]) -> None:
        if not entries:
            return
        self.entries += entries
        if any(entry.type == "compaction" for entry in entries):
            self.entries = [entry for entry in self.entries if entry.id in self.track.branch]
        await self._connection.tell(Entries(tuple(entries)))
