"""Parses the commands that a user types in pi, and says what came of a pass that one asked for."""

from msgspec.structs import replace

from jev_tidy.policy.failure import PassFailed
from jev_tidy.policy.job import Job
from jev_tidy.policy.presets import PRESETS
from jev_tidy.runtime.passes import Pass, answer, shrinking, told, warned
from jev_tidy.runtime.slash import older, tidy
from jev_tidy.runtime.slash.listing import change_row, listed
from jev_tidy.runtime.slash.typed import Typed as Typed
from jev_tidy.runtime.wording import counted, dollars
from jev_tidy_protocol.records import HELD_TYPE
from jev_tidy_protocol.replies import Reply, SlashCommand

_HARMLESS = ("status", "context", "stats", "cost", "removed", "report", "pin", "unpin", "drop", "help", "off")
"""What may be typed during a pass. `off` cancels it."""


def offered() -> tuple[SlashCommand, ...]:
    presets = {f"preset {name}": preset.description for name, preset in PRESETS.items()}
    timings = {f"timing {name}": meaning for name, meaning in tidy.TIMINGS.items()}
    own = {name: preset.command for name, preset in PRESETS.items() if preset.command}
    return (
        SlashCommand(tidy.COMMAND.name, tidy.COMMAND.description, tidy.COMMAND.words | presets | timings),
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
    session, name = typed.session, typed.event.name
    command = tidy.COMMAND if name == tidy.COMMAND.name else session.preset.command
    if not command or command.name != name:
        raise PassFailed(f"/{name} belongs to another preset; this session uses {session.options.preset}")
    word, argument = typed.words
    if during_pass and (command.starts_pass or word not in _HARMLESS):
        raise PassFailed("a pass is running; try again when it is over")
    if command is not tidy.COMMAND and (result := older.run(typed, command)):
        return result
    if word not in command.words:
        raise PassFailed(f'/{name} has no subcommand "{word[:40]}"; use {", ".join(command.words)}')
    if argument and word not in tidy.ARGUMENTS and word != "help":
        raise PassFailed(f"/{name} {word} takes no argument")
    return tidy.run(typed, word, argument)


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
            rows = [change_row(it.action, it.freed_tokens * result.scale, it.label, it.reason) for it in result.items]
            lines = ["Preview, nothing changed:", *lines, *listed(rows)]
    if reply.new_session and reply.new_session.fold:
        reply = replace(reply, new_session=replace(reply.new_session, goal=typed.words[1]))
        lines = [f"A new session, from a fold of the last: {shrinking(result.before, result.after, result.scale)}."]
    if typed.event.name != tidy.COMMAND.name and typed.write_report:
        lines.append(f"{counted(len(result.exchanges), 'request')} sent. {typed.report(result)}")
    return replace(reply, notices=told("\n".join(lines)))
