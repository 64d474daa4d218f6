"""What passes have taken, as the user reads it. Sizes are on the provider's scale."""

from jev_tidy.context.records import as_entry, stored
from jev_tidy.policy.undo import standing_passes
from jev_tidy.runtime.passes import told
from jev_tidy.runtime.session import Session
from jev_tidy.runtime.wording import MOST_LISTED, counted, row
from jev_tidy_protocol.records import Record
from jev_tidy_protocol.replies import Notice


def removed(session: Session, scale: float) -> tuple[Notice, ...]:
    view, held, rows = session.view(), session.held, []
    records = [standing.record for standing in standing_passes(view, held is not None)]
    records += filter(None, (stored(as_entry(each), Record) for each in (held.records if held else ())))
    for record in records:
        for item in record.items:
            if item.id in view.positions and view.slot(item.id).is_cut:
                rows.append(change_row(item.action, item.freed_tokens * record.scale, item.label, item.reason, item.id))
    lines = []
    if held and held.fold:
        lines.append(f"A fold of {counted(records[-1].folded, 'message')} is in force from the next request.")
    elif view.is_folded:
        gone = counted(sum(slot.id not in view.positions for slot in session.branch.history()), "earlier message")
        lines.append(f"A fold of {view.slots[0].tokens * scale:,.0f} tokens stands for {gone}.")
    if not (lines or rows):
        return told("Nothing has been removed from this context.")
    legend = "Each row has the tokens freed and an id: /jev-tidy undo ID brings it back.\n" * bool(rows)
    legend += "The model can recall all of this by itself." * session.model.recall
    return told("\n".join([*lines, *listed(rows)])) + told(legend.strip())


def change_row(action: str, tokens: float, label: str, reason: str, entry_id: str = "") -> str:
    return row(f"{action:<4} {tokens:>7,.0f}  " + f"{entry_id}  " * bool(entry_id), label, f" ({reason})")


def listed(rows: list[str]) -> list[str]:
    hidden = len(rows) - MOST_LISTED
    return [f"… {hidden:,} earlier ones are in /jev-tidy report", *rows[hidden:]] if hidden > 0 else rows
