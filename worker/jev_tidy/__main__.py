"""`python -m jev_tidy`."""

from jev_tidy.commands.cli import main

main()
