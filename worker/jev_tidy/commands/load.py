"""`jev-tidy load`: synthetic sessions against real workers."""

import os
from collections import Counter
from pathlib import Path
from typing import Any

import click
import msgspec

from jev_tidy.commands import flags
from jev_tidy.policy.presets import PRESETS
from jev_tidy.policy.settings import ADDRESS_KEYS, SECTION
from jev_tidy.report import Table, Verdict
from jev_tidy.runtime.privacy import private_opener
from jev_tidy.runtime.running import run
from jev_tidy.runtime.wording import counted
from jev_tidy.sim.load.scenario import Mishap, Scenario, Tally, name_of
from jev_tidy.sim.load.trial import run_trial
from jev_tidy.sim.stand_in import Fault

_SOAK = {
    "sessions": 6,
    "turns": 1_000_000,
    "passes": 15_000,
    "rate": 0,
    "output_tokens": 5000,
    "window": 40_000,
    "deadline_ms": 1000,
    "latency_s": 0.005,
    "fault_share": 0.1,
    "mishap_share": 0.05,
}
"""A small window and large outputs bring a pass every few turns."""
_STAND_IN_ONLY = ("soak", "latency_s", "rate_limit", "fault_share", "faults", "mishap_share", "mishaps")

_UNKNOWN = "not measured"
_GLOSSARY = (
    "A pass makes the context smaller. A boundary is a pause between turns, where pi waits for jev-tidy. A debounced"
    " run asks Jev ahead of a pass. The promises are the safety checks made on every reply."
)


def _soak_defaults(ctx: click.Context, _: click.Parameter, soak: bool) -> bool:
    ctx.default_map = _SOAK if soak else None
    return soak


def _number(flag: str, name: str, kind: click.ParamType[Any], text: str) -> flags.Decorator:
    default = getattr(Scenario(), name)
    return click.option(flag, name, type=kind, default=default, show_default=True, metavar="N", help=text)


def _kinds(flag: str, name: str, kinds: type[Fault] | type[Mishap], text: str) -> flags.Decorator:
    known = {name_of(kind): kind for kind in kinds}

    def chosen(_ctx: click.Context, _param: click.Parameter, names: tuple[str, ...]) -> tuple[Fault | Mishap, ...]:
        return tuple(known[each] for each in names or known)

    text = f"{text} Repeat it for more of: {', '.join(known)}.  [default: all]"
    return click.option(flag, name, type=click.Choice(known), multiple=True, callback=chosen, metavar="NAME", help=text)


@click.command("load", short_help="Put real workers under synthetic load.")
@_number("--sessions", "sessions", click.IntRange(1, 100), "Sessions at once, each with its own worker.")
@_number("--turns", "turns", click.IntRange(1, 10_000_000), "Turns in each session.")
@_number("--passes", "passes", click.IntRange(1, 1_000_000), "Stop early, after this many passes in all.")
@_number("--rate", "rate", flags.Number(0, 100_000), "Turns a second in each session; 0 for no pauses.")
@_number("--burst", "burst", click.IntRange(1, 100), "Turns that arrive together, at the same average rate.")
@_number("--output-tokens", "output_tokens", flags.Tokens(10, 100_000), "The mean size of a tool's output.")
@_number("--window", "window", flags.Tokens(4000, 10_000_000), "The model's context window, in tokens.")
@click.option("--preset", type=click.Choice(list(PRESETS)), default="tidy", show_default=True)
@_number("--deadline-ms", "deadline_ms", click.IntRange(100, 600_000), "For a pass.  [default: the preset's]")
@_number("--latency", "latency_s", flags.Number(0, 600), "Seconds that the stand-in takes to answer.")
@_number("--rate-limit", "rate_limit", flags.Number(0.01, 100_000), "Requests a second that the stand-in accepts.")
@_number("--faults", "fault_share", flags.Number(0, 1), "The share of requests that meet a fault.")
@_kinds("--fault", "faults", Fault, "Only this fault.")
@_number("--mishaps", "mishap_share", flags.Number(0, 1), "The share of pi's waits that meet a mishap on its side.")
@_kinds("--mishap", "mishaps", Mishap, "Only this mishap.")
@click.option("--soak", is_flag=True, is_eager=True, callback=_soak_defaults, help="Default to the full soak test.")
@_number("--seed", "seed", click.IntRange(0, 2**63), "The same seed gives the same sessions.")
@click.option("--live-jev", is_flag=True, help="Ask the real Jev with your key, which costs money.")
@click.option(
    "--write",
    "stream",
    type=click.Path(path_type=Path, dir_okay=False),
    help="Write the first session's event log, for `jev-tidy replay`.",
)
@flags.report
@click.option("--json", "as_json", is_flag=True, help="Print the figures as one JSON line, and nothing else.")
def command(soak: bool, report: Path | None, as_json: bool, **fields: Any) -> int:
    """Put real workers under synthetic load, and check the promises on every reply.

    Jev is a built-in stand-in on loopback, unless --live-jev is given. The exit status is 1 if a promise breaks; a
    pass that fails cleanly breaks none.

    \b
    Examples:
      jev-tidy load
      jev-tidy load --sessions 50 --rate-limit 10 --report load.html
      jev-tidy load --faults 0.3 --fault stall --deadline-ms 1000
      jev-tidy load --soak
    """
    scenario = Scenario(**fields)
    _refuse_contradictions(scenario)
    flags.refuse_overwriting(Path("-"), scenario.stream, report)
    chosen = flags.settings_for(scenario.preset, "jev").user[SECTION] if scenario.live_jev else {}
    address = {key: chosen[key] for key in ADDRESS_KEYS if key in chosen}
    try:
        if scenario.stream:  # A worker appends to its log.
            open(scenario.stream, "wb", opener=private_opener).close()
        with flags.console(stderr=True).status("Starting workers") as status:

            def show(tally: Tally) -> None:
                status.update(f"{tally.turns:,} turns, {tally.passes:,} passes")

            tally = run(run_trial(scenario, address, show, flags.environment()))
    except OSError as error:
        raise click.UsageError(f"cannot use {error.filename or 'the system'}: {error.strerror}.") from None
    for text in tally.broken_promises:
        flags.warn(f"broken promise: {text}")
    tables = tables_of(scenario, tally)
    if as_json:
        click.echo(msgspec.json.encode(tally))
    else:
        for table in tables:
            flags.print_table(table)
    flags.save_report(report, as_json, "Load test", [], tables, verdict_of(scenario, tally))
    return int(bool(tally.broken_promises))


