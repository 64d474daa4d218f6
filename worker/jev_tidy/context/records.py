"""Makes and reads jev-tidy's own entries."""

from collections.abc import Iterable
from typing import Any, TypeVar

import msgspec

from jev_tidy_protocol.entries import Entry
from jev_tidy_protocol.records import HELD_TYPE, MARK_TYPE, RECORD_TYPES, RECORD_VERSION, Custom, Held, Mark, Record

T = TypeVar("T", Record, Held, Mark)

_SHAPES: dict[str, type] = {**dict.fromkeys(RECORD_TYPES, Record), HELD_TYPE: Held, MARK_TYPE: Mark}


def marking(text: str = "", **fields: Any) -> Custom:
    """Returns the record of a Mark with these fields."""
    return Custom(MARK_TYPE, Mark(RECORD_VERSION, text, **fields))


def as_entry(record: Custom) -> Entry:
    return Entry("custom", custom_type=record.custom_type, data=msgspec.to_builtins(record.data))


def stored(entry: Entry, shape: type[T]) -> T | None:
    """The entry's data, if it is of this shape and this release can read it."""
    if entry.type != "custom" or _SHAPES.get(entry.custom_type) is not shape or why_unreadable(entry):
        return None
    return msgspec.convert(entry.data, shape) if _is_versioned(entry) else None


def undone_ids(entries: Iterable[Entry]) -> set[str]:
    """Returns the ids of the records that these entries take back."""
    return {record_id for entry in entries if (mark := stored(entry, Mark)) for record_id in mark.undone_ids}


def claimed_ids(entry: Entry) -> list[str]:
    """The messages whose latest edit this entry says is ours. Read loosely, so that a later release's also count."""
    data = entry.data if entry.custom_type in (*RECORD_TYPES, MARK_TYPE) else None
    targets = data.get("targets") if isinstance(data, dict) and not data.get("held") else None
    return [str(target_id) for target_id in targets] if isinstance(targets, list | tuple) else []


def why_unreadable(entry: Entry) -> str | None:
    if entry.type != "custom" or entry.custom_type not in _SHAPES or not _is_versioned(entry):
        return None
    if entry.data["version"] != RECORD_VERSION:
        return f"it has version {str(entry.data['version'])[:20]}, and this jev-tidy reads {RECORD_VERSION}"
    try:
        msgspec.convert(entry.data, _SHAPES[entry.custom_type])
    except msgspec.ValidationError as error:
        return str(error)[:120]
    return None


def _is_versioned(entry: Entry) -> bool:
    """The records that the original cx-jev-tidy package wrote are not. They name no edits."""
    return isinstance(entry.data, dict) and "version" in entry.data
