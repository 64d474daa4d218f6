"""`jev-tidy eval`: hindsight scores over recorded sessions."""

from jev_tidy.commands.eval.cli import command

__all__ = ["command"]
