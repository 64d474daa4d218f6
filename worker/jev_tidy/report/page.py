"""Writes the page, within its limit of size."""

import base64
import hashlib
from collections.abc import Sequence
from pathlib import Path

import msgspec

from jev_tidy import __version__
from jev_tidy.report.chapter import Chapter, chapter_of, learn_secrets
from jev_tidy.report.excerpts import Excerpts, fair_share
from jev_tidy.report.templating import asset, render
from jev_tidy.report.verdict import Verdict, verdict_of
from jev_tidy.runtime.privacy import write_whole
from jev_tidy.sim.timeline import Timeline

MOST_BYTES = 9_000_000
"""Small enough to attach to a message, and for a browser to open at once."""
MOST_MARKUP_BYTES = 6_000_000
"""What the rows may take. Previews and bodies share the rest."""
MOST_ROWS = 8_000
"""In a list, over all sessions. Past this a filter no longer answers as the user types."""
MOST_TIMELINES = 100


class Table(msgspec.Struct, frozen=True):
    """Figures of the caller's own, shown before the sessions."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""


def write_report(
    path: Path,
    title: str,
    timelines: Sequence[Timeline],
    tables: Sequence[Table] = (),
    secrets: Sequence[str] = (),
    verdict: Verdict | None = None,
) -> None:
    """Without a `verdict`, the page opens with that of the timelines. Raises OSError."""
    excerpts = Excerpts(secrets)
    style = asset("plot.css") + asset("report.css")
    script = asset("report.js")
    policy = (
        f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}; base-uri 'none'; form-action 'none'"
    )

    def page(chapters: list[Chapter]) -> bytes:
        return render(
            "report.html",
            title=title,
            verdict=verdict or verdict_of(timelines),
            tables=tables,
            chapters=chapters,
            timeline_count=len(timelines),
            excerpts=excerpts,
            version=__version__,
            style=style,
            script=script,
            policy=policy,
        ).encode(errors="replace")

    shown = timelines[:MOST_TIMELINES]
    most_rows = MOST_ROWS
    for timeline in shown:
        learn_secrets(timeline, excerpts)
    sizes = [_longest_list(timeline) for timeline in shown]
    while True:
        excerpts.added.clear()
        rows = fair_share(sizes, most_rows)
        chapters = [chapter_of(timeline, excerpts, rows) for timeline in shown]
        markup_bytes = len(page(chapters))
        if markup_bytes <= MOST_MARKUP_BYTES or not most_rows:
            break
        most_rows = int(most_rows * 0.9 * MOST_MARKUP_BYTES / markup_bytes)
    excerpts.share(MOST_BYTES - markup_bytes)
    write_whole(path, page(chapters))


def _longest_list(timeline: Timeline) -> int:
    calls = {decision.candidate.id for one in timeline.passes for decision in one.decisions}
    calls |= {slot.id for one in timeline.passes for slot in one.folded_slots}
    return max(
        len(calls),
        len(timeline.losses.misses if timeline.losses else ()),
        len(timeline.passes),
        sum(len(one.exchanges) for one in timeline.passes),
    )


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
