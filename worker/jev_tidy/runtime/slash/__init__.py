"""The commands that a user types: `/jev-tidy`, and those of the older packages, whose words are with their presets.

A command that is refused raises PassFailed, and changes nothing.
"""

from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from jev_tidy.context.hold import RELEASE
from jev_tidy.context.records import marking
from jev_tidy.jev.scorer import Scorer
from jev_tidy.policy.failure import PassFailed
from jev_tidy.policy.job import Destination, Folding, Job, Order
from jev_tidy.policy.options import Options
from jev_tidy.policy.presets import PRESETS
from jev_tidy.policy.presets.base import OwnCommand
from jev_tidy.policy.settings import parsed
from jev_tidy.runtime import status
from jev_tidy.runtime.judge_choice import NO_KEY
from jev_tidy.runtime.passes import Pass, answer, saying, told, warned
from jev_tidy.runtime.session import Session
from jev_tidy.runtime.slash import listing, steering
from jev_tidy.runtime.wording import counted, dollars, table
from jev_tidy_protocol.events import Command, Recall
from jev_tidy_protocol.records import HELD_TYPE
from jev_tidy_protocol.replies import Found, Reply, SlashCommand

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
        "recall": "Search this branch; also --session, --project, --since 7d",
        "show": "Show the text with this id; ID.. adds its neighbours",
        "sessions": "List this project's sessions",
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
_HARMLESS = ("status", "context", "stats", "cost", "removed", "report", "pin", "unpin", "drop", "help", "off")
"""What may be typed during a pass. `off` cancels it."""


class Typed(msgspec.Struct, frozen=True):
    """A command that the user typed, with what it may act on."""

    session: Session
    event: Command
    scorers: Sequence[Scorer]
    write_report: Callable[[Pass | None], Path] | None
    search: Callable[[Recall, Session], Found]

    @property
    def words(self) -> tuple[str, str]:
        """The subcommand and its argument."""
        word, *rest = self.event.args.strip().split(None, 1) or ["status"]
        return word, "".join(rest)

    def job(self, destination: Destination, folding: Folding | None = None, options: Options | None = None) -> Job:
        """Raises PassFailed."""
        session = self.session
        if not session.judge.name:
            raise PassFailed(NO_KEY)
        if destination != "preview" and session.is_halted:
            raise PassFailed(f"{session.model.id} refused an edited context, so it gets no passes until /jev-tidy on")
        if destination != "preview" and folding != "everything" and session.is_pending:
            raise PassFailed("edits are already pending until the next turn")
        if destination == "task" and not session.options.enabled:
            raise PassFailed(f"the {session.options.preset} preset filters requests only while it is on")
        return session.job(self.event, Order("manual", destination, folding, options=options))

    def report(self, only: Pass | None = None) -> str:
        try:
            return f"Report: {self.write_report(only)}" if self.write_report else ""
        except OSError as error:
            return f"The report could not be written: {error.strerror}."


def offered() -> tuple[SlashCommand, ...]:
    presets = {f"preset {name}": preset.description for name, preset in PRESETS.items()}
    timings = {f"timing {name}": meaning for name, meaning in TIMINGS.items()}
    own = {name: preset.command for name, preset in PRESETS.items() if preset.command}
    return (
        SlashCommand(COMMAND.name, COMMAND.description, COMMAND.words | presets | timings),
        *(SlashCommand(command.name, command.description, command.words, name) for name, command in own.items()),
    )


def run(typed: Typed, during_pass: bool) -> Reply | Job:
    if not typed.session.agrees_with(typed.event.position):
        return answer(outcome="resync")
    try:
        return _run(typed, during_pass)
    except PassFailed as error:
        return answer(notices=warned(str(error)))


