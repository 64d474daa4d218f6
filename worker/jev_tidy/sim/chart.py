"""The curve and the bill of a session, beside the course that pi alone would have taken."""

import itertools
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from jev_tidy.context.messages import is_fold
from jev_tidy.context.records import stored
from jev_tidy.runtime.timeline import LiveTimeline, Point, Timeline
from jev_tidy.sim.gauges import Gauge
from jev_tidy.sim.meter import Meter
from jev_tidy_protocol.entries import Entry, Message
from jev_tidy_protocol.events import Model
from jev_tidy_protocol.records import Mark, Record


class Chart:
    def __init__(self, model: Model, gauge: Gauge, earlier_turns: int = 0) -> None:
        self.ours = Meter(gauge, model.prices)
        self.alone = Meter(gauge, model.prices)
        self.turn = earlier_turns
        self._gauge = gauge
        self._model = model
        self._curve: list[Point] = []

    def take(self, entry: Entry, is_replayed: bool, is_blind: bool = False, is_blind_alone: bool = False) -> Entry:
        """Plays the recording's next entry to pi alone. Returns it as the caller is to append it to `ours`."""
        self._gauge.learn(entry)
        if is_replayed:
            self.alone.track.append(self.alone.billed(entry, is_blind_alone))
        return self.ours.billed(entry, is_blind)

    def end_turn(self) -> None:
        self.turn += 1
        self._curve.append(Point(self.turn, self.ours.tokens, self.alone.tokens, self.ours.bill, self.alone.bill))
        if self.alone.track.usage > self._model.line and self._model.compaction:
            self.alone.track.summarise(self._model, self.turn)

    def follow(self, entries: Sequence[Entry]) -> "Chart":
        """Draws `entries` as they were recorded, with their own passes and summaries."""
        track = self.ours.track
        for entry, is_replayed, ends in steps(entries):
            if entry.type == "compaction" and not is_replayed and not is_fold(entry):
                track.note_summary(track.branch.project().positions.get(entry.first_kept_entry_id or ""), self.turn)
            track.append(self.take(entry, is_replayed))
            if ends:
                self.end_turn()
        return self

    def drawn_on(self, timeline: Timeline) -> Timeline:
        """The last point's bills include the pass or summary that followed it."""
        last = [replace(point, bill=self.ours.bill, bill_alone=self.alone.bill) for point in self._curve[-1:]]
        return replace(
            timeline,
            curve=(*self._curve[:-1], *last),
            summary_turns=tuple(self.ours.track.summary_turns),
            summary_turns_alone=tuple(self.alone.track.summary_turns),
            uncached_tokens=self.ours.track.uncached_tokens,
            uncached_tokens_alone=self.alone.track.uncached_tokens,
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
        is_own |= entry.kind == "jev-tidy"
        yield entry, (entry.type != "compaction" or entry is entries[0]) and not is_own, ends
