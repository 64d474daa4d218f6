"""What the report shows of one session."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

import msgspec

from jev_tidy.report.calls import Call, call_of, verdicts_by_call
from jev_tidy.report.excerpts import Excerpt, Excerpts
from jev_tidy.report.plot import Plot, plot_of
from jev_tidy.report.requests import Request, reported_by, request_of
from jev_tidy.report.spread import Spread, lacks_confidence, spreads_of
from jev_tidy.runtime.timeline import Pass, Timeline

T = TypeVar("T")


class Listing(msgspec.Struct, Generic[T], frozen=True):
    rows: list[T]
    total: int


class Chapter(msgspec.Struct, frozen=True):
    timeline: Timeline
    plot: Plot | None
    passes: Listing[tuple[int, Pass]]
    calls: Listing[Call]
    requests: Listing[Request]
    tasks: list[tuple[Excerpt, list[int]]]
    spreads: list[Spread]
    flat_passes: list[int]
    unconfident_passes: list[int]
    jev_tokens: int


def chapter_of(timeline: Timeline, excerpts: Excerpts, most_rows: int) -> Chapter:
    numbered = list(enumerate(timeline.passes, 1))
    verdicts = verdicts_by_call(timeline.passes)
    exchanges = [(number, exchange) for number, one in numbered for exchange in one.exchanges]

    passes = _best(numbered, most_rows, lambda row: row[1].failure is not None)
    calls = _best(verdicts, most_rows, lambda row: row[-1].freed_tokens)
    requests = _best(exchanges, most_rows, lambda row: row[1].error is not None)
    tasks = defaultdict(list)
    for number, one in passes:
        tasks[one.task].append(number)
    return Chapter(
        timeline=timeline,
        plot=plot_of(timeline),
        passes=Listing(passes, len(numbered)),
        calls=Listing([call_of(row, excerpts) for row in calls], len(verdicts)),
        requests=Listing([request_of(*row, excerpts) for row in requests], len(exchanges)),
        tasks=[(excerpts.add(task), numbers) for task, numbers in tasks.items() if task],
        spreads=spreads_of(verdict for row in verdicts for verdict in row),
        flat_passes=[number for number, one in numbered if one.flat_scores],
        unconfident_passes=[number for number, one in numbered if lacks_confidence(one)],
        jev_tokens=sum(reported_by(exchange).usage.input_tokens or 0 for _, exchange in exchanges),
    )


def _best(rows: Sequence[T], most: int, worth: Callable[[T], int]) -> list[T]:
    """The `most` rows of highest worth, in their own order."""
    return [rows[at] for at in sorted(sorted(range(len(rows)), key=lambda at: -worth(rows[at]))[:most])]
