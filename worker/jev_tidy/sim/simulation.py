"""Plays a recorded session to a worker as pi would have, beside the course that pi alone would have taken."""

import os
from collections.abc import Callable, Mapping, Sequence
from itertools import chain

from msgspec.structs import replace

from jev_tidy.jev.judge import Judge
from jev_tidy.runtime.timeline import Pass, Timeline
from jev_tidy.sim.chart import Chart, steps
from jev_tidy.sim.gauges import Gauge, RecordedGauge
from jev_tidy.sim.in_process import connected
from jev_tidy.sim.pi import Outcome, Pi
from jev_tidy.sim.sight import Watch
from jev_tidy_protocol import PROTOCOL_VERSION
from jev_tidy_protocol.entries import Entry
from jev_tidy_protocol.events import DiskChange, Hello, Model, Settings
from jev_tidy_protocol.replies import Spend

_OUTCOMES: dict[str, Outcome] = {"aborted": "aborted", "error": "error"}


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
    disk_changes: Mapping[str, DiskChange] | None = None,
) -> Timeline:
    """`entries` are a branch. Its own summaries and jev-tidy's edits are left out, and made anew for `model`.

    Tokens are counted as in the recording, unless there is another `gauge`. `take_spend` says what `judge` costs.
    The bills count a look-up for each loss, so by default the losses are measured if the model has prices.
    """
    gauge = gauge or RecordedGauge()
    hello, chart = Hello(PROTOCOL_VERSION, model, settings, cwd, folds=True), Chart(model, gauge)
    is_watched = model.prices is not None if with_losses is None else with_losses
    watch = Watch(chart.ours.track, chart.alone.track) if is_watched else None
    passes: list[Pass] = []

    def note(result: Pass) -> None:
        """To the worker a refused request is a turn too."""
        passes.append(replace(result, turn=chart.turn))
        on_pass(passes[-1])

    async with connected(hello, note, env=os.environ, live=False, judge=judge) as connection:
        pi = Pi(connection, model, chart.ours.track)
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
            if disk_changes and entry.id in disk_changes:
                await connection.tell(disk_changes[entry.id])
            if ends:
                chart.end_turn()
                await pi.end_turn(chart.turn, _OUTCOMES.get(ends.stop_reason, "completed"))
                connection.pay(take_spend())
                chart.ours.other_usd = connection.spent_usd
        if not passes:
            await pi.ask_if_manual()
    ours, alone = watch.losses() if watch else (None, None)
    return chart.drawn_on(Timeline(name=name, line=model.line, passes=tuple(passes), losses=ours, losses_alone=alone))
