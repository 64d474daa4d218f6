"""Plays a recording to a worker: a session as pi would have, or an event log exactly as it was recorded."""

import os
from collections.abc import Callable, Mapping, Sequence
from itertools import chain, takewhile

from msgspec.structs import replace

from jev_tidy.formats.event_log import last_branch, last_model
from jev_tidy.jev.judge import Judge
from jev_tidy.policy.presets import PRESETS
from jev_tidy.policy.settings import ADDRESS_KEYS, SECTION, Values
from jev_tidy.runtime.passes import Pass
from jev_tidy.sim.gauges import Gauge, RecordedGauge
from jev_tidy.sim.in_process import connected
from jev_tidy.sim.meter import Chart, steps
from jev_tidy.sim.pi import Guest, Pi, TurnOutcome
from jev_tidy.sim.sight import Watch
from jev_tidy.sim.timeline import Timeline
from jev_tidy_protocol import PROTOCOL_VERSION
from jev_tidy_protocol.entries import Entry
from jev_tidy_protocol.events import Boundary, Cancel, Command, Event, Hello, Model, Settings
from jev_tidy_protocol.replies import Spend

_MODELS = {"pi": Pi}
_OUTCOMES: dict[str, TurnOutcome] = {"aborted": "aborted", "error": "error"}


async def simulate(
    name: str,
    entries: Sequence[Entry],
    model: Model,
    settings: Settings,
    cwd: str = "",
    judge: Judge | None = None,
    on_pass: Callable[[Pass], None] = lambda _: None,
    gauge: Gauge | None = None,
    take_spend: Callable[[], Spend | None] = lambda: None,
    with_losses: bool | None = None,
    env: Mapping[str, str] = os.environ,
    host: str = "pi",
) -> Timeline:
    """`entries` are a branch. Its own summaries and jev-tidy's edits are left out, and made anew for `model`.

    Tokens are counted as in the recording, unless there is another `gauge`. `take_spend` says what `judge` costs.
    The bills count a look-up for each loss, so by default the losses are measured if the model has prices.
    """
    gauge = gauge or RecordedGauge()
    hello = Hello(PROTOCOL_VERSION, model, settings, cwd, folds=True)
    chart = Chart(model, gauge)
    is_watched = model.prices is not None if with_losses is None else with_losses
    watch = Watch(chart.ours.track, chart.alone.track) if is_watched else None
    passes: list[Pass] = []

    def note(result: Pass) -> None:
        """To the worker a refused request is a turn too."""
        passes.append(replace(result, turn=chart.turn))
        on_pass(passes[-1])

    async with connected(hello, note, env=env, live=False, judge=judge) as connection:
        pi = _MODELS.get(host, Guest)(connection, model, chart.ours.track)
        for entry, is_replayed, ends in chain(steps(gauge.missing_entries(entries)), steps(entries)):
            if entry.message and entry.message.role == "assistant":
                await pi.before_request()
                if chart.ours.tokens > model.context_window:
                    await pi.refuse(chart.turn)
                if chart.alone.tokens > model.context_window and model.compaction:
                    chart.alone.track.summarise(model, chart.turn)
            played = chart.take(entry, is_replayed, *(watch.check(entry, chart.turn + 1) if watch else ()))
            if is_replayed:
                await pi.append(played)
            if ends:
                chart.end_turn()
                await pi.end_turn(chart.turn, _OUTCOMES.get(ends.stop_reason, "completed"))
                connection.pay(take_spend())
                chart.ours.other_usd = connection.spent_usd
        if not passes:
            await pi.ask_if_manual()
    ours, alone = watch.losses() if watch else (None, None)
    return chart.drawn_on(Timeline(name=name, line=model.line, passes=tuple(passes), losses=ours, losses_alone=alone))


async def replay_log(
    name: str,
    events: Sequence[Event],
    settings_for: Callable[[Hello], Settings],
    judge: Judge | None,
    on_pass: Callable[[Pass], None],
    env: Mapping[str, str],
) -> Timeline:
    passes: list[Pass] = []
    # The log's settings already hold what the presets' variables were when it was recorded.
    variables = {name for preset in PRESETS.values() for name in preset.variables}
    own_env = {name: value for name, value in env.items() if name not in variables}
    model = last_model(events)
    for at, hello in enumerate(events):
        if not isinstance(hello, Hello):
            continue
        rest = list(takewhile(lambda event: not isinstance(event, Hello), events[at + 1 :]))
        cancelled = {event.id for event in rest if isinstance(event, Cancel)}
        greeting = replace(hello, settings=settings_for(hello))
        async with connected(greeting, on_pass, env=own_env, live=False, judge=judge) as connection:
            for event in rest:
                if isinstance(event, Boundary) and event.id in cancelled:
                    await connection.tell(replace(event, waiting=False))
                elif not (isinstance(event, Command) and event.id in cancelled):
                    await connection.tell(event)
                    await connection.worker.idle()
        passes += connection.passes
    chart = Chart(model, RecordedGauge()).follow(last_branch(events))
    return chart.drawn_on(Timeline(name=name, line=model.line, passes=tuple(passes)))


def logged_settings(hello: Hello, own_settings: Values) -> Values:
    """A log may come from anyone, so only the user's own settings say where Jev is."""
    logged = hello.settings.user.get(SECTION)
    own = own_settings.get(SECTION)
    kept = {key: value for key, value in logged.items() if key not in ADDRESS_KEYS} if isinstance(logged, dict) else {}
    return {SECTION: kept | ({key: own[key] for key in ADDRESS_KEYS if key in own} if isinstance(own, dict) else {})}
