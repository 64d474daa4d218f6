"""Taking passes back, on the user's word or after a provider refuses the edited context."""

import re
from collections.abc import Sequence

import msgspec

from jev_tidy.context.estimate import provider_tokens
from jev_tidy.context.ledger import mark_of, record_of
from jev_tidy.context.projection import Projection
from jev_tidy.context.slot import Slot
from jev_tidy.policy.validation import validated
from jev_tidy_protocol.edits import Restore
from jev_tidy_protocol.records import Record

_INVALID_REQUEST = re.compile(
    r"(?<![\d.,])400(?![.,]?\d)|invalid_request_error|INVALID_ARGUMENT|Validation ?(Exc|error)"
)
_OTHER_CAUSE = re.compile(
    r"too long|too many tokens|context.{0,12}(length|window|size)|token (count|limit)"
    r"|credit|billing|quota|usage limit|api.?key|^\W*(?!400)[45]\d\d\b",
    re.IGNORECASE,
)


class Standing(msgspec.Struct, frozen=True):
    """A pass whose record is in the context."""

    id: str
    position: int
    record: Record


def recorded_passes(view: Projection) -> list[Standing]:
    """Oldest first, less those undone."""
    undone = {record_id for slot in view.slots if (mark := mark_of(slot.entry)) for record_id in mark.undone_ids}
    return [
        Standing(slot.id, position, record)
        for position, slot in enumerate(view.slots)
        if slot.id not in undone and (record := record_of(slot.entry))
    ]


def standing_passes(view: Projection, is_held: bool) -> list[Standing]:
    """Those in force: committed, or held in this task if a hold stands."""
    task = next((at for at in reversed(view.spoken) if view.slots[at].role == "user"), -1)
    return [each for each in recorded_passes(view) if not each.record.held or (is_held and each.position > task)]


def committed_passes(view: Projection) -> list[Standing]:
    """Those whose edits are in the session, rather than held for one task."""
    return [standing for standing in recorded_passes(view) if not standing.record.held]


def restoring(view: Projection, passes: Sequence[Standing]) -> tuple[Restore, ...]:
    """Edits that bring back what stood before `passes`, as far as no summary has replaced it. Raises InvalidPlan."""
    sources: dict[str, str] = {}
    for standing in passes:
        for target_id in standing.record.targets:
            if target_id in view.positions and target_id not in sources:
                edits = view.slots[view.positions[target_id]].edits
                ids = [edit.id for edit in edits if view.positions.get(edit.id, standing.position) < standing.position]
                sources[target_id] = ids[-2] if len(ids) > 1 else target_id
    restores = tuple(Restore(target_id, source_id) for target_id, source_id in sources.items())
    validated(view, restores)
    return restores


def refused_response(view: Projection) -> Slot | None:
    """The last message, if it is a provider's refusal of the request as invalid, with no other cause named."""
    last = view.slots[view.spoken[-1]] if view.spoken else None
    error = last.message.error_message if last and last.message and last.message.stop_reason == "error" else None
    return last if error and _INVALID_REQUEST.search(error) and not _OTHER_CAUSE.search(error) else None


def unproven_passes(view: Projection) -> list[Standing]:
    """Those since the provider last answered."""
    answered = (at for at in reversed(view.spoken) if (message := view.slots[at].message) and provider_tokens(message))
    last_answer = next(answered, -1)
    return [standing for standing in committed_passes(view) if standing.position > last_answer]
