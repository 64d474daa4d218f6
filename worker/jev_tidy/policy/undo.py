"""The passes that stand in a context, and the edits that take them back."""

from collections.abc import Sequence

import msgspec

from jev_tidy.context.hold import sparing
from jev_tidy.context.projection import Projection
from jev_tidy.context.records import stored, undone_ids
from jev_tidy.policy.validation import validated
from jev_tidy_protocol.edits import Restore
from jev_tidy_protocol.records import Record


class Standing(msgspec.Struct, frozen=True):
    """A pass whose record is in the context."""

    id: str
    position: int
    record: Record


def recorded_passes(view: Projection) -> list[Standing]:
    """Oldest first, less those undone."""
    undone = undone_ids(slot.entry for slot in view.slots)
    return [
        Standing(slot.id, position, record)
        for position, slot in enumerate(view.slots)
        if slot.id not in undone and (record := stored(slot.entry, Record))
    ]


def standing_passes(view: Projection, is_held: bool) -> list[Standing]:
    """Those in force: committed, or held in this task if a hold stands."""
    task = view.latest("user")
    return [each for each in recorded_passes(view) if not each.record.held or (is_held and each.position > task)]


def committed_passes(view: Projection) -> list[Standing]:
    """Those whose edits are in the session, rather than held for one task."""
    return [standing for standing in recorded_passes(view) if not standing.record.held]


def restoring(view: Projection, positions: Sequence[int]) -> tuple[Restore, ...]:
    """Edits that bring back what stood before the records at `positions`. Raises InvalidPlan.

    What a summary has replaced, or someone else has edited since, stays as it is.
    """
    sources: dict[str, str] = {}
    overtaken = set()
    for position in positions:
        for target_id in view.slots[position].entry.data.get("targets", ()):
            if target_id in view.positions and target_id not in sources:
                slot = view.slot(target_id)
                ids = [edit.id for edit in slot.edits if view.positions.get(edit.id, position) < position]
                sources[target_id] = ids[-2] if len(ids) > 1 else target_id
                if any(edit.id not in ids for edit in slot.foreign_edits):
                    overtaken.add(target_id)
    restores = sparing(view, [Restore(target_id, source_id) for target_id, source_id in sources.items()], overtaken)
    validated(view, restores)
    return restores


def restoring_one(view: Projection, positions: Sequence[int], entry_id: str) -> tuple[Restore, ...]:
    """As `restoring`, for one message and those that must share its fate, such as a dropped result's call."""
    restores = restoring(view, positions)
    others = set(sparing(view, restores, {entry_id}))
    return tuple(restore for restore in restores if restore not in others)
