"""`jev-tidy eval`: what jev-tidy would have saved and lost in recorded sessions."""

import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

import click
import msgspec
from rich import box
from rich.progress import MofNCompleteColumn, Progress
from rich.table import Column
from rich.table import Table as Grid

from jev_tidy.commands import flags
from jev_tidy.commands.eval.tables import details, totals, verdict
from jev_tidy.policy.settings import resolve
from jev_tidy.report import Table
from jev_tidy.runtime.judge_choice import route_for
from jev_tidy.runtime.running import run
from jev_tidy.setup.pi_files import agent_directory
from jev_tidy.setup.pi_models import Windows
from jev_tidy.sim.hindsight import Evaluation, session_files
from jev_tidy.sim.prices import Tariff
from jev_tidy_protocol.prices import Rates

_JSON_VERSION = 2


@click.command("eval")
@click.argument("paths", nargs=-1, type=click.Path(path_type=Path, readable=False))
@click.option(
    "--judge",
    type=click.Choice(["rules", "jev"]),
    default="rules",
    help="jev scores Jev beside the rules, and first says what that will cost.  [default: rules]",
)
@click.option(
    "--window", type=flags.TOKENS, metavar="TOKENS", help="The replay's window.  [default: each session's model's]"
)
@flags.prices
@flags.cache
@flags.soft_limit
@flags.report
@click.option("--json", "as_json", is_flag=True, help="Print the figures as one JSON object, and nothing else.")
def command(
    paths: tuple[Path, ...],
    judge: str,
    window: int | None,
    rates: Rates | None,
    cache: Literal["breakpoint", "prefix"] | None,
    soft_limit: float | None,
    report: Path | None,
    as_json: bool,
) -> int:
    """Measure what jev-tidy would have saved and lost in recorded sessions.

    Each session is replayed with jev-tidy and with pi alone, to give both bills, pi's summaries, and what the model
    went on to use but could no longer have seen. PATHS are session files or folders, by default your own pi sessions.
    None is changed, and nothing leaves the machine without --judge jev.

    \b
    Examples:
      jev-tidy eval
      jev-tidy eval --judge jev                       does Jev beat the rules on your work?
      jev-tidy eval sessions/ --window 1M --prices 3,15,0.3,3.75 --report eval.html
    """
    flags.refuse_small(window)
    options = resolve(flags.settings_for("tidy", judge, soft_limit=soft_limit), os.environ).options
    if not paths and not _own_sessions().is_dir():
        raise click.UsageError(f"pi has no sessions in {_own_sessions()}; name a session file or a folder.")
    files = session_files(paths or [_own_sessions()], flags.warn)
    for file in files:
        flags.refuse_overwriting(file, report)
    window_of = (lambda _: (window, "--window")) if window else Windows().of
    evaluation = Evaluation(options, window_of, Tariff(rates, cache), report is not None, flags.warn, _with_progress)
    run(evaluation.run(files, route_for(options, os.environ) if judge == "jev" else None))
    if not (judges := evaluation.judges):
        return 1 if evaluation.failed else 2
    if as_json:
        window = max(replay.window for replay in judges[0].replays.values())
        figures = {"version": _JSON_VERSION, "window": window, "judges": judges, "unreadable": evaluation.unreadable}
        click.echo(msgspec.json.encode(figures))
    else:
        _print([totals(judges), *details(judges[-1])])
    timelines = list(evaluation.timelines.values())
    flags.save_report(report, "What jev-tidy would have saved and lost", timelines, [totals(judges)])
    if not as_json:
        if report:
            click.echo(f"Report: {click.format_filename(report)}")
        click.echo(verdict(judges[-1]))
    return int(evaluation.failed)


def _own_sessions() -> Path:
    """Where pi keeps them."""
    chosen = os.environ.get("PI_CODING_AGENT_SESSION_DIR") or flags.global_settings().get("sessionDir")
    return Path(chosen).expanduser() if chosen and isinstance(chosen, str) else agent_directory() / "sessions"


def _with_progress(files: Sequence[Path], title: str) -> Iterator[Path]:
    columns, console = (*Progress.get_default_columns(), MofNCompleteColumn()), flags.console(stderr=True)
    with Progress(*columns, console=console, transient=True, disable=not sys.stderr.isatty()) as progress:
        yield from progress.track(files, description=title)


def _print(figures: Sequence[Table]) -> None:
    console = flags.console()
    for figure in figures:
        console.print(figure.title, style="bold")
        first, *rest = figure.columns
        numbers = (Column(title, justify="right", no_wrap=True) for title in rest)
        table = Grid(Column(first, overflow="fold"), *numbers, box=box.SIMPLE_HEAD, collapse_padding=True)
        for row in figure.rows:
            table.add_row(*row)
        console.print(table)
        console.print(figure.note, style="dim", end="\n\n", width=min(console.width, 100))