def _run(typed: Typed, during_pass: bool) -> Reply | Job:
    session = typed.session
    name = typed.event.name
    command = COMMAND if name == COMMAND.name else session.preset.command
    if not command or command.name != name:
        raise PassFailed(f"/{name} belongs to another preset; this session uses {session.options.preset}")
    word, argument = typed.words
    if command is COMMAND and word in ("recall", "show", "sessions"):
        return _look_up(typed)
    if during_pass and (command.starts_pass or word not in _HARMLESS):
        raise PassFailed("a pass is running; try again when it is over")
    if command is not COMMAND and (result := _run_older(typed, command)):
        return result
    if word not in command.words:
        raise PassFailed(f'/{name} has no subcommand "{word[:40]}"; use {", ".join(command.words)}')
    if argument and word not in ARGUMENTS and word != "help":
        raise PassFailed(f"/{name} {word} takes no argument")
    return _run_ours(typed, word, argument)


def _look_up(typed: Typed) -> Reply:
    event = typed.event
    request = Recall(event.id, {}, event.position, event.file, event.folders, for_user=True, typed=event.args)
    found = typed.search(request, typed.session)
    text = "\n\n".join(part if isinstance(part, str) else "[an image]" for part in found.parts)
    return answer(notices=warned(text)) if found.is_error else saying(text)


def with_outcome(typed: Typed, reply: Reply, result: Pass) -> Reply:
    """A failure has its own line."""
    lines = [f"No edits: {result.reason}."] if result.outcome == "skipped" else []
    if result.outcome == "applied":
        lines = [f"{result.headline}."]
        if result.cost_usd is not None:
            lines.append(f"It adds about {dollars(result.cost_usd)} to the next request, and makes later ones cheaper.")
        if not result.held and any(record.custom_type == HELD_TYPE for record in reply.records):
            lines.append("Pending until the next turn; /jev-tidy undo takes it back.")
        if result.is_preview:
            rows = [listing.change_row(item, result.scale) for item in result.items]
            lines = ["Preview, nothing changed:", *lines, *listing.listed(rows)]
    if reply.new_session and reply.new_session.fold:
        reply = replace(reply, new_session=replace(reply.new_session, goal=typed.words[1]))
        lines = ["A new session, from a fold of the last. /resume goes back to that one."]
    if typed.event.name != COMMAND.name and typed.write_report:
        lines.append(f"{counted(len(result.exchanges), 'request')} sent. {typed.report(result)}")
    return replace(reply, notices=told("\n".join(lines)))


def _run_ours(typed: Typed, word: str, argument: str) -> Reply | Job:
    session = typed.session
    usage = typed.event.position.usage
    now = session.moment(usage)
    actions: dict[str, Callable[[], Reply | Job]] = {
        "status": lambda: saying(status.status_text(session, usage, typed.scorers)),
        "context": lambda: saying(listing.context_text(session, typed.event)),
        "on": lambda: _on(session),
        "off": lambda: _change(session, "enabled", False, "jev-tidy is off for this session."),
        "now": lambda: typed.job("task" if session.preset.destination == "task" else "pending"),
        "fold": lambda: _folding(typed).job("pending", "only"),
        "handoff": lambda: _folding(typed).job("new_session", "everything"),
        "preview": lambda: typed.job("preview"),
        "report": lambda: saying(typed.report()),
        "undo": lambda: steering.undo_one(session, argument, now) if argument else steering.undo(session, now),
        "removed": lambda: saying(listing.removed(session, now.scale)),
        "pin": lambda: steering.pin(session, argument, now) if argument else saying(steering.pins_text(session)),
        "unpin": lambda: steering.unpin(session, argument),
        "drop": lambda: steering.drop(_folding(typed).session, argument),
        "timing": lambda: _timing(session, argument),
        "preset": lambda: _preset(session, argument),
        "help": lambda: saying(f"{_INTRODUCTION}\n{words_text(COMMAND.words)}"),
    }
    return actions[word]()


def words_text(words: dict[str, str]) -> str:
    rows = {f"  {word} {ARGUMENTS.get(word, '')}": meaning for word, meaning in words.items()}
    return f"/{COMMAND.name}\n{table(rows)}"


def _change(session: Session, key: str, value: object, text: str) -> Reply:
    before = status.opening_notices(session)
    filtering = session.held and session.held.until == "task"
    session.override({key: value})
    notices = tuple(notice for notice in status.opening_notices(session) if notice not in before)
    stored = marking(settings={key: value})
    records = (stored, RELEASE) if filtering and not session.filters_requests else (stored,)
    return answer(records=records, notices=told(text) + notices, overrides=session.settings.session)


