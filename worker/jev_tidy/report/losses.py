"""One row for each thing that the model went on to use and could no longer have seen."""

from itertools import groupby

import msgspec

from jev_tidy.report.calls import Call
from jev_tidy.report.excerpts import Excerpts
from jev_tidy.sim.timeline import Timeline


class Lost(msgspec.Struct, frozen=True):
    turn: int
    kind: str
    call: str
    texts: list[str]
    row: int | None
    """In the list of calls, of the call or the message. One that no pass met has none."""
    alone_too: bool
    """Whether pi alone had lost some of it as well."""


def lost_in(timeline: Timeline, excerpts: Excerpts, calls: list[Call]) -> list[Lost]:
    """Returns the rows, with the user's own messages first."""
    alone = set(timeline.losses_alone.misses if timeline.losses_alone else ())
    misses = timeline.losses.misses if timeline.losses else ()
    ordered = sorted(misses, key=lambda miss: (miss.kind != "prompt", miss.turn, miss.id, miss.kind))
    items = [call.choices[-1].decision.candidate for call in calls]
    places = {key: at for at, item in enumerate(items) for key in (item.id, *(pair.call.id for pair in item.pairs))}
    rows = []
    for (turn, kind, call, key), group in groupby(ordered, lambda miss: (miss.turn, miss.kind, miss.call, miss.id)):
        some = list(group)
        texts = [excerpts.line(" ".join(excerpts.clean(miss.text).split()), 200) for miss in some]
        rows.append(Lost(turn, kind, excerpts.subject(call), texts, places.get(key), not alone.isdisjoint(some)))
    return rows
