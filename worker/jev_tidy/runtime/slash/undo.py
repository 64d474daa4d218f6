"""What the user's `undo` does. Restoring edits are held, like any command's, until the next boundary."""

import msgspec

from jev_tidy.context.hold import RELEASE, holding
from jev_tidy.context.records import as_entry, undone_ids, why_unreadable
from jev_tidy.policy.failure import PassFailed
from jev_tidy.policy.undo import Standing, committed_passes, restoring, restoring_one
from jev_tidy.runtime.passes import answer, marking, told
from jev_tidy.runtime.session import Session
from jev_tidy.runtime.slash import pins
from jev_tidy.runtime.wording import counted
from jev_tidy_protocol.edits import Restore
from jev_tidy_protocol.records import RECORD_VERSION, Held, Mark
from jev_tidy_protocol.replies import Reply


def undo(session: Session, usage: float | None) -> Reply:
    """Raises PassFailed."""
    if session.held and not pending_undo(session):
        ids = tuple(edit.target_id for edit in session.held.edits if session.held.until == "task")
        return answer(records=(marking(Mark(RECORD_VERSION, "undid the pending edits", pinned_ids=ids)), RELEASE))
    passes = not_yet_undone(session)
    for slot in session.view().slots[passes[-1].position if passes else 0 :]:
        if cause := why_unreadable(slot.entry):
            raise PassFailed(f"nothing was restored, as record {slot.id} cannot be read: {cause}")
    if passes and passes[-1].record.kind == "fold":
        raise PassFailed(
            "a fold cannot be undone, as pi never takes back a compaction;"
            " the model can recall all that it took, and /tree goes back to a message before it"
        )
    if passes:
        return take_back(session, passes[-1:], usage, "undid a pass", pin=True)
    raise PassFailed("there is no pass to undo in this context")


def undo_one(session: Session, entry_id: str, usage: float | None) -> Reply:
    """Raises PassFailed."""
    view, fold = session.view(), session.held and session.held.fold
    position = view.positions.get(entry_id, -1)
    if position < (view.positions.get(fold.first_kept_id or "", 0) if fold else 0):
        if all(slot.id != entry_id for slot in session.branch.history()):
            raise PassFailed(f'nothing in this context has the id "{entry_id[:40]}"; /jev-tidy removed lists the ids')
        raise PassFailed(
            f"{entry_id} left with its turn, in a fold or a summary; the model can recall it,"
            f" and /jev-tidy pin {entry_id} brings it back whole in the next fold"
        )
    if not view.slots[position].is_cut:
        raise PassFailed(f"{entry_id} is not cut; /jev-tidy removed lists what is")
    if session.held and not pending_undo(session):
        return pins.pin(session, entry_id, usage)
    restores = restoring_one(view, [standing.position for standing in not_yet_undone(session)], entry_id)
    if not restores:
        raise PassFailed(f"nothing was restored: no record that can be read names {entry_id}")
    return _restore(session, restores, (), usage, f"undid {entry_id}", pin=True)


def pending_undo(session: Session) -> Held | None:
    held = session.held
    return held if held and not held.fold and all(isinstance(edit, Restore) for edit in held.edits) else None


def not_yet_undone(session: Session) -> list[Standing]:
    pending = pending_undo(session)
    undone = undone_ids(map(as_entry, pending.records if pending else ()))
    return [standing for standing in committed_passes(session.view()) if standing.id not in undone]


def take_back(session: Session, passes: list[Standing], usage: float | None, what: str, pin: bool) -> Reply:
    view = session.view()
    restores = restoring(view, [standing.position for standing in passes])
    still_cut = tuple(restore for restore in restores if view.slot(restore.target_id).is_cut)
    return _restore(session, still_cut, tuple(standing.id for standing in passes), usage, what, pin)


def _restore(
    session: Session, restores: tuple[Restore, ...], undone: tuple[str, ...], usage: float | None, what: str, pin: bool
) -> Reply:
    view, moment = session.view(), session.moment(usage)
    tokens = view.edited(restores).tokens
    load = tokens * moment.scale
    if load > moment.model.context_window > 0:
        raise PassFailed(
            f"nothing was restored: the context would be {load:,.0f} tokens, more than the model's window;"
            " the model can still recall what was cut"
        )
    targets = tuple(restore.target_id for restore in restores)
    text = f"{what}: {counted(len(targets), 'message')} restored{' and pinned' * pin}"
    mark = marking(Mark(RECORD_VERSION, text, pinned_ids=targets * pin, undone_ids=undone, targets=targets))
    if not restores:
        return answer(records=(mark,))
    earlier = pending_undo(session) or Held(RECORD_VERSION, "commit")
    earlier = session.still_wanted(earlier, session.branch.project(), session.ledger.hold.overtaken_ids)
    freed_tokens = session.branch.tokens - tokens
    held = msgspec.structs.replace(
        earlier, edits=earlier.edits + restores, records=(*earlier.records, mark), freed_tokens=freed_tokens
    )
    warning = " That is past the compaction threshold, so room must be made again." if load > moment.model.line else ""
    return answer(records=(holding(held),), notices=told(f"{text[0].upper()}{text[1:]}.{warning}"))
