"""The curve of a session, beside the course that pi alone would have taken."""

import itertools
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from jev_tidy.context.records import stored
from jev_tidy.runtime.timeline import LiveTimeline, Point, Timeline
from jev_tidy.sim.tracks import Gauge, Track
from jev_tidy_protocol.entries import Entry, Message
from jev_tidy_protocol.events import Model
from jev_tidy_protocol.records import Mark, Record


class Chart:
    def __init__(self, model: Model, gauge: Gauge, earlier_turns: int = 0) -> None:
        self.track = Track(gauge)
        """With jev-tidy. The caller appends to it."""
        self.alone = Track(gauge)
        self.turn = earlier_turns
        self._gauge = gauge
        self._model = model
        self._curve: list[Point] = []

    def append(self, entry: Entry, is_replayed: bool) -> None:
        self._gauge.learn(entry)
        if is_replayed:
            self.alone.append(entry)

    def end_turn(self) -> None:
        self.turn += 1
        self._curve.append(Point(self.turn, self.track.usage, self.alone.usage))
        if self.alone.usage > self._model.line and self._model.compaction:
            self.alone.summarise(self._model, self.turn)

    def follow(self, entries: Sequence[Entry]) -> "Chart":
        """Draws `entries` as they were recorded, with their own passes and summaries."""
        for entry, is_replayed, ends in steps(entries):
            self.append(entry, is_replayed)
            self.track.append(entry)
            if entry.type == "compaction" and not is_replayed:
                self.track.summary_turns.append(self.turn)
            if ends:
                self.end_turn()
        return self

    def drawn_on(self, timeline: Timeline) -> Timeline:
        return replace(
            timeline,
            curve=tuple(self._curve),
            summary_turns=tuple(self.track.summary_turns),
            summary_turns_alone=tuple(self.alone.summary_turns),
            uncached_tokens=self.track.uncached_tokens,
            uncached_tokens_alone=self.alone.uncached_tokens,
        )


def with_curve(live: LiveTimeline) -> Timeline:
    """The counts in what a summary kept are those of a longer context, so the present scale serves throughout."""
    return Chart(live.model, Gauge(live.scale), live.earlier_turns).follow(live.entries).drawn_on(live)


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
        yield entry, (entry.type != "compaction" or entry is entries[0]) and not is_own, ends
