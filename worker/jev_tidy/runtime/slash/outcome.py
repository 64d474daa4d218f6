"""What the user reads after asking for a pass or a report."""

from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from jev_tidy.runtime.history import timeline_of
from jev_tidy.runtime.schedule import Order
from jev_tidy.runtime.slash.listing import change_row, listed
from jev_tidy.runtime.state import State
from jev_tidy.runtime.timeline import LiveTimeline, Pass
from jev_tidy.runtime.wording import counted, dollars

WriteReport = Callable[[LiveTimeline], Path]


def outcome_text(state: State, result: Pass, order: Order, usage: float | None, write: WriteReport | None) -> str:
    lines = _lines(result, order)
    if order.with_report and write:
        report = report_text(replace(timeline_of(state, usage), passes=(result,)), write)
        lines.append(f"{counted(len(result.exchanges), 'request')} sent. {report}")
    return "\n".join(lines)


def report_text(timeline: LiveTimeline, write: WriteReport | None) -> str:
    try:
        return f"Report: {write(timeline)}" if write else ""
    except OSError as error:
        return f"The report could not be written: {error.strerror}."


def _lines(result: Pass, order: Order) -> list[str]:
    """A failure has its own line."""
    if result.outcome != "applied":
        return [f"No edits: {result.reason}."] if result.outcome == "skipped" else []
    lines = [f"{result.headline}."]
    if result.cost_usd is not None:
        lines.append(f"It adds about {dollars(result.cost_usd)} to the next request, and makes later ones cheaper.")
    if order.destination == "pending":
        lines.append("Pending until the next turn; /jev-tidy undo takes it back.")
    if order.destination != "preview":
        return lines
    changes = [d for d in result.decisions if d.action != "keep"]
    rows = [change_row(d.action, d.freed_tokens * result.scale, d.candidate.label, d.reason) for d in changes]
    return ["Preview, nothing changed:", *lines, *listed(rows)]
