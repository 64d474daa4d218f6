"""The promises that any set of edits must keep, checked without trust in how it was made."""

from collections.abc import Sequence

from jev_tidy.context.messages import blocks_of, calls_of, is_signed, text_of
from jev_tidy.context.projection import Projection
from jev_tidy.context.slot import Slot
from jev_tidy.policy.failure import InvalidPlan
from jev_tidy.policy.receipts import read_receipt
from jev_tidy_protocol.edits import Edit, Restore


def validated(
    view: Projection, edits: Sequence[Edit], results_only: bool = False, may_strip: bool = False
) -> Projection:
    """Returns the context after `edits`. With `may_strip`, a message may lose its thinking. Raises InvalidPlan."""
    try:
        after = view.edited(edits)
    except LookupError:
        raise InvalidPlan("the plan names a message that is no longer in the context") from None
    for edit in edits:
        position = view.positions[edit.target_id]
        was = view.slots[position]
        now = after.slots[position]
        if isinstance(edit, Restore) or (may_strip and _is_stripped(was, now)):
            continue
        if fault := _fault(was, now, results_only):
            raise InvalidPlan(f"the plan would {fault}")
    if any(now > before for now, before in zip(_unpaired(after), _unpaired(view), strict=True)):
        raise InvalidPlan("the plan would part a result from its call")
    return after


def _is_stripped(before: Slot, after: Slot) -> bool:
    return blocks_of(after.message) == tuple(block for block in blocks_of(before.message) if block.type != "thinking")


def _fault(before: Slot, after: Slot, results_only: bool) -> str | None:
    if results_only and (before.role != "toolResult" or not after.message):
        return "change what the user or the model wrote"
    if after.message and is_signed(before.message):
        return "take part of a signed message"
    if after.message and not (text_of(after.message).strip() or calls_of(after.message)):
        return "leave an empty message"
    receipt = read_receipt(text_of(before.original)) if before.role == "toolResult" else None
    if receipt and not (receipt.files and all(file in text_of(after.message) for file in receipt.files)):
        return "lose a paid answer"
    return None


def _unpaired(view: Projection) -> list[int]:
    """For each slot, how many of its calls have no result, or 1 for a result with no call."""
    counts = [len(calls_of(slot.message)) + (slot.role == "toolResult") for slot in view.slots]
    for pair in view.pairs:
        counts[pair.call_position] -= 1
        counts[pair.result_position] -= 1
    return counts
