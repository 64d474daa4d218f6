"""Parses the commands that a user types in pi."""

from jev_tidy.policy.failure import PassFailed
from jev_tidy.policy.presets import PRESETS
from jev_tidy.runtime.delivery import answer, saying, warned
from jev_tidy.runtime.history import timeline_of
from jev_tidy.runtime.schedule import Order
from jev_tidy.runtime.slash import older, tidy
from jev_tidy.runtime.slash.outcome import WriteReport, report_text
from jev_tidy.runtime.state import State
from jev_tidy_protocol.events import Command
from jev_tidy_protocol.replies import Reply, SlashCommand

_HARMLESS = ("status", "context", "stats", "cost", "removed", "report", "pin", "unpin", "help", "off")
"""What may be typed during a pass. `off` cancels it."""


def offered() -> tuple[SlashCommand, ...]:
    presets = {f"preset {name}": preset.description for name, preset in PRESETS.items()}
    own = {name: preset.command for name, preset in PRESETS.items() if preset.command}
    return (
        SlashCommand(tidy.COMMAND.name, tidy.COMMAND.description, tidy.COMMAND.words | presets),
        *(SlashCommand(command.name, command.description, command.words, name) for name, command in own.items()),
    )


def run_command(state: State, typed: Command, during_pass: bool, write_report: WriteReport | None) -> Reply | Order:
    try:
        return _run(state, typed, during_pass, write_report)
    except PassFailed as error:
        return answer(notices=warned(str(error)))


def _run(state: State, typed: Command, during_pass: bool, write_report: WriteReport | None) -> Reply | Order:
    name, usage = typed.name, typed.position.usage
    command = tidy.COMMAND if name == tidy.COMMAND.name else state.preset.command
    if not command or command.name != name:
        raise PassFailed(f"/{name} belongs to another preset; this session uses {state.options.preset}")
    word, _, argument = (typed.args.strip() or "status").partition(" ")
    if during_pass and (command.starts_pass or word not in _HARMLESS):
        raise PassFailed("a pass is running; try again when it is over")
    if command is not tidy.COMMAND and (result := older.run(state, command, typed)):
        return result
    if word not in command.words:
        raise PassFailed(f'/{name} has no subcommand "{word[:40]}"; use {", ".join(command.words)}')
    if argument and word not in tidy.ARGUMENTS and word != "help":
        raise PassFailed(f"/{name} {word} takes no argument")
    if word == "report":
        return saying(report_text(timeline_of(state, usage), write_report))
    return tidy.run(state, word, argument.strip(), usage)
