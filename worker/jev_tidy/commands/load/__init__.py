"""`jev-tidy load`: synthetic sessions against real workers."""

from jev_tidy.commands.load.cli import command

__all__ = ["command"]
