"""What `pin`, `unpin` and `drop` do."""

import os
import re

from msgspec.structs import replace

from jev_tidy.context.actions import call_paths
from jev_tidy.context.hold import holding
from jev_tidy.context.projection import Projection
from jev_tidy.policy.candidates import path_test
from jev_tidy.policy.failure import PassFailed
from jev_tidy.policy.notes import CALL_SUFFIX
from jev_tidy.policy.settings import parsed
from jev_tidy.runtime.passes import answer, marking, saying
from jev_tidy.runtime.session import Session
from jev_tidy.runtime.slash.listing import labels
from jev_tidy.runtime.wording import MOST_LISTED, counted, row
from jev_tidy_protocol.edits import Restore
from jev_tidy_protocol.records import RECORD_VERSION, Held, Mark
from jev_tidy_protocol.replies import Reply

_PATH = re.compile(r"""^@|^\S*(?:[/\\*?]|\.\w)\S*$|^["'].*(?:/|\.\w)""")
"""A file that does not exist yet is known by a slash, a wildcard or an extension. With a space it needs quotes."""


def pin(session: Session, what: str, usage: float | None) -> Reply:
    view = session.branch.project()
    everything = Projection(session.branch.history())
    if not what:
        results = [row(f"{it}  ", label) for it, label in labels(everything).items() if it in session.ledger.pinned_ids]
        pins = [*session.options.pin_paths, *session.ledger.pinned_paths, *results]
        return saying("\n".join(["Pinned:" if pins else "Nothing is pinned.", *pins[:MOST_LISTED]]))
    what = _as_id(what) if (is_id := _as_id(what) in everything.positions) else what
    path = _as_path(what)
    try:
        parsed("pinPaths", [path], session.preset)
    except ValueError as error:
        raise PassFailed(f"pin is ignored: {error}") from None
    is_pinned = path_test((path,), session.cwd, session.home)
    ids = [p.result.id for p in everything.pairs if p.result.id == what or any(map(is_pinned, call_paths(p.call)))]
    ids = [what] if is_id else ids
    if not (ids or _PATH.search(what) or os.path.lexists(os.path.join(session.cwd, path))):  # noqa: PTH118
        raise PassFailed(f'"{what[:40]}" is no id and no path; to pin a message, find its id with /jev-tidy recall')

    plan = session.held and session.still_wanted(session.held, view, session.ledger.hold.overtaken_ids, path)
    plan, outcome = _bringing_back(session, plan, view, ids, usage)
    start = view.positions.get(plan.fold.first_kept_id or "", 0) if plan and plan.fold else 0
    if gone := sum(view.positions.get(each, -1) < start for each in ids):
        outcome += f"; {gone:,} already out of the context will be back, whole, in the next fold"
    matches = f" ({labels(everything)[what]})" if is_id else f", which matches {counted(len(ids), 'call')} so far"
    text = f"pinned {what}{matches}{outcome}"
    mark = marking(Mark(RECORD_VERSION, text, pinned_ids=(what,) * is_id, pinned_paths=(path,) * (not is_id)))
    return answer(records=(mark, holding(plan)) if plan and plan != session.held else (mark,))


def unpin(session: Session, what: str) -> Reply:
    ledger = session.ledger
    pins = tuple(pin for pin in (*ledger.pinned_paths, *sorted(ledger.pinned_ids)) if _as_path(what) in (pin, ""))
    if not pins:
        raise PassFailed(f'"{what[:40]}" was not pinned by a command' if what else "no command has pinned anything")
    return answer(records=(marking(Mark(RECORD_VERSION, f"unpinned {what or 'everything'}", unpinned=pins)),))


def drop(session: Session, what: str) -> Reply:
    """The mark is stored, so it quotes nothing of what goes."""
    known = [slot.id for slot in session.branch.history()]
    words = what.replace(",", " ").split() or [""]
    ids = tuple(dict.fromkeys(entry_id for word in words for entry_id in _ids_named(word, known)))
    text = f"dropped {counted(len(ids), 'message')} ({' '.join(words)}); recall still works, and pin brings one back"
    return answer(records=(marking(Mark(RECORD_VERSION, text, dropped_ids=ids)),))


def _ids_named(word: str, known: list[str]) -> list[str]:
    """Returns the one id, or for `A..B` those two and all between."""
    ends = [_as_id(end) for end in word.split("..", 1)]
    for end in ends:
        if end not in known:
            raise PassFailed(f'nothing on this branch has the id "{end[:40]}"; /jev-tidy context and recall give ids')
    positions = [known.index(end) for end in ends]
    return known[min(positions) : max(positions) + 1]


def _bringing_back(
    session: Session, plan: Held | None, view: Projection, ids: list[str], usage: float | None
) -> tuple[Held | None, str]:
    """The plan with edits that restore those of `ids` that are cut, and what to tell the user of them."""
    held = plan or Held(RECORD_VERSION, "commit")
    planned = {edit.target_id for edit in held.edits}
    slots = [view.slot(each) for each in ids if each in view.positions and each not in planned]
    cut = [slot for slot in slots if slot.is_cut and slot.message and slot.source]
    if not cut or held.until == "task":
        return plan, ""
    restores = tuple(Restore(slot.id, slot.foreign_edits[-1].id if slot.foreign_edits else slot.id) for slot in cut)
    added_tokens, moment = view.edited(restores).tokens - view.tokens, session.moment(usage)
    if (moment.tokens + added_tokens) * moment.scale > moment.model.context_window > 0:
        return plan, f"; {len(cut):,} already cut would not fit the model's window, and can still be recalled"
    mark = marking(Mark(RECORD_VERSION, "", targets=tuple(slot.id for slot in cut)))
    freed_tokens = held.freed_tokens - added_tokens
    held = replace(held, edits=held.edits + restores, records=(*held.records, mark), freed_tokens=freed_tokens)
    return held, f"; {len(cut):,} already cut will be back from the next request"


def _as_id(typed: str) -> str:
    """It may be copied from a hit or a fold as `id=ID`."""
    return typed.removeprefix("id=").removesuffix(CALL_SUFFIX)


def _as_path(typed: str) -> str:
    """pi completes a path as `@path`, in quotes if it has a space."""
    return typed.removeprefix("@").strip("\"'")
