"""Synthetic sessions of a given length."""

import functools

from jev_tidy.sim.synthetic import Author
from jev_tidy_protocol.entries import Entry


@functools.cache
def entries_of(turns: int) -> list[Entry]:
    """Returns the start of one endless session, with no pass and no summary."""
    author = Author("benchmark")
    entries: list[Entry] = []
    for _ in range(turns):
        for message in filter(None, [author.prompt(), *author.turn(0)]):
            entries.append(author.entry(message, entries[-1].id if entries else None))
    return entries
