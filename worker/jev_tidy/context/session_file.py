"""Turns the entries of a pi session file, v1 to v3, into the current format and finds the active branch."""

from collections.abc import Sequence

from msgspec.structs import replace

from jev_tidy_protocol.entries import Entry


def numbered_id(index: int) -> str:
    """pi draws random ids for entries that have none. These are the same on every run."""
    return f"{index:08x}"


def numbered(entry: Entry, index: int) -> Entry:
    """A v1 entry with an id and a parent. `index` counts the header as 0."""
    kept = entry.first_kept_entry_index
    return replace(
        entry,
        id=numbered_id(index),
        parent_id=numbered_id(index - 1) if index > 1 else None,
        first_kept_entry_id=numbered_id(kept) if kept else entry.first_kept_entry_id,
    )


def migrated(entries: Sequence[Entry], version: int) -> list[Entry]:
    """`entries` are those after the header."""
    current = [numbered(entry, index) for index, entry in enumerate(entries, 1)] if version < 2 else entries
    return [
        replace(entry, message=replace(entry.message, role="custom"))
        if entry.message and entry.message.role == "hookMessage"
        else entry
        for entry in current
    ]


def active_branch(entries: Sequence[Entry]) -> list[Entry]:
    """From the root to the last entry of the file."""
    unvisited = {entry.id: entry for entry in entries}
    path = []
    next_id = entries[-1].id if entries else None
    while next_id in unvisited:
        path.append(unvisited.pop(next_id))
        next_id = path[-1].parent_id
    return path[::-1]
