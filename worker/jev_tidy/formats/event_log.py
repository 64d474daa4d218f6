"""Reads jev-tidy's own log of the events that a worker was sent."""

from collections.abc import Sequence

from jev_tidy.formats.recording import RecordedModel, Recording, Unreadable, active_branch
from jev_tidy_protocol import PROTOCOL_VERSION
from jev_tidy_protocol.entries import Entry
from jev_tidy_protocol.events import BranchChange, Entries, Event, Hello, Model, ModelChange
from jev_tidy_protocol.ndjson import decode_event


class LogReader:
    def __init__(self) -> None:
        self._events: list[Event] = []

    def take(self, line: bytes) -> None:
        if event := decode_event(line):
            self._events.append(event)

    def result(self, name: str) -> Recording | None:
        events = self._events
        if not events or not isinstance(first := events[0], Hello):
            return None
        if first.protocol > PROTOCOL_VERSION:
            raise Unreadable(f"{name} is an event log of format v{first.protocol}; update jev-tidy to read it.")
        model = last_model(events)
        recorded = RecordedModel(id=model.id, prices=model.prices, window=model.context_window)
        return Recording(last_branch(events), last_hello(events).cwd, recorded, events=events)


def last_hello(events: Sequence[Event]) -> Hello:
    return next(event for event in reversed(events) if isinstance(event, Hello))


def last_model(events: Sequence[Event]) -> Model:
    return next(event.model for event in reversed(events) if isinstance(event, Hello | ModelChange))


def last_branch(events: Sequence[Event]) -> list[Entry]:
    """Returns the branch that the log ends on, with what an earlier resynchronisation held of its past."""
    known: dict[str, Entry] = {}
    latest: dict[str, Entry] = {}
    for event in events:
        if isinstance(event, Hello | BranchChange):
            latest = {}
        elif isinstance(event, Entries):
            latest |= {entry.id: entry for entry in event.entries}
            known |= {entry.id: entry for entry in event.entries}
    path = active_branch([*known.values(), *list(latest.values())[-1:]])
    return path if len(path) >= len(latest) else list(latest.values())
