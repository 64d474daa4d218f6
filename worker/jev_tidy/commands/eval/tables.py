"""The figures of a run, worded for the terminal and the report."""

from collections.abc import Callable, Sequence
from pathlib import PurePath

from jev_tidy.context.messages import first_line
from jev_tidy.report import Table
from jev_tidy.runtime.timeline import Miss, saving
from jev_tidy.runtime.wording import counted, printable
from jev_tidy.setup.pi_models import ASSUMED, USUAL_WINDOWS
from jev_tidy.sim.hindsight import JudgeFigures, Tally

_MOST_SESSIONS = 12
_MOST_MISSES = 5
_WORST_FIRST = ("prompt", "line", "name")


def details(figures: JudgeFigures) -> list[Table]:
    """In brief, for the terminal. The report has a chapter for each session."""
    return [table for table in (_sessions(figures), _lost(figures)) if table.rows]


def verdict(figures: JudgeFigures) -> str:
    priced, count = sum(tally.bill is not None for tally in figures.sessions.values()), len(figures.sessions)
    where = f"In the {priced:,} of {count:,} sessions with prices, " if 0 < priced < count else ""
    return where + saving(figures.total.bill, figures.total.bill_alone)


def totals(judges: Sequence[JudgeFigures]) -> Table:
    cells: list[tuple[str, Callable[[Tally], str]]] = [
        ("Turns", lambda total: f"{total.turns:,}"),
        ("Bill", lambda total: _dollars(total.bill)),
        ("  without jev-tidy", lambda total: _dollars(total.bill_alone)),
        ("pi's summaries with jev-tidy", lambda total: f"{total.summaries:,}"),
        ("  without", lambda total: f"{total.summaries_alone:,}"),
        ("Blind turns", lambda total: f"{total.blind_turns:,}"),
        ("  without jev-tidy", lambda total: f"{total.blind_turns_alone:,}"),
        ("Blind edits", lambda total: f"{total.blind_edits:,}"),
        ("  without jev-tidy", lambda total: f"{total.blind_edits_alone:,}"),
        ("Prompts lost", lambda total: f"{total.prompts_lost:,} of {total.prompts:,}"),
        ("  without jev-tidy", lambda total: f"{total.prompts_lost_alone:,}"),
        ("Passes applied", lambda total: f"{total.passes_applied:,}"),
        ("  of which folds", lambda total: f"{total.folds:,}"),
        ("Passes skipped", lambda total: f"{total.passes_skipped:,}"),
        ("Tokens read again uncached", lambda total: f"{total.uncached_tokens:,}"),
        ("  without jev-tidy", lambda total: f"{total.uncached_tokens_alone:,}"),
    ]
    replays = judges[0].replays.values()
    window, *other_windows = {replay.window for replay in replays}
    note = (
        "A turn is blind if a call used a name, or an edit quoted a line, that the recorded model had seen and the "
        "replayed request lacked. A prompt is lost if the last request lacks it. Bills are simulated."
    )
    if assumed := sum(replay.window_source == ASSUMED for replay in replays):
        sizes = ", ".join(map(_size, USUAL_WINDOWS))
        note += (
            f" pi's files do not list the model of {counted(assumed, 'session')}, so the window is assumed: "
            f"the least of {sizes} that held the session. --window sets one."
        )
    return Table(
        "Replay at each model's own window" if other_windows else f"Replay at a window of {window:,} tokens",
        ["", *(it.judge for it in judges)],
        [
            ["Sessions", *(f"{len(it.sessions):,}" for it in judges)],
            *([title, *(cell(it.total) for it in judges)] for title, cell in cells),
        ],
        note,
    )


def _sessions(figures: JudgeFigures) -> Table:
    ranked = sorted(figures.sessions.items(), key=lambda it: (-(it[1].bill_alone or 0), -it[1].turns))
    rows = [
        [
            _short_name(path),
            _size(figures.replays[path].window) + "?" * (figures.replays[path].window_source == ASSUMED),
            _dollars(tally.bill),
            _dollars(tally.bill_alone),
            f"{tally.blind_turns:,} / {tally.blind_turns_alone:,}",
            f"{tally.summaries:,} / {tally.summaries_alone:,}",
        ]
        for path, tally in ranked[:_MOST_SESSIONS]
    ]
    title = "Sessions" if len(rows) == len(ranked) else f"The {len(rows)} costliest sessions"
    note = "Counts are with / without jev-tidy. A window with ? is assumed."
    return Table(title, ["", "window", "bill", "pi alone", "blind", "summaries"], rows, note)


def _lost(figures: JudgeFigures) -> Table:
    misses = [(path, miss) for path, replay in figures.replays.items() for miss in replay.lost]
    by_turn: dict[tuple[str, int], Miss] = {}
    for path, miss in sorted(misses, key=lambda it: _WORST_FIRST.index(it[1].kind)):
        by_turn.setdefault((path, miss.turn), miss)
    rows = [
        [
            f"{_short_name(path)}, turn {turn}{printable(first_line(miss.call and f', {miss.call}', 38))}\n"
            f"  the {miss.kind}: {printable(first_line(miss.text, 60))}"
        ]
        for (path, turn), miss in list(by_turn.items())[:_MOST_MISSES]
    ]
    note = f"--json lists all {len(misses):,}, and --report shows them by session." if len(misses) > len(rows) else ""
    return Table("What jev-tidy lost", ["Where and what"], rows, note)


def _short_name(path: str) -> str:
    return printable(first_line(PurePath(path).stem, 25))


def _size(tokens: int) -> str:
    return f"{tokens / 1e6:.3g}M" if tokens >= 1e6 else f"{tokens / 1e3:.0f}k"


def _dollars(usd: float | None) -> str:
    return "-" if usd is None else f"${usd:,.2f}"
