"""`jev-tidy compact`: one pass over a stored session, into a new file."""

from pathlib import Path

import click
from msgspec.structs import replace

from jev_tidy.commands import flags
from jev_tidy.runtime.privacy import write_whole
from jev_tidy.runtime.running import run
from jev_tidy.setup.pi_files import Windows
from jev_tidy.sim.stored_pass import pass_over
from jev_tidy.sim.timeline import Timeline
from jev_tidy_protocol.events import Model


@click.command("compact")
@click.argument("session_file", metavar="SESSION", type=flags.FILE)
@click.option("-o", "--output", metavar="NEW", required=True, type=click.Path(path_type=Path, dir_okay=False))
@click.option("--target", type=flags.Number(0.05, 0.5), help="The share that tidy frees.  [default: 0.4]")
@click.option("--fold", is_flag=True, help="Fold all but the latest turns into one verbatim record.")
@flags.tokens("--window", "window", "That a fold is sized for.  [default: the session's model's]")
@flags.keep_recent
@flags.preset
@flags.judge
@flags.report
@flags.as_json
def command(
    session_file: Path,
    output: Path,
    target: float | None,
    fold: bool,
    window: int | None,
    keep_recent_tokens: int | None,
    preset: str | None,
    judge: str | None,
    report: Path | None,
    as_json: bool,
) -> int:
    """Prune a pi session now, into a new session file.

    NEW holds SESSION's entries, then the edits, any fold, and the record. SESSION is never changed, and with
    nothing worth freeing NEW is not written.

    \b
    Example:
      jev-tidy compact session.jsonl -o small.jsonl && pi --session small.jsonl
    """
    flags.refuse_overwriting(session_file, output, report)
    if output.exists() and output.stat().st_size:
        raise click.UsageError(f"{output} already exists; name a new file.")
    flags.refuse_small(window)
    if fold and (target is not None or preset not in (None, "tidy")):
        raise click.UsageError("--fold cannot go with --target, nor with another preset than tidy.")
    if judge == "recorded":
        raise click.UsageError("--judge recorded needs an event log, which replay reads.")
    session = flags.read(session_file, keep_lines=True)
    if session.version is None:
        raise click.UsageError(f"{session_file} is not a pi session file; replay reads it.")

    model = Model(session.model.id, Windows().of(session.model)[0] if window is None else window, compaction=False)
    if keep_recent_tokens is not None:
        model = replace(model, keep_recent_tokens=keep_recent_tokens)
    settings = flags.settings_for("tidy" if fold else preset, judge)
    settings = replace(settings, session=settings.session | {"fold": True})
    result, content = run(pass_over(session_file, session, settings, model, fold, target, flags.environment()))
    if result.outcome == "applied":
        with flags.writing(output):
            write_whole(output, content)
    flags.announce(result, as_json)
    # The session was never played, so there is no course to draw or to compare.
    timeline = Timeline(name=session_file.name, line=None, passes=(result,))
    flags.save_report(report, as_json, f"Compaction of {session_file.name}", [timeline])
    if not as_json and result.outcome != "failed":
        click.echo(f"{result.headline}.\n{output} was {'' if result.outcome == 'applied' else 'not '}written.")
    return int(result.outcome == "failed")
