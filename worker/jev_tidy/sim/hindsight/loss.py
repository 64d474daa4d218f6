"""What a pass loses at a stop, beside cutting oldest first."""

import random
from collections.abc import Mapping, Sequence
from operator import add

import msgspec
from msgspec.structs import astuple

from jev_tidy.context.estimate import CHARS_PER_TOKEN, text_tokens
from jev_tidy.context.messages import text_of
from jev_tidy.sim.hindsight.needs import Stop

HEAD_CHARS = 300
"""What the prior art keeps of a result."""
_RESAMPLES = 2000
_LEAST_SESSIONS = 5
"""Resampling fewer gives an interval that looks surer than it is."""


class Loss(msgspec.Struct, frozen=True, rename="camel"):
    freed_tokens: int = 0
    names_lost: int = 0
    anchors_lost: int = 0

    def __add__(self, other: "Loss") -> "Loss":
        return Loss(*map(add, astuple(self), astuple(other)))


def loss_at(stop: Stop, cuts: Mapping[str, str]) -> Loss:
    """`cuts` holds the new text of each result that was cut, by its id."""
    left = "\n".join(cuts.get(slot.id, text_of(slot.message)) for slot in stop.old_results)
    return Loss(
        sum(slot.tokens - text_tokens(cuts[slot.id]) for slot in stop.old_results if slot.id in cuts),
        sum(name not in left for name in stop.names),
        sum(anchor not in left for anchor in stop.anchors),
    )


def oldest_first(stop: Stop, tokens: int, exactly: bool = False) -> dict[str, str]:
    """The baseline's cuts. Its last one overshoots, as the prior art's does, unless it must free `tokens` exactly."""
    cuts = {}
    for slot in stop.old_results:
        spare_chars = (slot.tokens - tokens) * CHARS_PER_TOKEN if exactly else 0
        head = text_of(slot.message)[: max(HEAD_CHARS, spare_chars)]
        if tokens > 0 and text_tokens(head) < slot.tokens:
            cuts[slot.id] = head
            tokens -= slot.tokens - text_tokens(head)
    return cuts


def ratio_interval(sessions: Sequence[tuple[int, int]]) -> tuple[float, float] | None:
    """The middle 95% of the ratio of two losses. Whole sessions are resampled, since their stops share needs."""
    telling = [session for session in sessions if any(session)]
    if sum(baseline > 0 for _, baseline in telling) < _LEAST_SESSIONS:
        return None
    draw = random.Random(0)
    sums = [[*map(sum, zip(*draw.choices(telling, k=len(telling)), strict=True))] for _ in range(_RESAMPLES)]
    ratios = sorted(lost / baseline for lost, baseline in sums if baseline)
    return ratios[len(ratios) // 40], ratios[-1 - len(ratios) // 40]
