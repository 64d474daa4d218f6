"""One row for each thing that the model went on to use and could no longer have seen."""

from itertools import groupby

import msgspec

from jev_tidy.report.excerpts import Excerpts
from jev_tidy.sim.timeline import Timeline

_MOST_TEXTS = 3


class Lost(msgspec.Struct, frozen=True):
    turn: int
    kind: str
    call: str
    texts: list[str]
    more: int
    alone_too: bool
    """Whether pi alone had lost some of it as well."""


def lost_in(timeline: Timeline, excerpts: Excerpts) -> list[Lost]:
    """The user's own messages first."""
    alone = set(timeline.losses_alone.misses if timeline.losses_alone else ())
    misses = timeline.losses.misses if timeline.losses else ()
    ordered = sorted(misses, key=lambda miss: (miss.kind != "prompt", miss.turn, miss.call, miss.kind))
    rows = []
    for (turn, kind, call), group in groupby(ordered, lambda miss: (miss.turn, miss.kind, miss.call)):
        some = list(group)
        texts = [excerpts.line(" ".join(excerpts.clean(miss.text).split()), 200) for miss in some[:_MOST_TEXTS]]
        rows.append(Lost(turn, kind, excerpts.subject(call), texts, len(some) - len(texts), not alone.isdisjoint(some)))
    return rows
