"""What `pin`, `unpin`, `drop` and `undo` do. Each raises PassFailed if it is refused.

Edits that restore something are held, like any command's, until the next boundary.
"""

import os
import re

from msgspec.structs import replace

from jev_tidy.context.actions import call_paths
from jev_tidy.context.hold import NO_PLAN, RELEASE, fold_end, holding
from jev_tidy.context.projection import Projection
from jev_tidy.context.records import as_entry, marking, undone_ids, why_unreadable
from jev_tidy.context.slot import Slot
from jev_tidy.policy.candidates import path_test
from jev_tidy.policy.failure import PassFailed
from jev_tidy.policy.settings import parsed
from jev_tidy.policy.timing import Moment
from jev_tidy.policy.undo import Standing, committed_passes, restoring, restoring_one
from jev_tidy.runtime.passes import answer, told
from jev_tidy.runtime.session import Session
from jev_tidy.runtime.slash.listing import labels
from jev_tidy.runtime.wording import MOST_LISTED, counted, row
from jev_tidy_protocol.edits import Restore
from jev_tidy_protocol.marks import CALL_SUFFIX
from jev_tidy_protocol.records import Custom, Held
from jev_tidy_protocol.replies import Reply

_PATH = re.compile(r"""^@|^\S*(?:[/\\*?]|\.\w)\S*$|^["'].*(?:/|\.\w)""")
"""A file that does not exist yet is known by a slash, a wildcard or an extension. With a space it needs quotes."""


def pins_text(session: Session) -> str:
    names = labels(Projection(session.branch.history()))
    results = [row(f"{it}  ", label) for it, label in names.items() if it in session.ledger.pinned_ids]
    pins = [*session.options.pin_paths, *session.ledger.pinned_paths, *results]
    return "\n".join(["Pinned:" if pins else "Nothing is pinned.", *pins[:MOST_LISTED]])


def pin(session: Session, what: str, now: Moment) -> Reply:
    view = session.branch.project()
    everything = Projection(session.branch.history())
    if (target := _as_id(what)) in everything.positions:
        ids = [target]
        text = f"pinned {target} ({labels(everything)[target]})"
        field = "pinned_ids"
    else:
        target = _as_path(what)
        ids = _results_at(session, everything, what)
        text = f"pinned {what}, which matches {counted(len(ids), 'call')} so far"
        field = "pinned_paths"
    plan = session.held and session.still_wanted(session.held, view, session.ledger.hold.overtaken_ids, target)
    plan, outcome = _bringing_back(session, plan, view, ids, now)
    if gone := sum(view.positions.get(each, -1) < fold_end(plan, view) for each in ids):
        outcome += f"; {gone:,} already out of the context will be back, whole, in the next fold"
    mark = marking(text + outcome, **{field: (target,)})
    return answer(records=(mark, holding(plan)) if plan and plan != session.held else (mark,))


def _results_at(session: Session, everything: Projection, what: str) -> list[str]:
    """Returns the ids of the results of the calls that name the path `what`."""
    path = _as_path(what)
    try:
        parsed("pinPaths", [path], session.preset)
    except ValueError as error:
        raise PassFailed(f"pin is ignored: {error}") from None
    is_pinned = path_test((path,), session.cwd, session.home)
    ids = [pair.result.id for pair in everything.pairs if any(map(is_pinned, call_paths(pair.call)))]
    if not (ids or _PATH.search(what) or os.path.lexists(os.path.join(session.cwd, path))):  # noqa: PTH118
        raise PassFailed(f'"{what[:40]}" is no id and no path; to pin a message, find its id with /jev-tidy recall')
    return ids


def unpin(session: Session, what: str) -> Reply:
    ledger = session.ledger
    pins = tuple(pin for pin in (*ledger.pinned_paths, *sorted(ledger.pinned_ids)) if _as_path(what) in (pin, ""))
    if not pins:
        raise PassFailed(f'"{what[:40]}" was not pinned by a command' if what else "no command has pinned anything")
    return answer(records=(marking(f"unpinned {what or 'everything'}", unpinned=pins),))


def drop(session: Session, what: str) -> Reply:
    """The mark is stored, so it quotes nothing of what goes."""
    known = [slot.id for slot in session.branch.history()]
    words = what.replace(",", " ").split() or [""]
    ids = tuple(dict.fromkeys(entry_id for word in words for entry_id in _ids_named(word, known)))
    text = f"dropped {counted(len(ids), 'message')} ({' '.join(words)}); recall still works, and pin brings one back"
    return answer(records=(marking(text, dropped_ids=ids),))


def _ids_named(word: str, known: list[str]) -> list[str]:
    """Returns the one id, or for `A..B` those two and all between."""
    ends = [_as_id(end) for end in word.split("..", 1)]
    for end in ends:
        if end not in known:
            raise PassFailed(f'nothing on this branch has the id "{end[:40]}"; /jev-tidy recall gives ids')
    positions = [known.index(end) for end in ends]
    return known[min(positions) : max(positions) + 1]


