"""What `context` and `removed` show: what fills the context, and what has left it.

Sizes are on the provider's scale.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from jev_tidy.context.actions import call_input
from jev_tidy.context.estimate import CHARS_PER_TOKEN, block_chars, message_tokens
from jev_tidy.context.hold import fold_end
from jev_tidy.context.messages import blocks_of, first_line, shown_text, text_of
from jev_tidy.context.projection import Projection
from jev_tidy.context.records import as_entry, stored
from jev_tidy.context.slot import Slot
from jev_tidy.policy.candidates import label_of, recent_window, whole_results
from jev_tidy.policy.job import Job, Order
from jev_tidy.policy.presets import preset_of
from jev_tidy.policy.undo import standing_passes
from jev_tidy.policy.whole import REASONS
from jev_tidy.runtime import status
from jev_tidy.runtime.session import Session
from jev_tidy.runtime.wording import MOST_LISTED, counted, row, table
from jev_tidy_protocol.entries import Entry
from jev_tidy_protocol.events import Command
from jev_tidy_protocol.records import Item, Record

_MOST_ITEMS, _LEAST_SHARE = 5, 0.01
_KIND_BAR, _ITEM_BAR = 36, 10
_BLOCKS = {"thinking": "the model's thinking", "toolCall": "the model's tool calls"}
_ROLES = {"user": "your messages", "bashExecution": "your ! commands", "custom": "extensions' messages"}
_SPEAKERS = {"user": "you", "assistant": "the model", "bashExecution": "you ran", "custom": "an extension"}
_LEFT = {"out": "out", "named": "out", "counted": "out", "part": "part"}


def context_text(session: Session, event: Command) -> str:
    usage = event.position.usage
    view = _as_sent(session)
    moment = session.moment(usage)
    scale = moment.size / (view.tokens or 1)
    outlook = table({"Context": status.size_text(session, usage), "Next pass": status.next_pass(session, moment)})
    if not view.spoken:
        return outlook
    protected = _protected(session.job(event, Order("manual", "preview")), view)
    sections = {
        "What it holds, in tokens": _kinds(view, scale),
        "Largest": _largest(view, scale, protected),
        "Protected": _reasons(session, view, scale, protected),
    }
    return "\n\n".join([outlook, *("\n".join([title, *rows]) for title, rows in sections.items())])


def _as_sent(session: Session) -> Projection:
    view = session.view()
    fold = session.held and session.held.fold
    if not fold or fold.first_kept_id not in view.positions:
        return view
    record = Slot.of(Entry("compaction", summary=fold.summary))
    return Projection([record, *view.slots[view.positions[fold.first_kept_id] :]], view.system)


def _kinds(view: Projection, scale: float) -> Iterator[str]:
    sizes: defaultdict[str, float] = defaultdict(float, {"system prompt and tools": message_tokens(view.system)})
    for at in view.spoken:
        slot = view.slots[at]
        if slot.role != "assistant":
            sizes[_kind_of(view, slot)] += slot.tokens
            continue
        for block in blocks_of(slot.message):
            sizes[_BLOCKS.get(block.type, "the model's replies")] += block_chars(block) / CHARS_PER_TOKEN
    for kind, tokens in sorted(sizes.items(), key=lambda each: -each[1]):
        if tokens:
            share = tokens / view.tokens
            yield f"{tokens * scale:>9,.0f}  {_bar(share, _KIND_BAR)} {share:>4.0%}  {kind}"


def _kind_of(view: Projection, slot: Slot) -> str:
    if slot.role == "toolResult":
        return "outputs already cut" if slot.is_cut else "tool outputs"
    if slot.role == "compactionSummary" and view.is_folded:
        return "earlier turns, folded"
    return _ROLES.get(slot.role, "pi's summaries")


def _largest(view: Projection, scale: float, protected: dict[str, str]) -> Iterator[str]:
    labels = {pair.result.id: label_of(pair) for pair in view.pairs}
    slots = sorted((view.slots[at] for at in view.spoken), key=lambda slot: -slot.tokens)[:_MOST_ITEMS]
    for slot in (slot for slot in slots if slot.tokens >= _LEAST_SHARE * slots[0].tokens):
        bar = _bar(slot.tokens / (slots[0].tokens or 1), _ITEM_BAR)
        note = "cut" if slot.is_cut else protected.get(slot.id)
        label = labels.get(slot.id) or _label_of(view, slot)
        yield row(f"{slot.tokens * scale:>9,.0f}  {bar}  {slot.id:<8}  ", label, f" ({note})" if note else "")


def _label_of(view: Projection, slot: Slot) -> str:
    if slot.role == "user":
        return f"you: {first_line(text_of(slot.message))}"
    if slot.role != "assistant" or not blocks_of(slot.message):
        return _kind_of(view, slot)
    block = max(blocks_of(slot.message), key=block_chars)
    if block.type == "toolCall":
        return f"the call {block.name} {first_line(call_input(block))}"
    return _BLOCKS.get(block.type) or f"the model: {first_line(block.text)}"


def _protected(job: Job, view: Projection) -> dict[str, str]:
    """Returns why, by id. The preset has the last word: what it offers to a pass is not protected."""
    job = replace(job, view=view)
    candidates = preset_of(job.options).candidates(job)
    offered = {slot.id for candidate in candidates for slot in candidate.slots}
    start = max([recent_window(job), *(view.positions[each] + 1 for each in offered)])
    reasons = {view.slots[at].id: "recent" for at in view.spoken if at >= start}
    kinds = whole_results(view, job).kinds
    for pair in view.pairs:
        kind = kinds.get(pair.result.id)
        if kind is not None and pair.result.id not in offered and not pair.result.is_cut:
            reasons[pair.result.id] = REASONS[kind]
    return reasons


def _reasons(session: Session, view: Projection, scale: float, protected: dict[str, str]) -> Iterator[str]:
    sizes = Counter[str]()
    labels = defaultdict(list)
    for pair in view.pairs:
        labels[protected.get(pair.result.id)].append(label_of(pair))
    for each, reason in protected.items():
        sizes[reason] += view.slot(each).tokens
    for reason, tokens in sizes.most_common():
        start = f"{tokens * scale:>9,.0f}  {reason}: "
        if reason == "recent":
            yield f"{start}the latest turns, which the model is working from"
        else:
            more = len(labels[reason]) - 1
            yield row(start, labels[reason][-1], f", and {counted(more, 'other')}" if more else "")
    if session.preset.results_only:
        yield f"{'':>9}  Nothing that you or the model wrote is ever reworded."


def _bar(share: float, width: int) -> str:
    return ("█" * round(share * width) or "▏").ljust(width)


def labels(view: Projection) -> dict[str, str]:
    """Returns a few words on each message, by its id."""
    calls = {pair.result.id: label_of(pair) for pair in view.pairs}
    return {
        slot.id: calls.get(slot.id)
        or f"{_SPEAKERS.get(slot.role, 'the host')}: {first_line(shown_text(slot.message), 80)}"
        for slot in view.slots
    }


def removed(session: Session, scale: float) -> str:
    view = session.view()
    held = session.held
    records = [standing.record for standing in standing_passes(view, held is not None)]
    if held:
        records += filter(None, (stored(as_entry(each), Record) for each in held.records))
    rows = _cut_rows(view, records)
    if (held and held.fold) or view.is_folded:
        fold = next((record for record in reversed(records) if record.kind == "fold"), None)
        rows = [*_left_out(session, view, fold, scale), *rows]
    if not rows:
        return "Nothing has been removed from this context."
    if session.model.recall:
        rows.append("The model can recall all of this by itself.")
    return "\n".join(["Each row has its tokens and its id. /jev-tidy show ID shows it whole.", *rows])


def _cut_rows(view: Projection, records: list[Record]) -> list[str]:
    rows = [
        change_row(item, record.scale, f"{item.id}  ")
        for record in records
        for item in record.items
        if item.id in view.positions and view.slot(item.id).is_cut
    ]
    return [*rows, "/jev-tidy undo ID brings back what was cut."] if rows else []


def _left_out(session: Session, view: Projection, fold: Record | None, scale: float) -> list[str]:
    """Returns a row for each message that the latest fold does not hold whole."""
    pending = session.held and session.held.fold
    start = fold_end(session.held, view)
    history = Projection([slot for slot in session.branch.history() if view.positions.get(slot.id, -1) < start])
    opening = f"A {'pending ' if pending else ''}fold stands for {counted(len(history.slots), 'earlier message')}."
    if not (fold and fold.kept):
        return [f"{opening} No record says what it holds of them."]
    fates = {kept.id: kept.fate for kept in fold.kept}
    names = labels(history)
    rows = []
    for slot in history.slots:
        has_own_text = text_of(slot.message) if slot.role == "assistant" else slot.message
        if has_own_text and (left := _LEFT.get(fates.get(slot.id, "out"))):
            dropped = " (you dropped it)" if slot.id in session.ledger.dropped_ids else ""
            rows.append(row(f"{left:<4} {slot.tokens * scale:>7,.0f}  {slot.id}  ", names[slot.id], dropped))
    if not rows:
        return [f"{opening} It holds them all."]
    return [opening, "It leaves these out, or holds a part:", *rows, "/jev-tidy pin ID puts one in the next fold."]


def change_row(item: Item, scale: float, id_column: str = "") -> str:
    return row(f"{item.action:<4} {item.freed_tokens * scale:>7,.0f}  {id_column}", item.label, f" ({item.reason})")


def listed(rows: list[str]) -> list[str]:
    hidden = len(rows) - MOST_LISTED
    return [f"… {hidden:,} earlier ones are in /jev-tidy report", *rows[hidden:]] if hidden > 0 else rows
