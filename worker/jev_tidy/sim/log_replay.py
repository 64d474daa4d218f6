"""Plays an event log to a worker exactly as it was recorded."""

import os
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from jev_tidy.context.session_file import active_branch
from jev_tidy.jev.judge import Judge
from jev_tidy.policy.presets import PRESETS
from jev_tidy.policy.settings import ADDRESS_KEYS, SECTION, Values
from jev_tidy.runtime.timeline import Pass, Timeline
from jev_tidy.sim.chart import Chart
from jev_tidy.sim.gauges import RecordedGauge
from jev_tidy.sim.in_process import connected
from jev_tidy.sim.prices import RecordedModel
from jev_tidy.sim.recording import LoggedEvents, Session
from jev_tidy_protocol.entries import Entry
from jev_tidy_protocol.events import (
    Boundary,
    BranchChange,
    Cancel,
    Command,
    DiskChange,
    Entries,
    Event,
    Hello,
    Model,
    ModelChange,
    Settings,
)


async def replay_log(
    name: str,
    events: Sequence[Event],
    settings_for: Callable[[Hello], Settings],
    judge: Judge | None,
    on_pass: Callable[[Pass], None],
) -> Timeline:
    passes: list[Pass] = []
    env, model = _without_preset_variables(), last_model(events)
    for hello, rest in _by_worker(events):
        cancelled = {event.id for event in rest if isinstance(event, Cancel)}
        greeting = replace(hello, settings=settings_for(hello))
        async with connected(greeting, on_pass, env=env, live=False, judge=judge) as connection:
            for event in rest:
                if isinstance(event, Boundary) and event.id in cancelled:
                    await connection.tell(replace(event, waiting=False))
                elif not (isinstance(event, Command) and event.id in cancelled):
                    await connection.tell(event)
                    await connection.worker.idle()
        passes += connection.passes
    chart = Chart(model, RecordedGauge()).follow(last_branch(events))
    return chart.drawn_on(Timeline(name=name, line=model.line, passes=tuple(passes)))


def as_session(recording: Session | LoggedEvents) -> Session:
    if isinstance(recording, Session):
        return recording
    model = last_model(recording.events)
    recorded = RecordedModel(id=model.id, prices=model.prices, window=model.context_window)
    leaf_id, disk_changes = "", {}
    for event in recording.events:
        if isinstance(event, Entries) and event.entries:
            leaf_id = event.entries[-1].id
        elif isinstance(event, DiskChange):
            disk_changes[leaf_id] = event
    return Session(last_branch(recording.events), last_hello(recording.events).cwd, None, [], recorded, disk_changes)


def logged_settings(hello: Hello, own_settings: Values) -> Values:
    """A log may come from anyone, so only the user's own settings say where Jev is."""
    logged, own = hello.settings.user.get(SECTION), own_settings.get(SECTION)
    kept = {key: value for key, value in logged.items() if key not in ADDRESS_KEYS} if isinstance(logged, dict) else {}
    return {SECTION: kept | ({key: own[key] for key in ADDRESS_KEYS if key in own} if isinstance(own, dict) else {})}


def last_hello(events: Sequence[Event]) -> Hello:
    return next(event for event in reversed(events) if isinstance(event, Hello))


def last_model(events: Sequence[Event]) -> Model:
    return next(event.model for event in reversed(events) if isinstance(event, Hello | ModelChange))


def last_branch(events: Sequence[Event]) -> list[Entry]:
    """The branch that the log ends on, with what an earlier resynchronisation held of its past."""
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


def _by_worker(events: Sequence[Event]) -> list[tuple[Hello, list[Event]]]:
    runs: list[tuple[Hello, list[Event]]] = []
    for event in events:
        if isinstance(event, Hello):
            runs.append((event, []))
        else:
            runs[-1][1].append(event)
    return runs


def _without_preset_variables() -> dict[str, str]:
    """The log's settings already hold what these were when it was recorded."""
    variables = {name for preset in PRESETS.values() for name in preset.settings.variables}
    return {name: value for name, value in os.environ.items() if name not in variables}