def _bringing_back(
    session: Session, plan: Held | None, view: Projection, ids: list[str], now: Moment
) -> tuple[Held | None, str]:
    """The plan with edits that restore those of `ids` that are cut, and what to tell the user of them."""
    held = plan or NO_PLAN
    cut = _cut_slots(view, ids, held)
    if not cut or held.until == "task":
        return plan, ""
    restores = tuple(Restore(slot.id, slot.foreign_edits[-1].id if slot.foreign_edits else slot.id) for slot in cut)
    added_tokens = view.edited(restores).tokens - view.tokens
    if (now.tokens + added_tokens) * now.scale > now.model.context_window > 0:
        return plan, f"; {len(cut):,} already cut would not fit the model's window, and can still be recalled"
    mark = marking(targets=tuple(slot.id for slot in cut))
    held = _with_restores(held, restores, mark, held.freed_tokens - added_tokens)
    return held, f"; {len(cut):,} already cut will be back from the next request"


def _cut_slots(view: Projection, ids: list[str], held: Held) -> list[Slot]:
    """Returns those of `ids` that are cut, and that the plan does not touch."""
    planned = {edit.target_id for edit in held.edits}
    slots = [view.slot(each) for each in ids if each in view.positions and each not in planned]
    return [slot for slot in slots if slot.is_cut and slot.message and slot.source]


def _with_restores(plan: Held, restores: tuple[Restore, ...], mark: Custom, freed_tokens: int) -> Held:
    return replace(plan, edits=plan.edits + restores, records=(*plan.records, mark), freed_tokens=freed_tokens)


def _as_id(typed: str) -> str:
    """It may be copied from a hit or a fold as `id=ID`."""
    return typed.removeprefix("id=").removesuffix(CALL_SUFFIX)


def _as_path(typed: str) -> str:
    """pi completes a path as `@path`, in quotes if it has a space."""
    return typed.removeprefix("@").strip("\"'")


def undo(session: Session, now: Moment) -> Reply:
    if session.held and not pending_undo(session):
        ids = tuple(edit.target_id for edit in session.held.edits if session.held.until == "task")
        return answer(records=(marking("undid the pending edits", pinned_ids=ids), RELEASE))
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
        return take_back(session, passes[-1:], now, "undid a pass", pins=True)
    raise PassFailed("there is no pass to undo in this context")


def undo_one(session: Session, entry_id: str, now: Moment) -> Reply:
    view = session.view()
    position = view.positions.get(entry_id, -1)
    if position < fold_end(session.held, view):
        if all(slot.id != entry_id for slot in session.branch.history()):
            raise PassFailed(f'nothing in this context has the id "{entry_id[:40]}"; /jev-tidy removed lists the ids')
        raise PassFailed(
            f"{entry_id} left with its turn, in a fold or a summary; the model can recall it,"
            f" and /jev-tidy pin {entry_id} brings it back whole in the next fold"
        )
    if not view.slots[position].is_cut:
        raise PassFailed(f"{entry_id} is not cut; /jev-tidy removed lists what is")
    if session.held and not pending_undo(session):
        return pin(session, entry_id, now)
    restores = restoring_one(view, [standing.position for standing in not_yet_undone(session)], entry_id)
    if not restores:
        raise PassFailed(f"nothing was restored: no record that can be read names {entry_id}")
    return _restore(session, restores, (), now, f"undid {entry_id}", pins=True)


def pending_undo(session: Session) -> Held | None:
    held = session.held
    return held if held and not held.fold and all(isinstance(edit, Restore) for edit in held.edits) else None


def not_yet_undone(session: Session) -> list[Standing]:
    pending = pending_undo(session)
    undone = undone_ids(map(as_entry, pending.records if pending else ()))
    return [standing for standing in committed_passes(session.view()) if standing.id not in undone]


def take_back(session: Session, passes: list[Standing], now: Moment, what: str, pins: bool) -> Reply:
    view = session.view()
    restores = restoring(view, [standing.position for standing in passes])
    still_cut = tuple(restore for restore in restores if view.slot(restore.target_id).is_cut)
    return _restore(session, still_cut, tuple(standing.id for standing in passes), now, what, pins)


def _restore(
    session: Session, restores: tuple[Restore, ...], undone: tuple[str, ...], now: Moment, what: str, pins: bool
) -> Reply:
    view = session.view()
    tokens = view.edited(restores).tokens
    load = tokens * now.scale
    if load > now.model.context_window > 0:
        raise PassFailed(
            f"nothing was restored: the context would be {load:,.0f} tokens, more than the model's window;"
            " the model can still recall what was cut"
        )
    targets = tuple(restore.target_id for restore in restores)
    text = f"{what}: {counted(len(targets), 'message')} restored" + (" and pinned" if pins else "")
    mark = marking(text, pinned_ids=targets if pins else (), undone_ids=undone, targets=targets)
    if not restores:
        return answer(records=(mark,))
    earlier = pending_undo(session) or NO_PLAN
    earlier = session.still_wanted(earlier, session.branch.project(), session.ledger.hold.overtaken_ids)
    held = _with_restores(earlier, restores, mark, session.branch.tokens - tokens)
    warning = " That is past the compaction threshold, so room must be made again." if load > now.model.line else ""
    return answer(records=(holding(held),), notices=told(f"{text[0].upper()}{text[1:]}.{warning}"))
