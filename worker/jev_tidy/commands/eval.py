"""`jev-tidy eval`: what jev-tidy would have saved and lost in recorded sessions."""

import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import click
import msgspec
from rich.progress import track

from jev_tidy.commands import flags
from jev_tidy.context.messages import first_line
from jev_tidy.formats import hosts
from jev_tidy.formats.files import session_files
from jev_tidy.policy.settings import resolve
from jev_tidy.report import Table
from jev_tidy.runtime.judge_choice import route_for
from jev_tidy.runtime.running import run
from jev_tidy.runtime.wording import counted, printable
from jev_tidy.setup.pi_files import ASSUMED, Windows
from jev_tidy.sim.hindsight import Evaluation, JudgeFigures
from jev_tidy.sim.meter import Tariff
from jev_tidy.sim.timeline import caveats, saving

_JSON_VERSION = 2

_MOST_SESSIONS = 12
_MOST_MISSES = 5
_WORST_FIRST = ("prompt", "line", "name")
_COMPARED = {
    "bill": "Bill",
    "summaries": "pi's summaries",
    "lines_lost": "Your lines lost",
    "blind_edits": "Blind edits",
    "prompts_lost": "Your messages not kept whole",
    "blind_turns": "Turns missing something",
    "uncached_tokens": "Tokens read again uncached",
}
_COUNTED = {"passes_applied": "Passes applied", "folds": "  of which folds", "turns": "Turns"}


@click.command("eval")
@click.argument("paths", nargs=-1, type=click.Path(path_type=Path, readable=False))
@click.option(
    "--judge",
    type=click.Choice(["rules", "jev"]),
    default="rules",
    help="jev scores Jev beside the rules, and first says what that will cost.  [default: rules]",
)
@flags.tokens("--window", "window", "The replay's window.  [default: each session's model's]")
@flags.host
@flags.prices
@flags.cache
@flags.soft_limit
@flags.report
@click.option("--json", "as_json", is_flag=True, help="Print the figures as one JSON object, and nothing else.")
def command(
    paths: tuple[Path, ...],
    judge: str,
    window: int | None,
    host: str,
    soft_limit: float | None,
    report: Path | None,
    as_json: bool,
    **tariff: Any,
) -> int:
    """Measure what jev-tidy would have saved and lost in recorded sessions.

    Each session is replayed with jev-tidy and with pi alone, to give both bills, pi's summaries, and what the model
    went on to use but could no longer have seen. PATHS are session files or folders, by default all of --host's.
    None is changed, and nothing leaves the machine without --judge jev.

    \b
    Examples:
      jev-tidy eval
      jev-tidy eval --judge jev                       does Jev beat the rules on your work?
      jev-tidy eval sessions/ --window 1M --prices 3,15,0.3,3.75 --report eval.html
    """
    flags.refuse_small(window)
    options = resolve(flags.settings_for("tidy", judge, soft_limit=soft_limit), os.environ).options
    files = session_files(paths or _stored(host), flags.warn)
    for file in files:
        flags.refuse_overwriting(file, report)
    window_of = (lambda _: (window, "--window")) if window else Windows().of
    evaluation = Evaluation(options, window_of, Tariff(**tariff), report is not None, flags.warn, _with_progress)
    run(evaluation.run(files, route_for(options, flags.environment()) if judge == "jev" else None))
    if not (judges := evaluation.judges):
        return 1 if evaluation.failed else 2
    if as_json:
        window = max(replay.window for replay in judges[0].replays.values())
        figures = {"version": _JSON_VERSION, "window": window, "judges": judges, "unreadable": evaluation.unreadable}
        click.echo(msgspec.json.encode(figures))
    else:
        click.echo("\n".join([verdict(judges[-1]), *caveats(*sorted(evaluation.hosts)), ""]))
        # These are brief. The report has a chapter for each session.
        for table in (totals(judges), _sessions(judges[-1]), _lost(judges[-1])):
            flags.print_table(table)
    timelines = list(evaluation.timelines.values())
    flags.save_report(report, as_json, "What jev-tidy would have saved and lost", timelines, [totals(judges)])
    return int(evaluation.failed)


