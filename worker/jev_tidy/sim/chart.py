"""The curve of a replayed session, beside the course that pi alone would have taken."""

from collections.abc import Sequence

from jev_tidy.runtime.timeline import Pass, Point, Timeline
from jev_tidy.sim.tracks import Gauge, Track
from jev_tidy_protocol.entries import Entry
from jev_tidy_protocol.events import Model


class Chart:
    def __init__(self, model: Model) -> None:
        self.gauge = Gauge()
        self.alone = Track()
        self._model = model
        self._curve: list[Point] = []

    @property
    def turns(self) -> int:
        return len(self._curve)

    def append(self, entry: Entry, is_replayed: bool) -> None:
        self.gauge.append(entry)
        if is_replayed:
            self.alone.branch.append(entry)

    def end_turn(self, usage: int) -> None:
        """`usage` is the context with jev-tidy."""
        usage_alone = self.gauge.usage(self.alone.branch.tokens)
        self._curve.append(Point(self.turns + 1, usage, usage_alone))
        if usage_alone > self._model.line and self._model.compaction:
            self.alone.summarise(self._model, self.turns)

    def timeline(self, name: str, passes: Sequence[Pass], summary_turns: Sequence[int]) -> Timeline:
        return Timeline(
            name=name,
            line=self._model.line,
            curve=tuple(self._curve),
            passes=tuple(passes),
            summary_turns=tuple(summary_turns),
            summary_turns_alone=tuple(self.alone.summary_turns),
        )
