"""Spends one budget on the passages of many texts, the most telling for their length first."""

import heapq
from collections.abc import Sequence
from itertools import count

from jev_tidy.policy.digest.draft import Draft, Passage

_LEAST_WEIGHT = 30
"""A short passage with a new word or two is a scrap. Its room is better spent on joining those that say more."""
_SCRAP_CHARS = 160
_TOLL_CHARS = 40
"""Each passage breaks the reader's thread, so it is ranked as if it were this much longer."""
_CHANGING_SHARE = 0.2
"""The functions and sections under change take up to this much before anything else is weighed."""


def spend(drafts: Sequence[Draft], values: dict[bytes, int], budget_chars: int) -> int:
    """Returns what is left of the budget."""
    numbers, worths = dict(zip(values, count(1))), [0, *values.values()]
    offered = [(draft, passage) for draft in drafts for passage in draft.passages(numbers)]
    share_chars = int(budget_chars * _CHANGING_SHARE)
    unused_chars = _cover([offer for offer in offered if offer[1].is_changing], worths, share_chars)
    return _cover(offered, worths, budget_chars - share_chars + unused_chars)


def _cover(offered: Sequence[tuple[Draft, Passage]], values: list[int], left_chars: int) -> int:
    """Greedy. A name counts once, so a passage only loses value, and is weighed anew when it comes to the top."""
    heap = []
    for index, (_, passage) in enumerate(offered):
        value = passage.worth + sum(map(values.__getitem__, passage.names))
        heap.append((-value / (passage.chars + _TOLL_CHARS), index))
    heapq.heapify(heap)
    while heap and left_chars > 0:
        rank, index = heapq.heappop(heap)
        draft, passage = offered[index]
        if passage.chars > 2 * left_chars + _TOLL_CHARS:
            continue
        value = passage.worth + sum(map(values.__getitem__, passage.names))
        if value < (_LEAST_WEIGHT if passage.chars < _SCRAP_CHARS else 1) * draft.source.care:
            continue
        if (now := -value / (passage.chars + _TOLL_CHARS)) != rank:
            heapq.heappush(heap, (now, index))
        elif draft.cost(passage) <= (left_chars if passage.is_failure else min(left_chars, draft.room_chars)):
            left_chars -= draft.keep(passage)
            for name in passage.names:
                values[name] = 0
    return left_chars
