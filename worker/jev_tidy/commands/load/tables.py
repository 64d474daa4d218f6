"""A load test's figures, worded for the terminal and the report."""

from collections import Counter

from jev_tidy.report import Table, Verdict
from jev_tidy.runtime.wording import counted
from jev_tidy.sim.load.scenario import Scenario
from jev_tidy.sim.load.tally import Tally

_UNKNOWN = "not measured"
_GLOSSARY = (
    "A pass makes the context smaller. A boundary is a pause between turns, where pi waits for jev-tidy. A debounced"
    " run asks Jev ahead of a pass. The promises are the safety checks made on every reply."
)


def tables_of(scenario: Scenario, tally: Tally) -> list[Table]:
    wait, memory_bytes = tally.wait_ms, tally.peak_memory_bytes
    waits = wait and f"p50 {wait.p50:,} ms, p99 {wait.p99:,} ms, worst {wait.worst:,} ms, of {wait.count:,}"
    figures = {
        "Sessions": f"{scenario.sessions:,} under {scenario.preset}, {tally.turns:,} turns, seed {scenario.seed}",
        "Judge": tally.judge if scenario.live_jev else f"the stand-in, {scenario.latency_s:g} s away",
        "Events": f"{tally.events:,} in {tally.seconds:.1f} s, {tally.events_per_second:,} a second",
        "Wait at a boundary": waits or "pi never had to wait",
        "Passes": f"{tally.passes:,}, of which {tally.passes_with_requests:,} had asked Jev",
        "Outcomes": ", ".join(f"{count:,} {name}" for name, count in tally.outcomes.most_common()) or "none",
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
        _counts("Why passes failed", tally.failures),
        Table("Broken promises", ("Where and what",), [(text,) for text in tally.broken_promises]),
    ]
    return [table for table in tables if table.rows]


def verdict_of(scenario: Scenario, tally: Tally) -> Verdict:
    work = f"{counted(tally.passes, 'pass', 'passes')} in {counted(scenario.sessions, 'session')}"
    if broken := tally.broken_promises:
        sentence = f"The run was not healthy: {counted(len(broken), 'safety check')} failed, over {work}."
        return Verdict(sentence, f"The first: {broken[0]}", "bad")
    if not tally.passes:
        return Verdict("No safety check failed, but the run tested little: it made no pass.", "Try more --turns.")
    failed, injected = tally.outcomes["failed"], tally.faults.total() + tally.mishaps.total()
    detail = f"The test injected {counted(injected, 'fault')}. " * (injected > 0)
    if failed:
        detail += f"{counted(failed, 'pass', 'passes')} failed, each changing nothing. "
    if failed and not tally.outcomes["applied"]:
        return Verdict(f"No safety check failed, but no pass succeeded, of {work}.", detail)
    if tally.wait_ms:
        detail += f"pi waited {tally.wait_ms.worst:,.0f} ms at most."
    return Verdict(f"The run was healthy: no safety check failed, over {work}.", detail, "good")


def _counts(title: str, counts: Counter[str]) -> Table:
    return Table(title, ("Times", "What"), [(f"{count:,}", name) for name, count in counts.most_common()])
