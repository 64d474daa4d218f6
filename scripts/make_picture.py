"""Draws docs/replay.svg, the README's picture, from a typical one of the SESSIONS.

Each is replayed under the default settings and the rules judge. Of those in which pi alone would summarise, the one
with the median saving is drawn; of two in the middle, the less favourable.
"""

from pathlib import Path

import click

from jev_tidy.commands import flags
from jev_tidy.report.plot import plot_of
from jev_tidy.report.templating import ENVIRONMENT, asset
from jev_tidy.runtime.running import run
from jev_tidy.sim.meter import Tariff
from jev_tidy.sim.simulation import simulate
from jev_tidy.sim.timeline import Timeline
from jev_tidy_protocol.events import Model
from jev_tidy_protocol.prices import Rates

PICTURE = Path(__file__).parents[1] / "docs" / "replay.svg"


@click.command(help=__doc__)
@click.argument("sessions", nargs=-1, required=True, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--window", type=flags.TOKENS, default=64_000, show_default=True)
@flags.prices
@click.option("--output", type=click.Path(path_type=Path), default=PICTURE)
def main(sessions: tuple[Path, ...], window: int, rates: Rates | None, output: Path) -> None:
    timelines = [_replayed(file, window, Tariff(rates)) for file in sessions]
    long = [timeline for timeline in timelines if timeline.summary_turns_alone] or timelines
    ranked = sorted([timeline for timeline in long if timeline.bill_alone] or long, key=_bill_ratio)
    typical = ranked[len(ranked) // 2]
    if not (plot := plot_of(typical)):
        raise click.UsageError(f"{typical.name} has too few turns to draw.")
    choice = f"; the median saving of {len(ranked)} sessions" * (len(ranked) > 1)
    caption = f"Tokens in the context, and the bill: a replay at a window of {window:,}, judged by the rules{choice}"
    template = ENVIRONMENT.from_string(Path(__file__).with_name("picture.svg").read_text(encoding="utf-8"))
    output.write_text(template.render(plot=plot, caption=caption, style=asset("plot.css")), encoding="utf-8")
    for timeline in ranked:
        click.echo(f"{_bill_ratio(timeline):.2f} of pi's bill  {timeline.name}" + "  (drawn)" * (timeline is typical))


def _replayed(file: Path, window: int, tariff: Tariff) -> Timeline:
    session = flags.read(file)
    if session.events:
        raise click.UsageError(f"{file} is not a pi session file.")
    model = Model("replay", window, prices=tariff.prices(session.model.prices))
    settings = flags.settings_for(None, "rules", user={})
    return run(
        simulate(file.name, session.branch, model, settings, session.cwd, gauge=tariff.gauge(), with_losses=True)
    )


def _bill_ratio(timeline: Timeline) -> float:
    return (timeline.bill or 0) / timeline.bill_alone if timeline.bill_alone else 1


if __name__ == "__main__":
    main()
