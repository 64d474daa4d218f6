"""pi's cut point: where the recent window starts, which a summary would keep."""

from collections.abc import Sequence

from jev_tidy.context.slot import Slot

_OPENING_ROLES = ("user", "assistant", "bashExecution", "custom", "branchSummary", "compactionSummary")


def cut_point(slots: Sequence[Slot], keep_recent_tokens: int) -> int:
    """The position of the first slot kept."""
    start = 1 if slots and slots[0].entry.type == "compaction" and slots[0].message else 0
    openings = [at for at in range(start, len(slots)) if slots[at].role in _OPENING_ROLES]
    if not openings:
        return start
    cut = openings[0]
    kept_tokens = 0
    for position in reversed(range(start, len(slots))):
        kept_tokens += slots[position].tokens
        if slots[position].tokens and kept_tokens >= keep_recent_tokens:
            cut = next((opening for opening in openings if opening >= position), openings[-1])
            cut += _is_abandoned_attempt(slots[cut + 1 :])
            break
    while cut > start and not slots[cut - 1].message and slots[cut - 1].entry.type != "compaction":
        cut -= 1
    return cut


def _is_abandoned_attempt(rest: Sequence[Slot]) -> bool:
    """After an overflow pi omits the failed response, and may then summarise the oversized message before it."""
    omitted = {slot.id: slot.original.role for slot in rest if slot.original and not slot.message}
    return (
        "assistant" in omitted.values()
        and not any(slot.message or slot.entry.type == "compaction" for slot in rest)
        and all(slot.entry.target_id in omitted for slot in rest if slot.entry.replacement)
    )