def _refuse_contradictions(scenario: Scenario) -> None:
    ctx = click.get_current_context()
    source = click.core.ParameterSource.COMMANDLINE
    typed = {p.name: p.opts[0] for p in ctx.command.params if ctx.get_parameter_source(p.name or "") is source}
    for name in _STAND_IN_ONLY:
        if scenario.live_jev and name in typed:
            raise click.UsageError(f"{typed[name]} is for the stand-in, so it cannot go with --live-jev.")
    for name, share in (("faults", scenario.fault_share), ("mishaps", scenario.mishap_share)):
        if name in typed and not share:
            raise click.UsageError(f"{typed[name]} needs a share as well, such as --{name} 0.1.")
    if 0 < scenario.rate < 0.01:
        raise click.UsageError("--rate must be 0, or at least 0.01.")
    if scenario.mishap_share and os.name != "posix":
        raise click.UsageError("--mishaps needs a POSIX shell and signals.")


def tables_of(scenario: Scenario, tally: Tally) -> list[Table]:
    wait = tally.wait_ms
    memory_bytes = tally.peak_memory_bytes
    waits = wait and f"p50 {wait.p50:,} ms, p99 {wait.p99:,} ms, worst {wait.worst:,} ms, of {wait.count:,}"
    figures = {
        "Sessions": f"{scenario.sessions:,} under {scenario.preset}, {tally.turns:,} turns, seed {scenario.seed}",
        "Judge": tally.judge if scenario.live_jev else f"the stand-in, {scenario.latency_s:g} s away",
        "Events": f"{tally.events:,} in {tally.seconds:.1f} s, {tally.events_per_second:,} a second",
        "Wait at a boundary": waits or "pi never had to wait",
        "Passes": f"{tally.passes:,}, of which {tally.passes_with_requests:,} had asked Jev",
        "Outcomes": ", ".join(f"{count:,} {name}" for name, count in tally.outcomes.most_common()) or "none",
        "Rules in Jev's place": f"{tally.finished_by_rules:,}",
        "Folds": f"{tally.folds:,}",
        "pi's summaries": f"{tally.summaries:,}",
        "Debounced runs": f"{tally.debounced_runs:,}",
        "Requests": f"{tally.requests:,}, for {tally.jev_tokens:,} tokens",
        "Peak concurrency": _UNKNOWN if tally.peak_concurrency is None else f"{tally.peak_concurrency:,}",
        "Peak memory": f"{memory_bytes / 1e6:.0f} MB in one worker" if memory_bytes else _UNKNOWN,
        "Promises": f"{len(tally.broken_promises):,} broken" if tally.broken_promises else "all kept",
    }
    tables = [
        Table("Figures", ("", "Measured"), list(figures.items()), _GLOSSARY),
        _counts("Jev's faults", tally.faults),
        _counts("Mishaps on pi's side", tally.mishaps),
        _counts("Causes of failure", tally.failures),
        _counts("Broken promises", Counter(tally.broken_promises)),
    ]
    return [table for table in tables if table.rows]


def verdict_of(scenario: Scenario, tally: Tally) -> Verdict:
    work = f"{counted(tally.passes, 'pass', 'passes')} in {counted(scenario.sessions, 'session')}"
    if broken := tally.broken_promises:
        sentence = f"The run was not healthy: {counted(len(broken), 'safety check')} failed, over {work}."
        return Verdict(sentence, f"The first: {broken[0]}", "bad")
    if not tally.passes:
        return Verdict("No safety check failed, but the run tested little: it made no pass.", "Try more --turns.")
    if failed := tally.outcomes["failed"]:
        sentence = f"No safety check failed, but of {work}, {failed:,} failed and changed nothing."
        return Verdict(sentence, "", "bad" if failed > tally.outcomes["applied"] else "plain")
    if finished := tally.finished_by_rules:
        return Verdict(f"No safety check failed, over {work}. Jev failed, and the rules finished {finished:,}.")
    return Verdict(f"The run was healthy: no safety check failed, over {work}.", "", "good")


def _counts(title: str, counts: Counter[str]) -> Table:
    return Table(title, ("Times", "What"), [(f"{count:,}", name) for name, count in counts.most_common()])
