"""What `/jev-tidy` does. A command that is refused raises PassFailed, and changes nothing."""

from collections.abc import Callable

from msgspec.structs import replace

from jev_tidy.context.hold import RELEASE
from jev_tidy.policy.failure import PassFailed
from jev_tidy.policy.options import Options
from jev_tidy.policy.presets import PRESETS
from jev_tidy.policy.presets.parts import Destination, OwnCommand
from jev_tidy.runtime import status
from jev_tidy.runtime.delivery import answer, marking, saying, told
from jev_tidy.runtime.judge_choice import NO_KEY
from jev_tidy.runtime.schedule import Order
from jev_tidy.runtime.slash import context, listing, pins, undo
from jev_tidy.runtime.state import State
from jev_tidy.runtime.wording import table
from jev_tidy_protocol.records import RECORD_VERSION, Mark
from jev_tidy_protocol.replies import Reply

COMMAND = OwnCommand(
    "jev-tidy",
    "See what fills the context, and steer its pruning",
    {
        "status": "What jev-tidy has done and saved, and what comes next",
        "context": "What fills the context, and what is protected",
        "on": "Turn jev-tidy on for this session",
        "off": "Turn it off for this session; pi then summarises",
        "now": "Make room at once, by a cut or a fold",
        "fold": "Make room at once, by a fold",
        "preview": "Show what `now` would do, and change nothing",
        "undo": "Bring back the last cut, or the one output with this id",
        "removed": "List what has been cut, with ids",
        "report": "Write an HTML report of this session",
        "pin": "Keep this path or id whole, or bring it back",
        "unpin": "Remove a pin, or all of them",
        "preset": "Behave as another pruning extension does",
        "help": "Explain these commands",
    },
)
ARGUMENTS = {"undo": "[ID]", "pin": "[PATH|ID]", "unpin": "[PATH|ID]", "preset": "[NAME]"}
_INTRODUCTION = """\
jev-tidy makes room in the context, so that pi need not summarise it.
Each time is a "pass", of one of two kinds. The model can recall what went.
  A cut   shortens old tool outputs to their most useful lines.
  A fold  replaces older turns with one record that quotes them.
Jev, a scoring service, helps to rank outputs. Without a key, local rules do.
"""


def run(state: State, word: str, argument: str, usage: float | None) -> Reply | Order:
    actions: dict[str, Callable[[], Reply | Order]] = {
        "status": lambda: saying(status.status_text(state, usage)),
        "context": lambda: saying(context.context_text(state, usage)),
        "on": lambda: _on(state),
        "off": lambda: change(state, "enabled", False, "jev-tidy is off for this session."),
        "now": lambda: order(
            state, state.options, "task" if state.preset.delivery.destination == "task" else "pending"
        ),
        "fold": lambda: _fold(state),
        "preview": lambda: order(state, state.options, "preview"),
        "undo": lambda: undo.undo_one(state, argument, usage) if argument else undo.undo(state, usage),
        "removed": lambda: answer(notices=listing.removed(state, state.moment(usage).scale)),
        "pin": lambda: pins.pin(state, argument, usage),
        "unpin": lambda: pins.unpin(state, argument),
        "preset": lambda: _preset(state, argument),
        "help": lambda: saying(_help_text()),
    }
    return actions[word]()


def _help_text() -> str:
    rows = {f"  {word} {ARGUMENTS.get(word, '')}": meaning for word, meaning in COMMAND.words.items()}
    return f"{_INTRODUCTION}\n/{COMMAND.name}\n{table(rows)}"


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
        return saying(f"The preset is {state.options.preset}. Presets: {', '.join(PRESETS)}.")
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
