"""The command line of `jev-tidy eval`, and its run over the sessions."""

import os
from collections.abc import Sequence
from pathlib import Path

import click
import msgspec

from jev_tidy.commands import flags
from jev_tidy.commands.eval.figures import Figures, JudgeFigures, tables
from jev_tidy.commands.eval.progress import warn, with_progress
from jev_tidy.commands.eval.sources import own_sessions, read_session, session_files
from jev_tidy.commands.running import run
from jev_tidy.jev.client import JevClient
from jev_tidy.jev.judge import JevJudge, Judge
from jev_tidy.jev.route import Route
from jev_tidy.policy.failure import PassFailed
from jev_tidy.policy.options import Options
from jev_tidy.policy.settings import resolve
from jev_tidy.report import Table
from jev_tidy.runtime.backoff import BackingOff
from jev_tidy.runtime.judge_choice import route_for
from jev_tidy.runtime.judges import RulesJudge
from jev_tidy.runtime.timeline import Timeline
from jev_tidy.sim.hindsight.quote import QuotingJudge
from jev_tidy.sim.hindsight.tally import Tally, score
from jev_tidy_protocol.events import Model

_MOST_FAILURES = 2
"""In a row. By then the fault is not in one session."""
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
    if not paths and not own_sessions().is_dir():
        raise click.UsageError(f"pi has no sessions in {own_sessions()}; name a session file or a folder.")
    files = session_files(paths or [own_sessions()])
    for file in files:
        flags.refuse_overwriting(file, report)
    evaluation = _Evaluation(options, model, keep_timelines=report is not None)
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


class _Evaluation:
    """Sessions are read once for each judge, so that only one is in memory."""

    def __init__(self, options: Options, model: Model, keep_timelines: bool) -> None:
        self.judges: list[JudgeFigures] = []
        self.timelines: dict[Path, Timeline] = {}
        """Under the last judge that scored each."""
        self.unreadable: list[str] = []
        self.failed = False
        self._options = options
        self._model = model
        self._keep_timelines = keep_timelines

    async def run(self, files: Sequence[Path], route: Route | None) -> None:
        quoting = QuotingJudge(route) if route else None
        scored = await self._score(files, quoting or RulesJudge())
        if route and quoting and scored:
            warn(quoting.quote())
            async with JevClient(route, self._options.concurrency) as client:
                await self._score(scored, BackingOff(JevJudge(client)))

    async def _score(self, files: Sequence[Path], judge: Judge) -> list[Path]:
        """Returns the files that were scored."""
        tallies: dict[Path, Tally] = {}
        failures = 0
        for file in with_progress(files, f"Scoring with {judge.name}"):
            session = read_session(file, again=bool(self.judges))
            if session is None:
                self.unreadable.append(click.format_filename(file))
                continue
            try:
                tallies[file], timeline = await score(file.name, session, judge, self._options, self._model)
            except PassFailed as error:
                self.failed, failures = True, failures + 1
                ending = f", and {judge.name} is not asked again" if failures == _MOST_FAILURES else ""
                warn(f"{file} is left out{ending}: {error}")
                if ending:
                    break
            else:
                failures = 0
                if self._keep_timelines and timeline.passes:
                    self.timelines[file] = timeline
        if named := {click.format_filename(file): tally for file, tally in tallies.items()}:
            self.judges.append(JudgeFigures.of(judge.name, named, self.judges[0].sessions if self.judges else named))
        return list(tallies)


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
