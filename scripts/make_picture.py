"""Draws docs/replay.svg, the README's picture, from a replay under the default settings and the rules judge."""

from pathlib import Path

import click

from jev_tidy.commands import flags
from jev_tidy.commands.running import run
from jev_tidy.report.plot import plot_of
from jev_tidy.report.templating import asset, render
from jev_tidy.sim.recording import Session
from jev_tidy.sim.simulation import simulate
from jev_tidy_protocol.events import Model

PICTURE = Path(__file__).parents[1] / "docs" / "replay.svg"


@click.command(help=__doc__)
@click.argument("file", type=click.Path(exists=True, path_type=Path))
@click.option("--window", default=64_000, show_default=True)
@click.option("--output", type=click.Path(path_type=Path), default=PICTURE)
def main(file: Path, window: int, output: Path) -> None:
    session = flags.read(file)
    if not isinstance(session, Session):
        raise click.UsageError("FILE must be a pi session file.")
    settings = flags.settings_for(None, "rules", user={})
    plot = plot_of(run(simulate(file.name, session.branch, Model("replay", window), settings, session.cwd)))
    if not plot:
        raise click.UsageError("FILE has too few turns to draw.")
    caption = f"Tokens in the context: {file.name} replayed in a window of {window:,} tokens, with the rules as judge"
    output.write_text(render("picture.svg", plot=plot, caption=caption, style=asset("plot.css")), encoding="utf-8")


if __name__ == "__main__":
    main()
