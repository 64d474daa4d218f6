"""What `/jev-tidy` does. A command that is refused raises PassFailed, and changes nothing."""

from collections.abc import Callable, Iterable

import msgspec
from msgspec.structs import replace

from jev_tidy.context.hold import RELEASE, holding
from jev_tidy.context.messages import call_paths
from jev_tidy.policy.candidates import label_of, path_test
from jev_tidy.policy.failure import PassFailed
from jev_tidy.policy.options import Options
from jev_tidy.policy.presets import PRESETS
from jev_tidy.policy.presets.parts import Destination, OwnCommand
from jev_tidy.policy.settings import parsed
from jev_tidy.policy.trigger import Reason
from jev_tidy.policy.undo import standing_passes
from jev_tidy.runtime import status
from jev_tidy.runtime.delivery import answer, marking, told
from jev_tidy.runtime.judge_choice import NO_KEY
from jev_tidy.runtime.slash import undo
from jev_tidy.runtime.state import State
from jev_tidy.runtime.timeline import Pass
from jev_tidy.runtime.wording import counted
from jev_tidy_protocol.records import RECORD_VERSION, Mark
from jev_tidy_protocol.replies import Reply

_MOST_LISTED = 30


class Order(msgspec.Struct, frozen=True):
    """A pass to run."""

    options: Options
    destination: Destination
    with_report: bool = False
    reason: Reason = "manual"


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
        "preview": "Show what a pass would cut",
        "undo": "Bring back what the last pass cut",
        "removed": "List what has been cut",
        "report": "Write an HTML report",
        "pin": "Never cut this path or entry id",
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
        "preview": lambda: order(state, state.options, "preview"),
        "undo": lambda: undo.undo(state, usage),
        "removed": lambda: _removed(state),
        "report": WriteReport,
        "pin": lambda: _pin(state, argument),
        "unpin": lambda: _unpin(state, argument),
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
    if model_id not in state.ledger.halted_models:
        return reply
    mark = Mark(RECORD_VERSION, f"{model_id} gets passes again", resumed_model=model_id)
    return replace(reply, records=(*reply.records, marking(mark)))


def _preset(state: State, name: str) -> Reply:
    if not name:
        return answer(notices=told(f"The preset is {state.options.preset}. Presets: {', '.join(PRESETS)}."))
    if name not in PRESETS:
        raise PassFailed(f'there is no preset "{name[:40]}"; use {", ".join(PRESETS)}')
    return change(state, "preset", name, f"The preset is {name} for this session.")


def _pin(state: State, what: str) -> Reply:
    if not what:
        pairs = [pair for pair in state.view().pairs if pair.result.id in state.ledger.pinned_ids]
        results = [f"{pair.result.id}  {label_of(pair)}" for pair in pairs]
        pins = [*state.options.pin_paths, *state.ledger.pinned_paths, *results]
        return answer(notices=told("\n".join(["Pinned:" if pins else "Nothing is pinned.", *pins[:_MOST_LISTED]])))
    is_id = what in state.branch
    path = _as_path(what)
    try:
        parsed("pinPaths", [path], state.preset)
    except ValueError as error:
        raise PassFailed(f"pin is ignored: {error}") from None
    is_pinned = path_test((path,), state.cwd, state.home)
    view = state.branch.project()
    calls = sum(pair.result.id == what or any(map(is_pinned, call_paths(pair.call))) for pair in view.pairs)
    text = f"pinned {what}, which matches {counted(calls, 'call')} so far"
    mark = Mark(RECORD_VERSION, text, pinned_ids=(what,) * is_id, pinned_paths=(path,) * (not is_id))
    if (
        state.held
        and (plan := state.still_wanted(state.held, view, state.ledger.hold.overtaken_ids, path)) != state.held
    ):
        return answer(records=(marking(mark), holding(plan)))
    return answer(records=(marking(mark),))


def _unpin(state: State, what: str) -> Reply:
    ledger = state.ledger
    pins = tuple(pin for pin in (*ledger.pinned_paths, *sorted(ledger.pinned_ids)) if _as_path(what) in (pin, ""))
    if not pins:
        raise PassFailed(f'"{what[:40]}" was not pinned by a command' if what else "no command has pinned anything")
    mark = Mark(RECORD_VERSION, f"unpinned {what or 'everything'}", unpinned=pins)
    return answer(records=(marking(mark),))


def _removed(state: State) -> Reply:
    items = [
        item for standing in standing_passes(state.view(), state.held is not None) for item in standing.record.items
    ]
    rows = _listed(_row(item.action, item.freed_tokens, f"{item.id}  {item.label}", item.reason) for item in items)
    return answer(notices=told("\n".join(rows) or "Nothing has been removed from this context."))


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


def _as_path(typed: str) -> str:
    """pi completes a path as `@path`, in quotes if it has a space."""
    return typed.removeprefix("@").strip("\"'")


def _row(action: str, tokens: int, label: str, reason: str) -> str:
    return f"{action:<4} {tokens:>7,}  {label} ({reason})"


def _listed(rows: Iterable[str]) -> list[str]:
    every = list(rows)
    hidden = len(every) - _MOST_LISTED
    return [f"… {hidden:,} earlier ones are in /jev-tidy report", *every[hidden:]] if hidden > 0 else every
