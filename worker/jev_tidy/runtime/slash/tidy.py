"""What `/jev-tidy` does. A command that is refused raises PassFailed, and changes nothing."""

from collections.abc import Callable

from msgspec.structs import replace

from jev_tidy.context.hold import RELEASE
from jev_tidy.policy.failure import PassFailed
from jev_tidy.policy.job import Job
from jev_tidy.policy.presets import PRESETS
from jev_tidy.policy.presets.base import OwnCommand
from jev_tidy.runtime import status
from jev_tidy.runtime.passes import answer, marking, saying, told
from jev_tidy.runtime.session import Session
from jev_tidy.runtime.slash import context, listing, pins, undo
from jev_tidy.runtime.slash.typed import Typed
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
        "removed": "List what has left the context, with ids",
        "recall": "Search this branch, or with --session or --project more",
        "show": "Show the whole text with this id",
        "report": "Write an HTML report of this session",
        "pin": "Keep this path or id whole, or bring it back",
        "unpin": "Remove a pin, or all of them",
        "drop": "Keep these out of later folds, and private",
        "handoff": "Start a new session from a tight fold of this one",
        "timing": "Fold only when full, or also to save money",
        "preset": "Behave as another pruning extension does",
        "help": "Explain these commands",
    },
)
ARGUMENTS = {"undo": "[ID]", "pin": "[PATH|ID]", "unpin": "[PATH|ID]", "preset": "[NAME]"}
ARGUMENTS |= {"recall": "WORDS", "show": "ID", "drop": "ID… | A..B", "timing": "line|auto", "handoff": "[GOAL]"}
TIMINGS = {"line": "a fold comes only when the context is full", "auto": "a fold also comes early, if it saves money"}
_INTRODUCTION = """\
jev-tidy makes room in the context, so that pi need not summarise it.
Each time is a "pass", of one of two kinds. The model can recall what went.
  A cut   shortens old tool outputs to their most useful lines.
  A fold  replaces older turns with one record that quotes them.
Jev, a scoring service, helps to rank outputs. Without a key, local rules do.
"""


def run(typed: Typed, word: str, argument: str) -> Reply | Job:
    session, usage = typed.session, typed.event.position.usage
    actions: dict[str, Callable[[], Reply | Job]] = {
        "status": lambda: saying(status.status_text(session, usage, typed.scorers)),
        "context": lambda: saying(context.context_text(typed)),
        "on": lambda: _on(session),
        "off": lambda: change(session, "enabled", False, "jev-tidy is off for this session."),
        "now": lambda: typed.job("task" if session.preset.destination == "task" else "pending"),
        "fold": lambda: _folding(typed).job("pending", "only"),
        "handoff": lambda: replace(_folding(typed).job("new_session", "everything"), candidates=()),
        "preview": lambda: typed.job("preview"),
        "report": lambda: saying(typed.report()),
        "undo": lambda: undo.undo_one(session, argument, usage) if argument else undo.undo(session, usage),
        "removed": lambda: saying(listing.removed(session, session.moment(usage).scale)),
        "pin": lambda: pins.pin(session, argument, usage),
        "unpin": lambda: pins.unpin(session, argument),
        "drop": lambda: pins.drop(_folding(typed).session, argument),
        "timing": lambda: _timing(session, argument),
        "preset": lambda: _preset(session, argument),
        "help": lambda: saying(_help_text()),
    }
    if word not in actions:
        raise PassFailed(f"{word} is for the host to answer")
    return actions[word]()


def _help_text() -> str:
    rows = {f"  {word} {ARGUMENTS.get(word, '')}": meaning for word, meaning in COMMAND.words.items()}
    return f"{_INTRODUCTION}\n/{COMMAND.name}\n{table(rows)}"


def change(session: Session, key: str, value: object, text: str) -> Reply:
    before, filtering = status.opening_notices(session), session.held and session.held.until == "task"
    session.override({key: value})
    notices = tuple(notice for notice in status.opening_notices(session) if notice not in before)
    stored = marking(Mark(RECORD_VERSION, "", settings={key: value}))
    records = (stored, RELEASE) if filtering and not session.filters_requests else (stored,)
    return answer(records=records, notices=told(text) + notices, overrides=session.settings.session)


def _on(session: Session) -> Reply:
    reply, model_id = change(session, "enabled", True, "jev-tidy is on for this session."), session.model.id
    if not session.is_halted and model_id not in session.ledger.limits:
        return reply
    text = "gets passes again" if session.is_halted else "is trusted with its whole window again"
    mark = Mark(RECORD_VERSION, f"{model_id} {text}", resumed_model=model_id)
    return replace(reply, records=(*reply.records, marking(mark)))


def _preset(session: Session, name: str) -> Reply:
    if not name:
        return saying(f"The preset is {session.options.preset}. Presets: {', '.join(PRESETS)}.")
    if name not in PRESETS:
        raise PassFailed(f'there is no preset "{name[:40]}"; use {", ".join(PRESETS)}')
    return change(session, "preset", name, f"The preset is {name} for this session.")


def _timing(session: Session, name: str) -> Reply:
    if not name:
        return saying(f"The timing is {session.options.timing}: {TIMINGS[session.options.timing]}.")
    if name not in TIMINGS:
        raise PassFailed(f'there is no timing "{name[:40]}"; use line or auto')
    return change(session, "timing", name, f"For this session, {TIMINGS[name]}.")


def _folding(typed: Typed) -> Typed:
    """Refuses a command that needs folds where there are none."""
    if not (options := typed.session.options).fold:
        why = "the fold setting is false" if options.preset == "tidy" else "only the tidy preset makes them"
        raise PassFailed(f"there are no folds: {why}")
    return typed
