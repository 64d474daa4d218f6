"""`jev-tidy compact`: one pass over a stored session, into a new file."""

import math
from pathlib import Path

import click

from jev_tidy.commands import flags
from jev_tidy.commands.running import run
from jev_tidy.runtime.files import write_whole
from jev_tidy.sim.recording import Session
from jev_tidy.sim.stored_pass import StoredPass


@click.command("compact")
@click.argument("session_file", metavar="SESSION", type=flags.FILE)
@click.option("-o", "--output", metavar="NEW", required=True, type=click.Path(path_type=Path, dir_okay=False))
@click.option("--target", type=click.FloatRange(0.05, 0.5), help="The share that tidy frees.  [default: 0.4]")
@flags.keep_recent
@flags.preset
@flags.judge
@flags.report
@flags.as_json
def command(
    session_file: Path,
    output: Path,
    target: float | None,
    keep_recent: int | None,
    preset: str | None,
    judge: str | None,
    report: Path | None,
    as_json: bool,
) -> int:
    """Prune a pi session now, into a new session file.

    NEW holds SESSION's entries, then the edits and the record. SESSION is never changed, and with nothing worth
    freeing NEW is not written.

    \b
    Example:
      jev-tidy compact session.jsonl -o small.jsonl && pi --session small.jsonl
    """
    flags.refuse_overwriting(session_file, output, report)
    if output.exists() and output.stat().st_size:
        raise click.UsageError(f"{output} already exists; name a new file.")
    if target is not None and math.isnan(target):  # It passes click's check of the range.
        raise click.UsageError("--target must be a number from 0.05 to 0.5.")
    if judge == "recorded":
        raise click.UsageError("--judge recorded needs an event log, which replay reads.")
    session = flags.read(session_file, keep_lines=True)
    if not isinstance(session, Session) or session.version is None:
        raise click.UsageError(f"{session_file} is not a pi session file; replay reads streams and event logs.")

    stored = StoredPass(session_file, session, flags.settings_for(preset, judge), keep_recent)
    result = run(stored.run(target))
    if result.outcome == "applied":
        with flags.writing(output):
            write_whole(output, stored.new_session(result))
    flags.announce(result, as_json)
    if report:
        flags.save_report(report, f"Compaction of {session_file.name}", [stored.timeline(result)])
    if not as_json and result.outcome != "failed":
        click.echo(f"{result.headline}.\n{output} was {'' if result.outcome == 'applied' else 'not '}written.")
    return int(result.outcome == "failed")
