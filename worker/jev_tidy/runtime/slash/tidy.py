"""What `/jev-tidy` does. A command that is refused raises PassFailed, and changes nothing."""

from collections.abc import Callable, Iterable

import msgspec
from msgspec.structs import replace

from jev_tidy.context.hold import RELEASE
from jev_tidy.policy.failure import PassFailed
from jev_tidy.policy.options import Options
from jev_tidy.policy.presets import PRESETS
from jev_tidy.policy.presets.parts import Destination, OwnCommand
from jev_tidy.policy.undo import standing_passes
from jev_tidy.runtime import status
from jev_tidy.runtime.delivery import answer, marking, told
from jev_tidy.runtime.judge_choice import NO_KEY
from jev_tidy.runtime.order import Order
from jev_tidy.runtime.slash import pins, undo
from jev_tidy.runtime.state import State
from jev_tidy.runtime.timeline import Pass
from jev_tidy.runtime.wording import MOST_LISTED, counted
from jev_tidy_protocol.records import RECORD_VERSION, Mark
from jev_tidy_protocol.replies import Reply


class WriteReport(msgspec.Struct, frozen=True):
    pass


Result = Reply | Order | WriteReport

COMMAND = OwnCommand(
    "jev-tidy",
    "Show or steer the pruning of old tool outputs",
    {
        "status": "Judge, key, distance to the line, last outcome and cost",
        "on": "Turn pruning on for this session",
        "off": "Turn pruning off for this session",
        "now": "Run a pass at once",
        "fold": "Fold all but the latest turns into one verbatim record",
        "preview": "Show what a pass would cut or fold",
        "undo": "Bring back what the last pass cut",
        "removed": "List what has been cut",
        "report": "Write an HTML report",
        "pin": "Keep this path or entry id whole, or bring it back",
        "unpin": "Remove a pin, or all of them",
        "preset": "Switch the preset for this session",
    },
)


def run(state: State, word: str, argument: str, usage: float | None) -> Result:
    actions: dict[str, Callable[[], Result]] = {
        "status": lambda: answer(notices=told(status.status_text(state, state.moment(usage)))),
        "on": lambda: _on(state),
        "off": lambda: change(state, "enabled", False, "jev-tidy is off for this session."),
        "now": lambda: order(
            state, state.options, "task" if state.preset.delivery.destination == "task" else "pending"
        ),
        "fold": lambda: _fold(state),
        "preview": lambda: order(state, state.options, "preview"),
        "undo": lambda: undo.undo(state, usage),
        "removed": lambda: _removed(state),
        "report": WriteReport,
        "pin": lambda: pins.pin(state, argument, usage),
        "unpin": lambda: pins.unpin(state, argument),
        "preset": lambda: _preset(state, argument),
    }
    return actions[word]()


def order(state: State, options: Options, destination: Destination, with_report: bool = False) -> Order:
    if state.judges.judge is None:
        raise PassFailed(NO_KEY)
    if destination != "preview":
        if state.is_halted:
            raise PassFailed(f"{state.model.id} refused an edited context, so it gets no passes until /jev-tidy on")
        if state.is_pending:
            raise PassFailed("edits are already pending until the next turn")
        if destination == "task" and not options.enabled:
            raise PassFailed(f"the {options.preset} preset filters requests only while it is on")
    return Order(options, destination, with_report)


def change(state: State, key: str, value: object, text: str) -> Reply:
    before, filtering = status.opening_notices(state), state.held and state.held.until == "task"
    state.override({key: value})
    notices = tuple(notice for notice in status.opening_notices(state) if notice not in before)
    stored = marking(Mark(RECORD_VERSION, "", settings={key: value}))
    records = (stored, RELEASE) if filtering and not state.filters_requests else (stored,)
    return answer(records=records, notices=told(text) + notices, overrides=state.config.settings.session)


def _on(state: State) -> Reply:
    reply, model_id = change(state, "enabled", True, "jev-tidy is on for this session."), state.model.id
    if not state.is_halted and model_id not in state.ledger.limits:
        return reply
    text = "gets passes again" if state.is_halted else "is trusted with its whole window again"
    mark = Mark(RECORD_VERSION, f"{model_id} {text}", resumed_model=model_id)
    return replace(reply, records=(*reply.records, marking(mark)))


def _preset(state: State, name: str) -> Reply:
    if not name:
        return answer(notices=told(f"The preset is {state.options.preset}. Presets: {', '.join(PRESETS)}."))
    if name not in PRESETS:
        raise PassFailed(f'there is no preset "{name[:40]}"; use {", ".join(PRESETS)}')
    return change(state, "preset", name, f"The preset is {name} for this session.")


def _fold(state: State) -> Order:
    if not state.folds:
        why = "the fold setting is false" if not state.options.fold else "this host does not offer them"
        raise PassFailed(
            f"there are no folds: {why if state.preset.decision.folds else 'only the tidy preset makes them'}"
        )
    return replace(order(state, state.options, "pending"), fold="only")


def _removed(state: State) -> Reply:
    view, rows = state.view(), []
    records = [standing.record for standing in standing_passes(view, state.held is not None)]
    for item in (item for record in records for item in record.items):
        if item.id in view.positions and view.slots[view.positions[item.id]].is_cut:
            rows.append(_row(item.action, item.freed_tokens, f"{item.id}  {item.label}", item.reason))
    lines = _listed(rows)
    if view.is_folded and state.history:
        gone = counted(sum(slot.id not in view.positions for slot in state.history.slots()), "earlier message")
        lines.insert(0, f"A fold of {view.slots[0].tokens:,} tokens stands for {gone}, which the model can recall.")
    return answer(notices=told("\n".join(lines) or "Nothing has been removed from this context."))


def outcome_text(result: Pass, destination: Destination) -> str:
    """For a pass that the user asked for, and that did not fail."""
    if result.outcome == "skipped":
        return f"No edits: {result.reason}."
    text = result.headline + "."
    if destination == "preview":
        changes = [d for d in result.decisions if d.action != "keep"]
        rows = (_row(d.action, d.freed_tokens, d.candidate.label, d.reason) for d in changes)
        return "\n".join([f"Preview, nothing changed: {text}", *_listed(rows)])
    return f"{text} Pending until the next turn." if destination == "pending" else text


def _row(action: str, tokens: int, label: str, reason: str) -> str:
    return f"{action:<4} {tokens:>7,}  {label} ({reason})"


def _listed(rows: Iterable[str]) -> list[str]:
    every = list(rows)
    hidden = len(every) - MOST_LISTED
    return [f"… {hidden:,} earlier ones are in /jev-tidy report", *every[hidden:]] if hidden > 0 else every
