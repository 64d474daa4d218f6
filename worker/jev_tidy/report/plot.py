"""The geometry of the plots. Coordinates are percentages, so they fit any width with text at one size."""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import partial

import msgspec

from jev_tidy.report.verdict import bills, dollars, work_done
from jev_tidy.runtime.passes import Pass
from jev_tidy.sim.timeline import Losses, Timeline

MOST_POINTS = 600
"""About one for every two pixels of a wide page."""


class Mark(msgspec.Struct, frozen=True):
    kind: str
    """A pass's outcome, `fold` for an applied fold, or `summary`."""
    turn: int
    x: float
    y: float


class Panel(msgspec.Struct, frozen=True):
    points: str
    marks: list[Mark]
    summaries: int
    losses: Losses | None


class Bill(msgspec.Struct, frozen=True):
    """What has been paid by each turn."""

    points: str
    points_alone: str
    total: float
    total_alone: float
    ticks: list[tuple[str, float]]


class Plot(msgspec.Struct, frozen=True):
    alone: Panel
    tidied: Panel
    line: int | None
    line_y: float
    turns: list[tuple[int, float]]
    tokens: list[tuple[int, float]]
    work: str
    bill: Bill | None
    """None without prices."""

    @property
    def has_summaries(self) -> bool:
        """A live timeline starts after the last summary and foresees none, so a count of zero would mislead."""
        return bool(self.alone.summaries or self.tidied.summaries)


def plot_of(timeline: Timeline) -> Plot | None:
    """Returns None where there is no course to draw, as after a single pass on request."""
    turns = [point.turn for point in timeline.curve]
    if not turns or turns[0] == turns[-1]:
        return None
    peak = max(1, *(max(point.tokens, point.tokens_alone) for point in timeline.curve))
    # A limit far above would flatten the curves, so it is left off the plot.
    top = 1.08 * max(peak, timeline.line if timeline.line and timeline.line < 2 * peak else 0)

    def x(turn: int) -> float:
        return round(100 * (turn - turns[0]) / (turns[-1] - turns[0]), 2)

    xs = list(map(x, turns))
    y = partial(_y, top)

    def panel(tokens: list[int], passes: Sequence[Pass], summary_turns: Sequence[int], losses: Losses | None) -> Panel:
        marks = {}
        for kind, turn in _events(passes, summary_turns):
            at = min(bisect_left(turns, turn), len(turns) - 1)
            # Marks of one kind within half a per cent of the width would hide each other anyway.
            marks[kind, round(2 * xs[at])] = Mark(kind, turn, xs[at], y(tokens[at]))
        return Panel(_points(xs, tokens, top), list(marks.values()), len(summary_turns), losses)

    return Plot(
        alone=panel(
            [point.tokens_alone for point in timeline.curve], [], timeline.summary_turns_alone, timeline.losses_alone
        ),
        tidied=panel(
            [point.tokens for point in timeline.curve], timeline.passes, timeline.summary_turns, timeline.losses
        ),
        line=timeline.line,
        line_y=y(timeline.line or 0),
        turns=[(turn, x(turn)) for turn in _ticks(turns[0], turns[-1], 7)],
        tokens=[(tokens, y(tokens)) for tokens in _ticks(0, int(top), 4)],
        work=work_done(timeline.passes),
        bill=_bill(timeline, xs),
    )


def _events(passes: Sequence[Pass], summary_turns: Sequence[int]) -> Iterator[tuple[str, int]]:
    """Yields the kind and the turn of each mark."""
    for one in passes:
        yield "fold" if one.outcome == "applied" and one.kind == "fold" else one.outcome, one.turn
    for turn in summary_turns:
        yield "summary", turn


def _y(top: float, value: float) -> float:
    return round(100 - 100 * value / top, 1)


def _bill(timeline: Timeline, xs: list[float]) -> Bill | None:
    if not (totals := bills([timeline])):
        return None
    top = 1.08 * max(totals)
    ticks = [mills / 1000 for mills in _ticks(0, int(1000 * top), 6)]
    return Bill(
        _points(xs, [point.bill or 0 for point in timeline.curve], top),
        _points(xs, [point.bill_alone or 0 for point in timeline.curve], top),
        *totals,
        [(dollars(tick).removesuffix(".00"), _y(top, tick)) for tick in ticks],
    )


def _points(xs: list[float], values: Sequence[float], top: float) -> str:
    """Returns the curve as SVG has it. Each stretch keeps its highest and its lowest, so thinning loses no peak."""
    step = math.ceil(2 * len(values) / MOST_POINTS)
    stretches = [range(start, min(start + step, len(values))) for start in range(0, len(values), step)]
    extremes = {pick(stretch, key=values.__getitem__) for stretch in stretches for pick in (min, max)}
    return " ".join(f"{xs[at]:g},{_y(top, values[at]):g}" for at in sorted({0, len(values) - 1, *extremes}))


def _ticks(low: int, high: int, most: int) -> range:
    rough = max(1, (high - low) / most)
    power = 10 ** int(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    return range(-(-low // step) * step, high + 1, step)
