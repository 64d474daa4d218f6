"""Plays an event log to a worker exactly as it was recorded."""

import os
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from jev_tidy.context.session_file import active_branch
from jev_tidy.jev.judge import Judge
from jev_tidy.policy.presets import PRESETS
from jev_tidy.runtime.timeline import Pass, Timeline
from jev_tidy.runtime.worker import Host, open_worker
from jev_tidy.sim.chart import Chart
from jev_tidy.sim.simulation import steps
from jev_tidy_protocol.entries import Entry
from jev_tidy_protocol.events import (
    Boundary,
    BranchChange,
    Cancel,
    Command,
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

    def note(result: Pass) -> None:
        passes.append(result)
        on_pass(result)

    host = Host(send=lambda _: None, env=_without_preset_variables(), live=False, judge=judge, on_pass=note)
    for hello, rest in _by_worker(events):
        cancelled = {event.id for event in rest if isinstance(event, Cancel)}
        async with open_worker(replace(hello, settings=settings_for(hello)), host) as worker:
            for event in rest:
                if isinstance(event, Boundary) and event.id in cancelled:
                    await worker.handle(replace(event, waiting=False))
                elif not (isinstance(event, Command) and event.id in cancelled):
                    await worker.handle(event)
                    await worker.idle()
    return _as_recorded(name, events, passes)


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
    variables = {name for preset in PRESETS.values() for name in preset.variables}
    return {name: value for name, value in os.environ.items() if name not in variables}


def _as_recorded(name: str, events: Sequence[Event], passes: Sequence[Pass]) -> Timeline:
    chart, summary_turns = Chart(last_model(events)), []
    for entry, is_replayed, ends in steps(last_branch(events)):
        chart.append(entry, is_replayed)
        if entry.type == "compaction":
            summary_turns.append(chart.turns)
        if ends:
            chart.end_turn(chart.gauge.usage(chart.gauge.recorded.tokens))
    return chart.timeline(name, passes, summary_turns)
