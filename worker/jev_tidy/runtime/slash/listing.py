"""What passes have taken, as the user reads it. Sizes are on the provider's scale."""

from jev_tidy.context.messages import first_line, shown_text, text_of
from jev_tidy.context.projection import Projection
from jev_tidy.context.records import as_entry, stored
from jev_tidy.policy.candidates import label_of
from jev_tidy.policy.undo import standing_passes
from jev_tidy.runtime.session import Session
from jev_tidy.runtime.wording import MOST_LISTED, counted, row
from jev_tidy_protocol.records import Record

_SPEAKERS = {"user": "you", "assistant": "the model", "bashExecution": "you ran", "custom": "an extension"}
_LEFT = {"out": "out", "named": "out", "counted": "out", "part": "part"}


def labels(view: Projection) -> dict[str, str]:
    """Returns a few words on each message, by its id."""
    calls = {pair.result.id: label_of(pair) for pair in view.pairs}
    return {
        slot.id: calls.get(slot.id) or f"{_SPEAKERS.get(slot.role, 'pi')}: {first_line(shown_text(slot.message), 80)}"
        for slot in view.slots
    }


def removed(session: Session, scale: float) -> str:
    view, held, rows = session.view(), session.held, []
    records = [standing.record for standing in standing_passes(view, held is not None)]
    records += filter(None, (stored(as_entry(each), Record) for each in (held.records if held else ())))
    for record in records:
        for item in record.items:
            if item.id in view.positions and view.slot(item.id).is_cut:
                rows.append(change_row(item.action, item.freed_tokens * record.scale, item.label, item.reason, item.id))
    rows += ["/jev-tidy undo ID brings back what was cut."] if rows else []
    if (held and held.fold) or view.is_folded:
        fold = next((record for record in reversed(records) if record.kind == "fold"), None)
        rows = [*_left_out(session, view, fold, scale), *rows]
    if not rows:
        return "Nothing has been removed from this context."
    legend = "Each row has its tokens and its id. /jev-tidy show ID shows it whole."
    rows += ["The model can recall all of this by itself."] if session.model.recall else []
    return "\n".join([legend, *rows])


def _left_out(session: Session, view: Projection, fold: Record | None, scale: float) -> list[str]:
    """Returns a row for each message that the latest fold does not hold whole."""
    pending = session.held and session.held.fold
    start = view.positions.get(pending.first_kept_id or "", 0) if pending else 0
    history = Projection([slot for slot in session.branch.history() if view.positions.get(slot.id, -1) < start])
    opening = f"A {'pending ' if pending else ''}fold stands for {counted(len(history.slots), 'earlier message')}."
    if not (fold and fold.kept):
        return [f"{opening} No record says what it holds of them."]
    fates, names, rows = {kept.id: kept.fate for kept in fold.kept}, labels(history), []
    for slot in history.slots:
        has_own_text = text_of(slot.message) if slot.role == "assistant" else slot.message
        if has_own_text and (left := _LEFT.get(fates.get(slot.id, "out"))):
            dropped = " (you dropped it)" if slot.id in session.ledger.dropped_ids else ""
            rows.append(row(f"{left:<4} {slot.tokens * scale:>7,.0f}  {slot.id}  ", names[slot.id], dropped))
    if not rows:
        return [f"{opening} It holds them all."]
    return [opening, "It leaves these out, or holds a part:", *rows, "/jev-tidy pin ID puts one in the next fold."]


def change_row(action: str, tokens: float, label: str, reason: str, entry_id: str = "") -> str:
    return row(f"{action:<4} {tokens:>7,.0f}  " + f"{entry_id}  " * bool(entry_id), label, f" ({reason})")


def listed(rows: list[str]) -> list[str]:
    hidden = len(rows) - MOST_LISTED
    return [f"… {hidden:,} earlier ones are in /jev-tidy report", *rows[hidden:]] if hidden > 0 else rows
