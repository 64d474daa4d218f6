"""The `jev-tidy` program. A command is imported only when it runs, so that `serve` starts fast."""

import importlib
import sys

import click

import jev_tidy

_COMMANDS = ("search", "replay", "compact", "eval", "load", "doctor", "serve")
_INTERRUPTED = 130


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return importlib.import_module(f"jev_tidy.commands.{cmd_name}").command if cmd_name in _COMMANDS else None


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(jev_tidy.__version__, prog_name="jev-tidy", message="%(prog)s %(version)s")
def program() -> None:
    """Folds the pi coding agent's context without a summary, and finds what has left it.

    \b
    Examples:
      jev-tidy search "root cause"                    find it in this folder's sessions
      jev-tidy replay session.jsonl --window 64000    what it would have done
      jev-tidy compact session.jsonl -o small.jsonl   shorten a stored session
      jev-tidy eval                                   what it saves and loses on your own sessions
      jev-tidy doctor                                 check the set-up
    """


def main() -> None:
    """Exit status: 0 done, 1 a pass failed, 2 bad usage or unreadable input."""
    try:
        sys.exit(program.main(prog_name="jev-tidy", standalone_mode=False) or 0)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(error.exit_code)
    except click.ClickException as error:
        from jev_tidy.commands.flags import warn

        warn(error.format_message())
        sys.exit(error.exit_code)
    except click.Abort:
        sys.exit(_INTERRUPTED)
