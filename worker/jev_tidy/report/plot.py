"""The geometry of the plots. Coordinates are percentages, so they fit any width with text at one size."""

import math
from bisect import bisect_left
from collections.abc import Sequence

import msgspec

from jev_tidy.report.verdict import bills, work_done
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
    """None where there is no course to draw, as after a single pass on request."""
    turns = [point.turn for point in timeline.curve]
    if not turns or turns[0] == turns[-1]:
        return None
    peak = max(1, *(max(point.tokens, point.tokens_alone) for point in timeline.curve))
    # A limit far above would flatten the curves, so it is left off the plot.
    top = 1.08 * max(peak, timeline.line if timeline.line and timeline.line < 2 * peak else 0)

    def x(turn: int) -> float:
        return round(100 * (turn - turns[0]) / (turns[-1] - turns[0]), 2)

    def y(tokens: int) -> float:
        return round(100 - 100 * tokens / top, 1)

    def panel(
        tokens: list[int], passes: list[tuple[str, int]], summary_turns: Sequence[int], losses: Losses | None
    ) -> Panel:
        marks = {}
        for kind, turn in [*passes, *(("summary", turn) for turn in summary_turns)]:
            at = min(bisect_left(turns, turn), len(turns) - 1)
            # Marks of one kind within half a per cent of the width would hide each other anyway.
            marks[kind, round(2 * x(turns[at]))] = Mark(kind, turn, x(turns[at]), y(tokens[at]))
        points = " ".join(f"{x(turns[at]):g},{y(tokens[at]):g}" for at in _outline(tokens))
        return Panel(points, list(marks.values()), len(summary_turns), losses)

    passes: list[tuple[str, int]] = [
        ("fold" if one.outcome == "applied" and one.kind == "fold" else one.outcome, one.turn)
        for one in timeline.passes
    ]
    return Plot(
        alone=panel(
            [point.tokens_alone for point in timeline.curve], [], timeline.summary_turns_alone, timeline.losses_alone
        ),
        tidied=panel([point.tokens for point in timeline.curve], passes, timeline.summary_turns, timeline.losses),
        line=timeline.line,
        line_y=y(timeline.line or 0),
        turns=[(turn, x(turn)) for turn in _ticks(turns[0], turns[-1], 7)],
        tokens=[(tokens, y(tokens)) for tokens in _ticks(0, int(top), 4)],
        work=work_done(timeline.passes),
        bill=_bill(timeline, [x(turn) for turn in turns]),
    )


def _bill(timeline: Timeline, xs: list[float]) -> Bill | None:
    if not (totals := bills([timeline])):
        return None
    top = 1.08 * max(totals)

    def points(amounts: list[float]) -> str:
        return " ".join(f"{xs[at]:g},{round(100 - 100 * amounts[at] / top, 1):g}" for at in _outline(amounts))

    ticks = [mills / 1000 for mills in _ticks(0, int(1000 * top), 6)]
    digits = 0 if all(tick % 1 == 0 for tick in ticks) else 2 if top > 0.06 else 3
    return Bill(
        points([point.bill or 0 for point in timeline.curve]),
        points([point.bill_alone or 0 for point in timeline.curve]),
        *totals,
        [(f"${tick:,.{digits}f}", round(100 - 100 * tick / top, 1)) for tick in ticks],
    )


def _outline(values: Sequence[float]) -> list[int]:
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
