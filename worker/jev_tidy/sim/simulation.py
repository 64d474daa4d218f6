"""Plays a recorded session to a worker as pi would have, beside the course that pi alone would have taken."""

import itertools
import os
from collections.abc import Callable, Iterator, Sequence

from msgspec.structs import replace

from jev_tidy.context.records import stored
from jev_tidy.jev.judge import Judge
from jev_tidy.runtime.timeline import Pass, Timeline
from jev_tidy.runtime.worker import Host, Worker, open_worker
from jev_tidy.sim.chart import Chart
from jev_tidy.sim.tracks import Gauge, Track
from jev_tidy_protocol import PROTOCOL_VERSION
from jev_tidy_protocol.entries import Entry, Message
from jev_tidy_protocol.events import Boundary, Command, Entries, Hello, Model, Position, Settings
from jev_tidy_protocol.records import Mark, Record
from jev_tidy_protocol.replies import Ready, Reply


async def simulate(
    name: str,
    entries: Sequence[Entry],
    model: Model,
    settings: Settings,
    cwd: str = "",
    judge: Judge | None = None,
    on_pass: Callable[[Pass], None] = lambda _: None,
) -> Timeline:
    """`entries` are a branch. Its own summaries and jev-tidy's edits are left out, and made anew for `model`."""
    passes: list[Pass] = []
    replies: list[Ready | Reply] = []

    def note(result: Pass) -> None:
        passes.append(result)
        on_pass(result)

    host = Host(send=replies.append, env=os.environ, live=False, judge=judge, on_pass=note)
    chart = Chart(model)
    async with open_worker(Hello(PROTOCOL_VERSION, model, settings, cwd), host) as worker:
        pi = _Pi(worker, replies, chart.gauge)
        for entry, is_replayed, ends in steps(entries):
            if entry.message and entry.message.role == "assistant":
                await pi.before_request()
            chart.append(entry, is_replayed)
            if is_replayed:
                await pi.append(entry)
            if ends:
                chart.end_turn(pi.usage)
                await pi.end_turn(ends, chart.turns)
        if not passes:
            await pi.ask_if_manual()
    timeline = chart.timeline(name, passes, pi.track.summary_turns)
    return replace(
        timeline, uncached_tokens=pi.track.uncached_tokens, uncached_tokens_alone=chart.alone.uncached_tokens
    )


def steps(entries: Sequence[Entry]) -> Iterator[tuple[Entry, bool, Message | None]]:
    """Each entry, whether it is replayed, and the response whose turn it ends, if it ends one."""
    ours = {target for e in entries if (data := stored(e, Record) or stored(e, Mark)) for target in data.targets}
    spoken = [entry.message for entry in entries if entry.type == "message" and entry.message]
    next_roles = (message.role for message in itertools.islice(spoken, 1, None))
    response = None
    for entry in entries:
        ends = None
        if entry.type == "message" and entry.message:
            response = entry.message if entry.message.role == "assistant" else response
            if next(next_roles, "") != "toolResult":
                ends, response = response, None
        is_own = entry.target_id in ours or (entry.type == "custom" and "jev-tidy" in entry.custom_type)
        yield entry, entry.type != "compaction" and not is_own, ends


class _Pi:
    """The host's side."""

    def __init__(self, worker: Worker, replies: list[Ready | Reply], gauge: Gauge) -> None:
        self.track = Track()
        self._worker = worker
        self._replies = replies
        self._gauge = gauge
        self._status = replies.pop().status
        self._ids = itertools.count(1)

    @property
    def usage(self) -> int:
        return self._gauge.usage(self.track.branch.tokens - self._worker.state.ledger.hidden_tokens)

    async def append(self, entry: Entry) -> None:
        held = self._worker.state.held
        self.track.branch.append(entry)
        await self._worker.handle(Entries((entry,)))
        if held and not self._worker.state.held:
            self.track.break_cache(held.edits)

    async def before_request(self) -> None:
        if self._status.before_requests:
            # pi's usage is what the provider counted last, whatever has been hidden or brought back since.
            counted_tokens = self.track.branch.tokens - self._worker.state.ledger.hidden_tokens_at_response
            await self._ask(
                Boundary(next(self._ids), "request", self.track.position(self._gauge.usage(counted_tokens)))
            )

    async def end_turn(self, response: Message, turn: int) -> None:
        model = self._worker.state.model
        outcome = response.stop_reason if response.stop_reason in ("aborted", "error") else "completed"
        freed = await self._ask(Boundary(next(self._ids), "turn_end", self._position(), outcome))  # type: ignore[arg-type]
        if self.usage > model.line:
            freed = freed or await self.ask_if_manual()
        # After an edit pi goes by its own estimate until the provider has counted again.
        if model.compaction and (self.track.branch.tokens if freed else self.usage) > model.line:
            await self._worker.handle(Entries(tuple(self.track.summarise(model, turn))))

    async def ask_if_manual(self) -> bool:
        """A preset with no trigger runs when its user would type the command."""
        preset = self._worker.state.preset
        if preset.trigger != "manual" or not preset.command:
            return False
        return await self._ask(Command(next(self._ids), preset.command, "", self._position()))

    def _position(self) -> Position:
        return self.track.position(self.usage)

    async def _ask(self, event: Boundary | Command) -> bool:
        """Whether the reply changed the session."""
        await self._worker.handle(event)
        await self._worker.idle()
        reply = self._replies.pop()
        assert isinstance(reply, Reply) and reply.outcome != "resync"
        self._status, changes = reply.status, reply.new_session or reply
        if changes.records:
            result = self._worker.state.passes[-1]
            self.track.break_cache(result.edits, result.before - result.after)
            await self._worker.handle(Entries(tuple(self.track.commit(changes.edits, changes.records))))
        return bool(changes.edits)
