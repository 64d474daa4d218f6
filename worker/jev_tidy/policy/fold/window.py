"""The recent window that a fold leaves as it is."""

from collections.abc import Sequence

from jev_tidy.context.estimate import CHARS_PER_TOKEN, char_count
from jev_tidy.context.projection import Projection
from jev_tidy.context.slot import Slot
from jev_tidy.policy.candidates import SHORT_TOKENS, candidate_of
from jev_tidy.policy.case import Decision
from jev_tidy.policy.digest.results import Output, digests
from jev_tidy.policy.notes import cut_to
from jev_tidy.policy.receipts import read_receipt

_OPENING_ROLES = ("user", "assistant", "bashExecution", "custom", "branchSummary")
_NOTE_TOKENS = 40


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


def cuts_to_fit(window: Projection, most_tokens: int, can_recall: bool, cwd: str) -> list[Decision]:
    """For a latest turn that is too large by itself. Short results stay, and the long ones share what is left."""
    pairs = [pair for pair in window.pairs if not (pair.result.is_cut or read_receipt(pair.text))]
    pairs.sort(key=lambda pair: pair.result.tokens)
    room_tokens = most_tokens - window.tokens + sum(pair.result.tokens for pair in pairs)
    while pairs and pairs[0].result.tokens <= max(SHORT_TOKENS, room_tokens // len(pairs)):
        room_tokens -= pairs.pop(0).result.tokens
    if not pairs:
        return []
    pairs.sort(key=lambda pair: pair.result_position)
    each_chars = max(0, room_tokens // len(pairs) - _NOTE_TOKENS) * CHARS_PER_TOKEN
    outputs = [Output(pair, min(each_chars, char_count(pair.text)), 100) for pair in pairs]
    excerpts = zip(map(candidate_of, pairs), digests(window, outputs, each_chars * len(pairs), cwd), strict=True)
    return [cut_to(call, *digest, can_recall, "too large for the window") for call, digest in excerpts]
