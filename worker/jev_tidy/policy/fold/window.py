"""The recent window that a fold leaves as it is."""

from collections.abc import Sequence

from jev_tidy.context.estimate import CHARS_PER_TOKEN
from jev_tidy.context.projection import Projection
from jev_tidy.context.slot import Slot
from jev_tidy.policy.candidates import SHORT_TOKENS, candidate_of
from jev_tidy.policy.case import Decision
from jev_tidy.policy.receipts import read_receipt
from jev_tidy.policy.selection import cut_within
from jev_tidy.policy.sizes import LINE_CHARS

_OPENING_ROLES = ("user", "assistant", "bashExecution", "custom", "branchSummary")


def window_start(slots: Sequence[Slot], most_tokens: int) -> int:
    """The position from which whole turns fit. The latest turn stays whatever its size."""
    start, tokens = len(slots), 0
    for position in reversed(range(len(slots))):
        slot = slots[position]
        tokens += slot.tokens * (slot.role != "system")
        if slot.role == "compactionSummary" or (tokens > most_tokens and start < len(slots)):
            break
        if slot.role in _OPENING_ROLES:
            start = position
    return start


def cuts_to_fit(window: Projection, most_tokens: int, can_recall: bool) -> list[Decision]:
    """For a latest turn that is too large by itself. Short results stay, and the long ones share what is left."""
    pairs = [pair for pair in window.pairs if not (pair.result.is_cut or read_receipt(pair.text))]
    pairs.sort(key=lambda pair: pair.result.tokens)
    room_tokens = most_tokens - window.tokens + sum(pair.result.tokens for pair in pairs)
    while pairs and pairs[0].result.tokens <= max(SHORT_TOKENS, room_tokens // len(pairs)):
        room_tokens -= pairs.pop(0).result.tokens
    if not pairs:
        return []
    pairs.sort(key=lambda pair: pair.result_position)
    each_chars = room_tokens // len(pairs) * CHARS_PER_TOKEN - LINE_CHARS  # The note takes a line.
    return [cut_within(candidate_of(pair), each_chars, can_recall, "too large for the window") for pair in pairs]
