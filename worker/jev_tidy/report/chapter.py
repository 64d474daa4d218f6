"""What the report shows of one session."""

from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

import msgspec

from jev_tidy.jev.exchange import Exchange
from jev_tidy.report.calls import Call, call_of, choices_by_call, listed
from jev_tidy.report.excerpts import Excerpt, Excerpts
from jev_tidy.report.losses import Lost, lost_in
from jev_tidy.report.plot import Plot, plot_of
from jev_tidy.runtime.passes import Pass
from jev_tidy.sim.timeline import Timeline

T = TypeVar("T")


class Listing(msgspec.Struct, Generic[T], frozen=True):
    rows: list[T]
    total: int


class Request(msgspec.Struct, frozen=True):
    """One attempt at a request to Jev."""

    pass_number: int
    exchange: Exchange
    sent: Excerpt
    received: Excerpt


class Chapter(msgspec.Struct, frozen=True):
    timeline: Timeline
    plot: Plot | None
    passes: Listing[tuple[int, Pass]]
    folds: dict[int, Excerpt]
    """By the number of the pass."""
    calls: Listing[Call]
    lost: Listing[Lost]
    requests: Listing[Request]


def chapter_of(timeline: Timeline, excerpts: Excerpts, most_rows: int) -> Chapter:
    numbered = list(enumerate(timeline.passes, 1))
    choices = choices_by_call(timeline.passes)
    exchanges = [(number, exchange) for number, one in numbered for exchange in one.exchanges]

    passes = _best(numbered, most_rows, lambda row: row[1].failure is not None)
    calls = _best(choices, most_rows, lambda row: row[-1].tokens)
    requests = _best(exchanges, most_rows, lambda row: row[1].error is not None)
    listed_requests = [
        Request(number, it, excerpts.add_json(it.request), excerpts.add_json(it.response)) for number, it in requests
    ]
    folds = {number: excerpts.add(one.fold.summary) for number, one in passes if one.fold and one.outcome == "applied"}
    listed_calls = [call_of(row, excerpts) for row in calls]
    lost = lost_in(timeline, excerpts, listed_calls)
    return Chapter(
        timeline=timeline,
        plot=plot_of(timeline),
        passes=Listing(passes, len(numbered)),
        folds=folds,
        calls=Listing(listed_calls, len(choices)),
        lost=Listing(lost[:most_rows], len(lost)),
        requests=Listing(listed_requests, len(exchanges)),
    )


def learn_secrets(timeline: Timeline, excerpts: Excerpts) -> None:
    """Reads each text once, however many passes had it."""
    candidates = {it.candidate.id: it.candidate for one in timeline.passes for it in one.decisions}.values()
    slots = [*(slot for one in timeline.passes for slot in one.folded_slots), *(s for c in candidates for s in c.slots)]
    excerpts.known.learn_from({slot.id: slot.original for slot in slots}.values())
    calls = {listed(pair.call.arguments) for candidate in candidates for pair in candidate.pairs}
    for text in calls | {one.task for one in timeline.passes}:
        excerpts.known.learn(text)


def _best(rows: Sequence[T], most: int, worth: Callable[[T], int]) -> list[T]:
    """Returns the `most` rows of highest worth, in their own order."""
    return [rows[at] for at in sorted(sorted(range(len(rows)), key=lambda at: -worth(rows[at]))[:most])]