def _on(session: Session) -> Reply:
    reply = _change(session, "enabled", True, "jev-tidy is on for this session.")
    model_id = session.model.id
    if not session.is_halted and model_id not in session.ledger.limits:
        return reply
    text = "gets passes again" if session.is_halted else "is trusted with its whole window again"
    mark = marking(f"{model_id} {text}", resumed_model=model_id)
    return replace(reply, records=(*reply.records, mark))


def _preset(session: Session, name: str) -> Reply:
    if not name:
        return saying(f"The preset is {session.options.preset}. Presets: {', '.join(PRESETS)}.")
    if name not in PRESETS:
        raise PassFailed(f'there is no preset "{name[:40]}"; use {", ".join(PRESETS)}')
    return _change(session, "preset", name, f"The preset is {name} for this session.")


def _timing(session: Session, name: str) -> Reply:
    if not name:
        return saying(f"The timing is {session.options.timing}: {TIMINGS[session.options.timing]}.")
    if name not in TIMINGS:
        raise PassFailed(f'there is no timing "{name[:40]}"; use line or auto')
    return _change(session, "timing", name, f"For this session, {TIMINGS[name]}.")


def _folding(typed: Typed) -> Typed:
    """Refuses a command that needs folds where there are none."""
    if not typed.session.preset.folds:
        raise PassFailed(f"there are no folds: {typed.session.preset.why_no_folds}")
    return typed


def _run_older(typed: Typed, command: OwnCommand) -> Reply | Job | None:
    """Returns None to leave it to `/jev-tidy`, whose words these commands share."""
    word, _, argument = typed.event.args.strip().partition(" ")
    if command.starts_pass:
        return _compact(typed, typed.event.args.split())
    if word == "help":
        return saying(f"/{command.name} {', '.join(command.words)}")
    if word in command.settings:
        return _set_number(typed.session, word, command.settings[word], argument.strip())
    is_own = word in _ACTIONS and word in command.words and not argument
    return _ACTIONS[word](typed) if is_own else None


def _compact(typed: Typed, words: list[str]) -> Job:
    if unknown := [word for word in words if word not in ("report", "text")]:
        raise PassFailed(f'/jev-compact has no option "{unknown[0][:40]}"; use report, text or both')
    options = typed.session.options
    options = replace(options, score_assistant_text=options.score_assistant_text or "text" in words)
    return typed.job("preview" if "report" in words else "new_session", options=options)


def _set_number(session: Session, word: str, key: str, text: str) -> Reply:
    try:
        value = parsed(key, text, session.preset, strict=False)
    except ValueError as error:
        raise PassFailed(f'{word} "{text[:40]}" is ignored: {error}') from None
    return _change(session, key, value, f"The {word} is {value:g} for this session.")


def _stats(typed: Typed) -> Reply:
    session = typed.session
    removed = typed.session.ledger.saved.items
    last = next((result for result in reversed(session.passes) if result.decisions), None)
    kept = sum(decision.action == "keep" for decision in last.decisions) if last else 0
    judged = f"{counted(kept + removed, 'unit')}: {kept:,} kept, {removed:,} removed"
    rows = {
        "Judged": judged,
        "Removed": status.saved_text(session.ledger.saved),
        "Jev's cost": status.cost_text(typed.scorers),
    }
    return saying(table(rows))


def _reset(typed: Typed) -> Reply:
    """Takes back every pass of the present preset, and forgets its scores."""
    session = typed.session
    if session.held and not steering.pending_undo(session):
        raise PassFailed("edits are pending until the next turn; /jev-tidy undo gives them up")
    passes = [
        standing for standing in steering.not_yet_undone(session) if standing.record.preset == session.options.preset
    ]
    now = session.moment(typed.event.position.usage)
    reply = steering.take_back(session, passes, now, "cleared every judgment", pins=False)
    session.clear_judgments()
    return reply


_ACTIONS: dict[str, Callable[[Typed], Reply]] = {
    "stats": _stats,
    "cost": lambda typed: saying(status.cost_text(typed.scorers)),
    "reset": _reset,
}
