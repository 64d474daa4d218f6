"""The geometry of the plot of the context. Coordinates are percentages, so it fits any width with text at one size."""

import math
from bisect import bisect_left
from collections.abc import Sequence

import msgspec

from jev_tidy.runtime.timeline import Timeline

MOST_POINTS = 600
"""About one for every two pixels of a wide page."""


class Mark(msgspec.Struct, frozen=True):
    kind: str
    """A pass's outcome, or `summary`."""
    turn: int
    x: float
    y: float


class JudgeChoice(msgspec.Struct, frozen=True):
    points: str
    marks: list[Mark]
    summaries: int


class Plot(msgspec.Struct, frozen=True):
    alone: JudgeChoice
    tidied: JudgeChoice
    applied: int
    line: int | None
    line_y: float
    turns: list[tuple[int, float]]
    tokens: list[tuple[int, float]]

    @property
    def has_summaries(self) -> bool:
        """A live timeline starts after the last summary and foresees none, so a count of zero would mislead."""
        return bool(self.alone.summaries or self.tidied.summaries)


def plot_of(timeline: Timeline) -> Plot | None:
    """None where there is no course to draw, as after a single pass on request."""
    turns = [point.turn for point in timeline.curve]
    if not turns or turns[0] == turns[-1]:
        return None
    top = 1.08 * max(1, timeline.line or 0, *(max(point.tokens, point.tokens_alone) for point in timeline.curve))

    def x(turn: int) -> float:
        return round(100 * (turn - turns[0]) / (turns[-1] - turns[0]), 2)

    def y(tokens: int) -> float:
        return round(100 - 100 * tokens / top, 1)

    def judges(tokens: list[int], passes: list[tuple[str, int]], summary_turns: Sequence[int]) -> JudgeChoice:
        marks = {}
        for kind, turn in [*passes, *(("summary", turn) for turn in summary_turns)]:
            at = min(bisect_left(turns, turn), len(turns) - 1)
            # Marks of one kind within half a per cent of the width would hide each other anyway.
            marks[kind, round(2 * x(turns[at]))] = Mark(kind, turn, x(turns[at]), y(tokens[at]))
        points = " ".join(f"{x(turns[at]):g},{y(tokens[at]):g}" for at in _outline(tokens))
        return JudgeChoice(points, list(marks.values()), len(summary_turns))

    passes: list[tuple[str, int]] = [(one.outcome, one.turn) for one in timeline.passes]
    return Plot(
        alone=judges([point.tokens_alone for point in timeline.curve], [], timeline.summary_turns_alone),
        tidied=judges([point.tokens for point in timeline.curve], passes, timeline.summary_turns),
        applied=sum(one.outcome == "applied" for one in timeline.passes),
        line=timeline.line,
        line_y=y(timeline.line or 0),
        turns=[(turn, x(turn)) for turn in _ticks(turns[0], turns[-1], 7)],
        tokens=[(tokens, y(tokens)) for tokens in _ticks(0, int(top), 4)],
    )


def _outline(values: list[int]) -> list[int]:
    """The positions to draw. Each stretch keeps its highest and its lowest, so thinning loses no peak."""
    step = math.ceil(2 * len(values) / MOST_POINTS)
    stretches = [range(start, min(start + step, len(values))) for start in range(0, len(values), step)]
    extremes = {pick(stretch, key=values.__getitem__) for stretch in stretches for pick in (min, max)}
    return sorted({0, len(values) - 1, *extremes})


def _ticks(low: int, high: int, most: int) -> range:
    rough = max(1, (high - low) / most)
    power = 10 ** int(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    return range(-(-low // step) * step, high + 1, step)