def _stored(host: str) -> list[Path]:
    store = flags.sessions_folder() if host == "pi" else hosts.HOSTS[host].store()
    found = [store] if host == "pi" else list(hosts.sessions(host))
    if not (found and store.exists()):
        raise click.UsageError(f"{host} has no sessions in {store}; name a session file or a folder.")
    return found


def _with_progress(files: Sequence[Path], title: str) -> Iterable[Path]:
    return track(files, title, console=flags.console(stderr=True), transient=True, disable=not sys.stderr.isatty())


def verdict(figures: JudgeFigures) -> str:
    priced = sum(tally.bill is not None for tally in figures.sessions.values())
    count = len(figures.sessions)
    where = f"In the {priced:,} of {count:,} sessions with prices, " if 0 < priced < count else ""
    return where + saving(figures.total.bill, figures.total.bill_alone)


def totals(judges: Sequence[JudgeFigures]) -> Table:
    rows = [
        [title, *(_cell(getattr(it.total, field)) for it in judges), _cell(getattr(judges[0].total, f"{field}_alone"))]
        for field, title in _COMPARED.items()
    ]
    rows += ([title, *(_cell(getattr(it.total, field)) for it in judges), ""] for field, title in _COUNTED.items())
    replays = judges[0].replays.values()
    window, *other_windows = {replay.window for replay in replays}
    note = (
        "An edit is blind if it quotes a line that the recorded model had seen and the replayed request lacked, so "
        "that it must be read again. A turn misses something if it uses such a line or name. Your words are lost if "
        "the last request lacks them. Bills are simulated."
    )
    if assumed := sum(replay.window_source == ASSUMED for replay in replays):
        note += (
            f" pi's files do not list the model of {counted(assumed, 'session')}, so the window is assumed: "
            "the least usual one that held the session. --window sets one."
        )
    return Table(
        "Replay at each model's own window" if other_windows else f"Replay at a window of {window:,} tokens",
        ["", *(it.judge for it in judges), "pi alone"],
        [*rows, ["Sessions", *(f"{len(it.sessions):,}" for it in judges), ""]],
        note,
    )


def _sessions(figures: JudgeFigures) -> Table:
    ranked = sorted(figures.sessions.items(), key=lambda it: (-(it[1].bill_alone or 0), -it[1].turns))
    rows = [
        [
            printable(figures.replays[path].title),
            f"{figures.replays[path].window:,}" + ("?" if figures.replays[path].window_source == ASSUMED else ""),
            _cell(tally.bill),
            _cell(tally.bill_alone),
            f"{tally.summaries:,} / {tally.summaries_alone:,}",
            f"{tally.lines_lost:,} / {tally.lines_lost_alone:,}",
        ]
        for path, tally in ranked[:_MOST_SESSIONS]
    ]
    note = "Counts are with / without jev-tidy. A window with ? is assumed."
    return Table("The costliest sessions", ["", "window", "bill", "pi alone", "summaries", "lines lost"], rows, note)


def _lost(figures: JudgeFigures) -> Table:
    misses = [(replay.title, miss) for replay in figures.replays.values() for miss in replay.lost]
    misses.sort(key=lambda it: _WORST_FIRST.index(it[1].kind))
    rows = [
        [f"{printable(title)}\n  turn {miss.turn}, the {miss.kind}: {printable(first_line(miss.text, 50))}"]
        for title, miss in misses[:_MOST_MISSES]
    ]
    note = f"pi alone may have missed these too. --json lists all {len(misses):,}, and --report shows them by session."
    return Table("What was missed with jev-tidy", ["Where and what"], rows, note)


def _cell(figure: float | None) -> str:
    if figure is None:
        return "-"
    return f"${figure:,.2f}" if isinstance(figure, float) else f"{figure:,}"
