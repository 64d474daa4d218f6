"""`jev-tidy replay`: what jev-tidy would have done in a recorded session."""

from functools import partial
from pathlib import Path
from typing import Literal

import click
from msgspec.structs import replace

from jev_tidy.commands import flags
from jev_tidy.formats.event_log import last_hello, last_model
from jev_tidy.jev.judge import RecordedJudge
from jev_tidy.policy.settings import SECTION
from jev_tidy.runtime.passes import Pass
from jev_tidy.runtime.running import run
from jev_tidy.runtime.wording import printable
from jev_tidy.sim.meter import Tariff
from jev_tidy.sim.simulation import logged_settings, replay_log, simulate
from jev_tidy.sim.timeline import Timeline, caveats, saving
from jev_tidy_protocol.events import Answers, Event, Hello, Model, Settings
from jev_tidy_protocol.prices import Rates

_DEFAULT_MODEL = Model("replay", 200_000)


@click.command("replay")
@click.argument("file", type=flags.FILE)
@flags.tokens("--window", "context_window", "The model's context window.  [default: 200000]")
@flags.tokens("--reserve", "reserve_tokens", "pi's reserveTokens.  [default: 16384]")
@flags.keep_recent
@flags.prices
@flags.cache
@flags.soft_limit
@flags.preset
@flags.judge
@flags.report
@flags.as_json
def command(
    file: Path,
    rates: Rates | None,
    cache: Literal["breakpoint", "prefix"] | None,
    soft_limit: float | None,
    preset: str | None,
    judge: str | None,
    report: Path | None,
    as_json: bool,
    **geometry: int | None,
) -> int:
    """Show what jev-tidy would do in a recorded session, and what it would save.

    FILE is a stored session of any host, a `pi --mode json` or rpc stream, or an event log; `-` is standard input.
    It is never changed. An event log brings its own window, settings and answers from Jev.

    \b
    Examples:
      jev-tidy replay session.jsonl --window 64000 --report replay.html
      jev-tidy replay session.jsonl --window 1M --prices 3,15,0.3,3.75
      jev-tidy replay events.ndjson --judge recorded --json
    """
    flags.refuse_overwriting(file, report)
    session = flags.read(file)
    if session.host != "pi":
        if soft_limit or preset not in (None, "tidy"):
            raise click.UsageError(f"--soft-limit and --preset are for pi, and this is a session of {session.host}.")
        preset = "tidy"
    events = session.events
    recorded_model = last_model(events) if events else _DEFAULT_MODEL
    tariff = Tariff(rates, cache)
    model = _resized(replace(recorded_model, prices=tariff.prices(session.model.prices)), geometry)

    # With other settings than its own, a log's branch is played as a session, and judged anew.
    own = flags.global_settings().user
    logged = logged_settings(last_hello(events), own) if events else None
    is_own = logged is not None and preset in (None, logged[SECTION].get("preset", "tidy"))
    verbatim = is_own and model == recorded_model and soft_limit is None
    if fixed := _recorded_judge(judge, events, verbatim):
        judge = "recorded"
    announce = partial(flags.announce, as_json=as_json)

    def as_logged(hello: Hello) -> Settings:
        user = logged_settings(hello, own)
        return Settings(user, session=flags.settings_for(None, judge, user).session)

    if verbatim:
        timeline = run(replay_log(file.name, events, as_logged, fixed, announce, flags.environment()))
    else:
        settings = flags.settings_for(preset, judge, logged, soft_limit)
        playing = simulate(
            file.name,
            session.branch,
            model,
            settings,
            session.cwd,
            fixed,
            announce,
            tariff.gauge(),
            with_losses=bool(report or not as_json),
            env=flags.environment(),
            host=session.host,
        )
        timeline = run(playing)
    basis = f"Replayed at a window of {model.context_window:,} tokens"
    timeline = replace(timeline, basis=". ".join([basis, *caveats(session.host)]))
    if not as_json:
        _print(timeline, model, session.host)
    flags.save_report(report, as_json, f"Replay of {file.name}", [timeline])
    return int(any(result.outcome == "failed" for result in timeline.passes))


def _resized(model: Model, geometry: dict[str, int | None]) -> Model:
    model = replace(model, **{name: value for name, value in geometry.items() if value is not None})
    if model.line <= 0:
        raise click.UsageError(f"--window ({model.context_window}) must exceed --reserve ({model.reserve_tokens}).")
    return model


def _recorded_judge(judge: str | None, events: list[Event], verbatim: bool) -> RecordedJudge | None:
    """Returns a judge with the log's answers, if it was asked for or the log is played as it was."""
    if judge == "recorded" and not events:
        raise click.UsageError("--judge recorded needs an event log; JEV_TIDY_RECORD makes one.")
    answers = [event for event in events if isinstance(event, Answers)]
    return RecordedJudge(answers) if judge == "recorded" or (not judge and answers and verbatim) else None


def _print(timeline: Timeline, model: Model, host: str) -> None:
    from jev_tidy.report import Table

    console = flags.console()
    name = printable(timeline.name)
    console.print(saving(timeline.bill, timeline.bill_alone), *caveats(host), sep="\n", style="bold", soft_wrap=True)
    with_it = len(timeline.summary_turns)
    without = len(timeline.summary_turns_alone)
    console.print(f"pi's summaries: {with_it} with jev-tidy, {without} without")
    if (ours := timeline.losses) and (alone := timeline.losses_alone):
        console.print(f"Your lines lost by the end: {ours.lines_lost} with, {alone.lines_lost} without")
        console.print(f"Blind edits, of lines out of sight: {ours.blind_edits} with, {alone.blind_edits} without")
    console.print(f"\n{name}: {len(timeline.curve):,} turns; pi summarises past {model.line:,} tokens", soft_wrap=True)
    if timeline.passes:
        columns = ("turn", "outcome", "why", "before", "after", "what", "judge")
        flags.print_table(Table("Passes", columns, list(map(_row, timeline.passes))))
    else:
        peak = max((point.tokens for point in timeline.curve), default=0)
        hint = " Try a smaller --window." if peak <= model.line else ""
        console.print(f"No pass: the context peaks at {peak:,} tokens.{hint}")


def _row(result: Pass) -> list[str]:
    counts = {"folded": result.folded, "cut": result.count("cut"), "dropped": result.count("drop")}
    what = ", ".join(f"{count:,} {done}" for done, count in counts.items() if count)
    sizes = (f"{tokens * result.scale:,.0f}" for tokens in (result.before, result.after))
    return [str(result.turn), result.outcome, result.trigger or "", *sizes, what or result.reason, result.judge]
