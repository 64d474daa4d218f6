"""The figures of a run, worded for the terminal and the report."""

from collections.abc import Callable, Sequence

from jev_tidy.report import Table
from jev_tidy.sim.hindsight.figures import Figures, JudgeFigures
from jev_tidy.sim.hindsight.loss import HEAD_CHARS
from jev_tidy.sim.hindsight.needs import HORIZON_TURNS, STOP_TOKENS
from jev_tidy.sim.hindsight.tally import Tally


def tables(figures: Figures) -> list[Table]:
    return [_hindsight(figures.judges), _replay(figures)]


def _hindsight(judges: Sequence[JudgeFigures]) -> Table:
    columns = ["", *(it.judge for it in judges)]
    if not any(it.total.stops for it in judges):
        return Table("Hindsight", columns, [], f"Nothing to score: no session reaches {STOP_TOKENS[0]:,} tokens.")
    cells: list[tuple[str, Callable[[JudgeFigures], object]]] = [
        ("Stops", lambda it: f"{it.total.stops:,}"),
        ("  in sessions", lambda it: f"{sum(tally.stops > 0 for tally in it.sessions.values()):,}"),
        ("Tokens freed", lambda it: _freed(it.total.pruned.freed_tokens, it.total)),
        ("  by oldest first", lambda it: _freed(it.total.baseline.freed_tokens, it.total)),
        ("Names lost", lambda it: f"{it.total.pruned.names_lost:,} of {it.total.names:,}"),
        ("  by oldest first", lambda it: f"{it.total.baseline.names_lost:,}"),
        ("  ratio to oldest first", lambda it: it.names_ratio),
        ("  ratio if it may not overshoot", lambda it: it.names_ratio_exact),
        ("Anchors lost", lambda it: f"{it.total.pruned.anchors_lost:,} of {it.total.anchors:,}"),
        ("  by oldest first", lambda it: f"{it.total.baseline.anchors_lost:,}"),
        ("  ratio to oldest first", lambda it: it.anchors_ratio),
    ]
    if len(judges) > 1:
        cells.append(("Names lost, ratio to the rules", lambda it: it.names_ratio_to_rules if it != judges[0] else ""))
    note = (
        f"Lost: what the model typed into a call within {HORIZON_TURNS} turns of a stop, and could no longer have "
        f"seen. Oldest first cuts results to {HEAD_CHARS} characters until it has freed as much. Lower ratios are "
        "better; in brackets, a 95% interval, given enough sessions. This is a proxy, not task success."
    )
    return Table("Hindsight", columns, [[title, *(str(cell(it)) for it in judges)] for title, cell in cells], note)


def _freed(tokens: int, total: Tally) -> str:
    return f"{tokens:,} ({tokens / max(total.context_tokens, 1):.1%})"


def _replay(figures: Figures) -> Table:
    cells: list[tuple[str, Callable[[Tally], int]]] = [
        ("pi's summaries with jev-tidy", lambda total: total.summaries),
        ("  without", lambda total: total.summaries_alone),
        ("Passes applied", lambda total: total.passes_applied),
        ("Passes skipped", lambda total: total.passes_skipped),
        ("Tokens read again uncached", lambda total: total.uncached_tokens),
        ("  without jev-tidy", lambda total: total.uncached_tokens_alone),
    ]
    return Table(
        f"Replay at a window of {figures.window:,} tokens",
        ["", *(it.judge for it in figures.judges)],
        [
            ["Sessions", *(f"{len(it.sessions):,}" for it in figures.judges)],
            *([title, *(f"{cell(it.total):,}" for it in figures.judges)] for title, cell in cells),
        ],
        "The prompt cache ends at the first change, so each pass and each summary makes the provider read again.",
    )
