"""The flags and output of `jev-tidy eval`."""

import os
from collections.abc import Sequence
from pathlib import Path

import click
import msgspec

from jev_tidy.commands import flags
from jev_tidy.commands.eval.progress import warn, with_progress
from jev_tidy.commands.eval.tables import tables
from jev_tidy.commands.pi_files import agent_directory
from jev_tidy.commands.running import run
from jev_tidy.policy.settings import resolve
from jev_tidy.report import Table
from jev_tidy.runtime.judge_choice import route_for
from jev_tidy.sim.hindsight.evaluation import Evaluation, session_files
from jev_tidy.sim.hindsight.figures import Figures
from jev_tidy_protocol.events import Model

_JSON_VERSION = 1


@click.command("eval")
@click.argument("paths", nargs=-1, type=click.Path(path_type=Path, readable=False))
@click.option(
    "--judge",
    type=click.Choice(["rules", "jev"]),
    default="rules",
    help="jev scores Jev beside the rules, and first says what that will cost.  [default: rules]",
)
@click.option(
    "--window", type=flags.TOKENS, default=64_000, metavar="TOKENS", help="The replay's window.  [default: 64000]"
)
@flags.report
@click.option("--json", "as_json", is_flag=True, help="Print the figures as one JSON object, and nothing else.")
def command(paths: tuple[Path, ...], judge: str, window: int, report: Path | None, as_json: bool) -> int:
    """Measure what pruning would have lost in recorded sessions.

    Each session is stopped at several points and pruned, and what the model went on to use is looked for in what is
    left. It is also replayed, to count pi's summaries. PATHS are session files or folders, by default your own pi
    sessions. None is changed, and nothing leaves the machine without --judge jev.

    \b
    Examples:
      jev-tidy eval
      jev-tidy eval --judge jev                       does Jev beat the rules on your work?
      jev-tidy eval sessions/ --window 128000 --report eval.html
    """
    model = Model("eval", window)
    if model.line <= 0:
        raise click.UsageError(f"--window ({window}) must exceed pi's reserve ({model.reserve_tokens}).")
    options = resolve(flags.settings_for("tidy", judge), os.environ).options
    if not paths and not _own_sessions().is_dir():
        raise click.UsageError(f"pi has no sessions in {_own_sessions()}; name a session file or a folder.")
    files = session_files(paths or [_own_sessions()], warn)
    for file in files:
        flags.refuse_overwriting(file, report)
    evaluation = Evaluation(options, model, report is not None, warn, with_progress)
    run(evaluation.run(files, route_for(options, os.environ) if judge == "jev" else None))
    if not evaluation.judges:
        return 1 if evaluation.failed else 2
    figures = Figures(_JSON_VERSION, window, evaluation.judges, evaluation.unreadable)
    if as_json:
        click.echo(msgspec.json.encode(figures))
    else:
        _print(tables(figures))
    flags.save_report(report, "Hindsight", list(evaluation.timelines.values()), tables(figures))
    if report and not as_json:
        click.echo(f"Report: {click.format_filename(report)}")
    return int(evaluation.failed)


def _own_sessions() -> Path:
    """Where pi keeps them."""
    chosen = os.environ.get("PI_CODING_AGENT_SESSION_DIR") or flags.global_settings().get("sessionDir")
    return Path(chosen).expanduser() if chosen and isinstance(chosen, str) else agent_directory() / "sessions"


def _print(figures: Sequence[Table]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column
    from rich.table import Table as Grid

    console = Console(markup=False, highlight=False, emoji=False)
    for figure in figures:
        console.print(figure.title, style="bold")
        if figure.rows:
            table = Grid("", *(Column(title, justify="right") for title in figure.columns[1:]), box=box.SIMPLE_HEAD)
            for row in figure.rows:
                table.add_row(*row)
            console.print(table)
        console.print(figure.note, style="dim", end="\n\n", width=min(console.width, 100))
