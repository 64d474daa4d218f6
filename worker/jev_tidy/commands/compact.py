"""`jev-tidy compact`: one pass over a stored session, into a new file."""

import math
import os
from pathlib import Path

import click
from msgspec.structs import replace

from jev_tidy.commands import flags
from jev_tidy.commands.running import run
from jev_tidy.context.branch import Branch
from jev_tidy.context.hold import RELEASE
from jev_tidy.jev.judge import ScoreRequest
from jev_tidy.policy.options import Options
from jev_tidy.runtime.delivery import records_of
from jev_tidy.runtime.files import write_whole
from jev_tidy.runtime.history import timeline_of
from jev_tidy.runtime.judge_choice import JudgeChoice
from jev_tidy.runtime.passes import run_pass
from jev_tidy.runtime.state import State
from jev_tidy.runtime.timeline import Pass
from jev_tidy.sim.recording import Session, read_recording
from jev_tidy.sim.session_copy import copied
from jev_tidy_protocol import PROTOCOL_VERSION
from jev_tidy_protocol.events import Hello, Model

_LEAST_OF_TARGET = 0.625
"""A smaller target lowers the least that a pass must free in proportion: 25% goes with 40%."""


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
    session = read_recording(session_file, flags.warn, keep_lines=True)
    if not isinstance(session, Session) or session.version is None:
        raise click.UsageError(f"{session_file} is not a pi session file; replay reads streams and event logs.")

    model = Model("", 0) if keep_recent is None else Model("", 0, keep_recent_tokens=keep_recent)
    state = State(
        Hello(PROTOCOL_VERSION, model, flags.settings_for(preset, judge), session.cwd),
        os.environ,
        JudgeChoice(os.environ),
    )
    state.branch = Branch.of(session.branch)
    for entry in session.branch:
        state.ledger.append(entry)
    options = state.options
    if target is not None:
        least = min(options.min_reduction_ratio, _LEAST_OF_TARGET * target)
        options = replace(options, target=target, min_reduction_ratio=least)
    result = run(_one_pass(state, options))

    if result.outcome == "applied":
        held, records = state.held, records_of(result)
        edits = held.edits + result.edits if held else result.edits
        lines = b"".join(copied(session, session_file, edits, (*held.records, RELEASE, *records) if held else records))
        try:
            write_whole(output, lines)
        except OSError as error:
            raise click.UsageError(f"cannot write {output}: {error.strerror}.") from None
    flags.announce(result, as_json)
    if report:
        timeline = replace(timeline_of(state, None), name=session_file.name, line=None, passes=(result,))
        flags.save_report(report, f"Compaction of {session_file.name}", [timeline])
    if not as_json and result.outcome != "failed":
        click.echo(f"{result.headline}.\n{output} was {'' if result.outcome == 'applied' else 'not '}written.")
    return int(result.outcome == "failed")


async def _one_pass(state: State, options: Options) -> Pass:
    assert state.judges.judge
    try:
        request = ScoreRequest(state.case(state.view(), options), earlier_prompts=tuple(state.ledger.prompts))
        return replace(await run_pass(request, state.judges.judge), turn=state.ledger.turns)
    finally:
        await state.judges.aclose()
